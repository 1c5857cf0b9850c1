#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# A capture holds its target alone, and other tasks and CPUs are left alone.

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/recorder.sh
. "$ROOT/selftests/lib/recorder.sh"

GROUP=/sys/fs/cgroup/ptdev-members
OUTSIDER=/tmp/elsewhere/outsider
TRACING=/sys/kernel/tracing

make_outsider()
{
	mkdir -p "${OUTSIDER%/*}"
	cp "$WORKLOADS/puppet" "$OUTSIDER"
}

make_group()
{
	make_outsider
	mkdir "$GROUP"
	defer rmdir "$GROUP"
}

# Members call step_beta(), and outsiders step_alpha(). perf must agree.
assert_members_only()
{
	assert_no_grep elsewhere "$1"
	decode_calls "$1"
	assert_calls step_alpha 0
	assert_calls step_beta "$2"
	assert_flawless "$1"

	ptdev-ctl export "$1" --format perf -o out
	perf script -i out --symfs out/symfs --call-trace >perf.calls
	assert_eq "$(grep -c ' step_beta *$' perf.calls)" "$2" "perf's calls of step_beta"
	assert_no_grep 'step_alpha|outsider' perf.calls
	rm -r out
}

# run_unreaped COMMAND...: if it is preempted in its exit once it is reaped, perf has no ID for it.
run_unreaped()
{
	local output

	exec {output}< <(exec sh -c '"$@" & exec sleep 600 >&-' sh "$@")
	defer kill $!
	cat <&"$output"
}

# One outsider runs from before the start, and one starts later on the members' CPU.
visit_group()
{
	tell outsider alpha 3
	tell member beta 1
	taskset -c 1 "$OUTSIDER" alpha 3
	# It joins while it runs.
	# shellcheck disable=SC2016 # for the inner shell
	run_unreaped taskset -c 1 busybox sh -c 'echo 0 >"$0" && exec "$1" beta 2' \
		"$GROUP/cgroup.procs" "$WORKLOADS/puppet-small"
	echo "${PUPPET[visitor]}" >"$GROUP/cgroup.procs"
	tell visitor beta 4
	echo "${PUPPET[visitor]}" >"$GROUP/../cgroup.procs"
	tell visitor alpha 3
}

start_group()
{
	make_group
	start_puppet outsider taskset -c 1 "$OUTSIDER"
	start_puppet member taskset -c 1 "$WORKLOADS/puppet-small"
	start_puppet visitor "$WORKLOADS/puppet-small"
	echo "${PUPPET[member]}" >"$GROUP/cgroup.procs"
}

record_cgroup()
{
	start_group
	start_recorder --user --cgroup "$GROUP"
	visit_group
	ptdev-ctl snapshot -o f.data
	end_puppet member
}

check_cgroup()
{
	assert_members_only f.data 7
	assert_summary f.data '.threads == 3'
}

record_cgroup_streamed_with_kernel()
{
	start_group
	record_in_background --cgroup "$GROUP" -o /tmp/f.data
	visit_group
	kill -TERM "$RECORDING"
	await_recording
	end_puppet member
	mv /tmp/f.data f.data
}

check_cgroup_streamed_with_kernel()
{
	assert_members_only f.data 7
	assert_summary f.data '.threads == 3'
	perf script -i f.data --itrace=c -F tid 2>/dev/null | sort -u >tids
	assert_eq "$(wc -l <tids)" 3 "the threads that perf finds"
	# The trace stops and starts in the scheduler, which must not disturb the stacks.
	assert_json '[., inputs | select(.function == "step_beta") | .depth] | min > 0' calls
}

traces_on_cpu_0()
{
	ptdev-ctl status | grep -Eq '^ *CPU 0 +4[.0]* MiB'
}

# A process with counters of CPUs is confined like a cgroup. Then the cpuset moves.
record_cpuset()
{
	echo +cpuset >"${GROUP%/*}/cgroup.subtree_control"
	start_group
	echo 1 >"$GROUP/cpuset.cpus"
	start_recorder --user -p "${PUPPET[member]}" --counters cpu
	ptdev-ctl status --json >process.json
	ptdev-ctl stop

	start_recorder --user --cgroup "$GROUP"
	tell outsider alpha 3
	tell member beta 1
	taskset -c 0 "$OUTSIDER" alpha 3
	ptdev-ctl status --json >confined.json
	echo 0 >"$GROUP/cpuset.cpus"
	tell member gamma 0
	wait_until 60 traces_on_cpu_0
	tell member beta 2
	ptdev-ctl snapshot -o f.data
	end_puppet member
}

check_cpuset()
{
	assert_json '[.rings[] | select(.trace_size > 0).cpu] == [1]' process.json
	assert_json '[.rings[] | select(.trace_size > 0).cpu] == [1]' confined.json
	decode_calls f.data
	assert_calls step_beta 3
	assert_calls step_alpha 0
	ptdev-ctl decode f.data >text 2>&1
	assert_grep 'had no ring yet' text
	assert_grep 'does not say what it did' text
}

record_comm_filter()
{
	make_outsider
	start_puppet outsider "$OUTSIDER"
	start_recorder --user --filter comm:puppet-small
	tell outsider alpha 3
	"$OUTSIDER" alpha 3
	"$WORKLOADS/puppet-small" -2 beta 2
	ptdev-ctl snapshot -o f.data
}

check_comm_filter()
{
	assert_members_only f.data 4
}

record_comm_filter_under_a_command()
{
	make_outsider
	# shellcheck disable=SC2016 # for the inner shell
	ptdev-ctl record --user --filter comm:puppet-small -o f.data -- busybox sh -c \
		'cd /tmp/else*; ./outsider alpha 3; "$0" beta 2; ./outsider alpha 3' \
		"$WORKLOADS/puppet-small"
}

check_comm_filter_under_a_command()
{
	assert_members_only f.data 2
}

# The filter admits one thread of two, and then another process.
record_filter_changes()
{
	local thread

	make_outsider
	start_puppet outsider "$OUTSIDER"
	start_puppet a "$WORKLOADS/puppet-small" -2
	start_puppet b "$WORKLOADS/puppet-small"
	thread=$(find "/proc/${PUPPET[a]}/task" -mindepth 1 -maxdepth 1 ! -name "${PUPPET[a]}")
	start_recorder --user --filter "pid:${thread##*/}"
	tell a beta 1
	tell b alpha 1
	ptdev-ctl set-filter "pid:${thread##*/},${PUPPET[b]}"
	tell b beta 2
	tell outsider alpha 3
	ptdev-ctl snapshot -o f.data
}

check_filter_changes()
{
	assert_members_only f.data 3
	assert_summary f.data '.threads == 2'
}

record_cpu_counters()
{
	make_outsider
	start_puppet outsider "$OUTSIDER"
	make_fifo
	exec {go}<>"$FIFO"
	truth_start
	# shellcheck disable=SC2016 # for the inner shell
	record_in_background --user --counters cpu -e intel_pt// -e cpu-clock -g -o /tmp/f.data \
		-- busybox sh -c 'read -r _ <"$1"; "$0" -2 beta 2 spin 20; :' \
		"$WORKLOADS/puppet-small" "$FIFO"
	tell outsider alpha 3
	tell outsider spin 20
	echo >&"$go"
	await_recording
	truth_stop
	mv /tmp/f.data f.data
}

check_cpu_counters()
{
	assert_members_only f.data 4
	assert_summary f.data '.threads == 3'
	assert_eq "$(ptdev-ctl decode f.data --format addr | sort | md5sum)" \
		"$(truth_addr truth.cpu* | sort | md5sum)" "the instructions"
	ptdev-ctl decode f.data --format samples --json >./samples
	assert_json '[., inputs] | any(.function == "spin") and all(.comm != "outsider")' samples
}

record_cpu_counters_share_nothing()
{
	start_puppet a
	start_puppet b
	start_recorder -n a --user --counters cpu -p "${PUPPET[a]}"
	assert_error 1 'with --counters task it would share PT' \
		ptdev-ctl start -n b --user -p "${PUPPET[b]}"
	assert_error 1 'started with --counters task' \
		ptdev-ctl set-filter -n a "addr:step_beta@$WORKLOADS/puppet"
	assert_error 1 "'task' or 'cpu', not 'cpus'" ptdev-ctl start --counters cpus -p $$
}

function_calls()
{
	awk '$1 == "CAL:" { print $3 }' /proc/interrupts
}

# The scheduler also sends function calls: to wake a CPU's own threads, and to balance the load.
wakeups()
{
	awk '$1 == "entries:" { print $2 }' "$TRACING/per_cpu/cpu1/stats"
}

count_wakeups()
{
	printf '%s\n' 'p:ptdev_test/wake sched_ttwu_pending' 'p:ptdev_test/balance nohz_csd_func' \
		>"$TRACING/kprobe_events"
	defer sh -c "echo 0 >$TRACING/events/ptdev_test/enable; : >$TRACING/kprobe_events"
	echo 1 >"$TRACING/events/ptdev_test/enable"
}

# assert_undisturbed OPTION...: nothing runs on CPU 1, so nothing may interrupt it.
assert_undisturbed()
{
	local calls woken

	start_recorder --user --buffer 1M --resume-on func:step_alpha@"$WORKLOADS/puppet" \
		--pause-on func:step_beta@"$WORKLOADS/puppet" "$@"
	woken=$(wakeups)
	calls=$(function_calls)
	tell a branch 3000
	ptdev-ctl snapshot -o /tmp/running.data
	ptdev-ctl freeze
	ptdev-ctl status --json >status.json
	calls=$(($(function_calls) - calls))
	woken=$(($(wakeups) - woken))
	((calls <= woken)) || fail "with $*, CPU 1 took $calls calls, $woken of them the scheduler's"
	assert_json '.state == "frozen" and (.triggers | all(.fired == 1000))' status.json
	ptdev-ctl stop
}

record_other_cpus()
{
	make_group
	taskset -pc 0 "$BASHPID"
	echo 1 >/sys/devices/virtual/workqueue/cpumask
	defer sh -c 'echo 3 >/sys/devices/virtual/workqueue/cpumask'
	taskset -pc 0 "$(busybox pidof rcu_preempt rcu_sched)"
	count_wakeups
	start_puppet a
	echo "${PUPPET[a]}" >"$GROUP/cgroup.procs"
	# Before Linux 6.2, the move resets its affinity if another case has enabled cpusets.
	taskset -pc 0 "${PUPPET[a]}"
	assert_undisturbed -p "${PUPPET[a]}" --counters task
	assert_undisturbed -p "${PUPPET[a]}" --counters cpu
	assert_undisturbed --cgroup "$GROUP"
	end_puppet a
}

tap_main "$@"
