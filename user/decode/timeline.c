// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * What each thread did when: it ran in the trace, ran outside it, waited, or the capture does
 * not say. Every switch, wait and untraced stretch in the stream comes from here.
 *
 * There are three sources. The flow has the exact place of a switch, but only where a ring
 * holds trace of that thread. Switch records have all the others. The module's wait records
 * add who ended a wait, and prove that it was unbroken where switch records are gone.
 *
 * No stack outlives a stretch that is not in the trace: the same addresses afterwards may
 * belong to other calls. Nothing here depends on the selection, except which events are
 * delivered, so the lookahead sees the same stacks.
 */
#include <string.h>

#include "decode/run.h"
#include "stack/calls.h"

static void deliver_untraced(struct run_thread *thread, u64 start, u64 end)
{
	struct decode_gap gap = {
		.cause = DECODE_GAP_OVERWRITTEN, .end_ns = end,
		.text = thread->timeline.state == THREAD_RUNNING ?
			"it ran, but the ring does not hold that trace" :
			"the capture does not say what it did",
	};

	run_report_gap(thread->run, thread, thread->cpu, start, &gap);
}

void timeline_flush(struct run_thread *thread, u64 time)
{
	struct thread_timeline *line = &thread->timeline;
	struct decode_totals *totals = &thread->run->totals;
	u64 start = max(line->delivered_ns, line->since);

	if (!timeline_is_open(line) || start >= time)
		return;
	line->delivered_ns = time;
	thread->stack.time = max(thread->stack.time, time);
	if (!run_selects(thread) && (line->untraced || !samples_select_wait(thread)))
		return;
	if (line->untraced)
		deliver_untraced(thread, start, time);
	else
		run_emit(thread, DECODE_WAIT, &(struct decode_event){ .wait_from_ns = start });
	totals->start_ns = min(totals->start_ns ?: TIME_END, start);
	totals->end_ns = max(totals->end_ns, time);
}

/* Delivers the wait or the untraced stretch up to @time, as far as it is selected. */
static void account(struct run_thread *thread, u64 time)
{
	if (!thread->timeline.shown)
		return;
	window_update(thread, time);
	timeline_flush(thread, time);
}

static void set_state(struct run_thread *thread, enum thread_state state, u64 time)
{
	struct thread_timeline *line = &thread->timeline;

	line->state = state;
	line->since = time;
	line->untraced = false;
	line->in_flow = false;
	line->left_ns = 0;
}

static void lose_stack(struct run_thread *thread)
{
	thread->timeline.untraced = true;
	calls_lose(&thread->stack);
	stack_clear(&thread->stack, DECODE_UNFINISHED);
}

static void lose_track(struct run_thread *thread)
{
	thread->timeline.state = THREAD_UNKNOWN;
	lose_stack(thread);
}

static void begin_wait(struct run_thread *thread, u64 time, enum decode_wait_cause cause)
{
	set_state(thread, THREAD_WAITING, time);
	thread->stack.public.wait = (struct decode_wait){
		.start_ns = time, .cause = cause, .syscall = -1, .other_pid = -1, .other_tid = -1,
	};
}

static void deliver_switch(struct run_thread *thread, enum decode_event_type type, u64 time)
{
	struct decode_event event = {
		.preempted = type == DECODE_SWITCH_OUT &&
			     thread->stack.public.wait.cause == DECODE_WAIT_PREEMPTED,
	};

	if (!thread->timeline.shown)
		return;
	window_update(thread, time);
	thread->stack.time = max(thread->stack.time, time);
	if (run_selects(thread))
		run_emit(thread, type, &event);
}

static void leave(struct run_thread *thread, u64 time, enum decode_wait_cause cause)
{
	struct decoder_run *run = thread->run;
	s32 tid = thread->stack.public.tid;

	/* It left twice, so it has run in between. */
	if (thread->timeline.state == THREAD_WAITING)
		lose_track(thread);
	account(thread, time);
	begin_wait(thread, time, cause);
	thread->timeline.record = NULL;
	deliver_switch(thread, DECODE_SWITCH_OUT, time);
	if (thread->exited) {
		stack_clear(&thread->stack, DECODE_UNFINISHED);
		set_state(thread, THREAD_UNKNOWN, time);
	} else if (tid > 0 && !extent_covers_wait(&run->decoder->extent, tid, time)) {
		lose_track(thread);
	}
}

static void describe_wait(struct decode_wait *wait, const struct ptdev_record_wait *record)
{
	static const enum decode_wait_cause causes[] = {
		[PTDEV_WAIT_ASLEEP] = DECODE_WAIT_ASLEEP,
		[PTDEV_WAIT_PREEMPTED] = DECODE_WAIT_PREEMPTED,
		[PTDEV_WAIT_TASK] = DECODE_WAIT_TASK,
		[PTDEV_WAIT_TIMER] = DECODE_WAIT_TIMER,
		[PTDEV_WAIT_INTERRUPT] = DECODE_WAIT_INTERRUPT,
	};

	/* Without a start, the module has not seen how the thread left. */
	if (record->cause >= ARRAY_SIZE(causes) ||
	    (record->cause == PTDEV_WAIT_ASLEEP && !record->start))
		return;
	wait->cause = causes[record->cause];
	wait->woken_ns = record->woken ? max((u64)record->woken, wait->start_ns) : 0;
	wait->syscall = record->syscall;
	wait->other_pid = (s32)record->other_pid ?: -1;
	wait->other_tid = (s32)record->other_tid ?: -1;
	memcpy(wait->other_comm, record->other_comm, sizeof(record->other_comm));
}

/* The thread is off the CPU just before @time. Works out since when, and why. */
static void complete_wait(struct run_thread *thread, u64 time)
{
	struct thread_timeline *line = &thread->timeline;
	const struct ptdev_record_wait *record = line->record;
	u64 horizon = thread->run->decoder->extent.horizon_ns, start = record ? record->start : 0;

	if (line->state == THREAD_WAITING && start > line->since)
		lose_track(thread);
	if (line->state == THREAD_UNKNOWN) {
		/* Had it run since the horizon, a record would say so. */
		if (!start)
			start = line->untraced && horizon > line->since ? horizon : time;
		start = min(max(start, line->since), time);
		account(thread, start);
		begin_wait(thread, start, DECODE_WAIT_UNKNOWN);
	}
	if (record)
		describe_wait(&thread->stack.public.wait, record);
	line->record = NULL;
}

static bool is_in_ring(const struct run_thread *thread, u64 time)
{
	const struct u64_map *resumes = &thread->run->ring_resumes;
	const struct u64_entry *ring = u64_map_find(resumes, ring_key(thread->cpu, -1));

	ring = ring ?: u64_map_find(resumes, ring_key(-1, thread->stack.public.tid));
	return !ring || ring->value <= time;
}

static void arrive(struct run_thread *thread, s32 cpu, u64 time)
{
	complete_wait(thread, time);
	account(thread, time);
	set_state(thread, THREAD_RUNNING, time);
	thread->cpu = cpu;
	deliver_switch(thread, DECODE_SWITCH_IN, time);
	if (!is_in_ring(thread, time))
		lose_stack(thread);
}

/* The thread arrives somewhere, but the flow has not shown it leave. */
static void catch_up_leave(struct run_thread *thread, u64 time)
{
	struct thread_timeline *line = &thread->timeline;
	const struct ptdev_record_wait *record = line->record;

	if (line->left_ns)
		leave(thread, line->left_ns, line->left_cause);
	else
		leave(thread, time, DECODE_WAIT_UNKNOWN);
	line->record = record;
}

/* A wait record stands in for a switch-in record that is gone. */
static void arrive_by_record(struct run_thread *thread)
{
	const struct ptdev_record_wait *record = thread->timeline.record;

	if (record && !(record->flags & PTDEV_WAIT_OPEN))
		arrive(thread, record->cpu, record->record.time);
}

/*
 * A thread joins the stream with its first trace, and with the wait just before. That of a
 * timed call joins when the call begins. Neither reaches back further.
 */
static void show(struct run_thread *thread, u64 time)
{
	struct thread_timeline *line = &thread->timeline;
	const struct extent *extent = &thread->run->decoder->extent;
	u64 arrival = line->since, call = line->call_start_ns;

	run_list_thread(thread, time);
	line->shown = true;
	line->delivered_ns = min(call ?: TIME_END, extent->start_ns);
	if (call && call < time && extent->wrapped && line->state == THREAD_UNKNOWN) {
		line->since = max(line->since, call);
		line->untraced = true;
	} else if (line->state == THREAD_RUNNING && !line->untraced) {
		set_state(thread, THREAD_WAITING, thread->stack.public.wait.start_ns);
		arrive(thread, thread->cpu, arrival);
	}
}

static struct run_thread *thread_of_record(struct decoder_run *run, s32 pid, s32 tid, s32 cpu,
					   u64 time)
{
	bool has_trace = run->decoder->info.has_trace;
	struct run_thread *thread;
	u64 call;

	/* An idle task never changes its CPU, so the flow has all its switches. */
	if (time > run->end_ns || (has_trace && tid <= 0))
		return NULL;
	thread = run_find_thread(run, pid, tid, cpu);
	call = thread->timeline.call_start_ns;
	if (!thread->timeline.shown &&
	    (!has_trace || (call && call <= time && run->decoder->extent.wrapped)))
		show(thread, time);
	return thread;
}

void timeline_add_switch(struct decoder_run *run, const struct capture_record *record)
{
	struct run_thread *thread = thread_of_record(run, record->pid, record->tid, record->cpu,
						     record->time);
	enum decode_wait_cause cause = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ?
				       DECODE_WAIT_PREEMPTED : DECODE_WAIT_ASLEEP;
	struct thread_timeline *line;

	if (!thread)
		return;
	line = &thread->timeline;
	if (!(record->misc & PERF_RECORD_MISC_SWITCH_OUT)) {
		if (line->state == THREAD_RUNNING && line->left_ns)
			catch_up_leave(thread, record->time);
		if (line->state != THREAD_RUNNING)
			arrive(thread, record->cpu, record->time);
	} else if (line->in_flow && record->cpu == thread->cpu) {
		line->left_ns = record->time;
		line->left_cause = cause;
	} else if (line->state != THREAD_WAITING || record->time > line->since) {
		arrive_by_record(thread);
		thread->cpu = record->cpu;
		leave(thread, record->time, cause);
	}
}

void timeline_add_wait(struct decoder_run *run, const struct ptdev_record_wait *record)
{
	bool open = record->flags & PTDEV_WAIT_OPEN;
	struct run_thread *thread;

	/* The module lists open waits once it has halted, which is a little after the freeze. */
	if (open && record->start > run->end_ns)
		return;
	thread = thread_of_record(run, -1, record->tid, record->cpu,
				  open ? min((u64)record->record.time, run->end_ns) :
					 record->record.time);
	if (!thread)
		return;
	arrive_by_record(thread);
	if (thread->timeline.state == THREAD_RUNNING) {
		if (!thread->timeline.left_ns && record->start < thread->timeline.since)
			return;
		catch_up_leave(thread, record->start);
	}
	thread->timeline.record = record;
	/* Without a trace there are no switch records to wait for. */
	if (!run->decoder->info.has_trace && !run->decoder->extent.switch_type)
		arrive_by_record(thread);
}

/* Nothing is known of the thread after @time. */
static void end_state(struct run_thread *thread, u64 time)
{
	struct thread_timeline *line = &thread->timeline;

	arrive_by_record(thread);
	if (line->state == THREAD_RUNNING && line->left_ns && thread->stack.time <= time)
		catch_up_leave(thread, line->left_ns);
	if (!line->shown && line->call_start_ns && thread->run->decoder->extent.wrapped)
		show(thread, time);
	/* The record of an open wait may be the first news of the thread. */
	if ((timeline_is_open(line) || line->record) && line->state != THREAD_RUNNING)
		complete_wait(thread, time);
	if (timeline_is_open(line))
		account(thread, time);
	set_state(thread, THREAD_UNKNOWN, time);
}

static void finish(struct run_thread *thread, u64 time)
{
	if (!thread->timeline.finished && !thread->exited)
		end_state(thread, time);
	thread->timeline.finished = true;
}

/* A trace of user code also has the switches of kernel threads, which run none. */
static bool runs_code(const struct flow_batch *batch)
{
	for (size_t i = 0; !batch->instructions && i < batch->count; i++) {
		const struct flow_event *event = &batch->events[i];

		if (event->type == FLOW_ENABLE || (event->type == FLOW_SWITCH_IN && event->from))
			return true;
	}
	return batch->instructions;
}

static void arrive_in_flow(struct run_thread *thread, const struct flow_batch *batch)
{
	struct thread_timeline *line = &thread->timeline;

	if (line->state == THREAD_RUNNING && (line->left_ns || thread->cpu != batch->cpu))
		catch_up_leave(thread, thread->stack.time);
	if (line->state != THREAD_RUNNING)
		arrive(thread, batch->cpu, batch->time);
}

/* Its trace goes on with no switch before it, as at the start of a ring. */
static void appear_in_flow(struct run_thread *thread, const struct flow_batch *batch)
{
	struct thread_timeline *line = &thread->timeline;

	arrive_by_record(thread);
	if (line->state != THREAD_WAITING)
		return;
	if (line->since >= thread->run->decoder->extent.horizon_ns)
		arrive(thread, batch->cpu, batch->time);
	else
		lose_track(thread);
}

void timeline_add_batch(struct run_thread *thread, const struct flow_batch *batch)
{
	struct thread_timeline *line = &thread->timeline;
	bool runs = runs_code(batch);

	run_list_thread(thread, batch->time);
	if (batch->time > thread->run->end_ns) {
		finish(thread, thread->run->end_ns);
		thread->cpu = batch->cpu;
		return;
	}
	if (!line->shown && runs)
		show(thread, batch->time);
	if (batch->count && batch->events[0].type == FLOW_SWITCH_IN)
		arrive_in_flow(thread, batch);
	else if (runs)
		appear_in_flow(thread, batch);
	/* A gap or a late switch-out can name a thread that is elsewhere by now. */
	else if (line->state != THREAD_RUNNING || thread->cpu != batch->cpu)
		return;

	if (line->untraced)
		account(thread, batch->time);
	if (line->state != THREAD_RUNNING)
		set_state(thread, THREAD_RUNNING, batch->time);
	line->untraced = false;
	line->in_flow = true;
	thread->cpu = batch->cpu;
}

void timeline_add_switch_out(struct run_thread *thread, s32 cpu, bool preempted)
{
	if (thread->timeline.state == THREAD_RUNNING && cpu == thread->cpu &&
	    thread->stack.time <= thread->run->end_ns)
		leave(thread, thread->stack.time,
		      preempted ? DECODE_WAIT_PREEMPTED : DECODE_WAIT_ASLEEP);
}

void timeline_add_gap(struct decoder_run *run, const struct flow_batch *batch, u64 end_ns)
{
	u64_map_insert(&run->ring_resumes, ring_key(batch->cpu, batch->tid))->value = end_ns;
}

void timeline_end_thread(struct run_thread *thread, u64 time)
{
	/* Its trace may go on a little, and the flow then ends it. */
	if (thread->timeline.in_flow)
		return;
	account(thread, min(time, thread->run->end_ns));
	set_state(thread, THREAD_UNKNOWN, time);
}

void timeline_add_halt(struct decoder_run *run, u64 time)
{
	if (time >= run->end_ns)
		return;
	array_for_each(each, &run->threads) {
		struct run_thread *thread = *each;

		if (thread->exited || !thread->timeline.shown)
			continue;
		end_state(thread, time);
		lose_stack(thread);
	}
}

void timeline_start(struct decoder_run *run)
{
	const struct decoder *decoder = run->decoder;
	u64 to_ns = run->request ? decoder->selection.to_ns : 0;

	run->end_ns = min(decoder->journal.end_ns, to_ns ?: TIME_END);
	for (size_t i = 0; i < decoder->info.rings.count; i++) {
		const struct decode_ring *ring = &decoder->info.rings.items[i];

		if (ring->wrapped)
			u64_map_insert(&run->ring_resumes, ring_key(ring->cpu, ring->tid))->value =
				ring->start_ns ?: TIME_END;
	}
}

void timeline_finish(struct decoder_run *run)
{
	const struct decoder *decoder = run->decoder;
	u64 end = min(run->end_ns, max(decoder->info.end_ns, run->totals.end_ns));

	if (!run->has_timelines)
		return;
	u64_map_for_each(call, &decoder->journal.call_starts)
		run_find_thread(run, -1, call->key, -1);
	array_for_each(thread, &run->threads)
		finish(*thread, end);
	u64_map_for_each(call, &decoder->journal.call_starts)
		finish(run_known_thread(run, call->key), end);
}
