# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash

# private_dkms ARGUMENT...: DKMS with its three trees in the current folder.
private_dkms()
{
	mkdir -p dkms src modules
	PATH=$PATH:/usr/sbin:/sbin MAKEFLAGS='' fakeroot dkms "$@" --no-depmod \
		--dkmstree "$PWD/dkms" --sourcetree "$PWD/src" --installtree "$PWD/modules"
}
