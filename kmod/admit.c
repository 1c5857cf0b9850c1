// SPDX-License-Identifier: GPL-2.0-or-later
/* Evaluating the filters that perf cannot: on tasks, and BPF predicates. */

#include <linux/filter.h>

#include "filter.h"
#include "probe.h"
#include "recorder.h"

static bool matches_task(const struct ptdev_filter_state *filter, struct task_struct *task,
			 struct pid_namespace *ns)
{
	if (filter->spec.kind == PTDEV_FILTER_COMM)
		return !strncmp(task->comm, filter->text, TASK_COMM_LEN - 1);
	return filter->spec.start == task_tgid_nr_ns(task, ns) ||
	       filter->spec.start == task_pid_nr_ns(task, ns);
}

static bool kind_admits(const struct ptdev_filters *filters, enum ptdev_filter_kind kind,
			const struct ptdev_probe_state *probe, struct task_struct *task)
{
	const struct ptdev_filter_state *filter;

	if (!(filters->probes[kind] & probe->bit))
		return true;
	for (filter = filters->items; filter < filters->items + filters->count; filter++)
		if (filter->spec.kind == kind && (filter->spec.probes & probe->bit) &&
		    matches_task(filter, task, probe->rec->pid_ns))
			return true;
	return false;
}

bool ptdev_filters_admit_task(const struct ptdev_probe_state *probe, struct task_struct *task)
{
	const struct ptdev_filters *filters = rcu_dereference(probe->rec->filters);

	return !filters || (kind_admits(filters, PTDEV_FILTER_PID, probe, task) &&
			    kind_admits(filters, PTDEV_FILTER_COMM, probe, task));
}

static DEFINE_PER_CPU(int, predicates_running);

/*
 * PERF_EVENT_IOC_SET_BPF would not do: it cannot be undone, refuses counters with
 * a handler of their own, and on a tracepoint filters for every user of perf.
 */
bool ptdev_filters_admit_event(const struct ptdev_probe_state *probe, struct perf_event *event,
			       struct perf_sample_data *data, struct pt_regs *regs)
{
	const struct ptdev_filters *filters = rcu_dereference(probe->rec->filters);
	struct bpf_perf_event_data_kern context = {
		.regs = perf_arch_bpf_user_pt_regs(regs),
		.data = data,
		.event = event,
	};
	const struct ptdev_filter_state *filter;
	bool admitted;

	if (!IS_ENABLED(CONFIG_BPF_SYSCALL) || !filters ||
	    !(filters->probes[PTDEV_FILTER_BPF] & probe->bit))
		return true;

	/* perf leaves it unset, and a program can read it. */
	if (!compat_sample_has_address(data))
		data->addr = 0;

	/* Programs do not expect to nest; perf drops such an event too. */
	admitted = this_cpu_inc_return(predicates_running) == 1;
	for (filter = filters->items; filter < filters->items + filters->count; filter++)
		if (admitted && filter->program && (filter->spec.probes & probe->bit))
			admitted = bpf_prog_run(filter->program, &context);
	this_cpu_dec(predicates_running);
	return admitted;
}
