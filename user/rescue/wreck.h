/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the files behind rescue() share. */
#ifndef PTDEV_RESCUE_WRECK_H
#define PTDEV_RESCUE_WRECK_H

#include <stdint.h>

#include "capture/description.h"
#include "capture/input.h"
#include "rescue/rescue.h"
#include "rescue/vmcore.h"

/* One recorder that the dump or the log holds. */
struct wreck {
	struct ptdev_crash_descriptor descriptor;
	struct description description;
	struct buffer records;		/* whole ones, beginning with the description */
	u64 lost_bytes;			/* of a log */
};

/*
 * The writer's errors are sticky and come out at its finish, so the functions
 * here do not pass them on.
 */
struct salvage {
	const char *path;
	const struct rescue_options *options;
	struct vmcore *vmcore;		/* NULL for a log */
	ARRAY_OF(struct wreck) wrecks;
	struct wreck *wreck;		/* the chosen one */
	u64 time;			/* of its last record, so about that of the crash */
	struct capture_writer *writer;
	struct rescue_report *report;
	struct error *err;
};

#define salvage_warn(salvage, ...) \
	(*array_push(&(salvage)->report->warnings) = xformat(__VA_ARGS__))

#define for_each_record(header, buffer)							\
	for (const struct perf_header *header = (const void *)(buffer)->data;			\
	     header && (const u8 *)header < (buffer)->data + (buffer)->size;			\
	     header = (const void *)header + capture_record_span(header, SIZE_MAX))

/* Whether this can be the header of a record in a ring or in the ledger. */
bool header_is_likely(const struct perf_header *header);
/* Keeps @wreck if its description can be read, and else frees its records. */
void salvage_add_wreck(struct salvage *salvage, struct wreck *wreck);
void put_trace(struct buffer *records, struct perf_auxtrace record, const u8 *bytes, size_t size);

/* console.c */
void console_find_wrecks(struct salvage *salvage, const char *log, size_t size);

/* dump_records.c */
void dump_find_wrecks(struct salvage *salvage);
void dump_read_ledger(struct salvage *salvage);
void dump_write_rings(struct salvage *salvage);

/* dump_trace.c */
void dump_write_trace(struct salvage *salvage, const struct ptdev_crash_ring *ring);

/* code.c */
int salvage_kernel(struct salvage *salvage);
void salvage_files(struct salvage *salvage);

#endif
