// A run's program, kept for those who ask where its nodes are. Thread-safe.
#pragma once

#include <pthread.h>

#include "lower/compile.h"

// A program and the topology that it borrows.
typedef struct {
    dtf_topology topology;
    dtf_program *program;
} dtf_compiled;

void dtf_compiled_free(dtf_compiled *compiled);

typedef struct {
    pthread_mutex_t lock;
    dtf_compiled *compiled;
    dtf_text packed; // once that is gone: its description, compressed; or nothing
    size_t unpacked_bytes;
    double described_bytes; // what describing it takes
} dtf_kept_placement;

void dtf_kept_placement_init(dtf_kept_placement *kept);
void dtf_kept_placement_destroy(dtf_kept_placement *kept);

// Takes `compiled`, and frees the one before.
void dtf_kept_placement_set(dtf_kept_placement *kept, dtf_compiled *compiled);

// Frees the program. Its description stays, in a small part of the room, unless that would be large even so.
void dtf_kept_placement_pack(dtf_kept_placement *kept);

// Gives NULL if there is none.
DTF_MUST_USE dtf_status dtf_kept_placement_describe(dtf_kept_placement *kept, json_t **placement);

// The "name" and "address" of each task that takes part, while there is a program.
json_t *dtf_kept_placement_tasks(dtf_kept_placement *kept);
