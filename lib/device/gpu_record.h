// What a check found of a GPU: as the checker prints it, and as it is remembered in the cache folder.
#pragma once

#include <jansson.h>

#include "base/status.h"

enum { DTF_GPU_RECORD_MOST_BYTES = 16 << 10, DTF_GPU_REASON_BYTES = 1024 };

typedef enum {
    DTF_GPU_PASSED,
    DTF_GPU_WRONG,
    DTF_GPU_UNFINISHED, // for a cause that may pass, such as a full memory; so it is never remembered
} dtf_gpu_outcome;

typedef struct {
    dtf_gpu_outcome outcome;
    char reason[DTF_GPU_REASON_BYTES];
} dtf_gpu_finding;

DTF_PRINTF(2) dtf_gpu_finding dtf_gpu_finding_of(dtf_gpu_outcome outcome, const char *format, ...);

// The key, which is ASCII, says what was checked.
json_t *dtf_gpu_finding_to_json(const dtf_gpu_finding *finding, const char *key);

// False if the bytes are not that JSON, or are about another key.
bool dtf_gpu_finding_parse(const char *bytes, size_t length, const char *key, dtf_gpu_finding *finding);

// The record's file, to free(); NULL if there is no cache folder.
char *dtf_gpu_record_path(const char *key);

// Gives what is remembered, or else what `check` finds, which is then remembered if that can be done. Of several
// processes one checks, and the others wait for it, but not past `wait_until`. `path` may be NULL.
dtf_gpu_finding dtf_gpu_recall(const char *path, const char *key, double wait_until,
                               dtf_gpu_finding (*check)(void *context), void *context);
