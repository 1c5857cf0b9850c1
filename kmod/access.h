/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_ACCESS_H
#define PTDEV_ACCESS_H

#include <linux/ptdev.h>

struct ptdev_recorder;

/* What perf_event_open() has shown itself willing to give the caller. */
struct ptdev_permit {
	const struct file_operations *perf_fops;
	u64 frequency;
	u16 max_stack;
	bool kernel;
};

int ptdev_access_check(const struct ptdev_recorder *rec, struct ptdev_error *err);
int ptdev_access_check_read(const struct ptdev_recorder *rec, struct ptdev_error *err);
int ptdev_permit_get(struct ptdev_permit *permit, int perf_fd, bool cpu_wide,
		     struct ptdev_error *err);
int ptdev_permit_kernel(const struct ptdev_permit *permit, struct ptdev_error *err);
bool ptdev_may_read_kernel_code(void);

#endif
