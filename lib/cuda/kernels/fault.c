#include "cuda/fault.h"

#include <inttypes.h>
#include <string.h>

#include "ops/along.h"
#include "ops/labels.h"
#include "ops/recurrent.h"

static dtf_status bad_label(uint32_t bits) {
    float label;
    memcpy(&label, &bits, sizeof label);
    return dtf_fail(DTF_FAILED, DTF_BAD_LABEL_FORMAT, (double)label);
}

dtf_status dtf_gpu_fault_status(const dtf_gpu_fault *fault) {
    switch (fault->kind) {
    case DTF_GPU_NO_FAULT:
        return DTF_OK;
    case DTF_GPU_BAD_ID:
        return dtf_fail(DTF_FAILED, "id %" PRId64 " is out of range: the table has %" PRId64 " rows", fault->value,
                        fault->limit);
    case DTF_GPU_BAD_CLASS:
        return dtf_fail(DTF_FAILED,
                        "class %" PRId64 " is out of range: the logits have %" PRId64 " classes, numbered from 0",
                        fault->value, fault->limit);
    case DTF_GPU_BAD_POWER:
        return dtf_fail(DTF_FAILED, "an integer cannot be raised to the power %" PRId64, fault->value);
    case DTF_GPU_BAD_LABEL:
        return bad_label((uint32_t)fault->value);
    case DTF_GPU_BAD_INDEX:
        return dtf_fail(DTF_FAILED, DTF_BAD_INDEX_FORMAT, fault->value, fault->limit);
    case DTF_GPU_BAD_LENGTH:
        return dtf_fail(DTF_FAILED, DTF_BAD_LENGTH_FORMAT, fault->value, fault->limit - 1);
    default:
        return dtf_fail(DTF_FAILED, "the GPU's record of faults is damaged: found the kind %" PRId32, fault->kind);
    }
}
