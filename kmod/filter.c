// SPDX-License-Identifier: GPL-2.0-or-later
/* Checking a set of filters, and putting it in force in place of the old one. */

#include <linux/bpf.h>
#include <linux/file.h>
#include <linux/filter.h>
#include <linux/slab.h>

#include "counter.h"
#include "filter.h"
#include "loan.h"
#include "probe.h"
#include "recorder.h"
#include "request.h"
#include "trace.h"

struct ptdev_filters *ptdev_filters_get(const struct ptdev_recorder *rec)
{
	return rcu_dereference_protected(rec->filters, lockdep_is_held(&rec->lock));
}

static bool is_range(const struct ptdev_filter *spec)
{
	return spec->kind == PTDEV_FILTER_RANGE || spec->kind == PTDEV_FILTER_STOP;
}

static bool has_ranges(const struct ptdev_filters *filters)
{
	return filters &&
	       (filters->probes[PTDEV_FILTER_RANGE] | filters->probes[PTDEV_FILTER_STOP]);
}

static int check_form(const struct ptdev_filter *spec, struct ptdev_error *err)
{
	bool uses_text = spec->kind == PTDEV_FILTER_COMM || spec->kind == PTDEV_FILTER_EXPRESSION;
	bool uses_fd = spec->kind == PTDEV_FILTER_BPF || (spec->flags & PTDEV_FILTER_IN_FILE);
	bool uses_start = is_range(spec) || spec->kind == PTDEV_FILTER_PID;

	if (spec->kind > PTDEV_FILTER_BPF)
		return ptdev_fail(err, EINVAL, "unknown kind of filter %u", spec->kind);
	if (spec->flags & ~(is_range(spec) ? PTDEV_FILTER_IN_FILE : 0))
		return ptdev_fail(err, EINVAL, "flags %#x are unknown, or not for this kind",
				  spec->flags);
	if (spec->reserved || (spec->text && !uses_text) || (spec->fd && !uses_fd) ||
	    (spec->start && !uses_start) || (spec->size && !is_range(spec)))
		return ptdev_fail(err, EINVAL, "a field that this kind does not use is set");
	if (is_range(spec) && (!spec->size || spec->start + spec->size - 1 < spec->start))
		return ptdev_fail(err, EINVAL, "the range is empty, or wraps around");
	return 0;
}

static bool suits(const struct ptdev_filter *spec, const struct ptdev_probe_state *probe)
{
	bool is_trace = probe->spec.source == PTDEV_SOURCE_TRACE;

	switch (spec->kind) {
	case PTDEV_FILTER_PID:
	case PTDEV_FILTER_COMM:
		return probe->spec.source < PTDEV_SOURCE_OOPS;
	case PTDEV_FILTER_EXPRESSION:
		return ptdev_probe_is_tracepoint(probe);
	case PTDEV_FILTER_BPF:
		return ptdev_probe_has_counters(probe) && !is_trace;
	default:
		return is_trace;
	}
}

static int resolve_probes(struct ptdev_recorder *rec, struct ptdev_filter *spec,
			  struct ptdev_error *err)
{
	static const char * const needs[] = {
		[PTDEV_FILTER_RANGE]		= "an address range needs a PT probe",
		[PTDEV_FILTER_STOP]		= "a stop range needs a PT probe",
		[PTDEV_FILTER_PID]		= "there is no probe that a task ID can filter",
		[PTDEV_FILTER_COMM]		= "there is no probe that a task name can filter",
		[PTDEV_FILTER_EXPRESSION]	= "an expression needs a tracepoint",
		[PTDEV_FILTER_BPF]		= "a BPF predicate needs a probe other than PT",
	};
	bool on_task = spec->kind == PTDEV_FILTER_PID || spec->kind == PTDEV_FILTER_COMM;
	const struct ptdev_probe_state *probe;
	u64 chosen = 0;
	unsigned int i;

	for (i = 0; i < rec->probe_count; i++) {
		probe = rec->probes[i];
		if (spec->probes ? !(spec->probes & probe->bit) :
				   ptdev_probe_is_trigger(probe) && !on_task)
			continue;
		if (!suits(spec, probe))
			continue;
		if (ptdev_probe_counts_unseen(probe))
			return ptdev_fail(err, EOPNOTSUPP,
					  "a clock or hardware count cannot be filtered");
		chosen |= probe->bit;
	}
	if (!chosen || (spec->probes & ~chosen))
		return ptdev_fail(err, EINVAL, "%s", needs[spec->kind]);
	spec->probes = chosen;
	return 0;
}

/*
 * perf keeps its programs out of a map operation that they interrupt, by a counter
 * that is not exported. Without it, only maps that guard themselves are safe.
 */
static bool has_safe_maps(struct bpf_prog_aux *aux)
{
	bool safe = true;
	u32 i;

	mutex_lock(&aux->used_maps_mutex);
	for (i = 0; i < aux->used_map_cnt; i++) {
		switch (aux->used_maps[i]->map_type) {
		case BPF_MAP_TYPE_ARRAY:
		case BPF_MAP_TYPE_PERCPU_ARRAY:
		case BPF_MAP_TYPE_RINGBUF:
			break;
		case BPF_MAP_TYPE_HASH:
		case BPF_MAP_TYPE_PERCPU_HASH:
			safe &= COMPAT_HASHES_GUARD_THEMSELVES;
			break;
		default:
			safe = false;
		}
	}
	mutex_unlock(&aux->used_maps_mutex);
	return safe;
}

static int get_program(struct ptdev_filter_state *filter, struct ptdev_error *err)
{
	struct bpf_prog *program = bpf_prog_get_type(filter->spec.fd, BPF_PROG_TYPE_PERF_EVENT);

	if (IS_ERR(program))
		return ptdev_fail(err, -PTR_ERR(program),
				  "that is no BPF program of type perf_event");
	filter->program = program;
	/* That helper expects perf to have taken a call chain for it. */
	if (program->call_get_stack)
		return ptdev_fail(err, EOPNOTSUPP, "a predicate cannot call bpf_get_stack()");
	if (!has_safe_maps(program->aux))
		return ptdev_fail(err, EOPNOTSUPP,
				  "a predicate can use only arrays%s and ring buffers",
				  COMPAT_HASHES_GUARD_THEMSELVES ? ", hashes" : "");
	return 0;
}

static void set_expression(struct ptdev_counter *counter, const struct ptdev_counter *compiler)
{
#ifdef CONFIG_EVENT_TRACING
	/* Pairs with the address dependency in perf's use of it. */
	smp_store_release(&counter->event->filter, compiler ? compiler->event->filter : NULL);
#endif
}

/*
 * perf looks a path up under its context's mutex, and /proc then reads the caller's own
 * exec_update_lock: the reverse of perf_event_open()'s order. That read cannot wait, as the
 * only writer is an exec, which has ended all other threads by then. lockdep cannot know.
 */
static int ask_perf_to_filter(struct ptdev_counter *counter, const struct ptdev_loan *loan)
{
	int ret;

	if (loan->fd_count)
		lockdep_off();
	ret = ptdev_counter_ioctl(counter, PERF_EVENT_IOC_SET_FILTER, loan->text);
	if (loan->fd_count)
		lockdep_on();
	return ret;
}

static int set_perf_filter(struct ptdev_counter *counter, struct ptdev_loan *loan, const char *text)
{
	int ret = ptdev_loan_text(loan, text) ?: ask_perf_to_filter(counter, loan);

	ptdev_loan_end(loan);
	return ret;
}

/*
 * perf sets an event's expression only once, and a new event would not reach the
 * tasks that inherited the old one. So a spare counter compiles and owns it, and
 * the real ones borrow the pointer, which their heirs go by too.
 */
static int compile_expression(struct ptdev_filters *filters, struct ptdev_probe_state *probe,
			      const char *text, struct ptdev_error *err)
{
	struct ptdev_counter **compiler = &filters->compilers[__ffs64(probe->bit)];
	struct perf_event_attr attr = probe->attr;
	struct ptdev_counter *counter;
	struct ptdev_loan loan = {};
	int ret;

	if (*compiler)
		return ptdev_fail(err, EINVAL,
				  "a tracepoint takes one expression; join them with &&");
	attr.inherit = 0;
	counter = ptdev_counter_create(probe->rec, &attr, probe->id, -1, current);
	if (IS_ERR(counter))
		return PTR_ERR(counter);
	*compiler = counter;

	ret = set_perf_filter(counter, &loan, text);
	if (ptdev_is_shortage(ret))
		return ret;
	if (ret)
		return ptdev_fail(err, EINVAL,
				  "the expression is malformed, or names no field of %s",
				  probe->label[0] ? probe->label : "the tracepoint");
#ifdef CONFIG_EVENT_TRACING
	/* ftrace:function keeps its filter elsewhere. */
	if (!counter->event->filter)
		return ptdev_fail(err, EOPNOTSUPP, "that tracepoint takes no expression");
#endif
	return 0;
}

static int prepare_filter(struct ptdev_recorder *rec, struct ptdev_filters *filters,
			  struct ptdev_filter_state *filter, struct ptdev_error *err)
{
	struct ptdev_filter *spec = &filter->spec;
	unsigned int i;
	int ret;

	ret = check_form(spec, err) ?: resolve_probes(rec, spec, err) ?:
	      ptdev_copy_text(&filter->text, spec->text, err) ?:
	      ptdev_copy_text(&filter->label, spec->label, err);
	if (ret)
		return ret;
	filters->probes[spec->kind] |= spec->probes;

	if (spec->flags & PTDEV_FILTER_IN_FILE) {
		if (rec->trace->cpu_wide)
			return ptdev_fail(err, EOPNOTSUPP,
					  "a range in a file needs tasks as the target");
		return ptdev_get_regular_file(&filter->file, spec->fd, err);
	}
	if (spec->kind == PTDEV_FILTER_BPF)
		return get_program(filter, err);
	for (i = 0; spec->kind == PTDEV_FILTER_EXPRESSION && i < rec->probe_count && !ret; i++)
		if (spec->probes & BIT_ULL(i))
			ret = compile_expression(filters, rec->probes[i], filter->text, err);
	return ret;
}

static void free_filters(struct ptdev_filters *filters)
{
	struct ptdev_filter_state *filter;
	int i;

	if (!filters)
		return;
	for (i = 0; i < PTDEV_MAX_PROBES; i++)
		if (filters->compilers[i])
			ptdev_counter_release(filters->compilers[i]);
	for (filter = filters->items; filter < filters->items + filters->count; filter++) {
		if (filter->file)
			fput(filter->file);
		if (filter->program)
			bpf_prog_put(filter->program);
		kfree(filter->text);
		kfree(filter->label);
	}
	kfree(filters);
}

/* Appends the range in the syntax of PERF_EVENT_IOC_SET_FILTER. */
static int format_range(char *text, size_t size, const struct ptdev_filter_state *filter,
			struct ptdev_loan *loan)
{
	const struct ptdev_filter *spec = &filter->spec;
	size_t used = strlen(text);
	int fd;

	used += scnprintf(text + used, size - used, " %s %#llx/%#llx",
			  spec->kind == PTDEV_FILTER_STOP ? "stop" : "filter",
			  spec->start, spec->size);
	if (!filter->file)
		return 0;
	fd = ptdev_loan_file(loan, filter->file);
	if (fd < 0)
		return fd;
	scnprintf(text + used, size - used, "@" PTDEV_LOAN_PATH, fd);
	return 0;
}

static int set_ranges(struct ptdev_counter *counter, const struct ptdev_filters *filters,
		      struct ptdev_error *err)
{
	unsigned int limit = min_t(u32, counter->event->pmu->nr_addr_filters, PTDEV_LOAN_FILES);
	char text[PTDEV_LOAN_FILES * 80] = "";
	struct ptdev_loan loan = {};
	unsigned int i, count = 0;
	bool in_memory = false;
	int ret = 0;

	for (i = 0; filters && i < filters->count && !ret; i++) {
		if (!is_range(&filters->items[i].spec))
			continue;
		in_memory |= !filters->items[i].file;
		if (count++ == limit)
			ret = ptdev_fail(err, E2BIG, "this CPU's PT has %u address ranges", limit);
		ret = ret ?: format_range(text, sizeof(text), &filters->items[i], &loan);
		if (ret)
			err->index = i;
	}
	if (ret) {
		ptdev_loan_end(&loan);
		return ret;
	}

	ret = set_perf_filter(counter, &loan, text);
	/* perf once took each range that names no file for one of the kernel's. */
	if (ret == -EINVAL && counter->event->attr.exclude_kernel && in_memory)
		return ptdev_fail(err, EINVAL,
				  "on this kernel a range needs its file, or a trace of the kernel too");
	if (ret == -ENOENT)
		return ptdev_fail(err, ENOENT, "a range in a file needs /proc");
	/* perf gives EINVAL for one of its allocations. */
	if (ret && !ptdev_is_shortage(ret))
		return ptdev_fail(err, -ret, "perf refuses the ranges, or has no memory for them");
	return ret;
}

static int replace_ranges(struct ptdev_recorder *rec, const struct ptdev_filters *old,
			  const struct ptdev_filters *new, struct ptdev_error *err)
{
	struct ptdev_counter *counter;
	struct ptdev_error ignored;
	bool restored = true;
	int ret = 0;

	if (!has_ranges(old) && !has_ranges(new))
		return 0;
	list_for_each_entry(counter, &rec->trace->counters, link) {
		ret = set_ranges(counter, new, err);
		if (ret)
			break;
	}
	/* The counter that refused too: a refusal damages what perf had. */
	if (ret)
		list_for_each_entry_from_reverse(counter, &rec->trace->counters, link)
			restored &= !set_ranges(counter, old, &ignored);
	/* Better no trace than one whose ranges differ from what its description says. */
	if (!restored) {
		ptdev_recorder_disable(rec);
		strlcat(err->text, " (the old ranges are lost too, and the recorder is disabled)",
			sizeof(err->text));
	}

	/* perf restarts a trace whose ranges change, paused or not. */
	ptdev_trace_sync_all(rec);
	return ret;
}

static void replace_expressions(struct ptdev_recorder *rec, const struct ptdev_filters *filters)
{
	struct ptdev_counter *counter;
	unsigned int i;

	for (i = 0; i < rec->probe_count; i++)
		if (ptdev_probe_is_tracepoint(rec->probes[i]))
			list_for_each_entry(counter, &rec->probes[i]->counters, link)
				set_expression(counter, filters->compilers[i]);
}

int ptdev_filters_set(struct ptdev_recorder *rec, const struct ptdev_set_filters *req,
		      struct ptdev_error *err)
{
	struct ptdev_filters *new, *old = ptdev_filters_get(rec);
	struct ptdev_filter_state *filter;
	int ret;

	if (req->flags || req->reserved)
		return ptdev_fail(err, EINVAL, "a flag or a reserved field is set");
	if (req->count > PTDEV_MAX_FILTERS)
		return ptdev_fail(err, E2BIG, "a recorder has at most %d filters",
				  PTDEV_MAX_FILTERS);
	new = kzalloc(struct_size(new, items, req->count), GFP_KERNEL);
	if (!new)
		return -ENOMEM;

	while (new->count < req->count) {
		err->index = new->count;
		filter = &new->items[new->count++];
		ret = ptdev_copy_item(&filter->spec, sizeof(filter->spec), req->filters,
				      req->filter_size, err->index, err) ?:
		      prepare_filter(rec, new, filter, err);
		if (ret)
			goto free_new;
	}
	err->index = -1;
	ret = replace_ranges(rec, old, new, err);
	if (ret)
		goto free_new;

	new->since = rec->clock();
	replace_expressions(rec, new);
	rcu_assign_pointer(rec->filters, new);
	if (old)
		synchronize_rcu();
	free_filters(old);
	ptdev_recorder_changed(rec);
	return 0;

free_new:
	free_filters(new);
	return ret;
}

/* Gives a new counter the filters that perf evaluates. */
int ptdev_filters_apply(struct ptdev_probe_state *probe, struct ptdev_counter *counter,
			struct ptdev_error *err)
{
	const struct ptdev_filters *filters = ptdev_filters_get(probe->rec);

	if (filters && ptdev_probe_is_tracepoint(probe))
		set_expression(counter, filters->compilers[__ffs64(probe->bit)]);
	if (probe->spec.source == PTDEV_SOURCE_TRACE && has_ranges(filters))
		return set_ranges(counter, filters, err);
	return 0;
}

/* perf would free the borrowed expression with the event. */
void ptdev_filters_unapply(struct ptdev_counter *counter)
{
	set_expression(counter, NULL);
}

/* A grace period after the last counter went. */
void ptdev_filters_drop(struct ptdev_recorder *rec)
{
	free_filters(ptdev_filters_get(rec));
	RCU_INIT_POINTER(rec->filters, NULL);
}
