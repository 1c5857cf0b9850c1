/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Gives each test a made-up kernel. It defines functions, so include it in the suite only. */
#ifndef PTDEV_SELFTESTS_KERNEL_FIXTURE_H
#define PTDEV_SELFTESTS_KERNEL_FIXTURE_H

#include "made_kernel.h"

#include <kselftest_harness.h>

FIXTURE(kernel) {
	struct rig rig;
};

FIXTURE_SETUP(kernel)
{
	rig_begin(&self->rig);
}

FIXTURE_TEARDOWN(kernel)
{
	rig_free(&self->rig);
}

#endif
