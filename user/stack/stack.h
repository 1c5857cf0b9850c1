/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A thread's call stack. @frames holds every frame that is known; public.stack holds only
 * those that have been reported through the enter() callback.
 *
 * A "level" is a frame with the tail calls on top of it. They all have the same return
 * address, and end together.
 */
#ifndef PTDEV_STACK_STACK_H
#define PTDEV_STACK_STACK_H

#include "stack/function.h"

struct call_stack;

enum frame_state {
	FRAME_SHOWN	= BIT(0),	/* reported through enter() */
	FRAME_SELECTED	= BIT(1),	/* within a selected function, or there is no selection */
	FRAME_IN_PROBE	= BIT(2),	/* a probe's frame, or one inside it */
	FRAME_HIDDEN	= BIT(3),	/* never reported */
	FRAME_TRAMPOLINE	= BIT(4),	/* the target of its next jump replaces it */
	FRAME_NO_CALLER	= BIT(5),	/* its call was not seen */
	FRAME_VIA_STUB	= BIT(6),	/* a stub that another stub jumped to */
	FRAME_RETURNED	= BIT(7),	/* a signal handler that has returned, before sigreturn */
	FRAME_COROUTINE	= BIT(8),	/* the outermost frame of a coroutine */
	FRAME_RETPROBE	= BIT(9),	/* a return probe, between a return and its target */
	FRAME_USER_RETPROBE = BIT(10),	/* the same, in user space */
	FRAME_LOCAL_CALL = BIT(11),	/* its last call entered no function */
	FRAME_INLINED_SELECTED = BIT(12),	/* selected only while in an inlined function */
	FRAME_SIDE_ENTRY = BIT(13),	/* it was entered, but not at its function's start */
	FRAME_REPLACED	= BIT(14),	/* in the place of a function that jumped to it */
	FRAME_UNDECIDED	= BIT(15),	/* hidden until a handler tells the kind of a FRED event */
	FRAME_SWITCHES	= BIT(16),	/* ROLE_CONTEXT: it may return on another stack */
	FRAME_AFTER_PROBE = BIT(17),	/* a signal handler that began as a uprobe's trap ended */
};

struct frame {
	struct code_site site;
	u64 return_to;		/* 0 if unknown */
	u64 call_site;
	u64 start_ns, start_instructions;
	u64 first_ns;		/* as in struct decode_frame */
	u64 setjmp_to;		/* where its last call of setjmp returned */
	struct resync_point *resync;	/* lookahead only: where to record its caller */
	u32 state;		/* enum frame_state */
	u16 flags;		/* enum decode_frame_flags */
	u8 kind;		/* enum decode_frame_kind */
};

struct frame_list {
	struct frame *items;
	size_t count, capacity;
};

/* In stack_context.probed, for a function whose return instructions have probes too. */
#define PROBED_RETURNS	1

/* A call in user code, as the module has timed it. */
struct timed_call {
	u64 ip;			/* of its function */
	u64 start_ns, end_ns;
	s32 begin_tid, end_tid;
	bool open;		/* it had not returned at @end_ns */
};

/* What the probe at a switch has recorded of the two stacks. Each is 0 if unknown. */
struct switch_keys {
	u64 from, to;
};

/* What all stacks of one pass over a capture share. The caller fills it in. */
struct stack_context {
	/* Both or neither. @frame is the top of stack->public.stack. */
	void (*enter)(struct call_stack *stack, struct decode_frame *frame);
	void (*leave)(struct call_stack *stack, struct decode_frame *frame);
	struct functions *functions;
	struct lookahead *lookahead;
	const struct u64_map *probed;	/* addresses that are known to have a probe */
	u64 position;		/* instructions of all threads so far; the caller advances it */
	u64 too_deep;		/* result: calls beyond DECODE_MAX_DEPTH */
	bool is_lookahead;	/* this pass is the lookahead's own */
	bool prompt;		/* limit the lookahead, for early output */
	bool by_function;	/* report only frames within a selected function */
	bool inlined;		/* report inlined functions as frames */
	bool only_expanded;	/* with that: only those within stack_function.expanded */
	bool lacks_ranges;	/* likewise: the present batch has no instructions to step */
	bool has_probes, show_probes;

	/* For coroutines. Each callback may be NULL. */
	void (*coroutine_runs)(struct call_stack *stack);
	void (*coroutine_ended)(struct stack_context *context,
				const struct decode_coroutine *coroutine, u64 time);
	/* For the switch that the top frame is about to make. */
	struct switch_keys (*identify)(struct call_stack *stack);
	ARRAY_OF(struct timed_call) timed_calls;
	u64 blind_ns;		/* until then, some ring lacks its trace */
	bool lacks_threads;	/* some threads of a traced process may not be traced */
	u64 ambiguous_switches;	/* result, like the next */
	bool has_switched;
	struct u64_map pools;	/* private, like the rest: a pid to its struct coroutine_pool */
	ARRAY_OF(u32) free_ids;
	u32 last_id;
};

/* Starts zeroed, with @lost set. The caller sets @context and @key, and advances the times. */
struct call_stack {
	struct decode_thread public;
	struct stack_context *context;
	u64 key;		/* identifies the thread in every pass */
	u64 time;
	u64 prev_time;		/* of the event before this one */

	struct frame_list frames;
	size_t shown_capacity;	/* of public.stack */
	u64 overflow_depth;	/* open calls that have no frame: the stack is full */
	u64 search_credit;	/* how many frames it may look at: see stack_search_floor() */
	u64 credited_instructions;
	struct coroutine *coroutine;	/* the running one, or NULL */
	size_t own_frames;	/* below that; else 0 */
	u64 own_key;		/* as coroutine.key, of those frames */
	struct switch_keys keys;	/* of the switch that is under way */
	bool in_doubt;		/* the callers of what runs now are a guess */
	bool own_doubt;		/* its own stack may have been taken for a coroutine's */
	struct inlined_stack *inlined;	/* with stack_context.inlined, once it has a frame */
	struct frame_list transaction;	/* the top of the stack when a transaction began */
	size_t transaction_base;	/* how many frames lay below those */
	u64 exec_time;		/* of an exec that the stack has not yet followed, or 0 */
	u64 fresh_call;		/* the flow resumes in a new call of the function there, or 0 */
	u64 stepped_ip;		/* where the instruction belongs that a uprobe steps, or 0 */

	bool lost;		/* the stack is unknown, or from before a gap */
	bool stopped;		/* tracing was disabled in the middle of a function */
	bool switched;		/* it stopped only because the thread left its CPU */
	bool left_trace;	/* the last branch led out of the traced code */
	bool stepping;		/* a probe runs one instruction out of line */
	bool visible;		/* frames are reported: see stack_set_visible() */
};

static inline struct code_site stack_locate(struct call_stack *stack, u64 ip)
{
	return functions_locate(stack->context->functions, stack->public.pid, ip, stack->time,
				false);
}

static inline struct code_site stack_locate_call(struct call_stack *stack, u64 ip)
{
	return functions_locate(stack->context->functions, stack->public.pid, ip, stack->time,
				true);
}

static inline struct code_site stack_placeholder(struct call_stack *stack, enum placeholder which)
{
	return (struct code_site){ .function = stack->context->functions->placeholders[which] };
}

/* These two are inline because they run for every call. */
static inline void report_enter(struct call_stack *stack, struct frame *frame, unsigned int flags)
{
	struct decode_thread *public = &stack->public;
	struct decode_frame *shown;

	if (unlikely(public->depth == stack->shown_capacity))
		public->stack = array_grow(public->stack, &stack->shown_capacity, sizeof(*shown));
	shown = &public->stack[public->depth++];
	shown->function = &frame->site.function->public;
	shown->call_site = frame->call_site;
	shown->start_ns = stack->time;
	shown->first_ns = frame->first_ns;
	shown->coroutine = public->coroutine;
	shown->start_instructions = public->instructions;
	shown->kind = frame->kind;
	shown->flags = (frame->flags & ~DECODE_HAS_GAP) | flags;
	/* An inferred call may have been open at the switch that is in doubt. */
	if (unlikely(stack->in_doubt))
		shown->flags |= shown->flags & DECODE_INFERRED ? DECODE_AMBIGUOUS :
								 DECODE_AMBIGUOUS_CALLERS;
	shown->value = 0;
	frame->state |= FRAME_SHOWN;
	stack->context->enter(stack, shown);
}

static inline void report_leave(struct call_stack *stack, struct frame *frame, unsigned int flags)
{
	struct decode_frame *shown = &stack->public.stack[stack->public.depth - 1];

	shown->flags |= flags | (frame->flags & (DECODE_HAS_GAP | DECODE_AMBIGUOUS));
	frame->state &= ~FRAME_SHOWN;
	stack->context->leave(stack, shown);
	stack->public.depth--;
}

static inline struct frame *stack_top(struct call_stack *stack)
{
	return stack->frames.count ? &stack->frames.items[stack->frames.count - 1] : NULL;
}

/* The index of the frame that begins the level of frame @index. */
static inline size_t stack_level(const struct call_stack *stack, size_t index)
{
	while (index && stack->frames.items[index].flags & DECODE_TAIL_CALL)
		index--;
	return index;
}

static inline bool same_function(struct code_site a, struct code_site b)
{
	return a.function->base_name == b.function->base_name;
}

/* Enters @frame now. Sets its start, and the state that it inherits from its caller. */
void stack_push(struct call_stack *stack, const struct frame *frame);
/* Enters a frame that was taken off the stack before, as DECODE_RESUMED. */
void stack_push_again(struct call_stack *stack, const struct frame *frame);
/* Leaves frames, with the extra @flags, until @count remain. */
void stack_cut(struct call_stack *stack, size_t count, unsigned int flags);

/* Reports frame @index as left, though it stays on the stack. Those above it must be hidden. */
void stack_hide(struct call_stack *stack, size_t index, unsigned int flags);
/* Reports all frames as entered or left, as the thread enters or leaves the selection. */
void stack_set_visible(struct call_stack *stack, bool visible);
/* Reports the frames that were held back while the stack was lost. */
void stack_show_rest(struct call_stack *stack);
/* Notes in every frame that trace was lost. */
void stack_mark_gap(struct call_stack *stack);

/*
 * The lowest index that a search from the top may reach. Each instruction adds one step of
 * credit and stack_search_failed() subtracts the steps beyond the free ones, so that failed
 * searches in a very deep stack cannot make the work quadratic.
 */
#define FREE_SEARCH_STEPS	128ULL

size_t stack_search_floor(struct call_stack *stack);
void stack_search_failed(struct call_stack *stack, size_t floor);

/* Leaves all frames and frees their memory. */
void stack_clear(struct call_stack *stack, unsigned int flags);

#endif
