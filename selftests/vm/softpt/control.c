// SPDX-License-Identifier: GPL-2.0-or-later
/* softpt: steers the software PT unit from inside the guest. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#include "base/macros.h"
#include "hypercall.h"

static const char usage[] =
	"usage: softpt log [--times] PATH   log what is traced to PATH.cpuN, in the shared folder\n"
	"       softpt log                  end the log\n"
	"       softpt overflow AFTER LOST  lose LOST instructions after AFTER more, on each CPU\n"
	"       softpt reset                end the log, and cancel overflows\n"
	"       softpt tsc-khz              measure the TSC's rate\n";

struct clock_pair {
	u64 tsc;
	u64 ns;
};

/* The closest of several pairs of readings, as any one may be preempted. */
static struct clock_pair read_clocks(void)
{
	struct clock_pair best = {};
	u64 narrowest = -1;

	for (int i = 0; i < 100; i++) {
		u64 before = __rdtsc(), width;
		struct timespec now;

		clock_gettime(CLOCK_MONOTONIC_RAW, &now);
		width = __rdtsc() - before;
		if (width < narrowest) {
			narrowest = width;
			best.tsc = before + width / 2;
			best.ns = now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
		}
	}
	return best;
}

static int print_tsc_khz(void)
{
	struct clock_pair start = read_clocks(), end;

	usleep(50000);
	end = read_clocks();
	printf("%.0f\n", (end.tsc - start.tsc) * 1e6 / (end.ns - start.ns));
	return 0;
}

static int call(enum softpt_call number, unsigned long first, unsigned long second)
{
	unsigned long error = softpt_call(number, first, second);

	if (error == SOFTPT_ABSENT)
		fputs("softpt: this machine has no software PT unit\n", stderr);
	else if (error == EXDEV)
		fputs("softpt: the log must be in the shared folder\n", stderr);
	else if (error)
		fprintf(stderr, "softpt: %s\n", strerror(error));
	return !!error;
}

static int start_log(const char *path, bool times)
{
	char *folder = path[0] == '/' ? NULL : get_current_dir_name();
	char absolute[4096] = "";

	snprintf(absolute, sizeof(absolute), "%s%s%s", folder ?: "", folder ? "/" : "", path);
	free(folder);
	return call(SOFTPT_LOG, (unsigned long)absolute, times);
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";

	if (argc == 2 && !strcmp(command, "tsc-khz"))
		return print_tsc_khz();
	if (argc == 2 && !strcmp(command, "reset"))
		return call(SOFTPT_LOG, 0, 0) || call(SOFTPT_OVERFLOW, 0, 0);
	if (argc == 2 && !strcmp(command, "log"))
		return call(SOFTPT_LOG, 0, 0);
	if (argc == 3 && !strcmp(command, "log"))
		return start_log(argv[2], false);
	if (argc == 4 && !strcmp(command, "log") && !strcmp(argv[2], "--times"))
		return start_log(argv[3], true);
	if (argc == 4 && !strcmp(command, "overflow"))
		return call(SOFTPT_OVERFLOW, strtoul(argv[2], NULL, 0), strtoul(argv[3], NULL, 0));
	fputs(usage, stderr);
	return 2;
}
