# Tests, linters, conformance and benchmarks. Included by the Makefile.

# Each tests/**/test_*.c is one cmocka program. ONLY=text runs those whose path holds "text".
TEST_SOURCES := $(foreach source,$(call find,tests,test_*.c), \
    $(if $(findstring $(or $(ONLY),tests),$(source)),$(source)))
TEST_RUNS := $(TEST_SOURCES:%.c=run/%)
SIMULATED_TIME := $(BUILD)/objects/tests/support/simulated_time.o
SUPPORT_OBJECTS := $(filter-out $(SIMULATED_TIME), \
    $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard tests/support/*.c)))

.PHONY: test run-tests $(TEST_RUNS) lint format conformance bench

test: packages
	@$(MAKE) --output-sync=target run-tests

run-tests: $(TEST_RUNS)

$(TEST_RUNS): run/%: $(BUILD)/% $(if $(wildcard server/main.c),$(BUILD)/beamd)
	@BEAMD_TEST_BINARY=$(BUILD)/beamd $< 2>&1

$(BUILD)/tests/%: $(BUILD)/objects/tests/%.o $(BUILD)/libsupport.a $(BUILD)/libbeamd.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LIBS) $(shell pkg-config --libs cmocka)

$(BUILD)/tests/conformance/%: $(BUILD)/objects/tests/conformance/%.o $(BUILD)/libbeamd.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(LIBS)

# It takes the place of the real clock, so only the tests that ask for it may link it.
$(patsubst %.c,$(BUILD)/%,$(shell grep -l simulated_time.h $(call find,tests,test_*.c))): \
    $(SIMULATED_TIME)

$(BUILD)/libsupport.a: $(SUPPORT_OBJECTS)
	@rm -f $@
	@$(AR) qcsTP $@ $^

$(BUILD)/tests/api/test_failed_allocations: private LIBS += \
    $(addprefix -Wl$(comma)--wrap=,malloc calloc realloc posix_memalign vasprintf)

$(BUILD)/tests/engine/documents/test_markdown_rendering: private LIBS += \
    -lcmark-gfm-extensions -lcmark-gfm

KERNEL_CHECKS := $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard tests/engine/kernels/check*.c))
$(BUILD)/tests/engine/kernels/test_kernels: $(KERNEL_CHECKS)

EMULATED_SOURCES := tests/engine/kernels/emulated.c $(wildcard engine/kernels/*.c) \
    $(filter-out %/json.c %/utf8.c,$(wildcard engine/base/*.c)) engine/tensor/dtype.c
$(BUILD)/emulated: $(EMULATED_SOURCES:%.c=$(BUILD)/objects/%.o) $(KERNEL_CHECKS) $(VECTOR_OBJECTS)
	@$(LINK) -static -o $@ $^ -lm

.PHONY: test-neon
test-neon:
	@config/install-packages $(NEEDS) aarch64-linux-gnu-gcc:gcc-aarch64-linux-gnu \
	    /usr/aarch64-linux-gnu/include/stdio.h:libc6-dev-arm64-cross qemu-aarch64:qemu-user
	@$(MAKE) CC=aarch64-linux-gnu-gcc MODULE_FLAGS= BUILD=build/aarch64 build/aarch64/emulated
	qemu-aarch64 build/aarch64/emulated

# Python, for everything but `make test`. PYTHON=... names an environment of your own.
PYTHON_HOME := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/beamd/python
PYTHON ?= $(PYTHON_HOME)/bin/python
RUN_PYTHON = BEAMD_TEST_BINARY=$(BUILD)/beamd $(PYTHON)

.PHONY: python
python:
ifeq ($(PYTHON),$(PYTHON_HOME)/bin/python)
	@cmp -s tests/conformance/environment.yml $(PYTHON_HOME)/environment.yml || { \
	    echo "Installing the Python references into $(PYTHON_HOME) with micromamba"; \
	    micromamba create -q -y -p $(PYTHON_HOME) -f tests/conformance/environment.yml && \
	    cp tests/conformance/environment.yml $(PYTHON_HOME); }
endif

SPEECH_PACKAGES := /usr/share/asterisk/moh/reno_project-system.g722:asterisk-moh-opsound-g722 \
    $(foreach name,$(addprefix asterisk-core-sounds-,en es fr it ru), \
    /usr/share/doc/$(name):$(name) /usr/share/doc/$(name)-g722:$(name)-g722)

# Runs each module of $(1) whose path holds ONLY, one at a time, with the arguments $(2).
define run_modules
	@config/install-packages $(NEEDS) /usr/share/doc/debian-handbook/html:debian-handbook wrk:wrk \
	    haproxy:haproxy chromium:chromium cmark-gfm:cmark-gfm msgfmt:gettext \
	    /usr/share/locale/de/LC_MESSAGES/git.mo:git ffmpeg:ffmpeg sox:sox $(SPEECH_PACKAGES)
	+@$(MAKE) all
	@set -e; for module in $(subst /,.,$(basename $(foreach path,$(sort $(wildcard $(1))), \
	    $(if $(findstring $(or $(ONLY),/),$(path)),$(path))))); \
	    do echo "== $$module"; $(RUN_PYTHON) -m $$module $(2); done
endef

# SAMPLE=1 runs the part of each check that fits in CI.
conformance: python
	@$(MAKE) packages
	@$(MAKE) $(BUILD)/tests/conformance/tokenize $(BUILD)/tests/conformance/render_chat
	$(call run_modules,tests/conformance/check_*.py,$(if $(SAMPLE),--sample))

.PHONY: soak
soak: python
	$(call run_modules,tests/conformance/check_soak.py tests/conformance/check_mixed_jobs.py,)

# SAMPLE=1 takes ten minutes, on a part of the generation benchmark.
bench: python
	@$(MAKE) packages
	@$(MAKE) $(BUILD)/tests/conformance/time_graph
	$(call run_modules,bench/time_$(if $(SAMPLE),generation,*).py,$(if $(SAMPLE),--sample) $(ARGS))

C_FILES := $(call find,api config engine server tests,*.[ch])
TIDY_RUNS := $(addprefix tidy/,$(filter %.c,$(C_FILES)))
.PHONY: $(TIDY_RUNS)

$(TIDY_RUNS): tidy/%: | $(SCHEMAS)
	@clang-tidy --quiet $* -- $(COMPILE_FLAGS) -DISA=portable -DBYTE_ISA=portable -fno-caret-diagnostics

format:
	clang-format -i $(C_FILES)
	$(PYTHON) -m ruff format -q .

lint: python
	@config/install-packages $(NEEDS) clang-format:clang-format clang-tidy:clang-tidy
	@$(MAKE) --keep-going $(TIDY_RUNS)
	@clang-format --dry-run --Werror $(C_FILES)
	@tests/check-includes
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m ruff check .
	$(PYTHON) -m mypy $(call find,bench config tests/fixtures,*.py)

include tests/fuzz/fuzz.mk
include tests/deployment/deployment.mk
