#include "data/carry.h"

#include <string.h>

// The kind and the type are stored plus one, so that padding is never taken for a value, and 0 is no type.
typedef struct {
    uint8_t kind, type;
    uint16_t length;
} head;

static bool is_text(dtf_value_kind kind) {
    return kind == DTF_VALUE_TEXT || kind == DTF_VALUE_CELL;
}

static size_t number_bytes(dtf_value_kind kind) {
    return kind == DTF_VALUE_NULL ? 0 : sizeof(int64_t);
}

static dtf_status add(dtf_value value, uint8_t type, dtf_coded *out) {
    size_t length = is_text(value.kind) ? value.length : number_bytes(value.kind);
    if (length > DTF_LONGEST_CARRIED)
        return dtf_invalid("found a text of %zu bytes, but --carry takes at most %d", length, DTF_LONGEST_CARRIED);
    char *bytes = dtf_coded_extend(out, sizeof(head) + length);
    memcpy(bytes, &(head){(uint8_t)(value.kind + 1), type, (uint16_t)length}, sizeof(head));
    if (length)
        memcpy(bytes + sizeof(head), is_text(value.kind) ? (const void *)value.text : &value.integer, length);
    return DTF_OK;
}

dtf_status dtf_carry_add(dtf_value value, dtf_coded *out) {
    return add(value, 0, out);
}

dtf_status dtf_carry_add_typed(dtf_value value, dtf_parquet_field_type type, dtf_coded *out) {
    return add(value, (uint8_t)(type + 1), out);
}

bool dtf_carry_read(const char *bytes, size_t length, dtf_carried *carried) {
    head found;
    if (length < sizeof found)
        return false;
    memcpy(&found, bytes, sizeof found);
    if (found.kind < 1 || found.kind > DTF_VALUE_CELL + 1 || found.type > DTF_PARQUET_AS_BYTES + 1 ||
        found.length > length - sizeof found)
        return false;
    dtf_value *value = &carried->value;
    *carried = (dtf_carried){.value.kind = (dtf_value_kind)(found.kind - 1), .typed = found.type > 0};
    carried->type = (dtf_parquet_field_type)(found.type - carried->typed);
    if (is_text(value->kind)) {
        value->text = bytes + sizeof found;
        value->length = found.length;
        return true;
    }
    if (found.length != number_bytes(value->kind))
        return false;
    memcpy(&value->integer, bytes + sizeof found, found.length);
    return true;
}
