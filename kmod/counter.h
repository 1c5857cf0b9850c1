/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_COUNTER_H
#define PTDEV_COUNTER_H

#include <linux/perf_event.h>

struct ptdev_probe_state;
struct ptdev_recorder;
struct ptdev_ring;

/*
 * A kernel counter, wrapped in a perf file so that perf's ioctls and mmap work on
 * it. The file owns the event, which can outlive ptdev_counter_release(): fput() is
 * deferred, a ring holds the file that made it, and so can a racing caller. The event
 * can also be destroyed early, with a PMU that is unregistered. So this struct, which
 * holds the module, has two references: its maker's and the event's. Inherited events
 * share their parent's counter.
 *
 * A tracepoint's @event->filter is borrowed: ptdev_filters_unapply() before the release.
 *
 * @probe is NULL once released; readers hold the RCU read lock. The rest is
 * constant, or under the recorder's lock.
 */
struct ptdev_counter {
	struct ptdev_probe_state __rcu *probe;
	refcount_t refs;
	struct perf_event *event;
	const struct pmu *pmu;		/* for use right after the making: it may go away */
	struct file *file;
	struct ptdev_ring *ring;	/* NULL if it writes no records */
	struct list_head link;		/* in its probe's counters */
	int cpu;			/* as asked for: perf may move a shared PMU's event */
	bool is_return;			/* the second half of a timed call */
	void (*perf_destroy)(struct perf_event *event);
	struct rcu_head rcu;
};

struct ptdev_counter *ptdev_counter_create(struct ptdev_recorder *rec,
					   struct perf_event_attr *attr, u64 id, int cpu,
					   struct task_struct *task);
void ptdev_counter_release(struct ptdev_counter *counter);

long ptdev_counter_ioctl(struct ptdev_counter *counter, unsigned int cmd, unsigned long arg);
void ptdev_counter_enable(struct ptdev_counter *counter);
void ptdev_counter_enable_at_exec(struct ptdev_counter *counter, bool on);
void ptdev_counter_disable(struct ptdev_counter *counter);
bool ptdev_counter_is_attached(const struct ptdev_counter *counter);
bool ptdev_counter_has_ended(struct ptdev_counter *counter);
bool ptdev_counter_has_strays(struct ptdev_counter *counter, bool enabled);
bool ptdev_counter_is_stalled(struct ptdev_counter *counter);

typedef bool (*ptdev_event_match_fn)(struct perf_event *event, void *data);

struct perf_event *ptdev_task_find_event(struct task_struct *task,
					 const struct ptdev_probe_state *probe,
					 ptdev_event_match_fn match, void *data);

#endif
