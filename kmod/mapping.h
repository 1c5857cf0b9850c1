/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_MAPPING_H
#define PTDEV_MAPPING_H

#include <linux/perf_event.h>

#include "files.h"

struct ptdev_mmap_record {
	struct perf_event_header header;
	u32 pid;
	u32 tid;
	u64 address;
	u64 size;
	u64 offset;
	struct ptdev_file_id file;
	u32 prot;
	u32 flags;
	char path[];
};

/* These need the ledger's lock. */
struct ptdev_entry *ptdev_mapping_describe_next(struct mm_struct *mm, unsigned long *address,
						pid_t pid, u64 time);
struct ptdev_entry *ptdev_mapping_secure(struct ptdev_recorder *rec, struct ptdev_entry *entry,
					 struct mm_struct *mm);

#endif
