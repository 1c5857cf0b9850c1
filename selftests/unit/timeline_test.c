// SPDX-License-Identifier: GPL-2.0-or-later
/* Whatever a wrap has taken, all that is said of a thread is true, or is said to be unknown. */
#include <stdio.h>

#include "kselftest_harness.h"
#include "made_machine.h"
#include "sketch.h"
#include "view/explain/explain.h"

#define SEEDS		25
#define CUTS		4
/* A real ring always has a PSB. */
#define KEPT_BYTES	500

struct checker {
	const struct made_machine *machine;
	struct made_capture how;
	struct decode_selection selection;
	u64 seed;
	u64 first[MADE_THREADS], last[MADE_THREADS];	/* of each thread's spans so far */

	u64 faults;
	/* In ticks, but for the calls. */
	u64 running, off_cpu, with_waker, placed_waits, not_traced, whole_calls, explained_waits;
};

#define CHECK(checker, condition, tid, time) ({						\
	if (!(condition) && (checker)->faults++ < 10)					\
		printf("# seed %llu, thread %d at %llu: %s\n", (checker)->seed, tid,	\
		       (u64)(time), #condition);					\
})

static const struct made_tick *truth(const struct checker *checker, s32 tid, u64 time)
{
	return &checker->machine->ticks[tid - MADE_FIRST_TID][(time - MADE_START_NS) / MADE_TICK_NS];
}

/* The outer frames may be unknown. Returns how many are known, or -1 if any is wrong. */
static int match_stack(const struct track *track, const struct made_tick *tick)
{
	int depth = tick->depth;

	for (size_t i = track->stack.count; i--; ) {
		const char *name = track->stack.items[i].function->name;

		if (*name != '[' && (!depth || tick->functions[--depth] != atoi(name + 1)))
			return -1;
	}
	return tick->depth - depth;
}

static void check_wait(struct checker *checker, const struct track *track, u64 time)
{
	const struct decode_function *leaf = track->stack.items[track->stack.count - 1].function;
	const struct made_tick *tick = truth(checker, track->tid, time);
	const struct decode_wait *wait = track->wait;
	s32 tid = track->tid;

	checker->off_cpu++;
	checker->placed_waits += match_stack(track, tick) > 0;
	if (leaf == &synth_functions[SYNTH_PREEMPTED])
		CHECK(checker, tick->state == MADE_PREEMPTED, tid, time);
	else if (leaf == &synth_functions[SYNTH_RUNNABLE])
		CHECK(checker, tick->state == MADE_WOKEN, tid, time);
	else if (wait->cause == DECODE_WAIT_UNKNOWN)
		CHECK(checker, tick->state > MADE_RUNNING, tid, time);
	else
		CHECK(checker, tick->state == MADE_ASLEEP ||
		      (tick->state == MADE_WOKEN && !wait->woken_ns), tid, time);

	if (wait->cause == DECODE_WAIT_TASK || wait->cause == DECODE_WAIT_TIMER)
		CHECK(checker, tick->waker == max(wait->other_tid, 0), tid, time);
	checker->with_waker += wait->cause == DECODE_WAIT_TASK;
}

/* Checks the time since the thread's last event, which belongs to the top of its stack. */
static void check_self(struct checker *checker, const struct track *track)
{
	const struct span *top = &track->stack.items[track->stack.count - 1];
	u64 *last = &checker->last[track->tid - MADE_FIRST_TID];

	for (u64 time = *last; time < track->time_ns; time += MADE_TICK_NS) {
		const struct made_tick *tick = truth(checker, track->tid, time);

		if (top->entry == ACTIVITY_NOT_TRACED) {
			CHECK(checker, track->stack.count == 1, track->tid, time);
			checker->not_traced++;
			continue;
		}
		CHECK(checker, match_stack(track, tick) >= 0, track->tid, time);
		if (top->entry == ACTIVITY_OFF_CPU) {
			check_wait(checker, track, time);
		} else {
			CHECK(checker, tick->state == MADE_RUNNING, track->tid, time);
			checker->running++;
		}
	}
	*last = track->time_ns;
}

/* A wait record is a nanosecond ahead of its switch. */
static void snap_to_tick(struct track *track)
{
	track->time_ns += track->time_ns % MADE_TICK_NS == MADE_TICK_NS - 1;
}

static void begin(struct track *track, struct span *span, void *context)
{
	struct checker *checker = context;
	size_t index = track->tid - MADE_FIRST_TID;
	struct track before = *track;

	CHECK(checker, index < MADE_THREADS, track->tid, track->time_ns);
	if (index >= MADE_THREADS)
		return;
	snap_to_tick(&before);
	if (--before.stack.count) {
		check_self(checker, &before);
		return;
	}
	/* The parts add up: no moment lies between two outermost spans. */
	CHECK(checker, !checker->first[index] || checker->last[index] == before.time_ns, track->tid,
	      track->time_ns);
	checker->first[index] = checker->first[index] ?: before.time_ns;
	checker->last[index] = before.time_ns;
}

static void end(struct track *track, struct span *span, void *context)
{
	struct checker *checker = context;
	const struct made_tick *first, *last;
	struct track now = *track;
	s32 tid = track->tid;

	if ((size_t)(tid - MADE_FIRST_TID) >= MADE_THREADS)
		return;
	snap_to_tick(&now);
	check_self(checker, &now);
	if (span->flags & DECODE_PARTIAL || *span->function->name == '[')
		return;

	first = truth(checker, tid, span->start_ns);
	last = truth(checker, tid, track->time_ns - MADE_TICK_NS);
	CHECK(checker, first->depth == last->depth && last[1].depth < last->depth, tid,
	      span->start_ns);
	CHECK(checker, MADE_START_NS + last->entered[last->depth - 1] * MADE_TICK_NS ==
	      span->start_ns, tid, span->start_ns);
	checker->whole_calls++;
}

static void check_explanation(struct checker *checker, struct analysis *analysis)
{
	const struct decode_trigger *trigger = explain_trigger(analysis->info);
	u64 start = trigger->time_ns - trigger->duration_ns, sum = 0, off_cpu = 0;
	struct explanation explanation;
	const u64 *parts = explanation.slow.parts;
	s32 tid = MADE_FIRST_TID;
	struct error err;
	int ret = explain(&explanation, analysis, &(struct explain_request){}, &err);

	CHECK(checker, !ret, tid, start);
	for (u64 time = start; time < trigger->time_ns; time += MADE_TICK_NS)
		off_cpu += truth(checker, tid, time)->state > MADE_RUNNING ? MADE_TICK_NS : 0;
	for (int part = 0; part < PART_COUNT; part++)
		sum += parts[part];
	CHECK(checker, explanation.open && explanation.slow.length == trigger->duration_ns, tid,
	      start);
	CHECK(checker, sum == trigger->duration_ns, tid, start);
	CHECK(checker, parts[PART_OFF_CPU] <= off_cpu, tid, start);
	CHECK(checker, parts[PART_OFF_CPU] + parts[PART_NOT_TRACED] >= off_cpu, tid, start);
	checker->explained_waits += parts[PART_OFF_CPU] / MADE_TICK_NS;
	explain_free(&explanation);
}

static void check_capture(struct checker *checker)
{
	const struct span_visitor visitor = { .begin = begin, .end = end, .context = checker };
	struct decode_options options = { .jobs = 1 };
	struct analysis analysis = {};
	struct decoder *decoder;
	struct scene scene = {};
	struct error err;

	memset(checker->first, 0, sizeof(checker->first));
	made_machine_capture(checker->machine, &checker->how, &scene);
	options.path = scene.path;
	decoder = decode_open(&options, &err);
	decode_select(decoder, &checker->selection);
	CHECK(checker, !analysis_init(&analysis, decoder, MEASURE_TIME, NULL, &err), 0, 0);
	CHECK(checker, !spans_run(&analysis, &visitor, &err), 0, 0);
	CHECK(checker, !decode_totals(decoder)->errors, 0, 0);
	if (checker->how.deadline_depth && !checker->selection.from_ns)
		check_explanation(checker, &analysis);
	analysis_free(&analysis);
	decode_close(decoder);
	scene_free(&scene);
}

static void cut_rings(struct checker *checker, u64 *random, bool switches)
{
	for (int cpu = 0; cpu < MADE_CPUS; cpu++) {
		const struct made_cpu *made = &checker->machine->cpus[cpu];
		size_t most = made->trace.bytes.count - KEPT_BYTES;

		checker->how.lost_bytes[cpu] = sketch_random(random) % 4 && (ssize_t)most > 0 ?
					       sketch_random(random) % most : 0;
		checker->how.lost_switches[cpu] = switches && sketch_random(random) % 2 ?
						  sketch_random(random) % made->switches.count : 0;
	}
}

FIXTURE(timeline) {};

FIXTURE_VARIANT(timeline) {
	bool cpu_wide, waits;
};

FIXTURE_VARIANT_ADD(timeline, tasks) { .waits = true };
FIXTURE_VARIANT_ADD(timeline, cpus) { .cpu_wide = true, .waits = true };
FIXTURE_VARIANT_ADD(timeline, tasks_without_wait_records) {};
FIXTURE_VARIANT_ADD(timeline, cpus_without_wait_records) { .cpu_wide = true };

FIXTURE_SETUP(timeline)
{
}

FIXTURE_TEARDOWN(timeline)
{
}

static struct made_machine *next_machine(struct checker *checker, bool cpu_wide, bool waits)
{
	struct made_machine *machine = made_machine_run(++checker->seed);

	checker->machine = machine;
	checker->how = (struct made_capture){
		.cpu_wide = cpu_wide, .waits = waits,
		.deadline_depth = machine->ticks[0][MADE_TICKS - 1].depth > 1,
	};
	return machine;
}

/* From its first switch-in, or from @from, each thread is known until the end. */
static void check_complete(struct checker *checker, u64 from, u64 to)
{
	for (s32 i = 0, tid = MADE_FIRST_TID; i < MADE_THREADS; i++, tid++) {
		u64 born = from;

		while (born < to && truth(checker, tid, born)->state == MADE_UNBORN)
			born += MADE_TICK_NS;
		/* A running thread's frames begin and end with an event of its own. */
		if (born < to && truth(checker, tid, born)->state > MADE_RUNNING)
			CHECK(checker, checker->first[i] == born, tid, born);
		if (truth(checker, tid, to - MADE_TICK_NS)->state > MADE_RUNNING)
			CHECK(checker, checker->last[i] == to, tid, to);
	}
}

TEST_F(timeline, whole_capture_leaves_nothing_unknown)
{
	struct checker checker = {};

	while (checker.seed < SEEDS) {
		struct made_machine *machine = next_machine(&checker, variant->cpu_wide,
							    variant->waits);

		check_capture(&checker);
		check_complete(&checker, MADE_START_NS, MADE_END_NS);
		checker.selection.from_ns = MADE_START_NS + 600 * MADE_TICK_NS;
		checker.selection.to_ns = MADE_START_NS + 700 * MADE_TICK_NS;
		check_capture(&checker);
		check_complete(&checker, checker.selection.from_ns, checker.selection.to_ns);
		checker.selection = (struct decode_selection){};
		made_machine_free(machine);
	}
	EXPECT_EQ(0, checker.faults);
	EXPECT_EQ(0, checker.not_traced);
	EXPECT_EQ(checker.off_cpu, checker.placed_waits);
	EXPECT_EQ(variant->waits, checker.with_waker > 0);
	EXPECT_LT(0, checker.whole_calls);
}

TEST_F(timeline, cut_rings_give_the_truth_or_unknown)
{
	struct checker checker = {};
	u64 random = 1;

	while (checker.seed < SEEDS) {
		struct made_machine *machine = next_machine(&checker, variant->cpu_wide,
							    variant->waits);

		for (int cut = 0; cut < CUTS; cut++) {
			cut_rings(&checker, &random, cut % 2);
			check_capture(&checker);
		}
		made_machine_free(machine);
	}
	EXPECT_EQ(0, checker.faults);
	/* Calling everything unknown would be true too. */
	EXPECT_LT(0, checker.not_traced);
	EXPECT_LT(checker.not_traced, checker.off_cpu + checker.running);
	EXPECT_LT(checker.off_cpu / 2, checker.placed_waits);
	EXPECT_EQ(variant->waits, checker.with_waker > 0);
	EXPECT_LT(0, checker.explained_waits);
	EXPECT_LT(0, checker.whole_calls);
}

static int add_wait(const struct decode_event *event, void *total)
{
	*(u64 *)total += event->time_ns - event->wait_from_ns;
	return 0;
}

/* With samples only, nothing else tells of a thread that has kept its CPU until it hangs. */
TEST(first_wait_is_still_open)
{
	struct ptdev_record_wait wait = { .start = 1000, .tid = 7, .flags = PTDEV_WAIT_OPEN, .cpu = -1 };
	struct scene scene = {};
	struct decoder *decoder;
	struct error err;
	u64 total = 0;

	scene_begin(&scene);
	scene_exec(&scene, 7, 100);
	scene_own(&scene, PTDEV_RECORD_WAIT, 5000, &wait, sizeof(wait));
	scene_exec(&scene, 8, 5000);
	scene_finish(&scene);
	decoder = decode_open(&(struct decode_options){ .path = scene.path }, &err);
	ASSERT_NE(NULL, decoder) TH_LOG("%s", err.text);
	EXPECT_EQ(0, decode_run(decoder, &(struct decode_request){
		.want = DECODE_WANT(DECODE_WAIT), .handle = add_wait, .context = &total,
	}, &err));
	EXPECT_EQ(4000, total);
	decode_close(decoder);
	scene_free(&scene);
}

TEST_HARNESS_MAIN
