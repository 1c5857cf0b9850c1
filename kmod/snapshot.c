// SPDX-License-Identifier: GPL-2.0-or-later
/* Copying a flight recorder's rings, oldest first, while it may be running. */

#include <linux/slab.h>

#include "attach.h"
#include "buffer.h"
#include "describe.h"
#include "hooks.h"
#include "hotplug.h"
#include "memory.h"
#include "probe.h"
#include "recorder.h"
#include "records.h"
#include "sideband.h"
#include "snapshot.h"
#include "trace.h"

/* The most zeros that the PT driver puts into a trace, at the end of a region. */
#define MAX_PADDING	512
/* So many zeros in a row were never written to. */
#define BLANK_SIZE	(2 * MAX_PADDING)

struct ring_copy {
	struct ptdev_ring *ring;
	struct ptdev_round *round;
	struct ptdev_error *err;
	struct ptdev_part *trace;
	struct ptdev_part *records[PTDEV_BUFFER_KINDS];
	u64 heads[PTDEV_BUFFER_KINDS];
};

/* Gives an empty part room for @size bytes. If it cannot, the round has failed. */
static bool reserve(struct ring_copy *copy, struct ptdev_part *part, size_t size)
{
	if (copy->round->failed)
		return false;
	if (size <= part->charged)
		return true;
	ptdev_memory_free_copy(part->memory, part->charged);
	part->memory = ptdev_memory_alloc_copy(size, copy->err);
	part->charged = part->memory ? size : 0;
	copy->round->failed = !part->memory;
	return part->memory;
}

static bool is_blank(const u8 *trace)
{
	return !memchr_inv(trace, 0, BLANK_SIZE);
}

/*
 * Returns how many bytes before @end hold trace. The head does not tell whether a ring has
 * wrapped, but it began as zeros, and trace has no long run of them. So bisect.
 */
static size_t measure_trace(const u8 *end, size_t size)
{
	const u8 *first = end - size;
	size_t step;

	if (is_blank(first)) {
		if (is_blank(end - BLANK_SIZE))
			return 0;
		for (step = size / 2; step >= BLANK_SIZE; step /= 2)
			if (is_blank(first + step - BLANK_SIZE))
				first += step;
	}
	first = memchr_inv(first, 0, end - first);
	return first ? end - first : 0;
}

static const u8 *trace_end(const struct ptdev_buffer *buffer)
{
	return ptdev_area_at(&buffer->trace, ptdev_buffer_trace_head(buffer)) + buffer->trace.size;
}

/*
 * Memory is got first, to keep the gap in the trace short, and with room for what may come
 * meanwhile. Most rings of a large machine are empty or nearly so. A running trace is ahead
 * of its head, and so passes for one that has wrapped.
 */
static void prepare(struct ring_copy *copy)
{
	struct ptdev_buffer *buffer;
	size_t used;
	int kind;

	for (kind = PTDEV_BUFFER_SAMPLES; kind < PTDEV_BUFFER_KINDS; kind++) {
		buffer = copy->ring->buffers[kind];
		if (!buffer)
			continue;
		used = ptdev_buffer_history(buffer, ptdev_buffer_head(buffer));
		copy->records[kind] = ptdev_round_add(copy->round, PTDEV_PART_RECORDS, NULL, 0);
		reserve(copy, copy->records[kind], min(2 * used, buffer->records.size));
		if (!buffer->trace.size)
			continue;
		used = measure_trace(trace_end(buffer), buffer->trace.size);
		copy->trace = ptdev_round_add_trace(copy->round, copy->ring, NULL, 0, 0);
		reserve(copy, copy->trace, min(2 * used, buffer->trace.size));
	}
}

static void copy_trace(struct ring_copy *copy)
{
	struct ptdev_buffer *buffer = copy->ring->buffers[PTDEV_BUFFER_TRACE];
	const u8 *end = trace_end(buffer);
	size_t size = measure_trace(end, buffer->trace.size);

	if (!reserve(copy, copy->trace, size))
		return;
	if (size)
		memcpy(copy->trace->memory, end - size, size);
	copy->trace->data = copy->trace->memory;
	copy->trace->size = size;
	copy->ring->snapshot_bytes = size;
	copy->ring->wrapped = buffer->trace.size - size <= MAX_PADDING;
}

/* Copies the records from the newest on, each in front of the one before. */
static void copy_records(struct ring_copy *copy, enum ptdev_buffer_kind kind)
{
	struct ptdev_buffer *buffer = copy->ring->buffers[kind];
	struct ptdev_part *part = copy->records[kind];
	u64 head = ptdev_buffer_head(buffer);
	const u8 *from = ptdev_area_at(&buffer->records, head);
	size_t size, left = ptdev_buffer_history(buffer, head);
	u8 *to;

	if (!reserve(copy, part, left))
		return;
	to = part->memory + left;
	for (; (size = ptdev_whole_record(from, left)); from += size, left -= size) {
		to -= size;
		memcpy(to, from, size);
		/* It may be changing under us; trim_records() has to find the next. */
		((struct perf_event_header *)to)->size = size;
		part->size += size;
	}
	part->data = to;
	copy->heads[kind] = head;
	if (kind == PTDEV_BUFFER_TRACE)
		copy->ring->forgetful = buffer->tail - head > buffer->records.size;
}

/*
 * Writers were not paused, so that no sample is lost to a snapshot. Drop the oldest
 * records, which they may have overwritten while those were being copied.
 */
static void trim_records(struct ring_copy *copy, enum ptdev_buffer_kind kind)
{
	struct ptdev_buffer *buffer = copy->ring->buffers[kind];
	struct ptdev_part *part = copy->records[kind];
	u64 written = copy->heads[kind] - ptdev_buffer_head(buffer);
	size_t size, intact = buffer->records.size - min_t(u64, written, buffer->records.size);

	while (part->size > intact) {
		size = ptdev_whole_record(part->data, part->size);
		part->data += size;
		part->size -= size;
	}
}

static void wait_for_writer(void *unused)
{
}

static void copy_ring_records(struct ptdev_recorder *rec, struct ring_copy *copy,
			      enum ptdev_buffer_kind kind)
{
	if (!copy->records[kind])
		return;
	copy_records(copy, kind);
	/*
	 * The head does not yet show a record that is being written. Samples are
	 * written with interrupts off, so once each CPU has taken one, it does.
	 */
	if (rec->armed && kind == PTDEV_BUFFER_SAMPLES) {
		if (copy->ring->cpu >= 0)
			smp_call_function_single(copy->ring->cpu, wait_for_writer, NULL, true);
		else
			kick_all_cpus_sync();
	}
	trim_records(copy, kind);
}

/* The hardware tells where it is only when it stops. */
static void copy_traces(struct ptdev_recorder *rec, struct ring_copy *copies)
{
	u64 stopped = rec->clock();
	unsigned int i;

	if (rec->armed)
		ptdev_attach_disable(rec->trace);
	for (i = 0; i < rec->ring_count; i++) {
		if (copies[i].trace)
			copy_trace(&copies[i]);
		copy_ring_records(rec, &copies[i], PTDEV_BUFFER_TRACE);
		cond_resched();
	}
	/* A trigger may have fired meanwhile. */
	if (!rec->armed || atomic_read(&rec->state) == PTDEV_STATE_FROZEN)
		return;
	ptdev_attach_enable(rec->trace);
	ptdev_trace_sync_all(rec);
	ptdev_recorder_log_gap(rec, PTDEV_GAP_SNAPSHOT, NULL, stopped, 0);
}

static void fill_head(struct ptdev_recorder *rec, struct ptdev_records *out)
{
	struct ptdev_probe_state *probe;
	unsigned int i;

	/* Threads without a ring of their own map things unseen. */
	if (ptdev_target_is_tasks(rec->target.kind) && !(rec->flags & PTDEV_RECORDER_INHERIT))
		ptdev_sideband_rescan(rec, rec->created);
	else
		ptdev_sideband_drain(rec);
	if (rec->armed)
		ptdev_hotplug_report(rec);

	ptdev_describe(rec, out);
	ptdev_ledger_read(&rec->ledger, out);
	ptdev_journal_copy(&rec->journal, out);

	ptdev_records_add_lost(out, PTDEV_ID_TASKS, READ_ONCE(rec->ledger.lost), rec->clock());
	for (i = 0; i < rec->probe_count; i++) {
		probe = rec->probes[i];
		if (probe->writes)
			ptdev_records_add_lost(out, probe->id, ptdev_probe_rate_limited(probe),
					       rec->clock());
	}
}

int ptdev_snapshot_take(struct ptdev_recorder *rec, struct ptdev_round *round,
			struct ptdev_error *err)
{
	struct ring_copy *copies = kvcalloc(rec->ring_count, sizeof(*copies), GFP_KERNEL);
	struct ptdev_ring *ring;
	unsigned int i;
	int ret;

	if (!copies)
		return -ENOMEM;
	ptdev_recorder_settle(rec);
	list_for_each_entry(ring, &rec->rings, link) {
		copies[ring->index] = (struct ring_copy){ .ring = ring, .round = round, .err = err };
		prepare(&copies[ring->index]);
	}

	if (!round->failed && rec->trace)
		copy_traces(rec, copies);
	for (i = 0; i < rec->ring_count && !round->failed; i++) {
		copy_ring_records(rec, &copies[i], PTDEV_BUFFER_SAMPLES);
		cond_resched();
	}
	kvfree(copies);

	ret = ptdev_round_enclose(round, fill_head, rec);
	if (ret)
		ptdev_round_reset(round);
	return ret;
}
