// Thrift's compact protocol, in which Parquet keeps its footer and the headers of its pages.
#pragma once

#include "base/text.h"

typedef enum {
    DTF_THRIFT_TRUE = 1,
    DTF_THRIFT_FALSE,
    DTF_THRIFT_I8,
    DTF_THRIFT_I16,
    DTF_THRIFT_I32,
    DTF_THRIFT_I64,
    DTF_THRIFT_DOUBLE,
    DTF_THRIFT_BINARY,
    DTF_THRIFT_LIST,
    DTF_THRIFT_SET,
    DTF_THRIFT_MAP,
    DTF_THRIFT_STRUCT,
    DTF_THRIFT_UUID,
} dtf_thrift_type;

// A fault sticks: every later read gives zero, so a caller looks once, at the end.
typedef struct {
    const uint8_t *at, *end;
    bool failed;
    bool ran_out; // the fault was that the bytes ended
} dtf_thrift;

typedef struct {
    int id, type;
    bool unread;
} dtf_thrift_field;

// Steps through a struct, from a zeroed field, and passes over each value that the caller does not read.
bool dtf_thrift_next(dtf_thrift *in, dtf_thrift_field *field);

// These read a field's value. One of another type is a fault.
int64_t dtf_thrift_integer(dtf_thrift *in, dtf_thrift_field *field);
int32_t dtf_thrift_int32(dtf_thrift *in, dtf_thrift_field *field);
bool dtf_thrift_bool(dtf_thrift *in, dtf_thrift_field *field);
const char *dtf_thrift_binary(dtf_thrift *in, dtf_thrift_field *field, size_t *length);

// Gives the zeroed field with which to step through the struct, which the caller does to its end.
dtf_thrift_field dtf_thrift_enter(dtf_thrift *in, dtf_thrift_field *field);

// The length of a list of structs, which is at most the bytes that remain. The caller steps through each.
size_t dtf_thrift_structs(dtf_thrift *in, dtf_thrift_field *field);

// ULEB128, which Parquet's encodings use too. False if it is cut off or too long.
static inline bool dtf_read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && *at < end; shift += 7) {
        uint8_t byte = *(*at)++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static inline int64_t dtf_unzigzag(uint64_t value) {
    return (int64_t)(value >> 1 ^ -(value & 1));
}

void dtf_put_varint(dtf_text *out, uint64_t value);

// One struct that is being written. Its fields come in the order of their ids.
typedef struct {
    dtf_text *out;
    int last_id;
} dtf_thrift_struct;

void dtf_thrift_put_integer(dtf_thrift_struct *parent, int id, dtf_thrift_type type, int64_t value);
void dtf_thrift_put_bool(dtf_thrift_struct *parent, int id, bool value);
void dtf_thrift_put_text(dtf_thrift_struct *parent, int id, const char *text);
dtf_thrift_struct dtf_thrift_put_struct(dtf_thrift_struct *parent, int id);
void dtf_thrift_end(dtf_thrift_struct *self);

// The items follow. Each that is a struct starts as {out}.
void dtf_thrift_put_list(dtf_thrift_struct *parent, int id, dtf_thrift_type item_type, size_t count);
void dtf_thrift_put_integer_item(dtf_text *out, int64_t value);
void dtf_thrift_put_text_item(dtf_text *out, const char *text);
