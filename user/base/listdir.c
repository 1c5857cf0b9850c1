// SPDX-License-Identifier: GPL-2.0-or-later
#include <dirent.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/listdir.h"

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

char **listdir(const char *path_fmt, ...)
{
	struct dirent **entries = NULL;
	char path[PATH_MAX], **names;
	int length, count = 0;
	va_list args;

	va_start(args, path_fmt);
	length = vsnprintf(path, sizeof(path), path_fmt, args);
	va_end(args);
	if (length < sizeof(path))
		count = max(scandir(path, &entries, is_visible, versionsort), 0);

	names = xzalloc_array(count + 1, sizeof(*names));
	for (int i = 0; i < count; i++) {
		names[i] = xstrcopy(entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return names;
}

void listdir_free(char **names)
{
	for (char **name = names; *name; name++)
		free(*name);
	free(names);
}
