// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * CPUs that go and come, also in a suspend. perf drops a CPU's counters for good
 * when it goes offline, so a worker makes new ones when it returns.
 *
 * That takes an address space (see buffer.c and loan.h), and a module cannot make
 * one. So a recorder keeps its creator's, and empties it once the creator is gone.
 * Its executable alone stays in use until the recorder stops, as a daemon's would.
 */

#include <linux/cpuhotplug.h>
#include <linux/cred.h>
#include <linux/kthread.h>
#include <linux/sched/mm.h>
#include <linux/userfaultfd_k.h>

#include "attach.h"
#include "hotplug.h"
#include "probe.h"
#include "recorder.h"
#include "registry.h"
#include "sideband.h"
#include "trace.h"

#define SHED_INTERVAL	(2 * HZ)

static enum cpuhp_state hotplug_state;

static void note_uncovered(struct ptdev_recorder *rec, unsigned int cpu)
{
	atomic64_cmpxchg(&per_cpu_ptr(rec->cpus, cpu)->uncovered_since, 0, rec->clock());
}

/* Runs before perf's own callback. */
static int on_offline(unsigned int cpu)
{
	struct ptdev_recorder *rec;

	rcu_read_lock();
	ptdev_for_each_recorder(rec)
		note_uncovered(rec, cpu);
	rcu_read_unlock();
	return 0;
}

/* Runs after perf's own, but making a counter takes the hotplug lock. */
static int on_online(unsigned int cpu)
{
	struct ptdev_recorder *rec;

	rcu_read_lock();
	ptdev_for_each_recorder(rec) {
		note_uncovered(rec, cpu);
		atomic64_set(&per_cpu_ptr(rec->cpus, cpu)->online_since, rec->clock());
		queue_work(ptdev_workqueue, &rec->hotplug_work);
	}
	rcu_read_unlock();
	return 0;
}

static void log_gap(struct ptdev_recorder *rec, int cpu, u64 since)
{
	struct ptdev_ring unborn = { .index = -1, .cpu = cpu, .tid = -1 };
	const struct ptdev_ring *ring = xa_load(&rec->ring_index, cpu);

	if (cpumask_test_cpu(cpu, rec->target.cpus))
		ptdev_recorder_log_gap(rec, PTDEV_GAP_OFFLINE, ring ?: &unborn,
				       max(since, rec->armed_since), 0);
}

/* Reports the gaps that are still open, up to now. */
void ptdev_hotplug_report(struct ptdev_recorder *rec)
{
	atomic64_t *since;
	u64 old;
	int cpu;

	for_each_possible_cpu(cpu) {
		since = &per_cpu_ptr(rec->cpus, cpu)->uncovered_since;
		old = atomic64_read(since);
		if (!old)
			continue;
		log_gap(rec, cpu, old);
		atomic64_set(since, rec->clock());
	}
}

/* Covers the CPU with as many probes as it can, and returns the first error. */
static int attach_all(struct ptdev_recorder *rec, int cpu, struct ptdev_error *err)
{
	struct ptdev_error later;
	unsigned int i;
	int ret;

	ret = ptdev_attach_cpu(rec->task_sideband, cpu, err);
	if (!ret && rec->kernel_sideband)
		ret = ptdev_attach_cpu(rec->kernel_sideband, cpu, err);
	for (i = 0; i < rec->probe_count; i++) {
		int failed = ptdev_attach_cpu(rec->probes[i], cpu, ret ? &later : err);

		ret = ret ?: failed;
	}
	return ret;
}

static void cover_cpu(struct ptdev_recorder *rec, int cpu)
{
	struct ptdev_cpu *state = per_cpu_ptr(rec->cpus, cpu);
	u64 since, online_since = atomic64_xchg(&state->online_since, 0);
	struct ptdev_error err = {};
	int ret;

	if (!online_since)
		return;
	/* Cleared first: if the CPU leaves again meanwhile, a new gap begins. */
	since = atomic64_xchg(&state->uncovered_since, 0) ?: online_since;
	ret = attach_all(rec, cpu, &err);
	if (ret)
		pr_info("recorder '%s' does not cover CPU %d: %s (%d)\n",
			rec->name, cpu, err.text, ret);
	if (ret || !cpu_online(cpu))
		note_uncovered(rec, cpu);

	ptdev_trace_sync_all(rec);
	if (rec->armed) {
		log_gap(rec, cpu, since);
		rec->lost.offline_ns += rec->clock() - online_since;
	}
	ptdev_sideband_rescan(rec, online_since);
}

static void hotplug_work(struct work_struct *work)
{
	struct ptdev_recorder *rec = container_of(work, struct ptdev_recorder, hotplug_work);
	const struct cred *own_cred;
	int cpu;

	mutex_lock(&rec->lock);
	if (!rec->stopped) {
		own_cred = override_creds(rec->cred);
		kthread_use_mm(rec->mm);
		/* A loan names its files by way of /proc. */
		scoped_with_init_fs() {
			for_each_possible_cpu(cpu)
				cover_cpu(rec, cpu);
		}
		kthread_unuse_mm(rec->mm);
		revert_creds(own_cred);
		ptdev_recorder_changed(rec);
	}
	mutex_unlock(&rec->lock);
}

static bool only_recorders_use(struct mm_struct *mm)
{
	struct ptdev_recorder *rec;
	int users = 0;
	bool only;

	mutex_lock(&ptdev_registry_lock);
	ptdev_for_each_recorder(rec)
		users += READ_ONCE(rec->mm) == mm;
	only = atomic_read(&mm->mm_users) == users;
	mutex_unlock(&ptdev_registry_lock);
	return only;
}

/*
 * One at a time, as a sealed mapping would fail the whole range. What a userfaultfd
 * watches stays: unmapping it would wait for that file's reader, perhaps for ever.
 */
static void unmap_all(struct mm_struct *mm)
{
	unsigned long start, end = 0;
	struct vm_area_struct *vma;

	do {
		mmap_read_lock(mm);
		vma = find_vma(mm, end);
		while (vma && userfaultfd_armed(vma))
			vma = find_vma(mm, vma->vm_end);
		if (vma) {
			start = vma->vm_start;
			end = vma->vm_end;
		}
		mmap_read_unlock(mm);
		if (vma)
			vm_munmap(start, end - start);
	} while (vma);
}

static void shed_work(struct work_struct *work)
{
	struct ptdev_recorder *rec = container_of(work, struct ptdev_recorder, shed_work.work);

	mutex_lock(&rec->lock);
	if (!rec->stopped && only_recorders_use(rec->mm)) {
		kthread_use_mm(rec->mm);
		unmap_all(rec->mm);
		kthread_unuse_mm(rec->mm);
	} else if (!rec->stopped) {
		ptdev_hotplug_creator_left(rec);
	}
	mutex_unlock(&rec->lock);
}

/* The creator has closed its file; it may or may not be exiting. */
void ptdev_hotplug_creator_left(struct ptdev_recorder *rec)
{
	queue_delayed_work(ptdev_workqueue, &rec->shed_work, SHED_INTERVAL);
}

void ptdev_hotplug_attach(struct ptdev_recorder *rec)
{
	rec->mm = current->mm;
	mmget(rec->mm);
	INIT_WORK(&rec->hotplug_work, hotplug_work);
	/* Not deferrable: on an idle CPU that would keep the memory for any length of time. */
	INIT_DELAYED_WORK(&rec->shed_work, shed_work);
}

/* The recorder is stopped, and out of the registry for a grace period. */
void ptdev_hotplug_detach(struct ptdev_recorder *rec, struct mm_struct *mm)
{
	cancel_work_sync(&rec->hotplug_work);
	cancel_delayed_work_sync(&rec->shed_work);
	mmput(mm);
}

int __init ptdev_hotplug_init(void)
{
	int ret = cpuhp_setup_state_nocalls(CPUHP_AP_ONLINE_DYN, "ptdev:online", on_online,
					    on_offline);

	if (ret < 0)
		return ret;
	hotplug_state = ret;
	return 0;
}

void ptdev_hotplug_exit(void)
{
	cpuhp_remove_state_nocalls(hotplug_state);
}
