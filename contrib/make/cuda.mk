# The CUDA plug-in, which is built unless contrib/cuda-lacks finds something missing or too old; NVCC= leaves it out.
#
# check-gpu  checks it on this host's GPUs, and times it beside PyTorch

NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
# Machine code for each runs on its whole generation. Later GPUs compile the last one's PTX when they first load it.
CUDA_ARCHITECTURES ?= 75 80 90
# For headers that are not in the toolkit's folder or the system's: "-isystem FOLDER".
CUDA_CPPFLAGS ?=

CUDA_ROOT := $(if $(NVCC),$(abspath $(dir $(realpath $(shell command -v $(NVCC))))..))
CUDA_SOURCE_FLAGS := $(addprefix -isystem ,$(filter-out /usr/include,$(CUDA_ROOT)/include)) $(CUDA_CPPFLAGS)
CUDA_LIBRARY_FOLDER := $(firstword $(wildcard $(CUDA_ROOT)/lib64 $(CUDA_ROOT)/lib))
CUDA_LACKS := $(if $(CUDA_ROOT),$(shell contrib/cuda-lacks $(NVCC) '$(strip $(CUDA_ARCHITECTURES))' $(CC) $(CUDA_SOURCE_FLAGS)))
HAVE_CUDA := $(if $(CUDA_ROOT),$(if $(CUDA_LACKS),,yes))

GPU_CHECK = test/cuda/check-gpu
GPU_CHECK_PROGRAMS = $(if $(HAVE_CUDA),$(BUILD)/test/cuda_test)
GPU_CHECK_FILES = $(GPU_CHECK) test/cuda/check_runs.py test/conformance $(wildcard contrib/bench/graphs/*.json) \
    contrib/bench/peers/torch_run.py contrib/bench/peers/common.py

.PHONY: check-gpu say-what-cuda-lacks

check-gpu:
	$(if $(HAVE_CUDA),pkg-config --exists $(PACKAGES) cmocka 2>/dev/null || contrib/packages install build run test)
	$(if $(HAVE_CUDA),$(MAKE) $(JOBS) all $(GPU_CHECK_PROGRAMS))
	$(GPU_CHECK) $(BUILD)

say-what-cuda-lacks:
	printf '%s\n' $(call quote,dtf is built without GPUs: $(CUDA_LACKS)) >&2

CUDA_SOURCES := $(wildcard lib/cuda/*.c)
CUDA_DOUBLE_SOURCES := $(wildcard test/cuda/double/*.c)
HEADERS += $(wildcard test/cuda/double/*.h)

# The mapping to the libraries' arguments needs no CUDA.
$(BUILD)/test/cuda_mapping_test: $(BUILD)/obj/lib/cuda/mapping.o
$(BUILD)/test/cuda_mapping_test: private LIBS := $(BUILD)/libdtf.a $(LIBS)

ifeq ($(HAVE_CUDA),)
SOURCES += lib/cuda/mapping.c
all: $(if $(CUDA_ROOT),say-what-cuda-lacks)
else
SOURCES += $(CUDA_SOURCES) $(CUDA_DOUBLE_SOURCES) $(wildcard test/cuda/real/*.c)

CUDA_SOURCE_FLAGS += -DDTF_CUDA_OLDEST_ARCHITECTURE=$(shell printf '%s\n' $(CUDA_ARCHITECTURES) | tr -d a-z | sort -n | head -n 1)
PLUGIN_CFLAGS := -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections
$(BUILD)/obj/lib/cuda/%.o: FOLDER_CFLAGS := $(PLUGIN_CFLAGS) $(CUDA_SOURCE_FLAGS)
$(BUILD)/obj/test/cuda/%.o: FOLDER_CFLAGS := $(PLUGIN_CFLAGS) $(CUDA_SOURCE_FLAGS) -Itest
$(BUILD)/obj/test/gpu/grid.o: ALL_CFLAGS += -fPIC -fvisibility=hidden
$(BUILD)/tidy/lib/cuda/%.ok $(BUILD)/tidy/test/cuda/%.ok: private SOURCE_FLAGS += $(CUDA_SOURCE_FLAGS)

CUDA_OBJECTS = $(call objects,$(CUDA_SOURCES) lib/cuda/kernels/*.c)
CUDA_DOUBLE_OBJECTS = $(call objects,$(CUDA_DOUBLE_SOURCES) test/gpu/grid.c)
CUDA_DOUBLE_FLAGS := -Wl,--wrap=dlopen,--wrap=dlsym,--wrap=dtf_now

# The plug-in has its own copy of the helpers that it calls.
CUDA_HELPERS := $(addprefix $(BUILD)/cuda/lib/,$(addsuffix .o,base/status base/memory base/text base/clock base/thread \
    ir/dim ir/tensor ops/window ops/optimizer ops/reduce ops/array ops/infer ops/size_expression))
$(BUILD)/cuda/lib/%.o: lib/%.c $(BUILD)/settings
	mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(PLUGIN_CFLAGS) -MMD -MP -c $< -o $@

# Without exceptions and guards the host's side needs no C++ library.
NVCC_FLAGS := -std=c++17 -O3 -Ilib $(shell pkg-config --cflags jansson 2>/dev/null) --fmad=false --threads 0 \
    $(foreach sm,$(CUDA_ARCHITECTURES),-gencode arch=compute_$(sm),code=sm_$(sm)) \
    -gencode arch=compute_$(lastword $(CUDA_ARCHITECTURES)),code=compute_$(lastword $(CUDA_ARCHITECTURES)) \
    -Xcompiler -fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics
$(BUILD)/cuda/settings: always
	$(call record,$(NVCC) $(NVCC_FLAGS) $(CUDA_SOURCE_FLAGS) $(PLUGIN_CFLAGS))
$(CUDA_OBJECTS) $(CUDA_DOUBLE_OBJECTS): $(BUILD)/cuda/settings
$(BUILD)/cuda/kernels.o: lib/cuda/kernels/kernels.cu $(BUILD)/cuda/settings
	$(NVCC) $(NVCC_FLAGS) $(if $(WERROR),-Werror all-warnings) -MMD -MP -c $< -o $@

-include $(CUDA_HELPERS:.o=.d) $(BUILD)/cuda/kernels.d

link_plugin = mkdir -p $(@D) && $(CC) -shared $(LDFLAGS) $^ -Wl,--gc-sections,--no-undefined,--exclude-libs,ALL \
    $(shell pkg-config --libs jansson) -o $@

# The runtime is linked in, so the plug-in loads wherever there is a driver. The other libraries are opened when needed.
$(BUILD)/lib/dtf/cuda.so: $(CUDA_OBJECTS) $(BUILD)/cuda/kernels.o $(CUDA_HELPERS)
	$(link_plugin) -L$(CUDA_LIBRARY_FOLDER) -lcudart_static -lm -ldl -lrt -pthread \
	    -Wl,--enable-new-dtags,-rpath,/usr/local/cuda/lib64

# The same code over a stand-in for CUDA.
$(BUILD)/test/cuda_emulated.so: $(CUDA_OBJECTS) $(CUDA_DOUBLE_OBJECTS) $(CUDA_HELPERS)
	$(link_plugin) $(CUDA_DOUBLE_FLAGS) -lm -ldl -pthread

$(BUILD)/test/cuda_test: $(call objects,test/cuda/*.c test/cuda/real/*.c test/gpu/big_case*.c test/support/*.c) \
    $(CUDA_OBJECTS) $(CUDA_DOUBLE_OBJECTS) $(BUILD)/libdtf.a
	$(link) $(CUDA_DOUBLE_FLAGS) -lcmocka

UNIT_TESTS += $(BUILD)/test/cuda_test

# A sanitized program has the plug-in's code in cuda_test, and loads no plug-in.
ifeq ($(findstring -fsanitize,$(CFLAGS)),)
PLUGINS += $(BUILD)/lib/dtf/cuda.so
all: $(BUILD)/lib/dtf/cuda.so
test-programs: $(BUILD)/test/cuda_emulated.so
test-slow: $(BUILD)/test/cuda_emulated.so $(BUILD)/test/cuda_test
endif
endif
