#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Views that take calls as sums give the same for any -j, and the same as with an option
# that has every call followed singly. Each trace is long enough for several pieces.
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"

trace()
{
	trace_program --no-truth --psb-period 0 -o t "$@" >/dev/null
	mapfile -t images <t.args
	assert_between "$(stat -c %s t.pt)" 100000 "" "the trace's size"
}

view()
{
	ptdev-ctl "$1" --raw t.pt "${images[@]}" "${@:2}"
}

# expect_same REFERENCE_OPTION COMMAND [OPTION...]
expect_same()
{
	view "${@:2}" -j1 >one 2>one.errors
	view "${@:2}" -j3 >three 2>three.errors
	assert_same three one
	cmp three.errors one.errors
	view "${@:2}" -j1 "$1" >reference 2>/dev/null
	# With --inlined, the capture's first and last time are those of instructions, not calls.
	[[ $1 != --inlined ]] || sed -i -E 's/"capture":\{[^[]*"timing"//' one reference
	assert_same one reference
}

# expect_same_views FUNCTION
expect_same_views()
{
	expect_same --engine=libipt report --json
	expect_same --engine=libipt report --json --measure instructions --from +100us --to -100us
	expect_same --engine=libipt report --json --tree --function "$1"
	expect_same --engine=libipt export --format folded -o -
	expect_same --engine=libipt decode --from -20us
	# libipt cuts blocks elsewhere, and so may find another line to be the hottest.
	expect_same --inlined explain "$1" --json
}

test_requests()
{
	trace --mtc 3 --cyc 1 "$WORKLOADS/planted-static" branch,repeat 160 40
	expect_same_views handle_request
}

test_requests_with_overflows()
{
	trace --mtc 3 --cyc 1 --overflow 9000:500:90000 "$WORKLOADS/planted" loop 160 40
	expect_same_views query
}

test_thunks_exceptions_and_longjmp()
{
	trace --cyc 1 "$WORKLOADS/exits-thunks"
	expect_same_views landmark
}

test_tail_calls_in_a_loop()
{
	trace "$WORKLOADS/depths" loops 10000
	expect_same_views loops
}

test_inlined_functions()
{
	trace --cyc 1 "$WORKLOADS/inlined" 12
	expect_same_views 'std::*introsort*'
}

# Workers sum up the calls within a recursion. Those within a call that has a gap or no end count.
test_recursion()
{
	cc -O1 -g -o tree -x c - <<-END
	#include <unistd.h>
	static volatile int sink;
	static __attribute__((noipa)) void leaf(void) { sink++; }
	static __attribute__((noipa)) void visit(int n, int last)
	{
		leaf();
		if (!n && last)
			_exit(0);
		for (int i = 0; n && i < 2; i++)
			visit(n - 1, last && i);
		sink++;
	}
	int main(void)
	{
		for (int i = 0; i < 20000; i++)
			visit(i == 700 ? 9 : i % 4, 0);
		visit(6, 1);
	}
	END
	trace --cyc 1 ./tree
	expect_same --inlined explain visit --json
	# The last call has no end, and each of its levels has a whole first half.
	view explain visit --json >explained
	assert_json '.others.calls == 19999 + 6' explained
	trace --cyc 1 --overflow 9000:500:90000 ./tree
	expect_same --inlined explain visit --json
	expect_same --engine=libipt explain visit --json --rank 50 --to -100us
}

# It has no symbols, so any jump through a table might leave its function.
test_stripped_shell()
{
	# shellcheck disable=SC2016 # the traced shell's variable
	trace busybox sh -c 'i=0; while [ $((i += 1)) -lt 90 ]; do command eval "\${u?}"; done 2>&-; :'
	expect_same_views "$(view report --json --sort total |
			     jq -r '[.functions[] | select(.calls >= 50)][0].function')"
}

# With no name for the jump or for its target, only the setjmp on the stack shows what it is.
test_longjmp_into_code_without_symbols()
{
	local index

	cc -O1 -s -fno-asynchronous-unwind-tables -o jumps -x c - <<-END
	#include <setjmp.h>
	static jmp_buf back;
	static __attribute__((noipa)) void leaf(void) {}
	static __attribute__((noipa)) void fail(void) { leaf(); leaf(); _longjmp(back, 1); }
	int main(void)
	{
		for (volatile int i = 0; i < 5000; i++) {
			if (!_setjmp(back))
				fail();
			leaf();
		}
	}
	END
	trace --cyc 1 ./jumps
	for index in "${!images[@]}"; do
		[[ ${images[index]} == */libc.so* ]] || continue
		objcopy -R .gnu_debuglink -R .note.gnu.build-id "${images[index]%@*}" libc.so.6
		images[index]=libc.so.6@${images[index]#*@}
	done
	expect_same_views _setjmp
}

tap_main "$@"
