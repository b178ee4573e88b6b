#include "cpu/labels.h"

#include "cpu/copy.h"
#include "cpu/simd.h"
#include "ops/labels.h"

DTF_INLINE int is_label(float label) {
    return (label >= -DTF_LABEL_SLACK) & (label <= 1 + DTF_LABEL_SLACK);
}

DTF_VECTORIZED(int, are_labels, (const float *labels, int64_t count), (labels, count)) {
    int all = 1;
    for (int64_t i = 0; i < count; i++)
        all &= is_label(labels[i]);
    return all;
}

dtf_status dtf_cpu_check_labels(const dtf_tensor *labels) {
    int64_t count = dtf_shape_count(&labels->spec.shape);
    bool reals = labels->spec.dtype == DTF_FLOAT32;
    if (reals && are_labels(labels->data, count))
        return DTF_OK;
    for (int64_t i = 0; i < count; i++) {
        float label = reals ? ((const float *)labels->data)[i] : (float)dtf_cpu_integer_at(labels, i);
        if (!is_label(label))
            return dtf_fail(DTF_FAILED, DTF_BAD_LABEL_FORMAT, (double)label);
    }
    return DTF_OK;
}
