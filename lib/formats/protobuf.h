// A file that is one protocol buffer, of any size. It is checked first, so that damage has a place and nesting a limit,
// and its bulk stays on the disk: protobuf-c then unpacks only the rest.
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

enum {
    DTF_PROTOBUF_MAX_NESTING = 64,
    DTF_PROTOBUF_MAX_NAME = 16 << 10,             // bytes of any string that is no prose
    DTF_PROTOBUF_MAX_MEMORY = 2000 * 1000 * 1000, // once unpacked, without the bulk
};

typedef enum {
    DTF_PROTOBUF_BULK,    // bytes or packed fixed-size numbers, which stay in the file if they are many
    DTF_PROTOBUF_IGNORED, // never read
    DTF_PROTOBUF_PROSE,   // a string of any length
    DTF_PROTOBUF_NEWER,   // the descriptor lacks it, and it is kept among the unknown fields; all others go
} dtf_protobuf_treatment;

// A table ends with a row that has no message.
typedef struct {
    const ProtobufCMessageDescriptor *message;
    unsigned field;
    dtf_protobuf_treatment treatment;
    const ProtobufCMessageDescriptor *type; // of a newer field; NULL for a string
} dtf_protobuf_rule;

// Errors are DTF_INVALID, and leave it to the caller to name the file. Free with protobuf_c_message_free_unpacked.
DTF_MUST_USE dtf_status dtf_protobuf_read(int fd, const ProtobufCMessageDescriptor *type,
                                          const dtf_protobuf_rule *rules, ProtobufCMessage **message);

// What people have under a model's name in place of a protocol buffer: "a web page". NULL if it may be one.
const char *dtf_protobuf_impostor(int fd);

typedef struct {
    int64_t offset, length;
} dtf_file_span;

// False if the field is absent, or is in the message as usual.
bool dtf_protobuf_bulk(const ProtobufCMessage *message, unsigned field, dtf_file_span *span);

// The bytes of the next occurrence of a newer field, from `*index` on, which starts at 0.
bool dtf_protobuf_next_newer(const ProtobufCMessage *message, unsigned field, unsigned *index,
                             ProtobufCBinaryData *bytes);
