/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_CRASH_H
#define PTDEV_CRASH_H

#include <linux/ptdev_crash.h>

#include "records.h"

struct ptdev_recorder;

/*
 * What a reader of a dead kernel's memory starts from. It changes under the
 * recorder's lock; a panicking CPU reads it without, when the others have stopped.
 */
struct ptdev_crash {
	struct ptdev_crash_descriptor *descriptor;	/* a page */
	struct ptdev_records description;
	struct ptdev_crash_ring *rings;
	u64 printed;		/* the time of the freeze that the console has had */
};

/* These need the recorder's lock, and do nothing unless it is a flight recorder. */
int ptdev_crash_attach(struct ptdev_recorder *rec);
void ptdev_crash_refresh(struct ptdev_recorder *rec);
void ptdev_crash_detach(struct ptdev_recorder *rec);

u32 ptdev_crash_checksum(const void *data, size_t size);

#endif
