// SPDX-License-Identifier: GPL-2.0-or-later
#include <err.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "images.h"
#include "qemu.h"

#define MAX_MAPPINGS	4096
#define PAGE_SIZE	4096

struct mapping {
	u64 start, end;
};

static struct mapping listed[MAX_MAPPINGS];
static size_t listed_count;
static const char *base_name;

static FILE *open_list(const char *mode)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s.args", base_name);
	file = fopen(path, mode);
	if (!file)
		err(1, "softpt: %s", path);
	return file;
}

void images_open(const char *name)
{
	base_name = name;
	elf_version(EV_CURRENT);
	fclose(open_list("we"));
}

static void list_image(const char *path, u64 address)
{
	FILE *list = open_list("ae");

	fprintf(list, "--image\n%s@%llx\n", path, address);
	fclose(list);
}

/* The file's own address for the code at @offset in it. */
static bool elf_address(const char *path, u64 offset, u64 *address)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	bool found = false;
	GElf_Phdr header;

	for (int i = 0; !found && gelf_getphdr(elf, i, &header); i++) {
		found = header.p_type == PT_LOAD && offset - header.p_offset < header.p_filesz;
		*address = header.p_vaddr + offset - header.p_offset;
	}
	elf_end(elf);
	close(fd);
	return found;
}

static void save_flat(struct mapping mapping)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s.%llx.bin", base_name, mapping.start);
	file = fopen(path, "we");
	if (!file ||
	    !fwrite((void *)(guest_base + mapping.start), mapping.end - mapping.start, 1, file) ||
	    fclose(file))
		err(1, "softpt: %s", path);
	list_image(path, mapping.start);
}

/* QEMU maps the program's files into its own address space. */
static struct mapping list_mapping(u64 address)
{
	struct mapping page = { round_down(address, PAGE_SIZE), round_up(address + 1, PAGE_SIZE) };
	u64 host = guest_base + address, start = 0, end = 0, offset, own_address;
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[PATH_MAX + 128], *path;

	if (!maps)
		err(1, "softpt: /proc/self/maps");
	while (end <= host && fgets(line, sizeof(line), maps))
		if (sscanf(line, "%llx-%llx %*s %llx", &start, &end, &offset) != 3)
			errx(1, "softpt: cannot read /proc/self/maps");
	fclose(maps);

	line[strcspn(line, "\n")] = '\0';
	path = strchr(line, '/');
	if (!path || !elf_address(path, offset + host - start, &own_address)) {
		save_flat(page);
		return page;
	}
	list_image(path, address - own_address);
	return (struct mapping){ start - guest_base, end - guest_base };
}

void images_note(u64 address)
{
	for (size_t i = 0; i < listed_count; i++)
		if (address >= listed[i].start && address < listed[i].end)
			return;
	if (listed_count == MAX_MAPPINGS)
		errx(1, "softpt: code in more than %d mappings", MAX_MAPPINGS);
	listed[listed_count++] = list_mapping(address);
}
