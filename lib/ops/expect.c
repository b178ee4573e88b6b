#include "ops/expect.h"

dtf_status dtf_unexpected(const dtf_inference *call, int input, const char *expected, ...) {
    va_list args;
    va_start(args, expected);
    DTF_AUTO_FREE char *text = dtf_vformat(expected, args);
    va_end(args);
    return dtf_invalid("expected %s, found %s from \"%s\"", text, dtf_spec_text(&call->inputs[input]).chars,
                       call->input_names[input]);
}

dtf_status dtf_expect_float(const dtf_inference *call, int input) {
    return call->inputs[input].dtype == DTF_FLOAT32 ? DTF_OK : dtf_unexpected(call, input, "float32");
}

dtf_status dtf_expect_spec(const dtf_inference *call, int input, dtf_dtype dtype, const dtf_shape *shape) {
    if (call->inputs[input].dtype == dtype && dtf_shape_compatible(&call->inputs[input].shape, shape))
        return DTF_OK;
    return dtf_unexpected(call, input, "%s %s", dtf_dtype_names[dtype], dtf_shape_text(shape).chars);
}

dtf_status dtf_expect_sparse_rows(const dtf_inference *call, int ids_input, const dtf_shape *table) {
    DTF_TRY(dtf_expect_spec(call, ids_input, DTF_INT64, &(dtf_shape){1, {DTF_UNKNOWN}}));
    if (table->rank == 0)
        return dtf_invalid("a scalar has no rows");
    dtf_shape rows = *table;
    rows.dims[0] = call->inputs[ids_input].shape.dims[0];
    return dtf_expect_spec(call, ids_input + 1, DTF_FLOAT32, &rows);
}
