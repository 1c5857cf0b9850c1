/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_PROBE_SITE_H
#define PTDEV_PROBE_SITE_H

#include <linux/completion.h>
#include <linux/hashtable.h>

#include "compat/uprobes.h"
#include "probe/calls.h"

/* Not in the UAPI: the place that a call returns to, which the module probes by itself. */
#define PTDEV_SITE_RETURN_ADDRESS	(PTDEV_SITE_CATCH + 1)

#define PTDEV_SITE_CONTEXT	64

/* Constant once it is in its table, but for the last group. */
struct ptdev_site_state {
	struct ptdev_site spec;
	struct ptdev_probe_state *probe;
	struct file *file;		/* NULL if it only describes values, or is closed */
	struct inode *inode;		/* beneath any overlay */
	struct mm_struct *mm;		/* of a return site, the one that it patches; else NULL */
	u8 context[PTDEV_SITE_CONTEXT];	/* the file's bytes in the aligned block around it */
	struct hlist_node node;

	/* Under the recorder's lock; for a return address, @work's until @planted. */
	struct compat_uprobe uprobe;
	struct compat_uprobe spare;	/* see ptdev_uprobes_refilter() */
	bool registered;
	struct work_struct work;
	struct completion planted;
};

/*
 * A probe's sites. Handlers add return sites to @by_offset under @lock. Those are freed only
 * when no handler, notifier or work of the probe runs, so readers take no lock.
 */
struct ptdev_site_table {
	const struct ptdev_site *entry;	/* the first of each kind; @exit may be NULL */
	const struct ptdev_site *exit;
	bool lists_exits;
	bool has_key;
	unsigned int value_count;
	char *value_names;

	spinlock_t lock;		/* also guards @return_sites */
	unsigned int return_sites;
	atomic_t planting;		/* tasks that wait for one to be registered */
	DECLARE_HASHTABLE(by_offset, 7);	/* within the page */

	/* uprobe.c, under the recorder's lock. Until it is flushed, @disarm owns the uprobes. */
	bool watched;
	struct work_struct disarm;
	struct completion disarmed;

	/* moved_code.c */
	struct notifier_block int3_notifier;
	struct task_struct *trapped;	/* set by cmpxchg, with a reference, for @repair */
	struct ptdev_site_state *trapped_site;
	unsigned long trapped_at;
	struct work_struct repair;

	unsigned int count;
	struct ptdev_site_state items[];
};

#define ptdev_for_each_site_at(table, site, offset) \
	hash_for_each_possible_rcu((table)->by_offset, site, node, offset_in_page(offset), true)

#define ptdev_for_each_site(table, site, bucket)				\
	for (bucket = 0; bucket < HASH_SIZE((table)->by_offset); bucket++)	\
		hlist_for_each_entry_rcu(site, &(table)->by_offset[bucket], node, true)

/* site.c */
int ptdev_sites_copy(struct ptdev_probe_state *probe, struct ptdev_error *err);
int ptdev_site_read_context(struct ptdev_site_state *site);
void ptdev_sites_free(struct ptdev_site_table *table);

/* uprobe.c; these need the recorder's lock. */
int ptdev_uprobes_arm(struct ptdev_probe_state *probe, struct ptdev_error *err);
void ptdev_uprobes_disarm(struct ptdev_probe_state *probe);
unsigned long ptdev_uprobes_wait_disarmed(struct ptdev_probe_state *probe, unsigned long timeout);
void ptdev_uprobes_refilter(struct ptdev_probe_state *probe);
bool ptdev_uprobes_close_files(struct ptdev_probe_state *probe);
void ptdev_uprobes_release(struct ptdev_probe_state *probe);
/* For return_site.c. */
int ptdev_uprobe_register(struct ptdev_site_state *site);

/* return_site.c */
void ptdev_return_site_watch(struct ptdev_site_state *here, struct ptdev_call *call);
void ptdev_return_sites_free(struct ptdev_site_table *table);

/* moved_code.c */
void ptdev_moved_code_watch(struct ptdev_probe_state *probe);
void ptdev_moved_code_sweep(struct ptdev_site_table *table);
void ptdev_moved_code_unwatch(struct ptdev_site_table *table);

#endif
