#include "ops/metric.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "cpu/copy.h"
#include "cpu/cpu.h"

static bool is_positive(const dtf_tensor *labels, int64_t index) {
    return labels->spec.dtype == DTF_FLOAT32 ? ((const float *)labels->data)[index] != 0
                                             : dtf_cpu_integer_at(labels, index) != 0;
}

static dtf_status auc(dtf_call *call) {
    const float *scores = call->inputs[0].data;
    int64_t bins = ((const dtf_auc_params *)call->params)->thresholds;
    int64_t *counts = memset(call->outputs[1].data, 0, 2 * (size_t)bins * sizeof *counts);
    for (int64_t i = 0, count = dtf_shape_count(&call->inputs[0].spec.shape); i < count; i++) {
        if (!isfinite(scores[i]))
            return dtf_fail(DTF_FAILED, "a score is not finite: %g", scores[i]);
        if (scores[i] < -DTF_AUC_SLACK || scores[i] > 1 + DTF_AUC_SLACK)
            return dtf_fail(DTF_FAILED, "expected scores from 0 to 1, found %g; pass logits through Sigmoid",
                            scores[i]);
        int64_t bin = (int64_t)(DTF_MAX(scores[i], 0) * (double)bins);
        counts[(is_positive(&call->inputs[1], i) ? bins : 0) + DTF_MIN(bin, bins - 1)]++;
    }
    *(float *)call->outputs[0].data = (float)dtf_auc_from_counts(counts, 2 * bins);
    return DTF_OK;
}

const dtf_kernel dtf_cpu_metric_kernels[] = {
    {.op = "AUC", .run = auc},
    {0},
};
