// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/irq_work.h>
#include <linux/module.h>
#include <ptdev/freeze.h>

static char *name;
module_param(name, charp, 0444);
MODULE_PARM_DESC(name, "The recorder to freeze; by default all");

static int frozen;
module_param(frozen, int, 0444);
MODULE_PARM_DESC(frozen, "What ptdev_freeze() returned");

static void freeze_in_interrupt(struct irq_work *work)
{
	frozen = ptdev_freeze(name);
}

static int __init freezer_init(void)
{
	static struct irq_work work;

	init_irq_work(&work, freeze_in_interrupt);
	irq_work_queue(&work);
	irq_work_sync(&work);
	return 0;
}
module_init(freezer_init);

static void __exit freezer_exit(void)
{
}
module_exit(freezer_exit);

MODULE_DESCRIPTION("Calls ptdev_freeze() from an interrupt when it is loaded");
MODULE_LICENSE("GPL");
