// The devices verb: what a task on this machine would compute with.
#include "base/pool.h"
#include "cpu/cpu.h"
#include "cpu/simd.h"
#include "device/gpus.h"
#include "inspect.h"
#include "table.h"

static dtf_status add_gpus(json_t *document) {
    const dtf_gpus *gpus = dtf_find_gpus(&dtf_cpu_backend);
    if (!gpus->count)
        json_object_set_new(document, "no_gpu", dtf_json_text(gpus->why_none));
    for (int index = 0; index < gpus->count; index++) {
        dtf_device_facts facts = {0};
        DTF_TRY_IN(gpus->backend->describe(index, &facts), "GPU %d", index);
        json_array_append_new(json_object_get(document, "devices"),
                              json_pack("{s:o, s:s, s:o, s:I}", "name", json_sprintf("/device:GPU:%d", index), "type",
                                        "GPU", "model", dtf_json_text(facts.name), "memory_bytes",
                                        (json_int_t)facts.memory_bytes));
    }
    return DTF_OK;
}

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
    *document = json_pack("{s:[{s:s, s:s, s:i, s:s, s:i}]}", "devices", "name", "/device:CPU:0", "type", "CPU", "cores",
                          dtf_core_count(), "vectors", vectors[dtf_simd].name, "vector_bits", vectors[dtf_simd].bits);
    return add_gpus(*document);
}

static void print_devices(const inspect_options *options, json_t *document) {
    (void)options;
    table cpus = table_new("DEVICE|>CORES|VECTORS|>BITS"), gpus = table_new("DEVICE|MODEL|>MEMORY");
    json_t *device;
    EACH_AT (device, document, "devices") {
        if (json_object_get(device, "model")) {
            table_member(&gpus, device, "name");
            table_member(&gpus, device, "model");
            table_bytes(&gpus, device, "memory_bytes");
        } else {
            table_member(&cpus, device, "name");
            table_member(&cpus, device, "cores");
            table_member(&cpus, device, "vectors");
            table_member(&cpus, device, "vector_bits");
        }
    }
    table_finish(&cpus, NULL);
    print_line("%s", "");
    DTF_AUTO_FREE char *none = dtf_format("no GPUs: %s", dtf_json_string_at(document, "no_gpu"));
    table_finish(&gpus, none);
}

const inspect_verb devices_verb = {"devices", .gather = gather_devices, .print = print_devices,
                                   .summary = "this machine's devices", .example = "dtf-inspect devices"};
