// SPDX-License-Identifier: GPL-2.0-or-later
/* The reader's side of folding: what a fold does to a stack. */
#include "stack/calls.h"
#include "stack/fold.h"
#include "stack/parked.h"

static bool has_blind_jump(const struct call_fold *fold, u64 ip)
{
	for (u32 i = 0; i < fold->sighting_count; i++)
		if (!fold_sightings(fold)[i].callee && fold_sightings(fold)[i].ip == ip)
			return true;
	return false;
}

/* Whether calls_jump() would search this stack for the fold's blind jumps, and find nothing. */
static bool ignores_blind_jumps(const struct call_stack *stack, const struct call_fold *fold)
{
	const struct coroutine_pool *pool = u64_map_get(&stack->context->pools,
							(u32)stack->public.pid);
	size_t top = stack->frames.count - 1;

	if (stack->coroutine || (pool && pool->parked.count) ||
	    stack->frames.count + fold->depth > FREE_SEARCH_STEPS ||
	    stack->frames.items[top].state & FRAME_SWITCHES)
		return false;
	for (size_t i = stack_level(stack, top); i < top; i++)
		if (stack->frames.items[i].site.function->catch_all)
			return false;
	array_for_each(frame, &stack->frames)
		if (frame->setjmp_to && has_blind_jump(fold, frame->setjmp_to))
			return false;
	return true;
}

bool fold_fits(const struct call_stack *stack, const struct call_fold *fold)
{
	const struct frame *top;

	if (stack->lost || stack->left_trace || !stack->frames.count ||
	    stack->frames.count + fold->depth >= DECODE_MAX_DEPTH ||
	    (stack->stepping && stack->stepped_ip) ||
	    (fold->has_blind_jumps && !ignores_blind_jumps(stack, fold)))
		return false;
	top = &stack->frames.items[stack->frames.count - 1];
	return !(top->state & (FRAME_IN_PROBE | FRAME_TRAMPOLINE | FRAME_UNDECIDED)) &&
	       top->site.function->role != ROLE_LOCAL_CALLS && !site_is_trampoline(top->site);
}

void fold_link(struct call_stack *stack, const struct call_fold *fold)
{
	for (u32 i = 0; i < fold->sighting_count; i++) {
		const struct fold_sighting *seen = &fold_sightings(fold)[i];
		struct code_site site;

		if (!seen->callee || seen->callee->function)
			continue;
		site = functions_locate(stack->context->functions, stack->public.pid, seen->ip,
					seen->time, true);
		__atomic_store_n(&seen->callee->function, &site.function->public, __ATOMIC_RELAXED);
	}
}

static bool loops(const struct call_stack *stack, const struct decode_sum *sum)
{
	return calls_loop(stack, container_of(*sum->function, struct stack_function, public));
}

bool fold_sums(const struct call_stack *stack, const struct call_fold *fold, const u64 *words,
	       struct decode_sums *sums)
{
	const struct decode_sum *items = words ? (const void *)(words + fold->sums) : NULL;

	*sums = (struct decode_sums){
		.start_ns = max(stack->time, fold->public.start_time),
		.end_ns = max(stack->time, fold->public.end_time),
		.timeless = stack->time >= fold->public.end_time,
	};
	if (!items)
		return true;
	sums->items = items;
	sums->count = fold->sum_count;
	sums->lengths = (const u64 *)(items + fold->sum_count);
	sums->length_count = fold->length_count;
	if (stack->time > fold->public.start_time && !sums->timeless)
		return false;
	for (u32 i = 1; fold->has_tail_calls && i < sums->count; i++)
		if (items[i].tail_called && loops(stack, &items[i]) &&
		    loops(stack, &items[items[i].parent]))
			return false;
	return true;
}

void fold_enter_open(struct call_stack *stack, const struct call_fold *fold)
{
	u64 start = stack->public.instructions;

	/* It begins with a call that enters a function. */
	stack_top(stack)->state &= ~FRAME_LOCAL_CALL;
	for (u32 i = 0; i < fold->open_count; i++) {
		stack->time = max(stack->time, fold->opens[i].time);
		stack->public.instructions = start + fold->opens[i].instructions;
		calls_follow(stack, &fold->opens[i]);
	}
}
