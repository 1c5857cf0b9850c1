// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/bug.h>
#include <linux/module.h>

static int __init warn_init(void)
{
	WARN(1, "planted by a selftest\n");
	return 0;
}
module_init(warn_init);

MODULE_DESCRIPTION("Warns when it is loaded, to show that a warning fails a test run");
MODULE_LICENSE("GPL");
