// SPDX-License-Identifier: GPL-2.0-or-later
/* A binary's functions, from its symbol tables or, if it is stripped, its unwind table. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "capture/bytes.h"
#include "image/elf.h"

#define VERSYM_HIDDEN	0x8000
/* Linkers share the ends of names, so all names together can be larger than their file. */
#define NAMES_FACTOR	4

static Elf_Scn *section_of_type(Elf *elf, u32 type, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) && header->sh_type == type)
			return section;
	return NULL;
}

/* Returns false for symbols that name neither code nor data in this file. */
static bool classify(Elf *elf, const GElf_Sym *symbol, u32 *flags)
{
	int type = GELF_ST_TYPE(symbol->st_info), binding = GELF_ST_BIND(symbol->st_info);
	GElf_Shdr header;

	if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
		return false;
	*flags = binding == STB_LOCAL ? 0 : binding == STB_WEAK ? SYMBOL_WEAK : SYMBOL_GLOBAL;
	switch (type) {
	case STT_FUNC:
		return true;
	case STT_GNU_IFUNC:
		*flags |= SYMBOL_IFUNC;
		return true;
	case STT_OBJECT:
		*flags |= SYMBOL_DATA;
		return true;
	case STT_NOTYPE:
		if (!gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &header))
			return false;
		if (!(header.sh_flags & SHF_EXECINSTR))
			*flags |= SYMBOL_DATA;
		return header.sh_flags & SHF_ALLOC;
	default:
		return false;
	}
}

/* Returns whether @elf has a table of this @type. */
static bool add_table(Elf *elf, u32 type, u32 all_flags, struct symtab *symtab)
{
	GElf_Shdr header, unused;
	Elf_Data *table = elf_getdata(section_of_type(elf, type, &header), NULL);
	Elf_Data *versions = NULL;
	GElf_Sym symbol;

	if (!table)
		return false;
	if (type == SHT_DYNSYM)
		versions = elf_getdata(section_of_type(elf, SHT_GNU_versym, &unused), NULL);
	for (int i = 1; !symtab_is_full(symtab) && gelf_getsym(table, i, &symbol); i++) {
		const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
		GElf_Versym version;
		size_t length;
		u32 flags;

		if (!name || !*name || !strncmp(name, ".L", 2) || !classify(elf, &symbol, &flags))
			continue;
		/* .symtab spells the default version "name@@VERSION", and others with one @. */
		length = strcspn(name + 1, "@") + 1;
		if ((name[length] && name[length + 1] != '@') ||
		    (versions && gelf_getversym(versions, i, &version) && version & VERSYM_HIDDEN))
			flags |= SYMBOL_OLD_VERSION;
		symtab_add(symtab, name, length, symbol.st_value, symbol.st_size,
			   flags | all_flags);
	}
	return true;
}

static void add_section_ends(Elf *elf, struct symtab *symtab)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
			symtab_add_boundary(symtab, header.sh_addr + header.sh_size);
}

static size_t encoded_size(u8 encoding, unsigned int bits)
{
	switch (encoding & 0x7) {
	case DW_EH_PE_absptr:
		return bits / 8;
	case DW_EH_PE_udata4:
		return sizeof(u32);
	case DW_EH_PE_udata8:
		return sizeof(u64);
	default:
		return 0;
	}
}

/* How the FDEs of @cie encode addresses. */
static u8 address_encoding(const Dwarf_CIE *cie, unsigned int bits)
{
	struct bytes data = bytes_of(cie->augmentation_data, cie->augmentation_data_size);

	if (cie->augmentation[0] != 'z')
		return DW_EH_PE_absptr;
	for (const char *letter = cie->augmentation + 1; *letter; letter++) {
		if (*letter == 'R')
			return take_number(&data, 1);
		if (*letter == 'P')
			take(&data, encoded_size(take_number(&data, 1), bits));
		if (*letter == 'L')
			take(&data, 1);
	}
	return DW_EH_PE_absptr;
}

/* @place is the address of the FDE's first field. */
static void add_fde(const struct binary *binary, const Dwarf_FDE *fde, u8 encoding, u64 place,
		    struct symtab *symtab)
{
	struct bytes fields = bytes_of(fde->start, fde->end - fde->start);
	size_t width = encoded_size(encoding, binary->bits);
	u64 start = take_number(&fields, width), size = take_number(&fields, width);
	char name[128];

	if (fields.overrun || !size)
		return;
	if (width == sizeof(u32) && encoding & DW_EH_PE_signed)
		start = (s32)start;
	if ((encoding & 0x70) == DW_EH_PE_pcrel)
		start += place;
	snprintf(name, sizeof(name), "%.100s+0x%llx", basename(binary->path), start);
	symtab_add(symtab, name, strlen(name), start, size, SYMBOL_UNNAMED);
}

static void add_unwind_table(const struct binary *binary, struct symtab *symtab)
{
	const unsigned char *ident = (const void *)elf_getident(binary->elf, NULL);
	struct u64_map encodings = {};
	Dwarf_CFI_Entry entry;
	GElf_Shdr header;
	Dwarf_Off next;
	Elf_Data *data;

	data = elf_getdata(elf_section_named(binary->elf, ".eh_frame", &header), NULL);
	if (!data || !data->d_buf)
		return;
	for (Dwarf_Off at = 0; !dwarf_next_cfi(ident, data, true, at, &next, &entry); at = next) {
		const struct u64_entry *cie;

		if (dwarf_cfi_cie_p(&entry)) {
			u64_map_insert(&encodings, at)->value =
				address_encoding(&entry.cie, binary->bits);
			continue;
		}
		cie = u64_map_find(&encodings, entry.fde.CIE_pointer);
		if (!cie)
			continue;
		add_fde(binary, &entry.fde, cie->value,
			header.sh_addr + (entry.fde.start - (const u8 *)data->d_buf), symtab);
	}
	u64_map_free(&encodings);
}

struct symtab *elf_read_symbols(struct binary *binary)
{
	bool is_kernel = binary->segments.count && (s64)binary->segments.items[0].address < 0;
	struct symtab *symtab = symtab_new(is_kernel ? "[kernel]" : basename(binary->path));
	u32 flags = is_kernel ? SYMBOL_KERNEL : 0;
	Elf *names = binary->elf;

	symtab_limit_names(symtab, NAMES_FACTOR * binary->size);
	if (!add_table(names, SHT_SYMTAB, flags, symtab)) {
		struct binary *debug = binary_debug_file(binary);

		if (debug)
			symtab_limit_names(symtab, NAMES_FACTOR * (binary->size + debug->size));
		if (debug && add_table(debug->elf, SHT_SYMTAB, flags, symtab))
			names = debug->elf;
		else
			add_unwind_table(binary, symtab);
	}
	add_table(binary->elf, SHT_DYNSYM, flags, symtab);
	elf_add_plt(binary, names, symtab);
	add_section_ends(binary->elf, symtab);
	symtab_finish(symtab);
	return symtab;
}
