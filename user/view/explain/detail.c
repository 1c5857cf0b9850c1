// SPDX-License-Identifier: GPL-2.0-or-later
#include "view/explain/internal.h"

/* A pass that finds when the own code of expanded functions runs. */
struct expanded_search {
	const struct stretches *periods;
	struct call_stats *stats;
	struct stretches found;
	struct u64_map on_top;	/* a track's id -> since when its top span has been that */
};

struct tree_detail detail_start(struct analysis *analysis, struct analysis *against, bool all)
{
	all |= analysis_is_sampled(analysis) || decode_needs_inlined(analysis->decoder);
	return (struct tree_detail){ .analysis = analysis, .against = against, .all = all };
}

static bool is_expanded(const struct decode_function *function)
{
	return !function_is_synth(function) && decode_function_is_expanded(function);
}

/* The expanded @function ran within @period, at or above @span. */
static void note_code(struct expanded_search *search, const struct track *track,
		      const struct span *span, const struct decode_function *function,
		      struct period period)
{
	if ((span->tag && decode_function_has_inlines(function)) ||
	    stretches_touch(search->periods, track->tid, period.from_ns, period.to_ns))
		stretches_add(&search->found, stretch_thread(track), period.from_ns, period.to_ns);
}

/* Either span may be NULL. */
static void change_top(struct expanded_search *search, const struct track *track,
		       const struct span *from, const struct span *to)
{
	bool leaves = from && is_expanded(from->function);
	struct u64_entry *since;

	if (!leaves && !(to && is_expanded(to->function)))
		return;
	since = u64_map_insert(&search->on_top, track->id);
	if (leaves)
		note_code(search, track, from, from->function,
			  (struct period){ since->value, track->time_ns });
	since->value = track->time_ns;
}

/* A span's tag says whether it is within a call. */
static void begin(struct track *track, struct span *span, void *context)
{
	struct expanded_search *search = context;
	const struct span *parent = span_parent(track, span);

	span->tag = search->stats &&
		    ((parent && parent->tag) || call_stats_matches(search->stats, span->function));
	change_top(search, track, parent, span);
}

static void end(struct track *track, struct span *span, void *context)
{
	change_top(context, track, span, span_parent(track, span));
}

static bool take_sums(struct track *track, const struct decode_sums *sums, void *context)
{
	const struct span *top = &track->stack.items[track->stack.count - 1];
	struct expanded_search *search = context;

	if (search->stats && !top->tag && call_stats_in_sums(search->stats, sums).function)
		return false;
	for (u32 i = 1; i < sums->count; i++)
		if (is_expanded(*sums->items[i].function))
			note_code(search, track, top, *sums->items[i].function,
				  (struct period){ sums->start_ns, sums->end_ns });
	return true;
}

int detail_run(const struct tree_detail *detail, struct analysis *analysis,
	       struct span_visitor visitor, const struct stretches *periods, struct call_stats *stats,
	       struct error *err)
{
	struct expanded_search search = { .periods = periods, .stats = stats };
	const struct span_visitor finder = {
		.begin = begin, .end = end, .sums = take_sums, .sum_kinds = DECODE_SUM_PATHS,
		.keep = true, .coroutines = visitor.coroutines, .context = &search,
	};
	int ret = 0;

	visitor.keep = true;
	visitor.sum_kinds = detail->all ? 0 : DECODE_SUM_PATHS;
	if (detail->all) {
		visitor.stretches = stats ? NULL : periods;
	} else if (detail->expanded) {
		ret = spans_run(analysis, &finder, err);
		visitor.stretches = &search.found;
		visitor.only_expanded = true;
	}
	/* A visitor that takes no blocks follows real calls only. */
	if ((detail->all || detail->expanded) && visitor.event) {
		visitor.inlined = true;
		visitor.want |= DECODE_WANT(DECODE_BLOCK);
		visitor.blocks = periods;
	}
	ret = ret ?: spans_run(analysis, &visitor, err);
	stretches_free(&search.found);
	u64_map_free(&search.on_top);
	return ret;
}

int detail_run_selected(const struct tree_detail *detail, const struct decode_selection *selection,
			struct span_visitor visitor, const struct stretches *periods,
			struct error *err)
{
	struct decoder *decoder = detail->analysis->decoder;
	struct decode_selection users = *decode_selection(decoder);
	int ret;

	decode_select(decoder, selection);
	ret = detail_run(detail, detail->analysis, visitor, periods, NULL, err);
	decode_select(decoder, &users);
	return ret;
}

int restore_totals(struct analysis *analysis, struct error *err)
{
	return decode_run(analysis->decoder, &(struct decode_request){ .keep = true }, err);
}

/* Synthetic functions, and those that explain makes up, have negative ids. */
static bool can_expand(const struct tree_detail *detail, const struct decode_function *function)
{
	return !detail->all && (s32)function->id >= 0 && !function->inlined;
}

static void expand(struct tree_detail *detail, const struct decode_function *function)
{
	detail->again |= !detail->expanded;
	if (!decode_function_is_expanded(function))
		detail->again |= decode_expand(detail->analysis->decoder, function->name);
	if (detail->against)
		detail->again |= decode_expand(detail->against->decoder, function->name);
}

void detail_needs_inlined(struct tree_detail *detail, const struct decode_function *function)
{
	if (can_expand(detail, function) && decode_function_has_inlines(function))
		expand(detail, function);
}

void detail_needs_path(struct tree_detail *detail, const struct path_tree *paths, u32 last)
{
	/* The last step has the line of its busiest block, and the others that of a call. */
	bool lacks_address = true;

	for (u32 index = last; index != TREE_ROOT; index = tree_node(&paths->tree, index)->parent) {
		const struct decode_function *function = tree_node(&paths->tree, index)->function;

		detail_needs_inlined(detail, function);
		if (lacks_address && can_expand(detail, function) &&
		    decode_function_may_have_lines(function))
			expand(detail, function);
		lacks_address = paths->sums.items[index].summed;
	}
}

bool detail_again(struct tree_detail *detail)
{
	bool again = detail->again;

	detail->expanded |= again;
	detail->again = false;
	return again;
}
