// SPDX-License-Identifier: GPL-2.0-or-later
/* Targets: the CPUs and tasks that a recorder records. */

#include <linux/bsearch.h>
#include <linux/cgroup.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/sort.h>
#include <linux/uaccess.h>

#include "base/request.h"
#include "sideband/target.h"

static int add_to_mask(struct cpumask *cpus, u32 cpu, struct ptdev_error *err)
{
	if (cpu >= nr_cpu_ids || !cpu_possible(cpu))
		return ptdev_fail(err, ENODEV, "there is no CPU %u", cpu);
	cpumask_set_cpu(cpu, cpus);
	return 0;
}

static int add_target_task(struct ptdev_targets *target, u32 id, struct ptdev_error *err)
{
	bool process = target->kind == PTDEV_TARGET_PROCESSES;
	struct task_struct *task;
	struct pid *pid = NULL;

	rcu_read_lock();
	task = pid_task(find_vpid(id), PIDTYPE_PID);
	/* A process lives on when its first thread has ended. */
	if (task && process && atomic_read(&task->signal->live))
		pid = get_task_pid(task, PIDTYPE_TGID);
	else if (task && !process && !(task->flags & PF_EXITING))
		pid = get_task_pid(task, PIDTYPE_PID);
	rcu_read_unlock();

	if (!pid)
		return ptdev_fail(err, ESRCH, "%s %u does not exist, or has ended",
				  process ? "process" : "thread", id);
	target->pids[target->pid_count++] = pid;
	return 0;
}

static int set_cgroup(struct ptdev_targets *target, int fd, struct ptdev_error *err)
{
#ifdef CONFIG_CGROUPS
	struct cgroup *cgroup = cgroup_get_from_fd(fd);

	if (IS_ERR(cgroup))
		return ptdev_fail(err, EBADF, "the target is not a directory of cgroup v2");
	target->cgroup = cgroup;
	return 0;
#else
	return ptdev_fail(err, EOPNOTSUPP, "the kernel lacks CONFIG_CGROUPS");
#endif
}

static int check_request(const struct ptdev_create *req, struct ptdev_error *err)
{
	const u32 task_flags = PTDEV_RECORDER_INHERIT | PTDEV_RECORDER_PER_THREAD |
			       PTDEV_RECORDER_ON_EXEC | PTDEV_RECORDER_CPU_WIDE;

	if (req->target > PTDEV_TARGET_CGROUP)
		return ptdev_fail(err, EINVAL, "unknown kind of target %u", req->target);
	if (req->target_count > PTDEV_MAX_TARGETS)
		return ptdev_fail(err, E2BIG, "a recorder has at most %d targets",
				  PTDEV_MAX_TARGETS);
	if (req->cgroup_fd && req->target != PTDEV_TARGET_CGROUP)
		return ptdev_fail(err, EINVAL, "cgroup_fd is set, but the target is no cgroup");

	if (!ptdev_target_is_tasks(req->target))
		return req->flags & task_flags ?
		       ptdev_fail(err, EINVAL, "the flags need processes or threads as target") : 0;

	if (!req->target_count)
		return ptdev_fail(err, EINVAL, "no task is listed");
	if ((req->flags & PTDEV_RECORDER_INHERIT) && (req->flags & PTDEV_RECORDER_PER_THREAD))
		return ptdev_fail(err, EINVAL, "a thread's own ring cannot be inherited");
	if ((req->flags & PTDEV_RECORDER_CPU_WIDE) && (req->flags & PTDEV_RECORDER_PER_THREAD))
		return ptdev_fail(err, EINVAL, "a thread's own ring needs a counter of that thread");
	if ((req->flags & PTDEV_RECORDER_ON_EXEC) && req->target_count != 1)
		return ptdev_fail(err, EINVAL, "only one target can wait to exec");
	return 0;
}

static int compare_pids(const void *a, const void *b)
{
	const struct pid *first = *(struct pid *const *)a, *second = *(struct pid *const *)b;

	return (first > second) - (first < second);
}

/* The caller calls ptdev_target_free() even if this fails. */
int ptdev_target_init(struct ptdev_targets *target, const struct ptdev_create *req,
		      struct ptdev_error *err)
{
	u32 __user *ids = u64_to_user_ptr(req->targets);
	bool tasks = ptdev_target_is_tasks(req->target);
	u32 i, id;
	int ret;

	ret = check_request(req, err);
	if (ret)
		return ret;
	target->kind = req->target;

	if (!zalloc_cpumask_var(&target->cpus, GFP_KERNEL) ||
	    !zalloc_cpumask_var(&target->ring_cpus, GFP_KERNEL))
		return -ENOMEM;
	if (tasks || !req->target_count)
		cpumask_copy(target->cpus, cpu_possible_mask);
	if (tasks) {
		target->pids = kvcalloc(req->target_count, sizeof(*target->pids), GFP_KERNEL);
		if (!target->pids)
			return -ENOMEM;
	}

	for (i = 0; i < req->target_count; i++) {
		if (get_user(id, ids + i))
			return -EFAULT;
		ret = tasks ? add_target_task(target, id, err) :
			      add_to_mask(target->cpus, id, err);
		if (ret) {
			err->index = i;
			return ret;
		}
	}
	cpumask_copy(target->ring_cpus, target->cpus);
	sort(target->pids, target->pid_count, sizeof(*target->pids), compare_pids, NULL);
	return req->target == PTDEV_TARGET_CGROUP ? set_cgroup(target, req->cgroup_fd, err) : 0;
}

int ptdev_target_expect_cpus(struct ptdev_targets *target, const struct ptdev_expect_cpus *req,
			     struct ptdev_error *err)
{
	u32 __user *ids = u64_to_user_ptr(req->cpus);
	cpumask_var_t expected;
	int cpu, ret = 0;
	u32 i, id;

	if (req->reserved)
		return ptdev_fail(err, EINVAL, "a reserved field is set");
	if (req->count > PTDEV_MAX_TARGETS)
		return ptdev_fail(err, E2BIG, "at most %d CPUs can be listed", PTDEV_MAX_TARGETS);
	if (!zalloc_cpumask_var(&expected, GFP_KERNEL))
		return -ENOMEM;
	for (i = 0; i < req->count && !ret; i++)
		ret = get_user(id, ids + i) ?: add_to_mask(expected, id, err);
	if (!ret && !cpumask_intersects(expected, target->ring_cpus))
		ret = ptdev_fail(err, EINVAL, "no CPU of the target is listed");
	/* Bit by bit, as the switch hook may be setting others. */
	for_each_cpu(cpu, target->cpus)
		if (!ret && !cpumask_test_cpu(cpu, expected))
			cpumask_clear_cpu(cpu, target->ring_cpus);
	free_cpumask_var(expected);
	return ret;
}

void ptdev_target_free(struct ptdev_targets *target)
{
	while (target->pid_count)
		put_pid(target->pids[--target->pid_count]);
	kvfree(target->pids);
	free_cpumask_var(target->cpus);
	free_cpumask_var(target->ring_cpus);
#ifdef CONFIG_CGROUPS
	if (target->cgroup)
		cgroup_put(target->cgroup);
#endif
}

/* Whether the request listed @task, or its process. */
bool ptdev_target_is_listed(const struct ptdev_targets *target, struct task_struct *task)
{
	struct pid *pid = target->kind == PTDEV_TARGET_PROCESSES ? task_tgid(task) : task_pid(task);

	return bsearch(&pid, target->pids, target->pid_count, sizeof(pid), compare_pids);
}

static bool is_exiting(const struct task_struct *task)
{
	return (READ_ONCE(task->flags) & PF_EXITING) && !READ_ONCE(task->exit_state);
}

/* Whether a named thread, or one of a named process, has begun to exit and is no zombie yet. */
bool ptdev_target_is_exiting(const struct ptdev_targets *target)
{
	struct task_struct *task, *thread;
	bool exiting = false;
	u32 i;

	rcu_read_lock();
	for (i = 0; i < target->pid_count && !exiting; i++) {
		task = pid_task(target->pids[i], PIDTYPE_PID);
		if (task && target->kind == PTDEV_TARGET_THREADS)
			exiting = is_exiting(task);
		else if (task)
			for_each_thread(task, thread)
				exiting |= is_exiting(thread);
	}
	rcu_read_unlock();
	return exiting;
}

/* Any context, under the RCU read lock. */
bool ptdev_target_includes(const struct ptdev_targets *target, struct task_struct *task)
{
	if (target->kind == PTDEV_TARGET_CPUS)
		return true;
	if (target->kind == PTDEV_TARGET_CGROUP)
		return task_under_cgroup_hierarchy(task, target->cgroup);

	if (ptdev_target_awaits_exec(target))
		return false;
	/* Descendants are known by the counters that they inherited. */
	return ptdev_task_is_marked(task, target) || ptdev_target_is_listed(target, task);
}

/* Keeps counting when the list is full, so that the caller can retry with the right size. */
static void list_task(struct ptdev_task_list *list, struct task_struct *task)
{
	if (list->count < list->capacity)
		list->tasks[list->count] = get_task_struct(task);
	list->count++;
}

static void list_threads(const void *data, struct ptdev_task_list *list)
{
	const struct task_struct *task = data;
	struct task_struct *thread;

	for_each_thread(task, thread)
		list_task(list, thread);
}

static void list_named(const void *data, struct ptdev_task_list *list)
{
	const struct ptdev_targets *target = data;
	struct task_struct *task;
	u32 i;

	for (i = 0; i < target->pid_count; i++) {
		task = pid_task(target->pids[i], PIDTYPE_PID);
		if (task && target->kind == PTDEV_TARGET_THREADS)
			list_task(list, task);
		else if (task)
			list_threads(task, list);
	}
}

static void list_all(const void *target, struct ptdev_task_list *list)
{
	struct task_struct *process, *thread;

	for_each_process_thread(process, thread)
		if (ptdev_target_includes(target, thread))
			list_task(list, thread);
}

void ptdev_task_list_free(struct ptdev_task_list *list)
{
	size_t i;

	for (i = 0; i < min(list->count, list->capacity); i++)
		put_task_struct(list->tasks[i]);
	kvfree(list->tasks);
}

static int fill_list(void (*walk)(const void *data, struct ptdev_task_list *list), const void *data,
		     struct ptdev_task_list *list)
{
	size_t capacity = 256;

	for (;;) {
		*list = (struct ptdev_task_list){ .capacity = capacity };
		list->tasks = kvmalloc_array(capacity, sizeof(*list->tasks), GFP_KERNEL);
		if (!list->tasks)
			return -ENOMEM;

		rcu_read_lock();
		walk(data, list);
		rcu_read_unlock();
		if (list->count <= capacity)
			return 0;

		capacity = 2 * list->count;
		ptdev_task_list_free(list);
	}
}

/*
 * Lists the named threads, or the threads of the named processes. With @all, it lists every
 * thread that the target includes, grouped by process.
 */
int ptdev_target_list(const struct ptdev_targets *target, bool all, struct ptdev_task_list *list)
{
	return fill_list(all ? list_all : list_named, target, list);
}

int ptdev_task_list_threads(struct task_struct *task, struct ptdev_task_list *list)
{
	return fill_list(list_threads, task, list);
}
