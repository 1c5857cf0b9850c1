/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A random program, a random run through it, and the trace that a CPU would make of that. */
#ifndef PTDEV_SELFTESTS_FLOW_RANDOM_H
#define PTDEV_SELFTESTS_FLOW_RANDOM_H

#include "flow_encoder.h"

#define RANDOM_CODE_ADDRESS	0x10000000ULL
/* The clocks of the simulated CPU, whose core runs at half the TSC's speed. */
#define RANDOM_TSC_PER_CTC	84
#define RANDOM_MTC_SHIFT	2
#define RANDOM_NOMINAL_RATIO	20

struct random_options {
	u64 seed;
	unsigned int steps;
	bool mode_32;
	bool long_tnt, deferred_tip, no_compression;
	bool overflows;
	bool mtc, cyc;
	/* If not NULL, each choice of the run takes a byte of this, and the run ends with it. */
	const u8 *script;
	size_t script_size;
};

struct executed {
	u64 address;
	u64 tsc;		/* when it ended */
	bool timed;		/* it has a packet of its own, a TIP */
};

struct random_run {
	ARRAY_OF(u8) code;
	struct encoder trace;
	/* What a decoder can know to have run. */
	ARRAY_OF(struct executed) executed;
	u64 calls, overflows;
};

void random_run_make(struct random_run *run, const struct random_options *options);
void random_run_free(struct random_run *run);

/* A number below @limit, from a sequence that is the same everywhere. */
u64 random_below(u64 *state, u64 limit);

#endif
