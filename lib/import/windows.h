// The attributes of a convolution or a pool, from any model format. Pairs are [height, width].
#pragma once

#include <jansson.h>
#include <stdint.h>

json_t *dtf_pair_json(const int64_t pair[2]);

// `same` is "SAME", "SAME_LOWER" or NULL. Without it, `before` and `after` are the padding, unless `before` is NULL.
json_t *dtf_window_attrs(const int64_t strides[2], const int64_t dilations[2], const char *same, const int64_t *before,
                         const int64_t *after);
