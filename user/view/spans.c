// SPDX-License-Identifier: GPL-2.0-or-later
#include "view/spans.h"

#define STOPPED		1
#define WANT_TIMING	(DECODE_WANT(DECODE_SWITCH_OUT) | DECODE_WANT(DECODE_SWITCH_IN) | \
			 DECODE_WANT(DECODE_GAP))
#define MADE_UP(which, text) \
	[which] = { .name = text, .object = "", .id = (which) - MADE_UP_COUNT }

const struct decode_function made_up_functions[MADE_UP_COUNT] = {
	MADE_UP(MADE_UP_WAITING, "[off CPU]"),
	MADE_UP(MADE_UP_PREEMPTED, "[preempted]"),
	MADE_UP(MADE_UP_GAP, "[gap]"),
	MADE_UP(MADE_UP_PAUSED, "[paused]"),
	MADE_UP(MADE_UP_BEFORE_TRACE, "[before the trace]"),
	MADE_UP(MADE_UP_NOT_SAMPLED, "[not sampled]"),
	MADE_UP(MADE_UP_TRUNCATED, "[truncated]"),
};

const char *const activity_names[ACTIVITY_COUNT] = {
	[ACTIVITY_CODE] = "code",
	[ACTIVITY_SYSCALL] = "system_call",
	[ACTIVITY_PAGE_FAULT] = "page_fault",
	[ACTIVITY_INTERRUPT] = "interrupt",
	[ACTIVITY_OFF_CPU] = "off_cpu",
	[ACTIVITY_UNTRACED] = "untraced",
	[ACTIVITY_PROBE] = "probe",
};

struct walk {
	struct analysis *analysis;
	struct span_visitor visitor;
	enum measure measure;
};

static inline void begin_span(struct walk *walk, struct track *track,
			      const struct decode_function *function, enum activity entry,
			      u16 flags, u64 call_site)
{
	struct span *span = array_push(&track->stack);

	*span = (struct span){
		.function = function, .call_site = call_site, .flags = flags,
		.start = track->clock, .start_work = track->work, .start_ns = track->time_ns,
		.entry = entry, .activity = entry,
	};
	if (entry == ACTIVITY_CODE && track->stack.count > 1)
		span->activity = span[-1].activity;
	if (walk->visitor.begin)
		walk->visitor.begin(track, span, walk->visitor.context);
}

static inline void end_span(struct walk *walk, struct track *track, u16 flags)
{
	struct span *span = &track->stack.items[track->stack.count - 1];

	span->flags |= flags;
	if (walk->visitor.end)
		walk->visitor.end(track, span, walk->visitor.context);
	if (--track->stack.count) {
		span[-1].inner += span_length(track, span);
		span[-1].inner_work += span_work(track, span);
	}
}

static enum activity entry_of(const struct decode_frame *frame)
{
	switch (frame->kind) {
	case DECODE_FRAME_CALL:
		return frame->flags & DECODE_UNTRACED ? ACTIVITY_UNTRACED : ACTIVITY_CODE;
	case DECODE_FRAME_SYSCALL:
		return ACTIVITY_SYSCALL;
	case DECODE_FRAME_PAGE_FAULT:
		return ACTIVITY_PAGE_FAULT;
	case DECODE_FRAME_PROBE:
		return ACTIVITY_PROBE;
	default:
		return ACTIVITY_INTERRUPT;
	}
}

/* Gives the time from the track's last event until @end_ns to a made-up function. */
static void spend(struct walk *walk, struct track *track, const struct decode_function *function,
		  enum activity activity, u64 end_ns)
{
	bool skipped = walk->measure == MEASURE_CPU_TIME && activity == ACTIVITY_OFF_CPU;
	bool shown = !skipped && track->stack.count;

	if (end_ns <= track->time_ns)
		return;
	if (skipped)
		track->skipped_ns += end_ns - track->time_ns;
	if (shown)
		begin_span(walk, track, function, activity, 0, 0);
	track->time_ns = end_ns;
	track->clock = end_ns - track->skipped_ns;
	if (shown)
		end_span(walk, track, 0);
}

static void account_absence(struct walk *walk, struct track *track,
			    const struct decode_event *event)
{
	if (track->gap) {
		spend(walk, track, track->gap, ACTIVITY_UNTRACED,
		      min(event->time_ns, track->gap_end_ns));
		if (event->time_ns >= track->gap_end_ns)
			track->gap = NULL;
	}
	/* A thread that runs instructions is on a CPU, even if the record of that was lost. */
	if (event->type != DECODE_SWITCH_IN && event->thread->instructions != track->work)
		track->off_cpu = NULL;
	if (track->off_cpu)
		spend(walk, track, track->off_cpu, ACTIVITY_OFF_CPU, event->time_ns);
}

static inline void advance(struct walk *walk, struct track *track, const struct decode_event *event)
{
	bool timed = walk->measure != MEASURE_INSTRUCTIONS;

	if (unlikely(track->gap || track->off_cpu) && timed)
		account_absence(walk, track, event);
	track->time_ns = max(track->time_ns, event->time_ns);
	track->work = event->thread->instructions;
	track->clock = timed ? track->time_ns - track->skipped_ns : track->work;
}

static inline void follow_trace(struct walk *walk, struct track *track,
				const struct decode_event *event)
{
	/* A thread that gets a CPU had left one, even if the record of that was lost. */
	if (unlikely(event->type == DECODE_SWITCH_IN) && !track->off_cpu && track->stack.count &&
	    event->thread->instructions == track->work)
		track->off_cpu = &made_up_functions[MADE_UP_WAITING];
	advance(walk, track, event);
	switch (event->type) {
	case DECODE_ENTER:
		begin_span(walk, track, event->frame->function, entry_of(event->frame),
			   event->frame->flags, event->frame->call_site);
		break;
	case DECODE_LEAVE:
		end_span(walk, track, event->frame->flags);
		break;
	case DECODE_SWITCH_OUT:
		track->off_cpu = &made_up_functions[event->preempted ? MADE_UP_PREEMPTED :
								       MADE_UP_WAITING];
		break;
	case DECODE_SWITCH_IN:
		track->off_cpu = NULL;
		break;
	default:
		track->gap = &made_up_functions[event->gap->cause == DECODE_GAP_PAUSED ?
						MADE_UP_PAUSED : MADE_UP_GAP];
		track->gap_end_ns = max(track->gap_end_ns, event->gap->end_ns);
	}
}

static void follow_sample(struct walk *walk, struct track *track, const struct decode_event *event)
{
	const struct decode_sample *sample = event->sample;
	bool by_period = walk->measure == MEASURE_PERIOD;

	track->time_ns = event->time_ns;
	for (u32 i = sample->chain_length; i--;)
		begin_span(walk, track, sample->chain[i].function, ACTIVITY_CODE, DECODE_INFERRED,
			   i + 1 < sample->chain_length ? sample->chain[i + 1].address : 0);
	track->clock += by_period ? sample->period : 1;
	track->work += by_period ? 1 : sample->period;
	while (track->stack.count)
		end_span(walk, track, 0);
}

static inline struct track *track_of(struct analysis *analysis, const struct decode_event *event)
{
	struct decode_thread *thread = event->thread;
	struct track *track = thread->data;

	if (unlikely(!track)) {
		track = xzalloc(sizeof(*track));
		track->id = thread->id;
		track->tid = thread->tid;
		*array_slot(&analysis->tracks, thread->id) = track;
		thread->data = track;
	}
	track->pid = thread->pid;
	track->comm = thread->comm;
	track->cpu = event->cpu;
	return track;
}

static int handle(const struct decode_event *event, void *context)
{
	struct walk *walk = context;
	struct track *track = event->thread ? track_of(walk->analysis, event) : NULL;
	unsigned int type = DECODE_WANT(event->type);

	if (walk->measure < MEASURE_SAMPLES) {
		if (track && type & (DECODE_WANT_FRAMES | WANT_TIMING))
			follow_trace(walk, track, event);
	} else if (event->type == DECODE_SAMPLE && analysis_counts(walk->analysis, event->sample)) {
		follow_sample(walk, track, event);
	}
	if (type & walk->visitor.want)
		walk->visitor.event(track, event, walk->visitor.context);
	return walk->visitor.stop && *walk->visitor.stop ? STOPPED : 0;
}

int spans_run(struct analysis *analysis, const struct span_visitor *visitor, struct error *err)
{
	struct walk walk = { analysis, *visitor, analysis->measure };
	struct decode_request request = {
		.want = visitor->want, .handle = handle, .context = &walk,
	};
	int ret;

	request.want |= analysis_is_sampled(analysis) ? DECODE_WANT(DECODE_SAMPLE) :
							DECODE_WANT_FRAMES | WANT_TIMING;
	spans_forget(analysis);
	ret = decode_run(analysis->decoder, &request, err);
	return ret == STOPPED ? 0 : ret;
}

void spans_forget(struct analysis *analysis)
{
	array_for_each(track, &analysis->tracks) {
		if (*track)
			free((*track)->stack.items);
		free(*track);
	}
	analysis->tracks.count = 0;
}

char *track_name(const struct track *track)
{
	const char *comm = track->comm && *track->comm ? track->comm : "thread";

	if (track->tid < 0)
		return track->cpu < 0 ? xstrcopy("trace") : xformat("CPU %d", track->cpu);
	if (!track->tid && track->cpu >= 0)
		return xformat("idle (CPU %d)", track->cpu);
	return xformat("%s (%d)", comm, track->tid);
}
