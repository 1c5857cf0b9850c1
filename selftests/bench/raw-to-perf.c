// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * raw-to-perf TRACE --image ELF@BIAS... >FILE
 *
 * Wraps a raw trace in the perf.data that "perf record --per-thread" would have
 * written, so that perf and ptdev can be timed on the same file.
 */
#include <unistd.h>
#include <sys/mman.h>

#include "capture/reader.h"
#include "capture/writer.h"
#include "images.h"

#define PID		1000
#define EVENT_ID	1
#define PT_PMU_TYPE	8
#define PAGE_SIZE	4096

static struct capture_writer *writer;
static struct error error;

static void check(int status)
{
	if (status)
		errx(1, "%s", error.text);
}

static void write_named(const void *record, size_t size, const char *name)
{
	const u64 sample_id[] = { (u64)PID << 32 | PID, 1, 0, EVENT_ID };
	size_t body = round_up(size + strlen(name) + 1, 8);
	struct perf_header *header = xzalloc(body + sizeof(sample_id));

	memcpy(mempcpy(header, record, size), name, strlen(name));
	memcpy((u8 *)header + body, sample_id, sizeof(sample_id));
	header->size = body + sizeof(sample_id);
	check(capture_writer_records(writer, header, header->size, &error));
	free(header);
}

static void write_head(void)
{
	struct perf_event_attr attr = {
		.type = PT_PMU_TYPE,
		.size = sizeof(attr),
		.config = PT_CONFIG_TSC,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER,
		.exclude_kernel = 1,
		.sample_id_all = 1,
	};
	struct capture_machine machine = {
		.arch = "x86_64",
		.cpu_count = 1,
		.clock = { .known = true, .mult = 1, .shift = 1 },
		.pt_pmu_type = PT_PMU_TYPE,
	};
	struct perf_comm comm = { .header.type = PERF_RECORD_COMM, .pid = PID, .tid = PID };
	unsigned int event = capture_writer_add_event(writer, "intel_pt//u", &attr);

	capture_writer_add_id(writer, event, EVENT_ID, 0, -1, PID);
	check(capture_writer_begin(writer, &machine, CAPTURE_PT_PER_THREAD, &error));
	write_named(&comm, sizeof(comm), "program");
}

static void write_mappings(char **arguments)
{
	text_list texts = read_images(arguments);

	array_for_each(text, &texts) {
		u64 lead = text->address % PAGE_SIZE;
		struct perf_mmap record = {
			.header = { .type = PERF_RECORD_MMAP, .misc = PERF_RECORD_MISC_USER },
			.pid = PID,
			.tid = PID,
			.start = text->address - lead,
			.length = round_up(text->size + lead, PAGE_SIZE),
			.offset = text->offset - lead,
		};

		write_named(&record, sizeof(record), text->path);
	}
	free(texts.items);
}

static void write_trace(const struct capture_chunk *trace)
{
	size_t size = round_up(trace->size, 8);
	struct perf_auxtrace *record = xzalloc(sizeof(*record) + size);

	*record = (struct perf_auxtrace){
		.header = { .type = PERF_RECORD_AUXTRACE, .size = sizeof(*record) },
		.size = size,
		.reference = BIT_ULL(40),	/* without one, perf crashes */
		.tid = PID,
		.cpu = -1,
	};
	memcpy(record + 1, trace->data, trace->size);
	check(capture_writer_records(writer, record, sizeof(*record) + size, &error));
	free(record);
}

int main(int argc, char **argv)
{
	struct capture *capture;

	if (argc < 4)
		errx(2, "usage: raw-to-perf TRACE --image ELF@BIAS... >FILE");
	capture = capture_open_raw(argv[1], NULL, &error);
	check(!capture);
	writer = capture_writer_new(STDOUT_FILENO, "standard output");
	write_head();
	write_mappings(argv + 2);
	write_trace(capture->traces.items[0].chunks.items);
	check(capture_writer_finish(writer, &error));
	return 0;
}
