/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_PANIC_H
#define PTDEV_PANIC_H

int ptdev_panic_init(void);
void ptdev_panic_exit(void);

/* Counted: while anyone watches, a panic is caught as it begins. */
void ptdev_panic_watch(void);
void ptdev_panic_unwatch(void);
/* Likewise. While nobody watches, an oops goes unseen. */
void ptdev_oops_watch(void);
void ptdev_oops_unwatch(void);

#endif
