// Pages are of the first version, PLAIN, with Snappy and a checksum: what every reader takes.
#include "formats/parquet/writer.h"

#include <isa-l/crc.h>
#include <snappy-c.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/version.h"
#include "formats/parquet/format.h"
#include "formats/parquet/thrift.h"

enum { PAGE_BYTES = 1 << 20, GROUP_BYTES = 1 << 26, GROUP_ROWS = 1 << 20, NONE = -1 };

// Definition levels. A single value has 0 for a null and 1 for any other.
enum { EMPTY_LIST = 1, NULL_ITEM, PRESENT_ITEM };

#define STORED(type) .physical = DTF_PARQUET_##type
#define PLAIN(type) \
    { STORED(type), .converted = NONE, .logical = NONE }
#define MARKED(type, old, new) \
    { STORED(type), DTF_PARQUET_CONVERTED_##old, .logical = DTF_PARQUET_LOGICAL_##new }
#define INTEGER(type, sign, bits) \
    { STORED(type), DTF_PARQUET_CONVERTED_##sign##_##bits, DTF_PARQUET_LOGICAL_INTEGER, bits }

static const struct {
    dtf_parquet_physical physical;
    int converted, logical, bits;
} types[] = {
    [DTF_PARQUET_AS_BOOL] = PLAIN(BOOLEAN),
    [DTF_PARQUET_AS_INT8] = INTEGER(INT32, INT, 8),
    [DTF_PARQUET_AS_INT16] = INTEGER(INT32, INT, 16),
    [DTF_PARQUET_AS_INT32] = PLAIN(INT32),
    [DTF_PARQUET_AS_INT64] = PLAIN(INT64),
    [DTF_PARQUET_AS_UINT8] = INTEGER(INT32, UINT, 8),
    [DTF_PARQUET_AS_UINT16] = INTEGER(INT32, UINT, 16),
    [DTF_PARQUET_AS_UINT32] = INTEGER(INT32, UINT, 32),
    [DTF_PARQUET_AS_UINT64] = INTEGER(INT64, UINT, 64),
    [DTF_PARQUET_AS_DATE] = MARKED(INT32, DATE, DATE),
    [DTF_PARQUET_AS_TIMESTAMP] = MARKED(INT64, TIMESTAMP_MICROS, TIMESTAMP),
    [DTF_PARQUET_AS_LOCAL_TIMESTAMP] = {STORED(INT64), NONE, .logical = DTF_PARQUET_LOGICAL_TIMESTAMP},
    [DTF_PARQUET_AS_FLOAT] = PLAIN(FLOAT),
    [DTF_PARQUET_AS_DOUBLE] = PLAIN(DOUBLE),
    [DTF_PARQUET_AS_TEXT] = MARKED(BYTE_ARRAY, UTF8, STRING),
    [DTF_PARQUET_AS_BYTES] = PLAIN(BYTE_ARRAY),
};

typedef DTF_VEC(uint8_t) level_list;

typedef struct {
    char *name;
    dtf_parquet_field_type type;
    bool list;
    size_t in_row; // values of the row that is being put

    level_list repetition, definition; // of the page that is being filled
    dtf_text values;
    size_t bits; // of booleans among those

    dtf_text pages; // of this row group
    int64_t entries, unpacked_bytes;
} column;

struct dtf_parquet_writer {
    dtf_new_file *file;
    DTF_VEC(column) columns;
    int64_t offset, rows, group_rows;
    dtf_text groups; // the footer's RowGroup structs
    size_t group_count;
    dtf_text page, packed;
};

static void free_writer(dtf_parquet_writer *writer) {
    DTF_EACH (each, &writer->columns) {
        free(each->name);
        free(each->repetition.items);
        free(each->definition.items);
        free(each->values.chars);
        free(each->pages.chars);
    }
    free(writer->columns.items);
    free(writer->groups.chars);
    free(writer->page.chars);
    free(writer->packed.chars);
    free(writer);
}

void dtf_parquet_abandon(dtf_parquet_writer *writer) {
    if (!writer)
        return;
    dtf_new_file_abandon(writer->file);
    free_writer(writer);
}

static dtf_status write_bytes(dtf_parquet_writer *writer, const void *bytes, size_t length) {
    writer->offset += (int64_t)length;
    return dtf_new_file_write(writer->file, bytes, length);
}

dtf_status dtf_parquet_create(const char *path, const dtf_parquet_field *fields, size_t count,
                              dtf_parquet_writer **out) {
    dtf_parquet_writer *writer = DTF_NEW(dtf_parquet_writer);
    for (const dtf_parquet_field *field = fields; field < fields + count; field++)
        DTF_PUSH(&writer->columns, (column){.name = dtf_strdup(field->name), .type = field->type, .list = field->list});
    dtf_status status = dtf_new_file_open(path, &writer->file);
    if (!status)
        status = write_bytes(writer, DTF_PARQUET_MAGIC, 4);
    if (status)
        dtf_parquet_abandon(writer);
    else
        *out = writer;
    return status;
}

static column *add_entry(dtf_parquet_writer *writer, size_t field, bool present) {
    column *target = &writer->columns.items[field];
    if (target->list)
        DTF_PUSH(&target->repetition, target->in_row > 0);
    DTF_PUSH(&target->definition, (uint8_t)((target->list ? NULL_ITEM : 0) + present));
    target->in_row++;
    return target;
}

void dtf_parquet_put_integer(dtf_parquet_writer *writer, size_t field, int64_t value) {
    column *target = add_entry(writer, field, true);
    if (target->type != DTF_PARQUET_AS_BOOL) {
        dtf_text_append(&target->values, (const char *)&value,
                        types[target->type].physical == DTF_PARQUET_INT32 ? sizeof(int32_t) : sizeof value);
        return;
    }
    if (target->bits % 8 == 0)
        dtf_text_append(&target->values, "", 1);
    target->values.chars[target->bits / 8] |= (char)((value != 0) << target->bits % 8);
    target->bits++;
}

void dtf_parquet_put_real(dtf_parquet_writer *writer, size_t field, double value) {
    column *target = add_entry(writer, field, true);
    if (target->type == DTF_PARQUET_AS_FLOAT)
        dtf_text_append(&target->values, (const char *)&(float){(float)value}, sizeof(float));
    else
        dtf_text_append(&target->values, (const char *)&value, sizeof value);
}

void dtf_parquet_put_text(dtf_parquet_writer *writer, size_t field, const char *text, size_t length) {
    column *target = add_entry(writer, field, true);
    dtf_text_append(&target->values, (const char *)&(uint32_t){(uint32_t)length}, sizeof(uint32_t));
    dtf_text_append(&target->values, length ? text : "", length);
}

void dtf_parquet_put_null(dtf_parquet_writer *writer, size_t field) {
    add_entry(writer, field, false);
}

// As runs alone: levels seldom change, and Snappy shortens those of lists that are all alike.
static void put_levels(dtf_text *page, level_list *levels) {
    size_t start = page->length;
    dtf_text_append(page, "\0\0\0", sizeof(uint32_t));
    for (size_t first = 0, last = 0; first < levels->count; first = last) {
        while (last < levels->count && levels->items[last] == levels->items[first])
            last++;
        dtf_put_varint(page, (last - first) << 1);
        dtf_text_append(page, (const char *)&levels->items[first], 1);
    }
    memcpy(page->chars + start, &(uint32_t){(uint32_t)(page->length - start - sizeof(uint32_t))}, sizeof(uint32_t));
    levels->count = 0;
}

static size_t open_page_bytes(const column *source) {
    return source->values.length + source->definition.count + source->repetition.count;
}

static dtf_status end_page(dtf_parquet_writer *writer, column *source) {
    int64_t entries = (int64_t)source->definition.count;
    if (entries == 0)
        return DTF_OK;
    if (open_page_bytes(source) > DTF_PARQUET_MOST_PAGE_BYTES / 2)
        return dtf_invalid("a row of \"%s\" is too large for a Parquet page: found %s, expected at most %s",
                           source->name, dtf_bytes_text((int64_t)open_page_bytes(source)).chars,
                           dtf_bytes_text(DTF_PARQUET_MOST_PAGE_BYTES / 2).chars);
    dtf_text *page = &writer->page, *packed = &writer->packed;
    page->length = 0;
    if (source->list)
        put_levels(page, &source->repetition);
    put_levels(page, &source->definition);
    dtf_text_append(page, dtf_text_get(&source->values), source->values.length);
    source->values.length = source->bits = 0;

    packed->length = snappy_max_compressed_length(page->length);
    if (packed->capacity < packed->length)
        packed->chars = dtf_realloc(packed->chars, packed->capacity = packed->length, 1);
    if (snappy_compress(page->chars, page->length, packed->chars, &packed->length) != SNAPPY_OK)
        return dtf_fail(DTF_FAILED, "cannot compress a page of \"%s\"", source->name);

    size_t start = source->pages.length;
    dtf_thrift_struct header = {.out = &source->pages};
    dtf_thrift_put_integer(&header, 1, DTF_THRIFT_I32, DTF_PARQUET_DATA_PAGE);
    dtf_thrift_put_integer(&header, 2, DTF_THRIFT_I32, (int64_t)page->length);
    dtf_thrift_put_integer(&header, 3, DTF_THRIFT_I32, (int64_t)packed->length);
    dtf_thrift_put_integer(&header, 4, DTF_THRIFT_I32,
                           (int32_t)crc32_gzip_refl(0, (const uint8_t *)packed->chars, packed->length));
    dtf_thrift_struct data = dtf_thrift_put_struct(&header, 5);
    dtf_thrift_put_integer(&data, 1, DTF_THRIFT_I32, entries);
    dtf_thrift_put_integer(&data, 2, DTF_THRIFT_I32, DTF_PARQUET_PLAIN);
    dtf_thrift_put_integer(&data, 3, DTF_THRIFT_I32, DTF_PARQUET_RLE);
    dtf_thrift_put_integer(&data, 4, DTF_THRIFT_I32, DTF_PARQUET_RLE);
    dtf_thrift_end(&data);
    dtf_thrift_end(&header);
    source->entries += entries;
    source->unpacked_bytes += (int64_t)(source->pages.length - start + page->length);
    dtf_text_append(&source->pages, packed->chars, packed->length);
    return DTF_OK;
}

static void put_column_chunk(dtf_text *out, const column *source, int64_t offset) {
    dtf_thrift_struct chunk = {.out = out};
    dtf_thrift_put_integer(&chunk, 2, DTF_THRIFT_I64, 0);
    dtf_thrift_struct meta = dtf_thrift_put_struct(&chunk, 3);
    dtf_thrift_put_integer(&meta, 1, DTF_THRIFT_I32, types[source->type].physical);
    dtf_thrift_put_list(&meta, 2, DTF_THRIFT_I32, 2);
    dtf_thrift_put_integer_item(out, DTF_PARQUET_PLAIN);
    dtf_thrift_put_integer_item(out, DTF_PARQUET_RLE);
    dtf_thrift_put_list(&meta, 3, DTF_THRIFT_BINARY, source->list ? 3 : 1);
    dtf_thrift_put_text_item(out, source->name);
    if (source->list) {
        dtf_thrift_put_text_item(out, "list");
        dtf_thrift_put_text_item(out, "element");
    }
    dtf_thrift_put_integer(&meta, 4, DTF_THRIFT_I32, DTF_PARQUET_SNAPPY);
    dtf_thrift_put_integer(&meta, 5, DTF_THRIFT_I64, source->entries);
    dtf_thrift_put_integer(&meta, 6, DTF_THRIFT_I64, source->unpacked_bytes);
    dtf_thrift_put_integer(&meta, 7, DTF_THRIFT_I64, (int64_t)source->pages.length);
    dtf_thrift_put_integer(&meta, 9, DTF_THRIFT_I64, offset);
    dtf_thrift_end(&meta);
    dtf_thrift_end(&chunk);
}

static dtf_status end_group(dtf_parquet_writer *writer) {
    if (writer->group_rows == 0)
        return DTF_OK;
    dtf_thrift_struct group = {.out = &writer->groups};
    dtf_thrift_put_list(&group, 1, DTF_THRIFT_STRUCT, writer->columns.count);
    int64_t unpacked_bytes = 0;
    DTF_EACH (each, &writer->columns) {
        DTF_TRY(end_page(writer, each));
        put_column_chunk(&writer->groups, each, writer->offset);
        DTF_TRY(write_bytes(writer, each->pages.chars, each->pages.length));
        unpacked_bytes += each->unpacked_bytes;
        each->pages.length = 0;
        each->entries = each->unpacked_bytes = 0;
    }
    dtf_thrift_put_integer(&group, 2, DTF_THRIFT_I64, unpacked_bytes);
    dtf_thrift_put_integer(&group, 3, DTF_THRIFT_I64, writer->group_rows);
    dtf_thrift_end(&group);
    writer->group_count++;
    writer->group_rows = 0;
    return DTF_OK;
}

dtf_status dtf_parquet_end_row(dtf_parquet_writer *writer) {
    size_t group_bytes = 0;
    DTF_EACH (each, &writer->columns) {
        if (!each->list && each->in_row != 1)
            return dtf_fail(DTF_FAILED, "a row has %zu values of \"%s\", expected one", each->in_row, each->name);
        if (each->in_row == 0) {
            DTF_PUSH(&each->repetition, 0);
            DTF_PUSH(&each->definition, EMPTY_LIST);
        }
        each->in_row = 0;
        if (open_page_bytes(each) >= PAGE_BYTES)
            DTF_TRY(end_page(writer, each));
        group_bytes += open_page_bytes(each) + (size_t)each->unpacked_bytes;
    }
    writer->rows++;
    return ++writer->group_rows == GROUP_ROWS || group_bytes >= GROUP_BYTES ? end_group(writer) : DTF_OK;
}

static void put_logical_type(dtf_thrift_struct *node, int logical, dtf_parquet_field_type of_values) {
    dtf_thrift_struct choice = dtf_thrift_put_struct(node, 10), type = dtf_thrift_put_struct(&choice, logical);
    if (logical == DTF_PARQUET_LOGICAL_INTEGER) {
        dtf_thrift_put_integer(&type, 1, DTF_THRIFT_I8, types[of_values].bits);
        dtf_thrift_put_bool(&type, 2, of_values < DTF_PARQUET_AS_UINT8);
    } else if (logical == DTF_PARQUET_LOGICAL_TIMESTAMP) {
        dtf_thrift_put_bool(&type, 1, of_values == DTF_PARQUET_AS_TIMESTAMP);
        dtf_thrift_struct unit = dtf_thrift_put_struct(&type, 2);
        dtf_thrift_struct micros = dtf_thrift_put_struct(&unit, DTF_PARQUET_MICROS);
        dtf_thrift_end(&micros);
        dtf_thrift_end(&unit);
    }
    dtf_thrift_end(&type);
    dtf_thrift_end(&choice);
}

static void put_group_node(dtf_text *out, int repetition, const char *name, size_t children, const column *list) {
    dtf_thrift_struct node = {.out = out};
    if (repetition != NONE)
        dtf_thrift_put_integer(&node, 3, DTF_THRIFT_I32, repetition);
    dtf_thrift_put_text(&node, 4, name);
    dtf_thrift_put_integer(&node, 5, DTF_THRIFT_I32, (int64_t)children);
    if (list) {
        dtf_thrift_put_integer(&node, 6, DTF_THRIFT_I32, DTF_PARQUET_CONVERTED_LIST);
        put_logical_type(&node, DTF_PARQUET_LOGICAL_LIST, list->type);
    }
    dtf_thrift_end(&node);
}

static void put_column_nodes(dtf_text *out, const column *source) {
    if (source->list) {
        put_group_node(out, DTF_PARQUET_OPTIONAL, source->name, 1, source);
        put_group_node(out, DTF_PARQUET_REPEATED, "list", 1, NULL);
    }
    dtf_thrift_struct node = {.out = out};
    dtf_thrift_put_integer(&node, 1, DTF_THRIFT_I32, types[source->type].physical);
    dtf_thrift_put_integer(&node, 3, DTF_THRIFT_I32, DTF_PARQUET_OPTIONAL);
    dtf_thrift_put_text(&node, 4, source->list ? "element" : source->name);
    if (types[source->type].converted != NONE)
        dtf_thrift_put_integer(&node, 6, DTF_THRIFT_I32, types[source->type].converted);
    if (types[source->type].logical != NONE)
        put_logical_type(&node, types[source->type].logical, source->type);
    dtf_thrift_end(&node);
}

static dtf_status write_footer(dtf_parquet_writer *writer) {
    DTF_AUTO_FREE dtf_text out = {0};
    dtf_thrift_struct footer = {.out = &out};
    dtf_thrift_put_integer(&footer, 1, DTF_THRIFT_I32, 1);
    size_t nodes = 1;
    DTF_EACH (each, &writer->columns)
        nodes += each->list ? 3 : 1;
    dtf_thrift_put_list(&footer, 2, DTF_THRIFT_STRUCT, nodes);
    put_group_node(&out, NONE, "schema", writer->columns.count, NULL);
    DTF_EACH (each, &writer->columns)
        put_column_nodes(&out, each);
    dtf_thrift_put_integer(&footer, 3, DTF_THRIFT_I64, writer->rows);
    dtf_thrift_put_list(&footer, 4, DTF_THRIFT_STRUCT, writer->group_count);
    dtf_text_append(&out, dtf_text_get(&writer->groups), writer->groups.length);
    dtf_thrift_put_text(&footer, 6, "dtf version " DTF_VERSION);
    dtf_thrift_end(&footer);
    dtf_text_append(&out, (const char *)&(uint32_t){(uint32_t)out.length}, sizeof(uint32_t));
    dtf_text_append(&out, DTF_PARQUET_MAGIC, 4);
    return write_bytes(writer, out.chars, out.length);
}

dtf_status dtf_parquet_finish(dtf_parquet_writer *writer, int64_t promised_rows) {
    dtf_status status = end_group(writer);
    if (!status)
        status = write_footer(writer);
    if (status)
        dtf_new_file_abandon(writer->file);
    else
        status = dtf_new_file_finish_counted(writer->file, "rows", writer->rows, promised_rows);
    free_writer(writer);
    return status;
}
