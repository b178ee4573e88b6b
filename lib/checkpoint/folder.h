// A folder of checkpoints, DIR/ckpt-STEP/, as the run that owns it sees it.
//
// A save is: begin (the master), dtf_checkpoint_write_shard (each task that holds variables), commit (the master).
// Until the commit's one rename, all is in a staging folder, so a kill at any moment harms no checkpoint.
// Paths that come back are DIR joined with a name, and are freed with free().
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/memory.h"
#include "checkpoint/best.h"
#include "checkpoint/order.h"
#include "checkpoint/rating.h"

typedef struct dtf_checkpoint_lock dtf_checkpoint_lock;

// Makes the folder and takes it until unlocking or the process's death. It does not wait: if another holds it, in this
// process or any other, the error is DTF_UNAVAILABLE and quotes that one's `holder`, such as "run k3f9". Then
// `*last_beat` changes with each of that one's beats, which a lock that a crashed host has left behind never has.
DTF_MUST_USE dtf_status dtf_checkpoint_lock_folder(const char *dir, const char *holder, dtf_checkpoint_lock **out,
                                                   int64_t *last_beat);
void dtf_checkpoint_beat(const dtf_checkpoint_lock *lock);
void dtf_checkpoint_unlock(dtf_checkpoint_lock *lock);

// Whether the folder has been moved or removed, and the lock with it.
bool dtf_checkpoint_lock_is_gone(const dtf_checkpoint_lock *lock, const char *dir);

// A random word that the lock's holder leaves in the folder until it unlocks.
const char *dtf_checkpoint_marker(const dtf_checkpoint_lock *lock);

// For each task: DTF_INVALID unless it sees the marker in its own `dir`, and can write there.
DTF_MUST_USE dtf_status dtf_checkpoint_probe(const char *dir, const char *marker);

// Makes an empty staging folder. `tag` is unique to the attempt (run and generation), so that a task which wakes late
// cannot write into a later one.
DTF_MUST_USE dtf_status dtf_checkpoint_begin(const char *dir, int64_t step, const char *tag, char **staging);

typedef struct {
    char *path;
    char *moved_aside; // where an earlier ckpt-STEP went, to be reported; or NULL
} dtf_checkpoint_committed;

// What a checkpoint says besides its tensors.
typedef struct {
    int64_t step;
    json_t *facts; // any object
    dtf_checkpoint_order order;
    double loss;                    // or NaN
    bool rolling;                   // nobody asked for it, so it goes once there are newer ones
    dtf_rated_checkpoint last_good; // an earlier one, which stays until a run ends well
    dtf_best best;
} dtf_checkpoint_heading;

// `summaries` lists what the shards' writers returned, in any order; their pieces must cover each tensor exactly once.
// After a failure the caller abandons the staging folder.
DTF_MUST_USE dtf_status dtf_checkpoint_commit(const char *dir, const char *staging,
                                              const dtf_checkpoint_heading *heading, json_t *summaries,
                                              dtf_checkpoint_committed *out);

// Replaces what a checkpoint says of the best, atomically. The evaluation of its own step may come after its save.
DTF_MUST_USE dtf_status dtf_checkpoint_write_best(const char *path, const dtf_best *best);

bool dtf_checkpoint_is_rolling(const char *path);

// For a rolling checkpoint that is now asked for.
DTF_MUST_USE dtf_status dtf_checkpoint_stop_rolling(const char *dir, int64_t step);

// To free().
DTF_NEVER_NULL char *dtf_checkpoint_path(const char *dir, int64_t step);

// Removes a staging folder, as far as it can.
void dtf_checkpoint_abandon(const char *staging);

typedef struct {
    char *path;
    int64_t step;
} dtf_checkpoint_entry;

typedef DTF_VEC(dtf_checkpoint_entry) dtf_checkpoint_entries;

// STEP for a path that ends in ckpt-STEP, else -1.
int64_t dtf_checkpoint_named_step(const char *path);

// Newest first, damaged or not. A folder that does not exist has none.
DTF_MUST_USE dtf_status dtf_checkpoint_list(const char *dir, dtf_checkpoint_entries *out);

// The staging folders of saves that never finished, for the lock's holder to name and abandon.
DTF_MUST_USE dtf_status dtf_checkpoint_list_staging(const char *dir, dtf_checkpoint_entries *out);

void dtf_checkpoint_entries_free(dtf_checkpoint_entries *entries);

enum { DTF_ROLLING_CHECKPOINTS = 2 };

typedef struct {
    int64_t step;   // the one just committed
    int64_t keep;   // of those that were asked for; 0 keeps all
    int64_t spared; // a step that stays in any case, or -1
    const int64_t *damaged;
    size_t damaged_count;
    int64_t best; // another step that stays, or -1
} dtf_checkpoint_retention;

// Keeps the `keep` newest checkpoints that were asked for, and a rolling one while it is among the two newest of all,
// or the `keep` newest if that is fewer. One that is open stays for now. These are neither counted nor deleted: those
// after `step`, those that do not open, and `damaged` steps, which the caller has seen fail verification.
DTF_MUST_USE dtf_status dtf_checkpoint_prune(const char *dir, const dtf_checkpoint_retention *retention);
