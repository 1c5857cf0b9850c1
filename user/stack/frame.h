/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Functions, frames and threads as the views see them, through decode/decode.h. */
#ifndef PTDEV_STACK_FRAME_H
#define PTDEV_STACK_FRAME_H

#include "base/macros.h"

#define DECODE_MAX_DEPTH	(1U << 20)
/* A system call in a trace of user code. Where its name is known, it is "[syscall NAME]". */
#define DECODE_SYSCALL		"[syscall]"

/* One for each function of each file, whoever ran it. Lives until decode_close(). */
struct decode_function {
	const char *name;	/* demangled; "libc.so.6+0x2724a" or "0x401000" if it has none */
	const char *object;	/* a path, "[kernel]", a module's name, or "" */
	const char *syscall;	/* the NAME in "[syscall NAME]", or NULL */
	u64 address;		/* of its start, as the file was linked */
	u32 id;			/* counts from 0, and is the same in every run */
	bool kernel;
	bool named;		/* @name is a symbol's */
	bool inlined;		/* its code is part of its callers'; @address is one copy's */
};

/* An instruction, named so that it is the same in every process. */
struct decode_place {
	const struct decode_function *function;
	u64 address;		/* as the file was linked */
};

/* How a frame was entered. The functions that it calls are DECODE_FRAME_CALL again. */
enum decode_frame_kind {
	DECODE_FRAME_CALL,
	DECODE_FRAME_SYSCALL,
	DECODE_FRAME_PAGE_FAULT,
	DECODE_FRAME_EXCEPTION,
	DECODE_FRAME_INTERRUPT,	/* without a kernel trace, faults look like this too */
	DECODE_FRAME_SIGNAL,
	DECODE_FRAME_PROBE,	/* a uprobe or kprobe at work; its inside is not shown */
};

enum decode_frame_flags {
	/* Its entry is not in the trace: it began at or before @start_ns. */
	DECODE_INFERRED		= 1 << 0,
	/*
	 * The same call as an earlier frame. That was DECODE_SUSPENDED, unless it is an inlined
	 * function's, whose parts are explained in stack/inlined.h.
	 */
	DECODE_RESUMED		= 1 << 1,
	/*
	 * Entered by a jump. It is shown as a callee of the function that jumped, and ends
	 * with it.
	 */
	DECODE_TAIL_CALL	= 1 << 2,
	/* What ran in it was not traced, as in "[syscall]" in a trace of user code. */
	DECODE_UNTRACED		= 1 << 3,

	/* The others are known at DECODE_LEAVE. */

	/* Its end is not in the trace, or lies outside the selection. */
	DECODE_UNFINISHED	= 1 << 4,
	/* Left by an exception, a longjmp, an exec or an aborted transaction. */
	DECODE_UNWOUND		= 1 << 5,
	/* Left by a switch to another coroutine. */
	DECODE_SUSPENDED	= 1 << 6,
	/* Trace was lost while it ran. */
	DECODE_HAS_GAP		= 1 << 7,
	/* It was open at a switch that fits several coroutines, so its start is a guess. */
	DECODE_AMBIGUOUS	= 1 << 8,
	/* Only its callers were, so its own length is right. */
	DECODE_AMBIGUOUS_CALLERS = 1 << 9,
};

#define DECODE_ANY_AMBIGUITY	(DECODE_AMBIGUOUS | DECODE_AMBIGUOUS_CALLERS)

/* A frame with none of these is one whole call, whose duration can be compared. */
#define DECODE_PARTIAL	(DECODE_INFERRED | DECODE_RESUMED | DECODE_UNFINISHED | DECODE_SUSPENDED | \
			 DECODE_AMBIGUOUS)

/* A stack that threads switch to and from. Lives until its DECODE_COROUTINE_END. */
struct decode_coroutine {
	const char *name;	/* "goroutine" or "coroutine" */
	u32 id;			/* from 1. Another may get it once this one has ended */
	u64 timed_ns;		/* the start of a call in it that the module has timed, or 0 */
	/* Of the last time that it was parked. */
	u64 parked_ns, resumed_ns;	/* 0 if never */
	const char *reason;	/* such as "channel" or "sleep"; NULL if unknown */
	u16 flags;		/* DECODE_AMBIGUOUS; DECODE_HAS_GAP if it may have run unseen */
};

struct decode_frame {
	const struct decode_function *function;
	u64 call_site;		/* a decode_place address in the frame below, or 0 */
	u64 start_ns;
	u64 first_ns;		/* if DECODE_RESUMED, and not inlined: the start of its first part */
	const struct decode_coroutine *coroutine;	/* NULL on the thread's own stack */
	u64 start_instructions;	/* the thread's count at the entry */
	u16 kind;		/* enum decode_frame_kind */
	u16 flags;		/* enum decode_frame_flags */
	union {			/* the handler's own, from DECODE_ENTER to DECODE_LEAVE */
		void *data;
		u64 value;
	};
};

/* What a view needs of the calls that it takes as sums. Lengths need the paths too. */
enum decode_sum_kind {
	DECODE_SUM_PATHS	= 1 << 0,
	DECODE_SUM_TIMES	= 1 << 1,	/* the length of each call, in time */
	DECODE_SUM_WORKS	= 1 << 2,	/* or else in instructions */
};

#define DECODE_SUM_BITS	20

/* The calls by one path that have ended. All are DECODE_FRAME_CALL. */
struct decode_sum {
	const struct decode_function *const *function;
	u32 calls;
	u32 time, work;		/* with their callees; @work is in instructions */
	u32 parent : DECODE_SUM_BITS;
	u32 recursive : 1;	/* its function is further out on its path too */
	u32 tail_called : 1;
};

/*
 * Calls that the top frame made, as a tree. Item 0 stands for that frame and holds nothing. Paths
 * are in the order of their first call, and one may have several items.
 *
 * Calls that are still open at @end_ns are entered as frames, and not summed; but the calls that
 * they have made are. So an item may hold less than its children do.
 */
struct decode_sums {
	const struct decode_sum *items;
	const u64 *lengths;	/* of the calls that are not empty: length << DECODE_SUM_BITS | item */
	u32 count, length_count;
	u64 start_ns, end_ns;
	bool timeless;		/* the thread's clock was ahead, so all times count as 0 */
};

enum decode_wait_cause {
	DECODE_WAIT_UNKNOWN,	/* the capture does not say whether it slept or was runnable */
	DECODE_WAIT_PREEMPTED,	/* by the other task, if that is known */
	/* From here on it slept. */
	DECODE_WAIT_ASLEEP,	/* nothing woke it, or the capture does not say what */
	DECODE_WAIT_TASK,	/* until the other task woke it */
	DECODE_WAIT_TIMER,
	DECODE_WAIT_INTERRUPT,
};

/* One stay of a thread off the CPU. It can begin before the selection, or the trace. */
struct decode_wait {
	u64 start_ns;
	u64 woken_ns;		/* from then on it waited for a CPU; 0 if never, or unknown */
	enum decode_wait_cause cause;
	s32 syscall;		/* the number of the x86-64 system call that it was in, or -1 */
	s32 other_pid, other_tid;	/* -1 if unknown */
	char other_comm[17];	/* may be empty */
};

/* Lives until the next decode_run() or decode_close(). */
struct decode_thread {
	s32 pid, tid;		/* -1 if unknown; each CPU has an idle thread, with tid 0 */
	u32 id;			/* counts from 0, and is the same in every run */
	const char *comm;	/* its name now; the text lives until decode_close() */
	u64 instructions;	/* executed so far, selected or not */
	u64 selected_instructions, selected_samples;
	/* Entered and not yet left, outermost first. It moves between events. */
	struct decode_frame *stack;
	u32 depth;
	const struct decode_coroutine *coroutine;	/* that it runs now, or NULL */
	struct decode_wait wait;	/* its last; complete from DECODE_SWITCH_IN on */
	void *data;		/* the handler's own; NULL at first */
};

/* Whether @pattern, a name or a shell pattern, means @function. C++ needs no arguments. */
bool decode_function_matches(const struct decode_function *function, const char *pattern);
/* Whether they are one function, or its hot and cold parts. Both come from a decoder. */
bool decode_function_same(const struct decode_function *a, const struct decode_function *b);
/* Whether its debug information has functions that are inlined into it. That takes time to read. */
bool decode_function_has_inlines(const struct decode_function *function);
/* False if none of its addresses has a source line. */
bool decode_function_may_have_lines(const struct decode_function *function);
/* Whether it was given to decode_expand(). */
bool decode_function_is_expanded(const struct decode_function *function);

#endif
