// SPDX-License-Identifier: GPL-2.0-or-later
/* A probe's life: adding it to a recorder, arming it, and freeing it. */

#include <linux/file.h>
#include <linux/slab.h>

#include "base/request.h"
#include "probe/calls.h"
#include "probe/context.h"
#include "probe/filter.h"
#include "probe/site.h"

/* The format "retprobe" in the config of perf's kprobe and uprobe PMUs. */
#define RETPROBE_BIT	BIT_ULL(0)
/* In perf's numbering for x86: all that unwind tables can name, and the instruction pointer. */
#define USER_REGISTERS	0xff01ff
/* Disarming needs the targets' mmap locks. A hung one must not keep the trace from a reader. */
#define DISARM_TIMEOUT	(5 * HZ)

/* Whether the kernel reports each event in software, as it happens. */
static bool reports_each_event(const struct ptdev_probe_state *probe)
{
	const struct ptdev_probe *spec = &probe->spec;

	if (spec->type == PERF_TYPE_SOFTWARE)
		return spec->config != PERF_COUNT_SW_CPU_CLOCK &&
		       spec->config != PERF_COUNT_SW_TASK_CLOCK;
	return ptdev_probe_is_on_code(probe) || spec->type == PERF_TYPE_TRACEPOINT ||
	       spec->type == PERF_TYPE_BREAKPOINT;
}

static void set_branch_sampling(struct perf_event_attr *attr, bool calls)
{
	attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
	if (calls)
		attr->branch_sample_type = PERF_SAMPLE_BRANCH_CALL_STACK | PERF_SAMPLE_BRANCH_USER |
					   PERF_SAMPLE_BRANCH_NO_CYCLES | PERF_SAMPLE_BRANCH_NO_FLAGS;
	else
		attr->branch_sample_type = PERF_SAMPLE_BRANCH_ANY |
					   (attr->exclude_user ? 0 : PERF_SAMPLE_BRANCH_USER) |
					   (attr->exclude_kernel ? 0 : PERF_SAMPLE_BRANCH_KERNEL);
}

static void set_sampling(struct ptdev_probe_state *probe)
{
	const struct ptdev_probe *spec = &probe->spec;
	struct perf_event_attr *attr = &probe->attr;

	attr->freq = !!(spec->flags & PTDEV_PROBE_FREQUENCY);
	/* A count passes through the handler too, so that filters can apply. */
	attr->sample_period = spec->period ?: reports_each_event(probe);
	/* This field makes a software event ignore its period, and report every hit. */
	if (attr->freq || (attr->sample_period == 1 && reports_each_event(probe)))
		attr->sample_type |= PERF_SAMPLE_PERIOD;

	if (spec->flags & PTDEV_PROBE_CALLCHAIN) {
		attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
		attr->exclude_callchain_kernel = attr->exclude_kernel;
		attr->exclude_callchain_user = attr->exclude_user ||
			(spec->flags & (PTDEV_PROBE_USER_STACK | PTDEV_PROBE_BRANCH_CALLS));
	}
	if (spec->flags & PTDEV_PROBE_USER_STACK) {
		attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr->sample_regs_user = USER_REGISTERS;
		attr->sample_stack_user = min_t(size_t, probe->ctx->config.sample_size / 8,
						PTDEV_MAX_USER_STACK);
	}
	if (spec->flags & PTDEV_PROBE_LBR)
		set_branch_sampling(attr, spec->flags & PTDEV_PROBE_BRANCH_CALLS);
	if ((spec->flags & PTDEV_PROBE_ADDRESS) || spec->source == PTDEV_SOURCE_STACK)
		attr->sample_type |= PERF_SAMPLE_ADDR;
	/* A trigger reads from the raw data whether interrupts were on. */
	if ((spec->flags & PTDEV_PROBE_RAW) ||
	    (ptdev_probe_is_trigger(probe) && ptdev_probe_is_tracepoint(probe)))
		attr->sample_type |= PERF_SAMPLE_RAW;

	attr->precise_ip = spec->precise_ip;
	/* Without this, PEBS batches its samples and bypasses our handler. */
	if (spec->precise_ip)
		attr->wakeup_events = 4096;
}

static void set_placement(struct ptdev_probe_state *probe)
{
	const struct ptdev_context *ctx = probe->ctx;
	bool per_thread = ctx->config.flags & PTDEV_RECORDER_PER_THREAD;
	bool trigger = ptdev_probe_is_trigger(probe);

	/* A probe with dummies needs only a way into each ring, and filters tasks itself. */
	probe->cpu_wide = !ptdev_target_is_tasks(ctx->target.kind) ||
			  (ptdev_probe_has_dummies(probe) && !per_thread) ||
			  (probe->spec.source == PTDEV_SOURCE_TRACE && ptdev_rings_are_cpu_wide(ctx));
	if (probe->cpu_wide || ptdev_probe_has_dummies(probe)) {
		probe->needs_task_filter = ctx->target.kind != PTDEV_TARGET_CPUS;
		return;
	}

	probe->forwards = probe->writes && ptdev_rings_are_cpu_wide(ctx);
	probe->attr.inherit = !!(ctx->config.flags & PTDEV_RECORDER_INHERIT);
	if (trigger && !probe->attr.inherit && ctx->target.kind == PTDEV_TARGET_PROCESSES) {
		compat_inherit_threads(&probe->attr);
		probe->needs_task_filter = !COMPAT_INHERITS_BY_THREAD;
	}
}

static int wake_stream(struct wait_queue_entry *entry, unsigned int mode, int flags, void *key)
{
	struct ptdev_context *ctx = entry->private;

	ptdev_wake_reader(&ctx->wakeup);
	/* For ptdev_stream_stop_full_traces(). */
	if (IS_ENABLED(CONFIG_PREEMPT_RT) && READ_ONCE(ctx->trace.probe))
		ptdev_wake_worker(&ctx->wakeup);
	return 0;
}

/* The sideband has a ring on every CPU, or for every thread. */
static unsigned int count_rings(const struct ptdev_probe_state *probe)
{
	const struct ptdev_context *ctx = probe->ctx;

	return probe->cpu_wide ? min(ctx->rings.count, cpumask_weight(ctx->target.ring_cpus)) :
				 ctx->rings.count;
}

static void set_attr(struct ptdev_probe_state *probe)
{
	const struct ptdev_probe *spec = &probe->spec;
	struct perf_event_attr *attr = &probe->attr;

	attr->type = spec->type;
	attr->config = spec->flags & PTDEV_PROBE_RETURN ? RETPROBE_BIT : spec->config;
	/* Only for readers: perf shows no samples of a dummy event. */
	if (spec->source == PTDEV_SOURCE_STACK) {
		attr->type = PERF_TYPE_SOFTWARE;
		attr->config = PERF_COUNT_SW_CONTEXT_SWITCHES;
	}
	attr->config1 = spec->flags & PTDEV_PROBE_SITES ? 0 : spec->config1;
	attr->config2 = spec->config2;
	attr->bp_type = spec->bp_type;
	attr->exclude_user = !!(spec->flags & PTDEV_PROBE_NO_USER);
	attr->exclude_kernel = !!(spec->flags & PTDEV_PROBE_NO_KERNEL);
	attr->exclude_hv = attr->exclude_user || attr->exclude_kernel;

	probe->writes = spec->action == PTDEV_ACTION_RECORD;
	attr->write_backward = probe->writes && probe->ctx->config.mode == PTDEV_MODE_FLIGHT;
	if (!attr->write_backward)
		probe->writer.woken = wake_stream;
	set_placement(probe);

	if (spec->source == PTDEV_SOURCE_TRACE) {
		probe->writer.kind = PTDEV_BUFFER_TRACE;
		probe->writer.switch_size = ptdev_switch_buffer_size(&probe->ctx->config,
								     attr->exclude_kernel,
								     count_rings(probe));
		attr->sample_period = 1;
		attr->context_switch = 1;
		if (!attr->write_backward)
			attr->aux_watermark = probe->ctx->config.trace_size / 4;
	} else {
		probe->writer.kind = PTDEV_BUFFER_SAMPLES;
		set_sampling(probe);
	}
}

struct ptdev_probe_state *ptdev_probe_alloc(struct ptdev_context *ctx, u64 id)
{
	struct ptdev_probe_state *probe = kzalloc(sizeof(*probe), GFP_KERNEL);

	if (!probe)
		return NULL;
	probe->cpus = alloc_percpu(struct ptdev_probe_cpu);
	if (!probe->cpus) {
		kfree(probe);
		return NULL;
	}
	probe->ctx = ctx;
	probe->id = id;
	probe->writer.data = ctx;
	INIT_LIST_HEAD(&probe->counters);

	probe->attr.size = sizeof(probe->attr);
	probe->attr.disabled = 1;
	probe->attr.sample_id_all = 1;
	probe->attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
				  PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
	return probe;
}

static int arm(struct ptdev_probe_state *probe, struct ptdev_error *err)
{
	if (probe->spec.threshold_ns)
		ptdev_deadline_cancel(probe->deadline);
	if (probe->calls)
		ptdev_calls_forget(probe->calls);
	if (probe->spans && probe->spec.threshold_ns)
		ptdev_calls_forget(probe->spans);
	if (!ptdev_probe_is_on_code(probe))
		return 0;

	probe->armed_at = ptdev_now(probe->ctx);
	if (probe->spec.source == PTDEV_SOURCE_UPROBE)
		return ptdev_uprobes_arm(probe, err);
	/* That fails only if its module has been unloaded, and then it has nothing to see. */
	enable_kprobe(&probe->kprobe.kp);
	return 0;
}

static void disarm(struct ptdev_probe_state *probe)
{
	if (!probe->armed_at)
		return;
	if (probe->spec.source == PTDEV_SOURCE_UPROBE)
		ptdev_uprobes_disarm(probe);
	else
		disable_kprobe(&probe->kprobe.kp);
	probe->armed_ns += ptdev_now(probe->ctx) - probe->armed_at;
	probe->armed_at = 0;
}

/* Puts the kprobes and uprobes into the code: all of them, or none. */
int ptdev_probes_arm(struct ptdev_context *ctx, struct ptdev_error *err)
{
	unsigned int i;
	int ret;

	for (i = 0; i < ctx->probes.count; i++) {
		ret = arm(ctx->probes.list[i], err);
		if (ret) {
			err->index = i;
			ptdev_probes_disarm(ctx);
			return ret;
		}
	}
	return 0;
}

void ptdev_probes_disarm(struct ptdev_context *ctx)
{
	unsigned long timeout = DISARM_TIMEOUT;
	struct ptdev_probe_state *probe;
	u64 uprobes = 0;
	unsigned int i;

	/* First, while returns are still seen, settle which calls were open at this moment. */
	for (i = 0; i < ctx->probes.count; i++)
		if (ptdev_probe_timed(ctx->probes.list[i]))
			ptdev_deadline_check_all(ctx->probes.list[i]->deadline);
	/* All at once, so that the uprobes share their grace periods. */
	for (i = 0; i < ctx->probes.count; i++) {
		probe = ctx->probes.list[i];
		if (probe->armed_at && probe->spec.source == PTDEV_SOURCE_UPROBE)
			uprobes |= BIT_ULL(i);
		disarm(probe);
	}
	for (i = 0; i < ctx->probes.count; i++)
		if (uprobes & BIT_ULL(i))
			timeout = ptdev_uprobes_wait_disarmed(ctx->probes.list[i], timeout);
}

/* After processes have become targets. */
void ptdev_probes_refilter(struct ptdev_context *ctx)
{
	struct ptdev_probe_state *probe;
	unsigned int i;

	for (i = 0; i < ctx->probes.count; i++) {
		probe = ctx->probes.list[i];
		if (probe->armed_at && probe->spec.source == PTDEV_SOURCE_UPROBE)
			ptdev_uprobes_refilter(probe);
	}
}

/* The target has exited and the probes are disarmed, for good. */
void ptdev_probes_close_files(struct ptdev_context *ctx)
{
	struct ptdev_probe_state *probe;
	unsigned int i;

	for (i = 0; i < ctx->probes.count; i++) {
		probe = ctx->probes.list[i];
		if (probe->spec.source == PTDEV_SOURCE_UPROBE && !ptdev_uprobes_close_files(probe))
			continue;
		if (!probe->program)
			continue;
		/* A last handler may still be comparing it. */
		synchronize_rcu();
		fput(probe->program);
		probe->program = NULL;
	}
}

void ptdev_probe_detach(struct ptdev_probe_state *probe)
{
	disarm(probe);
	if (probe->spec.source == PTDEV_SOURCE_UPROBE && probe->sites)
		ptdev_uprobes_release(probe);
	if (probe->hooked && ptdev_probe_is_hook(probe))
		ptdev_hooks_remove(probe);
	else if (probe->hooked)
		ptdev_kprobe_unregister(probe);
	probe->hooked = false;
	ptdev_detach(probe);
}

void ptdev_probe_free(struct ptdev_probe_state *probe)
{
	if (!probe)
		return;
	if (probe->writes)
		ptdev_rings_drop_buffers(&probe->ctx->rings, &probe->writer);
	if (probe->program)
		fput(probe->program);
	if (probe->spec.threshold_ns) {
		ptdev_deadline_free(probe->deadline);
		ptdev_calls_free(probe->spans);
	}
	ptdev_calls_free(probe->calls);
	ptdev_sites_free(probe->sites);
	kfree(probe->symbol);
	kfree(probe->label);
	free_percpu(probe->cpus);
	kfree(probe);
}

static int copy_arguments(struct ptdev_probe_state *probe, struct ptdev_error *err)
{
	const struct ptdev_probe *spec = &probe->spec;
	int ret;

	ret = ptdev_copy_text(&probe->label, spec->label, err) ?:
	      ptdev_copy_text(&probe->symbol, spec->symbol, err);
	if (!ret && (spec->flags & PTDEV_PROBE_IN_PROGRAM))
		ret = ptdev_get_regular_file(&probe->program, spec->program_fd, err);
	return ret ?: ptdev_sites_copy(probe, err);
}

static unsigned int value_count(const struct ptdev_probe_state *probe)
{
	return probe->sites ? probe->sites->value_count : 0;
}

static bool has_key(const struct ptdev_probe_state *probe)
{
	return probe->sites && probe->sites->has_key;
}

static int join_span(struct ptdev_probe_state *begin, struct ptdev_probe_state *end,
		     struct ptdev_error *err)
{
	if (begin->spec.action != end->spec.action || has_key(begin) != has_key(end))
		return ptdev_fail(err, EINVAL, "the ends of a span differ in their action or key");
	end->spans = ptdev_calls_alloc(&end->ctx->account, value_count(begin), false, err);
	end->spans_by_process = begin->spec.source == PTDEV_SOURCE_UPROBE &&
				end->spec.source == PTDEV_SOURCE_UPROBE;
	end->spans_by_goroutine = begin->spec.flags & end->spec.flags & PTDEV_PROBE_GOROUTINES;

	begin->spans = end->spans;
	begin->deadline = end->deadline;
	begin->spans_by_process = end->spans_by_process;
	begin->spans_by_goroutine = end->spans_by_goroutine;
	return end->spans ? 0 : -ENOMEM;
}

static bool begins_span(const struct ptdev_probe_state *probe)
{
	return probe && (probe->spec.flags & PTDEV_PROBE_SPAN_BEGIN);
}

static int alloc_timing(struct ptdev_probe_state *probe, struct ptdev_probe_state *previous,
			struct ptdev_error *err)
{
	if (begins_span(previous) != !!(probe->spec.flags & PTDEV_PROBE_SPAN_END))
		return ptdev_fail(err, EINVAL, "a span's end must follow its beginning");
	if (ptdev_probe_awaits_returns(probe)) {
		probe->calls = ptdev_calls_alloc(&probe->ctx->account, value_count(probe),
						 probe->spec.flags & PTDEV_PROBE_DEADLINE, err);
		if (!probe->calls)
			return -ENOMEM;
	}
	if (probe->spec.threshold_ns) {
		probe->deadline = ptdev_deadline_alloc(probe);
		if (!probe->deadline)
			return -ENOMEM;
	}
	return begins_span(previous) ? join_span(previous, probe, err) : 0;
}

static int start_probe(struct ptdev_probe_state *probe, struct ptdev_probe_state *previous,
		       const struct ptdev_permit *permit, struct ptdev_error *err)
{
	int ret = ptdev_probe_check(probe, permit, err) ?: copy_arguments(probe, err) ?:
		  alloc_timing(probe, previous, err);

	if (ret)
		return ret;
	if (ptdev_probe_is_hook(probe)) {
		probe->needs_task_filter = true;
		ret = ptdev_hooks_add(probe, err);
		probe->hooked = !ret;
		return ret;
	}

	set_attr(probe);
	/* perf_event_open() filled in the machine's limit. */
	if (probe->spec.flags & PTDEV_PROBE_CALLCHAIN)
		probe->attr.sample_max_stack = permit->max_stack;
	if (probe->program && ptdev_probe_is_plain_count(probe))
		return ptdev_fail(err, EOPNOTSUPP,
				  "a clock or hardware event cannot be counted by program");
	if (probe->spec.source == PTDEV_SOURCE_KPROBE) {
		ret = ptdev_kprobe_register(probe, err);
		probe->hooked = !ret;
	}
	return ret ?: ptdev_probe_has_counters(probe) ? ptdev_attach(probe, err) : 0;
}

static struct ptdev_probe_state *find_trace(struct ptdev_context *ctx, unsigned int count)
{
	while (count--)
		if (ctx->probes.list[count]->spec.source == PTDEV_SOURCE_TRACE)
			return ctx->probes.list[count];
	return NULL;
}

static struct ptdev_probe_state *find_stacks(struct ptdev_context *ctx, unsigned int count,
					     u64 moment)
{
	while (count--)
		if (ctx->probes.list[count]->spec.source == PTDEV_SOURCE_STACK &&
		    ctx->probes.list[count]->spec.config == moment)
			return ctx->probes.list[count];
	return NULL;
}

static int start_waits(struct ptdev_context *ctx, unsigned int count, struct ptdev_error *err)
{
	struct ptdev_probe_state *off_cpu = find_stacks(ctx, count, PTDEV_STACK_OFF_CPU);
	struct ptdev_probe_state *trace = find_trace(ctx, count);

	if (!off_cpu && find_stacks(ctx, count, PTDEV_STACK_WAKEUP))
		return ptdev_fail(err, EINVAL, "the stacks of wakers need those of waits");
	if (!trace && !off_cpu)
		return 0;
	return ptdev_hooks_watch_switches(ctx, err) ?: ptdev_waits_start(ctx, trace, off_cpu, err);
}

static void publish_stack_probes(struct ptdev_context *ctx, unsigned int count)
{
	int moment;

	for (moment = 0; moment < PTDEV_STACK_MOMENTS; moment++)
		/* The hooks must see them complete. */
		smp_store_release(&ctx->probes.stacks[moment], find_stacks(ctx, count, moment));
}

/* Fills the next slot of the list even if it fails, so that undo_probes() frees it. */
static int add_probe(struct ptdev_context *ctx, unsigned int *count,
		     const struct ptdev_probe *spec, const struct ptdev_permit *permit,
		     struct ptdev_error *err)
{
	struct ptdev_probe_state *probe, *previous;

	if (spec->source == PTDEV_SOURCE_TRACE && find_trace(ctx, *count))
		return ptdev_fail(err, EINVAL, "a recorder has at most one trace");
	if (spec->source == PTDEV_SOURCE_STACK && find_stacks(ctx, *count, spec->config))
		return ptdev_fail(err, EINVAL, "the recorder takes those stacks already");
	probe = ptdev_probe_alloc(ctx, PTDEV_ID_PROBE + *count);
	if (!probe)
		return -ENOMEM;
	probe->spec = *spec;
	probe->bit = BIT_ULL(*count);
	previous = *count ? ctx->probes.list[*count - 1] : NULL;
	ctx->probes.list[(*count)++] = probe;
	return start_probe(probe, previous, permit, err);
}

static void undo_probes(struct ptdev_context *ctx, unsigned int count)
{
	unsigned int i;

	for (i = count; i-- > ctx->probes.count;)
		ptdev_probe_detach(ctx->probes.list[i]);
	ptdev_trigger_quiesce(ctx);
	for (i = count; i-- > ctx->probes.count;)
		ptdev_probe_free(ctx->probes.list[i]);
}

static int check_request(struct ptdev_context *ctx, const struct ptdev_add_probes *req,
			 struct ptdev_error *err)
{
	if (req->flags)
		return ptdev_fail(err, EINVAL, "unknown flags %#x", req->flags);
	if (!req->count)
		return ptdev_fail(err, EINVAL, "no probe is listed");
	if (req->count > PTDEV_MAX_PROBES - ctx->probes.count)
		return ptdev_fail(err, E2BIG, "a recorder has at most %d probes", PTDEV_MAX_PROBES);
	if (!ptdev_in_state(ctx, PTDEV_FSM_DISABLED))
		return ptdev_fail(err, EINVAL, "probes can be added only to a disabled recorder");
	return 0;
}

int ptdev_probes_add(struct ptdev_context *ctx, const struct ptdev_add_probes *req,
		     struct ptdev_error *err)
{
	unsigned int i, count = ctx->probes.count;
	struct ptdev_permit permit;
	struct ptdev_probe spec;
	int ret;

	ret = check_request(ctx, req, err) ?:
	      ptdev_permit_get(&permit, req->perf_fd, ptdev_rings_are_cpu_wide(ctx), err);
	if (ret)
		return ret;

	for (i = 0; i < req->count; i++) {
		ret = ptdev_copy_item(&spec, sizeof(spec), req->probes, req->probe_size, i, err) ?:
		      add_probe(ctx, &count, &spec, &permit, err);
		if (ret) {
			err->index = i;
			goto undo;
		}
	}
	if (begins_span(ctx->probes.list[count - 1]))
		ret = ptdev_fail(err, EINVAL, "a span's end must follow its beginning");
	else
		ret = start_waits(ctx, count, err);
	if (ret)
		goto undo;

	for (i = ctx->probes.count; i < count; i++)
		if (ptdev_probe_sees_kernel(ctx->probes.list[i]))
			WRITE_ONCE(ctx->probes.sees_kernel, true);
	ptdev_trace_set_probe(&ctx->trace, find_trace(ctx, count));
	publish_stack_probes(ctx, count);
	if (ctx->trace.probe && !ctx->trace.probe->attr.exclude_kernel)
		ptdev_unnamed_code_watch(&ctx->sideband);
	/* Handlers must see the probes complete; pairs with ptdev_probe_count(). */
	smp_store_release(&ctx->probes.count, count);
	/* No filter applies to the new probes, so they may record more tasks. */
	if (ptdev_filters_select_tasks(ptdev_filters_get(ctx)))
		ptdev_members_refilter(ctx, ptdev_now(ctx));
	return 0;

undo:
	undo_probes(ctx, count);
	return ret;
}
