#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# explain on user code traced with no VM. Causes in the kernel are in tool/explain.
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/views.sh
. "$ROOT/selftests/lib/views.sh"

explain()
{
	ptdev-ctl explain "${input[@]}" "$@" >text
	ptdev-ctl explain "${input[@]}" "$@" --json >json
}

# The call in which a timestamp falls gets all the time since the last one.
test_step_of_a_coarse_clock_is_no_cause()
{
	cc -O1 -o steps -x c - <<-END
	static volatile int sink;
	static __attribute__((noipa)) void rare(int n) { while (n--) sink++; }
	static __attribute__((noipa)) void step(int n) { if (n) rare(n); }
	int main(void) { for (int i = 0; i < 400000; i++) step(i % 5 ? 0 : i == 500 ? 90 : 40); }
	END
	trace_program --no-truth -o t ./steps
	mapfile -t input <t.args
	input=(--raw t.pt "${input[@]}")
	explain step
	assert_json '.unit == "instructions" and .slow.total > 1.5 * .others.max' json
}

test_rare_branch()
{
	local timing

	for timing in --no-tsc '--psb-period 0' '--mtc 0 --cyc 0'; do
		# shellcheck disable=SC2086 # several options
		trace_planted --no-truth $timing -- branch 100 8 10
		explain handle_request
		assert_cause json callees rebuild_index
	done
	assert_json '.others.calls == 99 and .causes[0].seen_in == 0' json
	assert_json '[.causes[0].path[].function] ==
		["handle_request", "query", "rebuild_index", "sort_entries"]' json
	assert_grep '^  1\. .*rebuild_index' text
	assert_grep "query .*planted.c:$(line_of 'the rare call')" text
}

test_calls_shorter_than_the_clock()
{
	trace_planted --no-truth --psb-period 5 -- branch 2000
	explain handle_request
	assert_cause json callees rebuild_index

	# One time stamp in all.
	trace_planted --no-truth --psb-period 5 -- branch
	explain handle_request
	assert_cause json callees rebuild_index
	assert_grep 'instructions are counted' text
}

test_inlined_loop()
{
	trace_planted --no-truth --cyc 0 -- loop
	explain handle_request
	assert_cause json callees scan_overflow
	assert_grep "> +scan_overflow \(inlined\) .*planted.c:$(line_of 'the hot line')" text
	explain query
	assert_cause json own_code scan_overflow
}

test_more_calls_than_usual()
{
	trace_planted --no-truth --cyc 0 -- repeat
	explain handle_request
	assert_cause json callees lookup
	assert_line 'lookup was called 1,008 times (typically 8)' text
}

test_two_causes_by_size()
{
	trace_planted --no-truth --no-tsc -- branch,repeat
	explain handle_request
	assert_json '[.causes[].name] | sort == ["lookup", "rebuild_index"]' json
	assert_json '.causes[0].extra >= .causes[1].extra' json
	assert_json '([.causes[].extra] | add) > 0.95 * (.slow.total - .typical.total)' json
}

test_nothing_planted()
{
	local timing

	for timing in --no-tsc '--psb-period 0' '--mtc 3' '--mtc 0 --cyc 0'; do
		# shellcheck disable=SC2086 # several options
		trace_planted --no-truth $timing -- none 1000
		explain handle_request
		assert_json '.causes == [] and .verdict != "too_few_calls"' json
		assert_grep '^No cause' text
		assert_parts_add_up json
	done
}

test_second_slowest_is_not_unusual()
{
	trace_planted --no-truth --no-tsc -- branch
	explain handle_request --rank 2
	assert_json '.verdict == "not_unusual"' json
	assert_error 1 'only 100 calls' ptdev-ctl explain "${input[@]}" handle_request --rank 101
}

test_too_few_calls()
{
	trace_planted --no-truth --cyc 0 -- branch 4
	explain handle_request
	assert_json '.verdict == "too_few_calls" and .causes == [] and .typical == null' json
	assert_json '.places[0].name == "sort_entries"' json
	assert_grep '^Too few calls to compare: 3 other' text
	assert_parts_add_up json
}

# Only a sample of so many calls stays in memory.
test_many_calls()
{
	trace_planted --no-truth --no-tsc -- branch 40000 0
	explain handle_request
	assert_cause json callees rebuild_index
	assert_json '.others.calls == 39999 and .others.max == .typical.total and
		.causes[0].seen_in == 0 and .causes[0].path[0].typical_calls == 1' json
	explain handle_request --rank 30000
	assert_json '.verdict == "not_unusual" and .others.calls == 39999' json
}

test_against_another_trace()
{
	local usual

	TRACE=usual trace_planted --no-truth --no-tsc -- none
	usual=$PWD/usual.pt
	trace_planted --no-truth --no-tsc -- repeat 1
	explain handle_request
	assert_json '.verdict == "too_few_calls"' json
	explain handle_request --against "$usual"
	assert_cause json callees lookup
	assert_line 'lookup was called 1,008 times (typically 8)' text
	assert_json '.others.calls == 100' json
}

# The first gap lies in an ordinary call, and the second takes up most of the slow one.
test_gaps()
{
	trace_planted --no-truth --cyc 0 --overflow 100000:100 -- branch 200 8 10
	explain handle_request
	assert_cause json callees rebuild_index
	assert_json '.others.calls == 198' json

	trace_planted --no-truth --cyc 0 --overflow 200000:900000 -- branch 20 8 10
	explain handle_request
	assert_json '.verdict == "unexplained" and .causes == [] and
		.slow.parts.gaps > .slow.total / 2' json
	assert_grep 'was not traced; make fewer packets' text
	assert_parts_add_up json
}

test_names_stay_text()
{
	trace_hostile 100 8 10
	explain handle_request
	assert_line "$HOSTILE ran" text
	assert_line "$UNPRINTABLE_SHOWN" text
	assert_printable text
	assert_eq "$(jq -r '.causes[0].name' json)" "$HOSTILE"
	explain "$HOSTILE"
	assert_line "$HOSTILE took" text
}

test_missing_function()
{
	trace_planted --no-truth --no-tsc -- branch
	assert_error 1 "name one, such as 'handle_request'" ptdev-ctl explain "${input[@]}"
	assert_error 1 "did you mean 'handle_request'" ptdev-ctl explain "${input[@]}" handle_reqest
}

tap_main "$@"
