// One value of a table or a record, as its file has it. Internal to this module.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum {
    DTF_VALUE_NULL,
    DTF_VALUE_BOOL,     // in `integer`
    DTF_VALUE_INTEGER,  // in `integer`
    DTF_VALUE_UNSIGNED, // above INT64_MAX; its bits are in `integer`
    DTF_VALUE_FLOAT,    // a float32 or narrower, in `real`
    DTF_VALUE_DOUBLE,   // in `real`
    DTF_VALUE_DATE,     // days since 1970, in `integer`
    DTF_VALUE_TIME,     // microseconds since 1970 in UTC, in `integer`
    DTF_VALUE_TEXT,     // UTF-8 in a format that has types, where "12" is no number; or bytes that need not be UTF-8
    DTF_VALUE_CELL,     // UTF-8 in a format that has none, trimmed and unquoted; it may be a number, a date or missing
} dtf_value_kind;

typedef struct {
    dtf_value_kind kind;
    union {
        int64_t integer;
        double real;
        struct {
            const char *text; // not terminated
            size_t length;
        };
    };
} dtf_value;
