// Reading a column as training read it, by the training source and by what the model has stored. Internal to this
// module.
#pragma once

#include "data/column.h"

DTF_MUST_USE dtf_status dtf_check_coding_entry(json_t *entry);

// dtf_column_init, for the request's source with all that it inherits. One that contradicts training is an error.
DTF_MUST_USE dtf_status dtf_column_init_as_trained(const dtf_column_request *request, const char *data_dir,
                                                   dtf_column *column);

// Before decoding: reads the training data, if some column needs a fit that no model has given it.
DTF_MUST_USE dtf_status dtf_fit_on_training(dtf_dataset *dataset, const dtf_data_options *options);

// After decoding: the columns that were found must not be training's in other places.
DTF_MUST_USE dtf_status dtf_check_found_names(const dtf_dataset *dataset);

// Of the cells of a decoded column, or NULL.
json_t *dtf_column_names(const dtf_column *column);
