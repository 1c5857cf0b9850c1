// SPDX-License-Identifier: GPL-2.0-or-later
#include <assert.h>
#include <linux/ptdev.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <sys/mman.h>

#include "flow_random.h"
#include "flow_scene.h"

#define PT_PMU_TYPE	8
#define EVENT_ID	1
#define SWITCH_LENGTH	10

struct sample_id {
	s32 pid, tid;
	u64 time;
	s32 cpu, reserved;
	u64 id;
};

static struct error err;

static void check(bool ok)
{
	if (!ok) {
		fprintf(stderr, "%s\n", err.text);
		abort();
	}
}

void scene_begin(struct scene *scene)
{
	struct perf_event_attr attr = {
		.type = PT_PMU_TYPE,
		.size = sizeof(attr),
		.config = scene->config | PT_CONFIG_TSC,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER,
		.exclude_kernel = !scene->kernel,
		.sample_id_all = 1,
		.context_switch = 1,
	};
	struct capture_machine machine = {
		.arch = "x86_64",
		.cpu_vendor = "GenuineIntel",
		.cpu_family = scene->cpu_model ? 6 : 0,
		.cpu_model = scene->cpu_model,
		.cpu_count = 2,
		.clock = { .known = true, .mult = 1 << 10, .shift = 10 },
		.pt_pmu_type = PT_PMU_TYPE,
		.tsc_ctc_numerator = 2 * RANDOM_TSC_PER_CTC,
		.tsc_ctc_denominator = 2,
		.nominal_ratio = RANDOM_NOMINAL_RATIO,
	};
	unsigned int event;

	scene->fd = memfd_create("scene", MFD_CLOEXEC);
	snprintf(scene->path, sizeof(scene->path), "/proc/self/fd/%d", scene->fd);
	scene->writer = capture_writer_new(scene->fd, "scene");
	event = capture_writer_add_event(scene->writer, "intel_pt", &attr);
	capture_writer_add_id(scene->writer, event, EVENT_ID, 0, 0, -1);
	check(!capture_writer_begin(scene->writer, &machine, 0, &err));
}

/* @record begins with its header, whose size is filled in here. */
static s32 process_of(const struct scene *scene, s32 tid)
{
	return tid > 0 && scene->pid ? scene->pid : tid;
}

static void write_record(struct scene *scene, const void *record, size_t size, const void *tail,
			 size_t tail_size, struct sample_id id)
{
	size_t total = round_up(size + tail_size, 8) + sizeof(id);
	struct perf_header *header = xzalloc(total);

	id.tid = id.pid;
	id.pid = process_of(scene, id.tid);
	id.id = EVENT_ID;
	memcpy(mempcpy(header, record, size), tail, tail_size);
	memcpy((u8 *)header + total - sizeof(id), &id, sizeof(id));
	header->size = total;
	check(!capture_writer_records(scene->writer, header, total, &err));
	free(header);
}

void scene_map(struct scene *scene, s32 pid, u64 time, u64 address, const char *name,
	       const void *bytes, size_t size)
{
	struct perf_mmap2 record = {
		.header = { PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, 0 },
		.pid = pid,
		.tid = pid,
		.start = address,
		.length = round_up(size, 4096),
		.inode = ++scene->inodes,
		.prot = PROT_READ | PROT_EXEC,
	};
	struct capture_blob blob = {
		.type = CAPTURE_BLOB_FILE,
		.name = name,
		.size = size,
		.inode = record.inode,
	};

	if (bytes)
		check(!capture_writer_blob(scene->writer, &blob, bytes, &err));
	write_record(scene, &record, sizeof(record), name, strlen(name) + 1,
		     (struct sample_id){ .pid = pid, .time = time });
}

static struct ptdev_record own_header(u16 kind, u64 time, size_t size)
{
	return (struct ptdev_record){
		.header = { .type = PTDEV_RECORD_TYPE, .size = size },
		.magic = PTDEV_RECORD_MAGIC,
		.version = PTDEV_RECORD_VERSION,
		.kind = kind,
		.time = time,
	};
}

void scene_own(struct scene *scene, u16 kind, u64 time, void *record, size_t size)
{
	*(struct ptdev_record *)record = own_header(kind, time, size);
	check(!capture_writer_records(scene->writer, record, size, &err));
}

void scene_forget_switches(struct scene *scene, s32 cpu)
{
	struct ptdev_record_ring ring = {
		.record = own_header(PTDEV_RECORD_RING, 1, sizeof(ring)),
		.flags = PTDEV_RING_FORGETFUL,
		.ring = cpu,
		.cpu = cpu,
	};

	check(!capture_writer_records(scene->writer, &ring, sizeof(ring), &err));
}

void scene_map_source(struct scene *scene, s32 pid, u64 address, const char *source)
{
	static u8 object[32 * 1024];
	FILE *file = popen("cc -shared -nostdlib -Wl,-Ttext=0x1000 -o made.so -x assembler -", "w");

	if (!file || fprintf(file, "%s\n", source) < 0 || pclose(file))
		abort();
	file = fopen("made.so", "r");
	if (!file)
		abort();
	scene_map(scene, pid, 1, address, "/made.so", object, fread(object, 1, sizeof(object), file));
	fclose(file);
}

void scene_code(struct scene *scene, s32 pid, u64 time, u64 address, const void *bytes,
		size_t size)
{
	size_t total = round_up(sizeof(struct ptdev_record_code) + size, 8);
	struct ptdev_record_code *code = xzalloc(total);

	code->record = own_header(PTDEV_RECORD_CODE, time, total);
	code->address = address;
	code->pid = pid;
	code->bytes = (struct ptdev_span){ sizeof(*code), size };
	memcpy(code + 1, bytes, size);
	check(!capture_writer_records(scene->writer, code, total, &err));
	free(code);
}

void scene_unnamed(struct scene *scene, u64 time, u64 address, const char *name,
		   const void *bytes, size_t size)
{
	struct perf_ksymbol record = {
		.header.type = PERF_RECORD_KSYMBOL, .address = address, .length = size,
	};

	write_record(scene, &record, sizeof(record), name, strlen(name) + 1,
		     (struct sample_id){ .time = time });
	scene_code(scene, -1, time, address, bytes, size);
}

void scene_exec(struct scene *scene, s32 pid, u64 time)
{
	struct perf_comm record = { { PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, 0 }, pid, pid };

	write_record(scene, &record, sizeof(record), "new", 4,
		     (struct sample_id){ .pid = pid, .time = time });
}

void scene_kernel(struct scene *scene, const void *text, size_t size, const char *symbols)
{
	struct capture_blob blob = {
		.type = CAPTURE_BLOB_KALLSYMS, .name = "kallsyms", .size = strlen(symbols),
	};

	check(!capture_writer_blob(scene->writer, &blob, symbols, &err));
	blob = (struct capture_blob){
		.type = CAPTURE_BLOB_KERNEL,
		.name = "[kernel.kallsyms]",
		.size = size,
		.address = SCENE_KERNEL,
	};
	check(!capture_writer_blob(scene->writer, &blob, text, &err));
}

void scene_poke(struct scene *scene, u64 time, u64 address, const void *old, const void *new,
		size_t size)
{
	struct perf_text_poke record = {
		{ PERF_RECORD_TEXT_POKE, PERF_RECORD_MISC_KERNEL, 0 }, address, size, size,
	};
	u8 bytes[32];

	assert(2 * size <= sizeof(bytes));
	memcpy(mempcpy(bytes, old, size), new, size);
	write_record(scene, &record, sizeof(record), bytes, 2 * size,
		     (struct sample_id){ .time = time });
}

void scene_switch_record(struct scene *scene, s32 cpu, u64 time, u16 misc, s32 tid, s32 other)
{
	struct perf_switch_cpu_wide record = {
		{ other < 0 ? PERF_RECORD_SWITCH : PERF_RECORD_SWITCH_CPU_WIDE, misc, 0 },
		process_of(scene, other), other,
	};

	write_record(scene, &record, other < 0 ? sizeof(record.header) : sizeof(record), "", 0,
		     (struct sample_id){ .pid = tid, .time = time, .cpu = cpu });
}

void scene_made_up_switch(struct scene *scene, s32 cpu, u64 time, s32 tid)
{
	struct perf_switch_cpu_wide record = { { PERF_RECORD_SWITCH_CPU_WIDE }, -1, -1 };

	write_record(scene, &record, sizeof(record), "", 0,
		     (struct sample_id){ .pid = tid, .time = time, .cpu = cpu });
}

void scene_switch(struct scene *scene, s32 cpu, u64 time, s32 from, s32 to)
{
	scene_switch_record(scene, cpu, time, PERF_RECORD_MISC_SWITCH_OUT, from, to);
	scene_switch_record(scene, cpu, time + SWITCH_LENGTH, 0, to, from);
}

void scene_chunk(struct scene *scene, s32 cpu, s32 tid, u64 offset, const u8 *bytes, size_t size)
{
	size_t padded = round_up(size, 8);
	struct perf_auxtrace *record = xzalloc(sizeof(*record) + padded);

	*record = (struct perf_auxtrace){
		.header = { PERF_RECORD_AUXTRACE, 0, sizeof(*record) },
		.size = padded,
		.offset = offset,
		.reference = scene->reference,
		.ring = max(cpu, 0),
		.tid = tid,
		.cpu = cpu,
	};
	memcpy(record + 1, bytes, size);
	check(!capture_writer_records(scene->writer, record, sizeof(*record) + padded, &err));
	free(record);
}

void scene_ring(struct scene *scene, s32 cpu, s32 tid, struct encoder *trace)
{
	encode_flush(trace);
	scene_chunk(scene, cpu, tid, 0, trace->bytes.items, trace->bytes.count);
	free(trace->bytes.items);
	*trace = (struct encoder){ 0 };
}

void scene_finish(struct scene *scene)
{
	check(!capture_writer_finish(scene->writer, &err));
	scene->capture = capture_open(scene->path, &err);
	check(scene->capture);
	scene->images = images_new(scene->capture, NULL, &err);
	check(scene->images);
}

struct flow *scene_flow(struct scene *scene, enum flow_detail detail, enum flow_engine engine,
			unsigned int jobs)
{
	flow_source_free(scene->source);
	scene->source = flow_source_new(scene->capture, scene->images, engine, jobs);
	return flow_open(scene->source, &(struct flow_options){ .detail = detail });
}

void scene_free(struct scene *scene)
{
	flow_source_free(scene->source);
	scene->source = NULL;
	images_free(scene->images);
	capture_close(scene->capture);
	capture_writer_free(scene->writer);
	close(scene->fd);
}

static void see_batch(struct seen *seen, const struct flow_batch *batch, u64 *time)
{
	u64 instructions = seen->instructions;

	for (const struct flow_event *e = batch->events; e < batch->events + batch->count; e++) {
		u64 address = e->from;

		seen->ordered &= e->time >= *time;
		seen->errors += e->type == FLOW_ERROR;
		*time = e->time;
		instructions += e->instructions;
		if (e->type != FLOW_RANGE)
			*array_push(&seen->events) = (struct seen_event){ *e, batch->tid, instructions };
		for (u32 i = 0; e->type == FLOW_RANGE && i < e->instructions; i++) {
			*array_push(&seen->addresses) = address;
			address += e->code->sizes[i];
		}
	}
	seen->instructions += batch->instructions;
	seen->calls += batch->calls;
}

void scene_decode(struct scene *scene, struct seen *seen, enum flow_detail detail,
		  enum flow_engine engine, unsigned int jobs)
{
	struct flow *flow = scene_flow(scene, detail, engine, jobs);
	const struct flow_batch *batch;
	size_t rings;
	u64 time = 0;

	*seen = (struct seen){ .ordered = true };
	while ((batch = flow_next(flow)))
		see_batch(seen, batch, &time);
	seen->fallbacks = flow_rings(flow, &rings)->fallbacks;
	flow_close(flow);
}

void seen_free(struct seen *seen)
{
	free(seen->events.items);
	free(seen->addresses.items);
}

bool seen_alike(const struct seen *a, const struct seen *b)
{
	for (size_t i = 0; i < min(a->events.count, b->events.count); i++) {
		const struct seen_event *x = &a->events.items[i], *y = &b->events.items[i];

		if (x->event.type == y->event.type && x->event.time == y->event.time &&
		    x->event.from == y->event.from && x->event.to == y->event.to &&
		    x->event.size == y->event.size && x->event.flags == y->event.flags &&
		    x->tid == y->tid && x->instructions == y->instructions)
			continue;
		for (const struct seen_event *e = x; e; e = e == x ? y : NULL)
			printf("# event %zu: type %d at %llu, %llx to %llx, flags %x, after %llu\n", i,
			       e->event.type, e->event.time, e->event.from, e->event.to,
			       e->event.flags, e->instructions);
		return false;
	}
	return a->events.count == b->events.count && a->instructions == b->instructions &&
	       a->calls == b->calls;
}

static void tell_event(FILE *story, const struct flow_event *event)
{
	static const char *const words[FLOW_ERROR + 1] = {
		[FLOW_INTERRUPT] = "interrupt", [FLOW_TX_BEGIN] = "begin",
		[FLOW_TX_COMMIT] = "commit", [FLOW_TX_ABORT] = "abort", [FLOW_DISABLE] = "off",
		[FLOW_OVERFLOW] = "overflow", [FLOW_GAP] = "gap", [FLOW_NO_THREAD] = "nobody",
	}, *const errors[] = {
		"no-code", "bad-insn", "mismatch", "bad-packet", "loop", "no-sync",
		[FLOW_ERROR_FILTER_EXIT] = "filter-exit",
	};
	u64 address = event->from;

	if (event->type == FLOW_ERROR)
		fprintf(story, " %s", errors[event->error]);
	else if (event->type == FLOW_PTWRITE)
		fprintf(story, " ptwrite=%llx", event->value);
	else if (event->flags & FLOW_BREAKPOINT)
		fputs(" breakpoint", story);
	else if (words[event->type])
		fprintf(story, " %s", words[event->type]);
	for (u32 i = 0; event->type == FLOW_RANGE && i < event->instructions; i++) {
		fprintf(story, " %llx", address & 0xffff);
		address += event->code->sizes[i];
	}
}

const char *scene_story_of(struct scene *scene, enum flow_engine engine)
{
	static char stories[2][4096];
	struct flow *flow = scene_flow(scene, FLOW_DETAIL_INSNS, engine, 1);
	FILE *story = fmemopen(stories[engine], sizeof(stories[engine]) - 1, "w");
	const struct flow_batch *batch;
	s32 tid = -2;

	while ((batch = flow_next(flow))) {
		if (batch->tid != tid && batch->instructions) {
			tid = batch->tid;
			fprintf(story, " [%d]", tid);
		}
		for (size_t i = 0; i < batch->count; i++)
			tell_event(story, &batch->events[i]);
	}
	fputs(ftell(story) ? "" : " ", story);
	fclose(story);
	flow_close(flow);
	return stories[engine] + 1;
}

const char *scene_story(struct scene *scene)
{
	static char both[8300];
	const char *walker = scene_story_of(scene, FLOW_ENGINE_WALKER);
	const char *libipt = scene_story_of(scene, FLOW_ENGINE_LIBIPT);

	if (!strcmp(walker, libipt))
		return walker;
	snprintf(both, sizeof(both), "walker: %s; libipt: %s", walker, libipt);
	return both;
}
