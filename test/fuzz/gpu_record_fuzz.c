#include <string.h>

#include "base/memory.h"
#include "device/gpu_record.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

// What is taken must be read alike once it has been written again.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    dtf_gpu_finding finding, again;
    if (!dtf_gpu_finding_parse((const char *)bytes, length, "key", &finding))
        return 0;
    json_auto_t *json = dtf_gpu_finding_to_json(&finding, "key");
    DTF_AUTO_FREE char *text = json_dumps(json, 0);
    if (!text || !dtf_gpu_finding_parse(text, strlen(text), "key", &again) || again.outcome != finding.outcome)
        abort();
    return 0;
}
