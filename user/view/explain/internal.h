/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The steps of explain(). Those marked with a star make a pass. Only the first pass decodes the
 * whole trace; the others read the decoder's index, and decode the stretches that they are about.
 *
 *   subject.c     decides which call or span is meant
 * * call_stats.c  times every call of the function, and picks the slow and the typical ones
 * * merge.c       merges those into one tree; span.c and sampled.c fill it in other cases
 *   causes.c      finds the causes in that tree
 * * detail.c      has the tree merged again, if those need inlined frames or source lines
 * * wakers.c      follows waits into other threads, with one pass for each link of a chain
 *   describe.c    puts each finding into words, and headline.c the whole
 */
#ifndef PTDEV_VIEW_EXPLAIN_INTERNAL_H
#define PTDEV_VIEW_EXPLAIN_INTERNAL_H

#include "view/explain/call_list.h"
#include "view/explain/detail.h"

/* An unusual call takes more than this multiple of the typical one. */
#define UNUSUAL_FACTOR	1.5
/* Fewer samples could be chance, and make no cause. */
#define CAUSE_SAMPLES	5
/* The least share of the extra time for one finding. */
#define FINDING_SHARE	0.05

/* What is to be explained. */
struct subject {
	const char *pattern;			/* of the function; NULL for @function */
	const struct decode_function *function;	/* the one that a probe was on, or NULL */
	u64 rank;
	/* The call or span as the module timed it, or NULL. It may point to @region. */
	const struct decode_trigger *timed;
	bool fired;				/* else @timed is open, or a region */
	const struct decode_trigger *ranked;	/* with @rank: the trigger's call, or NULL */
	struct decode_trigger region;
};

int subject_choose(struct subject *subject, struct explanation *explanation,
		   struct analysis *analysis, const struct explain_request *request,
		   struct error *err);
/* Whether a call hangs that makes the freeze by @trigger an old one. Else 0, or an error. */
int subject_hangs_after(const struct decode_trigger *trigger, const char *pattern,
			struct analysis *analysis, struct error *err);
/* Fills in what the module knows of @subject->timed. */
void subject_describe(const struct subject *subject, struct explanation *explanation,
		      struct analysis *analysis);

static inline struct period timed_period(const struct decode_trigger *timed)
{
	return (struct period){ timed->time_ns - min(timed->duration_ns, timed->time_ns),
				timed->time_ns };
}

/* Each CPU has an idle thread of its own. */
static inline bool is_timed_thread(const struct decode_trigger *timed, const struct track *track)
{
	return track->tid == timed->tid &&
	       (track->tid || timed->cpu < 0 || track->cpu == timed->cpu);
}

/* A coroutine may be in any thread. */
static inline s32 stretch_thread(const struct track *track)
{
	return track->host ? STRETCH_ANY_THREAD : track->tid;
}

struct call_stats {
	const struct subject *subject;
	const struct decode_function *foreign;	/* match this one, of another capture, by name */
	bool inlined;			/* the function is only ever inlined */
	ARRAY_OF(u8) matches;		/* by function_index(): 0 until it is known */
	struct matched_calls calls;
	u32 entered, total;		/* so far in this pass, and in the first */
	struct u64_map last_inlined;	/* (track, depth) -> the call that a later part resumes */
	const struct decode_function *function;		/* of the slow call */
	u64 ambiguous;			/* calls with that mark, which have no role */
	bool slow_is_ambiguous;		/* the timed call is one of those */
	bool slow_in_coroutine;
	u64 typical_count;
	u64 deviation;			/* median absolute deviation of the other calls */
};

/*
 * Picks the slow call. Clears @subject->timed if that is open, but nothing unusual. Sets it if
 * @subject->ranked has the rank.
 */
int call_stats_collect(struct call_stats *stats, struct subject *subject, struct analysis *analysis,
		       struct error *err);
/* For another capture, which has no slow call. */
int call_stats_collect_like(struct call_stats *stats, const struct decode_function *function,
			    struct analysis *analysis, struct error *err);
/* Picks the typical calls, and fills in the figures of the other calls. */
void call_stats_compare(struct call_stats *stats, struct explanation *explanation);
bool call_stats_matches(struct call_stats *stats, const struct decode_function *function);
/* To be called as each span of a pass begins. Returns the number of its call, or 0. */
u32 call_stats_enter(struct call_stats *stats, const struct track *track, const struct span *span);

struct summed_calls {
	const struct decode_function *function;	/* NULL if no path matches */
	bool namesakes;		/* other functions match too */
	u32 calls;
};

/* A pass may take such sums within another call. It must then add the calls to @stats->entered. */
struct summed_calls call_stats_in_sums(struct call_stats *stats, const struct decode_sums *sums);
/* What the call with this @number is to the comparison, even if the list has dropped it. */
enum role call_stats_role(const struct call_stats *stats, u32 number,
			  const struct decode_function *function);
void call_stats_free(struct call_stats *stats);

/* The calls of one function: in the capture, and in the one that it is compared against. */
struct compared_calls {
	struct call_stats own, against;
};

/* Picks the slow call and the typical ones, and says in @explanation which they are. */
int compared_calls_choose(struct compared_calls *calls, struct explanation *explanation,
			  struct subject *subject, struct analysis *analysis, struct analysis *against,
			  struct error *err);
/* Each of these three makes @paths, with the slow call and the typical one. */
int merge_calls(struct path_tree *paths, struct explanation *explanation,
		struct compared_calls *calls, const struct tree_detail *detail, struct error *err);
int merge_span(struct path_tree *paths, struct explanation *explanation,
	       const struct subject *subject, struct analysis *analysis, struct error *err);
int merge_samples(struct path_tree *paths, struct explanation *explanation,
		  const struct subject *subject, struct analysis *analysis, u64 *deviation,
		  struct error *err);

/* Fills in the findings, and settles the verdict. Only those in plain code have their words. */
void find_causes(struct explanation *explanation, const struct path_tree *paths,
		 struct tree_detail *detail);
int follow_waits(struct explanation *explanation, struct analysis *analysis, struct error *err);
void other_thread_free(struct other_thread *thread);
void finding_free(struct call_finding *finding);

/* How a finding in plain code differs from the typical call. */
struct code_change {
	enum {
		CHANGE_UNKNOWN,		/* there is no typical call */
		CHANGE_CALLS,
		CHANGE_WORK,
		CHANGE_SPEED,
		CHANGE_SAMPLED,		/* samples show only that it ran */
	} kind;
	bool with_callees;
	u64 work, typical_work;
};

/* These set the name and the summary of @finding. */
void describe_code(struct call_finding *finding, const struct explanation *explanation,
		   const struct code_change *change);
void describe_entry(struct call_finding *finding, const struct explanation *explanation);

/* The innermost step of the program's own, that has a name, at or before @step; or NULL. */
const struct path_step *path_own_step(const struct call_path *path, const struct path_step *step);
/* The step whose code made the system call, or was interrupted; or NULL. */
const struct path_step *path_caller(const struct call_path *path);
/* The innermost step at which a system call, fault, interrupt or wait begins; or NULL. */
const struct path_step *path_entry(const struct call_path *path);
/* The step that the kernel's innermost dispatcher of interrupts called, or NULL. */
const struct path_step *path_handler(const struct call_path *path);
/* Whether it is the kernel's function for one system call, such as __x64_sys_read. */
bool step_is_syscall(const struct path_step *step);

static inline u64 extra_of(const struct explanation *explanation)
{
	return explanation->slow.length - explanation->typical.length;
}

static inline u64 untraced_in(const struct call_parts *call)
{
	return call->parts[PART_GAPS] + call->parts[PART_NOT_TRACED];
}

/* Whether enough of the slow call is missing to be worth a word. */
static inline bool lacks_trace(const struct explanation *explanation)
{
	return !explanation->sampled && untraced_in(&explanation->slow) &&
	       untraced_in(&explanation->slow) >= FINDING_SHARE * explanation->slow.length;
}

static inline struct short_text length_text(const struct explanation *explanation, u64 length)
{
	return strcmp(explanation->unit, "ns") ? text_count(length) : text_duration(length);
}

#endif
