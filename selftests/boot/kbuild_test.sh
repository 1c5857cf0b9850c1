#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Plain kbuild refuses a kernel that cannot take the module, and says why.

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"

KERNEL_TREE=$BUILD/kernel-${KERNEL:-6.1}/kernel

# kbuild MAKE_ARGUMENT...: in a copy of the module's sources.
kbuild()
{
	local make=make

	[[ ! -x $KERNEL_TREE/make ]] || make=$KERNEL_TREE/make
	tar -C "$ROOT" -c --exclude '*.o' --exclude '.*' --exclude features.h \
		Kbuild VERSION kmod include | tar -x
	MAKEFLAGS='' "$make" -s -C "$KERNEL_TREE/build/" M="$PWD" "$@" modules
}

test_without_perf_events()
{
	assert_status 2 kbuild CONFIG_PERF_EVENTS=
	assert_grep '^ptdev: cannot build for Linux .*lacks CONFIG_PERF_EVENTS' stderr
}

test_without_the_export()
{
	grep -vw perf_event_create_kernel_counter "$KERNEL_TREE/build/Module.symvers" >trimmed
	assert_status 2 kbuild PTDEV_SYMVERS="$PWD/trimmed"
	assert_grep '^ptdev: cannot build .*does not export perf_event_create_kernel_counter' stderr
}

test_broken_toolchain()
{
	assert_status 2 kbuild KCFLAGS=-fno-such-option
	assert_grep '^ptdev: cannot build .*use the compiler that built the kernel' stderr
}

tap_main "$@"
