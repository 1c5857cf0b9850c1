#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# kernels: first
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"

record_healthy()
{
	need_pt
	ptdev-ctl doctor >text
	ptdev-ctl start -n holder --user
	defer ptdev-ctl stop -n holder
	ptdev-ctl doctor --json >held
	assert_error 1 "busy: it is held by the recorder 'holder'" \
		ptdev-ctl record --user -o f.data -- true
}

check_healthy()
{
	assert_grep '^ok +Intel PT +by default intel_pt/.*tsc=1' text
	assert_grep '^ok +free to use' text
	assert_json '.module_version == .tool_version' held
	assert_json '.checks | [.module, .privileges, .kernel_tracing, .kernel_text, .snapshots,
		.pt, .address_ranges, .kprobes, .uprobes] | all(.ok)' held
	assert_json '.checks.pt_free | (.ok | not) and (.detail | contains("holder"))' held
}

record_unprivileged()
{
	local nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)

	cp "$(command -v ptdev-ctl)" /tmp/ptdev-ctl
	defer rm /tmp/ptdev-ctl
	"${nobody[@]}" /tmp/ptdev-ctl doctor --json >report
	assert_error 1 'run as root' "${nobody[@]}" /tmp/ptdev-ctl start
}

check_unprivileged()
{
	assert_json '.module_version == .tool_version' report
	assert_json '.checks | [.privileges, .kernel_tracing, .kernel_text] |
		all((.ok | not) and (.remedy | contains("root")))' report
}

record_bare()
{
	pt_profile none
	wait_until 10 rmmod ptdev
	defer insmod "$MODULES/ptdev.ko"
	ptdev-ctl doctor --json >report
	ptdev-ctl doctor >text
	assert_error 1 'module is not loaded.*modprobe ptdev' ptdev-ctl start
}

check_bare()
{
	assert_json '.module_version == null and (.checks | [.module, .pt] | all(.ok | not))' report
	assert_json '.checks | all(.ok == (.remedy == null))' report
	assert_grep 'remedy: .*insmod ptdev.ko' text
}

tap_main "$@"
