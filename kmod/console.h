/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_CONSOLE_H
#define PTDEV_CONSOLE_H

struct ptdev_recorder;

/* The recorder's lock is held, or the other CPUs have been stopped. */
void ptdev_console_dump(struct ptdev_recorder *rec);
/* Needs the recorder's lock. */
void ptdev_console_dump_after_oops(struct ptdev_recorder *rec);

#endif
