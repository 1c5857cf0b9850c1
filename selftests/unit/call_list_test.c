// SPDX-License-Identifier: GPL-2.0-or-later
/* Which calls explain keeps when there are many. */
#include "view/explain/call_list.h"

#include <kselftest_harness.h>

#define DOCUMENTED_LIMIT	16384

static const struct decode_function function = { .name = "f" };

/* Each outer call is longer than the one before, and has @nested calls within it. */
static struct matched_calls list_of(u32 outer_calls, u32 nested)
{
	struct matched_calls list = {};
	u32 number = 0;

	for (u32 i = 1; i <= outer_calls; i++) {
		u32 outer = ++number;

		call_list_add(&list, &(struct matched_call){
			.number = outer, .function = &function, .length = i,
		});
		for (u32 j = 0; j < nested; j++)
			call_list_add(&list, &(struct matched_call){
				.number = ++number, .function = &function, .enclosing = outer,
				.ended = true,
			});
		call_list_find(&list, outer)->ended = true;
	}
	call_list_finish(&list);
	return list;
}

TEST(nested_calls_do_not_count_against_the_limit)
{
	struct matched_calls list = list_of(DOCUMENTED_LIMIT, 3);

	EXPECT_EQ(DOCUMENTED_LIMIT, list.count);
	array_for_each(call, &list)
		ASSERT_TRUE(!call->enclosing && call_list_in_sample(&list, call));
	call_list_free(&list);
}

TEST(beyond_it_the_longest_stay_and_the_rest_are_counted)
{
	const u32 calls = 3 * DOCUMENTED_LIMIT;
	struct matched_calls list = list_of(calls, 0);

	EXPECT_LT(list.count, DOCUMENTED_LIMIT);
	EXPECT_EQ(calls, list.count + list.dropped.items[function_index(&function)].count);
	for (u32 number = calls - 100; number <= calls; number++)
		EXPECT_NE(NULL, call_list_find(&list, number));
	call_list_free(&list);
}

TEST_HARNESS_MAIN
