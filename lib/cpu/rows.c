#include "cpu/rows.h"

#include <inttypes.h>

dtf_status dtf_check_ids(const dtf_tensor *ids, int64_t rows) {
    for (int64_t i = 0, count = dtf_shape_count(&ids->spec.shape); i < count; i++)
        if ((uint64_t)dtf_cpu_integer_at(ids, i) >= (uint64_t)rows)
            return dtf_fail(DTF_FAILED, "id %" PRId64 " is out of range: the table has %" PRId64 " rows",
                            dtf_cpu_integer_at(ids, i), rows);
    return DTF_OK;
}
