/* SPDX-License-Identifier: GPL-2.0-or-later */
/* From addresses to functions, and what each function means for a call stack. */
#ifndef PTDEV_STACK_FUNCTION_H
#define PTDEV_STACK_FUNCTION_H

#include "base/hash.h"
#include "image/images.h"
#include "image/inlines.h"
#include "stack/frame.h"

struct name_rule;
struct runtime;

enum function_role {
	ROLE_PLAIN,
	ROLE_STUB,		/* only jumps on: a PLT entry, an interrupt vector's stub */
	ROLE_THUNK,		/* a retpoline: it jumps by means of a call and a return */
	ROLE_RETURN_THUNK,
	ROLE_SETJMP,		/* its return address is where a longjmp lands */
	ROLE_LONGJMP,
	ROLE_THROW,		/* the unwinder, which ends by jumping to a landing pad */
	ROLE_CONTEXT,		/* switches to another stack: see runtime.leave */
	ROLE_RUNTIME,		/* see runtime.enter */
	ROLE_INJECTED,		/* a signal handler makes the interrupted code call it */
	ROLE_PROGRAM_START,	/* no coroutine exists yet when it is called */
	ROLE_EXEC,
	ROLE_TRAP,		/* the kernel's entry for int3 and single steps */
	ROLE_PROBE_HANDLER,	/* called from patched code, on behalf of a probe */
	ROLE_PROBE_PAGE,	/* displaced instructions, and the uprobe return trampoline */
	ROLE_PROBE_RETURN,	/* stands in for a return address that a kretprobe took */
	ROLE_LOCAL_CALLS,	/* calls and returns within itself, to clear the branch history */
	ROLE_FRED_ENTRY,	/* all kinds of events enter the kernel here */
	ROLE_FRED_DISPATCH,	/* on the way from there to the event's handler */
};

/* Frames that stand for code that is not shown. */
enum placeholder {
	PLACEHOLDER_SYSCALL,
	PLACEHOLDER_INTERRUPT,
	PLACEHOLDER_UNTRACED,
	PLACEHOLDER_PROBE,
	PLACEHOLDER_UNKNOWN,
	PLACEHOLDER_GUEST,
	PLACEHOLDERS
};

/* What was inlined into a function. */
struct function_inlines {
	const struct inline_tree *tree;
	u64 shift;		/* an address in @tree minus that in a decode_place */
	struct stack_function *functions[];	/* of each scope; see functions_inlined() */
};

struct stack_function {
	struct decode_function public;
	const char *base_name;	/* the same pointer for a function and its cold part */
	const struct code *code;	/* one place where it was mapped, or NULL */
	u64 code_bias;
	/* The stack_context.position from which it is known to be in a tail-call loop. */
	u64 loops_from;
	struct function_inlines *inlines;	/* see functions_inlines() */
	const struct inline_origin *origin;	/* if it is an inlined one */
	const struct runtime *runtime;		/* that has a @rule for it, or NULL */
	const struct name_rule *rule;
	u8 role;		/* enum function_role */
	u8 entry_kind;		/* enum decode_frame_kind, if the CPU enters the kernel here */
	u8 handled_kind;	/* the same, if a FRED entry dispatches to it */
	bool handles_int3, handles_step;
	bool cold;
	bool catch_all;		/* stands for all code of a file that has no symbol */
	bool selected;
	bool knows_inlines;
	bool expanded;		/* see functions_expand() */
};

/* An address, resolved. */
struct code_site {
	struct stack_function *function;
	u64 bias;		/* the address in memory minus that in the file */
};

struct site_cache_entry {
	u64 ip;
	struct lifetime lifetime;
	struct code_site site;
	s32 pid;
	bool called;
	bool has_symbol;	/* so @called makes no difference */
};

#define SITE_CACHE_BITS	14

struct functions {
	struct images *images;
	const char *const *patterns;	/* of the selected functions */
	size_t pattern_count;
	ARRAY_OF(struct stack_function *) all;
	struct u64_map by_symbol, by_address, by_origin;
	struct u64_map landing_pads;
	struct str_map by_object, names;
	struct str_map expanded;	/* a name -> how many of @all were compared with it */
	struct str_map exits;		/* of syscalls.c, to allocated values */
	ARRAY_OF(struct stack_function *) syscalls;	/* by number */
	struct stack_function *placeholders[PLACEHOLDERS];
	struct site_cache_entry cache[1 << SITE_CACHE_BITS];
};

/* The symbol at an address. */
struct symbol_site {
	const struct code *code;	/* or NULL */
	const struct symbol *symbol;	/* or NULL */
	u64 start;			/* of that, in memory */
	bool has_symbol;		/* it is the file's, and was not made up for a call */
};

/* These three use no struct functions, so any thread may call them. */
struct symbol_site function_find(struct images *images, s32 pid, u64 ip, u64 time, bool called,
				 struct lifetime *lifetime);
/* Sets the name of @function, and all that follows from it. */
void function_classify(struct stack_function *function, const struct symbol_site *found);
/* The text of stack_function.base_name, for the caller to free. */
char *function_base_name(const struct symbol *symbol);

struct functions *functions_new(struct images *images);
void functions_free(struct functions *functions);
void functions_select(struct functions *functions, const char *const *patterns, size_t count);
void functions_fill(struct functions *functions, struct site_cache_entry *entry, u64 time);
void functions_forget_loops(struct functions *functions);

/* Where an exception lands that is thrown in the call at @ip, which lies in @site; or 0. */
u64 functions_landing_pad(struct functions *functions, struct code_site site, u64 ip);

/* "[syscall NAME]", or just "[syscall]" if @nr has no name. */
struct stack_function *functions_syscall(struct functions *functions, int nr);

/* NULL if nothing was inlined into @function, or it has no debug information. */
struct function_inlines *functions_inlines(struct stack_function *function);
/* Marks the known real functions of this name. Returns whether any is new. */
bool functions_expand(struct functions *functions, const char *name);
/* The function that is inlined as @scope of the tree of @host. */
struct stack_function *functions_inlined(struct functions *functions,
					 const struct stack_function *host, u32 scope);
/*
 * Fills in up to @max source lines of @place, from the innermost function that is inlined there
 * out to its own, and returns how many. If there are more, the last is still its own.
 */
size_t functions_source(struct decode_place place, struct source_frame *frames, size_t max);

static inline bool is_kernel_address(u64 ip)
{
	return (s64)ip < 0;
}

/* With @called, code without a symbol becomes a function of its own that starts at @ip. */
static inline struct code_site functions_locate(struct functions *functions, s32 pid, u64 ip,
						u64 time, bool called)
{
	struct site_cache_entry *entry;

	if (is_kernel_address(ip))
		pid = -1;
	entry = &functions->cache[(ip + pid) * 0x9e3779b97f4a7c15ULL >> (64 - SITE_CACHE_BITS)];
	if (unlikely(entry->ip != ip || entry->pid != pid ||
		     (!entry->has_symbol && entry->called != called) ||
		     time < entry->lifetime.since || time >= entry->lifetime.until)) {
		*entry = (struct site_cache_entry){ .ip = ip, .pid = pid, .called = called };
		functions_fill(functions, entry, time);
	}
	return entry->site;
}

/* Whether @ip, which was resolved to @site, is its function's start or in its preamble. */
static inline bool site_is_start(struct code_site site, u64 ip)
{
	return ip - site.bias <= site.function->public.address;
}

/* Whether that is where calls of the function begin. */
static inline bool site_is_entry(struct code_site site, u64 ip)
{
	return site_is_start(site, ip) && !site.function->cold && !site.function->catch_all;
}

/* Whether @site is a stub or thunk, which only jumps on to another function. */
static inline bool site_is_trampoline(struct code_site site)
{
	return site.function->role == ROLE_STUB || site.function->role == ROLE_THUNK ||
	       site.function->role == ROLE_RETURN_THUNK;
}

static inline struct decode_place site_place(struct code_site site, u64 ip)
{
	const struct decode_function *function = &site.function->public;

	return (struct decode_place){ function, max(ip - site.bias, function->address) };
}

#endif
