/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_HOOKS_H
#define PTDEV_HOOKS_H

#include <linux/ptdev.h>

struct ptdev_probe_state;
struct ptdev_recorder;

void ptdev_hooks_init(void);

/* Triggers that are no perf event: signals, exits, oopses and panics. */
int ptdev_hooks_add(struct ptdev_probe_state *probe, struct ptdev_error *err);
void ptdev_hooks_remove(struct ptdev_probe_state *probe);

bool ptdev_hooks_need_switches(const struct ptdev_recorder *rec, unsigned int probe_count);
int ptdev_hooks_watch_switches(struct ptdev_recorder *rec, struct ptdev_error *err);
void ptdev_hooks_unwatch_switches(struct ptdev_recorder *rec);
void ptdev_hooks_flush_counts(struct ptdev_recorder *rec);
void ptdev_hooks_note_member(struct ptdev_recorder *rec);

#endif
