// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/anon_inodes.h>
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/poll.h>
#include <linux/slab.h>

#include "counter.h"
#include "hit.h"
#include "recorder.h"
#include "records.h"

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

static void adopt_event(struct ptdev_counter *counter, struct perf_event *event,
			struct ptdev_recorder *rec, u64 id)
{
	set_record_sizes(event);
	/* A file's header lists the IDs up front, but CPUs and their counters come later. */
	event->id = id;
	event->clock = rec->clock;
	/* A counter for a returning CPU is made by a worker, in the wrong namespace. */
	put_pid_ns(event->ns);
	event->ns = get_pid_ns(rec->pid_ns);

	__module_get(THIS_MODULE);
	refcount_set(&counter->refs, 2);
	counter->event = event;
	counter->pmu = READ_ONCE(event->pmu);
	counter->perf_destroy = event->destroy;
	event->destroy = destroy_event;
}

/* @attr must be disabled. Nothing reaches the handler until @probe is set. */
struct ptdev_counter *ptdev_counter_create(struct ptdev_recorder *rec,
					   struct perf_event_attr *attr, u64 id, int cpu,
					   struct task_struct *task)
{
	struct ptdev_counter *counter = kzalloc(sizeof(*counter), GFP_KERNEL);
	struct perf_event *event;
	struct file *file;
	int ret;

	if (!counter)
		return ERR_PTR(-ENOMEM);
	INIT_LIST_HEAD(&counter->link);
	counter->cpu = cpu;

	event = perf_event_create_kernel_counter(attr, cpu, task, ptdev_hit, counter);
	if (IS_ERR(event)) {
		kfree(counter);
		return ERR_CAST(event);
	}
	adopt_event(counter, event, rec, id);

	file = counter->pmu ? anon_inode_getfile("[perf_event]", rec->perf_fops, event, O_RDWR) :
			      ERR_PTR(-ENODEV);
	if (IS_ERR(file)) {
		perf_event_release_kernel(event);
		put_counter(counter);
		return ERR_CAST(file);
	}
	counter->file = file;

	/* A security module may grant the event and not its use; that would go unseen later. */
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
	ptdev_counter_disable(counter);
	RCU_INIT_POINTER(counter->probe, NULL);
	list_del(&counter->link);
	fput(counter->file);
	put_counter(counter);
}

/*
 * Unlike perf_event_enable() and its kin, the ioctls cover inherited events. Security
 * modules check them, and would judge a worker by the kernel's own credentials.
 */
long ptdev_counter_ioctl(struct ptdev_counter *counter, unsigned int cmd, unsigned long arg)
{
	const struct cred *own_cred = override_creds(counter->file->f_cred);
	long ret = counter->file->f_op->unlocked_ioctl(counter->file, cmd, arg);

	revert_creds(own_cred);
	return ret;
}

/* False for good once its CPU has been offline, or its task has ended. */
bool ptdev_counter_is_attached(const struct ptdev_counter *counter)
{
	return READ_ONCE(counter->event->attach_state) & PERF_ATTACH_CONTEXT;
}

void ptdev_counter_enable(struct ptdev_counter *counter)
{
	/* An ended task's counter can have heirs; a lost CPU's has none. */
	if (counter->event->hw.target || ptdev_counter_is_attached(counter))
		ptdev_counter_ioctl(counter, PERF_EVENT_IOC_ENABLE, 0);
}

/* Returns true as soon as @visit does, for the event or an inherited one. */
static bool visit_family(struct perf_event *parent, bool (*visit)(struct perf_event *event))
{
	struct perf_event *child;
	bool found;

	mutex_lock(&parent->child_mutex);
	found = visit(parent);
	list_for_each_entry(child, &parent->child_list, child_list)
		found = found || visit(child);
	mutex_unlock(&parent->child_mutex);
	return found;
}

static bool reset_trace(struct perf_event *event)
{
	/*
	 * A trace that could not start for want of room keeps a request to be
	 * disabled, which would strike unseen after the next enable.
	 */
	WRITE_ONCE(event->pending_disable, COMPAT_DISABLE_NOT_PENDING);
	/* The driver then takes the next start for the first, and has it begin with a PSB. */
	if (READ_ONCE(event->state) <= PERF_EVENT_STATE_OFF)
		compat_trace_config(event) = 0;
	return false;
}

void ptdev_counter_enable_at_exec(struct ptdev_counter *counter, bool on)
{
	struct perf_event *event = counter->event;

	raw_spin_lock_irq(&event->ctx->lock);
	event->attr.enable_on_exec = on;
	raw_spin_unlock_irq(&event->ctx->lock);
}

void ptdev_counter_disable(struct ptdev_counter *counter)
{
	if (counter->event->attr.enable_on_exec)
		ptdev_counter_enable_at_exec(counter, false);
	ptdev_counter_ioctl(counter, PERF_EVENT_IOC_DISABLE, 0);
	if (has_aux(counter->event))
		visit_family(counter->event, reset_trace);
}

static bool is_alive(struct perf_event *event)
{
	return READ_ONCE(event->state) > PERF_EVENT_STATE_EXIT;
}

bool ptdev_counter_has_ended(struct ptdev_counter *counter)
{
	return !visit_family(counter->event, is_alive);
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
	return visit_family(counter->event, is_stalled);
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
bool ptdev_counter_has_strays(struct ptdev_counter *counter, bool enabled)
{
	return visit_family(counter->event, enabled ? is_disabled : is_enabled);
}

/*
 * Finds an event of @probe, inherited or not, that is attached to @task and that
 * @match (if any) accepts. Any context, under the RCU read lock.
 */
struct perf_event *ptdev_task_find_event(struct task_struct *task,
					 const struct ptdev_probe_state *probe,
					 ptdev_event_match_fn match, void *data)
{
	struct perf_event_context *ctx;
	struct ptdev_counter *counter;
	struct perf_event *event;
	int n;

	for (n = 0; n < COMPAT_TASK_CONTEXTS; n++) {
		ctx = compat_task_context(task, n);
		if (!ctx)
			continue;
		list_for_each_entry_rcu(event, &ctx->event_list, event_entry) {
			if (event->overflow_handler != ptdev_hit)
				continue;
			counter = event->overflow_handler_context;
			if (rcu_access_pointer(counter->probe) == probe &&
			    (!match || match(event, data)))
				return event;
		}
	}
	return NULL;
}
