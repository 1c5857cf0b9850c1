// SPDX-License-Identifier: GPL-2.0-or-later
/* A kdump-compressed dump. libkdumpfile reads these too, but overruns its buffers on damage. */
#include <dlfcn.h>
#include <errno.h>
#include <lzo/lzo1x.h>
#include <zlib.h>
#include <zstd.h>

#include "rescue/kdump_format.h"
#include "rescue/pages.h"

#define WORD_FRAMES	64
#define CACHED_PAGES	61

/* A word of the bitmap. Descriptors exist only for the pages that the dump has. */
struct stretch {
	u64 present;
	u64 pages_before;
};

struct cached_page {
	bool valid;
	u64 frame;
	u8 bytes[VMCORE_PAGE_SIZE];
};

struct kdump_pages {
	struct pages pages;
	int fd;
	struct stretch *stretches;
	size_t stretch_count;
	u64 descriptors;		/* their offset in the file */
	struct kdump_section info;
	ZSTD_DCtx *zstd;
	/* snappy_uncompress() */
	unsigned int (*unsnap)(const char *packed, size_t packed_size, char *bytes, size_t *size);
	struct cached_page cache[CACHED_PAGES];
};

static struct kdump_pages *kdump_of(struct pages *pages)
{
	return container_of(pages, struct kdump_pages, pages);
}

static bool find_page(struct pages *pages, u64 *frame)
{
	const struct kdump_pages *dump = kdump_of(pages);
	u64 wanted = ~0ULL << *frame % WORD_FRAMES;

	for (u64 at = *frame / WORD_FRAMES; at < dump->stretch_count; at++, wanted = ~0ULL) {
		if (dump->stretches[at].present & wanted) {
			*frame = at * WORD_FRAMES +
				 __builtin_ctzll(dump->stretches[at].present & wanted);
			return true;
		}
	}
	return false;
}

static bool read_descriptor(const struct kdump_pages *dump, u64 frame, struct kdump_page *page)
{
	u64 bit = BIT_ULL(frame % WORD_FRAMES), index;
	const struct stretch *stretch;

	if (frame / WORD_FRAMES >= dump->stretch_count)
		return false;
	stretch = &dump->stretches[frame / WORD_FRAMES];
	index = stretch->pages_before + __builtin_popcountll(stretch->present & (bit - 1));
	return stretch->present & bit &&
	       read_dump(dump->fd, page, sizeof(*page), dump->descriptors + index * sizeof(*page));
}

/* Returns the size that came out, or anything else than a page's for damage. */
static size_t unpack(struct kdump_pages *dump, const struct kdump_page *page, const u8 *packed,
		     u8 *bytes)
{
	size_t size = VMCORE_PAGE_SIZE;

	switch (page->compression) {
	case 0:
		memcpy(bytes, packed, page->size);
		return page->size;
	case KDUMP_ZLIB:
		return uncompress(bytes, &size, packed, page->size) ? 0 : size;
	case KDUMP_LZO:
		return lzo1x_decompress_safe(packed, page->size, bytes, &size, NULL) ? 0 : size;
	case KDUMP_SNAPPY:
		return !dump->unsnap ||
		       dump->unsnap((const char *)packed, page->size, (char *)bytes, &size) ? 0 : size;
	case KDUMP_ZSTD:
		return ZSTD_decompressDCtx(dump->zstd, bytes, size, packed, page->size);
	default:
		return 0;
	}
}

static const u8 *load_page(struct kdump_pages *dump, u64 frame)
{
	struct cached_page *cached = &dump->cache[frame % CACHED_PAGES];
	u8 packed[VMCORE_PAGE_SIZE];
	struct kdump_page page;

	if (!cached->valid || cached->frame != frame) {
		cached->frame = frame;
		cached->valid = read_descriptor(dump, frame, &page) && page.size <= sizeof(packed) &&
				read_dump(dump->fd, packed, page.size, page.offset) &&
				unpack(dump, &page, packed, cached->bytes) == VMCORE_PAGE_SIZE;
	}
	return cached->valid ? cached->bytes : NULL;
}

static bool read_memory(struct pages *pages, u64 address, void *buffer, size_t size)
{
	for (size_t part; size; size -= part, address += part, buffer += part) {
		const u8 *page = load_page(kdump_of(pages), address / VMCORE_PAGE_SIZE);
		size_t offset = address % VMCORE_PAGE_SIZE;

		if (!page)
			return false;
		part = min(size, VMCORE_PAGE_SIZE - offset);
		memcpy(buffer, page + offset, part);
	}
	return true;
}

static void copy_info(struct pages *pages, char *text, size_t room)
{
	const struct kdump_pages *dump = kdump_of(pages);

	read_dump(dump->fd, text, min((u64)room, dump->info.size), dump->info.offset);
}

static void close_pages(struct pages *pages)
{
	ZSTD_freeDCtx(kdump_of(pages)->zstd);
	free(kdump_of(pages)->stretches);
	free(kdump_of(pages));
}

/* The first bitmap has all of the machine's pages, and the second those in the file. */
static void read_bitmap(struct kdump_pages *dump, const struct kdump_header *header)
{
	u64 size = (u64)header->bitmap_blocks * VMCORE_PAGE_SIZE / 2, pages = 0;
	u64 *words = xzalloc(size);

	read_dump(dump->fd, words, size, dump->descriptors - size);
	dump->stretch_count = size / sizeof(*words);
	dump->stretches = xzalloc_array(dump->stretch_count, sizeof(*dump->stretches));
	for (size_t i = 0; i < dump->stretch_count; i++) {
		dump->stretches[i] = (struct stretch){ words[i], pages };
		pages += __builtin_popcountll(words[i]);
	}
	free(words);
}

static int start_unpackers(struct kdump_pages *dump, u32 status, struct error *err)
{
	dump->zstd = ZSTD_createDCtx();
	if (!dump->zstd || lzo_init())
		return error_set(err, ENOMEM, "zstd or LZO does not start");
	if (status & KDUMP_SNAPPY) {
		/* Loaded only here: with libstdc++, it would slow the start of every command. */
		void *library = dlopen("libsnappy.so.1", RTLD_LAZY);

		if (!library)
			return error_set(err, ELIBACC, "%s; install libsnappy", dlerror());
		dump->unsnap = dlsym(library, "snappy_uncompress");
	}
	return 0;
}

static u64 descriptors_offset(const struct kdump_header *header)
{
	return (1ULL + header->sub_header_blocks + header->bitmap_blocks) * VMCORE_PAGE_SIZE;
}

struct pages *kdump_pages_open(int fd, u64 file_size, struct error *err)
{
	struct kdump_sub_header sub;
	struct kdump_header header;
	struct kdump_pages *dump;

	if (!read_dump(fd, &header, sizeof(header), 0) ||
	    !read_dump(fd, &sub, sizeof(sub), VMCORE_PAGE_SIZE) ||
	    header.block_size != VMCORE_PAGE_SIZE || descriptors_offset(&header) > file_size) {
		error_set(err, EINVAL, "its header is cut or damaged, or is not of x86-64");
		return NULL;
	}
	if (sub.split) {
		error_set(err, EINVAL, "it is one part, for makedumpfile --reassemble");
		return NULL;
	}

	dump = xzalloc(sizeof(*dump));
	/* Pages of zeros share their data. */
	dump->pages = (struct pages){
		find_page, read_memory, copy_info, close_pages, sizeof(struct kdump_page)
	};
	dump->fd = fd;
	dump->descriptors = descriptors_offset(&header);
	dump->info = sub.info;
	if (start_unpackers(dump, header.status, err)) {
		close_pages(&dump->pages);
		return NULL;
	}
	read_bitmap(dump, &header);
	return &dump->pages;
}
