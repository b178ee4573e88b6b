#include "ops/metric.h"

#include <math.h>

#include "ops/infer.h"

double dtf_auc_from_counts(const int64_t *counts, int64_t count) {
    double negatives = 0, positives = 0, ordered_pairs = 0;
    for (int64_t bin = 0, bins = count / 2; bin < bins; bin++) {
        ordered_pairs += (double)counts[bins + bin] * (negatives + (double)counts[bin] / 2);
        negatives += (double)counts[bin];
        positives += (double)counts[bins + bin];
    }
    return negatives > 0 && positives > 0 ? ordered_pairs / (negatives * positives) : NAN;
}

static dtf_status infer_auc(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_REALS));
    int64_t scores = dtf_shape_count(&call->inputs[0].shape), labels = dtf_shape_count(&call->inputs[1].shape);
    if (call->inputs[1].dtype == DTF_STRING || (scores != DTF_UNKNOWN && labels != DTF_UNKNOWN && scores != labels))
        return dtf_infer_unexpected(call, 1, "a number or bool for each of the scores, which are %s",
                                    dtf_shape_text(&call->inputs[0].shape).chars);
    call->outputs[1] =
        (dtf_spec){.dtype = DTF_INT64, .shape = {2, {2, ((const dtf_auc_params *)call->params)->thresholds}}};
    return DTF_OK;
}

static const dtf_field auc_fields[] = {
    {DTF_FIELD(dtf_auc_params, thresholds, INT), .fallback = 8192, .min = 1, .max = 1 << 24},
    {0},
};

const dtf_op dtf_metric_ops[] = {
    {
        .name = "AUC",
        .inputs = "scores, labels",
        .summary = "the area under the ROC curve, for scores from 0 to 1",
        .min_inputs = 2,
        .max_inputs = 2,
        .fields = auc_fields,
        .params_size = sizeof(dtf_auc_params),
        .count_outputs = dtf_two_outputs,
        .hidden_outputs = 1,
        .infer = infer_auc,
        .from_counts = dtf_auc_from_counts,
    },
    {0},
};
