/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The decoded stream as nested spans on one clock for each thread, which runs in
 * the analysis's measure. A span is a call; or time off the CPU or in a gap, as a
 * leaf with a made-up function; or one frame of a sample's call chain, which lasts
 * as long as the sample weighs. So each tick belongs to exactly one innermost
 * span, and that is why the parts of every view add up.
 */
#ifndef PTDEV_VIEW_SPANS_H
#define PTDEV_VIEW_SPANS_H

#include "view/analysis.h"

enum activity {
	ACTIVITY_CODE,
	ACTIVITY_SYSCALL,
	ACTIVITY_PAGE_FAULT,
	ACTIVITY_INTERRUPT,	/* exceptions and signal handlers too */
	ACTIVITY_OFF_CPU,
	ACTIVITY_UNTRACED,
	ACTIVITY_PROBE,
	ACTIVITY_COUNT
};

extern const char *const activity_names[ACTIVITY_COUNT];

enum made_up {
	MADE_UP_WAITING,
	MADE_UP_PREEMPTED,
	MADE_UP_GAP,
	MADE_UP_PAUSED,
	MADE_UP_BEFORE_TRACE,
	MADE_UP_NOT_SAMPLED,
	MADE_UP_TRUNCATED,
	MADE_UP_COUNT
};

extern const struct decode_function made_up_functions[MADE_UP_COUNT];

/* Counts from 0, for tables by function. Made-up functions have the ids just below 0. */
static inline u32 function_index(const struct decode_function *function)
{
	return function->id + MADE_UP_COUNT;
}

static inline bool function_is_made_up(const struct decode_function *function)
{
	return function_index(function) < MADE_UP_COUNT;
}

/*
 * "Work" is a second count beside the clock: instructions in a trace, and for
 * samples whichever of their number and their period is not the measure.
 */
struct span {
	const struct decode_function *function;
	u64 call_site;
	u64 start, start_work, start_ns;
	u64 inner, inner_work;	/* spent in the spans within it, so far */
	u16 flags;		/* enum decode_frame_flags */
	u8 entry;		/* enum activity: ACTIVITY_CODE for a plain call */
	u8 activity;		/* that of the innermost entry that is no plain call */
	u32 node, tag;		/* the visitor's own; 0 at first */
};

struct track {
	u32 id;
	s32 pid, tid, cpu;
	const char *comm;
	u64 clock, work, time_ns;
	ARRAY_OF(struct span) stack;

	/* Private. */
	const struct decode_function *off_cpu, *gap;
	u64 gap_end_ns, skipped_ns;
};

/*
 * @span is the top of the track's stack in both @begin and @end. @event gets the
 * other events whose DECODE_WANT() is in @want, with a NULL track if they have no
 * thread. Each may be NULL. A run ends early once *@stop, if given, is not 0.
 */
struct span_visitor {
	void (*begin)(struct track *track, struct span *span, void *context);
	void (*end)(struct track *track, struct span *span, void *context);
	void (*event)(struct track *track, const struct decode_event *event, void *context);
	unsigned int want;
	const int *stop;
	void *context;
};

int spans_run(struct analysis *analysis, const struct span_visitor *visitor, struct error *err);
/* Frees the tracks of the last run. */
void spans_forget(struct analysis *analysis);

static inline struct span *span_parent(const struct track *track, struct span *span)
{
	return span == track->stack.items ? NULL : span - 1;
}

/* These four are for a span that is ending. */
static inline u64 span_length(const struct track *track, const struct span *span)
{
	return track->clock - span->start;
}

static inline u64 span_work(const struct track *track, const struct span *span)
{
	return track->work - span->start_work;
}

static inline u64 span_self(const struct track *track, const struct span *span)
{
	return span_length(track, span) - span->inner;
}

static inline u64 span_self_work(const struct track *track, const struct span *span)
{
	return span_work(track, span) - span->inner_work;
}

/* Whether the trace shows the entry, so that it counts as a call. */
static inline bool span_was_entered(const struct span *span)
{
	return !(span->flags & (DECODE_INFERRED | DECODE_RESUMED));
}

/* "nginx (412)", for the caller to free. Not escaped. */
char *track_name(const struct track *track);

#endif
