// A Parquet file's columns, from the tree of its schema.
#pragma once

#include "base/memory.h"
#include "formats/parquet/format.h"
#include "formats/parquet/thrift.h"

// What a column's physical values stand for.
typedef enum {
    DTF_PARQUET_ITSELF, // a boolean, a signed integer, a float or bytes
    DTF_PARQUET_TEXT,
    DTF_PARQUET_UNSIGNED,
    DTF_PARQUET_FLOAT16,
    DTF_PARQUET_DECIMAL,
    DTF_PARQUET_DATE,
    DTF_PARQUET_TIME_OF_DAY,
    DTF_PARQUET_TIMESTAMP,
    DTF_PARQUET_DURATION,
    DTF_PARQUET_UUID,
    DTF_PARQUET_NOTHING, // the Null type
} dtf_parquet_meaning;

// A field of the schema's root.
typedef struct {
    const char *name;
    const char *type; // for people: "int64", "list<string>", "struct"
    bool readable;    // it is single values or lists of them; only then is the rest set
    bool is_index;    // pandas stored a frame's index in it
    size_t leaf;      // the place of its chunk in a row group

    dtf_parquet_physical physical;
    size_t width; // of a value in bytes; 1 for a boolean, and 0 if they vary
    dtf_parquet_meaning meaning;
    int bits;             // of an integer, or 0 if they are the physical type's
    int precision, scale; // of a decimal
    int unit;             // of a time
    bool in_utc;          // and not in a zone that the file does not give
    int64_t per_second;   // the units of a duration

    int depth;                                       // of its lists
    uint8_t item_level[DTF_PARQUET_MOST_LIST_DEPTH]; // the definition level from which each list has an item
    uint8_t present_level;                           // that of a value which is not null
} dtf_parquet_column;

// Empty when zeroed.
typedef struct {
    dtf_parquet_column *items;
    size_t count, leaves;
    dtf_arena arena;
} dtf_parquet_schema;

// Reads the footer's list of SchemaElements. The schema is freed whether or not this fails.
DTF_MUST_USE dtf_status dtf_parquet_read_schema(dtf_thrift *in, size_t node_count, dtf_parquet_schema *schema);
void dtf_parquet_schema_free(dtf_parquet_schema *schema);

// A column's `type`, from that of its items.
const char *dtf_parquet_type_in_lists(const dtf_parquet_column *column, const char *items, dtf_arena *arena);

// An error that gives its type, unless it is readable.
DTF_MUST_USE dtf_status dtf_parquet_check_readable(const dtf_parquet_column *column);

// By the columns' names, and by the JSON that pandas leaves in a footer, which may be NULL.
void dtf_parquet_mark_indexes(dtf_parquet_schema *schema, const char *pandas, size_t length);
