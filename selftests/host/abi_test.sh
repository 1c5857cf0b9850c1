#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The UAPI's numbers and layouts are those of abi.txt, for 64-bit and 32-bit callers, and
# the library's layouts those of libptdev.txt.

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"

assertions()
{
	local name value size fields field

	printf '#include <linux/%s.h>\n' ptdev ptdev_crash
	while read -r name value size fields; do
		case $name in
		'#'*) ;;
		struct)
			echo "_Static_assert(sizeof(struct $value) == $size, \"$value\");"
			for field in $fields; do
				echo "_Static_assert(__builtin_offsetof(struct $value, ${field%@*})" \
					"== ${field#*@}, \"$value.$field\");"
			done
			;;
		*_CRASH_MAGIC)
			echo "_Static_assert(!__builtin_strcmp($name, $value $size $fields), \"$name\");"
			;;
		*) echo "_Static_assert($name == $value, \"$name\");" ;;
		esac
	done
}

# Implicit padding is where the two kinds of caller come to differ.
compiles()
{
	assertions <"$1" | "${CC:-cc}" "${@:2}" -fsyntax-only -Werror=padded -I"$ROOT/include/uapi" \
		-idirafter "/usr/include/$("${CC:-cc}" -print-multiarch)" -x c -
}

test_64_bit_callers()
{
	compiles "$ROOT/selftests/host/abi.txt"
}

test_32_bit_callers()
{
	compiles "$ROOT/selftests/host/abi.txt" -m32
}

test_the_library()
{
	compiles "$ROOT/selftests/host/libptdev.txt" -include "$ROOT/user/lib/libptdev.h"
}

test_a_moved_field_is_noticed()
{
	sed 's/ perf_fd@92/ perf_fd@96/' "$ROOT/selftests/host/abi.txt" >moved.txt
	assert_status 1 compiles moved.txt
	assert_grep 'ptdev_create.perf_fd@96' stderr
}

tap_main "$@"
