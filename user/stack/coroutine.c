// SPDX-License-Identifier: GPL-2.0-or-later
#include <string.h>

#include "stack/calls.h"
#include "stack/coroutine.h"
#include "stack/parked.h"
#include "stack/recover.h"

/* An unknown switch is noticed only once its wrappers have returned: at most this many. */
#define WRAPPER_FRAMES	8
/* The function that tells why a coroutine is parked lies this near to its top. */
#define REASON_FRAMES	5

static struct coroutine_pool *pool_of(struct call_stack *stack)
{
	struct u64_entry *entry = u64_map_insert(&stack->context->pools, (u32)stack->public.pid);

	if (!entry->ptr)
		entry->ptr = xzalloc(sizeof(struct coroutine_pool));
	return entry->ptr;
}

static struct coroutine *new_coroutine(struct stack_context *context, const struct runtime *runtime)
{
	struct coroutine *coroutine = xzalloc(sizeof(*coroutine));

	coroutine->runtime = runtime;
	if (!runtime)
		return coroutine;
	coroutine->public.name = runtime->coroutine_name;
	coroutine->public.id = context->free_ids.count ?
			       context->free_ids.items[--context->free_ids.count] : ++context->last_id;
	return coroutine;
}

static void free_coroutine(struct stack_context *context, struct coroutine *coroutine, u64 time)
{
	if (coroutine->runtime) {
		if (context->coroutine_ended)
			context->coroutine_ended(context, &coroutine->public, time);
		*array_push(&context->free_ids) = coroutine->public.id;
	}
	free(coroutine->frames.items);
	free(coroutine);
}

/* Whether it may have run unseen since it was parked. */
static bool was_unwatched(const struct stack_context *context, const struct coroutine_pool *pool,
			  const struct coroutine *coroutine)
{
	return coroutine->losses != pool->losses || coroutine->public.parked_ns < context->blind_ns;
}

/* For one that is not where the pool has it, so nothing is known of its time there. */
static void drop_parked(struct call_stack *stack, struct coroutine *coroutine)
{
	pool_remove(pool_of(stack), coroutine);
	free_coroutine(stack->context, coroutine, coroutine->public.parked_ns);
}

static void set_running(struct call_stack *stack, struct coroutine *coroutine)
{
	stack->coroutine = coroutine;
	stack->own_frames = coroutine ? stack->frames.count : 0;
	stack->public.coroutine = coroutine && coroutine->runtime ? &coroutine->public : NULL;
	stack->in_doubt = coroutine ? coroutine_has_doubt(coroutine) : stack->own_doubt;
	if (stack->public.coroutine && stack->context->coroutine_runs)
		stack->context->coroutine_runs(stack);
}

void coroutine_end(struct call_stack *stack)
{
	struct coroutine *coroutine = stack->coroutine;

	if (!coroutine)
		return;
	set_running(stack, NULL);
	free_coroutine(stack->context, coroutine, stack->time);
}

void coroutine_adopt(struct call_stack *stack, const struct runtime *runtime)
{
	set_running(stack, new_coroutine(stack->context, runtime));
}

static const char *reason_of(const struct call_stack *stack)
{
	size_t count = stack->frames.count;

	for (size_t i = count; i-- > stack->own_frames && count - i <= REASON_FRAMES; ) {
		const struct name_rule *rule = stack->frames.items[i].site.function->rule;

		if (rule && rule->reason)
			return rule->reason;
	}
	return NULL;
}

/* A frame that was open in this thread when the module saw a call of its function begin. */
static void find_timed_call(struct call_stack *stack, struct coroutine *coroutine)
{
	array_for_each(call, &stack->context->timed_calls) {
		struct code_site site;

		if (call->begin_tid != stack->public.tid || stack->time < call->start_ns ||
		    stack->time > call->end_ns)
			continue;
		site = stack_locate_call(stack, call->ip);
		for (size_t i = coroutine->frames.count; i--; ) {
			const struct frame *frame = &coroutine->frames.items[i];

			if (frame->start_ns > call->start_ns || !same_function(frame->site, site))
				continue;
			coroutine->call = call;
			coroutine->call_index = i;
			coroutine->public.timed_ns = call->start_ns;
			return;
		}
	}
}

static void add_to_pool(struct call_stack *stack, struct coroutine *coroutine)
{
	struct coroutine_pool *pool = pool_of(stack);

	while (pool->parked.count && (pool->parked.count == MAX_PARKED ||
				      pool->frames + coroutine->frames.count > MAX_PARKED_FRAMES)) {
		drop_parked(stack, pool->parked.items[0]);
		pool->complete = false;
	}
	pool_add(pool, coroutine);
}

/* Takes the running coroutine off the stack. Its frames from index @count on end. */
static void park(struct call_stack *stack, size_t count, u64 ip)
{
	struct coroutine *coroutine = stack->coroutine;
	size_t base = stack->own_frames;

	if (count <= base) {
		stack_cut(stack, base, 0);
		coroutine_end(stack);
		return;
	}
	coroutine->public.reason = reason_of(stack);
	coroutine->public.parked_ns = stack->time;
	coroutine->public.flags = 0;
	coroutine->resume_at = ip;
	coroutine->thread = stack->key;
	coroutine->frames.count = 0;
	for (size_t i = base; i < count; i++)
		*array_push(&coroutine->frames) = stack->frames.items[i];
	coroutine->doubtful = min(coroutine->doubtful, count - base);
	if (coroutine->call && stack->time > coroutine->call->end_ns)
		coroutine->call = NULL;
	if (!coroutine->call)
		find_timed_call(stack, coroutine);

	stack_cut(stack, count, 0);
	stack_cut(stack, base, DECODE_SUSPENDED);
	set_running(stack, NULL);
	add_to_pool(stack, coroutine);
}

/* The lookahead follows each stack only from one switch to the next. */
static void end_stretch(struct call_stack *stack, const struct runtime *scheduler)
{
	array_for_each(frame, &stack->frames) {
		if (frame->resync && !frame->resync->used) {
			frame->resync->switch_ns = stack->time;
			frame->resync->runtime = scheduler;
		}
	}
	stack_cut(stack, 0, 0);
	coroutine_end(stack);
}

void coroutine_park(struct call_stack *stack, const struct runtime *runtime, size_t count, u64 ip)
{
	if (stack->context->is_lookahead) {
		end_stretch(stack, runtime);
	} else if (stack->coroutine && stack->coroutine->runtime == runtime) {
		park(stack, count, ip);
	} else {
		/* Its frames were taken for the thread's own, so they cannot go on elsewhere. */
		stack_cut(stack, 0, DECODE_UNFINISHED);
		coroutine_end(stack);
		pool_of(stack)->complete = false;
	}
}

void coroutine_exit(struct call_stack *stack, const struct runtime *runtime)
{
	end_stretch(stack, runtime);
}

static void enter_first(struct call_stack *stack, struct code_site site, unsigned int flags)
{
	stack_push(stack, &(struct frame){
		.site = site, .state = FRAME_COROUTINE | FRAME_NO_CALLER, .flags = flags,
	});
}

/* Enters the first @count frames of @coroutine, which is in no pool. */
static void enter_parked(struct call_stack *stack, struct coroutine *coroutine, size_t count)
{
	coroutine->public.resumed_ns = max(stack->time, coroutine->public.parked_ns);
	set_running(stack, coroutine);
	for (size_t i = 0; i < count && stack->frames.count < DECODE_MAX_DEPTH; i++) {
		struct frame *frame = &coroutine->frames.items[i];

		frame->flags |= coroutine->public.flags & DECODE_AMBIGUOUS;
		stack_push_again(stack, frame);
		stack_top(stack)->flags |= (frame->flags | coroutine->public.flags) & DECODE_HAS_GAP;
	}
}

static void run_fresh(struct call_stack *stack, const struct runtime *runtime, bool doubt)
{
	struct coroutine *coroutine = new_coroutine(stack->context, runtime);

	coroutine->key = stack->keys.to;
	coroutine->doubtful = doubt;
	set_running(stack, coroutine);
}

static bool sees_all(struct call_stack *stack, const struct runtime *runtime)
{
	return pool_of(stack)->complete && !stack->context->blind_ns &&
	       !(runtime->uses_threads && stack->context->lacks_threads);
}

static void leave_running(struct call_stack *stack, const struct coroutine_switch *how)
{
	size_t level = stack_level(stack, stack->frames.count - 1);

	if (how->from_scheduler) {
		stack_cut(stack, 0, 0);
		coroutine_end(stack);
	} else if (!stack->coroutine) {
		stack->own_key = stack->keys.from;
	} else {
		stack->coroutine->key = stack->keys.from;
		park(stack, how->ends ? 0 : level, stack->frames.items[level].return_to);
	}
}

static void resume_own(struct call_stack *stack, const struct coroutine *own)
{
	stack_cut(stack, own->frames.count, 0);
	if (!(own->public.flags & DECODE_AMBIGUOUS))
		return;
	/* The frames below a marked one were there when it was marked. */
	for (size_t i = stack->frames.count; i-- && !(own->frames.items[i].flags & DECODE_AMBIGUOUS); )
		stack->frames.items[i].flags |= DECODE_AMBIGUOUS;
}

static void resume(struct call_stack *stack, const struct coroutine_switch *how,
		   const struct resumption *what, struct choice choice)
{
	struct coroutine *coroutine = choice.coroutine;
	struct coroutine_pool *pool = pool_of(stack);
	u64 resume_at = coroutine->resume_at;

	if (coroutine != what->own)
		pool_remove(pool, coroutine);
	leave_running(stack, how);
	if (!choice.proven && !sees_all(stack, how->runtime))
		coroutine->public.flags |= DECODE_AMBIGUOUS;
	if (coroutine->public.flags & DECODE_AMBIGUOUS)
		stack->context->ambiguous_switches++;
	if (coroutine == what->own) {
		resume_own(stack, coroutine);
	} else {
		if (was_unwatched(stack->context, pool, coroutine))
			coroutine->public.flags |= DECODE_HAS_GAP;
		if (what->key || coroutine->public.flags & DECODE_AMBIGUOUS)
			coroutine->key = what->key;
		coroutine->doubtful = min(coroutine->doubtful, coroutine->fit.reach);
		enter_parked(stack, coroutine, coroutine->frames.count);
	}
	if (how->on_top)
		stack_push(stack, &(struct frame){
			.site = stack_locate_call(stack, how->ip), .return_to = resume_at,
		});
}

/* The thread's own stack, as if it were parked. It shares the frames. */
static struct coroutine own_stack(const struct call_stack *stack)
{
	size_t level = stack_level(stack, stack->own_frames - 1);

	return (struct coroutine){
		.frames = { stack->frames.items, level },
		.resume_at = stack->frames.items[level].return_to,
		.key = stack->own_key,
		.thread = stack->key,
	};
}

static void switch_ahead(struct call_stack *stack, const struct coroutine_switch *how)
{
	end_stretch(stack, NULL);
	stack_push(stack, &(struct frame){
		.site = stack_locate(stack, how->ip),
		.state = FRAME_NO_CALLER,
		.resync = how->starts ? NULL : lookahead_add_resync(stack, how->ip),
	});
}

/* Whether the switch is back to the stack that made it, or has failed. */
static bool stays(struct call_stack *stack, const struct coroutine_switch *how, struct choice choice)
{
	const struct switch_keys *keys = &stack->keys;

	if (how->from_scheduler || stack_top(stack)->return_to != how->ip)
		return false;
	return keys->to ? keys->to == keys->from : !choice.coroutine && sees_all(stack, how->runtime);
}

/* Whether the flow rules out the frames that are kept of the chosen one, or a gap may have. */
static bool is_stale(const struct resumption *what, struct choice choice)
{
	const struct coroutine *coroutine = choice.coroutine;

	if (coroutine->fit.kind != FIT_EXACT)
		return true;
	/* Its key says which it is, but not which calls it is in by now. */
	return choice.proven && coroutine != what->own && !coroutine->call &&
	       was_unwatched(what->stack->context, pool_of(what->stack), coroutine);
}

static void switch_to_new(struct call_stack *stack, const struct coroutine_switch *how)
{
	struct coroutine *ended = pool_find_key(pool_of(stack), how->runtime, stack->keys.to);

	if (ended)
		drop_parked(stack, ended);
	leave_running(stack, how);
	run_fresh(stack, how->runtime, false);
	enter_first(stack, stack_locate(stack, how->ip), 0);
}

/* To one that is in no pool. All that is known of it is where it returns to. */
static void switch_to_unknown(struct call_stack *stack, const struct coroutine_switch *how,
			      const struct resumption *what, struct choice choice)
{
	/* A guess has turned out wrong, so it is one of the other candidates of that time. */
	bool mistaken = choice.coroutine && !choice.proven;

	if (choice.coroutine && choice.coroutine != what->own)
		drop_parked(stack, choice.coroutine);
	pool_of(stack)->complete &= mistaken;
	stack->context->ambiguous_switches += mistaken;
	leave_running(stack, how);
	run_fresh(stack, how->runtime, mistaken);
	recover_callers(stack, how->ip, what->resync);
	if (stack->frames.count > stack->own_frames)
		stack->frames.items[stack->own_frames].state |= FRAME_COROUTINE;
}

static void switch_to_parked(struct call_stack *stack, const struct coroutine_switch *how)
{
	struct resumption what = {
		.stack = stack,
		.runtime = how->runtime,
		.ip = how->on_top ? 0 : how->ip,
		.resync = lookahead_find(stack, how->ip),
		.key = stack->keys.to,
	};
	struct choice choice;
	struct coroutine own;

	if (stack->own_frames && !how->from_scheduler) {
		own = own_stack(stack);
		what.own = &own;
	}
	choice = pool_choose(pool_of(stack), &what);
	stack->own_doubt |= what.own && coroutine_has_doubt(&own);
	if (stays(stack, how, choice))
		calls_return_to(stack, how->ip);
	else if (!choice.coroutine || is_stale(&what, choice))
		switch_to_unknown(stack, how, &what, choice);
	else
		resume(stack, how, &what, choice);
}

void coroutine_switch(struct call_stack *stack, const struct coroutine_switch *how)
{
	if (stack->context->is_lookahead) {
		switch_ahead(stack, how);
		return;
	}
	pool_of(stack)->has_switched = true;
	stack->context->has_switched = true;
	if (how->starts)
		switch_to_new(stack, how);
	else
		switch_to_parked(stack, how);
}

void coroutine_start(struct call_stack *stack, struct code_site site, u64 ip)
{
	if (stack->coroutine)
		park(stack, stack->frames.count, 0);
	set_running(stack, new_coroutine(stack->context, NULL));
	enter_first(stack, site, site_is_entry(site, ip) ? 0 : DECODE_INFERRED);
}

/* How many of the first @count @frames remain after a return to @ip; -1 if none goes there. */
static ssize_t frames_after_return(const struct frame *frames, size_t count, u64 ip)
{
	for (size_t i = count; i-- && count - i <= WRAPPER_FRAMES; )
		if (frames[i].return_to == ip && !(frames[i].flags & DECODE_TAIL_CALL))
			return i;
	return -1;
}

bool coroutine_resume(struct call_stack *stack, u64 ip)
{
	struct coroutine_pool *pool = u64_map_get(&stack->context->pools, (u32)stack->public.pid);
	ssize_t keep = frames_after_return(stack->frames.items, stack->own_frames, ip);
	struct coroutine *oldest = NULL;

	if (keep >= 0) {
		park(stack, stack->frames.count, 0);
		stack_cut(stack, keep, 0);
		return true;
	}
	for (size_t n = 0; pool && n < pool->parked.count; n++) {
		struct coroutine *each = pool->parked.items[n];

		if (each->resume_at || each->thread != stack->key ||
		    frames_after_return(each->frames.items, each->frames.count, ip) <= 0)
			continue;
		if (oldest) {
			oldest->public.flags |= DECODE_AMBIGUOUS;
			each->public.flags |= DECODE_AMBIGUOUS;
		}
		oldest = oldest ?: each;
	}
	if (!oldest)
		return false;
	pool_remove(pool, oldest);
	if (stack->coroutine)
		park(stack, stack->frames.count, 0);
	enter_parked(stack, oldest,
		     frames_after_return(oldest->frames.items, oldest->frames.count, ip));
	return true;
}

void coroutines_note_start(struct call_stack *stack)
{
	struct coroutine_pool *pool = pool_of(stack);

	pool->complete |= !pool->has_switched;
}

void coroutines_note_loss(struct call_stack *stack)
{
	struct coroutine_pool *pool = u64_map_get(&stack->context->pools, (u32)stack->public.pid);

	if (stack->coroutine)
		stack->coroutine->key = 0;
	if (!pool)
		return;
	pool->losses++;
	pool->complete = false;
}

static void end_pool(struct stack_context *context, struct coroutine_pool *pool, u64 time)
{
	if (!pool)
		return;
	array_for_each(each, &pool->parked) {
		if (was_unwatched(context, pool, *each))
			(*each)->public.flags |= DECODE_HAS_GAP;
		free_coroutine(context, *each, time);
	}
	free(pool->parked.items);
	free(pool);
}

void coroutines_end_process(struct stack_context *context, s32 pid, u64 time)
{
	struct u64_entry *entry = u64_map_find(&context->pools, (u32)pid);

	if (!entry)
		return;
	end_pool(context, entry->ptr, time);
	entry->ptr = NULL;
}

void coroutines_end_all(struct stack_context *context, u64 time)
{
	u64_map_for_each(entry, &context->pools)
		end_pool(context, entry->ptr, time);
	u64_map_free(&context->pools);
	free(context->free_ids.items);
	memset(&context->free_ids, 0, sizeof(context->free_ids));
}
