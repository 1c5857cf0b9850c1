/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Control flow from Intel PT: every ring of a capture, decoded on all cores,
 * split into threads and merged into one stream of batches.
 *
 * The stream is in time order over all rings, and time never runs backwards.
 * It is the same for any number of jobs. Trouble in the trace does not end it:
 * that comes as FLOW_ERROR, FLOW_OVERFLOW and FLOW_GAP events.
 *
 * A source holds what all flows of a capture share: the block graphs, the switch lists, the
 * workers and an index of the pieces that have been decoded.
 */
#ifndef PTDEV_PT_FLOW_H
#define PTDEV_PT_FLOW_H

#include "base/stretches.h"

struct capture;
struct flow;
struct flow_source;
struct images;

/* Each level adds events to those of the levels before it, and costs more. */
enum flow_detail {
	FLOW_DETAIL_COUNTS,	/* each batch's counts; threads, overflows, gaps and errors */
	FLOW_DETAIL_CALLS,	/* all that a call stack needs: see the event types */
	FLOW_DETAIL_BRANCHES,	/* every taken branch */
	FLOW_DETAIL_INSNS,	/* every instruction, in FLOW_RANGE events */
};

enum flow_engine {
	FLOW_ENGINE_WALKER,	/* the cached graph, with libipt as a fallback */
	FLOW_ENGINE_LIBIPT,	/* libipt alone: the reference */
};

/*
 * In a branch, @from is the branching instruction, @size its length (so a call
 * returns to @from + @size) and @to the next instruction that ran.
 */
enum flow_type {
	/* From FLOW_DETAIL_CALLS on. */
	FLOW_CALL,		/* near; not a call of the next instruction, which is a jump */
	FLOW_RETURN,		/* near */
	/*
	 * Taken jumps. At FLOW_DETAIL_CALLS, only those with FLOW_LEAVES_FUNCTION:
	 * tail calls, PLT stubs, thunks, cold parts, longjmp, landing pads.
	 */
	FLOW_JUMP,
	FLOW_SYSCALL,		/* syscall, sysenter, far call, vmcall */
	FLOW_FAR_RETURN,	/* sysret, sysexit, iret, far return, far jump, VM entry */
	/*
	 * An interrupt, a fault or an int instruction. The instruction at @from
	 * did not run, and @size is 0.
	 */
	FLOW_INTERRUPT,
	FLOW_TX_BEGIN,		/* a transaction began at @from */
	FLOW_TX_COMMIT,
	FLOW_TX_ABORT,		/* went from @from, which did not run, to @to */
	FLOW_PTWRITE,		/* the instruction at @from wrote @value, of @size bytes */
	/*
	 * The flow starts or goes on at @to: tracing was enabled, or, with
	 * FLOW_RESYNC, the decoder found its place (at the start of a ring, or
	 * after an overflow, gap or error). @from is 0.
	 */
	FLOW_ENABLE,
	/*
	 * Tracing stopped. The branch or interrupt that stopped it, if any, comes
	 * just before, with FLOW_UNTRACED. @from is where the traced code would go
	 * on after a call, system call or interrupt, else 0; @to as in that branch.
	 */
	FLOW_DISABLE,

	/* At FLOW_DETAIL_INSNS: @instructions instructions ran, the first at @from. See @code. */
	FLOW_RANGE,

	/*
	 * With flow_options.fold: stands for a row of events, of which @time is the first's and
	 * @instructions the sum. See flow_fold(). It is merged by that time, as one event.
	 */
	FLOW_FOLD,

	/* At every level. */
	/*
	 * The batch's thread leaves the CPU, or (SWITCH_IN) gets it. With the kernel
	 * traced, this is just after the branch into __switch_to, whose address is
	 * in @from; else @from is 0. Rings that follow one thread have them too, if
	 * the capture has switch records.
	 */
	FLOW_SWITCH_OUT,
	FLOW_SWITCH_IN,
	FLOW_OVERFLOW,		/* the CPU dropped packets from @time to @end_time */
	FLOW_GAP,		/* the ring lost its trace from @time to @end_time */
	/*
	 * The records that say which thread ran from @time to @end_time were overwritten. The
	 * batches of that time have no thread, and lack user code.
	 */
	FLOW_NO_THREAD,
	FLOW_ERROR,		/* at address @from (0 if unknown), for the reason in @error */
};

enum flow_flag {
	FLOW_CONDITIONAL	= BIT(0),
	FLOW_INDIRECT		= BIT(1),
	/* @to is outside the function of @from, or the jump is indirect and in no function. */
	FLOW_LEAVES_FUNCTION	= BIT(2),
	/* The branch leads out of what is traced; @to is 0 unless the trace tells it. */
	FLOW_UNTRACED		= BIT(3),
	FLOW_RESYNC		= BIT(4),
	/* An interrupt by an int3, as probes make; a guess if the kernel is not traced. */
	FLOW_BREAKPOINT		= BIT(5),
	FLOW_32BIT		= BIT(6),	/* a range of 32-bit code */
	FLOW_16BIT		= BIT(7),
	FLOW_PREEMPTED		= BIT(8),	/* switched out while it could have run on */
	/* A VM entry, which is an untraced FLOW_FAR_RETURN; or the FLOW_ENABLE of the exit. */
	FLOW_GUEST		= BIT(9),
};

enum flow_error {
	FLOW_ERROR_NO_CODE,	/* the capture has no code for the address */
	FLOW_ERROR_BAD_INSN,	/* the bytes there are no instruction */
	FLOW_ERROR_MISMATCH,	/* the trace does not fit the code */
	FLOW_ERROR_BAD_PACKET,	/* damaged trace, or a packet that we do not know */
	FLOW_ERROR_ENDLESS_LOOP, /* code that loops without ever making a packet */
	FLOW_ERROR_NO_SYNC,	/* trace without a PSB packet to start from */
	FLOW_ERROR_FILTER_EXIT,	/* this branch or a later one left an address filter's range */
};

/* The instructions of a FLOW_RANGE as they ran, patches included. */
struct flow_code {
	const u8 *sizes;	/* the length of each */
	const u8 *bytes;
};

struct flow_event {
	u64 time;		/* see enum flow_clock; also right for looking up @from and @to */
	u64 from;
	union {
		u64 to;
		u64 value;
		u64 end_time;
		u64 error;	/* enum flow_error */
		const struct flow_code *code;
	};
	/*
	 * How many ran since the event before in this batch, the branch included. At
	 * FLOW_DETAIL_INSNS only ranges count: a branch follows the range that it ends.
	 */
	u32 instructions;
	u8 type;		/* enum flow_type */
	u8 size;
	u16 flags;		/* enum flow_flag */
};

/* Consecutive events of one thread on one ring. It may have counts and no events. */
struct flow_batch {
	const struct flow_event *events;
	size_t count;
	u64 time;		/* at its start */
	u64 instructions;	/* all, with those after the last event */
	u64 calls;		/* near calls, as FLOW_CALL counts them */
	s32 pid, tid;		/* -1 if unknown, as in raw traces; 0 for each CPU's idle task */
	s32 cpu;		/* -1 if unknown */
	enum flow_detail detail;
	const u64 *folds, *sums;	/* what the folder wrote; @sums is NULL if none were made */
};

/* The start of what a folder writes for each FLOW_FOLD. */
struct flow_fold {
	u64 start_time, end_time;	/* of its first and last event */
	u32 first, count;		/* where those lie in flow_folding.events */
	u32 calls;
};

struct flow_words {
	u64 *items;
	size_t count, capacity;
};

/* Consecutive events of one thread, at FLOW_DETAIL_CALLS, that are to be folded. */
struct flow_folding {
	const struct flow_event *events;
	size_t first, end;
	u64 instructions;
	s32 pid, tid;
	unsigned int sum_kinds;
	struct flow_words *folds, *sums;	/* to append to */
};

/* Folds the events of a piece on the worker that has decoded it. */
struct flow_folder {
	/* The state of one worker. */
	void *(*start)(const struct flow_folder *folder);
	void (*stop)(void *state);
	/* Copies the events to @out, with a FLOW_FOLD for some rows. Returns how many it wrote. */
	size_t (*fold)(void *state, const struct flow_folding *folding, struct flow_event *out);
};

/* What a flow does with sums. At most one that reads them may be open. */
enum flow_sums {
	FLOW_SUMS_ONCE,		/* takes them out of the index */
	FLOW_SUMS_KEPT,		/* leaves them there for the next flow */
	FLOW_SUMS_FOR_LATER,	/* does not read them, but makes them for pieces that are new */
};

/* What the pointers lead to must outlive the flow. */
struct flow_options {
	enum flow_detail detail;
	const bool *rings;	/* which to decode, or NULL. The others tell only their end */

	/*
	 * Outside @stretches, which may be NULL, give FLOW_DETAIL_CALLS with FLOW_FOLD events. At
	 * FLOW_DETAIL_COUNTS the folds only go into the index.
	 */
	bool fold;
	const struct stretches *stretches;
	/* Bits for the folder, which makes sums between these times; 0 is no limit. */
	unsigned int sum_kinds;
	u64 sums_from, sums_to;
	enum flow_sums sums;
};

/* Bytes of trace that have been decoded at each detail, by all flows together. */
struct flow_costs {
	u64 walked[FLOW_DETAIL_INSNS + 1];
};

enum flow_clock {
	FLOW_CLOCK_NONE,	/* the trace has no time: every time is 0 */
	FLOW_CLOCK_TSC,		/* TSC ticks: nothing says how long one is */
	FLOW_CLOCK_NS,		/* nanoseconds, on the clock of the capture's records */
};

/* What one ring covers. All but its target and size are final when the stream has ended. */
struct flow_ring {
	s32 cpu, tid;		/* -1 for any */
	u64 bytes;
	u64 start_time, end_time;
	u64 instructions;
	u64 fallbacks;		/* segments that the walker left to libipt */
};

struct flow_start {
	u64 trace;		/* the ring's first timestamp, or 0 */
	u64 code;		/* when tracing is first on, or TIME_END; 0 before any timestamp */
};

/*
 * @capture and @images must outlive it. @jobs is how many threads decode, with the caller's, and
 * 0 is one on each CPU. All functions here must be called from one thread.
 */
struct flow_source *flow_source_new(struct capture *capture, struct images *images,
				    enum flow_engine engine, unsigned int jobs);
/* Its flows must be closed. */
void flow_source_free(struct flow_source *source);
/*
 * Sets the folder, which must outlive @source, and empties the index. Call it again when the
 * folder's rules change. No flow may be open.
 */
void flow_source_set_folder(struct flow_source *source, const struct flow_folder *folder);
/*
 * Sets @rings[i] if ring i may hold trace of a thread that is @wanted on any ring, or with
 * @whole_processes of its process. Where the switch records are gone, @wanted is asked about
 * STRETCH_ANY_THREAD.
 */
void flow_source_find_rings(const struct flow_source *source,
			    bool (*wanted)(s32 pid, s32 tid, s32 cpu, const void *context),
			    const void *context, bool whole_processes, bool *rings);
enum flow_clock flow_source_clock(const struct flow_source *source);
struct flow_start flow_source_start(const struct flow_source *source, size_t ring);
const struct flow_costs *flow_source_costs(const struct flow_source *source);

/* A capture without PT gives a flow with no rings. Several may be open at once. */
struct flow *flow_open(struct flow_source *source, const struct flow_options *options);
void flow_close(struct flow *flow);

/* Returns NULL at the end. The batch and all that it points to last until the next call. */
const struct flow_batch *flow_next(struct flow *flow);

static inline const struct flow_fold *flow_fold(const struct flow_batch *batch,
						const struct flow_event *event)
{
	return (const void *)(batch->folds + event->value);
}

/* Ends the last batch before its FLOW_FOLD @event. The events that it stands for come later. */
void flow_unfold(struct flow *flow, const struct flow_event *event);

const struct flow_ring *flow_rings(const struct flow *flow, size_t *count);
/* Bytes of trace decoded so far, for a progress display. */
u64 flow_progress(const struct flow *flow);
/* A few words, such as "no code at this address". */
const char *flow_error_text(enum flow_error error);

#endif
