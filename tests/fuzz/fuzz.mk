# `make fuzz` runs each tests/fuzz/fuzz_*.c under libFuzzer for FUZZ_SECONDS. ONLY=text picks those
# whose name holds "text". The inputs found, and any that fail, are kept under build/fuzz.

FUZZ_SECONDS ?= 60
FUZZ_NAMES := $(foreach name,$(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c)), \
    $(if $(findstring $(or $(ONLY),$(name)),$(name)),$(name)))

FUZZ_SEEDS_pytorch := tests/fixtures/pytorch/*/*.bin
FUZZ_SEEDS_safetensors := tests/fixtures/pytorch/*/*.safetensors
FUZZ_SEEDS_sentencepiece := tests/fixtures/tokenizers/*/*.model tests/fixtures/tokenizers/*/*.spm
FUZZ_SEEDS_tokenizer_json := tests/fixtures/tokenizers/*/tokenizer.json
FUZZ_SEEDS_text := tests/fixtures/tokenizer_texts.py tests/engine/text/test_sentences.c
FUZZ_OPTIONS_text := -max_len=512

# Only the layers that read files are instrumented, which spares compiling the kernels.
FUZZ_SOURCES := $(filter engine/base/% engine/tensor/% engine/text/% engine/formats/%,$(SOURCES))

.PHONY: fuzz run-fuzzers $(FUZZ_NAMES:%=fuzz/%)

fuzz:
	@config/install-packages $(NEEDS) clang:clang \
	    /usr/share/doc/libclang-rt-14-dev:libclang-rt-14-dev
	@$(MAKE) run-fuzzers CC=clang BUILD=build/fuzz SANITIZE=address,undefined,fuzzer-no-link

run-fuzzers: $(FUZZ_NAMES:%=fuzz/%)

$(FUZZ_NAMES:%=fuzz/%): fuzz/%: $(BUILD)/fuzz_%
	@mkdir -p $<.corpus
	@for seed in $(FUZZ_SEEDS_$*); do cp $$seed $<.corpus/$$(echo $$seed | tr / -); done
	@$< $<.corpus -max_total_time=$(FUZZ_SECONDS) -timeout=10 -artifact_prefix=$<. \
	    $(FUZZ_OPTIONS_$*) >$<.log 2>&1 || { tail -n 60 $<.log; exit 1; }
	@echo "$*: $$(tail -n 1 $<.log)"

$(BUILD)/fuzz_%: $(BUILD)/objects/tests/fuzz/fuzz_%.o $(BUILD)/libfuzzed.a
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBS)

$(BUILD)/libfuzzed.a: $(FUZZ_SOURCES:%.c=$(BUILD)/objects/%.o) $(SCHEMAS:.c=.o)
	@rm -f $@
	@$(AR) qcsTP $@ $^
