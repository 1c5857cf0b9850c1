// SPDX-License-Identifier: GPL-2.0-or-later
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "ctl/recorder.h"
#include "ctl/saving.h"
#include "ctl/trial.h"
#include "ctl/watch.h"

static u64 cpu_time_ns(int whose)
{
	struct rusage usage;

	getrusage(whose, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NSEC_PER_SEC +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * NSEC_PER_USEC;
}

static int check_command(struct watch *watch)
{
	struct session *session = watch->session;
	const char *name = session->plan->command[0];
	bool has_ended = launch_wait(&session->launch, watch_interrupted() ? 0 : COMMAND_GRACE_MS);
	int status = session->launch.status;

	if (watch_interrupted())
		return command_failf("interrupted");
	if (!has_ended)
		return command_failf("the recording ended before %s did", name);
	if (WIFSIGNALED(status))
		return command_failf("%s was killed by signal %d (%s), so its times mean nothing",
				     name, WTERMSIG(status), strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status))
		return command_failf("%s exited with status %d, so its times mean nothing", name,
				     WEXITSTATUS(status));
	return EXIT_DONE;
}

/* @saving is NULL unless it streams. */
static int time_command(struct trial *trial, struct session *session, struct saving *saving)
{
	struct watch watch = { .session = session, .deadline = NO_DEADLINE };
	struct error err;
	u64 began;
	int status;

	if (session->recorder && recorder_arm(session->recorder, 0, &err))
		return command_fail(&err);
	began = monotonic_ns();
	if (session_launch(session, &err))
		return command_fail(&err);
	if (saving) {
		saving_stream(saving, &watch);
		/* The output has failed, and saving_finish() will say how. */
		if (!watch.ended)
			return EXIT_DONE;
	}
	while (!watch.ended)
		watch_wait(&watch, 0, NO_TIME_LIMIT);
	status = check_command(&watch);
	trial->elapsed_ns = monotonic_ns() - began;
	return status;
}

static int time_stream(struct trial *trial, struct session *session)
{
	int status, niceness = getpriority(PRIO_PROCESS, 0);
	struct saving saving;

	if (saving_begin(&saving, session->recorder, trial->path, NO_SIZE_LIMIT))
		return EXIT_FAILED;
	saving.quiet = true;
	saving_take_priority();
	status = time_command(trial, session, &saving);
	/* The next run's command would inherit it. */
	setpriority(PRIO_PROCESS, 0, niceness);
	if (status) {
		saving_abort(&saving);
		return status;
	}
	ptdev_recorder_disable(session->recorder);
	status = saving_finish(&saving, session->recorder);
	trial->bytes = saving.size;
	return status;
}

static int time_recording(struct trial *trial, struct session *session)
{
	struct description description;
	struct error err;
	int status;

	if (session_create(session, &err))
		return command_fail(&err);
	if (trial->warns)
		session_warn(session);
	status = trial->kind == TRIAL_STREAM ? time_stream(trial, session) :
					       time_command(trial, session, NULL);
	if (status)
		return status;

	if (recorder_describe(session->recorder, &description, &err))
		return command_fail(&err);
	trial->lost = description.recorder->lost;
	trial->froze = description.trigger;
	description_free(&description);
	return EXIT_DONE;
}

int trial_run(struct trial *trial, struct plan *plan)
{
	u64 command_before = cpu_time_ns(RUSAGE_CHILDREN), tool_before = cpu_time_ns(RUSAGE_SELF);
	struct session session = { .plan = plan };
	struct error err;
	int status;

	plan->mode = trial->kind == TRIAL_STREAM ? PTDEV_MODE_STREAM : PTDEV_MODE_FLIGHT;
	if (trial->kind == TRIAL_BARE)
		status = launch_prepare(&session.launch, plan->command, plan->stdout_taken, &err) ?
			 command_fail(&err) : time_command(trial, &session, NULL);
	else
		status = session_prepare(&session, plan, &err) ?
			 command_fail(&err) : time_recording(trial, &session);
	session_close(&session);

	trial->command_cpu_ns = cpu_time_ns(RUSAGE_CHILDREN) - command_before;
	trial->tool_cpu_ns = cpu_time_ns(RUSAGE_SELF) - tool_before;
	return status;
}
