// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Recorders: their lifetime, what they deliver, what they count as lost, and their limits.
 *
 * arch: any
 */

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <linux/userfaultfd.h>
#include <kselftest_harness.h>

#include "device.h"
#include "system.h"

/* Each counter holds a reference. */
static int module_references(void)
{
	return read_field("/sys/module/ptdev/refcnt", "");
}

static void branch_a_lot(int rounds)
{
	static volatile int sink;

	while (rounds--)
		sink += rand() & 1;
}

TEST(dies_with_its_file)
{
	struct ptdev_probe probes[] = { trace_or_count_probe(), clock_probe() };
	int references = module_references();
	int fd = start_recorder(own_process(PTDEV_MODE_FLIGHT), probes, 2);

	EXPECT_EQ(count_recorders(), 1);
	EXPECT_EQ(version_now().memory_used, recorder_now(fd).memory);
	close(fd);
	EXPECT_EQ(count_recorders(), 0);
	EXPECT_EQ(version_now().memory_used, 0);
	EXPECT_EQ(module_references(), references);
}

TEST(outlives_its_creator)
{
	struct ptdev_create create = own_process(PTDEV_MODE_FLIGHT);
	struct ptdev_probe probes[] = { trace_or_count_probe(), hit_probe(PTDEV_ACTION_RECORD) };
	int fd, status, references = module_references();
	struct haul haul = {};

	strcpy(create.name, "lasting");
	create.flags |= PTDEV_RECORDER_PERSIST;
	/* One that was never enabled is a creator's failure, and goes. */
	close(create_recorder(create));
	EXPECT_EQ(count_recorders(), 0);

	if (!fork())
		_exit(start_recorder(create, probes, 2) < 0);
	wait(&status);
	ASSERT_EQ(status, 0);
	EXPECT_EQ(create_recorder(create), -EEXIST);

	hit(7);
	fd = attach_recorder("lasting");
	EXPECT_EQ(take_snapshot(fd, &haul), 0);
	EXPECT_EQ(haul.samples, 7);
	EXPECT_EQ(haul.trace_bytes > 0, ON_X86);
	EXPECT_EQ(control(fd, PTDEV_IOC_STOP, 0), 0);
	EXPECT_EQ(poll_for(fd, POLLPRI, 0), POLLHUP);
	close(fd);
	EXPECT_EQ(module_references(), references);
}

static int count_sample_rings(int fd)
{
	const struct ptdev_record_ring *ring = NULL;
	struct haul haul = {};
	int count = 0;

	query(fd, &haul);
	while ((ring = next_own(&haul, ring, PTDEV_RECORD_RING)))
		count += !!ring->sample_size;
	free(haul.data);
	return count;
}

TEST(makes_rings_where_the_target_runs)
{
	struct ptdev_create create = own_process(PTDEV_MODE_FLIGHT);
	struct ptdev_probe probe = hit_probe(PTDEV_ACTION_RECORD);
	int tries, fd = create_recorder(create);
	struct haul haul = {};

	EXPECT_EQ(expect_cpu(fd, 0), -EINVAL);
	close(fd);

	ASSERT_EQ(pin_to_cpu(0), 0);
	create.flags |= PTDEV_RECORDER_CPU_WIDE;
	fd = create_recorder(create);
	EXPECT_EQ(expect_cpu(fd, 100000), -ENODEV);
	ASSERT_EQ(expect_cpu(fd, 0), 0);
	ASSERT_EQ(add_probes(fd, &probe, 1), 0);
	EXPECT_EQ(expect_cpu(fd, 0), -EINVAL);
	ASSERT_EQ(control(fd, PTDEV_IOC_ENABLE, 0), 0);
	hit(3);
	EXPECT_EQ(count_sample_rings(fd), 1);

	ASSERT_EQ(pin_to_cpu(1), 0);
	for (tries = 0; tries < 3000 && count_sample_rings(fd) < 2; tries++)
		usleep(10000);
	hit(4);
	EXPECT_EQ(take_snapshot(fd, &haul), 0);
	EXPECT_EQ(haul.samples, 7);
	EXPECT_EQ(count_own(&haul, PTDEV_RECORD_GAP), 1);
	free(haul.data);
	close(fd);
}

TEST(is_made_to_persist_later)
{
	struct ptdev_create create = own_process(PTDEV_MODE_FLIGHT);
	struct ptdev_probe probe = hit_probe(PTDEV_ACTION_RECORD);
	int fd = start_recorder(create, &probe, 1);
	struct haul haul = {};

	/* Nobody could reach one without a name. */
	EXPECT_EQ(control(fd, PTDEV_IOC_PERSIST, 0), -EINVAL);
	close(fd);
	EXPECT_EQ(count_recorders(), 0);

	strcpy(create.name, "later");
	fd = start_recorder(create, &probe, 1);
	hit(7);
	EXPECT_EQ(control(fd, PTDEV_IOC_PERSIST, 0), 0);
	EXPECT_EQ(control(fd, PTDEV_IOC_ENABLE, 0), 0);
	close(fd);

	fd = attach_recorder("later");
	EXPECT_EQ(take_snapshot(fd, &haul), 0);
	EXPECT_EQ(haul.samples, 7);
	EXPECT_EQ(control(fd, PTDEV_IOC_STOP, 0), 0);
	close(fd);
}

static long function_calls_to_cpu_1(void)
{
	FILE *table = fopen("/proc/interrupts", "r");
	char line[4096];
	long calls = -1;

	while (fgets(line, sizeof(line), table) && sscanf(line, " CAL: %*d %ld", &calls) != 1)
		;
	fclose(table);
	return calls;
}

/* The recorder has a counter on each CPU, for changes to the kernel's code. */
X86_TEST(status_leaves_other_cpus_alone)
{
	struct ptdev_create create = own_process(PTDEV_MODE_FLIGHT);
	struct ptdev_probe probe = trace_probe();
	static char answer[16384];
	struct haul haul = {};
	long before;
	int i, fd;

	ASSERT_EQ(pin_to_cpu(0), 0);
	create.flags |= PTDEV_RECORDER_KERNEL;
	fd = start_recorder(create, &probe, 1);
	before = function_calls_to_cpu_1();
	ASSERT_GE(before, 0);
	for (i = 0; i < 200; i++) {
		struct ptdev_query query = { ADDRESS(answer), sizeof(answer) };

		ASSERT_EQ(request(fd, i % 2 ? PTDEV_IOC_MEASURE : PTDEV_IOC_QUERY, &query), 0);
	}
	/* The kernel sends a few for its own reasons. */
	EXPECT_LT(function_calls_to_cpu_1() - before, 50);

	EXPECT_EQ(control(fd, PTDEV_IOC_DISABLE, 0), 0);
	EXPECT_EQ(take_snapshot(fd, &haul), 0);
	EXPECT_EQ(count_own(&haul, PTDEV_RECORD_GAP), 0);
}

/* Has a userfaultfd report the unmapping of a page, to a reader that never comes. */
static bool watch_unmapping(void *page)
{
	struct uffdio_api api = { .api = UFFD_API, .features = UFFD_FEATURE_EVENT_UNMAP };
	struct uffdio_register watch = {
		.range = { ADDRESS(page), getpagesize() },
		.mode = UFFDIO_REGISTER_MODE_MISSING,
	};
	int fd = syscall(SYS_userfaultfd, 0);

	return !ioctl(fd, UFFDIO_API, &api) && !ioctl(fd, UFFDIO_REGISTER, &watch);
}

/* Maps a watched page, and above it @file. */
static bool create_and_leave(struct ptdev_create create, int file)
{
	struct ptdev_probe probe = clock_probe();
	const int page = getpagesize(), access = PROT_READ | PROT_WRITE;
	char *pages = mmap(NULL, 2 * page, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return mmap(pages + page, page, access, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED &&
	       watch_unmapping(pages) && !close(start_recorder(create, &probe, 1));
}

TEST(lets_go_of_its_creators_memory)
{
	struct ptdev_create create = own_process(PTDEV_MODE_FLIGHT);
	int i, fd, status, file = memfd_create("mapped", MFD_ALLOW_SEALING);

	strcpy(create.name, "lasting");
	create.flags |= PTDEV_RECORDER_PERSIST;
	/* The descriptors are shared, so that the userfaultfd outlives the creator. */
	if (!syscall(SYS_clone, CLONE_FILES | SIGCHLD, NULL, NULL, NULL, 0))
		_exit(!create_and_leave(create, file));
	wait(&status);
	ASSERT_EQ(status, 0);

	/* A file takes this seal only once nothing has it mapped for writing. */
	for (i = 0; i < 200 && fcntl(file, F_ADD_SEALS, F_SEAL_WRITE); i++)
		usleep(100000);
	EXPECT_EQ(fcntl(file, F_GET_SEALS), F_SEAL_WRITE);
	fd = attach_recorder("lasting");
	EXPECT_EQ(control(fd, PTDEV_IOC_STOP, 0), 0);
}

static void *add_probe_at(void *arguments)
{
	add_probes(((long *)arguments)[0], ((void **)arguments)[1], 1);
	return NULL;
}

/* The request has the recorder's lock while it waits for the page with its probe. */
TEST(list_does_not_wait_for_a_request)
{
	void *page = mmap(NULL, getpagesize(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long arguments[] = { create_recorder(own_process(PTDEV_MODE_FLIGHT)), ADDRESS(page) };
	struct uffdio_register watch = {
		.range = { ADDRESS(page), getpagesize() },
		.mode = UFFDIO_REGISTER_MODE_MISSING,
	};
	int faults = syscall(SYS_userfaultfd, 0), device = open_device();
	struct ptdev_record_recorder listed;
	struct ptdev_query list = { ADDRESS(&listed), sizeof(listed) };
	struct uffd_msg fault;
	pthread_t thread;

	ASSERT_EQ(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }), 0);
	ASSERT_EQ(ioctl(faults, UFFDIO_REGISTER, &watch), 0);
	pthread_create(&thread, NULL, add_probe_at, arguments);
	ASSERT_EQ(read(faults, &fault, sizeof(fault)), sizeof(fault));

	EXPECT_EQ(request(device, PTDEV_IOC_LIST, &list), 0);
	EXPECT_EQ(listed.status, PTDEV_STATUS_BUSY);
	EXPECT_EQ(listed.pid, getpid());
	close(faults);
	pthread_join(thread, NULL);
}

TEST(failure_at_each_position)
{
	struct ptdev_probe good[] = {
		trace_or_count_probe(), clock_probe(), hit_probe(PTDEV_ACTION_COUNT),
		uprobe_on(branch_a_lot, PTDEV_ACTION_FREEZE),
		{ .source = PTDEV_SOURCE_EXIT, .action = PTDEV_ACTION_FREEZE }, clock_probe(),
	}, probes[ARRAY_SIZE(good)];
	int i, fd = create_recorder(own_process(PTDEV_MODE_FLIGHT));
	int references = module_references();
	__u64 memory = version_now().memory_used;

	for (i = 0; i < ARRAY_SIZE(good); i++) {
		memcpy(probes, good, sizeof(good));
		probes[i] = clock_probe();
		probes[i].config = 9999;
		EXPECT_EQ(add_probes(fd, probes, ARRAY_SIZE(probes)), -ENOENT);
		EXPECT_EQ(last_error(fd).index, i);
		EXPECT_STREQ(last_error(fd).text, "this machine has no such event");
		EXPECT_EQ(recorder_now(fd).probe_count, 0);
		EXPECT_EQ(version_now().memory_used, memory);
		EXPECT_EQ(module_references(), references);
	}
	/* PT is exclusive, so this shows that it was given back too. */
	EXPECT_EQ(add_probes(fd, good, ARRAY_SIZE(good)), 0);
}

X86_TEST(says_who_holds_pt)
{
	struct ptdev_create create = own_process(PTDEV_MODE_FLIGHT);
	struct ptdev_probe trace = trace_probe();
	int second = create_recorder(create), first;

	strcpy(create.name, "holder");
	first = start_recorder(create, &trace, 1);
	EXPECT_EQ(add_probes(second, &trace, 1), -EBUSY);
	EXPECT_STREQ(last_error(second).text, "PT is in use by the recorder 'holder'");
	close(first);
	EXPECT_EQ(add_probes(second, &trace, 1), 0);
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

TEST(exec_starts_only_an_enabled_recorder)
{
	struct ptdev_create create = own_process(PTDEV_MODE_COUNT);
	struct ptdev_probe probe = clock_probe();
	int i, fds[3], go[2];
	__u32 child;
	char byte;

	ASSERT_EQ(pipe(go), 0);
	child = fork();
	if (!child && read(go[0], &byte, 1) == 1)
		_exit(execlp("true", "true", NULL));
	create.targets = ADDRESS(&child);
	create.flags |= PTDEV_RECORDER_ON_EXEC;
	probe.action = PTDEV_ACTION_COUNT;
	probe.period = 0;
	fds[0] = start_recorder(create, &probe, 1);
	fds[1] = start_recorder(create, &probe, 1);
	ASSERT_EQ(control(fds[1], PTDEV_IOC_DISABLE, 0), 0);
	fds[2] = create_recorder(create);
	ASSERT_EQ(add_probes(fds[2], &probe, 1), 0);

	ASSERT_EQ(write(go[1], "", 1), 1);
	wait(NULL);
	for (i = 0; i < 3; i++)
		EXPECT_EQ(probe_now(fds[i], 0).count > 0, i == 0);
}

TEST(covers_children_born_before_the_probes)
{
	struct ptdev_probe probe = hit_probe(PTDEV_ACTION_RECORD);
	int go[2], fd = create_recorder(own_process(PTDEV_MODE_STREAM));
	struct haul haul = {};
	char byte;

	ASSERT_EQ(pipe(go), 0);
	if (!fork()) {
		hit(6 * read(go[0], &byte, 1));
		_exit(0);
	}
	ASSERT_EQ(add_probes(fd, &probe, 1) ?: control(fd, PTDEV_IOC_ENABLE, 0), 0);
	ASSERT_EQ(write(go[1], "", 1), 1);
	wait(NULL);
	ASSERT_EQ(read_all(fd, &haul), 0);
	EXPECT_EQ(haul.samples, 6);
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
	EXPECT_NE(find_mapping(&haul, "recorder_test"), NULL);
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

TEST(ends_with_the_last_descendant)
{
	struct ptdev_create create = own_process(PTDEV_MODE_STREAM);
	struct ptdev_probe probe = hit_probe(PTDEV_ACTION_RECORD);
	struct haul haul = {};
	int fd, go[2];
	__u32 child;
	char byte;

	ASSERT_EQ(pipe(go), 0);
	child = fork();
	if (!child) {
		if (read(go[0], &byte, 1) == 1 && !fork() && read(go[0], &byte, 1) == 1)
			hit(5);
		_exit(0);
	}
	create.targets = ADDRESS(&child);
	fd = start_recorder(create, &probe, 1);

	ASSERT_EQ(write(go[1], "", 1), 1);
	wait(NULL);
	EXPECT_EQ(poll_for(fd, 0, 100), 0);
	ASSERT_EQ(write(go[1], "", 1), 1);
	EXPECT_EQ(poll_for(fd, 0, 20000), POLLHUP);

	/* A blocking read must end too. */
	fcntl(fd, F_SETFL, 0);
	ASSERT_EQ(read_all(fd, &haul), 0);
	EXPECT_EQ(haul.samples, 5);
}

static void *close_some(void *barrier)
{
	int i, phase;

	for (phase = 0; phase < 3; phase++) {
		pthread_barrier_wait(barrier);
		for (i = 0; i < 11; i++)
			close(i ? 700 : 701);
		pthread_barrier_wait(barrier);
	}
	return NULL;
}

TEST(new_expression_reaches_heirs)
{
	struct ptdev_probe probe = tracepoint_probe("syscalls/sys_enter_close", PTDEV_ACTION_COUNT);
	int fd = start_recorder(own_process(PTDEV_MODE_COUNT), &probe, 1);
	static const char * const expressions[] = { "fd == 700", "fd == 701", "nonsense == 1" };
	const int expected[] = { 10, 11, 12 };
	pthread_barrier_t barrier;
	pthread_t thread;
	int phase;

	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&thread, NULL, close_some, &barrier);
	for (phase = 0; phase < 3; phase++) {
		EXPECT_EQ(set_filters(fd, &(struct ptdev_filter){ PTDEV_FILTER_EXPRESSION,
				      .text = ADDRESS(expressions[phase]) }, 1),
			  phase < 2 ? 0 : -EINVAL);
		pthread_barrier_wait(&barrier);
		pthread_barrier_wait(&barrier);
		EXPECT_EQ(probe_now(fd, 0).count, expected[phase]);
	}
}

static void on_alarm(int signal)
{
}

TEST(under_a_stream_of_signals)
{
	struct ptdev_probe probes[] = { trace_or_count_probe(), hit_probe(PTDEV_ACTION_RECORD) };
	struct itimerspec often = { { .tv_nsec = 2000000 }, { .tv_nsec = 2000000 } };
	struct haul haul = {};
	timer_t timer;
	int fd;

	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	timer_create(CLOCK_MONOTONIC, &(struct sigevent){ .sigev_signo = SIGUSR1 }, &timer);
	timer_settime(timer, 0, &often, NULL);

	fd = start_recorder(own_process(PTDEV_MODE_FLIGHT), probes, 2);
	ASSERT_GE(fd, 0);
	hit(9);
	EXPECT_EQ(take_snapshot(fd, &haul), 0);
	EXPECT_EQ(haul.samples, 9);
	EXPECT_EQ(control(fd, PTDEV_IOC_STOP, 0), 0);
}

TEST(limits)
{
	struct ptdev_create create = own_process(PTDEV_MODE_FLIGHT);
	struct ptdev_probe probe = clock_probe();
	int i, fd;

	create.sample_size = 16 << 20;
	fd = create_recorder(create);
	ASSERT_EQ(write_text(MEMORY_LIMIT, "8"), 0);
	EXPECT_EQ(add_probes(fd, &probe, 1), -ENOMEM);
	ASSERT_EQ(write_text(MEMORY_LIMIT, "0"), 0);
	EXPECT_NE(strstr(last_error(fd).text, "limit of 8 MiB"), NULL);

	for (i = 1; i < PTDEV_MAX_RECORDERS; i++)
		ASSERT_GE(create_recorder(own_process(PTDEV_MODE_COUNT)), 0);
	EXPECT_EQ(create_recorder(create), -ENOSPC);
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
