// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A kernel selftest that fails, and whose log then shows where the kernel said no.
 *
 *	cc -g -I LINUX/tools/testing/selftests -o failing_selftest failing_selftest.c \
 *		$(pkg-config --cflags --libs libptdev)
 */
#include <kselftest_harness.h>
#include <ptdev_kselftest.h>

TEST(a_pipe_can_seek)
{
	int ends[2];

	ASSERT_EQ(0, pipe(ends));
	ASSERT_EQ(0, lseek(ends[0], 0, SEEK_SET));
}

TEST(a_pipe_carries_bytes)
{
	int ends[2];

	ASSERT_EQ(0, pipe(ends));
	ASSERT_EQ(1, write(ends[1], "", 1));
}

TEST_HARNESS_MAIN
