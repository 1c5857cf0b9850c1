// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The call trace as text. A call with callees gets one line at its entry and another,
 * with its duration, at its return, so the output needs no buffering.
 */
#include "base/text.h"
#include "view/listing/listing.h"

#define COST_COLUMNS	14UL
/* Deeper calls are given their depth as a number. */
#define MAX_INDENT	60U

struct call_trace {
	struct listing *listing;
	/* The last entry, not printed yet. If its return comes next, they share a line. */
	struct decode_thread *pending;
	u32 pending_depth;
	s32 pending_cpu;
};

static inline unsigned int count_digits(u64 value)
{
	unsigned int digits = 1;

	for (; value >= 10; value /= 10)
		digits++;
	return digits;
}

/* Prints a duration in microseconds, so that the column lines up; or an instruction count. */
static inline char *put_cost(const struct listing *listing, char *to, u64 cost)
{
	u64 whole = listing->timed ? cost / NSEC_PER_USEC : cost;
	size_t width = count_digits(whole) + (listing->timed ? strlen(".000 us") : strlen(" insn"));

	to = digits_put(&listing->digits, to + COST_COLUMNS - min(width, COST_COLUMNS), whole);
	if (!listing->timed)
		return mempcpy(to, " insn", strlen(" insn"));
	*to++ = '.';
	to = digits_put_triple(&listing->digits, to, cost % NSEC_PER_USEC);
	return mempcpy(to, " us", strlen(" us"));
}

static inline void begin_line(struct listing *listing, const u64 *cost, u32 depth)
{
	char *to = writer_reserve(listing->out, 4 * WRITER_NUMBER_MAX + 2 * MAX_INDENT);
	size_t indent = 2 + 2 * min(depth, MAX_INDENT);

	memset(to, ' ', COST_COLUMNS);
	to = cost ? put_cost(listing, to, *cost) : to + COST_COLUMNS;
	memset(to, ' ', 2 + MAX_INDENT);
	if (indent > 2 + MAX_INDENT)
		memset(to + 2 + MAX_INDENT, ' ', MAX_INDENT);
	to += indent;
	if (unlikely(depth > MAX_INDENT)) {
		*to++ = '(';
		to = mempcpy(put_u64(to, depth), ") ", 2);
	}
	listing->out->next = to;
}

static void write_flags(struct listing *listing, const char *kind, unsigned int flags)
{
	static const struct {
		unsigned int flag;
		const char *text;
	} names[] = {
		{ DECODE_INFERRED, "inferred" },
		{ DECODE_RESUMED, "resumed" },
		{ DECODE_TAIL_CALL, "tail call" },
		{ DECODE_UNTRACED, "not traced" },
		{ DECODE_UNFINISHED, "unfinished" },
		{ DECODE_UNWOUND, "unwound" },
		{ DECODE_SUSPENDED, "suspended" },
		{ DECODE_HAS_GAP, "with a gap" },
		{ DECODE_ANY_AMBIGUITY, "ambiguous" },
	};
	struct writer *out = listing->out;
	const char *separator = "(";

	writer_str(out, "  ");
	writer_str(out, term_style(STYLE_DIM));
	if (kind) {
		writer_str(out, separator);
		writer_str(out, kind);
		separator = ", ";
	}
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (flags & names[i].flag) {
			writer_str(out, separator);
			writer_str(out, names[i].text);
			separator = ", ";
		}
	}
	writer_char(out, ')');
	writer_str(out, term_style(STYLE_PLAIN));
}

static void write_call_site(struct call_trace *trace, const struct decode_frame *frame)
{
	struct decode_place place = { .address = frame->call_site };
	const char *source;

	if (!trace->pending_depth || !frame->call_site)
		return;
	place.function = trace->pending->stack[trace->pending_depth - 1].function;
	source = listing_step_source(trace->listing, place);
	if (*source)
		writer_printf(trace->listing->out, "  %sat %s%s", term_style(STYLE_DIM), source,
			      term_style(STYLE_PLAIN));
}

/* After the last part of a coroutine's call, which ends at @end_ns. */
static void write_total(struct listing *listing, const struct decode_frame *frame, u64 end_ns)
{
	if (listing->timed && frame_is_later_part(frame) &&
	    !(frame->flags & (DECODE_SUSPENDED | DECODE_AMBIGUOUS)))
		writer_printf(listing->out, "  %s%s in all%s", term_style(STYLE_DIM),
			      text_duration(end_ns - min(frame->first_ns, end_ns)).text,
			      term_style(STYLE_PLAIN));
}

/* Writes the pending entry: as an opening line, or with @cost as a complete call. */
static void write_entry(struct call_trace *trace, const struct decode_frame *frame, const u64 *cost)
{
	struct listing *listing = trace->listing;
	const struct text_label *name = listing_name(listing, frame->function);
	unsigned int kind = frame->kind, flags = frame->flags;

	listing_prefix(listing, trace->pending, trace->pending_cpu, frame->start_ns);
	begin_line(listing, cost, trace->pending_depth);
	listing_write(listing, name);
	if (!cost)
		writer_str(listing->out, " {");
	/* A name such as "[syscall]" already tells the kind. */
	if (unlikely(kind) && !*frame->function->object) {
		kind = 0;
		flags &= ~DECODE_UNTRACED;
	}
	if (unlikely(frame->function->inlined))
		write_flags(listing, "inlined", flags);
	else if (unlikely(kind | flags))
		write_flags(listing, kind ? decode_frame_kind_name(kind) : NULL, flags);
	if (unlikely(frame->coroutine) && cost)
		write_total(listing, frame, frame->start_ns + *cost);
	if (unlikely(listing->options->lines))
		write_call_site(trace, frame);
	writer_char(listing->out, '\n');
	trace->pending = NULL;
}

static void write_leave(struct call_trace *trace, const struct decode_event *event)
{
	const unsigned int known_at_end = DECODE_UNFINISHED | DECODE_UNWOUND | DECODE_SUSPENDED |
					  DECODE_HAS_GAP | DECODE_ANY_AMBIGUITY;
	const struct decode_frame *frame = event->frame;
	struct listing *listing = trace->listing;
	u64 cost = listing->timed ? event->time_ns - frame->start_ns :
				    event->thread->instructions - frame->start_instructions;
	const struct text_label *name;

	if (trace->pending) {
		write_entry(trace, frame, &cost);
		return;
	}
	name = listing_name(listing, frame->function);
	listing_prefix(listing, event->thread, event->cpu, event->time_ns);
	begin_line(listing, &cost, event->thread->depth - 1);
	writer_str(listing->out, "} ");
	listing_write(listing, name);
	if (unlikely(frame->flags & known_at_end))
		write_flags(listing, NULL, frame->flags & known_at_end);
	if (unlikely(frame->coroutine))
		write_total(listing, frame, event->time_ns);
	writer_char(listing->out, '\n');
}

static void write_sample(struct listing *listing, const struct decode_event *event)
{
	listing_prefix(listing, event->thread, event->cpu, event->time_ns);
	writer_printf(listing->out, "%s-- sample: ", term_style(STYLE_YELLOW));
	listing_sample_head(listing, event->sample);
	writer_printf(listing->out, "%s\n", term_style(STYLE_PLAIN));
}

static void write_switch(struct listing *listing, const struct decode_event *event)
{
	const struct decode_coroutine *coroutine = event->coroutine;
	struct writer *out = listing->out;

	listing_prefix(listing, event->thread, event->cpu, event->time_ns);
	writer_printf(out, "%s-- %s %u", term_style(STYLE_CYAN), coroutine->name, coroutine->id);
	if (coroutine->flags & DECODE_AMBIGUOUS)
		writer_str(out, ", or another,");
	if (coroutine->parked_ns && listing->timed)
		writer_printf(out, " resumed after %s",
			      text_duration(coroutine->resumed_ns - coroutine->parked_ns).text);
	else
		writer_str(out, " runs");
	if (coroutine->reason)
		writer_printf(out, ": %s", coroutine->reason);
	writer_printf(out, "%s\n", term_style(STYLE_PLAIN));
}

static int handle(const struct decode_event *event, void *context)
{
	struct call_trace *trace = context;
	struct listing *listing = trace->listing;

	if (trace->pending && (event->type != DECODE_LEAVE || event->thread != trace->pending))
		write_entry(trace, &trace->pending->stack[trace->pending_depth], NULL);

	if (event->type == DECODE_ENTER) {
		trace->pending = event->thread;
		trace->pending_depth = event->thread->depth - 1;
		trace->pending_cpu = event->cpu;
		listing->listed = true;
	} else if (likely(event->type == DECODE_LEAVE)) {
		write_leave(trace, event);
	} else if (event->type == DECODE_COROUTINE) {
		write_switch(listing, event);
	} else if (event->type == DECODE_SAMPLE) {
		write_sample(listing, event);
		listing->listed = true;
	} else {
		listing_mark(listing, event);
	}
	return listing->out->error;
}

int list_calls(struct listing *listing)
{
	struct call_trace trace = { .listing = listing };
	/* A switch lies in no function. */
	unsigned int switches = decode_selection(listing->decoder)->functions.count ?
				0 : DECODE_WANT(DECODE_COROUTINE);

	return listing_run(listing, DECODE_WANT_FRAMES | LISTING_MARKS | switches |
			   DECODE_WANT(DECODE_SAMPLE) | DECODE_WANT(DECODE_PTWRITE) |
			   DECODE_WANT(DECODE_SWITCH_OUT) | DECODE_WANT(DECODE_SWITCH_IN),
			   handle, &trace);
}
