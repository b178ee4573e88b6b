// Telling checkpoints and their parts from other paths, by what they hold, so that nothing is written into one.
// Links are followed, and a path need not exist.
#pragma once

#include "base/status.h"

// DTF_INVALID, naming --init, if `dir` is one checkpoint or lies in one, and so is no folder of checkpoints. `label` is
// the path as the user typed it.
DTF_MUST_USE dtf_status dtf_checkpoint_check_folder(const char *dir, const char *label);

// The checkpoint that the path is or lies in, whole or damaged, under any name; or NULL. Freed with free().
char *dtf_checkpoint_around(const char *path);

// Whether the path has a name that the folder of checkpoints `dir` needs for itself, such as DIR/ckpt-100 or DIR/.lock.
// With a NULL `dir`, any folder that a run has saved to.
bool dtf_checkpoint_reserves(const char *dir, const char *path);

// Whether the path is another hard link to a file of `dir`, which is a checkpoint or a folder of them.
bool dtf_checkpoint_shares_file(const char *dir, const char *path);
