#include "ops/collective.h"

#include "ops/infer.h"

dtf_output dtf_build_combined(dtf_builder *builder, const char *by, json_t *with, const dtf_spec *spec, dtf_output x) {
    json_t *attrs =
        json_pack("{s:s, s:o*, s:o*}", "by", by, "with", with, "spec", spec ? dtf_spec_to_json(spec) : NULL);
    return dtf_build(builder, "CombineSlices", attrs, x);
}

static dtf_status infer_result(const dtf_inference *call) {
    const dtf_spec_attr *spec = call->params;
    call->outputs[0] = spec->json ? spec->parsed : call->inputs[0];
    return DTF_OK;
}

static dtf_status infer_merged_rows(const dtf_inference *call) {
    const dtf_collective_params *params = call->params;
    if (call->input_count % 2 || !params->spec.parsed.shape.rank)
        return dtf_invalid("expected pairs of ids and rows, and the rows' spec");
    call->outputs[0] = (dtf_spec){.dtype = DTF_INT64, .shape = {1, {params->spec.parsed.shape.dims[0]}}};
    call->outputs[1] = params->spec.parsed;
    return DTF_OK;
}

static dtf_status infer_planned(const dtf_inference *call) {
    const dtf_part_params *params = call->params;
    call->outputs[0] = params->spec.parsed;
    if (params->rows && params->axis >= call->outputs[0].shape.rank)
        return dtf_invalid("%s has no axis for the examples", dtf_spec_text(call->outputs).chars);
    return DTF_OK;
}

static dtf_status infer_part(const dtf_inference *call) {
    const dtf_part_params *params = call->params;
    const dtf_spec *spec = &params->spec.parsed;
    if (params->axis || dtf_spec_row_bytes(call->inputs) != dtf_spec_row_bytes(spec))
        return dtf_infer_unexpected(call, 0, "rows like those of %s", dtf_spec_text(spec).chars);
    return infer_planned(call);
}

static dtf_status infer_blank(const dtf_inference *call) {
    const dtf_shape *shape = &((const dtf_part_params *)call->params)->spec.parsed.shape;
    if (call->input_count && call->inputs[0].shape.rank != shape->rank + 1)
        return dtf_infer_unexpected(call, 0, "an outline of %s", dtf_shape_text(shape).chars);
    return infer_planned(call);
}

#define ATTR(member, kind) DTF_FIELD(dtf_collective_params, member, kind)

static const dtf_field collective_fields[] = {
    {DTF_SPEC_FIELD},
    {ATTR(by, STRING)},
    {ATTR(with, JSON)},
    {ATTR(offset, INT), .max = DTF_MAX_TENSOR_BYTES},
    {ATTR(rows, INT), .max = DTF_MAX_TENSOR_BYTES},
    {ATTR(own, BOOL)},
    {ATTR(spliced, BOOL)},
    {ATTR(narrow, BOOL)},
    {ATTR(shrinks, BOOL)},
    {0},
};

static const dtf_field part_fields[] = {
    {DTF_SPEC_FIELD, .required = true},
    {DTF_FIELD(dtf_part_params, axis, INT), .max = DTF_MAX_RANK - 1},
    {DTF_FIELD(dtf_part_params, rows, INT), .max = DTF_MAX_TENSOR_BYTES},
    {0},
};

#define RUNTIME (DTF_OP_INTERNAL | DTF_OP_RUNTIME)
#define COLLECTIVE \
    DTF_ANY_COUNT, RUNTIME | DTF_OP_COLLECTIVE, \
        .fields = collective_fields, .params_size = sizeof(dtf_collective_params), .prepare = dtf_prepare_spec
#define PART .fields = part_fields, .params_size = sizeof(dtf_part_params), .prepare = dtf_prepare_spec

const dtf_op dtf_collective_ops[] = {
    {"CombineSlices", "x...", "The slices' values, joined by an op", 1, COLLECTIVE, .infer = infer_result},
    {"GatherSlices", "x...", "The slices' values, end to end", 1, COLLECTIVE, .infer = infer_result},
    {"MergeSliceRows", "ids, rows, ...", "The sum of the slices' sparse gradients", 2, COLLECTIVE,
     .count_outputs = dtf_two_outputs, .infer = infer_merged_rows},
    {"Share", "x", "A slice's equal share of a whole value", 1, 1, RUNTIME, .infer = dtf_infer_same_reals},
    {"Part", "x", "A slice's rows of a whole value, without a copy", 1, 1, RUNTIME, PART, .infer = infer_part},
    {"Blank", "outline", "A shape without data", 0, 1, RUNTIME, PART, .infer = infer_blank},
    {"SliceWeight", "", "The slice's share of the batch's examples", 0, 0, RUNTIME | DTF_OP_HOST, .infer = NULL},
    {"RowGradient", "ids, [mask, weights], dy", "The gradient of some rows of a table", 2, 4, RUNTIME,
     .count_outputs = dtf_no_outputs},
    {0},
};
