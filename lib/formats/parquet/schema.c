#include "formats/parquet/schema.h"

#include <string.h>

#include "base/headroom.h"
#include "base/json.h"

enum { NONE = -1, MOST_SCALE = 76 };

// A SchemaElement. The tree is a list of them, each before its children.
typedef struct {
    const char *name;
    size_t name_length;
    int32_t physical, fixed_length, repetition, children;
    int32_t converted, logical;
    int32_t scale, precision, unit, bits;
    bool is_unsigned, is_local;
} node;

static void read_logical_type(dtf_thrift *in, dtf_thrift_field *field, node *out) {
    for (dtf_thrift_field choice = dtf_thrift_enter(in, field); dtf_thrift_next(in, &choice);) {
        out->logical = choice.id;
        bool timed = choice.id == DTF_PARQUET_LOGICAL_TIME || choice.id == DTF_PARQUET_LOGICAL_TIMESTAMP;
        for (dtf_thrift_field detail = dtf_thrift_enter(in, &choice); dtf_thrift_next(in, &detail);) {
            if (choice.id == DTF_PARQUET_LOGICAL_DECIMAL && detail.id == 1)
                out->scale = dtf_thrift_int32(in, &detail);
            else if (choice.id == DTF_PARQUET_LOGICAL_DECIMAL && detail.id == 2)
                out->precision = dtf_thrift_int32(in, &detail);
            else if (choice.id == DTF_PARQUET_LOGICAL_INTEGER && detail.id == 1)
                out->bits = dtf_thrift_int32(in, &detail);
            else if (choice.id == DTF_PARQUET_LOGICAL_INTEGER && detail.id == 2)
                out->is_unsigned = !dtf_thrift_bool(in, &detail);
            else if (timed && detail.id == 1)
                out->is_local = !dtf_thrift_bool(in, &detail);
            else if (timed && detail.id == 2)
                for (dtf_thrift_field unit = dtf_thrift_enter(in, &detail); dtf_thrift_next(in, &unit);)
                    out->unit = unit.id;
        }
    }
}

static void take_converted_type(node *out) {
    static const struct {
        int logical, unit, bits;
        bool is_unsigned;
    } equals[] = {
        [DTF_PARQUET_CONVERTED_UTF8] = {.logical = DTF_PARQUET_LOGICAL_STRING},
        [DTF_PARQUET_CONVERTED_MAP] = {.logical = DTF_PARQUET_LOGICAL_MAP},
        [DTF_PARQUET_CONVERTED_MAP_KEY_VALUE] = {.logical = DTF_PARQUET_LOGICAL_MAP},
        [DTF_PARQUET_CONVERTED_LIST] = {.logical = DTF_PARQUET_LOGICAL_LIST},
        [DTF_PARQUET_CONVERTED_ENUM] = {.logical = DTF_PARQUET_LOGICAL_ENUM},
        [DTF_PARQUET_CONVERTED_DECIMAL] = {.logical = DTF_PARQUET_LOGICAL_DECIMAL},
        [DTF_PARQUET_CONVERTED_DATE] = {.logical = DTF_PARQUET_LOGICAL_DATE},
        [DTF_PARQUET_CONVERTED_TIME_MILLIS] = {DTF_PARQUET_LOGICAL_TIME, .unit = DTF_PARQUET_MILLIS},
        [DTF_PARQUET_CONVERTED_TIME_MICROS] = {DTF_PARQUET_LOGICAL_TIME, .unit = DTF_PARQUET_MICROS},
        [DTF_PARQUET_CONVERTED_TIMESTAMP_MILLIS] = {DTF_PARQUET_LOGICAL_TIMESTAMP, .unit = DTF_PARQUET_MILLIS},
        [DTF_PARQUET_CONVERTED_TIMESTAMP_MICROS] = {DTF_PARQUET_LOGICAL_TIMESTAMP, .unit = DTF_PARQUET_MICROS},
        [DTF_PARQUET_CONVERTED_UINT_8] = {DTF_PARQUET_LOGICAL_INTEGER, .bits = 8, .is_unsigned = true},
        [DTF_PARQUET_CONVERTED_UINT_16] = {DTF_PARQUET_LOGICAL_INTEGER, .bits = 16, .is_unsigned = true},
        [DTF_PARQUET_CONVERTED_UINT_32] = {DTF_PARQUET_LOGICAL_INTEGER, .bits = 32, .is_unsigned = true},
        [DTF_PARQUET_CONVERTED_UINT_64] = {DTF_PARQUET_LOGICAL_INTEGER, .bits = 64, .is_unsigned = true},
        [DTF_PARQUET_CONVERTED_INT_8] = {DTF_PARQUET_LOGICAL_INTEGER, .bits = 8},
        [DTF_PARQUET_CONVERTED_INT_16] = {DTF_PARQUET_LOGICAL_INTEGER, .bits = 16},
        [DTF_PARQUET_CONVERTED_INT_32] = {DTF_PARQUET_LOGICAL_INTEGER, .bits = 32},
        [DTF_PARQUET_CONVERTED_INT_64] = {DTF_PARQUET_LOGICAL_INTEGER, .bits = 64},
        [DTF_PARQUET_CONVERTED_JSON] = {.logical = DTF_PARQUET_LOGICAL_JSON},
        [DTF_PARQUET_CONVERTED_BSON] = {.logical = DTF_PARQUET_LOGICAL_BSON},
        [DTF_PARQUET_CONVERTED_INTERVAL] = {.logical = DTF_PARQUET_LOGICAL_INTERVAL},
    };
    if (out->logical != NONE || out->converted < 0 || (size_t)out->converted >= DTF_COUNT(equals))
        return;
    out->logical = equals[out->converted].logical;
    out->unit = equals[out->converted].unit;
    out->bits = equals[out->converted].bits;
    out->is_unsigned = equals[out->converted].is_unsigned;
}

static node read_node(dtf_thrift *in) {
    node out = {.name = "", .physical = NONE, .converted = NONE, .logical = NONE};
    int32_t *const numbers[] = {
        [1] = &out.physical,  [2] = &out.fixed_length, [3] = &out.repetition, [5] = &out.children,
        [6] = &out.converted, [7] = &out.scale,        [8] = &out.precision};
    for (dtf_thrift_field field = {0}; dtf_thrift_next(in, &field);) {
        if (field.id == 4)
            out.name = dtf_thrift_binary(in, &field, &out.name_length);
        else if (field.id == 10)
            read_logical_type(in, &field, &out);
        else if (field.id > 0 && (size_t)field.id < DTF_COUNT(numbers))
            *numbers[field.id] = dtf_thrift_int32(in, &field);
    }
    take_converted_type(&out);
    return out;
}

static bool is_leaf(const node *any) {
    return any->children == 0 && any->physical != NONE;
}

static bool is_sound(const node *any) {
    return any->children >= 0 && any->repetition >= DTF_PARQUET_REQUIRED && any->repetition <= DTF_PARQUET_REPEATED &&
           any->physical >= NONE && any->physical <= DTF_PARQUET_FIXED_BYTE_ARRAY;
}

static const char *describe_time(const node *leaf, dtf_parquet_column *column, dtf_arena *arena) {
    static const char *const units[] = {
        [DTF_PARQUET_MILLIS] = "ms", [DTF_PARQUET_MICROS] = "us", [DTF_PARQUET_NANOS] = "ns"};
    bool of_day = leaf->logical == DTF_PARQUET_LOGICAL_TIME, narrow = of_day && leaf->unit == DTF_PARQUET_MILLIS;
    if (leaf->unit < DTF_PARQUET_MILLIS || leaf->unit > DTF_PARQUET_NANOS ||
        leaf->physical != (narrow ? DTF_PARQUET_INT32 : DTF_PARQUET_INT64))
        return NULL;
    column->meaning = of_day ? DTF_PARQUET_TIME_OF_DAY : DTF_PARQUET_TIMESTAMP;
    column->unit = leaf->unit;
    column->in_utc = !leaf->is_local;
    return dtf_arena_format(arena, "%s[%s]", of_day ? "time" : "timestamp", units[leaf->unit]);
}

// Sets the column's meaning, and names its type. NULL if the annotation does not go with the physical type.
static const char *describe_values(const node *leaf, dtf_parquet_column *column, dtf_arena *arena) {
    static const char *const names[] = {"bool", "int32", "int64", "int96", "float32", "float64", "binary", "binary"};
    bool integer = leaf->physical == DTF_PARQUET_INT32 || leaf->physical == DTF_PARQUET_INT64;
    bool bytes = leaf->physical >= DTF_PARQUET_BYTE_ARRAY;
    switch (leaf->logical) {
    case NONE:
        column->meaning = leaf->physical == DTF_PARQUET_INT96 ? DTF_PARQUET_TIMESTAMP : DTF_PARQUET_ITSELF;
        return names[leaf->physical];
    case DTF_PARQUET_LOGICAL_NULL:
        column->meaning = DTF_PARQUET_NOTHING;
        return "null";
    case DTF_PARQUET_LOGICAL_STRING:
    case DTF_PARQUET_LOGICAL_ENUM:
    case DTF_PARQUET_LOGICAL_JSON:
        column->meaning = DTF_PARQUET_TEXT;
        return bytes ? "string" : NULL;
    case DTF_PARQUET_LOGICAL_BSON:
        return bytes ? "binary" : NULL;
    case DTF_PARQUET_LOGICAL_INTEGER:
        column->meaning = leaf->is_unsigned ? DTF_PARQUET_UNSIGNED : DTF_PARQUET_ITSELF;
        column->bits = leaf->bits;
        return integer ? dtf_arena_format(arena, "%sint%d", leaf->is_unsigned ? "u" : "", leaf->bits) : NULL;
    case DTF_PARQUET_LOGICAL_DECIMAL:
        column->meaning = DTF_PARQUET_DECIMAL;
        column->precision = leaf->precision;
        column->scale = leaf->scale;
        return (integer || bytes) && leaf->scale >= 0 && leaf->scale <= MOST_SCALE
                   ? dtf_arena_format(arena, "decimal(%d, %d)", leaf->precision, leaf->scale)
                   : NULL;
    case DTF_PARQUET_LOGICAL_DATE:
        column->meaning = DTF_PARQUET_DATE;
        return leaf->physical == DTF_PARQUET_INT32 ? "date" : NULL;
    case DTF_PARQUET_LOGICAL_TIME:
    case DTF_PARQUET_LOGICAL_TIMESTAMP:
        return describe_time(leaf, column, arena);
    case DTF_PARQUET_LOGICAL_UUID:
        column->meaning = DTF_PARQUET_UUID;
        return bytes && column->width == 16 ? "uuid" : NULL;
    case DTF_PARQUET_LOGICAL_FLOAT16:
        column->meaning = DTF_PARQUET_FLOAT16;
        return bytes && column->width == 2 ? "float16" : NULL;
    default:
        return NULL;
    }
}

static const char *describe_leaf(const node *leaf, dtf_parquet_column *column, dtf_arena *arena) {
    static const size_t widths[] = {1, 4, 8, 12, 4, 8, 0};
    bool fixed = leaf->physical == DTF_PARQUET_FIXED_BYTE_ARRAY;
    if (fixed && (leaf->fixed_length <= 0 || leaf->fixed_length > DTF_PARQUET_MOST_TEXT_BYTES))
        return dtf_arena_format(arena, "binary(%d)", leaf->fixed_length);
    column->physical = (dtf_parquet_physical)leaf->physical;
    column->width = fixed ? (size_t)leaf->fixed_length : widths[leaf->physical];
    const char *type = describe_values(leaf, column, arena);
    column->readable = type != NULL;
    return type ? type : leaf->logical == DTF_PARQUET_LOGICAL_INTERVAL ? "interval" : "unknown";
}

static bool is_named(const node *any, const node *prefix, const char *rest) {
    size_t before = prefix ? prefix->name_length : 0;
    return any->name_length == before + strlen(rest) && (!prefix || memcmp(any->name, prefix->name, before) == 0) &&
           memcmp(any->name + before, rest, strlen(rest)) == 0;
}

// In a list of three levels the repeated node only wraps the item. In the older form of two, it is the item.
static bool wraps_item(const node *list) {
    const node *repeated = list + 1;
    return repeated->children == 1 && repeated[1].repetition != DTF_PARQUET_REPEATED &&
           !is_named(repeated, NULL, "array") && !is_named(repeated, list, "_tuple");
}

static const char *describe_items(const node *at, dtf_parquet_column *column, dtf_arena *arena) {
    for (bool wrapper = false;; at++) {
        column->present_level += at->repetition != DTF_PARQUET_REQUIRED;
        if (at->repetition == DTF_PARQUET_REPEATED && column->depth == DTF_PARQUET_MOST_LIST_DEPTH)
            return "...";
        if (at->repetition == DTF_PARQUET_REPEATED)
            column->item_level[column->depth++] = column->present_level;
        if (is_leaf(at))
            return describe_leaf(at, column, arena);
        if (wrapper)
            wrapper = false;
        else if (at->logical == DTF_PARQUET_LOGICAL_LIST && at->children == 1 &&
                 at[1].repetition == DTF_PARQUET_REPEATED)
            wrapper = wraps_item(at);
        else
            return at->logical == DTF_PARQUET_LOGICAL_MAP ? "map" : "struct";
    }
}

const char *dtf_parquet_type_in_lists(const dtf_parquet_column *column, const char *items, dtf_arena *arena) {
    return dtf_arena_format(arena, "%.*s%s%.*s", 5 * column->depth, "list<list<list<list<list<list<list<", items,
                            column->depth, ">>>>>>>");
}

static void describe_column(const node *top, dtf_parquet_column *column, dtf_arena *arena) {
    column->name = memcpy(dtf_arena_alloc(arena, top->name_length + 1, 1), top->name, top->name_length);
    const char *items = describe_items(top, column, arena);
    column->type = dtf_parquet_type_in_lists(column, items, arena);
}

// Moves `*at` past a node and all below it.
static bool pass_subtree(const node **at, const node *end, size_t *leaves) {
    for (int64_t pending = 1; pending > 0; ++*at) {
        if (*at == end || !is_sound(*at))
            return false;
        pending += (int64_t)(*at)->children - 1;
        *leaves += is_leaf(*at);
    }
    return true;
}

dtf_status dtf_parquet_read_schema(dtf_thrift *in, size_t node_count, dtf_parquet_schema *schema) {
    enum { TYPE_NAME_BYTES = 128 };
    if (node_count > DTF_PARQUET_MOST_SCHEMA_NODES)
        return dtf_invalid("the schema has %zu fields, more than the limit of %d", node_count,
                           DTF_PARQUET_MOST_SCHEMA_NODES);
    DTF_TRY(dtf_check_headroom((double)node_count * (sizeof(node) + sizeof(dtf_parquet_column) + TYPE_NAME_BYTES) +
                                   (double)(in->end - in->at),
                               "a schema of %zu fields", node_count));
    DTF_AUTO_FREE node *nodes = DTF_NEW_ARRAY(node, node_count + 1);
    for (size_t i = 0; i < node_count; i++)
        nodes[i] = read_node(in);
    bool sound = !in->failed && nodes->children >= 0 && (size_t)nodes->children < node_count;
    size_t count = sound ? (size_t)nodes->children : 0;
    schema->items = DTF_ARENA_ARRAY(&schema->arena, dtf_parquet_column, count + 1);
    const node *at = nodes + 1, *end = nodes + node_count;
    while (sound && schema->count < count) {
        const node *top = at;
        dtf_parquet_column *column = &schema->items[schema->count++];
        column->leaf = schema->leaves;
        sound = pass_subtree(&at, end, &schema->leaves);
        if (sound)
            describe_column(top, column, &schema->arena);
    }
    return sound && at == end ? DTF_OK : dtf_invalid("the schema in the footer is damaged");
}

void dtf_parquet_schema_free(dtf_parquet_schema *schema) {
    dtf_arena_free(&schema->arena);
    *schema = (dtf_parquet_schema){0};
}

dtf_status dtf_parquet_check_readable(const dtf_parquet_column *column) {
    if (column->readable)
        return DTF_OK;
    return dtf_invalid("its type is %s, expected numbers, texts, dates or times, or lists of them; leave it out with "
                       "\"columns\" or \"except\"",
                       column->type);
}

void dtf_parquet_mark_indexes(dtf_parquet_schema *schema, const char *pandas, size_t length) {
    json_auto_t *frame = NULL, *indexes = json_object();
    if (pandas)
        dtf_status_free(dtf_json_parse(pandas, length, DTF_JSON_MAX_MEMORY, &frame));
    size_t i;
    json_t *index;
    json_array_foreach (json_object_get(frame, "index_columns"), i, index)
        if (json_is_string(index))
            json_object_set_new(indexes, json_string_value(index), json_true());
    DTF_EACH (column, schema)
        column->is_index = json_object_get(indexes, column->name) || strncmp(column->name, "__index_level_", 14) == 0;
}
