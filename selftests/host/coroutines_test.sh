#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Coroutines in one thread, traced without a VM.
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/calls.sh
. "${0%/*}/../lib/calls.sh"
# shellcheck source=selftests/lib/coroutines.sh
. "${0%/*}/../lib/coroutines.sh"

trace()
{
	trace_program --no-truth --cyc 1 --mtc 3 -o t "$WORKLOADS/extra/tasks" "$@"
	decode_raw t --json >calls 2>errors
}

view()
{
	local images

	mapfile -t images <t.args
	ptdev-ctl "$1" --raw t.pt "${images[@]}" "${@:2}"
}

# Of two, the one that is parked must be the one that goes on.
expect_two_told_apart()
{
	trace "$1" direct 2
	assert_tasks calls 80 80

	# Each call of root is one span, as long as from its first part to its last.
	view report --json >report
	jq -s '[.[] | select(.function == "root_1")] | last | .start_ns + .duration_ns - .first_ns' \
		calls >want
	jq '.functions[] | select(.function == "root_1" and .calls == 1) | .total' report >got
	assert_same got want
	assert_json '.functions[] | select(.function == "walk") | .calls == 20' report
	assert_json '.functions[] | select(.function == "[parked]") | .total > 0' report

	# No instruction is counted on two stacks, or on none.
	view report --json --measure instructions | jq '[.functions[].self] | add' >got
	decode_raw t --format summary --json | jq .instructions >want
	assert_same got want
}

test_two_with_swapcontext()
{
	expect_two_told_apart ucontext
	assert_no_grep ambiguous calls
	assert_no_grep ambiguous errors
}

test_two_with_boost()
{
	expect_two_told_apart boost
	# Each has first been parked as it was made, in the same place as the other.
	jq -r 'select(.ambiguous) | .function' calls >marked
	assert_no_grep '^(root|walk|give_way)' marked
}

expect_many_marked()
{
	trace "$1" pool 1
	assert_tasks calls 288 6
	assert_grep '"ambiguous":true' calls
	assert_grep 'cannot tell which coroutine' errors
	assert_status 1 view explain root_0
	assert_grep "'root_0' has [0-9]+ ambiguous calls, and 0 others" stderr
	# Only the callers of these are in doubt, so all can be compared.
	assert_grep '"function":"level_1".*"ambiguous":true' calls
	view explain level_1 --json >explained
	assert_json ".others | [.calls + 1, .ambiguous] == [$(grep -c '"level_1"' calls), null]" explained
	view report --json >report
	assert_json ".functions[] | select(.function == \"level_1\") |
		     .max == $(jq -s 'map(select(.function == "level_1").duration_ns) | max' calls)" report
	trace "$1" direct 6
	assert_tasks calls 288 6
}

test_many_with_swapcontext()
{
	expect_many_marked ucontext
}

test_many_with_boost()
{
	expect_many_marked boost
}

# A gap can hide a switch, and leave a coroutine that nobody has seen parked.
test_after_a_gap()
{
	local before

	trace_program --no-truth -o t "$WORKLOADS/extra/tasks" ucontext direct 2
	before=$(decode_raw t --format insn --json | grep -nm1 '"function":"level_3' | cut -d: -f1)
	trace_program --no-truth --overflow "$before:10" -o t "$WORKLOADS/extra/tasks" ucontext direct 2
	decode_raw t --json >calls 2>errors
	assert_grep 'overflow' errors
	assert_grep '"function":"root_0".*"resumed":true.*"ambiguous":true' calls
}

tap_main "$@"
