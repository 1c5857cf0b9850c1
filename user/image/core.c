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

bool core_next_segment(int fd, size_t *index, struct binary_segment *segment)
{
	Elf64_Phdr entry;
	Elf64_Ehdr header;

	if (!read_header(fd, &header))
		return false;
	while (*index < header.e_phnum &&
	       read_at(fd, &entry, sizeof(entry), header.e_phoff + (*index)++ * sizeof(entry)) ==
	       sizeof(entry)) {
		*segment = (struct binary_segment){
			entry.p_vaddr, entry.p_offset, entry.p_filesz, entry.p_flags & PF_X
		};
		if (entry.p_type == PT_LOAD)
			return true;
	}
	return false;
}

size_t core_read(int fd, u64 address, void *buffer, size_t size)
{
	struct binary_segment segment;

	for (size_t index = 0; core_next_segment(fd, &index, &segment);) {
		u64 offset = address - segment.address;

		if (offset < segment.size)
			return read_at(fd, buffer, min((u64)size, segment.size - offset),
				       segment.offset + offset);
	}
	return 0;
}
