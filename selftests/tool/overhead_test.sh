#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# ptdev-ctl overhead. Emulated times prove nothing, so a delay is planted.

# kernels: first
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/json_pins.sh
. "$ROOT/selftests/lib/json_pins.sh"
# shellcheck source=selftests/lib/recorder.sh
. "$ROOT/selftests/lib/recorder.sh"

# The command notes what records it and its own niceness, and sleeps under a stream.
record_three_ways()
{
	need_pt
	# shellcheck disable=SC2016 # for that shell
	ptdev-ctl overhead -e intel_pt//u --buffer 1M --runs 2 --json -o f.data -- sh -c '
		case $(ptdev-ctl list --json) in
		*flight*) mode=flight ;;
		*stream*) mode=stream; sleep 1 ;;
		*) mode=none ;;
		esac
		echo $mode $(nice)' >results 2>runs
	nice >niceness
	ptdev-ctl list --json >left
}

check_three_ways()
{
	printf "%s $(<niceness)\n" flight stream none stream none flight none flight stream >want
	assert_same <(grep -v '^ptdev-ctl' runs) want
	assert_eq "$(<left)" '' 'the recorders that are left'

	assert_pinned overhead results
	jq -s . results >all
	assert_json 'map(.recording) == ["none", "flight", "stream"]' all
	assert_json 'all(.runs == 2 and .command_cpu_ns > 0 and .freezes == 0)' all
	assert_json '.[2].elapsed_ns > 1e9 and .[2].tool_cpu_ns > 0' all
	assert_json 'map(.bytes > 0) == [false, false, true]' all
	assert_json 'map(.margin_percent > 0) == [false, true, true]' all
	# shellcheck disable=SC2016 # for jq
	assert_json '.[0].elapsed_ns as $bare |
		all(.overhead_percent - 100 * (.elapsed_ns / $bare - 1) | fabs < 0.01)' all
	assert_summary f.data '.instructions > 0'
}

record_flattering_results_are_marked()
{
	assert_status 0 ptdev-ctl overhead -e page-faults/period=1/u --max-rate 1 --freeze-on exit \
		--runs 2 -- "$WORKLOADS/puppet" alpha 1
	assert_grep '^flight .*[0-9]% \+- [0-9.]+%' stdout
	assert_no_grep stream stdout
	assert_grep 'froze in 2 of 2 runs' stderr
	assert_grep 'dropped over the rate limit' stderr
}

record_spoilt_runs_give_no_result()
{
	local overhead=(ptdev-ctl overhead -e cpu-clock:u -n trial --)

	assert_error 1 'false exited with status 1' "${overhead[@]}" false
	assert_eq "$(<stdout)" '' 'the result'
	# shellcheck disable=SC2016 # for that shell
	assert_error 1 'interrupted' "${overhead[@]}" sh -c 'kill $PPID; exec sleep 600'
	assert_error 1 'recording ended before sh did' "${overhead[@]}" \
		sh -c 'ptdev-ctl stop -n trial 2>/dev/null; exec sleep 600'
}

tap_main "$@"
