// What a client reads of a run's recordings: a list of pieces of tapes, or a trace file with its profile.
#include "data_input.h"
#include "digits.h"
#include "trace/trace.h"

static void read_pieces(const json_t *pieces) {
    DTF_CLEANUP(dtf_trace_free_at) dtf_trace *trace = dtf_trace_new();
    for (size_t i = 0; i < json_array_size(pieces); i++)
        dtf_status_free(dtf_trace_add(trace, json_array_get(pieces, i)));
    json_auto_t *profile = dtf_trace_profile(trace);
    json_decref(dtf_profile_verdict(profile));
    if (dtf_trace_write(trace, profile, "/dev/null"))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    json_auto_t *json = length && bytes[0] == '[' ? json_loadb((const char *)bytes, length, 0, NULL) : NULL;
    if (json) {
        read_pieces(json);
        return 0;
    }
    dtf_status_free(dtf_trace_read_profile(fuzz_file(bytes, length), &json));
    if (json)
        json_decref(dtf_profile_verdict(json));
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed) {
    return fuzz_mutate_digits(bytes, length, room, seed, 10);
}
