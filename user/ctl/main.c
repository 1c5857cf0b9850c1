// SPDX-License-Identifier: GPL-2.0-or-later
/* Finds the command and runs it. */
#include <stdio.h>
#include <string.h>

#include "base/nearest.h"
#include "ctl/command.h"

static const struct command help_command;

/* In the order of the help. */
static const struct command *const commands[] = {
	&doctor_command,
	&record_command,
	&stat_command,
	&overhead_command,
	&start_command,
	&status_command,
	&list_command,
	&enable_command,
	&disable_command,
	&set_filter_command,
	&freeze_command,
	&wait_command,
	&snapshot_command,
	&stop_command,
	&service_command,
	&decode_command,
	&explain_command,
	&report_command,
	&diff_command,
	&export_command,
	&rescue_command,
	&help_command,
};

static void print_overview(FILE *out)
{
	fputs("ptdev-ctl records every branch (Intel PT) and any perf event in the kernel,\n"
	      "freezes the recording when something goes wrong, and explains it.\n\n"
	      "Usage: ptdev-ctl COMMAND [OPTIONS]\n"
	      "       ptdev-ctl --help | --version\n\nCommands:\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-12s%s\n", commands[i]->name, commands[i]->summary);
	fputs("\nExample:\n"
	      "  ptdev-ctl record -o ls.data -- ls\n"
	      "  ptdev-ctl decode ls.data\n\n"
	      "Exit status: 0 done, 1 failed, 2 wrong usage.\n"
	      "'ptdev-ctl help COMMAND' describes a command.\n", out);
}

/* Reports an unknown @name. */
static const struct command *find_command(const char *name)
{
	struct nearest nearest;
	const char *hint;

	nearest_init(&nearest, name);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(commands[i]->name, name))
			return commands[i];
		nearest_offer(&nearest, commands[i]->name);
	}
	hint = nearest_hint(&nearest);
	command_usage("unknown %s '%s'%s", *name == '-' ? "option" : "command", name, hint);
	return NULL;
}

static int run_help(int argc, char **argv)
{
	static const struct option none[] = { {} };
	const struct command *command;

	command_getopt(argc, argv, "", none);
	if (optind == argc) {
		print_overview(stdout);
		return EXIT_DONE;
	}
	if (optind + 1 < argc)
		return command_usage("name one command, not %d", argc - optind);
	command = find_command(argv[optind]);
	if (!command)
		return EXIT_USAGE;
	command_print_help(command);
	return EXIT_DONE;
}

static const struct command help_command = {
	.name = "help",
	.summary = "list the commands, or describe one",
	.usage = "[COMMAND]",
	.example = "ptdev-ctl help decode",
	.run = run_help,
};

static int run_version(int argc, char **argv)
{
	puts("ptdev-ctl " PTDEV_VERSION);
	return EXIT_DONE;
}

int main(int argc, char **argv)
{
	static const struct command version_command = { .name = "--version", .run = run_version };
	const struct command *command;

	if (argc < 2) {
		print_overview(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))
		command = &help_command;
	else if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V"))
		command = &version_command;
	else
		command = find_command(argv[1]);
	return command ? command_run(command, argc - 1, argv + 1) : EXIT_USAGE;
}
