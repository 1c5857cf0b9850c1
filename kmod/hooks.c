// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Hooks on three tracepoints. They are called directly, not through perf, as they
 * need the tracepoint's task_struct, and perf would give only its ID.
 */

#include <linux/sched/signal.h>
#include <linux/tracepoint.h>

#include "counter.h"
#include "filter.h"
#include "hit.h"
#include "hooks.h"
#include "panic.h"
#include "probe.h"
#include "recorder.h"
#include "records.h"
#include "request.h"
#include "trace.h"
#include "trigger.h"

enum hook { HOOK_SWITCH, HOOK_SIGNAL, HOOK_EXIT };

static void fire_for(struct ptdev_probe_state *probe, struct task_struct *task, int signal)
{
	struct ptdev_record_trigger trigger = { .signal = signal };

	/* For a fault, this is the instruction that did not complete. */
	if (task == current && task->mm)
		trigger.ip = instruction_pointer(task_pt_regs(task));
	preempt_disable();
	ptdev_trigger_probe(probe, &trigger, task, !irqs_disabled());
	preempt_enable();
}

static void on_signal(void *data, int signal, struct kernel_siginfo *info,
		      struct task_struct *task, int group, int result)
{
	struct ptdev_probe_state *probe = data;

	rcu_read_lock();
	if (signal == probe->spec.config && ptdev_hit_admits_task(probe, task))
		fire_for(probe, task, signal);
	rcu_read_unlock();
}

static void on_exit(void *data, COMPAT_EXIT_ARGS)
{
	struct ptdev_probe_state *probe = data;
	const struct ptdev_targets *target = &probe->rec->target;

	if (target->kind != PTDEV_TARGET_THREADS &&
	    (atomic_read(&task->signal->live) || (task->flags & PF_KTHREAD)))
		return;

	rcu_read_lock();
	if ((!ptdev_target_is_tasks(target->kind) || ptdev_target_names(target, task)) &&
	    ptdev_hit_admits_task(probe, task))
		fire_for(probe, task, 0);
	rcu_read_unlock();
}

/* Tells the journal that the current thread is in the target cgroup. Interrupts are off. */
static void note_member(struct ptdev_recorder *rec)
{
	u64 head = ptdev_journal_head(&rec->journal);
	struct ptdev_record_member member = {};
	struct ptdev_member_cache *cached;

	cached = &this_cpu_ptr(rec->cpus)->members[current->pid % PTDEV_MEMBER_CACHE];
	if (cached->tid == current->pid &&
	    cached->journal_head >= READ_ONCE(rec->journal.cleared) &&
	    head - cached->journal_head < rec->journal.slot_count / 2)
		return;

	/* A thread that has been reaped has no IDs; it was noted as it exited. */
	member.pid = task_tgid_nr_ns(current, rec->pid_ns);
	member.tid = task_pid_nr_ns(current, rec->pid_ns);
	if (!member.tid)
		return;
	cached->tid = current->pid;
	cached->journal_head = head;
	ptdev_record_init(&member.record, PTDEV_RECORD_MEMBER, sizeof(member), rec->clock());
	ptdev_journal_write(&rec->journal, &member.record);
}

/* Interrupts are off. */
void ptdev_hooks_note_member(struct ptdev_recorder *rec)
{
	rcu_read_lock();
	if (rec->target.cgroup && READ_ONCE(rec->trace) && READ_ONCE(rec->armed) &&
	    ptdev_target_includes(rec, current))
		note_member(rec);
	rcu_read_unlock();
}

/* Kernel counters have no cgroup mode, so book each time slice to the task that had it. */
static void book_counts(struct ptdev_recorder *rec, bool member)
{
	unsigned int i, count = ptdev_probe_count(rec);
	struct ptdev_counter *counter;
	struct ptdev_probe_cpu *cpu;
	struct perf_event *event;
	u64 value;

	for (i = 0; i < count; i++) {
		cpu = this_cpu_ptr(rec->probes[i]->cpus);
		counter = rcu_dereference(cpu->counters[0]);
		if (!counter || !ptdev_probe_counts_unseen(rec->probes[i]))
			continue;

		event = counter->event;
		if (READ_ONCE(event->state) == PERF_EVENT_STATE_ACTIVE)
			event->pmu->read(event);
		value = local64_read(&event->count);
		if (member)
			cpu->booked += value - cpu->accounted;
		cpu->accounted = value;
	}
}

static void end_time_slice(void *data)
{
	struct ptdev_recorder *rec = data;

	rcu_read_lock();
	book_counts(rec, ptdev_target_includes(rec, current));
	rcu_read_unlock();
	ptdev_hooks_note_member(rec);
}

/* Books what the tasks that are running now have had so far. */
void ptdev_hooks_flush_counts(struct ptdev_recorder *rec)
{
	if (rec->target.cgroup && rec->armed)
		on_each_cpu_mask(rec->target.cpus, end_time_slice, rec, true);
}

static bool has_events(struct task_struct *task)
{
	int n;

	for (n = 0; n < COMPAT_TASK_CONTEXTS; n++)
		if (compat_task_context(task, n))
			return true;
	return false;
}

static bool trace_needs_sync(struct ptdev_recorder *rec, const struct ptdev_probe_state *trace,
			     struct task_struct *next)
{
	if (!trace->cpu_wide && !ptdev_task_find_event(next, trace, NULL, NULL))
		return false;
	if (ptdev_is_recording(rec))
		return next->mm && (trace->spec.flags & PTDEV_PROBE_STAMP);
	/*
	 * perf knows nothing of a pause. It starts a task's trace with the task, and
	 * a CPU's whenever it schedules the CPU's events anew.
	 */
	return !trace->cpu_wide || has_events(next) || ptdev_trace_runs_here(trace);
}

static void on_switch(void *data, bool preempt, struct task_struct *prev, COMPAT_SWITCH_ARGS)
{
	struct ptdev_recorder *rec = data;
	struct ptdev_probe_state *trace;

	if (!READ_ONCE(rec->armed))
		return;
	if (rec->target.cgroup)
		end_time_slice(rec);

	rcu_read_lock();
	/* Pairs with the release in ptdev_probes_add(). */
	trace = smp_load_acquire(&rec->trace);
	if (trace && trace_needs_sync(rec, trace, next))
		irq_work_queue(&this_cpu_ptr(rec->cpus)->after_switch);
	rcu_read_unlock();
}

static struct {
	const char *name;
	void *function;
	struct tracepoint *tracepoint;
} hooks[] __ro_after_init = {
	[HOOK_SWITCH]	= { "sched_switch", on_switch },
	[HOOK_SIGNAL]	= { "signal_generate", on_signal },
	[HOOK_EXIT]	= { "sched_process_exit", on_exit },
};

#ifdef CONFIG_TRACEPOINTS
static void __init match_tracepoint(struct tracepoint *tracepoint, void *unused)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(hooks); i++)
		if (!strcmp(tracepoint->name, hooks[i].name))
			hooks[i].tracepoint = tracepoint;
}
#endif

void __init ptdev_hooks_init(void)
{
#ifdef CONFIG_TRACEPOINTS
	for_each_kernel_tracepoint(match_tracepoint, NULL);
#endif
}

static int add_hook(enum hook hook, void *data, struct ptdev_error *err)
{
	if (!IS_ENABLED(CONFIG_TRACEPOINTS) || !hooks[hook].tracepoint)
		return ptdev_fail(err, EOPNOTSUPP, "the kernel lacks the tracepoint %s",
				  hooks[hook].name);
	return tracepoint_probe_register(hooks[hook].tracepoint, hooks[hook].function, data);
}

static void remove_hook(enum hook hook, void *data)
{
	if (!IS_ENABLED(CONFIG_TRACEPOINTS))
		return;
	tracepoint_probe_unregister(hooks[hook].tracepoint, hooks[hook].function, data);
	tracepoint_synchronize_unregister();
}

int ptdev_hooks_add(struct ptdev_probe_state *probe, struct ptdev_error *err)
{
	switch (probe->spec.source) {
	case PTDEV_SOURCE_SIGNAL:
		return add_hook(HOOK_SIGNAL, probe, err);
	case PTDEV_SOURCE_EXIT:
		return add_hook(HOOK_EXIT, probe, err);
	case PTDEV_SOURCE_OOPS:
		ptdev_oops_watch();
		return 0;
	case PTDEV_SOURCE_PANIC:
		ptdev_panic_watch();
		return 0;
	default:
		return 0;
	}
}

void ptdev_hooks_remove(struct ptdev_probe_state *probe)
{
	switch (probe->spec.source) {
	case PTDEV_SOURCE_SIGNAL:
		remove_hook(HOOK_SIGNAL, probe);
		break;
	case PTDEV_SOURCE_EXIT:
		remove_hook(HOOK_EXIT, probe);
		break;
	case PTDEV_SOURCE_OOPS:
		ptdev_oops_unwatch();
		break;
	case PTDEV_SOURCE_PANIC:
		ptdev_panic_unwatch();
		break;
	}
}

/* With the first @probe_count probes. The hook costs every switch of the machine a little. */
bool ptdev_hooks_need_switches(const struct ptdev_recorder *rec, unsigned int probe_count)
{
	bool trace = false, halts = false;
	const struct ptdev_probe_state *probe;

	while (probe_count--) {
		probe = rec->probes[probe_count];
		if (probe->spec.flags & PTDEV_PROBE_STAMP)
			return true;
		trace |= probe->spec.source == PTDEV_SOURCE_TRACE;
		halts |= probe->spec.action == PTDEV_ACTION_PAUSE ||
			 (probe->spec.action == PTDEV_ACTION_FREEZE &&
			  ptdev_target_is_tasks(rec->target.kind));
	}
	return rec->target.cgroup || (trace && halts);
}

int ptdev_hooks_watch_switches(struct ptdev_recorder *rec, struct ptdev_error *err)
{
	int ret;

	if (rec->switch_hooked)
		return 0;
	ret = add_hook(HOOK_SWITCH, rec, err);
	rec->switch_hooked = !ret;
	return ret;
}

void ptdev_hooks_unwatch_switches(struct ptdev_recorder *rec)
{
	if (rec->switch_hooked)
		remove_hook(HOOK_SWITCH, rec);
	rec->switch_hooked = false;
}
