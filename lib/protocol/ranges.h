// A rising list of indexes as JSON, in which neighbours cost nothing: [first, count, first, count...].
#pragma once

#include <jansson.h>

#include "base/memory.h"
#include "base/status.h"

typedef DTF_VEC(size_t) dtf_indexes;

void dtf_ranges_add(json_t *ranges, size_t index);

// Refuses an index of `limit` or more, and ranges that overlap or fall.
DTF_MUST_USE dtf_status dtf_ranges_read(const json_t *ranges, size_t limit, dtf_indexes *indexes);
