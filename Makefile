BUILD ?= build
CFLAGS ?= -O2 -g
PACKAGES := jansson libcurl libmicrohttpd zlib
ALL_CFLAGS = -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -pthread -Ilib $(shell pkg-config --cflags $(PACKAGES)) $(CFLAGS) $(FOLDER_CFLAGS)
LIBS := $(shell pkg-config --libs $(PACKAGES)) -lm -ldl -pthread

LIB_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard lib/*/*.c))
CMD_COMMON := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard cmd/common/*.c))
PROGRAMS := $(patsubst cmd/%/main.c,$(BUILD)/bin/%,$(wildcard cmd/dtf-*/main.c))
UNIT_TESTS := $(patsubst test/unit/%.c,$(BUILD)/test/%,$(wildcard test/unit/*_test.c))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard test/support/*.c))

$(BUILD)/obj/lib/cpu/%.o: FOLDER_CFLAGS := -O3 -fno-math-errno -fno-trapping-math -fopenmp-simd
$(BUILD)/obj/test/%.o: FOLDER_CFLAGS := -Itest
$(BUILD)/obj/cmd/%.o: FOLDER_CFLAGS := -Icmd
# Without fused multiply-adds these give the same bits at any vector width, and wherever a variable is cut.
$(BUILD)/obj/lib/cpu/apply.o $(BUILD)/obj/lib/ops/initializer.o: ALL_CFLAGS += -O3 -ffp-contract=off -fno-trapping-math

all: $(BUILD)/libdtf.a $(PROGRAMS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	@$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/libdtf.a: $(LIB_OBJECTS)
	@rm -f $@ && $(AR) rcs $@ $^

.SECONDEXPANSION:
$(BUILD)/bin/%: $$(addprefix $(BUILD)/obj/,$$(addsuffix .o,$$(basename $$(wildcard cmd/$$*/*.c)))) $(CMD_COMMON) $(BUILD)/libdtf.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $^ $(LIBS) -o $@

$(BUILD)/test/%: $(BUILD)/obj/test/unit/%.o $(TEST_SUPPORT) $(BUILD)/libdtf.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $^ $(LIBS) -lcmocka -o $@

.SECONDARY:
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
