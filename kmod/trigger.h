/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_TRIGGER_H
#define PTDEV_TRIGGER_H

#include <linux/ptdev.h>

struct ptdev_probe_state;
struct ptdev_recorder;

int ptdev_trigger_init(struct ptdev_recorder *rec);
void ptdev_trigger_quiesce(struct ptdev_recorder *rec);

/* Any context. */
void ptdev_trigger_log_state(struct ptdev_recorder *rec, enum ptdev_state state);
bool ptdev_trigger_probe(struct ptdev_probe_state *probe, struct ptdev_record_trigger *trigger,
			 struct task_struct *task, bool interrupts_on);
bool ptdev_trigger_freeze(struct ptdev_recorder *rec, u32 cause, unsigned long ip);
void ptdev_trigger_halt(struct ptdev_recorder *rec);

#endif
