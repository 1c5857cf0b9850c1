// SPDX-License-Identifier: GPL-2.0-or-later
/* What a recorder's triggers and filters leave of a trace. */
#include "view/explain/explain.h"

#include "kernel_fixture.h"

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
	rig_call(rig, name);
	if (!strcmp(name, "begin") || !strcmp(name, "end"))
		rig_hit_probe(rig);
	rig_return_to(rig, "a");
}

#define ROUND	"?a(?begin(<resume>probe())c()end(<pause>))"

/* The trace never stops, and has one TSC packet in all. */
TEST_F(kernel, pauses_are_placed_by_their_probes)
{
	struct rig *rig = &self->rig;

	rig_describe_recorder(rig, PTDEV_TARGET_THREADS);
	rig_start(rig, "a", DISPATCH);
	for (int round = 0; round < 2; round++) {
		visit(rig, "b");
		visit(rig, "begin");
		fire(rig, RESUME, START_TIME + 100 * round + 10, 7, rig_address("begin"));
		visit(rig, "c");
		visit(rig, "end");
		fire(rig, PAUSE, START_TIME + 100 * round + 20, 7, rig_address("end"));
		visit(rig, "d");
	}
	EXPECT_STREQ(ROUND ROUND, rig_story(rig));
}

TEST_F(kernel, second_trap_at_a_probe_is_not_the_next_pause)
{
	struct rig *rig = &self->rig;

	rig_describe_recorder(rig, PTDEV_TARGET_THREADS);
	rig_start(rig, "a", DISPATCH);
	rig_call(rig, "end");
	rig_hit_probe(rig);
	rig_go(rig, rig_address("end"));
	rig_hit_probe(rig);
	rig_return_to(rig, "a");
	fire(rig, PAUSE, START_TIME + 10, 7, rig_address("end"));
	fire(rig, RESUME, START_TIME + 20, 8, rig_address("begin"));
	encode_header(&rig->pt, START_TIME + 30, rig->ip);
	visit(rig, "c");
	visit(rig, "end");
	fire(rig, PAUSE, START_TIME + 40, 7, rig_address("end"));
	EXPECT_STREQ("a(end(<pause>)) [8]<resume> [7]?a(c()end(<pause>))", rig_story(rig));
}

TEST_F(kernel, freeze_is_placed_by_its_probe)
{
	struct rig *rig = &self->rig;

	rig_describe_recorder(rig, PTDEV_TARGET_THREADS);
	rig_start(rig, "a", DISPATCH);
	visit(rig, "b");
	visit(rig, "end");
	visit(rig, "c");
	/* A snapshot holds it twice. */
	fire(rig, FREEZE, START_TIME + 10, 7, rig_address("end"));
	fire(rig, FREEZE, START_TIME + 10, 7, rig_address("end"));
	EXPECT_STREQ("a(b()end(<freeze>))", rig_story(rig));
}

TEST_F(kernel, freeze_by_another_thread_goes_by_time)
{
	struct rig *rig = &self->rig;

	rig_describe_recorder(rig, PTDEV_TARGET_THREADS);
	rig_start(rig, "a", DISPATCH);
	visit(rig, "end");
	visit(rig, "b");
	fire(rig, FREEZE, START_TIME + 10, 8, rig_address("end"));
	encode_header(&rig->pt, START_TIME + 20, rig->ip);
	visit(rig, "c");
	EXPECT_STREQ("a(end(probe())b() [8]<freeze> [7])", rig_story(rig));
}

TEST_F(kernel, freeze_before_the_ring_is_reported)
{
	struct rig *rig = &self->rig;

	rig_describe_recorder(rig, PTDEV_TARGET_THREADS);
	fire(rig, FREEZE, START_TIME - 10, 7, rig_address("end"));
	rig_start(rig, "a", DISPATCH);
	visit(rig, "b");
	EXPECT_NE(NULL, strstr(rig_story(rig), "not in the ring: the trace of thread 7 begins 10 ns later"));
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
	rig_untraced_trap(rig, function + 1, slot);
	rig_go(rig, caller + 5);
	rig_untraced_trap(rig, caller + 5, caller + 5);
	rig->ip = function + 1;
	EXPECT_STREQ("?[program](program+0x40(probe())probe()program+0x40(probe())<>)", rig_story(rig));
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
	EXPECT_STREQ("?[program](interrupt()interrupt()program+0x40(interrupt()))", rig_story(rig));
}

/* The ring begins in "c", long after the timed call of "b" did, and never gets back to it. */
TEST_F(kernel, hung_call_is_explained_without_its_entry)
{
	struct ptdev_record_probe probe = {
		.id = PTDEV_ID_PROBE, .source = PTDEV_SOURCE_KPROBE,
		.flags = PTDEV_PROBE_DEADLINE, .threshold_ns = 500,
	};
	struct ptdev_record_trigger trigger = {
		.action = PTDEV_ACTION_FREEZE, .pid = 7, .tid = 7, .ip = rig_address("b"),
		.duration_ns = 500,
	};
	struct rig *rig = &self->rig;
	struct decode_options options = { .path = rig->scene.path };
	struct explanation explanation;
	struct analysis analysis = {};
	struct decoder *decoder;
	struct error err;

	scene_own(&rig->scene, PTDEV_RECORD_PROBE, 1, &probe, sizeof(probe));
	scene_own(&rig->scene, PTDEV_RECORD_TRIGGER, START_TIME + 100, &trigger, sizeof(trigger));
	rig_start(rig, "c", DISPATCH);
	rig_call(rig, "d");
	EXPECT_STREQ("c(d(<>))", rig_story(rig));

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
	rig_start(rig, "a", DISPATCH);
	rig_call(rig, "__switch_to");
	scene_switch(&rig->scene, 0, START_TIME + 100, 7, 8);
	rig_return_to(rig, "b");
	return rig_story_of_ring(rig, 0, -1);
}

TEST_F(kernel, pid_filter_applies_to_a_cpu)
{
	struct rig *rig = &self->rig;
	struct {
		struct ptdev_record_filter filter;
		u64 padding;
	} record = { .filter = { .kind = PTDEV_FILTER_PID, .probes = BIT(TRACE), .start = 8 } };

	rig_describe_recorder(rig, PTDEV_TARGET_CPUS);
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

	rig_describe_recorder(rig, PTDEV_TARGET_CPUS);
	scene_own(&rig->scene, PTDEV_RECORD_FILTER, 1, &record, sizeof(record));
	scene_exec(&rig->scene, 8, 1);
	EXPECT_STREQ("?b(__switch_to())", story_of_two_threads(rig));
}

TEST_F(kernel, cgroup_applies_to_a_cpu)
{
	struct rig *rig = &self->rig;
	struct ptdev_record_member member = { .pid = 7, .tid = 7 };

	rig_describe_recorder(rig, PTDEV_TARGET_CGROUP);
	scene_own(&rig->scene, PTDEV_RECORD_MEMBER, 1, &member, sizeof(member));
	EXPECT_STREQ("a(__switch_to())", story_of_two_threads(rig));
}

TEST_HARNESS_MAIN
