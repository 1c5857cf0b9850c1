// SPDX-License-Identifier: GPL-2.0-or-later
/* Reading a recorder while it runs, straight from its rings, and accounting for losses. */

#include "attach.h"
#include "buffer.h"
#include "counter.h"
#include "describe.h"
#include "probe.h"
#include "recorder.h"
#include "records.h"
#include "sideband.h"
#include "stream.h"
#include "trace.h"

struct aux_record {
	struct perf_event_header header;
	u64 offset;
	u64 size;
	u64 flags;
	struct ptdev_sample_id sample_id;
};

static void switch_tracers(struct ptdev_recorder *rec, struct ptdev_ring *ring, bool on)
{
	struct ptdev_counter *counter;

	list_for_each_entry(counter, &rec->trace->counters, link) {
		if (counter->ring != ring)
			continue;
		if (on)
			ptdev_attach_enable_counter(rec->trace, counter);
		else
			ptdev_counter_disable(counter);
	}
}

/*
 * perf has disabled the event that found the ring full. Stop the others that
 * write there too, before there is room again: then the gap is one, for all.
 */
static void begin_gap(struct ptdev_recorder *rec, struct ptdev_ring *ring, u64 time, u64 offset)
{
	if (ring->full)
		return;
	ring->full = true;
	ring->full_since = time;
	ring->full_offset = offset;
	switch_tracers(rec, ring, false);
}

static void end_gaps(struct ptdev_recorder *rec)
{
	struct ptdev_ring *ring;
	bool restarted = false;

	list_for_each_entry(ring, &rec->rings, link) {
		if (!ring->full)
			continue;
		ring->full = false;
		ring->restarted = rec->clock();
		rec->lost.trace_gaps++;
		ptdev_recorder_log_gap(rec, PTDEV_GAP_FULL, ring, ring->full_since,
				       ring->full_offset);
		if (rec->armed)
			switch_tracers(rec, ring, true);
		restarted = true;
	}
	if (!restarted)
		return;
	ptdev_trace_sync_all(rec);
	/* So that the last description has the final totals. */
	rec->described &= rec->armed && !rec->ended;
	WRITE_ONCE(rec->readable, true);
}

static void inspect(struct ptdev_recorder *rec, struct ptdev_ring *ring,
		    enum ptdev_buffer_kind kind, const void *record, size_t size)
{
	const struct ptdev_lost_record *lost = record;
	const struct aux_record *aux = record;

	if (aux->header.type == PERF_RECORD_THROTTLE) {
		rec->lost.throttles++;
	} else if (aux->header.type == PERF_RECORD_AUX && size >= sizeof(*aux) &&
		   kind == PTDEV_BUFFER_TRACE) {
		ring->last_stop = aux->sample_id.time;
		if ((aux->flags & PERF_AUX_FLAG_TRUNCATED) && ring->last_stop > ring->restarted)
			begin_gap(rec, ring, ring->last_stop, aux->offset + aux->size);
	} else if (lost->header.type == PERF_RECORD_LOST && size >= sizeof(*lost) &&
		   !COMPAT_COUNTS_LOST) {
		if (kind == PTDEV_BUFFER_TRACE)
			rec->lost.sideband += lost->count;
		else
			rec->lost.samples += lost->count;
	}
}

static void add_span(struct ptdev_recorder *rec, struct ptdev_buffer *buffer,
		     enum ptdev_part_kind kind, const u8 *from, const u8 *to)
{
	struct ptdev_part *part;

	if (from == to)
		return;
	part = ptdev_round_add(&rec->round, kind, from, to - from);
	if (part)
		part->buffer = buffer;
}

/*
 * perf's LOST records are left out. It writes one only with the next record that
 * fits, so never for a loss at the end, and blames that record's event.
 */
static void add_records(struct ptdev_recorder *rec, struct ptdev_ring *ring,
			enum ptdev_buffer_kind kind)
{
	struct ptdev_buffer *buffer = ring->buffers[kind];
	const u8 *first = ptdev_area_at(&buffer->records, buffer->tail);
	const u8 *end = first + ptdev_buffer_unread(buffer);
	const u8 *at, *span = first;
	size_t size;

	for (at = first; (size = ptdev_whole_record(at, end - at)); at += size) {
		if (likely(((struct perf_event_header *)at)->type == PERF_RECORD_SAMPLE))
			continue;
		/* A round that ran out of memory has seen some of them. */
		if (buffer->tail + (at - first) >= ring->inspected[kind])
			inspect(rec, ring, kind, at, size);
		if (!COMPAT_COUNTS_LOST ||
		    ((struct perf_event_header *)at)->type != PERF_RECORD_LOST)
			continue;
		add_span(rec, buffer, PTDEV_PART_RECORDS, span, at);
		add_span(rec, buffer, PTDEV_PART_SKIP, at, at + size);
		span = at + size;
	}
	add_span(rec, buffer, PTDEV_PART_RECORDS, span, at);
	/* Anything left comes of a forged head. */
	add_span(rec, buffer, PTDEV_PART_SKIP, at, end);
	ring->inspected[kind] = buffer->tail + (end - first);
}

/* A ring that is full to the last byte refuses a start without a record. */
static void check_room(struct ptdev_recorder *rec, struct ptdev_ring *ring, size_t unread)
{
	struct ptdev_buffer *buffer = ring->buffers[PTDEV_BUFFER_TRACE];

	if (unread >= buffer->trace.size - 1)
		begin_gap(rec, ring, ring->last_stop, buffer->trace_tail + unread);
}

static void add_trace(struct ptdev_recorder *rec, struct ptdev_ring *ring)
{
	struct ptdev_buffer *buffer = ring->buffers[PTDEV_BUFFER_TRACE];
	/* First, so that the records cover all of it. */
	size_t size = ptdev_buffer_unread_trace(buffer);
	struct ptdev_part *part;

	add_records(rec, ring, PTDEV_BUFFER_TRACE);
	check_room(rec, ring, size);
	if (!size)
		return;

	part = ptdev_round_add_trace(&rec->round, ring,
				     ptdev_area_at(&buffer->trace, buffer->trace_tail), size,
				     buffer->trace_tail);
	if (part)
		part->buffer = buffer;
}

/* The record that said so may be among the lost. */
static void find_stalled_traces(struct ptdev_recorder *rec)
{
	struct ptdev_counter *counter;
	struct ptdev_ring *ring;

	if (!rec->trace || !rec->armed ||
	    ptdev_attach_lost(rec->trace) == rec->trace->lost_reported)
		return;
	list_for_each_entry(counter, &rec->trace->counters, link) {
		ring = counter->ring;
		if (!counter->event->attr.enable_on_exec && ptdev_counter_is_stalled(counter) &&
		    (counter->event->hw.target || ptdev_counter_is_attached(counter)))
			begin_gap(rec, ring, ring->last_stop,
				  ptdev_buffer_trace_head(ring->buffers[PTDEV_BUFFER_TRACE]));
	}
}

/* Looks at the records that no round has seen yet, and leaves them unread. */
static void inspect_ahead(struct ptdev_recorder *rec, struct ptdev_ring *ring)
{
	struct ptdev_buffer *buffer = ring->buffers[PTDEV_BUFFER_TRACE];
	u64 *position = &ring->inspected[PTDEV_BUFFER_TRACE];
	u64 end = buffer->tail + ptdev_buffer_unread(buffer);
	const void *record;
	size_t size;

	for (*position = max(*position, buffer->tail); *position < end; *position += size) {
		record = ptdev_area_at(&buffer->records, *position);
		size = ptdev_whole_record(record, end - *position);
		if (!size)
			break;
		inspect(rec, ring, PTDEV_BUFFER_TRACE, record, size);
	}
}

/*
 * perf may leave a task's trace enabled though its ring is full, and then wakes the reader
 * each time that the task is scheduled in. Under PREEMPT_RT a thread does that waking, and
 * so preempts the task, which never runs again. That must not wait for the reader.
 */
void ptdev_stream_stop_full_traces(struct ptdev_recorder *rec)
{
	struct ptdev_ring *ring;
	size_t unread;

	if (rec->mode != PTDEV_MODE_STREAM || !rec->armed)
		return;
	list_for_each_entry(ring, &rec->rings, link) {
		if (!ring->buffers[PTDEV_BUFFER_TRACE])
			continue;
		unread = ptdev_buffer_unread_trace(ring->buffers[PTDEV_BUFFER_TRACE]);
		inspect_ahead(rec, ring);
		check_room(rec, ring, unread);
	}
	find_stalled_traces(rec);
}

static void report_lost(struct ptdev_probe_state *probe, u64 total, struct ptdev_records *out)
{
	ptdev_records_add_lost(out, probe->id, total - probe->lost_reported, probe->rec->clock());
	if (!out->failed)
		probe->lost_reported = total;
}

static void fill_head(struct ptdev_recorder *rec, struct ptdev_records *out)
{
	struct ptdev_probe_state *probe;
	unsigned int i;

	if (!rec->described)
		ptdev_describe(rec, out);
	rec->described = !out->failed;

	/* After the rings' heads were read: then it has all that they need. */
	ptdev_sideband_drain(rec);
	ptdev_ledger_read(&rec->ledger, out);
	ptdev_journal_take(&rec->journal, out);

	report_lost(rec->task_sideband, READ_ONCE(rec->ledger.lost), out);
	for (i = 0; i < rec->probe_count; i++) {
		probe = rec->probes[i];
		if (probe->writes)
			report_lost(probe, ptdev_attach_lost(probe) +
					   ptdev_probe_rate_limited(probe), out);
	}
}

static int begin_round(struct ptdev_recorder *rec)
{
	struct ptdev_ring *ring;

	/* Pairs with the wakeups: what comes after this sets it again. */
	smp_store_mb(rec->readable, false);
	ptdev_recorder_settle(rec);

	list_for_each_entry(ring, &rec->rings, link) {
		if (ring->buffers[PTDEV_BUFFER_SAMPLES])
			add_records(rec, ring, PTDEV_BUFFER_SAMPLES);
		if (ring->buffers[PTDEV_BUFFER_TRACE])
			add_trace(rec, ring);
	}
	find_stalled_traces(rec);
	/* Final totals must include what these rings said. */
	if (!ptdev_round_is_empty(&rec->round) && (!rec->armed || rec->ended))
		rec->described = false;
	return ptdev_round_enclose(&rec->round, fill_head, rec);
}

ssize_t ptdev_stream_read(struct ptdev_recorder *rec, char __user *buffer, size_t room)
{
	ssize_t ret = 0;

	if (ptdev_round_is_empty(&rec->round))
		ret = begin_round(rec);
	if (!ptdev_round_is_empty(&rec->round))
		ret = ptdev_round_read(&rec->round, buffer, room);
	if (ret >= 0 && ptdev_round_is_empty(&rec->round))
		end_gaps(rec);
	return ret;
}
