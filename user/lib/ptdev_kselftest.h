/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Shows what the kernel did before a selftest failed. Include this after
 * kselftest_harness.h, link with libptdev, and have ptdev-ctl in the PATH.
 *
 * The whole test program then runs under a flight recorder. At each ASSERT or
 * EXPECT that fails, the recorder is frozen and saved as TEST.ptdev.data in the
 * current folder, and the failing thread's last calls go to the log. Without the
 * module or the privilege, one line says so and the tests run as before.
 *
 * PTDEV_KSELFTEST_CALLS in the environment sets how many calls are shown.
 */
#ifndef PTDEV_KSELFTEST_H
#define PTDEV_KSELFTEST_H

#ifndef __TH_LOG
#error "include kselftest_harness.h before ptdev_kselftest.h"
#endif

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libptdev.h"

static struct ptdev_recorder *ptdev_kselftest_recorder;
static char ptdev_kselftest_name[PTDEV_NAME_SIZE];

static void __attribute__((constructor)) ptdev_kselftest_start(void)
{
	snprintf(ptdev_kselftest_name, sizeof(ptdev_kselftest_name), "kselftest-%d", getpid());
	ptdev_kselftest_recorder = ptdev_record_self(ptdev_kselftest_name, PTDEV_RECORDER_KERNEL);
	if (!ptdev_kselftest_recorder)
		fprintf(TH_LOG_STREAM, "# ptdev is not recording: %s\n", ptdev_last_error());
}

/*
 * The harness has no hook for a failure, but it logs each one in these words.
 * Freezing comes first, or the trace would end with the writing of that line.
 */
static inline int ptdev_kselftest_freeze(const char *message)
{
	int saved = errno;
	int frozen = ptdev_kselftest_recorder && !strncmp(message, "Expected ", 9) &&
		     !ptdev_recorder_freeze(ptdev_kselftest_recorder);

	errno = saved;
	return frozen;
}

static inline void ptdev_kselftest_report(const char *test)
{
	/* The calls end where the freeze begins. Arguments: recorder, test, thread. */
	static const char script[] =
		"ptdev-ctl snapshot -n \"$1\" -o \"$2.ptdev.data\" 2>&1 &&\n"
		"ptdev-ctl decode \"$2.ptdev.data\" --tid \"$3\" 2>&1 |\n"
		"sed '/ptdev_kselftest_freeze\\|ptdev_recorder_freeze/,$d' |\n"
		"tail -n \"${PTDEV_KSELFTEST_CALLS:-60}\" | sed 's/^/# /'";
	int saved = errno;
	char thread[16];
	pid_t child;

	snprintf(thread, sizeof(thread), "%ld", syscall(SYS_gettid));
	fprintf(TH_LOG_STREAM, "# the last calls, from %s.ptdev.data:\n", test);
	fflush(TH_LOG_STREAM);
	child = fork();
	if (!child) {
		dup2(fileno(TH_LOG_STREAM), STDOUT_FILENO);
		execl("/bin/sh", "sh", "-c", script, "sh", ptdev_kselftest_name, test, thread,
		      (char *)NULL);
		_exit(127);
	}
	while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
		;
	ptdev_recorder_enable(ptdev_kselftest_recorder, PTDEV_ENABLE_CLEAR);
	errno = saved;
}

#undef __TH_LOG
#define __TH_LOG(fmt, ...) do {								\
	int ptdev_frozen = ptdev_kselftest_freeze(fmt);					\
											\
	fprintf(TH_LOG_STREAM, "# %s:%d:%s:" fmt "\n", __FILE__, __LINE__,		\
		_metadata->name, ##__VA_ARGS__);					\
	if (ptdev_frozen)								\
		ptdev_kselftest_report(_metadata->name);				\
} while (0)

#endif
