// SPDX-License-Identifier: GPL-2.0-or-later
/* A recorder's life: creation, enabling and disabling, the end of a freeze, and stopping. */

#include <linux/cred.h>
#include <linux/log2.h>
#include <linux/pid_namespace.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "access.h"
#include "attach.h"
#include "calls.h"
#include "console.h"
#include "crash.h"
#include "filter.h"
#include "hooks.h"
#include "hotplug.h"
#include "probe.h"
#include "recorder.h"
#include "records.h"
#include "registry.h"
#include "request.h"
#include "ring.h"
#include "sideband.h"
#include "stream.h"
#include "suspend.h"
#include "trace.h"
#include "trigger.h"

#define RECORDER_FLAGS	(PTDEV_RECORDER_PERSIST | PTDEV_RECORDER_INHERIT | \
			 PTDEV_RECORDER_PER_THREAD | PTDEV_RECORDER_ON_EXEC | \
			 PTDEV_RECORDER_KERNEL | PTDEV_RECORDER_TRACE | PTDEV_RECORDER_NO_FILES)

void ptdev_recorder_wake_reader(struct ptdev_recorder *rec)
{
	WRITE_ONCE(rec->readable, true);
	wake_up_interruptible(&rec->waiters);
}

void ptdev_recorder_changed(struct ptdev_recorder *rec)
{
	rec->described = false;
	ptdev_crash_refresh(rec);
	ptdev_recorder_wake_reader(rec);
}

/* The gap ends now. A NULL @ring stands for all. */
void ptdev_recorder_log_gap(struct ptdev_recorder *rec, enum ptdev_gap_cause cause,
			    const struct ptdev_ring *ring, u64 start, u64 offset)
{
	struct ptdev_record_gap gap = {
		.cause = cause,
		.ring = ring ? ring->index : -1,
		.cpu = ring ? ring->cpu : -1,
		.tid = ring ? ring->tid : -1,
		.start = start,
		.offset = offset,
	};

	ptdev_record_init(&gap.record, PTDEV_RECORD_GAP, sizeof(gap), rec->clock());
	ptdev_journal_write(&rec->journal, &gap.record);
}

int ptdev_recorder_lock(struct ptdev_recorder *rec, struct ptdev_error *err)
{
	if (mutex_lock_killable(&rec->lock))
		return -EINTR;
	if (!rec->stopped)
		return 0;
	mutex_unlock(&rec->lock);
	return ptdev_fail(err, ENXIO, "the recorder has been stopped");
}

static void disarm(struct ptdev_recorder *rec)
{
	unsigned int i;

	if (!rec->armed)
		return;
	ptdev_hooks_flush_counts(rec);
	/* The trace first, so that it shows little of this. */
	if (rec->trace)
		ptdev_attach_disable(rec->trace);
	for (i = 0; i < rec->probe_count; i++)
		if (rec->probes[i] != rec->trace)
			ptdev_attach_disable(rec->probes[i]);
	WRITE_ONCE(rec->armed, false);

	ptdev_hotplug_report(rec);
	ptdev_sideband_drain(rec);
	ptdev_ledger_set_stopped(&rec->ledger, rec->clock());
}

static void finish_freeze(struct ptdev_recorder *rec)
{
	disarm(rec);
	ptdev_trigger_quiesce(rec);
	rec->freezes++;
	WRITE_ONCE(rec->frozen, true);
	ptdev_recorder_changed(rec);
	ptdev_console_dump_after_oops(rec);
}

static void catch_up_with_freeze(struct ptdev_recorder *rec)
{
	if (atomic_read(&rec->state) == PTDEV_STATE_FROZEN && !rec->frozen)
		finish_freeze(rec);
}

/* Newer kernels end a task's counters, then free its memory, and only then trace its exit. */
static bool awaits_exit_trigger(const struct ptdev_recorder *rec)
{
	unsigned int i;

	for (i = 0; rec->armed && i < rec->probe_count; i++)
		if (rec->probes[i]->spec.source == PTDEV_SOURCE_EXIT)
			return ptdev_target_is_exiting(&rec->target);
	return false;
}

/* A waiter gives up at the end, so it must first see the freeze that the exit causes. */
static void note_end(struct ptdev_recorder *rec)
{
	if (awaits_exit_trigger(rec)) {
		queue_delayed_work(ptdev_workqueue, &rec->resettle_work, DIV_ROUND_UP(HZ, 100));
		return;
	}
	/* The task changed the state, by cmpxchg, before its exit_state. */
	smp_rmb();
	catch_up_with_freeze(rec);
	/* After @frozen; pairs with the acquire in has_hung_up(). */
	smp_store_release(&rec->ended, true);
	ptdev_recorder_changed(rec);
}

/* Catches up with what triggers, forks and exits did from atomic context. */
void ptdev_recorder_settle(struct ptdev_recorder *rec)
{
	unsigned int i;

	catch_up_with_freeze(rec);
	for (i = 0; i < rec->probe_count; i++)
		ptdev_attach_mend_strays(rec->probes[i]);

	if (!rec->ended && ptdev_target_is_tasks(rec->target.kind) &&
	    ptdev_attach_has_ended(rec->task_sideband))
		note_end(rec);
}

static void resettle_work(struct work_struct *work)
{
	struct ptdev_recorder *rec = container_of(work, struct ptdev_recorder, resettle_work.work);

	queue_work(ptdev_workqueue, &rec->settle_work);
}

static void settle_work(struct work_struct *work)
{
	struct ptdev_recorder *rec = container_of(work, struct ptdev_recorder, settle_work);

	mutex_lock(&rec->lock);
	if (!rec->stopped) {
		ptdev_recorder_settle(rec);
		if (IS_ENABLED(CONFIG_PREEMPT_RT))
			ptdev_stream_stop_full_traces(rec);
		if (ptdev_journal_head(&rec->journal) != rec->journal.tail)
			ptdev_recorder_wake_reader(rec);
	}
	mutex_unlock(&rec->lock);
}

static void arm(struct ptdev_recorder *rec, enum ptdev_state state)
{
	unsigned int i;

	ptdev_ledger_set_stopped(&rec->ledger, 0);
	for (i = 0; i < rec->probe_count; i++)
		ptdev_calls_forget(rec->probes[i]);
	WRITE_ONCE(rec->frozen, false);
	WRITE_ONCE(rec->armed, true);
	rec->armed_since = rec->clock();
	ptdev_trigger_log_state(rec, state);
	atomic_set(&rec->state, state);

	/* The trace before the triggers, so that none fires with nothing to show. */
	if (rec->trace)
		ptdev_attach_enable(rec->trace);
	for (i = 0; i < rec->probe_count; i++)
		if (rec->probes[i] != rec->trace)
			ptdev_attach_enable(rec->probes[i]);
}

int ptdev_recorder_enable(struct ptdev_recorder *rec, u32 flags, struct ptdev_error *err)
{
	int state = flags & PTDEV_ENABLE_PAUSED ? PTDEV_STATE_PAUSED : PTDEV_STATE_RUNNING;
	int other = flags & PTDEV_ENABLE_PAUSED ? PTDEV_STATE_RUNNING : PTDEV_STATE_PAUSED;
	int ret;

	if (ptdev_suspend_has_spoilt(rec->trace))
		return ptdev_fail(err, ESTALE,
				  "PT lost its state in a suspend: stop, and start anew");
	ptdev_recorder_settle(rec);
	if (rec->trace && state == PTDEV_STATE_PAUSED) {
		ret = ptdev_hooks_watch_switches(rec, err);
		if (ret)
			return ret;
	}
	if (flags & PTDEV_ENABLE_CLEAR) {
		if (rec->mode != PTDEV_MODE_FLIGHT || rec->armed)
			return ptdev_fail(err, EINVAL,
					  "only a flight recorder at rest can be cleared");
		ptdev_rings_clear(rec);
		ptdev_journal_clear(&rec->journal);
	}

	/* A freeze that is under way stands: nobody has seen it yet. */
	if (!rec->armed)
		arm(rec, state);
	else if (atomic_cmpxchg(&rec->state, other, state) == other)
		ptdev_trigger_log_state(rec, state);
	ptdev_trace_sync_all(rec);

	rec->persistent = rec->flags & PTDEV_RECORDER_PERSIST;
	ptdev_recorder_changed(rec);
	return 0;
}

void ptdev_recorder_disable(struct ptdev_recorder *rec)
{
	int old = atomic_read(&rec->state), new;

	do {
		new = old >= PTDEV_STATE_FREEZING ? PTDEV_STATE_FROZEN : PTDEV_STATE_DISABLED;
	} while (!atomic_try_cmpxchg(&rec->state, &old, new));

	disarm(rec);
	if (old != new)
		ptdev_trigger_log_state(rec, new);
	ptdev_recorder_settle(rec);
	ptdev_recorder_changed(rec);
}

static int check_size(u64 size, struct ptdev_error *err)
{
	if (size > PTDEV_MAX_AREA_SIZE)
		return ptdev_fail(err, E2BIG, "a ring has at most %llu MiB",
				  PTDEV_MAX_AREA_SIZE / SZ_1M);
	if (size && (size < SZ_16K || !is_power_of_2(size)))
		return ptdev_fail(err, EINVAL, "a ring's size must be a power of two, from 16 KiB");
	return 0;
}

static int check_request(const struct ptdev_create *req, struct ptdev_error *err)
{
	if (req->flags & ~RECORDER_FLAGS)
		return ptdev_fail(err, EINVAL, "unknown flags %#x", req->flags & ~RECORDER_FLAGS);
	if (req->mode > PTDEV_MODE_COUNT)
		return ptdev_fail(err, EINVAL, "unknown mode %u", req->mode);
	if ((req->flags & PTDEV_RECORDER_PERSIST) && !req->name[0])
		return ptdev_fail(err, EINVAL, "a recorder that persists needs a name");
	if (req->after_ns > PTDEV_MAX_AFTER_NS)
		return ptdev_fail(err, E2BIG, "a freeze can be delayed by at most %llu s",
				  PTDEV_MAX_AFTER_NS / NSEC_PER_SEC);
	if (req->note_size > PTDEV_MAX_NOTE)
		return ptdev_fail(err, E2BIG, "a note has at most %d bytes", PTDEV_MAX_NOTE);
	if (req->console_size > PTDEV_MAX_CONSOLE)
		return ptdev_fail(err, E2BIG, "at most %u KiB of a ring go to the console",
				  PTDEV_MAX_CONSOLE / SZ_1K);
	if (req->console_size && req->mode != PTDEV_MODE_FLIGHT)
		return ptdev_fail(err, EINVAL, "only a flight recorder prints to the console");
	/* The kernel log is for the administrator's eyes, and so is what goes into it. */
	if (req->console_size && !capable(CAP_SYS_ADMIN))
		return ptdev_fail(err, EPERM, "printing to the console needs CAP_SYS_ADMIN");
	return ptdev_check_name(req->name, err) ?: check_size(req->trace_size, err) ?:
	       check_size(req->sample_size, err);
}

static struct ptdev_recorder *alloc_recorder(const struct ptdev_create *req)
{
	struct ptdev_recorder *rec = kzalloc(sizeof(*rec), GFP_KERNEL);

	if (!rec)
		return NULL;
	memcpy(rec->name, req->name, sizeof(rec->name));
	rec->mode = req->mode;
	rec->flags = req->flags;
	rec->trace_size = PAGE_ALIGN(req->trace_size ?: SZ_4M);
	rec->sample_size = PAGE_ALIGN(req->sample_size ?: SZ_1M);
	rec->after_ns = req->after_ns;
	rec->console_size = req->console_size;
	rec->creator = task_tgid_vnr(current);
	rec->cred = get_current_cred();
	rec->pid_ns = get_pid_ns(task_active_pid_ns(current));

	kref_init(&rec->refs);
	INIT_LIST_HEAD(&rec->link);
	mutex_init(&rec->lock);
	INIT_LIST_HEAD(&rec->rings);
	xa_init(&rec->ring_index);
	init_waitqueue_head(&rec->waiters);
	INIT_WORK(&rec->settle_work, settle_work);
	INIT_DELAYED_WORK(&rec->resettle_work, resettle_work);
	ptdev_round_init(&rec->round);
	ptdev_ledger_init(&rec->ledger, req->mode == PTDEV_MODE_STREAM);
	ptdev_sideband_init(rec);
	ptdev_hotplug_attach(rec);
	return rec;
}

static int apply_request(struct ptdev_recorder *rec, const struct ptdev_create *req,
			 struct ptdev_error *err)
{
	struct ptdev_permit permit;
	int ret;

	ret = ptdev_target_init(&rec->target, req, err) ?:
	      ptdev_permit_get(&permit, req->perf_fd, !ptdev_target_is_tasks(req->target), err);
	if (!ret && (req->flags & PTDEV_RECORDER_KERNEL))
		ret = ptdev_permit_kernel(&permit, err);
	if (ret)
		return ret;
	rec->perf_fops = permit.perf_fops;
	rec->sees_kernel = req->flags & PTDEV_RECORDER_KERNEL;
	rec->may_read_code = (req->flags & PTDEV_RECORDER_KERNEL) && ptdev_may_read_kernel_code();

	rec->clock = ptdev_clock_get(req->flags & PTDEV_RECORDER_TRACE);
	if (!rec->clock)
		return ptdev_fail(err, EOPNOTSUPP, "the machine has no TSC to time a trace by");
	rec->created = rec->clock();

	rec->note = kmalloc(req->note_size, GFP_KERNEL);
	if (!rec->note)
		return -ENOMEM;
	if (copy_from_user(rec->note, u64_to_user_ptr(req->note), req->note_size))
		return -EFAULT;
	rec->note_size = req->note_size;
	return ptdev_journal_init(&rec->journal) ?: ptdev_trigger_init(rec);
}

struct ptdev_recorder *ptdev_recorder_create(const struct ptdev_create *req,
					     struct ptdev_error *err)
{
	struct ptdev_recorder *rec;
	int ret;

	ret = check_request(req, err);
	if (ret)
		return ERR_PTR(ret);
	rec = alloc_recorder(req);
	if (!rec)
		return ERR_PTR(-ENOMEM);

	/* Registered before it has counters, so that it misses no CPU or module. */
	mutex_lock(&rec->lock);
	ret = apply_request(rec, req, err) ?: ptdev_registry_add(rec, err) ?:
	      ptdev_sideband_start(rec, err) ?: ptdev_crash_attach(rec);
	rec->stopped = ret;
	mutex_unlock(&rec->lock);

	if (ret) {
		ptdev_recorder_stop(rec);
		ptdev_recorder_put(rec);
		return ERR_PTR(ret);
	}
	return rec;
}

/* Bears a recorder that was only partly made. */
static void release_parts(struct ptdev_recorder *rec)
{
	unsigned int i, count = rec->probe_count;

	atomic_set(&rec->state, PTDEV_STATE_DISABLED);
	ptdev_registry_remove(rec);
	ptdev_crash_detach(rec);
	ptdev_hooks_unwatch_switches(rec);
	for (i = count; i--;)
		ptdev_probe_detach(rec->probes[i]);
	ptdev_sideband_stop(rec);
	/* Now nothing new can reach the recorder; wait for what already has. */
	ptdev_trigger_quiesce(rec);

	ptdev_round_reset(&rec->round);
	ptdev_filters_drop(rec);
	rec->trace = NULL;
	rec->probe_count = 0;
	for (i = count; i--;)
		ptdev_probe_free(rec->probes[i]);
	ptdev_sideband_free(rec);
	ptdev_rings_free(rec);
	ptdev_ledger_free(&rec->ledger);
	ptdev_journal_free(&rec->journal);
	ptdev_target_free(&rec->target);
}

/* The caller holds a reference, and not the lock. Returns false if it was stopped already. */
bool ptdev_recorder_stop(struct ptdev_recorder *rec)
{
	struct mm_struct *mm;

	mutex_lock(&rec->lock);
	WRITE_ONCE(rec->stopped, true);
	mm = rec->mm;
	rec->mm = NULL;
	if (mm)
		release_parts(rec);
	mutex_unlock(&rec->lock);
	if (!mm)
		return false;

	wake_up_interruptible(&rec->waiters);
	cancel_delayed_work_sync(&rec->resettle_work);
	cancel_work_sync(&rec->settle_work);
	ptdev_hotplug_detach(rec, mm);
	return true;
}

static void free_recorder(struct kref *refs)
{
	struct ptdev_recorder *rec = container_of(refs, struct ptdev_recorder, refs);

	free_percpu(rec->cpus);
	kfree(rec->note);
	put_pid_ns(rec->pid_ns);
	put_cred(rec->cred);
	kfree(rec);
}

void ptdev_recorder_put(struct ptdev_recorder *rec)
{
	kref_put(&rec->refs, free_recorder);
}
