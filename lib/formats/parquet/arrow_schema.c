// It is a Message of Arrow's IPC format, which is a FlatBuffer, in base64.
#include "formats/parquet/arrow_schema.h"

#include <string.h>

// The fields of the tables that are read, and the members of the union Type.
enum {
    MESSAGE_HEADER = 2,
    SCHEMA_FIELDS = 1,
    FIELD_TYPE_TAG = 2,
    FIELD_TYPE = 3,
    FIELD_CHILDREN = 5,
    DURATION_UNIT = 0
};
enum { TYPE_LIST = 12, TYPE_FIXED_SIZE_LIST = 16, TYPE_DURATION = 18, TYPE_LARGE_LIST = 21 };

enum { DEFAULT_UNIT = 1 };

// A place in it is an offset, and 0 stands for what is absent.
typedef struct {
    uint8_t *bytes;
    size_t length;
} message;

static message from_base64(const char *text, size_t length) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    message out = {dtf_realloc(NULL, length + 1, 1), 0};
    uint32_t bits = 0, count = 0;
    for (const char *digit; length-- > 0 && (digit = memchr(digits, *text++, sizeof digits - 1));) {
        bits = (bits & 0xff) << 6 | (uint32_t)(digit - digits);
        count += 6;
        if (count >= 8)
            out.bytes[out.length++] = (uint8_t)(bits >> (count -= 8));
    }
    return out;
}

// 0 outside the message.
static uint32_t number_at(message in, size_t at, size_t size) {
    uint32_t number = 0;
    if (at > 0 && at < in.length && size <= in.length - at)
        memcpy(&number, in.bytes + at, size);
    return number;
}

static size_t follow(message in, size_t at) {
    uint32_t step = number_at(in, at, 4);
    return step ? at + step : 0;
}

static size_t field_of(message in, size_t table, size_t field) {
    size_t layout = table - (size_t)(int32_t)number_at(in, table, 4), entry = 4 + 2 * field;
    uint32_t step = entry < number_at(in, layout, 2) ? number_at(in, layout + entry, 2) : 0;
    return step ? table + step : 0;
}

static size_t item_of(message in, size_t vector, size_t index) {
    return index < number_at(in, vector, 4) ? follow(in, vector + 4 + 4 * index) : 0;
}

static void mark(message in, size_t field, dtf_parquet_column *column, dtf_arena *arena) {
    static const struct {
        const char *name;
        int64_t per_second;
    } units[] = {{"s", 1}, {"ms", 1000}, {"us", 1000000}, {"ns", 1000000000}};
    uint32_t tag = number_at(in, field_of(in, field, FIELD_TYPE_TAG), 1);
    for (int depth = 0; depth < column->depth; depth++) {
        if (tag != TYPE_LIST && tag != TYPE_FIXED_SIZE_LIST && tag != TYPE_LARGE_LIST)
            return;
        field = item_of(in, follow(in, field_of(in, field, FIELD_CHILDREN)), 0);
        tag = number_at(in, field_of(in, field, FIELD_TYPE_TAG), 1);
    }
    size_t given = field_of(in, follow(in, field_of(in, field, FIELD_TYPE)), DURATION_UNIT);
    uint32_t unit = given ? number_at(in, given, 2) : DEFAULT_UNIT;
    if (tag != TYPE_DURATION || unit >= DTF_COUNT(units))
        return;
    column->meaning = DTF_PARQUET_DURATION;
    column->per_second = units[unit].per_second;
    column->type = dtf_parquet_type_in_lists(column, dtf_arena_format(arena, "duration[%s]", units[unit].name), arena);
}

void dtf_parquet_mark_durations(dtf_parquet_schema *schema, const char *text, size_t length) {
    if (!text)
        return;
    message in = from_base64(text, length);
    size_t root = in.length >= 4 && memcmp(in.bytes, "\xff\xff\xff\xff", 4) == 0 ? 8 : 4; // after its length
    size_t header = follow(in, field_of(in, follow(in, root), MESSAGE_HEADER));
    size_t fields = follow(in, field_of(in, header, SCHEMA_FIELDS));
    for (size_t i = 0; number_at(in, fields, 4) == schema->count && i < schema->count; i++) {
        dtf_parquet_column *column = &schema->items[i];
        if (column->readable && column->physical == DTF_PARQUET_INT64 && column->meaning == DTF_PARQUET_ITSELF)
            mark(in, item_of(in, fields, i), column, &schema->arena);
    }
    free(in.bytes);
}
