// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Where a probe's counters go. A CPU-wide probe has one on each CPU. Any other
 * has one for each thread, or for each thread and CPU where it writes to the
 * CPUs' rings.
 */

#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "attach.h"
#include "counter.h"
#include "filter.h"
#include "loan.h"
#include "probe.h"
#include "recorder.h"
#include "registry.h"
#include "request.h"
#include "suspend.h"

/* Sweeps for new threads end by then, even if the target makes them faster. */
#define MAX_SWEEPS	8

static bool is_sideband(const struct ptdev_probe_state *probe)
{
	return probe->id < PTDEV_ID_PROBE;
}

static struct ptdev_counter __rcu **cpu_slot(struct ptdev_probe_state *probe, int cpu,
					     bool is_return)
{
	return &per_cpu_ptr(probe->cpus, cpu)->counters[is_return];
}

static int explain_busy(const struct ptdev_probe_state *probe, struct ptdev_error *err)
{
	char name[PTDEV_NAME_SIZE];
	pid_t creator;

	if (probe->spec.source != PTDEV_SOURCE_TRACE)
		return ptdev_fail(err, EBUSY, "the PMU is in use");
	if (!ptdev_registry_find_tracer(probe->rec, name, &creator))
		return ptdev_fail(err, EBUSY, "PT is in use by another program, such as perf");
	if (name[0])
		return ptdev_fail(err, EBUSY, "PT is in use by the recorder '%s'", name);
	return ptdev_fail(err, EBUSY, "PT is in use by the recorder of process %d", creator);
}

static int explain(const struct ptdev_probe_state *probe, int ret, struct ptdev_error *err)
{
	bool on_code = ptdev_probe_is_on_code(probe);

	switch (ret) {
	case -EBUSY:
		return explain_busy(probe, err);
	case -ENOENT:
		if (probe->file)
			return ptdev_fail(err, ENOENT,
					  "a uprobe needs /proc and CONFIG_UPROBE_EVENTS");
		return ptdev_fail(err, ENOENT, on_code ? "the kernel has no such function" :
						       "this machine has no such event");
	case -EADDRNOTAVAIL:
		return ptdev_fail(err, -ret, "several kernel functions have that name");
	case -EACCES:
	case -EPERM:
		return ptdev_fail(err, -ret, "it needs CAP_SYS_ADMIN, or lockdown forbids it");
	case -ENOSPC:
		return ptdev_fail(err, ENOSPC, "all debug registers are in use");
	case -ENOTSUPP:
	case -EOPNOTSUPP:
		return ptdev_fail(err, EOPNOTSUPP, on_code ? "that instruction cannot be probed" :
							   "the PMU does not support that");
	case -EILSEQ:
	case -EINVAL:
		return ptdev_fail(err, EINVAL, on_code ? "that place cannot be probed" :
							"the PMU refuses that configuration");
	default:
		return ret;
	}
}

static bool is_shared(const struct pmu *pmu)
{
	return pmu->task_ctx_nr == perf_invalid_context;
}

/* The caller says what a dynamic type is; only the counter shows whether that is so. */
static int check_pmu(const struct ptdev_probe_state *probe, const struct ptdev_counter *counter,
		     struct ptdev_error *err)
{
	struct perf_event *event = counter->event;
	const char *name = counter->pmu->name ?: "";
	enum ptdev_source source = PTDEV_SOURCE_EVENT;

	if (has_aux(event))
		source = PTDEV_SOURCE_TRACE;
	else if (!strcmp(name, "kprobe"))
		source = PTDEV_SOURCE_KPROBE;
	else if (!strcmp(name, "uprobe"))
		source = PTDEV_SOURCE_UPROBE;

	if (source != probe->spec.source)
		return ptdev_fail(err, EINVAL, "type %u (%s) is not of this source",
				  probe->spec.type, name);
	/* Stopping and restarting a trace is known to be safe for this driver alone. */
	if (source == PTDEV_SOURCE_TRACE && strcmp(name, "intel_pt"))
		return ptdev_fail(err, EOPNOTSUPP, "%s is not Intel PT", name);
	if (source == PTDEV_SOURCE_EVENT && is_sampling_event(event) &&
	    (counter->pmu->capabilities & PERF_PMU_CAP_NO_INTERRUPT))
		return ptdev_fail(err, EOPNOTSUPP, "%s can count, but not sample", name);
	/* It may also be active on another CPU than the one whose switches book its count. */
	if (probe->rec->target.cgroup && source == PTDEV_SOURCE_EVENT && is_shared(counter->pmu))
		return ptdev_fail(err, EOPNOTSUPP, "%s does not count by task or cgroup", name);
	return 0;
}

static int lend_location(const struct ptdev_probe_state *probe, struct perf_event_attr *attr,
			 struct ptdev_loan *loan)
{
	char path[sizeof(PTDEV_LOAN_PATH) + 10];
	int ret = 0;

	/* With no symbol, this is a kprobe's address. */
	attr->probe_offset = probe->spec.offset;
	if (probe->file) {
		ret = ptdev_loan_file(loan, probe->file);
		if (ret < 0)
			return ret;
		snprintf(path, sizeof(path), PTDEV_LOAN_PATH, ret);
		ret = ptdev_loan_text(loan, path);
	} else if (probe->symbol[0]) {
		ret = ptdev_loan_text(loan, probe->symbol);
	}
	attr->config1 = loan->text;
	return ret;
}

static struct ptdev_counter *create_counter(struct ptdev_probe_state *probe, int cpu,
					    struct task_struct *task, bool is_return)
{
	struct ptdev_recorder *rec = probe->rec;
	struct perf_event_attr attr = probe->attr;
	struct ptdev_counter *counter;
	struct ptdev_loan loan = {};
	int ret = 0;

	if (is_return)
		attr.config |= PTDEV_CONFIG_RETURN;
	if (ptdev_probe_is_on_code(probe))
		ret = lend_location(probe, &attr, &loan);

	counter = ret ? ERR_PTR(ret) : ptdev_counter_create(rec, &attr, probe->id, cpu, task);
	/* Some PMUs insist on it, and others refuse it. */
	if (counter == ERR_PTR(-EOPNOTSUPP) && probe->spec.source == PTDEV_SOURCE_EVENT) {
		attr.exclude_guest = 1;
		counter = ptdev_counter_create(rec, &attr, probe->id, cpu, task);
	}
	ptdev_loan_end(&loan);
	return counter;
}

/* Every enabling of a probe's counter goes through here. */
void ptdev_attach_enable_counter(struct ptdev_probe_state *probe, struct ptdev_counter *counter)
{
	struct ptdev_recorder *rec = probe->rec;

	if (ptdev_suspend_holds(probe))
		return;
	if (counter->event->hw.target && ptdev_target_awaits_exec(rec)) {
		ptdev_counter_enable_at_exec(counter, true);
		/* The exec may have come in between. */
		if (ptdev_target_awaits_exec(rec))
			return;
		ptdev_counter_enable_at_exec(counter, false);
	}
	ptdev_counter_enable(counter);
}

/* A PMU that a core or a package shares is to be counted once. */
static bool is_duplicate(const struct ptdev_probe_state *probe, const struct ptdev_counter *new)
{
	const struct perf_event *event = new->event;
	struct ptdev_counter *counter;

	if (!is_shared(new->pmu) || event->cpu < 0)
		return false;
	list_for_each_entry(counter, &probe->counters, link)
		if (ptdev_counter_is_attached(counter) &&
		    cpumask_test_cpu(counter->event->cpu, compat_pmu_scope(new->pmu, event->cpu)))
			return true;
	return false;
}

/* Returns 1 if it added a counter, and 0 if there is to be none in that place. */
static int add_counter(struct ptdev_probe_state *probe, int cpu, struct task_struct *task,
		       bool is_return, struct ptdev_error *err)
{
	struct ptdev_recorder *rec = probe->rec;
	struct ptdev_counter *counter;
	int ret;

	if (fatal_signal_pending(current))
		return -EINTR;
	if (rec->counter_count == PTDEV_MAX_COUNTERS)
		return ptdev_fail(err, E2BIG, "probes times threads times CPUs exceed %d counters",
				  PTDEV_MAX_COUNTERS);

	counter = create_counter(probe, cpu, task, is_return);
	ret = PTR_ERR_OR_ZERO(counter);
	if (ret == -ESRCH || (ret == -ENODEV && !task))
		return 0;
	/* On a hybrid machine, only some CPUs have the event. */
	if (ret == -ENOENT && cpu >= 0 && probe->spec.source == PTDEV_SOURCE_EVENT)
		return 0;
	if (ret)
		return explain(probe, ret, err);

	ret = check_pmu(probe, counter, err);
	if (ret || is_duplicate(probe, counter))
		goto release;
	if (probe->writes)
		ret = ptdev_ring_connect(probe, counter, task, err);
	ret = ret ?: ptdev_filters_apply(probe, counter, err);
	if (ret)
		goto release;

	counter->is_return = is_return;
	list_add_tail(&counter->link, &probe->counters);
	rec->counter_count++;
	rcu_assign_pointer(counter->probe, probe);
	if (!task) {
		per_cpu_ptr(probe->cpus, cpu)->accounted = 0;
		rcu_assign_pointer(*cpu_slot(probe, cpu, is_return), counter);
	}
	if (probe == rec->task_sideband && (rec->flags & PTDEV_RECORDER_ON_EXEC) &&
	    !rec->exec_witness) {
		ptdev_counter_enable_at_exec(counter, true);
		rec->exec_witness = counter->event;
	} else if (rec->armed || is_sideband(probe)) {
		ptdev_attach_enable_counter(probe, counter);
	}
	return 1;

release:
	ptdev_filters_unapply(counter);
	ptdev_counter_release(counter);
	return ret;
}

static void add_totals(struct ptdev_totals *totals, struct ptdev_counter *counter)
{
	u64 enabled, running;

	totals->lost += compat_lost_samples(counter->event);
	/* Reading an active counter interrupts its CPU, and these count nothing. */
	if (counter->is_return || has_aux(counter->event) || counter->event->id < PTDEV_ID_PROBE)
		return;
	totals->count += perf_event_read_value(counter->event, &enabled, &running);
	totals->enabled_ns += enabled;
	totals->running_ns += running;
}

static void remove_counter(struct ptdev_probe_state *probe, struct ptdev_counter *counter)
{
	if (probe->cpu_wide)
		RCU_INIT_POINTER(*cpu_slot(probe, counter->cpu, counter->is_return), NULL);
	probe->rec->counter_count--;
	ptdev_filters_unapply(counter);
	ptdev_counter_release(counter);
}

/* Replaces a counter that perf dropped when the CPU went offline. */
static int cover_cpu(struct ptdev_probe_state *probe, int cpu, bool is_return,
		     struct ptdev_error *err)
{
	struct ptdev_counter *old;

	old = rcu_dereference_protected(*cpu_slot(probe, cpu, is_return),
					lockdep_is_held(&probe->rec->lock));
	if (old && ptdev_counter_is_attached(old))
		return 0;
	if (old) {
		add_totals(&probe->departed, old);
		remove_counter(probe, old);
	}
	return min(add_counter(probe, cpu, NULL, is_return, err), 0);
}

static bool wants_cpu(const struct ptdev_probe_state *probe, int cpu)
{
	/* What runs on a target CPU may have been mapped or patched on any other. */
	return is_sideband(probe) || cpumask_test_cpu(cpu, probe->rec->target.cpus);
}

static bool strike_cpu(struct perf_event *event, void *missing)
{
	if (event->cpu >= 0)
		cpumask_clear_cpu(event->cpu, missing);
	return false;
}

/* Returns the number of counters added. The thread may have inherited some. */
static int cover_thread(struct ptdev_probe_state *probe, struct task_struct *thread,
			struct cpumask *missing, struct ptdev_error *err)
{
	bool per_thread = probe->rec->flags & PTDEV_RECORDER_PER_THREAD;
	bool on_each_cpu = probe->writes && !per_thread;
	int cpu, ret, added = 0;
	bool covered;

	/* A thread's ring is for those that were there at the start. */
	if (per_thread && !is_sideband(probe) && !probe->attr.inherit &&
	    !ptdev_ring_exists(probe->rec, thread))
		return 0;

	/* Offline CPUs too: a child inherits only what is there when it is born. */
	cpumask_copy(missing, cpu_present_mask);
	rcu_read_lock();
	covered = ptdev_task_find_event(thread, probe, on_each_cpu ? strike_cpu : NULL, missing);
	rcu_read_unlock();
	if (!on_each_cpu)
		return covered ? 0 : add_counter(probe, -1, thread, false, err);

	for_each_cpu(cpu, missing) {
		ret = add_counter(probe, cpu, thread, false, err);
		if (ret < 0)
			return ret;
		added += ret;
	}
	return added;
}

/* With @all, also the descendants of the listed tasks. Returns the counters added. */
static int sweep_threads(struct ptdev_probe_state *probe, bool all, struct ptdev_error *err)
{
	struct ptdev_task_list list;
	cpumask_var_t missing;
	int ret, added = 0;
	size_t i;

	if (!alloc_cpumask_var(&missing, GFP_KERNEL))
		return -ENOMEM;
	ret = all ? ptdev_target_list_all(probe->rec, &list) :
		    ptdev_target_list_named(probe->rec, &list);
	if (ret)
		goto free_mask;

	for (i = 0; i < list.count && ret >= 0; i++) {
		ret = cover_thread(probe, list.tasks[i], missing, err);
		added += ret;
		cond_resched();
	}
	ptdev_task_list_free(&list);
free_mask:
	free_cpumask_var(missing);
	return ret < 0 ? ret : added;
}

/* Gives a CPU that has come online what it lacks. */
int ptdev_attach_cpu(struct ptdev_probe_state *probe, int cpu, struct ptdev_error *err)
{
	const struct ptdev_recorder *rec = probe->rec;

	if (!ptdev_probe_has_counters(probe) || !wants_cpu(probe, cpu))
		return 0;
	if (probe->cpu_wide)
		return cover_cpu(probe, cpu, false, err) ?:
		       probe->calls && probe->file ? cover_cpu(probe, cpu, true, err) : 0;

	/* A task's counters survive; only a CPU that was not present has none. */
	if (!probe->writes || (rec->flags & PTDEV_RECORDER_PER_THREAD))
		return 0;
	return min(sweep_threads(probe, probe->attr.inherit, err), 0);
}

static int attach_cpus(struct ptdev_probe_state *probe, struct ptdev_error *err)
{
	bool any_online = false;
	int cpu, ret;

	/* Without the hotplug lock, which perf takes itself: hotplug.c catches up. */
	for_each_online_cpu(cpu) {
		any_online |= wants_cpu(probe, cpu);
		ret = ptdev_attach_cpu(probe, cpu, err);
		if (ret)
			return ret;
	}
	return any_online ? 0 : ptdev_fail(err, ENODEV, "every target CPU is offline");
}

static int attach_threads(struct ptdev_probe_state *probe, struct ptdev_error *err)
{
	int ret, sweeps = probe->attr.inherit ? MAX_SWEEPS : 1;

	/* A thread born of one that had no counter yet turns up in the next sweep. */
	do {
		ret = sweep_threads(probe, false, err);
		/* Processes born since CREATE are targets too. */
		if (!ret && !is_sideband(probe) && (probe->rec->flags & PTDEV_RECORDER_INHERIT))
			ret = sweep_threads(probe, true, err);
	} while (ret > 0 && --sweeps);
	if (ret < 0)
		return ret;

	if (list_empty(&probe->counters) &&
	    (is_sideband(probe) || ptdev_attach_has_ended(probe->rec->task_sideband)))
		return ptdev_fail(err, ESRCH, "the target has ended");
	return 0;
}

/* Call ptdev_attach_undo() after a failure too. */
int ptdev_attach(struct ptdev_probe_state *probe, struct ptdev_error *err)
{
	int ret = probe->cpu_wide ? attach_cpus(probe, err) : attach_threads(probe, err);

	if (!ret && list_empty(&probe->counters))
		return explain(probe, -ENOENT, err);
	return ret;
}

void ptdev_attach_undo(struct ptdev_probe_state *probe)
{
	struct ptdev_counter *counter, *next;

	list_for_each_entry_safe(counter, next, &probe->counters, link) {
		remove_counter(probe, counter);
		cond_resched();
	}
}

void ptdev_attach_enable(struct ptdev_probe_state *probe)
{
	struct ptdev_counter *counter;

	list_for_each_entry(counter, &probe->counters, link)
		ptdev_attach_enable_counter(probe, counter);
	probe->switched = jiffies;
}

void ptdev_attach_disable(struct ptdev_probe_state *probe)
{
	struct ptdev_counter *counter;

	list_for_each_entry(counter, &probe->counters, link)
		ptdev_counter_disable(counter);
	probe->switched = jiffies;
}

/* Called after each fork. Only one that was under way at the last switch can have strayed. */
void ptdev_attach_mend_strays(struct ptdev_probe_state *probe)
{
	struct ptdev_recorder *rec = probe->rec;
	struct ptdev_counter *counter;

	if (!probe->attr.inherit || time_after(jiffies, probe->switched + HZ) ||
	    ptdev_target_awaits_exec(rec))
		return;
	list_for_each_entry(counter, &probe->counters, link) {
		if (!ptdev_counter_has_strays(counter, rec->armed))
			continue;
		/* A streamed trace is also off while its ring is full; stream.c sees to that. */
		if (!rec->armed)
			ptdev_counter_disable(counter);
		else if (ptdev_is_recording(rec) &&
			 (probe != rec->trace || ptdev_ring_has_room(counter->ring)))
			ptdev_attach_enable_counter(probe, counter);
	}
}

bool ptdev_attach_has_ended(struct ptdev_probe_state *probe)
{
	struct ptdev_counter *counter;

	list_for_each_entry(counter, &probe->counters, link)
		if (!ptdev_counter_has_ended(counter))
			return false;
	return true;
}

/* Records that found their ring full. Unlike the totals, this interrupts no CPU. */
u64 ptdev_attach_lost(struct ptdev_probe_state *probe)
{
	u64 lost = probe->departed.lost;
	struct ptdev_counter *counter;

	list_for_each_entry(counter, &probe->counters, link)
		lost += compat_lost_samples(counter->event);
	return lost;
}

void ptdev_attach_totals(struct ptdev_probe_state *probe, struct ptdev_totals *totals)
{
	struct ptdev_counter *counter;

	*totals = probe->departed;
	list_for_each_entry(counter, &probe->counters, link)
		add_totals(totals, counter);
}
