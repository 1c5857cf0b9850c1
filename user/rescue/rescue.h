/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Makes an ordinary capture from a crash dump, or from a console log that holds the rings. */
#ifndef PTDEV_RESCUE_RESCUE_H
#define PTDEV_RESCUE_RESCUE_H

#include "base/alloc.h"
#include "capture/writer.h"

/* Any of these may be NULL. The last three stand in for what the dump or the log lacks. */
struct rescue_options {
	const char *recorder;		/* by default the one with a trace, or else the first */
	const char *kallsyms, *vmlinux, *kcore;
};

struct rescue_report {
	char recorder[65], release[73];
	u64 trace_bytes, samples;
	ARRAY_OF(char *) warnings;	/* what could not be saved: a line each */
};

/* Begins, fills and finishes @writer. @report needs rescue_report_free() in any case. */
int rescue(const char *path, const struct rescue_options *options, struct capture_writer *writer,
	   struct rescue_report *report, struct error *err);
void rescue_report_free(struct rescue_report *report);

#endif
