#include "transform/varying.h"

// By name. The first stands for any unknown function.
static const int64_t primes[DTF_MAX_DIM_NAMES + 1] = {47,  53,  59,  61,  67,  71,  73,  79,  83,  89,  97,
                                                      101, 103, 107, 109, 113, 127, 131, 137, 139, 149, 151,
                                                      157, 163, 167, 173, 179, 181, 191, 193, 197, 199};

static bool dim_varies(const dtf_split_request *request, int64_t dim) {
    bool varies = dim == DTF_UNKNOWN;
    for (int name = DTF_BATCH_NAME + 1; dim < 0 && name <= DTF_MAX_DIM_NAMES; name++)
        varies |= !request->fixed_sizes[name] && dtf_dim_degree(dim, name);
    return varies;
}

bool dtf_shape_varies(const dtf_split_request *request, const dtf_shape *symbolic) {
    for (int axis = 0; request->fixed_sizes && axis < symbolic->rank; axis++)
        if (dim_varies(request, symbolic->dims[axis]))
            return true;
    return false;
}

static bool make_generic_dim(const dtf_split_request *request, int64_t dim, int64_t *generic) {
    bool exact = dtf_dim_is_exact(dim), fits = true;
    int64_t factor = dim;
    *generic = 1;
    for (int name = DTF_BATCH_NAME; name <= DTF_MAX_DIM_NAMES; name++) {
        int64_t fixed = name == DTF_BATCH_NAME ? request->examples : request->fixed_sizes[name];
        for (int degree = dtf_dim_degree(dim, name); degree > 0; degree--) {
            fits = fits && dtf_checked_mul(*generic, fixed ? fixed : primes[name], generic);
            factor = dtf_dim_quotient(factor, dtf_dim_named(name));
        }
    }
    return fits && dtf_checked_mul(*generic, exact ? factor : primes[0], generic);
}

bool dtf_make_generic(const dtf_split_request *request, const dtf_shape *symbolic, dtf_spec *bound) {
    int64_t count = request->examples; // a rule multiplies by that
    for (int axis = 0; axis < symbolic->rank; axis++) {
        int64_t *dim = &bound->shape.dims[axis];
        if (dim_varies(request, symbolic->dims[axis]) && !make_generic_dim(request, symbolic->dims[axis], dim))
            return false;
        if (!dtf_checked_mul(count, DTF_MAX(*dim, 1), &count))
            return false;
    }
    return true;
}

bool dtf_generic_varies(int64_t number) {
    for (size_t i = 0; i < DTF_COUNT(primes); i++)
        if (number % primes[i] == 0)
            return true;
    return false;
}
