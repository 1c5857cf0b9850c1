// SPDX-License-Identifier: GPL-2.0-or-later
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#include <kselftest_harness.h>

#include "record/launch.h"

TEST(command_waits_for_the_go_ahead)
{
	char *const argv[] = { "sh", "-c", "test -e permission && exit 7", NULL };
	struct launch launch;
	struct error err;

	ASSERT_EQ(0, launch_prepare(&launch, argv, false, &err));
	EXPECT_FALSE(launch_wait(&launch, 50));
	close(creat("permission", 0600));
	ASSERT_EQ(0, launch_go(&launch, &err));
	ASSERT_TRUE(launch_wait(&launch, -1));
	EXPECT_EQ(7, WEXITSTATUS(launch.status));
	launch_release(&launch);
}

TEST(dismissed_command_never_runs)
{
	char *const argv[] = { "touch", "ran", NULL };
	struct launch launch;
	struct error err;

	ASSERT_EQ(0, launch_prepare(&launch, argv, false, &err));
	launch_release(&launch);
	EXPECT_EQ(-1, wait(NULL));
	EXPECT_NE(0, access("ran", F_OK));
}

TEST(failed_exec_is_reported)
{
	static const char script[] = "#!/no/such/shell\n";
	char *const argv[] = { "./orphan", NULL };
	int fd = creat("orphan", 0700);
	struct launch launch;
	struct error err;

	ASSERT_EQ(sizeof(script), write(fd, script, sizeof(script)));
	close(fd);
	ASSERT_EQ(0, launch_prepare(&launch, argv, false, &err));
	EXPECT_EQ(-ENOENT, launch_go(&launch, &err));
	launch_release(&launch);
}

TEST(stopped_command_is_terminated)
{
	char *const argv[] = { "sleep", "100", NULL };
	struct launch launch;
	struct error err;

	ASSERT_EQ(0, launch_prepare(&launch, argv, false, &err));
	ASSERT_EQ(0, launch_go(&launch, &err));
	kill(launch.pid, SIGSTOP);
	launch_terminate(&launch);
	EXPECT_EQ(SIGTERM, WTERMSIG(launch.status));
	launch_release(&launch);
}

TEST_HARNESS_MAIN
