#include "formats/protobuf.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/headroom.h"
#include "base/memory.h"

enum {
    WINDOW_BYTES = 16 << 10,
    LEAST_BULK = 256,
    BULK_MARK = 1 << 20, // added to a field's number, for the span that stands for it
    LENGTH_BYTES = 5,    // of a message's length in the copy, which is filled in last
    FIELD_MEMORY = 64,   // what protobuf-c holds for each field while it unpacks
};

typedef struct {
    int fd;
    const dtf_protobuf_rule *rules;
    int64_t at, size;
    dtf_file_span window;
    uint8_t bytes[WINDOW_BYTES];
    dtf_text copy;
    dtf_growth memory;
    struct {
        const char *field;
        int64_t index; // -1 unless it is repeated
    } path[DTF_PROTOBUF_MAX_NESTING];
    int depth;
} walker;

static DTF_PRINTF(3) dtf_status damaged(const walker *self, int64_t at, const char *format, ...) {
    DTF_AUTO_FREE dtf_text place = {0};
    for (int i = 0; i < DTF_MIN(self->depth, 8); i++)
        dtf_text_printf(&place, self->path[i].index < 0 ? "%s%s" : "%s%s[%" PRId64 "]", i ? "." : ", in ",
                        self->path[i].field, self->path[i].index);
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *what = dtf_vformat(format, args);
    va_end(args);
    return dtf_invalid("at byte %" PRId64 "%s: %s", at, dtf_text_get(&place), what);
}

static dtf_status overrun(const walker *self, int64_t at) {
    return damaged(self, at, "the file is cut off or damaged: a field goes past the end of %s",
                   self->at >= self->size ? "the file" : "its message");
}

static dtf_status fill_window(walker *self) {
    if (self->at >= self->window.offset && self->at < self->window.offset + self->window.length)
        return DTF_OK;
    self->window = (dtf_file_span){self->at, DTF_MIN(self->size - self->at, WINDOW_BYTES)};
    return dtf_read_at(self->fd, "reading", self->at, self->bytes, (size_t)self->window.length);
}

static dtf_status read_varint(walker *self, int64_t end, uint64_t *value) {
    int64_t start = self->at;
    *value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (self->at >= end)
            return overrun(self, start);
        DTF_TRY(fill_window(self));
        uint8_t byte = self->bytes[self->at++ - self->window.offset];
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return DTF_OK;
    }
    return damaged(self, start, "the file is damaged: a number has over 10 bytes");
}

static dtf_status take_memory(walker *self, double bytes) {
    if (self->memory.bytes + bytes > DTF_PROTOBUF_MAX_MEMORY)
        return damaged(self, self->at, "apart from its tensors, the file would take more memory than the limit of %s",
                       dtf_bytes_text(DTF_PROTOBUF_MAX_MEMORY).chars);
    return dtf_grow(&self->memory, bytes, "the file is too big: reading it");
}

static void write_varint(walker *self, uint64_t value) {
    do {
        dtf_text_append(&self->copy, &(char){(char)((value & 0x7f) | (value > 0x7f ? 0x80 : 0))}, 1);
        value >>= 7;
    } while (value);
}

static dtf_status copy_bytes(walker *self, int64_t end) {
    while (self->at < end) {
        DTF_TRY(fill_window(self));
        int64_t count = DTF_MIN(end, self->window.offset + self->window.length) - self->at;
        dtf_text_append(&self->copy, (char *)self->bytes + (self->at - self->window.offset), (size_t)count);
        self->at += count;
    }
    return DTF_OK;
}

// clang-format off
static unsigned wire_type_of(ProtobufCType type) {
    switch (type) {
    case PROTOBUF_C_TYPE_FLOAT: case PROTOBUF_C_TYPE_FIXED32: case PROTOBUF_C_TYPE_SFIXED32:
        return PROTOBUF_C_WIRE_TYPE_32BIT;
    case PROTOBUF_C_TYPE_DOUBLE: case PROTOBUF_C_TYPE_FIXED64: case PROTOBUF_C_TYPE_SFIXED64:
        return PROTOBUF_C_WIRE_TYPE_64BIT;
    case PROTOBUF_C_TYPE_STRING: case PROTOBUF_C_TYPE_BYTES: case PROTOBUF_C_TYPE_MESSAGE:
        return PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    default:
        return PROTOBUF_C_WIRE_TYPE_VARINT;
    }
}
// clang-format on

typedef struct {
    int64_t start, end;
    unsigned number, wire;
    const ProtobufCFieldDescriptor *known; // or NULL
    const dtf_protobuf_rule *rule;         // or NULL
} field;

// Leaves the walker at the field's contents. They may go past `end`, which is reported where they are cut off.
static dtf_status open_field(walker *self, const ProtobufCMessageDescriptor *type, int64_t end, field *out) {
    uint64_t key, value;
    *out = (field){.start = self->at};
    DTF_TRY(read_varint(self, end, &key));
    out->number = (unsigned)(key >> 3);
    out->wire = key & 7;
    out->known = protobuf_c_message_descriptor_get_field(type, out->number);
    for (const dtf_protobuf_rule *rule = self->rules; rule->message; rule++)
        out->rule = rule->message == type && rule->field == out->number ? rule : out->rule;
    bool prefixed = out->wire == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    bool fits = out->known ? out->wire == wire_type_of(out->known->type) ||
                                 (prefixed && out->known->label == PROTOBUF_C_LABEL_REPEATED)
                : out->rule
                    ? prefixed
                    : out->wire <= PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || out->wire == PROTOBUF_C_WIRE_TYPE_32BIT;
    if (!fits || !out->number || key >> 32)
        return damaged(self, out->start, "the file is damaged, or of another kind: these bytes are no field of a %s",
                       type->short_name);
    int64_t contents = self->at;
    if (out->wire == PROTOBUF_C_WIRE_TYPE_VARINT || prefixed)
        DTF_TRY(read_varint(self, end, &value));
    else
        self->at += out->wire == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8;
    out->end = self->at + (prefixed ? (int64_t)DTF_MIN(value, (uint64_t)1 << 60) : 0);
    self->at = prefixed ? self->at : contents;
    return DTF_OK;
}

static dtf_status check_packed(walker *self, const field *f) {
    unsigned item = f->known ? wire_type_of(f->known->type) : f->wire;
    if (item == f->wire)
        return DTF_OK;
    int64_t start = self->at;
    uint64_t value;
    while (item == PROTOBUF_C_WIRE_TYPE_VARINT && self->at < f->end)
        DTF_TRY(read_varint(self, f->end, &value));
    self->at = start;
    if (item != PROTOBUF_C_WIRE_TYPE_VARINT && (f->end - start) % (item == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8))
        return damaged(self, f->start, "the file is damaged: a list ends within a number");
    return DTF_OK;
}

static dtf_status copy_plain(walker *self, const field *f) {
    dtf_file_span span = {self->at, f->end - self->at};
    bool prefixed = f->wire == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    bool stays = f->rule && f->rule->treatment == DTF_PROTOBUF_BULK && prefixed && span.length >= LEAST_BULK;
    bool widens = prefixed && f->known && wire_type_of(f->known->type) == PROTOBUF_C_WIRE_TYPE_VARINT;
    bool is_name = !f->known || (f->known->type == PROTOBUF_C_TYPE_STRING && !f->rule);
    if (is_name && span.length > DTF_PROTOBUF_MAX_NAME)
        return damaged(self, f->start, "a name has %" PRId64 " bytes, over the limit of %d", span.length,
                       DTF_PROTOBUF_MAX_NAME);
    DTF_TRY(take_memory(self, FIELD_MEMORY + (stays ? 0 : (double)span.length * (widens ? 10 : 3))));
    DTF_TRY(check_packed(self, f));
    write_varint(self, (uint64_t)(f->number + (stays ? BULK_MARK : 0)) << 3 | f->wire);
    if (prefixed)
        write_varint(self, stays ? sizeof span : (uint64_t)span.length);
    if (!stays)
        return copy_bytes(self, f->end);
    dtf_text_append(&self->copy, (char *)&span, sizeof span);
    return DTF_OK;
}

static dtf_status walk(walker *self, const ProtobufCMessageDescriptor *type, int64_t end);

static dtf_status copy_message(walker *self, const field *f, const ProtobufCMessageDescriptor *type, int64_t end) {
    write_varint(self, (uint64_t)f->number << 3 | f->wire);
    size_t header = self->copy.length;
    dtf_text_append(&self->copy, "\0\0\0\0\0", LENGTH_BYTES);
    DTF_TRY(walk(self, type, DTF_MIN(f->end, end)));
    size_t length = self->copy.length - header - LENGTH_BYTES;
    for (int i = 0; i < LENGTH_BYTES; i++)
        self->copy.chars[header + (size_t)i] = (char)((length >> 7 * i & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
    return DTF_OK;
}

static dtf_status copy_field(walker *self, const field *f, int64_t end) {
    bool dropped = f->rule ? f->rule->treatment == DTF_PROTOBUF_IGNORED : !f->known;
    const ProtobufCMessageDescriptor *inner = f->known && f->known->type == PROTOBUF_C_TYPE_MESSAGE
                                                  ? f->known->descriptor
                                              : f->rule ? f->rule->type
                                                        : NULL;
    bool cut_off = f->end > end;
    if (inner && !dropped && (!cut_off || end == self->size))
        DTF_TRY(copy_message(self, f, inner, end));
    else if (!dropped && !cut_off)
        DTF_TRY(copy_plain(self, f));
    self->at = DTF_MIN(f->end, end);
    return cut_off ? overrun(self, f->start) : DTF_OK;
}

static dtf_status walk(walker *self, const ProtobufCMessageDescriptor *type, int64_t end) {
    if (self->depth == DTF_PROTOBUF_MAX_NESTING)
        return damaged(self, self->at, "its parts nest deeper than the limit of %d", DTF_PROTOBUF_MAX_NESTING);
    DTF_TRY(take_memory(self, FIELD_MEMORY + (double)type->sizeof_message));
    DTF_AUTO_FREE int64_t *seen = DTF_NEW_ARRAY(int64_t, type->n_fields + 1);
    while (self->at < end) {
        field f;
        DTF_TRY(open_field(self, type, end, &f));
        int64_t index = f.known ? seen[f.known - type->fields]++ : 0;
        bool repeated = f.known && f.known->label == PROTOBUF_C_LABEL_REPEATED;
        if (index && !repeated && f.known->type == PROTOBUF_C_TYPE_MESSAGE)
            return damaged(self, f.start, "the file is damaged: \"%s\" appears twice", f.known->name);
        self->path[self->depth].field = f.known ? f.known->name : "?";
        self->path[self->depth++].index = repeated ? index : -1;
        DTF_TRY(copy_field(self, &f, end));
        self->depth--;
    }
    return DTF_OK;
}

static void free_walker(walker **self) {
    free((*self)->copy.chars);
    free(*self);
}

dtf_status dtf_protobuf_read(int fd, const ProtobufCMessageDescriptor *type, const dtf_protobuf_rule *rules,
                             ProtobufCMessage **message) {
    struct stat facts;
    if (fstat(fd, &facts) != 0 || !S_ISREG(facts.st_mode))
        return dtf_invalid("expected a regular file");
    DTF_CLEANUP(free_walker) walker *self = DTF_NEW(walker);
    self->fd = fd;
    self->rules = rules;
    self->size = facts.st_size;
    DTF_TRY(walk(self, type, self->size));
    *message = protobuf_c_message_unpack(type, NULL, self->copy.length, (const uint8_t *)dtf_text_get(&self->copy));
    return *message ? DTF_OK : dtf_invalid("the file is damaged: it is no %s", type->short_name);
}

bool dtf_protobuf_next_newer(const ProtobufCMessage *message, unsigned number, unsigned *index,
                             ProtobufCBinaryData *bytes) {
    while (*index < message->n_unknown_fields) {
        const ProtobufCMessageUnknownField *unknown = &message->unknown_fields[(*index)++];
        if (unknown->tag != number)
            continue;
        size_t length_bytes = 1;
        while (unknown->data[length_bytes - 1] & 0x80)
            length_bytes++;
        *bytes = (ProtobufCBinaryData){unknown->len - length_bytes, unknown->data + length_bytes};
        return true;
    }
    return false;
}

bool dtf_protobuf_bulk(const ProtobufCMessage *message, unsigned number, dtf_file_span *span) {
    ProtobufCBinaryData bytes;
    bool found = dtf_protobuf_next_newer(message, number + BULK_MARK, &(unsigned){0}, &bytes);
    if (found)
        memcpy(span, bytes.data, sizeof *span);
    return found;
}

const char *dtf_protobuf_impostor(int fd) {
    char start[32] = {0};
    if (pread(fd, start, sizeof start - 1, 0) == 0)
        return "an empty file";
    return strncmp(start, "version https://git-lfs", 23) == 0 ? "a Git LFS pointer; `git lfs pull` fetches the model"
           : memcmp(start, "PK\3\4", 4) == 0
               ? "a zip archive, as torch.save and Keras' model.save write; dtf-model(5) tells how to export one"
           : *start == '<' ? "a web page"
                           : NULL;
}
