/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The calls of a function, in order of entry. When they become many, whole calls are dropped,
 * except the longest and an even sample. The dropped ones are still counted.
 */
#ifndef PTDEV_VIEW_EXPLAIN_CALL_LIST_H
#define PTDEV_VIEW_EXPLAIN_CALL_LIST_H

#include "base/hash.h"
#include "view/spans.h"

enum role {
	ROLE_NONE,		/* incomplete, or nested in another call */
	ROLE_OTHER,
	ROLE_TYPICAL,		/* in the middle half by length */
	ROLE_SLOW,		/* several, if gaps have cut the slow call into pieces */
};

struct matched_call {
	u64 number;		/* from 1, and the same in every pass */
	const struct decode_function *function;
	u64 length;
	u64 start_ns, end_ns;
	s32 tid;		/* or STRETCH_ANY_THREAD, in a coroutine */
	u32 enclosing;		/* the number of the call around it in a recursion, or 0 */
	u16 flags;
	u8 role;
	bool ended : 1, recurses : 1, nested : 1;
	bool slow : 1;		/* it is the slow call, or a piece of it */
	bool within_slow : 1;	/* it ran while the timed call did, in the same thread */
	bool hides_nested : 1;	/* calls within it came as sums, and are not listed */
	bool shows_nested : 1;	/* none may */
};

struct dropped_calls {
	const struct decode_function *function;
	u64 count, min, max;
};

/* Empty when zeroed. */
struct matched_calls {
	struct matched_call *items;
	size_t count, capacity;
	u64 longest_kept;	/* at least so many of the longest stay */
	ARRAY_OF(struct dropped_calls) dropped;		/* by function_index() */

	/* Private. */
	size_t limit;
	unsigned int sample_bits;
};

struct call_order {
	u32 *items;		/* indexes in a matched_calls */
	size_t count, capacity;
};

static inline bool call_is_comparable(const struct matched_call *call)
{
	return !(call->flags & (DECODE_PARTIAL | DECODE_HAS_GAP)) && !call->within_slow;
}

/* Other calls may move or go. */
void call_list_add(struct matched_calls *list, const struct matched_call *call);
/* After the last. The sample then does not depend on which nested calls were added. */
void call_list_finish(struct matched_calls *list);
void call_list_clear(struct matched_calls *list);
/* NULL if it was dropped. It then was whole, and no piece of a timed call. */
struct matched_call *call_list_find(const struct matched_calls *list, u32 number);
bool call_list_in_sample(const struct matched_calls *list, const struct matched_call *call);
/* The longest first. */
void call_list_sort(const struct matched_calls *list, struct call_order *order);
void call_list_free(struct matched_calls *list);

#endif
