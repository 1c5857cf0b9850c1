/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The machine around the device. Calls return 0, a value, or a negative errno. */
#ifndef PTDEV_SELFTESTS_SYSTEM_H
#define PTDEV_SELFTESTS_SYSTEM_H

#include <stdbool.h>

#define MEMORY_LIMIT	"/sys/module/ptdev/parameters/max_memory_mb"

/* What the kernel holds for this process and for the module, apart from slab memory. */
struct holdings {
	long descriptors;
	long mapped_kb;		/* but for the stack and malloc's */
	long pinned_kb;
	long module_users;	/* each counter is one */
	long module_areas;	/* that the module has mapped in the kernel */
	long recorders;
	long ring_bytes;
};

unsigned int setting(const char *variable, unsigned int fallback);
int write_text(const char *path, const char *text);
/* The number after @key in the first line that begins with it. */
long read_field(const char *path, const char *key);
int load_module(const char *name);

struct holdings holdings_now(void);
/* Waits for what is being released; prints what stays above @before. */
bool holdings_return_to(const struct holdings *before);

#endif
