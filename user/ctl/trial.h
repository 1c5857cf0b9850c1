/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One timed run of a command, recorded or not, for "overhead". */
#ifndef PTDEV_CTL_TRIAL_H
#define PTDEV_CTL_TRIAL_H

#include "record/session.h"

enum trial_kind {
	TRIAL_BARE,
	TRIAL_FLIGHT,
	TRIAL_STREAM,
	TRIAL_KINDS
};

struct trial {
	enum trial_kind kind;
	const char *path;	/* where a stream goes */
	bool warns;		/* of what would be the same in every run */

	u64 elapsed_ns;		/* from the command's exec to its end */
	u64 command_cpu_ns;	/* with the module's handlers, which run in the command */
	u64 tool_cpu_ns;	/* with setting up and finishing */
	u64 bytes;		/* of a stream's capture */
	bool froze;
	struct ptdev_losses lost;
};

/*
 * Set the first three fields, and call watch_catch_signals() before. Reports its own
 * failure, the command's included, and returns an exit status.
 */
int trial_run(struct trial *trial, struct plan *plan);

#endif
