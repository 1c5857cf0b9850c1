/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_LEDGER_H
#define PTDEV_LEDGER_H

#include <linux/hashtable.h>
#include <linux/mutex.h>
#include <linux/perf_event.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

struct ptdev_records;

#define PTDEV_MM_HINTS		64
/* The most code in one entry, which then fits an allocation of 16 KiB. */
#define PTDEV_CODE_PIECE	16128

struct ptdev_entry {
	struct list_head link;		/* in the ledger, by sequence */
	struct list_head owner;		/* in a process or a piece of code, or on a shelf */
	struct ptdev_file *file;	/* what an MMAP2 record names, if it is held */
	u64 sequence;
	u64 needed_from;		/* no trace before this time depends on it */
	u64 record[];
};

static inline void *ptdev_entry_record(const struct ptdev_entry *entry)
{
	return (void *)entry->record;
}

static inline struct perf_event_header *ptdev_entry_header(const struct ptdev_entry *entry)
{
	return ptdev_entry_record(entry);
}

/* Entries about what is gone. The trace may still need them; the oldest go first. */
struct ptdev_shelf {
	struct list_head entries;
	size_t bytes;
	size_t limit;
};

/*
 * The sideband that a trace needs in order to be decoded. Rings forget by age, but
 * a mapping from last week can be in use now: entries age only once what they
 * describe has ended.
 *
 * @lock guards everything, but interrupts fill @hints with cmpxchg, and @lost and
 * @files_lost are also read without it. A hint is taken out only under the lock, or
 * once the worker is gone. Freezing, stopping and the loading of modules need the
 * lock too, so its holder opens no file, and waits only so long for an mmap lock.
 */
struct ptdev_ledger {
	struct mutex lock;
	struct list_head entries;
	size_t bytes;
	u64 sequence;
	u64 lost;
	bool streamed;
	u64 delivered;			/* the sequence that the stream has reached */
	u64 stopped_at;			/* when recording stopped, or 0 while it runs */

	/* tasks.c */
	struct xarray processes;
	struct ptdev_shelf past_tasks;
	bool needs_scan;
	/* kernel_code.c */
	struct xarray code;
	struct xarray pokes_since_stop;
	struct ptdev_shelf past_code;
	/* files.c */
	DECLARE_HASHTABLE(files, 8);
	unsigned int file_count;
	u64 files_lost;
	unsigned long files_trimmed;	/* jiffies */
	/* sideband.c */
	struct work_struct drain_work;
	struct mm_struct *hints[PTDEV_MM_HINTS];
	struct mm_struct *taken_hints[PTDEV_MM_HINTS];
	u64 scanned_until;		/* what a needed scan finds may be from any time since */
	u64 next_scan;			/* the worker makes none before this time */
};

struct ptdev_entry *ptdev_entry_alloc(size_t size, u64 time);
struct ptdev_entry *ptdev_entry_alloc_own(u16 kind, size_t size, u64 time);
struct ptdev_entry *ptdev_entry_alloc_code(u64 address, size_t size, pid_t pid, u64 time);
void *ptdev_entry_code(struct ptdev_entry *entry);

void ptdev_ledger_init(struct ptdev_ledger *ledger, bool streamed);
void ptdev_ledger_free(struct ptdev_ledger *ledger);
void ptdev_ledger_set_stopped(struct ptdev_ledger *ledger, u64 time);
void ptdev_ledger_read(struct ptdev_ledger *ledger, struct ptdev_records *out);

/* These need the lock. */
bool ptdev_ledger_add(struct ptdev_ledger *ledger, struct ptdev_entry *entry,
		      struct list_head *owner);
void ptdev_ledger_retire(struct ptdev_ledger *ledger, struct ptdev_entry *entry,
			 struct ptdev_shelf *shelf);
void ptdev_ledger_retire_all(struct ptdev_ledger *ledger, struct list_head *owner,
			     struct ptdev_shelf *shelf);
void ptdev_ledger_add_retired(struct ptdev_ledger *ledger, struct ptdev_entry *entry,
			      struct ptdev_shelf *shelf);
void ptdev_ledger_unshelve(struct ptdev_ledger *ledger, struct ptdev_entry *entry,
			   struct ptdev_shelf *shelf);

#endif
