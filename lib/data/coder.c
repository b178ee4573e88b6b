#include "data/coder.h"

#include <inttypes.h>
#include <stdio.h>

#include "data/records.h"
#include "formats/decimal.h"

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

static dtf_phrase integer_text(int64_t value) {
    dtf_phrase text;
    (void)snprintf(text.chars, sizeof text.chars, "%" PRId64, value);
    return text;
}

static const char *class_text(const json_t *item, dtf_phrase *room) {
    *room = integer_text(json_integer_value(item));
    return json_is_string(item) ? json_string_value(item) : room->chars;
}

static void learn_texts(dtf_coder *coder) {
    const dtf_source *source = &coder->column->source;
    int64_t *indexes = DTF_ARENA_ARRAY(&coder->arena, int64_t, json_array_size(source->classes));
    size_t i;
    json_t *item;
    json_array_foreach (source->classes, i, item) {
        dtf_phrase room;
        indexes[i] = (int64_t)i;
        dtf_map_put(&coder->classes, dtf_arena_strdup(&coder->arena, class_text(item, &room)), &indexes[i]);
    }
    if (source->hash_buckets == DTF_NO_OPTION)
        return;
    coder->buckets = (uint64_t)source->hash_buckets;
    coder->seeds = DTF_ARENA_ARRAY(&coder->arena, uint64_t, DTF_MAX(coder->column->width, 0));
    for (int64_t position = 0; position < coder->column->width; position++) {
        char prefix[24];
        coder->seeds[position] =
            dtf_hash_bytes(prefix, (size_t)snprintf(prefix, sizeof prefix, "%" PRId64 ":", position));
    }
}

static dtf_status learn_missing(dtf_coder *coder, int64_t *as_integer) {
    json_t *missing = coder->column->source.missing;
    coder->has_missing = missing != NULL;
    if (!missing)
        return DTF_OK;
    dtf_json_to_int(missing, as_integer);
    if (json_is_integer(missing) && coder->stored != DTF_NUMBER_F32)
        return dtf_coder_put_numbers(coder, DTF_NUMBER_I64, as_integer, 1, coder->missing);
    return dtf_coder_put_numbers(coder, DTF_NUMBER_F64, &(double){json_number_value(missing)}, 1, coder->missing);
}

static dtf_status init(dtf_coder *coder, dtf_column *column) {
    const dtf_source *source = &column->source;
    *coder = (dtf_coder){.column = column, .stored = column->stored, .size = dtf_number_size(column->stored)};
    if (column->width != DTF_UNKNOWN && dtf_spec_bytes(&column->spec) > DTF_LONGEST_RECORD)
        return dtf_invalid("an example of %s is larger than the limit of %s", dtf_spec_text(&column->spec).chars,
                           dtf_bytes_text(DTF_LONGEST_RECORD).chars);
    dtf_dtype_span(column->spec.dtype, &coder->min, &coder->max);
    int64_t ids = DTF_MAX(source->hash_buckets, (int64_t)json_array_size(source->classes)), missing = 0;
    if (ids - 1 > coder->max)
        return dtf_invalid("%" PRId64 " %s are more than %s can tell apart", ids,
                           source->classes ? "classes" : "hash buckets", dtf_dtype_names[column->spec.dtype]);
    learn_texts(coder);
    DTF_TRY_IN(learn_missing(coder, &missing), "\"missing\"");
    // Ids are narrowed where they can be. The low half of `missing` is then the same number.
    if (column->spec.dtype == DTF_INT64 && ids > 0 && ids <= INT32_MAX && missing == (int32_t)missing) {
        column->stored = coder->stored = DTF_NUMBER_I32;
        coder->size = sizeof(int32_t);
    }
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
        dtf_map_free(&coder->classes);
        dtf_arena_free(&coder->arena);
    }
    free(coders->items);
}

dtf_status dtf_coder_put_numbers(const dtf_coder *coder, dtf_number_type type, const void *numbers, int64_t count,
                                 char *out) {
    int64_t bad;
    DTF_TRY(dtf_numbers_check(type, numbers, count, coder->column->spec.dtype, &bad));
    if (type == coder->stored && type != DTF_NUMBER_BOOL)
        memcpy(out, numbers, (size_t)count * coder->size);
    else
        dtf_numbers_convert(type, numbers, count, dtf_number_dtype(coder->stored), out);
    return DTF_OK;
}

int64_t dtf_coder_find_class(const dtf_coder *coder, const char *text) {
    const int64_t *index = dtf_map_get(&coder->classes, text);
    int64_t value;
    for (const char *mark = ".,"; !index && *mark; mark++) {
        dtf_decimal number;
        if (dtf_decimal_parse(text, strlen(text), *mark, &number) && !number.grouped && !number.has_unit &&
            dtf_decimal_to_int64(&number, &value))
            index = dtf_map_get(&coder->classes, integer_text(value).chars);
    }
    return index ? *index : -1;
}

dtf_status dtf_coder_unknown_class(const dtf_coder *coder, const char *text) {
    DTF_AUTO_FREE dtf_text known = {0};
    dtf_speller speller = {.wrong = text};
    size_t i;
    json_t *item;
    json_array_foreach (coder->column->source.classes, i, item) {
        dtf_phrase room;
        const char *name = class_text(item, &room);
        dtf_list_name(&known, name, strlen(name));
        if (json_is_string(item))
            dtf_speller_offer(&speller, name);
    }
    // Such a text looks just like the class that it fails to match.
    bool combining = strchr(text, '\xcc') != NULL;
    return dtf_invalid("found %s%s, expected one of the classes %s%s", dtf_quote_text(text, strlen(text)).chars,
                       combining ? " (with its accents as separate characters)" : "", dtf_text_get(&known),
                       dtf_speller_hint(&speller).chars);
}
