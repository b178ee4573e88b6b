// The tables of a registration, as a task reads and expands them. The input is {"stored": TABLE, "routine": ROUTINE}.
#include "accepted.h"
#include "digits.h"
#include "lower/expand.h"
#include "protocol/registration.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

enum { TASKS = 3, DEVICES = 3, CPUS = 2, MOST_SLICES = 256 };

static void read_stored(const json_t *json) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    DTF_AUTO_FREE dtf_stored_list list = {0};
    if (!accepted(dtf_stored_from_json(json, DEVICES, &arena, &list)))
        return;
    DTF_EACH (stored, &list)
        if (stored->device >= DEVICES || dtf_spec_bytes(&stored->spec) > dtf_spec_bytes(&stored->whole))
            abort();
}

static void read_routine(json_t *json) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    DTF_CLEANUP(dtf_routine_free) dtf_routine shared = {0};
    // Billions of slices are slow without being wrong.
    if (!accepted(dtf_routine_from_json(json, TASKS, &arena, &shared)) || shared.slicing.slices > MOST_SLICES)
        return;
    for (int task = 0; task < TASKS; task++) {
        DTF_CLEANUP(dtf_routine_free) dtf_routine own = {0};
        if (accepted(dtf_expand(&shared, (dtf_expansion_place){task, TASKS, CPUS}, &own)) &&
            own.notes.count != own.graph->nodes.count)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    json_auto_t *json = json_loadb((const char *)bytes, length, 0, NULL);
    if (!json)
        return 0;
    read_stored(json_object_get(json, "stored"));
    read_routine(json_object_get(json, "routine"));
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed) {
    return fuzz_mutate_digits(bytes, length, room, seed, 5);
}
