#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# What run_kselftest.sh starts, through a link whose name, FOLDER_SUITE, says which suite.
set -uo pipefail

readonly KSFT_SKIP=4

name=${0##*/}
here=$(realpath "${0%/*}")
export BUILD=$here/build MODULES=$here/modules

skip_all()
{
	printf 'TAP version 13\n1..0 # SKIP %s\n' "$1"
	exit "$KSFT_SKIP"
}

((EUID == 0)) || skip_all 'needs root'
[[ -d /sys/bus/event_source/devices/intel_pt ]] || skip_all 'no Intel PT'
TAP_OUT=$(mktemp -d) && cd "$TAP_OUT" || exit
export TAP_OUT
if [[ ! -d /sys/module/ptdev ]]; then
	error=$(insmod "$MODULES/ptdev.ko" 2>&1) || skip_all "$error"
	trap 'rmmod ptdev' EXIT
fi

case $name in
kmod_*)	suite=$BUILD/selftests/kmod/${name#*_}_test ;;
*)	suite=$here/selftests/tool/${name#*_}_test.sh ;;
esac
# The files of a suite that fails are kept.
"$suite" "$@" | tee tap || exit
ran=$(grep '^ok' tap | grep -vc '# SKIP')
rm -rf "$TAP_OUT"
((ran)) || exit "$KSFT_SKIP"
