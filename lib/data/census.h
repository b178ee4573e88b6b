// Every text that a column has, numbered as threads come upon them, for "classes": "auto". Internal to this module.
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "data/vocabulary.h"

enum {
    DTF_CENSUS_SHARDS = 64,
    DTF_CENSUS_EARLIEST = 1 << 13,
    DTF_MOST_CENSUS_TEXTS = 20000000,
    DTF_LONGEST_CLASS = 1000
};

typedef struct dtf_census {
    struct {
        pthread_mutex_t lock;
        dtf_vocabulary words;
    } shards[DTF_CENSUS_SHARDS];
    _Atomic int64_t count;
    const dtf_word *_Atomic earliest[DTF_CENSUS_EARLIEST]; // by hash; these, often the commonest, need no lock
} dtf_census;

dtf_census *dtf_census_new(void);
void dtf_census_free(dtf_census *census); // NULL is allowed

// Thread-safe. The numbers are below `count`, and depend on timing.
DTF_MUST_USE dtf_status dtf_census_number(dtf_census *census, const char *text, size_t length, int64_t *number);

// The texts that came often enough, by `sightings` of each number, sorted by their bytes.
DTF_MUST_USE dtf_status dtf_census_classes(const dtf_census *census, const int64_t *sightings, int64_t min_count,
                                           json_t **classes);
