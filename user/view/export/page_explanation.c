// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The page's explanation: what "explain --json" prints, and as "links" what ties that to the
 * timeline. Names cannot do so, as several functions may have the same.
 */
#include "view/explain/crash.h"
#include "view/explain/explain.h"
#include "view/export/page.h"

/* Explaining takes two more passes, so a long trace is explained only on request. */
#define AUTO_EXPLAIN_CALLS_MAX	2000000

static void write_steps(struct html_page *page, const struct call_path *path)
{
	json_begin_array(&page->json, "steps");
	array_for_each(step, path)
		json_s64(&page->json, NULL, page_number(page, step->function));
	json_end_array(&page->json);
}

static void write_line(struct html_page *page, u64 length, char *text)
{
	json_u64(&page->json, "length", length);
	page_text(page, "text", text);
	free(text);
}

/* What @thread did during @wait, and the longest period of that. */
static void write_thread(struct html_page *page, const struct other_thread *thread,
			 const struct wait_sum *wait)
{
	struct json *json = &page->json;
	struct period longest = {};

	array_for_each(period, &wait->periods)
		if (period->to_ns - period->from_ns >= longest.to_ns - longest.from_ns)
			longest = *period;
	json_begin_object(json, NULL);
	write_line(page, thread->path.count ? thread->length : thread->during,
		   describe_thread(thread));
	json_s64(json, "from", longest.from_ns - page->origin);
	json_s64(json, "to", longest.to_ns - page->origin);
	write_steps(page, &thread->path);
	json_end_object(json);
}

static void write_finding(struct html_page *page, const struct call_finding *finding, u64 others)
{
	const struct wait_sum *wait = &finding->wait;
	struct json *json = &page->json;

	json_begin_object(json, NULL);
	write_steps(page, &finding->path);
	json_bool(json, "rare", finding->comparable && finding->seen_in < others);
	if (finding->chain.count || wait->kind == WAIT_OPEN)
		write_line(page, wait->length, describe_wait(wait));
	json_begin_array(json, "chain");
	array_for_each(thread, &finding->chain) {
		write_thread(page, thread, wait);
		wait = &thread->wait;
	}
	json_end_array(json);
	json_begin_array(json, "siblings");
	array_for_each(thread, &finding->siblings)
		write_thread(page, thread, &finding->wait);
	json_end_array(json);
	json_end_object(json);
}

static void write_findings(struct html_page *page, const char *key,
			   const struct call_findings *findings, u64 others)
{
	json_begin_array(&page->json, key);
	array_for_each(finding, findings)
		write_finding(page, finding, others);
	json_end_array(&page->json);
}

static void write_explanation(struct html_page *page, const struct explanation *explanation)
{
	struct json *json = &page->json;

	json_begin_object(json, "explanation");
	explain_json(explanation, json);
	json_end_object(json);

	json_begin_object(json, "links");
	json_s64(json, "func", page_number(page, explanation->function));
	json_s64(json, "track", (s32)explanation->track);
	json_s64(json, "from", explanation->start - page->origin);
	json_bool(json, "span", explanation->span);
	page_text(page, "thread", explanation->thread);
	page_text(page, "begin_thread", explanation->begin_thread);
	write_findings(page, "causes", &explanation->causes, explanation->others);
	write_findings(page, "places", &explanation->places, 0);
	json_end_object(json);
}

static void write_stack(struct html_page *page, const char *key, const struct crash_stack *stack)
{
	json_begin_array(&page->json, key);
	array_for_each(step, &stack->steps)
		json_s64(&page->json, NULL, page_number(page, step->function));
	json_end_array(&page->json);
}

static void write_crash(struct html_page *page, const struct crash *crash)
{
	struct json *json = &page->json;

	json_begin_object(json, "explanation");
	crash_json(crash, json);
	json_end_object(json);

	json_begin_object(json, "links");
	json_s64(json, "time", crash->time_ns - page->origin);
	json_u64(json, "omitted_at", crash->stack.omitted_at);
	write_stack(page, "stack", &crash->stack);
	json_begin_array(json, "threads");
	array_for_each(thread, &crash->threads)
		write_stack(page, NULL, &thread->stack);
	json_end_array(json);
	json_end_object(json);
}

static void add_crash(struct html_page *page, struct decoder *decoder, struct error *err)
{
	struct crash crash;

	if (!crash_explain(&crash, decoder, err))
		write_crash(page, &crash);
	crash_free(&crash);
}

int page_write_explanation(struct html_page *page, const struct export *export, struct error *err)
{
	struct profile *profile = &page->timeline.profile;
	struct analysis *analysis = export->analysis;
	const char *pattern = export->explain;
	enum measure measure = analysis->measure;
	struct explanation explanation;
	int ret;

	if (!pattern && crash_froze(analysis->decoder)) {
		add_crash(page, analysis->decoder, err);
		return 0;
	}
	if (!pattern && !explain_trigger(analysis->info)) {
		const struct decode_function *outlier = profile_outlier(profile, analysis->decoder);
		bool has_open_call = analysis->info->open_calls.count;

		if ((!outlier && !has_open_call) || profile->calls > AUTO_EXPLAIN_CALLS_MAX)
			return 0;
		pattern = has_open_call ? NULL : outlier->name;
	}
	/* The call is shown on the timeline, so explain() must not change the measure. */
	analysis->by_default = false;
	ret = explain(&explanation, analysis, &(struct explain_request){ .pattern = pattern }, err);
	analysis->measure = measure;
	if (!ret)
		write_explanation(page, &explanation);
	explain_free(&explanation);
	return export->explain ? ret : 0;
}
