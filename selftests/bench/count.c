// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Steers the instruction counter (counter/plugin.c) from the guest, in the shared folder.
 *
 *	count symbols				after each change of the kernel's modules
 *	count run FILE COMMAND...		while the command runs
 *	count ask FILE IN OUT LINE...		while each line is written to the FIFO IN,
 *						and answered on OUT
 *
 * FILE gets a line for each function: instructions, bytes moved, name and module.
 */
#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "counter/marker.h"

static void end_count(const char *path)
{
	put_marker(MARKER_END);
	if (rename(COUNTS_FILE, path))
		err(1, "the counter left no %s; is its plugin loaded?", COUNTS_FILE);
}

static void run(char **command)
{
	int status;
	pid_t pid;

	if (posix_spawnp(&pid, command[0], NULL, NULL, command, environ))
		errx(1, "cannot start %s", command[0]);
	if (waitpid(pid, &status, 0) < 0 || status)
		errx(1, "%s has failed", command[0]);
}

static void count_answers(const char *in_path, const char *out_path, char **lines)
{
	int in = open(in_path, O_WRONLY), out = open(out_path, O_RDONLY);
	char answer[64];

	if (in < 0 || out < 0)
		err(1, "cannot open %s and %s", in_path, out_path);
	put_marker(MARKER_BEGIN);
	for (; *lines; lines++)
		if (dprintf(in, "%s\n", *lines) < 0 || read(out, answer, sizeof(answer)) <= 0)
			errx(1, "no answer to '%s'", *lines);
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "symbols")) {
		run((char *[]){ "dd", "if=/proc/kallsyms", "of=" SYMBOLS_FILE, "ibs=4K", "obs=1M",
				"conv=fsync", "status=none", NULL });
		put_marker(MARKER_SYMBOLS);
	} else if (argc > 3 && !strcmp(argv[1], "run")) {
		put_marker(MARKER_BEGIN);
		run(argv + 3);
		end_count(argv[2]);
	} else if (argc > 5 && !strcmp(argv[1], "ask")) {
		count_answers(argv[3], argv[4], argv + 5);
		end_count(argv[2]);
	} else {
		errx(2, "usage: count symbols | run FILE COMMAND... | ask FILE IN OUT LINE...");
	}
	return 0;
}
