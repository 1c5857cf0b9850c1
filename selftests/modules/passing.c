// SPDX-License-Identifier: GPL-2.0-or-later
/* A module that is loaded and unloaded in the middle of a trace. */
#include <linux/module.h>
#include <linux/sched.h>

static noinline void passing_visit(void)
{
	schedule_timeout_uninterruptible(1);
	/* No tail call: the function returns by its own code. */
	barrier();
}

static int __init passing_init(void)
{
	passing_visit();
	return 0;
}

static void __exit passing_exit(void)
{
	passing_visit();
	barrier();
}

module_init(passing_init);
module_exit(passing_exit);
MODULE_DESCRIPTION("Code that comes and goes, for ptdev's tests");
MODULE_LICENSE("GPL");
