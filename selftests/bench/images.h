/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The code of a raw trace, from the "--image ELF@BIAS" arguments that trace-program wrote. */
#ifndef PTDEV_BENCH_IMAGES_H
#define PTDEV_BENCH_IMAGES_H

#include <err.h>
#include <string.h>

#include "base/alloc.h"
#include "image/binary.h"

struct text {
	const char *path;
	u64 address, offset, size;
};

typedef ARRAY_OF(struct text) text_list;

/* Exits if a file cannot be read. @arguments end with NULL, and are cut at each '@'. */
static inline text_list read_images(char **arguments)
{
	text_list texts = { 0 };

	for (; arguments[0] && arguments[1]; arguments += 2) {
		char *path = arguments[1], *at = strrchr(path, '@');
		u64 bias = at ? strtoull(at + 1, NULL, 16) : 0;
		const struct binary_segment *segment;
		struct binary *binary;
		struct error error;
		size_t count;

		if (at)
			*at = '\0';
		binary = binary_open(path, &error);
		if (!binary)
			errx(1, "%s", error.text);
		for (segment = binary_segments(binary, &count); count--; segment++) {
			if (segment->executable)
				*array_push(&texts) = (struct text){
					path, bias + segment->address, segment->offset, segment->size,
				};
		}
		binary_close(binary);
	}
	return texts;
}

#endif
