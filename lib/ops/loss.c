// Losses over classes, with ignored labels and a weight for each class. Both are applied to the rows' losses, so the
// logits are read once.
#include "base/json.h"
#include "ops/compose.h"
#include "ops/gather.h"
#include "ops/infer.h"

enum { SCORES, LABELS, WEIGHTS };

typedef struct {
    json_t *ignore;
    enum { MEAN, SUM, EACH } reduction;

    int64_t ignored_label;
} loss_params;

static dtf_status prepare_loss(void *untyped, dtf_arena *arena) {
    (void)arena;
    loss_params *params = untyped;
    if (params->ignore && !dtf_json_to_int(params->ignore, &params->ignored_label))
        return dtf_invalid("\"ignore\": expected an integer, found %s", dtf_json_describe(params->ignore).chars);
    return DTF_OK;
}

static dtf_status infer_loss(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, SCORES, SCORES, DTF_REALS));
    DTF_TRY_IN(dtf_infer_dtypes(call, LABELS, LABELS, DTF_INTEGERS), "the labels");
    DTF_TRY(dtf_infer_min_rank(call, SCORES, 1));
    dtf_shape rows = call->inputs[SCORES].shape;
    rows.rank--;
    if (!dtf_shape_compatible(&rows, &call->inputs[LABELS].shape))
        return dtf_invalid("%s needs labels of shape %s, found %s", dtf_infer_input_text(call, SCORES).chars,
                           dtf_shape_named_text(&rows, call->dim_names).chars,
                           dtf_infer_input_text(call, LABELS).chars);
    if (call->input_count <= WEIGHTS)
        return DTF_OK;
    return dtf_context(dtf_infer_spec(call, WEIGHTS, DTF_FLOAT32, &(dtf_shape){1, {rows.dims[rows.rank]}}),
                       "the weights of the classes");
}

// `ignored` may be "none".
static dtf_output zero_where(dtf_builder *b, dtf_output ignored, dtf_output x) {
    return ignored.node ? dtf_build(b, "Select", NULL, ignored, dtf_build_number(b, 0, dtf_spec_of(x).dtype), x) : x;
}

typedef dtf_output row_loss_fn(dtf_builder *b, dtf_output scores, dtf_output labels);

static void compose_loss(dtf_composition *c, row_loss_fn *row_loss) {
    dtf_builder *b = c->builder;
    const loss_params *params = c->params;
    dtf_output labels = c->inputs[LABELS], ignored = {0}, weights = {0};
    if (params->ignore) {
        json_t *attrs = json_pack("{s:I, s:s}", "value", (json_int_t)params->ignored_label, "dtype", "int64");
        labels = dtf_build_cast(b, labels, DTF_INT64);
        ignored = dtf_build_binary(b, "Equal", labels, dtf_build_from(b, "Const", attrs, NULL, 0));
        labels = zero_where(b, ignored, labels);
    }
    dtf_output losses = zero_where(b, ignored, row_loss(b, c->inputs[SCORES], labels));
    if (c->input_count > WEIGHTS) {
        dtf_output of_classes = dtf_build(b, "StopGradient", NULL, c->inputs[WEIGHTS]);
        weights = zero_where(b, ignored, dtf_build_binary(b, "EmbeddingLookup", of_classes, labels));
        losses = dtf_build_binary(b, "Mul", losses, weights);
    } else if (ignored.node && params->reduction == MEAN) {
        weights = zero_where(b, ignored, dtf_build_scalar(b, 1));
    }
    if (params->reduction == EACH)
        c->result = losses;
    else if (params->reduction == MEAN && weights.node)
        c->result = dtf_build_binary(b, "Div", dtf_build(b, "Sum", NULL, losses), dtf_build(b, "Sum", NULL, weights));
    else
        c->result = dtf_build(b, params->reduction == MEAN ? "Mean" : "Sum", NULL, losses);
}

static dtf_output of_logits(dtf_builder *b, dtf_output logits, dtf_output labels) {
    return dtf_build_binary(b, "SparseSoftmaxCrossEntropy", logits, labels);
}

// TakeAlong alone would count a negative label from the end.
static dtf_output of_logarithms(dtf_builder *b, dtf_output logarithms, dtf_output labels) {
    int last = dtf_spec_of(logarithms).shape.rank - 1;
    dtf_output classes = dtf_build_checked_indices(b, labels, dtf_size_of(b, logarithms, last));
    dtf_output picked =
        dtf_build(b, "TakeAlong", dtf_axis_attrs(last), logarithms, dtf_build_unsqueeze(b, classes, last));
    return dtf_build(b, "Neg", NULL, dtf_build_squeeze(b, picked, last));
}

static void cross_entropy(dtf_composition *c) {
    compose_loss(c, of_logits);
}

static void negative_log_likelihood(dtf_composition *c) {
    compose_loss(c, of_logarithms);
}

static const char *const reduction_names[] = {"mean", "sum", "none", NULL};

static const dtf_field fields[] = {
    {DTF_FIELD(loss_params, ignore, JSON)},
    {DTF_FIELD(loss_params, reduction, CHOICE), .choices = reduction_names},
    {0},
};

#define LOSS .fields = fields, .params_size = sizeof(loss_params), .prepare = prepare_loss, .infer = infer_loss

const dtf_op dtf_loss_ops[] = {
    {"CrossEntropy", "logits, labels, [weights]", "the mean loss of the rows of logits whose class is not ignored", 2,
     3, LOSS, .compose = cross_entropy},
    {"NegativeLogLikelihood", "log_probabilities, labels, [weights]", "CrossEntropy, after its LogSoftmax", 2, 3,
     DTF_MODELS_ONLY, LOSS, .compose = negative_log_likelihood},
    {0},
};
