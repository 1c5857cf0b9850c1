/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The interface to perf. Only this folder knows a field of struct perf_event, struct pmu
 * or struct perf_sample_data. It calls exported functions only, but relies on behaviour
 * that perf does not promise. Check each of these against a new kernel:
 *
 * permit.c
 *  - A perf file is an anonymous inode named "[perf_event]" whose private_data is the event.
 *  - A kernel counter's ->owner is an error pointer; a user event's is not.
 *  - perf_event_open() fills in attr.sample_max_stack, and checks attr.sample_freq.
 * counter.c
 *  - A file with perf's f_op serves a kernel counter, and its last fput() releases the event.
 *  - ->header_size and ->id_header_size are the only sizes that a kernel counter lacks.
 *  - ->id, ->clock and ->ns may be replaced before the first enable, and children copy them.
 *  - attr.use_clockid makes PEBS take a sample's time from ->clock. Only perf_event_open()
 *    reads attr.clockid.
 *  - ->destroy may be chained, and runs after the last call of the overflow handler.
 *  - Children inherit ->overflow_handler and its context, and are on ->child_list under
 *    ->child_mutex. The ENABLE and DISABLE ioctls reach them.
 *  - ->state, ->oncpu and PERF_ATTACH_CONTEXT show a stalled, exited or unplugged event.
 *  - attr.enable_on_exec may be changed under ->ctx->lock, and exec clears it.
 *  - A task's ->perf_event_ctxp and its ->event_list may be walked under RCU.
 *  - pmu->read() may be called on the event's CPU with interrupts off.
 *  - The kprobe, uprobe and PT PMUs are named "kprobe", "uprobe" and "intel_pt". A PMU
 *    that CPUs share has ->task_ctx_nr == perf_invalid_context.
 *  - The kprobe PMU reads its symbol from user memory in attr.config1.
 * buffer.c
 *  - A kernel counter may be mapped. vm_ops->open() takes a reference that keeps the ring,
 *    and vm_ops->close() reads only vm_mm, vm_file and vm_pgoff.
 *  - A read-only mapping overwrites. ->waitq is woken for readers. ->rb names the ring.
 * filter.c
 *  - A tracepoint's ->filter may point to another event's, and children use their parent's.
 *  - SET_FILTER resolves paths under ctx->mutex, and a refusal damages the old ranges.
 *  - Of a range's path only the dentry's inode is used, and ->addr_filters holds the paths.
 * mute.c
 *  - perf tests attr.mmap, comm, task and context_switch at each record. It reads them
 *    again when it frees an event that is not inherited, and at no other time.
 *  - The scheduler's tracepoint comes before both switch records, and before perf
 *    schedules the next task's events. task_rename comes before the COMM record.
 *  - The PT driver reads attr.config and attr.exclude_* at each start, and accepts an
 *    event that excludes everything.
 * pt.c
 *  - The PT driver's ->stop() and ->start() may be called with interrupts off, and keep
 *    PERF_HES_STOPPED in ->hw.state.
 *  - It sets TraceEn in its copy of RTIT_CTL last in a start, and clears it first in a stop
 *    or a PMI. An interrupted stop or PMI tolerates a nested stop.
 *  - A set ->pending_disable makes perf disable the event at its next switch-out.
 *  - The driver begins with a PSB if its copy of RTIT_CTL in ->hw is 0.
 *  - It caches the output registers per CPU, so a firmware reset breaks a ring for good.
 * sample.c, sample.h
 *  - A counter that is created without a handler gets perf's own, which serves any event.
 *    It writes a sample for a dummy event too, from any context.
 *  - ->hw.interrupts is ~0 in the handler's last call before perf throttles the event.
 *  - Counters of one software event share their perf_sample_data; see ->sample_flags.
 *  - attr.sample_stack_user is read anew for each sample, and for nothing else. So are the
 *    STACK_USER and AUX bits of attr.sample_type.
 *  - A tracepoint's raw data begins with struct trace_entry.
 *  - A perf_event BPF program runs on struct bpf_perf_event_data_kern, and needs only a
 *    guard against nesting.
 */
#ifndef PTDEV_PERF_PERF_H
#define PTDEV_PERF_PERF_H

#include <linux/perf_event.h>

#include "base/config.h"
#include "compat/perf.h"

struct ptdev_probe_state;
struct ptdev_ring;
struct ptdev_targets;

/* What perf_event_open() has granted the caller. */
struct ptdev_permit {
	u64 frequency;
	u16 max_stack;
	bool kernel;
};

struct ptdev_counter_spec {
	struct perf_event_attr attr;	/* must be disabled */
	const struct ptdev_config *config;
	enum ptdev_source source;
	u64 id;
	const char *symbol;		/* a kprobe is at attr.probe_offset from it, or from 0 */
};

/*
 * A kernel counter, wrapped in a perf file so that perf's ioctls and mmap work on
 * it. The file owns the event, which can outlive ptdev_counter_release(): fput() is
 * deferred, a buffer holds the file that made it, and so can a racing caller. The event
 * can also be destroyed early, when its PMU is unregistered. So this struct, which
 * holds the module, has two references: its creator's and the event's. Inherited events
 * share their parent's counter.
 *
 * The first group of fields is the creator's, under the recorder's lock. Readers of
 * @probe hold the RCU read lock; it is NULL once the counter is released.
 */
struct ptdev_counter {
	struct ptdev_probe_state __rcu *probe;
	const struct ptdev_targets *target;	/* if no task outside that can have it; set once */
	struct ptdev_ring *ring;	/* NULL if it writes no records */
	struct list_head link;
	struct list_head ring_link;

	int cpu;			/* as requested; see ptdev_counter_cpu() */
	bool per_task;

	/* private: */
	bool owns_expression;		/* otherwise @event->filter is borrowed */
	bool keeps_kernel;		/* this and @released are under @event->ctx->lock */
	bool released;
	/* As requested, whereas muting changes @event->attr. */
	bool has_mappings, has_switches, exclude_user, exclude_kernel;
	u64 config;
	u32 stack_size;			/* likewise, as each sample changes that */
	refcount_t refs;
	struct perf_event *event;
	const struct pmu *pmu;		/* valid only right after creation */
	struct file *file;
	void (*perf_destroy)(struct perf_event *event);
	struct rcu_head rcu;
};

struct ptdev_totals {
	u64 count;
	u64 enabled_ns;
	u64 running_ns;
	u64 lost;
};

/* The kernel memory of an inherited event, with its task's context, and of a counter. */
#define PTDEV_EVENT_BYTES	(sizeof(struct perf_event) + sizeof(struct perf_event_context))
#define PTDEV_COUNTER_BYTES	(PTDEV_EVENT_BYTES + sizeof(struct ptdev_counter) + \
				 sizeof(struct file) + sizeof(struct dentry))

int ptdev_perf_init(perf_overflow_handler_t handler);

int ptdev_permit_get(struct ptdev_permit *permit, int perf_fd, bool cpu_wide,
		     struct ptdev_error *err);
int ptdev_permit_kernel(const struct ptdev_permit *permit, struct ptdev_error *err);
int ptdev_check_lockdown(struct ptdev_error *err);

/* These may sleep. */
struct ptdev_counter *ptdev_counter_create(struct ptdev_counter_spec *spec, int cpu,
					   struct task_struct *task);
int ptdev_counter_check_pmu(const struct ptdev_counter *counter, enum ptdev_source wanted,
			    bool for_cgroup, struct ptdev_error *err);
bool ptdev_counter_is_duplicate(const struct ptdev_counter *new, struct list_head *counters);
void ptdev_counter_release(struct ptdev_counter *counter);
void ptdev_counter_enable(struct ptdev_counter *counter);
void ptdev_counter_enable_on_exec(struct ptdev_counter *counter, bool on);
void ptdev_counter_disable(struct ptdev_counter *counter);
void ptdev_counter_wait_for_writer(struct ptdev_counter *counter);
void ptdev_counter_read(struct ptdev_counter *counter, struct ptdev_totals *totals);
size_t ptdev_counter_count_children(struct ptdev_counter *counter);
bool ptdev_counter_has_exited(struct ptdev_counter *counter);
bool ptdev_counter_children_differ(struct ptdev_counter *counter, bool enabled);
bool ptdev_counter_is_stalled(struct ptdev_counter *counter);

int ptdev_counter_compile_expression(struct ptdev_counter *counter, const char *text);
void ptdev_counter_share_expression(struct ptdev_counter *counter,
				    const struct ptdev_counter *owner);

/* An address filter, in the terms of struct ptdev_filter. */
struct ptdev_range {
	bool stop;
	u64 start;
	u64 size;
	struct file *file;
};

#define PTDEV_MAX_RANGES	8

unsigned int ptdev_counter_max_ranges(const struct ptdev_counter *counter);
int ptdev_counter_set_ranges(struct ptdev_counter *counter, const struct ptdev_range *ranges,
			     unsigned int count, struct ptdev_error *err);
void ptdev_counter_close_range_files(struct ptdev_counter *counter);

/* Any context, under the RCU read lock or the recorder's. */
int ptdev_counter_cpu(const struct ptdev_counter *counter);
bool ptdev_counter_is_attached(const struct ptdev_counter *counter);
bool ptdev_counter_awaits_exec(const struct ptdev_counter *counter);
u64 ptdev_counter_lost(const struct ptdev_counter *counter);
bool ptdev_pt_is_running(const struct ptdev_counter *counter);
void ptdev_counter_disable_later(struct ptdev_counter *counter);

/* Any context. Inline, as it is all that most tasks cost the hooks in the scheduler. */
static inline bool ptdev_task_has_events(struct task_struct *task)
{
	int n;

	for (n = 0; n < COMPAT_TASK_CONTEXTS; n++)
		if (rcu_access_pointer(compat_task_contexts(task)[n]))
			return true;
	return false;
}

/* Any context, under the RCU read lock. */
bool ptdev_task_has_counter(struct task_struct *task, const struct ptdev_probe_state *probe);
bool ptdev_task_is_marked(struct task_struct *task, const struct ptdev_targets *target);
void ptdev_task_clear_covered_cpus(struct task_struct *task, const struct ptdev_probe_state *probe,
				   struct cpumask *cpus);

/*
 * A muted counter stays enabled, but records nothing of the task that runs. Unlike disabling,
 * muting works in the scheduler, and lasts when perf restarts the event for reasons of its own.
 */
enum ptdev_mute {
	PTDEV_MUTE_RECORDS,	/* of mappings, names and switches, and a CPU's of forks and exits */
	PTDEV_MUTE_TRACE,	/* from its next start on */
};

/*
 * Any context but NMI and perf's own. A NULL @counter stands for @task's counter of @probe on
 * this CPU, which needs the RCU read lock. Returns whether there is one.
 */
bool ptdev_counter_mute(const struct ptdev_probe_state *probe, struct ptdev_counter *counter,
			struct task_struct *task, enum ptdev_mute what, bool mute);

/* What ptdev_pt_set() does to the trace on this CPU. */
#define PTDEV_PT_STOP		BIT(0)	/* and mute */
#define PTDEV_PT_START		BIT(1)	/* with STOP, a restart, which writes a TSC packet */
#define PTDEV_PT_KEEP_OFF	BIT(2)	/* perf must not start it at the next switch */
#define PTDEV_PT_ANY_CONTEXT	BIT(3)	/* the driver may be interrupted: do only what is safe */

/*
 * Interrupts are off, and the RCU read lock is held. A NULL @counter stands for the
 * current task's counter of @probe.
 */
u64 ptdev_counter_read_local(struct ptdev_counter *counter);
bool ptdev_counter_is_active_here(const struct ptdev_counter *counter);
void ptdev_pt_set(const struct ptdev_probe_state *probe, struct ptdev_counter *counter,
		  unsigned int actions);

#endif
