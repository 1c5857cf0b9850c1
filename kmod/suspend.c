// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Traces across a suspend, of which the PT driver knows nothing. They stand still for
 * its length. Where the firmware took the CPUs' power, it has also reset the register
 * that points at the ring, and the driver, which remembers its value, would not write
 * it again for the same ring. Such a trace is never started again.
 */

#include <linux/suspend.h>

#include "attach.h"
#include "probe.h"
#include "recorder.h"
#include "registry.h"
#include "suspend.h"
#include "trace.h"

/* Set before the recorders are visited, so whoever holds the lock of one sees them in time. */
static bool suspending;
static unsigned int resets;

unsigned int ptdev_suspend_resets(void)
{
	return READ_ONCE(resets);
}

bool ptdev_suspend_has_spoilt(const struct ptdev_probe_state *trace)
{
	return trace && trace->resets != ptdev_suspend_resets();
}

/* Whether the probe's counters must stay off. */
bool ptdev_suspend_holds(const struct ptdev_probe_state *probe)
{
	if (probe->spec.source != PTDEV_SOURCE_TRACE)
		return false;
	/* Pairs with the release in on_power_event(). */
	return smp_load_acquire(&suspending) || ptdev_suspend_has_spoilt(probe);
}

static void hold_trace(struct ptdev_recorder *rec)
{
	rec->suspended_since = rec->clock();
	if (rec->armed)
		ptdev_attach_disable(rec->trace);
}

static void release_trace(struct ptdev_recorder *rec)
{
	if (!rec->armed)
		return;
	ptdev_recorder_log_gap(rec, PTDEV_GAP_SUSPEND, NULL,
			       max(rec->suspended_since, rec->armed_since), 0);
	if (ptdev_suspend_has_spoilt(rec->trace)) {
		pr_notice("recorder '%s' is disabled: PT lost its state in the suspend\n",
			  rec->name);
		ptdev_recorder_disable(rec);
	} else if (atomic_read(&rec->state) != PTDEV_STATE_FROZEN) {
		ptdev_attach_enable(rec->trace);
		ptdev_trace_sync_all(rec);
	}
}

static void visit_traces(void (*visit)(struct ptdev_recorder *rec))
{
	struct ptdev_recorder *recs[PTDEV_MAX_RECORDERS];
	unsigned int i, count = ptdev_registry_get_all(recs);

	for (i = 0; i < count; i++) {
		mutex_lock(&recs[i]->lock);
		if (!recs[i]->stopped && recs[i]->trace)
			visit(recs[i]);
		mutex_unlock(&recs[i]->lock);
		ptdev_recorder_put(recs[i]);
	}
}

static int on_power_event(struct notifier_block *block, unsigned long event, void *unused)
{
	switch (event) {
	case PM_SUSPEND_PREPARE:
	case PM_HIBERNATION_PREPARE:
		WRITE_ONCE(suspending, true);
		visit_traces(hold_trace);
		break;
	case PM_POST_SUSPEND:
	case PM_POST_HIBERNATION:
		if (event == PM_POST_HIBERNATION || pm_resume_via_firmware())
			WRITE_ONCE(resets, resets + 1);
		/* Whoever sees the end of the suspend must see the reset too. */
		smp_store_release(&suspending, false);
		visit_traces(release_trace);
		break;
	}
	return NOTIFY_OK;
}

static struct notifier_block power_notifier = {
	.notifier_call = on_power_event,
};

int __init ptdev_suspend_init(void)
{
	return register_pm_notifier(&power_notifier);
}

void ptdev_suspend_exit(void)
{
	unregister_pm_notifier(&power_notifier);
}
