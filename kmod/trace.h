/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_TRACE_H
#define PTDEV_TRACE_H

#include <linux/types.h>

struct ptdev_cpu;
struct ptdev_probe_state;
struct ptdev_recorder;

void ptdev_trace_init_cpu(struct ptdev_cpu *cpu);

/* Interrupts are off, and the RCU read lock is held. */
bool ptdev_trace_runs_here(const struct ptdev_probe_state *trace);
/* Interrupts are off, and what they interrupted is not the PT driver. */
void ptdev_trace_sync_here(struct ptdev_recorder *rec, bool stamp);
/* Preemption is off. Does not wait. */
void ptdev_trace_sync_others(struct ptdev_recorder *rec);
bool ptdev_trace_others_are_synced(struct ptdev_recorder *rec);
/* May sleep, and waits. */
void ptdev_trace_sync_all(struct ptdev_recorder *rec);

#endif
