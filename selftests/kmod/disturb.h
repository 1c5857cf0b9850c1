/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What else can happen to a machine while it records. Each call does it once, as the
 * random @state decides. It returns 1 if it came about, 0 if it lost a race and was
 * refused, or a negative errno.
 */
#ifndef PTDEV_SELFTESTS_DISTURB_H
#define PTDEV_SELFTESTS_DISTURB_H

#define TOOL_RECORDER	"stress-tool"

int cycle_a_cpu(unsigned int *state);
int suspend_and_resume(unsigned int *state);
int reload_module(unsigned int *state);
int kill_the_tool(unsigned int *state);
int trace_with_perf(unsigned int *state);
int remap_during_setup(unsigned int *state);

#endif
