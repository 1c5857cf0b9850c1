# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# The "counted" workload, which makes a known number of events.
# shellcheck source=selftests/lib/recorder.sh
. "${BASH_SOURCE[0]%/*}/recorder.sh"

COUNTED=$WORKLOADS/counted

# counted_start [COMMAND...]: starts it as $counted_pid, to wait for counted_do.
# shellcheck disable=SC2120 # the command is optional
counted_start()
{
	coproc counted { exec "${@:-$COUNTED}"; }
	# shellcheck disable=SC2034,SC2154 # for the suites; coproc sets counted_PID
	counted_pid=$counted_PID
	read -r _ <&"${counted[0]}"
}

# counted_do WHAT COUNT: returns when it is done.
counted_do()
{
	echo "$1 $2" >&"${counted[1]}"
	read -r _ <&"${counted[0]}"
}

# counted_address SYMBOL
counted_address()
{
	symbol_address "$COUNTED" "$1"
}

# counts FILE: the counts of "stat --json", on one line.
counts()
{
	jq -j '"\(.count) "' "$1" | sed 's/ $//'
}
