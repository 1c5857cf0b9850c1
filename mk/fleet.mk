# SPDX-License-Identifier: GPL-2.0-or-later
#
# Tests of ptdev as others install it, which are too slow for "make test".

.PHONY: test-fleet test-libipt
test-fleet: deps $(if $(filter-out fleet/clone% fleet/kselftest%,$(or $(T),fleet)),deb)
	@MAKE='$(MAKE)' BUILD='$(BUILD)' TEST_TIMEOUT=14400 selftests/run $(or $(T),fleet)

NEWEST_LIBIPT := $(abspath $(BUILD))/libipt
NEWEST_LIBIPT_LIB = $(NEWEST_LIBIPT)/lib/$(shell $(CC) -dumpmachine)
DECODER_SUITES := unit/flow_trace unit/flow_property unit/flow_threads host/flow host/old_captures

$(NEWEST_LIBIPT):
	@scripts/fetch-libipt $@

test-libipt: deps $(NEWEST_LIBIPT)
	@MAKE='$(MAKE)' BUILD='$(BUILD)/libipt-build' CPPFLAGS='-isystem $(NEWEST_LIBIPT)/include' \
		LDFLAGS='-L$(NEWEST_LIBIPT_LIB) -Wl,-rpath,$(NEWEST_LIBIPT_LIB)' \
		selftests/run $(or $(T),$(DECODER_SUITES))
	@ldd $(BUILD)/libipt-build/ptdev-ctl | grep -F '=> $(NEWEST_LIBIPT_LIB)/libipt'
