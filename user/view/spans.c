// SPDX-License-Identifier: GPL-2.0-or-later
#include "view/spans.h"

#define STOPPED		1
#define WANT_TIMING	(DECODE_WANT(DECODE_SWITCH_OUT) | DECODE_WANT(DECODE_WAIT) | \
			 DECODE_WANT(DECODE_GAP) | DECODE_WANT(DECODE_SUMS_END))
#define WANT_COROUTINES	(DECODE_WANT(DECODE_COROUTINE) | DECODE_WANT(DECODE_COROUTINE_END))
/* In the id of a coroutine's track. */
#define COROUTINE_TRACK	BIT(31)
#define SYNTH(which, text) \
	[which] = { .name = text, .object = "", .id = (which) - SYNTH_COUNT }

const struct decode_function synth_functions[SYNTH_COUNT] = {
	SYNTH(SYNTH_WAITING, "[off CPU]"),
	SYNTH(SYNTH_PREEMPTED, "[preempted]"),
	SYNTH(SYNTH_RUNNABLE, "[runnable]"),
	SYNTH(SYNTH_GAP, "[gap]"),
	SYNTH(SYNTH_PAUSED, "[paused]"),
	SYNTH(SYNTH_NOT_TRACED, "[not traced]"),
	SYNTH(SYNTH_NOT_SAMPLED, "[not sampled]"),
	SYNTH(SYNTH_TRUNCATED, "[truncated]"),
	SYNTH(SYNTH_CUT_SHORT, "[stack cut short]"),
	SYNTH(SYNTH_PARKED, "[parked]"),
	SYNTH(SYNTH_IN_COROUTINE, "[in a coroutine]"),
};

const char *const activity_names[ACTIVITY_COUNT] = {
	[ACTIVITY_CODE] = "code",
	[ACTIVITY_SYSCALL] = "system_call",
	[ACTIVITY_PAGE_FAULT] = "page_fault",
	[ACTIVITY_INTERRUPT] = "interrupt",
	[ACTIVITY_OFF_CPU] = "off_cpu",
	[ACTIVITY_UNTRACED] = "untraced",
	[ACTIVITY_PROBE] = "probe",
	[ACTIVITY_NOT_TRACED] = "not_traced",
};

struct span_builder {
	struct analysis *analysis;
	struct span_visitor visitor;
	enum measure measure;
	bool sampled;
};

static inline void begin_span(struct span_builder *builder, struct track *track,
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
	if (builder->visitor.begin)
		builder->visitor.begin(track, span, builder->visitor.context);
}

static inline void end_span(struct span_builder *builder, struct track *track, u16 flags)
{
	struct span *span = &track->stack.items[track->stack.count - 1];

	span->flags |= flags;
	if (builder->visitor.end)
		builder->visitor.end(track, span, builder->visitor.context);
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

/* Accounts the time from the last event until @end_ns to a synthetic function. */
static void add_synth_span(struct span_builder *builder, struct track *track,
			   const struct decode_function *function, enum activity activity,
			   u64 end_ns)
{
	bool skipped = builder->measure == MEASURE_CPU_TIME && activity == ACTIVITY_OFF_CPU;
	bool shown = !skipped && (track->stack.count || activity != ACTIVITY_UNTRACED);

	if (end_ns <= track->time_ns)
		return;
	if (skipped)
		track->skipped_ns += end_ns - track->time_ns;
	if (shown)
		begin_span(builder, track, function, activity, 0, track->sample_address);
	track->time_ns = end_ns;
	track->clock = end_ns - track->skipped_ns;
	if (shown)
		end_span(builder, track, 0);
}

static inline bool is_timed(const struct span_builder *builder)
{
	return builder->measure != MEASURE_INSTRUCTIONS;
}

static void add_wait(struct span_builder *builder, struct track *track,
		     const struct decode_wait *wait, u64 end_ns)
{
	u64 woken_ns = min(wait->woken_ns ?: end_ns, end_ns);

	track->wait = wait;
	if (wait->cause == DECODE_WAIT_PREEMPTED) {
		add_synth_span(builder, track, &synth_functions[SYNTH_PREEMPTED], ACTIVITY_OFF_CPU,
			       end_ns);
		return;
	}
	add_synth_span(builder, track, &synth_functions[SYNTH_WAITING], ACTIVITY_OFF_CPU, woken_ns);
	add_synth_span(builder, track, &synth_functions[SYNTH_RUNNABLE], ACTIVITY_OFF_CPU, end_ns);
}

static void release_wait(struct span_builder *builder, struct track *track)
{
	if (track->held_until_ns)
		add_wait(builder, track, &track->held, track->held_until_ns);
	track->held_until_ns = 0;
}

static void add_pending(struct span_builder *builder, struct track *track, u64 time_ns)
{
	release_wait(builder, track);
	if (!track->gap)
		return;
	add_synth_span(builder, track, track->gap, ACTIVITY_UNTRACED,
		       min(time_ns, track->gap_end_ns));
	if (time_ns >= track->gap_end_ns)
		track->gap = NULL;
}

static inline void advance(struct span_builder *builder, struct track *track, u64 time_ns, u64 work)
{
	if (unlikely(track->gap || track->held_until_ns) && is_timed(builder))
		add_pending(builder, track, time_ns);
	track->time_ns = max(track->time_ns, time_ns);
	track->work = work;
	track->clock = is_timed(builder) ? track->time_ns - track->skipped_ns : track->work;
}

static inline u64 work_of(const struct track *track, const struct decode_event *event)
{
	return event->thread->instructions - track->foreign_work;
}

static void handle_wait(struct span_builder *builder, struct track *track,
			const struct decode_event *event)
{
	advance(builder, track, event->wait_from_ns, work_of(track, event));
	/* What the thread's next CPU has lost comes as a gap of its own. */
	track->gap = NULL;
	if (!is_timed(builder))
		return;
	if (track->stack.count) {
		add_wait(builder, track, &event->thread->wait, event->time_ns);
		return;
	}
	track->held = event->thread->wait;
	track->held_until_ns = event->time_ns;
}

static void handle_gap(struct span_builder *builder, struct track *track,
		       const struct decode_event *event)
{
	const struct decode_gap *gap = event->gap;

	advance(builder, track, event->time_ns, work_of(track, event));
	if (gap->cause != DECODE_GAP_OVERWRITTEN) {
		track->gap = &synth_functions[gap->cause == DECODE_GAP_PAUSED ? SYNTH_PAUSED :
										SYNTH_GAP];
		track->gap_end_ns = max(track->gap_end_ns, gap->end_ns);
	} else if (is_timed(builder)) {
		add_synth_span(builder, track, &synth_functions[SYNTH_NOT_TRACED],
			       ACTIVITY_NOT_TRACED, gap->end_ns);
	}
}

/* A stack does not change while its thread is off the CPU, so it was there during the wait. */
static inline bool encloses_held_wait(const struct track *track, const struct decode_event *event)
{
	return unlikely(track->held_until_ns) && event->frame->flags & DECODE_INFERRED &&
	       work_of(track, event) == track->work;
}

static inline void add_trace_event(struct span_builder *builder, struct track *track,
				   const struct decode_event *event)
{
	switch (event->type) {
	case DECODE_ENTER:
		if (!encloses_held_wait(track, event))
			advance(builder, track, event->time_ns, work_of(track, event));
		begin_span(builder, track, event->frame->function, entry_of(event->frame),
			   event->frame->flags, event->frame->call_site);
		break;
	case DECODE_LEAVE:
		advance(builder, track, event->time_ns, work_of(track, event));
		/* A span that was joined from several parts is not a resumed one. */
		end_span(builder, track, event->frame->flags & ~DECODE_RESUMED);
		break;
	case DECODE_SUMS_END:
		advance(builder, track, event->time_ns, work_of(track, event));
		if (builder->visitor.sums_end)
			builder->visitor.sums_end(track, builder->visitor.context);
		break;
	case DECODE_SWITCH_OUT:
		advance(builder, track, event->time_ns, work_of(track, event));
		break;
	case DECODE_WAIT:
		handle_wait(builder, track, event);
		break;
	default:
		handle_gap(builder, track, event);
	}
}

/* How the kernel was entered, if @function is where that happens. */
static enum activity entry_by_name(const struct decode_function *function)
{
	if (!function->kernel)
		return ACTIVITY_CODE;
	if (text_starts_with(function->name, "entry_SYS"))
		return ACTIVITY_SYSCALL;
	if (!strcmp(function->name, "asm_exc_page_fault"))
		return ACTIVITY_PAGE_FAULT;
	return text_starts_with(function->name, "asm_") ? ACTIVITY_INTERRUPT : ACTIVITY_CODE;
}

static void begin_chain(struct span_builder *builder, struct track *track,
			const struct decode_sample *sample)
{
	track->sample_address = sample->chain[0].address;
	if (sample->cut_short)
		begin_span(builder, track, &synth_functions[SYNTH_CUT_SHORT], ACTIVITY_CODE,
			   DECODE_INFERRED, 0);
	for (u32 i = sample->chain_length; i--;)
		begin_span(builder, track, sample->chain[i].function,
			   entry_by_name(sample->chain[i].function), DECODE_INFERRED,
			   i + 1 < sample->chain_length ? sample->chain[i + 1].address : 0);
}

static void end_chain(struct span_builder *builder, struct track *track)
{
	while (track->stack.count)
		end_span(builder, track, DECODE_UNFINISHED);
}

static void add_sample(struct span_builder *builder, struct track *track,
		       const struct decode_event *event)
{
	const struct decode_sample *sample = event->sample;

	if (event->time_ns < builder->analysis->from_ns)
		return;
	track->time_ns = event->time_ns;
	track->sample_end_ns = event->time_ns;
	begin_chain(builder, track, sample);
	if (builder->measure == MEASURE_SAMPLES) {
		track->clock++;
		track->work += sample->period;
	} else {
		track->clock += builder->measure == MEASURE_PERIOD ? sample->period :
								     sample->duration_ns;
		track->work++;
	}
	end_chain(builder, track);
}

static void add_sampled_wait(struct span_builder *builder, struct track *track,
			     const struct decode_event *event)
{
	struct analysis *analysis = builder->analysis;
	const struct decode_sample *stack;

	track->time_ns = max(event->wait_from_ns, analysis->from_ns);
	if (event->time_ns <= track->time_ns)
		return;
	track->sample_end_ns = event->time_ns;
	track->sample_address = 0;
	/* The clock has only what the samples and waits add up to. */
	track->skipped_ns = track->time_ns - track->clock;
	stack = decode_wait_stack(analysis->decoder, event->thread);
	analysis->waits++;
	analysis->waits_without_stack += !stack;
	if (stack)
		begin_chain(builder, track, stack);
	add_wait(builder, track, &event->thread->wait, event->time_ns);
	end_chain(builder, track);
}

/* The time in which the track's stack did not run. */
static void add_parked(struct span_builder *builder, struct track *track, enum synth_function why,
		       u64 end_ns)
{
	static const struct decode_wait unknown = { .syscall = -1, .other_pid = -1, .other_tid = -1 };

	if (!track->stack.count || !is_timed(builder))
		return;
	track->wait = &unknown;
	add_synth_span(builder, track, &synth_functions[why],
		       why == SYNTH_GAP ? ACTIVITY_UNTRACED : ACTIVITY_OFF_CPU, end_ns);
}

/* Ends the spans that were suspended and have not been resumed. */
static void end_awaited(struct span_builder *builder, struct track *track, u16 flags)
{
	for (; track->awaited; track->awaited--)
		end_span(builder, track, flags);
}

static struct track *coroutine_track(struct analysis *analysis,
				     const struct decode_coroutine *coroutine)
{
	struct track **track = array_slot(&analysis->coroutine_tracks, coroutine->id);

	if (unlikely(!*track)) {
		*track = xzalloc(sizeof(**track));
		(*track)->id = coroutine->id | COROUTINE_TRACK;
	}
	(*track)->timed_ns = coroutine->timed_ns;
	return *track;
}

static void end_parking(struct span_builder *builder, const struct decode_event *event)
{
	const struct decode_coroutine *coroutine = event->coroutine;
	struct track *track = coroutine_track(builder->analysis, coroutine);
	bool ends = event->type == DECODE_COROUTINE_END;

	track->reason = coroutine->reason;
	track->parking = false;
	track->awaited = track->stack.count;
	array_for_each(span, &track->stack)
		span->flags |= coroutine->flags;
	/* With no reason to wait, one that is never resumed may have been abandoned. */
	if (!ends || coroutine->reason)
		add_parked(builder, track, coroutine->flags & DECODE_HAS_GAP ? SYNTH_GAP : SYNTH_PARKED,
			   event->time_ns);
	if (ends) {
		end_awaited(builder, track, DECODE_SUSPENDED);
		release_wait(builder, track);
		track->gap = NULL;
	} else {
		track->foreign_work = event->thread->instructions - track->work;
	}
}

/* The track that an event in @thread belongs to. */
static struct track *running_track(struct span_builder *builder, struct track *thread,
				   const struct decode_event *event)
{
	const struct decode_coroutine *coroutine = event->thread->coroutine;
	struct track *track;

	if (DECODE_WANT(event->type) & DECODE_WANT_FRAMES)
		coroutine = event->frame->coroutine;
	if (!coroutine) {
		if (unlikely(thread->away)) {
			add_parked(builder, thread, SYNTH_IN_COROUTINE, event->time_ns);
			thread->foreign_work = event->thread->instructions - thread->work;
			thread->away = false;
		}
		return thread;
	}
	if (!thread->away && thread->stack.count)
		advance(builder, thread, event->time_ns, work_of(thread, event));
	thread->away = true;
	track = coroutine_track(builder->analysis, coroutine);
	track->host = thread;
	track->pid = thread->pid;
	track->tid = thread->tid;
	track->cpu = thread->cpu;
	track->comm = thread->comm;
	return track;
}

/* Joins the parts of a coroutine's calls. Returns whether that has dealt with @event. */
static bool join_parts(struct span_builder *builder, struct track *track,
		       const struct decode_event *event)
{
	const struct decode_frame *frame = event->frame;

	if (track->awaited && event->type == DECODE_ENTER && frame->flags & DECODE_RESUMED &&
	    track->stack.items[track->stack.count - track->awaited].function == frame->function) {
		track->awaited--;
		return true;
	}
	if (event->type == DECODE_LEAVE && frame->flags & DECODE_SUSPENDED) {
		advance(builder, track, event->time_ns, work_of(track, event));
		/* The frames above this one are awaited, and no others. */
		if (!track->parking)
			end_awaited(builder, track, 0);
		track->parking = true;
		track->stack.items[track->stack.count - ++track->awaited].flags |=
			frame->flags & (DECODE_HAS_GAP | DECODE_ANY_AMBIGUITY);
		return true;
	}
	/* What is left are inlined functions, which it has gone on behind. */
	end_awaited(builder, track, 0);
	return false;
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
	struct span_builder *builder = context;
	struct track *track = event->thread ? track_of(builder->analysis, event) : NULL;
	unsigned int type = DECODE_WANT(event->type);

	if (!builder->sampled) {
		if (track && builder->visitor.coroutines && (track->away || event->thread->coroutine))
			track = running_track(builder, track, event);
		if (unlikely(type & WANT_COROUTINES))
			end_parking(builder, event);
		else if (track && type & (DECODE_WANT_FRAMES | WANT_TIMING) &&
			 !(track->host && join_parts(builder, track, event)))
			add_trace_event(builder, track, event);
	} else if (event->type == DECODE_SAMPLE &&
		   analysis_counts(builder->analysis, event->sample)) {
		add_sample(builder, track, event);
	} else if (event->type == DECODE_WAIT && builder->measure == MEASURE_TIME) {
		add_sampled_wait(builder, track, event);
	}
	if (type & builder->visitor.want)
		builder->visitor.event(track, event, builder->visitor.context);
	return builder->visitor.stop && *builder->visitor.stop ? STOPPED : 0;
}

/* The track whose top span made the calls, unless it has to see their events; else NULL. */
static struct track *track_for_sums(struct span_builder *builder, const struct decode_event *event)
{
	const struct decode_coroutine *coroutine = event->thread->coroutine;
	struct track *track = track_of(builder->analysis, event);

	if (builder->visitor.coroutines && (track->away || coroutine)) {
		if (!track->away || !coroutine)
			return NULL;
		track = running_track(builder, track, event);
	}
	if (!track->stack.count || track->awaited || track->time_ns > event->sums->start_ns ||
	    (is_timed(builder) && (track->gap || track->held_until_ns)))
		return NULL;
	return track;
}

static bool take_sums(const struct decode_event *event, void *context)
{
	const struct decode_sums *sums = event->sums;
	struct span_builder *builder = context;
	struct track *track = track_for_sums(builder, event);
	struct span *top;

	if (!track || !builder->visitor.sums(track, sums, builder->visitor.context))
		return false;
	top = &track->stack.items[track->stack.count - 1];
	for (u32 i = 1; i < sums->count; i++) {
		const struct decode_sum *sum = &sums->items[i];

		top->inner += sum->parent ? 0 : sum_length(builder->analysis, sums, sum);
		top->inner_work += sum->parent ? 0 : sum->work;
	}
	return true;
}

int spans_run(struct analysis *analysis, const struct span_visitor *visitor, struct error *err)
{
	struct span_builder builder = {
		analysis, *visitor, analysis->measure, analysis_is_sampled(analysis)
	};
	struct decode_request request = {
		.want = visitor->want, .inlined = visitor->inlined, .keep = visitor->keep,
		.only_expanded = visitor->only_expanded,
		.take_sums = visitor->sums ? take_sums : NULL, .sum_kinds = visitor->sum_kinds,
		.stretches = visitor->stretches, .blocks = visitor->blocks,
		.handle = handle, .context = &builder,
	};
	int ret;

	request.want |= builder.sampled ? DECODE_WANT(DECODE_SAMPLE) | DECODE_WANT(DECODE_WAIT) :
					  DECODE_WANT_FRAMES | WANT_TIMING;
	if (visitor->coroutines && !builder.sampled)
		request.want |= WANT_COROUTINES;
	analysis->waits = 0;
	analysis->waits_without_stack = 0;
	spans_free_tracks(analysis);
	ret = decode_run(analysis->decoder, &request, err);
	array_for_each(track, &analysis->tracks)
		if (!ret && *track)
			release_wait(&builder, *track);
	return ret == STOPPED ? 0 : ret;
}

static void free_track(struct track *track)
{
	if (track)
		free(track->stack.items);
	free(track);
}

void spans_free_tracks(struct analysis *analysis)
{
	array_for_each(track, &analysis->tracks)
		free_track(*track);
	array_for_each(track, &analysis->coroutine_tracks)
		free_track(*track);
	analysis->coroutine_tracks.count = 0;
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
