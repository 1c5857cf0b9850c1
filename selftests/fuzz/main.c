// SPDX-License-Identifier: GPL-2.0-or-later
/* libFuzzer's entry points for the exercise that EXERCISE names. It runs in a scratch folder. */
#include <sys/stat.h>

#include "fuzz/exercise.h"
#include "unit/sketch.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const u8 *input, size_t size);

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct seeds seeds = {};

	unsetenv("DEBUGINFOD_URLS");
	EXERCISE.seed(&seeds);
	mkdir("seeds", 0700);
	array_for_each(seed, &seeds.all) {
		char *path = xformat("seeds/%td", seed - seeds.all.items);

		sketch_save(path, seed->data, seed->size);
		free(path);
	}
	seeds_free(&seeds);
	return 0;
}

int LLVMFuzzerTestOneInput(const u8 *input, size_t size)
{
	EXERCISE.run(input, size);
	return 0;
}
