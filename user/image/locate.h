/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Places where files are kept by their build-id. Callers free the paths, and check the files. */
#ifndef PTDEV_IMAGE_LOCATE_H
#define PTDEV_IMAGE_LOCATE_H

#include "image/binary.h"

/* The folder of @id in perf's build-id cache, followed by @leaf: "/elf", "/vdso" or "". */
char *locate_in_perf_cache(const struct build_id *id, const char *leaf);

/* Asks the servers in $DEBUGINFOD_URLS, if it is set. Returns NULL if none has the file. */
char *locate_by_debuginfod(const struct build_id *id, bool executable);

#endif
