// SPDX-License-Identifier: GPL-2.0-or-later
/* Sums and the index change no result, and a view decodes no more than it needs. */
#include <stdio.h>

#include "base/json.h"
#include "kselftest_harness.h"
#include "made_machine.h"
#include "sketch.h"
#include "view/explain/explain.h"
#include "view/profile.h"

#define SEEDS		8
#define KEPT_BYTES	500
#define CONTEXT		100

#define RINGS		16
#define SEGMENTS	64
#define SEGMENT_CALLS	1000
#define SEGMENT_NS	NSEC_PER_MSEC
#define RING_CALLS	(1 + SEGMENTS * SEGMENT_CALLS)	/* with that of the loop */
#define FIRST_TID	100
#define PROGRAM		0x400000ULL
#define TEXT		(PROGRAM + 0x1000)

struct session {
	struct decode_options options;
	struct decoder *decoder;
	struct analysis analysis;
	struct error err;
};

static void open_session(struct session *s, const struct scene *scene,
			 const struct decode_selection *selection)
{
	s->options.path = scene->path;
	s->decoder = decode_open(&s->options, &s->err);
	if (!s->decoder)
		abort();
	decode_select(s->decoder, selection);
	if (analysis_init(&s->analysis, s->decoder, MEASURE_TIME, NULL, &s->err))
		abort();
}

static void close_session(struct session *s)
{
	analysis_free(&s->analysis);
	decode_close(s->decoder);
}

static void write_functions(struct session *s, struct writer *w)
{
	const struct decode_totals *totals;
	struct profile profile;

	profile_build(&profile, &s->analysis, false, &s->err);
	array_for_each(sums, &profile.functions)
		writer_printf(w, "%s %llu %llu %llu %llu, %llu: %llu %llu %llu\n",
			      sums->function->name, sums->calls, sums->self, sums->self_work,
			      sums->total, sums->lengths.count, sums->lengths.min,
			      distribution_percentile(&sums->lengths, 50), sums->lengths.max);
	totals = decode_totals(s->decoder);
	writer_printf(w, "totals %llu %llu %llu %llu %llu %llu\n", totals->instructions,
		      totals->calls, totals->start_ns, totals->end_ns, totals->gap_ns,
		      totals->not_traced_ns);
	profile_free(&profile);
}

static void write_paths(struct session *s, struct writer *w)
{
	struct profile profile;

	profile_build(&profile, &s->analysis, true, &s->err);
	array_for_each(leaf, &profile.tree.nodes) {
		for (const struct tree_node *node = leaf; node->function;
		     node = tree_node(&profile.tree, node->parent))
			writer_printf(w, "%s;", node->function->name);
		writer_printf(w, " %llu %llu %llu\n", leaf->calls, leaf->self, leaf->self_work);
	}
	profile_free(&profile);
}

static void write_explanation(struct session *s, const char *function, struct writer *w)
{
	struct explanation explanation;
	int ret = explain(&explanation, &s->analysis, &(struct explain_request){ function }, &s->err);

	if (ret)
		writer_printf(w, "%s\n", strerror(-ret));
	else
		explain_json(&explanation, &(struct json){ .out = w });
	explain_free(&explanation);
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Sorted, because which thread is first to call a function depends on where sums end. */
static void write_sorted(struct writer *from, struct writer *to)
{
	char *text = writer_take(from), *rest = text;
	ARRAY_OF(char *) lines = {};

	while (rest)
		*array_push(&lines) = strsep(&rest, "\n");
	array_sort(&lines, compare_lines);
	array_for_each(line, &lines)
		writer_printf(to, "%s\n", *line);
	free(lines.items);
	free(text);
}

/* All from one decoder, so the later views read its index. */
static char *all_views(const struct scene *scene, const struct decode_selection *selection,
		       struct decode_options options)
{
	struct session s = { .options = options };
	struct writer profiles, all;

	open_session(&s, scene, selection);
	writer_init_memory(&profiles);
	writer_init_memory(&all);
	write_functions(&s, &profiles);
	write_paths(&s, &profiles);
	write_explanation(&s, "f3", &all);
	write_explanation(&s, NULL, &all);
	write_functions(&s, &profiles);
	write_sorted(&profiles, &all);
	close_session(&s);
	return writer_take(&all);
}

static void expect_same_views(struct __test_metadata *_metadata, const struct scene *scene,
			      const struct decode_selection *selection)
{
	char *want = all_views(scene, selection, (struct decode_options){ .libipt = true });

	EXPECT_NE(NULL, strstr(want, "\ntotals "));
	for (unsigned int jobs = 1; jobs <= 3; jobs += 2) {
		char *got = all_views(scene, selection, (struct decode_options){ .jobs = jobs });
		size_t same = 0;

		while (got[same] && got[same] == want[same])
			same++;
		same -= min(same, (size_t)CONTEXT);
		EXPECT_EQ(0, strcmp(want, got))
			TH_LOG("-j%u gives\n%.300s\nand not\n%.300s", jobs, got + same, want + same);
		free(got);
	}
	free(want);
}

/* The reference engine follows every call singly. */
TEST(views_of_threads_equal_the_reference)
{
	u32 tid = MADE_FIRST_TID + 1, cpu = 1;
	const char *function = "f2";
	const struct decode_selection selections[] = {
		{},
		{ MADE_START_NS + 400 * MADE_TICK_NS, MADE_START_NS + 900 * MADE_TICK_NS },
		{ .tids = { &tid, 1 } },
		{ .cpus = { &cpu, 1 } },
		{ .functions = { &function, 1 } },
	};
	u64 random = 1;

	for (u64 seed = 1; seed <= SEEDS; seed++) {
		struct made_machine *machine = made_machine_run(seed);
		struct made_capture how = {
			.cpu_wide = seed & 1, .waits = seed % 3,
			.deadline_depth = machine->ticks[0][MADE_TICKS - 1].depth > 1,
		};
		struct scene scene = {};

		if (seed > SEEDS / 2) {
			how.lost_bytes[0] = sketch_random(&random) %
					    (machine->cpus[0].trace.bytes.count - KEPT_BYTES);
			how.lost_switches[1] = machine->cpus[1].switches.count / 2;
		}
		made_machine_capture(machine, &how, &scene);
		for (size_t i = 0; i < ARRAY_SIZE(selections); i++)
			expect_same_views(_metadata, &scene, &selections[i]);
		scene_free(&scene);
		made_machine_free(machine);
	}
}

/* A loop of "call *%rbx", and functions that return at once. */
enum { AFTER_CALL = 2, COMMON = 0x40, RARE = 0x80, SWAP = 0xc0 };

#define RETURNS(name)	".p2align 6; .type " name ", @function; " name ": ret; .size " name ", 1;"

static const char program[] = ".type loop, @function; loop: call *%rbx; jmp loop; .size loop, 4;"
			      RETURNS("common") RETURNS("rare") RETURNS("swapcontext");

/* In their middle, ring 0 makes a rare call, and ring 1 starts the loop in a coroutine. */
static u64 add_ring(struct scene *scene, s32 cpu)
{
	struct encoder pt = {};
	u64 size;

	for (u64 segment = 1; segment <= SEGMENTS; segment++) {
		encode_header(&pt, segment * SEGMENT_NS, TEXT);
		if (segment == SEGMENTS / 2 && cpu <= 1) {
			encode_ip(&pt, ppt_tip, TEXT + (cpu ? SWAP : RARE));
			encode_ip(&pt, ppt_tip, TEXT + (cpu ? 0 : AFTER_CALL));
		}
		for (int call = 0; call < SEGMENT_CALLS; call++) {
			encode_ip(&pt, ppt_tip, TEXT + COMMON);
			encode_ip(&pt, ppt_tip, TEXT + AFTER_CALL);
		}
	}
	size = pt.bytes.count;
	scene_ring(scene, cpu, -1, &pt);
	return size;
}

FIXTURE(rings) {
	struct scene scene;
	struct session session;
	u64 ring_bytes;
};

/* Each CPU runs a thread of one process. The last has lost its older switch records. */
FIXTURE_SETUP(rings)
{
	struct scene *scene = &self->scene;

	self->session.options.jobs = 1;
	scene->pid = FIRST_TID;
	scene_begin(scene);
	scene_map_source(scene, FIRST_TID, PROGRAM, program);
	for (s32 cpu = 0; cpu < RINGS; cpu++) {
		scene_switch(scene, cpu, cpu < RINGS - 1 ? 10 : 9 * SEGMENT_NS, 0, FIRST_TID + cpu);
		self->ring_bytes = add_ring(scene, cpu);
	}
	scene_forget_switches(scene, RINGS - 1);
	scene_finish(scene);
}

FIXTURE_TEARDOWN(rings)
{
	close_session(&self->session);
	scene_free(&self->scene);
}

static u64 walked(const struct session *s, enum flow_detail detail)
{
	return decode_costs(s->decoder)->walked[detail];
}

static u64 calls_in_profile(struct session *s)
{
	struct profile profile;
	u64 calls = profile_build(&profile, &s->analysis, false, &s->err) ? 0 : profile.calls;

	profile_free(&profile);
	return calls;
}

TEST_F(rings, explain_decodes_once_where_there_are_no_lines)
{
	struct session *s = &self->session;
	struct explanation explanation;

	open_session(s, &self->scene, &(struct decode_selection){});
	ASSERT_EQ(0, explain(&explanation, &s->analysis, &(struct explain_request){ "rare" },
			     &s->err));
	EXPECT_EQ(FIRST_TID, explanation.tid);
	explain_free(&explanation);
	/* The first piece of a ring is decoded again for its first call. */
	EXPECT_LE(RINGS * self->ring_bytes, walked(s, FLOW_DETAIL_CALLS));
	EXPECT_GT(RINGS * self->ring_bytes * 3 / 2, walked(s, FLOW_DETAIL_CALLS));
	EXPECT_EQ(0, walked(s, FLOW_DETAIL_INSNS));
}

TEST_F(rings, opening_decodes_nothing)
{
	struct session *s = &self->session;

	open_session(s, &self->scene, &(struct decode_selection){});
	for (int detail = FLOW_DETAIL_COUNTS; detail <= FLOW_DETAIL_INSNS; detail++)
		EXPECT_EQ(0, walked(s, detail));
	array_for_each(ring, &decode_info(s->decoder)->rings)
		EXPECT_EQ(SEGMENT_NS, ring->start_ns);
}

TEST(capture_starts_before_its_first_switch)
{
	struct scene scene = { .pid = FIRST_TID };
	struct session session = {};

	scene_begin(&scene);
	scene_map_source(&scene, FIRST_TID, PROGRAM, program);
	scene_switch(&scene, 2, 10, 0, FIRST_TID);
	scene_switch(&scene, 2, 2 * SEGMENT_NS - 10, FIRST_TID, FIRST_TID + 1);
	add_ring(&scene, 2);
	scene_finish(&scene);
	open_session(&session, &scene, &(struct decode_selection){});
	EXPECT_EQ(SEGMENT_NS, decode_info(session.decoder)->start_ns);
	close_session(&session);
	scene_free(&scene);
}

TEST_F(rings, a_cpu_needs_only_its_ring)
{
	struct session *s = &self->session;
	u32 cpu = 3;

	open_session(s, &self->scene, &(struct decode_selection){ .cpus = { &cpu, 1 } });
	EXPECT_EQ(RING_CALLS, calls_in_profile(s));
	EXPECT_GT(2 * self->ring_bytes, walked(s, FLOW_DETAIL_CALLS));
	array_for_each(ring, &decode_totals(s->decoder)->rings) {
		EXPECT_EQ(SEGMENT_NS, ring->start_ns);
		EXPECT_EQ(SEGMENTS * SEGMENT_NS, ring->end_ns);
	}
}

TEST_F(rings, a_thread_also_needs_a_ring_whose_threads_are_unknown)
{
	struct session *s = &self->session;
	u32 tid = FIRST_TID + 3;

	open_session(s, &self->scene, &(struct decode_selection){ .tids = { &tid, 1 } });
	EXPECT_EQ(RING_CALLS, calls_in_profile(s));
	EXPECT_EQ(1, decode_totals(s->decoder)->gaps[DECODE_GAP_NO_THREAD]);
	EXPECT_GT(3 * self->ring_bytes, walked(s, FLOW_DETAIL_CALLS));
}

TEST_F(rings, a_thread_with_coroutines_needs_its_whole_process)
{
	struct session *s = &self->session;
	u32 tid = FIRST_TID + 1;

	open_session(s, &self->scene, &(struct decode_selection){ .tids = { &tid, 1 } });
	EXPECT_LT(RING_CALLS, calls_in_profile(s));
	EXPECT_LE(RINGS * self->ring_bytes, walked(s, FLOW_DETAIL_CALLS));
}

TEST_HARNESS_MAIN
