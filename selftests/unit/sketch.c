// SPDX-License-Identifier: GPL-2.0-or-later
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "capture/input.h"
#include "unit/sketch.h"

static const char tracepoint_format[] =
	"name: event\nID: 7\nformat:\n"
	"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
	"\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:1;\n"
	"\tfield:__data_loc char[] path;\toffset:24;\tsize:4;\tsigned:1;\n\n"
	"print fmt: \"%s\", REC->comm\n";

static void check(struct sketch *sketch, int ret)
{
	if (ret)
		errx(1, "%s", sketch->err.text);
}

void sketch_begin(struct sketch *sketch, const char *path, bool as_pipe)
{
	const struct capture_machine machine = {
		.hostname = "sketch", .release = "6.1.0-sketch", .arch = "x86_64",
		.cpu_vendor = "GenuineIntel", .cpu_family = 6, .cpu_model = 94, .cpu_stepping = 3,
		.cpu_count = 2, .clock = { .known = true, .shift = 10, .mult = 512, .zero = 7 },
		.pt_pmu_type = SKETCH_PT_TYPE, .tsc_ctc_numerator = 100, .tsc_ctc_denominator = 2,
		.nominal_ratio = 20,
	};
	struct perf_event_attr attr = {
		.type = SKETCH_PT_TYPE,
		.config = PT_CONFIG_TSC,
		.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
			       PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
		.sample_id_all = 1,
	};
	struct capture_writer *writer;

	sketch->path = path;
	sketch->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | (as_pipe ? O_APPEND : 0), 0600);
	if (sketch->fd < 0)
		err(1, "%s", path);
	writer = capture_writer_new(sketch->fd, path);
	sketch->writer = writer;
	capture_writer_add_id(writer, capture_writer_add_event(writer, "intel_pt//", &attr),
			      SKETCH_PT_ID, 0, -1, -1);
	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_CPU_CLOCK;
	attr.sample_period = 1000;
	capture_writer_add_id(writer, capture_writer_add_event(writer, "my-clock", &attr),
			      SKETCH_CLOCK_ID, 0, -1, -1);
	if (as_pipe)
		capture_writer_add_tracepoint(writer, "sketch", tracepoint_format);
	check(sketch, capture_writer_begin(writer, &machine, 0, &sketch->err));
}

void sketch_finish(struct sketch *sketch)
{
	check(sketch, capture_writer_finish(sketch->writer, &sketch->err));
	capture_writer_free(sketch->writer);
	close(sketch->fd);
}

struct capture *sketch_open(struct sketch *sketch)
{
	struct capture *capture;

	sketch_finish(sketch);
	capture = capture_open(sketch->path, &sketch->err);
	check(sketch, !capture);
	return capture;
}

static void emit(struct sketch *sketch, u32 type, u16 misc, u16 size, struct buffer *record)
{
	*(struct perf_header *)record->data = (struct perf_header){ type, misc, size };
	check(sketch, capture_writer_records(sketch->writer, record->data, record->size,
					     &sketch->err));
	free(record->data);
}

void sketch_record(struct sketch *sketch, u32 type, u16 misc, struct buffer *body, s32 tid,
		   u64 time)
{
	put_padding(body, sizeof(u64));
	put_le32(body, tid);
	put_le32(body, tid);
	put_le64(body, time);
	put_le64(body, 0);
	put_le64(body, SKETCH_PT_ID);
	emit(sketch, type, misc, body->size, body);
}

void sketch_own(struct sketch *sketch, u16 kind, u64 time, const void *record, size_t size)
{
	struct buffer out = {};

	put(&out, record, size);
	put(&out, NULL, max(size, (size_t)PTDEV_RECORD_MIN_SIZE) - size);
	put_padding(&out, sizeof(u64));
	*(struct own_header *)out.data = (struct own_header){
		.magic = PTDEV_RECORD_MAGIC,
		.version = PTDEV_RECORD_VERSION,
		.kind = kind,
		.time = time,
	};
	emit(sketch, PTDEV_RECORD_TYPE, 0, out.size, &out);
}

void sketch_sample(struct sketch *sketch, s32 tid, u64 time, u64 ip)
{
	const u64 words[] = { 0, SKETCH_CLOCK_ID, ip, (u64)tid << 32 | tid, time, 1 };
	struct buffer out = {};

	put(&out, words, sizeof(words));
	emit(sketch, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, out.size, &out);
}

void sketch_trace(struct sketch *sketch, u32 cpu, u64 offset, const void *bytes, size_t size)
{
	struct perf_auxtrace record = {
		.size = round_up(size, 8), .offset = offset, .ring = cpu, .cpu = cpu, .tid = -1
	};
	struct buffer out = {};

	put(&out, &record, sizeof(record));
	put(&out, bytes, size);
	put_padding(&out, sizeof(u64));
	emit(sketch, PERF_RECORD_AUXTRACE, 0, sizeof(record), &out);
}

static void named_record(struct sketch *sketch, u32 type, u16 misc, const void *fixed, size_t size,
			 const char *name, s32 tid, u64 time)
{
	struct buffer body = {};

	put(&body, fixed, size);
	if (name)
		put_string(&body, name);
	sketch_record(sketch, type, misc, &body, tid, time);
}

void sketch_mmap(struct sketch *sketch, s32 pid, u64 time, u64 start, u64 length, u64 offset,
		 u64 inode, const char *path)
{
	struct perf_mmap2 record = {
		.pid = pid, .tid = pid, .start = start, .length = length, .offset = offset,
		.inode = inode, .prot = 5,
	};

	named_record(sketch, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, &record, sizeof(record),
		     path, pid, time);
}

void sketch_comm(struct sketch *sketch, s32 pid, u64 time, const char *name, bool exec)
{
	struct perf_comm record = { .pid = pid, .tid = pid };

	named_record(sketch, PERF_RECORD_COMM, exec ? PERF_RECORD_MISC_COMM_EXEC : 0, &record,
		     sizeof(record), name, pid, time);
}

void sketch_fork(struct sketch *sketch, s32 parent, s32 pid, s32 tid, u64 time)
{
	struct perf_task record = {
		.pid = pid, .ppid = parent, .tid = tid, .ptid = parent, .time = time
	};

	named_record(sketch, PERF_RECORD_FORK, 0, &record, sizeof(record), NULL, parent, time);
}

void sketch_poke(struct sketch *sketch, u64 time, u64 address, const char *old, const char *new)
{
	struct perf_text_poke record = {
		.address = address, .old_length = strlen(old), .new_length = strlen(new)
	};
	char *bytes = xformat("%s%s", old, new);

	named_record(sketch, PERF_RECORD_TEXT_POKE, PERF_RECORD_MISC_KERNEL, &record,
		     sizeof(record), bytes, 0, time);
	free(bytes);
}

void sketch_ksymbol(struct sketch *sketch, u64 time, u64 address, u32 length, const char *name,
		    bool goes)
{
	struct perf_ksymbol record = {
		.address = address, .length = length, .type = PERF_RECORD_KSYMBOL_TYPE_BPF,
		.flags = goes,
	};

	named_record(sketch, PERF_RECORD_KSYMBOL, 0, &record, sizeof(record), name, 0, time);
}

void sketch_code(struct sketch *sketch, u64 time, u64 address, const char *text)
{
	struct {
		struct ptdev_record_code code;
		char bytes[16];
	} record = {
		.code = { .address = address, .pid = -1, .bytes = { sizeof(record.code), 4 } },
	};

	strcpy(record.bytes, text);
	sketch_own(sketch, PTDEV_RECORD_CODE, time, &record, sizeof(record));
}

void sketch_module(struct sketch *sketch, u64 time, u64 address, u32 flags, const char *name)
{
	struct ptdev_record_module module = { .address = address, .size = 4, .flags = flags };
	struct {
		struct ptdev_record_symbols list;
		u64 address;
		u32 size, name_size;
		char name[8];
	} symbols = { { .symbols = { sizeof(symbols.list), 24 } }, address, 4, 8, "" };

	strcpy(module.name, name);
	strcpy(symbols.name, name);
	sketch_own(sketch, PTDEV_RECORD_MODULE, time, &module, sizeof(module));
	sketch_own(sketch, PTDEV_RECORD_SYMBOLS, time, &symbols, sizeof(symbols));
	sketch_code(sketch, time, address, name);
}

void sketch_blob(struct sketch *sketch, struct capture_blob blob, const void *bytes)
{
	blob.size = blob.size ?: strlen(bytes);
	check(sketch, capture_writer_blob(sketch->writer, &blob, bytes, &sketch->err));
}

void sketch_file(struct sketch *sketch, const char *source, u64 inode)
{
	struct capture_blob blob = { .type = CAPTURE_BLOB_FILE, .name = source, .inode = inode };
	int fd = open(source, O_RDONLY);

	if (fd < 0)
		err(1, "%s", source);
	blob.size = lseek(fd, 0, SEEK_END);
	check(sketch, capture_writer_blob_fd(sketch->writer, &blob, fd, 0, &sketch->err));
	close(fd);
}

static void put_jit_record(struct buffer *dump, u32 type, u64 time, struct buffer *body)
{
	put_le32(dump, type);
	put_le32(dump, 16 + body->size);
	put_le64(dump, time);
	put(dump, body->data, body->size);
	body->size = 0;
}

void sketch_jit_function(struct buffer *dump, u64 time, u64 address, const char *name)
{
	const u32 header[10] = { 0x4a695444, 1, sizeof(header) };
	const u64 lines[] = { address, 1, address, time };
	const u64 load[] = { 0, address, address, strlen(name), time };
	struct buffer body = {};

	if (!dump->size)
		put(dump, header, sizeof(header));
	put(&body, lines, sizeof(lines));
	put_string(&body, "script.js");
	put_jit_record(dump, 2, time, &body);
	put(&body, load, sizeof(load));
	put_string(&body, name);
	put(&body, name, strlen(name));
	put_jit_record(dump, 0, time, &body);
	free(body.data);
}

void sketch_jit_move(struct buffer *dump, u64 time, u64 index, u64 address)
{
	const u64 move[] = { 0, address, 0, address, 0, index };

	put_le32(dump, 1);
	put_le32(dump, 16 + sizeof(move));
	put_le64(dump, time);
	put(dump, move, sizeof(move));
}

const char *sketch_shell_lines(const char *const *lines)
{
	static char first[1024];
	struct buffer script = {};
	FILE *output;

	put(&script, "set -e", strlen("set -e"));
	for (; *lines; lines++) {
		put(&script, "\n", 1);
		put(&script, *lines, strlen(*lines));
	}
	put_string(&script, "");
	output = popen((const char *)script.data, "r");
	free(script.data);
	if (!fgets(first, sizeof(first), output))
		first[0] = '\0';
	first[strcspn(first, "\n")] = '\0';
	return pclose(output) ? NULL : first;
}

void sketch_save(const char *path, const void *bytes, size_t size)
{
	int fd;

	/* Replacing a file by truncation makes ext4 wait for the disk. */
	unlink(path);
	fd = open(path, O_WRONLY | O_CREAT, 0600);
	if (fd < 0 || write_fully(fd, bytes, size) || close(fd))
		err(1, "%s", path);
}

u64 sketch_random(u64 *state)
{
	*state ^= *state << 13;
	*state ^= *state >> 7;
	*state ^= *state << 17;
	return *state;
}

bool sketch_warned(const struct capture *capture, const char *text)
{
	array_for_each(warning, &capture->warnings)
		if (strstr(*warning, text))
			return true;
	return false;
}
