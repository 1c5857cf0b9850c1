/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_PROBE_H
#define PTDEV_PROBE_H

#include <linux/kprobes.h>
#include <linux/perf_event.h>
#include <linux/ptdev.h>

#include "ring.h"

/* In the kprobe and uprobe PMUs' config: their format "retprobe". */
#define PTDEV_CONFIG_RETURN	BIT_ULL(0)

/*
 * A probe's share of one CPU. Others only read it, for totals. Handlers can nest,
 * so the rate limit's window is not exact.
 */
struct ptdev_probe_cpu {
	/* Its CPU-wide counter there, and the one on the return of a timed user call. */
	struct ptdev_counter __rcu *counters[2];
	u64 rejected;		/* events that perf counted and the filters did not pass */
	u64 accounted;		/* the counter's value at the last context switch */
	u64 booked;		/* how much of that was the target cgroup's */
	u64 samples;
	u64 rate_limited;
	u64 window_start;	/* of the rate limit */
	u32 window_count;
};

struct ptdev_totals {
	u64 count;
	u64 enabled_ns;
	u64 running_ns;
	u64 lost;
};

/*
 * One of the user's probes, or one of the two that feed the ledger. It is freed
 * an RCU grace period after ptdev_probe_detach(). The recorder's lock guards
 * the last group of fields; the others are constant.
 */
struct ptdev_probe_state {
	struct ptdev_recorder *rec;
	struct ptdev_probe spec;
	u64 id;
	u64 bit;		/* in a filter's mask */
	char *label;
	char *symbol;
	struct file *file;	/* of a uprobe */
	struct file *program;
	struct perf_event_attr attr;
	bool cpu_wide;		/* one counter a CPU, whoever runs there */
	bool writes;
	unsigned int resets;	/* ptdev_suspend_resets() when it was made */
	enum ptdev_buffer_kind buffer_kind;
	struct ptdev_probe_cpu __percpu *cpus;
	struct ptdev_calls *calls;
	struct kretprobe returns;	/* of timed kernel calls, if it has a handler */

	struct list_head counters;
	struct ptdev_totals departed;	/* of counters that went with their CPUs */
	u64 lost_reported;		/* in the stream */
	unsigned long switched;		/* jiffies at the last enable or disable */
	bool hooked;
};

static inline bool ptdev_probe_is_trigger(const struct ptdev_probe_state *probe)
{
	return probe->spec.action >= PTDEV_ACTION_FREEZE;
}

static inline bool ptdev_probe_has_counters(const struct ptdev_probe_state *probe)
{
	return probe->spec.source < PTDEV_SOURCE_SIGNAL;
}

static inline bool ptdev_probe_is_tracepoint(const struct ptdev_probe_state *probe)
{
	return probe->spec.source == PTDEV_SOURCE_EVENT && probe->spec.type == PERF_TYPE_TRACEPOINT;
}

static inline bool ptdev_probe_is_on_code(const struct ptdev_probe_state *probe)
{
	return probe->spec.source == PTDEV_SOURCE_KPROBE ||
	       probe->spec.source == PTDEV_SOURCE_UPROBE;
}

/* A clock or a hardware event that only counts: no handler sees its events. */
static inline bool ptdev_probe_counts_unseen(const struct ptdev_probe_state *probe)
{
	return probe->spec.action == PTDEV_ACTION_COUNT && !probe->attr.sample_period;
}

struct ptdev_probe_state *ptdev_probe_alloc(struct ptdev_recorder *rec, u64 id);
void ptdev_probe_detach(struct ptdev_probe_state *probe);
void ptdev_probe_free(struct ptdev_probe_state *probe);
int ptdev_probes_add(struct ptdev_recorder *rec, const struct ptdev_add_probes *req,
		     struct ptdev_error *err);

#endif
