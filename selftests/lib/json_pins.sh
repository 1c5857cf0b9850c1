# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Compares what --json prints with selftests/host/json.txt.

# pins_of OUTPUT: "PATH TYPES" for each of its fields.
pins_of()
(
	set -o noglob
	heading=
	while read -r types paths; do
		if [[ $types == '['* ]]; then
			heading="$types $paths"
		elif [[ $types == [a-z]* && $heading == *"[$1]"* ]]; then
			eval "printf '%s $types\\n' $paths"
		fi
	done <"${JSON_PINS:-$ROOT/selftests/host/json.txt}"
)

# fields_of FILE: "PATH TYPE" for each plain value in it, where [] stands for any index
# and .N for any key that is a number.
fields_of()
{
	jq -r 'paths(type != "object" and type != "array") as $path |
		($path | map(if type == "number" then "[]" elif test("^[0-9]+$") then ".N"
			     else "." + . end) | add) + " " + (getpath($path) | type)' "$1" | sort -u
}

# assert_pinned OUTPUT FILE: it has those fields and no others, each with its type.
assert_pinned()
{
	pins_of "$1" >"$2.pins"
	[[ -s $2.pins ]] || fail "nothing is pinned for '$1'"
	fields_of "$2" >"$2.fields"
	awk 'NR == FNR { pinned[$1] = $2; next }
		{ seen[$1] }
		!($1 in pinned) { print $1 ", a " $2 ", is not listed" }
		$1 in pinned && !index("|" pinned[$1] "|", "|" $2 "|") {
			print $1 " is of type " $2 ", not " pinned[$1]
		}
		END { for (path in pinned) if (!(path in seen)) print path " is gone" }
	' "$2.pins" "$2.fields" >"$2.broken"
	[[ ! -s $2.broken ]] || fail "in the JSON of '$1': $(<"$2.broken")"
}
