// One placeholder's data: a flat run of numbers in a cache entry. Internal to this module.
//
// An entry is the numbers, the hash of each whole block of them, the end of each list if they are lists, a JSON record
// of what they are, and that record's length in 8 bytes.
#pragma once

#include "data/cache.h"
#include "data/files.h"
#include "data/fingerprint.h"
#include "data/lists.h"
#include "data/sightings.h"
#include "data/source.h"
#include "formats/number.h"

// Integers that no value lies outside. A real beyond int64 takes an end to that type's, and so does a NaN.
typedef struct {
    int64_t least, most;
} dtf_value_span;

typedef struct {
    char *placeholder;
    json_t *options; // the source, as an object
    dtf_source source;
    dtf_spec spec;
    dtf_shape asked;      // the request's, with DTF_UNKNOWN for each open axis
    const char *sized_by; // the file that settled those in `spec`; until then `width` is DTF_UNKNOWN
    dtf_data_files files;
    char *passed_over; // a note on the files that are no images
    dtf_data_format format;
    dtf_cache_key key;
    int64_t width, stride; // example i is `width` numbers from number i * stride
    dtf_list_layout lists; // with these, `width` is that of a padded example; until they are mapped, of one item a list
    _Alignas(int64_t) char pad[8]; // in the spec's dtype
    json_t *trained_names;         // of the columns that training read, if this table names none of its own
    bool order_unchecked;          // they were sought, but the training table cannot be read

    dtf_number_type stored; // a decoder may change it before it appends
    int64_t count;          // of numbers
    int64_t missing;        // how many of them stand for a missing value
    dtf_value_span span;    // of all that were decoded
    json_t *file_facts;     // for each file, "end" (the count of numbers after it) and what its decoder understood;
                            // nothing for images, of which each is one example

    dtf_list_ends ends;
    dtf_sightings sightings; // while it is decoded

    dtf_cache_draft draft;
    dtf_block_hasher hasher;
    int fd;
    const char *numbers, *block_hashes;
    size_t mapped_bytes;
} dtf_column;

// Finds the files, and tells their format. The column is closed afterwards whether or not this fails.
DTF_MUST_USE dtf_status dtf_column_init(const dtf_column_request *request, const char *data_dir, dtf_column *column);
void dtf_column_close(dtf_column *column);

// For a message: `placeholder "x"`, or `--carry`.
dtf_phrase dtf_column_text(const dtf_column *column);

// True if the request left a size to the data, whether or not it has been settled.
static inline bool dtf_column_is_open(const dtf_column *column) {
    return dtf_shape_count(&column->asked) == DTF_UNKNOWN;
}

// Gives the open axes the sizes of an example in one of the column's files, or checks them if they are settled.
// `has_axes` is false for a format that only has a count of numbers, which is then `found`'s one dimension.
DTF_MUST_USE dtf_status dtf_column_settle(dtf_column *column, const char *path, const dtf_shape *found, bool has_axes);

// For a table or a record, before each file is decoded, and in place of dtf_column_settle when one is measured: an
// example is so many cells, of which some may be lists. It settles whether the column has `lists`.
DTF_MUST_USE dtf_status dtf_column_take_cells(dtf_column *column, const char *path, int64_t cells, bool some_are_lists);

// For an error about an example's size: adds where that size came from, if it came from the data.
DTF_MUST_USE dtf_status dtf_column_explain_size(const dtf_column *column, dtf_status status);

// Takes the descriptor of a cache's entry, or -1, and maps it. False if there is none, or it is not whole.
bool dtf_column_map(dtf_column *column, int fd);

DTF_MUST_USE dtf_status dtf_column_begin(dtf_column *column, const dtf_cache *cache);

// `type` is the column's `stored`, or else that is its dtype's. If a number does not fit the dtype, `*bad` is its
// index; for any other error it is -1.
DTF_MUST_USE dtf_status dtf_column_append(dtf_column *column, dtf_number_type type, const void *numbers, int64_t count,
                                          int64_t *bad);

DTF_MUST_USE dtf_status dtf_column_append_lengths(dtf_column *column, const uint32_t *lengths, size_t count);

// `facts` is an object, which is copied.
void dtf_column_end_file(dtf_column *column, json_t *facts);

// Commits the entry and maps it.
DTF_MUST_USE dtf_status dtf_column_finish(dtf_column *column, const dtf_cache *cache);

// `count` numbers from number `first`, as float32 for a float32 column and as int64 for any other.
void dtf_column_read(const dtf_column *column, int64_t first, int64_t count, dtf_dtype dtype, void *out);

// Of the numbers that are left after any truncation.
uint64_t dtf_column_hash(const dtf_column *column);

int64_t dtf_column_examples(const dtf_column *column);

// How many examples start before the file does. The index may be the number of files.
int64_t dtf_column_examples_before(const dtf_column *column, size_t file);

// The index of the example's first number. The example may be the one after the last.
int64_t dtf_column_example_start(const dtf_column *column, int64_t example);

// The first example that has the number.
int64_t dtf_column_example_of(const dtf_column *column, int64_t index);

// Pads lists on an open axis to this many items.
DTF_MUST_USE dtf_status dtf_column_set_length(dtf_column *column, int64_t length);

// Forgets numbers that no example below `size` has.
void dtf_column_truncate(dtf_column *column, int64_t size);

struct dtf_dataset {
    dtf_column *columns;
    int count;
    int64_t size;
};
