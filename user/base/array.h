/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An ARRAY_OF() as a table by id. */
#ifndef PTDEV_BASE_ARRAY_H
#define PTDEV_BASE_ARRAY_H

#include <string.h>

#include "base/alloc.h"

/* The address of item @index. The array grows to hold it, with zeroed items. */
#define array_slot(array, index) ({						\
	typeof(array) slot_of = (array);					\
	size_t slot_at = (index);						\
										\
	while (unlikely(slot_of->count <= slot_at))				\
		memset(array_push(slot_of), 0, sizeof(*slot_of->items));	\
	&slot_of->items[slot_at];						\
})

#endif
