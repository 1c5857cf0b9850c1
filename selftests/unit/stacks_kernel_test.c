// SPDX-License-Identifier: GPL-2.0-or-later
/* Stacks through the interrupts, thunks and switches of a made-up kernel. */
#include "kernel_fixture.h"

static void stuff_return_stack(struct rig *rig)
{
	rig_go(rig, round_down(rig->ip, FUNCTION_SIZE) + STUFF);
	rig->ip += AFTER_STUFF - STUFF;
}

TEST_F(kernel, nested_interrupts)
{
	struct rig *rig = &self->rig;
	u64 first, second, third;

	rig_start(rig, "a", DISPATCH);
	rig_call(rig, "b");
	first = rig_interrupt(rig, "asm_exc_page_fault");
	rig_call(rig, "c");
	second = rig_interrupt(rig, "irq_entries_start");
	rig_go(rig, rig_address("asm_common_interrupt"));
	third = rig_interrupt(rig, "asm_exc_nmi");
	rig_call(rig, "d");
	rig_return_to(rig, "asm_exc_nmi");
	rig_branch(rig, IRET, third);
	rig_branch(rig, IRET, second);
	rig_return_to(rig, "asm_exc_page_fault");
	rig_branch(rig, IRET, first);
	rig_return_to(rig, "a");
	rig_call(rig, "e");
	EXPECT_STREQ("a(b(page fault(c(interrupt(interrupt(d())))))e())", rig_story(rig));
}

TEST_F(kernel, fault_that_is_fixed_up)
{
	struct rig *rig = &self->rig;

	rig_start(rig, "a", DISPATCH);
	rig_call(rig, "b");
	rig_interrupt(rig, "asm_exc_page_fault");
	rig_branch(rig, IRET, rig_address("b") + AFTER_STUFF);
	rig_return_to(rig, "a");
	rig_call(rig, "c");
	EXPECT_STREQ("a(b(page fault())c())", rig_story(rig));
}

TEST_F(kernel, retpolines_and_return_thunks)
{
	struct rig *rig = &self->rig;
	u64 ip;

	rig_start(rig, "a", DISPATCH);
	rig_call(rig, "__x86_indirect_thunk_rax");
	stuff_return_stack(rig);
	ip = rig_interrupt(rig, "asm_common_interrupt");
	rig_call(rig, "e");
	rig_return_to(rig, "asm_common_interrupt");
	rig_branch(rig, IRET, ip);
	rig_go(rig, rig_address("__x86_return_thunk"));
	rig_branch(rig, RET, rig_address("b"));

	rig_go(rig, rig_address("__x86_indirect_thunk_rax"));
	stuff_return_stack(rig);
	rig_branch(rig, RET, rig_address("c"));
	rig_go(rig, rig_address("__x86_return_thunk"));
	stuff_return_stack(rig);
	rig_return_to(rig, "a");
	rig_call(rig, "d");
	EXPECT_STREQ("a(interrupt(e())b(^c())d())", rig_story(rig));
}

/* The guest's kernel is at the same addresses as the host's. */
TEST_F(kernel, guest_is_one_frame)
{
	struct rig *rig = &self->rig;

	rig_start(rig, "a", DISPATCH);
	for (int i = 0; i < 2; i++) {
		rig_call(rig, "__vmx_vcpu_run");
		rig_go(rig, rig->ip + VMRESUME);
		encode_pip(&rig->pt, true);
		rig_go(rig, rig_address("c"));
		rig_call(rig, "d");
		encode_ip(&rig->pt, ppt_fup, rig->ip);
		encode_pip(&rig->pt, false);
		rig_go(rig, rig_address("vmx_vmexit"));
		rig_call(rig, "b");
		rig_return_to(rig, "vmx_vmexit");
		rig_return_to(rig, "a");
	}
	EXPECT_STREQ("a(__vmx_vcpu_run([guest]()b())__vmx_vcpu_run([guest]()b()))", rig_story(rig));
}

#define UNNAMED	0xffffffffc0001000ULL

TEST_F(kernel, thunks_without_a_symbol)
{
	struct rig *rig = &self->rig;
	u8 page[4096];

	/* jmp *%rax; int3; jmp *%r11 */
	memcpy(memset(page, 0xcc, sizeof(page)) + 32, "\xff\xe0\xcc\x41\xff\xe3", 6);
	scene_unnamed(&rig->scene, 0, UNNAMED, PTDEV_NAME_ITS_THUNKS, page, sizeof(page));
	rig_start(rig, "a", DISPATCH);
	rig_branch(rig, CALL, UNNAMED + 32);
	rig_go(rig, rig_address("b"));
	rig_go(rig, UNNAMED + 35);
	rig_go(rig, rig_address("c"));
	rig_return_to(rig, "a");
	rig_call(rig, "d");
	EXPECT_STREQ("a(b(^c())d())", rig_story(rig));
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
	rig_start(rig, "a", DISPATCH);
	rig_branch(rig, CALL, UNNAMED);
	for (int outer = 5; outer--;) {
		for (int inner = 5; inner--;)
			encode_bit(&rig->pt, inner);
		encode_bit(&rig->pt, outer);
	}
	for (int i = 0; i < 5; i++)
		rig_go(rig, UNNAMED + 0x60);
	rig_go(rig, UNNAMED + 0x0e);
	rig_go(rig, rig_address("a") + AFTER_CALL);
	rig_call(rig, "b");
	EXPECT_STREQ("a(clear_bhb_loop()b())", rig_story(rig));
}

/* Call depth tracking enters ten bytes before a function, and runs on into it. */
TEST_F(kernel, padding_belongs_to_its_function)
{
	struct rig *rig = &self->rig;

	rig_start(rig, "a", DISPATCH);
	rig_branch(rig, CALL, rig_address("f") - 10);
	rig->ip = rig_address("f");
	rig_call(rig, "b");
	rig_go(rig, rig_address("f") - 10);
	rig->ip = rig_address("f");
	rig_go(rig, rig_address("call_depth_return_thunk"));
	stuff_return_stack(rig);
	rig_return_to(rig, "f");
	rig_return_to(rig, "a");
	rig_call(rig, "c");
	EXPECT_STREQ("a(f(b(^f()))c())", rig_story(rig));
}

/* The check of the type may call out, and jumps to the function. */
TEST_F(kernel, fineibt_preamble_belongs_to_its_function)
{
	struct rig *rig = &self->rig;

	rig_start(rig, "a", DISPATCH);
	rig_call(rig, "__cfi_g");
	rig_call(rig, "__bhi_args_1");
	rig_return_to(rig, "__cfi_g");
	rig_go(rig, rig_address("g"));
	rig_call(rig, "b");
	rig_return_to(rig, "g");
	rig_return_to(rig, "a");
	EXPECT_STREQ("a(g(b()))", rig_story(rig));
}

/* Nothing tells of the first one's end. */
TEST_F(kernel, filter_in_the_place_of_another)
{
	static const u8 returns[32] = { 0xc3 }, jumps[32] = { 0xff, 0xe0 };
	struct rig *rig = &self->rig;

	scene_unnamed(&rig->scene, 0, UNNAMED, PTDEV_NAME_UNNAMED_BPF, returns, sizeof(returns));
	scene_unnamed(&rig->scene, 2 * START_TIME, UNNAMED, PTDEV_NAME_UNNAMED_BPF, jumps,
		      sizeof(jumps));
	rig_start(rig, "a", DISPATCH);
	rig_branch(rig, CALL, UNNAMED);
	rig_go(rig, rig_address("a") + AFTER_CALL);
	encode_header(&rig->pt, START_TIME + 1, rig->ip);
	encode_header(&rig->pt, 3 * START_TIME, rig->ip);
	rig_branch(rig, CALL, UNNAMED);
	rig_go(rig, rig_address("b"));
	EXPECT_STREQ("a(bpf_prog_unnamed()bpf_prog_unnamed(^b()))", rig_story(rig));
}

TEST_F(kernel, switch_with_a_stuffed_return_stack)
{
	struct rig *rig = &self->rig;

	rig_start(rig, "a", DISPATCH);
	rig_call(rig, "b");
	for (int i = 0; i < 32; i++)
		stuff_return_stack(rig);
	rig_go(rig, rig_address("__switch_to"));
	scene_switch(&rig->scene, 0, START_TIME + 100, 7, 8);

	rig_return_to(rig, "c");
	rig_return_to(rig, "d");
	rig_call(rig, "__switch_to");
	scene_switch(&rig->scene, 0, START_TIME + 200, 8, 7);

	rig_return_to(rig, "a");
	rig_call(rig, "e");
	EXPECT_STREQ("a(b(^__switch_to( [8]?d(?c(__switch_to())__switch_to( [7]))e()) [8]))",
		     rig_story_of_ring(rig, 0, -1));
}

TEST_F(kernel, start_inside_an_interrupt)
{
	struct rig *rig = &self->rig;

	rig_start(rig, "c", AFTER_CALL);
	rig_return_to(rig, "asm_common_interrupt");
	rig_branch(rig, IRET, rig_address("b") + AFTER_STUFF);
	rig_return_to(rig, "a");
	rig_call(rig, "d");
	EXPECT_STREQ("?a(?b(?interrupt(?c()))d())", rig_story(rig));
}

TEST_F(kernel, fred_events_take_their_kind_from_the_handler)
{
	struct rig *rig = &self->rig;
	u64 ip;

	rig_start(rig, "a", DISPATCH);
	ip = rig_fred_event(rig, "fred_hwexc", "exc_page_fault");
	rig_fred_return(rig, rig_fred_event(rig, NULL, "e"));
	rig_fred_return(rig, ip);
	rig_fred_return(rig, rig_fred_event(rig, NULL, "exc_invalid_op"));
	rig_call(rig, "b");
	EXPECT_STREQ("a(page fault(fred_entry_from_kernel(^fred_hwexc(^exc_page_fault(interrupt(fred_entry_from_kernel(^e()))))))exception(fred_entry_from_kernel(^exc_invalid_op()))b())",
		     rig_story(rig));
}

TEST_F(kernel, nmi_before_a_fred_event_has_its_handler)
{
	struct rig *rig = &self->rig;
	u64 ip;

	rig_start(rig, "a", DISPATCH);
	ip = rig_interrupt(rig, "asm_fred_entrypoint_kernel");
	rig_call(rig, "fred_entry_from_kernel");
	rig_fred_return(rig, rig_fred_event(rig, NULL, "fred_exc_nmi"));
	rig_go(rig, rig_address("exc_page_fault"));
	rig_fred_return(rig, ip);
	EXPECT_STREQ("a(interrupt(fred_entry_from_kernel(^fred_exc_nmi()))page fault(fred_entry_from_kernel(^exc_page_fault())))",
		     rig_story(rig));
}

/* Any branch to any function, as with wrong code or a damaged trace. */
static void take_random_step(struct rig *rig, unsigned int *seed)
{
	static const u8 places[] = { DISPATCH, DISPATCH, AFTER_CALL, AFTER_CALL, AFTER_STUFF };
	static const u8 branches[] = { CALL, CALL, CALL, RET, RET, IRET };
	const char *name = rig_random_name(seed);
	u64 ip = rig_address(name) + places[rand_r(seed) % ARRAY_SIZE(places)];
	unsigned int choice = rand_r(seed) % 12, way = rand_r(seed) % ARRAY_SIZE(branches);

	if (choice < ARRAY_SIZE(branches)) {
		rig_branch(rig, branches[choice], ip);
	} else if (choice == 6) {
		stuff_return_stack(rig);
	} else if (choice == 7) {
		rig_interrupt(rig, name);
	} else if (choice == 8) {
		rig_go(rig, round_down(rig->ip, FUNCTION_SIZE) + (way ? branches[way] : DISPATCH));
		encode_ip(&rig->pt, ppt_tip_pgd, 0);
		encode_enable(&rig->pt, ip);
		rig->ip = ip;
	} else if (choice == 9 && !way) {
		encode_overflow(&rig->pt);
		encode_ip(&rig->pt, ppt_fup, ip);
		rig->ip = ip;
	} else {
		rig_go(rig, ip);
	}
}

TEST_F(kernel, frames_nest_whatever_the_flow)
{
	struct rig *rig = &self->rig;
	unsigned int seed = 1, entered = 0;
	int depth = 0;

	rig_start(rig, "a", DISPATCH);
	for (int i = 0; i < 200000; i++) {
		take_random_step(rig, &seed);
		if (i % 1000 == 0)
			encode_header(&rig->pt, START_TIME + i, rig->ip);
	}
	for (const char *c = rig_story(rig); *c; c++) {
		entered += *c == '(';
		depth += (*c == '(') - (*c == ')');
		ASSERT_GE(depth, 0);
	}
	EXPECT_EQ(0, depth);
	EXPECT_GT(entered, 50000);
	EXPECT_EQ(NULL, strstr(rig->text, "<the trace does not fit"));
}

TEST_HARNESS_MAIN
