// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Finds the causes in the merged tree. The search descends from the call and stops where the
 * slow call diverges from the typical one: at a function that was called much more often, or
 * whose self time grew. No time is attributed twice.
 *
 * Extra time alone does not make a cause. Code that ran the same instructions more slowly,
 * and time that the trace does not cover, are listed as "places" instead.
 */
#include <math.h>

#include "view/explain/internal.h"

#define FINDINGS_MAX	4
/* Where little was traced, a finding needs at most so many times that share of the traced code. */
#define CODE_WEIGHT	4
/* The least share of the extra time for all causes together. */
#define CAUSES_SHARE	(1.0 / 3)
/* The multiples of the typical count from which calls and instructions count as more. */
#define MORE_CALLS	2.0
#define MORE_WORK	1.5
/* Extra instructions explain no time if each took this multiple of the typical call's mean. */
#define SLOWEST_WORK	1000
/* The same of the capture's mean, where the typical call is too short for the clock. */
#define SLOWEST_COARSE_WORK	10
/* An inlined function with this share of its caller's extra time is more than a part of it. */
#define INLINED_SHARE	0.9
/* With samples, a callee with this share of the extra time is to blame, and not its caller. */
#define SAMPLED_SHARE	0.75
/* Waits and work are separate findings if each has this share of one subtree's extra time. */
#define SPLIT_SHARE	0.25

enum reason {
	REASON_CALLS,		/* called more often: its whole subtree is blamed */
	REASON_SUBTREE,		/* no single part of its subtree stands out */
	REASON_SELF,
};

struct candidate_node {
	u32 node;
	enum reason reason;
	double extra;
	double work, typical_work;	/* the instructions that are attributed to it */
	unsigned int left_out;		/* bits of the activities that another candidate has */
};

/* Of a node and all below it. */
struct subtree_sums {
	double typical, work, typical_work;
	bool detached;		/* it has no known place in the typical call's tree */
};

struct cause_search {
	struct explanation *explanation;
	const struct path_tree *paths;
	const struct tree *tree;
	const struct node_sums *sums;
	struct tree_detail *detail;
	struct subtree_sums *subtrees;
	ARRAY_OF(struct candidate_node) candidates;
	double least;
	double slowdown;		/* slow / typical length, without interrupts */
	bool comparing;		/* if not, all time is extra and no cause is named */
};

/* A detached node's part of the typical call is not known, so it gets an even share of that. */
static double extra_over(const struct cause_search *search, u32 node, double slow, double typical)
{
	const struct explanation *explanation = search->explanation;

	if (!search->comparing)
		return slow;
	if (search->subtrees[node].detached)
		return slow - slow * explanation->typical.length / explanation->slow.length;
	return slow - typical;
}

static double self_extra(const struct cause_search *search, u32 node)
{
	return extra_over(search, node, tree_node(search->tree, node)->self,
			  search->sums[node].typical_self);
}

static double total_extra(const struct cause_search *search, u32 node)
{
	return extra_over(search, node, tree_node(search->tree, node)->total,
			  search->subtrees[node].typical);
}

static void sum_subtrees(struct cause_search *search)
{
	const struct tree *tree = search->tree;

	search->subtrees = xzalloc_array(tree->nodes.count, sizeof(*search->subtrees));
	for (u32 index = tree->nodes.count - 1; index != TREE_ROOT; index--) {
		const struct tree_node *node = tree_node(tree, index);
		struct subtree_sums *own = &search->subtrees[index];
		struct subtree_sums *parent = &search->subtrees[node->parent];

		own->typical += search->sums[index].typical_self;
		own->typical_work += search->sums[index].typical_work;
		own->work += node->self_work;
		parent->typical += own->typical;
		parent->typical_work += own->typical_work;
		parent->work += own->work;
	}
	for (u32 index = CALL_NODE + 1; index < tree->nodes.count; index++) {
		const struct tree_node *node = tree_node(tree, index);

		search->subtrees[index].detached = search->subtrees[node->parent].detached ||
						   node->function == &unknown_callers ||
						   node->entry == ACTIVITY_NOT_TRACED;
	}
}

static bool is_comparable(const struct cause_search *search, u32 node)
{
	return search->comparing && !search->subtrees[node].detached;
}

static double slowdown_of(const struct explanation *explanation)
{
	double slow = explanation->slow.length - explanation->slow.parts[PART_INTERRUPTS];
	double typical = explanation->typical.length - explanation->typical.parts[PART_INTERRUPTS];

	return typical && slow > typical ? slow / typical : 1;
}

static bool called_more(const struct cause_search *search, u32 node)
{
	double expected = search->sums[node].typical_calls;
	u64 calls = tree_node(search->tree, node)->calls;

	if (search->explanation->sampled)
		return false;
	/* A longer call receives more periodic interrupts. They are an effect, not a cause. */
	if (tree_node(search->tree, node)->activity == ACTIVITY_INTERRUPT)
		expected *= search->slowdown;
	/* The same calls can have more or fewer inlined parts, so only a new one counts. */
	if (tree_node(search->tree, node)->function->inlined && expected)
		return false;
	return is_comparable(search, node) && calls && calls >= MORE_CALLS * expected;
}

/* Whether @node is one of the small functions that the body of its caller's loop is made of. */
static bool is_loop_body(const struct cause_search *search, u32 index)
{
	const struct tree_node *node = tree_node(search->tree, index);
	double expected = is_comparable(search, index) ? search->sums[index].typical_calls :
			  tree_node(search->tree, node->parent)->calls;

	return node->function->inlined && expected && node->calls >= MORE_CALLS * expected &&
	       total_extra(search, index) < INLINED_SHARE * total_extra(search, node->parent);
}

static double add_candidate(struct cause_search *search, struct candidate_node candidate)
{
	if (candidate.extra < search->least)
		return 0;
	*array_push(&search->candidates) = candidate;
	return candidate.extra;
}

static struct candidate_node whole_subtree(const struct cause_search *search, u32 node,
					   enum reason reason)
{
	return (struct candidate_node){
		.node = node, .reason = reason, .extra = total_extra(search, node),
		.work = search->subtrees[node].work,
		.typical_work = search->subtrees[node].typical_work,
	};
}

static double find_candidates(struct cause_search *search, u32 node);

/* Adds the inlined code at and below @node to @caller. Returns what its real calls hold. */
static double add_loop_body(struct cause_search *search, u32 node, struct candidate_node *caller)
{
	double found = 0;

	if (!tree_node(search->tree, node)->function->inlined)
		return find_candidates(search, node);
	caller->extra += self_extra(search, node);
	caller->work += tree_node(search->tree, node)->self_work;
	caller->typical_work += search->sums[node].typical_work;
	tree_for_each_child(child, search->tree, node)
		found += add_loop_body(search, child, caller);
	return found;
}

/* Samples cannot count calls, so a function is to blame where its time spreads over several. */
static bool samples_spread(const struct cause_search *search, u32 node)
{
	double most = self_extra(search, node);

	if (!search->explanation->sampled || node == CALL_NODE ||
	    function_is_synth(tree_node(search->tree, node)->function) ||
	    tree_node(search->tree, node)->function == &unknown_callers)
		return false;
	tree_for_each_child(child, search->tree, node)
		most = max(most, total_extra(search, child));
	return most < total_extra(search, node) * SAMPLED_SHARE;
}

/* Returns how much of the extra time in the subtree of @node was attributed to candidates. */
static double find_candidates(struct cause_search *search, u32 node)
{
	struct candidate_node self = {
		.node = node, .reason = REASON_SELF, .extra = self_extra(search, node),
		.work = tree_node(search->tree, node)->self_work,
		.typical_work = search->sums[node].typical_work,
	};
	size_t before = search->candidates.count;
	double found = 0;

	if (tree_node(search->tree, node)->total < search->least)
		return 0;
	if (called_more(search, node))
		return add_candidate(search, whole_subtree(search, node, REASON_CALLS));
	if (samples_spread(search, node))
		return add_candidate(search, whole_subtree(search, node, REASON_SUBTREE));

	tree_for_each_child(child, search->tree, node)
		found += is_loop_body(search, child) ? add_loop_body(search, child, &self) :
						       find_candidates(search, child);
	found += add_candidate(search, self);
	if (found >= total_extra(search, node) / 2 || (found && node == CALL_NODE))
		return found;
	search->candidates.count = before;
	return add_candidate(search, whole_subtree(search, node, REASON_SUBTREE));
}

static void extra_by_activity(const struct cause_search *search, u32 node,
			      double extras[ACTIVITY_COUNT])
{
	extras[tree_node(search->tree, node)->activity] += self_extra(search, node);
	tree_for_each_child(child, search->tree, node)
		extra_by_activity(search, child, extras);
}

static enum activity main_activity(const struct cause_search *search,
				   const struct candidate_node *candidate)
{
	double extras[ACTIVITY_COUNT] = {};
	enum activity best = tree_node(search->tree, candidate->node)->activity;

	if (candidate->reason == REASON_SELF)
		return best;
	extra_by_activity(search, candidate->node, extras);
	for (int activity = 0; activity < ACTIVITY_COUNT; activity++)
		if (!(candidate->left_out & 1U << activity) &&
		    (extras[activity] > extras[best] || candidate->left_out & 1U << best))
			best = activity;
	return best;
}

static double extra_in(const struct cause_search *search, u32 node, enum activity activity)
{
	double extras[ACTIVITY_COUNT] = {};

	extra_by_activity(search, node, extras);
	return extras[activity];
}

static void split_off(struct cause_search *search, size_t index, enum activity activity,
		      double share)
{
	struct candidate_node *whole = &search->candidates.items[index], part = *whole;

	part.extra = extra_in(search, part.node, activity);
	part.left_out = ~(1U << activity);
	if (min(part.extra, whole->extra - part.extra) < max(share * whole->extra, search->least))
		return;
	whole->extra -= part.extra;
	whole->left_out |= 1U << activity;
	add_candidate(search, part);
}

/* A finding is named after its main activity, so that must stand for nearly all of its time. */
static void split_candidates(struct cause_search *search)
{
	for (size_t i = search->candidates.count; i--;) {
		if (search->candidates.items[i].reason == REASON_SELF)
			continue;
		split_off(search, i, ACTIVITY_UNTRACED, 0);
		split_off(search, i, ACTIVITY_OFF_CPU, SPLIT_SHARE);
	}
}

/* Descends into @activity, and further while a single callee has most of its extra time. */
static u32 descend(const struct cause_search *search, u32 node, enum activity activity)
{
	for (;;) {
		double most = 0;
		u32 next = 0;

		if (tree_node(search->tree, node)->activity == activity)
			most = extra_in(search, node, activity) / 2;
		tree_for_each_child(child, search->tree, node) {
			double extra = extra_in(search, child, activity);

			if (extra > most) {
				most = extra;
				next = child;
			}
		}
		if (!next)
			return node;
		node = next;
	}
}

static void build_path(const struct cause_search *search, struct call_finding *finding, u32 blamed,
		       u32 last)
{
	const struct path_step *handler;

	detail_needs_path(search->detail, search->paths, last);
	path_tree_path(search->paths, search->detail->analysis->decoder, last, 1, &finding->path);
	/* Many interrupts share one entry point, so blame the handler. */
	handler = finding->part == PART_INTERRUPTS ? path_handler(&finding->path) : NULL;
	for (u32 index = last; index != TREE_ROOT; index = tree_node(search->tree, index)->parent) {
		const struct tree_node *node = tree_node(search->tree, index);
		struct path_step *step = &finding->path.items[node->depth - 1];

		step->typical = llround(search->subtrees[index].typical);
		if (step == handler && index > blamed)
			blamed = index;
		step->blamed = index == blamed;
	}
	finding->seen_in = search->sums[blamed].seen_in;
}

static bool did_more_work(const struct cause_search *search, const struct candidate_node *candidate)
{
	const struct tree_node *node = tree_node(search->tree, candidate->node);
	const struct node_sums *sums = &search->sums[candidate->node];
	const struct call_parts *call = &search->explanation->typical;
	double typical = candidate->typical_work;

	if (search->subtrees[candidate->node].detached)
		typical = call->work;
	/* For an interrupt at about its usual rate, compare the work per interrupt. */
	else if (node->activity == ACTIVITY_INTERRUPT && sums->typical_calls)
		typical *= max(node->calls / sums->typical_calls, 1.0);
	return candidate->work >= MORE_WORK * typical + 1 &&
	       (node->activity != ACTIVITY_CODE || !call->length ||
		candidate->extra * call->work <=
		SLOWEST_WORK * (candidate->work - typical) * call->length);
}

static bool lasts_to_the_end(const struct explanation *explanation, const struct wait_sum *wait)
{
	array_for_each(period, &wait->periods)
		if (period->to_ns >= explanation->start_ns + explanation->slow.length)
			return true;
	return false;
}

/*
 * With no typical call, one thing can still be told: that a call which is known to be slow
 * was held up from outside for most of its time. A sleep on a timer may be part of every call.
 */
static bool was_held_up(const struct explanation *explanation, const struct wait_sum *wait)
{
	bool known_slow = explanation->trigger ||
			  (explanation->region && explanation->others >= EXPLAIN_OTHERS_MIN &&
			   explanation->slow.length > UNUSUAL_FACTOR * explanation->p90);

	if (wait->length <= explanation->slow.length / 2)
		return false;
	/* An open span may be in any thread by now. */
	if (explanation->span && explanation->open)
		return false;
	switch (wait->kind) {
	case WAIT_OPEN:
		return explanation->open;
	case WAIT_PARKED:
		return explanation->open && lasts_to_the_end(explanation, wait);
	case WAIT_THREAD:
	case WAIT_QUEUE:
	case WAIT_PREEMPTED:
	case WAIT_RUNNABLE:
		return known_slow;
	default:
		return false;
	}
}

/* A coarse clock gives all the time between two timestamps to the code at the second. */
static bool is_clock_step(const struct cause_search *search, const struct candidate_node *candidate)
{
	const struct decode_totals *totals = decode_totals(search->detail->analysis->decoder);
	const struct explanation *explanation = search->explanation;

	return explanation->timed && !explanation->sampled && !explanation->typical.length &&
	       candidate->extra * totals->instructions >
	       SLOWEST_COARSE_WORK * candidate->work * (totals->end_ns - totals->start_ns);
}

/* Whether the candidate differs from the typical call in more than its duration. */
static bool has_evidence(const struct cause_search *search, const struct candidate_node *candidate,
			 enum activity activity)
{
	const struct call_parts *typical = &search->explanation->typical;

	if (activity == ACTIVITY_UNTRACED || activity == ACTIVITY_NOT_TRACED)
		return false;
	if (activity == ACTIVITY_CODE && is_clock_step(search, candidate))
		return false;
	if (candidate->reason == REASON_CALLS)
		return true;
	if (search->explanation->sampled && activity != ACTIVITY_OFF_CPU)
		return candidate->work >= CAUSE_SAMPLES;
	/* No instructions were traced here, so only the time can be compared. */
	if (activity == ACTIVITY_OFF_CPU || (activity != ACTIVITY_CODE && !candidate->work))
		return !search->subtrees[candidate->node].detached ||
		       tree_node(search->tree, candidate->node)->total >
		       UNUSUAL_FACTOR * typical->parts[PART_CALLEES + activity];
	return did_more_work(search, candidate) ||
	       (!search->explanation->timed && !search->subtrees[candidate->node].detached);
}

static struct code_change change_of(const struct cause_search *search,
				    const struct candidate_node *candidate, bool is_cause)
{
	bool detached = search->subtrees[candidate->node].detached;
	struct code_change change = {
		.kind = is_cause ? CHANGE_WORK : detached ? CHANGE_UNKNOWN : CHANGE_SPEED,
		.with_callees = candidate->reason == REASON_SUBTREE,
		.work = llround(candidate->work),
		.typical_work = detached ? search->explanation->typical.work :
					   llround(candidate->typical_work),
	};

	if (search->explanation->sampled)
		change.kind = CHANGE_SAMPLED;
	else if (!search->comparing)
		change.kind = CHANGE_UNKNOWN;
	else if (candidate->reason == REASON_CALLS)
		change.kind = CHANGE_CALLS;
	return change;
}

/* Returns whether the finding is a cause. */
static bool make_finding(const struct cause_search *search, const struct candidate_node *candidate,
			 struct call_finding *finding)
{
	enum activity activity = main_activity(search, candidate);
	bool sampled = search->explanation->sampled;
	u32 last = candidate->node;
	struct code_change change;
	bool is_cause;

	*finding = (struct call_finding){
		.extra = llround(candidate->extra),
		.comparable = is_comparable(search, candidate->node) && !sampled,
		.samples = sampled && activity != ACTIVITY_OFF_CPU ? llround(candidate->work) : 0,
	};
	if (activity == ACTIVITY_OFF_CPU)
		last = path_tree_main_wait(search->paths, candidate->node, &finding->wait) ?: last;
	else if (candidate->reason != REASON_SELF)
		last = descend(search, candidate->node, activity);
	finding->part = part_of(search->tree, last);
	build_path(search, finding, candidate->node, last);

	is_cause = search->comparing ? has_evidence(search, candidate, activity) :
				       was_held_up(search->explanation, &finding->wait);
	change = change_of(search, candidate, is_cause);
	if (!path_entry(&finding->path))
		describe_code(finding, search->explanation, &change);
	return is_cause;
}

static int largest_first(const void *a, const void *b)
{
	const struct candidate_node *first = a, *second = b;

	return order_of(second->extra, first->extra) ?:
	       order_of(first->node, second->node) ?: order_of(first->left_out, second->left_out);
}

static int largest_finding_first(const void *a, const void *b)
{
	const struct call_finding *first = a, *second = b;

	return order_of(second->extra, first->extra);
}

static void demote_causes(struct explanation *explanation)
{
	array_for_each(cause, &explanation->causes)
		*array_push(&explanation->places) = *cause;
	explanation->causes.count = 0;
	array_sort(&explanation->places, largest_finding_first);
	explanation->verdict = VERDICT_UNEXPLAINED;
}

/* What was not traced may hold a larger cause than any that is known. */
static bool explains_enough(const struct explanation *explanation, double explained, double extra)
{
	return explained >= extra * CAUSES_SHARE &&
	       explained + untraced_in(&explanation->typical) > untraced_in(&explanation->slow);
}

/*
 * If little of the call was traced, its code there is the best hint at the rest. Its waits are
 * known for longer, and must not outweigh that.
 */
static double telling_share(const struct call_parts *slow)
{
	u64 code = slow->parts[PART_OWN_CODE] + slow->parts[PART_CALLEES];
	u64 traced = slow->length - slow->parts[PART_NOT_TRACED];

	if (traced >= slow->parts[PART_NOT_TRACED])
		return 1;
	return (double)(code ? min(traced, CODE_WEIGHT * code) : traced) / slow->length;
}

void find_causes(struct explanation *explanation, const struct path_tree *paths,
		 struct tree_detail *detail)
{
	struct cause_search search = {
		.explanation = explanation, .paths = paths, .tree = &paths->tree,
		.sums = paths->sums.items, .detail = detail, .slowdown = slowdown_of(explanation),
		.comparing = explanation->verdict == VERDICT_EXPLAINED,
	};
	double extra, explained = 0;

	if (explanation->verdict == VERDICT_NOT_UNUSUAL || explanation->verdict == VERDICT_AMBIGUOUS)
		return;
	sum_subtrees(&search);
	extra = total_extra(&search, CALL_NODE);
	search.least = max(extra * telling_share(&explanation->slow) * FINDING_SHARE, 1.0);
	/* The search looks into no smaller node. */
	for (u32 node = CALL_NODE; node < search.tree->nodes.count; node++)
		if (tree_node(search.tree, node)->total >= search.least)
			detail_needs_inlined(detail, tree_node(search.tree, node)->function);
	find_candidates(&search, CALL_NODE);
	split_candidates(&search);
	array_sort(&search.candidates, largest_first);

	array_for_each(each, &search.candidates) {
		struct call_finding finding;
		bool is_cause = make_finding(&search, each, &finding);
		struct call_findings *list = is_cause ? &explanation->causes : &explanation->places;

		explained += is_cause ? each->extra : 0;
		if (list->count < FINDINGS_MAX)
			*array_push(list) = finding;
		else
			finding_free(&finding);
	}
	if (search.comparing && !explains_enough(explanation, explained, extra))
		demote_causes(explanation);
	else if (explanation->causes.count)
		explanation->verdict = VERDICT_EXPLAINED;
	free(search.candidates.items);
	free(search.subtrees);
}
