#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# The decoder on traces of real programs, and on traces from real CPUs.
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"

# decode_raw NAME OPTION...
decode_raw()
{
	local images

	mapfile -t images <"$1.args"
	ptdev-ctl decode --raw "$1.pt" "${images[@]}" "${@:2}"
}

# check_exact NAME: both engines give the truth, and the walker does on any number of threads.
check_exact()
{
	local options

	truth_addr "$1.truth" >want
	for options in -j1 -j5 --engine=libipt; do
		decode_raw "$1" --format addr "$options" >got
		assert_same got want
	done
	decode_raw "$1" --format summary --json >./summary
	assert_json ".errors == 0 and .instructions == $(wc -l <want)" summary
	rm got want
}

test_every_kind_of_branch_in_every_kind_of_trace()
{
	local options

	while read -ra options; do
		trace_program --psb-period 0 "${options[@]}" -o t "$WORKLOADS/pt_cases" 20 ptwrite tsx
		check_exact t
	done <<-END
		--no-tsc
		--noretcomp --ptw
		--long-tnt --defer-tip --fup-on-ptw
		--mtc 0 --cyc 1 --ptw
	END
}

test_real_programs()
{
	seq 1000 | tac >numbers
	trace_program --psb-period 0 -o gzip gzip -c numbers >/dev/null
	check_exact gzip
	# shellcheck disable=SC2016 # awk's own variable
	trace_program --psb-period 1 --long-tnt --defer-tip -o awk \
		busybox awk '{ sum += $1 } NR == 200 { exit }' numbers
	check_exact awk
	trace_program --psb-period 0 --mtc 3 --cyc 3 -o sort sort numbers >/dev/null
	check_exact sort
}

test_calls_are_the_same_by_either_engine_and_on_any_number_of_threads()
{
	local options

	trace_program --psb-period 0 --mtc 3 --cyc 1 -o t "$WORKLOADS/pt_cases" 200
	decode_raw t --json -j1 >want
	for options in -j3 --engine=libipt; do
		decode_raw t --json "$options" >got
		assert_same got want
	done
}

test_overflows()
{
	trace_program --psb-period 0 --overflow 0:50:7001 -o t "$WORKLOADS/pt_cases" 200
	check_exact t
	assert_json ".overflows == $(grep -c '^# overflow' t.truth) and .overflows > 3" summary
}

test_a_filtered_trace()
{
	local start size

	read -r start size _ < <(nm -S "$WORKLOADS/pt_cases" | grep ' main$')
	trace_program --filter "$start-$(printf %x $((0x$start + 0x$size)))" -o t \
		"$WORKLOADS/pt_cases" 50
	check_exact t
}

# corpus_case NAME JQ_PATH: part of what is expected of the case.
corpus_case()
{
	jq -cS ".expected$2" "$CORPUS/$1/case.json"
}

test_corpus_addresses()
{
	local name engine input expected

	need_corpus
	for name in xdc-unzip xdc-mruby; do
		input=(--raw "$CORPUS/$name/trace.pt" --image "$CORPUS/$name/400000.bin@400000"
		       --cpu-model 6/94)
		expected=$(corpus_case "$name" '["trace.pt"]["libipt_2.0.5_insn"]')
		for engine in walker libipt; do
			ptdev-ctl decode "${input[@]}" --engine "$engine" --format addr >got
			assert_eq "$(sha256sum <got)" "$(jq -r .address_sha256 <<<"$expected")  -"
			ptdev-ctl decode "${input[@]}" --engine "$engine" --format summary --json >./summary
			assert_eq "$(jq -c '[.instructions, .overflows, .errors]' summary)" \
				  "$(jq -c '[.instructions, .overflows, .errors]' <<<"$expected")"
		done
	done
	rm got
}

# count_packets CPU <PACKETS: as the corpus counts them.
count_packets()
{
	awk -F '[:,}]' -v cpu="$1" '
		$4 == cpu { types[$12]++; if ($12 ~ /tnt/) bits += length($14) - 2 }
		END {
			printf "{\"tnt_bits\": %d, \"by_type\": {", bits
			for (type in types)
				printf "%s%s: %d", n++ ? "," : "", type, types[type]
			print "}}"
		}' | jq -cS .
}

test_corpus_packets()
{
	local name cpu

	need_corpus
	for name in xdc-unzip xdc-mruby xdc-kernel-packets; do
		ptdev-ctl decode --raw "$CORPUS/$name/trace.pt" --format packets --json >./packets
		assert_eq "$(count_packets -1 <packets)" \
			  "$(corpus_case "$name" '["trace.pt"].packets | {tnt_bits, by_type}')"
	done
	for name in perf-pt-percpu perf-pt-percpu-piped; do
		ptdev-ctl decode "$CORPUS/$name/perf.data" --format packets --json >./packets
		for cpu in 0 3; do
			assert_eq "$(count_packets "$cpu" <packets)" "$(corpus_case "$name" \
				"[\"aux-cpu$cpu.pt\"][\"libipt_2.0.5_packets\"] | {tnt_bits, by_type}")"
		done
	done
	rm packets
}

tap_main "$@"
