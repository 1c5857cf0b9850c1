// SPDX-License-Identifier: GPL-2.0-or-later
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "image/core.h"

static size_t read_at(int fd, void *buffer, size_t size, u64 offset)
{
	size_t done = 0;

	while (done < size) {
		ssize_t got = pread(fd, buffer + done, size - done, offset + done);

		if (got <= 0)
			break;
		done += got;
	}
	return done;
}

static bool read_header(int fd, Elf64_Ehdr *header)
{
	return read_at(fd, header, sizeof(*header), 0) == sizeof(*header) &&
	       !memcmp(header->e_ident, ELFMAG, SELFMAG) && header->e_ident[EI_CLASS] == ELFCLASS64;
}

int core_open(const char *path, struct error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	Elf64_Ehdr header;

	if (fd < 0)
		return error_errno(err, errno, "cannot open %s", path);
	if (read_header(fd, &header))
		return fd;
	close(fd);
	return error_set(err, ENOEXEC, "%s is not a 64-bit ELF file: give %s", path,
			 "/proc/kcore, a copy of it, or an uncompressed vmlinux");
}

size_t core_read(int fd, u64 address, void *buffer, size_t size)
{
	Elf64_Phdr segment;
	Elf64_Ehdr header;

	if (!read_header(fd, &header))
		return 0;
	for (size_t i = 0; i < header.e_phnum; i++) {
		u64 offset;

		if (read_at(fd, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment)) !=
		    sizeof(segment))
			break;
		offset = address - segment.p_vaddr;
		if (segment.p_type == PT_LOAD && offset < segment.p_filesz)
			return read_at(fd, buffer, min((u64)size, segment.p_filesz - offset),
				       segment.p_offset + offset);
	}
	return 0;
}
