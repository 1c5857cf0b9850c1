// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The workers' side of folding, and their hot loop after the walker's. It must agree with
 * calls_follow() on all that it takes, and ends the fold at anything else.
 */
#include <stdint.h>

#include "stack/calls.h"
#include "stack/fold.h"

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define SITE_BITS	6	/* so that short inputs collide */
#define STEP_BITS	6
#else
#define SITE_BITS	14
#define STEP_BITS	13
#endif
#define STEP_WAYS	4
/* A fold that saves fewer events costs the reader more than they would. */
#define SAVED_MIN	4
/* In frames, with the hidden ones. */
#define LEVEL_MAX	(MAX_TAIL_CALLS - 2)
#define DEPTH_MAX	1024
#define LENGTH_MAX	((u64)UINT32_MAX)
#define SUMS_MAX	BIT(DECODE_SUM_BITS)
#define NODES_MAX	(UINT32_MAX / NODE_STEP)

/*
 * A node is one way to a frame from the start of a fold, and decides what each branch does
 * there. Its number goes on from fold to fold, so that older steps never match.
 */
enum {
	NODE_TAIL	= BIT(0),	/* in the level of the frame below */
	NODE_STUB	= BIT(1),	/* hidden, like the next; its sum is its caller's */
	NODE_THUNK	= BIT(2),
	NODE_BASE	= BIT(3),	/* the frame in which the fold began */
	NODE_HIDDEN	= NODE_STUB | NODE_THUNK,
	NODE_STEP	= BIT(9),	/* leaves room in a step's key for the kind of branch */
};

/* Copied as one word. */
struct node {
	u32 id, sum;
};

/* A frame, or an event that has changed a hidden one. */
struct open_frame {
	u64 return_to;
	struct node node;
	const struct flow_event *event;		/* that made it */
	u32 start_work;
	u32 hash;		/* of the branches that led here */
};

/* What a branch to @ip does at one node. A miss in their cache only makes a second node. */
struct step {
	u64 ip;
	struct node node;	/* of the frame that it pushes */
	u32 key;
	s8 frames;		/* 1 if it pushes one, or minus the number that it drops */
	/* A call is no ordinary one if it leads into this range around its return address. */
	u8 near_before, near_size;
	bool is_simple;		/* it pushes a frame, and has no such range */
};

struct cached_site {
	struct callee_site site;
	u64 sighted, jumped_to;		/* the last folds that have noted that */
};

struct fold_worker {
	struct call_folder *folder;
	const struct flow_folding *job;
	u64 next_change;
	/* How deep it seems to be in an unfolded call of a callee that is only_nested, or 0. */
	u32 nesting;

	/* The present fold. */
	u64 number;
	u64 limit;		/* no event of it is later */
	u32 last_node, depth;
	ARRAY_OF(struct decode_sum) sums;
	ARRAY_OF(u64) ancestors;	/* for each sum: a Bloom filter of the callees on its path */
	ARRAY_OF(struct fold_sighting) sightings;
	struct flow_words lengths;
	bool has_tail_calls, has_blind_jumps;
	bool at_outermost;	/* it has stopped at such a call, with @nesting 0 */
	struct open_frame frames[DEPTH_MAX + 1];

	struct step steps[BIT(STEP_BITS)];
	struct cached_site sites[BIT(SITE_BITS)];
};

struct fold_end {
	const struct flow_event *next;		/* after the last return */
	const struct flow_event *stop;		/* the first that was not followed */
	const struct open_frame *top;
	u32 work, calls;
};

static const struct callee *callee_of(const struct fold_worker *w, u32 sum)
{
	return container_of(w->sums.items[sum].function, struct callee, function);
}

/* NULL if there is no function. The result holds until the next call. */
static struct cached_site *find_site(struct fold_worker *w, const struct flow_event *event)
{
	u64 ip = event->to, time = event->time;
	s32 pid = is_kernel_address(ip) ? -1 : w->job->pid;
	struct cached_site *cached = &w->sites[(ip + pid) * 0x9e3779b97f4a7c15ULL >> (64 - SITE_BITS)];
	struct callee_site *site = &cached->site;

	if (unlikely(site->ip != ip || site->pid != pid || time < site->lifetime.since ||
		     time >= site->lifetime.until)) {
		*cached = (struct cached_site){ .site = { .ip = ip, .pid = pid } };
		callees_fill(&w->folder->callees, site, time);
	}
	if (unlikely(!site->callee))
		return NULL;
	w->limit = min(w->limit, site->lifetime.until - 1);
	return cached;
}

static void note_sighting(struct fold_worker *w, u64 *noted, struct callee *callee,
			  const struct flow_event *event)
{
	if (*noted != w->number)
		*array_push(&w->sightings) = (struct fold_sighting){ callee, event->to, event->time };
	*noted = w->number;
}

static u32 add_sum(struct fold_worker *w, u32 parent, const struct callee *callee)
{
	u64 bit = BIT_ULL((uintptr_t)callee * 0x9e3779b97f4a7c15ULL >> 58);
	u64 ancestors = w->ancestors.items[parent];
	u32 same = ancestors & bit ? parent : 0;

	while (same && callee_of(w, same) != callee)
		same = w->sums.items[same].parent;
	*array_push(&w->ancestors) = ancestors | bit;
	*array_push(&w->sums) = (struct decode_sum){
		.function = &callee->function, .parent = parent, .recursive = !!same,
	};
	return w->sums.count - 1;
}

/* Makes @step enter the function of @target from the sum @parent. */
static bool step_into(struct fold_worker *w, struct step *step, u32 parent,
		      struct cached_site *target, const struct flow_event *event)
{
	struct callee *callee = target->site.callee;

	w->at_outermost = callee->only_nested && !w->nesting;
	if (callee->kind > CALLEE_THUNK || w->at_outermost || w->sums.count == SUMS_MAX)
		return false;
	if (!__atomic_load_n(&callee->function, __ATOMIC_RELAXED))
		note_sighting(w, &target->sighted, callee, event);
	step->frames = 1;
	step->node.sum = callee->kind == CALLEE_PLAIN ? add_sum(w, parent, callee) : parent;
	step->node.id |= callee->kind == CALLEE_STUB ? NODE_STUB :
		      callee->kind == CALLEE_THUNK ? NODE_THUNK : 0;
	return true;
}

/* Near the call, only a symbol's entry rules out a retpoline and its like. */
static bool step_call(struct fold_worker *w, struct step *step, const struct open_frame *top,
		      struct cached_site *target, const struct flow_event *event)
{
	if (!target->site.is_entry) {
		step->near_before = INLINE_THUNK_SIZE;
		step->near_size = INLINE_THUNK_SIZE + LOCAL_CALL_REACH + 1;
	} else if (!target->site.has_symbol) {
		step->near_size = LOCAL_CALL_REACH;
	}
	return step_into(w, step, top->node.sum, target, event);
}

/* A jump from the function of frame @from, perhaps by way of the hidden ones up to @top. */
static bool step_jump(struct fold_worker *w, struct step *step, const struct open_frame *from,
		      const struct open_frame *top, struct cached_site *target,
		      const struct flow_event *event)
{
	const struct callee_site *site = &target->site;

	step->frames = from - top;
	if (!site->has_symbol) {
		/* Without a symbol it is no tail call. The reader rules out a longjmp. */
		note_sighting(w, &target->jumped_to, NULL, event);
		w->has_blind_jumps = true;
		return !(top->node.id & NODE_THUNK);
	}
	if (from->node.id & NODE_BASE || (from != top && site->callee->kind != CALLEE_PLAIN))
		return false;
	for (const struct open_frame *frame = from; ; frame--) {
		if (!(frame->node.id & NODE_HIDDEN) &&
		    callee_of(w, frame->node.sum)->base_name == site->callee->base_name)
			return frame == from;
		if (!(frame->node.id & NODE_TAIL))
			break;
	}
	if (!site->is_entry && (event->flags & FLOW_INDIRECT || top->node.id & NODE_THUNK))
		return false;
	if (!step_into(w, step, from->node.sum, target, event))
		return false;
	if (!(step->node.id & NODE_HIDDEN)) {
		w->sums.items[step->node.sum].tail_called = true;
		w->has_tail_calls = true;
	}
	return true;
}

static bool level_is_full(const struct open_frame *top)
{
	const struct open_frame *base = top;

	while (base->node.id & NODE_TAIL)
		base--;
	return top - base >= LEVEL_MAX;
}

/* Returns false if @event is no ordinary branch at @top. */
static bool make_step(struct fold_worker *w, struct step *step, const struct open_frame *top,
		      const struct flow_event *event)
{
	const struct open_frame *from = top;
	bool in_thunk = top->node.id & NODE_THUNK;
	struct cached_site *target;

	if (event->type > FLOW_JUMP || event->flags & FLOW_UNTRACED ||
	    (event->type == FLOW_RETURN && !in_thunk))
		return false;
	target = find_site(w, event);
	if (!target)
		return false;
	if (event->type == FLOW_CALL && !(top->node.id & NODE_HIDDEN))
		return step_call(w, step, top, target, event);
	if (target->site.callee->kind == CALLEE_RETURN_THUNK)
		return event->type == FLOW_JUMP;
	if (level_is_full(top))
		return false;

	step->node.id |= NODE_TAIL;
	if (event->type == FLOW_CALL) {
		step->frames = 1;
		step->node.sum = top->node.sum;
		step->node.id |= NODE_THUNK;
		return in_thunk;
	}
	while (from->node.id & NODE_HIDDEN && from->node.id & NODE_TAIL)
		from--;
	if (!(from->node.id & NODE_HIDDEN))
		return step_jump(w, step, from, top, target, event);
	/* The stub or thunk was called, and its target takes its place. */
	return target->site.callee->kind == CALLEE_PLAIN &&
	       step_into(w, step, top->node.sum, target, event);
}

/* For a step that is not in its own @slot. Returns NULL as make_step() fails. */
static __noinline const struct step *find_step(struct fold_worker *w, size_t slot, u32 key,
					       const struct open_frame *top,
					       const struct flow_event *event)
{
	struct step *step = &w->steps[slot], new = { .ip = event->to, .key = key };

	/* Replacing one of the same fold would cost all the nodes above it too. */
	for (int i = 1; i < STEP_WAYS && step->node.id > w->frames[0].node.id; i++) {
		step = &w->steps[slot ^ i];
		if (step->ip == new.ip && step->key == key)
			return step;
	}
	new.node.id = ++w->last_node * NODE_STEP;
	if (top == w->frames + DEPTH_MAX || !make_step(w, &new, top, event))
		return NULL;
	w->depth = max(w->depth, (u32)(top + 1 - w->frames));
	new.is_simple = new.frames > 0 && !new.near_size;
	*step = new;
	return step;
}

static __always_inline u64 *end_call(struct fold_worker *w, const struct open_frame *frame, u64 time,
				     u32 work, u64 *length_at, unsigned int kinds)
{
	struct decode_sum *sum = &w->sums.items[frame->node.sum];
	u64 length;

	time -= frame->event->time;
	work -= frame->start_work;
	sum->calls++;
	sum->time += time;
	sum->work += work;
	if (!(kinds & (DECODE_SUM_TIMES | DECODE_SUM_WORKS)))
		return length_at;
	length = kinds & DECODE_SUM_WORKS ? work : time;
	*length_at = length << DECODE_SUM_BITS | frame->node.sum;
	return length_at + !!length;
}

/*
 * Follows the events from @event on as far as it can. The slot of a step follows from the events
 * alone, so that the CPU need not wait for one step before it loads the next.
 */
static __always_inline void follow(struct fold_worker *w, const struct flow_event *event,
				   struct fold_end *result, unsigned int kinds)
{
	const struct flow_event *end = w->job->events + w->job->end;
	struct open_frame *top = w->frames;
	u64 *length_at = w->lengths.items;
	u32 work = 0, calls = 0;

	for (; event < end && likely(event->time <= w->limit); event++) {
		u64 to = event->to, return_to;
		const struct step *step;
		u32 kind, key, hash;

		if (event->type == FLOW_RETURN && likely(top->return_to == to)) {
			if (unlikely(top->node.id & (NODE_HIDDEN | NODE_BASE) ||
				     event->flags & FLOW_UNTRACED))
				break;
			work += event->instructions;
			if (kinds)
				length_at = end_call(w, top, event->time, work, length_at, kinds);
			while (unlikely(top--->node.id & NODE_TAIL))
				if (kinds && !(top->node.id & NODE_HIDDEN))
					length_at = end_call(w, top, event->time, work, length_at,
							     kinds);
			result->next = event + 1;
			continue;
		}

		kind = event->type << 4 | (event->flags & (FLOW_INDIRECT | FLOW_UNTRACED));
		hash = top->hash * 5 + ((u32)to + kind) * 0x9e3779b1U;
		key = top->node.id ^ kind;
		step = &w->steps[hash >> (32 - STEP_BITS)];
		if (unlikely(step->ip != to || step->key != key)) {
			step = find_step(w, hash >> (32 - STEP_BITS), key, top, event);
			if (!step)
				break;
		}
		return_to = event->from + event->size;
		if (!step->is_simple) {
			if (unlikely(to - return_to + step->near_before < step->near_size))
				break;
			if (step->frames <= 0) {
				work += event->instructions;
				top += step->frames;
				continue;
			}
		}
		work += event->instructions;
		calls += event->type == FLOW_CALL;
		top[1] = (struct open_frame){
			.return_to = step->node.id & NODE_TAIL ? top->return_to : return_to,
			.node = step->node, .event = event, .start_work = work, .hash = hash,
		};
		top++;
	}
	w->lengths.count = length_at - w->lengths.items;
	*result = (struct fold_end){ result->next, event, top, work, calls };
}

static __noinline void follow_kinds(struct fold_worker *w, const struct flow_event *first,
				    struct fold_end *result)
{
	unsigned int kinds = w->job->sum_kinds;

	if (kinds & DECODE_SUM_WORKS)
		follow(w, first, result, DECODE_SUM_WORKS);
	else if (kinds & DECODE_SUM_TIMES)
		follow(w, first, result, DECODE_SUM_TIMES);
	else if (kinds)
		follow(w, first, result, DECODE_SUM_PATHS);
	else
		follow(w, first, result, 0);
}

/* Takes back what came after the last return. */
static void trim(struct fold_worker *w, struct fold_end *end)
{
	for (const struct flow_event *event = end->next; event < end->stop; event++) {
		end->work -= event->instructions;
		end->calls -= event->type == FLOW_CALL;
	}
	while (end->top > w->frames && end->top->event >= end->next)
		end->top--;
	while (w->job->sum_kinds && w->sums.count > 1 && !w->sums.items[w->sums.count - 1].calls)
		w->sums.count--;
}

static void *add_words(struct flow_words *words, size_t bytes)
{
	size_t count = bytes / sizeof(u64);

	while (words->capacity <= words->count + count)
		words->items = array_grow(words->items, &words->capacity, sizeof(u64));
	words->count += count;
	return words->items + words->count - count;
}

#define add_array(words, array) do {					\
	size_t bytes = (array)->count * sizeof(*(array)->items);	\
									\
	if (bytes)							\
		memcpy(add_words(words, bytes), (array)->items, bytes);	\
} while (0)

static struct flow_event write_fold(struct fold_worker *w, const struct flow_event *first,
				    const struct fold_end *end)
{
	u32 open_count = end->top - w->frames;
	const struct flow_folding *job = w->job;
	struct flow_event event = {
		.type = FLOW_FOLD, .time = first->time, .value = job->folds->count,
		.instructions = end->work,
	};
	struct call_fold *fold = add_words(job->folds, sizeof(*fold) + open_count * sizeof(event));

	*fold = (struct call_fold){
		.public = {
			.start_time = first->time, .end_time = end->next[-1].time,
			.first = first - job->events, .count = end->next - first, .calls = end->calls,
		},
		.open_count = open_count, .sighting_count = w->sightings.count,
		.sum_count = w->sums.count, .length_count = w->lengths.count,
		.depth = w->depth, .sums = job->sums->count,
		.has_tail_calls = w->has_tail_calls, .has_blind_jumps = w->has_blind_jumps,
	};
	for (u32 i = 0; i < open_count; i++) {
		fold->opens[i] = *w->frames[i + 1].event;
		fold->opens[i].instructions = w->frames[i + 1].start_work;
	}
	add_array(job->folds, &w->sightings);
	if (job->sum_kinds) {
		add_array(job->sums, &w->sums);
		add_array(job->sums, &w->lengths);
	}
	return event;
}

static void begin_fold(struct fold_worker *w, u64 time, size_t events)
{
	if (time > w->next_change || !w->next_change)
		w->next_change = w->folder->next_change(w->folder->context, w->job->tid, time);
	w->limit = time + min(LENGTH_MAX, w->next_change - time);
	/* Each event makes one node at most. */
	if (w->last_node + 2 + events > NODES_MAX) {
		memset(w->steps, 0, sizeof(w->steps));
		w->last_node = 0;
	}
	w->frames[0].node.id = ++w->last_node * NODE_STEP | NODE_BASE;
	w->number++;
	w->depth = 0;
	w->has_blind_jumps = false;
	w->sums.count = 1;
	w->ancestors.count = 1;
	w->sightings.count = 0;
	w->has_tail_calls = false;
}

static void follow_nesting(struct fold_worker *w, const struct flow_event *event)
{
	if (w->nesting)
		w->nesting += (event->type == FLOW_CALL) - (event->type == FLOW_RETURN);
}

static size_t fold_events(void *state, const struct flow_folding *job, struct flow_event *out)
{
	const struct flow_event *event = job->events + job->first, *end = job->events + job->end;
	struct flow_event *first_out = out;
	struct fold_worker *w = state;

	w->job = job;
	w->next_change = 0;
	w->nesting = 0;
	w->lengths.count = 0;
	add_words(&w->lengths, (end - event + 1) * sizeof(u64));
	while (event < end) {
		struct fold_end fold = { .next = event, .stop = event, .top = w->frames };

		w->at_outermost = false;
		if (event->type == FLOW_CALL && job->instructions <= UINT32_MAX) {
			begin_fold(w, event->time, end - event);
			follow_kinds(w, event, &fold);
			trim(w, &fold);
		}
		if (fold.next - event >= fold.top - w->frames + SAVED_MIN) {
			*out++ = write_fold(w, event, &fold);
			event = fold.next;
			for (const struct open_frame *open = w->frames + 1; open <= fold.top; open++)
				follow_nesting(w, open->event);
		}
		/* With the event that has ended it, which the reader must see. */
		for (; event <= fold.stop && event < end; event++) {
			follow_nesting(w, event);
			*out++ = *event;
		}
		w->nesting += w->at_outermost;
	}
	return out - first_out;
}

static void *start_worker(const struct flow_folder *folder)
{
	struct fold_worker *w = xzalloc(sizeof(*w));

	w->folder = container_of(folder, struct call_folder, public);
	array_slot(&w->sums, 0);
	array_slot(&w->ancestors, 0);
	return w;
}

static void stop_worker(void *state)
{
	struct fold_worker *w = state;

	free(w->sums.items);
	free(w->ancestors.items);
	free(w->sightings.items);
	free(w->lengths.items);
	free(w);
}

void call_folder_init(struct call_folder *folder, struct images *images)
{
	folder->public = (struct flow_folder){ start_worker, stop_worker, fold_events };
	callees_init(&folder->callees, images);
}
