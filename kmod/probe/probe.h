/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_PROBE_PROBE_H
#define PTDEV_PROBE_PROBE_H

#include <linux/kprobes.h>

#include "probe/ring.h"
#include "probe/stacks.h"

struct ptdev_context;
struct ptdev_hit;

#define PTDEV_PROBE_SPAN	(PTDEV_PROBE_SPAN_BEGIN | PTDEV_PROBE_SPAN_END)
#define PTDEV_PROBE_LBR		(PTDEV_PROBE_BRANCHES | PTDEV_PROBE_BRANCH_CALLS)

/*
 * A probe's share of one CPU. Others only read it, for totals. Handlers can nest,
 * so the rate limit's window is not exact.
 */
struct ptdev_probe_cpu {
	struct ptdev_counter __rcu *counter;	/* its CPU-wide counter there */
	u64 hits;		/* of a probe with dummy counters, that passed the filters */
	u64 acted_at;		/* @hits when its period last elapsed */
	u64 acted_time;
	u64 last_ip;		/* where it was last entered, and by whom */
	pid_t last_tgid;
	pid_t last_pid;		/* the same, in the recorder's namespace */
	u64 missed;		/* firings that came after the freeze */
	u64 rejected;		/* events that perf counted and the filters did not pass */
	u64 last_count;		/* the counter's value at the last context switch */
	u64 cgroup_count;		/* the target cgroup's share of that */
	u64 samples;
	u64 rate_limited;
	u64 throttles;		/* of a probe that forwards */
	u64 window_start;	/* of the rate limit */
	u32 window_count;
};

/*
 * One of the user's probes, or one of the sideband probes. It is freed
 * an RCU grace period after ptdev_probe_detach(). The recorder's lock guards
 * the last group of fields; the others are constant.
 */
struct ptdev_probe_state {
	struct ptdev_context *ctx;
	struct ptdev_probe spec;
	u64 id;
	u64 bit;		/* in a filter's mask */
	char *label;
	char *symbol;
	struct file *program;
	struct perf_event_attr attr;
	bool cpu_wide;		/* one counter a CPU, whoever runs there */
	bool needs_task_filter;	/* its counters also see tasks that are no target */
	bool writes;
	bool forwards;		/* each thread's counter writes through a dummy one of the CPU */
	struct ptdev_writer writer;	/* if it @writes */
	struct ptdev_probe_cpu __percpu *cpus;
	struct ptdev_site_table *sites;	/* NULL for hooks, and events without any */
	struct ptdev_calls *calls;	/* of its function, if it waits for returns */
	struct ptdev_calls *spans;	/* shared by both ends; the end owns it */
	struct ptdev_deadline *deadline;	/* checks what it times; shared likewise */
	bool spans_by_process;		/* both ends are uprobes */
	bool spans_by_goroutine;
	struct kretprobe kprobe;	/* a plain kprobe uses only its @kp */
	atomic_t info;			/* PTDEV_INFO_* */

	struct list_head counters;
	struct ptdev_totals retired;	/* of the counters of CPUs that went offline */
	u64 inherited_bytes;		/* charged for inherited events, when last counted */
	u64 lost_reported;		/* in the stream */
	unsigned long switched;		/* jiffies at the last enable or disable */
	bool hooked;			/* its hook or kprobe is registered */
	u64 armed_at;			/* of a kprobe or uprobe that is armed, else 0 */
	u64 armed_ns;
};

/*
 * A recorder's probes. They are added under its lock, and removed only when it stops.
 * A probe is complete before @count covers it, so handlers read @list without a lock.
 */
struct ptdev_probes {
	struct ptdev_probe_state *list[PTDEV_MAX_PROBES];
	unsigned int count;
	struct ptdev_probe_state *stacks[PTDEV_STACK_MOMENTS];	/* of @list; each is set once */
	struct ptdev_probe_state *task_sideband;
	/* Every target task has a counter of this. It is @task_sideband, unless that is CPU-wide. */
	struct ptdev_probe_state *marker;
	struct ptdev_probe_state *kernel_sideband;
	unsigned int counter_count;
	bool sees_kernel;	/* also read without the lock */
};

#define ptdev_probe_sum(probe, field) ({					\
	u64 sum = 0;								\
	int cpu;								\
										\
	for_each_possible_cpu(cpu)						\
		sum += READ_ONCE(per_cpu_ptr((probe)->cpus, cpu)->field);	\
	sum;									\
})

static inline bool ptdev_probe_is_trigger(const struct ptdev_probe_state *probe)
{
	return probe->spec.action >= PTDEV_ACTION_FREEZE;
}

static inline bool ptdev_probe_is_hook(const struct ptdev_probe_state *probe)
{
	return probe->spec.source >= PTDEV_SOURCE_SIGNAL && probe->spec.source != PTDEV_SOURCE_STACK;
}

static inline bool ptdev_source_is_kernel_failure(enum ptdev_source source)
{
	return source >= PTDEV_SOURCE_OOPS && source <= PTDEV_SOURCE_LOCKUP &&
	       source != PTDEV_SOURCE_CRASH;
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

/*
 * A kprobe or uprobe is registered once, directly: through perf it would take a counter for
 * each CPU, each hit would run them all, and a uprobe would trap in every process. Like a probe
 * of stacks, it has counters only to write samples through, and those are dummy events.
 */
static inline bool ptdev_probe_has_dummies(const struct ptdev_probe_state *probe)
{
	return ptdev_probe_is_on_code(probe) || probe->spec.source == PTDEV_SOURCE_STACK;
}

static inline bool ptdev_probe_has_counters(const struct ptdev_probe_state *probe)
{
	return ptdev_probe_has_dummies(probe) ? probe->writes : !ptdev_probe_is_hook(probe);
}

static inline bool ptdev_probe_awaits_returns(const struct ptdev_probe_state *probe)
{
	return (probe->spec.flags & PTDEV_PROBE_RETURN) ||
	       (probe->spec.threshold_ns && !(probe->spec.flags & PTDEV_PROBE_SPAN_END));
}

static inline void ptdev_probe_set_info(struct ptdev_probe_state *probe, u32 flag)
{
	atomic_or(flag, &probe->info);
}

static inline bool ptdev_probe_sees_kernel(const struct ptdev_probe_state *probe)
{
	enum ptdev_source source = probe->spec.source;

	return !(probe->spec.flags & PTDEV_PROBE_NO_KERNEL) || source == PTDEV_SOURCE_KPROBE ||
	       source == PTDEV_SOURCE_WARN || source == PTDEV_SOURCE_LOCKUP ||
	       (source == PTDEV_SOURCE_EVENT && (probe->spec.flags & PTDEV_PROBE_SITES));
}

/* The calls or spans that it compares with its threshold, or NULL. */
static inline struct ptdev_calls *ptdev_probe_timed(const struct ptdev_probe_state *probe)
{
	return probe->spec.threshold_ns ? probe->spans ?: probe->calls : NULL;
}

/* A clock or a hardware event that only counts: no handler sees its events. */
static inline bool ptdev_probe_is_plain_count(const struct ptdev_probe_state *probe)
{
	return probe->spec.action == PTDEV_ACTION_COUNT && !probe->attr.sample_period;
}

/* Counts a hit towards the probe's @limit for this CPU and window. */
static inline bool ptdev_probe_within_limit(const struct ptdev_probe_state *probe, u64 now,
					    u32 limit, u64 window_ns)
{
	struct ptdev_probe_cpu *cpu = this_cpu_ptr(probe->cpus);

	if (now - cpu->window_start >= window_ns) {
		cpu->window_start = now;
		cpu->window_count = 0;
	}
	if (cpu->window_count < limit) {
		cpu->window_count++;
		return true;
	}
	this_cpu_inc(probe->cpus->rate_limited);
	return false;
}

struct ptdev_probe_state *ptdev_probe_alloc(struct ptdev_context *ctx, u64 id);
int ptdev_probes_arm(struct ptdev_context *ctx, struct ptdev_error *err);
void ptdev_probes_disarm(struct ptdev_context *ctx);
void ptdev_probes_close_files(struct ptdev_context *ctx);
void ptdev_probes_refilter(struct ptdev_context *ctx);
void ptdev_probe_detach(struct ptdev_probe_state *probe);
void ptdev_probe_free(struct ptdev_probe_state *probe);
int ptdev_probes_add(struct ptdev_context *ctx, const struct ptdev_add_probes *req,
		     struct ptdev_error *err);

/* check.c */
int ptdev_probe_check(const struct ptdev_probe_state *probe, const struct ptdev_permit *permit,
		      struct ptdev_error *err);

/* attach.c; these need the recorder's lock. */
int ptdev_attach_check_kprobe(struct ptdev_probe_state *probe, struct ptdev_error *err);
int ptdev_attach(struct ptdev_probe_state *probe, struct ptdev_error *err);
int ptdev_attach_cpu(struct ptdev_probe_state *probe, int cpu, struct ptdev_error *err);
void ptdev_detach(struct ptdev_probe_state *probe);

void ptdev_attach_enable_counter(struct ptdev_probe_state *probe, struct ptdev_counter *counter);
void ptdev_attach_enable(struct ptdev_probe_state *probe);
void ptdev_attach_disable(struct ptdev_probe_state *probe);
void ptdev_attach_freeze(struct ptdev_probe_state *probe);
void ptdev_attach_set_ring(struct ptdev_probe_state *trace, struct ptdev_ring *ring, bool on);
void ptdev_attach_sync_children(struct ptdev_probe_state *probe);
void ptdev_attach_charge_children(struct ptdev_probe_state *probe);
bool ptdev_attach_has_exited(struct ptdev_probe_state *probe);
u64 ptdev_attach_lost(struct ptdev_probe_state *probe);
void ptdev_attach_totals(struct ptdev_probe_state *probe, struct ptdev_totals *totals);

/* kprobe.c; likewise. */
int ptdev_kprobe_register(struct ptdev_probe_state *probe, struct ptdev_error *err);
void ptdev_kprobe_unregister(struct ptdev_probe_state *probe);

/* sideband.c; likewise. Call the others even if the first failed. */
int ptdev_sideband_probes_start(struct ptdev_context *ctx, struct ptdev_error *err);
void ptdev_sideband_probes_stop(struct ptdev_context *ctx);
void ptdev_sideband_probes_free(struct ptdev_context *ctx);

/* match.c; any context, under the RCU read lock. */
bool ptdev_probe_matches_task(const struct ptdev_probe_state *probe, struct task_struct *task);
bool ptdev_probe_matches_named(const struct ptdev_probe_state *probe, struct task_struct *task,
			       const char *comm);
bool ptdev_recorder_matches_named(const struct ptdev_context *ctx, struct task_struct *task,
				  const char *comm);
bool ptdev_probe_matches_mm(const struct ptdev_probe_state *probe, struct mm_struct *mm);
bool ptdev_probe_matches_hit(const struct ptdev_probe_state *probe, const struct ptdev_hit *hit);

#endif
