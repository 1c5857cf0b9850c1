// SPDX-License-Identifier: GPL-2.0-or-later
#include "stack/coroutine.h"
#include "stack/inlined.h"
#include "stack/lookahead.h"

static inline bool is_to_be_shown(const struct call_stack *stack, const struct frame *frame)
{
	return (frame->state & (FRAME_SELECTED | FRAME_INLINED_SELECTED | FRAME_HIDDEN)) ==
	       FRAME_SELECTED && stack->visible && stack->context->enter;
}

void stack_push(struct call_stack *stack, const struct frame *new)
{
	unsigned int state = new->state;
	struct frame *frame;

	if (unlikely(stack->context->inlined))
		inlined_push(stack, new);
	frame = array_push(&stack->frames);
	if (likely(frame != stack->frames.items)) {
		state |= frame[-1].state & (FRAME_SELECTED | FRAME_IN_PROBE);
		if (unlikely(frame[-1].state & FRAME_IN_PROBE))
			state |= FRAME_HIDDEN;
	}
	if (!stack->context->by_function || new->site.function->selected)
		state |= FRAME_SELECTED;
	if (unlikely(new->site.function->role == ROLE_CONTEXT))
		state |= FRAME_SWITCHES;

	*frame = *new;
	frame->state = state;
	frame->start_ns = stack->time;
	frame->start_instructions = stack->public.instructions;
	if (is_to_be_shown(stack, frame))
		report_enter(stack, frame, 0);
}

void stack_push_again(struct call_stack *stack, const struct frame *frame)
{
	struct frame again = *frame;

	again.state &= ~(FRAME_SHOWN | FRAME_SELECTED | FRAME_INLINED_SELECTED);
	again.flags = (again.flags & ~DECODE_HAS_GAP) | DECODE_RESUMED;
	again.first_ns = frame->flags & DECODE_RESUMED ? frame->first_ns : frame->start_ns;
	again.resync = NULL;
	stack_push(stack, &again);
}

void stack_cut(struct call_stack *stack, size_t count, unsigned int flags)
{
	while (stack->frames.count > count) {
		struct frame *frame;

		if (unlikely(stack->frames.count == stack->own_frames))
			coroutine_end(stack);
		frame = &stack->frames.items[--stack->frames.count];
		if (unlikely(stack->inlined))
			inlined_pop(stack, flags);
		if (frame->state & FRAME_SHOWN)
			report_leave(stack, frame, flags);
		if (unlikely(frame->resync) && !frame->resync->used)
			frame->resync->complete = true;
	}
}

void stack_show_rest(struct call_stack *stack)
{
	const struct decode_coroutine *coroutine = stack->public.coroutine;

	if (stack->public.depth || !stack->visible)
		return;
	array_for_each(frame, &stack->frames) {
		bool own = frame - stack->frames.items < stack->own_frames;

		stack->public.coroutine = own ? NULL : coroutine;
		if (is_to_be_shown(stack, frame))
			report_enter(stack, frame, DECODE_INFERRED);
		if (stack->inlined)
			inlined_show(stack, frame - stack->frames.items);
	}
	stack->public.coroutine = coroutine;
}

void stack_hide(struct call_stack *stack, size_t index, unsigned int flags)
{
	if (stack->inlined)
		inlined_hide(stack, index, flags);
	if (stack->frames.items[index].state & FRAME_SHOWN)
		report_leave(stack, &stack->frames.items[index], flags);
}

void stack_set_visible(struct call_stack *stack, bool visible)
{
	if (stack->visible == visible)
		return;
	stack->visible = visible;
	if (visible && !stack->lost)
		stack_show_rest(stack);
	for (size_t i = stack->frames.count; !visible && stack->public.depth && i--; )
		stack_hide(stack, i, DECODE_UNFINISHED);
}

void stack_mark_gap(struct call_stack *stack)
{
	/* The frames below a marked one were there when it was marked. */
	for (size_t i = stack->frames.count; i--; ) {
		if (stack->inlined)
			inlined_mark_gap(stack, i);
		if (stack->frames.items[i].flags & DECODE_HAS_GAP)
			break;
		stack->frames.items[i].flags |= DECODE_HAS_GAP;
	}
}

size_t stack_search_floor(struct call_stack *stack)
{
	stack->search_credit += stack->public.instructions - stack->credited_instructions;
	stack->credited_instructions = stack->public.instructions;
	return stack->frames.count -
	       min((u64)stack->frames.count, stack->search_credit + FREE_SEARCH_STEPS);
}

void stack_search_failed(struct call_stack *stack, size_t floor)
{
	u64 steps = stack->frames.count - floor;

	if (steps > FREE_SEARCH_STEPS)
		stack->search_credit -= min(stack->search_credit, steps - FREE_SEARCH_STEPS);
}

void stack_clear(struct call_stack *stack, unsigned int flags)
{
	stack_cut(stack, 0, flags);
	stack->own_doubt = false;
	stack->in_doubt = false;
	coroutine_end(stack);
	inlined_free(stack);
	free(stack->frames.items);
	free(stack->transaction.items);
	free(stack->public.stack);
	stack->frames = (struct frame_list){};
	stack->transaction = (struct frame_list){};
	stack->public.stack = NULL;
	stack->shown_capacity = 0;
	stack->overflow_depth = 0;
	stack->lost = true;
}
