# all        the programs, in build/bin; installs nothing
# demo       trains an MLP on a real ps task and two workers
# test       the unit and system tests; test-asan and test-tsan run them under sanitizers
# fuzz       each fuzz target for FUZZ_SECONDS
# lint       warnings, formatting, static analysis and the layering of modules
# format, clean
# install, uninstall, dist, deb, bundle, test-slow and check-gpu are in contrib/make
#
# demo, test, fuzz and lint first install the packages that they lack (contrib/packages.txt).

BUILD ?= build
CFLAGS ?= -O2 -g
FUZZ_SECONDS ?= 10
ONNX_PROTO ?= /usr/include/onnx/onnx.proto
FAST_FLOAT_HEADER ?= /usr/include/fast_float/fast_float.h
FASHION_MNIST ?= /usr/share/datasets/fashion-mnist

PACKAGES := jansson libcurl libmicrohttpd zlib libxxhash gnutls libprotobuf-c \
    snappy libzstd liblz4 libjpeg spng libutf8proc libisal
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -Ilib -isystem $(BUILD)/generated $(shell pkg-config --cflags $(PACKAGES) 2>/dev/null) $(CPPFLAGS)
ALL_CFLAGS = $(SOURCE_FLAGS) -Wall -Wextra -Wshadow $(WERROR) -pthread $(CFLAGS) $(FOLDER_CFLAGS)
LIBS := $(shell pkg-config --libs $(PACKAGES) 2>/dev/null) -lm -ldl -pthread

$(BUILD)/obj/lib/cpu/%.o: FOLDER_CFLAGS := -O3 -fno-math-errno -fno-trapping-math -fopenmp-simd
$(BUILD)/obj/lib/formats/%.o $(BUILD)/obj/lib/data/%.o $(BUILD)/obj/lib/checkpoint/%.o: FOLDER_CFLAGS := -O3
$(BUILD)/obj/lib/mpi/%.o: FOLDER_CFLAGS = -fPIC -fno-sanitize=all $(MPI_FLAGS)
$(BUILD)/obj/test/%.o: FOLDER_CFLAGS := -Itest -Icmd
$(BUILD)/obj/cmd/%.o: FOLDER_CFLAGS := -Icmd
# Without fused multiply-adds these give the same bits at any vector width, and wherever a variable is cut.
$(BUILD)/obj/lib/cpu/apply.o $(BUILD)/obj/lib/ops/initializer.o: ALL_CFLAGS += -O3 -ffp-contract=off

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
# A plug-in is built where its library's headers are.
HAVE_MPI := $(shell pkg-config --exists ompi-c 2>/dev/null && echo yes)
PLUGINS := $(if $(HAVE_MPI),$(BUILD)/lib/dtf/mpi.so)
MPI_FLAGS = $(if $(HAVE_MPI),$(patsubst -I%,-isystem %,$(shell pkg-config --cflags ompi-c)))
LIB_SOURCES := $(filter-out lib/mpi/% lib/cuda/%,$(wildcard lib/*/*.c lib/*/*/*.c))
SOURCES := $(LIB_SOURCES) $(wildcard $(if $(HAVE_MPI),lib/mpi/*.c) cmd/*/*.c test/*/*.c)
HEADERS := $(wildcard lib/*/*.h lib/cpu/*/*.h lib/formats/*/*.h lib/import/*/*.h lib/export/*/*.h cmd/*/*.h test/*/*.h)
PROGRAMS := $(patsubst cmd/%/main.c,$(BUILD)/bin/%,$(wildcard cmd/dtf-*/main.c))
UNIT_TESTS := $(patsubst test/unit/%.c,$(BUILD)/test/%,$(wildcard test/unit/*_test.c))
FUZZERS := $(patsubst test/fuzz/%.c,$(BUILD)/fuzzers/%,$(wildcard test/fuzz/*_fuzz.c))

MAKEFLAGS += --no-builtin-rules --no-print-directory
# V=1 shows each command.
$(V).SILENT:
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
.PHONY: all demo test test-asan test-tsan fuzz lint format clean
.PHONY: always can-build test-programs run-tests run-fuzzers tidy

all: $(BUILD)/libdtf.a $(PROGRAMS) $(PLUGINS)

can-build:
	command -v $(firstword $(CC)) >/dev/null && pkg-config --exists $(PACKAGES) 2>/dev/null && \
	    command -v protoc-c >/dev/null && test -f $(ONNX_PROTO) && test -f $(FAST_FLOAT_HEADER) || \
	    { contrib/packages explain build; exit 1; }

# These two change only when their text does, so that new flags rebuild, and a deleted source relinks.
quote = '$(subst ','\'',$(1))'
record = mkdir -p $(@D) && { [ "$$(cat $@ 2>/dev/null)" = $(call quote,$(strip $(1))) ] || echo $(call quote,$(strip $(1))) >$@; }
SETTINGS := $(CC) $(ALL_CFLAGS) $(LDFLAGS) $(LIBS) $(shell grep '^$$(BUILD)/obj/.*CFLAGS' Makefile | cksum)
$(BUILD)/settings: always | can-build
	$(call record,$(SETTINGS))
$(BUILD)/sources: always
	$(call record,$(filter lib/% cmd/% test/support/%,$(SOURCES)))

vpath %.proto lib/board lib/formats/tensorflow
PROTOS := onnx $(basename $(notdir $(wildcard lib/board/*.proto lib/formats/tensorflow/*.proto)))
GENERATED_HEADERS := $(PROTOS:%=$(BUILD)/generated/%.pb-c.h)

# They are system headers to the compiler, which then leaves them out of the .d files.
$(BUILD)/obj/%.o: %.c $(BUILD)/settings $(GENERATED_HEADERS)
	mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: %.proto | can-build
	mkdir -p $(@D) && protoc-c -I$(<D) --c_out=$(@D) $<

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: | can-build
	mkdir -p $(@D) && protoc-c -I$(dir $(ONNX_PROTO)) --c_out=$(@D) $(ONNX_PROTO)

GENERATED := $(GENERATED_HEADERS:.h=.o)
$(GENERATED): %.o: %.c $(BUILD)/settings $(GENERATED_HEADERS)
	$(CC) $(ALL_CFLAGS) -c $< -o $@

# The one C++ file. These flags keep the C++ runtime out.
FAST_FLOAT := $(BUILD)/obj/lib/formats/fast_float.o
$(FAST_FLOAT): lib/formats/fast_float.cpp lib/formats/fast_float.h $(BUILD)/settings
	mkdir -p $(@D)
	$(CC) $(filter-out -std=%,$(ALL_CFLAGS)) -idirafter $(dir $(FAST_FLOAT_HEADER)).. -std=c++17 -fno-exceptions -fno-rtti \
	    -fno-sanitize=all -U_GLIBCXX_ASSERTIONS -c $< -o $@

$(BUILD)/libdtf.a: $(call objects,$(LIB_SOURCES)) $(GENERATED) $(FAST_FLOAT)
$(BUILD)/libcommon.a: $(call objects,cmd/common/*.c)
$(BUILD)/libdtf.a $(BUILD)/libcommon.a: $(BUILD)/sources
	rm -f $@ && $(AR) rcs $@ $(filter %.o,$^)

link = mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(PROGRAMS): $(BUILD)/bin/%: $$(call objects,cmd/$$*/*.c) $(BUILD)/libcommon.a $(BUILD)/libdtf.a
	$(link)

$(BUILD)/lib/dtf/mpi.so: $(call objects,lib/mpi/*.c)
	mkdir -p $(@D) && $(CC) -shared $^ $(shell pkg-config --libs ompi-c) -o $@

$(UNIT_TESTS): $(BUILD)/test/%: $(BUILD)/obj/test/unit/%.o $(call objects,test/support/*.c) $(BUILD)/libcommon.a $(BUILD)/libdtf.a
	$(link) -lcmocka

# Only the modules that read files and frames are instrumented: the kernels would double the build.
# Fusion asks them what they can do, so it is left out too.
FUZZED_MODULES := base ir trace keyed cluster formats net ops data checkpoint front import transform lower protocol
FUZZED := $(filter-out lib/transform/fuse.c lib/transform/fuse_pools.c,$(wildcard $(FUZZED_MODULES:%=lib/%/*.c) lib/formats/*/*.c lib/import/*/*.c)) lib/launch/host_list.c
$(FUZZERS): $(BUILD)/fuzzers/%: $(BUILD)/obj/test/fuzz/%.o $(call objects,$(FUZZED)) $(GENERATED) $(FAST_FLOAT)
	$(link) -fsanitize=fuzzer

include $(wildcard contrib/make/*.mk)

-include $(SOURCES:%.c=$(BUILD)/obj/%.d)

# The targets below start a new make once packages are installed, since this one has already asked pkg-config.
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell getconf _NPROCESSORS_ONLN))

demo:
	contrib/packages install build run demo
	$(MAKE) $(JOBS) all
	$(BUILD)/bin/dtf-run examples/mlp/graph.json --ps 1 --workers 2 --data-dir $(FASHION_MNIST)

test-programs: all $(UNIT_TESTS)

run-tests: test-programs
	test/run $(BUILD) $(UNIT_TESTS)

test:
	contrib/packages install build run test
	$(MAKE) $(JOBS) run-tests

# With gcc's shared runtimes, UBSan ignores log_path, and a child process's report could go unseen.
STATIC_SANITIZERS = $(if $(findstring clang,$(shell $(CC) --version 2>/dev/null)),,-static-libasan -static-libubsan)
SANITIZED := -O1 -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all

test-asan:
	DTF_SANITIZER=address $(MAKE) test BUILD=$(BUILD)/asan WERROR= \
	    CFLAGS='$(SANITIZED) -fsanitize=address,undefined' LDFLAGS='$(STATIC_SANITIZERS)'

THREADED_TESTS := access attach conv cpu dataset executor images link local_cluster loop master_run net_stream parquet ranks server tfrecord tls token

test-tsan:
	DTF_SANITIZER=thread $(MAKE) test BUILD=$(BUILD)/tsan WERROR= CFLAGS='$(SANITIZED) -fsanitize=thread' \
	    UNIT_TESTS='$(THREADED_TESTS:%=$(BUILD)/tsan/test/%_test)'

run-fuzzers: $(FUZZERS)
	test/fuzz/run $(FUZZ_SECONDS) $(FUZZERS)

fuzz:
	contrib/packages install build run fuzz
	$(MAKE) $(JOBS) run-fuzzers BUILD=$(BUILD)/fuzz CC=clang WERROR= \
	    CFLAGS='$(SANITIZED) -fsanitize=fuzzer-no-link,address,undefined'

# An object is as new as any header that it includes, so only files that a change touches are analysed again.
$(BUILD)/tidy/%.ok: $(BUILD)/obj/%.o .clang-tidy $(wildcard test/.clang-tidy)
	mkdir -p $(@D)
	clang-tidy --quiet $*.c -- $(SOURCE_FLAGS) $(MPI_FLAGS) -Icmd -Itest >$@.log 2>&1 || { cat $@.log; exit 1; }
	touch $@

tidy: $(SOURCES:%.c=$(BUILD)/tidy/%.ok)

# With WERROR=-Werror the usual build folder serves, and nothing is compiled twice.
lint:
	contrib/packages install build test lint
	status=0; \
	    $(MAKE) $(JOBS) --keep-going tidy BUILD=$(BUILD)$(if $(WERROR),,/lint) WERROR=-Werror || status=1; \
	    contrib/lint check $(BUILD) $(SOURCES) $(HEADERS) lib/*/*.cpp || status=1; \
	    exit $$status

format:
	contrib/lint format $(BUILD) $(SOURCES) $(HEADERS) lib/*/*.cpp

clean:
	rm -rf $(BUILD)
