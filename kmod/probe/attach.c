// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Where a probe's counters go. A CPU-wide probe has one on each CPU. Any other has one for each
 * thread. perf lets only a counter for one CPU write to that CPU's ring, so a probe that writes
 * has either one for each thread and CPU, or a dummy one on each CPU to forward its samples to.
 */

#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "base/request.h"
#include "probe/context.h"
#include "probe/filter.h"

/* Stop looking for new threads after this, even if the target keeps creating them. */
#define MAX_SWEEPS	8

static bool is_sideband(const struct ptdev_probe_state *probe)
{
	return probe->id < PTDEV_ID_PROBE;
}

/* Such a counter writes only what a handler gives it, and so is never disabled. */
static bool is_dummy(const struct ptdev_probe_state *probe, bool per_task)
{
	return ptdev_probe_has_dummies(probe) || (probe->forwards && !per_task);
}

static bool stays_enabled(const struct ptdev_probe_state *probe,
			  const struct ptdev_counter *counter)
{
	return is_dummy(probe, counter->per_task) && !counter->per_task;
}

static int explain_error(const struct ptdev_probe_state *probe, int ret, struct ptdev_error *err)
{
	bool on_code = ptdev_probe_is_on_code(probe);

	if ((probe->spec.flags & PTDEV_PROBE_LBR) && (ret == -EOPNOTSUPP || ret == -EINVAL))
		return ptdev_fail(err, -ret, "this CPU has no such last branch records");
	switch (ret) {
	case -EBUSY:
		if (probe->spec.source == PTDEV_SOURCE_TRACE)
			return ptdev_trace_explain_busy(err);
		return ptdev_fail(err, EBUSY, "the PMU is in use");
	case -ENOENT:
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

/* perf refuses more than register_kprobe() does: ambiguous names, notrace code, lockdown. */
int ptdev_attach_check_kprobe(struct ptdev_probe_state *probe, struct ptdev_error *err)
{
	struct ptdev_counter_spec spec = {
		.attr = probe->attr,
		.config = &probe->ctx->config,
		.source = PTDEV_SOURCE_KPROBE,
		.symbol = probe->symbol,
	};
	struct ptdev_counter *counter;
	int ret;

	spec.attr.probe_offset = probe->spec.offset;
	counter = ptdev_counter_create(&spec, -1, current);
	if (IS_ERR(counter))
		return explain_error(probe, PTR_ERR(counter), err);
	ret = ptdev_counter_check_pmu(counter, PTDEV_SOURCE_KPROBE, false, err);
	ptdev_counter_release(counter);
	return ret;
}

/* Every enabling of a probe's counter goes through here. */
void ptdev_attach_enable_counter(struct ptdev_probe_state *probe, struct ptdev_counter *counter)
{
	struct ptdev_context *ctx = probe->ctx;

	if (probe->spec.source == PTDEV_SOURCE_TRACE && ptdev_trace_must_stay_off(&ctx->trace))
		return;
	if (counter->per_task && ptdev_target_awaits_exec(&ctx->target)) {
		ptdev_counter_enable_on_exec(counter, true);
		/* The exec may have come in between. */
		if (ptdev_target_awaits_exec(&ctx->target))
			return;
		ptdev_counter_enable_on_exec(counter, false);
	}
	ptdev_counter_enable(counter);
}

static int refuse_count(struct ptdev_error *err)
{
	return ptdev_fail(err, E2BIG, "probes times threads times CPUs exceed %d counters",
			  PTDEV_MAX_COUNTERS);
}

/* Returns 1 if it added a counter, and 0 if there is to be none in that place. */
static int add_counter(struct ptdev_probe_state *probe, int cpu, struct task_struct *task,
		       struct ptdev_error *err)
{
	struct ptdev_counter_spec spec = ptdev_probe_counter_spec(probe, is_dummy(probe, task));
	struct ptdev_context *ctx = probe->ctx;
	struct ptdev_counter *counter;
	int ret;

	if (fatal_signal_pending(current))
		return -EINTR;
	if (ctx->probes.counter_count == PTDEV_MAX_COUNTERS)
		return refuse_count(err);
	ret = ptdev_memory_charge(&ctx->account, PTDEV_COUNTER_BYTES, "the counters", err);
	if (ret)
		return ret;

	counter = ptdev_counter_create(&spec, cpu, task);
	ret = PTR_ERR_OR_ZERO(counter);
	if (ret)
		ptdev_memory_uncharge(&ctx->account, PTDEV_COUNTER_BYTES);
	if (ret == -ESRCH || (ret == -ENODEV && !task))
		return 0;
	/* On a hybrid machine, only some CPUs have the event. */
	if (ret == -ENOENT && cpu >= 0 && probe->spec.source == PTDEV_SOURCE_EVENT)
		return 0;
	if (ret)
		return explain_error(probe, ret, err);

	ret = ptdev_counter_check_pmu(counter, spec.source, ctx->target.cgroup, err);
	if (ret || ptdev_counter_is_duplicate(counter, &probe->counters))
		goto release;
	if (probe->writes && !(probe->forwards && task))
		ret = ptdev_rings_connect(&ctx->rings, &probe->writer, counter, task, err);
	ret = ret ?: ptdev_filters_apply(probe, counter, err);
	if (ret)
		goto release;

	/* Until its CPU has looked at the task that runs. */
	if (probe->spec.source == PTDEV_SOURCE_TRACE)
		ptdev_counter_mute(probe, counter, NULL, PTDEV_MUTE_TRACE, true);
	if (!task && ptdev_members_are_selected(ctx) &&
	    (probe == ctx->probes.task_sideband || probe->spec.source == PTDEV_SOURCE_TRACE))
		ptdev_counter_mute(probe, counter, NULL, PTDEV_MUTE_RECORDS, true);

	list_add_tail(&counter->link, &probe->counters);
	ctx->probes.counter_count++;
	if (!probe->needs_task_filter)
		WRITE_ONCE(counter->target, &ctx->target);
	rcu_assign_pointer(counter->probe, probe);
	if (!task) {
		per_cpu_ptr(probe->cpus, cpu)->last_count = 0;
		rcu_assign_pointer(per_cpu_ptr(probe->cpus, cpu)->counter, counter);
	}
	if (probe == ctx->probes.marker && (ctx->config.flags & PTDEV_RECORDER_ON_EXEC) &&
	    !ctx->target.exec_counter) {
		ptdev_counter_enable_on_exec(counter, true);
		ctx->target.exec_counter = counter;
	} else if (ptdev_is_enabled(ctx) || is_sideband(probe) || stays_enabled(probe, counter)) {
		ptdev_attach_enable_counter(probe, counter);
	}
	if (!task && ptdev_members_are_selected(ctx))
		ptdev_trace_sync_cpu(&ctx->trace, cpu);
	return 1;

release:
	ptdev_counter_release(counter);
	ptdev_memory_uncharge(&ctx->account, PTDEV_COUNTER_BYTES);
	return ret;
}

static void add_totals(struct ptdev_probe_state *probe, struct ptdev_totals *totals,
		       struct ptdev_counter *counter)
{
	totals->lost += ptdev_counter_lost(counter);
	/* Reading an active counter interrupts its CPU, and these count nothing. */
	if (probe->spec.source == PTDEV_SOURCE_EVENT && !is_sideband(probe) &&
	    !is_dummy(probe, counter->per_task))
		ptdev_counter_read(counter, totals);
}

static void remove_counter(struct ptdev_probe_state *probe, struct ptdev_counter *counter)
{
	if (!counter->per_task)
		RCU_INIT_POINTER(per_cpu_ptr(probe->cpus, counter->cpu)->counter, NULL);
	probe->ctx->probes.counter_count--;
	ptdev_counter_release(counter);
	ptdev_memory_uncharge(&probe->ctx->account, PTDEV_COUNTER_BYTES);
}

/* Replaces a counter that perf dropped when the CPU went offline. */
static int cover_cpu(struct ptdev_probe_state *probe, int cpu, struct ptdev_error *err)
{
	struct ptdev_counter *old;

	old = rcu_dereference_protected(per_cpu_ptr(probe->cpus, cpu)->counter,
					lockdep_is_held(&probe->ctx->lock));
	if (old && ptdev_counter_is_attached(old))
		return 0;
	if (old) {
		add_totals(probe, &probe->retired, old);
		remove_counter(probe, old);
	}
	return min(add_counter(probe, cpu, NULL, err), 0);
}

static bool wants_cpu(const struct ptdev_probe_state *probe, int cpu)
{
	const struct ptdev_targets *target = &probe->ctx->target;

	/* What runs on a target CPU may have been mapped or patched on any other. */
	return is_sideband(probe) ||
	       cpumask_test_cpu(cpu, probe->writes ? target->ring_cpus : target->cpus);
}

static bool has_counter_per_cpu(const struct ptdev_probe_state *probe)
{
	return probe->writes && !probe->forwards &&
	       !(probe->ctx->config.flags & PTDEV_RECORDER_PER_THREAD);
}

/* Returns the number of counters added. The thread may have inherited some. */
static int cover_thread(struct ptdev_probe_state *probe, struct task_struct *thread,
			struct cpumask *missing, struct ptdev_error *err)
{
	bool per_thread = probe->ctx->config.flags & PTDEV_RECORDER_PER_THREAD;
	int cpu, ret, added = 0;
	bool covered;

	/* Only the threads that existed at CREATE have a ring of their own. */
	if (per_thread && !is_sideband(probe) && !probe->attr.inherit &&
	    !ptdev_rings_find(&probe->ctx->rings, -1, thread))
		return 0;

	/* Offline CPUs too: a child inherits only what is there at its fork. */
	cpumask_copy(missing, cpu_present_mask);
	rcu_read_lock();
	covered = ptdev_task_has_counter(thread, probe);
	ptdev_task_clear_covered_cpus(thread, probe, missing);
	rcu_read_unlock();
	if (!has_counter_per_cpu(probe))
		return covered ? 0 : add_counter(probe, -1, thread, err);

	for_each_cpu(cpu, missing) {
		ret = add_counter(probe, cpu, thread, err);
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
	ret = ptdev_target_list(&probe->ctx->target, all, &list);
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

/* Adds the counters that a CPU lacks after coming online. */
int ptdev_attach_cpu(struct ptdev_probe_state *probe, int cpu, struct ptdev_error *err)
{
	if (!ptdev_probe_has_counters(probe) || !wants_cpu(probe, cpu))
		return 0;
	if (probe->cpu_wide || probe->forwards)
		return cover_cpu(probe, cpu, err);

	/* A task's counters survive; only a CPU that was not present has none. */
	if (!has_counter_per_cpu(probe))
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

	/* A thread cloned from one that had no counter yet is found by the next sweep. */
	do {
		ret = sweep_threads(probe, false, err);
		/* Processes forked since CREATE are targets too. */
		if (!ret && !is_sideband(probe) &&
		    (probe->ctx->config.flags & PTDEV_RECORDER_INHERIT))
			ret = sweep_threads(probe, true, err);
	} while (ret > 0 && --sweeps);
	if (ret < 0)
		return ret;

	if (list_empty(&probe->counters) &&
	    (is_sideband(probe) || ptdev_attach_has_exited(probe->ctx->probes.marker)))
		return ptdev_fail(err, ESRCH, "the target has ended");
	return 0;
}

/* Refuses a probe that cannot fit, before any of it is made. */
static int check_room(struct ptdev_probe_state *probe, struct ptdev_error *err)
{
	bool cpu_counters = probe->cpu_wide || probe->forwards;
	struct ptdev_context *ctx = probe->ctx;
	struct ptdev_task_list threads = {};
	u64 counters, cpus = 0, bytes = 0;
	int cpu, ret;
	size_t i;

	ret = probe->cpu_wide ? 0 : ptdev_target_list(&ctx->target, false, &threads);
	if (ret)
		return ret;
	for_each_cpu(cpu, cpu_counters ? cpu_online_mask : cpu_present_mask) {
		if (!wants_cpu(probe, cpu) || (!cpu_counters && !has_counter_per_cpu(probe)))
			continue;
		cpus++;
		if (probe->writes)
			bytes += ptdev_rings_needed_bytes(&ctx->rings, &probe->writer, cpu, NULL);
	}
	for (i = 0; i < threads.count && probe->writes && !cpus; i++)
		bytes += ptdev_rings_needed_bytes(&ctx->rings, &probe->writer, -1, threads.tasks[i]);
	counters = cpu_counters ? threads.count + cpus : threads.count * (cpus ?: 1);
	ptdev_task_list_free(&threads);

	if (counters > PTDEV_MAX_COUNTERS - ctx->probes.counter_count)
		return refuse_count(err);
	ret = ptdev_memory_charge(&ctx->account, bytes + counters * PTDEV_COUNTER_BYTES,
				  bytes > counters * PTDEV_COUNTER_BYTES ? "the rings" :
									   "the counters", err);
	if (!ret)
		ptdev_memory_uncharge(&ctx->account, bytes + counters * PTDEV_COUNTER_BYTES);
	return ret;
}

/* The caller calls ptdev_detach() even if this fails. */
int ptdev_attach(struct ptdev_probe_state *probe, struct ptdev_error *err)
{
	int ret = check_room(probe, err);

	ret = ret ?: probe->cpu_wide ? attach_cpus(probe, err) : attach_threads(probe, err);
	if (!ret && list_empty(&probe->counters))
		return explain_error(probe, -ENOENT, err);
	return ret ?: probe->forwards ? attach_cpus(probe, err) : 0;
}

void ptdev_detach(struct ptdev_probe_state *probe)
{
	struct ptdev_counter *counter, *next;

	list_for_each_entry_safe(counter, next, &probe->counters, link) {
		remove_counter(probe, counter);
		cond_resched();
	}
	ptdev_attach_charge_children(probe);
}

/* A fork must not fail for a recorder's sake, so inherited events are charged after the fact. */
void ptdev_attach_charge_children(struct ptdev_probe_state *probe)
{
	struct ptdev_counter *counter;
	u64 bytes = 0;

	if (!probe->attr.inherit)
		return;
	list_for_each_entry(counter, &probe->counters, link)
		bytes += ptdev_counter_count_children(counter) * PTDEV_EVENT_BYTES;
	ptdev_memory_force_charge(&probe->ctx->account, bytes);
	ptdev_memory_uncharge(&probe->ctx->account, probe->inherited_bytes);
	probe->inherited_bytes = bytes;
}

void ptdev_attach_enable(struct ptdev_probe_state *probe)
{
	struct ptdev_counter *counter;

	list_for_each_entry(counter, &probe->counters, link)
		if (!stays_enabled(probe, counter))
			ptdev_attach_enable_counter(probe, counter);
	probe->switched = jiffies;
}

void ptdev_attach_disable(struct ptdev_probe_state *probe)
{
	struct ptdev_counter *counter;

	list_for_each_entry(counter, &probe->counters, link)
		if (!stays_enabled(probe, counter))
			ptdev_counter_disable(counter);
	probe->switched = jiffies;
}

/*
 * Like ptdev_attach_disable(), but interrupts no CPU whose trace is stopped and muted already.
 * Such a counter must be disabled before it is enabled again.
 */
void ptdev_attach_freeze(struct ptdev_probe_state *probe)
{
	struct ptdev_context *ctx = probe->ctx;
	struct ptdev_counter *counter;

	if (probe != ctx->trace.probe || !probe->cpu_wide) {
		ptdev_attach_disable(probe);
		return;
	}
	list_for_each_entry(counter, &probe->counters, link)
		if (ptdev_trace_runs_on(&ctx->trace, counter->cpu))
			ptdev_counter_disable(counter);
		else
			ptdev_counter_disable_later(counter);
}

/* Enables or disables the counters that trace into @ring. */
void ptdev_attach_set_ring(struct ptdev_probe_state *trace, struct ptdev_ring *ring, bool on)
{
	struct ptdev_counter *counter;

	list_for_each_entry(counter, &ring->counters[PTDEV_BUFFER_TRACE], ring_link)
		if (on)
			ptdev_attach_enable_counter(trace, counter);
		else
			ptdev_counter_disable(counter);
}

/* Called after each fork. One that raced an enable or disable has the state from before. */
void ptdev_attach_sync_children(struct ptdev_probe_state *probe)
{
	struct ptdev_context *ctx = probe->ctx;
	struct ptdev_counter *counter;

	if (!probe->attr.inherit || time_after(jiffies, probe->switched + HZ) ||
	    ptdev_target_awaits_exec(&ctx->target))
		return;
	list_for_each_entry(counter, &probe->counters, link) {
		if (!counter->per_task ||
		    !ptdev_counter_children_differ(counter, ptdev_is_enabled(ctx)))
			continue;
		/* A streamed trace is also off while its ring is full; stream.c restarts it. */
		if (!ptdev_is_enabled(ctx))
			ptdev_counter_disable(counter);
		else if (ptdev_in_state(ctx, PTDEV_FSM_RECORDING) &&
			 (probe != ctx->trace.probe || probe->attr.write_backward ||
			  ptdev_ring_has_room(counter->ring)))
			ptdev_attach_enable_counter(probe, counter);
	}
}

bool ptdev_attach_has_exited(struct ptdev_probe_state *probe)
{
	struct ptdev_counter *counter;

	list_for_each_entry(counter, &probe->counters, link) {
		if (ptdev_counter_has_exited(counter))
			continue;
		/* This runs at every exit, so begin here next time. */
		list_rotate_to_front(&counter->link, &probe->counters);
		return false;
	}
	return true;
}

/* Records that found their ring full. Unlike the totals, this interrupts no CPU. */
u64 ptdev_attach_lost(struct ptdev_probe_state *probe)
{
	u64 lost = probe->retired.lost;
	struct ptdev_counter *counter;

	list_for_each_entry(counter, &probe->counters, link)
		lost += ptdev_counter_lost(counter);
	return lost;
}

void ptdev_attach_totals(struct ptdev_probe_state *probe, struct ptdev_totals *totals)
{
	struct ptdev_counter *counter;

	*totals = probe->retired;
	list_for_each_entry(counter, &probe->counters, link)
		add_totals(probe, totals, counter);
}
