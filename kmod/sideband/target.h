/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_SIDEBAND_TARGET_H
#define PTDEV_SIDEBAND_TARGET_H

#include <linux/cpumask.h>
#include <linux/ptdev.h>

#include "perf/perf.h"

/* What a recorder records. Constant after CREATE, but for @ring_cpus. */
struct ptdev_targets {
	enum ptdev_target kind;
	cpumask_var_t cpus;
	/* Those that have rings, or are about to. Once there are probes, bits are only set. */
	cpumask_var_t ring_cpus;
	struct pid **pids;	/* of processes or threads, sorted by address */
	u32 pid_count;
	struct cgroup *cgroup;
	/* With PTDEV_RECORDER_ON_EXEC, a counter of the marker probe, which the exec will enable. */
	struct ptdev_counter *exec_counter;
};

/* Tasks with a reference each, so that the holder may sleep. */
struct ptdev_task_list {
	struct task_struct **tasks;
	size_t count;
	size_t capacity;
};

static inline bool ptdev_target_is_tasks(enum ptdev_target kind)
{
	return kind == PTDEV_TARGET_PROCESSES || kind == PTDEV_TARGET_THREADS;
}

static inline bool ptdev_target_awaits_exec(const struct ptdev_targets *target)
{
	return target->exec_counter && ptdev_counter_awaits_exec(target->exec_counter);
}

int ptdev_target_init(struct ptdev_targets *target, const struct ptdev_create *req,
		      struct ptdev_error *err);
int ptdev_target_expect_cpus(struct ptdev_targets *target, const struct ptdev_expect_cpus *req,
			     struct ptdev_error *err);
void ptdev_target_free(struct ptdev_targets *target);

bool ptdev_target_is_listed(const struct ptdev_targets *target, struct task_struct *task);
bool ptdev_target_includes(const struct ptdev_targets *target, struct task_struct *task);
bool ptdev_target_is_exiting(const struct ptdev_targets *target);

int ptdev_target_list(const struct ptdev_targets *target, bool all, struct ptdev_task_list *list);
int ptdev_task_list_threads(struct task_struct *task, struct ptdev_task_list *list);
void ptdev_task_list_free(struct ptdev_task_list *list);

#endif
