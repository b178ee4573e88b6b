#include "formats/parquet/thrift.h"

#include <string.h>

enum { DEEPEST = 32, LONG_LIST = 15 };

static void fail(dtf_thrift *in, bool ran_out) {
    if (!in->failed)
        in->ran_out = ran_out;
    in->failed = true;
    in->at = in->end;
}

static uint64_t read_varint(dtf_thrift *in) {
    uint64_t value;
    if (dtf_read_varint(&in->at, in->end, &value))
        return value;
    fail(in, in->at == in->end);
    return 0;
}

static uint8_t read_byte(dtf_thrift *in) {
    if (in->at < in->end)
        return *in->at++;
    fail(in, true);
    return 0;
}

// Of things that take a byte or more each.
static size_t checked_count(dtf_thrift *in, uint64_t count) {
    if (count <= (uint64_t)(in->end - in->at))
        return (size_t)count;
    fail(in, true);
    return 0;
}

static size_t read_list_header(dtf_thrift *in, int *item_type) {
    uint8_t byte = read_byte(in);
    *item_type = byte & 15;
    return checked_count(in, byte >> 4 == LONG_LIST ? read_varint(in) : (uint64_t)(byte >> 4));
}

static bool read_field_header(dtf_thrift *in, dtf_thrift_field *field) {
    uint8_t byte = read_byte(in);
    field->type = byte & 15;
    if (field->type == 0)
        return false;
    field->id = (int16_t)(byte >> 4 ? field->id + (byte >> 4) : dtf_unzigzag(read_varint(in)));
    // A boolean field's value is its type.
    field->unread = field->type > DTF_THRIFT_FALSE;
    return !in->failed;
}

static void skip_bytes(dtf_thrift *in, uint64_t count) {
    size_t checked = checked_count(in, count);
    in->at += checked;
}

static void skip(dtf_thrift *in, int type, int depth) {
    if (depth > DEEPEST || type < DTF_THRIFT_TRUE || type > DTF_THRIFT_UUID) {
        fail(in, false);
    } else if (type <= DTF_THRIFT_I8) {
        read_byte(in);
    } else if (type <= DTF_THRIFT_I64) {
        read_varint(in);
    } else if (type == DTF_THRIFT_LIST || type == DTF_THRIFT_SET) {
        int item_type;
        for (size_t count = read_list_header(in, &item_type); count > 0 && !in->failed; count--)
            skip(in, item_type, depth + 1);
    } else if (type == DTF_THRIFT_MAP) {
        size_t count = checked_count(in, read_varint(in));
        for (int types = count ? read_byte(in) : 0; count > 0 && !in->failed; count--) {
            skip(in, types >> 4, depth + 1);
            skip(in, types & 15, depth + 1);
        }
    } else if (type == DTF_THRIFT_STRUCT) {
        for (dtf_thrift_field field = {0}; read_field_header(in, &field);)
            if (field.unread)
                skip(in, field.type, depth + 1);
    } else {
        skip_bytes(in, type == DTF_THRIFT_BINARY ? read_varint(in) : type == DTF_THRIFT_DOUBLE ? 8 : 16);
    }
}

bool dtf_thrift_next(dtf_thrift *in, dtf_thrift_field *field) {
    if (field->unread)
        skip(in, field->type, 0);
    return read_field_header(in, field);
}

static void take(dtf_thrift *in, dtf_thrift_field *field, int first_type, int last_type) {
    field->unread = false;
    if (field->type < first_type || field->type > last_type)
        fail(in, false);
}

int64_t dtf_thrift_integer(dtf_thrift *in, dtf_thrift_field *field) {
    take(in, field, DTF_THRIFT_I8, DTF_THRIFT_I64);
    return field->type == DTF_THRIFT_I8 ? (int8_t)read_byte(in) : dtf_unzigzag(read_varint(in));
}

int32_t dtf_thrift_int32(dtf_thrift *in, dtf_thrift_field *field) {
    int64_t value = dtf_thrift_integer(in, field);
    if (value == (int32_t)value)
        return (int32_t)value;
    fail(in, false);
    return 0;
}

bool dtf_thrift_bool(dtf_thrift *in, dtf_thrift_field *field) {
    take(in, field, DTF_THRIFT_TRUE, DTF_THRIFT_FALSE);
    return field->type == DTF_THRIFT_TRUE;
}

const char *dtf_thrift_binary(dtf_thrift *in, dtf_thrift_field *field, size_t *length) {
    take(in, field, DTF_THRIFT_BINARY, DTF_THRIFT_BINARY);
    *length = checked_count(in, read_varint(in));
    in->at += *length;
    return (const char *)in->at - *length;
}

dtf_thrift_field dtf_thrift_enter(dtf_thrift *in, dtf_thrift_field *field) {
    take(in, field, DTF_THRIFT_STRUCT, DTF_THRIFT_STRUCT);
    return (dtf_thrift_field){0};
}

size_t dtf_thrift_structs(dtf_thrift *in, dtf_thrift_field *field) {
    take(in, field, DTF_THRIFT_LIST, DTF_THRIFT_LIST);
    int item_type;
    size_t count = read_list_header(in, &item_type);
    if (count == 0 || item_type == DTF_THRIFT_STRUCT)
        return count;
    fail(in, false);
    return 0;
}

static void put_byte(dtf_text *out, uint64_t byte) {
    dtf_text_append(out, &(char){(char)byte}, 1);
}

void dtf_put_varint(dtf_text *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        put_byte(out, value | 0x80);
    put_byte(out, value);
}

void dtf_thrift_put_integer_item(dtf_text *out, int64_t value) {
    dtf_put_varint(out, (uint64_t)value << 1 ^ (uint64_t)(value >> 63));
}

void dtf_thrift_put_text_item(dtf_text *out, const char *text) {
    dtf_put_varint(out, strlen(text));
    dtf_text_append(out, text, strlen(text));
}

// No struct of Parquet's leaves 16 ids between two fields.
static void put_field_header(dtf_thrift_struct *parent, int id, dtf_thrift_type type) {
    put_byte(parent->out, (uint64_t)(id - parent->last_id) << 4 | type);
    parent->last_id = id;
}

void dtf_thrift_put_integer(dtf_thrift_struct *parent, int id, dtf_thrift_type type, int64_t value) {
    put_field_header(parent, id, type);
    if (type == DTF_THRIFT_I8)
        put_byte(parent->out, (uint64_t)value);
    else
        dtf_thrift_put_integer_item(parent->out, value);
}

void dtf_thrift_put_bool(dtf_thrift_struct *parent, int id, bool value) {
    put_field_header(parent, id, value ? DTF_THRIFT_TRUE : DTF_THRIFT_FALSE);
}

void dtf_thrift_put_text(dtf_thrift_struct *parent, int id, const char *text) {
    put_field_header(parent, id, DTF_THRIFT_BINARY);
    dtf_thrift_put_text_item(parent->out, text);
}

dtf_thrift_struct dtf_thrift_put_struct(dtf_thrift_struct *parent, int id) {
    put_field_header(parent, id, DTF_THRIFT_STRUCT);
    return (dtf_thrift_struct){.out = parent->out};
}

void dtf_thrift_end(dtf_thrift_struct *self) {
    put_byte(self->out, 0);
}

void dtf_thrift_put_list(dtf_thrift_struct *parent, int id, dtf_thrift_type item_type, size_t count) {
    put_field_header(parent, id, DTF_THRIFT_LIST);
    put_byte(parent->out, (count < LONG_LIST ? count : LONG_LIST) << 4 | item_type);
    if (count >= LONG_LIST)
        dtf_put_varint(parent->out, count);
}
