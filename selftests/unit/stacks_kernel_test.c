// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Stacks and trimming in a made-up kernel. Every function has the same body, of
 * indirect branches, so a test can steer the flow with TIP packets alone.
 */
#include <linux/ptdev.h>
#include <stdio.h>

#include "base/writer.h"
#include "decode/decode.h"
#include "flow_scene.h"
#include "sketch.h"
#include "view/explain/explain.h"

#include <kselftest_harness.h>

#define FUNCTION_SIZE	64
#define START_TIME	1000

static const u8 body[] = {
	/* 00 */ 0xff, 0xe0,				/* jmp *%rax */
	/* 02 */ 0xff, 0xd0, 0xff, 0xe0,		/* call *%rax */
	/* 06 */ 0xc3,					/* ret */
	/* 07 */ 0x48, 0xcf,				/* iretq */
	/* 09 */ 0xe8, 1, 0, 0, 0, 0xcc, 0xff, 0xe0,	/* call 0f; int3; jmp *%rax */
	/* 11 */ 0x0f, 0x01, 0xc3,			/* vmresume */
};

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

static const char *const names[] = {
	"a", "b", "c", "d", "e", "begin", "end", "__switch_to", "asm_exc_int3",
	"asm_exc_page_fault", "asm_exc_nmi", "asm_common_interrupt", "irq_entries_start",
	"__x86_indirect_thunk_rax", "__x86_return_thunk", "arch_rethook_trampoline",
	"ftrace_regs_caller", "kprobe_insn_page", "__vmx_vcpu_run", "vmx_vmexit",
	"__pfx_f", "f", "__cfi_g", "g", "__bhi_args_1", "call_depth_return_thunk",
	"asm_fred_entrypoint_kernel", "fred_entry_from_kernel", "fred_hwexc", "fred_swexc",
	"exc_page_fault", "exc_invalid_op", "exc_int3", "fred_exc_nmi",
};

static u64 address_of(const char *name)
{
	size_t i = 0;

	while (strcmp(names[i], name))
		i++;
	return SCENE_KERNEL + i * FUNCTION_SIZE;
}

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

FIXTURE(kernel) {
	struct rig rig;
};

FIXTURE_SETUP(kernel)
{
	struct rig *rig = &self->rig;
	u8 text[ARRAY_SIZE(names) * FUNCTION_SIZE] = {};
	struct writer symbols;
	char *list;

	writer_init_memory(&symbols);
	writer_printf(&symbols, "%llx T _text\n", SCENE_KERNEL);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		memcpy(text + i * FUNCTION_SIZE, body, sizeof(body));
		writer_printf(&symbols, "%llx T %s\n", address_of(names[i]), names[i]);
	}
	writer_printf(&symbols, "%llx T _etext\n", SCENE_KERNEL + sizeof(text));
	list = writer_take(&symbols);

	rig->scene = (struct scene){ .kernel = true, .config = PT_CONFIG_NORETCOMP };
	scene_begin(&rig->scene);
	scene_kernel(&rig->scene, text, sizeof(text), list);
	free(list);
}

FIXTURE_TEARDOWN(kernel)
{
	struct rig *rig = &self->rig;

	scene_free(&rig->scene);
	free(rig->text);
}

static void start(struct rig *rig, const char *name, unsigned int offset)
{
	rig->ip = address_of(name) + offset;
	encode_header(&rig->pt, START_TIME, rig->ip);
}

static void go(struct rig *rig, u64 ip)
{
	encode_ip(&rig->pt, ppt_tip, ip);
	rig->ip = ip;
}

/* Runs the present function's branch at @offset, which leads to @ip. */
static void branch(struct rig *rig, unsigned int offset, u64 ip)
{
	go(rig, round_down(rig->ip, FUNCTION_SIZE) + offset);
	go(rig, ip);
}

static void call(struct rig *rig, const char *name)
{
	branch(rig, CALL, address_of(name));
}

static void return_to(struct rig *rig, const char *name)
{
	branch(rig, RET, address_of(name) + AFTER_CALL);
}

static void stuff_return_stack(struct rig *rig)
{
	go(rig, round_down(rig->ip, FUNCTION_SIZE) + STUFF);
	rig->ip += AFTER_STUFF - STUFF;
}

/* Returns the interrupted address. */
static u64 interrupt(struct rig *rig, const char *entry)
{
	u64 ip = rig->ip;

	encode_ip(&rig->pt, ppt_fup, ip);
	go(rig, address_of(entry));
	return ip;
}

/* "a(b())" for frames; '?' marks inferred, '^' tail calls, '!' unwound; "<text>" a trigger. */
static int tell(const struct decode_event *event, void *context)
{
	const struct decode_frame *frame = event->frame;
	struct rig *rig = context;

	if (event->thread && event->thread->tid != rig->told_tid) {
		if (rig->told_tid)
			writer_printf(&rig->story, " [%d]", event->thread->tid);
		rig->told_tid = event->thread->tid;
	}
	if (event->type == DECODE_ENTER && frame->kind == DECODE_FRAME_SIGNAL)
		rig->signal_site = frame->call_site;
	if (event->type == DECODE_ENTER)
		writer_printf(&rig->story, "%s%s%s(", frame->flags & DECODE_INFERRED ? "?" : "",
			      frame->flags & DECODE_TAIL_CALL ? "^" : "",
			      frame->kind ? decode_frame_kind_name(frame->kind) :
					    frame->function->name);
	else if (event->type == DECODE_LEAVE)
		writer_str(&rig->story, frame->flags & DECODE_UNWOUND ? "!)" : ")");
	else if (event->type == DECODE_TRIGGER)
		writer_printf(&rig->story, "<%s>", event->trigger->text);
	else
		writer_printf(&rig->story, "<%s>", event->gap->text);
	return 0;
}

static const char *story_of_ring(struct rig *rig, s32 cpu, s32 tid)
{
	const struct decode_request request = {
		.want = DECODE_WANT_FRAMES | DECODE_WANT(DECODE_TRIGGER) | DECODE_WANT(DECODE_GAP),
		.handle = tell,
		.context = rig,
	};
	char path[32];
	struct decode_options options = { .path = path, .show_probes = rig->show_probes };
	struct decoder *decoder;
	struct error err;

	encode_ip(&rig->pt, ppt_fup, rig->ip);
	encode_ip(&rig->pt, ppt_tip_pgd, 0);
	scene_ring(&rig->scene, cpu, tid, &rig->pt);
	scene_finish(&rig->scene);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", rig->scene.fd);

	writer_init_memory(&rig->story);
	decoder = decode_open(&options, &err);
	if (!decoder || decode_run(decoder, &request, &err))
		writer_str(&rig->story, err.text);
	else if (decode_info(decoder)->warning)
		writer_printf(&rig->story, "{%s}{%s}", decode_info(decoder)->warning,
			      rig->text = decode_why_empty(decoder));
	free(rig->text);
	decode_close(decoder);
	rig->text = writer_take(&rig->story);
	return rig->text;
}

static const char *story(struct rig *rig)
{
	return story_of_ring(rig, -1, 7);
}

TEST_F(kernel, nested_interrupts)
{
	struct rig *rig = &self->rig;
	u64 first, second, third;

	start(rig, "a", DISPATCH);
	call(rig, "b");
	first = interrupt(rig, "asm_exc_page_fault");
	call(rig, "c");
	second = interrupt(rig, "irq_entries_start");
	go(rig, address_of("asm_common_interrupt"));
	third = interrupt(rig, "asm_exc_nmi");
	call(rig, "d");
	return_to(rig, "asm_exc_nmi");
	branch(rig, IRET, third);
	branch(rig, IRET, second);
	return_to(rig, "asm_exc_page_fault");
	branch(rig, IRET, first);
	return_to(rig, "a");
	call(rig, "e");
	EXPECT_STREQ("a(b(page fault(c(interrupt(interrupt(d())))))e())", story(rig));
}

TEST_F(kernel, fault_that_is_fixed_up)
{
	struct rig *rig = &self->rig;

	start(rig, "a", DISPATCH);
	call(rig, "b");
	interrupt(rig, "asm_exc_page_fault");
	branch(rig, IRET, address_of("b") + AFTER_STUFF);
	return_to(rig, "a");
	call(rig, "c");
	EXPECT_STREQ("a(b(page fault())c())", story(rig));
}

TEST_F(kernel, retpolines_and_return_thunks)
{
	struct rig *rig = &self->rig;
	u64 ip;

	start(rig, "a", DISPATCH);
	call(rig, "__x86_indirect_thunk_rax");
	stuff_return_stack(rig);
	ip = interrupt(rig, "asm_common_interrupt");
	call(rig, "e");
	return_to(rig, "asm_common_interrupt");
	branch(rig, IRET, ip);
	go(rig, address_of("__x86_return_thunk"));
	branch(rig, RET, address_of("b"));

	go(rig, address_of("__x86_indirect_thunk_rax"));
	stuff_return_stack(rig);
	branch(rig, RET, address_of("c"));
	go(rig, address_of("__x86_return_thunk"));
	stuff_return_stack(rig);
	return_to(rig, "a");
	call(rig, "d");
	EXPECT_STREQ("a(interrupt(e())b(^c())d())", story(rig));
}

/* The guest's kernel is at the same addresses as the host's. */
TEST_F(kernel, guest_is_one_frame)
{
	struct rig *rig = &self->rig;

	start(rig, "a", DISPATCH);
	for (int i = 0; i < 2; i++) {
		call(rig, "__vmx_vcpu_run");
		go(rig, rig->ip + VMRESUME);
		encode_pip(&rig->pt, true);
		go(rig, address_of("c"));
		call(rig, "d");
		encode_ip(&rig->pt, ppt_fup, rig->ip);
		encode_pip(&rig->pt, false);
		go(rig, address_of("vmx_vmexit"));
		call(rig, "b");
		return_to(rig, "vmx_vmexit");
		return_to(rig, "a");
	}
	EXPECT_STREQ("a(__vmx_vcpu_run([guest]()b())__vmx_vcpu_run([guest]()b()))", story(rig));
}

#define UNNAMED	0xffffffffc0001000ULL

TEST_F(kernel, thunks_without_a_symbol)
{
	struct rig *rig = &self->rig;
	u8 page[4096];

	/* jmp *%rax; int3; jmp *%r11 */
	memcpy(memset(page, 0xcc, sizeof(page)) + 32, "\xff\xe0\xcc\x41\xff\xe3", 6);
	scene_unnamed(&rig->scene, 0, UNNAMED, PTDEV_NAME_ITS_THUNKS, page, sizeof(page));
	start(rig, "a", DISPATCH);
	branch(rig, CALL, UNNAMED + 32);
	go(rig, address_of("b"));
	go(rig, UNNAMED + 35);
	go(rig, address_of("c"));
	return_to(rig, "a");
	call(rig, "d");
	EXPECT_STREQ("a(b(^c())d())", story(rig));
}

/* The kernel's own code: five nested calls, each with a loop of five rounds. */
TEST_F(kernel, clearing_the_branch_history_is_one_call)
{
	static const u8 code[] = {
		0x55, 0x48, 0x89, 0xe5, 0xb9, 5, 0, 0, 0,
		[0x09] = 0xe8, 0x4d, 0, 0, 0,		/* call 5b */
		[0x0e] = 0xe9, 0x8e, 0, 0, 0,		/* jmp a1 */
		[0x5b] = 0xe8, 0x2e, 0, 0, 0, 0xc3,	/* call 8e; ret */
		[0x8e] = 0xb8, 5, 0, 0, 0, 0xeb, 1, 0x90,
		[0x96] = 0x83, 0xe8, 1, 0x75, 0xf8,	/* jne 93 */
		[0x9b] = 0x83, 0xe9, 1, 0x75, 0xbb,	/* jne 5b */
		[0xa0] = 0xc3,
		[0xa1] = 0x0f, 0xae, 0xe8, 0x5d, 0xc3,
	};
	struct rig *rig = &self->rig;

	scene_unnamed(&rig->scene, 0, UNNAMED, "clear_bhb_loop", code, sizeof(code));
	start(rig, "a", DISPATCH);
	branch(rig, CALL, UNNAMED);
	for (int outer = 5; outer--;) {
		for (int inner = 5; inner--;)
			encode_bit(&rig->pt, inner);
		encode_bit(&rig->pt, outer);
	}
	for (int i = 0; i < 5; i++)
		go(rig, UNNAMED + 0x60);
	go(rig, UNNAMED + 0x0e);
	go(rig, address_of("a") + AFTER_CALL);
	call(rig, "b");
	EXPECT_STREQ("a(clear_bhb_loop()b())", story(rig));
}

/* Call depth tracking enters ten bytes before a function, and runs on into it. */
TEST_F(kernel, padding_belongs_to_its_function)
{
	struct rig *rig = &self->rig;

	start(rig, "a", DISPATCH);
	branch(rig, CALL, address_of("f") - 10);
	rig->ip = address_of("f");
	call(rig, "b");
	go(rig, address_of("f") - 10);
	rig->ip = address_of("f");
	go(rig, address_of("call_depth_return_thunk"));
	stuff_return_stack(rig);
	return_to(rig, "f");
	return_to(rig, "a");
	call(rig, "c");
	EXPECT_STREQ("a(f(b(^f()))c())", story(rig));
}

/* The check of the type may call out, and jumps to the function. */
TEST_F(kernel, fineibt_preamble_belongs_to_its_function)
{
	struct rig *rig = &self->rig;

	start(rig, "a", DISPATCH);
	call(rig, "__cfi_g");
	call(rig, "__bhi_args_1");
	return_to(rig, "__cfi_g");
	go(rig, address_of("g"));
	call(rig, "b");
	return_to(rig, "g");
	return_to(rig, "a");
	EXPECT_STREQ("a(g(b()))", story(rig));
}

/* Nothing tells of the first one's end. */
TEST_F(kernel, filter_in_the_place_of_another)
{
	static const u8 returns[32] = { 0xc3 }, jumps[32] = { 0xff, 0xe0 };
	struct rig *rig = &self->rig;

	scene_unnamed(&rig->scene, 0, UNNAMED, PTDEV_NAME_UNNAMED_BPF, returns, sizeof(returns));
	scene_unnamed(&rig->scene, 2 * START_TIME, UNNAMED, PTDEV_NAME_UNNAMED_BPF, jumps,
		      sizeof(jumps));
	start(rig, "a", DISPATCH);
	branch(rig, CALL, UNNAMED);
	go(rig, address_of("a") + AFTER_CALL);
	encode_header(&rig->pt, START_TIME + 1, rig->ip);
	encode_header(&rig->pt, 3 * START_TIME, rig->ip);
	branch(rig, CALL, UNNAMED);
	go(rig, address_of("b"));
	EXPECT_STREQ("a(bpf_prog_unnamed()bpf_prog_unnamed(^b()))", story(rig));
}

TEST_F(kernel, switch_with_a_stuffed_return_stack)
{
	struct rig *rig = &self->rig;

	start(rig, "a", DISPATCH);
	call(rig, "b");
	for (int i = 0; i < 32; i++)
		stuff_return_stack(rig);
	go(rig, address_of("__switch_to"));
	scene_switch(&rig->scene, 0, START_TIME + 100, 7, 8);

	return_to(rig, "c");
	return_to(rig, "d");
	call(rig, "__switch_to");
	scene_switch(&rig->scene, 0, START_TIME + 200, 8, 7);

	return_to(rig, "a");
	call(rig, "e");
	EXPECT_STREQ("a(b(^__switch_to( [8]?d(?c(__switch_to())__switch_to( [7]))e()) [8]))",
		     story_of_ring(rig, 0, -1));
}

TEST_F(kernel, start_inside_an_interrupt)
{
	struct rig *rig = &self->rig;

	start(rig, "c", AFTER_CALL);
	return_to(rig, "asm_common_interrupt");
	branch(rig, IRET, address_of("b") + AFTER_STUFF);
	return_to(rig, "a");
	call(rig, "d");
	EXPECT_STREQ("?a(?b(?interrupt(?c()))d())", story(rig));
}

/* A kprobe by int3, whose instruction runs out of line. */
static void hit_probe(struct rig *rig)
{
	u64 ip = interrupt(rig, "asm_exc_int3");

	call(rig, "e");
	return_to(rig, "asm_exc_int3");
	branch(rig, IRET, address_of("kprobe_insn_page"));
	go(rig, ip + AFTER_STUFF);
}

static void run_probed_calls(struct rig *rig)
{
	start(rig, "a", DISPATCH);
	call(rig, "b");
	hit_probe(rig);
	call(rig, "c");
	call(rig, "ftrace_regs_caller");
	return_to(rig, "c");
	return_to(rig, "b");
	branch(rig, RET, address_of("arch_rethook_trampoline"));
	call(rig, "e");
	return_to(rig, "arch_rethook_trampoline");
	return_to(rig, "a");
	call(rig, "d");
}

/* Returns the interrupted address. */
static u64 fred_event(struct rig *rig, const char *dispatcher, const char *handler)
{
	u64 ip = interrupt(rig, "asm_fred_entrypoint_kernel");

	call(rig, "fred_entry_from_kernel");
	if (dispatcher)
		go(rig, address_of(dispatcher));
	go(rig, address_of(handler));
	return ip;
}

static void fred_return(struct rig *rig, u64 ip)
{
	return_to(rig, "asm_fred_entrypoint_kernel");
	branch(rig, IRET, ip);
}

TEST_F(kernel, fred_events_take_their_kind_from_the_handler)
{
	struct rig *rig = &self->rig;
	u64 ip;

	start(rig, "a", DISPATCH);
	ip = fred_event(rig, "fred_hwexc", "exc_page_fault");
	fred_return(rig, fred_event(rig, NULL, "e"));
	fred_return(rig, ip);
	fred_return(rig, fred_event(rig, NULL, "exc_invalid_op"));
	call(rig, "b");
	EXPECT_STREQ("a(page fault(fred_entry_from_kernel(^fred_hwexc(^exc_page_fault(interrupt(fred_entry_from_kernel(^e()))))))exception(fred_entry_from_kernel(^exc_invalid_op()))b())",
		     story(rig));
}

TEST_F(kernel, nmi_before_a_fred_event_has_its_handler)
{
	struct rig *rig = &self->rig;
	u64 ip;

	start(rig, "a", DISPATCH);
	ip = interrupt(rig, "asm_fred_entrypoint_kernel");
	call(rig, "fred_entry_from_kernel");
	fred_return(rig, fred_event(rig, NULL, "fred_exc_nmi"));
	go(rig, address_of("exc_page_fault"));
	fred_return(rig, ip);
	EXPECT_STREQ("a(interrupt(fred_entry_from_kernel(^fred_exc_nmi()))page fault(fred_entry_from_kernel(^exc_page_fault())))",
		     story(rig));
}

TEST_F(kernel, probe_with_fred_is_folded)
{
	struct rig *rig = &self->rig;
	u64 ip;

	start(rig, "a", DISPATCH);
	ip = fred_event(rig, "fred_swexc", "exc_int3");
	fred_return(rig, address_of("kprobe_insn_page"));
	go(rig, ip + AFTER_STUFF);
	call(rig, "b");
	EXPECT_STREQ("a(probe()b())", story(rig));
}

TEST_F(kernel, probes_are_folded)
{
	struct rig *rig = &self->rig;

	run_probed_calls(rig);
	EXPECT_STREQ("a(b(probe()c(probe()))probe()d())", story(rig));
}

TEST_F(kernel, probed_call_is_emulated)
{
	struct rig *rig = &self->rig;

	start(rig, "a", DISPATCH);
	go(rig, address_of("a") + STUFF);
	interrupt(rig, "asm_exc_int3");
	branch(rig, IRET, address_of("b"));
	call(rig, "c");
	EXPECT_STREQ("a(probe()b(c()))", story(rig));
}

static void untraced_trap(struct rig *rig, u64 at, u64 resume)
{
	encode_ip(&rig->pt, ppt_fup, at);
	encode_ip(&rig->pt, ppt_tip_pgd, 0);
	encode_ip(&rig->pt, ppt_tip_pge, resume);
	rig->ip = resume;
}

/* The page can be copied while a slot has the probed instruction and what follows it. */
TEST_F(kernel, call_after_a_stepped_instruction_is_not_emulated)
{
	/* sub $8, %rsp; jmp *%rax */
	static const u8 code[] = { 0x48, 0x83, 0xec, 0x08, 0xff, 0xe0 };
	static const u8 page[4096] = { [128] = 0x48, 0x83, 0xec, 0x08, 0xe8 };
	const u64 function = 0x401000, uprobes = 0x7fffffffe000;
	struct rig *rig = &self->rig;

	scene_map(&rig->scene, 7, 1, function, "/program", code, sizeof(code));
	scene_map(&rig->scene, 7, 1, uprobes, "[uprobes]", NULL, 1);
	scene_code(&rig->scene, 7, 1, uprobes, page, sizeof(page));
	encode_header(&rig->pt, START_TIME, function);
	untraced_trap(rig, function, uprobes + 128);
	untraced_trap(rig, uprobes + 132, function + 4);
	EXPECT_STREQ("?[program](probe()probe()interrupt())", story(rig));
}

/* Go preempts so. Its parked stack is later known by the address that the handler returns to. */
TEST_F(kernel, signal_after_a_step_interrupts_the_program)
{
	static const u8 page[4096] = { [128] = 0x48, 0x83, 0xec, 0x08 };
	const u64 program = 0x400000, f = 0x1000, handler = f + 6, uprobes = 0x7fffffffe000;
	struct rig *rig = &self->rig;
	static u8 code[32 * 1024];
	FILE *file;

	sketch_shell("echo '.type f, @function; f: sub $8, %rsp; jmp *%rax; .size f, 6'"
		     "'; .type h, @function; h: jmp *%rax; .size h, 2' |",
		     "cc -shared -nostdlib -Wl,-Ttext=0x1000 -o step.so -x assembler -");
	file = fopen("step.so", "r");
	ASSERT_NE(NULL, file);
	scene_map(&rig->scene, 7, 1, program, "/step.so", code, fread(code, 1, sizeof(code), file));
	fclose(file);
	scene_map(&rig->scene, 7, 1, uprobes, "[uprobes]", NULL, 1);
	scene_code(&rig->scene, 7, 1, uprobes, page, sizeof(page));
	encode_header(&rig->pt, START_TIME, program + f);
	untraced_trap(rig, program + f, uprobes + 128);
	untraced_trap(rig, uprobes + 132, program + handler);
	EXPECT_STREQ("f(probe()probe()signal(interrupt()))", story(rig));
	EXPECT_EQ(f + 4, rig->signal_site);
}

TEST_F(kernel, probes_can_be_shown)
{
	struct rig *rig = &self->rig;

	rig->show_probes = true;
	run_probed_calls(rig);
	EXPECT_STREQ("a(b(probe(e())c(probe()))probe(e())d())", story(rig));
}

/* Any branch to any function, as with wrong code or a damaged trace. */
static void take_random_step(struct rig *rig, unsigned int *seed)
{
	static const u8 places[] = { DISPATCH, DISPATCH, AFTER_CALL, AFTER_CALL, AFTER_STUFF };
	static const u8 branches[] = { CALL, CALL, CALL, RET, RET, IRET };
	const char *name = names[rand_r(seed) % ARRAY_SIZE(names)];
	u64 ip = address_of(name) + places[rand_r(seed) % ARRAY_SIZE(places)];
	unsigned int choice = rand_r(seed) % 12, way = rand_r(seed) % ARRAY_SIZE(branches);

	if (choice < ARRAY_SIZE(branches)) {
		branch(rig, branches[choice], ip);
	} else if (choice == 6) {
		stuff_return_stack(rig);
	} else if (choice == 7) {
		interrupt(rig, name);
	} else if (choice == 8) {
		go(rig, round_down(rig->ip, FUNCTION_SIZE) + (way ? branches[way] : DISPATCH));
		encode_ip(&rig->pt, ppt_tip_pgd, 0);
		encode_enable(&rig->pt, ip);
		rig->ip = ip;
	} else if (choice == 9 && !way) {
		encode_overflow(&rig->pt);
		encode_ip(&rig->pt, ppt_fup, ip);
		rig->ip = ip;
	} else {
		go(rig, ip);
	}
}

TEST_F(kernel, frames_nest_whatever_the_flow)
{
	struct rig *rig = &self->rig;
	unsigned int seed = 1, entered = 0;
	int depth = 0;

	start(rig, "a", DISPATCH);
	for (int i = 0; i < 200000; i++) {
		take_random_step(rig, &seed);
		if (i % 1000 == 0)
			encode_header(&rig->pt, START_TIME + i, rig->ip);
	}
	for (const char *c = story(rig); *c; c++) {
		entered += *c == '(';
		depth += (*c == '(') - (*c == ')');
		ASSERT_GE(depth, 0);
	}
	EXPECT_EQ(0, depth);
	EXPECT_GT(entered, 50000);
	EXPECT_EQ(NULL, strstr(rig->text, "<the trace does not fit"));
}

enum { TRACE, RESUME, PAUSE, FREEZE };

static void describe_recorder(struct rig *rig, enum ptdev_target target)
{
	static const char *const labels[] = { "pt", "resume", "pause", "freeze" };
	struct ptdev_record_recorder recorder = { .target = target };

	scene_own(&rig->scene, PTDEV_RECORD_RECORDER, 1, &recorder, sizeof(recorder));
	for (int i = TRACE; i <= FREEZE; i++) {
		struct {
			struct ptdev_record_probe probe;
			char label[8];
		} record = { .probe = {
			.id = PTDEV_ID_PROBE + i,
			.source = i == TRACE ? PTDEV_SOURCE_TRACE : PTDEV_SOURCE_KPROBE,
			.label = { sizeof(record.probe), sizeof(record.label) },
		} };

		strcpy(record.label, labels[i]);
		scene_own(&rig->scene, PTDEV_RECORD_PROBE, 1, &record, sizeof(record));
	}
}

static void fire(struct rig *rig, u32 probe, u64 time, u32 tid, u64 ip)
{
	struct ptdev_record_trigger trigger = {
		.probe = probe,
		.action = probe == RESUME ? PTDEV_ACTION_RESUME :
			  probe == PAUSE ? PTDEV_ACTION_PAUSE : PTDEV_ACTION_FREEZE,
		.pid = tid,
		.tid = tid,
		.ip = ip,
	};

	scene_own(&rig->scene, PTDEV_RECORD_TRIGGER, time, &trigger, sizeof(trigger));
}

static void visit(struct rig *rig, const char *name)
{
	call(rig, name);
	if (!strcmp(name, "begin") || !strcmp(name, "end"))
		hit_probe(rig);
	return_to(rig, "a");
}

#define ROUND	"?a(?begin(<resume>probe())c()end(<pause>))"

/* The trace never stops, and has one TSC packet in all. */
TEST_F(kernel, pauses_are_placed_by_their_probes)
{
	struct rig *rig = &self->rig;

	describe_recorder(rig, PTDEV_TARGET_THREADS);
	start(rig, "a", DISPATCH);
	for (int round = 0; round < 2; round++) {
		visit(rig, "b");
		visit(rig, "begin");
		fire(rig, RESUME, START_TIME + 100 * round + 10, 7, address_of("begin"));
		visit(rig, "c");
		visit(rig, "end");
		fire(rig, PAUSE, START_TIME + 100 * round + 20, 7, address_of("end"));
		visit(rig, "d");
	}
	EXPECT_STREQ(ROUND ROUND, story(rig));
}

TEST_F(kernel, second_trap_at_a_probe_is_not_the_next_pause)
{
	struct rig *rig = &self->rig;

	describe_recorder(rig, PTDEV_TARGET_THREADS);
	start(rig, "a", DISPATCH);
	call(rig, "end");
	hit_probe(rig);
	go(rig, address_of("end"));
	hit_probe(rig);
	return_to(rig, "a");
	fire(rig, PAUSE, START_TIME + 10, 7, address_of("end"));
	fire(rig, RESUME, START_TIME + 20, 8, address_of("begin"));
	encode_header(&rig->pt, START_TIME + 30, rig->ip);
	visit(rig, "c");
	visit(rig, "end");
	fire(rig, PAUSE, START_TIME + 40, 7, address_of("end"));
	EXPECT_STREQ("a(end(<pause>)) [8]<resume> [7]?a(c()end(<pause>))", story(rig));
}

TEST_F(kernel, freeze_is_placed_by_its_probe)
{
	struct rig *rig = &self->rig;

	describe_recorder(rig, PTDEV_TARGET_THREADS);
	start(rig, "a", DISPATCH);
	visit(rig, "b");
	visit(rig, "end");
	visit(rig, "c");
	/* A snapshot holds it twice. */
	fire(rig, FREEZE, START_TIME + 10, 7, address_of("end"));
	fire(rig, FREEZE, START_TIME + 10, 7, address_of("end"));
	EXPECT_STREQ("a(b()end(<freeze>))", story(rig));
}

TEST_F(kernel, freeze_by_another_thread_goes_by_time)
{
	struct rig *rig = &self->rig;

	describe_recorder(rig, PTDEV_TARGET_THREADS);
	start(rig, "a", DISPATCH);
	visit(rig, "end");
	visit(rig, "b");
	fire(rig, FREEZE, START_TIME + 10, 8, address_of("end"));
	encode_header(&rig->pt, START_TIME + 20, rig->ip);
	visit(rig, "c");
	EXPECT_STREQ("a(end(probe())b() [8]<freeze> [7])", story(rig));
}

TEST_F(kernel, freeze_before_the_ring_is_reported)
{
	struct rig *rig = &self->rig;

	describe_recorder(rig, PTDEV_TARGET_THREADS);
	fire(rig, FREEZE, START_TIME - 10, 7, address_of("end"));
	start(rig, "a", DISPATCH);
	visit(rig, "b");
	EXPECT_NE(NULL, strstr(story(rig), "not in the ring: the trace of thread 7 begins 10 ns later"));
	EXPECT_NE(NULL, strstr(rig->text, "is from after the freeze"));
}

static void describe_timed_call(struct rig *rig, u64 function, u64 return_ip)
{
	struct ptdev_record_probe probe = {
		.id = PTDEV_ID_PROBE, .source = PTDEV_SOURCE_UPROBE, .threshold_ns = 1,
	};
	struct ptdev_record_trigger trigger = {
		.action = PTDEV_ACTION_FREEZE, .pid = 7, .tid = 7, .ip = function,
		.duration_ns = 5, .return_ip = return_ip,
	};
	struct ptdev_record_call call = { .flags = PTDEV_CALL_FIRED };

	scene_own(&rig->scene, PTDEV_RECORD_PROBE, 1, &probe, sizeof(probe));
	scene_own(&rig->scene, PTDEV_RECORD_CALL, START_TIME + 10, &call, sizeof(call));
	scene_own(&rig->scene, PTDEV_RECORD_TRIGGER, START_TIME + 10, &trigger, sizeof(trigger));
}

TEST_F(kernel, timed_call_ends_at_the_probe_on_its_return)
{
	/* 0: call 0x40; jmp 0. 0x40: nop; ret */
	static const u8 code[] = { 0xe8, 0x3b, 0, 0, 0, 0xeb, 0xf9, [0x40] = 0x90, 0xc3 };
	const u64 caller = 0x401000, function = caller + 0x40, slot = 0x7fffffffe080;
	struct rig *rig = &self->rig;

	scene_map(&rig->scene, 7, 1, caller, "/program", code, sizeof(code));
	scene_map(&rig->scene, 7, 1, round_down(slot, 4096), "[uprobes]", NULL, 1);
	describe_timed_call(rig, function, caller + 5);
	encode_header(&rig->pt, START_TIME, caller);
	/* The first call steps its return instruction. The second freezes before it. */
	untraced_trap(rig, function + 1, slot);
	go(rig, caller + 5);
	untraced_trap(rig, caller + 5, caller + 5);
	rig->ip = function + 1;
	EXPECT_STREQ("?[program](program+0x40(probe())probe()program+0x40(probe())<>)", story(rig));
}

/* Other threads may run during the trap, and then the walker does not see where it ends. */
TEST_F(kernel, instruction_is_emulated_in_a_long_trap)
{
	/* 0: push %rdi; call 0x40; jmp 0. 0x40: nop; ret */
	static const u8 code[] = { 0x57, 0xe8, 0x3a, 0, 0, 0, 0xeb, 0xf8, [0x40] = 0x90, 0xc3 };
	struct ptdev_record_probe probe = { .id = PTDEV_ID_PROBE, .source = PTDEV_SOURCE_UPROBE };
	const u64 caller = 0x401000, steps[] = { caller, caller + 1, caller + 0x40 };
	struct rig *rig = &self->rig;

	scene_map(&rig->scene, 7, 1, caller, "/program", code, sizeof(code));
	scene_own(&rig->scene, PTDEV_RECORD_PROBE, 1, &probe, sizeof(probe));
	encode_header(&rig->pt, START_TIME, caller);
	for (int i = 0; i < 2; i++) {
		encode_ip(&rig->pt, ppt_fup, steps[i]);
		encode_ip(&rig->pt, ppt_tip_pgd, 0);
		encode_header(&rig->pt, START_TIME, 0);
		encode_header(&rig->pt, START_TIME, 0);
		encode_enable(&rig->pt, steps[i + 1]);
	}
	rig->ip = caller + 0x41;
	EXPECT_STREQ("?[program](interrupt()interrupt()program+0x40(interrupt()))", story(rig));
}

/* The ring begins in "c", long after the timed call of "b" did, and never gets back to it. */
TEST_F(kernel, hung_call_is_explained_without_its_entry)
{
	struct ptdev_record_probe probe = {
		.id = PTDEV_ID_PROBE, .source = PTDEV_SOURCE_KPROBE,
		.flags = PTDEV_PROBE_DEADLINE, .threshold_ns = 500,
	};
	struct ptdev_record_trigger trigger = {
		.action = PTDEV_ACTION_FREEZE, .pid = 7, .tid = 7, .ip = address_of("b"),
		.duration_ns = 500,
	};
	struct rig *rig = &self->rig;
	char path[32];
	struct decode_options options = { .path = path };
	struct explanation explanation;
	struct analysis analysis = {};
	struct decoder *decoder;
	struct error err;

	scene_own(&rig->scene, PTDEV_RECORD_PROBE, 1, &probe, sizeof(probe));
	scene_own(&rig->scene, PTDEV_RECORD_TRIGGER, START_TIME + 100, &trigger, sizeof(trigger));
	start(rig, "c", DISPATCH);
	call(rig, "d");
	EXPECT_STREQ("c(d(<>))", story(rig));

	snprintf(path, sizeof(path), "/proc/self/fd/%d", rig->scene.fd);
	decoder = decode_open(&options, &err);
	ASSERT_NE(NULL, decoder);
	ASSERT_EQ(0, analysis_init(&analysis, decoder, MEASURE_TIME, NULL, &err));
	ASSERT_EQ(0, explain(&explanation, &analysis, &(struct explain_request){}, &err));
	EXPECT_STREQ("b", explanation.function->name);
	EXPECT_TRUE(explanation.open);
	EXPECT_EQ(500, explanation.slow.length);
	EXPECT_EQ(100, explanation.slow.parts[PART_CALLEES]);
	explain_free(&explanation);
	analysis_free(&analysis);
	decode_close(decoder);
}

static const char *story_of_two_threads(struct rig *rig)
{
	start(rig, "a", DISPATCH);
	call(rig, "__switch_to");
	scene_switch(&rig->scene, 0, START_TIME + 100, 7, 8);
	return_to(rig, "b");
	return story_of_ring(rig, 0, -1);
}

TEST_F(kernel, pid_filter_applies_to_a_cpu)
{
	struct rig *rig = &self->rig;
	struct {
		struct ptdev_record_filter filter;
		u64 padding;
	} record = { .filter = { .kind = PTDEV_FILTER_PID, .probes = BIT(TRACE), .start = 8 } };

	describe_recorder(rig, PTDEV_TARGET_CPUS);
	scene_own(&rig->scene, PTDEV_RECORD_FILTER, 1, &record, sizeof(record));
	EXPECT_STREQ("?b(__switch_to())", story_of_two_threads(rig));
}

TEST_F(kernel, comm_filter_applies_to_a_cpu)
{
	struct rig *rig = &self->rig;
	struct {
		struct ptdev_record_filter filter;
		char name[8];
	} record = {
		.filter = {
			.kind = PTDEV_FILTER_COMM,
			.probes = BIT(TRACE),
			.text = { sizeof(record.filter), sizeof(record.name) },
		},
		.name = "new",
	};

	describe_recorder(rig, PTDEV_TARGET_CPUS);
	scene_own(&rig->scene, PTDEV_RECORD_FILTER, 1, &record, sizeof(record));
	scene_exec(&rig->scene, 8, 1);
	EXPECT_STREQ("?b(__switch_to())", story_of_two_threads(rig));
}

TEST_F(kernel, cgroup_applies_to_a_cpu)
{
	struct rig *rig = &self->rig;
	struct ptdev_record_member member = { .pid = 7, .tid = 7 };

	describe_recorder(rig, PTDEV_TARGET_CGROUP);
	scene_own(&rig->scene, PTDEV_RECORD_MEMBER, 1, &member, sizeof(member));
	EXPECT_STREQ("a(__switch_to())", story_of_two_threads(rig));
}

TEST_HARNESS_MAIN
