// SPDX-License-Identifier: GPL-2.0-or-later
#include "ctl/recorder.h"

static int run_set_filter(int argc, char **argv)
{
	struct ptdev_recorder *recorder;
	const char *name = NULL;
	struct error err;
	int ret;

	recorder_options(argc, argv, &name, NULL, NULL);

	recorder = recorder_open(name);
	if (!recorder)
		return EXIT_FAILED;
	ret = recorder_replace_filters(recorder, argv + optind, argc - optind, &err);
	ptdev_recorder_close(recorder);
	return ret ? command_fail(&err) : EXIT_DONE;
}

const struct command set_filter_command = {
	.name = "set-filter",
	.summary = "replace a recorder's filters, also while it records",
	.usage = "[-n NAME] [FILTER...]",
	.help = {
		"With no FILTER it clears them. If one is refused, the old ones stay in force.\n",
		NAME_HELP,
		"Filters:\n"
		"  addr:SYMBOL@FILE    trace only that function; needs tasks as the target\n"
		"  addr:KERNEL_SYMBOL  trace only that kernel function\n"
		"  addr:START-END      trace only those addresses\n"
		"  stop:...            stop tracing on reaching such a range\n"
		"  pid:N, comm:NAME    only those tasks; CPU-wide PT applies them in decoding\n"
		"  expr:EXPRESSION     only tracepoint events whose fields match\n"
		"  bpf:OBJECT.o        only events for which that BPF program returns nonzero\n",
	},
	.example = "ptdev-ctl set-filter addr:do_sys_openat2\n"
		   "ptdev-ctl set-filter -n io 'expr:bytes > 65536' comm:postgres",
	.run = run_set_filter,
};
