/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The mean of repeated measurements, and how far it can be trusted. */
#ifndef PTDEV_BASE_ESTIMATE_H
#define PTDEV_BASE_ESTIMATE_H

#include "base/macros.h"

/* Empty when zeroed. */
struct estimate {
	u64 count;
	double mean;
	double squares;		/* the sum of the squared distances from the mean */
};

void estimate_add(struct estimate *estimate, double value);
/* Half the width of the mean's 95% confidence interval; infinite below two values. */
double estimate_margin(const struct estimate *estimate);

#endif
