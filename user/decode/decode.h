/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A capture as one stream of events: calls with their stacks, instructions,
 * samples, context switches, gaps and triggers. Every view is built on it.
 *
 * The stream guarantees that:
 *  - Threads are merged by time, and time never runs backwards within a thread.
 *    A gap is the exception: it may be delivered once it has ended. Sums are
 *    merged by their start, and come together with the frames that they leave open.
 *  - Each moment of a thread lies in its trace, in a DECODE_WAIT or in a gap.
 *  - In each thread, DECODE_ENTER and DECODE_LEAVE nest, and every frame that is
 *    entered is left, whatever the program, the trace or the selection do.
 *  - Every run over the same capture gives the same events, for any number of
 *    decoding threads. The handler is always called from the caller's thread.
 *  - Memory does not grow with the length of the trace, but for an index of bounded
 *    size and for the samples that identify coroutines.
 *
 * Times are nanoseconds of the capture's clock. Names come from the traced
 * programs and can hold any byte but NUL: escape them on output.
 */
#ifndef PTDEV_DECODE_DECODE_H
#define PTDEV_DECODE_DECODE_H

#include "base/alloc.h"
#include "base/error.h"
#include "base/stretches.h"
#include "base/units.h"
#include "stack/frame.h"

struct capture;
struct decoder;
struct flow_costs;
struct images;
struct kept_values;
struct ptdev_record_probe;

struct decode_line {
	const char *function;	/* the inlined function, or the real one */
	const char *file;
	unsigned int line;
};

enum decode_event_type {
	DECODE_ENTER,		/* @frame, which is the top of the thread's stack */
	DECODE_LEAVE,		/* @frame, which is still the top */
	DECODE_BLOCK,		/* @block: instructions in a row, run in the top frame */
	DECODE_BRANCH,		/* @branch: one that was taken */
	DECODE_SAMPLE,		/* @sample */
	DECODE_SWITCH_OUT,	/* @preempted: the thread leaves its CPU, and keeps its stack */
	DECODE_SWITCH_IN,
	DECODE_WAIT,		/* it has been off the CPU since @wait_from_ns: see thread->wait */
	DECODE_GAP,		/* @gap */
	DECODE_TRIGGER,		/* @trigger */
	DECODE_PTWRITE,		/* @ptwrite */
	DECODE_STACK,		/* @sample: one of PTDEV_SOURCE_STACK, which measures nothing */
	DECODE_COROUTINE,	/* the thread starts or resumes @coroutine, whose frames follow */
	DECODE_COROUTINE_END,	/* no later frame continues one of @coroutine. It has no thread */
	DECODE_SUMS,		/* @sums: only for decode_request.take_sums */
	DECODE_SUMS_END,	/* the last of those calls returns. The open ones have been entered */
};

#define DECODE_WANT(type)	(1U << (type))
#define DECODE_WANT_FRAMES	(DECODE_WANT(DECODE_ENTER) | DECODE_WANT(DECODE_LEAVE))

struct decode_block {
	u64 ip;			/* of the first instruction */
	u32 count;
	const u8 *sizes;	/* of each instruction */
	const u8 *bytes;	/* of all of them */
	u8 mode;		/* 16, 32 or 64 */
};

enum decode_branch_kind {
	DECODE_BRANCH_CONDITIONAL,
	DECODE_BRANCH_JUMP,
	DECODE_BRANCH_CALL,
	DECODE_BRANCH_RETURN,
	DECODE_BRANCH_SYSCALL,
	DECODE_BRANCH_FAR_RETURN,
	DECODE_BRANCH_INTERRUPT,
	DECODE_BRANCH_ABORT,
	DECODE_BRANCH_TRACE_BEGIN,
	DECODE_BRANCH_UNKNOWN,		/* from a sample's branch stack */
};

struct decode_branch {
	u64 from, to;		/* 0 for an end that lies outside the trace */
	enum decode_branch_kind kind;
};

/* An entry of a call chain, as it was recorded. */
struct decode_address {
	u64 ip;
	bool is_return;		/* so it lies just behind its place */
};

struct decode_sample {
	const char *event;	/* lives until decode_close() */
	u32 event_id;		/* its index in decode_info.events */
	u64 period;
	u64 duration_ns;	/* the time on a CPU that it stands for, or 0 if that is unknown */
	u64 ip;
	u64 address;		/* of the data, or 0 */
	/* Innermost first, and never empty. A caller's place lies within its call instruction. */
	const struct decode_place *chain;
	const struct decode_address *addresses;
	u32 chain_length;
	bool cut_short;		/* the chain is known to lack its outer frames */
	u32 moment;		/* of DECODE_STACK: an enum ptdev_stack_moment */
	const char *fields;	/* a tracepoint's, as text, or NULL */
	const struct decode_branch *branches;	/* the CPU's branch stack, newest first */
	u32 branch_count;
};

enum decode_gap_cause {
	DECODE_GAP_OVERFLOW,	/* the CPU made packets faster than it could store them */
	DECODE_GAP_LOST_TRACE,	/* a ring was full */
	DECODE_GAP_LOST_RECORDS,
	DECODE_GAP_NO_CODE,
	DECODE_GAP_BAD_TRACE,
	DECODE_GAP_OFFLINE,
	DECODE_GAP_THROTTLED,
	DECODE_GAP_PAUSED,	/* on purpose, for a snapshot */
	/* What the thread did is not in any ring. It has no frames during such a gap. */
	DECODE_GAP_OVERWRITTEN,
	DECODE_GAP_NO_THREAD,	/* trace whose switch records were overwritten */
	DECODE_GAP_CAUSES
};

/* It begins at the event's time. */
struct decode_gap {
	enum decode_gap_cause cause;
	u64 end_ns;		/* equal to its start if unknown */
	u64 ip;			/* where the trace broke off, or 0 */
	u64 lost;		/* records, if that is known */
	const char *text;	/* what happened, in a few words */
};

enum decode_action {
	DECODE_FREEZE,
	DECODE_PAUSE,
	DECODE_RESUME,
};

struct decode_trigger {
	enum decode_action action;
	const char *text;	/* as the user wrote it: "slow:handle>250ms" */
	u64 time_ns;
	u64 duration_ns;	/* of the timed call or span, up to @time_ns; or 0 */
	u64 ip;
	s32 pid, tid, cpu;	/* for a deadline, the thread that began the call */
	s32 begin_pid, begin_tid;	/* where a span or a goroutine's call began */
	u32 signal;		/* of a crash or a signal trigger; or 0 */
	bool span;		/* it timed no call, but the way between two points */
	bool open;		/* a deadline: the call or span had not ended */
	bool goroutine;		/* the call is Go's, so it may have left its thread */
	bool rearmed;		/* the recorder was enabled again after this freeze */
	bool overwritten;	/* in decode_info only: its ring's trace begins later */
	const struct kept_values *values;	/* or NULL */
	const struct ptdev_record_probe *probe;	/* with the durations of all its calls; or NULL */

	/* The probed function, for decode_trigger_function(). @function_ip is 0 if none. */
	u64 function_ip;
	s32 function_pid;
	const char *symbol;	/* what it was called when it was probed, or NULL */
};

/* Valid during the handler's call only, with all that it points to unless noted. */
struct decode_event {
	enum decode_event_type type;
	s32 cpu;		/* -1 if unknown */
	u64 time_ns;
	struct decode_thread *thread;	/* NULL for an event of no thread */
	union {
		struct decode_frame *frame;
		const struct decode_block *block;
		const struct decode_branch *branch;
		const struct decode_sample *sample;
		const struct decode_gap *gap;
		const struct decode_trigger *trigger;
		const struct decode_coroutine *coroutine;
		const struct decode_sums *sums;
		bool preempted;
		u64 wait_from_ns;
		struct {
			u64 value, ip;
		} ptwrite;
	};
};

/* The period that one ring of PT covers. */
struct decode_ring {
	s32 cpu, tid;		/* one of them is -1 */
	u64 bytes;
	u64 start_ns, end_ns;
	bool wrapped;		/* older trace was overwritten */
};

/* What is known of a capture before it is decoded. */
struct decode_info {
	const char *path;
	bool raw;		/* bare PT: no threads, no CPUs */
	bool has_trace;		/* PT */
	bool has_samples;
	bool has_time;		/* if not, all times are 0: count instructions instead */
	bool fine_time;		/* the trace has MTC or CYC packets, not just TSC */
	bool counts_ticks;	/* times are TSC ticks: a raw trace does not say how long one is */
	bool traces_user, traces_kernel;
	u64 trace_bytes;
	u64 start_ns, end_ns;	/* of its records */
	ARRAY_OF(struct decode_ring) rings;	/* without their ends: see decode_totals */
	ARRAY_OF(const char *) events;			/* the names of its probes */
	ARRAY_OF(struct decode_trigger) triggers;	/* those that froze it, by time */
	/* The freeze triggers that were set, as the user wrote them, whether they fired or not. */
	ARRAY_OF(const char *) armed;
	ARRAY_OF(struct decode_trigger) open_calls;	/* timed ones, at the end */
	bool has_wakeups;	/* waits say who ended them */
	bool has_wait_stacks;	/* see decode_wait_stack() */
	u64 complete_ns;	/* with those: from then on, no sample or wait was overwritten */
	char *warning;		/* that a trigger's moment is not in the trace, or NULL */
};

/* What the last run found within the selection, whichever events it asked for. */
struct decode_totals {
	u64 instructions;
	u64 calls;		/* call instructions */
	u64 samples;
	u64 cut_stacks;		/* of those, if the run has asked for their chains */
	u64 threads;		/* with an instruction or a sample */
	u64 errors;		/* gaps for missing code or bad trace */
	u64 overflows;
	u64 lost;		/* records, and parts of the trace, that found a ring full */
	u64 gaps[DECODE_GAP_CAUSES];
	u64 gap_ns;		/* without pauses and DECODE_GAP_OVERWRITTEN */
	u64 not_traced_ns;	/* in DECODE_GAP_OVERWRITTEN, summed over the threads */
	u64 not_traced_since_ns;	/* the start of the first such gap */
	u64 unknown_records;
	u64 too_deep;		/* calls beyond DECODE_MAX_DEPTH, which have no frame */
	u64 start_ns, end_ns;	/* of the first and the last event */
	ARRAY_OF(struct decode_ring) rings;
	ARRAY_OF(char *) warnings;	/* missing code, a cut file: each with its remedy */
};

/* An empty list, or a zero, selects everything. */
struct decode_selection {
	u64 from_ns, to_ns;
	struct id_list pids, tids, cpus;
	/* Names or shell patterns: calls of these, with all that happens in them. */
	ARRAY_OF(const char *) functions;
};

struct decode_options {
	const char *path;		/* "-" is standard input */
	bool raw;			/* bare PT packets, not a capture */
	const char *cpu_model;		/* FAMILY/MODEL[/STEPPING], or NULL */
	struct address_ranges ranges;	/* to which PT was confined; none if unknown */
	ARRAY_OF(const char *) images;	/* ELF[@BIAS] or FLAT@ADDRESS */
	/* Where to find code that the capture does not carry. Each may be NULL. */
	const char *symfs, *kallsyms, *vmlinux, *kcore;
	unsigned int jobs;		/* 0 for one on each CPU */
	bool libipt;			/* the reference: it also follows each call singly */
	bool show_probes;		/* show the inside of DECODE_FRAME_PROBE */
	bool inlined;			/* as decode_request.inlined, for every run */
	/* Called now and then during a run, and with @done == @total at its end. */
	void (*progress)(u64 done, u64 total);
};

/**
 * struct decode_request - what one run delivers, and to whom
 * @want: DECODE_WANT() of each type of event. Ask for no more than is needed:
 *	frames cost more than counts, and blocks and branches more than frames.
 * @prompt: begin to deliver soon, even in a long trace. The decoder reads ahead
 *	to find the callers that were entered before the trace or in a gap, and
 *	@prompt limits how far. A caller that it has not found is entered when
 *	the flow returns to it.
 * @inlined: inlined functions are frames too, and steps in a sample's chain.
 *	That costs as much as asking for blocks.
 * @only_expanded: with @inlined, only within the functions of decode_expand().
 * @no_chains: samples are only counted, so their chains are not valid.
 * @keep: another run will follow, so keep in the index what that can use.
 * @take_sums: is offered rows of ordinary calls in the place of their frames, which
 *	is many times as fast. If it returns false, the frames are delivered. May be NULL.
 * @sum_kinds: what it needs of them, as enum decode_sum_kind. With 0 they have no items.
 * @stretches: with @take_sums, or NULL. Sums are not offered there, and blocks and
 *	inlined functions may be left out elsewhere.
 * @blocks: or NULL. Blocks may be left out elsewhere.
 * @handle: returns 0 to go on. Anything else ends the run at once, and is what
 *	decode_run() returns, with its error untouched. May be NULL if @want is 0.
 * @context: for both
 */
struct decode_request {
	unsigned int want;
	bool prompt;
	bool inlined;
	bool only_expanded;
	bool no_chains;
	bool keep;
	bool (*take_sums)(const struct decode_event *event, void *context);
	unsigned int sum_kinds;
	const struct stretches *stretches, *blocks;
	int (*handle)(const struct decode_event *event, void *context);
	void *context;
};

/* @options, and what it points to, must outlive the decoder. */
struct decoder *decode_open(const struct decode_options *options, struct error *err);
void decode_close(struct decoder *decoder);

const struct decode_info *decode_info(const struct decoder *decoder);
struct capture *decode_capture(const struct decoder *decoder);
struct images *decode_images(const struct decoder *decoder);
/* The function that @trigger probed, or NULL. */
const struct decode_function *decode_trigger_function(struct decoder *decoder,
						      const struct decode_trigger *trigger);

/*
 * Holds for all later runs. The lists in @selection must outlive them. A ring that no run so
 * far has needed is not decoded, and so its gaps are not counted.
 */
void decode_select(struct decoder *decoder, const struct decode_selection *selection);
const struct decode_selection *decode_selection(const struct decoder *decoder);

/*
 * From the next run on, no call of a function that matches @pattern is part of a sum. With
 * @outermost, the inner calls of a recursion may be, and rarely others, as after a longjmp.
 */
void decode_watch(struct decoder *decoder, const char *pattern, bool outermost);

/*
 * Adds the functions of this name that earlier runs have met to those of
 * decode_request.only_expanded. Returns whether any is new.
 */
bool decode_expand(struct decoder *decoder, const char *name);
/* Whether the options or the selection have each run with frames follow all inlined functions. */
bool decode_needs_inlined(const struct decoder *decoder);

/* Goes through the whole capture. May be called any number of times. */
int decode_run(struct decoder *decoder, const struct decode_request *request, struct error *err);

const struct decode_totals *decode_totals(const struct decoder *decoder);
/* What all runs so far have decoded. */
const struct flow_costs *decode_costs(const struct decoder *decoder);
/* The threads of the last run, selected or not: NULL past the last @id. */
const struct decode_thread *decode_thread(const struct decoder *decoder, u32 id);

/*
 * The --buffer with which every ring would reach back to @time_ns, at the rate at which it was
 * filled. 0 if they do already.
 */
u64 decode_buffer_needed(const struct decoder *decoder, u64 time_ns);

/* After a run that delivered nothing: why, in one line. The caller frees it. */
char *decode_why_empty(const struct decoder *decoder);

/* Where @ip lies for the thread of @event, at its time. Cached, and only for handlers. */
struct decode_place decode_locate(struct decoder *decoder, const struct decode_event *event,
				  u64 ip);

/*
 * The stack in which @thread has had its last wait, and that of the thread that woke it; NULL if
 * it was not taken. Only for handlers of DECODE_WAIT. The result holds until the next call.
 */
const struct decode_sample *decode_wait_stack(struct decoder *decoder,
					      const struct decode_thread *thread);
const struct decode_sample *decode_waker_stack(struct decoder *decoder,
					       const struct decode_thread *thread);
/* Whether the samples of that event have a @duration_ns. */
bool decode_event_measures_time(const struct decoder *decoder, u32 event_id);
/* Whether it leaves out user or kernel code. */
bool decode_event_is_one_sided(const struct decoder *decoder, u32 event_id);

/*
 * Fills in up to @max source lines of @place, and returns how many: 0 without
 * debug information. The first is in the innermost function that is inlined
 * there. The last is in @place's own function, whatever @max is. It is slow, so
 * sum by place first. The strings live until decode_close().
 */
size_t decode_lines(struct decoder *decoder, struct decode_place place,
		    struct decode_line *lines, size_t max);

const char *decode_frame_kind_name(enum decode_frame_kind kind);
/* What to try against such gaps, or NULL. */
const char *decode_gap_remedy(enum decode_gap_cause cause);
/* Likewise against DECODE_AMBIGUOUS. */
const char *decode_ambiguity_remedy(const struct decoder *decoder);
const char *decode_gap_cause_name(enum decode_gap_cause cause);
const char *decode_action_name(enum decode_action action);

#endif
