// A tensor that outlives a step on some task: rows of a variable or of a slot, a feed or a result.
#pragma once

#include "base/memory.h"
#include "ir/tensor.h"
#include "keyed/form.h"
#include "protocol/enums.h"

// It borrows its strings and `init`.
typedef struct {
    const char *key;             // unique on its task
    const char *container;       // "" for the run's own
    const char *name;            // of the whole tensor: "w", "w/adam_m", or a feed's or fetch's name as given
    const char *variable, *slot; // "" where there is none
    dtf_stored_role role;
    int device; // among the task's
    dtf_spec spec, whole;
    int64_t first_row;
    json_t *init; // NULL for zeros
    uint64_t init_key;
    bool frozen; // the run never changes it; only the master knows

    // A part of a Table has its slots within it. Its specs are float32 [0, dim], so it has no bytes at any offset.
    dtf_keyed_form table;
} dtf_stored;

typedef DTF_VEC(dtf_stored) dtf_stored_list;

static inline bool dtf_stored_is_table(const dtf_stored *stored) {
    return stored->table.dim > 0;
}

static inline bool dtf_stored_is_state(const dtf_stored *stored) {
    return stored->role == DTF_STORED_VARIABLE || stored->role == DTF_STORED_SLOT;
}

// Such a tensor is named after its variable and slot.
static inline bool dtf_stored_is_of_variable(const dtf_stored *stored) {
    return dtf_stored_is_state(stored) || stored->role == DTF_STORED_BEST;
}

// The key of the variable's or the slot's own rows, also for a copy of them. To free().
DTF_NEVER_NULL char *dtf_stored_state_key(const dtf_stored *stored);

// "float32 [4, 2]", or what kind of table it is. To free().
DTF_NEVER_NULL char *dtf_stored_text(const dtf_stored *stored);

// Adds it to a task's list, with its key and, for a variable or slot, its name. Returns its index.
int dtf_stored_add(dtf_stored_list *list, dtf_stored stored, dtf_arena *arena);
