// SPDX-License-Identifier: GPL-2.0-or-later
/* Stacks through the traps of kprobes and uprobes. */
#include "kernel_fixture.h"

static void run_probed_calls(struct rig *rig)
{
	rig_start(rig, "a", DISPATCH);
	rig_call(rig, "b");
	rig_hit_probe(rig);
	rig_call(rig, "c");
	rig_call(rig, "ftrace_regs_caller");
	rig_return_to(rig, "c");
	rig_return_to(rig, "b");
	rig_branch(rig, RET, rig_address("arch_rethook_trampoline"));
	rig_call(rig, "e");
	rig_return_to(rig, "arch_rethook_trampoline");
	rig_return_to(rig, "a");
	rig_call(rig, "d");
}

TEST_F(kernel, probe_with_fred_is_folded)
{
	struct rig *rig = &self->rig;
	u64 ip;

	rig_start(rig, "a", DISPATCH);
	ip = rig_fred_event(rig, "fred_swexc", "exc_int3");
	rig_fred_return(rig, rig_address("kprobe_insn_page"));
	rig_go(rig, ip + AFTER_STUFF);
	rig_call(rig, "b");
	EXPECT_STREQ("a(probe()b())", rig_story(rig));
}

TEST_F(kernel, probes_are_folded)
{
	struct rig *rig = &self->rig;

	run_probed_calls(rig);
	EXPECT_STREQ("a(b(probe()c(probe()))probe()d())", rig_story(rig));
}

TEST_F(kernel, probed_call_is_emulated)
{
	struct rig *rig = &self->rig;

	rig_start(rig, "a", DISPATCH);
	rig_go(rig, rig_address("a") + STUFF);
	rig_interrupt(rig, "asm_exc_int3");
	rig_branch(rig, IRET, rig_address("b"));
	rig_call(rig, "c");
	EXPECT_STREQ("a(probe()b(c()))", rig_story(rig));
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
	rig_untraced_trap(rig, function, uprobes + 128);
	rig_untraced_trap(rig, uprobes + 132, function + 4);
	EXPECT_STREQ("?[program](probe()probe()interrupt())", rig_story(rig));
}

/* Go preempts so. Its parked stack is later known by the address that the handler returns to. */
TEST_F(kernel, signal_after_a_step_interrupts_the_program)
{
	static const u8 page[4096] = { [128] = 0x48, 0x83, 0xec, 0x08 };
	const u64 program = 0x400000, f = 0x1000, handler = f + 6, uprobes = 0x7fffffffe000;
	struct rig *rig = &self->rig;

	scene_map_source(&rig->scene, 7, program,
			 ".type f, @function; f: sub $8, %rsp; jmp *%rax; .size f, 6;"
			 ".type h, @function; h: jmp *%rax; .size h, 2");
	scene_map(&rig->scene, 7, 1, uprobes, "[uprobes]", NULL, 1);
	scene_code(&rig->scene, 7, 1, uprobes, page, sizeof(page));
	encode_header(&rig->pt, START_TIME, program + f);
	rig_untraced_trap(rig, program + f, uprobes + 128);
	rig_untraced_trap(rig, uprobes + 132, program + handler);
	EXPECT_STREQ("f(probe()probe()signal(interrupt()))", rig_story(rig));
	EXPECT_EQ(f + 4, rig->signal_site);
}

TEST_F(kernel, probes_can_be_shown)
{
	struct rig *rig = &self->rig;

	rig->show_probes = true;
	run_probed_calls(rig);
	EXPECT_STREQ("a(b(probe(e())c(probe()))probe(e())d())", rig_story(rig));
}

TEST_HARNESS_MAIN
