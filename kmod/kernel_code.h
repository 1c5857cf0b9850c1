/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_KERNEL_CODE_H
#define PTDEV_KERNEL_CODE_H

#include <linux/ptdev_crash.h>

struct ptdev_entry;
struct ptdev_ledger;
struct ptdev_recorder;

/* Needs the ledger's lock. */
void ptdev_kernel_code_note(struct ptdev_recorder *rec, struct ptdev_entry *entry);

void ptdev_kernel_code_module(const struct ptdev_crash_module *module, u32 flags);
void ptdev_kernel_code_free(struct ptdev_ledger *ledger);

#endif
