// SPDX-License-Identifier: GPL-2.0-or-later
/* Rings: which buffer a counter writes to, and how large it is. */

#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/timex.h>

#include "buffer.h"
#include "counter.h"
#include "memory.h"
#include "probe.h"
#include "recorder.h"
#include "request.h"
#include "ring.h"
#include "sideband.h"

static size_t records_size(const struct ptdev_ring *ring, const struct ptdev_probe_state *probe)
{
	const struct ptdev_recorder *rec = probe->rec;

	switch (probe->buffer_kind) {
	case PTDEV_BUFFER_SAMPLES:
		return rec->sample_size;
	case PTDEV_BUFFER_TRACE:
		/* The switch records should reach about as far back as the trace. */
		return clamp_t(size_t, rec->trace_size / 4, SZ_256K, SZ_64M);
	default:
		if (rec->mode == PTDEV_MODE_COUNT)
			return PAGE_SIZE;
		if (ring->cpu < 0)
			return SZ_64K;
		/* ftrace patches text in bursts. */
		return rec->flags & PTDEV_RECORDER_KERNEL ? SZ_512K : SZ_256K;
	}
}

static int data_woken(struct wait_queue_entry *entry, unsigned int mode, int flags, void *key)
{
	struct ptdev_recorder *rec = entry->private;

	ptdev_recorder_wake_reader(rec);
	/* For ptdev_stream_stop_full_traces(). */
	if (IS_ENABLED(CONFIG_PREEMPT_RT) && READ_ONCE(rec->trace))
		queue_work(ptdev_workqueue, &rec->settle_work);
	return 0;
}

static void set_buffer(struct ptdev_ring *ring, struct ptdev_probe_state *probe,
		       struct ptdev_buffer *buffer)
{
	mutex_lock(&probe->rec->ledger.lock);
	ring->buffers[probe->buffer_kind] = buffer;
	ring->made_for[probe->buffer_kind] = buffer ? probe : NULL;
	mutex_unlock(&probe->rec->ledger.lock);
}

static int make_buffer(struct ptdev_ring *ring, struct ptdev_probe_state *probe,
		       struct ptdev_counter *counter, struct ptdev_error *err)
{
	struct ptdev_recorder *rec = probe->rec;
	size_t trace_size = probe->buffer_kind == PTDEV_BUFFER_TRACE ? rec->trace_size : 0;
	size_t size = records_size(ring, probe);
	struct ptdev_buffer *buffer;
	int ret;

	ret = ptdev_memory_charge_ring(size + trace_size, err);
	if (ret)
		return ret;

	buffer = ptdev_buffer_create(counter->file, size, trace_size);
	ret = PTR_ERR_OR_ZERO(buffer);
	if (ret) {
		ptdev_memory_uncharge_ring(size + trace_size);
		ptdev_fail(err, -ret, ret == -EPERM ?
			   "the rings exceed the locked-memory limit, and CAP_IPC_LOCK is lacking" :
			   "a ring could not be allocated");
		return ret;
	}
	rec->memory += size + trace_size;

	if (probe->buffer_kind == PTDEV_BUFFER_SIDEBAND)
		ptdev_buffer_watch(buffer, ptdev_sideband_woken, rec);
	else if (rec->mode == PTDEV_MODE_STREAM)
		ptdev_buffer_watch(buffer, data_woken, rec);
	set_buffer(ring, probe, buffer);
	return 0;
}

static unsigned long ring_key(int cpu, struct task_struct *thread)
{
	return cpu >= 0 ? cpu : nr_cpu_ids + task_pid_nr(thread);
}

bool ptdev_ring_exists(struct ptdev_recorder *rec, struct task_struct *thread)
{
	return xa_load(&rec->ring_index, ring_key(-1, thread));
}

static struct ptdev_ring *get_ring(struct ptdev_recorder *rec, int cpu, struct task_struct *thread,
				   struct ptdev_error *err)
{
	unsigned long key = ring_key(cpu, thread);
	struct ptdev_ring *ring = xa_load(&rec->ring_index, key);

	if (ring)
		return ring;
	if (rec->ring_count == PTDEV_MAX_RINGS)
		return ERR_PTR(ptdev_fail(err, E2BIG, "a recorder has at most %d rings",
					  PTDEV_MAX_RINGS));

	ring = kzalloc(sizeof(*ring), GFP_KERNEL);
	if (!ring || xa_insert(&rec->ring_index, key, ring, GFP_KERNEL)) {
		kfree(ring);
		return ERR_PTR(-ENOMEM);
	}
	ring->index = rec->ring_count++;
	ring->cpu = cpu;
	ring->pid = cpu < 0 ? task_tgid_nr_ns(thread, rec->pid_ns) : -1;
	ring->tid = cpu < 0 ? task_pid_nr_ns(thread, rec->pid_ns) : -1;

	mutex_lock(&rec->ledger.lock);
	list_add_tail(&ring->link, &rec->rings);
	mutex_unlock(&rec->ledger.lock);
	return ring;
}

/* Gives @counter the ring of its CPU or, if it follows @thread everywhere, of that. */
int ptdev_ring_connect(struct ptdev_probe_state *probe, struct ptdev_counter *counter,
		       struct task_struct *thread, struct ptdev_error *err)
{
	struct ptdev_ring *ring = get_ring(probe->rec, counter->event->cpu, thread, err);

	if (IS_ERR(ring))
		return PTR_ERR(ring);
	counter->ring = ring;
	if (!ring->buffers[probe->buffer_kind])
		return make_buffer(ring, probe, counter, err);
	return ptdev_buffer_share(ring->buffers[probe->buffer_kind], counter->file);
}

/* Whether the trace cannot have stopped for want of room. */
bool ptdev_ring_has_room(const struct ptdev_ring *ring)
{
	const struct ptdev_buffer *buffer = ring->buffers[PTDEV_BUFFER_TRACE];

	return ring->made_for[PTDEV_BUFFER_TRACE]->attr.write_backward ||
	       (!ring->full && ptdev_buffer_unread_trace(buffer) < buffer->trace.size / 2);
}

/* All but the size. */
struct ptdev_auxtrace ptdev_ring_trace_header(const struct ptdev_ring *ring, u64 offset)
{
	return (struct ptdev_auxtrace){
		.header = { .type = PTDEV_PERF_AUXTRACE, .size = sizeof(struct ptdev_auxtrace) },
		.offset = offset,
		.reference = get_cycles(),
		.ring = ring->index,
		.tid = ring->tid,
		.cpu = ring->cpu,
	};
}

/* Probes go in the reverse order of their coming, so no other writes to these. */
void ptdev_rings_drop_buffers(struct ptdev_probe_state *probe)
{
	struct ptdev_buffer *buffer;
	struct ptdev_ring *ring;
	size_t size;

	list_for_each_entry(ring, &probe->rec->rings, link) {
		if (ring->made_for[probe->buffer_kind] != probe)
			continue;
		buffer = ring->buffers[probe->buffer_kind];
		set_buffer(ring, probe, NULL);
		size = buffer->records.size + buffer->trace.size;
		probe->rec->memory -= size;
		ptdev_memory_uncharge_ring(size);
		ptdev_buffer_free(buffer);
	}
}

/* Empties a flight recorder's rings, while nothing writes to them. */
void ptdev_rings_clear(struct ptdev_recorder *rec)
{
	struct ptdev_buffer *buffer;
	struct ptdev_ring *ring;
	int kind;

	list_for_each_entry(ring, &rec->rings, link) {
		for (kind = PTDEV_BUFFER_SAMPLES; kind < PTDEV_BUFFER_KINDS; kind++) {
			buffer = ring->buffers[kind];
			if (!buffer)
				continue;
			buffer->tail = ptdev_buffer_head(buffer);
			if (buffer->trace.data)
				memset(buffer->trace.data, 0, buffer->trace.size);
		}
		cond_resched();
	}
}

/* The probes, and with them the buffers, are gone. */
void ptdev_rings_free(struct ptdev_recorder *rec)
{
	struct ptdev_ring *ring, *next;

	list_for_each_entry_safe(ring, next, &rec->rings, link)
		kfree(ring);
	INIT_LIST_HEAD(&rec->rings);
	xa_destroy(&rec->ring_index);
}
