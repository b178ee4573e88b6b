// What a part of a Table is like, and which keys it has.
#pragma once

#include <jansson.h>
#include <string.h>

#include "base/memory.h"

enum { DTF_KEYED_MOST_SLOTS = 4, DTF_KEYED_LONGEST_TTL = 1 << 30, DTF_KEYED_WIDEST_ROW = 1 << 15 };

typedef struct {
    char name[20]; // "adagrad"
    float initial;
    bool copies_row; // it starts as the row does, as a moving average must
} dtf_keyed_slot;

typedef struct {
    int64_t dim; // from 1; 0 in what describes no table
    int64_t ttl; // 0 for none
    int part, parts;
    int slot_count;
    dtf_keyed_slot slots[DTF_KEYED_MOST_SLOTS];
} dtf_keyed_form;

// A bijection. Checkpoints depend on it.
static inline uint64_t dtf_key_hash(int64_t key) {
    uint64_t bits = (uint64_t)key;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

// A record is a key, as an int64; with a ttl, the low half of the step that last met it, as a uint32; and then a row
// with its slots, or for a key that waits for a row, its sightings as a uint32.
typedef enum { DTF_KEYED_ROWS, DTF_KEYED_WAITING, DTF_KEYED_KINDS } dtf_keyed_kind;

static inline size_t dtf_keyed_head_bytes(const dtf_keyed_form *form) {
    return sizeof(int64_t) + (form->ttl ? sizeof(uint32_t) : 0);
}

static inline size_t dtf_keyed_record_bytes(const dtf_keyed_form *form, dtf_keyed_kind kind) {
    return dtf_keyed_head_bytes(form) + (kind == DTF_KEYED_ROWS
                                             ? (size_t)form->dim * (size_t)(1 + form->slot_count) * sizeof(float)
                                             : sizeof(uint32_t));
}

// A record is aligned only to four bytes.
static inline int64_t dtf_record_key(const void *record) {
    int64_t key;
    memcpy(&key, record, sizeof key);
    return key;
}

// The hash's top byte is a key's stripe. An index grows, and a saved table is renewed, a few stripes at a time.
enum { DTF_KEY_STRIPES = 256 };

// Each part has one range of the hash's low half, so a restore on other tasks reads few of the saved parts.
static inline int dtf_key_part(int64_t key, int parts) {
    return (int)((dtf_key_hash(key) & UINT32_MAX) * (uint64_t)parts >> 32);
}

DTF_MUST_USE dtf_status dtf_keyed_form_check(const dtf_keyed_form *form);
bool dtf_keyed_forms_equal(const dtf_keyed_form *a, const dtf_keyed_form *b);

// The same, but `held` may have more slots.
bool dtf_keyed_form_serves(const dtf_keyed_form *held, const dtf_keyed_form *wanted);

// "a table (dim 16, ttl 100, 2 parts, slots adagrad)". To free().
DTF_NEVER_NULL char *dtf_keyed_form_text(const dtf_keyed_form *form);

// {"dim", "ttl", "part", "parts", "slots": [{"name", "initial", "copies_row"}]}. Reading checks it.
json_t *dtf_keyed_form_to_json(const dtf_keyed_form *form);
DTF_MUST_USE dtf_status dtf_keyed_form_from_json(json_t *json, dtf_keyed_form *form);

// 0 for "", which is the row itself, 1 for the first slot, and so on; -1 if there is no such slot.
int dtf_keyed_column(const dtf_keyed_form *form, const char *slot);
