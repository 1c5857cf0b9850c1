/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The formats of a capture's tracepoints, which give meaning to raw sample data. */
#ifndef PTDEV_CAPTURE_TRACEPOINTS_H
#define PTDEV_CAPTURE_TRACEPOINTS_H

#include "capture/reader.h"

/* Nothing says that it lies within a sample. */
struct tracepoint_field {
	char *name;
	u32 offset, size;
	bool is_signed, is_array, is_string;
	/* It holds the offset and the size of its data; a relative one counts from its own end. */
	bool is_dynamic, is_relative;
};

struct tracepoint {
	char *name;			/* "SYSTEM:NAME" */
	ARRAY_OF(struct tracepoint_field) fields;	/* without those that all have */
};

/* The description of @event, or NULL. It lives as long as @capture. */
const struct tracepoint *capture_tracepoint(const struct capture *capture,
					    const struct capture_event *event);

#endif
