// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Recorders: their lifetime, the tasks that they cover, and their limits.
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
#include <linux/userfaultfd.h>
#include <kselftest_harness.h>

#include "device.h"
#include "system.h"

/* Each counter holds a reference. */
static int module_references(void)
{
	return read_field("/sys/module/ptdev/refcnt", "");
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
		uprobe_on(module_references, PTDEV_ACTION_FREEZE),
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

TEST_HARNESS_MAIN
