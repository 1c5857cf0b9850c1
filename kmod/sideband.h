/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_SIDEBAND_H
#define PTDEV_SIDEBAND_H

#include <linux/ptdev.h>
#include <linux/wait.h>

struct ptdev_recorder;

void ptdev_sideband_init(struct ptdev_recorder *rec);
int ptdev_sideband_woken(struct wait_queue_entry *entry, unsigned int mode, int flags, void *key);

/* These need the recorder's lock. */
int ptdev_sideband_start(struct ptdev_recorder *rec, struct ptdev_error *err);
void ptdev_sideband_drain(struct ptdev_recorder *rec);
void ptdev_sideband_rescan(struct ptdev_recorder *rec, u64 since);
void ptdev_sideband_stop(struct ptdev_recorder *rec);
void ptdev_sideband_free(struct ptdev_recorder *rec);

#endif
