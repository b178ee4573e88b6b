#include "data/carry.h"

#include <string.h>

// The kind is stored plus one, so that padding is never taken for a value.
enum { HEAD_BYTES = 1 + sizeof(uint16_t) };

static bool is_text(dtf_value_kind kind) {
    return kind == DTF_VALUE_TEXT || kind == DTF_VALUE_CELL;
}

static size_t number_bytes(dtf_value_kind kind) {
    return kind == DTF_VALUE_NULL ? 0 : sizeof(int64_t);
}

dtf_status dtf_carry_add(dtf_value value, dtf_coded *out) {
    size_t length = is_text(value.kind) ? value.length : number_bytes(value.kind);
    if (length > DTF_LONGEST_CARRIED)
        return dtf_invalid("found a text of %zu bytes, but --carry takes at most %d", length, DTF_LONGEST_CARRIED);
    char *bytes = dtf_coded_extend(out, HEAD_BYTES + length);
    bytes[0] = (char)(value.kind + 1);
    memcpy(bytes + 1, &(uint16_t){(uint16_t)length}, sizeof(uint16_t));
    if (length)
        memcpy(bytes + HEAD_BYTES, is_text(value.kind) ? (const void *)value.text : &value.integer, length);
    return DTF_OK;
}

bool dtf_carry_read(const char *bytes, size_t length, dtf_value *value) {
    if (length < HEAD_BYTES || bytes[0] < 1 || bytes[0] > DTF_VALUE_CELL + 1)
        return false;
    uint16_t payload;
    memcpy(&payload, bytes + 1, sizeof payload);
    *value = (dtf_value){.kind = (dtf_value_kind)(bytes[0] - 1)};
    if (payload > length - HEAD_BYTES || (!is_text(value->kind) && payload != number_bytes(value->kind)))
        return false;
    if (is_text(value->kind)) {
        value->text = bytes + HEAD_BYTES;
        value->length = payload;
    } else {
        memcpy(&value->integer, bytes + HEAD_BYTES, payload);
    }
    return true;
}
