// SPDX-License-Identifier: GPL-2.0-or-later
/* A dump in ELF form. libkdumpfile reads these too, but crashes on damaged headers. */
#include <elf.h>
#include <errno.h>

#include "base/sort.h"
#include "rescue/pages.h"

/* A filtered dump has a segment for each stretch that it kept. */
#define SEGMENTS_MAX	(1 << 20)
/* Each CPU has a note of some 400 bytes. */
#define NOTES_MAX	(16 << 20)
#define INFO_NAME	"VMCOREINFO"

struct segment {
	u64 start, end, offset;
};

struct elf_pages {
	struct pages pages;
	int fd;
	ARRAY_OF(struct segment) segments;	/* by address, without overlaps */
	u64 notes_offset, notes_size;
};

static struct elf_pages *elf_of(struct pages *pages)
{
	return container_of(pages, struct elf_pages, pages);
}

/* The first that ends after @address. */
static const struct segment *segment_from(const struct elf_pages *elf, u64 address)
{
	size_t at = array_up_to(&elf->segments, end, address);

	return at < elf->segments.count ? &elf->segments.items[at] : NULL;
}

static bool find_page(struct pages *pages, u64 *frame)
{
	const struct segment *segment = segment_from(elf_of(pages), *frame * VMCORE_PAGE_SIZE);

	if (segment)
		*frame = max(*frame, segment->start / VMCORE_PAGE_SIZE);
	return segment;
}

static bool read_memory(struct pages *pages, u64 address, void *buffer, size_t size)
{
	for (size_t part; size; size -= part, address += part, buffer += part) {
		const struct segment *segment = segment_from(elf_of(pages), address);

		if (!segment || segment->start > address)
			return false;
		part = min((u64)size, segment->end - address);
		if (!read_dump(elf_of(pages)->fd, buffer, part,
			       segment->offset + (address - segment->start)))
			return false;
	}
	return true;
}

static void copy_info(struct pages *pages, char *text, size_t room)
{
	struct elf_pages *elf = elf_of(pages);
	u8 *notes = xmalloc_bytes(elf->notes_size);
	bool whole = read_dump(elf->fd, notes, elf->notes_size, elf->notes_offset);
	struct bytes bytes = bytes_of(notes, whole ? elf->notes_size : 0);
	const Elf64_Nhdr *note;

	while ((note = take(&bytes, sizeof(*note)))) {
		const char *name = take(&bytes, round_up((u64)note->n_namesz, 4));
		const char *content = take(&bytes, round_up((u64)note->n_descsz, 4));

		if (!bytes.overrun && note->n_namesz == sizeof(INFO_NAME) &&
		    !memcmp(name, INFO_NAME, sizeof(INFO_NAME)))
			memcpy(text, content, min((size_t)note->n_descsz, room));
	}
	free(notes);
}

static void close_pages(struct pages *pages)
{
	free(elf_of(pages)->segments.items);
	free(elf_of(pages));
}

static void add_segment(struct elf_pages *elf, const Elf64_Phdr *header, u64 file_size)
{
	u64 offset = min((u64)header->p_offset, file_size);
	u64 size = min((u64)header->p_filesz, file_size - offset);

	if (header->p_type == PT_NOTE && size <= NOTES_MAX) {
		elf->notes_offset = offset;
		elf->notes_size = size;
	} else if (header->p_type == PT_LOAD && size && size <= ~header->p_paddr) {
		*array_push(&elf->segments) = (struct segment){
			header->p_paddr, header->p_paddr + size, offset
		};
	}
}

static int compare_segments(const void *left, const void *right)
{
	const struct segment *a = left, *b = right;

	return order_of(a->start, b->start) ?: order_of(a->offset, b->offset);
}

/* /proc/vmcore has the kernel's text twice. */
static void drop_overlaps(struct elf_pages *elf)
{
	size_t kept = 0;
	u64 end = 0;

	array_sort(&elf->segments, compare_segments);
	array_for_each(segment, &elf->segments) {
		u64 start = max(segment->start, end);

		if (start >= segment->end)
			continue;
		end = segment->end;
		elf->segments.items[kept++] = (struct segment){
			start, end, segment->offset + (start - segment->start)
		};
	}
	elf->segments.count = kept;
}

/* A count that does not fit in the header is in the first section's. */
static size_t count_segments(int fd, const Elf64_Ehdr *header)
{
	Elf64_Shdr first;

	if (header->e_phnum == PN_XNUM && read_dump(fd, &first, sizeof(first), header->e_shoff))
		return first.sh_info;
	return header->e_phnum;
}

struct pages *elf_pages_open(int fd, u64 file_size, struct error *err)
{
	struct elf_pages *elf;
	Elf64_Phdr segment;
	Elf64_Ehdr header;
	size_t count;

	if (!read_dump(fd, &header, sizeof(header), 0) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    header.e_type != ET_CORE || header.e_machine != EM_X86_64) {
		error_set(err, EINVAL, "it is no core file of x86-64");
		return NULL;
	}
	count = count_segments(fd, &header);
	if (count > SEGMENTS_MAX) {
		error_set(err, E2BIG, "it has over %d segments", SEGMENTS_MAX);
		return NULL;
	}

	elf = xzalloc(sizeof(*elf));
	elf->pages = (struct pages){
		find_page, read_memory, copy_info, close_pages, VMCORE_PAGE_SIZE
	};
	elf->fd = fd;
	for (size_t i = 0; i < count &&
	     read_dump(fd, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment)); i++)
		add_segment(elf, &segment, file_size);
	drop_overlaps(elf);
	return &elf->pages;
}
