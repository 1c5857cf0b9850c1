// SPDX-License-Identifier: GPL-2.0-or-later
/* Every parser, on its good input cut or damaged at seeded places. */
#include "unit/exercise.h"
#include "unit/sketch.h"

#include <kselftest_harness.h>

/* Returns the new size. */
static size_t damage(u8 *bytes, size_t size, u64 *seed)
{
	static const u64 extremes[] = { 0, 1, 0x7fffffff, 0xffff, ~0ULL, 1ULL << 63, ~0ULL - 7 };
	size_t at = sketch_random(seed) % size, length = min(size - at, sizeof(u64));

	switch (sketch_random(seed) % 5) {
	case 0:
		return at;
	case 1:
		bytes[at] ^= 1 << sketch_random(seed) % 8;
		break;
	case 2:
		memcpy(bytes + round_down(at, 4),
		       &extremes[sketch_random(seed) % ARRAY_SIZE(extremes)], length);
		break;
	case 3:
		for (size_t i = at; i < min(at + 64, size); i++)
			bytes[i] = sketch_random(seed);
		break;
	default:
		memmove(bytes + at, bytes + at + length, size - at - length);
		return size - length;
	}
	return size;
}

FIXTURE(damaged) {
	struct buffer good;
};

FIXTURE_VARIANT(damaged) {
	const struct exercise *exercise;
	int rounds;
};

FIXTURE_VARIANT_ADD(damaged, capture) { &capture_exercise, 1000 };
FIXTURE_VARIANT_ADD(damaged, pipe) { &pipe_exercise, 500 };
FIXTURE_VARIANT_ADD(damaged, jitdump) { &jitdump_exercise, 200 };
FIXTURE_VARIANT_ADD(damaged, binary) { &binary_exercise, 300 };
FIXTURE_VARIANT_ADD(damaged, vmcore) { &vmcore_exercise, 100 };
FIXTURE_VARIANT_ADD(damaged, console) { &console_exercise, 200 };

FIXTURE_SETUP(damaged)
{
	variant->exercise->seed(&self->good);
}

FIXTURE_TEARDOWN(damaged)
{
	free(self->good.data);
}

TEST_F(damaged, mostly_survives)
{
	u64 seed = 4, whole = variant->exercise->run(self->good.data, self->good.size);
	u8 *bytes = xmalloc_bytes(self->good.size);
	int useful = 0;

	ASSERT_LT(0, whole);
	for (int round = 0; round < variant->rounds; round++) {
		memcpy(bytes, self->good.data, self->good.size);
		useful += variant->exercise->run(bytes, damage(bytes, self->good.size, &seed)) > 0;
	}
	EXPECT_LT(variant->rounds / 2, useful);
	free(bytes);
}

TEST_HARNESS_MAIN
