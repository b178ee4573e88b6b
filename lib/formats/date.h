// Dates and times as tables spell them, in the Gregorian calendar.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DTF_SECOND_MICROS INT64_C(1000000)
#define DTF_DAY_MICROS (86400 * DTF_SECOND_MICROS)

// How 01/02/2024 is read. Any other value says that it is not known.
typedef enum { DTF_DAY_FIRST, DTF_MONTH_FIRST } dtf_date_order;

typedef enum {
    DTF_DATE_READ,
    DTF_DATE_NONE,       // the text does not look like one
    DTF_DATE_AMBIGUOUS,  // the day and the month could be swapped
    DTF_DATE_NO_CENTURY, // its year has two digits
    DTF_DATE_IMPOSSIBLE, // such as 30 February
    DTF_DATE_BAD_ZONE,   // such as "CST", which names several
} dtf_date_outcome;

// Microseconds since 1970 in UTC, which is also the zone of a time that has none. A time of day alone is on the first
// day. Further digits of a second are dropped.
dtf_date_outcome dtf_date_parse(const char *text, size_t length, int order, int64_t *micros);

enum { DTF_DATE_TEXT_BYTES = 48 };

// "2024-02-01 03:04:05.25", without the time at midnight. Returns the length.
size_t dtf_date_format(int64_t micros, char text[DTF_DATE_TEXT_BYTES]);
