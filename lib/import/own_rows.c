#include "import/own_rows.h"

#include "base/json.h"
#include "import/rewriter.h"
#include "ops/array.h"
#include "ops/compose.h"
#include "ops/gather.h"
#include "ops/infer.h"

enum { MOST_STEPS = 4 }; // between an offset and the places that it is part of

static bool starts_with_batch(dtf_output value) {
    dtf_shape shape = dtf_spec_of(value).shape;
    return shape.rank && shape.dims[0] == dtf_dim_named(DTF_BATCH_NAME);
}

// Of a commutative op whose other input is one size: this input, or "none".
static dtf_output beside_a_size(dtf_knowledge *k, dtf_output value, const char *op, const dtf_size **size) {
    for (int side = 0; dtf_is_made_by(value, op) && side < 2; side++) {
        dtf_output x = value.node->inputs[!side], other = value.node->inputs[side];
        bool single = dtf_shape_count(&dtf_output_spec(other)->shape) == 1 && dtf_is_fixed(k, other);
        if (single && dtf_spec_of(x).shape.rank == dtf_spec_of(value).shape.rank) {
            *size = dtf_known(k, other)[0];
            return x;
        }
    }
    return (dtf_output){0};
}

static dtf_output before_neutral_step(dtf_knowledge *k, dtf_output value) {
    dtf_output x = value.node->input_count ? value.node->inputs[0] : (dtf_output){0};
    if (dtf_is_made_by(value, "Reshape") || dtf_is_made_by(value, "Identity"))
        return x;
    if (dtf_is_made_by(value, "Broadcast") || dtf_is_made_by(value, "Cast"))
        return dtf_spec_of(x).shape.rank == dtf_spec_of(value).shape.rank ? x : (dtf_output){0};
    const dtf_size *size;
    bool adds = dtf_is_made_by(value, "Add");
    x = beside_a_size(k, value, adds ? "Add" : "Mul", &size);
    return x.node && dtf_size_is(size, !adds) ? x : (dtf_output){0};
}

// Whether all the elements of each example are its number in the batch.
static bool numbers_examples(dtf_knowledge *k, dtf_output value) {
    for (; starts_with_batch(value); value = before_neutral_step(k, value)) {
        if (dtf_spec_of(value).dtype != DTF_INT64 && dtf_spec_of(value).dtype != DTF_INT32)
            return false;
        if (dtf_is_made_by(value, "Range"))
            return true;
    }
    return false;
}

// Lists of coordinates without the first, if that numbers the examples; or "none".
static dtf_output later_coordinates(dtf_knowledge *k, dtf_output x, dtf_output lists) {
    int last = dtf_spec_of(lists).shape.rank - 1;
    const dtf_node *joined = dtf_is_made_by(lists, "Concat") ? lists.node : NULL;
    if (!joined || joined->input_count < 2 || last < 1 || !starts_with_batch(x) ||
        dtf_axis_index(((const dtf_parts_params *)joined->params)->axis, last + 1) != last ||
        dtf_input_spec(joined, 0)->shape.dims[last] != 1 || !numbers_examples(k, joined->inputs[0]))
        return (dtf_output){0};
    return joined->input_count == 2 ? joined->inputs[1]
                                    : dtf_build_from(k->builder, "Concat", json_incref(joined->attrs),
                                                     joined->inputs + 1, joined->input_count - 1);
}

dtf_output dtf_import_gather_points(dtf_knowledge *knowledge, dtf_output x, dtf_output points) {
    dtf_output later = later_coordinates(knowledge, x, points);
    return dtf_build(knowledge->builder, "GatherND", json_pack("{s:i}", "batch_dims", later.node != NULL), x,
                     later.node ? later : points);
}

dtf_output dtf_import_scatter_points(dtf_knowledge *knowledge, dtf_output x, dtf_output points, dtf_output updates,
                                     const char *reduction) {
    dtf_output later = later_coordinates(knowledge, x, points);
    json_t *attrs = json_pack("{s:i, s:o}", "batch_dims", later.node != NULL, "reduction", dtf_json_text(reduction));
    return dtf_build(knowledge->builder, "ScatterND", attrs, x, later.node ? later : points, updates);
}

// Whether all the elements of each example are its number times a stride.
static bool offsets_examples(dtf_knowledge *k, dtf_output value, const dtf_size **stride) {
    for (; value.node && starts_with_batch(value); value = before_neutral_step(k, value))
        if (numbers_examples(k, beside_a_size(k, value, "Mul", stride)))
            return true;
    return false;
}

// The places less their examples' offsets, in the same shape; or "none".
static dtf_output within_examples(dtf_knowledge *k, dtf_output places, const dtf_size **stride, int steps) {
    dtf_builder *b = k->builder;
    bool adds = dtf_is_made_by(places, "Add");
    if (!steps || !starts_with_batch(places) || (!adds && !dtf_is_made_by(places, "Sub")))
        return (dtf_output){0};
    dtf_sizes shape = dtf_sizes_of(b, places);
    for (int side = 0; side <= adds; side++) {
        dtf_output own = places.node->inputs[side], other = places.node->inputs[!side];
        if (dtf_spec_of(own).shape.rank != shape.rank)
            continue;
        if (offsets_examples(k, own, stride))
            return dtf_build_broadcast(b, adds ? other : dtf_build(b, "Neg", NULL, other), &shape);
        if ((own = within_examples(k, own, stride, steps - 1)).node)
            return dtf_build_binary(b, adds ? "Add" : "Sub", own, other);
    }
    return (dtf_output){0};
}

dtf_output dtf_gather_own_flat_rows(dtf_knowledge *knowledge, dtf_output x, dtf_output places, bool from_end) {
    dtf_builder *b = knowledge->builder;
    dtf_sizes flat = dtf_sizes_of(b, x), shape = dtf_sizes_of(b, places);
    while (dtf_is_made_by(places, "Reshape"))
        places = places.node->inputs[0];
    if (!starts_with_batch(places) || flat.rank < 1 || !dtf_dim_degree(dtf_spec_of(x).shape.dims[0], DTF_BATCH_NAME) ||
        DTF_MAX(shape.rank, dtf_spec_of(places).shape.rank) + flat.rank > DTF_MAX_RANK)
        return (dtf_output){0};
    const dtf_size *batch = dtf_size_of(b, places, 0);
    dtf_sizes apart = {2, {batch, dtf_size_ratio(b, flat.of[0], batch)}};
    const dtf_size *length = apart.of[1], *stride = length;
    dtf_output within = within_examples(knowledge, places, &stride, MOST_STEPS);
    if (!within.node || !dtf_sizes_match(dtf_size_floor(b, length), length))
        return (dtf_output){0};
    if (!dtf_sizes_match(stride, length)) { // two inputs may name one length in two ways
        if (from_end || dtf_size_is_number(stride, &(double){0}) || dtf_size_is_number(length, &(double){0}))
            return (dtf_output){0};
        dtf_output examples = dtf_build_along(b, dtf_build_range(b, batch), dtf_spec_of(within).shape.rank, 0);
        within = dtf_build_binary(b, "Add", dtf_build_cast(b, within, DTF_INT64),
                                  dtf_build_by_size(b, "Mul", examples, dtf_size_difference(b, stride, length)));
    }
    dtf_sizes_extend(&apart, &flat, 1, flat.rank);
    dtf_sizes_extend(&shape, &flat, 1, flat.rank);
    within = from_end ? within : dtf_build_checked_indices(b, within, length);
    x = dtf_build_reshape(b, dtf_is_made_by(x, "Reshape") ? x.node->inputs[0] : x, &apart);
    return dtf_build_reshape(b, dtf_build_take_within(b, x, within, 1, 1), &shape);
}
