#include "data/source.h"

#include <string.h>

#include "base/fields.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/number.h"

const char *const dtf_data_format_names[] = {"idx",     "npy",   "csv",    "tfrecord", "bytes",
                                             "parquet", "jsonl", "images", NULL};

enum {
    CSV = 1 << DTF_DATA_CSV,
    TFRECORD = 1 << DTF_DATA_TFRECORD,
    BYTES = 1 << DTF_DATA_BYTES,
    ARRAYS = 1 << DTF_DATA_IDX | 1 << DTF_DATA_NPY,
    IMAGES = 1 << DTF_DATA_IMAGES,
    TABLES = CSV | 1 << DTF_DATA_PARQUET | 1 << DTF_DATA_JSONL,
    WITH_COLUMNS = TABLES | TFRECORD | IMAGES,
    ANY_FORMAT = (1 << DTF_DATA_FORMAT_COUNT) - 1,
};

static const struct {
    const char *key;
    unsigned formats;
} uses[] = {
    {"columns", TABLES},
    {"except", TABLES},
    {"header", CSV},
    {"delimiter", CSV},
    {"decimal", CSV},
    {"encoding", CSV},
    {"skip_lines", CSV},
    {"quotes", CSV},
    {"odd_rows", TABLES},
    {"round", TABLES | TFRECORD},
    {"feature", TFRECORD},
    {"decode_raw", TFRECORD},
    {"window", BYTES},
    {"offset", BYTES},
    {"stride", BYTES},
    {"classes", TABLES | TFRECORD | IMAGES},
    {"missing", TABLES | TFRECORD},
    {"hash_buckets", TABLES | TFRECORD},
    {"keys", TABLES | TFRECORD},
    {"min_count", TABLES | TFRECORD},
    {"per_column", TABLES | TFRECORD},
    {"verbatim", TABLES | TFRECORD},
    {"dates", TABLES | TFRECORD},
    {"scale", TABLES | TFRECORD | ARRAYS},
    {"split", TABLES | TFRECORD},
    {"pad", TABLES | TFRECORD},
    {"max_length", TABLES | TFRECORD},
    {"label", IMAGES},
    {"resize", IMAGES},
    {"random_crop", IMAGES},
    {"background", IMAGES},
};

#define SPLIT_COLUMNS "_split_columns"

#define OPTIONAL_INT(member, least) \
    { DTF_FIELD(dtf_source, member, INT), .fallback = DTF_NO_OPTION, .min = (least), .max = 0x1p62 }

#define HIDDEN(key, member, type) \
    { .name = (key), .offset = offsetof(dtf_source, member), .kind = DTF_FIELD_##type }

static const char *const odd_rows_names[] = {"skip", "keep", NULL};
static const char *const scale_names[] = {"standard", NULL};
static const char *const date_order_names[] = {"day_first", "month_first", NULL};

static const dtf_field fields[] = {
    {DTF_FIELD(dtf_source, path, JSON), .required = true},
    {DTF_FIELD(dtf_source, format, CHOICE), .fallback = DTF_NO_OPTION, .choices = dtf_data_format_names},
    {DTF_FIELD(dtf_source, columns, JSON)},
    {DTF_FIELD(dtf_source, except, JSON)},
    {DTF_FIELD(dtf_source, header, JSON)},
    {DTF_FIELD(dtf_source, delimiter, STRING)},
    {DTF_FIELD(dtf_source, decimal, STRING)},
    {DTF_FIELD(dtf_source, encoding, STRING)},
    OPTIONAL_INT(skip_lines, 0),
    {DTF_FIELD(dtf_source, quotes, JSON)},
    {DTF_FIELD(dtf_source, odd_rows, CHOICE), .fallback = DTF_NO_OPTION, .choices = odd_rows_names},
    {DTF_FIELD(dtf_source, round, BOOL)},
    {DTF_FIELD(dtf_source, classes, JSON)},
    {DTF_FIELD(dtf_source, missing, JSON)},
    OPTIONAL_INT(hash_buckets, 1),
    {DTF_FIELD(dtf_source, keys, BOOL)},
    OPTIONAL_INT(min_count, 1),
    {DTF_FIELD(dtf_source, per_column, BOOL)},
    {DTF_FIELD(dtf_source, verbatim, BOOL)},
    {DTF_FIELD(dtf_source, scale, CHOICE), .fallback = DTF_NO_OPTION, .choices = scale_names},
    {DTF_FIELD(dtf_source, dates, CHOICE), .fallback = DTF_NO_OPTION, .choices = date_order_names},
    HIDDEN(DTF_FIT_KEY, fit, JSON),
    HIDDEN(DTF_MODEL_KEY, model, JSON),
    HIDDEN(DTF_NAMES_KEY, learnt_names, JSON),
    HIDDEN(DTF_ONE_HOT_KEY, one_hot, JSON),
    HIDDEN(DTF_WHOLE_SPLIT_KEY, whole_split, INT),
    HIDDEN(DTF_LABELS_KEY, labels, BOOL),
    HIDDEN(DTF_FIRST_RELEASE_KEY, first_release, BOOL),
    {DTF_FIELD(dtf_source, split, STRING)},
    {DTF_FIELD(dtf_source, pad, JSON)},
    OPTIONAL_INT(max_length, 1),
    {DTF_FIELD(dtf_source, label, CHOICE), .fallback = DTF_NO_OPTION, .choices = dtf_image_label_names},
    {DTF_FIELD(dtf_source, resize, JSON)},
    {DTF_FIELD(dtf_source, random_crop, JSON)},
    {DTF_FIELD(dtf_source, background, INT), .fallback = DTF_NO_OPTION, .max = UINT8_MAX},
    {.name = "_carried", .offset = offsetof(dtf_source, carried), .kind = DTF_FIELD_BOOL},
    {.name = DTF_CARRIED_NAMES_KEY, .offset = offsetof(dtf_source, carried_names), .kind = DTF_FIELD_JSON},
    {DTF_FIELD(dtf_source, feature, JSON)},
    {DTF_FIELD(dtf_source, decode_raw, CHOICE), .fallback = DTF_NO_OPTION, .choices = dtf_number_names},
    OPTIONAL_INT(window, 1),
    OPTIONAL_INT(offset, 0),
    OPTIONAL_INT(stride, 1),
    {.name = SPLIT_COLUMNS, .offset = offsetof(dtf_source, split_columns), .kind = DTF_FIELD_JSON},
    {.name = DTF_REPLACED_KEY, .offset = offsetof(dtf_source, replaced), .kind = DTF_FIELD_JSON},
    {.name = DTF_TRAINED_ON_KEY, .offset = offsetof(dtf_source, trained_on), .kind = DTF_FIELD_JSON},
    {0},
};

static dtf_status expected(const char *key, const char *what, const json_t *found) {
    return dtf_invalid("\"%s\": expected %s, found %s", key, what, dtf_json_describe(found).chars);
}

static dtf_status check_names(const char *key, const char *what, json_t *names) {
    if (dtf_item_count(names) == 0)
        return expected(key, what, names);
    for (size_t i = 0; i < dtf_item_count(names); i++)
        if (json_string_length(dtf_item_at(names, i)) == 0)
            return expected(key, what, dtf_item_at(names, i));
    return DTF_OK;
}

static bool take_index(const char **at, int64_t *index) {
    size_t digits = strspn(*at, "0123456789");
    *index = digits ? strtoll(*at, NULL, 10) : 0;
    *at += digits;
    return digits > 0;
}

bool dtf_column_span(const json_t *item, int64_t *first, int64_t *last) {
    const char *at = json_string_value(item);
    if (at ? !take_index(&at, first) : !dtf_json_to_int(item, first))
        return false;
    *last = *first;
    if (at && *at == '-') {
        at++;
        if (!take_index(&at, last))
            return false;
    }
    return (!at || *at == '\0') && *first >= 0 && *first <= *last && *last < DTF_MAX_TABLE_COLUMNS;
}

static dtf_status check_columns(const char *key, json_t *items) {
    int64_t first, last;
    for (size_t i = 0; i < dtf_item_count(items); i++)
        if (!json_is_string(dtf_item_at(items, i)) && !dtf_column_span(dtf_item_at(items, i), &first, &last))
            return expected(key, "names, numbers from 0, or ranges such as \"14-39\"", dtf_item_at(items, i));
    return DTF_OK;
}

static dtf_status check_classes(json_t *classes) {
    if (json_array_size(classes) == 0)
        return expected("classes", "a list of the labels' texts, or \"auto\"", classes);
    json_auto_t *seen = json_object();
    size_t i;
    json_t *item;
    json_array_foreach (classes, i, item) {
        if (!json_is_string(item) && !json_is_integer(item))
            return expected("classes", "texts or integers", item);
        dtf_phrase described = dtf_json_describe(item);
        const char *text = json_is_string(item) ? json_string_value(item) : described.chars;
        if (json_object_get(seen, text))
            return dtf_invalid("\"classes\": \"%s\" is listed twice", text);
        json_object_set_new(seen, text, json_true());
    }
    return DTF_OK;
}

static dtf_status check_dialect(json_t *json, dtf_source *source) {
    if (source->delimiter && (strcmp(source->delimiter, "\\t") == 0 || strcmp(source->delimiter, "tab") == 0))
        source->delimiter = "\t";
    if (source->delimiter &&
        (!source->delimiter[0] || strlen(source->delimiter) > 7 || strpbrk(source->delimiter, "\"\r\n")))
        return expected("delimiter", "1 to 7 bytes without a quote or a line end", json_object_get(json, "delimiter"));
    if (source->decimal && strcmp(source->decimal, ".") != 0 && strcmp(source->decimal, ",") != 0)
        return expected("decimal", "\".\" or \",\"", json_object_get(json, "decimal"));
    if (source->header && !json_is_boolean(source->header))
        return expected("header", "true or false", source->header);
    if (source->quotes && !json_is_boolean(source->quotes))
        return expected("quotes", "true or false", source->quotes);
    return DTF_OK;
}

static bool is_word(const json_t *json, const char *word) {
    return json_is_string(json) && strcmp(json_string_value(json), word) == 0;
}

static bool is_set(const json_t *json, const char *key) {
    return json_object_get(json, key) && !json_is_false(json_object_get(json, key));
}

static dtf_status check_rivals(const json_t *json) {
    static const char *const rivals[][2] = {
        {"columns", "except"},     {"classes", "hash_buckets"},    {"classes", "keys"},    {"hash_buckets", "keys"},
        {"classes", "scale"},      {"hash_buckets", "scale"},      {"keys", "scale"},      {"split", "decode_raw"},
        {"classes", "decode_raw"}, {"hash_buckets", "decode_raw"}, {"keys", "decode_raw"},
    };
    for (size_t i = 0; i < DTF_COUNT(rivals); i++)
        if (is_set(json, rivals[i][0]) && is_set(json, rivals[i][1]))
            return dtf_invalid("give \"%s\" or \"%s\", not both", rivals[i][0], rivals[i][1]);
    return DTF_OK;
}

static bool is_list_of_texts(const json_t *list) {
    bool texts = json_is_array(list);
    for (size_t i = 0; i < json_array_size(list); i++)
        texts &= json_is_string(json_array_get(list, i));
    return texts;
}

dtf_status dtf_source_check_fit(const dtf_source *source, const json_t *fit) {
    const json_t *classes = json_object_get(fit, "classes"), *means = json_object_get(fit, "mean");
    const json_t *deviations = json_object_get(fit, "deviation");
    if (source->auto_classes)
        return is_list_of_texts(classes) ? DTF_OK : dtf_invalid("the fit lacks its list of \"classes\"");
    bool sound = source->scale != DTF_NO_OPTION && !classes && json_is_array(means) &&
                 json_array_size(means) == json_array_size(deviations);
    for (size_t i = 0; sound && i < json_array_size(means); i++)
        sound = json_is_number(json_array_get(means, i)) && json_number_value(json_array_get(deviations, i)) > 0;
    return sound ? DTF_OK : dtf_invalid("the fit is not a \"mean\" and a \"deviation\" for each column to \"scale\"");
}

static dtf_status check_coding(json_t *json, dtf_source *source) {
    bool names_folders = source->label != DTF_NO_OPTION;
    source->auto_classes = is_word(source->classes, "auto") || (names_folders && !source->classes);
    source->verbatim |= names_folders; // "1.1" and "1.10" are two folders
    source->census = NULL;
    source->fitted_classes = source->auto_classes ? json_object_get(source->fit, "classes") : NULL;
    if (source->auto_classes)
        source->classes = NULL;
    if (source->classes)
        DTF_TRY(check_classes(source->classes));
    if (source->missing && !json_is_number(source->missing) && !is_word(source->missing, "mean"))
        return expected("missing", "a number, or \"mean\"", source->missing);
    if (source->split && !source->split[0])
        return expected("split", "what parts the items of a list, such as \"|\"", json_object_get(json, "split"));
    if (source->pad && !json_is_number(source->pad))
        return expected("pad", "a number", source->pad);
    if (source->learnt_names && !is_list_of_texts(source->learnt_names))
        return expected("names", "a list of texts", source->learnt_names);
    if (source->fit)
        DTF_TRY(dtf_source_check_fit(source, source->fit));
    return check_rivals(json);
}

static dtf_status check_values(json_t *json, dtf_source *source) {
    DTF_TRY(check_names("path", "a file, a glob or a list of them", source->path));
    if (source->feature)
        DTF_TRY(check_names("feature", "a name or a list of them", source->feature));
    DTF_TRY(check_columns("columns", source->columns));
    DTF_TRY(check_columns("except", source->except));
    if (source->columns && dtf_item_count(source->columns) == 0)
        return expected("columns", "at least one column", source->columns);
    DTF_TRY(check_coding(json, source));
    DTF_TRY(dtf_image_framing_parse(source->resize, source->random_crop, &source->framing));
    return check_dialect(json, source);
}

unsigned dtf_option_formats(const char *key) {
    for (size_t i = 0; i < DTF_COUNT(uses); i++)
        if (strcmp(uses[i].key, key) == 0)
            return uses[i].formats;
    return ANY_FORMAT;
}

bool dtf_option_is_layout(const char *key) {
    return dtf_option_formats(key) == CSV || strcmp(key, "format") == 0 || strcmp(key, "odd_rows") == 0;
}

static dtf_status not_an_option(const char *key, unsigned formats, dtf_data_format format) {
    DTF_AUTO_FREE dtf_text names = {0};
    for (unsigned left = formats; left; left &= left - 1)
        dtf_text_printf(&names, "%s%s",
                        left == formats     ? ""
                        : left & (left - 1) ? ", "
                                            : " and ",
                        dtf_data_format_names[__builtin_ctz(left)]);
    return dtf_invalid("\"%s\" is an option of format%s %s, not of %s", key, formats & (formats - 1) ? "s" : "",
                       dtf_text_get(&names), dtf_data_format_names[format]);
}

dtf_status dtf_source_check_format(json_t *json, dtf_data_format format) {
    if (json_object_get(json, DTF_CARRIED_NAMES_KEY) && !(WITH_COLUMNS & 1U << format))
        return dtf_invalid("--carry copies a column, but format %s has none", dtf_data_format_names[format]);
    for (size_t i = 0; i < DTF_COUNT(uses); i++)
        if (json_object_get(json, uses[i].key) && !(uses[i].formats & 1U << format))
            return not_an_option(uses[i].key, uses[i].formats, format);
    return DTF_OK;
}

dtf_status dtf_source_parse(json_t *json, dtf_source *source) {
    if (!json_is_object(json) && !json_is_string(json) && !json_is_array(json))
        return dtf_invalid("expected a path, or an object with \"path\", found %s", dtf_json_describe(json).chars);
    json_auto_t *object = json_is_object(json) ? json_incref(json) : json_pack("{s:O}", "path", json);
    DTF_TRY(dtf_fields_parse(fields, object, source));
    if (source->carried_names)
        source->columns = source->feature = source->carried_names;
    DTF_TRY(check_values(object, source));
    source->formats = source->carried ? WITH_COLUMNS : ANY_FORMAT;
    if (source->format != DTF_NO_OPTION)
        source->formats = 1U << source->format;
    for (size_t i = 0; i < DTF_COUNT(uses); i++) {
        if (!json_object_get(object, uses[i].key))
            continue;
        if (!(source->formats & uses[i].formats))
            return dtf_source_check_format(object, (dtf_data_format)__builtin_ctz(source->formats));
        source->formats &= uses[i].formats;
    }
    return DTF_OK;
}

dtf_status dtf_source_check(json_t *source) {
    dtf_source parsed;
    return dtf_source_parse(source, &parsed);
}

json_t *dtf_source_with_path(json_t *source, const char *path) {
    json_t *changed = json_is_object(source) ? json_deep_copy(source) : json_object();
    json_object_set_new(changed, "path", json_string_nocheck(path));
    return changed;
}

bool dtf_names_a_column(json_t *items) {
    int64_t first, last;
    for (size_t i = 0; i < dtf_item_count(items); i++)
        if (!dtf_column_span(dtf_item_at(items, i), &first, &last))
            return true;
    return false;
}

json_t *dtf_source_copy(json_t *source) {
    return json_is_object(source) ? json_copy(source) : json_pack("{s:O?}", "path", source);
}

json_t *dtf_source_like(json_t *source, json_t *trained_on) {
    if (!source)
        return NULL;
    json_t *changed = dtf_source_copy(source);
    json_object_set(changed, DTF_TRAINED_ON_KEY, trained_on ? trained_on : json_null());
    return changed;
}

json_t *dtf_split_with_path(json_t *split, const char *path) {
    json_auto_t *columns = json_array();
    json_t *changed = json_object(), *source;
    const char *placeholder;
    json_object_foreach (split, placeholder, source) {
        json_t *own = json_object_get(source, "columns");
        if (!own && !json_object_get(source, "except"))
            own = json_object_get(json_object_get(source, DTF_TRAINED_ON_KEY), "columns");
        for (size_t i = 0; i < dtf_item_count(own); i++)
            json_array_append(columns, dtf_item_at(own, i));
        json_t *moved = dtf_source_with_path(source, path);
        json_object_set(moved, DTF_REPLACED_KEY, json_is_object(source) ? json_object_get(source, "path") : source);
        if (!json_is_null(source))
            json_object_set(moved, SPLIT_COLUMNS, columns);
        json_object_set_new(changed, placeholder, moved);
    }
    return changed;
}
