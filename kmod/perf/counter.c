// SPDX-License-Identifier: GPL-2.0-or-later
/* Creating, enabling and inspecting kernel counters. */

#include <linux/anon_inodes.h>
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/slab.h>

#include "base/records.h"
#include "base/request.h"
#include "perf/internal.h"

static void put_counter(struct ptdev_counter *counter)
{
	if (!refcount_dec_and_test(&counter->refs))
		return;
	kfree_rcu(counter, rcu);
	/* The module's exit waits for us to leave its text. */
	module_put(THIS_MODULE);
}

static void destroy_event(struct perf_event *event)
{
	struct ptdev_counter *counter = event->overflow_handler_context;

	if (counter->perf_destroy)
		counter->perf_destroy(event);
	put_counter(counter);
}

/* Only perf_event_open() and inheritance work these out; records are corrupt without. */
static void set_record_sizes(struct perf_event *event)
{
	const u64 fixed = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_PERIOD;

	event->header_size = hweight64(event->attr.sample_type & fixed) * sizeof(u64);
	event->id_header_size = sizeof(struct ptdev_sample_id);
}

static void init_counter(struct ptdev_counter *counter, struct perf_event *event,
			 const struct ptdev_counter_spec *spec)
{
	set_record_sizes(event);
	/* One ID for all counters of a probe: perf.data lists IDs before new CPUs appear. */
	event->id = spec->id;
	event->clock = spec->config->clock;
	/* A counter for a returning CPU is made by a worker, in the wrong namespace. */
	put_pid_ns(event->ns);
	event->ns = get_pid_ns(spec->config->pid_ns);

	__module_get(THIS_MODULE);
	refcount_set(&counter->refs, 2);
	counter->has_mappings = event->attr.mmap;
	counter->has_switches = event->attr.context_switch;
	counter->exclude_user = event->attr.exclude_user;
	counter->exclude_kernel = event->attr.exclude_kernel;
	counter->config = event->attr.config;
	counter->stack_size = event->attr.sample_stack_user;
	counter->event = event;
	counter->pmu = READ_ONCE(event->pmu);
	counter->perf_destroy = event->destroy;
	event->destroy = destroy_event;
}

static int set_probe_name(struct ptdev_counter_spec *spec, struct ptdev_user_args *args)
{
	int ret;

	if (!spec->symbol || !spec->symbol[0])
		return 0;
	ret = ptdev_user_args_set_text(args, spec->symbol);
	spec->attr.config1 = args->text;
	return ret;
}

static struct perf_event *create_event(struct ptdev_counter *counter,
				       struct ptdev_counter_spec *spec, struct task_struct *task)
{
	struct ptdev_user_args args = {};
	int ret = set_probe_name(spec, &args);
	struct perf_event *event;

	event = ERR_PTR(ret) ?: perf_event_create_kernel_counter(&spec->attr, counter->cpu, task,
								 ptdev_perf_handler, counter);
	ptdev_user_args_free(&args);

	/* Some PMUs require exclude_guest, and others refuse it. */
	if (event != ERR_PTR(-EOPNOTSUPP) || spec->source != PTDEV_SOURCE_EVENT ||
	    spec->attr.exclude_guest)
		return event;
	spec->attr.exclude_guest = 1;
	return perf_event_create_kernel_counter(&spec->attr, counter->cpu, task, ptdev_perf_handler,
						counter);
}

/* May change @spec. The handler ignores the counter until its @probe is set. */
struct ptdev_counter *ptdev_counter_create(struct ptdev_counter_spec *spec, int cpu,
					   struct task_struct *task)
{
	struct ptdev_counter *counter = kzalloc(sizeof(*counter), GFP_KERNEL);
	struct perf_event *event;
	struct file *file;
	int ret;

	if (!counter)
		return ERR_PTR(-ENOMEM);
	INIT_LIST_HEAD(&counter->link);
	INIT_LIST_HEAD(&counter->ring_link);
	counter->cpu = cpu;
	counter->per_task = task;

	/* Otherwise a PEBS sample gets its time from sched_clock(), and not from ->clock. */
	spec->attr.use_clockid = 1;
	event = create_event(counter, spec, task);
	if (IS_ERR(event)) {
		kfree(counter);
		return ERR_CAST(event);
	}
	init_counter(counter, event, spec);

	file = counter->pmu ? anon_inode_getfile("[perf_event]", ptdev_perf_fops, event, O_RDWR) :
			      ERR_PTR(-ENODEV);
	if (IS_ERR(file)) {
		perf_event_release_kernel(event);
		put_counter(counter);
		return ERR_CAST(file);
	}
	counter->file = file;

	/* An LSM may allow the event but not its ioctls, whose later errors are ignored. */
	ret = ptdev_counter_ioctl(counter, PERF_EVENT_IOC_DISABLE, 0);
	if (ret) {
		ptdev_counter_release(counter);
		return ERR_PTR(ret);
	}
	return counter;
}

/*
 * The handler may use the probe until an RCU grace period has passed. In a system
 * call, the event is gone by the return to user space.
 */
void ptdev_counter_release(struct ptdev_counter *counter)
{
	if (!counter->owns_expression)
		ptdev_counter_share_expression(counter, NULL);
	ptdev_counter_disable(counter);
	ptdev_counter_end_muting(counter);
	RCU_INIT_POINTER(counter->probe, NULL);
	list_del(&counter->link);
	list_del(&counter->ring_link);
	fput(counter->file);
	put_counter(counter);
}

/*
 * Unlike perf_event_enable() and perf_event_disable(), the ioctls cover inherited events.
 * LSMs check them, so a worker must use the creator's credentials.
 */
long ptdev_counter_ioctl(struct ptdev_counter *counter, unsigned int cmd, unsigned long arg)
{
	const struct cred *own_cred = override_creds(counter->file->f_cred);
	long ret = counter->file->f_op->unlocked_ioctl(counter->file, cmd, arg);

	revert_creds(own_cred);
	return ret;
}

/* Stays false once its CPU has been offline, or its task has exited. */
bool ptdev_counter_is_attached(const struct ptdev_counter *counter)
{
	return READ_ONCE(counter->event->attach_state) & PERF_ATTACH_CONTEXT;
}

void ptdev_counter_enable(struct ptdev_counter *counter)
{
	/* An exited task's event may still have inherited children; an offline CPU's has none. */
	if (counter->per_task || ptdev_counter_is_attached(counter))
		ptdev_counter_ioctl(counter, PERF_EVENT_IOC_ENABLE, 0);
}

/* Returns true as soon as @visit does, for the event or an inherited one. */
static bool any_event(struct perf_event *parent, bool (*visit)(struct perf_event *event))
{
	struct perf_event *child;
	bool found;

	mutex_lock(&parent->child_mutex);
	found = visit(parent);
	list_for_each_entry(child, &parent->child_list, child_list) {
		if (found)
			break;
		found = visit(child);
	}
	mutex_unlock(&parent->child_mutex);
	return found;
}

size_t ptdev_counter_count_children(struct ptdev_counter *counter)
{
	struct list_head *child;
	size_t count = 0;

	mutex_lock(&counter->event->child_mutex);
	list_for_each(child, &counter->event->child_list)
		count++;
	mutex_unlock(&counter->event->child_mutex);
	return count;
}

static bool reset_trace(struct perf_event *event)
{
	/*
	 * A trace that could not start because its ring was full keeps pending_disable
	 * set, which would silently disable it again after the next enable.
	 */
	WRITE_ONCE(event->pending_disable, COMPAT_DISABLE_NOT_PENDING);
	/* The driver then treats the next start as the first, and begins it with a PSB. */
	if (READ_ONCE(event->state) <= PERF_EVENT_STATE_OFF)
		compat_trace_config(event) = 0;
	return false;
}

void ptdev_counter_enable_on_exec(struct ptdev_counter *counter, bool on)
{
	struct perf_event *event = counter->event;

	raw_spin_lock_irq(&event->ctx->lock);
	event->attr.enable_on_exec = on;
	raw_spin_unlock_irq(&event->ctx->lock);
}

void ptdev_counter_disable(struct ptdev_counter *counter)
{
	if (counter->event->attr.enable_on_exec)
		ptdev_counter_enable_on_exec(counter, false);
	ptdev_counter_ioctl(counter, PERF_EVENT_IOC_DISABLE, 0);
	if (has_aux(counter->event))
		any_event(counter->event, reset_trace);
}

/* Interrupts no CPU: perf disables the event if it ever reschedules it. */
void ptdev_counter_disable_later(struct ptdev_counter *counter)
{
	WRITE_ONCE(counter->event->pending_disable, compat_disable_pending(counter->cpu));
}

static void do_nothing(void *unused)
{
}

static bool interrupt_cpu(struct perf_event *event)
{
	int cpu = READ_ONCE(event->oncpu);

	if (cpu >= 0)
		smp_call_function_single(cpu, do_nothing, NULL, true);
	return false;
}

/* Samples are written with interrupts off, so one that has been begun is whole after this. */
void ptdev_counter_wait_for_writer(struct ptdev_counter *counter)
{
	any_event(counter->event, interrupt_cpu);
}

static bool is_alive(struct perf_event *event)
{
	return READ_ONCE(event->state) > PERF_EVENT_STATE_EXIT;
}

bool ptdev_counter_has_exited(struct ptdev_counter *counter)
{
	return !any_event(counter->event, is_alive);
}

static bool is_stalled(struct perf_event *event)
{
	int state = READ_ONCE(event->state);

	return state == PERF_EVENT_STATE_OFF || state == PERF_EVENT_STATE_ERROR ||
	       READ_ONCE(event->pending_disable) != COMPAT_DISABLE_NOT_PENDING;
}

/* Whether perf has disabled an enabled counter, or is about to. */
bool ptdev_counter_is_stalled(struct ptdev_counter *counter)
{
	return !ptdev_counter_awaits_exec(counter) && any_event(counter->event, is_stalled) &&
	       (counter->per_task || ptdev_counter_is_attached(counter));
}

static bool is_enabled(struct perf_event *event)
{
	return READ_ONCE(event->state) > PERF_EVENT_STATE_OFF;
}

static bool is_disabled(struct perf_event *event)
{
	return READ_ONCE(event->state) == PERF_EVENT_STATE_OFF;
}

/* A fork that races an enable or a disable gives the child the state from before. */
bool ptdev_counter_children_differ(struct ptdev_counter *counter, bool enabled)
{
	return any_event(counter->event, enabled ? is_disabled : is_enabled);
}

/*
 * Finds an event of @probe, or if that is NULL of any probe, inherited or not, that is attached
 * to @task and that @match (if any) accepts. Any context, under the RCU read lock.
 */
static struct perf_event *find_event(struct task_struct *task,
				     const struct ptdev_probe_state *probe,
				     bool (*match)(struct perf_event *event, void *data),
				     void *data)
{
	const struct ptdev_probe_state *owner;
	struct perf_event_context *ctx;
	struct ptdev_counter *counter;
	struct perf_event *event;
	int n;

	for (n = 0; n < COMPAT_TASK_CONTEXTS; n++) {
		ctx = rcu_dereference(compat_task_contexts(task)[n]);
		if (!ctx)
			continue;
		list_for_each_entry_rcu(event, &ctx->event_list, event_entry) {
			if (event->overflow_handler != ptdev_perf_handler)
				continue;
			counter = event->overflow_handler_context;
			owner = rcu_access_pointer(counter->probe);
			if (owner && (!probe || owner == probe) && (!match || match(event, data)))
				return event;
		}
	}
	return NULL;
}

static bool runs_here(struct perf_event *event, void *unused)
{
	return ptdev_event_runs_here(event);
}

/* The event of @counter, or if that is NULL of the current task, if it is active on this CPU. */
struct perf_event *ptdev_active_event(const struct ptdev_probe_state *probe,
				      struct ptdev_counter *counter)
{
	if (!counter)
		return find_event(current, probe, runs_here, NULL);
	return runs_here(counter->event, NULL) ? counter->event : NULL;
}

bool ptdev_counter_is_active_here(const struct ptdev_counter *counter)
{
	return runs_here(counter->event, NULL);
}

static bool may_run_here(struct perf_event *event, void *unused)
{
	return event->cpu < 0 || event->cpu == smp_processor_id();
}

/* The event of @counter, or if that is NULL the one that @task has for this CPU. */
struct perf_event *ptdev_local_event(const struct ptdev_probe_state *probe,
				     struct ptdev_counter *counter, struct task_struct *task)
{
	return counter ? counter->event : find_event(task, probe, may_run_here, NULL);
}

bool ptdev_task_has_counter(struct task_struct *task, const struct ptdev_probe_state *probe)
{
	return find_event(task, probe, NULL, NULL);
}

static bool marks(struct perf_event *event, void *target)
{
	const struct ptdev_counter *counter = event->overflow_handler_context;

	return READ_ONCE(counter->target) == target;
}

/* Any probe's counter will do. A search for one probe's would pass others' for each CPU. */
bool ptdev_task_is_marked(struct task_struct *task, const struct ptdev_targets *target)
{
	return find_event(task, NULL, marks, (void *)target);
}

static bool clear_cpu(struct perf_event *event, void *cpus)
{
	if (event->cpu >= 0)
		cpumask_clear_cpu(event->cpu, cpus);
	return false;
}

void ptdev_task_clear_covered_cpus(struct task_struct *task, const struct ptdev_probe_state *probe,
				   struct cpumask *cpus)
{
	find_event(task, probe, clear_cpu, cpus);
}

/* perf may move the event of a shared PMU away from the requested CPU. */
int ptdev_counter_cpu(const struct ptdev_counter *counter)
{
	return counter->event->cpu;
}

/* perf clears the bit when it enables the event. */
bool ptdev_counter_awaits_exec(const struct ptdev_counter *counter)
{
	return counter->event->attr.enable_on_exec;
}

u64 ptdev_counter_lost(const struct ptdev_counter *counter)
{
	return compat_lost_samples(counter->event);
}

/* Adds to @totals. This interrupts the CPU of an active counter. */
void ptdev_counter_read(struct ptdev_counter *counter, struct ptdev_totals *totals)
{
	u64 enabled, running;

	totals->count += perf_event_read_value(counter->event, &enabled, &running);
	totals->enabled_ns += enabled;
	totals->running_ns += running;
}

u64 ptdev_counter_read_local(struct ptdev_counter *counter)
{
	struct perf_event *event = counter->event;

	if (READ_ONCE(event->state) == PERF_EVENT_STATE_ACTIVE)
		event->pmu->read(event);
	return local64_read(&event->count);
}

static bool is_shared(const struct pmu *pmu)
{
	return pmu->task_ctx_nr == perf_invalid_context;
}

/* Dynamic PMU types come from user space; only the event shows which PMU one is. */
int ptdev_counter_check_pmu(const struct ptdev_counter *counter, enum ptdev_source wanted,
			    bool for_cgroup, struct ptdev_error *err)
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

	if (source != wanted)
		return ptdev_fail(err, EINVAL, "type %u (%s) is not of this source",
				  event->attr.type, name);
	/* Stopping and restarting a trace is known to be safe for this driver alone. */
	if (source == PTDEV_SOURCE_TRACE && strcmp(name, "intel_pt"))
		return ptdev_fail(err, EOPNOTSUPP, "%s is not Intel PT", name);
	if (source == PTDEV_SOURCE_EVENT && is_sampling_event(event) &&
	    (counter->pmu->capabilities & PERF_PMU_CAP_NO_INTERRUPT))
		return ptdev_fail(err, EOPNOTSUPP, "%s can count, but not sample", name);
	/* A cgroup's share is taken at each CPU's switches, and this may run on another CPU. */
	if (for_cgroup && source == PTDEV_SOURCE_EVENT && is_shared(counter->pmu))
		return ptdev_fail(err, EOPNOTSUPP, "%s does not count by task or cgroup", name);
	return 0;
}

/* A PMU that a core or a package shares is to be counted once. */
bool ptdev_counter_is_duplicate(const struct ptdev_counter *new, struct list_head *counters)
{
	const struct perf_event *event = new->event;
	struct ptdev_counter *counter;

	if (!is_shared(new->pmu) || event->cpu < 0)
		return false;
	list_for_each_entry(counter, counters, link)
		if (ptdev_counter_is_attached(counter) &&
		    cpumask_test_cpu(counter->event->cpu, compat_pmu_scope(new->pmu, event->cpu)))
			return true;
	return false;
}
