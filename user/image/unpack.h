/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Unpacks a capture for stock perf. */
#ifndef PTDEV_IMAGE_UNPACK_H
#define PTDEV_IMAGE_UNPACK_H

#include "image/images.h"

/*
 * Makes the folder @path, which must not exist, with the records and all code
 * that is carried. A failure leaves nothing. On success @command gets the perf
 * command that reads it, which the caller frees.
 */
int unpack_for_perf(const struct capture *capture, struct images *images, const char *path,
		    char **command, struct error *err);

#endif
