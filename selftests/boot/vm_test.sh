#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The VM must pass on what happens in it, or no other test could fail.
# kernels: first

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"

test_status_output_and_files()
{
	echo question >input
	# shellcheck disable=SC2016 # for the guest to expand
	assert_status 3 vm_run --stdin input \
		'cat >copy; uname -r; echo "it'\''s $((6 * 7))" >&2; exit 3'
	assert_eq "$(<stdout)" "$(<"$BUILD/kernel-$KERNEL/kernel/release")"
	assert_eq "$(tail -n 1 stderr)" "it's 42"
	assert_same copy input
}

test_warning_fails()
{
	# shellcheck disable=SC2016 # for the guest to expand
	assert_status 125 vm_run --pt none --no-module 'insmod $MODULES/faulty.ko fault=warning'
	assert_grep 'WARNING: .*faulty' stderr
}

test_panic_fails_and_is_dumped()
{
	assert_status 125 vm_run --pt none --no-module --dump-elf core 'echo c >/proc/sysrq-trigger'
	defer rm core
	assert_grep 'Kernel panic' stderr
	readelf -n core >notes
	assert_grep VMCOREINFO notes
}

# QEMU corrupts the flags with this instruction: see qemu.sh.
test_no_cmpxchg16b()
{
	vm_run --pt none --no-module 'grep ^flags /proc/cpuinfo' >flags
	assert_grep '\<rdtscp\>' flags
	assert_no_grep '\<cx16\>' flags
}

test_time_out_fails()
{
	assert_status 124 vm_run --pt none --no-module --timeout 2 'sleep 1000'
	assert_grep 'timed out' stderr
}

tap_main "$@"
