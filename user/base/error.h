/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One error convention for the whole tool: a function that can fail returns a
 * negative errno (or NULL) and describes the cause and the remedy, in one line,
 * in the struct error that its caller passed. Only user/ctl prints it.
 */
#ifndef PTDEV_BASE_ERROR_H
#define PTDEV_BASE_ERROR_H

#include "base/macros.h"

struct error {
	char text[1024];
};

/* These return -@code, so that a caller can write "return error_set(...)". */
int error_set(struct error *err, int code, const char *fmt, ...) __printf(3, 4);
/* Appends ": " and strerror(@code). */
int error_errno(struct error *err, int code, const char *fmt, ...) __printf(3, 4);

/* Puts the formatted context and ": " in front of what @err says. */
void error_prefix(struct error *err, const char *fmt, ...) __printf(2, 3);

#endif
