// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * kcore_dir/ for perf. It holds one state of each address, to which perf applies
 * the TEXT_POKE records. So it gets the text as it was before the first of them,
 * and of modules that had one address in turn, the first.
 */
#include <elf.h>
#include <stdio.h>

#include "image/unpacking.h"

#define PAGE_SIZE	4096

struct piece {
	u64 address, size;
	size_t offset;			/* in text.bytes */
	const struct object *object;
};

struct text {
	ARRAY_OF(struct piece) pieces;
	struct buffer bytes;
};

static int compare_times(const void *left, const void *right)
{
	const struct region *a = left, *b = right;

	return order_of(a->since, b->since) ?: order_of(a->start, b->start);
}

static void add_piece(struct images *images, struct text *text, const struct region *region)
{
	size_t offset = text->bytes.size, size;

	object_load(images, region->object);
	size = min(region->end - region->start, region->object->size);
	size = images_read(images, -1, region->start, region->since, put(&text->bytes, NULL, size),
			   size);
	text->bytes.size = offset + size;
	if (size)
		*array_push(&text->pieces) = (struct piece){
			region->start, size, offset, region->object
		};
}

static void gather_text(struct images *images, struct text *text)
{
	ARRAY_OF(struct region) regions = {};
	struct space taken = {};

	array_for_each(region, &images->kernel.space.regions)
		*array_push(&regions) = *region;
	array_for_each(region, &images->given.regions)
		if ((s64)region->start < 0)
			*array_push(&regions) = *region;
	array_sort(&regions, compare_times);
	array_for_each(region, &regions) {
		size_t count = text->pieces.count;

		if (count == PN_XNUM - 1 || space_overlaps(&taken, region->start, region->end))
			continue;
		add_piece(images, text, region);
		if (text->pieces.count > count)
			space_map(&taken, region);
	}
	space_free(&taken);
	free(regions.items);
}

static int save_kcore(struct unpacking *unpacking, const struct text *text)
{
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_CORE,
		.e_machine = EM_X86_64,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = text->pieces.count,
	};
	size_t base = round_up(sizeof(header) + header.e_phnum * sizeof(Elf64_Phdr), PAGE_SIZE);
	struct buffer file = {};
	int ret;

	put(&file, &header, sizeof(header));
	array_for_each(piece, &text->pieces) {
		Elf64_Phdr segment = {
			.p_type = PT_LOAD,
			.p_flags = PF_R | PF_X,
			.p_offset = base + piece->offset,
			.p_vaddr = piece->address,
			.p_filesz = piece->size,
			.p_memsz = piece->size,
		};

		put(&file, &segment, sizeof(segment));
	}
	put_padding(&file, PAGE_SIZE);
	put(&file, text->bytes.data, text->bytes.size);
	ret = unpacking_save(unpacking, "kcore_dir/kcore", file.data, file.size);
	free(file.data);
	return ret;
}

static bool is_proper(const struct symbol *symbol)
{
	return !strcmp(symbol->module, "[kernel]");
}

static void print_symbols(FILE *out, const struct symtab *symtab, u64 bias)
{
	size_t count = 0;
	const struct symbol *symbols = symtab ? symtab_symbols(symtab, &count) : NULL;

	for (size_t i = 0; i < count; i++) {
		const struct symbol *symbol = &symbols[i];

		if (symbol->flags & SYMBOL_DATA || strpbrk(symbol->name, "\n\t") ||
		    strpbrk(symbol->module, "\n\t") || !strcmp(symbol->name, "_text"))
			continue;
		fprintf(out, "%016llx %c %s%s%s\n", symbol->address + bias,
			symbol->flags & (SYMBOL_GLOBAL | SYMBOL_WEAK) ? 'T' : 't',
			symbol->name, is_proper(symbol) ? "" : "\t",
			is_proper(symbol) ? "" : symbol->module);
	}
}

static int save_kallsyms(struct unpacking *unpacking, const struct text *text,
			 const struct symtab *symtab, u64 bias, u64 start)
{
	size_t size;
	char *lines;
	FILE *out = open_memstream(&lines, &size);
	int ret;

	fprintf(out, "%016llx T _text\n", start);
	print_symbols(out, symtab, bias);
	array_for_each(piece, &text->pieces)
		if (piece->address == piece->object->address)
			print_symbols(out, piece->object->symtab, 0);
	fclose(out);
	ret = unpacking_save(unpacking, "kcore_dir/kallsyms", lines, size);
	free(lines);
	return ret;
}

/* Without a kcore, perf keeps only the symbols of modules that have a mapping. */
static void map_modules(struct unpacking *unpacking, const struct symtab *symtab)
{
	size_t count, last;
	const struct symbol *symbols = symtab_symbols(symtab, &count);

	for (size_t first = 0; first < count; first = last + 1) {
		const struct symbol *start = &symbols[first];

		for (last = first; last + 1 < count; last++)
			if (strcmp(symbols[last + 1].module, start->module))
				break;
		if (!is_proper(start) && !(start->flags & SYMBOL_DATA))
			capture_writer_map(unpacking->writer, -1, start->module, start->address,
					   symbols[last].address + symbols[last].size -
					   start->address, 0);
	}
}

static bool find_extent(struct images *images, const struct text *text, u64 *start, u64 *end)
{
	const struct piece *largest = text->pieces.items;

	if (images_kernel_symbol(images, "_text", start) &&
	    images_kernel_symbol(images, "_etext", end))
		return true;
	array_for_each(piece, &text->pieces)
		if (piece->size > largest->size)
			largest = piece;
	if (largest) {
		*start = largest->address;
		*end = largest->address + largest->size;
	}
	return largest;
}

int unpack_kernel(struct unpacking *unpacking)
{
	struct images *images = unpacking->images;
	const struct symtab *symtab;
	struct text text = {};
	u64 start, end, bias;
	int ret = 0;

	gather_text(images, &text);
	if (!find_extent(images, &text, &start, &end))
		goto free_text;
	unpacking->maps_kernel = true;
	capture_writer_map(unpacking->writer, -1, KERNEL_NAME "_text", start, end - start, start);

	symtab = kernel_symbols(images, images->kernel.unknown, &bias);
	ret = save_kallsyms(unpacking, &text, symtab, bias, start) ?:
	      unpacking_save(unpacking, "kcore_dir/modules", "", 0);
	if (!ret && text.pieces.count)
		ret = save_kcore(unpacking, &text);
	else if (symtab && !bias)
		map_modules(unpacking, symtab);
free_text:
	free(text.pieces.items);
	free(text.bytes.data);
	return ret ? unpacking_failed(unpacking, -ret) : 0;
}
