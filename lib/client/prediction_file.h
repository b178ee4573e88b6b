// Writing the rows of predicted tensors side by side, in the format that a file's name asks for.
#pragma once

#include "ir/tensor.h"

typedef struct {
    const char *name;
    dtf_spec spec; // the whole tensor's, with its number of rows
    // A source's list of them, or NULL. An int32 or int64 that is an index into it is written as its class. In CSV,
    // float32 rows that have one number for each class get the classes as their header.
    json_t *classes;
    json_t *carried; // for the bytes of carried columns (data/carry.h), as [rows, columns, bytes]: their names
} dtf_predicted_tensor;

typedef struct dtf_prediction_file dtf_prediction_file;

// Refuses a name of no known format, and a .npy for more than one tensor or for carried columns.
DTF_MUST_USE dtf_status dtf_prediction_file_check(const char *path, const dtf_predicted_tensor *tensors, size_t count);

// For arguments that pass the check, which are borrowed. The tensors have as many rows, none of them empty. The file
// appears as a dtf_new_file does.
DTF_MUST_USE dtf_status dtf_prediction_file_create(const char *path, const dtf_predicted_tensor *tensors, size_t count,
                                                   dtf_prediction_file **out);

// `chunk` has so many rows of each tensor in turn.
DTF_MUST_USE dtf_status dtf_prediction_file_append(dtf_prediction_file *file, const char *chunk, int64_t rows);

// Both free the file. Finishing fails if rows are missing. NULL may be abandoned.
DTF_MUST_USE dtf_status dtf_prediction_file_finish(dtf_prediction_file *file);
void dtf_prediction_file_abandon(dtf_prediction_file *file);
