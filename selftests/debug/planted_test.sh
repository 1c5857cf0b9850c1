#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Each checker of the debug kernel must be able to fail a run.

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"

# assert_caught FAULT REPORT [OPTION]
assert_caught()
{
	assert_status 125 vm_run --pt none --no-module "${@:3}" \
		"busybox insmod \$MODULES/faulty.ko fault=$1"
	assert_grep "$2" stderr
	assert_grep '\[faulty\]' stderr
}

test_leak()
{
	assert_caught leak 'unreferenced object'
}

test_use_after_free()
{
	assert_caught use-after-free 'KASAN: slab-use-after-free'
}

test_undefined_shift()
{
	assert_caught overflow 'UBSAN: shift-out-of-bounds'
}

test_lock_order()
{
	assert_caught lock-order 'circular locking dependency'
}

test_atomic_sleep()
{
	assert_caught atomic-sleep 'sleeping function called from invalid context'
}

test_where_warnings_are_allowed()
{
	assert_caught lock-order 'circular locking dependency' --allow-warnings
}

tap_main "$@"
