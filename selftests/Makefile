# SPDX-License-Identifier: GPL-2.0-or-later
#
# The targets that the kernel's selftests have: make [KDIR=...] install INSTALL_PATH=...

INSTALL_PATH ?= ../build/kselftest_install

.PHONY: all install run_tests
all:
	@$(MAKE) -C .. kselftest

install:
	@$(MAKE) -C .. kselftest-install INSTALL_PATH='$(abspath $(INSTALL_PATH))'

run_tests: install
	@'$(INSTALL_PATH)/run_kselftest.sh' --collection ptdev
