/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What "status" and "list" share. */
#ifndef PTDEV_CTL_STATUS_H
#define PTDEV_CTL_STATUS_H

#include "base/json.h"
#include "capture/description.h"

/* The members that "list" has, without the braces. */
void recorder_json_members(const struct ptdev_record_recorder *recorder, struct json *json);
void status_json(const struct description *description, struct writer *out);

/* How many timed calls of @probe fell into @bucket. */
u64 calls_in_bucket(const struct ptdev_record_probe *probe, unsigned int bucket);
/* A duration that @permille of its calls did not exceed; at most a quarter too long. */
u64 calls_percentile(const struct ptdev_record_probe *probe, unsigned int permille);

const char *action_name(u32 action);
/* "thread", "cpu", or "sideband" for a ring that only follows changes to code. */
const char *ring_kind(const struct ptdev_record_ring *ring);

/* Reports a failure to write standard output, and returns an exit status. */
int finish_stdout(struct writer *out);

#endif
