/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_DESCRIBE_H
#define PTDEV_DESCRIBE_H

#include <linux/types.h>

struct ptdev_probe_state;
struct ptdev_recorder;
struct ptdev_records;

/* These need the recorder's lock. */
void ptdev_describe(struct ptdev_recorder *rec, struct ptdev_records *out);
void ptdev_describe_recorder(struct ptdev_recorder *rec, struct ptdev_records *out);

u64 ptdev_probe_rate_limited(const struct ptdev_probe_state *probe);

#endif
