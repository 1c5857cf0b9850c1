// SPDX-License-Identifier: GPL-2.0-or-later
/* Feeding the ledger: the two probes that report tasks and kernel code, and their reader. */

#include <linux/list_sort.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "attach.h"
#include "buffer.h"
#include "files.h"
#include "hooks.h"
#include "kernel_code.h"
#include "probe.h"
#include "recorder.h"
#include "records.h"
#include "sideband.h"
#include "tasks.h"
#include "trace.h"

/* A record from further in the future than this has a broken clock, and is not held back. */
#define MAX_SKEW_NS	(10 * NSEC_PER_MSEC)

/* Keeps the address space until the worker has taken the files from it. */
static void hint_current_mm(struct ptdev_ledger *ledger)
{
	struct mm_struct *held, *mm = current->mm;
	int i;

	/* An EXIT record names no file, and the parent may be waiting to overwrite this one. */
	if (!mm || (current->flags & (PF_KTHREAD | PF_EXITING)))
		return;
	/* The task's own reference outlasts us, so neither put can be the last. */
	mmget(mm);
	for (i = 0; i < PTDEV_MM_HINTS; i++) {
		held = cmpxchg(&ledger->hints[i], NULL, mm);
		if (!held)
			return;
		if (held == mm)
			break;
	}
	atomic_dec(&mm->mm_users);
}

/*
 * perf raises an interrupt for each record, so this runs in the task that caused
 * it, before that returns to user space. On PREEMPT_RT it runs later, in a thread.
 */
int ptdev_sideband_woken(struct wait_queue_entry *entry, unsigned int mode, int flags, void *key)
{
	struct ptdev_recorder *rec = entry->private;
	unsigned long irq_flags;

	if (rec->mode != PTDEV_MODE_COUNT) {
		local_irq_save(irq_flags);
		hint_current_mm(&rec->ledger);
		ptdev_hooks_note_member(rec);
		ptdev_trace_sync_here(rec, true);
		local_irq_restore(irq_flags);
		queue_work(ptdev_workqueue, &rec->ledger.drain_work);
	}
	/* A task may have forked, or have been the last to end. */
	if (ptdev_target_is_tasks(rec->target.kind))
		queue_work(ptdev_workqueue, &rec->settle_work);
	return 0;
}

/* Moves the records up to @until to @batch. Returns false if later ones are left. */
static bool collect(struct ptdev_ledger *ledger, struct ptdev_buffer *buffer, u64 until,
		    struct list_head *batch)
{
	const size_t least = sizeof(struct perf_event_header) + sizeof(struct ptdev_sample_id);
	size_t size, unread = ptdev_buffer_unread(buffer);
	struct ptdev_entry *entry;
	const u8 *data;
	u64 time;

	for (; unread; unread -= size) {
		data = ptdev_area_at(&buffer->records, buffer->tail);
		size = ptdev_whole_record(data, unread);
		if (size < least) {
			ledger->lost++;
			ptdev_buffer_consume(buffer, unread);
			break;
		}
		time = ((const struct ptdev_sample_id *)(data + size) - 1)->time;
		if (time > until && time - until < MAX_SKEW_NS)
			return false;

		entry = ptdev_entry_alloc(size, time);
		if (entry) {
			memcpy(entry->record, data, size);
			ptdev_entry_header(entry)->size = size;
			list_add_tail(&entry->link, batch);
		} else {
			ledger->lost++;
		}
		ptdev_buffer_consume(buffer, size);
	}
	return true;
}

static int compare_times(void *unused, const struct list_head *a, const struct list_head *b)
{
	return list_entry(a, struct ptdev_entry, link)->needed_from >
	       list_entry(b, struct ptdev_entry, link)->needed_from;
}

static void note(struct ptdev_recorder *rec, struct ptdev_entry *entry)
{
	const struct ptdev_lost_record *record = ptdev_entry_record(entry);

	switch (record->header.type) {
	case PERF_RECORD_LOST:
		rec->ledger.lost += record->count;
		kfree(entry);
		break;
	case PERF_RECORD_TEXT_POKE:
	case PERF_RECORD_KSYMBOL:
	case PERF_RECORD_BPF_EVENT:
		ptdev_kernel_code_note(rec, entry);
		break;
	default:
		ptdev_tasks_note(rec, entry);
	}
}

static void take_hints(struct ptdev_ledger *ledger)
{
	int i;

	for (i = 0; i < PTDEV_MM_HINTS; i++)
		if (READ_ONCE(ledger->hints[i]))
			ledger->taken_hints[i] = xchg(&ledger->hints[i], NULL);
}

static void drop_hints(struct ptdev_ledger *ledger)
{
	int i;

	for (i = 0; i < PTDEV_MM_HINTS; i++) {
		if (ledger->taken_hints[i])
			mmput(ledger->taken_hints[i]);
		ledger->taken_hints[i] = NULL;
	}
}

/*
 * What is still running can be made up for. A scan visits every task, and any user can
 * cause losses, so the worker spends at most a tenth of its time on scans.
 */
static void scan_if_needed(struct ptdev_recorder *rec, u64 now, bool may_wait)
{
	struct ptdev_ledger *ledger = &rec->ledger;

	if (ledger->needs_scan && (!may_wait || now >= ledger->next_scan)) {
		ptdev_tasks_scan(rec, ledger->scanned_until);
		ledger->next_scan = now + 10 * (rec->clock() - now);
	}
	if (!ledger->needs_scan)
		ledger->scanned_until = now;
}

/*
 * Only what happened up to one moment is taken, in the order of time: a child's
 * mapping on one CPU must not overtake its fork on another. Returns whether the
 * ledger grew.
 */
static bool drain(struct ptdev_recorder *rec, bool in_worker)
{
	struct ptdev_ledger *ledger = &rec->ledger;
	u64 now, lost = ledger->lost, sequence = ledger->sequence;
	struct ptdev_entry *entry, *next;
	struct ptdev_ring *ring;
	bool complete = true;
	LIST_HEAD(batch);

	/* A hint follows its record, so this batch has the records of these. */
	take_hints(ledger);
	now = rec->clock();
	list_for_each_entry(ring, &rec->rings, link) {
		struct ptdev_buffer *buffer = ring->buffers[PTDEV_BUFFER_SIDEBAND];

		if (buffer)
			complete &= collect(ledger, buffer, now, &batch);
	}

	list_sort(NULL, &batch, compare_times);
	list_for_each_entry_safe(entry, next, &batch, link) {
		note(rec, entry);
		cond_resched();
	}
	ptdev_tasks_reap(rec, false);
	drop_hints(ledger);

	ledger->needs_scan |= ledger->lost != lost;
	scan_if_needed(rec, now, in_worker);
	ptdev_files_trim(ledger);
	if (!complete)
		queue_work(ptdev_workqueue, &ledger->drain_work);
	return ledger->sequence != sequence;
}

static void drain_work(struct work_struct *work)
{
	struct ptdev_recorder *rec = container_of(work, struct ptdev_recorder, ledger.drain_work);
	bool grew;

	mutex_lock(&rec->ledger.lock);
	grew = drain(rec, true);
	mutex_unlock(&rec->ledger.lock);
	if (grew && rec->mode == PTDEV_MODE_STREAM)
		ptdev_recorder_wake_reader(rec);
}

void ptdev_sideband_drain(struct ptdev_recorder *rec)
{
	mutex_lock(&rec->ledger.lock);
	drain(rec, false);
	mutex_unlock(&rec->ledger.lock);
}

/* For mappings that no counter saw, made at some time from @since on. */
void ptdev_sideband_rescan(struct ptdev_recorder *rec, u64 since)
{
	if (rec->mode == PTDEV_MODE_COUNT)
		return;
	mutex_lock(&rec->ledger.lock);
	drain(rec, false);
	if (ptdev_tasks_scan(rec, since))
		rec->ledger.lost++;
	mutex_unlock(&rec->ledger.lock);
}

static struct ptdev_probe_state *alloc_probe(struct ptdev_recorder *rec, u64 id)
{
	struct ptdev_probe_state *probe = ptdev_probe_alloc(rec, id);

	if (!probe)
		return NULL;
	probe->spec.type = PERF_TYPE_SOFTWARE;
	probe->spec.config = PERF_COUNT_SW_DUMMY;
	probe->writes = true;
	probe->buffer_kind = PTDEV_BUFFER_SIDEBAND;
	probe->cpu_wide = id == PTDEV_ID_KERNEL || !ptdev_target_is_tasks(rec->target.kind);

	probe->attr.type = probe->spec.type;
	probe->attr.config = probe->spec.config;
	probe->attr.exclude_kernel = 1;
	probe->attr.exclude_hv = 1;
	probe->attr.watermark = 1;
	probe->attr.wakeup_watermark = 1;
	return probe;
}

/* These counters also mark the target's tasks, so even a recorder that only counts has them. */
static int follow_tasks(struct ptdev_recorder *rec, struct ptdev_error *err)
{
	struct ptdev_probe_state *probe = alloc_probe(rec, PTDEV_ID_TASKS);
	bool records = rec->mode != PTDEV_MODE_COUNT;

	if (!probe)
		return -ENOMEM;
	rec->task_sideband = probe;
	probe->attr.inherit = !!(rec->flags & PTDEV_RECORDER_INHERIT);
	probe->attr.mmap = records;
	probe->attr.mmap2 = records;
	probe->attr.comm = records;
	probe->attr.comm_exec = records;
	probe->attr.task = records;
	return ptdev_attach(probe, err);
}

static int follow_kernel(struct ptdev_recorder *rec, struct ptdev_error *err)
{
	struct ptdev_probe_state *probe = alloc_probe(rec, PTDEV_ID_KERNEL);

	if (!probe)
		return -ENOMEM;
	rec->kernel_sideband = probe;
	probe->attr.text_poke = 1;
	probe->attr.ksymbol = 1;
	probe->attr.bpf_event = 1;
	return ptdev_attach(probe, err);
}

int ptdev_sideband_start(struct ptdev_recorder *rec, struct ptdev_error *err)
{
	int ret = follow_tasks(rec, err);

	if (ret || rec->mode == PTDEV_MODE_COUNT)
		return ret;
	if (rec->flags & PTDEV_RECORDER_KERNEL)
		ret = follow_kernel(rec, err);
	if (ret)
		return ret;

	mutex_lock(&rec->ledger.lock);
	ret = ptdev_tasks_scan(rec, 0);
	mutex_unlock(&rec->ledger.lock);
	return ret;
}

void ptdev_sideband_init(struct ptdev_recorder *rec)
{
	INIT_WORK(&rec->ledger.drain_work, drain_work);
}

void ptdev_sideband_stop(struct ptdev_recorder *rec)
{
	struct ptdev_probe_state *probes[] = { rec->kernel_sideband, rec->task_sideband };
	int i;

	/* The buffers first: with them go the wakeups, and then the worker can be stopped. */
	for (i = 0; i < ARRAY_SIZE(probes); i++)
		if (probes[i])
			ptdev_rings_drop_buffers(probes[i]);
	cancel_work_sync(&rec->ledger.drain_work);
	take_hints(&rec->ledger);
	drop_hints(&rec->ledger);

	for (i = 0; i < ARRAY_SIZE(probes); i++)
		if (probes[i])
			ptdev_probe_detach(probes[i]);
}

void ptdev_sideband_free(struct ptdev_recorder *rec)
{
	if (rec->kernel_sideband)
		ptdev_probe_free(rec->kernel_sideband);
	if (rec->task_sideband)
		ptdev_probe_free(rec->task_sideband);
}
