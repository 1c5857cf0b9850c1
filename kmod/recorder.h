/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_RECORDER_H
#define PTDEV_RECORDER_H

#include <linux/hrtimer.h>
#include <linux/irq_work.h>
#include <linux/kref.h>
#include <linux/ptdev.h>
#include <linux/smp.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "clock.h"
#include "journal.h"
#include "ledger.h"
#include "round.h"
#include "target.h"

#define PTDEV_MEMBER_CACHE	32

/* A thread that the journal already has as a member of the cgroup, and where. */
struct ptdev_member_cache {
	pid_t tid;
	u64 journal_head;
};

/* Used on its own CPU with interrupts off, unless noted. */
struct ptdev_cpu {
	struct ptdev_recorder *rec;
	struct irq_work after_switch;
	struct irq_work after_trigger;
	/* Any CPU may send @call, once it has set @call_busy. */
	call_single_data_t call;
	atomic_t call_busy;
	/* Since when it has had no counters, and been back without them; or 0. Any CPU. */
	atomic64_t uncovered_since;
	atomic64_t online_since;
	struct ptdev_member_cache members[PTDEV_MEMBER_CACHE];
};

/*
 * Lifetime: the registry and each bound file hold a reference. Stopping releases
 * everything but this struct, sets @stopped, and is final: after it, @target and
 * the probes dangle. A recorder holds the module only through its counters.
 *
 * Locks, outermost first:
 *	a session's lock, or that of the power notifiers
 *	@lock			all that is not marked otherwise
 *	the registry's lock	also taken by the module notifier
 *	@ledger.lock
 *	any process's mmap lock
 * perf's, kprobes' and tracepoints' mutexes and the CPU hotplug lock are taken inside
 * @lock, so a hotplug callback must not take it.
 *
 * Handlers and hooks run in any context, NMI included, and take no lock. They hold
 * the RCU read lock, and use the first two groups of fields. Beyond those they only
 * fill @ledger.hints, wake @waiters and queue work; a panic also walks @rings.
 */
struct ptdev_recorder {
	/* Constant after CREATE. */
	char name[PTDEV_NAME_SIZE];
	enum ptdev_mode mode;
	u32 flags;
	struct ptdev_targets target;
	size_t trace_size;
	size_t sample_size;
	u64 after_ns;
	u32 console_size;
	u32 note_size;
	void *note;
	u64 created;
	pid_t creator;
	bool may_read_code;
	const struct cred *cred;
	struct pid_namespace *pid_ns;
	const struct file_operations *perf_fops;
	ptdev_clock_fn clock;
	struct ptdev_probe_state *task_sideband;
	struct ptdev_probe_state *kernel_sideband;
	struct perf_event *exec_witness;	/* a counter that exec will enable */
	struct ptdev_cpu __percpu *cpus;

	/* Changed by requests under @lock, and by triggers with cmpxchg. */
	atomic_t state;
	/* Written by the trigger that won the change; stable once @frozen. */
	struct ptdev_record_trigger freeze;
	struct irq_work tail_start;
	struct hrtimer tail_timer;
	struct ptdev_journal journal;
	/* Probes are only added, and are complete before the count covers them. */
	struct ptdev_probe_state *probes[PTDEV_MAX_PROBES];
	unsigned int probe_count;
	struct ptdev_probe_state *trace;
	struct ptdev_filters __rcu *filters;
	bool armed;				/* the probes' counters are enabled */
	struct ptdev_crash *crash;		/* for a panic alone: freed with no grace period */

	struct kref refs;
	struct list_head link;			/* in the registry */
	struct mutex lock;
	/* The creator's, until the stop; see hotplug.c. Also read under the registry's lock. */
	struct mm_struct *mm;
	struct list_head rings;
	struct xarray ring_index;
	unsigned int ring_count;
	unsigned int counter_count;
	u64 memory;
	u64 freezes;
	u64 armed_since;
	u64 suspended_since;
	struct ptdev_losses lost;		/* those that no other part keeps */
	bool switch_hooked;
	bool persistent;
	struct ptdev_ledger ledger;
	struct ptdev_round round;		/* of a stream, while it is being read */
	bool described;				/* the stream has the current description */

	/* Also read without the lock, by readers and those who sleep on @waiters. */
	bool sees_kernel;
	bool readable;
	bool frozen;				/* the freeze is complete */
	bool ended;
	bool stopped;
	wait_queue_head_t waiters;

	struct work_struct settle_work;
	struct delayed_work resettle_work;	/* queues @settle_work */
	struct work_struct hotplug_work;
	struct delayed_work shed_work;
};

extern struct workqueue_struct *ptdev_workqueue;

static inline bool ptdev_is_recording(const struct ptdev_recorder *rec)
{
	int state = atomic_read(&rec->state);

	return state == PTDEV_STATE_RUNNING || state == PTDEV_STATE_FREEZING;
}

static inline unsigned int ptdev_probe_count(const struct ptdev_recorder *rec)
{
	/* Pairs with the release in ptdev_probes_add(). */
	return smp_load_acquire(&rec->probe_count);
}

struct ptdev_recorder *ptdev_recorder_create(const struct ptdev_create *req,
					     struct ptdev_error *err);
bool ptdev_recorder_stop(struct ptdev_recorder *rec);
void ptdev_recorder_put(struct ptdev_recorder *rec);
void ptdev_recorder_wake_reader(struct ptdev_recorder *rec);
void ptdev_recorder_log_gap(struct ptdev_recorder *rec, enum ptdev_gap_cause cause,
			    const struct ptdev_ring *ring, u64 start, u64 offset);

int ptdev_recorder_lock(struct ptdev_recorder *rec, struct ptdev_error *err);
/* These need the lock. */
void ptdev_recorder_changed(struct ptdev_recorder *rec);
void ptdev_recorder_settle(struct ptdev_recorder *rec);
int ptdev_recorder_enable(struct ptdev_recorder *rec, u32 flags, struct ptdev_error *err);
void ptdev_recorder_disable(struct ptdev_recorder *rec);

#endif
