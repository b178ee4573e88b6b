// "scale": "standard", from a column of float64. Internal to this module.
#pragma once

#include "data/column.h"

enum { DTF_MOST_SCALED_PLACES = 1 << 20 };

// {"mean": [...], "deviation": [...]}, of the finite numbers at each place of an example.
DTF_MUST_USE dtf_status dtf_scale_fit(const dtf_column *raw, json_t **fit);

// By the fit of `column`.
DTF_MUST_USE dtf_status dtf_scale_append(const dtf_column *raw, dtf_column *column);
