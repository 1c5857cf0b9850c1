// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Makes a known number of events, for each pair of arguments:
 *
 *	dups N		dup(1000 + i % 4), which fails
 *	faults N	a fault on each of N fresh pages
 *	calls N		wanted() and unwanted(), which each write to "watched"
 *
 * With no arguments it takes the pairs from its input. It writes a line when it
 * is ready, and after each pair. "addresses" prints those of "watched" and touch().
 *
 * build: -O1 -no-pie -fno-omit-frame-pointer
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "workloads/counted.h"

#define KEEP	__attribute__((noipa))

long watched;

KEEP void wanted(long value)
{
	watched = value;
}

KEEP void unwanted(long value)
{
	watched = -value;
}

KEEP void touch(char *page)
{
	*page = 1;
}

KEEP int plant(const char *what, long count)
{
	static char *next_page = (char *)COUNTED_MEMORY;

	for (long i = 0; i < count; i++) {
		if (!strcmp(what, "dups")) {
			if (dup(1000 + i % 4) >= 0)
				return 1;
		} else if (!strcmp(what, "faults")) {
			touch(next_page);
			next_page += COUNTED_PAGE;
		} else if (!strcmp(what, "calls")) {
			wanted(i);
			unwanted(i);
		} else {
			return 1;
		}
	}
	return 0;
}

int main(int argc, char **argv)
{
	char what[16];
	long count;

	if (argc == 2)
		return printf("%p %p\n", &watched, touch) < 0;
	if (mmap((void *)COUNTED_MEMORY, COUNTED_MEMORY_SIZE, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
		return 1;
	/* A kernel without huge pages refuses this, and does not need it. */
	madvise((void *)COUNTED_MEMORY, COUNTED_MEMORY_SIZE, MADV_NOHUGEPAGE);

	for (int i = 1; i + 1 < argc; i += 2)
		if (plant(argv[i], atol(argv[i + 1])))
			return 1;
	while (argc == 1 && puts("ready") > 0 && !fflush(stdout) &&
	       scanf("%15s %ld", what, &count) == 2)
		if (plant(what, count))
			return 1;
	return 0;
}
