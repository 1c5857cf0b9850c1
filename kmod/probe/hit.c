// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * What a probe does when it is hit: it writes a sample, counts, times a call or a span,
 * or fires. This runs in any context, NMI included, with preemption off.
 */

#include "base/regs.h"
#include "probe/context.h"
#include "probe/hit.h"
#include "probe/site.h"

/* A call's entry and exit count in these. After the freeze, the table stays as it was then. */
#define TIMING_STATES	(PTDEV_FSM_RECORDING | PTDEV_FSM_PAUSED)

static __always_inline bool may_sample(struct ptdev_probe_state *probe)
{
	if (!ptdev_in_state(probe->ctx, PTDEV_FSM_RECORDING))
		return false;
	this_cpu_inc(probe->cpus->samples);
	return !probe->spec.max_rate ||
	       ptdev_probe_within_limit(probe, ptdev_now(probe->ctx), probe->spec.max_rate,
					NSEC_PER_SEC);
}

static void fetch_values(struct ptdev_probe_state *probe, const struct ptdev_site *site,
			 const struct ptdev_hit *hit, struct ptdev_value *values)
{
	if (probe->sites && probe->sites->value_count)
		ptdev_fetch_values(site, hit, values);
}

static bool begin(struct ptdev_probe_state *probe, struct ptdev_calls *calls,
		  struct ptdev_call *call, const struct ptdev_value *values)
{
	struct pid_namespace *ns = probe->ctx->config.pid_ns;

	/* A lookup by namespace would be a large part of what a timed call costs. */
	call->pid = ns == &init_pid_ns ? task_tgid_nr(current) : task_tgid_nr_ns(current, ns);
	call->tid = ns == &init_pid_ns ? task_pid_nr(current) : task_pid_nr_ns(current, ns);
	call->start = ptdev_now(probe->ctx);
	if (!ptdev_calls_begin(calls, call, values))
		return false;
	if (probe->deadline && calls == (probe->spans ?: probe->calls))
		ptdev_deadline_call_began(probe->deadline);
	return true;
}

static bool end(struct ptdev_probe_state *probe, struct ptdev_calls *calls, struct ptdev_call *call,
		bool at_return_address, u64 now, struct ptdev_value *values)
{
	if (ptdev_in_state(probe->ctx, TIMING_STATES))
		return ptdev_calls_end(calls, call, at_return_address, now, values);
	ptdev_calls_mark(calls, call, PTDEV_OPEN_ENDED_LATE, NULL);
	return false;
}

/* @call, if any, ended at @now. */
static void fire(struct ptdev_probe_state *probe, const struct ptdev_hit *hit, u64 ip,
		 const struct ptdev_call *call, u64 now, const struct ptdev_value *values)
{
	struct ptdev_firing firing = {
		.record = { .record.time = now, .ip = ip },
		.task = current,
		.call = call,
		.values = values,
		.irqs_on = ptdev_hit_irqs_were_on(hit),
	};

	if (call) {
		firing.record.duration_ns = now - call->start;
		firing.record.return_ip = call->return_ip;
	}
	ptdev_trigger_probe(probe, &firing);
}

/* A call that fired at its deadline does not fire again when it ends. */
static bool is_slow(const struct ptdev_probe_state *probe, const struct ptdev_call *call, u64 now)
{
	return now - call->start > probe->spec.threshold_ns && !(call->flags & PTDEV_OPEN_OVERDUE);
}

static bool identify_span(struct ptdev_probe_state *probe, const struct ptdev_site *site,
			  const struct ptdev_hit *hit, struct ptdev_call *span)
{
	struct ptdev_value key = {};

	if (site)
		ptdev_fetch(&site->key, hit, &key);
	span->id.process = probe->spans_by_process ? current->tgid : 0;
	if (probe->sites && probe->sites->has_key) {
		span->id.key = key.value;
		span->flags = PTDEV_OPEN_ANY_THREAD;
		return key.fetched && !(key.flags & PTDEV_VALUE_FAULT);
	}
	if (probe->spans_by_goroutine) {
		span->id.goroutine = ptdev_goroutine(hit->regs);
		span->flags = PTDEV_OPEN_ANY_THREAD;
	} else {
		/* Every CPU's idle task has the ID 0. */
		span->id.key = current->pid ?: -1 - smp_processor_id();
	}
	return true;
}

/* An event of a trigger that does not time its own calls. @values may hold the entry's. */
static void handle_trigger(struct ptdev_probe_state *probe, const struct ptdev_site *site,
			   const struct ptdev_hit *hit, u64 ip, struct ptdev_value *values)
{
	struct ptdev_call span = { .ip = ip };
	u64 now;

	if (!probe->spans) {
		fetch_values(probe, site, hit, values);
		fire(probe, hit, ip, NULL, 0, values);
	} else if (!identify_span(probe, site, hit, &span)) {
		return;
	} else if (probe->spec.flags & PTDEV_PROBE_SPAN_BEGIN) {
		fetch_values(probe, site, hit, values);
		if (ptdev_in_state(probe->ctx, TIMING_STATES))
			begin(probe, probe->spans, &span, values);
	} else {
		now = ptdev_now(probe->ctx);
		if (!end(probe, probe->spans, &span, false, now, values) ||
		    !is_slow(probe, &span, now))
			return;
		fetch_values(probe, site, hit, values);
		fire(probe, hit, ip, &span, now, values);
	}
}

/* Counts an event of a kprobe or uprobe. Returns the events since it last acted, or 0 to wait. */
static u64 count_event(struct ptdev_probe_state *probe)
{
	struct ptdev_probe_cpu *cpu = this_cpu_ptr(probe->cpus);
	u64 now, events = ++cpu->hits - cpu->acted_at;

	if (probe->spec.flags & PTDEV_PROBE_FREQUENCY) {
		now = ptdev_now(probe->ctx);
		if (now - cpu->acted_time < div64_u64(NSEC_PER_SEC, probe->spec.period))
			return 0;
		cpu->acted_time = now;
	} else if (events < probe->spec.period) {
		return 0;
	}
	cpu->acted_at = cpu->hits;
	return events;
}

static u64 sample_address(const struct ptdev_site *site, const struct ptdev_hit *hit)
{
	struct ptdev_value key = {};

	if (site && site->key.size)
		ptdev_fetch(&site->key, hit, &key);
	return key.flags & PTDEV_VALUE_FAULT ? 0 : key.value;
}

static void handle_code_event(struct ptdev_probe_state *probe, const struct ptdev_site *site,
			      const struct ptdev_hit *hit, u64 ip, struct ptdev_value *values)
{
	struct ptdev_counter *counter = rcu_dereference(this_cpu_ptr(probe->cpus)->counter);
	u64 period = count_event(probe);

	if (period && ptdev_probe_is_trigger(probe))
		handle_trigger(probe, site, hit, ip, values);
	else if (period && probe->writes && (counter || !probe->cpu_wide) && may_sample(probe))
		ptdev_counter_output(probe, counter, hit->regs, period, sample_address(site, hit),
				     probe->ctx->config.pid_ns);
}

/* The filters of a probe on the return see the registers there. */
static bool entry_matches(struct ptdev_probe_state *probe, const struct ptdev_hit *hit)
{
	if (!ptdev_in_state(probe->ctx, TIMING_STATES))
		return false;
	if (probe->spec.flags & PTDEV_PROBE_RETURN)
		return ptdev_probe_matches_task(probe, current);
	return ptdev_probe_matches_hit(probe, hit);
}

bool ptdev_hit_entry(struct ptdev_probe_state *probe, const struct ptdev_site *site,
		     const struct ptdev_hit *hit, struct ptdev_call *call)
{
	struct ptdev_value values[PTDEV_MAX_VALUES] = {};
	struct ptdev_probe_cpu *cpu;
	bool matches;

	preempt_disable();
	rcu_read_lock();
	matches = entry_matches(probe, hit);
	/* Its exit must not end an earlier call that was unwound. */
	if (!matches && call->return_size && ptdev_in_state(probe->ctx, TIMING_STATES))
		ptdev_calls_drop(probe->calls, call);
	if (!matches)
		goto unlock;

	cpu = this_cpu_ptr(probe->cpus);
	if (cpu->last_ip != call->ip || cpu->last_tgid != current->tgid) {
		cpu->last_ip = call->ip;
		cpu->last_tgid = current->tgid;
		cpu->last_pid = task_tgid_nr_ns(current, probe->ctx->config.pid_ns);
	}
	if (probe->calls) {
		fetch_values(probe, site, hit, values);
		if (begin(probe, probe->calls, call, values) &&
		    !(probe->spec.flags & PTDEV_PROBE_RETURN))
			cpu->hits++;
	} else {
		handle_code_event(probe, site, hit, call->ip, values);
	}
unlock:
	rcu_read_unlock();
	preempt_enable();
	return matches;
}

bool ptdev_hit_exit(struct ptdev_probe_state *probe, const struct ptdev_hit *hit,
		    struct ptdev_call *call, bool at_return_address)
{
	struct ptdev_value values[PTDEV_MAX_VALUES] = {};
	u64 now = ptdev_now(probe->ctx);
	bool ended;

	preempt_disable();
	rcu_read_lock();
	call->return_ip = instruction_pointer(hit->regs);
	ended = end(probe, probe->calls, call, at_return_address, now, values);
	if (!ended)
		goto unlock;

	call->return_ip = instruction_pointer(hit->regs) ?: call->return_ip;
	if (probe->spec.flags & PTDEV_PROBE_RETURN) {
		if (ptdev_probe_matches_hit(probe, hit))
			handle_code_event(probe, probe->sites->exit, hit, call->return_ip, values);
	} else if (is_slow(probe, call, now)) {
		fetch_values(probe, probe->sites->exit, hit, values);
		fire(probe, hit, call->ip, call, now, values);
	}
unlock:
	rcu_read_unlock();
	preempt_enable();
	return ended;
}

static noinline void handle_event_trigger(struct ptdev_probe_state *probe,
					  const struct ptdev_hit *hit)
{
	struct ptdev_value values[PTDEV_MAX_VALUES] = {};

	handle_trigger(probe, probe->sites ? probe->sites->entry : NULL, hit,
		       instruction_pointer(hit->regs), values);
}

/* The common case, which saves the calls in ptdev_probe_matches_hit(). */
static bool is_unfiltered(const struct ptdev_probe_state *probe)
{
	return !rcu_access_pointer(probe->ctx->filters) && !probe->program &&
	       !probe->needs_task_filter;
}

static noinline void forward_sample(struct ptdev_probe_state *probe, struct ptdev_hit hit)
{
	struct ptdev_counter *writer = rcu_dereference(this_cpu_ptr(probe->cpus)->counter);

	/* A CPU that has only just come online has none, and a gap says so. */
	if (writer && may_sample(probe))
		ptdev_hit_forward(hit, writer, probe->ctx->config.pid_ns);
	if (ptdev_hit_is_throttled(&hit))
		this_cpu_inc(probe->cpus->throttles);
}

/* A sample makes no call but the one to perf: selftests/bench/recording counts the cost. */
static __always_inline void handle_overflow(struct ptdev_counter *counter, struct ptdev_hit hit)
{
	struct ptdev_probe_state *probe;

	rcu_read_lock();
	probe = rcu_dereference(counter->probe);
	if (!probe)
		goto unlock;

	if (!is_unfiltered(probe) && !ptdev_probe_matches_hit(probe, &hit))
		this_cpu_add(probe->cpus->rejected, ptdev_hit_period(&hit));
	else if (ptdev_probe_is_trigger(probe))
		handle_event_trigger(probe, &hit);
	else if (unlikely(probe->forwards))
		forward_sample(probe, hit);
	else if (probe->writes && may_sample(probe))
		ptdev_hit_output(hit, probe->ctx->config.pid_ns);
unlock:
	rcu_read_unlock();
}

static PTDEV_DEFINE_HANDLER(ptdev_overflow, handle_overflow)

int __init ptdev_hit_init(void)
{
	return ptdev_perf_init(ptdev_overflow);
}
