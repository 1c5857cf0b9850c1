/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_MODULES_H
#define PTDEV_MODULES_H

#include <linux/ptdev_crash.h>

#define PTDEV_MODULE_SLOTS	1024

/* Changes without notice: only for a dump, or a dying kernel. */
extern struct ptdev_crash_module *ptdev_modules;

int ptdev_modules_init(void);
void ptdev_modules_exit(void);
void ptdev_modules_describe(const struct ptdev_crash_module *module, u32 flags,
			    struct ptdev_record_module *record);

#endif
