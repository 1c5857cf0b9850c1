/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The start of a kdump-compressed file of a 64-bit kernel, in blocks of a page: the
 * header, the sub-header with the notes, two bitmaps, and a descriptor for each page.
 */
#ifndef PTDEV_RESCUE_KDUMP_FORMAT_H
#define PTDEV_RESCUE_KDUMP_FORMAT_H

#include "base/macros.h"

#define KDUMP_MAGIC	"KDUMP   "

/* In a page's descriptor, and in the header's status. */
enum kdump_compression {
	KDUMP_ZLIB	= BIT(0),
	KDUMP_LZO	= BIT(1),
	KDUMP_SNAPPY	= BIT(2),
	KDUMP_ZSTD	= BIT(5),
};

struct kdump_header {
	char magic[8];
	u32 version;
	struct {
		char system[65], node[65], release[65], version[65], machine[65], domain[65];
	} names;
	u64 time[2];
	u32 status, block_size, sub_header_blocks, bitmap_blocks, frames;
	u32 ram_blocks, device_blocks, written_blocks, current_cpu, cpu_count;
};

struct kdump_section {
	u64 offset, size;
};

struct kdump_sub_header {
	u64 physical_base;
	u32 level, split;
	u64 start_frame, end_frame;
	struct kdump_section info, notes, erased;
	u64 start_frame_64, end_frame_64, frames_64;
};

struct kdump_page {
	u64 offset;
	u32 size, compression;
	u64 flags;
};

#endif
