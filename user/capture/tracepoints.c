// SPDX-License-Identifier: GPL-2.0-or-later
/* perf's "tracing data", which is the start of a trace.dat file of version 6. */
#include <event-parse.h>

#include "capture/internal.h"
#include "capture/tracepoints.h"

#define TRACING_MAGIC		"\027\010\104tracing"
#define TRACING_PAGE_SIZE	4096
#define FORMAT_SIZE_MAX		(64 * 1024)

/* perf insists on a description of ftrace's pages, although its files hold none. */
static const char page_header[] =
	"\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
	"\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
	"\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
	"\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n";

static void put_text(struct buffer *out, const char *text)
{
	put_le64(out, strlen(text));
	put(out, text, strlen(text));
}

void tracepoints_put(struct buffer *out, const struct tracepoint_format *formats, size_t count)
{
	static const u8 little_endian_64_bit[] = { 0, sizeof(u64) };

	put(out, TRACING_MAGIC, strlen(TRACING_MAGIC));
	put_string(out, "0.6");
	put(out, little_endian_64_bit, sizeof(little_endian_64_bit));
	put_le32(out, TRACING_PAGE_SIZE);
	put_string(out, "header_page");
	put_text(out, page_header);
	put_string(out, "header_event");
	put_text(out, "");
	put_le32(out, 0);		/* ftrace's own events */
	put_le32(out, count);		/* systems, which may repeat */
	for (size_t i = 0; i < count; i++) {
		put_string(out, formats[i].system);
		put_le32(out, 1);
		put_text(out, formats[i].text);
	}
	put_le32(out, 0);		/* kallsyms */
	put_le32(out, 0);		/* printk formats */
	put_le64(out, 0);		/* command names */
}

/*
 * libtraceevent trusts its input, and its parser of the "print fmt" expression
 * is not safe on damaged text. The fields are all that a sample needs.
 */
static void parse_format(struct tep_handle *tep, const char *system, const char *text, size_t size)
{
	const char *expression = memmem(text, size, "print fmt:", strlen("print fmt:"));
	char *fields;

	if (!expression || size > FORMAT_SIZE_MAX)
		return;
	for (const char *at = text; at < expression; at++)
		if ((*at < ' ' || *at > '~') && *at != '\t' && *at != '\n')
			return;
	fields = xformat("%.*sprint fmt: \"\"\n", (int)(expression - text), text);
	tep_parse_event(tep, fields, strlen(fields), system);
	free(fields);
}

static void take_formats(struct tep_handle *tep, struct bytes *bytes, const char *system)
{
	for (u32 count = take_u32(bytes); count && !bytes->overrun; count--) {
		u64 size = take_u64(bytes);
		const char *text = take(bytes, size);

		if (text && tep_get_events_count(tep) < CAPTURE_EVENTS_MAX)
			parse_format(tep, system, text, size);
	}
}

void tracepoints_load(struct reader *reader)
{
	struct capture *capture = &reader->capture;
	struct bytes bytes;
	const char *magic;

	if (!capture->tracing_data)
		return;
	bytes = bytes_of(capture->tracing_data, capture->tracing_size);
	magic = take(&bytes, strlen(TRACING_MAGIC));
	if (!magic || memcmp(magic, TRACING_MAGIC, strlen(TRACING_MAGIC)))
		return;
	tep_set_loglevel(TEP_LOG_NONE);
	reader->tep = tep_alloc();
	if (!reader->tep)
		return;

	take_string(&bytes);		/* the version */
	take(&bytes, 1);		/* the byte order */
	tep_set_long_size(reader->tep, take_number(&bytes, 1) == 4 ? 4 : 8);
	take_u32(&bytes);		/* the page size */
	for (int header = 0; header < 2; header++) {
		take_string(&bytes);
		take(&bytes, take_u64(&bytes));
	}
	take_formats(reader->tep, &bytes, "ftrace");
	for (u32 systems = take_u32(&bytes); systems && !bytes.overrun; systems--)
		take_formats(reader->tep, &bytes, take_string(&bytes));

	/* tep_find_event() caches its last answer, so it is not for several threads. */
	for (int i = 0; i < tep_get_events_count(reader->tep); i++) {
		struct tep_event *format = tep_get_event(reader->tep, i);

		u64_map_insert(&reader->tracepoints, format->id)->ptr = format;
	}
}

void tracepoints_free(struct reader *reader)
{
	u64_map_free(&reader->tracepoints);
	tep_free(reader->tep);
}

struct tep_event *capture_tracepoint(const struct capture *capture,
				     const struct capture_event *event)
{
	if (event->attr.type != PERF_TYPE_TRACEPOINT)
		return NULL;
	return u64_map_get(&reader_of(capture)->tracepoints, event->attr.config);
}
