// SPDX-License-Identifier: GPL-2.0-or-later
#include <errno.h>

#include "base/nearest.h"
#include "view/profile.h"

#define OUTLIER_CALLS_MIN	10
#define OUTLIER_FACTOR		4

/* A span's tag. */
enum {
	SPAN_RECURSIVE = BIT(0),
	SPAN_IN_MAP = BIT(1),
};

void profile_init(struct profile *profile, bool with_tree)
{
	*profile = (struct profile){ .has_tree = with_tree, .has_lengths = true };
	tree_init(&profile->tree);
}

static u64 open_key(const struct track *track, const struct decode_function *function)
{
	return (u64)track->id << 32 | function_index(function);
}

/* Most functions are open in one thread at a time, which needs no lookup. */
static u32 open_span(struct profile *profile, struct function_profile *sums,
		     const struct track *track, const struct span *span)
{
	if (!sums->open_on_owner && !sums->open_elsewhere)
		sums->owner = track;
	if (likely(sums->owner == track))
		return sums->open_on_owner++ ? SPAN_RECURSIVE : 0;

	sums->open_elsewhere++;
	if (u64_map_insert(&profile->open_spans, open_key(track, span->function))->value++)
		return SPAN_IN_MAP | SPAN_RECURSIVE;
	return SPAN_IN_MAP;
}

static void close_span(struct profile *profile, struct function_profile *sums,
		       const struct track *track, const struct span *span)
{
	if (likely(!(span->tag & SPAN_IN_MAP))) {
		sums->open_on_owner--;
		return;
	}
	sums->open_elsewhere--;
	u64_map_find(&profile->open_spans, open_key(track, span->function))->value--;
}

void profile_begin(struct track *track, struct span *span, void *context)
{
	struct profile *profile = context;
	struct function_profile *sums = array_slot(&profile->functions,
						   function_index(span->function));
	const struct span *parent = span_parent(track, span);

	sums->function = span->function;
	span->tag = open_span(profile, sums, track, span);
	if (profile->has_tree)
		span->node = tree_child(&profile->tree, parent ? parent->node : TREE_ROOT,
					span->function, span->entry);
}

static void end_inlined_call(struct profile *profile, const struct inlined_call *call)
{
	if (call->whole)
		distribution_add(&profile->functions.items[call->function].lengths, call->length);
}

/* A call of an inlined function can be several spans, and only the next call shows its end. */
static void add_inlined_span(struct profile *profile, const struct track *track,
			     const struct span *span)
{
	struct u64_entry *entry = u64_map_insert(&profile->inlined_index,
						 hash_u64(open_key(track, span->function)) ^
						 span->call_site);
	struct inlined_call *call;

	if (!entry->value)
		entry->value = profile->inlined_calls.count + 1;
	call = array_slot(&profile->inlined_calls, entry->value - 1);
	if (!(span->flags & DECODE_RESUMED)) {
		end_inlined_call(profile, call);
		*call = (struct inlined_call){ 0, function_index(span->function), true };
	}
	call->length += span_length(track, span);
	call->whole &= !(span->flags & DECODE_PARTIAL & ~DECODE_RESUMED);
}

void profile_end(struct track *track, struct span *span, void *context)
{
	struct profile *profile = context;
	struct function_profile *sums = &profile->functions.items[function_index(span->function)];
	u64 self = span_self(track, span), self_work = span_self_work(track, span);

	close_span(profile, sums, track, span);
	sums->calls += span_was_entered(span);
	sums->self += self;
	sums->self_work += self_work;
	if (!(span->tag & SPAN_RECURSIVE))
		sums->total += span_length(track, span);
	if (profile->has_lengths && unlikely(span->function->inlined))
		add_inlined_span(profile, track, span);
	else if (profile->has_lengths && !(span->flags & DECODE_PARTIAL))
		distribution_add(&sums->lengths, span_length(track, span));

	profile->activities[span->activity] += self;
	if (!span_parent(track, span))
		profile->total += span_length(track, span);
	if (profile->has_tree) {
		struct tree_node *node = tree_node(&profile->tree, span->node);

		node->calls += span_was_entered(span);
		node->self += self;
		node->self_work += self_work;
	}
}

static bool is_open(const struct profile *profile, const struct function_profile *sums,
		    const struct track *track)
{
	const struct u64_entry *open;

	if (sums->owner == track || !sums->open_elsewhere)
		return sums->owner == track && sums->open_on_owner;
	open = u64_map_find(&profile->open_spans, open_key(track, sums->function));
	return open && open->value;
}

static struct function_profile *profile_of(struct profile *profile, const struct decode_sum *sum)
{
	return &profile->functions.items[function_index(*sum->function)];
}

static void add_lengths(struct profile *profile, const struct decode_sums *sums)
{
	if (sums->timeless && profile->analysis->measure != MEASURE_INSTRUCTIONS)
		return;
	for (u32 i = 0; i < sums->length_count; i++) {
		struct function_profile *own =
			profile_of(profile, &sums->items[sums->lengths[i] % BIT(DECODE_SUM_BITS)]);

		distribution_add(&own->lengths, sums->lengths[i] >> DECODE_SUM_BITS);
		own->empty_calls--;
	}
}

static bool take_sums(struct track *track, const struct decode_sums *sums, void *context)
{
	const struct span *top = &track->stack.items[track->stack.count - 1];
	struct profile *profile = context;

	for (u32 i = 1; i < sums->count; i++) {
		const struct decode_sum *sum = &sums->items[i];
		struct function_profile *own = array_slot(&profile->functions,
							  function_index(*sum->function));
		u64 length = sum_length(profile->analysis, sums, sum);

		own->function = *sum->function;
		own->calls += sum->calls;
		own->empty_calls += profile->has_lengths ? sum->calls : 0;
		own->self += length;
		own->self_work += sum->work;
		if (!sum->recursive && !is_open(profile, own, track))
			own->total += length;
		if (sum->parent) {
			own = profile_of(profile, &sums->items[sum->parent]);
			own->self -= length;
			own->self_work -= sum->work;
		} else {
			profile->activities[top->activity] += length;
		}
	}
	if (profile->has_tree)
		tree_add_sums(&profile->tree, top->node, profile->analysis, sums);
	if (profile->has_lengths)
		add_lengths(profile, sums);
	return true;
}

int profile_finish(struct profile *profile, const struct analysis *analysis, struct error *err)
{
	size_t count = 0;

	array_for_each(call, &profile->inlined_calls)
		end_inlined_call(profile, call);
	array_for_each(sums, &profile->functions) {
		if (!sums->function)
			continue;
		if (sums->empty_calls)
			distribution_add_many(&sums->lengths, 0, sums->empty_calls);
		if (!function_is_synth(sums->function))
			profile->calls += sums->calls;
		profile->functions.items[count++] = *sums;
	}
	profile->functions.count = count;
	return count ? 0 : analysis_empty(analysis, err);
}

int profile_build(struct profile *profile, struct analysis *analysis, bool with_tree,
		  struct error *err)
{
	unsigned int lengths = analysis->measure == MEASURE_INSTRUCTIONS ? DECODE_SUM_WORKS :
									   DECODE_SUM_TIMES;
	const struct span_visitor visitor = {
		.begin = profile_begin, .end = profile_end, .sums = take_sums,
		.sum_kinds = DECODE_SUM_PATHS | (with_tree ? 0 : lengths),
		.coroutines = true, .context = profile,
	};

	profile_init(profile, with_tree);
	profile->has_lengths = !with_tree;
	profile->analysis = analysis;
	return spans_run(analysis, &visitor, err) ?: profile_finish(profile, analysis, err);
}

void profile_free(struct profile *profile)
{
	array_for_each(sums, &profile->functions)
		distribution_free(&sums->lengths);
	free(profile->functions.items);
	tree_free(&profile->tree);
	u64_map_free(&profile->open_spans);
	free(profile->inlined_calls.items);
	u64_map_free(&profile->inlined_index);
	*profile = (struct profile){};
}

/* The length of the slowest call if it is far above the 90th percentile, else 0. */
static u64 outlier_length(struct function_profile *sums)
{
	struct distribution *lengths = &sums->lengths;
	u64 usual;

	/* In a kernel or a runtime there is always a function that sleeps for a long time. */
	if (lengths->count < OUTLIER_CALLS_MIN || !sums->function->named ||
	    function_is_runtime(sums->function, NULL))
		return 0;
	usual = distribution_percentile(lengths, 90);
	return lengths->max / OUTLIER_FACTOR > usual ? lengths->max : 0;
}

const struct decode_function *profile_outlier(struct profile *profile, struct decoder *decoder)
{
	const struct function_profile *best = NULL;
	u64 best_weight = 0;

	/* A delay lengthens all of its callers too. Prefer the outermost, which is longest. */
	array_for_each(sums, &profile->functions) {
		struct decode_place entry = { sums->function, sums->function->address };
		u64 weight = outlier_length(sums);

		/* Source files take time to look up, so this comes last. */
		if (weight > best_weight &&
		    !function_is_runtime(sums->function, source_line(decoder, entry).file)) {
			best = sums;
			best_weight = weight;
		}
	}
	return best ? best->function : NULL;
}

int profile_no_function(const struct profile *profile, const char *pattern, struct error *err)
{
	struct nearest nearest;
	const char *hint;

	nearest_init(&nearest, pattern);
	array_for_each(sums, &profile->functions)
		nearest_offer(&nearest, sums->function->name);
	hint = nearest_hint(&nearest);
	return error_set(err, ENOENT, "no function '%s' ran in what is selected%s", pattern,
			 *hint ? hint : "; it may be inlined: 'ptdev-ctl report --inlined' lists all");
}
