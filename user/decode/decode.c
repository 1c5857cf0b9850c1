// SPDX-License-Identifier: GPL-2.0-or-later
#include <errno.h>
#include <string.h>

#include "decode/run.h"
#include "image/cfi.h"

/* A batch can be one event, which costs less than a report of progress. */
#define PROGRESS_BYTES	(16 << 10)

/* Returns the time of the first instruction, or 0. */
static u64 describe_rings(struct decoder *decoder)
{
	u64 first = TIME_END;

	for (size_t i = 0; i < decoder->capture->traces.count; i++) {
		const struct capture_trace *trace = &decoder->capture->traces.items[i];
		struct flow_start start = flow_source_start(decoder->source, i);

		*array_push(&decoder->info.rings) = (struct decode_ring){
			.cpu = trace->cpu,
			.tid = trace->tid,
			.bytes = trace->size,
			.start_ns = start.trace,
			.wrapped = trace->wrapped,
		};
		first = min(first, start.code);
	}
	return first == TIME_END ? 0 : first;
}

/* The first instruction tells when the trace begins, and whether it has a time at all. */
static void describe_trace(struct decoder *decoder)
{
	const struct capture_event *event = decoder->capture->pt_event;
	enum flow_clock clock = flow_source_clock(decoder->source);
	struct decode_info *info = &decoder->info;
	u64 first = describe_rings(decoder);

	info->has_time = clock != FLOW_CLOCK_NONE && (info->has_time || first);
	info->counts_ticks = info->has_time && clock == FLOW_CLOCK_TSC;
	if (first)
		info->start_ns = info->has_samples ? min(info->start_ns, first) : first;
	info->end_ns = max(info->end_ns, info->start_ns);
	warnings_check_triggers(info);

	info->fine_time = event && event->attr.config & (PT_CONFIG_MTC | PT_CONFIG_CYC);
	info->traces_user = !event || !event->attr.exclude_user;
	info->traces_kernel = !event || !event->attr.exclude_kernel;
}

static void describe(struct decoder *decoder)
{
	const struct capture *capture = decoder->capture;
	struct decode_info *info = &decoder->info;

	info->path = capture->path;
	info->raw = capture->raw;
	info->start_ns = capture->first_time;
	info->end_ns = capture->last_time;
	info->has_time = capture->last_time;
	array_for_each(trace, &capture->traces)
		info->trace_bytes += trace->size;
	info->has_trace = info->trace_bytes;
	key_index_read(&decoder->keys, capture);
	array_for_each(event, &capture->events) {
		*array_push(&info->events) = (*event)->name;
		info->has_samples |= (*event)->samples && !key_index_has_event(&decoder->keys, *event);
	}
	array_for_each(entry, &decoder->journal.entries)
		if (entry->is_trigger && entry->trigger.action == DECODE_FREEZE)
			*array_push(&info->triggers) = entry->trigger;
	array_for_each(call, &decoder->journal.open_calls)
		*array_push(&info->open_calls) = *call;
	for (size_t i = 0; i < PTDEV_MAX_PROBES; i++) {
		const struct ptdev_record_probe *probe = decoder->journal.states.items[i].probe;

		if (probe && probe->action == PTDEV_ACTION_FREEZE && probe_is_listed_trigger(probe))
			*array_push(&info->armed) = probe_label(probe);
	}
	info->has_wakeups = decoder->journal.has_waits;
	wait_stacks_read(&decoder->wait_stacks, capture, &decoder->journal);
	info->has_wait_stacks = decoder->wait_stacks.events[PTDEV_STACK_OFF_CPU];
	info->complete_ns = decoder->wait_stacks.complete_ns;
	info->has_samples |= info->has_wait_stacks && !info->has_trace;
	if (info->has_trace)
		describe_trace(decoder);
	extent_read(&decoder->extent, capture, &decoder->journal, info);
}

struct decoder *decode_open(const struct decode_options *options, struct error *err)
{
	struct decoder *decoder = xzalloc(sizeof(*decoder));
	const struct image_options where = {
		.images = options->images.items,
		.image_count = options->images.count,
		.symfs = options->symfs,
		.kallsyms = options->kallsyms,
		.vmlinux = options->vmlinux,
		.kcore = options->kcore,
	};

	decoder->options = options;
	decoder->capture = options->raw ? capture_open_raw(options->path, options->cpu_model, err) :
					  capture_open(options->path, err);
	if (!decoder->capture)
		goto close;
	if (options->cpu_model &&
	    !capture_machine_set_cpu(&decoder->capture->machine, options->cpu_model)) {
		error_set(err, EINVAL, "'%s' is no CPU model: write FAMILY/MODEL[/STEPPING]",
			  options->cpu_model);
		goto close;
	}
	decoder->capture->pt_ranges = options->ranges;
	decoder->images = images_new(decoder->capture, &where, err);
	if (!decoder->images)
		goto close;
	decoder->functions = functions_new(decoder->images);
	decoder->source = flow_source_new(decoder->capture, decoder->images,
					  options->libipt ? FLOW_ENGINE_LIBIPT : FLOW_ENGINE_WALKER,
					  options->jobs);
	call_folder_init(&decoder->folder, decoder->images);
	decoder->rings = xzalloc_array(decoder->capture->traces.count + 1, sizeof(bool));
	decoder->lookahead = lookahead_new(&run_lookahead_ops, decoder);
	journal_read(&decoder->journal, decoder->capture);
	describe(decoder);
	return decoder;

close:
	decode_close(decoder);
	return NULL;
}

void decode_close(struct decoder *decoder)
{
	if (!decoder)
		return;
	run_free(decoder->run);
	lookahead_free(decoder->lookahead);
	if (decoder->source) {
		flow_source_free(decoder->source);
		callees_destroy(&decoder->folder.callees);
	}
	changes_free(&decoder->changes);
	free(decoder->rings);
	functions_free(decoder->functions);
	journal_free(&decoder->journal);
	extent_free(&decoder->extent);
	key_index_free(&decoder->keys);
	wait_stacks_free(&decoder->wait_stacks);
	u64_map_for_each(table, &decoder->cfi_tables)
		cfi_table_free(table->ptr);
	u64_map_free(&decoder->cfi_tables);
	if (decoder->images)
		images_free(decoder->images);
	if (decoder->capture)
		capture_close(decoder->capture);
	free(decoder->info.events.items);
	free(decoder->info.triggers.items);
	free(decoder->info.open_calls.items);
	free(decoder->info.armed.items);
	free(decoder->info.rings.items);
	free(decoder->info.warning);
	free(decoder);
}

const struct decode_info *decode_info(const struct decoder *decoder)
{
	return &decoder->info;
}

struct capture *decode_capture(const struct decoder *decoder)
{
	return decoder->capture;
}

struct images *decode_images(const struct decoder *decoder)
{
	return decoder->images;
}

const struct decode_function *decode_trigger_function(struct decoder *decoder,
						      const struct decode_trigger *trigger)
{
	if (!trigger->function_ip)
		return NULL;
	/* Only a timed probe is sure to be at the start of its function. */
	return &functions_locate(decoder->functions, trigger->function_pid, trigger->function_ip,
				 trigger->time_ns, trigger->duration_ns).function->public;
}

bool decode_event_measures_time(const struct decoder *decoder, u32 event_id)
{
	return samples_measure_time(decoder->capture->events.items[event_id]);
}

bool decode_event_is_one_sided(const struct decoder *decoder, u32 event_id)
{
	const struct capture_event *event = decoder->capture->events.items[event_id];

	return event->attr.exclude_user || event->attr.exclude_kernel;
}

void decode_select(struct decoder *decoder, const struct decode_selection *selection)
{
	decoder->selection = *selection;
	functions_select(decoder->functions, selection->functions.items,
			 selection->functions.count);
	array_for_each(pattern, &selection->functions)
		decode_watch(decoder, *pattern, false);
	decoder->rings_hold_stacks = false;
}

const struct decode_selection *decode_selection(const struct decoder *decoder)
{
	return &decoder->selection;
}

bool decode_expand(struct decoder *decoder, const char *name)
{
	return functions_expand(decoder->functions, name);
}

bool decode_needs_inlined(const struct decoder *decoder)
{
	return decoder->options->inlined || decoder->selection.functions.count;
}

int decode_run(struct decoder *decoder, const struct decode_request *request, struct error *err)
{
	void (*progress)(u64 done, u64 total) = decoder->options->progress;
	u64 total = decoder->info.trace_bytes, next_report = 0;
	struct decoder_run *run;

	run_free(decoder->run);
	decoder->run = NULL;
	rings_choose(decoder, request);
	run = run_new(decoder, request);
	decoder->run = run;
	do {
		u64 done = flow_progress(run->flow);

		if (progress && done >= next_report && done < total) {
			progress(done, total);
			next_report = done + PROGRESS_BYTES;
		}
	} while (run_step(run));
	run_finish(run);
	if (progress)
		progress(total, total);
	return run->result;
}

const struct decode_totals *decode_totals(const struct decoder *decoder)
{
	static const struct decode_totals none;

	return decoder->run ? &decoder->run->totals : &none;
}

const struct flow_costs *decode_costs(const struct decoder *decoder)
{
	return flow_source_costs(decoder->source);
}

const struct decode_thread *decode_thread(const struct decoder *decoder, u32 id)
{
	const struct decoder_run *run = decoder->run;

	return run && id < run->threads.count ? &run->threads.items[id]->stack.public : NULL;
}

struct decode_place decode_locate(struct decoder *decoder, const struct decode_event *event, u64 ip)
{
	s32 pid = event->thread ? event->thread->pid : -1;

	return site_place(functions_locate(decoder->functions, pid, ip, event->time_ns, false), ip);
}

size_t decode_lines(struct decoder *decoder, struct decode_place place, struct decode_line *lines,
		    size_t max)
{
	struct source_frame frames[INLINE_DEPTH_MAX];
	size_t count = 0, found = functions_source(place, frames, min(max, ARRAY_SIZE(frames)));

	for (size_t i = 0; i < found; i++)
		if (frames[i].file)
			lines[count++] = (struct decode_line){
				.function = frames[i].function ?: place.function->name,
				.file = frames[i].file,
				.line = frames[i].line,
			};
	return count;
}

const char *decode_frame_kind_name(enum decode_frame_kind kind)
{
	static const char *const names[] = {
		[DECODE_FRAME_CALL] = "call",
		[DECODE_FRAME_SYSCALL] = "system call",
		[DECODE_FRAME_PAGE_FAULT] = "page fault",
		[DECODE_FRAME_EXCEPTION] = "exception",
		[DECODE_FRAME_INTERRUPT] = "interrupt",
		[DECODE_FRAME_SIGNAL] = "signal",
		[DECODE_FRAME_PROBE] = "probe",
	};

	return names[kind];
}

const char *decode_gap_cause_name(enum decode_gap_cause cause)
{
	static const char *const names[DECODE_GAP_CAUSES] = {
		[DECODE_GAP_OVERFLOW] = "overflow",
		[DECODE_GAP_LOST_TRACE] = "lost trace",
		[DECODE_GAP_LOST_RECORDS] = "lost records",
		[DECODE_GAP_NO_CODE] = "missing code",
		[DECODE_GAP_BAD_TRACE] = "trace error",
		[DECODE_GAP_OFFLINE] = "offline",
		[DECODE_GAP_THROTTLED] = "throttled",
		[DECODE_GAP_PAUSED] = "paused",
		[DECODE_GAP_OVERWRITTEN] = "not traced",
		[DECODE_GAP_NO_THREAD] = "unknown thread",
	};

	return names[cause];
}

const char *decode_action_name(enum decode_action action)
{
	static const char *const names[] = {
		[DECODE_FREEZE] = "freeze",
		[DECODE_PAUSE] = "pause",
		[DECODE_RESUME] = "resume",
	};

	return names[action];
}
