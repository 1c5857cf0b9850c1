/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_REGISTRY_H
#define PTDEV_REGISTRY_H

#include <linux/ptdev.h>
#include <linux/rculist.h>

struct ptdev_recorder;

/* Every recorder that has not been stopped. Walk it under RCU, or under the lock. */
extern struct list_head ptdev_registry;
extern struct mutex ptdev_registry_lock;

#define ptdev_for_each_recorder(rec) \
	list_for_each_entry_rcu(rec, &ptdev_registry, link, lockdep_is_held(&ptdev_registry_lock))

int ptdev_registry_add(struct ptdev_recorder *rec, struct ptdev_error *err);
void ptdev_registry_remove(struct ptdev_recorder *rec);
struct ptdev_recorder *ptdev_registry_find(const char *name);
unsigned int ptdev_registry_get_all(struct ptdev_recorder *recs[PTDEV_MAX_RECORDERS]);
bool ptdev_registry_find_tracer(const struct ptdev_recorder *asker, char name[PTDEV_NAME_SIZE],
				pid_t *creator);

#endif
