/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_HOTPLUG_H
#define PTDEV_HOTPLUG_H

struct mm_struct;
struct ptdev_recorder;

int ptdev_hotplug_init(void);
void ptdev_hotplug_exit(void);

void ptdev_hotplug_attach(struct ptdev_recorder *rec);
void ptdev_hotplug_detach(struct ptdev_recorder *rec, struct mm_struct *mm);
/* These need the recorder's lock. */
void ptdev_hotplug_creator_left(struct ptdev_recorder *rec);
void ptdev_hotplug_report(struct ptdev_recorder *rec);

#endif
