// SPDX-License-Identifier: GPL-2.0-or-later
/* A recorder of the calling process, with the best source that the machine has. */
#include <unistd.h>

#include "lib/internal.h"

#define PT_DIRECTORY		PMU_DIRECTORY "/intel_pt"

/* Bits of the IA32_RTIT_CTL register, which perf's config mirrors. */
#define PT_EXPLICIT		(1 << 0)
#define PT_CYC			(1 << 1)
#define PT_MTC			(1 << 9)
#define PT_TSC			(1 << 10)
#define PT_BRANCH		(1 << 13)
#define PT_MTC_PERIOD_SHIFT	14

#define MTC_PERIOD		3
#define CLOCK_PERIOD_NS		1000000

static void choose_trace(struct ptdev_probe_options *probe)
{
	probe->label = "intel_pt//";
	probe->source = PTDEV_SOURCE_TRACE;
	probe->config = PT_EXPLICIT | PT_BRANCH | PT_TSC;
	if (ptdev_lib_read_number(PT_DIRECTORY "/caps/psb_cyc", 16, 0))
		probe->config |= PT_CYC;
	if (ptdev_lib_read_number(PT_DIRECTORY "/caps/mtc", 16, 0) &&
	    ptdev_lib_read_number(PT_DIRECTORY "/caps/mtc_periods", 16, 0) & 1 << MTC_PERIOD)
		probe->config |= PT_MTC | MTC_PERIOD << PT_MTC_PERIOD_SHIFT;
	if (probe->flags & PTDEV_PROBE_NO_KERNEL && !(probe->config & (PT_CYC | PT_MTC)))
		probe->flags |= PTDEV_PROBE_STAMP;
}

static void choose_clock(struct ptdev_probe_options *probe)
{
	probe->label = "cpu-clock";
	probe->type = PERF_TYPE_SOFTWARE;
	probe->config = PERF_COUNT_SW_CPU_CLOCK;
	probe->period = CLOCK_PERIOD_NS;
	probe->flags |= PTDEV_PROBE_CALLCHAIN;
}

struct ptdev_recorder *ptdev_record_self(const char *name, uint32_t flags)
{
	uint32_t self = getpid();
	struct ptdev_recorder_options options = {
		.size = sizeof(options),
		.name = name,
		.flags = flags | PTDEV_RECORDER_INHERIT,
		.target = PTDEV_TARGET_PROCESSES,
		.targets = &self,
		.target_count = 1,
	};
	struct ptdev_probe_options probe = {
		.size = sizeof(probe),
		.flags = flags & PTDEV_RECORDER_KERNEL ? 0 : PTDEV_PROBE_NO_KERNEL,
	};
	struct ptdev_recorder *recorder;

	if (!access(PT_DIRECTORY, F_OK)) {
		options.flags |= PTDEV_RECORDER_TRACE;
		choose_trace(&probe);
	} else {
		choose_clock(&probe);
	}
	recorder = ptdev_recorder_create(&options);
	if (recorder && (ptdev_recorder_add_probes(recorder, &probe, 1) ||
			 ptdev_recorder_enable(recorder, 0))) {
		ptdev_recorder_close(recorder);
		return NULL;
	}
	return recorder;
}
