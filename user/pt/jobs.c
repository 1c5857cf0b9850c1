// SPDX-License-Identifier: GPL-2.0-or-later
#include "base/heap.h"
#include "pt/jobs.h"

#define JOBS_PER_THREAD		4
/* With more rings, the events that were folded would take too much memory and cache. */
#define UNFOLDED_RINGS_MAX	8

/* Between workers_add() and workers_wait() it belongs to a worker, and else to the reader. */
struct walk_job {
	struct worker_task task;
	struct jobs *jobs;
	struct trace_piece piece;
	enum flow_detail detail;
	bool folded;
	struct index_entry *known;	/* then it needs no walker */
	struct walker *walker;
	struct walk_output output;
	bool has_output;		/* it may have been dropped after it was folded */
	struct piece_outline outline;
	bool finished, continued;	/* the present output is its last; is not its first */
	struct walk_job *next;		/* in its ring, or among the spare ones */
};

struct ring_queue {
	struct splitter splitter;
	struct walk_job *head, **tail;
	bool reading;			/* @head's output has been handed out */
	bool exhausted;
	u64 time;			/* where the pieces that were cut end */
	u64 detail_end;			/* the offset up to which nothing is folded */
	struct walk_carry carry;	/* into @head */
};

struct jobs {
	struct flow_source *source;
	const struct flow_options *options;
	struct ring_queue *queues;
	size_t queue_count;
	struct heap uncut;		/* the queues that have more pieces, by time */
	struct walk_job *spare;
	size_t ahead, ahead_max;	/* jobs whose output has not been handed out yet */
	u64 progress;
};

/* Large enough to be worth waking a thread, small enough for the events to stay in cache. */
static const size_t piece_sizes[] = {
	[FLOW_DETAIL_COUNTS] = 256 << 10,
	[FLOW_DETAIL_CALLS] = 32 << 10,
	[FLOW_DETAIL_BRANCHES] = 8 << 10,
	[FLOW_DETAIL_INSNS] = 4 << 10,
};

static void fold(const struct flow_source *source, struct worker *worker,
		 const struct walk_output *from, struct piece_outline *result)
{
	struct piece_outline *outline = &worker->outline;
	struct walk_output *to = &outline->output, lists = *from;
	struct flow_folding folding = {
		.events = from->events.items, .sum_kinds = result->sum_kinds,
		.folds = &outline->folds, .sums = &outline->sums,
	};

	if (!worker->folder) {
		worker->folder_ops = source->folder;
		worker->folder = source->folder->start(source->folder);
	}
	lists.events.count = 0;
	walk_output_copy(to, &lists);
	outline->folds.count = 0;
	outline->sums.count = 0;
	array_for_each(run, &to->runs) {
		folding.first = folding.end;
		folding.end = run->events_end;
		folding.instructions = run->instructions;
		folding.pid = run->thread.pid;
		folding.tid = run->thread.tid;
		while (to->events.capacity <= to->events.count + folding.end - folding.first)
			to->events.items = array_grow(to->events.items, &to->events.capacity,
						      sizeof(*to->events.items));
		to->events.count += source->folder->fold(worker->folder, &folding,
							 to->events.items + to->events.count);
		run->events_end = to->events.count;
	}
	outline_copy(result, outline);
}

static void run_job(struct worker_task *task, struct worker *worker)
{
	struct walk_job *job = container_of(task, struct walk_job, task);
	bool drop = job->folded && !job->continued && job->jobs->queue_count > UNFOLDED_RINGS_MAX;
	struct walk_output *output = drop ? &worker->scratch : &job->output;

	job->finished = walker_run(job->walker, source_cache(worker, job->detail), output);
	if (job->folded)
		fold(job->jobs->source, worker, output, &job->outline);
	job->has_output = !drop || !job->finished;
	if (drop && job->has_output)
		walk_output_copy(&job->output, output);
}

struct jobs *jobs_new(struct flow_source *source, const struct flow_options *options)
{
	const struct capture *capture = source->capture;
	struct jobs *jobs = xzalloc(sizeof(*jobs));
	unsigned int threads;
	u64 pieces = 0;

	jobs->source = source;
	jobs->options = options;
	jobs->queue_count = capture->traces.count;
	jobs->queues = xzalloc_array(jobs->queue_count, sizeof(*jobs->queues));
	for (size_t i = 0; i < jobs->queue_count; i++) {
		struct ring_queue *queue = &jobs->queues[i];

		splitter_init(&queue->splitter, capture, &capture->traces.items[i],
			      &source->configs->clock);
		queue->tail = &queue->head;
		if (options->rings && !options->rings[i])
			continue;
		heap_push(&jobs->uncut, (struct heap_node){ 0, i, queue });
		pieces += capture->traces.items[i].size / piece_sizes[options->detail] + 1;
	}
	threads = workers_start(source->workers, pieces);
	if (threads > 1)
		jobs->ahead_max = threads * JOBS_PER_THREAD;
	return jobs;
}

static void free_jobs(struct jobs *jobs, struct walk_job *job)
{
	for (struct walk_job *next; job; job = next) {
		next = job->next;
		workers_cancel(jobs->source->workers, &job->task);
		walker_free(job->walker);
		free(job->piece.copy);
		free(job->output.events.items);
		free(job->output.runs.items);
		outline_free(&job->outline);
		free(job);
	}
}

void jobs_free(struct jobs *jobs)
{
	for (size_t i = 0; i < jobs->queue_count; i++) {
		free_jobs(jobs, jobs->queues[i].head);
		splitter_destroy(&jobs->queues[i].splitter);
	}
	free_jobs(jobs, jobs->spare);
	free(jobs->uncut.items);
	free(jobs->queues);
	free(jobs);
}

static void start_walker(struct jobs *jobs, struct ring_queue *queue, struct walk_job *job)
{
	struct flow_source *source = jobs->source;

	walker_free(job->walker);
	job->walker = walker_new(&source->configs[job->detail],
				 &source->switches[queue - jobs->queues], &job->piece,
				 job == queue->head ? &queue->carry : NULL);
	source->costs.walked[job->detail] += job->piece.size;
}

/* The time at which the segment after @piece begins, or TIME_END if that is not known. */
static u64 end_time(const struct jobs *jobs, const struct trace_piece *piece)
{
	struct segment_header next = {};

	if (piece->readable > piece->size)
		piece_header(piece, &jobs->source->configs->clock, NULL, piece->data + piece->size,
			     &next);
	return next.has_time ? next.time : TIME_END;
}

/* Cuts the next piece, if it is to be folded. Otherwise it leaves it to be cut into smaller ones. */
static bool cut_to_fold(struct jobs *jobs, struct ring_queue *queue, struct walk_job *job)
{
	const struct flow_options *options = jobs->options;
	struct splitter splitter = queue->splitter;
	u64 from = queue->time - min(queue->time, TIME_SLACK), to;

	if (!options->fold || splitter.offset < queue->detail_end ||
	    !splitter_next(&splitter, piece_sizes[FLOW_DETAIL_CALLS], &job->piece))
		return false;
	to = max(queue->time, end_time(jobs, &job->piece));
	to += min(TIME_END - to, TIME_SLACK);
	if (options->stretches && source_in_stretches(jobs->source, queue - jobs->queues, from, to,
						      options->stretches)) {
		queue->detail_end = splitter.offset;
		free(job->piece.copy);
		job->piece.copy = NULL;
		return false;
	}
	queue->splitter = splitter;
	job->outline.sum_kinds = to >= options->sums_from && from <= (options->sums_to ?: TIME_END) ?
				 options->sum_kinds : 0;
	return true;
}

static bool cut(struct jobs *jobs, struct ring_queue *queue, struct walk_job *job)
{
	const struct flow_options *options = jobs->options;

	job->folded = cut_to_fold(jobs, queue, job);
	job->detail = job->folded ? FLOW_DETAIL_CALLS : options->detail;
	/* It must end where a folded piece would, since the index knows pieces by their start. */
	return job->folded ||
	       splitter_next_until(&queue->splitter, piece_sizes[options->detail],
				   options->fold ? queue->detail_end : ~0ULL, &job->piece);
}

static bool find_in_index(struct jobs *jobs, struct ring_queue *queue, struct walk_job *job)
{
	struct piece_index *index = &jobs->source->index;
	enum flow_sums use = jobs->options->sums;
	unsigned int kinds = use == FLOW_SUMS_FOR_LATER ? 0 : job->outline.sum_kinds;

	job->known = index_find(index, queue - jobs->queues, job->piece.offset - job->piece.skipped,
				kinds);
	if (job->known && kinds && use == FLOW_SUMS_ONCE)
		index_take_sums(index, job->known, &job->outline.sums);
	return job->known;
}

static void add_job(struct jobs *jobs, struct ring_queue *queue)
{
	struct walk_job *job;
	u64 time;

	if (!jobs->spare)
		jobs->spare = xzalloc(sizeof(*job));
	job = jobs->spare;
	queue->exhausted = !cut(jobs, queue, job);
	if (queue->exhausted)
		return;
	time = end_time(jobs, &job->piece);
	if (time != TIME_END)
		queue->time = max(queue->time, time);
	jobs->spare = job->next;
	job->next = NULL;
	job->jobs = jobs;
	job->task.run = run_job;
	job->has_output = false;
	job->continued = false;
	job->finished = true;
	*queue->tail = job;
	queue->tail = &job->next;
	jobs->ahead++;

	job->known = NULL;
	if (job->folded && find_in_index(jobs, queue, job))
		return;
	start_walker(jobs, queue, job);
	workers_add(jobs->source->workers, &job->task);
}

/* Rings are read by time, so the one that is furthest behind is needed first. */
static void read_ahead(struct jobs *jobs)
{
	while (jobs->ahead < jobs->ahead_max && jobs->uncut.count) {
		struct ring_queue *queue = jobs->uncut.items[0].item;

		/* If the reader has needed a piece sooner, the key is an old one. */
		if (!queue->exhausted && queue->time == jobs->uncut.items[0].key)
			add_job(jobs, queue);
		if (queue->exhausted)
			heap_pop(&jobs->uncut);
		else
			heap_update_top(&jobs->uncut, queue->time);
	}
}

static void retire_head(struct jobs *jobs, struct ring_queue *queue)
{
	struct walk_job *job = queue->head;

	queue->carry = job->known ? job->known->carry : *walker_carry(job->walker);
	queue->reading = false;
	queue->head = job->next;
	if (!queue->head)
		queue->tail = &queue->head;
	splitter_release(&queue->splitter, &job->piece);
	walker_free(job->walker);
	job->walker = NULL;
	job->next = jobs->spare;
	jobs->spare = job;
}

static void finish_job(struct jobs *jobs, struct ring_queue *queue, struct walk_job *job)
{
	struct flow_source *source = jobs->source;

	workers_wait(source->workers, &job->task);
	if (!walker_confirm(job->walker, &queue->carry)) {
		start_walker(jobs, queue, job);
		run_job(&job->task, workers_self(source->workers));
	}
	if (job->folded && job->finished)
		index_add(&source->index, queue - jobs->queues,
			  job->piece.offset - job->piece.skipped, &job->outline,
			  jobs->options->sums, walker_carry(job->walker));
}

/* Makes the ring's next piece its head, decoded as if all before it had been done first. */
static struct walk_job *next_job(struct jobs *jobs, struct ring_queue *queue)
{
	struct walk_job *job;

	if (!queue->head && !queue->exhausted)
		add_job(jobs, queue);
	job = queue->head;
	if (!job)
		return NULL;
	jobs->ahead--;
	read_ahead(jobs);
	if (job->known)
		walk_output_copy(&job->outline.output, &job->known->outline.output);
	else
		finish_job(jobs, queue, job);
	queue->reading = true;
	jobs->progress += job->piece.skipped + job->piece.size;
	return job;
}

static void add_up(struct flow_ring *info, const struct walk_output *output)
{
	if (!info->start_time && output->start_time != TIME_END)
		info->start_time = output->start_time;
	info->end_time = max(info->end_time, output->end_time);
	info->fallbacks += output->fallbacks;
	array_for_each(run, &output->runs)
		info->instructions += run->instructions;
}

static void count_piece(struct jobs *jobs, size_t ring, const struct trace_piece *piece,
			struct flow_ring *info)
{
	struct flow_source *source = jobs->source;
	struct worker *self = workers_self(source->workers);
	struct walker *walker = walker_new(source->configs, &source->switches[ring], piece, NULL);

	for (bool finished = false; !finished; add_up(info, &self->scratch))
		finished = walker_run(walker, source_cache(self, FLOW_DETAIL_COUNTS), &self->scratch);
	source->costs.walked[FLOW_DETAIL_COUNTS] += piece->size;
	walker_free(walker);
}

/* Of a ring that is left out, only the last segment that has a time is decoded, for its end. */
static void skip_ring(struct jobs *jobs, size_t ring, struct flow_ring *info)
{
	struct splitter *splitter = &jobs->queues[ring].splitter;
	size_t step = piece_sizes[FLOW_DETAIL_COUNTS];
	struct trace_piece piece, last = {};

	while (splitter_next(splitter, info->bytes - splitter->offset > 2 * step ? step : 1, &piece)) {
		struct segment_header header = {};

		jobs->progress += piece.skipped + piece.size;
		if (piece.size)
			piece_header(&piece, &jobs->source->configs->clock, &piece.start, piece.data,
				     &header);
		if (header.has_time) {
			splitter_release(splitter, &last);
			last = piece;
		} else {
			free(piece.copy);
		}
	}
	if (last.size)
		count_piece(jobs, ring, &last, info);
	splitter_release(splitter, &last);
}

/* Leaves the events that a walker gives at FLOW_DETAIL_COUNTS. */
static void keep_counts(struct walk_output *output)
{
	struct flow_event *events = output->events.items;
	size_t next = 0, kept = 0;

	array_for_each(run, &output->runs) {
		u32 instructions = 0;

		for (; next < run->events_end; next++) {
			instructions += events[next].instructions;
			if (events[next].type < FLOW_SWITCH_OUT)
				continue;
			events[kept] = events[next];
			events[kept++].instructions = instructions;
			instructions = 0;
		}
		run->events_end = kept;
	}
	output->events.count = kept;
}

bool jobs_next(struct jobs *jobs, size_t ring, struct flow_ring *ring_info,
	       struct job_output *result)
{
	struct ring_queue *queue = &jobs->queues[ring];
	const struct piece_outline *outline;
	struct walk_job *job = queue->head;

	if (jobs->options->rings && !jobs->options->rings[ring]) {
		skip_ring(jobs, ring, ring_info);
		return false;
	}
	if (queue->reading && !job->finished) {
		job->continued = true;
		run_job(&job->task, workers_self(jobs->source->workers));
	} else {
		if (queue->reading)
			retire_head(jobs, queue);
		job = next_job(jobs, queue);
		if (!job)
			return false;
	}
	outline = job->known ? &job->known->outline : &job->outline;
	*result = (struct job_output){
		.output = job->folded ? &job->outline.output : &job->output,
		.detail = job->detail,
		.folds = outline->folds.items,
	};
	if (jobs->options->sums == FLOW_SUMS_ONCE)
		outline = &job->outline;
	if (job->folded && job->outline.sum_kinds)
		result->sums = outline->sums.items;
	if (job->folded && jobs->options->detail == FLOW_DETAIL_COUNTS) {
		keep_counts(result->output);
		result->detail = FLOW_DETAIL_COUNTS;
	}
	add_up(ring_info, result->output);
	return true;
}

struct flow_event *jobs_unfolded(struct jobs *jobs, size_t ring)
{
	struct ring_queue *queue = &jobs->queues[ring];
	struct walk_job *job = queue->head;

	if (!job->has_output) {
		start_walker(jobs, queue, job);
		walker_run(job->walker,
			   source_cache(workers_self(jobs->source->workers), job->detail),
			   &job->output);
		job->has_output = true;
	}
	return job->output.events.items;
}

u64 jobs_progress(const struct jobs *jobs)
{
	return jobs->progress;
}
