/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_SUSPEND_H
#define PTDEV_SUSPEND_H

#include <linux/types.h>

struct ptdev_probe_state;

/* How often the firmware may have reset PT's registers. */
unsigned int ptdev_suspend_resets(void);
/* These need the recorder's lock. */
bool ptdev_suspend_has_spoilt(const struct ptdev_probe_state *trace);
bool ptdev_suspend_holds(const struct ptdev_probe_state *probe);

int ptdev_suspend_init(void);
void ptdev_suspend_exit(void);

#endif
