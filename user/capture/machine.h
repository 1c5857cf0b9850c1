/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a capture says of the machine that recorded it. */
#ifndef PTDEV_CAPTURE_MACHINE_H
#define PTDEV_CAPTURE_MACHINE_H

#include "base/macros.h"

/* From the TSC to the time of records: the fields of perf_event_mmap_page. */
struct capture_clock {
	bool known;
	u16 shift;
	u32 mult;
	u64 zero;
};

/* Whatever is unknown is zero or empty. */
struct capture_machine {
	char hostname[65], release[65], arch[65];
	char cpu_name[65], cpu_vendor[13];
	u32 cpu_family, cpu_model, cpu_stepping;
	u32 cpu_count;			/* the highest possible CPU number, plus one */
	struct capture_clock clock;

	u32 pt_pmu_type;
	u32 tsc_ctc_numerator;		/* CPUID 0x15: EBX */
	u32 tsc_ctc_denominator;	/* CPUID 0x15: EAX */
	u32 nominal_ratio;		/* the highest non-turbo ratio */
};

/* Describes this machine from uname, CPUID and sysfs. The clock is left unknown. */
void capture_machine_read(struct capture_machine *machine);

/* Parses "FAMILY/MODEL[/STEPPING]", in decimal, as an Intel CPU. */
bool capture_machine_set_cpu(struct capture_machine *machine, const char *text);

static inline u64 capture_tsc_to_time(const struct capture_clock *clock, u64 tsc)
{
	return clock->zero + (u64)(((__uint128_t)tsc * clock->mult) >> clock->shift);
}

#endif
