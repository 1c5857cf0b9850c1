// SPDX-License-Identifier: GPL-2.0-or-later
/* The second pass of explain: merges the slow call and the typical ones into one tree. */
#include <errno.h>

#include "view/explain/internal.h"

/* A span's tag is the number of the other call that it is part of, or 0; and this flag. */
#define TAG_TYPICAL	(1U << 31)

struct merge_ctx {
	struct path_tree *paths;
	struct explanation *explanation;
	struct call_stats *stats;
	const struct tree_detail *detail;
	const struct analysis *analysis;
	const struct decode_trigger *timed;
	bool with_slow, with_others;	/* which calls this pass merges */

	struct thread_walk walk;
	const struct track *slow_track;	/* once it is known */
	bool has_frame;

	struct u64_map last_seen;	/* (track, node) -> node_sums.last_tag, of earlier tracks */
	ARRAY_OF(u32) sum_nodes;	/* of the sums that are being added */
	/* For calls from another capture, whose functions are not the tree's. */
	struct str_map by_name;		/* name_key() -> a node of the slow call */
	struct u64_map translated;	/* (parent, entry, their function) -> a node */
};

static char *name_key(u32 parent, const struct decode_function *function, enum activity entry)
{
	return xformat("%u %d %d %s/%s", parent, entry, function->inlined,
		       file_name(function->object), function->name);
}

static void index_by_name(struct merge_ctx *ctx)
{
	const struct tree *tree = &ctx->paths->tree;

	for (u32 index = CALL_NODE + 1; index < tree->nodes.count; index++) {
		const struct tree_node *node = tree_node(tree, index);
		char *key = name_key(node->parent, node->function, node->entry);

		str_map_insert(&ctx->by_name, key)->value = index;
		free(key);
	}
}

/* What the slow call never ran needs no name: only its sums are shown. */
static u32 translate(struct merge_ctx *ctx, u32 parent, const struct decode_function *function,
		     enum activity entry)
{
	struct u64_entry *known = u64_map_insert(&ctx->translated, (u64)parent << 36 |
						 (u64)entry << 32 | function_index(function));
	const struct str_entry *same;
	char *key;

	if (known->value)
		return known->value;
	key = name_key(parent, function, entry);
	same = str_map_find(&ctx->by_name, key);
	free(key);
	if (same)
		known->value = same->value;
	else if (function->inlined)
		known->value = parent;
	else
		known->value = tree_child(&ctx->paths->tree, parent,
					  &synth_functions[SYNTH_TRUNCATED], entry);
	return known->value;
}

static u32 child_of(struct merge_ctx *ctx, u32 parent, const struct decode_function *function,
		    enum activity entry)
{
	return ctx->with_slow ? tree_child(&ctx->paths->tree, parent, function, entry) :
				translate(ctx, parent, function, entry);
}

static void begin_in_other_call(struct merge_ctx *ctx, struct track *track, struct span *span)
{
	const struct span *call = span - 1, *parent;
	u32 node;

	/* Only a sleep looks further out than its caller. */
	while (span->entry == ACTIVITY_OFF_CPU && call > track->stack.items && call[-1].tag)
		call--;
	parent = tree_parent_of(span, call);
	node = parent ? parent->node : CALL_NODE;
	span->tag = span[-1].tag;
	span->node = child_of(ctx, node, span->function, span->entry);
}

static void note_frame(struct merge_ctx *ctx, const struct track *track, const struct span *span,
		       u32 number)
{
	struct explanation *explanation = ctx->explanation;

	explanation->flags |= call_list_find(&ctx->stats->calls, number)->flags;
	if (ctx->has_frame)
		return;
	ctx->has_frame = true;
	ctx->slow_track = track;
	explanation->track = (track->host ?: track)->id;
	if (explanation->exact)
		return;
	explanation->start = span->start;
	explanation->start_ns = span->start_ns;
	explanation->pid = track->pid;
	explanation->tid = track->tid;
	free(explanation->thread);
	explanation->thread = track_name(track);
}

static bool in_slow_call(const struct merge_ctx *ctx, const struct track *track)
{
	return track == ctx->slow_track && walk_is_in_call(&ctx->walk);
}

static void begin(struct track *track, struct span *span, void *context)
{
	struct merge_ctx *ctx = context;
	const struct span *parent = span_parent(track, span);
	u32 number = call_stats_enter(ctx->stats, track, span);
	enum role role = number ? call_stats_role(ctx->stats, number, span->function) : ROLE_NONE;
	/* A call of no known thread or CPU matches several tracks, but a walk follows one. */
	bool is_slow = role == ROLE_SLOW && (!ctx->slow_track || track == ctx->slow_track);
	bool in_slow = in_slow_call(ctx, track);

	if (is_slow)
		note_frame(ctx, track, span, number);
	else if (!ctx->slow_track && ctx->timed && !ctx->stats->slow_in_coroutine && !track->host &&
		 is_timed_thread(ctx->timed, track))
		ctx->slow_track = track;
	if (track == ctx->slow_track)
		walk_begin(&ctx->walk, track, is_slow);

	if (parent && parent->tag) {
		begin_in_other_call(ctx, track, span);
	} else if (role && role != ROLE_SLOW && !in_slow && ctx->with_others) {
		span->tag = number | (role == ROLE_TYPICAL ? TAG_TYPICAL : 0);
		span->node = CALL_NODE;
	}
}

/* Notes that the call with @tag has come to @node. */
static struct node_sums *reach(struct merge_ctx *ctx, const struct track *track, u32 node, u32 tag)
{
	struct node_sums *sums = sums_of(ctx->paths, node);

	if (sums->last_tag && sums->last_track != track->id) {
		u64_map_insert(&ctx->last_seen, (u64)sums->last_track << 32 | node)->value =
			sums->last_tag;
		sums->last_tag = u64_map_insert(&ctx->last_seen, (u64)track->id << 32 | node)->value;
	}
	sums->seen_in += sums->last_tag != tag;
	sums->last_track = track->id;
	sums->last_tag = tag;
	return sums;
}

static void end(struct track *track, struct span *span, void *context)
{
	struct merge_ctx *ctx = context;
	const struct span *parent = span_parent(track, span);
	struct node_sums *sums;

	if (track == ctx->slow_track)
		walk_end(&ctx->walk, track);
	if (!span->tag)
		return;
	sums = reach(ctx, track, span->node, span->tag);
	if (!(span->tag & TAG_TYPICAL))
		return;
	sums->typical_calls += span_is_call(span) && !(parent && parent->node == span->node);
	sums->typical_self += span_self(track, span);
	sums->typical_work += span_self_work(track, span);
}

static bool take_sums(struct track *track, const struct decode_sums *sums, void *context)
{
	const struct span *top = &track->stack.items[track->stack.count - 1];
	struct merge_ctx *ctx = context;
	struct summed_calls found = call_stats_in_sums(ctx->stats, sums);
	u32 *nodes;

	if ((found.function && (ctx->timed || !(top->tag || in_slow_call(ctx, track)))) ||
	    (track == ctx->slow_track && !walk_takes_sums(&ctx->walk, sums)))
		return false;
	ctx->stats->entered += found.calls;
	if (track == ctx->slow_track)
		walk_sums(&ctx->walk, track, sums);
	array_slot(&ctx->sum_nodes, sums->count);
	nodes = ctx->sum_nodes.items;
	nodes[0] = top->node;
	for (u32 i = 1; top->tag && i < sums->count; i++) {
		const struct decode_sum *sum = &sums->items[i];
		u64 length = sum_length(ctx->analysis, sums, sum);
		u32 parent = nodes[sum->parent];
		struct node_sums *own;

		nodes[i] = child_of(ctx, parent, *sum->function, ACTIVITY_CODE);
		own = reach(ctx, track, nodes[i], top->tag);
		if (!(top->tag & TAG_TYPICAL))
			continue;
		own->typical_calls += nodes[i] == parent ? 0 : sum->calls;
		own->typical_self += length;
		own->typical_work += sum->work;
		if (sum->parent) {
			sums_of(ctx->paths, parent)->typical_self -= length;
			sums_of(ctx->paths, parent)->typical_work -= sum->work;
		}
	}
	return true;
}

static void end_sums(struct track *track, void *context)
{
	struct merge_ctx *ctx = context;

	if (track == ctx->slow_track)
		walk_advance(&ctx->walk, track);
}

static void block(struct track *track, const struct decode_event *event, void *context)
{
	struct merge_ctx *ctx = context;

	if (track && track == ctx->slow_track)
		walk_block(&ctx->walk, track, event);
}

static void add_slow_stretches(const struct merge_ctx *ctx, struct stretches *stretches)
{
	const struct decode_trigger *timed = ctx->timed;

	array_for_each(call, &ctx->stats->calls)
		if (call->role == ROLE_SLOW)
			stretches_add(stretches, call->tid, call->start_ns, call->end_ns);
	if (timed)
		stretches_add(stretches, timed->tid, timed_period(timed).from_ns, timed->time_ns);
}

static int merge(struct merge_ctx *ctx, struct analysis *analysis, struct error *err)
{
	const struct span_visitor visitor = {
		.begin = begin, .end = end, .event = block, .sums = take_sums, .sums_end = end_sums,
		.coroutines = true, .context = ctx,
	};
	struct stretches slow = {};
	int ret;

	ctx->analysis = analysis;
	ctx->stats->entered = 0;
	u64_map_free(&ctx->stats->last_inlined);
	add_slow_stretches(ctx, &slow);
	ret = detail_run(ctx->detail, analysis, visitor, &slow, ctx->stats, err);
	stretches_free(&slow);
	if (!ret && ctx->stats->entered != ctx->stats->total)
		ret = error_set(err, EIO, "%s changed while it was read; try again",
				analysis->info->path);
	array_for_each(sums, &ctx->paths->sums) {
		double count = ctx->with_others ? ctx->stats->typical_count ?: 1 : 1;

		sums->typical_calls /= count;
		sums->typical_self /= count;
		sums->typical_work /= count;
	}
	u64_map_free(&ctx->last_seen);
	free(ctx->sum_nodes.items);
	return ret;
}

static int check_measure(struct analysis *against, const struct analysis *analysis,
			 struct error *err)
{
	const struct decode_info *info = against->info;

	if (!info->has_trace)
		return error_set(err, ENODATA, "%s has no trace to take a typical call from",
				 info->path);
	if (analysis_is_timed(analysis) &&
	    (!info->has_time || info->counts_ticks != analysis->info->counts_ticks))
		return error_set(err, EINVAL,
				 "%s and %s do not count time alike; use --measure instructions",
				 analysis->info->path, info->path);
	against->measure = analysis->measure;
	return 0;
}

static int merge_against(struct merge_ctx *ctx, struct error *err)
{
	int ret;

	index_by_name(ctx);
	ret = merge(ctx, ctx->detail->against, err);
	str_map_free(&ctx->by_name);
	u64_map_free(&ctx->translated);
	return ret;
}

/* Whether a frame may be left unfinished though the trace goes on. */
static bool selection_ends_frames(const struct analysis *analysis)
{
	const struct decode_selection *selection = decode_selection(analysis->decoder);
	const struct decode_info *info = analysis->info;

	return selection->cpus.count ||
	       (selection->to_ns && (info->raw || selection->to_ns < info->end_ns));
}

static int merge_slow(struct merge_ctx *ctx, struct analysis *analysis, struct error *err)
{
	const struct decode_trigger *timed = ctx->timed;
	struct explanation *explanation = ctx->explanation;
	struct period period = timed ? timed_period(timed) : (struct period){};
	int ret;

	ctx->walk = (struct thread_walk){
		.paths = ctx->paths, .analysis = analysis,
		.periods = timed ? &period : NULL, .periods_end = timed ? &period + 1 : NULL,
		/* What else a goroutine's thread ran may have nothing to do with it. */
		.only_in_call = !timed || timed->goroutine || ctx->stats->slow_in_coroutine,
	};
	ret = merge(ctx, analysis, err);
	if (!ret && ctx->slow_track && !ctx->slow_track->host)
		explanation->track = ctx->slow_track->id;
	if (!ctx->has_frame)
		explanation->flags = DECODE_INFERRED | DECODE_UNFINISHED;
	if (!timed) {
		explanation->open = explanation->flags & (DECODE_UNFINISHED | DECODE_SUSPENDED);
		explanation->leaves_selection = explanation->flags & DECODE_UNFINISHED &&
						selection_ends_frames(analysis);
	}
	explanation->reached = ctx->walk.reached;
	walk_finish(&ctx->walk);
	return ret;
}

int compared_calls_choose(struct compared_calls *calls, struct explanation *explanation,
			  struct subject *subject, struct analysis *analysis, struct analysis *against,
			  struct error *err)
{
	struct call_stats *own = &calls->own;
	int ret = against ? check_measure(against, analysis, err) : 0;

	ret = ret ?: call_stats_collect(own, subject, analysis, err);
	if (ret)
		return ret;
	explanation->function = own->function;
	explanation->ambiguous = own->ambiguous - own->slow_is_ambiguous;
	explanation->ambiguity_remedy = decode_ambiguity_remedy(analysis->decoder);
	if (subject->timed)
		subject_describe(subject, explanation, analysis);
	if (against) {
		explanation->against = against->info->path;
		ret = call_stats_collect_like(&calls->against, explanation->function, against, err);
	}
	if (!ret)
		call_stats_compare(against ? &calls->against : own, explanation);
	return ret;
}

int merge_calls(struct path_tree *paths, struct explanation *explanation,
		struct compared_calls *calls, const struct tree_detail *detail, struct error *err)
{
	struct merge_ctx own = {
		.paths = paths, .explanation = explanation, .detail = detail, .stats = &calls->own,
		.timed = calls->own.subject->timed, .with_slow = true, .with_others = !detail->against,
	};
	struct merge_ctx against = {
		.paths = paths, .explanation = explanation, .detail = detail, .stats = &calls->against,
		.with_others = true,
	};
	int ret;

	path_tree_init(paths, explanation->function);
	ret = merge_slow(&own, detail->analysis, err);
	if (calls->own.slow_is_ambiguous)
		explanation->flags = DECODE_AMBIGUOUS;
	return ret || !detail->against ? ret : merge_against(&against, err);
}
