/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A made-up kernel and a trace of it. Every function has the same body, of indirect branches, so a
 * test can steer the flow with TIP packets alone.
 */
#ifndef PTDEV_SELFTESTS_MADE_KERNEL_H
#define PTDEV_SELFTESTS_MADE_KERNEL_H

#include <linux/ptdev.h>

#include "base/writer.h"
#include "flow_scene.h"

#define FUNCTION_SIZE	64
#define START_TIME	1000

enum offset_in_body {
	DISPATCH = 0x00,
	CALL = 0x02,
	AFTER_CALL = 0x04,
	RET = 0x06,
	IRET = 0x07,
	STUFF = 0x09,
	AFTER_STUFF = 0x0f,
	VMRESUME = 0x11,
};

/* The probes of rig_describe_recorder(). */
enum { TRACE, RESUME, PAUSE, FREEZE };

struct rig {
	struct scene scene;
	struct encoder pt;
	u64 ip;			/* of a "jmp *%rax" that is to run next */
	struct writer story;
	char *text;
	s32 told_tid;
	bool show_probes;
	u64 signal_site;	/* the call site of the last signal handler */
};

void rig_begin(struct rig *rig);
void rig_free(struct rig *rig);
u64 rig_address(const char *name);
const char *rig_random_name(unsigned int *seed);
void rig_describe_recorder(struct rig *rig, enum ptdev_target target);

void rig_start(struct rig *rig, const char *name, unsigned int offset);
void rig_go(struct rig *rig, u64 ip);
/* Runs the present function's branch at @offset, which leads to @ip. */
void rig_branch(struct rig *rig, unsigned int offset, u64 ip);
void rig_call(struct rig *rig, const char *name);
void rig_return_to(struct rig *rig, const char *name);
/* These two return the interrupted address. */
u64 rig_interrupt(struct rig *rig, const char *entry);
u64 rig_fred_event(struct rig *rig, const char *dispatcher, const char *handler);
void rig_fred_return(struct rig *rig, u64 ip);
/* A kprobe by int3, whose instruction runs out of line. */
void rig_hit_probe(struct rig *rig);
void rig_untraced_trap(struct rig *rig, u64 at, u64 resume);

/*
 * Ends the trace and decodes it: "a(b())" for frames; '?' marks inferred, '^' tail calls and
 * '!' unwound ones; "<text>" is a trigger or a gap.
 */
const char *rig_story(struct rig *rig);
const char *rig_story_of_ring(struct rig *rig, s32 cpu, s32 tid);

#endif
