// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/bug.h>
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/spinlock.h>

static char *fault = "";
module_param(fault, charp, 0);
MODULE_PARM_DESC(fault, "warning, leak, use-after-free, overflow, lock-order or atomic-sleep");

static DEFINE_SPINLOCK(first);
static DEFINE_SPINLOCK(second);

static noinline void leak(void)
{
	void *object;
	int i;

	/* Several, as a stale pointer on a stack can hide one. */
	for (i = 0; i < 8; i++) {
		object = kzalloc(64, GFP_KERNEL);
		OPTIMIZER_HIDE_VAR(object);
	}
}

static noinline void use_after_free(void)
{
	int *object = kzalloc(sizeof(*object), GFP_KERNEL), *stale = object;

	OPTIMIZER_HIDE_VAR(stale);
	kfree(object);
	if (stale)
		pr_info("read %d\n", *stale);
}

static noinline void overflow(void)
{
	int bits = 32;

	OPTIMIZER_HIDE_VAR(bits);
	pr_info("shifted to %u\n", 1U << bits);
}

static void nest(spinlock_t *outer, spinlock_t *inner)
{
	spin_lock(outer);
	spin_lock(inner);
	spin_unlock(inner);
	spin_unlock(outer);
}

static int __init faulty_init(void)
{
	if (!strcmp(fault, "warning")) {
		WARN(1, "planted by a selftest\n");
	} else if (!strcmp(fault, "leak")) {
		leak();
	} else if (!strcmp(fault, "use-after-free")) {
		use_after_free();
	} else if (!strcmp(fault, "overflow")) {
		overflow();
	} else if (!strcmp(fault, "lock-order")) {
		nest(&first, &second);
		nest(&second, &first);
	} else if (!strcmp(fault, "atomic-sleep")) {
		spin_lock(&first);
		might_sleep();
		spin_unlock(&first);
	} else {
		return -EINVAL;
	}
	return 0;
}
module_init(faulty_init);

MODULE_DESCRIPTION("Commits a fault when it is loaded, to show that it fails a test run");
MODULE_LICENSE("GPL");
