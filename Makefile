# make              builds build/beamd
# make run          serves MODEL
# make install      installs under PREFIX, within DESTDIR
# make deb          builds a Debian package
# make test         runs the tests (SANITIZE=address,undefined or SANITIZE=thread instruments them)
# make conformance  compares real models with the references
# make bench        times beamd beside its peers
# make fuzz         feeds every parser random input
# make soak         checks that memory stays flat over 100,000 mixed requests
# make lint         checks format, includes and static analysis

MODEL ?= config/pronounce
CFLAGS ?= -O2 -g
comma := ,
BUILD ?= build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
MAKEFLAGS += --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))

# pkg-config name : Debian package
LIBRARIES := libmicrohttpd:libmicrohttpd-dev libuv:libuv1-dev libcjson:libcjson-dev \
    libutf8proc:libutf8proc-dev libpcre2-8:libpcre2-dev libcurl:libcurl4-gnutls-dev \
    gnutls:libgnutls28-dev zlib:zlib1g-dev libzip:libzip-dev libprotobuf-c:libprotobuf-c-dev \
    gumbo:libgumbo-dev md4c:libmd4c-dev sndfile:libsndfile1-dev libmpg123:libmpg123-dev \
    opus:libopus-dev ogg:libogg-dev vorbis:libvorbis-dev soxr:libsoxr-dev
NEEDS := pkg-config:pkg-config protoc-c:protobuf-c-compiler curl:curl \
    /etc/ssl/certs:ca-certificates cmocka:libcmocka-dev /usr/include/csv.h:libcsv-dev \
    libcmark-gfm:libcmark-gfm-dev \
    /usr/include/cmark-gfm-core-extensions.h:libcmark-gfm-extensions-dev $(LIBRARIES)
MODULES := $(foreach library,$(LIBRARIES),$(firstword $(subst :, ,$(library))))

# Contraction stays off: a fused multiply-add appears only where a kernel asks for one, so results
# do not depend on how the compiler treats a loop's tail.
COMPILE_FLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -Wmissing-prototypes -Wvla \
    -ffp-contract=off -fno-math-errno -fopenmp-simd -pthread -I. -isystem $(BUILD)/generated \
    $(MODULE_FLAGS)
MODULE_FLAGS = $(eval MODULE_FLAGS := $(shell pkg-config --cflags $(MODULES)))$(MODULE_FLAGS)
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -O1 \
    -fno-omit-frame-pointer)
COMPILE = $(CC) $(COMPILE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZE_FLAGS) -MMD -MP
LINK = $(CC) $(CFLAGS) $(SANITIZE_FLAGS) $(LDFLAGS) -pthread -Wl,--as-needed
LIBS = $(shell pkg-config --libs $(MODULES)) -lcsv -lm

ISAS_x86_64 := avx512 avx2
ISAS_aarch64 := neon
ISAS := $(ISAS_$(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))) portable
ISA_FLAGS_avx512 := -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c
ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c
# Extensions that multiply bytes. They have their own vector/bytes, and share the other kernels.
EXTENSIONS_avx512 := avx512vnni
EXTENSIONS_avx2 := avxvnni
EXTENSIONS_neon := neondot neoni8mm
ISA_FLAGS_neondot := -march=armv8.2-a+dotprod
ISA_FLAGS_neoni8mm := -march=armv8.2-a+dotprod+i8mm
EXTENSIONS := $(foreach isa,$(ISAS),$(EXTENSIONS_$(isa)))

find = $(sort $(shell find $(1) -name '$(2)'))
BYTE_SOURCES := $(wildcard engine/kernels/vector/bytes/*.c)
VECTOR_SOURCES := $(wildcard engine/kernels/vector/*.c) $(BYTE_SOURCES)
SOURCES := $(filter-out $(VECTOR_SOURCES) server/main.c,$(call find,api config engine server,*.c))
SCHEMAS := $(patsubst %.proto,$(BUILD)/generated/%.pb-c.c,$(call find,engine,*.proto))
VECTOR_OBJECTS := $(foreach isa,$(ISAS),$(VECTOR_SOURCES:%.c=$(BUILD)/objects/%.$(isa).o)) \
    $(foreach isa,$(EXTENSIONS),$(BYTE_SOURCES:%.c=$(BUILD)/objects/%.$(isa).o))
OBJECTS := $(SOURCES:%.c=$(BUILD)/objects/%.o) $(SCHEMAS:.c=.o) $(VECTOR_OBJECTS)

.PHONY: all run packages clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/beamd

run: packages
	@$(MAKE) all
	$(BUILD)/beamd serve $(MODEL)

packages:
	@config/install-packages $(NEEDS)

clean:
	rm -rf build

$(BUILD)/beamd: $(BUILD)/objects/server/main.o $(BUILD)/libbeamd.a
	@echo "link $@"
	@$(LINK) -o $@ $^ $(LIBS)

$(BUILD)/libbeamd.a: $(OBJECTS)
	@rm -f $@
	@$(AR) qcsTP $@ $^

$(BUILD)/objects/%.o: %.c | $(SCHEMAS)
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(COMPILE) -c -o $@ $<

$(filter %/playground.o,$(OBJECTS)): $(wildcard api/playground/*)
$(BUILD)/objects/api/routes.o: api/openapi.json

define VECTOR_RULE
$(BUILD)/objects/%.$(1).o: %.c
	@mkdir -p $$(@D)
	@echo "cc $$< ($(1))"
	@$$(COMPILE) -DISA=$(2) -DISA_$(2) -DBYTE_ISA=$(1) -DBYTE_ISA_$(1) \
	    $(ISA_FLAGS_$(2)) $(if $(filter-out $(2),$(1)),$(ISA_FLAGS_$(1))) -c -o $$@ $$<
endef
$(foreach isa,$(ISAS),$(foreach set,$(isa) $(EXTENSIONS_$(isa)), \
    $(eval $(call VECTOR_RULE,$(set),$(isa)))))

$(BUILD)/generated/%.pb-c.c: %.proto
	@mkdir -p $(BUILD)/generated
	@protoc-c --c_out=$(BUILD)/generated $<

$(BUILD)/generated/%.o: $(BUILD)/generated/%.c
	@$(COMPILE) -c -o $@ $<

include packaging/install.mk
include tests/checks.mk
-include $(call find,$(wildcard $(BUILD)/objects) /dev/null,*.d)
