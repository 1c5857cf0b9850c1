// SPDX-License-Identifier: GPL-2.0-or-later
/* Runs the steps that internal.h lists. */
#include <errno.h>
#include <math.h>

#include "view/explain/internal.h"

/* An unusual call also exceeds the median by this many median absolute deviations. */
#define UNUSUAL_DEVIATIONS	6

static void sum_parts(struct explanation *explanation, const struct path_tree *paths)
{
	struct call_parts *slow = &explanation->slow, *typical = &explanation->typical;
	const struct tree *tree = &paths->tree;
	double parts[PART_COUNT] = {}, work = 0;

	*slow = (struct call_parts){};
	*typical = (struct call_parts){};
	for (u32 node = CALL_NODE; node < tree->nodes.count; node++) {
		const struct node_sums *sums = &paths->sums.items[node];
		enum part part = part_of(tree, node);

		parts[part] += sums->typical_self;
		work += sums->typical_work;
		slow->parts[part] += tree_node(tree, node)->self;
		slow->work += tree_node(tree, node)->self_work;
	}
	typical->work = llround(work);
	for (int part = 0; part < PART_COUNT; part++) {
		typical->parts[part] = llround(parts[part]);
		typical->length += typical->parts[part];
		slow->length += slow->parts[part];
	}
}

/* One call is always the slowest, so first check that it is an outlier. */
static enum verdict first_verdict(const struct explanation *explanation, u64 deviation)
{
	u64 length = explanation->slow.length;

	if (explanation->flags & DECODE_AMBIGUOUS)
		return VERDICT_AMBIGUOUS;
	if (!explanation->compared)
		return VERDICT_TOO_FEW_CALLS;
	if (length > UNUSUAL_FACTOR * explanation->typical.length &&
	    length > explanation->median + UNUSUAL_DEVIATIONS * deviation)
		return VERDICT_EXPLAINED;
	return VERDICT_NOT_UNUSUAL;
}

static void find_remedies(struct explanation *explanation, const struct decoder *decoder)
{
	const struct decode_totals *totals = decode_totals(decoder);
	u64 most = 0;

	if (explanation->slow.parts[PART_NOT_TRACED])
		explanation->buffer_needed = decode_buffer_needed(decoder, explanation->start_ns);
	for (int cause = 0; cause < DECODE_GAP_CAUSES; cause++) {
		if (cause != DECODE_GAP_OVERWRITTEN && totals->gaps[cause] > most) {
			most = totals->gaps[cause];
			explanation->gap_remedy = decode_gap_remedy(cause);
		}
	}
}

/*
 * The trace stops at the hit of the probe that pauses or freezes it, and goes on after the one
 * that resumes it. The module's timestamps lie within those probes.
 */
static void add_edge_probes(struct path_tree *paths, const struct explanation *explanation,
			    const struct decode_trigger *timed, const struct decoder *decoder)
{
	const struct decode_totals *totals = decode_totals(decoder);
	struct period reached = explanation->reached;
	u64 length = reached.to_ns ? timed->time_ns - reached.to_ns : 0;

	if (explanation->cut || timed->open || timed->goroutine ||
	    explanation->flags & DECODE_AMBIGUOUS ||
	    totals->errors || totals->overflows || totals->lost)
		return;
	if (explanation->region && reached.from_ns &&
	    !decode_buffer_needed(decoder, explanation->start_ns))
		length += reached.from_ns - explanation->start_ns;
	path_tree_fill(paths, timed->duration_ns, length, &edge_probe_function, ACTIVITY_PROBE);
}

static void free_findings(struct call_findings *findings)
{
	array_for_each(finding, findings)
		finding_free(finding);
	free(findings->items);
	*findings = (struct call_findings){};
}

/* Replaces what an earlier tree gave. */
static void conclude(struct explanation *explanation, struct path_tree *paths,
		     const struct subject *subject, struct tree_detail *detail, u64 deviation)
{
	struct decoder *decoder = detail->analysis->decoder;

	free_findings(&explanation->causes);
	free_findings(&explanation->places);
	explanation->name = explanation->name ?: explanation->function->name;
	if (explanation->exact)
		add_edge_probes(paths, explanation, subject->timed, decoder);
	path_tree_finish(paths, explanation->exact ? subject->timed->duration_ns : 0,
			 explanation->sampled ? SYNTH_NOT_SAMPLED : SYNTH_NOT_TRACED);
	sum_parts(explanation, paths);
	find_remedies(explanation, decoder);
	explanation->verdict = first_verdict(explanation, deviation);
	find_causes(explanation, paths, detail);
}

static int explain_call(struct explanation *explanation, struct subject *subject,
			struct analysis *analysis, struct analysis *against, struct error *err)
{
	struct compared_calls calls = {};
	int ret = compared_calls_choose(&calls, explanation, subject, analysis, against, err);
	struct tree_detail detail = detail_start(analysis, against, calls.own.inlined);

	for (bool again = !ret; again; again = !ret && detail_again(&detail)) {
		struct path_tree paths;

		ret = merge_calls(&paths, explanation, &calls, &detail, err);
		if (!ret)
			conclude(explanation, &paths, subject, &detail,
				 against ? calls.against.deviation : calls.own.deviation);
		path_tree_free(&paths);
	}
	call_stats_free(&calls.own);
	call_stats_free(&calls.against);
	return ret;
}

/* For samples and spans, which have no other calls to decode. */
static int explain_period(struct explanation *explanation, const struct subject *subject,
			  struct analysis *analysis, struct error *err)
{
	struct tree_detail detail = detail_start(analysis, NULL, true);
	struct path_tree paths = {};
	u64 deviation = 0;
	int ret = analysis_is_sampled(analysis) ?
		  merge_samples(&paths, explanation, subject, analysis, &deviation, err) :
		  merge_span(&paths, explanation, subject, analysis, err);

	if (!ret)
		conclude(explanation, &paths, subject, &detail, deviation);
	path_tree_free(&paths);
	return ret;
}

static int explain_once(struct explanation *explanation, struct analysis *analysis,
			const struct explain_request *request, struct error *err)
{
	bool sampled = analysis_is_sampled(analysis);
	struct subject subject;
	int ret;

	*explanation = (struct explanation){
		.timed = analysis_is_timed(analysis), .unit = analysis_unit(analysis),
	};
	ret = subject_choose(&subject, explanation, analysis, request, err);
	if (ret)
		return ret;
	if (!sampled && !(subject.timed && subject.timed->span))
		ret = explain_call(explanation, &subject, analysis, request->against, err);
	else if (!request->against)
		ret = explain_period(explanation, &subject, analysis, err);
	else
		ret = error_set(err, EINVAL, "--against compares traced calls, but %s has %s",
				analysis->info->path,
				sampled ? "samples" : "timed a span; name a function");
	return ret ?: follow_waits(explanation, analysis, err);
}

int explain(struct explanation *explanation, struct analysis *analysis,
	    const struct explain_request *request, struct error *err)
{
	int ret = explain_once(explanation, analysis, request, err);
	struct explanation counted;

	if (ret || !analysis->by_default || explanation->sampled ||
	    analysis->measure != MEASURE_TIME ||
	    explanation->verdict == VERDICT_EXPLAINED || !explanation->others ||
	    explanation->median ||
	    untraced_in(&explanation->slow) > explanation->slow.length / 2)
		return ret;

	/* The calls are too short for the trace's clock, so compare instruction counts. */
	analysis->measure = MEASURE_INSTRUCTIONS;
	ret = explain_once(&counted, analysis, request, err);
	/* If other calls took about as long, that is only the time between two timestamps. */
	if (!ret && (counted.verdict == VERDICT_EXPLAINED ||
		     explanation->slow.length <= UNUSUAL_FACTOR * explanation->slowest)) {
		explain_free(explanation);
		*explanation = counted;
	} else {
		explain_free(&counted);
		analysis->measure = MEASURE_TIME;
	}
	return ret;
}

void other_thread_free(struct other_thread *thread)
{
	free(thread->path.items);
	free(thread->woke_from.items);
	free(thread->wait.periods.items);
}

static void free_threads(struct other_threads *threads)
{
	array_for_each(thread, threads)
		other_thread_free(thread);
	free(threads->items);
}

void finding_free(struct call_finding *finding)
{
	free(finding->summary);
	free(finding->path.items);
	free(finding->wait.periods.items);
	free_threads(&finding->chain);
	free_threads(&finding->siblings);
}

void explain_free(struct explanation *explanation)
{
	free_findings(&explanation->causes);
	free_findings(&explanation->places);
	free(explanation->thread);
	free(explanation->begin_thread);
	free(explanation->unfired.items);
	if (explanation->stand_in)
		free((char *)explanation->stand_in->name);
	free(explanation->stand_in);
	*explanation = (struct explanation){};
}
