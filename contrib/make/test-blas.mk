# The stand-in for OpenBLAS that cpu_test loads. Once loaded, it answers to the real one's name.

$(BUILD)/obj/test/blas/%.o: FOLDER_CFLAGS := -fPIC -fno-sanitize=all

$(BUILD)/test/openblas.so: $(BUILD)/obj/test/blas/openblas.o
	mkdir -p $(@D) && $(CC) -shared -Wl,-soname,libopenblas.so.0 $^ -pthread -o $@

$(BUILD)/test/cpu_test: | $(BUILD)/test/openblas.so
