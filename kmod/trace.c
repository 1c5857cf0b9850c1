// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Stopping and starting a running trace on the spot. perf's own disable sleeps,
 * so call the driver directly, as perf does when an address filter changes.
 *
 * Nobody says "stop" or "start": each CPU brings its trace in line with the
 * recorder's state. Changes that race each other therefore end up right.
 */

#include "counter.h"
#include "probe.h"
#include "recorder.h"
#include "trace.h"

static bool runs_here(struct perf_event *event, void *unused)
{
	return READ_ONCE(event->state) == PERF_EVENT_STATE_ACTIVE &&
	       READ_ONCE(event->oncpu) == smp_processor_id();
}

static struct perf_event *running_event(const struct ptdev_probe_state *trace)
{
	struct ptdev_counter *counter;

	if (!trace->cpu_wide)
		return ptdev_task_find_event(current, trace, runs_here, NULL);
	counter = rcu_dereference(this_cpu_ptr(trace->cpus)->counters[0]);
	return counter && runs_here(counter->event, NULL) ? counter->event : NULL;
}

bool ptdev_trace_runs_here(const struct ptdev_probe_state *trace)
{
	struct perf_event *event = running_event(trace);

	return event && !(event->hw.state & PERF_HES_STOPPED);
}

static void sync_event(struct ptdev_recorder *rec, struct perf_event *event, bool stamp)
{
	bool wanted = ptdev_is_recording(rec);

	if (!(event->hw.state & PERF_HES_STOPPED) && (!wanted || stamp))
		event->pmu->stop(event, PERF_EF_UPDATE);
	if (wanted && (event->hw.state & PERF_HES_STOPPED))
		event->pmu->start(event, 0);

	/* Then perf will not start it again at the next switch, before the worker is done. */
	if (atomic_read(&rec->state) == PTDEV_STATE_FROZEN)
		WRITE_ONCE(event->pending_disable, COMPAT_DISABLE_PENDING);
}

/* With @stamp, a trace that asked for it is restarted, which writes a TSC packet. */
void ptdev_trace_sync_here(struct ptdev_recorder *rec, bool stamp)
{
	struct ptdev_probe_state *trace;
	struct perf_event *event;

	lockdep_assert_irqs_disabled();
	rcu_read_lock();
	/* Pairs with the release in ptdev_probes_add(). */
	trace = smp_load_acquire(&rec->trace);
	event = trace ? running_event(trace) : NULL;
	if (event)
		sync_event(rec, event, stamp && (trace->spec.flags & PTDEV_PROBE_STAMP));
	rcu_read_unlock();
}

static void sync_on_call(void *data)
{
	struct ptdev_cpu *cpu = data;

	/* A change of state after this exchange sends another call. */
	atomic_xchg(&cpu->call_busy, 0);
	ptdev_trace_sync_here(cpu->rec, false);
}

void ptdev_trace_sync_others(struct ptdev_recorder *rec)
{
	struct ptdev_cpu *other;
	int cpu;

	if (!READ_ONCE(rec->trace))
		return;
	for_each_cpu_and(cpu, cpu_online_mask, rec->target.cpus) {
		other = per_cpu_ptr(rec->cpus, cpu);
		if (cpu == smp_processor_id() || atomic_xchg(&other->call_busy, 1))
			continue;
		if (smp_call_function_single_async(cpu, &other->call))
			atomic_set(&other->call_busy, 0);
	}
}

/* Whether every call has at least begun. */
bool ptdev_trace_others_are_synced(struct ptdev_recorder *rec)
{
	int cpu;

	for_each_possible_cpu(cpu)
		if (atomic_read(&per_cpu_ptr(rec->cpus, cpu)->call_busy))
			return false;
	return true;
}

static void sync_now(void *rec)
{
	ptdev_trace_sync_here(rec, false);
}

void ptdev_trace_sync_all(struct ptdev_recorder *rec)
{
	if (rec->trace)
		on_each_cpu_mask(rec->target.cpus, sync_now, rec, true);
}

/* Raised in the scheduler, so it runs after the switch and before the next task does. */
static void sync_after_switch(struct irq_work *work)
{
	ptdev_trace_sync_here(container_of(work, struct ptdev_cpu, after_switch)->rec, true);
}

void ptdev_trace_init_cpu(struct ptdev_cpu *cpu)
{
	cpu->after_switch = IRQ_WORK_INIT_HARD(sync_after_switch);
	INIT_CSD(&cpu->call, sync_on_call, cpu);
}
