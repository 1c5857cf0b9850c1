// SPDX-License-Identifier: GPL-2.0-or-later
#include <kselftest_harness.h>

#include "base/nearest.h"
#include "base/sysfile.h"
#include "base/units.h"
#include "unit/fake_machine.h"

#define UNTOUCHED	77

static const struct {
	int (*parse)(const char *text, u64 *value, struct error *err);
	const char *text;
	int ret;
	u64 value;
} numbers[] = {
	{ parse_u64, " 010\r\n", 0, 10 },
	{ parse_u64, "0X1f", 0, 31 },
	{ parse_u64, "18446744073709551615", 0, ~0ULL },
	{ parse_u64, "18446744073709551616", -ERANGE, UNTOUCHED },
	{ parse_u64, "-1", -EINVAL, UNTOUCHED },
	{ parse_u64, "", -EINVAL, UNTOUCHED },
	{ parse_u64, "1 2", -EINVAL, UNTOUCHED },
	{ parse_u64, "0x0x1", -EINVAL, UNTOUCHED },
	{ parse_hex, "ffffffff81000000", 0, 0xffffffff81000000 },
	{ parse_hex, "0x", -EINVAL, UNTOUCHED },
	{ parse_size, "4096", 0, 4096 },
	{ parse_size, "4M", 0, 4 << 20 },
	{ parse_size, "4MiB", 0, 4 << 20 },
	{ parse_size, "4 mb ", 0, 4 << 20 },
	{ parse_size, "4\u00a0MB", 0, 4 << 20 },
	{ parse_size, "1.5k", 0, 1536 },
	{ parse_size, "1.5", -EINVAL, UNTOUCHED },
	{ parse_size, "4Mx", -EINVAL, UNTOUCHED },
	{ parse_size, "16777216T", -ERANGE, UNTOUCHED },
	{ parse_duration, "0", 0, 0 },
	{ parse_duration, "200us", 0, 200000 },
	{ parse_duration, "200µs", 0, 200000 },
	{ parse_duration, "0.3s", 0, 300000000 },
	{ parse_duration, "1.000000001 s", 0, 1000000001 },
	{ parse_duration, "2min", 0, 120000000000 },
	{ parse_duration, "2 Days", 0, 172800000000000 },
	{ parse_duration, "5", -EINVAL, UNTOUCHED },
	{ parse_duration, "1e3s", -EINVAL, UNTOUCHED },
	{ parse_duration, "999999d", -ERANGE, UNTOUCHED },
};

TEST(numbers_are_taken_whole_or_refused)
{
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		u64 value = UNTOUCHED;

		EXPECT_EQ(numbers[i].ret, numbers[i].parse(numbers[i].text, &value, &err))
			TH_LOG("'%s'", numbers[i].text);
		EXPECT_EQ(numbers[i].value, value)
			TH_LOG("'%s'", numbers[i].text);
	}
}

TEST(lists_are_sorted_and_a_bad_one_adds_nothing)
{
	static const char *const bad[] = { "", "1,", ",1", "3-1", "1-", "9,x", "0-99999", "1 2" };
	static const u32 expected[] = { 0, 2, 3, 4, 7 };
	struct id_list list = {};
	struct error err;

	ASSERT_EQ(0, parse_cpu_list("7, 2-4,0,3", &list, &err));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_GT(0, parse_cpu_list(bad[i], &list, &err));
	EXPECT_EQ(-EINVAL, parse_pid_list("0", &list, &err));
	EXPECT_EQ(-EINVAL, parse_pid_list("5-6", &list, &err));
	ASSERT_EQ(ARRAY_SIZE(expected), list.count);
	ASSERT_EQ(0, memcmp(expected, list.items, sizeof(expected)));
	free(list.items);
}

static const char *hint_for(const char *typed)
{
	static const char *const names[] = { "cyc", "mtc", "tsc", "page-faults", "app::handle" };
	static struct nearest nearest;

	nearest_init(&nearest, typed);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		nearest_offer(&nearest, names[i]);
	return nearest_hint(&nearest);
}

TEST(the_nearest_names_are_offered)
{
	EXPECT_STREQ("; did you mean 'page-faults'?", hint_for("Page_fualt"));
	EXPECT_STREQ("; did you mean 'mtc' or 'tsc'?", hint_for("tc"));
	EXPECT_STREQ("; did you mean 'app::handle'?", hint_for("handle"));
	EXPECT_STREQ("", hint_for("banana"));
	EXPECT_STREQ("", hint_for(""));
}

TEST(kernel_files_are_read)
{
	char *field = sysfile_field("model name\t: X\nmodel\t\t: 94\n", "model");
	int number = 0;

	EXPECT_STREQ("94", field);
	free(field);
	fake_file("-1", "paranoid");
	EXPECT_EQ(0, sysfile_read_int(&number, "%s", "paranoid"));
	EXPECT_EQ(-ENOENT, sysfile_read_int(&number, "absent"));
	EXPECT_EQ(-EISDIR, sysfile_read_int(&number, "."));
	EXPECT_EQ(-1, number);
}

TEST_HARNESS_MAIN
