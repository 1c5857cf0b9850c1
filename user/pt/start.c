// SPDX-License-Identifier: GPL-2.0-or-later
/* Finds when a ring begins from its packets alone, so that opening a capture decodes no code. */
#include "pt/source.h"

/* A ring that has no TSC packet within so many bytes is taken to have none. */
#define TSC_SEARCH_BYTES	(256 << 10)

/* The time at which tracing is first on in the rest of the segment, or TIME_END. */
static u64 scan_to_code(struct scanner *scanner)
{
	struct item item;

	for (;;) {
		scan_next(scanner, &item);
		if (item.type == ITEM_END || item.type == ITEM_BAD)
			return TIME_END;
		if (item.has_ip && item.type != ITEM_DISABLE)
			return scanner->clock.now;
	}
}

static void scan_segment(const struct trace_piece *piece, const struct clock_config *clock,
			 struct scan_carry *carry, struct flow_start *start)
{
	struct segment_header header;
	struct scanner scanner;

	scan_start(&scanner, clock, piece->reference, piece->first ? &piece->start : carry,
		   piece->data, piece->data + piece->readable, &header);
	scanner.end = piece->data + piece->size;
	if (!start->trace && scanner.clock.has_tsc)
		start->trace = scanner.clock.now;
	if (start->code == TIME_END)
		start->code = header.enabled ? header.time : scan_to_code(&scanner);
	*carry = (struct scan_carry){ scanner.clock, scanner.in_guest };
}

struct flow_start flow_source_start(const struct flow_source *source, size_t ring)
{
	const struct clock_config *clock = &source->configs->clock;
	struct flow_start start = { .code = TIME_END };
	struct scan_carry carry = {};
	struct trace_piece piece;
	struct splitter splitter;

	splitter_init(&splitter, source->capture, &source->capture->traces.items[ring], clock);
	while ((start.code == TIME_END || (!start.trace && splitter.offset < TSC_SEARCH_BYTES)) &&
	       splitter_next(&splitter, 1, &piece)) {
		if (piece.size)
			scan_segment(&piece, clock, &carry, &start);
		splitter_release(&splitter, &piece);
	}
	splitter_destroy(&splitter);
	return start;
}
