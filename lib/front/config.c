// The section "config".
#include "front/sections.h"

#include <string.h>

#include "base/json.h"

enum { MAX_THREADS = 4096, MAX_DEVICES = 256, MAX_LIST_MEMORY = 1 << 20 };

typedef struct {
    dtf_job_config config;
    json_t *device_count, *gpu_options, *visible_device_list;
} written_config;

#define FIELD(member, field_kind) \
    .name = #member, .offset = offsetof(written_config, config.member), .kind = DTF_FIELD_##field_kind
#define GPU_FIELD(member, field_kind) \
    .name = #member, .offset = offsetof(written_config, config.gpu_options.member), .kind = DTF_FIELD_##field_kind

static const char *const strategy_names[] = {"auto", "round_robin", "greedy", NULL};

static const dtf_field config_fields[] = {
    {FIELD(ps_strategy, CHOICE), .choices = strategy_names},
    {FIELD(allow_soft_placement, BOOL)},
    {FIELD(log_device_placement, BOOL)},
    {FIELD(intra_op_parallelism_threads, INT), .max = MAX_THREADS},
    {FIELD(inter_op_parallelism_threads, INT), .max = MAX_THREADS},
    {FIELD(container, STRING)},
    {FIELD(opt_level, INT), .fallback = 1, .max = 1},
    {DTF_FIELD(written_config, device_count, JSON)},
    {DTF_FIELD(written_config, gpu_options, JSON)},
    {0},
};

static const dtf_field device_count_fields[] = {
    {"CPU", offsetof(dtf_job_config, cpu_count), DTF_FIELD_INT, .fallback = 1, .min = 1, .max = MAX_DEVICES},
    {"GPU", offsetof(dtf_job_config, gpu_count), DTF_FIELD_INT, .fallback = DTF_NOT_GIVEN, .max = MAX_DEVICES},
    {0},
};

static const dtf_field gpu_fields[] = {
    {GPU_FIELD(allow_growth, BOOL)},
    {GPU_FIELD(allow_tf32, BOOL)},
    {GPU_FIELD(per_process_gpu_memory_fraction, REAL), .max = 1},
    {DTF_FIELD(written_config, visible_device_list, JSON)},
    {0},
};

// TensorFlow's "0,2", or a list or a single number, as `--set` would make of it.
static dtf_status parse_visible_devices(json_t *written, dtf_ints *devices) {
    static const dtf_field fields[] = {{"visible_device_list", 0, DTF_FIELD_INTS, .max = MAX_DEVICES}, {0}};
    const char *text = json_string_value(written);
    if (!written || (text && !*text))
        return DTF_OK;
    DTF_AUTO_FREE char *bracketed = dtf_format("[%s]", text ? text : "?");
    json_auto_t *list = NULL;
    dtf_status_free(dtf_json_parse(bracketed, strlen(bracketed), MAX_LIST_MEMORY, &list));
    json_auto_t *object = json_pack("{s:O}", fields->name, list ? list : written);
    DTF_TRY(dtf_fields_parse(fields, object, devices));
    for (int i = 0; i < devices->count; i++)
        for (int j = 0; j < i; j++)
            if (devices->values[i] == devices->values[j])
                return dtf_invalid("\"%s\": GPU %d is listed twice", fields->name, (int)devices->values[i]);
    return DTF_OK;
}

dtf_status dtf_job_parse_config(dtf_job *job, json_t *section) {
    written_config written = {0};
    DTF_TRY(dtf_fields_parse(config_fields, section, &written));
    DTF_TRY_IN(dtf_fields_parse(device_count_fields, written.device_count, &written.config), "device_count");
    DTF_TRY_IN(dtf_fields_parse(gpu_fields, written.gpu_options, &written), "gpu_options");
    job->config = written.config;
    return dtf_context(parse_visible_devices(written.visible_device_list, &job->config.gpu_options.visible_device_list),
                       "gpu_options");
}

int dtf_job_gpu_count(const dtf_job_config *config, dtf_gpu_sharing sharing) {
    int count = dtf_gpu_share_count(sharing, &config->gpu_options.visible_device_list);
    return config->gpu_count == DTF_NOT_GIVEN ? count : (int)DTF_MIN(count, config->gpu_count);
}
