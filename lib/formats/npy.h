// NumPy's .npy files. Errors name the file.
#pragma once

#include "formats/array.h"

bool dtf_npy_matches(const unsigned char *head, size_t length);

DTF_MUST_USE dtf_status dtf_npy_read_header(dtf_stream *stream, dtf_array_header *header);

// The whole array as `dtype`, in row-major order. `out->data` is freed with free().
DTF_MUST_USE dtf_status dtf_npy_read(const char *path, dtf_dtype dtype, dtf_tensor *out);

typedef struct dtf_npy_writer dtf_npy_writer;

// `spec` is the whole array's, with its number of rows. The file appears as a dtf_new_file does.
DTF_MUST_USE dtf_status dtf_npy_create(const char *path, const dtf_spec *spec, dtf_npy_writer **out);

DTF_MUST_USE dtf_status dtf_npy_append(dtf_npy_writer *writer, const void *rows, int64_t row_count);

// Both free the writer. Finishing fails if rows are missing. NULL may be abandoned.
DTF_MUST_USE dtf_status dtf_npy_finish(dtf_npy_writer *writer);
void dtf_npy_abandon(dtf_npy_writer *writer);
