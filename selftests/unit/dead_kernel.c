// SPDX-License-Identifier: GPL-2.0-or-later
#include <assert.h>
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

#include "unit/dead_kernel.h"
#include "unit/exercise.h"
#include "unit/sketch.h"

#define SAMPLE_WORDS	3

static struct ptdev_record envelope(u16 kind, size_t size, u64 time)
{
	return (struct ptdev_record){
		.header = { PTDEV_RECORD_TYPE, 0, size },
		.magic = PTDEV_RECORD_MAGIC,
		.version = PTDEV_RECORD_VERSION,
		.kind = kind,
		.time = time,
	};
}

static void describe(struct dead_description *description)
{
	description->recorder = (struct ptdev_record_recorder){
		.record = envelope(PTDEV_RECORD_RECORDER, sizeof(description->recorder), 1),
		.name = "box",
	};
	description->probe = (struct ptdev_record_probe){
		.record = envelope(PTDEV_RECORD_PROBE,
				   sizeof(description->probe) + sizeof(description->attr), 1),
		.id = PTDEV_ID_PROBE,
		.source = PTDEV_SOURCE_TRACE,
		.flags = PTDEV_PROBE_NO_KERNEL,
		.type = SKETCH_PT_TYPE,
		.attr = { sizeof(description->probe), sizeof(description->attr) },
	};
	description->attr.type = SKETCH_PT_TYPE;
	description->attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TIME;
}

/* Each PSB has a TSC packet that counts from 1, and short TNT packets after it. */
static void fill_trace(struct dead_kernel *kernel, size_t head)
{
	size_t size = sizeof(kernel->trace), period = size / DEAD_PSBS;

	for (size_t age = 0; age < size; age++) {
		u8 start[] = { [16] = 0x19, age / period + 1, [24] = 0x02, 0x23 };
		size_t at = age % period;

		kernel->trace[(head + age) % size] = at < 16 ? (at % 2 ? 0x82 : 0x02) :
						     at < sizeof(start) ? start[at] : 0x06;
	}
	kernel->trace_control.aux_head = head;
}

static void fill_records(struct dead_kernel *kernel)
{
	u64 *word = kernel->samples + ARRAY_SIZE(kernel->samples);

	kernel->journal[1].record = envelope(PTDEV_RECORD_TRIGGER, sizeof(kernel->journal[1]), 99);
	kernel->ledger = dead_address(links[0]);
	for (size_t i = 0; i < ARRAY_SIZE(kernel->links); i++)
		kernel->links[i] = (struct dead_link){
			.next = dead_address(links[0]) + (i + 1) * sizeof(struct dead_link),
			.header = { PERF_RECORD_COMM, 0, sizeof(struct dead_link) - sizeof(u64) },
			.tid = i + 1,
			.name = "task",
		};
	kernel->links[ARRAY_SIZE(kernel->links) - 1].next = dead_address(ledger);

	for (u64 time = 1; time <= DEAD_SAMPLES; time++) {
		word -= SAMPLE_WORDS;
		word[0] = PERF_RECORD_SAMPLE | (u64)(SAMPLE_WORDS * sizeof(u64)) << 48;
		word[1] = 0x1000;
		word[2] = time;
		kernel->sample_control.data_head -= SAMPLE_WORDS * sizeof(u64);
	}
}

static void seal(struct ptdev_crash_descriptor *descriptor)
{
	descriptor->crc = crc32(0, (const u8 *)&descriptor->size,
				sizeof(*descriptor) - offsetof(typeof(*descriptor), size));
}

void dead_kernel_init(struct dead_kernel *kernel, size_t head)
{
	const u64 present = BIT_ULL(0), large = BIT_ULL(7);

	memset(kernel, 0, sizeof(*kernel));
	kernel->descriptor = (struct ptdev_crash_descriptor){
		.version = PTDEV_CRASH_VERSION,
		.size = sizeof(kernel->descriptor),
		.page_levels = 4,
		.page_table = offsetof(struct dead_kernel, tables[0]),
		.release = "6.1.0-dead",
		.description = dead_address(description),
		.description_size = sizeof(kernel->description),
		.rings = dead_address(ring),
		.ring_count = 1,
		.journal = dead_address(journal),
		.journal_slots = ARRAY_SIZE(kernel->journal),
		.journal_slot_size = sizeof(kernel->journal[0]),
		.ledger = dead_address(ledger),
		.ledger_record_offset = offsetof(struct dead_link, header),
	};
	memcpy(kernel->descriptor.magic, PTDEV_CRASH_MAGIC, sizeof(kernel->descriptor.magic));
	seal(&kernel->descriptor);
	kernel->ring = (struct ptdev_crash_ring){
		.tid = -1,
		.trace = dead_address(trace),
		.trace_size = sizeof(kernel->trace),
		.switches = { dead_address(trace_control), dead_address(samples), 8 },
		.samples = {
			dead_address(sample_control), dead_address(samples), sizeof(kernel->samples)
		},
	};
	kernel->tables[0][(DEAD_BASE >> 39) % 512] =
		offsetof(struct dead_kernel, tables[1]) | present;
	kernel->tables[1][0] = present | large;
	describe(&kernel->description);
	fill_trace(kernel, head);
	fill_records(kernel);
}

void dead_kernel_dump(struct dead_kernel *kernel, size_t hole, const char *path)
{
	const size_t bounds[][2] = {
		{ 0, hole ?: DEAD_PAGE }, { hole + DEAD_PAGE, sizeof(*kernel) }
	};
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_CORE, .e_machine = EM_X86_64, .e_version = EV_CURRENT,
		.e_phoff = sizeof(header), .e_ehsize = sizeof(header),
		.e_phentsize = sizeof(Elf64_Phdr), .e_phnum = ARRAY_SIZE(bounds),
	};
	struct buffer file = {};

	seal(&kernel->descriptor);
	put(&file, &header, sizeof(header));
	for (size_t i = 0; i < ARRAY_SIZE(bounds); i++) {
		Elf64_Phdr segment = {
			.p_type = PT_LOAD, .p_offset = DEAD_PAGE + bounds[i][0],
			.p_paddr = bounds[i][0], .p_vaddr = DEAD_BASE + bounds[i][0],
			.p_filesz = bounds[i][1] - bounds[i][0],
			.p_memsz = bounds[i][1] - bounds[i][0],
		};

		put(&file, &segment, sizeof(segment));
	}
	put_padding(&file, DEAD_PAGE);
	put(&file, kernel, sizeof(*kernel));
	sketch_save(path, file.data, file.size);
	free(file.data);
}

void dead_kernel_printout(const struct dead_kernel *kernel, struct buffer *bytes)
{
	struct perf_auxtrace trace = {
		.header = { PERF_RECORD_AUXTRACE, 0, sizeof(trace) }, .size = DEAD_PAGE, .tid = -1
	};
	size_t samples = DEAD_SAMPLES * SAMPLE_WORDS;

	put(bytes, &kernel->descriptor, sizeof(kernel->descriptor));
	put(bytes, &kernel->description, sizeof(kernel->description));
	put(bytes, &kernel->journal[1], sizeof(kernel->journal[1]));
	put(bytes, kernel->samples + ARRAY_SIZE(kernel->samples) - samples, samples * sizeof(u64));
	put(bytes, &trace, sizeof(trace));
	put(bytes, kernel->trace, trace.size);
}

void dead_kernel_log(const u8 *bytes, size_t size, size_t lost, const char *path)
{
	size_t length;
	char *text;
	FILE *log = open_memstream(&text, &length);

	fputs("[ 1.0] ptdev: dump box begin\r\n", log);
	for (size_t at = 0; at < size; at += PTDEV_CONSOLE_LINE_BYTES) {
		size_t count = min(size - at, (size_t)PTDEV_CONSOLE_LINE_BYTES);

		fprintf(log, "[ 1.0] ptdev: dump %zx ", at);
		for (size_t i = 0; i < count; i++)
			fprintf(log, "%02x", bytes[at + i]);
		fprintf(log, " %08lx\r\n",
			lost && lost - at < count ? 0 : crc32(0, bytes + at, count));
	}
	fprintf(log, "[ 1.0] ptdev: dump box end %zx\r\n", size);
	fclose(log);
	sketch_save(path, text, length);
	free(text);
}

int dead_kernel_rescue(const char *path, struct rescue_report *report, struct error *err)
{
	struct capture_writer *writer;
	int fd, ret;

	unlink("rescued");
	fd = open("rescued", O_WRONLY | O_CREAT, 0600);
	writer = capture_writer_new(fd, "rescued");
	ret = rescue(path, &(struct rescue_options){}, writer, report, err);
	capture_writer_free(writer);
	close(fd);
	return ret;
}

static u64 rescue_and_read(void)
{
	struct rescue_report report;
	struct error err = {};
	int ret = dead_kernel_rescue("input", &report, &err);

	rescue_report_free(&report);
	assert(!ret || err.text[0]);
	return ret ? 0 : exercise_capture_file("rescued");
}

static struct dead_kernel scratch;

/* The input is the start of the memory, where all the pointers are. */
static void seed_vmcore(struct buffer *input)
{
	dead_kernel_init(&scratch, 100);
	put(input, &scratch, offsetof(struct dead_kernel, trace));
}

static u64 run_vmcore(const u8 *input, size_t size)
{
	dead_kernel_init(&scratch, 100);
	memcpy(&scratch, input, min(size, sizeof(scratch)));
	dead_kernel_dump(&scratch, 0, "input");
	return rescue_and_read();
}

const struct exercise vmcore_exercise = { "vmcore", seed_vmcore, run_vmcore };

/* The input is what the lines spell, or their checksums would stop all of it. */
static void seed_console(struct buffer *input)
{
	dead_kernel_init(&scratch, 0);
	dead_kernel_printout(&scratch, input);
}

static u64 run_console(const u8 *input, size_t size)
{
	dead_kernel_log(input, size, size ? input[size - 1] * 16 + 1000 : 0, "input");
	return rescue_and_read();
}

const struct exercise console_exercise = { "console", seed_console, run_console };
