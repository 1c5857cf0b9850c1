#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Nothing but a pass may count as one. Each case runs the runner on a tree of one planted suite.

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"

# run_planted STATUS TOTALS_REGEX BODY: a suite of one passing case, and one with this body.
run_planted()
{
	mkdir -p selftests/host
	cp -r "$ROOT"/selftests/{run,lib} selftests
	printf '%s\n' '#!/bin/bash' ". $PWD/selftests/lib/tap.sh" 'test_good() { :; }' \
		"test_planted() { $3; }" 'tap_main' >selftests/host/planted_test.sh
	chmod +x selftests/host/planted_test.sh
	BUILD=build MAKE=true assert_status "$1" selftests/run host
	tail -n 1 stdout >totals
	assert_grep "^$2\$" totals
}

test_pass()
{
	run_planted 0 '2 passed, 0 failed' 'assert_eq 1 1'
}

test_any_failing_command_fails()
{
	run_planted 1 '1 passed, 1 failed' 'false; true'
}

test_assertions_can_fail()
{
	local assertion

	for assertion in 'assert_eq 1 2' 'assert_between 3 1 2' 'assert_between "" 0 ""' \
		'touch a; assert_same a a' 'assert_no_grep x missing' 'assert_status 1 true' \
		'assert_error 1 x false'; do
		run_planted 1 '1 passed, 1 failed' "$assertion"
	done
}

test_only_an_absent_corpus_skips()
{
	CORPUS=$PWD/absent run_planted 0 '1 passed, 0 failed' need_corpus
	run_planted 1 '1 passed, 1 failed' 'skip "no reason"'
}

test_time_out_fails()
{
	TEST_TIMEOUT=1 run_planted 1 '[01] passed, 1 failed' 'sleep 100'
}

tap_main "$@"
