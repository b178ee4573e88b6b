// The devices verb: what a task on this machine would compute with.
#include <signal.h>
#include <sys/prctl.h>

#include "base/number.h"
#include "base/pool.h"
#include "cpu/cpu.h"
#include "cpu/simd.h"
#include "device/gpu_checker.h"
#include "device/gpus.h"
#include "gpu_check/check.h"
#include "inspect.h"
#include "table.h"

static void add_gpus(json_t *document) {
    const dtf_gpus *gpus = dtf_find_gpus(&dtf_cpu_backend);
    if (!gpus->count)
        json_object_set_new(document, "no_gpu", dtf_json_text(gpus->seen ? "all are passed over" : gpus->why_none));
    for (int index = 0; index < gpus->count; index++) {
        const dtf_device_facts *facts = &gpus->facts[gpus->usable[index]];
        json_array_append_new(json_object_get(document, "devices"),
                              json_pack("{s:o, s:s, s:o, s:I}", "name", json_sprintf("/device:GPU:%d", index), "type",
                                        "GPU", "model", dtf_json_text(facts->name), "memory_bytes",
                                        (json_int_t)facts->memory_bytes));
    }
    json_t *passed_over = json_array();
    for (int number = 0; number < gpus->seen; number++)
        if (gpus->reasons[number])
            json_array_append_new(passed_over, json_pack("{s:i, s:o, s:o}", "number", number, "model",
                                                         dtf_json_text(gpus->facts[number].name), "reason",
                                                         dtf_json_text(gpus->reasons[number]->message)));
    json_object_set_new(document, "passed_over", passed_over);
}

// This is the process that device/gpu_checker.h starts.
static dtf_status check_one_gpu(const char *number, json_t **document) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dtf_cpu_prepare_environment();
    dtf_flush_denormals();
    const dtf_backend *backend = NULL;
    int count = 0, index;
    DTF_TRY(dtf_load_unchecked_gpus(&dtf_cpu_backend, &backend, &count));
    if (!dtf_parse_digits(number, count - 1, &index))
        return dtf_invalid(DTF_CHECK_GPU_VARIABLE " is \"%s\", expected a number from 0 to %d", number, count - 1);
    bool wrong;
    dtf_status status = dtf_check_gpu(backend, index, &wrong);
    dtf_gpu_outcome outcome = !status ? DTF_GPU_PASSED : wrong ? DTF_GPU_WRONG : DTF_GPU_UNFINISHED;
    dtf_gpu_finding finding = dtf_gpu_finding_of(outcome, "%s", status ? status->message : "");
    dtf_status_free(status);
    *document = dtf_gpu_finding_to_json(&finding, number);
    return DTF_OK;
}

static dtf_status gather_devices(const inspect_options *options, json_t **document) {
    const char *checked = getenv(DTF_CHECK_GPU_VARIABLE);
    if (checked && options->json)
        return check_one_gpu(checked, document);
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
    add_gpus(*document);
    return DTF_OK;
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
    EACH_AT (device, document, "passed_over")
        print_line("passed over: GPU %d (%s): %s", (int)dtf_json_int_at(device, "number"),
                   dtf_json_string_at(device, "model"), dtf_json_string_at(device, "reason"));
}

const inspect_verb devices_verb = {"devices", .gather = gather_devices, .print = print_devices,
                                   .summary = "this machine's devices", .example = "dtf-inspect devices"};
