/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The valid names that are nearest to a mistyped one:
 *
 *	nearest_init(&nearest, typed);
 *	for each valid name
 *		nearest_offer(&nearest, name);
 *	return error_set(err, ENOENT, "unknown thing '%s'%s", typed, nearest_hint(&nearest));
 *
 * Nothing is allocated, and offered names are copied.
 */
#ifndef PTDEV_BASE_NEAREST_H
#define PTDEV_BASE_NEAREST_H

#include "base/macros.h"

#define NEAREST_HINT		"; did you mean "
#define NEAREST_NAMES		3
#define NEAREST_NAME_SIZE	160

struct nearest {
	const char *typed;
	unsigned int distance;
	unsigned int count;
	char names[NEAREST_NAMES][NEAREST_NAME_SIZE];
	char hint[NEAREST_NAMES * (NEAREST_NAME_SIZE + 8) + 32];
};

/* @typed must outlive @nearest. */
void nearest_init(struct nearest *nearest, const char *typed);
void nearest_offer(struct nearest *nearest, const char *name);
/* "; did you mean 'a' or 'b'?", or "" if no name was near enough. */
const char *nearest_hint(struct nearest *nearest);

#endif
