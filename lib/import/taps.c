#include "import/taps.h"

#include "ops/compose.h"

dtf_output dtf_build_within(dtf_builder *b, dtf_output places, const dtf_size *size) {
    return dtf_build(b, "Clip", NULL, places, dtf_build_number(b, 0, dtf_spec_of(places).dtype),
                     dtf_build_size(b, dtf_size_linear(b, size, 1, -1), dtf_spec_of(places).dtype));
}

static void add_tap(dtf_builder *b, dtf_taps *taps, dtf_output cell, dtf_output weight, const dtf_size *size) {
    dtf_output wanted = dtf_build_cast(b, cell, DTF_INT64), index = dtf_build_within(b, wanted, size);
    dtf_output is_inside = dtf_build_binary(b, "Equal", wanted, index);
    taps->indexes[taps->count] = index;
    taps->weights[taps->count++] = dtf_build(b, "Select", NULL, is_inside, weight, dtf_build_scalar(b, 0));
}

dtf_taps dtf_single_taps(dtf_builder *b, dtf_output places, const dtf_size *size) {
    dtf_taps taps = {0};
    add_tap(b, &taps, places, dtf_build_scalar(b, 1), size);
    return taps;
}

dtf_taps dtf_linear_taps(dtf_builder *b, dtf_output places, const dtf_size *size) {
    dtf_taps taps = {0};
    dtf_output one = dtf_build_scalar(b, 1);
    dtf_output before = dtf_build(b, "Floor", NULL, places), beyond = dtf_build_binary(b, "Sub", places, before);
    add_tap(b, &taps, before, dtf_build_binary(b, "Sub", one, beyond), size);
    add_tap(b, &taps, dtf_build_binary(b, "Add", before, one), beyond, size);
    return taps;
}

// Of [batch, height × width, channels], at indexes of [batch, rows, columns, 1].
static dtf_output cells_at(dtf_builder *b, dtf_output cells, dtf_output indexes) {
    dtf_sizes shape = dtf_sizes_of(b, indexes);
    dtf_sizes flat = {3, {shape.of[0], dtf_sizes_span(b, &shape, 1, 3), dtf_size_number(b, 1)}};
    shape.of[3] = dtf_size_of(b, cells, 2);
    indexes = dtf_build_widen(b, dtf_build_reshape(b, indexes, &flat), 2, shape.of[3]);
    return dtf_build_reshape(b, dtf_build(b, "TakeAlong", dtf_axis_attrs(1), cells, indexes), &shape);
}

dtf_output dtf_build_sampled(dtf_builder *b, dtf_output images, const dtf_taps *rows, const dtf_taps *columns) {
    if (b->status)
        return (dtf_output){0};
    dtf_sizes shape = dtf_sizes_of(b, images);
    dtf_sizes flat = {3, {shape.of[0], dtf_sizes_span(b, &shape, 1, 3), shape.of[3]}};
    dtf_output cells = dtf_build_reshape(b, images, &flat), sum = {0};
    for (int i = 0; i < rows->count * columns->count; i++) {
        int row = i / columns->count, column = i % columns->count;
        dtf_output index = dtf_build_binary(b, "Add", dtf_build_by_size(b, "Mul", rows->indexes[row], shape.of[2]),
                                            columns->indexes[column]);
        dtf_output weight = dtf_build_binary(b, "Mul", rows->weights[row], columns->weights[column]);
        dtf_output term = dtf_build_binary(b, "Mul", cells_at(b, cells, index), weight);
        sum = i ? dtf_build_binary(b, "Add", sum, term) : term;
    }
    return sum;
}
