// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Uprobes. A uretprobe replaces the return address, which breaks unwinders, fibers and Go.
 * So a call's end is seen at its function's own exits or, where those are not known, at the
 * place that it returns to. Handlers run in the probed task, and may sleep.
 */

#include <linux/file.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>

#include "base/regs.h"
#include "base/request.h"
#include "probe/context.h"
#include "probe/hit.h"
#include "probe/site.h"

/* A frame that is further below a catch than this is on another stack. */
#define STACK_SPAN		SZ_8M

static u64 read_word(u64 address, size_t size)
{
	u64 value = 0;
	int ret = -EFAULT;

	/* The usual case, at a fraction of the cost. */
	if (size == sizeof(value)) {
		pagefault_disable();
		ret = get_user(value, (u64 __user *)u64_to_user_ptr(address));
		pagefault_enable();
	}
	return !ret || ptdev_read_user(&value, address, size) ? value : 0;
}

/* @sp is the stack pointer as it was at the call's entry. */
static struct ptdev_call identify(const struct ptdev_probe_state *probe, struct pt_regs *regs,
				  unsigned long sp)
{
	struct ptdev_call call = { .id = { .key = sp, .process = current->tgid } };

	if (probe->spec.flags & PTDEV_PROBE_GOROUTINES) {
		call.id.goroutine = ptdev_goroutine(regs);
		call.id.key = read_word(call.id.goroutine + GO_STACK_HI, 8) - sp;
		call.flags = PTDEV_OPEN_ANY_THREAD;
	}
	return call;
}

/* At an entry or a return instruction. */
static u64 read_return_address(struct pt_regs *regs)
{
	return ptdev_link_register(regs) ?:
	       read_word(user_stack_pointer(regs), ptdev_return_address_size(regs));
}

static void prefault(const struct ptdev_site_table *table, const struct ptdev_site *site,
		     const struct ptdev_hit *hit)
{
	if (site && (table->value_count || table->has_key))
		ptdev_fetch_prefault(site, hit);
}

static bool on_entry(struct ptdev_site_state *site, struct pt_regs *regs)
{
	struct ptdev_call call = { .ip = instruction_pointer(regs) };
	struct ptdev_probe_state *probe = site->probe;
	const struct ptdev_hit hit = { regs };
	struct ptdev_callers callers;

	if (probe->calls) {
		call = identify(probe, regs, user_stack_pointer(regs));
		/* The site may lie a few instructions into the function. */
		call.ip = instruction_pointer(regs) - (site->spec.offset - probe->spec.offset);
		call.return_ip = read_return_address(regs);
		call.return_size = ptdev_link_register(regs) ? sizeof(long) :
							       ptdev_return_address_size(regs);
	}
	if (call.return_size == 8 && (probe->spec.flags & PTDEV_PROBE_DEADLINE) && !probe->spans) {
		ptdev_read_callers(&callers, regs);
		call.callers = &callers;
	}
	prefault(probe->sites, &site->spec, &hit);
	if (!ptdev_hit_entry(probe, &site->spec, &hit, &call))
		return false;
	if (probe->calls && !probe->sites->lists_exits) {
		call.start = 0;
		ptdev_return_site_watch(site, &call);
	}
	return true;
}

/* @after has the registers as they are once the call has returned. */
static bool end_call(struct ptdev_probe_state *probe, struct pt_regs *after, bool at_return_address)
{
	unsigned long sp = user_stack_pointer(after) - ptdev_return_address_size(after);
	struct ptdev_call call = identify(probe, after, sp);
	const struct ptdev_hit hit = { after };

	prefault(probe->sites, probe->sites->exit, &hit);
	return ptdev_hit_exit(probe, &hit, &call, at_return_address);
}

static bool on_return(struct ptdev_probe_state *probe, struct pt_regs *regs)
{
	struct pt_regs after = *regs;

	instruction_pointer_set(&after, read_return_address(regs));
	after.sp += ptdev_return_address_size(regs);
	return end_call(probe, &after, false);
}

static void on_return_address(struct ptdev_probe_state *probe, struct pt_regs *regs)
{
	unsigned int size = ptdev_return_address_size(regs);

	/* A catch block can jump here too, but its own calls have overwritten the popped word. */
	if (!size || read_word(user_stack_pointer(regs) - size, size) == instruction_pointer(regs))
		end_call(probe, regs, true);
}

struct catch_scan {
	struct ptdev_calls *calls;
	unsigned long sp;
	pid_t tid;
};

static void mark_if_unwound(struct ptdev_call *call, void *data)
{
	const struct catch_scan *scan = data;

	if (call->tid == scan->tid && !call->id.goroutine &&
	    scan->sp - call->id.key < STACK_SPAN)
		ptdev_calls_mark(scan->calls, call, PTDEV_OPEN_GONE, NULL);
}

static void on_catch(struct ptdev_probe_state *probe, struct pt_regs *regs)
{
	struct catch_scan scan = {
		.calls = probe->calls,
		.sp = user_stack_pointer(regs),
		.tid = task_pid_nr_ns(current, probe->ctx->config.pid_ns),
	};

	ptdev_calls_for_each(probe->calls, mark_if_unwound, &scan);
}

static bool is_wanted(const struct ptdev_site_state *site, struct mm_struct *mm)
{
	bool matches;

	if (site->mm && site->mm != mm)
		return false;
	rcu_read_lock();
	matches = ptdev_probe_matches_mm(site->probe, mm);
	rcu_read_unlock();
	return matches;
}

static int handle(struct uprobe_consumer *consumer, COMPAT_UPROBE_HANDLER_ARGS)
{
	struct ptdev_site_state *site = container_of(consumer, typeof(*site), uprobe.consumer);
	struct ptdev_probe_state *probe = site->probe;
	struct ptdev_call call;

	switch (site->spec.kind) {
	case PTDEV_SITE_ENTRY:
		if (on_entry(site, regs))
			return 0;
		break;
	case PTDEV_SITE_RETURN:
		if (on_return(probe, regs))
			return 0;
		break;
	case PTDEV_SITE_TAIL_CALL:
		call = identify(probe, regs, user_stack_pointer(regs));
		ptdev_return_site_watch(site, &call);
		break;
	case PTDEV_SITE_LOOP:
		call = identify(probe, regs, user_stack_pointer(regs));
		ptdev_calls_mark(probe->calls, &call, PTDEV_OPEN_LOOPING, NULL);
		break;
	case PTDEV_SITE_CATCH:
		on_catch(probe, regs);
		break;
	default:
		on_return_address(probe, regs);
	}
	/* A child that is no target inherits the breakpoints with its parent's pages. */
	return is_wanted(site, current->mm) ? 0 : UPROBE_HANDLER_REMOVE;
}

static bool filter(struct uprobe_consumer *consumer, COMPAT_UPROBE_FILTER_ARGS)
{
	return is_wanted(container_of(consumer, struct ptdev_site_state, uprobe.consumer), mm);
}

int ptdev_uprobe_register(struct ptdev_site_state *site)
{
	int ret;

	site->uprobe.consumer = (struct uprobe_consumer){ .handler = handle, .filter = filter };
	ret = compat_uprobe_register(&site->uprobe, site->inode, site->spec.offset,
				     site->spec.semaphore);
	WRITE_ONCE(site->registered, !ret);
	return ret;
}

static void unregister_site(struct ptdev_site_state *site)
{
	if (site->registered)
		compat_uprobe_unregister(&site->uprobe, site->inode, site->spec.offset);
	site->registered = false;
}

static void disarm_work(struct work_struct *work)
{
	struct ptdev_site_table *table = container_of(work, struct ptdev_site_table, disarm);
	struct ptdev_site_state *site;
	unsigned int i;

	/* Only the handlers of the listed sites add return sites. */
	for (i = table->count; i--;)
		unregister_site(&table->items[i]);
	compat_uprobe_sync();
	if (table->return_sites) {
		ptdev_for_each_site(table, site, i) {
			if (!site->mm)
				continue;
			cancel_work_sync(&site->work);
			unregister_site(site);
		}
		compat_uprobe_sync();
	}
	ptdev_moved_code_sweep(table);
	complete_all(&table->disarmed);
}

/* Waits for the last disarming, and undoes the rest of the last arming. */
void ptdev_uprobes_release(struct ptdev_probe_state *probe)
{
	struct ptdev_site_table *table = probe->sites;

	if (!table->watched)
		return;
	flush_work(&table->disarm);
	ptdev_moved_code_unwatch(table);
	ptdev_return_sites_free(table);
	table->watched = false;
}

/* For a probe that will not be armed again. Returns false if its disarming is hung. */
bool ptdev_uprobes_close_files(struct ptdev_probe_state *probe)
{
	struct ptdev_site_table *table = probe->sites;
	struct ptdev_site_state *site;

	if (table->watched && !completion_done(&table->disarmed))
		return false;
	ptdev_uprobes_release(probe);
	for (site = table->items; site < table->items + table->count; site++) {
		if (site->file)
			fput(site->file);
		site->file = NULL;
		site->inode = NULL;
	}
	return true;
}

/* The caller calls ptdev_uprobes_disarm() even if this fails. */
int ptdev_uprobes_arm(struct ptdev_probe_state *probe, struct ptdev_error *err)
{
	struct ptdev_site_table *table = probe->sites;
	struct ptdev_site_state *site;
	int entries, ret = 0;

	ptdev_uprobes_release(probe);
	INIT_WORK(&table->disarm, disarm_work);
	init_completion(&table->disarmed);
	ptdev_moved_code_watch(probe);
	table->watched = true;
	/* The newest consumer runs first, so an entry that is also an exit comes last. */
	for (entries = 0; entries < 2; entries++)
		for (site = table->items; site < table->items + table->count && !ret; site++)
			if (site->file && (site->spec.kind == PTDEV_SITE_ENTRY) == entries)
				ret = ptdev_uprobe_register(site);

	if (ret == -ENOTSUPP || ret == -EOPNOTSUPP)
		return ptdev_fail(err, EOPNOTSUPP, "an instruction of '%s' cannot be probed",
				  probe->label);
	if (ret && !ptdev_is_resource_error(ret))
		return ptdev_fail(err, EINVAL, "a place of '%s' cannot be probed", probe->label);
	return ret;
}

/* Only begins it. */
void ptdev_uprobes_disarm(struct ptdev_probe_state *probe)
{
	queue_work(ptdev_probe_workqueue, &probe->sites->disarm);
}

/* Returns how much of @timeout is left. */
unsigned long ptdev_uprobes_wait_disarmed(struct ptdev_probe_state *probe, unsigned long timeout)
{
	return wait_for_completion_timeout(&probe->sites->disarmed, timeout);
}

static int ignore_hit(struct uprobe_consumer *consumer, COMPAT_UPROBE_HANDLER_ARGS)
{
	/* The breakpoint is removed only if every consumer agrees. */
	return UPROBE_HANDLER_REMOVE;
}

static bool filter_spare(struct uprobe_consumer *consumer, COMPAT_UPROBE_FILTER_ARGS)
{
	return is_wanted(container_of(consumer, struct ptdev_site_state, spare.consumer), mm);
}

/*
 * Patches the processes that have become targets. uprobe_apply() is not exported, but
 * registering a second consumer and removing it again has the same effect.
 */
void ptdev_uprobes_refilter(struct ptdev_probe_state *probe)
{
	struct ptdev_site_state *site;
	unsigned int i;

	ptdev_for_each_site(probe->sites, site, i) {
		if (!READ_ONCE(site->registered))
			continue;
		site->spare.consumer = (struct uprobe_consumer){
			.handler = ignore_hit,
			.filter = filter_spare,
		};
		if (!compat_uprobe_register(&site->spare, site->inode, site->spec.offset,
					    site->spec.semaphore))
			compat_uprobe_unregister(&site->spare, site->inode, site->spec.offset);
	}
	compat_uprobe_sync();
}
