#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# features.sh OUTPUT RELEASE SYMVERS CONFIG_PERF_EVENTS COMPILER...
#
# Checks that the kernel can take the module, and defines HAVE_NAME for each
# PROBE_NAME in probes.c that compiles. Version numbers would not do:
# distributions backport interfaces.
set -eu

output=$1 release=$2 symvers=$3 perf_events=$4
shift 4
probes=${0%/*}/probes.c

refuse()
{
	echo "ptdev: cannot build for Linux $release: $*" >&2
	exit 1
}

compile()
{
	probe=$1
	shift
	"$@" -DKBUILD_MODNAME='"probe"' -DKBUILD_BASENAME='"probe"' -Wno-error \
		-Werror=implicit-function-declaration -Werror=incompatible-pointer-types \
		"-DPROBE_$probe" -fsyntax-only "$probes"
}

[ "$perf_events" = y ] ||
	refuse "it lacks CONFIG_PERF_EVENTS; use a kernel with CONFIG_PERF_EVENTS=y"
[ -r "$symvers" ] ||
	refuse "it has no Module.symvers; install its headers, or run 'make modules' in its tree"
grep -qw perf_event_create_kernel_counter "$symvers" ||
	refuse "it does not export perf_event_create_kernel_counter;" \
		"use a kernel that does (CONFIG_TRIM_UNUSED_KSYMS=n)"
# A broken toolchain must not pass for a kernel without features.
compile SANITY "$@" ||
	refuse "the compiler fails on its headers; use the compiler that built the kernel"

mkdir -p "${output%/*}"
sed -n 's/^#ifdef PROBE_//p' "$probes" | while read -r name; do
	if compile "$name" "$@" 2>/dev/null; then
		echo "#define HAVE_$name"
	fi
done >"$output"
