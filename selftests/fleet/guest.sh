# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# What the Debian guest does for each case of packages_test.sh. It runs as a
# systemd service, among the packages; what it leaves in results/ goes to the host.

# The kernels need no initramfs.
export DEBIAN_FRONTEND=noninteractive INITRD=No
VERSION=$(<VERSION)
RUNNING=$(uname -r)
# The service logs this at a shutdown, and never at a restart.
RECORDER_ENDED='crash: stopped, as the service is ending its recorders'

run_job()
{
	mkdir results
	(
		trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: status $?: $BASH_COMMAND"' ERR
		set -eEuo pipefail
		shopt -s inherit_errexit
		"$1"
		touch results/passed
	)
	journalctl -b --no-pager >results/journal
}

apt_get()
{
	apt-get -qy -o Dpkg::Use-Pty=0 -o APT::Sandbox::User=root "$@"
}

second_kernel()
{
	basename /lib/modules/6.12.*
}

# assert_doctor JQ_CONDITION: on its checks.
assert_doctor()
{
	ptdev-ctl doctor --json >results/doctor.json
	assert_json ".checks | $1" results/doctor.json
}

assert_module_for()
{
	dkms status -k "$1" ptdev >status
	assert_eq "$(<status)" "ptdev/$VERSION, $1, x86_64: installed"
	modinfo -k "$1" ptdev >info
	assert_grep "^vermagic: +${1//+/\\+} " info
	assert_grep "^version: +$VERSION\$" info
	assert_grep '^signer: +DKMS module signing key' info
}

# By modules-load.d, or by the service if that is installed and comes first.
assert_module_loaded_at_boot()
{
	assert_eq "$(</sys/module/ptdev/initstate)" live
}

is_in_state()
{
	ptdev-ctl status -n crash --json | jq -e ".state == \"$1\"" >/dev/null
}

install_module()
{
	# This stands in for the hardware. It is loaded only where a case asks for it.
	make -s -C "/lib/modules/$RUNNING/build" M="$PWD/softpt" modules
	install -D -t "/lib/modules/$RUNNING/extra" softpt/softpt.ko

	apt_get install ./ptdev-dkms_*.deb
	assert_module_for "$RUNNING"
}

install_second_kernel()
{
	dpkg -i /var/cache/second-kernel/*.deb
	assert_module_for "$(second_kernel)"
	cp "/boot/vmlinuz-$(second_kernel)" results/vmlinuz
}

# First as on a machine that only reads captures, and then kernel by kernel.
install_tool()
{
	assert_module_loaded_at_boot
	rmmod ptdev
	dkms uninstall "ptdev/$VERSION" --all
	apt_get install ./ptdev_*.deb ./libptdev*.deb
	assert_eq "$(systemctl is-active ptdev)" active
	assert_doctor '.next_boot.detail | contains("for no kernel")'

	dkms autoinstall -k "$RUNNING"
	assert_doctor ".next_boot | (.ok | not) and (.detail | contains(\"$(second_kernel)\"))"
	assert_doctor '.module.remedy | contains("modprobe ptdev")'
	dkms autoinstall -k "$(second_kernel)"
	assert_doctor '.next_boot.ok'

	cat >>/etc/ptdev/ptdev.conf <<-END
	[recorder crash]
	freeze-on = signal:SEGV
	END
	modprobe ptdev
	ptdev-ctl service check
	systemctl reload ptdev
	wait_until 600 is_in_state running
}

assert_up_since_boot()
{
	assert_module_loaded_at_boot
	journalctl -b -1 -u ptdev >log
	assert_grep "$RECORDER_ENDED" log
	assert_eq "$(systemctl --failed --no-legend)" '' 'the list of failed units'
	assert_eq "$(systemctl is-active ptdev)" active
	assert_doctor '[.module, .next_boot, .secure_boot] | all(.ok)'
}

has_files()
{
	compgen -G "$1" >/dev/null
}

catch_a_crash()
{
	assert_status 139 ./freestanding
	wait_until 600 has_files '/var/lib/ptdev/captures/crash-*.data'
	wait_until 600 is_in_state running
	cp /var/lib/ptdev/captures/crash-*.data results/crash.data
	ptdev-ctl decode results/crash.data --format summary --json >summary
	assert_json '.triggers | length == 1' summary
}

# A recorder that had been made anew would have lost the filter.
assert_recorder_survives()
{
	local before

	before=$(systemctl show -P MainPID ptdev)
	ptdev-ctl set-filter -n crash comm:marker
	"$@"
	assert_eq "$(systemctl is-active ptdev)" active
	[[ $(systemctl show -P MainPID ptdev) != "$before" ]] || fail "the service did not restart"
	ptdev-ctl status -n crash >status
	assert_grep comm:marker status
	ptdev-ctl set-filter -n crash
}

assert_quiet_service()
{
	journalctl -b -q -u ptdev -p warning >warnings
	assert_no_grep . warnings
	journalctl -b -q -u ptdev >log
	assert_no_grep "ptdev-ctl: warning:|$RECORDER_ENDED" log
}

crash_with_pt()
{
	assert_up_since_boot
	assert_doctor '.pt.ok'
	catch_a_crash
	assert_json '.instructions > 0' summary
	assert_quiet_service
}

crash_on_second_kernel()
{
	assert_eq "$RUNNING" "$(second_kernel)"
	assert_up_since_boot
	assert_recorder_survives systemctl restart ptdev
	assert_recorder_survives dpkg --force-confold -i ./ptdev_*.deb
	catch_a_crash

	sed -i 's|^#metrics-file.*|metrics-file = /var/lib/ptdev/ptdev.prom|' /etc/ptdev/ptdev.conf
	cat >>/etc/ptdev/ptdev.conf <<-END
	[profile cpu]
	interval = 5s
	END
	systemctl reload ptdev
	wait_until 600 has_files '/var/lib/ptdev/profiles/cpu-*.pb.gz'
	wait_until 600 grep -qs '"crash"' /var/lib/ptdev/ptdev.prom
	ptdev-ctl service status
	assert_quiet_service

	# shellcheck disable=SC2046 # a list of flags
	cc -o count_faults /usr/share/ptdev/examples/count_faults.c $(pkg-config --cflags --libs libptdev)
	./count_faults >counted
	assert_grep '^[0-9]+ page faults$' counted

	assert_eq "$(stat -c '%a %G' /dev/ptdev)" '600 root'
	groupadd ptdev
	cp /usr/share/ptdev/60-ptdev.rules /etc/udev/rules.d
	udevadm control --reload
	udevadm trigger --settle /dev/ptdev
	assert_eq "$(stat -c '%a %G' /dev/ptdev)" '660 ptdev'
	assert_error 1 CAP_ setpriv --reuid nobody --regid ptdev --clear-groups ptdev-ctl start
}

key_not_enrolled()
{
	assert_error 1 'Key was rejected' modprobe ptdev
	assert_doctor '.secure_boot.remedy | contains("mokutil --import /var/lib/dkms/mok.pub")'
	[[ -s /var/lib/dkms/mok.pub ]] || fail "the key that doctor names is not there"
	assert_doctor '.lockdown.detail | startswith("confidentiality")'
	assert_doctor '.kernel_tracing.ok | not'
}

purge()
{
	catch_a_crash
	apt_get purge ptdev ptdev-dkms libptdev0 libptdev-dev
	find / /dev /run -xdev -path "$PWD" -prune -o -iname '*ptdev*' -print >left
	assert_no_grep . left
	assert_no_grep ptdev /proc/modules
	cat /lib/modules/*/modules.dep /var/lib/dpkg/status /etc/{passwd,group} >lists
	systemctl list-units --all >>lists
	dkms status >>lists
	assert_no_grep ptdev lists
}
