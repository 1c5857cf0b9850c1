/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Each parser of untrusted files, with a good input to start from, and a function
 * that uses all that the parser makes of any input. Damage tests and fuzzers share
 * these; the sanitizers and abort() do the judging. Both use the current folder.
 */
#ifndef PTDEV_SELFTESTS_EXERCISE_H
#define PTDEV_SELFTESTS_EXERCISE_H

#include "capture/bytes.h"

struct exercise {
	const char *name;
	void (*seed)(struct buffer *input);
	/* Returns how many samples, functions or bytes of trace it found. */
	u64 (*run)(const u8 *input, size_t size);
};

extern const struct exercise capture_exercise, pipe_exercise, jitdump_exercise;
extern const struct exercise binary_exercise, vmcore_exercise, console_exercise;

/* Reads all of the capture at @path, and returns its samples plus its bytes of trace. */
u64 exercise_capture_file(const char *path);

#endif
