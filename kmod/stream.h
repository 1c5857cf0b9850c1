/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_STREAM_H
#define PTDEV_STREAM_H

#include <linux/types.h>

struct ptdev_recorder;

/* Needs the recorder's lock. Returns 0 if there is nothing to read now. */
ssize_t ptdev_stream_read(struct ptdev_recorder *rec, char __user *buffer, size_t room);
/* Needs the recorder's lock. */
void ptdev_stream_stop_full_traces(struct ptdev_recorder *rec);

#endif
