// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Rings that were printed to the console. Logs gain prefixes and carriage returns,
 * and lose or garble lines, so each line stands alone and has a checksum.
 */
#include <ctype.h>
#include <stdio.h>
#include <zlib.h>

#include "base/text.h"
#include "capture/own.h"
#include "rescue/wreck.h"

#define LINE_MARK	"ptdev: dump "
#define LINE_SIZE_MAX	256
/* A line can claim that much was lost ahead of it, and a log can have many such lines. */
#define LOST_BYTES_MAX	(16 * PTDEV_MAX_CONSOLE)

struct printout {
	bool open;
	struct buffer bytes;
	struct buffer present;		/* a byte for each byte */
	size_t limit;			/* for offsets, from the size of the log */
	size_t room;			/* for this printout and all after it */
};

static void extend(struct printout *printout, size_t size)
{
	if (size <= printout->bytes.size)
		return;
	put(&printout->present, NULL, size - printout->bytes.size);
	put(&printout->bytes, NULL, size - printout->bytes.size);
}

/* How many of the @size bytes at @at are there, up to the first that is not. */
static size_t present_run(const struct printout *printout, size_t at, size_t size)
{
	const u8 *start = printout->present.data + at;

	size = min(size, printout->present.size - at);
	return ((const u8 *)memchr(start, 0, size) ?: start + size) - start;
}

static int hex_digit(char digit)
{
	return isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10;
}

/* "OFFSET BYTES CRC" */
static void take_data_line(struct printout *printout, const char *line)
{
	u8 bytes[PTDEV_CONSOLE_LINE_BYTES];
	size_t size = 0;
	char *rest;
	u64 offset = strtoull(line, &rest, 16);

	if (rest == line || *rest++ != ' ' || offset > printout->limit)
		return;
	for (; size < sizeof(bytes) && isxdigit((u8)rest[0]) && isxdigit((u8)rest[1]); rest += 2)
		bytes[size++] = hex_digit(rest[0]) << 4 | hex_digit(rest[1]);
	if (!size || *rest != ' ' || strtoul(rest, NULL, 16) != crc32(0, bytes, size))
		return;
	extend(printout, offset + size);
	/* The offset has no checksum, so a garbled one must not spoil what is there. */
	if (!printout->present.data[offset])
		memcpy(printout->bytes.data + offset, bytes, size);
	memset(printout->present.data + offset, 1, size);
}

static void take_trace(const struct printout *printout, size_t at, struct wreck *wreck)
{
	const struct perf_auxtrace *original = (const void *)printout->bytes.data + at;
	size_t start = at + original->header.size;
	size_t end = start + min(original->size, (u64)(printout->bytes.size - start));

	for (size_t from = start, size; from < end; from += size ?: 1) {
		struct perf_auxtrace record = *original;

		size = present_run(printout, from, end - from);
		record.offset += from - start;
		if (size)
			put_trace(&wreck->records, record, printout->bytes.data + from, size);
	}
}

/*
 * Returns the length of the record at @at, or 0 if its header is lost or unlikely.
 * Adds it to @wreck, unless that is NULL.
 */
static size_t take_record(const struct printout *printout, size_t at, struct wreck *wreck)
{
	const struct perf_auxtrace *record = (const void *)printout->bytes.data + at;
	size_t size;

	if (present_run(printout, at, sizeof(record->header)) < sizeof(record->header))
		return 0;
	size = record->header.size;
	if (record->header.type == PERF_RECORD_AUXTRACE && size == sizeof(*record) &&
	    present_run(printout, at, size) == size && !(record->size % sizeof(u64)) &&
	    record->size <= PTDEV_MAX_CONSOLE + PTDEV_READ_MIN) {
		if (wreck)
			take_trace(printout, at, wreck);
		return size + record->size;
	}
	if (record->header.type == PERF_RECORD_FINISHED_ROUND && size == sizeof(record->header))
		return size;
	if (!header_is_likely(&record->header))
		return 0;
	if (wreck && present_run(printout, at, size) == size)
		put(&wreck->records, record, size);
	return size;
}

/* After a lost header, other bytes could pass for a record, but not for two in a row. */
static bool resumes_at(const struct printout *printout, size_t at)
{
	size_t size = take_record(printout, at, NULL);

	return size && (at + size >= printout->bytes.size || take_record(printout, at + size, NULL));
}

static void close_printout(struct salvage *salvage, struct printout *printout)
{
	const struct ptdev_crash_descriptor *descriptor = (const void *)printout->bytes.data;
	size_t size = printout->bytes.size, at = sizeof(*descriptor);
	struct wreck wreck = {};
	bool lost = false;

	if (!printout->open)
		return;
	/* Without the descriptor only the kernel cannot be placed. */
	if (size && crash_descriptor_is_sound(descriptor, size)) {
		wreck.descriptor = *descriptor;
		at = round_up(descriptor->size, sizeof(u64));
	}
	while (at < size) {
		size_t span = !lost || resumes_at(printout, at) ?
			      take_record(printout, at, &wreck) : 0;

		lost = !span;
		at += span ?: sizeof(u64);
	}
	for (size_t i = 0; i < size; i++)
		wreck.lost_bytes += !printout->present.data[i];
	salvage_add_wreck(salvage, &wreck);
	printout->room -= min(size, printout->room);
	printout->limit = min(printout->limit, printout->room);
	printout->bytes.size = 0;
	printout->present.size = 0;
	printout->open = false;
}

static void take_line(struct salvage *salvage, struct printout *printout, const char *line)
{
	const char *second = line + strcspn(line, " ");

	if (text_starts_with(second, " begin")) {
		close_printout(salvage, printout);
		printout->open = true;
	} else if (text_starts_with(second, " end ")) {
		extend(printout, min(strtoull(second + strlen(" end "), NULL, 16),
				     (u64)printout->limit));
		close_printout(salvage, printout);
	} else {
		printout->open = true;
		take_data_line(printout, line);
	}
}

void console_find_wrecks(struct salvage *salvage, const char *log, size_t size)
{
	struct printout printout = {
		.limit = size + PTDEV_MAX_CONSOLE,
		.room = size + LOST_BYTES_MAX,
	};
	const char *end = log + size;
	char line[LINE_SIZE_MAX];

	while ((log = memmem(log, end - log, LINE_MARK, strlen(LINE_MARK)))) {
		log += strlen(LINE_MARK);
		snprintf(line, sizeof(line), "%.*s", (int)min(end - log, LINE_SIZE_MAX - 1L), log);
		line[strcspn(line, "\r\n")] = '\0';
		take_line(salvage, &printout, line);
	}
	if (printout.open)
		salvage_warn(salvage, "%s ends in the middle of a dump", salvage->path);
	close_printout(salvage, &printout);
	free(printout.bytes.data);
	free(printout.present.data);
}
