// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * What streams and snapshots deliver, and what they count as lost.
 *
 * arch: any
 */

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <kselftest_harness.h>

#include "device.h"
#include "system.h"

static void branch_a_lot(int rounds)
{
	static volatile int sink;

	while (rounds--)
		sink += rand() & 1;
}

TEST(nothing_while_disabled)
{
	struct ptdev_probe probe = hit_probe(PTDEV_ACTION_RECORD);
	int fd = start_recorder(own_process(PTDEV_MODE_STREAM), &probe, 1);
	struct haul haul = {};

	hit(3);
	ASSERT_EQ(control(fd, PTDEV_IOC_DISABLE, 0), 0);
	hit(50);
	ASSERT_EQ(control(fd, PTDEV_IOC_ENABLE, 0), 0);
	hit(4);
	ASSERT_EQ(read_all(fd, &haul), 0);
	EXPECT_EQ(haul.samples, 7);
	EXPECT_EQ(count_own(&haul, PTDEV_RECORD_STATE), 3);
	EXPECT_EQ(next_own(&haul, NULL, PTDEV_RECORD_RECORDER), haul.data);
}

TEST(stalled_reader_loses_nothing_uncounted)
{
	struct ptdev_probe probe = hit_probe(PTDEV_ACTION_RECORD);
	struct haul haul = {};
	int round, fd;

	ASSERT_EQ(pin_to_cpu(0), 0);
	fd = start_recorder(own_process(PTDEV_MODE_STREAM), &probe, 1);
	for (round = 0; round < 2; round++) {
		ASSERT_EQ(read_all(fd, &haul), 0);
		hit(2000);
		EXPECT_EQ(poll_for(fd, POLLIN, 5000), POLLIN);
	}
	ASSERT_EQ(control(fd, PTDEV_IOC_DISABLE, 0), 0);
	ASSERT_EQ(read_all(fd, &haul), 0);
	EXPECT_GT(haul.lost, 0);
	EXPECT_EQ(haul.samples + haul.lost, 4000);
	EXPECT_EQ(recorder_now(fd).lost.samples, haul.lost);
}

TEST(rate_limit)
{
	struct ptdev_probe probe = hit_probe(PTDEV_ACTION_RECORD);
	struct haul haul = {};
	int fd;

	probe.max_rate = 5;
	fd = start_recorder(own_process(PTDEV_MODE_STREAM), &probe, 1);
	hit(500);
	ASSERT_EQ(read_all(fd, &haul), 0);
	EXPECT_GE(haul.samples, 5);
	EXPECT_LT(haul.samples, 250);
	EXPECT_EQ(haul.samples + haul.lost, 500);
	EXPECT_EQ(recorder_now(fd).lost.rate_limited, haul.lost);
}

/* perf treats a full ring differently on CPU 0. */
X86_TEST(full_trace_resumes)
{
	struct ptdev_create create = own_process(PTDEV_MODE_STREAM);
	struct ptdev_probe trace = trace_probe();
	const struct ptdev_record_gap *gap;
	struct haul haul;
	int cpu, fd;

	create.trace_size = 16 << 10;
	for (cpu = 0; cpu < 2; cpu++) {
		ASSERT_EQ(pin_to_cpu(cpu), 0);
		fd = start_recorder(create, &trace, 1);
		haul = (struct haul){};
		branch_a_lot(40000);
		ASSERT_EQ(read_all(fd, &haul), 0);
		EXPECT_LE(haul.trace_bytes, 2 * create.trace_size);
		gap = next_own(&haul, NULL, PTDEV_RECORD_GAP);
		ASSERT_NE(gap, NULL);
		EXPECT_EQ(gap->cause, PTDEV_GAP_FULL);
		EXPECT_EQ(gap->cpu, cpu);
		EXPECT_LT(gap->start, gap->record.time);

		haul = (struct haul){};
		branch_a_lot(40000);
		ASSERT_EQ(read_all(fd, &haul), 0);
		EXPECT_GT(haul.trace_bytes, create.trace_size / 2);
		close(fd);
	}
}

static __u64 trace_since_clear(int fd, struct haul *haul)
{
	if (control(fd, PTDEV_IOC_DISABLE, 0) || control(fd, PTDEV_IOC_ENABLE, PTDEV_ENABLE_CLEAR))
		return 0;
	branch_a_lot(10);
	return take_snapshot(fd, haul) ? 0 : haul->trace_bytes;
}

/* A decoder can begin only there. */
X86_TEST(cleared_trace_begins_with_a_psb)
{
	struct ptdev_probe trace = trace_probe();
	const struct ptdev_auxtrace *piece;
	struct haul haul = {};
	int fd;

	ASSERT_EQ(pin_to_cpu(0), 0);
	fd = start_recorder(own_process(PTDEV_MODE_FLIGHT), &trace, 1);
	branch_a_lot(100);
	ASSERT_GT(trace_since_clear(fd, &haul), 0);
	piece = next_record(&haul, NULL, PTDEV_PERF_AUXTRACE);
	EXPECT_NE(memmem(piece + 1, 64, "\x02\x82\x02\x82\x02\x82\x02\x82", 8), NULL);
}

static __u64 sample_time(const void *sample)
{
	return ((const __u64 *)sample)[4];
}

TEST(snapshots_hold_the_newest_in_order)
{
	struct ptdev_probe probe = hit_probe(PTDEV_ACTION_RECORD);
	const struct perf_event_header *sample = NULL;
	struct haul haul = {};
	__u64 time = 0;
	int fd;

	ASSERT_EQ(pin_to_cpu(1), 0);
	fd = start_recorder(own_process(PTDEV_MODE_FLIGHT), &probe, 1);
	EXPECT_EQ(read_all(fd, &haul), -ENODATA);
	hit(10);
	ASSERT_EQ(take_snapshot(fd, &haul), 0);
	EXPECT_EQ(haul.samples, 10);

	hit(1500);
	time = recorder_now(fd).record.time;
	hit(1500);
	ASSERT_EQ(take_snapshot(fd, &haul), 0);
	while ((sample = next_record(&haul, sample, PERF_RECORD_SAMPLE))) {
		ASSERT_GT(sample_time(sample), time);
		ASSERT_EQ(haul.samples, (64 << 10) / sample->size);
		time = sample_time(sample);
	}
	EXPECT_GT(haul.samples, 1000);

	ASSERT_EQ(control(fd, PTDEV_IOC_DISABLE, 0), 0);
	ASSERT_EQ(control(fd, PTDEV_IOC_ENABLE, PTDEV_ENABLE_CLEAR), 0);
	hit(2);
	ASSERT_EQ(take_snapshot(fd, &haul), 0);
	EXPECT_EQ(haul.samples, 2);
}

/* Each replaces the one before, and with so long a name 2,500 overflow the ledger's shelf. */
static void churn_mappings(struct __test_metadata *_metadata)
{
	char folder[201] = "";
	void *page = NULL;
	int i, fd;

	memset(folder, 'd', sizeof(folder) - 1);
	ASSERT_EQ(chdir("/tmp"), 0);
	for (i = 0; i < 19; i++) {
		mkdir(folder, 0700);
		ASSERT_EQ(chdir(folder), 0);
	}
	fd = open("churn", O_RDWR | O_CREAT, 0600);
	for (i = 0; i < 2500; i++) {
		page = mmap(page, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | (page ? MAP_FIXED : 0),
			    fd, 0);
		ASSERT_NE(page, MAP_FAILED);
		if (i % 20 == 0)
			usleep(1000);
	}
	unlink("churn");
	for (i = 0; i < 19; i++) {
		ASSERT_EQ(chdir(".."), 0);
		rmdir(folder);
	}
}

FIXTURE(churn) {};
FIXTURE_SETUP(churn) {}
FIXTURE_TEARDOWN(churn) {}

/* On the debug kernel, the usual 30 seconds are too few. */
TEST_F_TIMEOUT(churn, live_mappings_never_age, 300)
{
	struct ptdev_probe probe = hit_probe(PTDEV_ACTION_RECORD);
	int fd = start_recorder(own_process(PTDEV_MODE_FLIGHT), &probe, 1);
	struct haul haul = {};

	churn_mappings(_metadata);
	ASSERT_EQ(take_snapshot(fd, &haul), 0);
	EXPECT_NE(find_mapping(&haul, "delivery_test"), NULL);
	EXPECT_NE(find_mapping(&haul, "/churn"), NULL);
	EXPECT_LT(haul.size, 9 << 20);
}

TEST(holds_the_file_of_a_brief_child)
{
	struct ptdev_probe probe = hit_probe(PTDEV_ACTION_RECORD);
	int fd = start_recorder(own_process(PTDEV_MODE_FLIGHT), &probe, 1);
	const struct mmap_record *mapping;
	struct haul haul = {};
	struct utsname kernel;
	char text[8] = "";
	int file;

	if (!fork()) {
		file = memfd_create("brief", 0);
		_exit(write(file, "planted", 8) != 8 ||
		      mmap(NULL, 4096, PROT_EXEC, MAP_PRIVATE, file, 0) == MAP_FAILED);
	}
	wait(NULL);
	ASSERT_EQ(take_snapshot(fd, &haul), 0);
	mapping = find_mapping(&haul, "brief");
	ASSERT_NE(mapping, NULL);

	file = request(fd, PTDEV_IOC_GET_FILE, &(struct ptdev_get_file){
		mapping->major, mapping->minor, mapping->inode,
		.generation = mapping->generation });
	EXPECT_EQ(recorder_now(fd).lost.files, file < 0);
	/* There perf reports the record in a thread, so the child's exit races with the worker. */
	ASSERT_EQ(uname(&kernel), 0);
	if (file < 0 && strstr(kernel.version, "PREEMPT_RT"))
		return;
	EXPECT_EQ(pread(file, text, sizeof(text), 0), 8);
	EXPECT_STREQ(text, "planted");
	EXPECT_EQ(fcntl(file, F_GETFL) & O_ACCMODE, O_RDONLY);
	EXPECT_EQ(fcntl(file, F_GETFD), FD_CLOEXEC);
}

/* Has one new reader after another take a snapshot and leave it unread, until one is refused. */
static int pile_up_snapshots(const char *name, int *readers, int limit)
{
	int count;

	for (count = 0; count < limit; count++) {
		readers[count] = attach_recorder(name);
		if (control(readers[count], PTDEV_IOC_SNAPSHOT, 0))
			break;
	}
	return count;
}

X86_TEST(limit_on_unread_snapshots)
{
	struct ptdev_create create = own_process(PTDEV_MODE_FLIGHT);
	struct ptdev_probe probe = trace_probe();
	int fd, empty, full, refused[2], readers[64];
	struct haul haul = {};

	strcpy(create.name, "copied");
	create.trace_size = 256 << 10;
	ASSERT_EQ(pin_to_cpu(0), 0);
	fd = create_recorder(create);
	ASSERT_EQ(add_probes(fd, &probe, 1), 0);

	/* Less than the rings have, which one snapshot may always take. */
	ASSERT_EQ(write_text(MEMORY_LIMIT, "1"), 0);
	empty = pile_up_snapshots("copied", readers, ARRAY_SIZE(readers));
	EXPECT_EQ(control(fd, PTDEV_IOC_ENABLE, 0), 0);
	branch_a_lot(200000);
	full = pile_up_snapshots("copied", readers, ARRAY_SIZE(readers) - 1);
	refused[0] = control(readers[full], PTDEV_IOC_SNAPSHOT, 0);
	EXPECT_NE(strstr(last_error(readers[full]).text, "wait to be read exceed the limit"), NULL);
	EXPECT_EQ(read_all(readers[0], &haul), 0);
	close(readers[1]);
	refused[1] = control(readers[full], PTDEV_IOC_SNAPSHOT, 0);
	ASSERT_EQ(write_text(MEMORY_LIMIT, "0"), 0);

	/* An empty ring takes no memory. */
	EXPECT_EQ(empty, ARRAY_SIZE(readers));
	EXPECT_GE(full, 2);
	EXPECT_LE(full * create.trace_size, recorder_now(fd).memory);
	EXPECT_GE(haul.trace_bytes, create.trace_size - 512);
	EXPECT_EQ(refused[0], -ENOMEM);
	EXPECT_EQ(refused[1], 0);
}

TEST_HARNESS_MAIN
