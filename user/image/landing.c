// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The way leads to the function's FDE, from there to its language-specific data,
 * and through that table of call sites. libdw parses none of this beyond the
 * FDE's header.
 */
#include <dwarf.h>
#include <string.h>

#include "image/elf.h"
#include "image/landing.h"

#define INDEX_ENCODING	(DW_EH_PE_datarel | DW_EH_PE_sdata4)

/* Reads the file as it would be loaded. After a failure all reads give 0. */
struct reader {
	const struct binary *binary;
	u64 address;
	bool failed;
};

static u64 read_fixed(struct reader *reader, size_t size)
{
	u64 offset, value = 0;
	size_t file_size = reader->binary->size;

	if (reader->failed || !binary_address_to_offset(reader->binary, reader->address, &offset) ||
	    offset > file_size || size > file_size - offset) {
		reader->failed = true;
		return 0;
	}
	memcpy(&value, reader->binary->bytes + offset, size);
	reader->address += size;
	return value;
}

static u64 read_leb128(struct reader *reader)
{
	u64 value = 0, byte = 0x80;

	for (unsigned int shift = 0; byte & 0x80 && shift < 64; shift += 7) {
		byte = read_fixed(reader, 1);
		value |= (byte & 0x7f) << shift;
	}
	return value;
}

static u64 read_encoded(struct reader *reader, u8 encoding)
{
	u64 place = reader->address, value;

	switch (encoding & 0x0f) {
	case DW_EH_PE_uleb128:
		value = read_leb128(reader);
		break;
	case DW_EH_PE_udata4:
		value = read_fixed(reader, 4);
		break;
	case DW_EH_PE_sdata4:
		value = (s32)read_fixed(reader, 4);
		break;
	case DW_EH_PE_absptr:
		value = read_fixed(reader, reader->binary->bits / 8);
		break;
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		value = read_fixed(reader, 8);
		break;
	default:
		reader->failed = true;
		return 0;
	}
	return value && (encoding & 0x70) == DW_EH_PE_pcrel ? place + value : value;
}

/* Moves @reader from .eh_frame_hdr to the last FDE that begins at or before @address. */
static void seek_fde(struct reader *reader, u64 address)
{
	u64 index = reader->address, header = read_fixed(reader, 4), low = 0, high, table;

	read_encoded(reader, header >> 8);
	high = read_encoded(reader, header >> 16);
	table = reader->address;
	if ((u8)header != 1 || header >> 24 != INDEX_ENCODING)
		reader->failed = true;
	while (!reader->failed && high - low > 1) {
		u64 middle = low + (high - low) / 2;

		reader->address = table + 8 * middle;
		if (index + (s32)read_fixed(reader, 4) <= address)
			low = middle;
		else
			high = middle;
	}
	reader->address = table + 8 * low + 4;
	reader->address = index + (s32)read_fixed(reader, 4);
}

struct encodings {
	u8 address, data;
};

/* From the augmentation of the CIE at @reader. */
static struct encodings read_encodings(struct reader *reader)
{
	struct encodings encodings = { DW_EH_PE_absptr, DW_EH_PE_omit };
	char letters[8];
	size_t count = 0;

	/* Its length, ID and version. */
	reader->address += 9;
	while ((letters[count] = read_fixed(reader, 1)) && count + 1 < sizeof(letters))
		count++;
	if (letters[0] != 'z')
		return encodings;
	/* Two alignments, the return register and the augmentation's length. */
	for (int i = 0; i < 4; i++)
		read_leb128(reader);
	for (size_t i = 1; i < count; i++) {
		if (letters[i] == 'P')
			read_encoded(reader, read_fixed(reader, 1));
		else if (letters[i] == 'L')
			encodings.data = read_fixed(reader, 1);
		else if (letters[i] == 'R')
			encodings.address = read_fixed(reader, 1);
	}
	return encodings;
}

/* @reader is at the language-specific data of the function at @start. */
static bool search_call_sites(struct reader *reader, u64 start, u64 address, u64 *pad)
{
	u8 encoding = read_fixed(reader, 1);
	u64 pad_base = encoding == DW_EH_PE_omit ? start : read_encoded(reader, encoding), end;

	/* The table of types, which says what is caught. */
	if (read_fixed(reader, 1) != DW_EH_PE_omit)
		read_leb128(reader);
	encoding = read_fixed(reader, 1);
	end = read_leb128(reader);
	end += reader->address;

	while (!reader->failed && reader->address < end) {
		u64 from = start + read_encoded(reader, encoding);
		u64 length = read_encoded(reader, encoding);
		u64 offset = read_encoded(reader, encoding);

		read_leb128(reader);
		if (address < from)
			break;
		if (address - from < length) {
			*pad = pad_base + offset;
			return offset && !reader->failed;
		}
	}
	return false;
}

/* Whether the entry at @fde is an FDE with a landing pad for @address. */
static bool search_fde(struct reader fde, u64 address, u64 *pad)
{
	struct encodings encodings;
	struct reader cie;
	u64 start, size, distance;

	fde.address += 4;
	cie = fde;
	distance = read_fixed(&fde, 4);
	cie.address -= distance;
	encodings = read_encodings(&cie);
	if (!distance || cie.failed || encodings.data == DW_EH_PE_omit)
		return false;

	start = read_encoded(&fde, encodings.address);
	size = read_encoded(&fde, encodings.address & 0x0f);
	read_leb128(&fde);
	fde.address = read_encoded(&fde, encodings.data);
	return fde.address && address - start < size &&
	       search_call_sites(&fde, start, address, pad);
}

static u64 section_address(struct binary *binary, const char *name)
{
	GElf_Shdr header;
	bool found;

	pthread_mutex_lock(&binary->lock);
	found = elf_section_named(binary->elf, name, &header);
	pthread_mutex_unlock(&binary->lock);
	return found ? header.sh_addr : 0;
}

bool binary_landing_pad(struct binary *binary, u64 address, u64 *pad)
{
	struct reader reader = { binary, section_address(binary, ".eh_frame_hdr"), false };

	if (reader.address) {
		seek_fde(&reader, address);
		return search_fde(reader, address, pad);
	}

	/* Static programs have no index. */
	reader.address = section_address(binary, ".eh_frame");
	while (reader.address && !search_fde(reader, address, pad)) {
		u64 length = read_fixed(&reader, 4);

		reader.address = length ? reader.address + length : 0;
	}
	return reader.address;
}
