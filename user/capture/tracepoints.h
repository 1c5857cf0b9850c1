/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The formats of a capture's tracepoints, which give meaning to raw sample data. */
#ifndef PTDEV_CAPTURE_TRACEPOINTS_H
#define PTDEV_CAPTURE_TRACEPOINTS_H

#include "capture/reader.h"

struct tep_event;

/* libtraceevent's description of @event, or NULL. It lives as long as @capture. */
struct tep_event *capture_tracepoint(const struct capture *capture,
				     const struct capture_event *event);

#endif
