# SPDX-License-Identifier: GPL-2.0-or-later
#
# BPF predicates: the example in user/bpf, and those of the tests.

CLANG ?= clang
# The kernel's headers include <asm/...>, which the BPF target has no path to.
BPF_CFLAGS = -O2 -g -Wall -target bpf -Iselftests -idirafter /usr/include/$(shell $(CC) -dumpmachine)

.PHONY: bpf
bpf: $(patsubst %.c,$(BUILD)/%.o,$(wildcard user/bpf/*.bpf.c))
workloads: bpf $(patsubst %.c,$(BUILD)/%.o,$(wildcard selftests/bpf/*.bpf.c))

$(patsubst %.c,$(BUILD)/%.o,$(wildcard */bpf/*.bpf.c)): $(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	@echo '  BPF     $<'
	@$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<

-include $(wildcard $(BUILD)/*/bpf/*.d)
