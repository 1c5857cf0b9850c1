// SPDX-License-Identifier: GPL-2.0-or-later
/* The dummy events that write sideband records, for tasks and kernel code, and that mark tasks. */

#include "probe/context.h"
#include "sideband/modules.h"

/*
 * perf raises an interrupt for each record, so this runs in the task that caused
 * it, before that returns to user space. On PREEMPT_RT it runs later, in a thread.
 */
static int on_record(struct wait_queue_entry *entry, unsigned int mode, int flags, void *key)
{
	struct ptdev_context *ctx = entry->private;
	unsigned long irq_flags;

	if (ctx->config.mode != PTDEV_MODE_COUNT) {
		local_irq_save(irq_flags);
		ptdev_trace_sync_here(&ctx->trace, true);
		ptdev_sideband_notify(&ctx->sideband);
		local_irq_restore(irq_flags);
	}
	/* A task may have forked, or have been the last to exit. */
	if (ptdev_target_is_tasks(ctx->target.kind))
		ptdev_wake_worker(&ctx->wakeup);
	return 0;
}

static struct ptdev_probe_state *alloc_probe(struct ptdev_context *ctx, u64 id, bool cpu_wide)
{
	struct ptdev_probe_state *probe = ptdev_probe_alloc(ctx, id);

	if (!probe)
		return NULL;
	probe->spec.type = PERF_TYPE_SOFTWARE;
	probe->spec.config = PERF_COUNT_SW_DUMMY;
	probe->writes = true;
	probe->writer.kind = PTDEV_BUFFER_SIDEBAND;
	probe->writer.woken = on_record;
	probe->cpu_wide = cpu_wide;
	probe->attr.inherit = !cpu_wide && (ctx->config.flags & PTDEV_RECORDER_INHERIT);

	probe->attr.type = probe->spec.type;
	probe->attr.config = probe->spec.config;
	probe->attr.exclude_kernel = 1;
	probe->attr.exclude_hv = 1;
	probe->attr.watermark = 1;
	probe->attr.wakeup_watermark = 1;
	return probe;
}

/* One counter for each thread, which its descendants inherit. It has no ring. */
static int mark_tasks(struct ptdev_context *ctx, struct ptdev_error *err)
{
	struct ptdev_probe_state *probe = alloc_probe(ctx, PTDEV_ID_TASKS, false);

	if (!probe)
		return -ENOMEM;
	probe->writes = false;
	ctx->probes.marker = probe;
	return ptdev_attach(probe, err);
}

/* Counters of tasks also mark them, so even a recorder that only counts has these. */
static int follow_tasks(struct ptdev_context *ctx, struct ptdev_error *err)
{
	struct ptdev_probe_state *probe = alloc_probe(ctx, PTDEV_ID_TASKS,
						      ptdev_rings_are_cpu_wide(ctx));
	bool records = ctx->config.mode != PTDEV_MODE_COUNT;

	if (!probe)
		return -ENOMEM;
	/* The switch hook may be looking. */
	smp_store_release(&ctx->probes.task_sideband, probe);
	if (!probe->cpu_wide)
		ctx->probes.marker = probe;
	probe->attr.mmap = records;
	probe->attr.mmap2 = records;
	probe->attr.comm = records;
	probe->attr.comm_exec = records;
	probe->attr.task = records;
	return ptdev_attach(probe, err);
}

static int follow_kernel(struct ptdev_context *ctx, struct ptdev_error *err)
{
	struct ptdev_probe_state *probe = alloc_probe(ctx, PTDEV_ID_KERNEL, true);
	int ret;

	if (!probe)
		return -ENOMEM;
	ctx->probes.kernel_sideband = probe;
	ptdev_modules_watch(&ctx->sideband);
	probe->attr.text_poke = 1;
	probe->attr.ksymbol = 1;
	probe->attr.bpf_event = 1;
	ret = ptdev_attach(probe, err);
	/* Until now, there may have been no recorder to see a change. */
	ptdev_kernel_symbols_changed();
	return ret;
}

int ptdev_sideband_probes_start(struct ptdev_context *ctx, struct ptdev_error *err)
{
	bool marks = ctx->config.flags & PTDEV_RECORDER_CPU_WIDE;
	int ret = marks ? mark_tasks(ctx, err) : 0;

	if (!ret && (marks || ctx->target.cgroup))
		ret = ptdev_members_select(ctx, err);
	ret = ret ?: follow_tasks(ctx, err);
	if (ret || ctx->config.mode == PTDEV_MODE_COUNT)
		return ret;
	if (ctx->config.flags & PTDEV_RECORDER_KERNEL)
		ret = follow_kernel(ctx, err);
	return ret ?: ptdev_sideband_scan(&ctx->sideband, err);
}

void ptdev_sideband_probes_stop(struct ptdev_context *ctx)
{
	struct ptdev_probe_state *probes[] = { ctx->probes.kernel_sideband,
					       ctx->probes.task_sideband };
	int i;

	/* Free the buffers first: that ends the wakeups, so that the worker can be stopped. */
	for (i = 0; i < ARRAY_SIZE(probes); i++)
		if (probes[i])
			ptdev_rings_drop_buffers(&ctx->rings, &probes[i]->writer);
	ptdev_sideband_stop(&ctx->sideband);
	/* The worker may have asked CPUs to look at their tasks, which they do by the marker. */
	if (ctx->trace.cpus)
		ptdev_trace_quiesce(&ctx->trace);

	for (i = 0; i < ARRAY_SIZE(probes); i++)
		if (probes[i])
			ptdev_probe_detach(probes[i]);
	if (ctx->probes.marker)
		ptdev_probe_detach(ctx->probes.marker);
}

/* An RCU grace period after ptdev_sideband_probes_stop(). */
void ptdev_sideband_probes_free(struct ptdev_context *ctx)
{
	if (ctx->probes.marker != ctx->probes.task_sideband)
		ptdev_probe_free(ctx->probes.marker);
	ptdev_probe_free(ctx->probes.kernel_sideband);
	ptdev_probe_free(ctx->probes.task_sideband);
}
