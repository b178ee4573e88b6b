// The tensors that outlive a step (variables, slots, feeds and results), in containers. The caller does the locking.
#pragma once

#include <stdatomic.h>

#include "base/map.h"
#include "exec/buffer.h"
#include "keyed/table.h"
#include "ops/optimizer.h"
#include "protocol/stored.h"

// It owns its declaration's strings, and a reference to its `init`.
typedef struct {
    dtf_stored declared;
    dtf_device device;
    int gpu_index; // in the name of that device, if it is a GPU
    void *data;    // of a table, its dtf_keyed
    bool ready;    // it holds a value
} dtf_stored_tensor;

// NULL unless it is a part of a Table.
static inline dtf_keyed *dtf_stored_table(const dtf_stored_tensor *tensor) {
    return dtf_stored_is_table(&tensor->declared) ? tensor->data : NULL;
}

typedef struct {
    char *name; // "" for a run's own
    DTF_VEC(dtf_stored_tensor *) tensors;
    dtf_map by_key;
    _Atomic int64_t step;
    dtf_head_start head_start;
    int users;

    // On the loop's thread, for the runs that train it asynchronously under this task's lead.
    DTF_VEC(struct dtf_plan *) trainers;
    int64_t updates;
} dtf_container;

dtf_container *dtf_container_new(const char *name);
void dtf_container_free(dtf_container *container);

// NULL if there is none.
dtf_stored_tensor *dtf_container_find(const dtf_container *container, const char *key);

// True if the tensor is the same rows of the same whole.
bool dtf_stored_fits(const dtf_stored_tensor *tensor, const dtf_stored *declared);

// Adds a tensor without a value, under a key that is not taken.
DTF_MUST_USE dtf_status dtf_container_add(dtf_container *container, const dtf_stored *declared, dtf_device device,
                                          dtf_stored_tensor **added);

// Frees the tensors for which `keep` is false.
void dtf_container_filter(dtf_container *container, bool (*keep)(const dtf_stored_tensor *, void *), void *context);
