#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The packages of "make deb", on a Debian 12 with systemd, no network and no checkout.
#
# Each case boots the guest to run the function of its name in guest.sh. The first three
# keep their disks in build/fleet, so a later case can be repeated without them.

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/recorder.sh
. "$ROOT/selftests/lib/recorder.sh"
# shellcheck source=selftests/vm/qemu.sh
. "$ROOT/selftests/vm/qemu.sh"

DISKS=$BUILD/fleet
# Seconds for one boot, which may have to compile the module.
BOOT_LIMIT=7200

kernel_arguments+=' root=/dev/nvme0n1 rootwait rw systemd.default_timeout_start_sec=1h'
# With random addresses, QEMU would translate the C library anew for each process.
kernel_arguments+=' norandmaps mitigations=off'

pack_job()
{
	mkdir -p job/softpt/intel
	cp "$BUILD"/deb/*ptdev*_*.deb "$WORKLOADS/freestanding" "$ROOT/VERSION" \
		"$ROOT"/selftests/{lib/assert.sh,fleet/guest.sh} job
	rm -f job/*-dbgsym_*
	cp "$ROOT"/selftests/vm/softpt/{guest/*,hypercall.h} job/softpt
	cp "$("$ROOT/scripts/fetch-kernel" 6.1)"/source/arch/x86/events/intel/pt.[ch] job/softpt/intel
	echo ". ./assert.sh; . ./guest.sh; run_job ${CASE_DIR##*/}" >job/job
	tar -C job -cf job.tar .
	truncate -s 256M job.tar
	rm -r job
}

# boot DISK KERNEL [KERNEL_ARGUMENTS]: on ./disk, which starts as a copy of DISK.
boot()
{
	local khz start=$SECONDS

	[[ -f $1 ]] || fail "$1 is missing: the case that makes it has not passed"
	qemu-img create -q -f qcow2 -b "$1" -F "$([[ $1 == *.qcow2 ]] && echo qcow2 || echo raw)" disk
	pack_job
	khz=$(softpt tsc-khz)
	timeout "$BOOT_LIMIT" qemu-system-x86_64 -nodefaults -no-user-config -display none \
		-nic none -no-reboot -machine pc,i8042=off,smm=off -accel tcg,thread=multi \
		-cpu "$cpu_model" -smp "${JOBS:-2}" -m 2G -serial file:console -serial file:output \
		-plugin "$BUILD/selftests/vm/softpt-system.so,share=${PWD//,/,,}" \
		-drive if=none,id=root,file=disk,cache=unsafe -device nvme,serial=root,drive=root \
		-drive if=virtio,file=job.tar,format=raw \
		-kernel "$2" -append "$kernel_arguments tsc_early_khz=$khz ${3:-}"
	note "the guest ran for $((SECONDS - start)) s"
	cat output
	tar -xf job.tar
	rm job.tar
	[[ -f passed ]] || fail "the job failed in the guest"
	assert_no_grep '\] WARNING:|BUG:|Oops|Kernel panic' console
}

image()
{
	"$ROOT/selftests/fleet/make-image"
}

test_install_module()
{
	rm -rf "$DISKS"
	mkdir -p "$DISKS"
	image >/dev/null
	boot "$(image)/disk" "$(image)/vmlinuz"
	mv disk "$DISKS/module.qcow2"
}

test_install_second_kernel()
{
	rm -f "$DISKS"/{kernels,all}.qcow2
	boot "$DISKS/module.qcow2" "$(image)/vmlinuz"
	mv vmlinuz "$DISKS"
	mv disk "$DISKS/kernels.qcow2"
}

test_install_tool()
{
	rm -f "$DISKS/all.qcow2"
	boot "$DISKS/kernels.qcow2" "$(image)/vmlinuz"
	mv disk "$DISKS/all.qcow2"
}

test_crash_with_pt()
{
	boot "$DISKS/all.qcow2" "$(image)/vmlinuz" modules_load=softpt
	decode_calls crash.data
	assert_calls fibonacci 177
}

test_crash_on_second_kernel()
{
	boot "$DISKS/all.qcow2" "$DISKS/vmlinuz"
	assert_summary crash.data '.samples > 0 and (.triggers | length) == 1'
}

test_key_not_enrolled()
{
	boot "$DISKS/all.qcow2" "$(image)/vmlinuz" 'module.sig_enforce=1 lockdown=confidentiality'
}

test_purge()
{
	boot "$DISKS/all.qcow2" "$DISKS/vmlinuz"
}

tap_main "$@"
