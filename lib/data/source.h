// One SOURCE of a graph file's `data` section: a path, a list of paths, or an object with `path` and options.
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/status.h"
#include "data/image_options.h"

// Checks all that can be checked without opening a file.
DTF_MUST_USE dtf_status dtf_source_check(json_t *source);

// A new source with the same options and another path, which may be a glob.
json_t *dtf_source_with_path(json_t *source, const char *path);

// A new split, {PLACEHOLDER: SOURCE}, in which every source has the path. Unlike sources that are changed one by one,
// these also read a table that lacks the numbered columns of the placeholders that are not requested, as labels are
// not. A source may be JSON's null, for a placeholder that has none.
json_t *dtf_split_with_path(json_t *split, const char *path);

// A new source for evaluation or prediction, which is read as `trained_on`, the placeholder's source in training. That
// may be NULL.
json_t *dtf_source_like(json_t *source, json_t *trained_on);

// A new object, which shares its members.
json_t *dtf_source_copy(json_t *source);

#define DTF_TRAINED_ON_KEY "_trained_on"
#define DTF_FIT_KEY "_fit"
#define DTF_MODEL_KEY "_model"
#define DTF_NAMES_KEY "_names"
#define DTF_ONE_HOT_KEY "_one_hot"
#define DTF_WHOLE_SPLIT_KEY "_whole_split"
#define DTF_LABELS_KEY "_labels"
#define DTF_FIRST_RELEASE_KEY "_first_release"
#define DTF_REPLACED_KEY "_replaced"
#define DTF_CARRIED_NAMES_KEY "_carried_names"

typedef enum {
    DTF_DATA_IDX,
    DTF_DATA_NPY,
    DTF_DATA_CSV,
    DTF_DATA_TFRECORD,
    DTF_DATA_BYTES,
    DTF_DATA_PARQUET,
    DTF_DATA_JSONL,
    DTF_DATA_IMAGES,
    DTF_DATA_FORMAT_COUNT,
} dtf_data_format;

// Indexed by format and ended by NULL.
extern const char *const dtf_data_format_names[];

typedef enum { DTF_SKIP_ODD_ROWS, DTF_KEEP_ODD_ROWS } dtf_odd_rows;

enum { DTF_NO_OPTION = -1, DTF_MAX_TABLE_COLUMNS = 1 << 20 };
enum { DTF_MOST_CLASSES = 1000000, DTF_MOST_CLASS_BYTES = 16000000 }; // that are fitted

// It borrows from the JSON. A number or a choice that is left out is DTF_NO_OPTION, and anything else NULL.
typedef struct {
    json_t *path;
    int format;       // a dtf_data_format
    unsigned formats; // a bit for each format that the options allow
    json_t *columns, *except, *header;
    const char *delimiter, *decimal, *encoding;
    int64_t skip_lines;
    json_t *quotes;
    int odd_rows;          // a dtf_odd_rows
    json_t *split_columns; // what all the sources of its split list in `columns`; set by dtf_split_with_path
    json_t *replaced;      // the path that it had before that, or JSON's null if it had no source
    json_t *trained_on;    // set by dtf_source_like; JSON's null if training has none
    json_t *model;         // the entry of data/coding.h that binds it; only `true` once its options have been taken
    json_t *learnt_names;  // of the columns that the model was trained on
    json_t *one_hot;       // the "node" and "depth" of one that takes its values
    int64_t whole_split;   // if the split was written as one source, for how many placeholders
    json_t *classes;       // only if they are listed
    json_t *missing;
    bool auto_classes, per_column;
    int64_t min_count;
    int scale;   // 0 for "standard"
    json_t *fit; // what was fitted on the training data, if that is known; see data/coding.h
    json_t *fitted_classes;
    bool labels;        // a loss takes them, so a text that was not fitted is an error
    bool first_release; // the model is from then, and so has learnt the hashes of texts as they were spelt
    bool verbatim;
    int dates;                 // a dtf_date_order
    struct dtf_census *census; // no option: it is set while the classes are being fitted
    bool round;
    int64_t hash_buckets;
    bool keys;
    const char *split; // what parts the items of a list in one cell
    json_t *pad;
    int64_t max_length;
    bool carried;          // its values are kept as they are, for --carry
    json_t *carried_names; // they serve as `columns` and as `feature`, since --carry does not know the format
    json_t *feature;
    int decode_raw; // a dtf_number_type
    int64_t window, offset, stride;
    int label; // a dtf_image_label
    json_t *resize, *random_crop;
    dtf_image_framing framing; // what those two say
    int64_t background;
} dtf_source;

DTF_MUST_USE dtf_status dtf_source_parse(json_t *json, dtf_source *source);

DTF_MUST_USE dtf_status dtf_source_check_fit(const dtf_source *source, const json_t *fit);

// A bit for each format that has the option.
unsigned dtf_option_formats(const char *key);

// True for an option that tells which rows a table's file has, and how they are written.
bool dtf_option_is_layout(const char *key);

// An error that names an option which does not go with the format, if there is one.
DTF_MUST_USE dtf_status dtf_source_check_format(json_t *json, dtf_data_format format);

// Options such as `path` and `columns` are one item or a list of them.
static inline size_t dtf_item_count(const json_t *items) {
    return json_is_array(items) ? json_array_size(items) : items != NULL;
}

static inline json_t *dtf_item_at(json_t *items, size_t index) {
    return json_is_array(items) ? json_array_get(items, index) : items;
}

// A new reference.
static inline json_t *dtf_item_list(json_t *items) {
    return json_is_array(items) ? json_incref(items) : json_pack("[O]", items);
}

// True for a column's number, and for a text such as "3" or "14-39".
bool dtf_column_span(const json_t *item, int64_t *first, int64_t *last);

bool dtf_names_a_column(json_t *items);
