// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Threads race every request against each other, and against triggers, forks and
 * CPU hotplug. A kernel warning fails the run. For a longer one, set STRESS_SECONDS
 * and STRESS_SEED.
 */

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <kselftest_harness.h>

#include "device.h"

#define WORKERS		3
#define NAMES		2
#define MAX_SECONDS	3600

static const char * const names[NAMES] = { "stress-a", "stress-b" };
static struct ptdev_probe probes[8];
static unsigned int seed;
static time_t deadline;
static atomic_int recordings, snapshots, surprises;

static __attribute__((noipa)) void probed(void)
{
}

static unsigned int setting(const char *name, unsigned int fallback)
{
	return getenv(name) ? strtoul(getenv(name), NULL, 10) : fallback;
}

/* Races excuse many errors, but never records that are not whole. */
static int note(int ret)
{
	if (ret == -EILSEQ || ret == -ENOMEM || ret == -ENOTTY)
		surprises++;
	return ret;
}

static int create_random(unsigned int *state, const char *name)
{
	struct ptdev_create create = own_process(rand_r(state) % 2);
	struct ptdev_probe chosen[ARRAY_SIZE(probes)];
	int i, fd, count = 0;

	strcpy(create.name, name);
	create.flags |= PTDEV_RECORDER_PERSIST;
	create.after_ns = rand_r(state) % 2 * 1000000;
	switch (rand_r(state) % 3) {
	case 0:
		create.flags ^= PTDEV_RECORDER_INHERIT | PTDEV_RECORDER_PER_THREAD;
		break;
	case 1:
		create.flags ^= PTDEV_RECORDER_INHERIT | PTDEV_RECORDER_KERNEL;
		create.target = PTDEV_TARGET_CPUS;
		create.target_count = 0;
	}
	fd = note(create_recorder(create));
	if (fd < 0)
		return fd;

	for (i = 0; i < ARRAY_SIZE(probes); i++)
		if (rand_r(state) % 2)
			chosen[count++] = probes[i];
	if (!note(add_probes(fd, chosen, count)) && !note(control(fd, PTDEV_IOC_ENABLE, 0)))
		recordings++;
	return fd;
}

static void act(unsigned int *state, int fd)
{
	struct ptdev_filter filters[] = {
		{ .start = ADDRESS(probed), .size = 4096 },
		{ .kind = PTDEV_FILTER_EXPRESSION, .text = ADDRESS("common_pid > 1") },
		{ .kind = PTDEV_FILTER_COMM, .text = ADDRESS("stress_test") },
	};
	struct haul haul = {};

	switch (rand_r(state) % 9) {
	case 0:
	case 1:
		note(control(fd, PTDEV_IOC_ENABLE, rand_r(state) % 4));
		break;
	case 2:
		note(control(fd, PTDEV_IOC_DISABLE, 0));
		break;
	case 3:
		note(control(fd, PTDEV_IOC_FREEZE, 0));
		break;
	case 4:
		note(set_filters(fd, &filters[rand_r(state) % ARRAY_SIZE(filters)],
				 rand_r(state) % 2));
		break;
	case 5:
		snapshots += !note(take_snapshot(fd, &haul));
		break;
	case 6:
		note(read_all(fd, &haul));
		break;
	case 7:
		note(query(fd, &haul));
		break;
	default:
		if (rand_r(state) % 3 == 0)
			note(control(fd, PTDEV_IOC_STOP, 0));
	}
	free(haul.data);
}

static void *make_requests(void *index)
{
	unsigned int state = seed + (unsigned long)index;
	const char *name;
	int i, fd;

	while (time(NULL) < deadline) {
		name = names[rand_r(&state) % NAMES];
		fd = attach_recorder(name);
		if (fd < 0)
			fd = create_random(&state, name);
		for (i = 0; fd >= 0 && i < 6; i++)
			act(&state, fd);
		if (fd >= 0)
			close(fd);
	}
	return NULL;
}

static void *be_a_target(void *unused)
{
	pid_t child;

	while (time(NULL) < deadline) {
		probed();
		getppid();
		child = fork();
		if (!child) {
			probed();
			_exit(0);
		}
		waitpid(child, NULL, 0);
		usleep(5000);
	}
	return NULL;
}

static void *cycle_a_cpu(void *unused)
{
	int fd = open("/sys/devices/system/cpu/cpu1/online", O_WRONLY);

	while (time(NULL) < deadline) {
		sleep(1);
		if (pwrite(fd, "0", 1, 0) != 1 || usleep(50000) || pwrite(fd, "1", 1, 0) != 1)
			surprises++;
	}
	close(fd);
	return NULL;
}

static void choose_probes(void)
{
	probes[0] = trace_probe();
	probes[0].flags |= PTDEV_PROBE_STAMP;
	probes[1] = clock_probe();
	probes[1].flags |= PTDEV_PROBE_CALLCHAIN;
	probes[2] = tracepoint_probe("syscalls/sys_enter_getppid", PTDEV_ACTION_RECORD);
	probes[3] = tracepoint_probe("sched/sched_process_fork", PTDEV_ACTION_RESUME);
	probes[4] = uprobe_on(probed, PTDEV_ACTION_PAUSE);
	probes[5] = uprobe_on(probed, PTDEV_ACTION_FREEZE);
	probes[5].threshold_ns = 5000000;
	probes[6] = (struct ptdev_probe){
		.source = PTDEV_SOURCE_SIGNAL, .action = PTDEV_ACTION_RESUME, .config = SIGCHLD,
	};
	probes[7] = clock_probe();
	probes[7].action = PTDEV_ACTION_COUNT;
	probes[7].period = 0;
}

FIXTURE(stress) {};
FIXTURE_SETUP(stress) {}
FIXTURE_TEARDOWN(stress) {}

/* Only a test with a fixture can set its own time limit. */
TEST_F_TIMEOUT(stress, races, 2 * MAX_SECONDS)
{
	pthread_t threads[WORKERS + 2];
	unsigned long i;

	seed = setting("STRESS_SEED", 1);
	deadline = time(NULL) + setting("STRESS_SECONDS", 6);
	choose_probes();
	ASSERT_GE(witness(), 0);

	for (i = 0; i < WORKERS; i++)
		pthread_create(&threads[i], NULL, make_requests, (void *)i);
	pthread_create(&threads[i++], NULL, be_a_target, NULL);
	pthread_create(&threads[i++], NULL, cycle_a_cpu, NULL);
	while (i--)
		pthread_join(threads[i], NULL);

	for (i = 0; i < NAMES; i++)
		control(attach_recorder(names[i]), PTDEV_IOC_STOP, 0);
	TH_LOG("%d recordings, %d snapshots", recordings, snapshots);
	EXPECT_GT((int)recordings, 0);
	EXPECT_EQ((int)surprises, 0);
	EXPECT_EQ(count_recorders(), 0);
	EXPECT_EQ(version_now().memory_used, 0);
}

TEST_HARNESS_MAIN
