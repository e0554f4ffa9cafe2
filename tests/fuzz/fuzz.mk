# `make fuzz` runs each tests/fuzz/fuzz_*.c under libFuzzer for FUZZ_SECONDS. ONLY=text picks those
# whose name holds "text". The inputs found, and any that fail, are kept under build/fuzz.

FUZZ_SECONDS ?= 600
# With 0, each run draws its own.
FUZZ_SEED ?= 0
FUZZ_NAMES := $(foreach name,$(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c)), \
    $(if $(findstring $(or $(ONLY),$(name)),$(name)),$(name)))
FUZZ_OPTIONS_text := -max_len=512
FUZZ_OPTIONS_grammar := -max_len=1024
FUZZ_OPTIONS_template := -max_len=1024
FUZZ_OPTIONS_table := -max_len=1024
FUZZ_OPTIONS_document := -max_len=2048
FUZZ_FLAGS := -gline-tables-only -Wno-pass-failed -D__SANITIZE_ADDRESS__
FUZZ_HELPERS := $(patsubst %,$(BUILD)/objects/tests/fuzz/%.o,fuzz mutate_json mutate_onnx) \
    $(BUILD)/objects/tests/support/local_table.o \
    $(BUILD)/objects/tests/support/pseudo_translation.o

.PHONY: fuzz run-fuzzers $(FUZZ_NAMES:%=fuzz/%)

fuzz:
	@config/install-packages $(NEEDS) clang:clang jq:jq \
	    /usr/share/doc/libclang-rt-14-dev:libclang-rt-14-dev
	@$(MAKE) run-fuzzers CC=clang BUILD=build/fuzz CFLAGS="$(FUZZ_FLAGS)" \
	    SANITIZE=address,undefined,fuzzer-no-link

run-fuzzers: $(FUZZ_NAMES:%=fuzz/%)

ifneq ($(findstring fuzzer,$(SANITIZE)),)
# clang counts NULL + 0, the end of an empty array, as an overflow.
SANITIZE_FLAGS += -fno-sanitize=pointer-overflow
# Coverage of these would guide nothing, and slows them many times over.
$(FUZZ_HELPERS): SANITIZE_FLAGS := -fsanitize=address -O1
# clang takes minutes to optimise instrumented kernels.
$(VECTOR_OBJECTS): SANITIZE_FLAGS := -fsanitize=address -O0
endif

fuzz/onnx: $(BUILD)/split_onnx

$(FUZZ_NAMES:%=fuzz/%): fuzz/%: $(BUILD)/fuzz_%
	@tests/fuzz/seeds $* $(BUILD)
	@$< $(abspath $<).corpus -dict=$<.dict -max_total_time=$(FUZZ_SECONDS) -timeout=60 \
	    -seed=$(FUZZ_SEED) -len_control=0 -artifact_prefix=$(abspath $<). $(FUZZ_OPTIONS_$*) \
	    >$<.log 2>&1 || { tail -n 60 $<.log; exit 1; }
	@echo "$*: $$(tail -n 1 $<.log)"

$(BUILD)/fuzz_%: $(BUILD)/objects/tests/fuzz/fuzz_%.o $(BUILD)/libfuzz.a $(BUILD)/libbeamd.a
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBS)

$(BUILD)/split_onnx: $(BUILD)/objects/tests/fuzz/split_onnx.o $(BUILD)/libfuzz.a $(BUILD)/libbeamd.a
	@$(LINK) -o $@ $^ $(LIBS)

$(BUILD)/libfuzz.a: $(FUZZ_HELPERS)
	@rm -f $@
	@$(AR) qcsTP $@ $^
