#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Planted causes of a slow request, recorded with the kernel, and what the views say.
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/views.sh
. "$ROOT/selftests/lib/views.sh"

# plant CAUSE SIZE [OPTION...]: into a ring, so that the tool stays out of the way.
plant()
{
	need_pt
	ptdev-ctl record --overwrite --buffer 8M "${@:3}" -o f.data -- \
		"$WORKLOADS/planted" "$1" 60 100 "$2"
}

explain()
{
	ptdev-ctl explain f.data "$@" >text
	ptdev-ctl explain f.data "$@" --json >json
	cat text
}

record_branch()
{
	plant branch 150
}

check_branch()
{
	explain handle_request
	assert_cause json callees rebuild_index
}

# This one is caught by a trigger, which also names the function.
record_sleep()
{
	plant sleep 200 --freeze-on 'slow:handle_request>900ms'
}

check_sleep()
{
	explain
	assert_cause json off_cpu flush_log
	assert_json '.slow.triggered and .slow.parts.off_cpu > 9e8' json
	assert_grep '^  1\. .*sleeping in clock_nanosleep' text
	assert_grep '^Trigger +slow:handle_request>900ms' text

	ptdev-ctl export f.data --format chrome -o chrome.json
	assert_json 'any(.traceEvents[]; .cat == "trigger" and
		.name == "slow:handle_request>900ms")' chrome.json
	ptdev-ctl report f.data --json >wall.json
	ptdev-ctl report f.data --json --measure cpu-time >cpu.json
	assert_json "([.functions[].self] | add) == .total and
		.total - .activities.off_cpu == $(jq .total cpu.json)" wall.json
}

record_faults()
{
	plant faults 60
}

check_faults()
{
	explain handle_request
	assert_cause json page_faults grow_buffer
	assert_grep '^  1\. .*page faults in grow_buffer, 1,200 times' text
}

record_interrupt()
{
	insmod "$MODULES/slow_timer.ko" stall_ms=300
	defer rmmod slow_timer
	need_pt
	ptdev-ctl record --overwrite --buffer 8M -o f.data -- \
		taskset -c 1 "$WORKLOADS/planted" interrupt 60 100
}

check_interrupt()
{
	explain handle_request
	assert_cause json interrupts slow_timer_handler
	ptdev-ctl report f.data --interruptions -C 1 --sort max --json >list.json
	assert_json '.interruptions[0] | .handler == "slow_timer_handler" and .length > 25e7 and
		.function == "hash_key" and .cpu == 1' list.json
}

# Long requests, so that the timer's tick is part of every one.
record_nothing()
{
	need_pt
	ptdev-ctl record --overwrite --buffer 8M -o f.data -- "$WORKLOADS/planted" none 20 3000
}

check_nothing()
{
	explain handle_request
	assert_json '.causes == [] and .others.calls == 19' json
	assert_parts_add_up json
}

# User code alone, with no time but a TSC packet now and then.
record_coarse_time()
{
	pt_profile minimal
	plant sleep,branch 100 --user --freeze-on 'slow:handle_request>450ms'
}

check_coarse_time()
{
	explain
	assert_json '.capture.timing == "coarse" and .slow.triggered' json
	assert_json 'any(.causes[]; .name == "flush_log" and .part == "off_cpu" and
		.extra > 45e7)' json
	assert_json 'any(.causes[]; .name == "rebuild_index")' json
	assert_parts_add_up json
}

record_sampled()
{
	ptdev-ctl record -e 'perf.sw.cpu_clock.hz(499)' -g --freeze-on 'slow:handle_request>200ms' \
		-o f.data -- "$WORKLOADS/planted" branch 20 8 3000
}

check_sampled()
{
	explain
	assert_json '.verdict == "too_few_calls" and .places[0].name == "sort_entries"' json
	assert_parts_add_up json
}

tap_main "$@"
