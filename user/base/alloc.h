/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Allocations that end the tool, with a message and status 1, when memory runs
 * out. A size that comes from a file must be checked against the file first.
 */
#ifndef PTDEV_BASE_ALLOC_H
#define PTDEV_BASE_ALLOC_H

#include <stdlib.h>

#include "base/macros.h"

void *xmalloc_bytes(size_t size);
void *xzalloc(size_t size);
void *xzalloc_array(size_t count, size_t size);
void *xrealloc_array(void *array, size_t count, size_t size);
char *xstrcopy(const char *text);
char *xformat(const char *fmt, ...) __printf(1, 2);

/* A growing array, empty when zeroed. Free it with free(array.items). */
#define ARRAY_OF(item_t)	struct { item_t *items; size_t count, capacity; }

void *array_grow(void *items, size_t *capacity, size_t item_size);

/* Appends an uninitialised item and returns its address. Earlier items may move. */
#define array_push(array) ({							\
	typeof(array) push_to = (array);					\
										\
	if (unlikely(push_to->count == push_to->capacity))			\
		push_to->items = array_grow(push_to->items, &push_to->capacity,	\
					    sizeof(*push_to->items));		\
	&push_to->items[push_to->count++];					\
})

/* Not typeof((array)->items), which is const if the array is. */
#define array_pointer(array)	typeof(typeof((array)->items[0]) *)

#define array_for_each(item, array)						\
	for (array_pointer(array) item = (array)->items;			\
	     item && item < (array)->items + (array)->count; item++)

#endif
