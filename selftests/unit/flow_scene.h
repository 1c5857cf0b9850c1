/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Captures made up for tests of the flow, and what the flow says of them. */
#ifndef PTDEV_SELFTESTS_FLOW_SCENE_H
#define PTDEV_SELFTESTS_FLOW_SCENE_H

#include "capture/writer.h"
#include "pt/flow.h"
#include "flow_encoder.h"
#include "image/images.h"

#define SCENE_KERNEL	0xffffffff81000000ULL

/* A nanosecond is a tick of the TSC, and a thread's ID is that of its process but for @pid. */
struct scene {
	/* For scene_begin(). */
	u64 config;			/* PT_CONFIG_*, beside TSC */
	bool kernel;			/* is traced */
	u32 cpu_model;			/* of family 6, or 0 */
	s32 pid;			/* of every thread in the next switches, or 0 */
	u64 reference;			/* the TSC at which the next chunk is read, or 0 */

	struct capture_writer *writer;
	int fd;
	char path[32];			/* by which @fd can be opened */
	u64 inodes;
	struct capture *capture;	/* after scene_finish() */
	struct images *images;
	struct flow_source *source;	/* of the last scene_flow() */
};

void scene_begin(struct scene *scene);
/* With @bytes NULL the file is missing. */
void scene_map(struct scene *scene, s32 pid, u64 time, u64 address, const char *name,
	       const void *bytes, size_t size);
/* Maps a shared object that is built from the assembly @source, with its text at 0x1000. */
void scene_map_source(struct scene *scene, s32 pid, u64 address, const char *source);
/* A copy that the module made. */
void scene_code(struct scene *scene, s32 pid, u64 time, u64 address, const void *bytes,
		size_t size);
/* Kernel code that the module found without a symbol. */
void scene_unnamed(struct scene *scene, u64 time, u64 address, const char *name,
		   const void *bytes, size_t size);
void scene_exec(struct scene *scene, s32 pid, u64 time);
/* @symbols are lines of kallsyms. */
void scene_kernel(struct scene *scene, const void *text, size_t size, const char *symbols);
void scene_poke(struct scene *scene, u64 time, u64 address, const void *old, const void *new,
		size_t size);
/* Both records of a switch, the second a little later. */
void scene_switch(struct scene *scene, s32 cpu, u64 time, s32 from, s32 to);
/* One of them, with PERF_RECORD_MISC_SWITCH_* in @misc. With @other -1 it is a task's own. */
void scene_switch_record(struct scene *scene, s32 cpu, u64 time, u16 misc, s32 tid, s32 other);
/* As the module writes for a task that becomes a member while it runs. */
void scene_made_up_switch(struct scene *scene, s32 cpu, u64 time, s32 tid);
/* One of the module's records. Fills in its header. */
void scene_own(struct scene *scene, u16 kind, u64 time, void *record, size_t size);
/* Says that older ones were overwritten. */
void scene_forget_switches(struct scene *scene, s32 cpu);
/* A chunk of a CPU's ring, or with @cpu -1 of thread @tid's. */
void scene_chunk(struct scene *scene, s32 cpu, s32 tid, u64 offset, const u8 *bytes, size_t size);
/* A whole ring. Frees @trace's bytes. */
void scene_ring(struct scene *scene, s32 cpu, s32 tid, struct encoder *trace);
void scene_finish(struct scene *scene);
void scene_free(struct scene *scene);

/* Close it before the next. */
struct flow *scene_flow(struct scene *scene, enum flow_detail detail, enum flow_engine engine,
			unsigned int jobs);

struct seen_event {
	struct flow_event event;	/* of any type but FLOW_RANGE */
	s32 tid;
	u64 instructions;		/* of the whole stream, up to here */
};

struct seen {
	ARRAY_OF(struct seen_event) events;
	ARRAY_OF(u64) addresses;
	u64 instructions, calls, errors;
	u64 fallbacks;			/* to libipt, in the first ring */
	bool ordered;			/* by time */
};

void scene_decode(struct scene *scene, struct seen *seen, enum flow_detail detail,
		  enum flow_engine engine, unsigned int jobs);
void seen_free(struct seen *seen);
/* Whether they have the same counts and events. It prints the first events that differ. */
bool seen_alike(const struct seen *a, const struct seen *b);

/*
 * The flow in words: the last four digits of each instruction's address, with
 * "[TID]" where the thread changes and a word for each event that is no branch.
 * If the engines tell it differently, it is both their stories. The text lasts
 * until the next call.
 */
const char *scene_story(struct scene *scene);
const char *scene_story_of(struct scene *scene, enum flow_engine engine);

#endif
