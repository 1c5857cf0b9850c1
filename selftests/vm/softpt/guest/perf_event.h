/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Stands in for the x86 PMU's private header, which the driver includes by this name. */
#ifndef SOFTPT_PERF_EVENT_H
#define SOFTPT_PERF_EVENT_H

/* Not exported. The guest has no LBR or BTS to exclude, and no counter to sample AUX data. */
#define x86_add_exclusive(...)			({ 0; })
#define x86_del_exclusive(...)			do { } while (0)
#define perf_event_itrace_started(event)	((event)->attach_state |= PERF_ATTACH_ITRACE)
#define perf_output_copy_aux(...)		(-EOPNOTSUPP)

void intel_pt_interrupt(void);

#endif
