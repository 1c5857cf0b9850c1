/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_TASKS_H
#define PTDEV_TASKS_H

#include <linux/types.h>

struct ptdev_entry;
struct ptdev_ledger;
struct ptdev_recorder;

/* These need the ledger's lock. */
void ptdev_tasks_note(struct ptdev_recorder *rec, struct ptdev_entry *entry);
void ptdev_tasks_reap(struct ptdev_recorder *rec, bool all);
int ptdev_tasks_scan(struct ptdev_recorder *rec, u64 time);

void ptdev_tasks_free(struct ptdev_ledger *ledger);

#endif
