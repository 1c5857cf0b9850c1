/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a recorder has lost, by cause. */
#ifndef PTDEV_CTL_LOSSES_H
#define PTDEV_CTL_LOSSES_H

#include <linux/ptdev.h>

#include "base/json.h"

void losses_add(struct ptdev_losses *sum, const struct ptdev_losses *lost);

/* A warning with the remedy, or a line of the status, for each cause that has struck. */
void losses_warn(const struct ptdev_losses *lost);
void losses_print(const struct ptdev_losses *lost, struct writer *out);

/* The name and @amount of the causes that count things, not time; NULL past the last. */
const char *losses_count(const struct ptdev_losses *lost, size_t index, u64 *amount);
void losses_json(const struct ptdev_losses *lost, struct json *json, const char *key);

#endif
