// SPDX-License-Identifier: GPL-2.0-or-later
/* libFuzzer's entry points for the exercise that EXERCISE names. It runs in its own folder. */
#include <sys/stat.h>

#include "unit/exercise.h"
#include "unit/sketch.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const u8 *input, size_t size);

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct buffer seed = {};

	EXERCISE.seed(&seed);
	mkdir("inputs", 0700);
	sketch_save("inputs/seed", seed.data, seed.size);
	free(seed.data);
	return 0;
}

int LLVMFuzzerTestOneInput(const u8 *input, size_t size)
{
	EXERCISE.run(input, size);
	return 0;
}
