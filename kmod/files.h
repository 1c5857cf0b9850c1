/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_FILES_H
#define PTDEV_FILES_H

#include <linux/ptdev.h>

struct ptdev_entry;
struct ptdev_ledger;
struct ptdev_recorder;

/* As an MMAP2 record names a file. */
struct ptdev_file_id {
	u32 major;
	u32 minor;
	u64 inode;
	u64 generation;
};

/* These need the ledger's lock. */
bool ptdev_files_share(struct ptdev_ledger *ledger, struct ptdev_entry *entry,
		       const struct ptdev_file_id *id);
void ptdev_files_hold(struct ptdev_ledger *ledger, struct ptdev_entry *entry,
		      const struct ptdev_file_id *id, struct file *file);
void ptdev_files_trim(struct ptdev_ledger *ledger);
void ptdev_files_release(struct ptdev_ledger *ledger, struct ptdev_entry *entry);

struct file *ptdev_files_open(struct ptdev_recorder *rec, struct ptdev_get_file *req,
			      struct ptdev_error *err);

#endif
