// The optimizers' loops, for rows that lie anywhere, each with its slots behind it: a Table's.
#pragma once

#include "device/backend.h"
#include "ops/apply.h"

// Where a record's slots and its moving average are, in rows from its start. 0 for none.
typedef struct {
    int slots[DTF_MAX_SLOTS], ema;
} dtf_record_layout;

// `call` is an ApplyKeys or a PrepareKeys, and record i belongs to row i of its gradient. Those that are NULL are left
// out. All three work on the calling thread.
void dtf_cpu_update_records(const dtf_call *call, const dtf_record_layout *layout, float *const *records, int64_t begin,
                            int64_t end);

// For records without a gradient.
void dtf_cpu_coast_records(const dtf_call *call, const dtf_record_layout *layout, float *const *records, int64_t count);

// Writes rows from `first` on to output 0, and returns the sum of their squares. Here record 0 belongs to row `first`.
double dtf_cpu_prepare_records(const dtf_call *call, float *const *records, int64_t first, int64_t count);
