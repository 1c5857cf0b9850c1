#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# report and diff, against the software PT unit's log and the corpus.
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/views.sh
. "$ROOT/selftests/lib/views.sh"

# How often the log has each function's first instruction, as "COUNT NAME".
true_calls()
{
	nm "$WORKLOADS/planted-static" | awk -v names="^($1)\$" '
		NR == FNR { if ($3 ~ names) { sub(/^0+/, "", $1); name[$1] = $3 }; next }
		$1 in name { count[name[$1]]++ }
		END { for (each in count) print count[each], each }' - t.truth | sort
}

test_calls_equal_ground_truth()
{
	local names='main|handle_request|parse_.*|query|lookup|hash_key|rebuild_index|sort_entries'

	trace_planted -- branch,repeat
	ptdev-ctl report "${input[@]}" --json >report.json
	jq -r --arg names "^($names)\$" '.functions[] | select(.function | test($names)) |
		"\(.calls) \(.function)"' report.json | sort >got
	true_calls "$names" >want
	assert_same got want
	assert_line '1800 lookup' got
	assert_json ".capture.instructions == $(grep -vc '^#' t.truth)" report.json
	assert_json '([.functions[].instructions] | add) == .capture.instructions' report.json
}

test_self_times_add_up()
{
	local timing

	for timing in --no-tsc '--psb-period 0' '--mtc 0 --cyc 0' \
		'--cyc 0 --overflow 9000:500:30000'; do
		# shellcheck disable=SC2086 # several options
		trace_planted --no-truth $timing -- branch
		ptdev-ctl report "${input[@]}" --json >report.json
		ptdev-ctl report "${input[@]}" --json --tree >tree.json
		assert_json '.total > 0 and ([.functions[].self] | add) == .total' report.json
		assert_json '([.activities[]] | add) == .total' report.json
		assert_json 'all(.functions[]; .self <= .total)' report.json
		assert_json "([.tree[].self] | add) == $(jq .total report.json)" tree.json
		assert_json '([.tree[] | select(.depth == 0).total] | add) == .total' tree.json
	done
	ptdev-ctl report "${input[@]}" >text 2>/dev/null
	assert_grep '^Lost +[0-9]+ gaps .*overflow' text
}

test_percentiles_equal_the_calls()
{
	trace_planted --no-truth --cyc 0 -- repeat
	ptdev-ctl decode "${input[@]}" --format calls --json |
		jq -sc 'map(select(.function == "query").duration_ns) |
			sort | [.[49, 89, 98, 99]]' >want
	ptdev-ctl report "${input[@]}" --json |
		jq -c '.functions[] | select(.function == "query") | [.p50, .p90, .p99, .max]' >got
	assert_same got want
}

test_recursion_is_counted_once()
{
	trace_program --no-truth -o t "$WORKLOADS/fibonacci" >/dev/null
	mapfile -t input <t.args
	ptdev-ctl report --raw t.pt "${input[@]}" --json >report.json
	# shellcheck disable=SC2016 # jq's variable
	assert_json '.total as $all | all(.functions[]; .total <= $all)' report.json
	assert_json '.functions[] | select(.function == "fibonacci") |
		.calls == 177 and .total == .self' report.json
}

test_callers_and_lines()
{
	trace_planted --no-truth --no-tsc -- loop
	ptdev-ctl report "${input[@]}" --callers lookup --json >callers.json
	assert_json '[.callers[], .callees[] | [.function, .calls]] ==
		[["query", 800], ["hash_key", 800]]' callers.json
	ptdev-ctl report "${input[@]}" --lines --json >lines.json
	assert_json ".lines[:2] | any(.line == $(line_of 'the hot line') and
		.function == \"query\" and .source_function == \"scan_overflow\")" lines.json
	assert_json '([.lines[].self] | add) == .capture.instructions' lines.json
}

test_samples_of_the_corpus()
{
	local name file

	need_corpus
	for name in callgraph-systemwide hybrid lost-samples piped-6.12; do
		file=$CORPUS/perf-$name/perf.data
		ptdev-ctl decode "$file" --format samples --json 2>/dev/null |
			jq -sc '[length, (map(.period) | add)]' >want
		ptdev-ctl report "$file" --event '*' --json 2>/dev/null |
			jq -c '[([.functions[].self] | add), ([.functions[].period] | add)]' >got
		assert_same got want
	done
	assert_status 1 ptdev-ctl report "$file" --interruptions
	assert_grep 'samples do not show interruptions' stderr
}

test_names_stay_text()
{
	local view

	trace_hostile 10
	for view in --sort=self --tree --lines; do
		ptdev-ctl report "${input[@]}" "$view" >text
		assert_line "$HOSTILE" text
		assert_line "$UNPRINTABLE_SHOWN" text
		assert_printable text
		ptdev-ctl report "${input[@]}" "$view" --json >json
		assert_printable json
		jq -r '.. | .function? // empty' json >names
		assert_line "$HOSTILE" names
	done
}

# on_terminal COMMAND: its output on a pseudo-terminal goes to ./screen.
on_terminal()
{
	TERM=xterm script -qec "$1" /dev/null >screen </dev/null
}

test_colour_and_pager_only_on_a_terminal()
{
	local -x PAGER='sed s/^/paged:/'

	unset NO_COLOR PTDEV_PAGER
	trace_planted --no-truth --no-tsc -- branch
	on_terminal "ptdev-ctl report ${input[*]@Q}"
	assert_grep $'^paged:.*\e\\[' screen
	NO_COLOR=1 PAGER='' on_terminal "ptdev-ctl report ${input[*]@Q}"
	assert_grep handle_request screen
	assert_no_grep $'\e|paged' screen
	ptdev-ctl report "${input[@]}" >piped
	assert_no_grep $'\e|paged' piped
}

test_closed_and_full_outputs()
{
	local closed

	trace_planted --no-truth --no-tsc -- branch
	exec {closed}> >(:)
	wait $!
	ptdev-ctl report "${input[@]}" 1>&"$closed" 2>stderr
	assert_no_grep . stderr
	assert_error 1 'No space left' bash -c "ptdev-ctl report ${input[*]@Q} >/dev/full"
}

test_bad_requests()
{
	trace_planted --no-truth --no-tsc -- none
	assert_error 1 "no function 'lookpu'.*'lookup'" \
		ptdev-ctl report "${input[@]}" --callers lookpu
	assert_error 1 'has no time' ptdev-ctl report "${input[@]}" --measure time
	assert_error 1 'has no samples' ptdev-ctl report "${input[@]}" --measure samples
	assert_error 1 nowhere ptdev-ctl report "${input[@]}" --function nowhere
	assert_error 2 'only one of' ptdev-ctl report "${input[@]}" --tree --lines
	assert_error 2 '--sort takes' ptdev-ctl report "${input[@]}" --sort size
	assert_error 2 'percentage' ptdev-ctl report "${input[@]}" --tree --min-percent -1
}

test_diff_sets_the_exit_status()
{
	local diff

	TRACE=longer trace_planted --no-truth --no-tsc -- none 200
	TRACE=slower trace_planted --no-truth --no-tsc -- branch
	TRACE=old trace_planted --no-truth --no-tsc -- none
	diff=(ptdev-ctl diff --raw "${input[@]:2}")

	assert_status 0 "${diff[@]}" old.pt old.pt --threshold 0
	assert_grep 'no difference' stdout
	assert_status 0 "${diff[@]}" old.pt slower.pt
	assert_status 0 "${diff[@]}" slower.pt old.pt --threshold 1%
	assert_status 0 "${diff[@]}" old.pt slower.pt --threshold 500%
	assert_error 1 'sort_entries grew by' "${diff[@]}" old.pt slower.pt --threshold 5% --json
	assert_json '.exceeded and (.functions[0] | .function == "sort_entries" and .old == 0 and
		.new_calls == 20)' stdout
	assert_json '([.functions[].change] | add) == .change' stdout

	assert_status 1 "${diff[@]}" old.pt longer.pt --threshold 5
	assert_status 0 "${diff[@]}" old.pt longer.pt --threshold 5 --per handle_request
	assert_error 2 'percentage' "${diff[@]}" old.pt old.pt --threshold 5ms
	assert_error 2 'two files' "${diff[@]}" old.pt
}

tap_main "$@"
