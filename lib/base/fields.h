// Reads a JSON object into a struct, by a table that also gives every error its wording.
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

enum { DTF_INTS_MAX = 16 };

typedef struct {
    bool given;
    int count;
    int64_t values[DTF_INTS_MAX];
} dtf_ints;

typedef enum {
    DTF_FIELD_BOOL,   // bool
    DTF_FIELD_INT,    // int64_t; 1e3 and 2.0 count as integers
    DTF_FIELD_REAL,   // double
    DTF_FIELD_STRING, // const char *, borrowed from the object
    DTF_FIELD_CHOICE, // an int or enum: the index of one of `choices`
    DTF_FIELD_INTS,   // dtf_ints, from a list of integers or a single one
    DTF_FIELD_JSON,   // json_t *, borrowed from the object
} dtf_field_kind;

// A table ends with a row that has no name. A name that starts with '_' is set by dtf itself and never suggested.
typedef struct dtf_field {
    const char *name;
    size_t offset;
    dtf_field_kind kind;
    bool required;
    double fallback;            // the default of a BOOL, INT, REAL or CHOICE; other kinds default to nothing
    double min, max;            // inclusive, for INT, REAL and INTS; unchecked when both are 0
    const char *const *choices; // ends with NULL
} dtf_field;

// A row whose key is the member's name: {DTF_FIELD(my_params, rate, REAL), .max = 1}.
#define DTF_FIELD(type, member, field_kind) \
    .name = #member, .offset = offsetof(type, member), .kind = DTF_FIELD_##field_kind

// A NULL object is an empty one, and a NULL table has no rows. An unknown key is an error.
DTF_MUST_USE dtf_status dtf_fields_parse(const dtf_field *fields, json_t *object, void *out);

// The index of `value` among `choices`, or an error that lists them.
DTF_MUST_USE dtf_status dtf_parse_choice(const json_t *value, const char *const *choices, int *index);

// True for an integer, and for a real that is exactly one.
bool dtf_json_to_int(const json_t *value, int64_t *out);
