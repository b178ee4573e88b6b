# What test/system/steady.bats preloads into the programs.

$(BUILD)/obj/test/preload/%.o: FOLDER_CFLAGS := -fPIC -fno-sanitize=all

$(BUILD)/test/counter.so: $(BUILD)/obj/test/preload/counter.o
	mkdir -p $(@D) && $(CC) -shared $^ -o $@

test-programs: $(BUILD)/test/counter.so
