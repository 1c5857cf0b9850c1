# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Runs the commands in a page's "sh" blocks, as they are written there.

# commands_of PAGE KIND: each is of one kind. Those that "build" are for the machine
# with the checkout, and those that "read" a capture are too slow for a guest.
commands_of()
{
	local line kind inside=''

	while IFS= read -r line; do
		if [[ $line == '```'* ]]; then
			inside=${line#'```'}
			continue
		fi
		[[ $inside == sh && $line ]] || continue
		kind=record
		[[ ! $line =~ ptdev-ctl\ (decode|explain|report|diff|export)\  ]] || kind="read"
		[[ $line != 'perf script '* ]] || kind="read"
		[[ ! $line =~ ^(sudo\ )?(make|apt-get|selftests/[^ ]*)( |$) ]] || kind=build
		[[ $kind != "$2" ]] || echo "$line"
	done <"$ROOT/$1"
}

# A guest's user is root already.
sudo()
{
	"$@"
}

# run_page PAGE KIND [HOOK]: HOOK is given each command first, to make happen what the page
# expects to. All that the commands print is added to ./printed.
run_page()
{
	local commands command

	mapfile -t commands < <(commands_of "$1" "$2")
	((${#commands[@]})) || fail "$1 has no command to $2 with"
	set -o pipefail
	for command in "${commands[@]}"; do
		"${3:-:}" "$command"
		echo "\$ $command"
		eval "$command" >>printed
	done
}
