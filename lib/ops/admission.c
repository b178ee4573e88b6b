#include "ops/admission.h"

#include <math.h>
#include <string.h>

#include "ops/random.h"

dtf_status dtf_row_initializer_parse(json_t *init, int64_t dim, dtf_initializer *out) {
    const char *type = json_string_value(json_is_object(init) ? json_object_get(init, "type") : init);
    if (type && (strcmp(type, "glorot_uniform") == 0 || strcmp(type, "he_normal") == 0))
        return dtf_invalid("\"init\": \"%s\" depends on the number of rows, which a Table leaves open; use "
                           "{\"type\": \"normal\", \"stddev\": %.2g} or the like",
                           type, 1 / sqrt((double)dim));
    return dtf_context(dtf_initializer_parse(init, &(dtf_spec){.dtype = DTF_FLOAT32, .shape = {1, {dim}}}, out),
                       "\"init\"");
}

void dtf_initial_row(const dtf_admission *admission, int64_t key, float *row) {
    __extension__ unsigned __int128 first = (unsigned __int128)(uint64_t)key * (uint64_t)admission->dim;
    // Without the high half, keys that differ only in their top bits would start alike. It mixes to 0 where it is 0.
    uint64_t draws = (uint64_t)admission->init_key + dtf_random_mix((uint64_t)(first >> 64));
    // A draw depends only on its key plus its index times the stride.
    draws += (uint64_t)first * DTF_RANDOM_STRIDE;
    dtf_initializer_fill(&admission->initializer, draws, 0, admission->dim, row);
}
