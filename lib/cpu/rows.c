#include "cpu/rows.h"

#include <inttypes.h>

// Without a branch on the data.
DTF_VECTORIZED(bool, any_is_outside, (const dtf_tensor *ids, const float *mask, int64_t rows), (ids, mask, rows)) {
    const dtf_tensor own = *ids;
    int found = 0;
    for (int64_t i = 0, count = dtf_shape_count(&ids->spec.shape); i < count; i++)
        found |= ((uint64_t)dtf_cpu_integer_at(&own, i) >= (uint64_t)rows) & (!mask || mask[i] != 0);
    return found;
}

dtf_status dtf_check_unmasked_ids(const dtf_tensor *ids, const float *mask, int64_t rows) {
    if (!any_is_outside(ids, mask, rows))
        return DTF_OK;
    for (int64_t i = 0, count = dtf_shape_count(&ids->spec.shape); i < count; i++)
        if ((uint64_t)dtf_cpu_integer_at(ids, i) >= (uint64_t)rows && (!mask || mask[i] != 0))
            return dtf_fail(DTF_FAILED, "id %" PRId64 " is out of range: the table has %" PRId64 " rows",
                            dtf_cpu_integer_at(ids, i), rows);
    return DTF_OK;
}

dtf_status dtf_check_ids(const dtf_tensor *ids, int64_t rows) {
    return dtf_check_unmasked_ids(ids, NULL, rows);
}

dtf_row_table dtf_rows_of(const dtf_tensor *tensor) {
    return (dtf_row_table){tensor->data, NULL, tensor->spec.shape.dims[0], dtf_spec_row_bytes(&tensor->spec)};
}

dtf_status dtf_join_rows(dtf_call *call, const dtf_tensor *parts, int part_count, dtf_row_table *joined) {
    *joined = dtf_rows_of(parts);
    for (int part = 1; part < part_count; part++)
        joined->count += parts[part].spec.shape.dims[0];
    if (part_count == 1 || joined->row_bytes == 0)
        return DTF_OK;
    void *scratch;
    DTF_TRY(dtf_cpu_scratch(call, (size_t)joined->count * sizeof(char *), &scratch));
    char **next = joined->scattered = scratch;
    for (int part = 0; part < part_count; part++)
        for (int64_t row = 0; row < parts[part].spec.shape.dims[0]; row++)
            *next++ = (char *)parts[part].data + row * joined->row_bytes;
    return DTF_OK;
}
