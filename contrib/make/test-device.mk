# The stand-in for a GPU that the tests load (test/device/test_device.h). It is never installed.

TEST_DEVICE := $(BUILD)/test/device.so
TEST_DEVICE_HELPERS := $(patsubst %,$(BUILD)/obj/test-device/%.o,base/status base/memory base/text base/pool ir/dim ir/tensor)
TEST_DEVICE_FLAGS := -fPIC -fvisibility=hidden -ffunction-sections -fno-sanitize=all

$(BUILD)/obj/test/device/%.o: ALL_CFLAGS += $(TEST_DEVICE_FLAGS)

$(BUILD)/obj/test-device/%.o: lib/%.c $(BUILD)/settings
	mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(TEST_DEVICE_FLAGS) -O1 -MMD -MP -c $< -o $@

$(TEST_DEVICE): $(call objects,test/device/*.c) $(TEST_DEVICE_HELPERS)
	mkdir -p $(@D) && $(CC) -shared -Wl,--gc-sections,-z,defs $^ -pthread -lm -o $@

test-programs test-slow: $(TEST_DEVICE)
$(BUILD)/test/test_device_test: | $(TEST_DEVICE)

-include $(TEST_DEVICE_HELPERS:.o=.d)
