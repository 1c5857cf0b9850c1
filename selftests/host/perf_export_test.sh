#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"

test_raw_trace_decodes_in_perf()
{
	local arguments

	trace_program -o t "$WORKLOADS/image_sample-static"
	mapfile -t arguments <t.args
	ptdev-ctl export --raw t.pt "${arguments[@]}" --format perf -o out
	perf script -i out --symfs out/symfs --itrace=i1ie -F ip | tr -d ' ' >got
	truth_addr t.truth >want
	assert_same got want
}

tap_main "$@"
