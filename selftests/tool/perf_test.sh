#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Stock perf reads what we write, and we read what it writes.

# kernels: first
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"

perf_addresses()
{
	perf script --itrace=i1ie -F ip "$@" | tr -d ' '
}

record_export()
{
	need_pt
	cp "$(command -v busybox)" /tmp/date
	ptdev-ctl record --per-thread -o f.data -- /tmp/date
}

# Away from the guest's kernel and vDSO, and without the program.
check_export()
{
	ptdev-ctl export f.data --format perf -o out
	ptdev-ctl decode f.data --format addr >want
	perf_addresses -i out --symfs out/symfs >got
	assert_same got want
	assert_grep '^ffffffff' got
	perf script -i out --symfs out/symfs --call-trace >calls
	assert_grep 'do_syscall_64' calls
	assert_grep '\[vdso\]' calls

	ptdev-ctl decode out --symfs out/symfs --format addr >again
	assert_same again want
	assert_error 1 'out exists' ptdev-ctl export f.data --format perf -o out
}

record_pipe()
{
	ptdev-ctl record -e syscalls:sys_enter_write -o - -- \
		dd if=/dev/zero of=/dev/null bs=77 count=5 status=none | cat >f.data
}

check_pipe()
{
	perf script -i - < <(cat f.data) >piped
	# A perf that is too old for the kernel's format prints the bare fields.
	assert_eq "$(grep -cE 'sys_enter_write: .*count(: 0x0*4d$|=(77|0x4d)\b)' piped)" 5
	ptdev-ctl export - --format perf -o out < <(cat f.data)
	perf script -i out >exported
	assert_same exported piped
}

record_files_of_perf()
{
	perf record --no-buildid --no-bpf-event -q -z -g -c 500000 -e cpu-clock \
		-e syscalls:sys_enter_write -o f.data -- \
		dd if=/dev/zero of=/dev/null bs=1 count=20000 status=none
}

check_files_of_perf()
{
	perf script -i f.data -G --ns -F tid,time,ip | tr -d .: |
		awk '{ print $1, $2 + 0, $3 }' >want
	ptdev-ctl decode f.data --format samples --json |
		jq -r '"\(.tid) \(.time_ns) \(.ip)"' | awk '{ print $1, $2 + 0, $3 }' >got
	assert_same got want
}

tap_main "$@"
