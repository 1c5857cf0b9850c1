// SPDX-License-Identifier: GPL-2.0-or-later
/* The reader on other people's recordings, against what their case.json expects. */
#include <glob.h>

#include "unit/sketch.h"

#include <kselftest_harness.h>

/* What jq makes of the case's case.json. It lasts until the next call. */
static const char *expected(const char *folder, const char *filter)
{
	setenv("CASE", folder, 1);
	setenv("FILTER", filter, 1);
	return sketch_shell("jq -cr \"$FILTER\" \"$CASE/case.json\"") ?: "";
}

static u64 expected_number(const char *folder, const char *filter)
{
	return strtoull(expected(folder, filter), NULL, 10);
}

static char *counts_as_json(const struct capture *capture)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	for (int type = 0, first = 1; type < CAPTURE_COUNTED_TYPES; type++) {
		if (!capture->records[type])
			continue;
		fprintf(out, "%c\"%d\":%llu", first ? '{' : ',', type, capture->records[type]);
		first = 0;
	}
	fputc('}', out);
	fclose(out);
	return text;
}

struct totals {
	u64 samples, chain_entries, branches, backward_steps;
};

static struct totals write_sample_addresses(const struct capture *capture, const char *path)
{
	struct capture_cursor *cursor =
		capture_cursor_new(capture, CAPTURE_TYPE(PERF_RECORD_SAMPLE));
	struct capture_record record;
	struct capture_sample sample;
	FILE *out = fopen(path, "w");
	struct totals totals = {};

	for (u64 time = 0; capture_cursor_next(cursor, &record); time = record.time) {
		capture_sample_parse(&record, &sample);
		fprintf(out, "%llx\n", sample.ip);
		totals.samples++;
		totals.chain_entries += sample.callchain_count;
		totals.branches += sample.branch_count;
		totals.backward_steps += record.time < time;
	}
	fclose(out);
	capture_cursor_free(cursor);
	return totals;
}

static void check_case(struct __test_metadata *_metadata, const char *folder)
{
	char *path = xformat("%s/perf.data", folder), *counts, text[128];
	const struct capture_machine *machine;
	struct capture *capture;
	struct totals totals;
	struct error err;

	capture = capture_open(path, &err);
	ASSERT_NE(NULL, capture)
		TH_LOG("%s", err.text);
	EXPECT_EQ(0, capture->warnings.count)
		TH_LOG("%s", capture->warnings.items[0]);
	counts = counts_as_json(capture);
	EXPECT_STREQ(expected(folder, ".expected.records_by_type_id"), counts);
	free(counts);

	totals = write_sample_addresses(capture, "addresses");
	machine = &capture->machine;
	EXPECT_EQ(capture->records[PERF_RECORD_SAMPLE], totals.samples);
	EXPECT_EQ(0, totals.backward_steps);
	EXPECT_EQ(!!strstr(folder, "branch-stack"), totals.branches > 0);
	EXPECT_EQ(expected_number(folder, ".expected.raw_callchains.entries_with_context_markers"),
		  totals.chain_entries);
	snprintf(text, sizeof(text), "%.64s", sketch_shell("sha256sum <addresses"));
	if (strcmp(expected(folder, ".expected.sample_ip_sha256"), "null"))
		EXPECT_STREQ(expected(folder, ".expected.sample_ip_sha256"), text);

	snprintf(text, sizeof(text), "%s,%u,%u,%u", machine->cpu_vendor, machine->cpu_family,
		 machine->cpu_model, machine->cpu_stepping);
	EXPECT_STREQ(expected(folder, ".cpu"), text);
	EXPECT_STREQ(expected(folder, ".kernel"), machine->release);
	EXPECT_EQ(expected_number(folder, ".expected | keys | map(scan(\"^aux-\")) | length"),
		  capture->traces.count);
	EXPECT_EQ(capture->traces.count > 0, capture->pt_event != NULL);
	capture_close(capture);
	free(path);
}

TEST(every_case_has_its_counts_and_hashes)
{
	char *pattern = xformat("%s/perf-*", getenv("CORPUS") ?: "/nonexistent");
	glob_t cases;
	int absent = glob(pattern, 0, NULL, &cases);

	free(pattern);
	if (absent)
		SKIP(return, "no corpus");
	for (size_t i = 0; i < cases.gl_pathc; i++)
		check_case(_metadata, cases.gl_pathv[i]);
	globfree(&cases);
}

TEST(pt_timing_is_read)
{
	char *path = xformat("%s/perf-pt-percpu/perf.data", getenv("CORPUS") ?: "/nonexistent");
	struct error err;
	struct capture *capture = capture_open(path, &err);
	bool absent = access(path, F_OK);

	free(path);
	if (absent)
		SKIP(return, "no corpus");
	ASSERT_NE(NULL, capture);
	EXPECT_EQ(31, capture->machine.clock.shift);
	EXPECT_EQ(1789569706, capture->machine.clock.mult);
	EXPECT_EQ(18446744041015200657ULL, capture->machine.clock.zero);
	EXPECT_EQ(100, capture->machine.tsc_ctc_numerator);
	EXPECT_EQ(2, capture->machine.tsc_ctc_denominator);
	EXPECT_EQ(12, capture->machine.nominal_ratio);
	EXPECT_EQ(3, capture->traces.items[1].cpu);
	capture_close(capture);
}

TEST_HARNESS_MAIN
