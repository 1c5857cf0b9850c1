// SPDX-License-Identifier: GPL-2.0-or-later
/* Small captures that together have every kind of record, and something for every view. */
#include <zstd.h>

#include "fuzz/exercise.h"
#include "unit/flow_random.h"
#include "unit/flow_scene.h"
#include "unit/sketch.h"

#define PID		7
#define LIBRARY		0x7f0000000000
#define MODULE		0xffffffffc0000000
#define TRACEPOINT_ID	(PTDEV_ID_PROBE + 2)
#define FUNCTION_SIZE	16

/* Every function is this, so that TIP packets alone steer the flow. */
static const u8 body[FUNCTION_SIZE] = {
	0xff, 0xe0,			/* 0: jmp *%rax */
	0xff, 0xd0, 0xff, 0xe0,		/* 2: call *%rax; jmp *%rax */
	0xc3,				/* 6: ret */
	0x48, 0xcf,			/* 7: iretq */
	0x0f, 0x05, 0xff, 0xe0,		/* 9: syscall; jmp *%rax */
};

enum { CALL = 2, AFTER_CALL = 4, RET = 6, IRET = 7, SYSCALL = 9, AFTER_SYSCALL = 11 };

/* The user's code has the same bytes and the same names. */
enum function { MAIN, WORK, LEAF, ENTRY, IRQ, FAULT, INT3, SWITCH_TO, THUNK, RETHOOK, FUNCTIONS };

static const char *const names[FUNCTIONS] = {
	"main", "work", "_ZN4shop4leafEi", "entry_SYSCALL_64", "asm_common_interrupt",
	"asm_exc_page_fault", "asm_exc_int3", "__switch_to", "__x86_indirect_thunk_rax",
	"arch_rethook_trampoline",
};

#define in_user(function)	(LIBRARY + (function) * FUNCTION_SIZE)
#define in_kernel(function)	(SCENE_KERNEL + (function) * FUNCTION_SIZE)

/* Two indirect branches: to the instruction at @from, and from there to @to. */
static void branch(struct encoder *trace, u64 from, u64 to)
{
	encode_ip(trace, ppt_tip, from);
	encode_ip(trace, ppt_tip, to);
}

static void interrupt(struct encoder *trace, u64 from, enum function handler)
{
	encode_ip(trace, ppt_fup, from);
	encode_ip(trace, ppt_tip, in_kernel(handler));
	branch(trace, in_kernel(handler) + IRET, from);
}

/* The thread sleeps in a system call, while another takes its CPU. */
static void sleep_in_kernel(struct scene *scene, struct encoder *trace, u64 *time)
{
	branch(trace, in_user(WORK) + SYSCALL, in_kernel(ENTRY));
	for (int turn = 0; turn < 2; turn++) {
		scene_switch(scene, 0, *time + 20, turn ? 0 : PID, turn ? PID : 0);
		encode_tsc(trace, *time += 50);
		branch(trace, in_kernel(ENTRY) + CALL, in_kernel(SWITCH_TO));
		branch(trace, in_kernel(SWITCH_TO) + RET, in_kernel(ENTRY) + AFTER_CALL);
		encode_tsc(trace, *time += 5000);
	}
	branch(trace, in_kernel(ENTRY) + IRET, in_user(WORK) + AFTER_SYSCALL);
}

/* Calls of work(), the last few of which are slow, each for its own reason. Returns the end. */
static u64 put_calls(struct scene *scene)
{
	struct encoder trace = {};
	u64 time = 1000;

	scene_switch(scene, 0, 500, 0, PID);
	encode_header(&trace, time, in_user(MAIN));
	for (int call = 0; call < 12; call++) {
		branch(&trace, in_user(MAIN) + CALL, in_user(WORK));
		if (call >= 8 && call < 11)
			interrupt(&trace, in_user(WORK), IRQ + call - 8);
		for (int leaf = 0; leaf < (call < 11 ? 1 : 3); leaf++) {
			branch(&trace, in_user(WORK) + CALL, in_user(LEAF));
			encode_tsc(&trace, time += 100 + call);
			branch(&trace, in_user(LEAF) + RET, in_user(WORK) + AFTER_CALL);
		}
		if (call == 11)
			sleep_in_kernel(scene, &trace, &time);
		branch(&trace, in_user(WORK) + RET, in_user(MAIN) + AFTER_CALL);
		if (call == 3) {
			encode_overflow(&trace);
			encode_ip(&trace, ppt_fup, in_user(MAIN));
		}
		if (call % 4 == 1)
			encode_header(&trace, time += 10, in_user(MAIN) + AFTER_CALL);
	}
	encode_header(&trace, time += 10, in_user(MAIN) + AFTER_CALL);
	scene_ring(scene, 0, -1, &trace);
	return time;
}

static void put_code(struct scene *scene, struct sketch *sketch)
{
	struct buffer text = {}, kallsyms = {}, map = {};

	for (enum function i = 0; i < FUNCTIONS; i++) {
		char *kernel = xformat("%llx T %s\n", in_kernel(i), names[i]);
		char *user = xformat("%lx %x %s\n", in_user(i), FUNCTION_SIZE, names[i]);

		put(&text, body, sizeof(body));
		put(&kallsyms, kernel, strlen(kernel));
		put(&map, user, strlen(user));
		free(kernel);
		free(user);
	}
	put_string(&kallsyms, "ffffffff81001000 T _etext\n");
	scene_kernel(scene, text.data, text.size, (const char *)kallsyms.data);
	scene_exec(scene, PID, 1);
	scene_map(scene, PID, 2, LIBRARY, "//anon", NULL, text.size);
	sketch_blob(sketch, (struct capture_blob){
		.type = CAPTURE_BLOB_MEMORY, .name = "//anon", .pid = PID, .address = LIBRARY,
		.size = text.size,
	}, text.data);
	sketch_blob(sketch, (struct capture_blob){
		.type = CAPTURE_BLOB_PERF_MAP, .pid = PID, .size = map.size,
	}, map.data);
	free(text.data);
	free(kallsyms.data);
	free(map.data);
}

static void put_journal(struct sketch *sketch, u64 end)
{
	struct ptdev_record_recorder recorder = { .name = "seed", .lost.samples = 1 };
	struct {
		struct ptdev_record_probe probe;
		char label[16];
	} probes[] = {
		{ { .id = PTDEV_ID_PROBE, .source = PTDEV_SOURCE_TRACE }, "intel_pt//" },
		{ { .id = PTDEV_ID_PROBE + 1, .source = PTDEV_SOURCE_UPROBE, .threshold_ns = 900 },
		  "slow:work>900ns" },
	};
	struct ptdev_record_filter filter = { .kind = PTDEV_FILTER_PID, .probes = 1, .start = PID };
	struct ptdev_record_state state = { .state = PTDEV_STATE_RUNNING };
	struct ptdev_record_member member = { .pid = PID, .tid = PID };
	struct ptdev_record_gap gap = { .cause = PTDEV_GAP_OFFLINE, .cpu = 1, .start = 1100 };
	struct ptdev_record_trigger trigger = {
		.probe = 1, .action = PTDEV_ACTION_FREEZE, .pid = PID, .tid = PID,
		.ip = in_user(WORK), .duration_ns = 10400,
	};

	sketch_own(sketch, PTDEV_RECORD_RECORDER, 1, &recorder, sizeof(recorder));
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
		probes[i].probe.label = (struct ptdev_span){ sizeof(probes->probe), 16 };
		sketch_own(sketch, PTDEV_RECORD_PROBE, 1, &probes[i], sizeof(*probes));
	}
	sketch_own(sketch, PTDEV_RECORD_FILTER, 1, &filter, sizeof(filter));
	sketch_own(sketch, PTDEV_RECORD_MEMBER, 2, &member, sizeof(member));
	sketch_own(sketch, PTDEV_RECORD_STATE, 3, &state, sizeof(state));
	sketch_own(sketch, PTDEV_RECORD_GAP, 1200, &gap, sizeof(gap));
	sketch_own(sketch, PTDEV_RECORD_TRIGGER, end, &trigger, sizeof(trigger));
}

/* A frozen flight recorder's trace of user and kernel code. */
static void put_traced(struct buffer *input)
{
	struct scene scene = { .kernel = true, .config = PT_CONFIG_NORETCOMP };
	struct sketch sketch = {};
	char *path;

	scene_begin(&scene);
	sketch.writer = scene.writer;
	put_code(&scene, &sketch);
	put_journal(&sketch, put_calls(&scene));
	scene_finish(&scene);
	path = xformat("/proc/self/fd/%d", scene.fd);
	put_file(input, path);
	free(path);
	scene_free(&scene);
}

/* Of the sketch's tracepoint, with every field that has a length. */
static void put_full_samples(struct sketch *sketch)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.config = 7,
		.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
			       PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
			       PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW |
			       PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER |
			       PERF_SAMPLE_STACK_USER | PERF_SAMPLE_AUX,
		.sample_regs_user = 1,
		.sample_id_all = 1,
	};

	capture_writer_add_id(sketch->writer,
			      capture_writer_add_event(sketch->writer, "sketch:event", &attr),
			      TRACEPOINT_ID, 0, -1, -1);
	for (u64 time = 10; time < 13; time++) {
		u64 words[] = {
			PERF_RECORD_SAMPLE, TRACEPOINT_ID, SCENE_KERNEL + 2, 1ULL << 32 | 1, time, 0,
			/* period, read */	time, 5,
			/* call chain */	5, PERF_CONTEXT_KERNEL, SCENE_KERNEL + 2, MODULE,
						PERF_CONTEXT_USER, LIBRARY + time,
			/* raw */		36, 0x6d6d6f63, 0, 0x4001cULL << 32, 0x612f,
			/* branches */		1, LIBRARY, LIBRARY + 4, 0,
			/* registers */		PERF_SAMPLE_REGS_ABI_64, 1,
			/* stack, aux */	8, 1, 8, 8, 1,
		};

		words[0] |= (u64)sizeof(words) << 48;
		capture_writer_records(sketch->writer, words, sizeof(words), &sketch->err);
	}
}

static void put_plain_record(struct sketch *sketch, u32 type, u16 misc, size_t size, u64 time)
{
	struct buffer record = {};

	memset(put(&record, NULL, size), 1, size);
	sketch_record(sketch, type, misc, &record, 1, time);
}

/* Samples, and code that comes, goes and changes. */
static void put_sampled(struct buffer *input, bool as_pipe, bool with_trace)
{
	struct ptdev_record_gap gap = { .offset = 8 };
	struct sketch sketch;

	sketch_begin(&sketch, "seed", as_pipe);
	sketch_blob(&sketch, (struct capture_blob){
		.type = CAPTURE_BLOB_KERNEL, .name = KERNEL_NAME, .address = SCENE_KERNEL
	}, "the text of a kernel");
	sketch_blob(&sketch, (struct capture_blob){ .type = CAPTURE_BLOB_KALLSYMS },
		    "ffffffff81000000 T _text\nffffffff81000002 T work\n"
		    "ffffffffc0000000 t old\t[old]\n");
	sketch_blob(&sketch, (struct capture_blob){
		.type = CAPTURE_BLOB_FILE, .name = "/a", .inode = 1
	}, "a library");
	sketch_comm(&sketch, 1, 1, "first", true);
	sketch_mmap(&sketch, 1, 2, LIBRARY, 4096, 0, 1, "/a");
	sketch_mmap(&sketch, 1, 2, LIBRARY + 4096, 4096, 0, 1, "/../a");
	sketch_fork(&sketch, 1, 2, 2, 3);
	sketch_mmap(&sketch, 2, 4, LIBRARY + 4, 2, 0, 0, "//anon");
	sketch_mmap(&sketch, 2, 4, LIBRARY - 4096, 4096, 0, 0, "[uprobes]");
	sketch_mmap(&sketch, 2, 4, LIBRARY - 8192, 4096, 0, 0, "[vdso]");
	sketch_poke(&sketch, 5, SCENE_KERNEL + 4, "text", "code");
	sketch_module(&sketch, 6, MODULE, PTDEV_MODULE_UNLOAD, "old");
	sketch_ksymbol(&sketch, 7, MODULE, 4, "program", false);
	sketch_code(&sketch, 7, MODULE, "prog");
	for (u64 time = 1; time < 10; time++) {
		sketch_sample(&sketch, 2, time, time % 2 ? LIBRARY + time : MODULE);
		sketch_sample(&sketch, 1, time, SCENE_KERNEL + time);
	}
	put_full_samples(&sketch);
	put_plain_record(&sketch, PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT, 8, 13);
	put_plain_record(&sketch, PERF_RECORD_SWITCH, 0, 8, 14);
	put_plain_record(&sketch, PERF_RECORD_LOST, 0, sizeof(struct perf_lost), 15);
	put_plain_record(&sketch, PERF_RECORD_THROTTLE, 0, sizeof(struct perf_throttle), 16);
	put_plain_record(&sketch, PERF_RECORD_AUX, 0, sizeof(struct perf_aux), 17);
	put_plain_record(&sketch, PERF_RECORD_EXIT, 0, sizeof(struct perf_task), 18);
	if (with_trace) {
		sketch_trace(&sketch, 0, 0, "some trace", 10);
		sketch_trace(&sketch, 0, 10, "and more", 8);
		sketch_own(&sketch, PTDEV_RECORD_GAP, 9, &gap, sizeof(gap));
	}
	sketch_finish(&sketch);
	put_file(input, "seed");
}

static void put_compressed(struct buffer *input, const struct buffer *records)
{
	u8 packed[4096];
	size_t size = ZSTD_compress(packed, sizeof(packed), records->data, records->size, 1);
	struct perf_header header = { PERF_RECORD_COMPRESSED, 0, sizeof(header) + size };

	put(input, &header, sizeof(header));
	put(input, packed, size);
}

/* What "perf record -z" would pipe: none of our records, and the samples compressed. */
static void put_perf_pipe(struct buffer *input)
{
	struct perf_build_id id = {
		{ PERF_RECORD_HEADER_BUILD_ID, PERF_RECORD_MISC_USER, sizeof(id) + 4 }, .id = { 1 },
	};
	struct buffer ours = {}, samples = {};

	put_sampled(&ours, true, false);
	put(input, ours.data, PERF_PIPE_HEADER_SIZE);
	for (size_t at = PERF_PIPE_HEADER_SIZE, size; at < ours.size; at += size) {
		const struct perf_tracing_data *record = (const void *)ours.data + at;
		u32 type = record->header.type;

		size = record->header.size +
		       (type == PERF_RECORD_HEADER_TRACING_DATA ? record->size : 0);
		if (type != PTDEV_RECORD_TYPE)
			put(type == PERF_RECORD_SAMPLE && size < 64 ? &samples : input, record, size);
	}
	put(input, &id, sizeof(id));
	put(input, "/a\0", 4);
	put_compressed(input, &samples);
	free(samples.data);
	free(ours.data);
}

/* Without their magic, our records are skipped, and the file is read as one of perf's. */
static void disown(struct buffer *input)
{
	const u64 magic = PTDEV_RECORD_MAGIC;
	u8 *at;

	while ((at = memmem(input->data, input->size, &magic, sizeof(magic))))
		*at = 0;
}

bool put_seed_capture(struct buffer *input, unsigned int index)
{
	char *path;

	switch (index) {
	case 0:
		put_traced(input);
		return true;
	case 1:
	case 2:
		put_sampled(input, index == 1, index == 2);
		return true;
	case 3:
		put_perf_pipe(input);
		return true;
	case 4:
		put_traced(input);
		disown(input);
		return true;
	case 5:
		path = xformat("%s/selftests/captures/v1.data", getenv("ROOT"));
		put_file(input, path);
		free(path);
		return true;
	default:
		return false;
	}
}
