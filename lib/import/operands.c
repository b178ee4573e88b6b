#include "import/operands.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"

void dtf_refuse(dtf_builder *builder, const char *format, ...) {
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *reason = dtf_vformat(format, args);
    va_end(args);
    if (!builder->status)
        builder->status = dtf_invalid("%s", reason);
}

int dtf_checked_axis(dtf_builder *builder, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank && rank <= DTF_MAX_RANK)
        return (int)(axis < 0 ? axis + rank : axis);
    if (rank > DTF_MAX_RANK)
        dtf_refuse(builder, "a tensor has at most %d axes", DTF_MAX_RANK);
    dtf_refuse(builder, "there is no axis %" PRId64 " among %d", axis, rank);
    return 0;
}

dtf_size_list dtf_known_list(dtf_knowledge *knowledge, dtf_output tensor, const char *what) {
    dtf_elements elements = dtf_known(knowledge, tensor);
    if (tensor.node && !elements)
        dtf_refuse(knowledge->builder,
                   "its \"%s\" must follow from constants and shapes, and not from the data's values", what);
    dtf_shape shape = dtf_spec_of(tensor).shape;
    return (dtf_size_list){elements ? (int)dtf_shape_count(&shape) : 0, elements};
}

dtf_sizes dtf_known_shape(dtf_knowledge *knowledge, dtf_output tensor, const char *what) {
    dtf_size_list list = dtf_known_list(knowledge, tensor, what);
    dtf_sizes sizes = {.rank = DTF_MIN(list.count, DTF_MAX_RANK)};
    if (list.count > DTF_MAX_RANK)
        dtf_refuse(knowledge->builder, "a tensor has at most %d axes", DTF_MAX_RANK);
    for (int axis = 0; axis < DTF_MAX_RANK; axis++)
        sizes.of[axis] = axis < sizes.rank ? list.of[axis] : dtf_size_number(knowledge->builder, 1);
    return sizes;
}

static double as_number(dtf_knowledge *knowledge, const dtf_size *size, const char *what) {
    double number;
    if (dtf_size_is_number(size, &number) && isfinite(number))
        return number;
    dtf_refuse(knowledge->builder, "its \"%s\" must be a number, and not follow from the data's sizes", what);
    return 1;
}

dtf_ints dtf_known_ints(dtf_knowledge *knowledge, dtf_output tensor, const char *what) {
    dtf_size_list list = dtf_known_list(knowledge, tensor, what);
    dtf_ints ints = {.given = list.of != NULL, .count = DTF_MIN(list.count, DTF_INTS_MAX)};
    if (list.count > DTF_INTS_MAX)
        dtf_refuse(knowledge->builder, "its \"%s\" has over %d numbers", what, DTF_INTS_MAX);
    for (int i = 0; i < ints.count; i++)
        ints.values[i] = (int64_t)fmax(fmin(as_number(knowledge, list.of[i], what), INT32_MAX), -INT32_MAX);
    return ints;
}

double dtf_known_number(dtf_knowledge *knowledge, dtf_output tensor, const char *what, double fallback) {
    dtf_size_list list = dtf_known_list(knowledge, tensor, what);
    if (list.of && list.count != 1)
        dtf_refuse(knowledge->builder, "its \"%s\" must be one number", what);
    return list.count ? as_number(knowledge, list.of[0], what) : fallback;
}

const dtf_size *dtf_known_size(dtf_knowledge *knowledge, dtf_output tensor, const char *what) {
    dtf_size_list list = dtf_known_list(knowledge, tensor, what);
    if (list.count != 1)
        dtf_refuse(knowledge->builder, "its \"%s\" must be one number", what);
    return list.count ? list.of[0] : dtf_size_number(knowledge->builder, 1);
}

int dtf_known_axis(dtf_knowledge *knowledge, dtf_output tensor, int rank) {
    double axis = dtf_known_number(knowledge, tensor, "axis", 0);
    return dtf_checked_axis(knowledge->builder, (int64_t)fmax(fmin(axis, INT32_MAX), -INT32_MAX), rank);
}
