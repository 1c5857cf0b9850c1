#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# What a user can do with a fresh clone of the last commit.

# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/dkms.sh
. "$ROOT/selftests/lib/dkms.sh"
# shellcheck source=selftests/lib/docs.sh
. "$ROOT/selftests/lib/docs.sh"
# shellcheck source=selftests/lib/recorder.sh
. "$ROOT/selftests/lib/recorder.sh"

HEADERS=$(realpath "$BUILD/kernel-${KERNEL:-6.1}/kernel")/build
RELEASE=$(<"${HEADERS%/*}/release")

clone()
{
	git clone -q "file://$ROOT" clone
}

# assert_records MODULE TOOL: in a guest, whose kernel is not this machine's.
assert_records()
{
	vm_run --timeout 600 --no-module "insmod $1 &&
		$2 record --user -o f.data -- \$WORKLOADS/freestanding; $2 decode f.data --json >calls"
	assert_calls fibonacci 177
}

test_dkms()
{
	local package module=modules/$RELEASE/updates/dkms/ptdev.ko

	clone
	package=ptdev/$(<clone/VERSION)
	private_dkms add clone
	rm -rf clone
	private_dkms build "$package" -k "$RELEASE" --kernelsourcedir "$HEADERS"
	mkdir "modules/$RELEASE"
	private_dkms install "$package" -k "$RELEASE"
	assert_eq "$(private_dkms status)" "$package, $RELEASE, x86_64: installed"
	assert_records "$module" ptdev-ctl
	private_dkms remove "$package" --all
	assert_eq "$(find dkms modules ! -type d)" '' 'what is left'
}

# README.md asks for the running kernel's headers. This installs nothing.
apt-get()
{
	command apt-get --simulate "$@"
}

uname()
{
	echo "$RELEASE"
}

# Its "make vm" gets a command, and its "make test" one suite.
test_readme_and_install()
{
	local prefix=$PWD/prefix

	clone
	(
		cd clone
		unset BUILD MAKEFLAGS TAP_OUT TEST_TIMEOUT
		export KDIR=$HEADERS RUN='ptdev-ctl list' T=host/abi
		run_page README.md build
		assert_grep refresh_prices printed
		make -s install PREFIX="$prefix"
	)
	rm -rf clone
	assert_records "prefix/lib/modules/$RELEASE/extra/ptdev.ko" prefix/bin/ptdev-ctl
}

tap_main "$@"
