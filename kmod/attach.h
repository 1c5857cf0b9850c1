/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_ATTACH_H
#define PTDEV_ATTACH_H

#include <linux/ptdev.h>

struct ptdev_counter;
struct ptdev_probe_state;
struct ptdev_totals;

/* All need the recorder's lock. */
int ptdev_attach(struct ptdev_probe_state *probe, struct ptdev_error *err);
int ptdev_attach_cpu(struct ptdev_probe_state *probe, int cpu, struct ptdev_error *err);
void ptdev_attach_undo(struct ptdev_probe_state *probe);

void ptdev_attach_enable_counter(struct ptdev_probe_state *probe, struct ptdev_counter *counter);
void ptdev_attach_enable(struct ptdev_probe_state *probe);
void ptdev_attach_disable(struct ptdev_probe_state *probe);
void ptdev_attach_mend_strays(struct ptdev_probe_state *probe);
bool ptdev_attach_has_ended(struct ptdev_probe_state *probe);
u64 ptdev_attach_lost(struct ptdev_probe_state *probe);
void ptdev_attach_totals(struct ptdev_probe_state *probe, struct ptdev_totals *totals);

#endif
