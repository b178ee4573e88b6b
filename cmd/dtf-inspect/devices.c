// The devices verb: what a task on this machine would compute with.
#include "base/pool.h"
#include "cpu/simd.h"
#include "inspect.h"
#include "table.h"

static dtf_status gather_devices(const inspect_options *options, json_t **document) {
    (void)options;
    static const struct {
        const char *name;
        int bits;
    } vectors[] = {
        [DTF_SIMD_BASELINE] = {"baseline", 128},
        [DTF_SIMD_AVX2] = {"AVX2", 256},
        [DTF_SIMD_AVX512] = {"AVX-512", 512},
    };
    *document = json_pack("{s:[{s:s, s:s, s:i, s:s, s:i}], s:s}", "devices", "name", "/device:CPU:0", "type", "CPU",
                          "cores", dtf_core_count(), "vectors", vectors[dtf_simd].name, "vector_bits",
                          vectors[dtf_simd].bits, "no_gpu", "this build has no GPU back end");
    return DTF_OK;
}

static void print_devices(const inspect_options *options, json_t *document) {
    (void)options;
    table devices = table_new("DEVICE|>CORES|VECTORS|>BITS");
    json_t *device;
    EACH_AT (device, document, "devices") {
        table_member(&devices, device, "name");
        table_member(&devices, device, "cores");
        table_member(&devices, device, "vectors");
        table_member(&devices, device, "vector_bits");
    }
    table_finish(&devices, NULL);
    print_line("no GPUs: %s", dtf_json_string_at(document, "no_gpu"));
}

const inspect_verb devices_verb = {"devices", .gather = gather_devices, .print = print_devices,
                                   .summary = "this machine's devices", .example = "dtf-inspect devices"};
