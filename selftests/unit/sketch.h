/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Makes up captures, with records laid out as the module delivers them. Failures abort. */
#ifndef PTDEV_SELFTESTS_SKETCH_H
#define PTDEV_SELFTESTS_SKETCH_H

#include "capture/bytes.h"
#include "capture/own.h"
#include "capture/reader.h"
#include "capture/writer.h"

#define SKETCH_PT_TYPE		11
#define SKETCH_PT_ID		PTDEV_ID_PROBE
#define SKETCH_CLOCK_ID		(PTDEV_ID_PROBE + 1)

struct sketch {
	struct capture_writer *writer;
	const char *path;
	int fd;
	struct error err;
};

/* Has a PT event and a CPU clock. With @as_pipe: perf's pipe format, and tracing data. */
void sketch_begin(struct sketch *sketch, const char *path, bool as_pipe);
void sketch_finish(struct sketch *sketch);
/* Finishes the file and opens it. */
struct capture *sketch_open(struct sketch *sketch);

/* Writes @body, which begins with room for the header, with a trailer. Frees it. */
void sketch_record(struct sketch *sketch, u32 type, u16 misc, struct buffer *body, s32 tid,
		   u64 time);
/* One of the module's records. */
void sketch_own(struct sketch *sketch, u16 kind, u64 time, const void *record, size_t size);

void sketch_sample(struct sketch *sketch, s32 tid, u64 time, u64 ip);
void sketch_trace(struct sketch *sketch, u32 cpu, u64 offset, const void *bytes, size_t size);
void sketch_mmap(struct sketch *sketch, s32 pid, u64 time, u64 start, u64 length, u64 offset,
		 u64 inode, const char *path);
void sketch_comm(struct sketch *sketch, s32 pid, u64 time, const char *name, bool exec);
void sketch_fork(struct sketch *sketch, s32 parent, s32 pid, s32 tid, u64 time);
void sketch_poke(struct sketch *sketch, u64 time, u64 address, const char *old, const char *new);
void sketch_ksymbol(struct sketch *sketch, u64 time, u64 address, u32 length, const char *name,
		    bool goes);
/* A kernel module or other kernel code of four bytes. A module's are its name. */
void sketch_code(struct sketch *sketch, u64 time, u64 address, const char *text);
void sketch_module(struct sketch *sketch, u64 time, u64 address, u32 flags, const char *name);
void sketch_blob(struct sketch *sketch, struct capture_blob blob, const void *bytes);
/* Carries the file at @source as the one with @inode. */
void sketch_file(struct sketch *sketch, const char *source, u64 inode);

/* Appends to a jitdump file a function whose code is its name, from line @time of script.js. */
void sketch_jit_function(struct buffer *dump, u64 time, u64 address, const char *name);
/* Moves the function that was loaded at the time @index. */
void sketch_jit_move(struct buffer *dump, u64 time, u64 index, u64 address);

/* Runs these lines with "sh -e". Returns the first line of the output, or NULL if it failed. */
#define sketch_shell(...)	sketch_shell_lines((const char *const[]){ __VA_ARGS__, NULL })
const char *sketch_shell_lines(const char *const *lines);

void sketch_save(const char *path, const void *bytes, size_t size);
/* A step of a seeded xorshift generator. */
u64 sketch_random(u64 *state);
/* Whether a warning of @capture contains @text. */
bool sketch_warned(const struct capture *capture, const char *text);

#endif
