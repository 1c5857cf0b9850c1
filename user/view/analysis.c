// SPDX-License-Identifier: GPL-2.0-or-later
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>

#include "base/nearest.h"
#include "view/spans.h"

#define SHORT_TRACE_BYTES	(256 * 1024)

const char *const measure_names[MEASURE_COUNT] = {
	[MEASURE_TIME] = "time",
	[MEASURE_CPU_TIME] = "cpu-time",
	[MEASURE_INSTRUCTIONS] = "instructions",
	[MEASURE_SAMPLES] = "samples",
	[MEASURE_PERIOD] = "period",
};

static int count_sample(const struct decode_event *event, void *context)
{
	struct analysis *analysis = context;

	if (event->sample->event_id < analysis->events.count)
		analysis->events.items[event->sample->event_id].samples++;
	return 0;
}

static const char *first_event_with_samples(const struct analysis *analysis)
{
	for (size_t i = 0; i < analysis->events.count; i++)
		if (analysis->events.items[i].samples)
			return analysis->info->events.items[i];
	return analysis->info->events.items[0];
}

static int choose_events(struct analysis *analysis, const char *pattern, struct error *err)
{
	const struct decode_request request = {
		.want = DECODE_WANT(DECODE_SAMPLE), .no_chains = true,
		.handle = count_sample, .context = analysis,
	};
	const struct decode_info *info = analysis->info;
	struct nearest nearest;
	const char *wanted;
	int ret;

	array_slot(&analysis->events, info->events.count - 1);
	if (info->events.count > 1) {
		ret = decode_run(analysis->decoder, &request, err);
		if (ret)
			return ret;
	}

	wanted = pattern ?: first_event_with_samples(analysis);
	nearest_init(&nearest, wanted);
	analysis->samples_are_times = true;
	for (size_t i = 0; i < info->events.count; i++) {
		const char *name = info->events.items[i];

		nearest_offer(&nearest, name);
		if (strcmp(name, wanted) && (!pattern || fnmatch(pattern, name, 0)))
			continue;
		analysis->events.items[i].chosen = true;
		analysis->samples_are_times &= decode_event_measures_time(analysis->decoder, i) ||
					       (info->has_wait_stacks && !analysis->events.items[i].samples);
		analysis->one_sided |= decode_event_is_one_sided(analysis->decoder, i);
		analysis->event = analysis->event ? wanted : name;
	}
	if (analysis->event)
		return 0;
	return error_set(err, ENOENT, "%s has no event '%s'%s", info->path, wanted,
			 *nearest_hint(&nearest) ? nearest_hint(&nearest) :
						   "; a plain report lists its events");
}

static int ignore_event(const struct decode_event *event, void *context)
{
	return 0;
}

/* A trace shorter than one PSB period may hold a single timestamp, and so no durations. */
static bool has_durations(struct decoder *decoder)
{
	const struct decode_info *info = decode_info(decoder);
	const struct decode_request frames = { .want = DECODE_WANT_FRAMES, .handle = ignore_event };
	struct error ignored;	/* the next run reports the same error */

	if (!info->has_time || info->trace_bytes > SHORT_TRACE_BYTES ||
	    decode_run(decoder, &frames, &ignored))
		return info->has_time;
	return decode_totals(decoder)->end_ns > decode_totals(decoder)->start_ns ||
	       !decode_totals(decoder)->instructions;
}

static int check_sampled_time(struct analysis *analysis, struct error *err)
{
	const struct decode_info *info = analysis->info;

	if (!analysis_is_timed(analysis))
		return 0;
	if (!analysis->samples_are_times)
		return error_set(err, ENODATA,
				 "%s has no trace, and the samples of %s do not tell time; use --measure samples or --measure period",
				 info->path, analysis->event);
	if (analysis->measure == MEASURE_TIME && !info->has_wait_stacks)
		return error_set(err, ENODATA,
				 "%s has no trace and no time off the CPU; use --measure cpu-time, or record with -e off-cpu too",
				 info->path);
	analysis->from_ns = info->complete_ns;
	return 0;
}

int analysis_init(struct analysis *analysis, struct decoder *decoder, enum measure measure,
		  const char *event, struct error *err)
{
	const struct decode_info *info = decode_info(decoder);
	bool by_default = measure == MEASURE_DEFAULT;

	if (by_default && (event || !info->has_trace))
		measure = MEASURE_SAMPLES;
	else if (by_default)
		measure = has_durations(decoder) ? MEASURE_TIME : MEASURE_INSTRUCTIONS;
	*analysis = (struct analysis){
		.decoder = decoder, .info = info, .measure = measure, .by_default = by_default,
	};

	if (event && !analysis_is_sampled(analysis))
		return error_set(err, EINVAL, "--event chooses samples, but --measure %s takes the trace",
				 measure_names[measure]);
	if (analysis_is_sampled(analysis) && info->has_samples && info->events.count &&
	    measure != MEASURE_INSTRUCTIONS)
		return choose_events(analysis, event, err) ?: check_sampled_time(analysis, err);
	if (!info->has_trace && !info->has_samples)
		return error_set(err, ENODATA,
				 "%s has neither a trace nor samples; record for longer, or while the target is busy",
				 info->path);
	if (measure >= MEASURE_SAMPLES)
		return error_set(err, ENODATA, "%s has no samples; leave out --event and --measure",
				 info->path);
	if (!info->has_trace)
		return error_set(err, ENODATA,
				 "%s has samples but no trace; use --measure samples or --measure period",
				 info->path);
	if (measure != MEASURE_INSTRUCTIONS && !info->has_time)
		return error_set(err, ENODATA, "%s has no time; use --measure instructions",
				 info->path);
	return 0;
}

void analysis_free(struct analysis *analysis)
{
	spans_free_tracks(analysis);
	free(analysis->tracks.items);
	free(analysis->coroutine_tracks.items);
	free(analysis->events.items);
	*analysis = (struct analysis){};
}

int analysis_empty(const struct analysis *analysis, struct error *err)
{
	const struct decode_totals *totals = decode_totals(analysis->decoder);
	char *why;

	if (analysis_is_sampled(analysis) && totals->samples)
		return error_set(err, ENODATA, "no sample of %s is selected; try another --event",
				 analysis->event);
	why = decode_why_empty(analysis->decoder);
	error_set(err, ENODATA, "%s%s", why,
		  totals->samples ? " (--measure samples shows its samples)" : "");
	free(why);
	return -ENODATA;
}

bool event_is_clock(const char *event)
{
	static const char *const clocks[] = {
		"cpu-clock", "task-clock", "cpu_clock", "task_clock",
	};

	for (size_t i = 0; i < ARRAY_SIZE(clocks); i++)
		if (strstr(event, clocks[i]))
			return true;
	return false;
}

bool analysis_in_ns(const struct analysis *analysis)
{
	if (analysis->measure == MEASURE_PERIOD)
		return event_is_clock(analysis->event);
	return analysis_is_timed(analysis) && !analysis->info->counts_ticks;
}

const char *analysis_unit(const struct analysis *analysis)
{
	if (analysis_in_ns(analysis))
		return "ns";
	if (analysis_is_timed(analysis))
		return "ticks";
	return analysis->measure == MEASURE_PERIOD ? "events" : measure_names[analysis->measure];
}

struct short_text analysis_text(const struct analysis *analysis, u64 amount)
{
	return analysis_in_ns(analysis) ? text_duration(amount) : text_count(amount);
}

struct short_text analysis_change_text(const struct analysis *analysis, s64 change)
{
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "%s%.30s", change < 0 ? "-" : change ? "+" : "",
		 analysis_text(analysis, change < 0 ? -(u64)change : change).text);
	return out;
}

struct short_text analysis_long_text(const struct analysis *analysis, u64 amount)
{
	struct short_text out = analysis_text(analysis, amount);
	size_t used = strlen(out.text);

	if (!analysis_in_ns(analysis))
		snprintf(out.text + used, sizeof(out.text) - used, " %s", analysis_unit(analysis));
	return out;
}

struct decode_line source_line(struct decoder *decoder, struct decode_place place)
{
	struct decode_line line = {};

	decode_lines(decoder, place, &line, 1);
	line.function = NULL;
	return line;
}

const char *file_name(const char *path)
{
	return basename(path);
}

void json_function_name(struct json *json, const struct decode_function *function)
{
	json_string(json, "function", function->syscall ? DECODE_SYSCALL : function->name);
	if (function->syscall)
		json_string(json, "syscall", function->syscall);
}

void json_function(struct json *json, const struct decode_function *function)
{
	json_function_name(json, function);
	json_string(json, "object", function->object);
	if (function->inlined)
		json_bool(json, "inlined", true);
}

static bool starts_with_any(const char *text, const char *const *prefixes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (text_starts_with(text, prefixes[i]))
			return true;
	return false;
}

/* Go's own assembly has names without a package, such as gogo and memeqbody. */
static bool is_go_assembly(const char *source)
{
	return !fnmatch("*runtime/*.s", source, 0) || !fnmatch("*internal/bytealg/*.s", source, 0);
}

bool function_is_runtime(const struct decode_function *function, const char *source)
{
	static const char *const objects[] = {
		"libc.so", "libc-", "libpthread", "libstdc++", "libc++", "libgcc_s", "libm.so",
		"ld-linux", "ld-musl", "[vdso]",
	};
	/* Names that begin with an underscore are the implementation's. */
	static const char *const names[] = {
		"__", "_start", "_dl_", "std::", "core::", "alloc::", "<std::", "<core::",
		"<alloc::", "runtime.", "sync.", "time.Sleep", "internal/",
	};
	static const char *const sources[] = {
		"/usr/include/", "/usr/lib/gcc/", "/rustc/", "library/core/src/",
		"library/alloc/src/", "library/std/src/",
	};

	return function->kernel || strstr(function->name, "@plt") ||
	       starts_with_any(file_name(function->object), objects, ARRAY_SIZE(objects)) ||
	       starts_with_any(function->name, names, ARRAY_SIZE(names)) ||
	       starts_with_any(source ?: "", sources, ARRAY_SIZE(sources)) ||
	       is_go_assembly(source ?: "");
}

bool dispatches_handlers(const struct decode_function *function)
{
	static const char *const dispatchers[] = {
		"__handle_irq_event_percpu", "__hrtimer_run_queues", "call_timer_fn",
		"__do_softirq", "handle_softirqs", "tasklet_action_common", "irq_work_single",
		"__flush_smp_call_function_queue", "flush_smp_call_function_queue", "nmi_handle",
	};

	if (!function->kernel)
		return false;
	/* The compiler adds suffixes such as ".constprop.0". */
	for (size_t i = 0; i < ARRAY_SIZE(dispatchers); i++) {
		size_t length = strlen(dispatchers[i]);

		if (!strncmp(function->name, dispatchers[i], length) &&
		    (!function->name[length] || function->name[length] == '.'))
			return true;
	}
	return false;
}
