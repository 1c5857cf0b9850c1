#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# A capture of each format version, which every later build must decode. Never
# remake one: add another. Each holds workloads/freestanding, and was made in a
# guest that has no vDSO to carry (--append vdso=0), with
#
#	ptdev-ctl record --user -e intel_pt// -e cpu-clock/period=100000/ \
#		--freeze-on signal:SEGV -o vN.data -- /tmp/freestanding

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/recorder.sh
. "$ROOT/selftests/lib/recorder.sh"

# The instructions are those in the software PT unit's log, and the samples those that perf sees.
test_version_1()
{
	local capture=$ROOT/selftests/captures/v1.data

	assert_flawless "$capture"
	assert_json '.instructions == 62575 and .samples == 165 and .threads == 1' summary
	assert_json '.unknown_records == 0 and (.triggers | length) == 1' summary
	assert_eq "$(ptdev-ctl decode "$capture" --format addr | sha256sum)" \
		'9f1931205131484f732c39a73f32a35d003665ec940ac6f970b599c75a1ca0a3  -'

	decode_calls "$capture"
	assert_calls fibonacci 177
	ptdev-ctl decode "$capture" >text
	assert_grep 'freeze on signal:SEGV' text
}

tap_main "$@"
