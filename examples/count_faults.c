// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Builds a recorder step by step, and counts this thread's page faults with it.
 *
 *	cc -o count_faults count_faults.c $(pkg-config --cflags --libs libptdev)
 */
#include <err.h>
#include <libptdev.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char memory[1 << 20];

int main(void)
{
	uint32_t thread = getpid();
	struct ptdev_recorder_options options = {
		.size = sizeof(options),
		.mode = PTDEV_MODE_COUNT,
		.target = PTDEV_TARGET_THREADS,
		.targets = &thread,
		.target_count = 1,
	};
	struct ptdev_probe_options faults = {
		.size = sizeof(faults),
		.label = "page faults",
		.action = PTDEV_ACTION_COUNT,
		.flags = PTDEV_PROBE_NO_KERNEL,
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS,
	};
	struct ptdev_recorder *recorder = ptdev_recorder_create(&options);
	const struct ptdev_record_probe *probe;
	struct ptdev_status *status;

	if (!recorder || ptdev_recorder_add_probes(recorder, &faults, 1) ||
	    ptdev_recorder_enable(recorder, 0))
		errx(1, "%s", ptdev_last_error());

	explicit_bzero(memory, sizeof(memory));

	status = ptdev_recorder_status(recorder);
	if (!status)
		errx(1, "%s", ptdev_last_error());
	probe = ptdev_status_record(status, PTDEV_RECORD_PROBE, 0);
	printf("%llu %s\n", probe->count, ptdev_span_text(probe, probe->label));
	ptdev_status_free(status);
	ptdev_recorder_close(recorder);
	return 0;
}
