// SPDX-License-Identifier: GPL-2.0-or-later
#include <math.h>
#include <kselftest_harness.h>

#include "base/estimate.h"

/* The margins are from printed tables of Student's t. */
TEST(margin_of_evenly_spaced_values)
{
	static const struct {
		int count;
		double quantile;
	} cases[] = { { 2, 12.706 }, { 6, 2.571 }, { 7, 2.447 }, { 11, 2.228 }, { 121, 1.980 } };
	const double large = 1e12;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int count = cases[i].count;
		double margin = cases[i].quantile * sqrt((count + 1) / 12.0);
		struct estimate estimate = {};

		for (int value = 1; value <= count; value++)
			estimate_add(&estimate, large + value);
		EXPECT_TRUE(fabs(estimate.mean - large - (count + 1) / 2.0) < 0.01);
		EXPECT_TRUE(fabs(estimate_margin(&estimate) / margin - 1) < 0.005);
	}
}

TEST(one_value_says_nothing)
{
	struct estimate estimate = {};

	EXPECT_TRUE(isinf(estimate_margin(&estimate)));
	estimate_add(&estimate, 5);
	EXPECT_TRUE(isinf(estimate_margin(&estimate)));
	estimate_add(&estimate, 5);
	EXPECT_TRUE(estimate_margin(&estimate) == 0);
}

TEST_HARNESS_MAIN
