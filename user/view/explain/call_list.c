// SPDX-License-Identifier: GPL-2.0-or-later
#include "view/explain/call_list.h"

#define CALLS_KEPT	16384
#define LONGEST_KEPT	256

struct matched_call *call_list_find(const struct matched_calls *list, u32 number)
{
	size_t count = list->count;

	/* Mostly it is the newest. */
	if (count && list->items[count - 1].number != number)
		count = array_up_to(list, number, number);
	return count && list->items[count - 1].number == number ? &list->items[count - 1] : NULL;
}

/* By a hash, as the calls' lengths may have a period. */
bool call_list_in_sample(const struct matched_calls *list, const struct matched_call *call)
{
	return !(hash_u64(call->number) & (BIT_ULL(list->sample_bits) - 1));
}

static int longest_first(const void *a, const void *b, void *context)
{
	const struct matched_call *calls = context;
	u32 first = *(const u32 *)a, second = *(const u32 *)b;

	return order_of(calls[second].length, calls[first].length) ?: order_of(first, second);
}

void call_list_sort(const struct matched_calls *list, struct call_order *order)
{
	array_sort_with(order, longest_first, list->items);
}

static bool is_whole(const struct matched_call *call)
{
	return call->ended && call_is_comparable(call);
}

/* A call within a whole call of its own function is never compared. */
static bool is_covered(const struct matched_calls *list, const struct matched_call *call)
{
	const struct matched_call *outer = call_list_find(list, call->enclosing);

	return call->enclosing &&
	       (!outer || (is_whole(outer) && outer->function == call->function));
}

static void count_dropped(struct matched_calls *list, const struct matched_call *call)
{
	struct dropped_calls *dropped = array_slot(&list->dropped, function_index(call->function));

	dropped->function = call->function;
	dropped->min = dropped->count++ ? min(dropped->min, call->length) : call->length;
	dropped->max = max(dropped->max, call->length);
}

static size_t count_sampled(const struct matched_calls *list, const struct call_order *calls)
{
	size_t count = 0;

	array_for_each(index, calls)
		count += call_list_in_sample(list, &list->items[*index]);
	return count;
}

static void thin_out(struct matched_calls *list)
{
	bool *drop = xzalloc_array(list->count, sizeof(*drop));
	struct call_order outermost = {};
	size_t longest = max(list->longest_kept, (u64)LONGEST_KEPT), kept = 0;

	for (size_t i = 0; i < list->count; i++) {
		const struct matched_call *call = &list->items[i];

		drop[i] = is_whole(call) && is_covered(list, call);
		if (is_whole(call) && !call->enclosing)
			*array_push(&outermost) = i;
	}
	call_list_sort(list, &outermost);
	while (count_sampled(list, &outermost) > CALLS_KEPT)
		list->sample_bits++;
	for (size_t i = longest; i < outermost.count; i++) {
		const struct matched_call *call = &list->items[outermost.items[i]];

		drop[outermost.items[i]] = !call_list_in_sample(list, call);
		if (drop[outermost.items[i]])
			count_dropped(list, call);
	}
	for (size_t i = 0; i < list->count; i++)
		if (!drop[i])
			list->items[kept++] = list->items[i];
	list->count = kept;
	list->limit = 2 * kept;
	free(outermost.items);
	free(drop);
}

void call_list_add(struct matched_calls *list, const struct matched_call *call)
{
	if (list->count >= max(list->limit, (size_t)CALLS_KEPT))
		thin_out(list);
	*array_push(list) = *call;
}

void call_list_finish(struct matched_calls *list)
{
	if (list->count > CALLS_KEPT || list->sample_bits)
		thin_out(list);
}

void call_list_clear(struct matched_calls *list)
{
	call_list_free(list);
	*list = (struct matched_calls){ .longest_kept = list->longest_kept };
}

void call_list_free(struct matched_calls *list)
{
	free(list->items);
	free(list->dropped.items);
}
