#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# A recorder keeps no filesystem busy or full, and still has the programs that ran from it.
# kernels: first
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/turnover.sh
. "${0%/*}/../lib/turnover.sh"

MEMORY_LIMIT=/sys/module/ptdev/parameters/max_memory_mb
WORKER_CPUS=/sys/devices/virtual/workqueue/cpumask

set_worker_cpus()
{
	echo "$1" >"$WORKER_CPUS"
}

# soak/turnover runs 1,000, on all CPUs.
record_crash_among_deleted_programs()
{
	# A busy host could stall the virtual CPU of the module's workers, while the programs go on.
	defer set_worker_cpus "$(<"$WORKER_CPUS")"
	set_worker_cpus 1
	taskset -p 1 "$BASHPID" >/dev/null
	turn_over 44
}

check_crash_among_deleted_programs()
{
	assert_crash_decodes
}

record_creator_on_a_mount()
{
	mount_disk
	cp "$(command -v ptdev-ctl)" "$DISK"
	"$DISK/ptdev-ctl" start -e dummy --user --sample-buffer 16K
	defer stop_if_left default
	wait_until 20 umount "$DISK"
}

record_probed_program_on_a_mount()
{
	need_pt
	mount_disk
	cp "$WORKLOADS/puppet" "$DISK"
	start_puppet a "$DISK/puppet"
	start_recorder --user -p "${PUPPET[a]}" --filter "addr:step_alpha@$DISK/puppet" \
		--freeze-on "slow:nap@$DISK/puppet>1000s"
	tell a alpha 3
	end_puppet a
	wait_until 20 umount "$DISK"
	ptdev-ctl snapshot -o f.data
}

check_probed_program_on_a_mount()
{
	ptdev-ctl decode f.data --format addr >addresses
	assert_eq "$(grep -cx "$(symbol_address "$WORKLOADS/puppet" step_alpha)" addresses)" 3
}

set_memory_limit()
{
	echo "$1" >"$MEMORY_LIMIT"
}

record_copy_that_does_not_fit()
{
	mount_disk
	cp "$WORKLOADS/puppet" "$DISK"
	start_puppet a "$DISK/puppet"
	start_recorder --user -e page-faults/period=1/u -p "${PUPPET[a]}"
	defer set_memory_limit 0
	set_memory_limit 1
	end_puppet a
	wait_until 20 umount "$DISK"
	ptdev-ctl status >status
	ptdev-ctl snapshot -o f.data 2>messages
}

check_copy_that_does_not_fit()
{
	assert_grep 'files that the module could not keep: [1-9]' status
	assert_grep "lacks 1 mapped file .*$DISK/puppet" messages
}

tap_main "$@"
