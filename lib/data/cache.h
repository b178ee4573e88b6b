// The folder in which a host keeps decoded data. Internal to this module.
//
// An entry is written under a name of its own and renamed when whole. Whoever has one open holds a shared lock on it,
// so that trimming can tell what is in use, and what a killed process left behind.
#pragma once

#include "data/dataset.h"

typedef struct {
    char *dir; // NULL if none can be written: entries are then temporary files without a name
    int64_t limit;
} dtf_cache;

// It removes what killed processes left behind.
DTF_MUST_USE dtf_status dtf_cache_open(const dtf_data_options *options, dtf_cache *cache);
void dtf_cache_close(dtf_cache *cache);

// Entries that are decoded together have one group.
typedef struct {
    uint64_t group, member;
} dtf_cache_key;

// The entry's descriptor, or -1. It counts as a use.
int dtf_cache_find(const dtf_cache *cache, dtf_cache_key key);

// Whoever has the entry open keeps it.
void dtf_cache_remove(const dtf_cache *cache, dtf_cache_key key);

typedef struct {
    const dtf_cache *cache; // which must last until it is committed
    int fd;
    char *path;
    int64_t kept_free; // of its disk, for others
    int64_t granted;   // how much it may hold before the disk is looked at again
    int64_t written;   // to the file
    char *piece;       // what follows that
    size_t piece_length;
} dtf_cache_draft;

DTF_MUST_USE dtf_status dtf_cache_begin(const dtf_cache *cache, dtf_cache_key key, dtf_cache_draft *draft);

// DTF_INVALID once the disk has little more room than others need, even with the idle entries removed.
DTF_MUST_USE dtf_status dtf_cache_write(dtf_cache_draft *draft, const void *bytes, size_t length);

// Makes the file hold all that was written. Committing does so too.
DTF_MUST_USE dtf_status dtf_cache_flush(dtf_cache_draft *draft);

// Gives the descriptor to the caller.
DTF_MUST_USE dtf_status dtf_cache_commit(const dtf_cache *cache, dtf_cache_key key, dtf_cache_draft *draft, int *fd);

// Does nothing to a draft that is zeroed or committed.
void dtf_cache_discard(dtf_cache_draft *draft);

// Removes abandoned drafts, then the least recently used entries until the rest fit the limit or are in use.
void dtf_cache_trim(const dtf_cache *cache);

// The right to decode a group. It only saves work: decoding without it is safe.
typedef struct {
    int fd;
    char *path; // NULL while it is not held
} dtf_cache_turn;

// False if another has the turn; `*their_progress` is then what that one last published.
bool dtf_cache_take_turn(const dtf_cache *cache, uint64_t group, dtf_cache_turn *turn, int64_t *their_progress);
void dtf_cache_publish_progress(const dtf_cache_turn *turn, int64_t progress);
void dtf_cache_end_turn(dtf_cache_turn *turn);
