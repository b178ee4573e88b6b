// tf.train.Example and SequenceExample, read in place from protobuf's wire format.
//
// protobuf-c copies each feature and list, wanted or not. Even into an arena, its unpacking alone takes as long as
// tf.data does for records of many scalars, and several times as long as decoding a whole file takes this way.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const unsigned char *at, *end;
} dtf_wire;

// The numbers are those of the fields in the message Feature.
typedef enum { DTF_NO_LIST, DTF_BYTES_LIST, DTF_FLOAT_LIST, DTF_INT64_LIST } dtf_list_kind;

// Both readers start zeroed but for their first member. When one returns false, `damaged` tells why.
typedef struct {
    dtf_wire example;
    dtf_wire features;
    bool sequences; // the last name was among a SequenceExample's feature_lists, and came with steps
    bool damaged;
} dtf_example_reader;

// A name may come twice, and the last one then counts.
bool dtf_example_next(dtf_example_reader *reader, dtf_wire *name, dtf_wire *feature);

// The feature of a sequence's next step.
bool dtf_sequence_next(dtf_wire *steps, dtf_wire *feature, bool *damaged);

typedef struct {
    dtf_wire feature;
    dtf_wire list;
    dtf_list_kind kind;
    bool damaged;
} dtf_feature_reader;

// Some of a feature's values, of the reader's `kind`: one text, one or more float32s, or one or more varints.
bool dtf_feature_next(dtf_feature_reader *reader, dtf_wire *values);

static inline size_t dtf_wire_length(dtf_wire wire) {
    return (size_t)(wire.end - wire.at);
}

static inline bool dtf_wire_varint(dtf_wire *wire, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && wire->at < wire->end; shift += 7) {
        *value |= (uint64_t)(*wire->at & 0x7f) << shift;
        if (*wire->at++ < 0x80)
            return true;
    }
    return false;
}

// Writers put small values in one form: a delimited field whose tag and length take a byte each. Taking that form at a
// glance matters for records of many scalars. False leaves the message as it was.
static inline bool dtf_wire_short_field(dtf_wire *message, unsigned number, dtf_wire *bytes) {
    const unsigned char *at = message->at;
    size_t left = dtf_wire_length(*message);
    if (left < 2 || at[0] != (number << 3 | 2) || at[1] >= 0x80 || at[1] > left - 2)
        return false;
    *bytes = (dtf_wire){at + 2, at + 2 + at[1]};
    message->at = bytes->end;
    return true;
}

// A shortcut for a feature that is one short, packed list: its kind and `*values`. DTF_NO_LIST for any other.
static inline dtf_list_kind dtf_feature_short_list(dtf_wire feature, dtf_wire *values) {
    unsigned kind = dtf_wire_length(feature) ? feature.at[0] >> 3 : DTF_NO_LIST;
    dtf_wire list;
    bool whole = kind != DTF_NO_LIST && kind <= DTF_INT64_LIST && dtf_wire_short_field(&feature, kind, &list) &&
                 feature.at == feature.end && dtf_wire_short_field(&list, 1, values) && list.at == list.end &&
                 (kind != DTF_FLOAT_LIST || dtf_wire_length(*values) % 4 == 0);
    return whole ? (dtf_list_kind)kind : DTF_NO_LIST;
}
