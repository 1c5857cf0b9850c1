/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_HIT_H
#define PTDEV_HIT_H

#include <linux/perf_event.h>
#include <linux/ptdev.h>

struct ptdev_probe_state;

int ptdev_hit_init(void);
void ptdev_hit(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs);
int ptdev_hit_hook_returns(struct ptdev_probe_state *probe, struct ptdev_error *err);
void ptdev_hit_unhook_returns(struct ptdev_probe_state *probe);
bool ptdev_hit_admits_task(const struct ptdev_probe_state *probe, struct task_struct *task);
bool ptdev_hit_within_limit(const struct ptdev_probe_state *probe, u32 limit, u64 window_ns);

#endif
