// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The ways into the kernel and out of it: system calls, faults, interrupts,
 * signals, exec, probes and guests. Where the kernel is not traced, its part is one
 * DECODE_UNTRACED frame, and the address at which tracing resumes tells the rest.
 */
#include <Zydis/Zydis.h>

#include "stack/calls.h"
#include "stack/recover.h"
#include "stack/syscalls.h"

/* The kernel restarts a system call by stepping back over its instruction. */
#define SYSCALL_SIZE	2
#define INT3_OPCODE	0xcc
#define RETURN_OPCODE	0xc3
#define CALL_OPCODE	0xe8
#define CALL_SIZE	5
/* A FRED entry and the functions that dispatch its event. */
#define UNDECIDED_MAX	4

static bool is_trap(const struct frame *frame)
{
	return frame->kind && frame->kind != DECODE_FRAME_SIGNAL &&
	       !(frame->state & FRAME_RETPROBE);
}

/* False in the [uprobes] page: its slots are reused, so the captured copy proves nothing. */
static bool has_opcode(struct call_stack *stack, u64 ip, u8 opcode)
{
	u8 byte;

	return stack_locate(stack, ip).function->role != ROLE_PROBE_PAGE &&
	       images_read(stack->context->functions->images, stack->public.pid, ip, stack->time,
			   &byte, 1) && byte == opcode;
}

/* A program's own int3 is in its file; a uprobe's is not. */
static bool is_own_breakpoint(struct call_stack *stack, u64 ip)
{
	return !is_kernel_address(ip) && has_opcode(stack, ip, INT3_OPCODE);
}

/* Whether @ip is a return instruction that ends a timed call. */
static bool is_timed_return(struct call_stack *stack, u64 ip)
{
	size_t count = stack->frames.count;

	if (!stack->context->has_probes || is_kernel_address(ip))
		return false;
	for (size_t i = stack_level(stack, count - 1); i < count; i++) {
		struct code_site site = stack->frames.items[i].site;
		const struct u64_entry *probed = u64_map_find(stack->context->probed, site.bias +
							      site.function->public.address);

		if (probed && probed->value == PROBED_RETURNS)
			return has_opcode(stack, ip, RETURN_OPCODE);
	}
	return false;
}

static bool is_probe_trap(struct call_stack *stack, const struct flow_event *event,
			  bool may_be_step)
{
	bool stepping = stack->stepping;

	if (event->type != FLOW_INTERRUPT)
		return false;
	if (event->flags & FLOW_BREAKPOINT) {
		stack->stepping = false;
		return !is_own_breakpoint(stack, event->from);
	}
	/* Without the kernel's trace an int3 looks like any interrupt. */
	if (event->flags & FLOW_UNTRACED &&
	    (u64_map_find(stack->context->probed, event->from) ||
	     is_timed_return(stack, event->from))) {
		stack->stepping = false;
		return true;
	}
	if (!(event->flags & FLOW_UNTRACED) && !may_be_step)
		return false;
	stack->stepping = false;
	return stepping || stack_locate(stack, event->from).function->role == ROLE_PROBE_PAGE;
}

static struct code_site syscall_site(struct call_stack *stack, u64 ip)
{
	int nr = stack->context->is_lookahead ? -1 : syscall_number(stack, ip);

	return (struct code_site){ .function = functions_syscall(stack->context->functions, nr) };
}

void traps_enter(struct call_stack *stack, const struct flow_event *event)
{
	bool syscall = event->type == FLOW_SYSCALL;
	struct frame frame = {
		.return_to = event->from + event->size,
		.call_site = event->from - stack_top(stack)->site.bias,
		.kind = syscall ? DECODE_FRAME_SYSCALL : DECODE_FRAME_INTERRUPT,
	};

	/* A hypervisor handled it, and the flow continues at the next instruction. */
	if (event->to == frame.return_to && !(event->flags & FLOW_UNTRACED))
		return;
	if (event->flags & FLOW_UNTRACED) {
		frame.site = syscall ? syscall_site(stack, event->from) :
				       stack_placeholder(stack, PLACEHOLDER_INTERRUPT);
		frame.flags = DECODE_UNTRACED;
	} else {
		frame.site = stack_locate_call(stack, event->to);
		frame.kind = frame.site.function->entry_kind ?: frame.kind;
		if (!syscall && !is_kernel_address(event->to))
			frame.kind = DECODE_FRAME_SIGNAL;
		if (frame.site.function->role == ROLE_STUB)
			frame.state = FRAME_HIDDEN | FRAME_TRAMPOLINE;
		else if (frame.site.function->role == ROLE_FRED_ENTRY && !syscall)
			frame.state = FRAME_HIDDEN | FRAME_UNDECIDED;
	}

	if (is_probe_trap(stack, event, frame.site.function->role == ROLE_TRAP))
		calls_enter_probe(stack, &frame);
	else
		stack_push(stack, &frame);
}

/* Enters the frames of a FRED event again, now that @handler tells its kind. */
static void decide(struct call_stack *stack, size_t first, const struct stack_function *handler)
{
	size_t count = stack->frames.count - first;
	struct frame frames[UNDECIDED_MAX];
	struct flow_event event = {
		.type = FLOW_INTERRUPT,
		.from = stack->frames.items[first].return_to,
		.flags = handler->handles_int3 ? FLOW_BREAKPOINT : 0,
	};

	for (size_t i = 0; i < count; i++) {
		frames[i] = stack->frames.items[first + i];
		frames[i].state &= FRAME_NO_CALLER | FRAME_SIDE_ENTRY;
		stack->frames.items[first + i].resync = NULL;
	}
	stack_cut(stack, first, 0);
	frames[0].kind = handler->handled_kind ?: DECODE_FRAME_INTERRUPT;
	if (event.from && is_probe_trap(stack, &event, handler->handles_step))
		calls_enter_probe(stack, &frames[0]);
	else
		stack_push(stack, &frames[0]);
	for (size_t i = 1; i < count; i++)
		stack_push(stack, &frames[i]);
}

void traps_dispatch(struct call_stack *stack, struct frame *frame)
{
	const struct frame *frames = stack->frames.items;
	size_t count = stack->frames.count, first = count - 1;

	while (first && !frames[first].kind && frames[first - 1].state & FRAME_UNDECIDED &&
	       count - first < UNDECIDED_MAX)
		first--;
	if (frame->site.function->role == ROLE_FRED_DISPATCH && count - first < UNDECIDED_MAX)
		frame->state |= FRAME_HIDDEN | FRAME_UNDECIDED;
	else
		decide(stack, first, frame->site.function);
}

void traps_enter_guest(struct call_stack *stack, const struct flow_event *event)
{
	stack_push(stack, &(struct frame){
		.site = stack_placeholder(stack, PLACEHOLDER_GUEST),
		.call_site = event->from - stack_top(stack)->site.bias,
		.flags = DECODE_UNTRACED,
	});
}

/* Returns whether the function that entered the guest goes on, though not where it left off. */
static bool leave_guest(struct call_stack *stack, const struct flow_event *event)
{
	const struct frame *top = stack_top(stack);

	if (!top || top->site.function != stack_placeholder(stack, PLACEHOLDER_GUEST).function)
		return false;
	stack_cut(stack, stack->frames.count - 1, 0);
	return event->flags & FLOW_GUEST;
}

static bool is_exec(struct call_stack *stack, const struct frame *trap)
{
	const struct frame *top = stack_top(stack);

	if (trap->kind != DECODE_FRAME_SYSCALL)
		return false;
	return (stack->exec_time && stack->exec_time >= trap->start_ns) ||
	       (top && top->site.function->role == ROLE_EXEC);
}

/* Ends the signal handler whose sigreturn @trap was, and makes that the trap before the handler. */
static void finish_signal(struct call_stack *stack, struct frame *trap)
{
	size_t level = stack_level(stack, stack->frames.count - 1);
	const struct frame *handler = &stack->frames.items[level];

	if (!(handler->state & FRAME_RETURNED))
		return;
	trap->return_to = handler->return_to;
	if (handler->state & FRAME_AFTER_PROBE)
		trap->kind = DECODE_FRAME_PROBE;
	stack_cut(stack, level, 0);
}

/* After a single step, the kernel turns an address in the [uprobes] page into the program's. */
static u64 out_of_slot(struct call_stack *stack, u64 ip)
{
	if (!stack->stepped_ip || stack_locate(stack, ip).function->role != ROLE_PROBE_PAGE)
		return ip;
	return stack->stepped_ip + ip % UPROBE_SLOT_SIZE;
}

/* Whether the user instruction at @from runs on into @ip, or is a direct branch to it. */
static bool leads_to(struct call_stack *stack, u64 from, u64 ip)
{
	u8 bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
	ZydisDecodedInstruction insn;
	ZydisDecoder decoder;
	size_t size;

	/* The kernel steps no direct branch in the [uprobes] page. */
	if (stack_locate(stack, from).function->role == ROLE_PROBE_PAGE)
		return ip == out_of_slot(stack, from);
	size = images_read(stack->context->functions->images, stack->public.pid, from, stack->time,
			   bytes, sizeof(bytes));
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &insn)))
		return true;
	from += insn.length;
	if (insn.raw.imm[0].is_relative && ip == from + insn.raw.imm[0].value.s)
		return true;
	return ip == from && insn.meta.category != ZYDIS_CATEGORY_RET &&
	       insn.meta.category != ZYDIS_CATEGORY_UNCOND_BR;
}

static void enter_handler(struct call_stack *stack, const struct frame *trap, struct code_site site,
			  u64 ip)
{
	u64 return_to = out_of_slot(stack, trap->return_to);

	stack_push(stack, &(struct frame){
		.site = stack_locate_call(stack, ip),
		.return_to = return_to,
		.call_site = return_to - stack_top(stack)->site.bias,
		.state = trap->kind == DECODE_FRAME_PROBE ? FRAME_AFTER_PROBE : 0,
		.kind = site.function->role == ROLE_INJECTED ? DECODE_FRAME_CALL : DECODE_FRAME_SIGNAL,
	});
}

static bool continues(struct call_stack *stack, u64 expected, u64 ip)
{
	const struct frame *top = stack_top(stack);

	if (top->state & FRAME_RETPROBE)
		return ip == expected;
	return ip == expected || ip == expected - SYSCALL_SIZE;
}

/* The kernel has left @trap, which is off the stack, and the flow goes on at @ip. */
static void resume(struct call_stack *stack, struct frame *trap, u64 ip)
{
	const struct frame *top;
	struct code_site site;
	u64 expected;

	if (stack->frames.count && trap->kind == DECODE_FRAME_SYSCALL && ip != trap->return_to)
		finish_signal(stack, trap);
	expected = trap->return_to;
	top = stack_top(stack);
	if (top && continues(stack, expected, ip))
		return;
	/* The walker knows a uprobe by where it resumes, but not if the thread has left its CPU. */
	if (top && stack->context->has_probes && trap->kind == DECODE_FRAME_INTERRUPT &&
	    trap->flags & DECODE_UNTRACED && expected && !is_kernel_address(ip) &&
	    leads_to(stack, expected, ip))
		trap->kind = DECODE_FRAME_PROBE;

	site = stack_locate(stack, ip);
	if (!top || is_exec(stack, trap)) {
		stack->exec_time = 0;
		stack_clear(stack, DECODE_UNWOUND);
		recover_stack(stack, ip);
	} else if (site.function->role == ROLE_PROBE_PAGE) {
		stack->stepping = !(top->state & FRAME_RETPROBE);
		stack->stepped_ip = stack->stepping && !is_kernel_address(ip) ? expected : 0;
	} else if (top->state & FRAME_RETPROBE &&
		   (ip == top->return_to || !site_is_entry(site, ip))) {
		calls_return_to(stack, ip);
	} else if (trap->kind == DECODE_FRAME_PROBE && ip == top->return_to) {
		/* The probed instruction was a return. */
		calls_return_to(stack, ip);
	} else if (trap->kind == DECODE_FRAME_PROBE && !is_kernel_address(ip) &&
		   site_is_entry(site, ip) && !leads_to(stack, expected, ip)) {
		enter_handler(stack, trap, site, ip);
	} else if (trap->kind == DECODE_FRAME_PROBE && has_opcode(stack, expected, CALL_OPCODE)) {
		/* The probed instruction was a call, which the kernel emulated. */
		calls_follow(stack, &(struct flow_event){
			.type = FLOW_CALL, .from = expected, .size = CALL_SIZE, .to = ip,
		});
	} else if (trap->kind == DECODE_FRAME_PROBE || is_kernel_address(ip)) {
		/* The kernel emulated the instruction, or went to its fix-up code. */
		calls_jump(stack, ip, false);
	} else if (site_is_entry(site, ip) || (site.function->catch_all && expected)) {
		enter_handler(stack, trap, site, ip);
	} else if (!recover_landing(stack, site, ip)) {
		recover_stack(stack, ip);
	}
}

/* The frame that a return to user space (@outermost), or within the kernel, ends; or -1. */
static ssize_t find_trap(struct call_stack *stack, bool outermost)
{
	size_t floor = stack_search_floor(stack);
	ssize_t found = -1;

	for (size_t i = stack->frames.count; i-- > floor; ) {
		const struct frame *frame = &stack->frames.items[i];

		if (!is_trap(frame) && (frame->state & FRAME_USER_RETPROBE ||
					!frame->site.function->public.kernel))
			return found;
		if (is_trap(frame) || frame->state & FRAME_NO_CALLER) {
			found = i;
			if (!outermost)
				return found;
		}
	}
	return found;
}

static void leave_callerless_trap(struct call_stack *stack, size_t index, u64 ip)
{
	struct inferred_caller inferred = { .ip = ip, .kind = stack->frames.items[index].kind };

	if (!inferred.kind)
		inferred.kind = is_kernel_address(ip) ? DECODE_FRAME_INTERRUPT :
				DECODE_FRAME_SYSCALL;
	if (is_kernel_address(ip) || !site_is_entry(stack_locate(stack, ip), ip)) {
		recover_caller(stack, index, inferred);
		return;
	}
	/* A new program or a signal handler, which cannot have made this call. */
	stack_cut(stack, index, 0);
	recover_stack(stack, ip);
}

void traps_return(struct call_stack *stack, const struct flow_event *event)
{
	bool untraced = event->flags & FLOW_UNTRACED;
	bool to_user = event->to && !is_kernel_address(event->to);
	ssize_t index = is_kernel_address(event->from) ? find_trap(stack, to_user) : -1;
	struct frame trap = index >= 0 ? stack->frames.items[index] : (struct frame){};

	/* The kernel serialises the CPU with an iret to the next instruction. */
	if (event->to == event->from + event->size && event->to != trap.return_to)
		return;
	if (index < 0) {
		if (untraced)
			calls_lose(stack);
		else if (to_user && is_kernel_address(event->from))
			recover_stack(stack, event->to);
		else
			calls_jump(stack, event->to, true);
	} else if (untraced) {
		stack_cut(stack, index, 0);
	} else if (trap.state & FRAME_NO_CALLER) {
		leave_callerless_trap(stack, index, event->to);
	} else {
		stack_cut(stack, index, 0);
		resume(stack, &trap, event->to);
	}
}

void traps_finish_call(struct call_stack *stack, u64 function, u64 return_to)
{
	struct code_site site = stack_locate_call(stack, function);
	ssize_t trap = stack->lost ? -1 : find_trap(stack, true);
	struct frame *frames = stack->frames.items;
	size_t call;

	/* A probe at the place that the call returns to is hit after its end. */
	if (trap < 1 || frames[trap].return_to == return_to)
		return;
	call = stack_level(stack, trap - 1);
	while (call < trap && !same_function(frames[call].site, site))
		call++;
	/* The frames stay, as the trace may go on unseen. */
	for (size_t i = stack->frames.count; call < trap && i-- > call; )
		stack_hide(stack, i, i < trap ? 0 : DECODE_UNFINISHED);
}

/* Code outside the address filters has called or jumped into them. */
static void enter_from_outside(struct call_stack *stack, struct code_site site)
{
	struct frame frame = { .site = site, .kind = site.function->entry_kind };

	frame.state = FRAME_NO_CALLER;
	if (site_is_trampoline(site))
		frame.state |= FRAME_HIDDEN | FRAME_TRAMPOLINE;
	if (site.function->role == ROLE_FRED_ENTRY) {
		frame.kind = DECODE_FRAME_INTERRUPT;
		frame.state |= FRAME_HIDDEN | FRAME_UNDECIDED;
	}
	stack_push(stack, &frame);
}

void traps_enable(struct call_stack *stack, const struct flow_event *event)
{
	bool from_guest = leave_guest(stack, event);
	const struct frame *top = stack_top(stack);
	struct code_site site = stack_locate(stack, event->to);
	u64 ip = event->to;

	if (stack->lost) {
		recover_stack(stack, ip);
	} else if (from_guest) {
		return;
	} else if (top && top->flags & DECODE_UNTRACED && top->kind) {
		struct frame trap = *top;

		stack_cut(stack, stack->frames.count - 1, 0);
		resume(stack, &trap, ip);
	} else if (top && top->flags & DECODE_UNTRACED && top->return_to == ip) {
		calls_return_to(stack, ip);
	} else if (event->flags & FLOW_RESYNC || (stack->stopped && is_kernel_address(ip))) {
		recover_stack(stack, ip);
	} else if (site_is_entry(site, ip) || site.function->entry_kind ||
		   site.function->role == ROLE_STUB) {
		/* Unless it called out, the top frame has ended by running out of its range. */
		if (stack->stopped && !top->return_to)
			stack_cut(stack, stack_level(stack, stack->frames.count - 1),
				  DECODE_UNFINISHED);
		enter_from_outside(stack, site);
	} else if (recover_return(stack, ip) || recover_landing(stack, site, ip)) {
		return;
	} else if (site.function->catch_all && !stack->stopped) {
		enter_from_outside(stack, stack_locate_call(stack, ip));
	} else {
		recover_stack(stack, ip);
	}
	stack->stopped = false;
}
