// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Who may do what. Kernel counters skip every check of perf_event_open(), and
 * those checks (paranoia, the LSM hooks, the sample rate) are not exported. So
 * the caller shows an event that it was granted, and gets no more than that.
 */

#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/magic.h>
#include <linux/security.h>

#include "access.h"
#include "recorder.h"
#include "request.h"

/* With a NULL @rec, checks only that the caller may use the device. */
int ptdev_access_check(const struct ptdev_recorder *rec, struct ptdev_error *err)
{
	kuid_t uid = current_euid();

	if (!perfmon_capable())
		return ptdev_fail(err, EPERM, "CAP_PERFMON or CAP_SYS_ADMIN is needed");
	if (!rec || uid_eq(uid, rec->cred->euid))
		return 0;
	if (uid_eq(uid, GLOBAL_ROOT_UID) && capable(CAP_SYS_ADMIN))
		return 0;
	return ptdev_fail(err, EACCES, "the recorder belongs to user %u",
			  from_kuid_munged(current_user_ns(), rec->cred->euid));
}

static int check_lockdown(struct ptdev_error *err)
{
	if (security_locked_down(LOCKDOWN_PERF))
		return ptdev_fail(err, EPERM, "lockdown forbids recording the kernel");
	return 0;
}

static bool lacks_creators(const struct ptdev_recorder *rec, int capability)
{
	return cap_raised(rec->cred->cap_effective, capability) && !capable(capability);
}

/* Records are for those who could have made them. Lockdown may have come since. */
int ptdev_access_check_read(const struct ptdev_recorder *rec, struct ptdev_error *err)
{
	if (lacks_creators(rec, CAP_SYS_ADMIN))
		return ptdev_fail(err, EACCES, "the recorder was made with CAP_SYS_ADMIN");
	if (rec->may_read_code && lacks_creators(rec, CAP_SYS_RAWIO))
		return ptdev_fail(err, EACCES, "the recorder was made with CAP_SYS_RAWIO");
	return READ_ONCE(rec->sees_kernel) ? check_lockdown(err) : 0;
}

/* Only the kernel names the files of that filesystem. */
static bool is_perf_file(const struct file *file)
{
	const struct dentry *dentry = file->f_path.dentry;

	return dentry->d_sb->s_magic == ANON_INODE_FS_MAGIC &&
	       !strcmp(dentry->d_name.name, "[perf_event]");
}

static int read_permit(struct ptdev_permit *permit, struct file *file, bool cpu_wide,
		       struct ptdev_error *err)
{
	const struct perf_event *event = file->private_data;

	if (!is_perf_file(file))
		return ptdev_fail(err, EBADF, "perf_fd is not a perf event");
	/* The owner is a tombstone in a kernel counter, which passed no check. */
	if (event->attr.type != PERF_TYPE_SOFTWARE || event->attr.config != PERF_COUNT_SW_DUMMY ||
	    IS_ERR(READ_ONCE(event->owner)))
		return ptdev_fail(err, EINVAL, "perf_fd is not a dummy software event");
	if (cpu_wide && (event->attach_state & PERF_ATTACH_TASK))
		return ptdev_fail(err, EACCES, "perf_fd is for a task, but the target is a CPU");

	permit->perf_fops = file->f_op;
	permit->kernel = !event->attr.exclude_kernel;
	permit->max_stack = event->attr.sample_max_stack;
	permit->frequency = event->attr.freq ? event->attr.sample_freq : 0;
	return 0;
}

int ptdev_permit_get(struct ptdev_permit *permit, int perf_fd, bool cpu_wide,
		     struct ptdev_error *err)
{
	struct file *file = fget(perf_fd);
	int ret;

	if (!file)
		return ptdev_fail(err, EBADF, "perf_fd is not open");
	ret = read_permit(permit, file, cpu_wide, err);
	fput(file);
	return ret;
}

int ptdev_permit_kernel(const struct ptdev_permit *permit, struct ptdev_error *err)
{
	if (!permit->kernel)
		return ptdev_fail(err, EACCES, "perf_fd excludes the kernel");
	return check_lockdown(err);
}

/* The rule of /proc/kcore. */
bool ptdev_may_read_kernel_code(void)
{
	return capable(CAP_SYS_RAWIO) && !security_locked_down(LOCKDOWN_KCORE);
}
