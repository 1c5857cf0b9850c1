#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The installed selftests, under the kernel's own runner.

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"

install_selftests()
{
	MAKEFLAGS='' make -s -C "$ROOT/selftests" install INSTALL_PATH="$PWD/tests" \
		BUILD="$(realpath --relative-base "$ROOT" "$BUILD")" \
		KSELFTEST_MODULES="$BUILD/kernel-${KERNEL:-6.1}"
}

# run_kselftest ARGUMENTS [VM_OPTION...]: with the checkout hidden, and no module loaded.
run_kselftest()
{
	vm_run --timeout 3600 --no-module "${@:2}" "cp -a tests /tmp && cd /tmp &&
		mount -t tmpfs none ${ROOT@Q} && env -i PATH=/usr/sbin:/usr/bin \
		tests/run_kselftest.sh $1 && [[ ! -d /sys/module/ptdev ]]" >output
	cat output
}

test_runs()
{
	local suites=(kmod_request tool_doctor tool_library) suite

	install_selftests
	run_kselftest "${suites[*]/#/-t ptdev:}"
	for suite in "${suites[@]}"; do
		assert_grep "^ok [0-9]+ selftests: ptdev: $suite\$" output
	done
	assert_grep "^# timeout set to $(sed -n 's/^timeout=//p' "$ROOT/selftests/settings")" output
	# With an empty environment the suites take the guest for a machine with real PT.
	assert_no_grep 'not ok|SKIP' <(grep -v 'SKIP needs the software PT unit' output)
}

test_skips_without_pt()
{
	install_selftests
	run_kselftest '-t ptdev:kmod_request' --pt none
	assert_grep '^ok 1 selftests: ptdev: kmod_request # SKIP$' output
}

test_joins_other_collections()
{
	mkdir tests
	echo timers:nanosleep >tests/kselftest-list.txt
	install_selftests
	install_selftests
	tests/run_kselftest.sh --list >list
	assert_grep '^timers:nanosleep$' list
	assert_eq "$(grep -cx ptdev:kmod_request list)" 1
}

test_the_tested_kernel_has_the_config()
{
	assert_status 1 grep -vxF -f "$BUILD/kernel-${KERNEL:-6.1}/kernel/build/.config" \
		"$ROOT/selftests/config"
}

tap_main "$@"
