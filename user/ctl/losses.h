/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a recorder has lost, by cause. */
#ifndef PTDEV_CTL_LOSSES_H
#define PTDEV_CTL_LOSSES_H

#include <linux/ptdev.h>

#include "base/json.h"

/* A warning with the remedy, or a line of the status, for each cause that has struck. */
void losses_warn(const struct ptdev_losses *lost);
void losses_print(const struct ptdev_losses *lost, struct writer *out);

void losses_json(const struct ptdev_losses *lost, struct json *json, const char *key);

#endif
