/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Memory by address from /proc/kcore, a copy of it, or a vmlinux. Not through
 * libelf: /proc/kcore cannot be mapped, and is far too large to read.
 */
#ifndef PTDEV_IMAGE_CORE_H
#define PTDEV_IMAGE_CORE_H

#include "image/binary.h"

/* Returns a descriptor, or a negative errno. */
int core_open(const char *path, struct error *err);
/* Finds the next loaded segment from header number *@index on, and moves *@index past it. */
bool core_next_segment(int fd, size_t *index, struct binary_segment *segment);
/* Returns how many bytes it read, which is less than @size at the end of a segment. */
size_t core_read(int fd, u64 address, void *buffer, size_t size);

#endif
