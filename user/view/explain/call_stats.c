// SPDX-License-Identifier: GPL-2.0-or-later
/* The first pass of explain: picks the slow call and the typical ones. */
#include <errno.h>

#include "view/explain/internal.h"
#include "view/profile.h"

/* An open call hangs if it is this far above the median, and no further below the longest. */
#define HANG_FACTOR	10
/* The trace's clock and the module's may differ by one part in so many of a timed call. */
#define CLOCK_SLACK	100

enum { MATCH_UNKNOWN, MATCH_NO, MATCH_YES };

/* Calls are given by their numbers, and 0 is none. */
struct collect_ctx {
	struct call_stats *stats;
	const struct decode_trigger *timed;
	u32 last_piece;		/* of the timed call */
	double last_overlap;
	u32 unfinished;		/* the longest call that is open where its thread's trace ends */
	u64 unfinished_ns;	/* that end */
	/* By start_key(): calls that an earlier pass found not to be whole; see take_sums(). */
	struct u64_map *incomplete;
};

static bool is_wanted(const struct call_stats *stats, const struct decode_function *function)
{
	const struct subject *subject = stats->subject;

	if (function_is_synth(function) || function->inlined != stats->inlined)
		return false;
	if (stats->foreign)
		return !strcmp(function->name, stats->foreign->name) &&
		       !strcmp(file_name(function->object), file_name(stats->foreign->object));
	return subject->pattern ? decode_function_matches(function, subject->pattern) :
				  decode_function_same(function, subject->function);
}

bool call_stats_matches(struct call_stats *stats, const struct decode_function *function)
{
	u8 *match = array_slot(&stats->matches, function_index(function));

	if (*match == MATCH_UNKNOWN)
		*match = is_wanted(stats, function) ? MATCH_YES : MATCH_NO;
	return *match == MATCH_YES;
}

u32 call_stats_enter(struct call_stats *stats, const struct track *track, const struct span *span)
{
	struct u64_entry *last;

	if (!call_stats_matches(stats, span->function))
		return 0;
	if (!stats->inlined)
		return ++stats->entered;
	last = u64_map_insert(&stats->last_inlined, (u64)track->id << 32 | track->stack.count);
	if (span_is_call(span) || !last->value)
		last->value = ++stats->entered;
	return last->value;
}

struct summed_calls call_stats_in_sums(struct call_stats *stats, const struct decode_sums *sums)
{
	struct summed_calls found = {};

	for (u32 i = 1; i < sums->count; i++) {
		const struct decode_function *function = *sums->items[i].function;

		if (!call_stats_matches(stats, function))
			continue;
		found.namesakes |= found.function && found.function != function;
		found.function = function;
		found.calls += sums->items[i].calls;
	}
	return found;
}

static struct matched_call *call_at(const struct call_stats *stats, u32 number)
{
	return call_list_find(&stats->calls, number);
}

/* Unlike its number, this does not depend on which sums were taken. */
static u64 start_key(const struct span *span)
{
	return hash_u64(span->start_work) ^ span->start_ns;
}

/*
 * A call within a whole call of its own function is never compared, so it need not be seen. Only
 * the outer call's end shows whether that is whole. If it is not, the pass is made again.
 */
static bool take_sums(struct track *track, const struct decode_sums *sums, void *context)
{
	struct collect_ctx *ctx = context;
	struct call_stats *stats = ctx->stats;
	struct summed_calls found = call_stats_in_sums(stats, sums);
	struct matched_call *outer;

	if (!found.function)
		return true;
	outer = call_at(stats, track->stack.items[track->stack.count - 1].tag);
	if (!outer || outer->shows_nested || ctx->timed || found.namesakes ||
	    found.function != outer->function)
		return false;
	stats->entered += found.calls;
	stats->total = stats->entered;
	outer->recurses = true;
	outer->hides_nested = true;
	return true;
}

/* A span's tag is the number of the innermost matching call, which may be the span itself. */
static void begin(struct track *track, struct span *span, void *context)
{
	struct collect_ctx *ctx = context;
	struct call_stats *stats = ctx->stats;
	const struct span *parent = span_parent(track, span);
	u32 enclosing = parent ? parent->tag : 0, number = call_stats_enter(stats, track, span);

	span->tag = number ?: enclosing;
	if (number <= stats->total)
		return;
	stats->total = number;
	if (enclosing && call_at(stats, enclosing))
		call_at(stats, enclosing)->recurses = true;
	call_list_add(&stats->calls, &(struct matched_call){
		.number = number, .function = span->function, .enclosing = enclosing,
		.start_ns = span->start_ns, .tid = stretch_thread(track),
		.shows_nested = !!u64_map_find(ctx->incomplete, start_key(span)),
	});
}

/* From 0 (disjoint) to 1 (equal). */
static double overlap_of(struct period a, struct period b)
{
	u64 from = max(a.from_ns, b.from_ns), to = min(a.to_ns, b.to_ns);

	if (to <= from)
		return 0;
	return (double)(to - from) / (max(a.to_ns, b.to_ns) - min(a.from_ns, b.from_ns));
}

/* Calls of other coroutines overlap the timed one, so it is the one that ends where that did. */
static void match_timed_coroutine(struct collect_ctx *ctx, const struct track *track,
				  const struct span *span, double overlap)
{
	struct period period = timed_period(ctx->timed);
	u64 slack = ctx->timed->duration_ns / CLOCK_SLACK;
	struct call_stats *stats = ctx->stats;
	bool ambiguous = span->flags & DECODE_AMBIGUOUS;

	if (span->flags & DECODE_SUSPENDED ? track->timed_ns != period.from_ns :
	    track->tid != ctx->timed->tid && track->timed_ns != period.from_ns)
		return;
	if (track->time_ns + slack < period.to_ns && track->timed_ns != period.from_ns)
		return;
	if (!ambiguous && span_was_entered(span) && span->start_ns > period.from_ns + slack)
		return;
	if (ctx->last_piece && overlap <= ctx->last_overlap)
		return;
	if (ctx->last_piece && call_at(stats, ctx->last_piece))
		call_at(stats, ctx->last_piece)->slow = false;
	call_at(stats, span->tag)->slow = !ambiguous;
	stats->slow_is_ambiguous = ambiguous;
	stats->slow_in_coroutine = true;
	ctx->last_piece = span->tag;
	ctx->last_overlap = overlap;
}

/* Marks the frames that are the timed call: the one that was entered, and those after a gap. */
static void match_timed_call(struct collect_ctx *ctx, const struct track *track,
			     const struct span *span)
{
	struct period period = timed_period(ctx->timed);
	struct matched_call *call = call_at(ctx->stats, span->tag);
	double overlap = overlap_of(period, (struct period){ span->start_ns, track->time_ns });

	if (!overlap || !decode_function_same(span->function, ctx->stats->subject->function))
		return;
	if (track->host) {
		match_timed_coroutine(ctx, track, span, overlap);
		return;
	}
	if (!is_timed_thread(ctx->timed, track))
		return;
	call->within_slow = true;
	if (span_was_entered(span) &&
	    span->start_ns > period.from_ns + ctx->timed->duration_ns / CLOCK_SLACK)
		return;
	/* Of nested frames only one is the call, and it is entered only once. */
	if (ctx->last_piece > span->tag || (ctx->last_piece && span_was_entered(span))) {
		if (overlap <= ctx->last_overlap)
			return;
		call_at(ctx->stats, ctx->last_piece)->slow = false;
	}
	call->slow = true;
	ctx->last_piece = span->tag;
	ctx->last_overlap = overlap;
}

static void end(struct track *track, struct span *span, void *context)
{
	struct collect_ctx *ctx = context;
	struct matched_call *call;

	/* An inlined call may have been dropped before its last part. */
	call = call_stats_matches(ctx->stats, span->function) ? call_at(ctx->stats, span->tag) : NULL;
	if (!call)
		return;
	call->ended = true;
	call->end_ns = track->time_ns;
	call->length += span_length(track, span);
	call->flags |= span->flags & ~(span_is_call(span) ? 0 : DECODE_RESUMED);
	if (ctx->timed)
		match_timed_call(ctx, track, span);
	if (call->hides_nested && !call_is_comparable(call))
		u64_map_insert(ctx->incomplete, start_key(span));
	ctx->stats->ambiguous += call->flags & DECODE_AMBIGUOUS && span_is_call(span);
	if (call->flags & (DECODE_UNFINISHED | DECODE_SUSPENDED) &&
	    !(call->flags & (DECODE_HAS_GAP | DECODE_AMBIGUOUS)) && !call->recurses &&
	    (!ctx->unfinished || call->length > call_at(ctx->stats, ctx->unfinished)->length)) {
		ctx->unfinished = span->tag;
		ctx->unfinished_ns = track->time_ns;
	}
}

static bool is_slow_function(const struct call_stats *stats, const struct decode_function *function)
{
	return !stats->function || function == stats->function ||
	       decode_function_same(function, stats->function);
}

/*
 * In a recursion only the outermost complete call is compared. The exception is the calls
 * that enclose the slow one: they are skipped, and the calls that they make are compared.
 */
static void find_comparable(struct call_stats *stats)
{
	struct matched_call *outer;

	array_for_each(call, &stats->calls)
		call->role = call_is_comparable(call) ? ROLE_OTHER : ROLE_NONE;
	array_for_each(call, &stats->calls) {
		if (!call->slow)
			continue;
		for (outer = call_at(stats, call->enclosing); outer;
		     outer = call_at(stats, outer->enclosing))
			outer->role = ROLE_NONE;
		call->role = ROLE_SLOW;
	}
	array_for_each(call, &stats->calls) {
		outer = call->enclosing ? call_at(stats, call->enclosing) : NULL;
		call->nested = call->enclosing &&
			       (!outer || outer->nested || outer->role != ROLE_NONE);
		if (!call->slow && (call->nested || !is_slow_function(stats, call->function)))
			call->role = ROLE_NONE;
	}
}

enum role call_stats_role(const struct call_stats *stats, u32 number,
			  const struct decode_function *function)
{
	const struct matched_call *call = call_at(stats, number);

	if (call)
		return call->role;
	return is_slow_function(stats, function) ? ROLE_OTHER : ROLE_NONE;
}

/* An incomplete call took at least its traced length, so it may still be the slow one. */
static void rank_calls(struct call_stats *stats, struct call_order *order)
{
	find_comparable(stats);
	array_for_each(call, &stats->calls)
		if (!call->nested && !call->slow && !(call->flags & DECODE_AMBIGUOUS) &&
		    (call->role == ROLE_OTHER || !call->recurses))
			*array_push(order) = call - stats->calls.items;
	call_list_sort(&stats->calls, order);
}

static u64 median_deviation(const struct matched_call *calls, const u32 *order, size_t count,
			    u64 median)
{
	ssize_t longer = count / 2 - 1, shorter = count / 2;
	u64 distance = 0;

	/* Go outwards from the median, always to the nearer side. */
	for (size_t taken = 0; taken <= count / 2; taken++) {
		u64 up = longer >= 0 ? calls[order[longer]].length - median : ~0ULL;
		u64 down = shorter < count ? median - calls[order[shorter]].length : ~0ULL;

		distance = min(up, down);
		if (up < down)
			longer--;
		else
			shorter++;
	}
	return distance;
}

static void count_others(struct explanation *explanation, u64 count, u64 fastest, u64 slowest)
{
	explanation->fastest = explanation->others ? min(explanation->fastest, fastest) : fastest;
	explanation->slowest = max(explanation->slowest, slowest);
	explanation->others += count;
}

void call_stats_compare(struct call_stats *stats, struct explanation *explanation)
{
	struct matched_call *calls = stats->calls.items;
	struct call_order order = {};
	size_t count;

	array_for_each(call, &stats->calls) {
		if (call->role != ROLE_OTHER)
			continue;
		count_others(explanation, 1, call->length, call->length);
		if (call_list_in_sample(&stats->calls, call))
			*array_push(&order) = call - calls;
	}
	array_for_each(dropped, &stats->calls.dropped)
		if (dropped->count && is_slow_function(stats, dropped->function))
			count_others(explanation, dropped->count, dropped->min, dropped->max);
	call_list_sort(&stats->calls, &order);
	count = order.count;
	explanation->compared = count >= EXPLAIN_OTHERS_MIN;
	if (count) {
		explanation->p99 = calls[order.items[count / 100]].length;
		explanation->median = calls[order.items[count / 2]].length;
		stats->deviation = median_deviation(calls, order.items, count, explanation->median);
	}
	for (size_t i = count / 4; explanation->compared && i < count - count / 4; i++) {
		calls[order.items[i]].role = ROLE_TYPICAL;
		stats->typical_count++;
	}
	free(order.items);
}

static int no_such_function(struct analysis *analysis, const char *pattern, struct error *err)
{
	struct profile profile;
	int ret = profile_build(&profile, analysis, false, err) ?:
		  profile_no_function(&profile, pattern, err);

	profile_free(&profile);
	return ret;
}

/* An open call has no final length to be ranked by. But one is open at most moments. */
static bool hangs(const struct call_stats *stats, const struct call_order *order, u64 length)
{
	u64 longest, median;

	if (!order->count)
		return true;
	longest = stats->calls.items[order->items[0]].length;
	median = stats->calls.items[order->items[order->count / 2]].length;
	return length >= longest || (length >= longest / HANG_FACTOR &&
				     length / HANG_FACTOR > median);
}

static bool open_call_hangs(struct collect_ctx *ctx, const struct analysis *analysis)
{
	struct call_order order = {};
	bool result;

	/* Only time tells, and the user may have asked for another measure. */
	if (analysis->measure != MEASURE_TIME && ctx->stats->calls.count)
		return false;
	rank_calls(ctx->stats, &order);
	result = hangs(ctx->stats, &order, ctx->timed->duration_ns);
	free(order.items);
	return result;
}

/* The trace may hold only pieces of the trigger's call, so it ranks by the module's duration. */
static u64 rank_of_timed(struct collect_ctx *ctx)
{
	struct call_order order = {};
	u64 rank = 1;

	rank_calls(ctx->stats, &order);
	array_for_each(index, &order)
		rank += ctx->stats->calls.items[*index].length > ctx->timed->duration_ns;
	free(order.items);
	return rank;
}

/* @timed_rank: as rank_of_timed(), if the trigger's call has a rank; or 0. */
static int choose_by_rank(struct collect_ctx *ctx, u64 rank, u64 timed_rank,
			  const struct analysis *analysis, const char *name, struct error *err)
{
	struct call_stats *stats = ctx->stats;
	struct matched_call *open = rank ? NULL : call_at(stats, ctx->unfinished);
	struct call_order order = {};
	struct matched_call *chosen = NULL;
	size_t index = (rank ?: 1) - 1 - (timed_rank && timed_rank < rank), count;

	if (timed_rank)
		rank_calls(stats, &order);
	array_for_each(call, &stats->calls) {
		call->slow = false;
		call->within_slow = false;
	}
	if (!timed_rank)
		rank_calls(stats, &order);
	count = order.count + !!timed_rank;
	if (open && analysis->measure == MEASURE_TIME && hangs(stats, &order, open->length) &&
	    ctx->unfinished_ns + open->length / HANG_FACTOR >=
	    decode_totals(analysis->decoder)->end_ns)
		chosen = open;
	else if (index < order.count)
		chosen = &stats->calls.items[order.items[index]];
	free(order.items);
	if (!chosen && stats->ambiguous)
		return error_set(err, ERANGE, "'%s' has %llu ambiguous call%s, and %zu other%s; %s",
				 name, stats->ambiguous, text_plural(stats->ambiguous), count,
				 text_plural(count), decode_ambiguity_remedy(analysis->decoder));
	if (!chosen)
		return error_set(err, ERANGE, "'%s' has only %zu call%s; give a smaller --rank",
				 name, count, text_plural(count));
	chosen->slow = true;
	stats->slow_is_ambiguous = false;
	stats->function = chosen->function;
	find_comparable(stats);
	return 0;
}

static int collect(struct collect_ctx *ctx, const char *name, struct analysis *analysis,
		   struct error *err)
{
	const struct span_visitor visitor = {
		.begin = begin, .end = end, .sums = take_sums, .sum_kinds = DECODE_SUM_PATHS,
		.keep = true, .inlined = ctx->stats->inlined, .coroutines = true, .context = ctx,
	};
	struct call_stats *stats = ctx->stats;
	struct u64_map incomplete = {};
	size_t known;
	int ret;

	stats->matches.count = 0;
	decode_watch(analysis->decoder, name, true);
	do {
		known = incomplete.count;
		*ctx = (struct collect_ctx){ stats, ctx->timed, .incomplete = &incomplete };
		call_list_clear(&stats->calls);
		stats->entered = 0;
		stats->total = 0;
		stats->ambiguous = 0;
		ret = spans_run(analysis, &visitor, err);
	} while (!ret && incomplete.count > known);
	call_list_finish(&stats->calls);
	ctx->incomplete = NULL;
	u64_map_free(&incomplete);
	return ret;
}

int call_stats_collect(struct call_stats *stats, struct subject *subject, struct analysis *analysis,
		       struct error *err)
{
	const char *name = subject->pattern ?: subject->function->name;
	struct collect_ctx ctx = { .stats = stats, .timed = subject->timed ?: subject->ranked };
	u64 timed_rank;
	int ret;

	stats->subject = subject;
	stats->calls.longest_kept = subject->rank;
	ret = collect(&ctx, name, analysis, err);
	if (!ret && !stats->calls.count && !subject->function) {
		stats->inlined = true;
		ret = collect(&ctx, name, analysis, err);
	}
	if (ret)
		return ret;
	timed_rank = subject->ranked ? rank_of_timed(&ctx) : 0;
	if (timed_rank && timed_rank == subject->rank) {
		subject->timed = subject->ranked;
		subject->fired = true;
	}
	if (subject->timed && (subject->fired || open_call_hangs(&ctx, analysis))) {
		stats->function = subject->function;
		find_comparable(stats);
		return 0;
	}
	subject->timed = NULL;
	if (!stats->calls.count)
		return no_such_function(analysis, name, err);
	return choose_by_rank(&ctx, subject->rank, timed_rank, analysis, name, err);
}

int call_stats_collect_like(struct call_stats *stats, const struct decode_function *function,
			    struct analysis *analysis, struct error *err)
{
	struct collect_ctx ctx = { .stats = stats };
	int ret;

	stats->foreign = function;
	stats->inlined = function->inlined;
	ret = collect(&ctx, function->name, analysis, err);
	find_comparable(stats);
	if (ret || stats->calls.count)
		return ret;
	return error_set(err, ENOENT, "%s has no call of '%s' in %s to compare with",
			 analysis->info->path, function->name, file_name(function->object));
}

void call_stats_free(struct call_stats *stats)
{
	free(stats->matches.items);
	call_list_free(&stats->calls);
	u64_map_free(&stats->last_inlined);
}
