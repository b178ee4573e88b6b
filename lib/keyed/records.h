// A table in bulk, for checkpoints, copies between tasks, exports and --init. These calls take the lock themselves.
#pragma once

#include "keyed/table.h"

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
