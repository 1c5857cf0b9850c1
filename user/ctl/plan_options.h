/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The options that "start", "record" and "stat" share. */
#ifndef PTDEV_CTL_PLAN_OPTIONS_H
#define PTDEV_CTL_PLAN_OPTIONS_H

#include "ctl/command.h"
#include "record/session.h"

/* A command numbers its own long options from here. */
#define OPTION_OWN	0x200

extern const char plan_help_what[], plan_help_where[], plan_help_triggers[];

/* A command's own options, and what takes each of them. */
struct own_options {
	const char *shorts;
	const struct option *longs;
	int (*take)(void *context, int option, const char *value);
	void *context;
};

/*
 * These return 0, or report wrong usage and return EXIT_USAGE. plan_parse() reads the
 * whole command line, with the options that plan->mode allows. @own may be NULL.
 */
int plan_parse(struct plan *plan, int argc, char **argv, const struct own_options *own);
int option_duration(const char *option, const char *text, u64 *ns);
int option_size(const char *option, const char *text, u64 *bytes);
int option_number(const char *option, const char *text, u64 lowest, u64 highest, u64 *value);

#endif
