/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Sums over a whole capture: by function, and on request by call path. */
#ifndef PTDEV_VIEW_PROFILE_H
#define PTDEV_VIEW_PROFILE_H

#include "view/distribution.h"
#include "view/tree.h"

struct function_profile {
	const struct decode_function *function;
	u64 calls;
	u64 self, self_work;
	u64 total;			/* a recursive call is not counted again */
	struct distribution lengths;	/* of whole calls */
	u64 empty_calls;	/* from sums, of length 0: profile_finish() adds them to those */

	/* Private: its open spans. Those on @owner are counted here, the rest in a map. */
	const struct track *owner;
	u32 open_on_owner, open_elsewhere;
};

/* The last call at one place where a function is inlined, in one thread. More of it may follow. */
struct inlined_call {
	u64 length;
	u32 function;			/* its function_index() */
	bool whole;
};

struct profile {
	/* By function_index() during a run; afterwards only those that ran. */
	ARRAY_OF(struct function_profile) functions;
	u64 total, calls;
	u64 activities[ACTIVITY_COUNT];
	bool has_tree, has_lengths;
	struct tree tree;		/* for the caller to tree_finish() */
	const struct analysis *analysis;
	struct u64_map open_spans;
	ARRAY_OF(struct inlined_call) inlined_calls;
	struct u64_map inlined_index;	/* into those, plus 1 */
};

/*
 * Makes either the tree or the functions' lengths. Fails if there is nothing to measure. Call
 * profile_free() in any case.
 */
int profile_build(struct profile *profile, struct analysis *analysis, bool with_tree,
		  struct error *err);
void profile_free(struct profile *profile);

/* The steps of profile_build(), for a view with its own visitor. They use span.node and .tag. */
void profile_init(struct profile *profile, bool with_tree);
void profile_begin(struct track *track, struct span *span, void *profile);
void profile_end(struct track *track, struct span *span, void *profile);
int profile_finish(struct profile *profile, const struct analysis *analysis, struct error *err);

/* The user function whose slowest call stands out most from its others, or NULL. */
const struct decode_function *profile_outlier(struct profile *profile, struct decoder *decoder);

/* Fails with "no function @pattern" and the nearest names that did run. */
int profile_no_function(const struct profile *profile, const char *pattern, struct error *err);

#endif
