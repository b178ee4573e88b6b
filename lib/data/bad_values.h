// Finding the example that holds a value which the graph cannot take. Internal to this module.
#pragma once

#include "data/column.h"

// Names the first value outside the bound. It reads the column only if its span says that there may be one.
DTF_MUST_USE dtf_status dtf_column_check_bound(const dtf_column *column, const dtf_value_bound *bound);
