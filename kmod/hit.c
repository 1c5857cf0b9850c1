// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The overflow handler of every counter. It runs in any context, NMI included,
 * with preemption off, and takes no lock.
 */

#include <linux/pid_namespace.h>
#include <linux/trace_events.h>

#include "calls.h"
#include "counter.h"
#include "filter.h"
#include "hit.h"
#include "probe.h"
#include "recorder.h"
#include "request.h"
#include "trigger.h"

#define MAX_OPEN_KERNEL_CALLS	4096

/* perf's own handlers, which write a sample: forward, and backward. */
static perf_overflow_handler_t write_sample[2] __ro_after_init;

/* They are not exported, but a counter that is made with no handler gets one. */
int __init ptdev_hit_init(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
	};
	struct perf_event *event;
	int backward;

	for (backward = 0; backward < ARRAY_SIZE(write_sample); backward++) {
		attr.write_backward = backward;
		event = perf_event_create_kernel_counter(&attr, -1, current, NULL, NULL);
		if (IS_ERR(event))
			return PTR_ERR(event);
		write_sample[backward] = event->overflow_handler;
		perf_event_release_kernel(event);
	}
	return 0;
}

static bool runs_program(const struct file *program)
{
	struct file *exe = current->mm ? rcu_dereference(current->mm->exe_file) : NULL;

	return exe && READ_ONCE(exe->f_inode) == file_inode(program);
}

/* A task's counter is right by itself, unless it was meant for threads and children got it. */
static bool counts_strangers(const struct ptdev_probe_state *probe)
{
	if (probe->cpu_wide)
		return probe->rec->target.kind != PTDEV_TARGET_CPUS;
	return !COMPAT_INHERITS_BY_THREAD && probe->attr.inherit &&
	       !(probe->rec->flags & PTDEV_RECORDER_INHERIT);
}

/* Under the RCU read lock. */
bool ptdev_hit_admits_task(const struct ptdev_probe_state *probe, struct task_struct *task)
{
	bool for_anyone = counts_strangers(probe) || !ptdev_probe_has_counters(probe);

	if (for_anyone && !ptdev_target_includes(probe->rec, task))
		return false;
	return ptdev_filters_admit_task(probe, task);
}

/* Counts a hit towards the probe's @limit for this CPU and window. */
bool ptdev_hit_within_limit(const struct ptdev_probe_state *probe, u32 limit, u64 window_ns)
{
	struct ptdev_probe_cpu *cpu = this_cpu_ptr(probe->cpus);
	u64 now = probe->rec->clock();

	if (now - cpu->window_start >= window_ns) {
		cpu->window_start = now;
		cpu->window_count = 0;
	}
	if (cpu->window_count < limit) {
		cpu->window_count++;
		return true;
	}
	this_cpu_inc(probe->cpus->rate_limited);
	return false;
}

/*
 * All counters of a software event are handed the same sample, and since Linux 6.3
 * each keeps what an earlier one filled in: its identifier, time and call chain.
 */
static void reset_shared_sample(const struct perf_event *event, struct perf_sample_data *data)
{
	if (event->attr.type == PERF_TYPE_SOFTWARE)
		perf_sample_data_init(data, compat_sample_has_address(data) ? data->addr : 0,
				      data->period);
}

static void write_own_sample(const struct ptdev_recorder *rec, struct perf_event *event,
			     struct perf_sample_data *data, struct pt_regs *regs)
{
	unsigned long flags;

	reset_shared_sample(event, data);
	/* perf looks both up by namespace, which costs more than all that this handler adds. */
	if (rec->pid_ns == &init_pid_ns) {
		data->tid_entry.pid = task_tgid_nr(current);
		data->tid_entry.tid = task_pid_nr(current);
		compat_sample_set_filled(data, PERF_SAMPLE_TID);
	}
	/*
	 * A snapshot's interrupt must not find a sample half written, and older kernels
	 * leave interrupts on. Preemption is off already, on PREEMPT_RT too.
	 */
	local_irq_save(flags);
	write_sample[event->attr.write_backward](event, data, regs);
	local_irq_restore(flags);
	reset_shared_sample(event, data);
	/* A tracepoint's next counter may be in another namespace. */
	compat_sample_clear_filled(data, PERF_SAMPLE_TID);
}

static void take_sample(struct ptdev_probe_state *probe, struct perf_event *event,
			struct perf_sample_data *data, struct pt_regs *regs)
{
	if (!ptdev_is_recording(probe->rec))
		return;
	this_cpu_inc(probe->cpus->samples);
	if (!probe->spec.max_rate ||
	    ptdev_hit_within_limit(probe, probe->spec.max_rate, NSEC_PER_SEC))
		write_own_sample(probe->rec, event, data, regs);
}

/* Newer kernels turn interrupts off around the handler; these tell how it was before. */
static bool interrupts_were_on(const struct ptdev_probe_state *probe,
			       const struct perf_sample_data *data, struct pt_regs *regs)
{
	const struct trace_entry *entry;

	if (!in_task())
		return false;
	if (user_mode(regs))
		return true;
	if (!(probe->attr.sample_type & PERF_SAMPLE_RAW) || !data->raw)
		return false;
	entry = data->raw->frag.data;
	return !(entry->flags & TRACE_FLAG_IRQS_OFF);
}

static unsigned long hit_address(const struct ptdev_probe_state *probe, struct pt_regs *regs)
{
	/* x86 shows a kprobe's handler the address after the breakpoint. */
	bool after = IS_ENABLED(CONFIG_X86) && probe->spec.source == PTDEV_SOURCE_KPROBE &&
		     !(probe->spec.flags & PTDEV_PROBE_RETURN);

	return instruction_pointer(regs) - after;
}

static void handle_return(struct ptdev_probe_state *probe, struct pt_regs *regs, bool interrupts_on)
{
	struct ptdev_record_trigger trigger = {
		.record.time = probe->rec->clock(),
		.return_ip = instruction_pointer(regs),
	};

	if (ptdev_calls_return(probe->calls, regs, &trigger) &&
	    trigger.duration_ns > probe->spec.threshold_ns)
		ptdev_trigger_probe(probe, &trigger, current, interrupts_on);
}

static struct ptdev_probe_state *probe_of(struct kretprobe_instance *instance)
{
	struct kretprobe *returns = get_kretprobe(instance);

	return returns ? container_of(returns, struct ptdev_probe_state, returns) : NULL;
}

/* Returns nonzero to leave the call alone. */
static int on_kernel_entry(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct ptdev_probe_state *probe;
	bool wanted;

	rcu_read_lock();
	probe = probe_of(instance);
	wanted = probe && READ_ONCE(probe->rec->armed) && ptdev_hit_admits_task(probe, current);
	rcu_read_unlock();
	return !wanted;
}

static int on_kernel_return(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct ptdev_probe_state *probe;

	rcu_read_lock();
	probe = probe_of(instance);
	if (probe)
		handle_return(probe, regs, !irqs_disabled());
	rcu_read_unlock();
	return 0;
}

/*
 * The entry is a counter like any other. But perf's return probes follow only about
 * ten calls at a time, of any task, and so miss most of a function that sleeps.
 */
int ptdev_hit_hook_returns(struct ptdev_probe_state *probe, struct ptdev_error *err)
{
	struct kretprobe *returns = &probe->returns;
	int ret;

	if (probe->symbol[0]) {
		returns->kp.symbol_name = probe->symbol;
		returns->kp.offset = probe->spec.offset;
	} else {
		returns->kp.addr = (void *)(unsigned long)probe->spec.offset;
	}
	returns->entry_handler = on_kernel_entry;
	returns->handler = on_kernel_return;
	returns->maxactive = MAX_OPEN_KERNEL_CALLS;
	ret = register_kretprobe(returns);
	if (ret)
		returns->handler = NULL;
	if (!ret || ptdev_is_shortage(ret))
		return ret;
	return ptdev_fail(err, EINVAL, "the return of that function cannot be probed");
}

void ptdev_hit_unhook_returns(struct ptdev_probe_state *probe)
{
	if (probe->returns.handler)
		unregister_kretprobe(&probe->returns);
}

/* The common case, which admits() would take several calls to find. */
static bool admits_all(const struct ptdev_probe_state *probe)
{
	return !rcu_access_pointer(probe->rec->filters) && !probe->program &&
	       !counts_strangers(probe);
}

static noinline bool admits(struct ptdev_probe_state *probe, struct perf_event *event,
			    struct perf_sample_data *data, struct pt_regs *regs)
{
	return ptdev_hit_admits_task(probe, current) &&
	       (!probe->program || runs_program(probe->program)) &&
	       ptdev_filters_admit_event(probe, event, data, regs);
}

static noinline void handle_trigger(struct ptdev_probe_state *probe, struct perf_sample_data *data,
				    struct pt_regs *regs)
{
	struct ptdev_record_trigger trigger = { .ip = hit_address(probe, regs) };

	if (probe->calls)
		ptdev_calls_enter(probe->calls, regs, trigger.ip, probe->rec->clock());
	else
		ptdev_trigger_probe(probe, &trigger, current,
				    interrupts_were_on(probe, data, regs));
}

/* A sample takes no call but the one to perf: selftests/bench/recording counts the cost. */
void ptdev_hit(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	struct ptdev_counter *counter = event->overflow_handler_context;
	struct ptdev_probe_state *probe;

	rcu_read_lock();
	probe = rcu_dereference(counter->probe);
	if (!probe)
		goto unlock;

	if (counter->is_return)
		handle_return(probe, regs, true);
	else if (!admits_all(probe) && !admits(probe, event, data, regs))
		this_cpu_add(probe->cpus->rejected, data->period);
	else if (probe->spec.action == PTDEV_ACTION_RECORD)
		take_sample(probe, event, data, regs);
	else if (ptdev_probe_is_trigger(probe))
		handle_trigger(probe, data, regs);
unlock:
	rcu_read_unlock();
}
