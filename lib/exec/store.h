// The tensors that outlive a step (variables, slots, feeds and results), in containers. The caller does the locking.
#pragma once

#include <stdatomic.h>

#include "base/map.h"
#include "exec/buffer.h"

typedef enum { DTF_ROLE_VARIABLE, DTF_ROLE_SLOT, DTF_ROLE_FEED, DTF_ROLE_RESULT } dtf_stored_role;

// What a master declares: some rows of a whole tensor. Strings and `init` are borrowed from `json`.
typedef struct {
    json_t *json;
    const char *key, *container, *name, *variable, *slot;
    dtf_stored_role role;
    dtf_spec spec, whole;
    int64_t device, first_row, init_key;
    json_t *init;
} dtf_declaration;

DTF_MUST_USE dtf_status dtf_declaration_parse(json_t *json, dtf_declaration *out);

typedef struct {
    dtf_declaration declared;
    dtf_device device;
    int gpu_index; // in the name of that device, if it is a GPU
    void *data;
    bool ready; // it holds a value
} dtf_stored_tensor;

typedef struct {
    char *name; // "" for a run's own
    DTF_VEC(dtf_stored_tensor *) tensors;
    dtf_map by_key;
    _Atomic int64_t step;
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
bool dtf_stored_fits(const dtf_stored_tensor *tensor, const dtf_declaration *declared);

// Adds a tensor without a value, under a key that is not taken.
DTF_MUST_USE dtf_status dtf_container_add(dtf_container *container, const dtf_declaration *declared, dtf_device device,
                                          dtf_stored_tensor **added);

// Frees the tensors for which `keep` is false.
void dtf_container_filter(dtf_container *container, bool (*keep)(const dtf_stored_tensor *, void *), void *context);
