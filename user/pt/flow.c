// SPDX-License-Identifier: GPL-2.0-or-later
/* Merges the rings' runs by time, cutting a run where another ring has something earlier. */
#include "base/heap.h"
#include "pt/jobs.h"

/* How far one ring's output has been handed out. */
struct ring_position {
	size_t run, event;
	u64 instructions, calls;	/* of that run, so far */
};

struct ring_output {
	size_t ring;
	struct job_output job;
	struct ring_position at;
	struct flow_event *unfolded, *unfolded_end;	/* these come before the event at @at */
	u64 time;			/* of what comes next; at least the end of the last fold */
};

struct flow {
	struct flow_source *source;
	struct flow_options options;
	struct jobs *jobs;
	struct flow_ring *rings;
	struct ring_output *sources;
	struct heap heap;		/* the sources that have more, by time */
	bool started;
	u64 time;			/* nothing earlier may be handed out any more */
	struct flow_batch batch;
	struct ring_position batch_at;
};

struct flow *flow_open(struct flow_source *source, const struct flow_options *options)
{
	const struct capture *capture = source->capture;
	size_t count = capture->traces.count;
	struct flow *flow = xzalloc(sizeof(*flow));

	flow->source = source;
	flow->options = *options;
	flow->rings = xzalloc_array(count, sizeof(*flow->rings));
	flow->sources = xzalloc_array(count, sizeof(*flow->sources));
	for (size_t i = 0; i < count; i++) {
		const struct capture_trace *trace = &capture->traces.items[i];

		flow->sources[i].ring = i;
		flow->rings[i] = (struct flow_ring){
			.cpu = trace->cpu, .tid = trace->tid, .bytes = trace->size,
		};
	}
	flow->jobs = jobs_new(source, &flow->options);
	return flow;
}

void flow_close(struct flow *flow)
{
	if (!flow)
		return;
	jobs_free(flow->jobs);
	free(flow->heap.items);
	free(flow->sources);
	free(flow->rings);
	free(flow);
}

/* Finds what @source has next. Returns false at its end. */
static bool refill(struct flow *flow, struct ring_output *source)
{
	const struct thread_run *run;
	u64 time;

	if (source->unfolded != source->unfolded_end) {
		source->time = source->unfolded->time;
		return true;
	}
	while (!source->job.output || source->at.run == source->job.output->runs.count) {
		if (!jobs_next(flow->jobs, source->ring, &flow->rings[source->ring], &source->job))
			return false;
		source->at = (struct ring_position){};
	}
	run = &source->job.output->runs.items[source->at.run];
	time = source->at.event < run->events_end ?
	       source->job.output->events.items[source->at.event].time : run->time;
	source->time = max(source->time, time);
	return true;
}

/* Not done earlier, because a refill invalidates the last batch. */
static void update_heap(struct flow *flow)
{
	struct ring_output *source;

	if (!flow->started) {
		flow->started = true;
		for (size_t i = 0; i < flow->source->capture->traces.count; i++) {
			source = &flow->sources[i];
			if (refill(flow, source))
				heap_push(&flow->heap,
					  (struct heap_node){ source->time, i, source });
		}
	} else if (flow->heap.count) {
		source = flow->heap.items[0].item;
		if (refill(flow, source))
			heap_update_top(&flow->heap, source->time);
		else
			heap_pop(&flow->heap);
	}
}

/* How many of @events, which are @source's, come before anything of another ring. */
static size_t count_leading(const struct flow *flow, const struct ring_output *source,
			    const struct flow_event *events, size_t count)
{
	const struct heap_node *second = heap_child(&flow->heap, 0);
	size_t leading = 1;
	u64 last;

	if (!second || !count)
		return count;
	last = second->key - (second->order < source->ring);
	while (leading < count && events[leading].time <= last)
		leading++;
	return leading;
}

/*
 * Time can go back in a damaged trace, where clocks disagree, or where a record's time has
 * moved one segment past the start of the next. Clamp it.
 */
static void keep_order(struct flow *flow, struct flow_event *events, size_t count)
{
	for (size_t i = 0; i < count && events[i].time < flow->time; i++) {
		events[i].time = flow->time;
		if (events[i].type == FLOW_GAP || events[i].type == FLOW_OVERFLOW ||
		    events[i].type == FLOW_NO_THREAD)
			events[i].end_time = max(events[i].end_time, flow->time);
	}
	if (count)
		flow->time = events[count - 1].time;
}

/* Counts what the batch's events hold, where they do not end their run. */
static void count_part(struct flow_batch *batch, struct ring_position *at)
{
	batch->instructions = 0;
	batch->calls = 0;
	for (size_t i = 0; i < batch->count; i++) {
		const struct flow_event *event = &batch->events[i];

		batch->instructions += event->instructions;
		batch->calls += event->type == FLOW_FOLD ? flow_fold(batch, event)->calls :
							   event->type == FLOW_CALL;
	}
	at->instructions += batch->instructions;
	at->calls += batch->calls;
}

const struct flow_batch *flow_next(struct flow *flow)
{
	struct flow_batch *batch = &flow->batch;
	const struct thread_run *run;
	struct ring_output *source;
	struct flow_event *events;
	struct ring_position *at;
	size_t unfolded, count;

	update_heap(flow);
	if (!flow->heap.count)
		return NULL;
	source = flow->heap.items[0].item;
	at = &source->at;
	run = &source->job.output->runs.items[at->run];
	unfolded = source->unfolded_end - source->unfolded;
	events = unfolded ? source->unfolded : source->job.output->events.items + at->event;
	count = count_leading(flow, source, events, unfolded ?: run->events_end - at->event);
	flow->time = max(flow->time, source->time);
	flow->batch_at = *at;
	*batch = (struct flow_batch){
		.events = events,
		.count = count,
		.time = flow->time,
		.pid = run->thread.pid,
		.tid = run->thread.tid,
		.cpu = run->thread.cpu,
		.detail = source->job.detail,
		.folds = source->job.folds,
		.sums = source->job.sums,
	};
	keep_order(flow, events, count);
	source->time = count && events[count - 1].type == FLOW_FOLD ?
		       flow_fold(batch, &events[count - 1])->end_time : 0;

	if (unfolded)
		source->unfolded += count;
	else
		at->event += count;
	if (at->event < run->events_end || count < unfolded) {
		count_part(batch, at);
		return batch;
	}
	batch->instructions = run->instructions - at->instructions;
	batch->calls = run->calls - at->calls;
	*at = (struct ring_position){ .run = at->run + 1, .event = at->event };
	return batch;
}

void flow_unfold(struct flow *flow, const struct flow_event *event)
{
	struct ring_output *source = flow->heap.items[0].item;
	struct flow_batch *batch = &flow->batch;
	const struct flow_fold *fold = flow_fold(batch, event);

	batch->count = event - batch->events;
	source->at = flow->batch_at;
	source->at.event += batch->count + 1;
	count_part(batch, &source->at);
	source->unfolded = jobs_unfolded(flow->jobs, source->ring) + fold->first;
	source->unfolded_end = source->unfolded + fold->count;
	flow->time = event->time;
}

const struct flow_ring *flow_rings(const struct flow *flow, size_t *count)
{
	*count = flow->source->capture->traces.count;
	return flow->rings;
}

u64 flow_progress(const struct flow *flow)
{
	return jobs_progress(flow->jobs);
}

const char *flow_error_text(enum flow_error error)
{
	static const char *const texts[] = {
		[FLOW_ERROR_NO_CODE] = "no code at this address",
		[FLOW_ERROR_BAD_INSN] = "the code here is no instruction",
		[FLOW_ERROR_MISMATCH] = "the trace does not fit the code",
		[FLOW_ERROR_BAD_PACKET] = "a damaged or unknown packet",
		[FLOW_ERROR_ENDLESS_LOOP] = "an endless loop that makes no packets",
		[FLOW_ERROR_NO_SYNC] = "trace without a PSB packet to start from",
		[FLOW_ERROR_FILTER_EXIT] =
			"this branch or a later one left the address filter; give --address-filter",
	};

	return texts[error];
}
