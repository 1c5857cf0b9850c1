/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_SNAPSHOT_H
#define PTDEV_SNAPSHOT_H

struct ptdev_error;
struct ptdev_recorder;
struct ptdev_round;

/* Needs the recorder's lock. The copy in @round does not depend on the recorder. */
int ptdev_snapshot_take(struct ptdev_recorder *rec, struct ptdev_round *round,
			struct ptdev_error *err);

#endif
