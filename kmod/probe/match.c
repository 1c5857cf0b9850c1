// SPDX-License-Identifier: GPL-2.0-or-later
/* Decides whether a hit counts: the target, and the filters that perf cannot evaluate. */

#include "perf/sample.h"
#include "probe/context.h"
#include "probe/filter.h"

static bool matches_task(const struct ptdev_filter_state *filter, struct task_struct *task,
			 const char *comm, struct pid_namespace *ns)
{
	if (filter->spec.kind == PTDEV_FILTER_COMM)
		return !strncmp(comm, filter->text, TASK_COMM_LEN - 1);
	return filter->spec.start == task_tgid_nr_ns(task, ns) ||
	       filter->spec.start == task_pid_nr_ns(task, ns);
}

static bool kind_matches(const struct ptdev_filters *filters, enum ptdev_filter_kind kind,
			 const struct ptdev_probe_state *probe, struct task_struct *task,
			 const char *comm)
{
	const struct ptdev_filter_state *filter;

	if (!(filters->probes[kind] & probe->bit))
		return true;
	for (filter = filters->items; filter < filters->items + filters->count; filter++)
		if (filter->spec.kind == kind && (filter->spec.probes & probe->bit) &&
		    matches_task(filter, task, comm, probe->ctx->config.pid_ns))
			return true;
	return false;
}

static bool filters_match(const struct ptdev_filters *filters,
			  const struct ptdev_probe_state *probe, struct task_struct *task,
			  const char *comm)
{
	return kind_matches(filters, PTDEV_FILTER_PID, probe, task, comm) &&
	       kind_matches(filters, PTDEV_FILTER_COMM, probe, task, comm);
}

/* As if @task had the name @comm. */
bool ptdev_probe_matches_named(const struct ptdev_probe_state *probe, struct task_struct *task,
			       const char *comm)
{
	const struct ptdev_filters *filters = rcu_dereference(probe->ctx->filters);
	const struct ptdev_probe_state *marker = probe->ctx->probes.marker;

	if (probe->needs_task_filter && !ptdev_target_includes(&probe->ctx->target, task))
		return false;
	/*
	 * As with counters of tasks, a listed process's new thread is recorded only if it inherits,
	 * and a set-user-ID program is not.
	 */
	if (probe->needs_task_filter &&
	    (probe->spec.source == PTDEV_SOURCE_TRACE || probe->spec.source == PTDEV_SOURCE_STACK) &&
	    marker && !ptdev_task_has_counter(task, marker))
		return false;
	return !filters || filters_match(filters, probe, task, comm);
}

bool ptdev_probe_matches_task(const struct ptdev_probe_state *probe, struct task_struct *task)
{
	return ptdev_probe_matches_named(probe, task, task->comm);
}

/* Whether any probe could record @task, or fire in it. */
bool ptdev_recorder_matches_named(const struct ptdev_context *ctx, struct task_struct *task,
				  const char *comm)
{
	const struct ptdev_filters *filters = rcu_dereference(ctx->filters);
	unsigned int i, count = ptdev_probe_count(ctx);
	const struct ptdev_probe_state *probe;

	if (!ptdev_target_includes(&ctx->target, task))
		return false;
	if (!ptdev_filters_select_tasks(filters))
		return true;
	for (i = 0; i < count; i++) {
		probe = ctx->probes.list[i];
		if (!ptdev_source_is_kernel_failure(probe->spec.source) &&
		    filters_match(filters, probe, task, comm))
			return true;
	}
	return false;
}

static bool runs_program(struct mm_struct *mm, const struct file *program)
{
	struct file *exe = mm ? rcu_dereference(mm->exe_file) : NULL;

	return exe && READ_ONCE(exe->f_inode) == file_inode(program);
}

/* A task may change its name at any time, so this leaves comm filters to each hit. */
static bool has_target_thread(const struct ptdev_probe_state *probe, struct task_struct *task)
{
	const struct ptdev_filters *filters = rcu_dereference(probe->ctx->filters);
	struct task_struct *thread;

	for_each_thread(task, thread)
		if (ptdev_target_includes(&probe->ctx->target, thread) &&
		    (!filters || kind_matches(filters, PTDEV_FILTER_PID, probe, thread, NULL)))
			return true;
	return false;
}

/* Whether a uprobe is to be in that address space, which vfork() lets processes share. */
bool ptdev_probe_matches_mm(const struct ptdev_probe_state *probe, struct mm_struct *mm)
{
	struct task_struct *task, *thread;

	if (probe->program && !runs_program(mm, probe->program))
		return false;
	if (current->mm == mm && has_target_thread(probe, current))
		return true;
#ifdef CONFIG_MEMCG
	task = rcu_dereference(mm->owner);
	if (task)
		return has_target_thread(probe, task);
#endif
	for_each_process_thread(task, thread)
		if (READ_ONCE(thread->mm) == mm && has_target_thread(probe, thread))
			return true;
	return false;
}

bool ptdev_probe_matches_hit(const struct ptdev_probe_state *probe, const struct ptdev_hit *hit)
{
	const struct ptdev_filters *filters = rcu_dereference(probe->ctx->filters);
	const struct ptdev_filter_state *filter;

	if (!ptdev_probe_matches_task(probe, current) ||
	    (probe->program && !runs_program(current->mm, probe->program)))
		return false;
	if (ptdev_probe_is_on_code(probe) &&
	    !cpumask_test_cpu(smp_processor_id(), probe->ctx->target.cpus))
		return false;
	if (!filters || !(filters->probes[PTDEV_FILTER_BPF] & probe->bit))
		return true;
	for (filter = filters->items; filter < filters->items + filters->count; filter++)
		if (filter->program && (filter->spec.probes & probe->bit) &&
		    !ptdev_hit_run_bpf(hit, filter->program,
				       filters->spares[__ffs64(probe->bit)]))
			return false;
	return true;
}
