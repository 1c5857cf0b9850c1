/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The names in a directory, in a fixed order. */
#ifndef PTDEV_BASE_LISTDIR_H
#define PTDEV_BASE_LISTDIR_H

#include "base/macros.h"

/*
 * A sorted array that ends with NULL and leaves out names that begin with a dot.
 * A directory that cannot be read gives an empty one.
 */
char **listdir(const char *path_fmt, ...) __printf(1, 2);
void listdir_free(char **names);

#endif
