// SPDX-License-Identifier: GPL-2.0-or-later
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "device.h"
#include "system.h"

#define RELEASE_POLLS	3000
#define POLL_US		10000

unsigned int setting(const char *variable, unsigned int fallback)
{
	const char *text = getenv(variable);

	return text && *text ? strtoul(text, NULL, 10) : fallback;
}

int write_text(const char *path, const char *text)
{
	int ret, fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	ret = write(fd, text, strlen(text)) < 0 ? -errno : 0;
	close(fd);
	return ret;
}

long read_field(const char *path, const char *key)
{
	FILE *file = fopen(path, "re");
	long value = -ENOENT;
	char line[256];

	if (!file)
		return -errno;
	while (value < 0 && fgets(line, sizeof(line), file))
		if (!strncmp(line, key, strlen(key)))
			value = atol(line + strlen(key));
	fclose(file);
	return value;
}

int load_module(const char *name)
{
	char path[PATH_MAX];
	int ret, fd;

	snprintf(path, sizeof(path), "%s/%s.ko", getenv("MODULES"), name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	ret = syscall(SYS_finit_module, fd, "", 0) ? -errno : 0;
	close(fd);
	return ret;
}

static long count_lines(const char *path, const char *with)
{
	FILE *file = fopen(path, "re");
	char line[512];
	long count = 0;

	if (!file)
		abort();
	while (fgets(line, sizeof(line), file))
		count += !!strstr(line, with);
	fclose(file);
	return count;
}

static long count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	long count = 0;

	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static long count_mapped_kb(void)
{
	long kb = read_field("/proc/self/status", "VmSize:") -
		  read_field("/proc/self/status", "VmStk:");
	struct mallinfo2 heap = mallinfo2();

	/* The page on which uprobes step instructions stays until the process ends. */
	kb -= count_lines("/proc/self/maps", "[uprobes]") * getpagesize() / 1024;
	return kb - (heap.arena + heap.hblkhd) / 1024;
}

struct holdings holdings_now(void)
{
	return (struct holdings){
		.descriptors = count_descriptors(),
		.mapped_kb = count_mapped_kb(),
		.pinned_kb = read_field("/proc/self/status", "VmPin:"),
		.module_users = read_field("/sys/module/ptdev/refcnt", ""),
		.module_areas = count_lines("/proc/vmallocinfo", "[ptdev]"),
		.recorders = count_recorders(),
		.ring_bytes = version_now().memory_used,
	};
}

static bool is_above(const char *what, long now, long before, bool say)
{
	if (now > before && say)
		printf("# %s: %ld, and %ld before\n", what, now, before);
	return now > before;
}

static bool has_grown(const struct holdings *before, bool say)
{
	struct holdings now = holdings_now();

#define GROWN(field) is_above(#field, now.field, before->field, say)
	return GROWN(descriptors) + GROWN(mapped_kb) + GROWN(pinned_kb) + GROWN(module_users) +
	       GROWN(module_areas) + GROWN(recorders) + GROWN(ring_bytes);
#undef GROWN
}

bool holdings_return_to(const struct holdings *before)
{
	int i;

	for (i = 0; i < RELEASE_POLLS && has_grown(before, false); i++)
		usleep(POLL_US);
	return i < RELEASE_POLLS || !has_grown(before, true);
}
