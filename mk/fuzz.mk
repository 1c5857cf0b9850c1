# SPDX-License-Identifier: GPL-2.0-or-later
#
# make fuzz [T=capture] [FUZZ_SECONDS=60]: libFuzzer on the parsers of untrusted files.
# Inputs and findings stay in build/fuzz/TARGET.runs/.

FUZZ_TARGETS := capture pipe jitdump binary vmcore console
FUZZ_SECONDS ?= 60
FUZZ_CFLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
FUZZ_HELPERS := $(addprefix $(BUILD)/selftests/unit/,exercise.o dead_kernel.o sketch.o)
FUZZ_PARSERS := $(filter $(foreach layer,base capture image rescue,$(BUILD)/user/$(layer)/%), \
			 $(CORE_OBJECTS))

.PHONY: fuzz
fuzz: $(BUILD)/selftests/workloads/image_sample
	@$(MAKE) -s BUILD=$(BUILD)/fuzz CC=clang CFLAGS='$(FUZZ_CFLAGS)' \
		$(patsubst %,$(BUILD)/fuzz/%_fuzz,$(or $(T),$(FUZZ_TARGETS)))
	@set -e; export WORKLOADS=$(abspath $(<D)); for target in $(or $(T),$(FUZZ_TARGETS)); do \
		mkdir -p $(BUILD)/fuzz/$$target.runs/inputs; \
		(cd $(BUILD)/fuzz/$$target.runs && ../$${target}_fuzz inputs -timeout=20 \
			-max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_final_stats=1); \
	done

$(BUILD)/%_fuzz: selftests/fuzz/parser_fuzz.c $(FUZZ_HELPERS) $(FUZZ_PARSERS)
	@$(CC) $(TEST_CPPFLAGS) -DEXERCISE=$*_exercise $(USER_CFLAGS) -fsanitize=fuzzer \
		-o $@ $^ $(USER_LDLIBS)
