#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The rules of docs/security.md, as users of the tool meet them.
# kernels: first

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/recorder.sh
. "$ROOT/selftests/lib/recorder.sh"

readonly NOBODY=(setpriv --reuid 65534 --regid 65534 --clear-groups)
readonly SAMPLES=(--user -e cpu-clock)

# As careless a machine as can be: only the module's own checks are left.
open_the_machine()
{
	local paranoia=/proc/sys/kernel/perf_event_paranoid

	defer chmod "$(stat -c %a /dev/ptdev)" /dev/ptdev
	chmod 666 /dev/ptdev
	defer sh -c "echo $(<"$paranoia") >$paranoia"
	echo -1 >"$paranoia"

	# The checkout may be in a private folder.
	OPEN=$(mktemp -d)
	defer rm -r "$OPEN"
	chmod 777 "$OPEN"
	cp "$(command -v ptdev-ctl)" "$WORKLOADS/freestanding" "$OPEN"
}

# assert_powerless WRAPPER...: whoever it runs a command as can neither record nor meddle.
assert_powerless()
{
	local command

	start_recorder "${SAMPLES[@]}"
	for command in "start -n mine" "snapshot -o $OPEN/f.data" list disable stop; do
		# shellcheck disable=SC2086 # the command has several words
		assert_error 1 'root|CAP_PERFMON' "$@" "$OPEN/ptdev-ctl" $command
	done
	[[ ! -e $OPEN/f.data ]] || fail "a capture was made"
	ptdev-ctl list --json >recorders
}

check_powerless()
{
	assert_eq "$(jq -r '"\(.name) \(.state)"' recorders)" "default running"
}

record_unprivileged_user()
{
	open_the_machine
	assert_powerless "${NOBODY[@]}"
}

check_unprivileged_user()
{
	check_powerless
}

# It has every capability there, and the user ID of the recorder's creator.
record_user_namespace()
{
	open_the_machine
	assert_powerless unshare --user --map-root-user
}

check_user_namespace()
{
	check_powerless
}

record_perfmon_alone()
{
	local ctl=("${NOBODY[@]}" --inh-caps +cap_38 --ambient-caps +cap_38)

	open_the_machine
	ctl+=("$OPEN/ptdev-ctl")
	start_recorder "${SAMPLES[@]}"
	assert_error 1 'belongs to' "${ctl[@]}" snapshot -o "$OPEN/f.data"
	assert_error 1 'belongs to' "${ctl[@]}" stop

	"${ctl[@]}" record --user --per-thread --buffer 64K -o "$OPEN/f.data" -- "$OPEN/freestanding"
	assert_eq "$(stat -c %u:%a "$OPEN/f.data")" 65534:600 "the capture's owner and mode"
	cp "$OPEN/f.data" .
}

check_perfmon_alone()
{
	assert_flawless f.data
}

record_private_files()
{
	local file

	umask 0
	touch old.data
	start_puppet idle
	start_recorder "${SAMPLES[@]}" -p "${PUPPET[idle]}"
	ptdev-ctl snapshot -o old.data
	ptdev-ctl record --user --per-thread -o record.data -- "$WORKLOADS/freestanding"
	for file in old.data record.data; do
		assert_eq "$(stat -c %a "$file")" 600 "the mode of $file"
	done
}

check_private_files()
{
	local format

	umask 0
	for format in perfetto chrome pprof folded html perf; do
		ptdev-ctl export record.data --format "$format" -o "export.$format"
	done
	assert_eq "$(find . -maxdepth 1 -name 'export.*' -perm /077)" "" "what others can read"
}

# The tool is process 1 there.
record_pid_namespace()
{
	unshare --pid --fork --mount-proc ptdev-ctl record --user -o f.data -- \
		"$WORKLOADS/freestanding"
}

check_pid_namespace()
{
	assert_flawless f.data
	decode_calls f.data
	assert_eq "$(jq .tid calls | sort -u)" 2 "the thread ID"
}

tap_main "$@"
