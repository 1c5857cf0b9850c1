# SPDX-License-Identifier: GPL-2.0-or-later
#
# libptdev for other programs; ptdev-ctl links its objects. See docs/library.md.

LIBRARY_SONAME := libptdev.so.0
LIBRARY_HEADERS := user/lib/libptdev.h user/lib/ptdev_kselftest.h
LIBRARY_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(sort $(wildcard user/lib/*.c)))
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

.PHONY: library examples
library: $(BUILD)/$(LIBRARY_SONAME) $(BUILD)/libptdev.a
examples: $(EXAMPLES)
workloads: examples

$(LIBRARY_OBJECTS): USER_CFLAGS += -fPIC

$(BUILD)/$(LIBRARY_SONAME): $(LIBRARY_OBJECTS) user/lib/libptdev.map
	@echo '  LD      $@'
	@$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(@F),-z,defs \
		-Wl,--version-script,user/lib/libptdev.map -o $@ $(LIBRARY_OBJECTS)

$(BUILD)/libptdev.a: $(LIBRARY_OBJECTS)
	@rm -f $@
	@$(AR) qcsD $@ $^

$(EXAMPLES): $(BUILD)/%: %.c $(LIBRARY_HEADERS) $(BUILD)/$(LIBRARY_SONAME) | $(BUILD)/kernel-tools
	@mkdir -p $(@D)
	@echo '  CC      $<'
	@$(CC) -g -Wall -Iuser/lib -Iinclude/uapi -isystem $(KERNEL_TOOLS)/tools/testing/selftests \
		-o $@ $< $(BUILD)/$(LIBRARY_SONAME) -Wl,-rpath,'$$ORIGIN/..'
