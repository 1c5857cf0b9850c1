/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the workers know of functions. A struct stack_function gets its id in the order of the
 * stream, so only the reader makes those; a worker makes a callee, which the reader then links.
 */
#ifndef PTDEV_STACK_CALLEE_H
#define PTDEV_STACK_CALLEE_H

#include <pthread.h>

#include "stack/function.h"

enum callee_kind {
	CALLEE_PLAIN,
	CALLEE_STUB,
	CALLEE_THUNK,
	CALLEE_RETURN_THUNK,
	CALLEE_SPECIAL,		/* its calls are never folded */
};

/* One for each symbol. */
struct callee {
	/* NULL until the reader has come to a call of it. Workers only test it, atomically. */
	const struct decode_function *function;
	const char *base_name;		/* as in struct stack_function, among callees */
	struct stack_function traits;	/* only its name and role are set */
	/* These change only while no worker runs. */
	u8 kind;			/* enum callee_kind */
	bool only_nested;		/* its outermost calls are not folded */
};

/* An address, resolved. */
struct callee_site {
	u64 ip;
	struct lifetime lifetime;
	struct callee *callee;		/* NULL if there is no code, or it is a probe's */
	s32 pid;
	bool has_symbol;		/* if not, @callee holds only for a call */
	bool is_entry;
};

struct callees {
	struct images *images;
	pthread_mutex_t lock;		/* for the maps */
	struct u64_map by_symbol;
	struct str_map names;
	/* A pattern -> whether it is for outermost calls. It changes only while no worker runs. */
	struct str_map watched;
};

void callees_init(struct callees *callees, struct images *images);
void callees_destroy(struct callees *callees);
bool callees_are_watched(const struct callees *callees, const char *pattern, bool outermost);
/* As decode_watch(). No worker may run. */
void callees_watch(struct callees *callees, const char *pattern, bool outermost);
/* Fills in the rest of @site from its @ip and @pid. Any thread may call it. */
void callees_fill(struct callees *callees, struct callee_site *site, u64 time);

#endif
