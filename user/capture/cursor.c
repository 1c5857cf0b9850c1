// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Time order without an index of all records. The scan notes the runs, in which
 * the file is in order already (typically one for each ring and round), and a
 * cursor merges those that overlap the present.
 */
#include "capture/internal.h"

struct head {
	struct capture_record record;	/* the run's next */
	const struct run *run;
	const u8 *rest;
};

struct capture_cursor {
	const struct reader *reader;
	u64 types;
	size_t next_run;
	ARRAY_OF(struct head) heap;
};

static bool head_before(const struct head *a, const struct head *b)
{
	if (a->record.time != b->record.time)
		return a->record.time < b->record.time;
	return a->run->order < b->run->order;
}

static bool head_advance(const struct capture_cursor *cursor, struct head *head)
{
	while (head->rest < head->run->end) {
		const struct perf_header *header = (const void *)head->rest;

		head->rest += header->size;
		if (record_type_bit(header) & cursor->types &&
		    record_parse(cursor->reader, header, &head->record))
			return true;
	}
	return false;
}

static void heap_push(struct capture_cursor *cursor, const struct head *head)
{
	size_t at = cursor->heap.count;
	struct head *heap;

	array_push(&cursor->heap);
	heap = cursor->heap.items;
	for (; at && head_before(head, &heap[(at - 1) / 2]); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = *head;
}

static void heap_settle_top(struct capture_cursor *cursor)
{
	struct head *heap = cursor->heap.items, top = heap[0];
	size_t at = 0, child;

	while ((child = 2 * at + 1) < cursor->heap.count) {
		if (child + 1 < cursor->heap.count && head_before(&heap[child + 1], &heap[child]))
			child++;
		if (!head_before(&heap[child], &top))
			break;
		heap[at] = heap[child];
		at = child;
	}
	heap[at] = top;
}

/* Takes in every run that could hold the next record. */
static void admit_runs(struct capture_cursor *cursor)
{
	while (cursor->next_run < cursor->reader->runs.count) {
		const struct run *run = &cursor->reader->runs.items[cursor->next_run];
		struct head head = { .run = run, .rest = run->start };

		if (cursor->heap.count && run->first_time > cursor->heap.items[0].record.time)
			break;
		cursor->next_run++;
		if (run->types & cursor->types && head_advance(cursor, &head))
			heap_push(cursor, &head);
	}
}

struct capture_cursor *capture_cursor_new(const struct capture *capture, u64 types)
{
	struct capture_cursor *cursor = xzalloc(sizeof(*cursor));

	cursor->reader = reader_of(capture);
	cursor->types = types;
	return cursor;
}

bool capture_cursor_next(struct capture_cursor *cursor, struct capture_record *record)
{
	struct head *top;

	admit_runs(cursor);
	if (!cursor->heap.count)
		return false;
	top = cursor->heap.items;
	*record = top->record;
	if (!head_advance(cursor, top))
		*top = top[--cursor->heap.count];
	if (cursor->heap.count > 1)
		heap_settle_top(cursor);
	return true;
}

void capture_cursor_free(struct capture_cursor *cursor)
{
	if (!cursor)
		return;
	free(cursor->heap.items);
	free(cursor);
}
