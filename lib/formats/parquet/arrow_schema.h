// The one thing that only Arrow's schema in a footer tells: which int64 columns are durations, and in what unit.
#pragma once

#include "formats/parquet/schema.h"

// `text` is the value of the key ARROW:schema, and may be NULL. What cannot be understood of it marks nothing.
void dtf_parquet_mark_durations(dtf_parquet_schema *schema, const char *text, size_t length);
