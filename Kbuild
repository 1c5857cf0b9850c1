# SPDX-License-Identifier: GPL-2.0-or-later

obj-m := ptdev.o
ptdev-y := $(addprefix kmod/, \
	access.o admit.o attach.o buffer.o calls.o clock.o console.o counter.o crash.o \
	describe.o device.o files.o filter.o hit.o hooks.o hotplug.o journal.o \
	kernel_code.o ledger.o loan.o main.o mapping.o memory.o modules.o panic.o probe.o \
	recorder.o records.o registry.o request.o ring.o round.o sideband.o snapshot.o \
	stream.o suspend.o target.o tasks.o trace.o trigger.o)

ccflags-y := -I$(src)/include -I$(src)/include/uapi -I$(obj)/kmod/compat
ccflags-y += -include $(src)/kmod/compat/compat.h
ccflags-y += -Wframe-larger-than=2048
CFLAGS_kmod/main.o := -DPTDEV_VERSION='"$(shell cat $(src)/VERSION)"'

include $(src)/kmod/compat/Kbuild.include
