// SPDX-License-Identifier: GPL-2.0-or-later
/* A recorder as records: for QUERY and LIST, and at the head of what is read. */

#include <linux/cred.h>

#include "attach.h"
#include "buffer.h"
#include "calls.h"
#include "describe.h"
#include "filter.h"
#include "hooks.h"
#include "probe.h"
#include "recorder.h"
#include "records.h"

#define sum_over_cpus(probe, field) ({						\
	u64 sum = 0;								\
	int cpu;								\
										\
	for_each_possible_cpu(cpu)						\
		sum += READ_ONCE(per_cpu_ptr((probe)->cpus, cpu)->field);	\
	sum;									\
})

u64 ptdev_probe_rate_limited(const struct ptdev_probe_state *probe)
{
	return sum_over_cpus(probe, rate_limited);
}

static void count_losses(struct ptdev_recorder *rec, struct ptdev_losses *lost)
{
	struct ptdev_probe_state *probe;
	unsigned int i;

	*lost = rec->lost;
	lost->sideband += READ_ONCE(rec->ledger.lost);
	lost->files = READ_ONCE(rec->ledger.files_lost);
	lost->journal = rec->journal.lost;
	for (i = 0; i < rec->probe_count; i++) {
		probe = rec->probes[i];
		if (probe == rec->trace) {
			lost->sideband += ptdev_attach_lost(probe);
		} else if (probe->writes) {
			lost->samples += ptdev_attach_lost(probe);
			lost->rate_limited += ptdev_probe_rate_limited(probe);
		}
	}
}

void ptdev_describe_recorder(struct ptdev_recorder *rec, struct ptdev_records *out)
{
	const struct ptdev_filters *filters = ptdev_filters_get(rec);
	struct ptdev_record_recorder *record;

	record = ptdev_records_add(out, PTDEV_RECORD_RECORDER, sizeof(*record), rec->clock());
	if (!record)
		return;
	ptdev_clock_describe(rec->clock, &record->clock);
	memcpy(record->name, rec->name, sizeof(record->name));
	record->state = atomic_read(&rec->state);
	/* Frozen means that the trigger is known, and that nothing changes any more. */
	if (record->state == PTDEV_STATE_FROZEN && !rec->frozen)
		record->state = PTDEV_STATE_FREEZING;
	record->status = (rec->ended ? PTDEV_STATUS_ENDED : 0) |
			 (rec->trace ? PTDEV_STATUS_TRACE : 0);
	if ((rec->flags & PTDEV_RECORDER_KERNEL) && !rec->may_read_code)
		record->status |= PTDEV_STATUS_NO_CODE;
	record->mode = rec->mode;
	record->flags = rec->flags;
	record->target = rec->target.kind;
	record->uid = from_kuid_munged(current_user_ns(), rec->cred->euid);
	record->pid = rec->creator;
	record->probe_count = rec->probe_count;
	record->filter_count = filters ? filters->count : 0;
	record->ring_count = rec->ring_count;
	record->created = rec->created;
	record->after_ns = rec->after_ns;
	record->memory = rec->memory;
	record->freezes = rec->freezes;
	count_losses(rec, &record->lost);
}

static void count_events(struct ptdev_probe_state *probe, struct ptdev_record_probe *record)
{
	struct ptdev_totals totals;

	ptdev_attach_totals(probe, &totals);
	if (probe->rec->target.cgroup && ptdev_probe_counts_unseen(probe))
		record->count = sum_over_cpus(probe, booked);
	else
		record->count = totals.count - min(totals.count, sum_over_cpus(probe, rejected));
	record->enabled_ns = totals.enabled_ns;
	record->running_ns = totals.running_ns;
	record->unpaired = probe->returns.nmissed;
	record->samples = sum_over_cpus(probe, samples);
	record->lost = totals.lost + ptdev_probe_rate_limited(probe);
}

static void describe_probe(struct ptdev_probe_state *probe, struct ptdev_records *out)
{
	size_t buckets_size = probe->calls ? PTDEV_BUCKETS * sizeof(u64) : 0;
	size_t offset, attr_size = probe->writes ? sizeof(probe->attr) : 0;
	const struct ptdev_probe *spec = &probe->spec;
	const char *label = probe->label ?: "";
	struct ptdev_record_probe *record;

	record = ptdev_records_add(out, PTDEV_RECORD_PROBE,
				   sizeof(*record) + buckets_size + attr_size + strlen(label) + 1,
				   probe->rec->clock());
	if (!record)
		return;
	record->id = probe->id;
	record->source = spec->source;
	record->action = spec->action;
	record->flags = spec->flags;
	record->type = spec->type;
	record->config = spec->config;
	record->period = spec->period;
	record->threshold_ns = spec->threshold_ns;
	count_events(probe, record);

	record->buckets = (struct ptdev_span){ sizeof(*record), buckets_size };
	if (probe->calls)
		ptdev_calls_describe(probe->calls, record, (u64 *)(record + 1));
	offset = ptdev_span_put(&record->attr, record, sizeof(*record) + buckets_size, &probe->attr,
				attr_size);
	ptdev_span_put(&record->label, record, offset, label, strlen(label) + 1);
}

static void describe_filter(const struct ptdev_filter_state *filter, u64 time,
			    struct ptdev_records *out)
{
	size_t text_size = strlen(filter->text) + 1, label_size = strlen(filter->label) + 1;
	struct ptdev_record_filter *record;
	size_t offset;

	record = ptdev_records_add(out, PTDEV_RECORD_FILTER,
				   sizeof(*record) + text_size + label_size, time);
	if (!record)
		return;
	record->kind = filter->spec.kind;
	record->flags = filter->spec.flags;
	record->probes = filter->spec.probes;
	record->start = filter->spec.start;
	record->size = filter->spec.size;
	offset = ptdev_span_put(&record->text, record, sizeof(*record), filter->text, text_size);
	ptdev_span_put(&record->label, record, offset, filter->label, label_size);
}

static void describe_ring(struct ptdev_recorder *rec, const struct ptdev_ring *ring,
			  struct ptdev_records *out)
{
	const struct ptdev_buffer *sideband = ring->buffers[PTDEV_BUFFER_SIDEBAND];
	const struct ptdev_buffer *samples = ring->buffers[PTDEV_BUFFER_SAMPLES];
	const struct ptdev_buffer *trace = ring->buffers[PTDEV_BUFFER_TRACE];
	bool flight = rec->mode == PTDEV_MODE_FLIGHT;
	struct ptdev_record_ring *record;

	record = ptdev_records_add(out, PTDEV_RECORD_RING, sizeof(*record), rec->clock());
	if (!record)
		return;
	record->ring = ring->index;
	record->cpu = ring->cpu;
	record->pid = ring->pid;
	record->tid = ring->tid;
	if (ring->cpu >= 0 && (!cpu_online(ring->cpu) ||
			       atomic64_read(&per_cpu_ptr(rec->cpus, ring->cpu)->uncovered_since)))
		record->flags |= PTDEV_RING_OFFLINE;
	if (ring->wrapped)
		record->flags |= PTDEV_RING_WRAPPED;
	if (ring->forgetful)
		record->flags |= PTDEV_RING_FORGETFUL;
	if (sideband)
		record->sideband_size = sideband->records.size;
	if (samples) {
		record->sample_size = samples->records.size;
		record->sample_bytes = ptdev_buffer_head(samples) * (flight ? -1 : 1);
	}
	if (trace) {
		record->trace_size = trace->trace.size;
		record->trace_bytes = flight ? ring->snapshot_bytes :
					       ptdev_buffer_trace_head(trace);
	}
}

static void describe_note(struct ptdev_recorder *rec, struct ptdev_records *out)
{
	struct ptdev_record_note *record;

	record = ptdev_records_add(out, PTDEV_RECORD_NOTE, sizeof(*record) + rec->note_size,
				   rec->created);
	if (record)
		ptdev_span_put(&record->note, record, sizeof(*record), rec->note, rec->note_size);
}

void ptdev_describe(struct ptdev_recorder *rec, struct ptdev_records *out)
{
	const struct ptdev_filters *filters = ptdev_filters_get(rec);
	struct ptdev_ring *ring;
	unsigned int i;

	ptdev_hooks_flush_counts(rec);
	ptdev_describe_recorder(rec, out);
	for (i = 0; i < rec->probe_count; i++)
		describe_probe(rec->probes[i], out);
	describe_probe(rec->task_sideband, out);
	if (rec->kernel_sideband)
		describe_probe(rec->kernel_sideband, out);
	for (i = 0; filters && i < filters->count; i++)
		describe_filter(&filters->items[i], filters->since, out);
	list_for_each_entry(ring, &rec->rings, link)
		describe_ring(rec, ring, out);
	if (rec->note_size)
		describe_note(rec, out);
	if (rec->frozen)
		ptdev_records_append(out, &rec->freeze, sizeof(rec->freeze));
}
