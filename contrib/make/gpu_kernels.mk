# dtf's own GPU kernels as far as they are plain C, and their run on the host. None of this needs CUDA.

GPU_KERNEL_SOURCES := $(wildcard lib/cuda/kernels/*.c)
SOURCES += $(GPU_KERNEL_SOURCES)
# So that they are formatted.
HEADERS += $(wildcard lib/cuda/kernels/*.h lib/cuda/kernels/*.cu)

# The bodies move floats as integers, and are compiled as for the GPU without fused multiply-adds.
$(BUILD)/obj/test/gpu/grid.o: ALL_CFLAGS += -fno-strict-aliasing -ffp-contract=off

$(BUILD)/test/gpu_kernels_test: $(call objects,$(GPU_KERNEL_SOURCES) test/gpu/*.c)
$(BUILD)/test/gpu_kernels_test: private LIBS := $(BUILD)/libdtf.a $(LIBS)

$(BUILD)/fuzzers/gpu_record_fuzz: $(BUILD)/obj/lib/device/gpu_record.o
