# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Assertions for shell suites. Each ends the case at once if it does not hold.

fail()
{
	local frame=1

	while [[ ${BASH_SOURCE[frame]} == */lib/* ]] && ((frame + 1 < ${#BASH_SOURCE[@]})); do
		frame=$((frame + 1))
	done
	echo "${BASH_SOURCE[frame]##*/}:${BASH_LINENO[frame - 1]}: $*" >&2
	exit 1
}

# assert_eq ACTUAL EXPECTED [WHAT]
assert_eq()
{
	[[ $1 == "$2" ]] || fail "${3:-value} is '$1', not '$2'"
}

# assert_between NUMBER LOWEST HIGHEST [WHAT]. An empty HIGHEST sets no limit.
assert_between()
{
	if [[ ! $1 =~ ^-?[0-9]+$ ]] || (($1 < $2 || $1 > ${3:-$1})); then
		fail "${4:-value} is '$1', outside $2..$3"
	fi
}

# assert_grep EXTENDED_REGEX FILE
assert_grep()
{
	grep -Eq -- "$1" "$2" || { head -n 10 "$2" >&2; fail "$2 has no match for '$1'"; }
}

# assert_no_grep EXTENDED_REGEX FILE
assert_no_grep()
{
	[[ -r $2 ]] || fail "$2 cannot be read"
	! grep -E -m 5 -- "$1" "$2" >&2 || fail "$2 has a match for '$1'"
}

# assert_same ACTUAL_FILE EXPECTED_FILE: equal, and not empty.
assert_same()
{
	[[ -s $2 ]] || fail "$2 is empty"
	cmp "$1" "$2" >&2 && return
	wc -l "$1" "$2" >&2
	diff --speed-large-files "$1" "$2" | head -n 12 >&2
	fail "$1 differs from $2"
}

# assert_json JQ_CONDITION FILE. Use "[., inputs]" for a file with one object a line.
assert_json()
{
	jq -e "$1" "$2" >/dev/null || { head -n 5 "$2" >&2; fail "$2 does not satisfy: $1"; }
}

# assert_status STATUS COMMAND...: leaves the command's output in ./stdout and ./stderr.
assert_status()
{
	local status=0

	"${@:2}" >stdout 2>stderr || status=$?
	((status == $1)) || { cat stderr >&2; fail "status $status, not $1, from: ${*:2}"; }
}

# assert_error STATUS EXTENDED_REGEX COMMAND...: it fails with one line that matches.
assert_error()
{
	local lines

	assert_status "$1" "${@:3}"
	mapfile -t lines <stderr
	[[ ${#lines[@]} == 1 && ${lines[0]} =~ $2 ]] ||
		fail "expected one line matching '$2', got ${#lines[@]}: ${lines[*]}"
}

# wait_until SECONDS COMMAND...: polls until the command succeeds.
wait_until()
{
	local deadline=$((SECONDS + $1))

	until "${@:2}"; do
		((SECONDS <= deadline)) || fail "still false after $1 s: ${*:2}"
		sleep 0.1
	done
}
