// Putting keys in order.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Ascending, in place and in linear time. Repeats are dropped; returns how many keys are left.
size_t dtf_keys_sort_distinct(int64_t *keys, size_t count);
