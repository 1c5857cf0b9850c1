#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The formats, selections and messages of the decode command.
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/calls.sh
. "${0%/*}/../lib/calls.sh"

# Leaves t.pt, and its --image options in $images.
trace_small()
{
	trace_program --ptw --psb-period 0 "$@" -o t "$WORKLOADS/depths-static" inlined
	mapfile -t images <t.args
}

test_instruction_formats_equal_the_truth()
{
	trace_small
	truth_addr t.truth >want
	decode_raw t --format addr >got
	assert_same got want
	decode_raw t --format addr --json | jq -r .ip >got
	assert_same got want
	decode_raw t --format insn --json | jq -r 'select(.type == "insn").ip' >got
	assert_same got want

	decode_raw t --format summary --json >totals
	assert_json ".instructions == $(wc -l <want)" totals
	assert_json ".calls == $(grep -c ' call$' t.truth)" totals
	assert_json '[.samples, .threads, .errors, .overflows, .lost] == [0, 1, 0, 0, 0]' totals
	decode_raw t --format branches --json >branches.out
	jq -r 'select(.kind == "call" or .kind == "return").from.ip' branches.out >got
	awk '$2 == "call" || $2 == "ret" { print $1 }' t.truth >want
	assert_same got want
}

test_disassembly_lines_and_ptwrite()
{
	trace_small
	decode_raw t --format insn --lines --function main >insn.out
	assert_grep ' main\+0x[0-9a-f]+:	call 0x[0-9a-f]+ <landmark>$' insn.out
	assert_grep 'depths.c:[0-9]+ in inlined_caller, inlined at .*depths.c:[0-9]+$' insn.out
	assert_grep '-- ptwrite: 0xfeed, at ' insn.out
	assert_no_grep __libc_start_main insn.out

	decode_raw t --lines >calls.out
	assert_grep ' landmark  at .*depths.c:[0-9]+ in inlined_caller, inlined at ' calls.out
	assert_grep '-- ptwrite: 0xfeed' calls.out
	decode_raw t --format branches >branches.out
	assert_grep ' call +[0-9a-f]+ main\+0x[0-9a-f]+ => [0-9a-f]+ landmark$' branches.out
}

test_packets_need_no_code()
{
	trace_small
	ptdev-ctl decode --raw t.pt --format packets >packets.out
	assert_grep '^00000000  (0282){8}  psb$' packets.out
	assert_grep ' ptw .*feed' packets.out
	ptdev-ctl decode --raw t.pt --format packets --json >packets.out
	assert_eq "$(jq -s 'map(.size) | add' packets.out)" "$(stat -c %s t.pt)"
}

test_instructions_stand_in_for_time()
{
	trace_small --no-tsc
	decode_raw t --function landmark >calls.out
	assert_eq "$(xargs <calls.out)" "4 insn landmark 4 insn landmark"
	assert_error 1 'has no time' ptdev-ctl decode --raw t.pt "${images[@]}" --from +1us
}

test_selection_by_time_loses_nothing()
{
	local middle end

	trace_program --psb-period 0 -o t "$WORKLOADS/depths-static" loops 3000
	middle=$(decode_raw t --json --function landmark | sed -n 3000p | jq .start_ns)
	decode_raw t --format addr --to "${middle}ns" >first
	decode_raw t --format addr --from "$((middle + 1))ns" >second
	assert_between "$(wc -l <first)" 1000 ""
	assert_between "$(wc -l <second)" 1000 ""
	truth_addr t.truth >want
	cat first second >got
	assert_same got want

	# The calls that were open at the start of the selection are there, and marked.
	decode_raw t --json --from "${middle}ns" >calls.out
	assert_grep '"depth":3,"function":"main".*"inferred":true' calls.out
	assert_eq "$(jq -s "map(select(.start_ns < $middle)) | length" calls.out)" 0
	end=$(decode_raw t --format summary --json | jq .end_ns)
	decode_raw t --format addr --from "-$((end - middle - 1))ns" >got
	assert_same got second
}

test_selection_by_function()
{
	trace_program --no-truth -o t "$WORKLOADS/depths-static" loops 5
	decode_raw t --json --function 'comp*' | jq -r '"\(.depth)\(.function)"' >got
	assert_eq "$(xargs <got)" "$(printf '0compare 1landmark %.0s' 1 2 3 4 5 | xargs)"
	assert_status 0 decode_raw t --function landmrak
	assert_grep "no function 'landmrak' ran.*did you mean 'landmark'" stderr
	assert_no_grep . stdout
	assert_status 0 decode_raw t --from 99999
	assert_grep 'matches the selection; it runs from [0-9.]+ to [0-9.]+$' stderr
}

test_gaps_are_shown_where_they_occur()
{
	trace_small --overflow 5000:100
	for format in calls insn branches; do
		assert_status 0 decode_raw t --format "$format"
		assert_grep '-- overflow: the CPU dropped packets' stdout
		assert_grep 'warning: t.pt has gaps: 1 overflow' stderr
	done
	decode_raw t --format addr >both 2>&1
	assert_between "$(grep -n -m1 overflow both | cut -d : -f 1)" 4900 5100
}

test_hostile_name_stays_text()
{
	local name=$'</script>"a;b\\c\033[2J\xff'

	objcopy --redefine-sym "landmark=$name" "$WORKLOADS/depths-static" renamed
	trace_program --no-truth -o t ./renamed loops 1
	for format in calls insn branches; do
		decode_raw t --format "$format" >text
		assert_grep '</script>"a;b\\c\\x1b\[2J\\xff' text
		assert_no_grep $'\033' text
		decode_raw t --format "$format" --json | jq -r '.function // .to.function' >names
		assert_grep '^</script>"a;b\\c' names
	done
}

test_samples()
{
	local capture=$CORPUS/perf-callgraph-systemwide/perf.data tid

	need_corpus
	ptdev-ctl decode "$capture" >default
	ptdev-ctl decode "$capture" --format samples >samples.out
	assert_same default samples.out
	assert_grep '^ +ffffffff[0-9a-f]+ \[kernel' samples.out

	ptdev-ctl decode "$capture" --format samples --json >samples.out
	jq -s . samples.out >all
	assert_json 'map(.time_ns) | . == sort' all
	assert_json 'all(has("event", "pid", "tid", "period", "ip"))' all
	tid=$(jq '.[-1].tid' all)
	ptdev-ctl decode "$capture" --format summary --json -t "$tid" -C 0-1 >totals
	assert_eq "$(jq .samples totals)" \
		  "$(jq "map(select(.tid == $tid and .cpu < 2)) | length" all)"

	assert_status 0 ptdev-ctl decode "$capture" --format addr
	assert_grep 'holds no PT trace, only samples' stderr
	ptdev-ctl decode "$CORPUS/perf-branch-stack/perf.data" --format branches >branches.out
	assert_grep ' branch +[0-9a-f]+ .* => ' branches.out
}

test_output_that_closes_or_fills()
{
	trace_program --no-truth --no-tsc -o t "$WORKLOADS/depths-static" loops 10000
	decode_raw t --format addr 2>errors | head -1 >first
	assert_eq "${PIPESTATUS[0]}" 0
	assert_no_grep . errors
	decode_raw t >/dev/full 2>errors && fail "a full disk went unnoticed"
	assert_grep 'cannot write to standard output: No space' errors
}

test_progress_on_a_terminal()
{
	trace_program --no-truth --no-tsc -o t "$WORKLOADS/depths-static" loops 20000
	mapfile -t images <t.args
	# The reader is slow, so the run outlasts the delay before the first report.
	TERM=xterm script -qec "ptdev-ctl decode --raw t.pt ${images[*]} --json -j1 |
		{ head -c 1; sleep 0.7; cat; } >/dev/null" /dev/null </dev/null >screen
	assert_grep 'decoding: [0-9.]+% of ' screen
}

test_wrong_usage()
{
	assert_error 2 "unknown command 'decod'; did you mean 'decode'" ptdev-ctl decod
	assert_error 2 'name the file' ptdev-ctl decode
	assert_error 2 'one file' ptdev-ctl decode a b
	assert_error 2 "takes calls, insn, .* not 'xml'" ptdev-ctl decode a --format xml
	assert_error 2 "did you mean '--json'" ptdev-ctl decode a --jsno
	assert_error 2 '--format needs a value' ptdev-ctl decode a --format
	assert_error 2 '--json takes no value' ptdev-ctl decode a --json=1
	assert_error 2 "unknown option '-x'" ptdev-ctl decode -xl a
	assert_error 2 '-j: ' ptdev-ctl decode a -j 0
	assert_error 2 'FAMILY/MODEL' ptdev-ctl decode --raw a --cpu-model skylake
	assert_error 2 '--from: ' ptdev-ctl decode a --from soon
	assert_error 2 'add --image' ptdev-ctl decode --raw a
	assert_error 1 'No such file' ptdev-ctl decode a
	echo 'this is no capture, but it is long enough to be one' >a
	assert_error 1 'a' ptdev-ctl decode a
}

test_every_command_has_help_and_an_example()
{
	assert_eq "$(ptdev-ctl --version)" "ptdev-ctl $(<"$ROOT/VERSION")"
	ptdev-ctl --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p' >commands
	assert_grep '^decode$' commands
	while read -r command; do
		ptdev-ctl "$command" --help >text
		assert_grep "^Usage: ptdev-ctl $command" text
		assert_grep "^  .*ptdev-ctl $command" text
		ptdev-ctl help "$command" >again
		assert_same again text
	done <commands
}

tap_main "$@"
