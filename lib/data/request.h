// What is asked of a placeholder's data, and the form in which that travels from the compiler to a task.
#pragma once

#include "ir/tensor.h"

enum { DTF_MAX_COLUMNS = 4096 }; // of one split

DTF_MUST_USE dtf_status dtf_check_column_count(size_t count);

// A node needs every value of a column to be from 0 to `most`: an id, a class or a probability. Zeroed, none does.
typedef struct {
    const char *node;
    int64_t most;
    bool truncated; // a Cast drops the fractions on the way
} dtf_value_bound;

typedef struct {
    const char *placeholder;
    json_t *source;
    dtf_spec spec; // of one example: the placeholder's without the batch axis. A negative size is left to the data
    dtf_value_bound bound;
    int64_t batch; // if only so many examples are read, lists are padded to their longest; else 0
} dtf_column_request;

// {"placeholder", "source", "spec": {"dtype", "shape"}, "bound": {"node", "most", "truncated"}, "batch"}
json_t *dtf_column_request_to_json(const dtf_column_request *request);

// Strict. The request borrows from the JSON.
DTF_MUST_USE dtf_status dtf_column_request_from_json(json_t *json, dtf_column_request *request);
