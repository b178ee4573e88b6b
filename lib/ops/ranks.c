#include "ops/ranks.h"

#include "ops/collective.h"
#include "ops/cut.h"
#include "ops/infer.h"

// A negative `rows` is unknown.
static dtf_spec summary_of(const dtf_inference *call, int64_t rows) {
    int64_t limit = ((const dtf_ranks_params *)call->params)->limit;
    return (dtf_spec){.dtype = DTF_INT64,
                      .shape = {2, {rows < 0 ? DTF_UNKNOWN : DTF_MIN(rows, limit), DTF_RANK_COLUMNS}}};
}

static dtf_status infer_rank(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_REALS));
    int64_t scores = dtf_shape_count(&call->inputs[0].shape), labels = dtf_shape_count(&call->inputs[1].shape);
    if (call->inputs[1].dtype == DTF_STRING || (scores >= 0 && labels >= 0 && scores != labels))
        return dtf_infer_unexpected(call, 1, "a number or bool for each of the scores, which are %s",
                                    dtf_shape_text(&call->inputs[0].shape).chars);
    call->outputs[0] = summary_of(call, scores);
    return DTF_OK;
}

static dtf_status check_summaries(const dtf_inference *call) {
    for (int i = 0; i < call->input_count; i++) {
        const dtf_spec *spec = &call->inputs[i];
        if (spec->dtype != DTF_INT64 || spec->shape.rank != 2 || spec->shape.dims[1] != DTF_RANK_COLUMNS)
            return dtf_infer_unexpected(call, i, "int64 [rows, %d]", DTF_RANK_COLUMNS);
    }
    return DTF_OK;
}

static dtf_status infer_merge(const dtf_inference *call) {
    DTF_TRY(check_summaries(call));
    int64_t a = call->inputs[0].shape.dims[0], b = call->inputs[1].shape.dims[0];
    call->outputs[0] = summary_of(call, a < 0 || b < 0 ? DTF_UNKNOWN : a + b);
    return DTF_OK;
}

static bool cut_rank(const dtf_inference *call, dtf_cut *cut) {
    cut->inputs[cut->input] = cut->axis;
    cut->inputs[!cut->input] = dtf_cut_reshaped(cut, &call->inputs[cut->input].shape, &call->inputs[!cut->input].shape,
                                                &cut->input_runs[!cut->input]);
    return cut->inputs[!cut->input] >= 0;
}

// No summary is planned to be longer than the whole batch's.
static void split_rank(dtf_splitting *s) {
    const dtf_spec *summary = s->whole->outputs;
    json_t *attrs = json_pack("{s:I}", "limit", (json_int_t)summary->shape.dims[0]);
    dtf_output own = dtf_build_from(s->builder, "RankScores", json_incref(attrs), s->inputs, 2);
    s->outputs[0] = dtf_build_combined(s->builder, "MergeRanks", attrs, summary, own);
}

static const dtf_field limit_fields[] = {
    {DTF_FIELD(dtf_ranks_params, limit, INT), .required = true, .min = 1, .max = 1 << 26},
    {0},
};

#define SUMMARIZES \
    .min_inputs = 2, .max_inputs = 2, .flags = DTF_OP_INTERNAL | DTF_OP_HOST | DTF_OP_SHRINKS, .fields = limit_fields, \
    .params_size = sizeof(dtf_ranks_params)

const dtf_op dtf_ranks_ops[] = {
    {
        .name = "RankScores",
        .inputs = "scores, labels",
        .summary = "the scores in order, with how many of each class have them",
        SUMMARIZES,
        .infer = infer_rank,
        .cut = cut_rank,
        .bound = dtf_bound_binary_labels,
        .split = split_rank,
    },
    {
        .name = "MergeRanks",
        .inputs = "a, b",
        .summary = "the ranked scores of two parts together",
        SUMMARIZES,
        .infer = infer_merge,
    },
    {
        .name = "AreaUnderCurve",
        .inputs = "summary",
        .summary = "the area under the ROC curve of ranked scores",
        .min_inputs = 1,
        .max_inputs = 1,
        .flags = DTF_OP_INTERNAL | DTF_OP_HOST,
        .infer = check_summaries,
    },
    {0},
};
