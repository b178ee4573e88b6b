#include "data/coder.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "data/carry.h"
#include "data/census.h"
#include "data/coder_kinds.h"
#include "data/records.h"

dtf_phrase dtf_quote_text(const char *text, size_t length) {
    enum { LONGEST = 60 };
    size_t shown = DTF_MIN(length, LONGEST);
    while (shown > 0 && shown < length && (text[shown] & 0xc0) == 0x80)
        shown--;
    json_auto_t *valid = json_stringn(text, shown);
    dtf_phrase phrase = {"\""};
    for (size_t i = 0; i < shown; i++)
        phrase.chars[i + 1] = (unsigned char)text[i] < ' ' || (!valid && text[i] & 0x80) ? '?' : text[i];
    (void)snprintf(phrase.chars + shown + 1, sizeof phrase.chars - shown - 1, "%s\"", shown < length ? "..." : "");
    dtf_make_printable(phrase.chars);
    return phrase;
}

void dtf_list_name(dtf_text *list, const char *name, size_t length) {
    enum { LONGEST = 1000 };
    if (list->length < LONGEST)
        dtf_text_printf(list, "%s%s", list->length ? ", " : "", dtf_quote_text(name, length).chars);
    else if (list->chars[list->length - 1] == '"')
        dtf_text_printf(list, " and more");
}

static dtf_status learn_missing(dtf_coder *coder, int64_t *as_integer) {
    const dtf_source *source = &coder->column->source;
    json_t *missing = source->missing;
    coder->has_missing = missing || (source->auto_classes && !source->labels);
    // In a TFRecord an absent feature is missing, and a NaN is a value.
    coder->nan_is_missing = missing && coder->column->format != DTF_DATA_TFRECORD;
    *as_integer = (int64_t)json_array_size(source->fitted_classes);
    if (!coder->has_missing)
        return DTF_OK;
    if (source->census) {
        dtf_coder_put(coder, *as_integer = -1, coder->missing);
        return DTF_OK;
    }
    if (json_is_string(missing)) // scaling puts the mean in its place
        return dtf_coder_put_numbers(coder, DTF_NUMBER_F64, &(double){NAN}, 1, coder->missing);
    if (missing)
        dtf_json_to_int(missing, as_integer);
    if (!missing || (json_is_integer(missing) && coder->stored != DTF_NUMBER_F32))
        return dtf_coder_put_numbers(coder, DTF_NUMBER_I64, as_integer, 1, coder->missing);
    return dtf_coder_put_numbers(coder, DTF_NUMBER_F64, &(double){json_number_value(missing)}, 1, coder->missing);
}

static dtf_coder_kind kind_of(const dtf_source *source) {
    if (source->carried)
        return DTF_CODE_CARRIED;
    if (source->classes || source->auto_classes)
        return DTF_CODE_CLASSES;
    return source->keys ? DTF_CODE_KEYS : source->hash_buckets != DTF_NO_OPTION ? DTF_CODE_HASHES : DTF_CODE_NUMBERS;
}

static void store_as(dtf_coder *coder, dtf_column *column, dtf_number_type type) {
    column->stored = coder->stored = type;
    coder->size = dtf_number_size(type);
}

// The first release hashed a TFRecord's bytes as they are, and a table's cells never so.
static bool takes_texts_as_cells(const dtf_column *column) {
    const dtf_source *source = &column->source;
    bool hashed = source->hash_buckets != DTF_NO_OPTION;
    if (hashed && column->format == DTF_DATA_TFRECORD)
        return false;
    return !source->verbatim || (hashed && source->first_release);
}

static bool lacks_split(const dtf_column *column) {
    const dtf_source *source = &column->source;
    if (source->split || source->label != DTF_NO_OPTION)
        return false;
    if (source->pad || source->max_length != DTF_NO_OPTION || column->lists.per_example)
        return column->format == DTF_DATA_CSV && // the others have lists of their own
               (dtf_column_is_open(column) ||
                (dtf_names_a_column(source->columns) && column->width > (int64_t)dtf_item_count(source->columns)));
    return dtf_column_is_open(column) && column->width == 1;
}

static dtf_status init(dtf_coder *coder, dtf_column *column) {
    const dtf_source *source = &column->source;
    *coder = (dtf_coder){.column = column, .kind = kind_of(source), .splits = source->split != NULL};
    if (source->decimal)
        coder->style = (dtf_number_style){.mark = source->decimal[0], .given = true};
    coder->plain_integers = coder->kind == DTF_CODE_NUMBERS || coder->kind == DTF_CODE_KEYS;
    coder->texts_are_cells = coder->kind != DTF_CODE_NUMBERS && takes_texts_as_cells(column);
    coder->lacks_split = lacks_split(column);
    coder->plain_texts =
        !coder->splits && !coder->lacks_split && (coder->kind == DTF_CODE_HASHES || coder->kind == DTF_CODE_KEYS);
    store_as(coder, column, source->scale == DTF_NO_OPTION ? column->stored : DTF_NUMBER_F64);
    if (column->width != DTF_UNKNOWN && dtf_spec_bytes(&column->spec) > DTF_LONGEST_RECORD)
        return dtf_invalid("an example of %s is larger than the limit of %s", dtf_spec_text(&column->spec).chars,
                           dtf_bytes_text(DTF_LONGEST_RECORD).chars);
    dtf_dtype_span(column->spec.dtype, &coder->min, &coder->max);
    int64_t ids = DTF_MAX(source->hash_buckets, (int64_t)json_array_size(source->classes)), missing = 0;
    if (source->fitted_classes)
        ids = (int64_t)json_array_size(source->fitted_classes) + !source->labels;
    if (source->census)
        ids = DTF_MOST_CENSUS_TEXTS;
    if (ids - 1 > coder->max)
        return dtf_invalid("%" PRId64 " %s are more than %s can tell apart", ids,
                           coder->kind == DTF_CODE_CLASSES ? "classes" : "hash buckets",
                           dtf_dtype_names[column->spec.dtype]);
    DTF_TRY(dtf_coder_learn_ids(coder));
    DTF_TRY_IN(learn_missing(coder, &missing), "\"missing\"");
    // Ids are narrowed where they can be. The low half of `missing` is then the same number.
    if (column->spec.dtype == DTF_INT64 && ids > 0 && ids <= INT32_MAX && missing == (int32_t)missing)
        store_as(coder, column, DTF_NUMBER_I32);
    return DTF_OK;
}

dtf_status dtf_coders_init(dtf_decoding *decoding, dtf_coders *coders) {
    *coders = (dtf_coders){DTF_NEW_ARRAY(dtf_coder, decoding->count), decoding->count};
    for (size_t i = 0; i < coders->count; i++)
        DTF_TRY_IN(init(&coders->items[i], decoding->columns[i]), "data of \"%s\"", decoding->columns[i]->placeholder);
    return DTF_OK;
}

void dtf_coders_free(dtf_coders *coders) {
    DTF_EACH (coder, coders) {
        dtf_vocabulary_free(&coder->classes);
        dtf_arena_free(&coder->arena);
    }
    free(coders->items);
}

static dtf_value value_at(dtf_number_type type, const void *numbers, int64_t index) {
    const char *number = (const char *)numbers + (size_t)index * dtf_number_size(type);
    dtf_value value = {.kind = type == DTF_NUMBER_BOOL ? DTF_VALUE_BOOL : DTF_VALUE_INTEGER};
    if (type == DTF_NUMBER_F64) {
        value.kind = DTF_VALUE_DOUBLE;
        memcpy(&value.real, number, sizeof value.real);
    } else if (type >= DTF_NUMBER_F16) {
        float real;
        dtf_numbers_convert(type, number, 1, DTF_FLOAT32, &real);
        value = (dtf_value){.kind = DTF_VALUE_FLOAT, .real = real};
    } else if (type == DTF_NUMBER_U64) {
        memcpy(&value.integer, number, sizeof value.integer);
        value.kind = value.integer < 0 ? DTF_VALUE_UNSIGNED : DTF_VALUE_INTEGER;
    } else {
        dtf_numbers_convert(type, number, 1, DTF_INT64, &value.integer);
    }
    return value;
}

void dtf_numbers_widen(dtf_number_type type, const void *numbers, int64_t count, char *out) {
    for (int64_t i = 0; i < count; i++) {
        dtf_value value = value_at(type, numbers, i);
        double real = type >= DTF_NUMBER_F16             ? value.real
                      : value.kind == DTF_VALUE_UNSIGNED ? (double)(uint64_t)value.integer
                                                         : (double)value.integer;
        memcpy(out + (size_t)i * sizeof real, &real, sizeof real);
    }
}

static dtf_status put_numbers(const dtf_coder *coder, dtf_number_type type, const void *numbers, int64_t count,
                              char *out, int64_t *bad) {
    if (coder->stored != DTF_NUMBER_F64 || type == DTF_NUMBER_F64)
        DTF_TRY(dtf_numbers_check(type, numbers, count, coder->column->spec.dtype, bad));
    if (type == coder->stored && type != DTF_NUMBER_BOOL)
        memcpy(out, numbers, (size_t)count * coder->size);
    else if (coder->stored == DTF_NUMBER_F64)
        dtf_numbers_widen(type, numbers, count, out);
    else
        dtf_numbers_convert(type, numbers, count, dtf_number_dtype(coder->stored), out);
    return DTF_OK;
}

dtf_status dtf_coder_put_numbers(const dtf_coder *coder, dtf_number_type type, const void *numbers, int64_t count,
                                 char *out) {
    int64_t bad;
    return put_numbers(coder, type, numbers, count, out, &bad);
}

dtf_status dtf_code_missing(const dtf_coder *coder, dtf_value value, dtf_coded *out) {
    if (coder->has_missing) {
        out->missing++;
        memcpy(dtf_coded_extend(out, coder->size), coder->missing, coder->size);
        return DTF_OK;
    }
    bool text = value.kind == DTF_VALUE_CELL || value.kind == DTF_VALUE_TEXT;
    return dtf_invalid("found %s, expected %s; set \"missing\" to the value that stands in for a missing one",
                       value.kind == DTF_VALUE_NULL ? "a null"
                       : !text                      ? "NaN"
                       : value.length               ? dtf_quote_text(value.text, value.length).chars
                                                    : "an empty cell",
                       coder->kind == DTF_CODE_CLASSES   ? "a class"
                       : coder->kind == DTF_CODE_NUMBERS ? "a number"
                                                         : "a text");
}

dtf_status dtf_coder_check_single(const dtf_coder *coder, dtf_value text) {
    for (const char *separator = "|;, "; coder->lacks_split && *separator; separator++)
        if (memchr(text.text, *separator, text.length))
            return dtf_invalid(
                "found %s, which looks like a list; set \"split\" to \"%c\", or if it is one value, give "
                "the placeholder a fixed shape, without \"pad\" or \"max_length\"",
                dtf_quote_text(text.text, text.length).chars, *separator);
    return DTF_OK;
}

static dtf_status add_one(const dtf_coder *coder, int64_t position, dtf_value value, dtf_coded *out) {
    return coder->kind == DTF_CODE_NUMBERS ? dtf_code_number(coder, position, value, out)
                                           : dtf_code_id(coder, position, value, out);
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

static dtf_value trimmed_cell(const char *start, const char *end) {
    while (start < end && is_blank(*start))
        start++;
    while (start < end && is_blank(end[-1]))
        end--;
    return (dtf_value){.kind = DTF_VALUE_CELL, .text = start, .length = (size_t)(end - start)};
}

static const char *find_separator(const char *at, const char *end, const char *separator, size_t length) {
    if (length == 1 && *separator == ' ') {
        while (at < end && !is_blank(*at))
            at++;
        return at;
    }
    const char *found =
        length == 1 ? memchr(at, *separator, (size_t)(end - at)) : memmem(at, (size_t)(end - at), separator, length);
    return found ? found : end;
}

static dtf_status add_items(const dtf_coder *coder, int64_t position, dtf_value list, dtf_coded *out) {
    const char *separator = coder->column->source.split;
    if (list.length == 0 || dtf_coder_is_missing_cell(coder, list))
        return DTF_OK;
    const char *at = list.text, *end = at + list.length;
    if (*at == '[' && end[-1] == ']' && (*separator == ',' || list.length == 2 || at[1] == '\'' || at[1] == '"'))
        return dtf_invalid("found %s, which is a list in brackets; \"split\" expects only the items and what parts "
                           "them, and Parquet or JSON Lines keep lists as they are",
                           dtf_quote_text(list.text, list.length).chars);
    for (size_t length = strlen(separator);;) {
        const char *stop = find_separator(at, end, separator, length);
        dtf_value item = trimmed_cell(at, stop);
        // Among numbers a place may matter, so there an empty item is a missing one.
        if (item.length || (coder->kind == DTF_CODE_NUMBERS && stop < end && !is_blank(*separator)))
            DTF_TRY(add_one(coder, position, item, out));
        if (stop == end)
            return DTF_OK;
        at = stop + length;
    }
}

dtf_status dtf_coder_add(const dtf_coder *coder, int64_t position, dtf_value value, dtf_coded *out) {
    if (coder->kind == DTF_CODE_CARRIED)
        return dtf_carry_add(value, out);
    if (!coder->splits)
        return add_one(coder, position, value, out);
    if (value.kind == DTF_VALUE_TEXT || value.kind == DTF_VALUE_CELL)
        return add_items(coder, position, value, out);
    bool real = value.kind == DTF_VALUE_FLOAT || value.kind == DTF_VALUE_DOUBLE;
    return value.kind == DTF_VALUE_NULL || (real && isnan(value.real)) ? DTF_OK : add_one(coder, position, value, out);
}

// A denormal counts too: one by one it becomes zero, which must not depend on a NaN beside it.
static bool has_nan(const dtf_coder *coder, const char *numbers, int64_t count) {
    int found = 0;
    if (coder->stored == DTF_NUMBER_F32)
        for (int64_t i = 0; i < count; i++) {
            int32_t bits;
            memcpy(&bits, numbers + (size_t)i * sizeof bits, sizeof bits);
            bits &= INT32_MAX;
            found |= (bits > 0x7f800000) | ((bits > 0) & (bits < 0x00800000));
        }
    else if (coder->stored == DTF_NUMBER_F64)
        for (int64_t i = 0; i < count; i++)
            found |= isnan(((const double *)numbers)[i]) != 0;
    return found;
}

// False, with nothing added, if some number needs a closer look.
static bool add_in_bulk(const dtf_coder *coder, dtf_number_type type, const void *numbers, int64_t count,
                        dtf_coded *out) {
    bool real = type >= DTF_NUMBER_F16;
    if (!coder->plain_integers || (coder->kind == DTF_CODE_KEYS && (real || type == DTF_NUMBER_BOOL)))
        return false;
    size_t bytes = (size_t)count * coder->size;
    char *place = dtf_coded_extend(out, bytes);
    int64_t bad;
    bool own_bits = coder->kind == DTF_CODE_KEYS && type == DTF_NUMBER_U64;
    dtf_status status = put_numbers(coder, own_bits ? DTF_NUMBER_I64 : type, numbers, count, place, &bad);
    bool added = !status && !(real && (coder->nan_is_missing || coder->splits) && has_nan(coder, place, count));
    dtf_status_free(status);
    out->bytes.count -= added ? 0 : bytes;
    return added;
}

dtf_status dtf_coder_add_numbers(const dtf_coder *coder, int64_t position, dtf_number_type type, const void *numbers,
                                 int64_t count, dtf_coded *out, int64_t *bad) {
    if (count == 0 || add_in_bulk(coder, type, numbers, count, out))
        return DTF_OK;
    for (*bad = 0; *bad < count; ++*bad)
        DTF_TRY(dtf_coder_add(coder, position, value_at(type, numbers, *bad), out));
    return DTF_OK;
}
