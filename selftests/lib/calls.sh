# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Reads the output of "decode --format calls --json".

# decode_raw NAME [OPTION...]: decodes what "trace_program -o NAME" has left.
decode_raw()
{
	local images

	mapfile -t images <"$1.args"
	ptdev-ctl decode --raw "$1.pt" "${images[@]}" "${@:2}"
}

# stacks_of FUNCTION FILE: the callers of each of its calls, outermost first, joined by ';'.
# Fails if a call has no caller at the depth above it.
stacks_of()
{
	awk -F '[:,"]+' -v wanted="$1" '
		{
			tid = $3 (match($0, /"cpu":[0-9]+/) ? substr($0, RSTART, RLENGTH) : "")
			depth = $5 + 0
			name = $0
			sub(/.*"function":"/, "", name)
			sub(/","start_ns.*/, "", name)
			if (depth > height[tid])
				exit 1
			height[tid] = depth + 1
			stack[tid, depth] = name
		}
		name == wanted {
			line = ""
			for (i = 0; i < depth; i++)
				line = line (i ? ";" : "") stack[tid, i]
			print line
		}' "$2"
}

# assert_landmarks CALLS PRINTED: CALLS agree with what the workload "exits" has PRINTED.
assert_landmarks()
{
	stacks_of landmark "$1" >stacks
	assert_between "$(wc -l <"$2")" 140 ""
	# The direct caller counts whatever its name, and of the others those that are printed.
	awk -F ';' '{
		for (i = 1; i < NF; i++)
			if ($i ~ /^in_/)
				printf "%s;", $i
		print $NF
	}' stacks >paths
	assert_same paths "$2"
	# Three rounds, and nothing left on the stack after any of them.
	grep ';in_all$' stacks | uniq -c >rounds
	assert_grep '^ *3 .*;main;in_all$' rounds
}
