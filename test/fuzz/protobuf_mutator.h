// Changes one field of a protocol buffer at a time, so that the result still unpacks and reaches the code behind the
// parser. Changing bytes alone seldom does.
#pragma once

#include <math.h>
#include <protobuf-c/protobuf-c.h>
#include <string.h>

#include "base/memory.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t most);

// A value within a message.
typedef struct {
    ProtobufCMessage *message;
    const ProtobufCFieldDescriptor *field;
    size_t index; // in a list
} fuzz_slot;

typedef struct {
    DTF_VEC(fuzz_slot) slots;
    const char *(*word)(const ProtobufCFieldDescriptor *field, unsigned choice); // to try in a string; or NULL
    unsigned seed;
    dtf_arena arena;
} fuzz_mutation;

static inline unsigned fuzz_below(fuzz_mutation *self, size_t bound) {
    return (unsigned)((size_t)rand_r(&self->seed) % bound);
}

static inline size_t fuzz_item_size(const ProtobufCFieldDescriptor *field) {
    ProtobufCType type = field->type;
    bool is_narrow = type == PROTOBUF_C_TYPE_INT32 || type == PROTOBUF_C_TYPE_UINT32 || type == PROTOBUF_C_TYPE_FLOAT ||
                     type == PROTOBUF_C_TYPE_ENUM || type == PROTOBUF_C_TYPE_BOOL;
    return type == PROTOBUF_C_TYPE_BYTES ? sizeof(ProtobufCBinaryData) : is_narrow ? 4 : 8;
}

static inline bool fuzz_is_listed(fuzz_slot slot) {
    return slot.field->label == PROTOBUF_C_LABEL_REPEATED;
}

static inline void *fuzz_quantifier(fuzz_slot slot) {
    return (char *)slot.message + slot.field->quantifier_offset;
}

static inline void *fuzz_value(fuzz_slot slot) {
    char *member = (char *)slot.message + slot.field->offset;
    return fuzz_is_listed(slot) ? *(char **)member + slot.index * fuzz_item_size(slot.field) : member;
}

static inline size_t fuzz_count(fuzz_slot slot) {
    if (fuzz_is_listed(slot))
        return *(size_t *)fuzz_quantifier(slot);
    if (slot.field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return *(uint32_t *)fuzz_quantifier(slot) == slot.field->id;
    if (slot.field->label == PROTOBUF_C_LABEL_NONE && slot.field->type != PROTOBUF_C_TYPE_MESSAGE)
        return 1; // proto3 has no absent number or string
    return slot.field->quantifier_offset ? *(protobuf_c_boolean *)fuzz_quantifier(slot) != 0
                                         : *(void **)fuzz_value(slot) != NULL;
}

static inline void fuzz_list_slots(fuzz_mutation *self, ProtobufCMessage *message) {
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        for (fuzz_slot slot = {message, &message->descriptor->fields[i], 0}; slot.index < fuzz_count(slot);
             slot.index++) {
            DTF_PUSH(&self->slots, slot);
            if (slot.field->type == PROTOBUF_C_TYPE_MESSAGE)
                fuzz_list_slots(self, *(ProtobufCMessage **)fuzz_value(slot));
        }
    }
}

static inline int64_t fuzz_integer(fuzz_mutation *self) {
    static const int64_t edges[] = {
        INT64_MAX, INT64_MIN, INT32_MAX, INT32_MIN, (int64_t)1 << 32, (int64_t)1 << 53, (int64_t)1 << 47,
        1 << 16,   513,       9999,      -9};
    return fuzz_below(self, 4) ? (int64_t)fuzz_below(self, 14) - 4 : edges[fuzz_below(self, DTF_COUNT(edges))];
}

static inline void fuzz_change_number(fuzz_mutation *self, fuzz_slot slot) {
    static const float reals[] = {NAN, INFINITY, -INFINITY, 0.5F, 1e-30F, 3e38F, -2.5F};
    int64_t integer = fuzz_integer(self);
    if (slot.field->type == PROTOBUF_C_TYPE_FLOAT)
        *(float *)fuzz_value(slot) = fuzz_below(self, 2) ? (float)integer : reals[fuzz_below(self, DTF_COUNT(reals))];
    else if (fuzz_item_size(slot.field) == sizeof integer)
        memcpy(fuzz_value(slot), &integer, sizeof integer);
    else
        *(int32_t *)fuzz_value(slot) = (int32_t)integer;
}

// A string may be from any field, as names are.
static inline void fuzz_borrow(fuzz_mutation *self, fuzz_slot slot) {
    for (int tries = 0; tries < 100; tries++) {
        fuzz_slot other = self->slots.items[fuzz_below(self, self->slots.count)];
        bool names = slot.field->type == PROTOBUF_C_TYPE_STRING && other.field->type == PROTOBUF_C_TYPE_STRING &&
                     fuzz_is_listed(slot) == fuzz_is_listed(other);
        if (other.field != slot.field && !names)
            continue;
        memmove(fuzz_value(slot), fuzz_value(other), fuzz_item_size(slot.field));
        return;
    }
}

static inline void *fuzz_take(void *arena, size_t size) {
    return dtf_arena_alloc(arena, size, 1);
}

static inline void fuzz_leave(void *arena, void *block) {
    (void)arena, (void)block;
}

static inline ProtobufCMessage *fuzz_unpack(fuzz_mutation *self, const ProtobufCMessageDescriptor *type,
                                            const uint8_t *bytes, size_t length) {
    return protobuf_c_message_unpack(type, &(ProtobufCAllocator){fuzz_take, fuzz_leave, &self->arena}, length, bytes);
}

// A message is copied, since it could otherwise come to hold itself.
static inline void fuzz_replace(fuzz_mutation *self, fuzz_slot slot) {
    ProtobufCMessage **message = fuzz_value(slot), *own = slot.field->type == PROTOBUF_C_TYPE_MESSAGE ? *message : NULL;
    fuzz_borrow(self, slot);
    if (!own)
        return;
    ProtobufCMessage *borrowed = *message;
    *message = own;
    uint8_t *bytes = fuzz_take(&self->arena, protobuf_c_message_get_packed_size(borrowed) + 1);
    ProtobufCMessage *copy = fuzz_unpack(self, own->descriptor, bytes, protobuf_c_message_pack(borrowed, bytes));
    *message = copy ? copy : own;
}

// Drops the item, or gives it a twin.
static inline void fuzz_resize_list(fuzz_mutation *self, fuzz_slot slot, bool grows) {
    size_t *count = fuzz_quantifier(slot), item = fuzz_item_size(slot.field), next = slot.index + !grows;
    char **items = (char **)((char *)slot.message + slot.field->offset);
    char *resized = memcpy(dtf_arena_alloc(&self->arena, *count + 1, item), *items, *count * item);
    memcpy(resized + (slot.index + grows) * item, *items + next * item, (*count - next) * item);
    *items = resized;
    *count = grows ? *count + 1 : *count - 1;
}

static inline void fuzz_change(fuzz_mutation *self, fuzz_slot slot) {
    ProtobufCType type = slot.field->type;
    unsigned choice = fuzz_below(self, 8);
    bool is_text = type == PROTOBUF_C_TYPE_STRING || type == PROTOBUF_C_TYPE_BYTES;
    const char *word = is_text ? self->word(slot.field, fuzz_below(self, RAND_MAX)) : NULL;
    if (fuzz_is_listed(slot) && choice < 2)
        fuzz_resize_list(self, slot, choice);
    else if (word && choice < 7 && type == PROTOBUF_C_TYPE_STRING)
        *(const char **)fuzz_value(slot) = word;
    else if (word && choice < 7)
        *(ProtobufCBinaryData *)fuzz_value(slot) = (ProtobufCBinaryData){strlen(word), (uint8_t *)word};
    else if (choice == 7 && type == PROTOBUF_C_TYPE_STRING)
        *(const char **)fuzz_value(slot) = slot.field->label == PROTOBUF_C_LABEL_OPTIONAL ? NULL : "";
    else if (is_text || type == PROTOBUF_C_TYPE_MESSAGE)
        fuzz_replace(self, slot);
    else
        fuzz_change_number(self, slot);
}

// For LLVMFuzzerCustomMutator. One time in five, and where they do not unpack, it changes the bytes as usual.
static inline size_t fuzz_mutate_message(fuzz_mutation self, const ProtobufCMessageDescriptor *type, uint8_t *bytes,
                                         size_t length, size_t most) {
    ProtobufCMessage *message = fuzz_below(&self, 5) ? fuzz_unpack(&self, type, bytes, length) : NULL;
    for (unsigned changes = 1 + fuzz_below(&self, 3); message && changes > 0; changes--) {
        self.slots.count = 0;
        fuzz_list_slots(&self, message);
        if (self.slots.count)
            fuzz_change(&self, self.slots.items[fuzz_below(&self, self.slots.count)]);
    }
    bool fits = message && protobuf_c_message_get_packed_size(message) <= most;
    length = fits ? protobuf_c_message_pack(message, bytes) : LLVMFuzzerMutate(bytes, length, most);
    free(self.slots.items);
    dtf_arena_free(&self.arena);
    return length;
}
