// Turning files into columns. Internal to this module.
#pragma once

#include "base/stream.h"
#include "data/column.h"

// Columns that are filled in one pass: they have the same files and format, and read them the same way.
typedef struct {
    dtf_column **columns;
    size_t count;
    const dtf_data_files *files;
    const dtf_data_options *options;
    const dtf_cache *cache;
    dtf_cache_turn turn;
    int64_t bytes_before, bytes; // of the files that are done, and of all
    double next_report;
} dtf_decoding;

// Settles the columns' open axes, then maps each column from the cache, decoding those that it lacks.
DTF_MUST_USE dtf_status dtf_decode_columns(dtf_column *columns, int count, const dtf_data_options *options);

// For decoders, after each block: reports progress, and fails once the opening is cancelled.
DTF_MUST_USE dtf_status dtf_decoding_advance(dtf_decoding *decoding, const dtf_stream *stream);

// For decoders, after each file. Takes `facts`, an object of what was understood, or NULL.
void dtf_decoding_end_file(dtf_decoding *decoding, const dtf_stream *stream, json_t *facts);

// The same two, for a file that is not read as a stream.
DTF_MUST_USE dtf_status dtf_decoding_report(dtf_decoding *decoding, const char *path, int64_t bytes_into_file);
void dtf_decoding_end_path(dtf_decoding *decoding, int64_t bytes, json_t *facts);

// Reads only the start of a table's first file. `*names` is left alone if it has no header.
DTF_MUST_USE dtf_status dtf_read_column_names(dtf_column *column, json_t **names);

// One for each format: settles the columns of unknown width by the start of one file, unless that has no example.
DTF_MUST_USE dtf_status dtf_measure_arrays(dtf_decoding *decoding, const char *path);
DTF_MUST_USE dtf_status dtf_measure_bytes(dtf_decoding *decoding, const char *path);
DTF_MUST_USE dtf_status dtf_measure_csv(dtf_decoding *decoding, const char *path);
DTF_MUST_USE dtf_status dtf_measure_images(dtf_decoding *decoding, const char *path);
DTF_MUST_USE dtf_status dtf_measure_tfrecord(dtf_decoding *decoding, const char *path);

// One for each format, for columns of known width. Errors name the file and the place.
DTF_MUST_USE dtf_status dtf_decode_arrays(dtf_decoding *decoding);
DTF_MUST_USE dtf_status dtf_decode_bytes(dtf_decoding *decoding);
DTF_MUST_USE dtf_status dtf_decode_csv(dtf_decoding *decoding);
DTF_MUST_USE dtf_status dtf_decode_images(dtf_decoding *decoding);
DTF_MUST_USE dtf_status dtf_decode_tfrecord(dtf_decoding *decoding);
