#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The commands of the manual's reference pages, as they are written there. tool/guides runs those
# of the README and the guides.
# vm: --cpus 4
# shellcheck disable=SC2034 # the pages' commands use these variables
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/docs.sh
. "$ROOT/selftests/lib/docs.sh"
# shellcheck source=selftests/lib/recorder.sh
. "$ROOT/selftests/lib/recorder.sh"

readonly SERVER=$WORKLOADS/manual_server

link_programs()
{
	local name

	need_pt
	for name in server game benchmark load-test; do
		cp "$SERVER" "$name"
	done
	cp "$WORKLOADS/shop" .
}

# serve_as PID: it is no job of this shell, whose jobs a page may count.
serve_as()
{
	echo $(($1 - 1)) >/proc/sys/kernel/ns_last_pid
	./server for-ever &
	disown
	defer kill $!
	assert_eq $! "$1" "the server's process ID"
}

# Most examples stand alone, and leave their recorder for the reader to stop.
make_room()
{
	[[ $1 =~ ^ptdev-ctl\ (start|record|stat)\  ]] || return 0
	stop_if_left default || :
	stop_if_left web || :
}

before_recording()
{
	[[ $1 == 'ptdev-ctl snapshot -n record-4242'* ]] || return 0
	ptdev-ctl start -n record-4242 --user -p 4242
}

record_recording()
{
	local pid=4242 shared=$PWD

	# The shared folder can hold no FIFO.
	cd "$(mktemp -d)" || return
	link_programs
	serve_as "$pid"
	printf 'all:\n\t@:\n' >Makefile
	mount -t tmpfs elsewhere /mnt
	defer umount /mnt
	run_page docs/recording.md record before_recording
	ptdev-ctl decode /mnt/f.data --format summary >/dev/null
	cp f.data counts.json "$shared"
}

check_recording()
{
	ptdev-ctl report f.data >functions
	assert_grep ' parse_request ' functions
	assert_json '.event == "sched:sched_switch"' counts.json
}

record_probes()
{
	link_programs
	serve_as 1234
	cp "$BUILD/user/bpf/first_touch.bpf.o" mine.o
	defer stop_if_left default
	run_page docs/probes.md record make_room
}

check_probes()
{
	ptdev-ctl report f.data >functions
	assert_grep ' parse_request ' functions
}

before_triggers()
{
	make_room "$1"
	[[ $1 != 'ptdev-ctl wait'* ]] || assert_status 139 "$WORKLOADS/freestanding"
}

record_triggers()
{
	link_programs
	serve_as 4242
	defer make_room 'ptdev-ctl start '
	run_page docs/triggers.md record before_triggers
}

check_triggers()
{
	run_page docs/triggers.md read
	assert_grep '^frozen by crash' printed
	assert_grep '^lookup took' printed
	assert_grep '^handle had not returned' printed
}

record_sampling()
{
	link_programs
	pt_profile none
	run_page docs/sampling.md record
	cp slow.data f.data
}

check_sampling()
{
	run_page docs/sampling.md read
	assert_grep '^handle_request took' printed
	assert_grep 'off CPU' f.folded
}

record_coroutines()
{
	need_pt
	cp "$WORKLOADS/extra/tasks_http" server
	run_page docs/coroutines.md record
}

check_coroutines()
{
	run_page docs/coroutines.md read
	assert_grep '^main.handle took' printed
}

record_jit()
{
	need_pt
	echo 'console.log(6 * 7)' >app.js
	run_page docs/jit.md record
	assert_grep '^42$' printed
}

record_views()
{
	link_programs
	run_page docs/analysis.md record
	cp new.data old.data
	ptdev-ctl record --freeze-on 'slow:handle>250ms' -o f.data -- ./server
	perf record -e cpu-clock -o perf.data ./server
}

check_views()
{
	run_page docs/analysis.md read
	run_page docs/exports.md read
	assert_grep handle_request f.html
	run_page docs/reading.md read
	assert_grep parse_request printed

	ln -s out/symfs copy-of-root
	ln -s out/kcore_dir/{kallsyms,kcore} .
	trace_program -o trace ./server
	printf '\xc3' >400000.bin
	run_page docs/decoding.md read
}

record_overhead()
{
	need_pt
	seq 10000 >big.log
	run_page docs/performance.md record
	assert_grep 'flight' printed
}

tap_main "$@"
