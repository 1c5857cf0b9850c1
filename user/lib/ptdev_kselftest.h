/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Shows what the kernel did before a selftest failed. Include this after
 * kselftest_harness.h, link with libptdev, and have ptdev-ctl in the PATH.
 *
 * The whole test program then runs under a flight recorder, which the first failed
 * ASSERT or EXPECT of a test freezes. Once that test has ended, the recording is
 * saved as TEST.ptdev.data in the current folder, and the failing thread's last
 * calls go to the log. Without the module or the privilege, one line says so and
 * the tests run as before.
 *
 * PTDEV_KSELFTEST_CALLS in the environment sets how many calls are shown.
 */
#ifndef PTDEV_KSELFTEST_H
#define PTDEV_KSELFTEST_H

#ifndef __TH_LOG
#error "include kselftest_harness.h before ptdev_kselftest.h"
#endif

#include <errno.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libptdev.h"

/* Shared between the harness and the processes that it forks for the tests. */
static struct ptdev_kselftest {
	struct ptdev_recorder *recorder;
	pid_t harness;
	char name[PTDEV_NAME_SIZE];
	/* Written by whoever froze the recorder. */
	char test[200];
	char thread[16];
} *ptdev_kselftest;

/* The harness does this, so that it does not count against the test's time limit. */
static void ptdev_kselftest_report(struct ptdev_kselftest *state)
{
	/* The calls are cut where the freeze begins. */
	static const char script[] =
		"ptdev-ctl snapshot -n \"$1\" -o \"$2.ptdev.data\" 2>&1 | sed 's/^/# /'\n"
		"ptdev-ctl decode \"$2.ptdev.data\" --tid \"$3\" 2>&1 |\n"
		"sed '/ptdev_kselftest_freeze\\|ptdev_recorder_freeze/,$d' |\n"
		"tail -n \"${PTDEV_KSELFTEST_CALLS:-60}\" | sed 's/^/# /'";
	char *const argv[] = {
		"sh", "-c", (char *)script, "sh", state->name, state->test, state->thread, NULL
	};
	pid_t child;

	printf("# the last calls of %s:\n", state->test);
	fflush(stdout);
	if (!posix_spawn(&child, "/bin/sh", NULL, NULL, argv, __environ))
		while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
			;
	*state->test = '\0';
}

/* The harness has no hooks, but it forks before each test. */
static void ptdev_kselftest_between_tests(void)
{
	if (getpid() != ptdev_kselftest->harness)
		return;
	ptdev_recorder_disable(ptdev_kselftest->recorder);
	if (*ptdev_kselftest->test)
		ptdev_kselftest_report(ptdev_kselftest);
	ptdev_recorder_enable(ptdev_kselftest->recorder, PTDEV_ENABLE_CLEAR);
}

static void __attribute__((constructor)) ptdev_kselftest_start(void)
{
	struct ptdev_kselftest *state = mmap(NULL, sizeof(*state), PROT_READ | PROT_WRITE,
					     MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (state == MAP_FAILED)
		return;
	state->harness = getpid();
	snprintf(state->name, sizeof(state->name), "kselftest-%d", state->harness);
	state->recorder = ptdev_record_self(state->name, PTDEV_RECORDER_KERNEL);
	if (!state->recorder) {
		fprintf(TH_LOG_STREAM, "# ptdev is not recording: %s\n", ptdev_last_error());
		return;
	}
	ptdev_kselftest = state;
	pthread_atfork(ptdev_kselftest_between_tests, NULL, NULL);
	atexit(ptdev_kselftest_between_tests);
}

/* Each failure is logged in these words. Freezing first keeps that out of the trace. */
static inline void ptdev_kselftest_freeze(const char *test, const char *message)
{
	struct ptdev_kselftest *state = ptdev_kselftest;
	int saved = errno;

	if (state && !strncmp(message, "Expected ", 9) && !ptdev_recorder_freeze(state->recorder)) {
		snprintf(state->test, sizeof(state->test), "%s", test);
		snprintf(state->thread, sizeof(state->thread), "%ld", syscall(SYS_gettid));
	}
	errno = saved;
}

#undef __TH_LOG
#define __TH_LOG(fmt, ...) do {								\
	ptdev_kselftest_freeze(_metadata->name, fmt);					\
	fprintf(TH_LOG_STREAM, "# %s:%d:%s:" fmt "\n", __FILE__, __LINE__,		\
		_metadata->name, ##__VA_ARGS__);					\
} while (0)

#endif
