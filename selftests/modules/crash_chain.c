// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/module.h>

static noinline void crash_chain_inner(const char *reason)
{
	if (*reason)
		panic("planted by a selftest\n");
}

static noinline void crash_chain_outer(const char *reason)
{
	crash_chain_inner(reason);
	/* So that the call is no tail call. */
	barrier();
}

static int crash_chain_set(const char *value, const struct kernel_param *param)
{
	crash_chain_outer(value);
	return 0;
}

static const struct kernel_param_ops crash_chain_ops = { .set = crash_chain_set };
module_param_cb(now, &crash_chain_ops, NULL, 0200);

MODULE_DESCRIPTION("Panics, three calls deep, when its parameter is written");
MODULE_LICENSE("GPL");
