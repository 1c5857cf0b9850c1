// SPDX-License-Identifier: GPL-2.0-or-later
/* The ledger's storage: what is kept for how long, and reading it out. */

#include <linux/sizes.h>
#include <linux/slab.h>

#include "files.h"
#include "kernel_code.h"
#include "ledger.h"
#include "records.h"
#include "tasks.h"

#define LEDGER_LIMIT	SZ_256M

static size_t entry_size(const struct ptdev_entry *entry)
{
	return sizeof(*entry) + ptdev_entry_header(entry)->size;
}

/* Returns an entry with a zeroed record of @size bytes, to be added or kfree()d. */
struct ptdev_entry *ptdev_entry_alloc(size_t size, u64 time)
{
	struct ptdev_entry *entry = kzalloc(sizeof(*entry) + size, GFP_KERNEL | __GFP_NOWARN);

	if (entry) {
		entry->needed_from = time;
		ptdev_entry_header(entry)->size = size;
		INIT_LIST_HEAD(&entry->owner);
	}
	return entry;
}

/* Likewise, for one of the module's own records. */
struct ptdev_entry *ptdev_entry_alloc_own(u16 kind, size_t size, u64 time)
{
	struct ptdev_entry *entry = ptdev_entry_alloc(ptdev_record_size(size), time);

	if (entry)
		ptdev_record_init(ptdev_entry_record(entry), kind, size, time);
	return entry;
}

/* The caller copies @size bytes to ptdev_entry_code(). */
struct ptdev_entry *ptdev_entry_alloc_code(u64 address, size_t size, pid_t pid, u64 time)
{
	struct ptdev_record_code *code;
	struct ptdev_entry *entry;

	entry = ptdev_entry_alloc_own(PTDEV_RECORD_CODE, sizeof(*code) + size, time);
	if (!entry)
		return NULL;
	code = ptdev_entry_record(entry);
	code->address = address;
	code->pid = pid;
	code->bytes = (struct ptdev_span){ .offset = sizeof(*code), .size = size };
	return entry;
}

void *ptdev_entry_code(struct ptdev_entry *entry)
{
	return ptdev_entry_record(entry) + sizeof(struct ptdev_record_code);
}

/* Takes @entry, which may be NULL. Without room it is counted as lost, and freed. */
bool ptdev_ledger_add(struct ptdev_ledger *ledger, struct ptdev_entry *entry,
		      struct list_head *owner)
{
	if (!entry || ledger->bytes > LEDGER_LIMIT) {
		kfree(entry);
		ledger->lost++;
		return false;
	}
	entry->sequence = ++ledger->sequence;
	ledger->bytes += entry_size(entry);
	list_add_tail(&entry->link, &ledger->entries);
	if (owner)
		list_add_tail(&entry->owner, owner);
	return true;
}

static void remove_entry(struct ptdev_ledger *ledger, struct ptdev_entry *entry)
{
	ledger->bytes -= entry_size(entry);
	list_del(&entry->link);
	list_del(&entry->owner);
	ptdev_files_release(ledger, entry);
	kfree(entry);
}

void ptdev_ledger_unshelve(struct ptdev_ledger *ledger, struct ptdev_entry *entry,
			   struct ptdev_shelf *shelf)
{
	shelf->bytes -= entry_size(entry);
	remove_entry(ledger, entry);
}

/* May free @entry and any other on @shelf. */
void ptdev_ledger_retire(struct ptdev_ledger *ledger, struct ptdev_entry *entry,
			 struct ptdev_shelf *shelf)
{
	/* What came and went after the stop is in no trace. */
	if (ledger->stopped_at && entry->needed_from > ledger->stopped_at) {
		remove_entry(ledger, entry);
		return;
	}
	list_move_tail(&entry->owner, &shelf->entries);
	shelf->bytes += entry_size(entry);

	/* A stopped trace does not age, so what it needs must not either. */
	while (shelf->bytes > shelf->limit && !ledger->stopped_at) {
		entry = list_first_entry(&shelf->entries, struct ptdev_entry, owner);
		if (ledger->streamed && entry->sequence > ledger->delivered)
			ledger->lost++;
		ptdev_ledger_unshelve(ledger, entry, shelf);
	}
}

void ptdev_ledger_retire_all(struct ptdev_ledger *ledger, struct list_head *owner,
			     struct ptdev_shelf *shelf)
{
	struct ptdev_entry *entry, *next;

	list_for_each_entry_safe(entry, next, owner, owner)
		ptdev_ledger_retire(ledger, entry, shelf);
}

/* For a record of a moment, which nothing owns. */
void ptdev_ledger_add_retired(struct ptdev_ledger *ledger, struct ptdev_entry *entry,
			      struct ptdev_shelf *shelf)
{
	if (ptdev_ledger_add(ledger, entry, NULL))
		ptdev_ledger_retire(ledger, entry, shelf);
}

void ptdev_ledger_set_stopped(struct ptdev_ledger *ledger, u64 time)
{
	mutex_lock(&ledger->lock);
	ledger->stopped_at = time;
	xa_destroy(&ledger->pokes_since_stop);
	mutex_unlock(&ledger->lock);
}

static void drop_delivered(struct ptdev_ledger *ledger, struct ptdev_shelf *shelf)
{
	struct ptdev_entry *entry, *next;

	list_for_each_entry_safe(entry, next, &shelf->entries, owner)
		if (entry->sequence <= ledger->delivered)
			ptdev_ledger_unshelve(ledger, entry, shelf);
}

/* Appends every record or, for a stream, those that it has not had. */
void ptdev_ledger_read(struct ptdev_ledger *ledger, struct ptdev_records *out)
{
	struct ptdev_entry *entry;

	mutex_lock(&ledger->lock);
	if (ledger->streamed) {
		/* It points into the shelf, and a stream needs no thinning. */
		xa_destroy(&ledger->pokes_since_stop);
		drop_delivered(ledger, &ledger->past_tasks);
		drop_delivered(ledger, &ledger->past_code);
	}

	list_for_each_entry_reverse(entry, &ledger->entries, link)
		if (entry->sequence <= ledger->delivered)
			break;
	list_for_each_entry_continue(entry, &ledger->entries, link) {
		ptdev_records_append(out, entry->record, ptdev_entry_header(entry)->size);
		if (ledger->streamed && !out->failed)
			ledger->delivered = entry->sequence;
	}
	mutex_unlock(&ledger->lock);
}

void ptdev_ledger_init(struct ptdev_ledger *ledger, bool streamed)
{
	mutex_init(&ledger->lock);
	INIT_LIST_HEAD(&ledger->entries);
	ledger->streamed = streamed;
	/* Nothing is recorded before the first enable; time 0 is for made-up records. */
	ledger->stopped_at = 1;
	xa_init(&ledger->processes);
	xa_init(&ledger->code);
	xa_init(&ledger->pokes_since_stop);
	hash_init(ledger->files);
	INIT_LIST_HEAD(&ledger->past_tasks.entries);
	ledger->past_tasks.limit = SZ_8M;
	INIT_LIST_HEAD(&ledger->past_code.entries);
	ledger->past_code.limit = SZ_32M;
}

/* Nothing else can reach the ledger any more. */
void ptdev_ledger_free(struct ptdev_ledger *ledger)
{
	struct ptdev_entry *entry, *next;

	list_for_each_entry_safe(entry, next, &ledger->entries, link)
		remove_entry(ledger, entry);
	ptdev_tasks_free(ledger);
	ptdev_kernel_code_free(ledger);
}
