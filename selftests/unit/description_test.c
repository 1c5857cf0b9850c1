// SPDX-License-Identifier: GPL-2.0-or-later
#include <errno.h>
#include <kselftest_harness.h>

#include "capture/description.h"

struct sample_description {
	struct ptdev_record_recorder recorder;
	struct {
		struct ptdev_record_probe head;
		char label[16];
	} probe;
	struct {
		struct ptdev_record_note head;
		char text[1024];
	} note;
	struct ptdev_record_trigger trigger;
};

static const struct capture_machine machine = {
	.hostname = "a=b",
	.cpu_vendor = "GenuineIntel",
	.cpu_family = 6,
	.cpu_model = 94,
	.tsc_ctc_numerator = 4000000000,
};

static struct ptdev_record head(u16 kind, u16 size)
{
	return (struct ptdev_record){
		.header = { .type = PTDEV_RECORD_TYPE, .size = size },
		.magic = PTDEV_RECORD_MAGIC,
		.version = PTDEV_RECORD_VERSION,
		.kind = kind,
	};
}

static void make_sample(struct sample_description *sample)
{
	struct writer note;

	*sample = (struct sample_description){
		.recorder = { head(PTDEV_RECORD_RECORDER, sizeof(sample->recorder)), "web" },
		.probe = { { head(PTDEV_RECORD_PROBE, sizeof(sample->probe)), PTDEV_ID_PROBE,
			     PTDEV_SOURCE_TRACE, .label = { sizeof(sample->probe.head), 11 } },
			   "intel_pt//" },
		.note.head = { head(PTDEV_RECORD_NOTE, sizeof(sample->note)) },
		.trigger = { head(PTDEV_RECORD_TRIGGER, sizeof(sample->trigger)), .tid = 42 },
	};
	writer_init_memory(&note);
	note_add_machine(&note, &machine);
	note_add_setting(&note, "command", "env A=1 make");
	memcpy(sample->note.text, note.buffer, writer_size(&note));
	sample->note.head.note = (struct ptdev_span){ sizeof(sample->note.head),
						      writer_size(&note) };
	free(writer_take(&note));
}

TEST(note_comes_back)
{
	const struct ptdev_record_probe *trace;
	struct description description;
	struct sample_description sample;
	struct error err;

	make_sample(&sample);
	ASSERT_EQ(0, description_parse(&description, &sample, sizeof(sample), &err));
	EXPECT_STREQ("web", description.recorder->name);
	EXPECT_EQ(42, description.trigger->tid);
	EXPECT_STREQ("env A=1 make", description_setting(&description, "command"));
	EXPECT_EQ(1, description.settings.count);
	EXPECT_EQ(0, memcmp(&machine, &description.machine, sizeof(machine)));

	trace = description_trace(&description);
	ASSERT_NE(NULL, trace);
	EXPECT_STREQ("intel_pt//", description_text(&trace->record, trace->label));
	description_free(&description);
}

TEST(cut_description_keeps_its_whole_records)
{
	struct description description;
	struct sample_description sample;
	struct error err;

	make_sample(&sample);
	for (size_t size = 0; size < sizeof(sample); size++) {
		ASSERT_EQ(size < sizeof(sample.recorder) ? -EBADMSG : 0,
			  description_parse(&description, &sample, size, &err));
		EXPECT_EQ(size >= offsetof(struct sample_description, note),
			  description.probes.count);
		EXPECT_EQ(NULL, description.trigger);
		description_free(&description);
	}
}

TEST(spans_stay_within_their_record)
{
	struct description description;
	struct sample_description sample;
	struct error err;

	make_sample(&sample);
	sample.probe.head.label.size = sizeof(sample.probe.label) + 1;
	EXPECT_STREQ("", description_text(&sample.probe.head.record, sample.probe.head.label));

	sample.note.head.note.size = 0xffff;
	ASSERT_EQ(0, description_parse(&description, &sample, sizeof(sample), &err));
	EXPECT_FALSE(description.has_machine);
	description_free(&description);
}

TEST_HARNESS_MAIN
