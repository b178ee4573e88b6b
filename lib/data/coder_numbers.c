// Values that stand for amounts.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "data/coder_kinds.h"
#include "formats/date.h"

static dtf_phrase quote(dtf_value value) {
    return dtf_quote_text(value.text, value.length);
}

static void add_real(const dtf_coder *coder, double value, dtf_coded *out) {
    if (coder->stored == DTF_NUMBER_F64)
        memcpy(dtf_coded_extend(out, sizeof value), &value, sizeof value);
    else
        memcpy(dtf_coded_extend(out, sizeof(float)), &(float){(float)value}, sizeof(float));
}

static dtf_status add_typed(const dtf_coder *coder, dtf_number_type type, const void *number, dtf_coded *out) {
    _Alignas(int64_t) char coded[8];
    DTF_TRY(dtf_coder_put_numbers(coder, type, number, 1, coded));
    memcpy(dtf_coded_extend(out, coder->size), coded, coder->size);
    return DTF_OK;
}

static dtf_status add_integer(const dtf_coder *coder, dtf_value value, dtf_coded *out) {
    bool is_unsigned = value.kind == DTF_VALUE_UNSIGNED;
    if (!is_unsigned && value.integer >= coder->min && value.integer <= coder->max) {
        dtf_coder_put(coder, value.integer, dtf_coded_extend(out, coder->size));
        return DTF_OK;
    }
    bool real = coder->column->spec.dtype == DTF_FLOAT32;
    if (real && coder->column->source.round) {
        add_real(coder, is_unsigned ? (double)(uint64_t)value.integer : (double)value.integer, out);
        return DTF_OK;
    }
    dtf_status status = add_typed(coder, is_unsigned ? DTF_NUMBER_U64 : DTF_NUMBER_I64, &value.integer, out);
    if (!status || !(real || is_unsigned))
        return status;
    dtf_status hinted = dtf_invalid("%s; %s", status->message,
                                    real ? "set \"scale\" to \"standard\", or \"round\" to true to allow that"
                                         : "for a column of ids, set \"keys\" or \"hash_buckets\"");
    dtf_status_free(status);
    return hinted;
}

static dtf_status add_time(const dtf_coder *coder, int64_t micros, dtf_coded *out) {
    bool round = coder->column->source.round, whole = micros % DTF_SECOND_MICROS == 0, fits;
    int64_t floored = micros / DTF_SECOND_MICROS - (micros % DTF_SECOND_MICROS < 0);
    double seconds = (double)micros / DTF_SECOND_MICROS, change = fabs((float)seconds - seconds);
    if (coder->column->spec.dtype == DTF_FLOAT32) {
        fits = coder->stored == DTF_NUMBER_F64 || round || change < 0.01;
        if (fits)
            add_real(coder, seconds, out);
    } else {
        fits = (whole || round) && floored >= coder->min && floored <= coder->max;
        if (fits)
            dtf_coder_put(coder, floored, dtf_coded_extend(out, coder->size));
    }
    if (fits)
        return DTF_OK;
    char text[DTF_DATE_TEXT_BYTES];
    dtf_date_format(micros, text);
    if (coder->stored == DTF_NUMBER_F32)
        return dtf_invalid("found the time %s, which float32 would move by %s; set \"scale\" to \"standard\", read it "
                           "as int64, or set \"round\" to true to allow that",
                           text, dtf_duration_text(change).chars);
    if (!whole && !round)
        return dtf_invalid("found the time %s, expected whole seconds; set \"round\" to true to drop the fraction",
                           text);
    return dtf_invalid("found the time %s, whose seconds since 1970 do not fit %s", text,
                       dtf_dtype_names[coder->column->spec.dtype]);
}

static dtf_status add_date_text(const dtf_coder *coder, int64_t position, dtf_value value, dtf_coded *out) {
    int64_t micros;
    switch (dtf_date_parse(value.text, value.length, coder->column->source.dates, &micros)) {
    case DTF_DATE_READ:
        dtf_note_date(&out->sightings, position, micros);
        return add_time(coder, micros, out);
    case DTF_DATE_AMBIGUOUS:
        return dtf_invalid("found the date %s, which may have the day or the month first; set \"dates\" to "
                           "\"day_first\" or \"month_first\"",
                           quote(value).chars);
    case DTF_DATE_NO_CENTURY:
        return dtf_invalid("found %s, which is a date without its century; save the years with four digits",
                           quote(value).chars);
    case DTF_DATE_IMPOSSIBLE:
        return dtf_invalid("found %s, which is not a date or a time that exists%s", quote(value).chars,
                           coder->column->source.dates == DTF_NO_OPTION ? "" : ", in the order that \"dates\" gives");
    case DTF_DATE_BAD_ZONE:
        return dtf_invalid("found the time %s, expected its zone as UTC or as an offset, such as -05:00",
                           quote(value).chars);
    default: // text in a float32 column is more likely a slip than a category
        DTF_TRY(dtf_coder_check_single(coder, value));
        return dtf_invalid("found %s%s, expected a number%s", value.kind == DTF_VALUE_TEXT ? "the text " : "",
                           quote(value).chars,
                           coder->column->spec.dtype == DTF_FLOAT32
                               ? ""
                               : "; for a column of texts, set \"classes\" or \"hash_buckets\" or \"keys\"");
    }
}

// A number that is written with a fraction or an exponent is a measurement, and is expected to be rounded.
static bool changes_integer(const dtf_decimal *number, float real) {
    return !number->infinite && !number->real &&
           (number->exponent != 0 || fabsf(real) >= 0x1p64F || (uint64_t)fabsf(real) != number->digits);
}

static dtf_status add_real_cell(const dtf_coder *coder, dtf_value cell, const dtf_decimal *number, dtf_coded *out) {
    float real;
    if (!dtf_decimal_to_float(number, &real))
        return dtf_invalid("found %s, which is too large for float32", quote(cell).chars);
    if (coder->stored == DTF_NUMBER_F64) {
        add_real(coder, real == 0 ? real : dtf_decimal_to_double(number), out);
        return DTF_OK;
    }
    if (fabsf(real) >= 0x1p24F && !coder->column->source.round && changes_integer(number, real))
        return dtf_invalid(
            "found %s, an integer that float32 would change to %.0f; set \"round\" to true to allow that",
            quote(cell).chars, real);
    memcpy(dtf_coded_extend(out, sizeof real), &real, sizeof real);
    return DTF_OK;
}

static dtf_status add_cell(const dtf_coder *coder, int64_t position, dtf_value cell, dtf_coded *out) {
    if (cell.length <= 4 && (cell.length == 0 || cell.text[0] > '9' || cell.text[0] == '#') &&
        dtf_is_missing_value(cell.text, cell.length))
        return dtf_code_missing(coder, cell, out);
    dtf_decimal number;
    bool is_number;
    DTF_TRY(dtf_cell_number(coder->style, cell.text, cell.length, &number, &is_number));
    if (!is_number && dtf_coder_is_missing_cell(coder, cell))
        return dtf_code_missing(coder, cell, out);
    if (!is_number)
        return add_date_text(coder, position, cell, out);
    dtf_note_number(&out->sightings, position);
    if (coder->column->spec.dtype == DTF_FLOAT32)
        return add_real_cell(coder, cell, &number, out);
    int64_t value;
    if (!dtf_decimal_to_int64(&number, &value) || value < coder->min || value > coder->max)
        return dtf_invalid(
            "found %s, expected %s, an integer from %" PRId64 " to %" PRId64 "%s", quote(cell).chars,
            dtf_dtype_names[coder->column->spec.dtype], coder->min, coder->max,
            cell.length >= 19 && number.exponent >= 0 ? "; for a column of ids, set \"keys\" or \"hash_buckets\"" : "");
    dtf_coder_put(coder, value, dtf_coded_extend(out, coder->size));
    return DTF_OK;
}

dtf_status dtf_code_number(const dtf_coder *coder, int64_t position, dtf_value value, dtf_coded *out) {
    int64_t micros;
    switch (value.kind) {
    case DTF_VALUE_CELL:
        return add_cell(coder, position, value, out);
    case DTF_VALUE_TEXT:
        return add_date_text(coder, position, value, out);
    case DTF_VALUE_NULL:
        return dtf_code_missing(coder, value, out);
    case DTF_VALUE_FLOAT:
    case DTF_VALUE_DOUBLE:
        if (isnan(value.real) && coder->nan_is_missing)
            return dtf_code_missing(coder, value, out);
        dtf_note_number(&out->sightings, position);
        return add_typed(coder, DTF_NUMBER_F64, &value.real, out);
    case DTF_VALUE_DATE:
        if (!dtf_checked_mul(value.integer, DTF_DAY_MICROS, &micros))
            return dtf_invalid("found a date %" PRId64 " days from 1970, which is out of range", value.integer);
        return add_time(coder, micros, out);
    case DTF_VALUE_TIME:
        return add_time(coder, value.integer, out);
    default:
        dtf_note_number(&out->sightings, position);
        return add_integer(coder, value, out);
    }
}
