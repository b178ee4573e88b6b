// What a table is made of. Internal to this module.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "keyed/set.h"

struct dtf_keyed {
    dtf_keyed_form form;
    char *name;
    size_t head; // the bytes of a record's key and, with a ttl, of the low half of the step that last met it

    pthread_rwlock_t lock;
    int64_t steps;
    dtf_key_set sets[DTF_KEYED_KINDS]; // no key is in both, unless its row has expired
    int64_t swept[DTF_KEYED_KINDS];    // where the sweep goes on
    bool saving;
    uint64_t last_file; // see dtf_keyed_begin_save

    _Atomic int64_t counts[DTF_KEYED_KINDS], bytes;
};

static inline uint32_t dtf_record_seen(const void *record) {
    uint32_t seen;
    memcpy(&seen, (const char *)record + sizeof(int64_t), sizeof seen);
    return seen;
}

// Sweeping keeps every age far below 2^32. A key that the step in progress has met is at -1.
static inline bool dtf_keyed_has_expired(const struct dtf_keyed *table, const void *record) {
    return table->form.ttl && (uint32_t)(table->steps + 1 - dtf_record_seen(record)) > table->form.ttl;
}

static inline void dtf_keyed_set_seen(const struct dtf_keyed *table, char *record, int64_t step) {
    if (table->form.ttl)
        memcpy(record + sizeof(int64_t), &(uint32_t){(uint32_t)step}, sizeof(uint32_t));
}

static inline float *dtf_keyed_values(const struct dtf_keyed *table, char *record) {
    return (void *)(record + table->head);
}

// table.c
DTF_MUST_USE dtf_status dtf_keyed_note_growth(struct dtf_keyed *table, bool has_grown); // DTF_FULL if not
void dtf_keyed_publish_size(struct dtf_keyed *table);
