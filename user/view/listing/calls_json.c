// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Calls as JSON, in order of entry, each with its duration.
 *
 * A call is queued until it and all earlier calls have returned. A few calls, such as main,
 * stay open for longer than the queue can hold, so a first pass that prints nothing finds
 * their durations. A trace without timestamps needs neither the queue nor that pass.
 */
#include "base/sort.h"
#include "capture/values.h"
#include "view/listing/listing.h"

#define QUEUE_SIZE	(1U << 17)
#define UNLISTED	(~0ULL)

struct queued_call {
	const struct decode_function *function;
	u64 start_ns, duration_ns;
	const struct decode_thread *thread;
	const char *source;
	u64 first_ns, parked_ns;	/* with @later_part, like @reason */
	const char *reason;
	u32 coroutine;		/* or 0 */
	u32 depth;
	s32 idle_cpu;		/* tells idle threads apart, which all have tid 0; else -1 */
	u16 flags;
	u8 kind;
	bool ended, later_part;
};

/* What the first pass learned about a call: its duration, or its trigger. */
struct call_note {
	u64 number;
	u64 duration_ns;
	const char *trigger;
	const struct kept_values *values;
	u16 flags;
};

struct call_notes {
	struct call_note *items;
	size_t count, capacity;
	size_t next;
};

struct listed_thread {
	u32 depth;		/* of the calls that are listed */
	u64 last_ended;
};

struct call_list {
	struct listing *listing;
	ARRAY_OF(struct listed_thread) threads;
	struct call_notes long_calls, triggers;
	/* Calls are numbered as they begin. Those from @head to @tail are in the queue. */
	u64 head, tail;
	u64 first_slot;		/* the number of the call in slot 0, modulo the size */
	struct queued_call *queue;
};

/* Placeholder frames for untraced code and for probes are not calls of the program. */
static bool is_listed(const struct decode_frame *frame)
{
	return !(frame->flags & DECODE_UNTRACED) &&
	       (frame->kind != DECODE_FRAME_PROBE || *frame->function->object);
}

static inline struct listed_thread *listed_thread(struct call_list *list,
						  const struct decode_thread *thread)
{
	while (unlikely(list->threads.count <= thread->id))
		*array_push(&list->threads) = (struct listed_thread){ .last_ended = UNLISTED };
	return &list->threads.items[thread->id];
}

/* The open call of the timed function that began nearest to when the module saw it begin. */
static u64 find_timed_call(struct call_list *list, const struct decode_event *event)
{
	const struct decode_trigger *trigger = event->trigger;
	const struct decode_function *function = decode_trigger_function(list->listing->decoder,
									 trigger);
	u64 start = trigger->time_ns - trigger->duration_ns, number = UNLISTED, nearest = ~0ULL;

	for (u32 i = 0; function && i < event->thread->depth; i++) {
		const struct decode_frame *frame = &event->thread->stack[i];
		u64 distance = max(frame->start_ns, start) - min(frame->start_ns, start);

		if (decode_function_same(frame->function, function) && distance < nearest) {
			nearest = distance;
			number = frame->value;
		}
	}
	return number;
}

/* Whether the thread is in a probe within the function that @event's trigger timed. */
static bool is_about_to_return(struct call_list *list, const struct decode_event *event)
{
	const struct decode_function *function = decode_trigger_function(list->listing->decoder,
									 event->trigger);
	const struct decode_frame *stack = event->thread->stack;
	u32 depth = event->thread->depth;

	while (depth && stack[depth - 1].function->kernel)
		depth--;
	if (!function || depth == event->thread->depth)
		return false;
	while (depth--) {
		if (decode_function_same(stack[depth].function, function))
			return true;
		if (!(stack[depth].flags & DECODE_TAIL_CALL) && !stack[depth].function->inlined)
			break;
	}
	return false;
}

/* A trigger belongs to the call that it timed, or else to the call it fired in. */
static void prescan_trigger(struct call_list *list, const struct decode_event *event)
{
	const struct decode_trigger *trigger = event->trigger;
	const struct decode_thread *thread = event->thread;
	bool timed = trigger->duration_ns && !trigger->span;
	u64 number = UNLISTED;

	if (!thread)
		return;
	for (u32 i = thread->depth; !timed && i-- && number == UNLISTED; )
		number = thread->stack[i].value;
	if (timed && (trigger->open || is_about_to_return(list, event)))
		number = find_timed_call(list, event);
	else if (number == UNLISTED)
		number = listed_thread(list, thread)->last_ended;
	if (number != UNLISTED)
		*array_push(&list->triggers) = (struct call_note){
			.number = number,
			.trigger = trigger->text,
			.values = trigger->values,
		};
}

static int prescan(const struct decode_event *event, void *context)
{
	struct decode_frame *frame = event->frame;
	struct call_list *list = context;

	if (event->type == DECODE_ENTER) {
		frame->value = is_listed(frame) ? list->tail++ : UNLISTED;
	} else if (unlikely(event->type == DECODE_TRIGGER)) {
		prescan_trigger(list, event);
	} else if (frame->value != UNLISTED) {
		listed_thread(list, event->thread)->last_ended = frame->value;
		if (unlikely(list->tail - frame->value >= QUEUE_SIZE))
			*array_push(&list->long_calls) = (struct call_note){
				.number = frame->value,
				.duration_ns = event->time_ns - frame->start_ns,
				.flags = frame->flags,
			};
	}
	return 0;
}

static int compare_notes(const void *a, const void *b)
{
	const struct call_note *first = a, *second = b;

	return order_of(first->number, second->number);
}

/* @number must increase from one lookup to the next. */
static inline const struct call_note *take_note(struct call_notes *all, u64 number)
{
	const struct call_note *found = NULL;

	while (all->next < all->count && unlikely(all->items[all->next].number <= number))
		found = &all->items[all->next++];
	return found;
}

#define put_literal(to, text)	((char *)mempcpy(to, text, sizeof(text) - 1))

static void write_extras(struct writer *out, const struct queued_call *call,
			 const struct call_note *mark)
{
	static const struct {
		unsigned int flag;
		const char *member;
	} members[] = {
		{ DECODE_INFERRED, ",\"inferred\":true" },
		{ DECODE_RESUMED, ",\"resumed\":true" },
		{ DECODE_TAIL_CALL, ",\"tail_call\":true" },
		{ DECODE_UNFINISHED, ",\"unfinished\":true" },
		{ DECODE_UNWOUND, ",\"unwound\":true" },
		{ DECODE_SUSPENDED, ",\"suspended\":true" },
		{ DECODE_HAS_GAP, ",\"gap\":true" },
		{ DECODE_ANY_AMBIGUITY, ",\"ambiguous\":true" },
	};

	if (call->idle_cpu >= 0) {
		writer_str(out, ",\"cpu\":");
		writer_u64(out, call->idle_cpu);
	}
	if (call->kind) {
		writer_str(out, ",\"kind\":");
		writer_json_string(out, decode_frame_kind_name(call->kind));
	}
	if (call->function->inlined)
		writer_str(out, ",\"inlined\":true");
	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		if (call->flags & members[i].flag)
			writer_str(out, members[i].member);
	if (call->coroutine) {
		writer_str(out, ",\"coroutine\":");
		writer_u64(out, call->coroutine);
	}
	if (call->later_part) {
		writer_str(out, ",\"first_ns\":");
		writer_u64(out, call->first_ns);
		writer_str(out, ",\"parked_ns\":");
		writer_u64(out, call->parked_ns);
	}
	if (call->later_part && call->reason) {
		writer_str(out, ",\"parked\":");
		writer_json_string(out, call->reason);
	}
	if (call->source) {
		writer_str(out, ",\"source\":");
		writer_json_string(out, call->source);
	}
	if (mark) {
		writer_str(out, ",\"trigger\":");
		writer_json_string(out, mark->trigger);
	}
	if (mark && mark->values)
		values_json(mark->values, &(struct json){ out, .needs_comma = true, .depth = 1 });
}

static void write_call(struct call_list *list, const struct queued_call *call, u64 number)
{
	const struct call_note *mark = take_note(&list->triggers, number);
	struct listing *listing = list->listing;
	struct digits *digits = &listing->digits;
	struct writer *out = listing->out;
	char *to;

	listing_write(listing, listing_thread(listing, call->thread, -1));
	to = put_literal(writer_reserve(out, 2 * DIGITS_ROOM), ",\"depth\":");
	out->next = put_literal(digits_put(digits, to, call->depth), ",\"function\":");
	listing_write(listing, listing_name(listing, call->function));
	to = put_literal(writer_reserve(out, 3 * DIGITS_ROOM), ",\"start_ns\":");
	to = put_literal(digits_put_time(digits, to, call->start_ns), ",\"duration_ns\":");
	out->next = digits_put(digits, to, call->duration_ns);
	if (unlikely(call->kind || call->flags || call->source || call->idle_cpu >= 0 || mark ||
		     call->function->inlined || call->coroutine))
		write_extras(out, call, mark);
	writer_bytes(out, "}\n", 2);
}

static struct queued_call *queued(struct call_list *list, u64 number)
{
	return &list->queue[(number - list->first_slot) % QUEUE_SIZE];
}

static void write_ended(struct call_list *list)
{
	for (; list->head < list->tail && queued(list, list->head)->ended; list->head++)
		write_call(list, queued(list, list->head), list->head);
	/* Restart at slot 0 when empty, so that only a few cache lines are used. */
	if (list->head == list->tail)
		list->first_slot = list->head;
}

static const char *call_site_source(struct listing *listing, const struct decode_event *event)
{
	const struct decode_frame *frame = event->frame;
	const char *source;

	if (event->thread->depth < 2 || !frame->call_site)
		return NULL;
	source = listing_step_source(listing, (struct decode_place){ frame[-1].function,
								     frame->call_site });
	return *source ? source : NULL;
}

static void begin_call(struct call_list *list, const struct decode_event *event)
{
	const struct call_note *known = take_note(&list->long_calls, list->tail);
	struct queued_call *call = queued(list, list->tail);
	struct decode_frame *frame = event->frame;
	struct listing *listing = list->listing;

	frame->value = list->tail++;
	call->function = frame->function;
	call->start_ns = frame->start_ns;
	call->thread = event->thread;
	call->idle_cpu = event->thread->tid > 0 ? -1 : event->cpu;
	call->depth = listed_thread(list, event->thread)->depth++;
	call->kind = frame->kind;
	call->coroutine = frame->coroutine ? frame->coroutine->id : 0;
	call->later_part = frame_is_later_part(frame);
	if (unlikely(call->later_part)) {
		call->first_ns = frame->first_ns;
		call->parked_ns = frame->coroutine->resumed_ns - frame->coroutine->parked_ns;
		call->reason = frame->coroutine->reason;
	}
	call->source = unlikely(listing->options->lines) ? call_site_source(listing, event) : NULL;
	call->ended = known || !listing->timed;
	if (call->ended) {
		call->duration_ns = known ? known->duration_ns : 0;
		call->flags = known ? known->flags : frame->flags;
		write_ended(list);
	}
}

static void end_call(struct call_list *list, const struct decode_event *event)
{
	const struct decode_frame *frame = event->frame;
	struct queued_call *call = queued(list, frame->value);

	list->threads.items[event->thread->id].depth--;
	if (frame->value < list->head)
		return;
	call->duration_ns = event->time_ns - frame->start_ns;
	call->flags = frame->flags;
	call->ended = true;
	if (frame->value == list->head)
		write_ended(list);
}

static int handle(const struct decode_event *event, void *context)
{
	struct call_list *list = context;

	if (event->type == DECODE_ENTER && is_listed(event->frame))
		begin_call(list, event);
	else if (event->type == DECODE_ENTER)
		event->frame->value = UNLISTED;
	else if (unlikely(event->type != DECODE_LEAVE))
		listing_note(list->listing, event);
	else if (event->frame->value != UNLISTED)
		end_call(list, event);
	return list->listing->out->error;
}

int list_calls_json(struct listing *listing)
{
	struct call_list list = { .listing = listing };
	int ret = 0;

	if (listing->timed)
		ret = listing_run(listing, DECODE_WANT_FRAMES | DECODE_WANT(DECODE_TRIGGER),
				  prescan, &list);
	if (!ret) {
		array_sort(&list.long_calls, compare_notes);
		array_sort(&list.triggers, compare_notes);
		list.tail = 0;
		list.queue = xrealloc_array(NULL, QUEUE_SIZE, sizeof(*list.queue));
		ret = listing_run(listing, DECODE_WANT_FRAMES | LISTING_MARKS, handle, &list);
	}
	listing->listed = list.tail;
	free(list.queue);
	free(list.threads.items);
	free(list.long_calls.items);
	free(list.triggers.items);
	return ret;
}
