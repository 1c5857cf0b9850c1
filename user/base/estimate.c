// SPDX-License-Identifier: GPL-2.0-or-later
#include <math.h>

#include "base/estimate.h"

/* Welford's method, which loses no digits to values that are large and alike. */
void estimate_add(struct estimate *estimate, double value)
{
	double distance = value - estimate->mean;

	estimate->mean += distance / ++estimate->count;
	estimate->squares += distance * (value - estimate->mean);
}

/* The 97.5% quantile of Student's t. Beyond the table, the series is within 0.5%. */
static double student_quantile(u64 freedom)
{
	static const double table[] = { 12.706, 4.303, 3.182, 2.776, 2.571 };

	if (freedom <= ARRAY_SIZE(table))
		return table[freedom - 1];
	return 1.96 + (2.372 + 3.2 / freedom) / freedom;
}

double estimate_margin(const struct estimate *estimate)
{
	u64 freedom = estimate->count - 1;

	if (estimate->count < 2)
		return INFINITY;
	return student_quantile(freedom) * sqrt(estimate->squares / freedom / estimate->count);
}
