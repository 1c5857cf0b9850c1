// SPDX-License-Identifier: GPL-2.0-or-later
#include <kselftest_harness.h>

#include "base/hash.h"

#define KEYS	500

/* Keys that differ only in their high bits, as addresses do, and key 0. */
TEST(integer_map_agrees_with_an_array)
{
	u64 expected[KEYS] = {};
	struct u64_map map = {};
	unsigned int seed = 1;
	size_t present = 0;

	for (int step = 1; step < 200000; step++) {
		u64 i = rand_r(&seed) % KEYS;
		struct u64_entry *entry = u64_map_find(&map, i << 40);

		ASSERT_EQ(expected[i], entry ? entry->value : 0);
		present -= !!expected[i];
		if (rand_r(&seed) % 2) {
			ASSERT_EQ(!!expected[i], u64_map_remove(&map, i << 40));
			expected[i] = 0;
		} else {
			u64_map_insert(&map, i << 40)->value += step;
			expected[i] += step;
			present++;
		}
		ASSERT_EQ(present, map.count);
	}
	u64_map_insert(&map, 0)->value = expected[0];
	present = map.count;
	u64_map_for_each(entry, &map) {
		ASSERT_EQ(expected[entry->key >> 40], entry->value);
		present--;
	}
	ASSERT_EQ(0, present);
	u64_map_free(&map);
}

TEST(empty_maps_have_nothing)
{
	struct u64_map integers = {};
	struct str_map strings = {};

	ASSERT_EQ(NULL, u64_map_find(&integers, 0));
	ASSERT_EQ(NULL, u64_map_get(&integers, 7));
	ASSERT_EQ(NULL, u64_map_next(&integers, NULL));
	ASSERT_EQ(NULL, str_map_get(&strings, ""));
	ASSERT_EQ(NULL, str_map_next(&strings, NULL));
}

TEST(string_keys_stay_in_place_as_the_map_grows)
{
	struct str_map map = {};
	const char *first = str_map_insert(&map, "")->key;
	size_t seen = 0;

	for (u64 i = 1; i <= KEYS; i++)
		str_map_insert_bytes(&map, &i, sizeof(i))->value = i;
	ASSERT_EQ(first, str_map_insert(&map, "")->key);
	for (u64 i = 1; i <= KEYS; i++) {
		ASSERT_EQ(i, str_map_find_bytes(&map, &i, sizeof(i))->value);
		ASSERT_EQ(NULL, str_map_find_bytes(&map, &i, sizeof(i) - 1));
	}
	str_map_for_each(entry, &map)
		seen++;
	ASSERT_EQ(KEYS + 1, seen);
	str_map_free(&map);
}

TEST_HARNESS_MAIN
