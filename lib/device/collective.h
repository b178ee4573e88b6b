// The table of a plug-in that sums tensors across the ranks of a launcher's job, and the only header that it includes.
#pragma once

#include <stdatomic.h>
#include <stddef.h>

enum { DTF_COLLECTIVE_VERSION = 1 };

// A plug-in exports one, under this name.
#define DTF_COLLECTIVE_SYMBOL "dtf_collective_table"

// The calls come from any thread, one at a time. Each returns NULL, or what went wrong, valid until the next call.
typedef struct {
    int version;

    // Every rank of the job calls these two.
    const char *(*join)(void);
    void (*leave)(void);

    // Every one of `ranks` calls it, with the same arguments and in the same order. The two arrays may be the same.
    // Once `give_up` is set it fails soon, and so does every later call.
    const char *(*sum)(const int *ranks, int rank_count, const float *from, float *to, size_t count,
                       const atomic_bool *give_up);
} dtf_collective_table_type;
