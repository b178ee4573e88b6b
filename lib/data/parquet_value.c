#include "data/parquet_value.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MICROS_PER_DAY INT64_C(86400000000)

// So many digits survive a double, and fit an int64.
enum { DOUBLE_DIGITS = 15, INT64_DIGITS = 18 };

bool dtf_parquet_number_type(const dtf_parquet_column *column, dtf_number_type *type) {
    bool is_unsigned = column->meaning == DTF_PARQUET_UNSIGNED;
    if (column->meaning == DTF_PARQUET_FLOAT16)
        *type = DTF_NUMBER_F16;
    else if ((column->meaning != DTF_PARQUET_ITSELF && !is_unsigned) || column->physical >= DTF_PARQUET_BYTE_ARRAY)
        return false;
    else if (column->physical == DTF_PARQUET_INT32)
        *type = is_unsigned ? DTF_NUMBER_U32 : DTF_NUMBER_I32;
    else if (column->physical == DTF_PARQUET_INT64)
        *type = is_unsigned ? DTF_NUMBER_U64 : DTF_NUMBER_I64;
    else if (column->physical == DTF_PARQUET_BOOLEAN)
        *type = DTF_NUMBER_BOOL;
    else
        *type = column->physical == DTF_PARQUET_FLOAT ? DTF_NUMBER_F32 : DTF_NUMBER_F64;
    return true;
}

bool dtf_parquet_holds_texts(const dtf_parquet_column *column) {
    return column->meaning <= DTF_PARQUET_TEXT && column->physical >= DTF_PARQUET_BYTE_ARRAY;
}

static dtf_parquet_field_type integer_type(const dtf_parquet_column *column) {
    int step = column->physical == DTF_PARQUET_INT64 ? 3 : column->bits == 8 ? 0 : column->bits == 16 ? 1 : 2;
    return (column->meaning == DTF_PARQUET_UNSIGNED ? DTF_PARQUET_AS_UINT8 : DTF_PARQUET_AS_INT8) + step;
}

dtf_parquet_field_type dtf_parquet_carried_type(const dtf_parquet_column *column) {
    dtf_number_type type;
    if (dtf_parquet_number_type(column, &type))
        return type == DTF_NUMBER_BOOL  ? DTF_PARQUET_AS_BOOL
               : type == DTF_NUMBER_F64 ? DTF_PARQUET_AS_DOUBLE
               : type >= DTF_NUMBER_F16 ? DTF_PARQUET_AS_FLOAT
                                        : integer_type(column);
    switch (column->meaning) {
    case DTF_PARQUET_ITSELF:
        return DTF_PARQUET_AS_BYTES;
    case DTF_PARQUET_DURATION:
        return DTF_PARQUET_AS_DOUBLE;
    case DTF_PARQUET_DATE:
        return DTF_PARQUET_AS_DATE;
    case DTF_PARQUET_TIMESTAMP:
        return column->in_utc ? DTF_PARQUET_AS_TIMESTAMP : DTF_PARQUET_AS_LOCAL_TIMESTAMP;
    case DTF_PARQUET_DECIMAL:
        return column->scale == 0 && column->precision <= INT64_DIGITS ? DTF_PARQUET_AS_INT64
               : column->precision <= DOUBLE_DIGITS                    ? DTF_PARQUET_AS_DOUBLE
                                                                       : DTF_PARQUET_AS_TEXT;
    default:
        return DTF_PARQUET_AS_TEXT;
    }
}

static int64_t load_integer(const uint8_t *bytes, size_t width) {
    int64_t wide;
    int32_t narrow;
    memcpy(width == sizeof wide ? (void *)&wide : &narrow, bytes, width == sizeof wide ? sizeof wide : sizeof narrow);
    return width == sizeof wide ? wide : narrow;
}

static dtf_value number_value(dtf_number_type type, const uint8_t *bytes) {
    dtf_value value = {.kind = type == DTF_NUMBER_BOOL ? DTF_VALUE_BOOL : DTF_VALUE_INTEGER};
    float narrow;
    if (type == DTF_NUMBER_F64) {
        value.kind = DTF_VALUE_DOUBLE;
        memcpy(&value.real, bytes, sizeof value.real);
    } else if (type >= DTF_NUMBER_F16) {
        dtf_numbers_convert(type, bytes, 1, DTF_FLOAT32, &narrow);
        value = (dtf_value){.kind = DTF_VALUE_FLOAT, .real = narrow};
    } else {
        dtf_numbers_convert(type, bytes, 1, DTF_INT64, &value.integer);
        if (type == DTF_NUMBER_U64 && value.integer < 0)
            value.kind = DTF_VALUE_UNSIGNED;
    }
    return value;
}

static dtf_value text_value(dtf_value_kind kind, const char *text, size_t length) {
    return (dtf_value){.kind = kind, .text = text, .length = length};
}

static int64_t nanos_to_micros(int64_t nanos) {
    return nanos / 1000 - (nanos % 1000 < 0);
}

// Nanoseconds into a Julian day. Spark's own sum wraps for far dates, and wrapping here undoes that.
static int64_t int96_micros(const uint8_t *bytes) {
    enum { JULIAN_DAY_OF_1970 = 2440588 };
    uint64_t days = (uint64_t)(load_integer(bytes + sizeof(int64_t), sizeof(int32_t)) - JULIAN_DAY_OF_1970);
    return (int64_t)(days * MICROS_PER_DAY + (uint64_t)nanos_to_micros(load_integer(bytes, sizeof(int64_t))));
}

static dtf_status time_value(const dtf_parquet_column *column, const uint8_t *bytes, dtf_value *value) {
    int64_t count = load_integer(bytes, column->width);
    *value = (dtf_value){.kind = DTF_VALUE_TIME, .integer = count};
    if (column->physical == DTF_PARQUET_INT96)
        value->integer = int96_micros(bytes);
    else if (column->unit == DTF_PARQUET_NANOS)
        value->integer = nanos_to_micros(count);
    else if (column->unit == DTF_PARQUET_MILLIS && !dtf_checked_mul(count, 1000, &value->integer))
        return dtf_invalid("found %" PRId64 " milliseconds, expected a time within 290,000 years of 1970", count);
    return DTF_OK;
}

// In two parts, since a double cannot hold a year in nanoseconds.
static dtf_value in_seconds(int64_t count, int64_t per_second) {
    int64_t whole = count / per_second;
    return (dtf_value){.kind = DTF_VALUE_DOUBLE,
                       .real = (double)whole + (double)(count % per_second) / (double)per_second};
}

static dtf_value clock_text(uint64_t micros, dtf_parquet_room *room) {
    uint64_t seconds = micros / 1000000;
    int length = snprintf(room->chars, sizeof room->chars, "%02" PRIu64 ":%02d:%02d.%06d", seconds / 3600,
                          (int)(seconds / 60 % 60), (int)(seconds % 60), (int)(micros % 1000000));
    return text_value(DTF_VALUE_TEXT, room->chars, (size_t)length - (micros % 1000000 ? 0 : strlen(".000000")));
}

static dtf_value uuid_text(const uint8_t *bytes, dtf_parquet_room *room) {
    char *out = room->chars;
    for (int i = 0; i < 16; i++) {
        if (i >= 4 && i <= 10 && i % 2 == 0)
            *out++ = '-';
        *out++ = "0123456789abcdef"[bytes[i] >> 4];
        *out++ = "0123456789abcdef"[bytes[i] & 15];
    }
    return text_value(DTF_VALUE_TEXT, room->chars, (size_t)(out - room->chars));
}

// A decimal without its point: a sign and a magnitude, whose least word comes first.
typedef struct {
    bool negative;
    uint32_t words[DTF_PARQUET_MOST_DECIMAL_BYTES / sizeof(uint32_t)];
    size_t count; // up to the last that is not zero
} unscaled;

static void trim(unscaled *number) {
    while (number->count > 0 && number->words[number->count - 1] == 0)
        number->count--;
}

// From two's complement.
static unscaled read_unscaled(const uint8_t *bytes, size_t length, bool big_endian) {
    unscaled number = {.negative = bytes[big_endian ? 0 : length - 1] >> 7, .count = (length + 3) / 4};
    for (size_t i = 0, carry = number.negative; i < length; i++, carry >>= 8) {
        carry += bytes[big_endian ? length - 1 - i : i] ^ (number.negative ? 0xffU : 0);
        number.words[i / 4] |= (uint32_t)(carry & 0xff) << 8 * (i % 4);
    }
    trim(&number);
    return number;
}

// Gives the remainder.
static inline uint32_t divide(unscaled *number, uint32_t divisor) {
    uint64_t rest = 0;
    for (size_t i = number->count; i-- > 0; rest %= divisor) {
        rest = rest << 32 | number->words[i];
        number->words[i] = (uint32_t)(rest / divisor);
    }
    trim(number);
    return (uint32_t)rest;
}

// Ends at `end`, which is not written.
static char *write_decimal(unscaled number, int scale, char *end) {
    for (int digits = 0; number.count > 0 || digits <= scale; digits++) {
        if (digits == scale && scale > 0)
            *--end = '.';
        *--end = (char)('0' + divide(&number, 10));
    }
    if (number.negative)
        *--end = '-';
    return end;
}

static dtf_value decimal_text(unscaled number, int scale, dtf_parquet_room *room) {
    char *end = room->chars + sizeof room->chars, *text = write_decimal(number, scale, end);
    return text_value(DTF_VALUE_CELL, text, (size_t)(end - text));
}

static bool is_exact_as_double(const unscaled *number) {
    return number->count < 2 || (number->count == 2 && number->words[1] < 1U << 21);
}

static dtf_value decimal_number(unscaled number, int scale, dtf_parquet_room *room) {
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    bool has_point = scale > 0;
    for (unscaled tenth = number; scale > 0 && !is_exact_as_double(&number) && divide(&tenth, 10) == 0; scale--)
        number = tenth;
    uint64_t magnitude = (uint64_t)number.words[1] << 32 | number.words[0];
    // The quotient of two exact doubles is the nearest there is.
    if (has_point && is_exact_as_double(&number) && (size_t)scale < DTF_COUNT(powers))
        return (dtf_value){.kind = DTF_VALUE_DOUBLE,
                           .real = (number.negative ? -1 : 1) * (double)magnitude / powers[scale]};
    if (scale > 0) {
        char *exponent = room->chars + sizeof room->chars - sizeof "e-76";
        (void)snprintf(exponent, sizeof "e-76", "e-%d%d", scale / 10 % 10, scale % 10);
        return (dtf_value){.kind = DTF_VALUE_DOUBLE, .real = strtod(write_decimal(number, 0, exponent), NULL)};
    }
    if (number.count > 2 || (number.negative && magnitude > (uint64_t)INT64_MIN))
        return decimal_text(number, 0, room);
    return (dtf_value){.kind = !number.negative && magnitude > INT64_MAX ? DTF_VALUE_UNSIGNED : DTF_VALUE_INTEGER,
                       .integer = (int64_t)(number.negative ? -magnitude : magnitude)};
}

static dtf_status decimal_value(const dtf_parquet_column *column, const uint8_t *bytes, size_t length, bool carried,
                                dtf_parquet_room *room, dtf_value *value) {
    if (length == 0 || length > DTF_PARQUET_MOST_DECIMAL_BYTES)
        return dtf_invalid("found a decimal of %zu bytes, expected 1 to %d", length, DTF_PARQUET_MOST_DECIMAL_BYTES);
    unscaled number = read_unscaled(bytes, length, column->physical >= DTF_PARQUET_BYTE_ARRAY);
    bool as_text = carried && dtf_parquet_carried_type(column) == DTF_PARQUET_AS_TEXT;
    *value = (as_text ? decimal_text : decimal_number)(number, column->scale, room);
    return DTF_OK;
}

dtf_status dtf_parquet_value(const dtf_parquet_column *column, const dtf_parquet_values *values, size_t index,
                             bool carried, dtf_parquet_room *room, dtf_value *value) {
    size_t length = column->width ? column->width : values->varying[index].length;
    const uint8_t *bytes =
        column->width ? values->fixed + index * length : (const uint8_t *)values->varying[index].bytes;
    dtf_number_type type;
    switch (column->meaning) {
    case DTF_PARQUET_DECIMAL:
        return decimal_value(column, bytes, length, carried, room, value);
    case DTF_PARQUET_TIMESTAMP:
        return time_value(column, bytes, value);
    case DTF_PARQUET_TIME_OF_DAY:
        DTF_TRY(time_value(column, bytes, value));
        if (carried)
            *value = clock_text((uint64_t)value->integer, room);
        return DTF_OK;
    case DTF_PARQUET_DATE:
        *value = (dtf_value){.kind = DTF_VALUE_DATE, .integer = load_integer(bytes, length)};
        return DTF_OK;
    case DTF_PARQUET_DURATION:
        *value = in_seconds(load_integer(bytes, length), column->per_second);
        return DTF_OK;
    case DTF_PARQUET_NOTHING:
        *value = (dtf_value){.kind = DTF_VALUE_NULL};
        return DTF_OK;
    case DTF_PARQUET_UUID:
        *value = uuid_text(bytes, room);
        return DTF_OK;
    default:
        *value = dtf_parquet_number_type(column, &type) ? number_value(type, bytes)
                                                        : text_value(DTF_VALUE_TEXT, (const char *)bytes, length);
        return DTF_OK;
    }
}
