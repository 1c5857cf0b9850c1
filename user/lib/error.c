// SPDX-License-Identifier: GPL-2.0-or-later
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "lib/internal.h"

static _Thread_local char last_error[512];
static _Thread_local int last_index = -1;

int ptdev_lib_fail(int code, int index, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(last_error, sizeof(last_error), fmt, args);
	va_end(args);
	last_index = index;
	errno = code;
	return -code;
}

const char *ptdev_last_error(void)
{
	return last_error;
}

int ptdev_last_error_index(void)
{
	return last_index;
}

int ptdev_lib_import(void *ours, size_t our_size, const void *theirs, size_t their_size,
		     size_t first_size)
{
	const char *bytes = theirs;

	if (their_size < first_size)
		return ptdev_lib_fail(EINVAL, -1,
				      "options of %zu bytes are too small; set .size to their sizeof",
				      their_size);
	for (size_t i = our_size; i < their_size; i++)
		if (bytes[i])
			return ptdev_lib_fail(E2BIG, -1,
					      "an option is set that libptdev %s does not know; update it",
					      PTDEV_VERSION);
	memset(ours, 0, our_size);
	memcpy(ours, theirs, their_size < our_size ? their_size : our_size);
	return 0;
}
