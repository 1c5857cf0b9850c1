// SPDX-License-Identifier: GPL-2.0-or-later
/* Decides what to explain: a call or a span that the module has timed, or a function's calls. */
#include <errno.h>

#include "image/images.h"
#include "view/distribution.h"
#include "view/explain/internal.h"
#include "view/profile.h"

struct region_search {
	struct decode_trigger resumed, longest;
	struct distribution others;
};

const struct decode_trigger *explain_trigger(const struct decode_info *info)
{
	for (size_t i = info->triggers.count; i--;) {
		const struct decode_trigger *trigger = &info->triggers.items[i];

		if (trigger->function_ip || (trigger->span && trigger->duration_ns))
			return trigger;
	}
	return NULL;
}

static bool is_selected(const struct analysis *analysis, const struct decode_trigger *timed)
{
	const struct decode_selection *selection = decode_selection(analysis->decoder);
	struct period period = timed_period(timed);

	return timed->duration_ns && id_list_allows(&selection->pids, timed->pid) &&
	       id_list_allows(&selection->tids, timed->tid) &&
	       (timed->cpu < 0 || id_list_allows(&selection->cpus, timed->cpu)) &&
	       period.to_ns > selection->from_ns &&
	       (!selection->to_ns || period.from_ns < selection->to_ns);
}

/* The decoder may know a folded function by another name than its probe did. */
static bool is_named_by_probe(const struct decode_trigger *trigger, const char *pattern)
{
	return trigger->symbol && !strcmp(trigger->symbol, pattern);
}

static bool is_on_function(const struct subject *subject, struct decoder *decoder,
			   const struct decode_trigger *trigger)
{
	const struct decode_function *function = decode_trigger_function(decoder, trigger);

	if (!subject->pattern && !subject->function)
		return function || trigger->span;
	if (!function)
		return false;
	if (!subject->pattern)
		return decode_function_same(function, subject->function);
	return decode_function_matches(function, subject->pattern) ||
	       is_named_by_probe(trigger, subject->pattern);
}

static void take_function(struct subject *subject, struct decoder *decoder,
			  const struct decode_trigger *trigger)
{
	subject->function = decode_trigger_function(decoder, trigger);
	if (subject->pattern && !decode_function_matches(subject->function, subject->pattern))
		subject->pattern = NULL;
}

static const struct decode_trigger *oldest_open_call(const struct subject *subject,
						     struct analysis *analysis)
{
	const struct decode_trigger *oldest = NULL;

	array_for_each(call, &analysis->info->open_calls)
		if (is_selected(analysis, call) &&
		    (!oldest || call->duration_ns > oldest->duration_ns) &&
		    is_on_function(subject, analysis->decoder, call))
			oldest = call;
	return oldest;
}

static int note_region(const struct decode_event *event, void *context)
{
	const struct decode_trigger *trigger = event->trigger;
	struct region_search *search = context;
	u64 length = trigger->time_ns - search->resumed.time_ns;

	if (trigger->action == DECODE_RESUME && !search->resumed.time_ns)
		search->resumed = *trigger;
	if (trigger->action != DECODE_PAUSE || !search->resumed.time_ns)
		return 0;
	if (search->longest.duration_ns)
		distribution_add(&search->others, min(length, search->longest.duration_ns));
	if (length > search->longest.duration_ns)
		search->longest = (struct decode_trigger){
			.text = "the longest region", .span = true,
			.time_ns = trigger->time_ns, .duration_ns = length,
			.pid = trigger->pid, .tid = trigger->tid, .cpu = -1,
			.begin_pid = search->resumed.pid, .begin_tid = search->resumed.tid,
		};
	search->resumed.time_ns = 0;
	return 0;
}

/* With --resume-on and --pause-on, each recorded region is a span. */
static int find_longest_region(struct subject *subject, struct explanation *explanation,
			       struct decoder *decoder, struct error *err)
{
	struct region_search search = {};
	const struct decode_request request = {
		.want = DECODE_WANT(DECODE_TRIGGER), .keep = true,
		.handle = note_region, .context = &search,
	};
	int ret = decode_run(decoder, &request, err);

	if (!ret && search.longest.duration_ns && search.longest.tid > 0) {
		subject->region = search.longest;
		subject->timed = &subject->region;
		explanation->region = true;
		explanation->others = search.others.count;
		explanation->fastest = search.others.min;
		explanation->median = distribution_percentile(&search.others, 50);
		explanation->p90 = distribution_percentile(&search.others, 90);
		explanation->p99 = distribution_percentile(&search.others, 99);
		explanation->slowest = search.others.max;
	}
	distribution_free(&search.others);
	return ret;
}

static int no_function_given(struct analysis *analysis, const struct explanation *explanation,
			     struct error *err)
{
	const struct decode_function *outlier;
	struct profile profile;
	int ret = profile_build(&profile, analysis, false, err);
	char *why = explanation->unfired.count ?
		    xformat("the trigger %s never fired, so nothing names a function",
			    explanation->unfired.items[0]) :
		    xstrcopy("no trigger in the capture names a function");

	outlier = ret ? NULL : profile_outlier(&profile, analysis->decoder);
	if (outlier)
		ret = error_set(err, EINVAL,
				"%s; name one, such as '%s', whose slowest call stands out most",
				why, outlier->name);
	else if (!ret)
		ret = error_set(err, EINVAL,
				"%s; name one: 'ptdev-ctl report --sort max' lists them", why);
	profile_free(&profile);
	free(why);
	return ret;
}

static void list_unfired(struct explanation *explanation, const struct decode_info *info)
{
	array_for_each(armed, &info->armed)
		array_for_each(trigger, &info->triggers)
			if (!strcmp(*armed, trigger->text))
				return;
	array_for_each(armed, &info->armed)
		*array_push(&explanation->unfired) = *armed;
}

int subject_hangs_after(const struct decode_trigger *trigger, const char *pattern,
			struct analysis *analysis, struct error *err)
{
	struct subject subject = { .pattern = pattern };
	struct call_stats stats = {};
	int ret;

	subject.timed = trigger->rearmed ? oldest_open_call(&subject, analysis) : NULL;
	if (!subject.timed)
		return 0;
	/* There are no other calls to compare with. */
	if (subject.timed->span || analysis_is_sampled(analysis))
		return trigger->duration_ns && subject.timed->duration_ns > trigger->duration_ns;
	take_function(&subject, analysis->decoder, subject.timed);
	ret = call_stats_collect(&stats, &subject, analysis, err);
	call_stats_free(&stats);
	return ret ?: !!subject.timed;
}

int subject_choose(struct subject *subject, struct explanation *explanation,
		   struct analysis *analysis, const struct explain_request *request,
		   struct error *err)
{
	const struct decode_trigger *trigger = explain_trigger(analysis->info);
	struct decoder *decoder = analysis->decoder;
	int hangs = trigger ? subject_hangs_after(trigger, request->pattern, analysis, err) : 0;
	int ret = 0;

	if (hangs < 0)
		return hangs;
	*subject = (struct subject){ .pattern = request->pattern, .rank = request->rank };
	list_unfired(explanation, analysis->info);
	if (trigger && (!hangs || subject->rank) && is_on_function(subject, decoder, trigger)) {
		take_function(subject, decoder, trigger);
		subject->fired = !subject->rank && is_selected(analysis, trigger);
		subject->timed = subject->fired ? trigger : NULL;
		if (subject->rank && !trigger->span && is_selected(analysis, trigger) &&
		    analysis->measure == MEASURE_TIME)
			subject->ranked = trigger;
	}
	if (!subject->timed) {
		trigger = oldest_open_call(subject, analysis);
		if (trigger)
			take_function(subject, decoder, trigger);
		subject->timed = subject->rank ? NULL : trigger;
	}
	if (subject->timed || subject->pattern || subject->function ||
	    analysis_is_sampled(analysis))
		return 0;

	trigger = explain_trigger(analysis->info);
	if (trigger)
		return error_set(err, EINVAL, "%s timed a span, which %s; name a function",
				 trigger->text,
				 subject->rank ? "has no --rank" : "is outside the selection");
	if (!subject->rank)
		ret = find_longest_region(subject, explanation, decoder, err);
	return ret || subject->timed ? ret : no_function_given(analysis, explanation, err);
}

/* "A..B" of "span:A..B>5ms by arg1". */
static char *span_name(const char *text)
{
	const char *start = text_starts_with(text, "span:") ? strchr(text, ':') + 1 : text;
	const char *end = strrchr(start, '>') ?: strchr(start, '\0');

	return xformat("%.*s", (int)(end - start), start);
}

static char *thread_name(struct decoder *decoder, s32 tid, u64 time_ns)
{
	struct track track = {
		.tid = tid, .cpu = -1,
		.comm = images_thread_name(decode_images(decoder), tid, time_ns),
	};

	return track_name(&track);
}

void subject_describe(const struct subject *subject, struct explanation *explanation,
		      struct analysis *analysis)
{
	const struct decode_selection *selection = decode_selection(analysis->decoder);
	const struct decode_trigger *timed = subject->timed;
	struct period period = timed_period(timed);

	explanation->trigger = subject->fired ? timed : NULL;
	explanation->exact = analysis->measure == MEASURE_TIME || analysis_is_sampled(analysis);
	explanation->span = timed->span;
	explanation->open = timed->open;
	explanation->start_ns = period.from_ns;
	explanation->start = period.from_ns;
	explanation->track = -1;
	explanation->pid = timed->pid;
	explanation->tid = timed->tid;
	explanation->begin_pid = timed->begin_pid;
	explanation->begin_tid = timed->begin_tid;
	explanation->thread = thread_name(analysis->decoder, timed->tid, period.to_ns);
	explanation->cut = !timed->span &&
			   (selection->from_ns > period.from_ns || selection->cpus.count ||
			    (selection->to_ns && selection->to_ns < period.to_ns) ||
			    selection->functions.count);
	if (timed->span && timed->begin_tid != timed->tid)
		explanation->begin_thread = thread_name(analysis->decoder, timed->begin_tid,
							period.from_ns);

	explanation->function = subject->function;
	if (timed->span) {
		explanation->stand_in = xzalloc(sizeof(*explanation->stand_in));
		*explanation->stand_in = unknown_callers;
		explanation->stand_in->name = span_name(timed->text);
		explanation->function = explanation->stand_in;
	} else if (!subject->function->named) {
		explanation->name = timed->symbol;
	}
}
