// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * What a trigger does. In any context it changes the recorder's state, which
 * stops the samples at once, and writes to the journal. The traces follow at once
 * too if that is safe, else from an irq_work; a worker finishes a freeze.
 */

#include <linux/export.h>
#include <ptdev/freeze.h>

#include "hit.h"
#include "probe.h"
#include "recorder.h"
#include "records.h"
#include "registry.h"
#include "trace.h"
#include "trigger.h"

/*
 * Pausing and resuming raise interrupts. Probes in the code that serves them
 * would raise each other without end, so hits with interrupts off are rationed.
 */
#define ATOMIC_TOGGLES		8
#define ATOMIC_TOGGLE_WINDOW	(4 * NSEC_PER_MSEC)

void ptdev_trigger_log_state(struct ptdev_recorder *rec, enum ptdev_state state)
{
	struct ptdev_record_state record = { .state = state };

	ptdev_record_init(&record.record, PTDEV_RECORD_STATE, sizeof(record), rec->clock());
	ptdev_journal_write(&rec->journal, &record.record);
}

/* Returns the state that @action leads to from @state, which may be the same. */
static int next_state(const struct ptdev_recorder *rec, int state, enum ptdev_action action)
{
	if (state != PTDEV_STATE_RUNNING && state != PTDEV_STATE_PAUSED)
		return state;
	if (action == PTDEV_ACTION_PAUSE)
		return PTDEV_STATE_PAUSED;
	if (action == PTDEV_ACTION_RESUME)
		return PTDEV_STATE_RUNNING;
	return rec->after_ns && state == PTDEV_STATE_RUNNING ? PTDEV_STATE_FREEZING :
							       PTDEV_STATE_FROZEN;
}

static void sync_traces(struct ptdev_recorder *rec)
{
	unsigned long flags;

	local_irq_save(flags);
	ptdev_trace_sync_here(rec, false);
	ptdev_trace_sync_others(rec);
	local_irq_restore(flags);
}

static void after_trigger(struct irq_work *work)
{
	struct ptdev_recorder *rec = container_of(work, struct ptdev_cpu, after_trigger)->rec;

	sync_traces(rec);
	queue_work(ptdev_workqueue, &rec->settle_work);
}

static void start_tail(struct irq_work *work)
{
	struct ptdev_recorder *rec = container_of(work, struct ptdev_recorder, tail_start);

	hrtimer_start(&rec->tail_timer, ns_to_ktime(rec->after_ns), HRTIMER_MODE_REL_HARD);
}

/* Cuts a tail short, and stops the traces whatever the context. */
void ptdev_trigger_halt(struct ptdev_recorder *rec)
{
	int old = atomic_cmpxchg(&rec->state, PTDEV_STATE_FREEZING, PTDEV_STATE_FROZEN);

	sync_traces(rec);
	if (old == PTDEV_STATE_FREEZING)
		ptdev_trigger_log_state(rec, PTDEV_STATE_FROZEN);
}

static enum hrtimer_restart end_tail(struct hrtimer *timer)
{
	struct ptdev_recorder *rec = container_of(timer, struct ptdev_recorder, tail_timer);

	ptdev_trigger_halt(rec);
	queue_work(ptdev_workqueue, &rec->settle_work);
	return HRTIMER_NORESTART;
}

static void log_trigger(struct ptdev_recorder *rec, struct ptdev_record_trigger *trigger,
			struct task_struct *task, u64 time)
{
	ptdev_record_init(&trigger->record, PTDEV_RECORD_TRIGGER, sizeof(*trigger), time);
	trigger->cpu = smp_processor_id();
	trigger->pid = task_tgid_nr_ns(task, rec->pid_ns);
	trigger->tid = task_pid_nr_ns(task, rec->pid_ns);
	if (trigger->action == PTDEV_ACTION_FREEZE)
		rec->freeze = *trigger;
	ptdev_journal_write(&rec->journal, &trigger->record);
}

static bool journal_is_filling(const struct ptdev_recorder *rec)
{
	const struct ptdev_journal *journal = &rec->journal;

	return rec->mode == PTDEV_MODE_STREAM && !READ_ONCE(rec->readable) &&
	       ptdev_journal_head(journal) - READ_ONCE(journal->tail) > journal->slot_count / 4;
}

/*
 * Preemption is off. The PT driver runs with interrupts off, so if they were on
 * we cannot have interrupted it. Returns whether the state changed.
 */
static bool fire(struct ptdev_recorder *rec, struct ptdev_record_trigger *trigger,
		 struct task_struct *task, bool interrupts_on)
{
	/* Before any trace is started, so that a decoder can trim by it. */
	u64 time = trigger->record.time ?: rec->clock();
	int old = atomic_read(&rec->state), new;

	do {
		new = next_state(rec, old, trigger->action);
		if (new == old)
			return false;
	} while (!atomic_try_cmpxchg(&rec->state, &old, new));

	if (interrupts_on && new != PTDEV_STATE_FREEZING)
		sync_traces(rec);
	log_trigger(rec, trigger, task, time);
	if (new == PTDEV_STATE_FROZEN)
		ptdev_trigger_log_state(rec, new);

	if (new == PTDEV_STATE_FREEZING)
		irq_work_queue(&rec->tail_start);
	else if (!interrupts_on || new == PTDEV_STATE_FROZEN || journal_is_filling(rec))
		irq_work_queue(&this_cpu_ptr(rec->cpus)->after_trigger);
	return true;
}

/* Preemption is off. @trigger holds what only the caller knows, and is otherwise zero. */
bool ptdev_trigger_probe(struct ptdev_probe_state *probe, struct ptdev_record_trigger *trigger,
			 struct task_struct *task, bool interrupts_on)
{
	struct ptdev_recorder *rec = probe->rec;
	int state = atomic_read(&rec->state);

	trigger->probe = probe->id - PTDEV_ID_PROBE;
	trigger->action = probe->spec.action;
	if (next_state(rec, state, trigger->action) == state)
		return false;
	if (!interrupts_on && trigger->action != PTDEV_ACTION_FREEZE &&
	    !ptdev_hit_within_limit(probe, ATOMIC_TOGGLES, ATOMIC_TOGGLE_WINDOW))
		return false;
	if (!fire(rec, trigger, task, interrupts_on))
		return false;
	this_cpu_inc(probe->cpus->samples);
	return true;
}

/* A freeze that no probe caused: @cause is one of PTDEV_TRIGGER_*. */
bool ptdev_trigger_freeze(struct ptdev_recorder *rec, u32 cause, unsigned long ip)
{
	struct ptdev_record_trigger trigger = {
		.probe = cause,
		.action = PTDEV_ACTION_FREEZE,
		.ip = ip,
	};
	bool fired;

	preempt_disable();
	fired = fire(rec, &trigger, current, !irqs_disabled());
	preempt_enable();
	return fired;
}

int ptdev_freeze(const char *name)
{
	struct ptdev_recorder *rec;
	int count = 0;

	rcu_read_lock();
	ptdev_for_each_recorder(rec)
		if (!name || !strcmp(rec->name, name))
			count += ptdev_trigger_freeze(rec, PTDEV_TRIGGER_MODULE, _RET_IP_);
	rcu_read_unlock();
	return count;
}
EXPORT_SYMBOL_GPL(ptdev_freeze);

int ptdev_trigger_init(struct ptdev_recorder *rec)
{
	struct ptdev_cpu *state;
	int cpu;

	rec->cpus = alloc_percpu(struct ptdev_cpu);
	if (!rec->cpus)
		return -ENOMEM;
	for_each_possible_cpu(cpu) {
		state = per_cpu_ptr(rec->cpus, cpu);
		state->rec = rec;
		state->after_trigger = IRQ_WORK_INIT_HARD(after_trigger);
		ptdev_trace_init_cpu(state);
	}
	rec->tail_start = IRQ_WORK_INIT_HARD(start_tail);
	hrtimer_setup(&rec->tail_timer, end_tail, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	return 0;
}

/*
 * Waits for the handlers that are under way and for all that they set in motion,
 * except the worker. The state must be one in which no trigger fires.
 */
void ptdev_trigger_quiesce(struct ptdev_recorder *rec)
{
	int cpu;

	if (!rec->cpus)
		return;
	synchronize_rcu();
	irq_work_sync(&rec->tail_start);
	hrtimer_cancel(&rec->tail_timer);
	for_each_possible_cpu(cpu) {
		irq_work_sync(&per_cpu_ptr(rec->cpus, cpu)->after_trigger);
		irq_work_sync(&per_cpu_ptr(rec->cpus, cpu)->after_switch);
	}
	if (!rec->trace)
		return;
	while (!ptdev_trace_others_are_synced(rec))
		cond_resched();
	/* A call that has begun ends before its CPU takes another. */
	kick_all_cpus_sync();
}
