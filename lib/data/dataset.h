// One split of a graph's data, decoded into memory-mapped columns from which any batch can be gathered.
#pragma once

#include <stdatomic.h>

#include "base/pool.h"
#include "data/order.h"
#include "data/request.h"

// Zeroed options are valid.
typedef struct {
    const char *data_dir;  // what relative paths start from
    const char *cache_dir; // NULL: $DTF_CACHE_DIR, else $XDG_CACHE_HOME/dtf, else ~/.cache/dtf
    dtf_team team;
    // Called on the opening thread while it decodes, or waits for a process that does, with bytes of all the files.
    void (*progress)(void *context, const char *file, int64_t done, int64_t total);
    void *progress_context;
    const atomic_bool *cancel; // once set, opening ends with DTF_CANCELLED
} dtf_data_options;

typedef struct dtf_dataset dtf_dataset;

// Decodes what the cache lacks. Bad data, a value outside its bound, and a split without examples, are DTF_INVALID.
// Borrows nothing. Columns are numbered as they were requested.
DTF_MUST_USE dtf_status dtf_dataset_open(const dtf_column_request *columns, int count, const dtf_data_options *options,
                                         dtf_dataset **out);

// The same, for a list of what dtf_column_request_to_json gives, which need not be trusted.
DTF_MUST_USE dtf_status dtf_dataset_open_json(json_t *columns, const dtf_data_options *options, dtf_dataset **out);
void dtf_dataset_close(dtf_dataset *dataset);

int dtf_dataset_column_count(const dtf_dataset *dataset);
int64_t dtf_dataset_size(const dtf_dataset *dataset);

// The request's spec, with the sizes that the data gave to its open axes. It lasts as long as the data set.
const dtf_spec *dtf_dataset_spec(const dtf_dataset *dataset, int column);

// Hashes of the examples' values and order, as dtf-data(5) defines them. The data set's also has each placeholder's
// name. They read next to no data. Checkpoints hold them, so their results must never change.
uint64_t dtf_dataset_column_fingerprint(const dtf_dataset *dataset, int column);
uint64_t dtf_dataset_fingerprint(const dtf_dataset *dataset);

// Looks at the examples at `count` positions of the endless stream for a value that is not finite, or else the largest
// whose square is not. Gives NULL, or a sentence to free(): `t.csv: example 17 has the value inf for "x"`.
char *dtf_dataset_explain(const dtf_dataset *dataset, dtf_order order, int64_t first_position, int64_t count);

// A list of texts to show the user: titles and empty rows that were passed over, guessed headers, rows of totals.
json_t *dtf_dataset_notes(const dtf_dataset *dataset);

// What was understood, as dtf-data(5) lists it, with the values of the first examples. It reads every column.
json_t *dtf_dataset_describe(const dtf_dataset *dataset, int64_t first_examples);
