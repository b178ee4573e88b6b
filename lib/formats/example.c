#include "formats/example.h"

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

typedef struct {
    uint64_t number;
    int type;
    dtf_wire bytes;
} field;

// False at the end, and on damage.
static inline __attribute__((always_inline)) bool next_field(dtf_wire *message, field *out, bool *damaged) {
    if (message->at == message->end || *damaged)
        return false;
    uint64_t tag, length = 0;
    bool whole = dtf_wire_varint(message, &tag) && tag >> 3 != 0;
    *out = (field){tag >> 3, (int)(tag & 7), *message};
    if (out->type == DELIMITED) {
        whole = whole && dtf_wire_varint(message, &length);
        out->bytes.at = message->at;
    } else if (out->type == VARINT) {
        whole = whole && dtf_wire_varint(message, &tag);
    } else {
        whole = whole && (out->type == FIXED32 || out->type == FIXED64);
        length = out->type == FIXED32 ? 4 : 8;
    }
    *damaged = !whole || length > dtf_wire_length(*message);
    if (*damaged)
        return false;
    out->bytes.end = message->at += length;
    return true;
}

bool dtf_example_next(dtf_example_reader *reader, dtf_wire *name, dtf_wire *feature) {
    dtf_wire rest = reader->features, pair;
    if (!reader->damaged && dtf_wire_short_field(&rest, 1, &pair) && dtf_wire_short_field(&pair, 1, name) &&
        dtf_wire_short_field(&pair, 2, feature) && pair.at == pair.end) {
        reader->features = rest;
        return true;
    }
    field entry, member;
    for (;;) {
        if (next_field(&reader->features, &entry, &reader->damaged)) {
            if (entry.number == 1 && entry.type == DELIMITED)
                break;
        } else if (!next_field(&reader->example, &member, &reader->damaged)) {
            return false;
        } else if (member.number <= 2 && member.type == DELIMITED) {
            reader->features = member.bytes;
            reader->sequences = member.number == 2;
        }
    }
    *name = *feature = (dtf_wire){entry.bytes.at, entry.bytes.at};
    while (next_field(&entry.bytes, &member, &reader->damaged))
        if (member.type == DELIMITED && member.number <= 2)
            *(member.number == 1 ? name : feature) = member.bytes;
    return !reader->damaged;
}

bool dtf_sequence_next(dtf_wire *steps, dtf_wire *feature, bool *damaged) {
    for (field step; next_field(steps, &step, damaged);) {
        if (step.number == 1 && step.type == DELIMITED) {
            *feature = step.bytes;
            return true;
        }
    }
    return false;
}

bool dtf_feature_next(dtf_feature_reader *reader, dtf_wire *values) {
    for (field next;;) {
        if (next_field(&reader->list, &next, &reader->damaged)) {
            if (next.number != 1)
                continue;
            *values = next.bytes;
            // A list of numbers is packed into one field, or has a field for each.
            if (reader->kind == DTF_FLOAT_LIST)
                reader->damaged = (next.type != DELIMITED && next.type != FIXED32) || dtf_wire_length(*values) % 4;
            else
                reader->damaged = next.type != DELIMITED && !(next.type == VARINT && reader->kind == DTF_INT64_LIST);
            return !reader->damaged;
        }
        if (!next_field(&reader->feature, &next, &reader->damaged))
            return false;
        if (next.type == DELIMITED && next.number <= DTF_INT64_LIST) {
            reader->damaged = reader->kind != DTF_NO_LIST && reader->kind != next.number;
            reader->kind = (dtf_list_kind)next.number;
            reader->list = next.bytes;
        }
    }
}
