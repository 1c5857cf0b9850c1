// SPDX-License-Identifier: GPL-2.0-or-later
#include <assert.h>

#include "base/hash.h"
#include "base/sysfile.h"
#include "capture/tracepoints.h"
#include "image/images.h"
#include "unit/exercise.h"
#include "unit/sketch.h"

#define KERNEL		0xffffffff81000000
#define MODULE		0xffffffffc0000000
#define LIBRARY		0x7f0000000000
#define JIT_SIZE	64

/* Keeps the compiler from dropping the reads. */
static u64 checksum;

static void touch(const void *bytes, size_t size)
{
	if (size)
		__atomic_fetch_add(&checksum, hash_bytes(bytes, size), __ATOMIC_RELAXED);
}

static void touch_text(const char *text)
{
	touch(text, text ? strlen(text) : 0);
}

static void put_file(struct buffer *input, const char *path)
{
	size_t size;
	void *bytes = sysfile_read_bytes(&size, "%s", path);

	assert(bytes);
	put(input, bytes, size);
	free(bytes);
}

static bool look_at(struct images *images, s32 pid, u64 address, u64 time)
{
	const struct code *code = images_code_near(images, pid, address, time, NULL);
	struct source_frame frames[4];

	if (!code)
		return false;
	assert(code->start <= address && address < code->end && code->end <= code->limit);
	if (code->bytes) {
		touch(code->bytes + (address - code->start), 1);
		touch(code->bytes + (code->limit - code->start - 1), 1);
	} else {
		touch_text(code_missing(code));
	}
	touch_text(symbol_name(code_function(code, address, NULL)));
	for (size_t count = code_source(code, address, frames, ARRAY_SIZE(frames)); count--;)
		touch_text(frames[count].file);
	return code->bytes;
}

static void use_sample(struct images *images, const struct capture_record *record)
{
	struct capture_sample sample;

	capture_sample_parse(record, &sample);
	touch(sample.read, sample.read_words * sizeof(u64));
	touch(sample.callchain, sample.callchain_count * sizeof(u64));
	touch(sample.branches, sample.branch_count * sizeof(*sample.branches));
	touch(sample.raw, sample.raw_size);
	touch(sample.stack, sample.stack_size);
	touch(sample.aux, sample.aux_size);
	look_at(images, record->pid, sample.ip, record->time);
	touch_text(images_thread_name(images, record->tid, record->time));
}

static u64 use_records(const struct capture *capture, struct images *images)
{
	struct capture_cursor *cursor = capture_cursor_new(capture, CAPTURE_ALL);
	struct capture_record record;
	u64 samples = 0;

	while (capture_cursor_next(cursor, &record)) {
		const struct perf_text_poke *poke = record.data;
		const struct perf_mmap *mmap = record.data;

		touch(record.data, record.size);
		if (record.type == PERF_RECORD_SAMPLE) {
			use_sample(images, &record);
			samples++;
		} else if (record.type == PERF_RECORD_MMAP || record.type == PERF_RECORD_MMAP2) {
			look_at(images, mmap->pid, mmap->start, record.time);
			look_at(images, mmap->pid, mmap->start + mmap->length - 1, 0);
		} else if (record.type == PERF_RECORD_TEXT_POKE) {
			look_at(images, -1, poke->address, record.time);
			look_at(images, -1, poke->address - 1, 0);
		}
	}
	capture_cursor_free(cursor);
	return samples;
}

u64 exercise_capture_file(const char *path)
{
	struct error err = {};
	struct capture *capture = capture_open(path, &err);
	struct images *images;
	u64 found;

	assert(capture || err.text[0]);
	if (!capture)
		return 0;
	unsetenv("DEBUGINFOD_URLS");
	images = images_new(capture, NULL, &err);
	assert(images);
	found = use_records(capture, images);
	array_for_each(event, &capture->events)
		touch_text(capture_tracepoint(capture, *event) ? NULL : (*event)->name);
	array_for_each(trace, &capture->traces) {
		found += trace->size;
		array_for_each(chunk, &trace->chunks)
			touch(chunk->data, chunk->size);
	}
	images_free(images);
	capture_close(capture);
	return found;
}

static void seed_either(struct buffer *input, bool as_pipe)
{
	struct ptdev_record_gap gap = { .offset = 8 };
	struct sketch sketch;

	sketch_begin(&sketch, "seed", as_pipe);
	sketch_blob(&sketch, (struct capture_blob){
		.type = CAPTURE_BLOB_KERNEL, .name = KERNEL_NAME, .address = KERNEL
	}, "the text of a kernel");
	sketch_blob(&sketch, (struct capture_blob){ .type = CAPTURE_BLOB_KALLSYMS },
		    "ffffffff81000000 T _text\nffffffffc0000000 t old\t[old]\n");
	sketch_blob(&sketch, (struct capture_blob){
		.type = CAPTURE_BLOB_FILE, .name = "/a", .inode = 1
	}, "a library");
	sketch_comm(&sketch, 1, 1, "first", true);
	sketch_mmap(&sketch, 1, 2, LIBRARY, 4096, 0, 1, "/a");
	sketch_fork(&sketch, 1, 2, 2, 3);
	sketch_mmap(&sketch, 2, 4, LIBRARY + 4, 2, 0, 0, "//anon");
	sketch_mmap(&sketch, 2, 4, LIBRARY - 4096, 4096, 0, 0, "[uprobes]");
	sketch_poke(&sketch, 5, KERNEL + 4, "text", "code");
	sketch_module(&sketch, 6, MODULE, PTDEV_MODULE_UNLOAD, "old");
	sketch_ksymbol(&sketch, 7, MODULE, 4, "program", false);
	sketch_code(&sketch, 7, MODULE, "prog");
	for (u64 time = 1; time < 10; time++) {
		sketch_sample(&sketch, 2, time, time % 2 ? LIBRARY + time : MODULE);
		sketch_sample(&sketch, 1, time, KERNEL + time);
	}
	sketch_trace(&sketch, 0, 0, "some trace", 10);
	sketch_trace(&sketch, 0, 10, "and more", 8);
	sketch_own(&sketch, PTDEV_RECORD_GAP, 9, &gap, sizeof(gap));
	sketch_finish(&sketch);
	put_file(input, "seed");
}

static void seed_capture(struct buffer *input)
{
	seed_either(input, false);
}

static void seed_pipe(struct buffer *input)
{
	seed_either(input, true);
}

static u64 run_capture(const u8 *input, size_t size)
{
	sketch_save("input", input, size);
	return exercise_capture_file("input");
}

const struct exercise capture_exercise = { "capture", seed_capture, run_capture };
const struct exercise pipe_exercise = { "pipe", seed_pipe, run_capture };

static void seed_jitdump(struct buffer *input)
{
	sketch_jit_function(input, 100, LIBRARY, "first");
	sketch_jit_function(input, 200, LIBRARY + 2, "second");
	sketch_jit_function(input, 300, LIBRARY + 20, "third");
}

/* The same bytes serve as a perf map and as kallsyms. */
static u64 run_jitdump(const u8 *input, size_t size)
{
	struct capture_blob blob = { .type = CAPTURE_BLOB_FILE, .inode = 1, .size = size };
	struct capture *capture;
	struct images *images;
	struct sketch sketch;
	u64 found = 0;

	if (!size)
		return 0;
	symtab_free(symtab_parse_perf_map((const char *)input, size));
	symtab_free(symtab_parse_kallsyms((const char *)input, size));

	sketch_begin(&sketch, "input", false);
	sketch_blob(&sketch, blob, input);
	sketch_mmap(&sketch, 1, 1, 4096, 4096, 0, 1, "/jit-1.dump");
	capture = sketch_open(&sketch);
	images = images_new(capture, NULL, &sketch.err);
	for (u64 offset = 0; offset < JIT_SIZE; offset++)
		found += look_at(images, 1, LIBRARY + offset, offset * 10);
	images_free(images);
	capture_close(capture);
	return found;
}

const struct exercise jitdump_exercise = { "jitdump", seed_jitdump, run_jitdump };

static void seed_binary(struct buffer *input)
{
	char *path = xformat("%s/image_sample", getenv("WORKLOADS"));

	put_file(input, path);
	free(path);
}

static u64 run_binary(const u8 *input, size_t size)
{
	u8 *copy = memcpy(xmalloc_bytes(size), input, size);
	const struct symbol *symbols = NULL;
	struct source_frame frames[4];
	struct binary *binary;
	struct error err;
	size_t count = 0;

	unsetenv("DEBUGINFOD_URLS");
	binary = binary_from_memory("/nonexistent/input", copy, size, NULL, &err);
	if (binary)
		symbols = symtab_symbols(binary_symbols(binary), &count);
	for (size_t i = 0; i < count; i++) {
		touch_text(symbol_name(&symbols[i]));
		symtab_find(binary_symbols(binary), symbols[i].address + 1);
		if (binary_source(binary, symbols[i].address + 1, frames, ARRAY_SIZE(frames)))
			touch_text(frames[0].function);
	}
	binary_close(binary);
	free(copy);
	return count;
}

const struct exercise binary_exercise = { "binary", seed_binary, run_binary };
