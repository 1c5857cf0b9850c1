// SPDX-License-Identifier: GPL-2.0-or-later
/* The guest's files come by 9p, whose virtio driver does not survive a suspend. */
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/suspend.h>

static bool firmware;
module_param(firmware, bool, 0644);
MODULE_PARM_DESC(firmware, "have each suspend pass for one that went through the firmware");

static int on_power_event(struct notifier_block *block, unsigned long event, void *unused)
{
	if (event == PM_POST_SUSPEND && firmware)
		pm_set_resume_via_firmware();
	return NOTIFY_OK;
}

static struct notifier_block notifier = {
	.notifier_call = on_power_event,
	.priority = 1,
};

static int __init stay_awake_init(void)
{
	struct pci_dev *device = NULL;

	while ((device = pci_get_device(PCI_VENDOR_ID_REDHAT_QUMRANET, PCI_ANY_ID, device)))
		dev_pm_syscore_device(&device->dev, true);
	return register_pm_notifier(&notifier);
}
module_init(stay_awake_init);

MODULE_DESCRIPTION("Leaves virtio devices out of a test guest's suspend");
MODULE_LICENSE("GPL");
