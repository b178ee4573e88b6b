#include "import/statistics.h"

#include "ops/compose.h"

static dtf_output mean_by_channel(dtf_builder *builder, dtf_output x) {
    json_t *axes = json_array();
    for (int axis = 0; axis < dtf_spec_of(x).shape.rank - 1; axis++)
        json_array_append_new(axes, json_integer(axis));
    return dtf_build(builder, "Mean", json_pack("{s:o}", "axis", axes), x);
}

static const dtf_size *count_rows(dtf_builder *builder, dtf_output x) {
    dtf_sizes sizes = dtf_sizes_of(builder, x);
    return dtf_sizes_span(builder, &sizes, 0, DTF_MAX(sizes.rank - 1, 0));
}

dtf_batch_normalized dtf_build_batch_normalized(dtf_builder *b, dtf_output x, dtf_output scale, dtf_output offset,
                                                double epsilon) {
    dtf_output mean = mean_by_channel(b, x);
    dtf_output centred = dtf_build_binary(b, "Sub", x, dtf_build(b, "StopGradient", NULL, mean));
    dtf_output variance = mean_by_channel(b, dtf_build(b, "Square", NULL, centred));
    dtf_output gain =
        dtf_build_binary(b, "Mul", dtf_build(b, "Rsqrt", NULL, dtf_build_by_number(b, "Add", variance, epsilon)), scale);
    dtf_output y = dtf_build_binary(b, "Mul", dtf_build_binary(b, "Sub", x, mean), gain);
    const dtf_size *rows = count_rows(b, x);
    const dtf_size *fewer = dtf_size_max(b, dtf_size_linear(b, rows, 1, -1), dtf_size_number(b, 1));
    return (dtf_batch_normalized){dtf_build_binary(b, "Add", y, offset), mean,
                                  dtf_build_by_size(b, "Mul", variance, dtf_size_ratio(b, rows, fewer))};
}
