// The files that a source's `path` names. Internal to this module.
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/memory.h"

typedef struct {
    char *path;
    int64_t bytes;
    double changed;       // seconds since 1970
    uint64_t stamp;       // a hash of what a change to the file changes
    uint64_t identity;    // of that and its path
    uint32_t base_length; // of the folder at the start of its path that the source spells out, with the slash
    bool from_folder;     // it was found in a folder, and neither named nor matched
} dtf_data_file;

typedef DTF_VEC(dtf_data_file) dtf_data_files;

// A list keeps its order. Each glob's matches, and all the files below a folder, are sorted by their paths' bytes.
// There is at least one.
DTF_MUST_USE dtf_status dtf_data_files_find(json_t *path, const char *data_dir, dtf_data_files *files);
void dtf_data_files_free(dtf_data_files *files);

uint64_t dtf_data_files_identity(const dtf_data_files *files);

// File times move in ticks. Waits out the tick of the last change, so that any later one shows in the identity.
void dtf_data_files_settle(const dtf_data_files *files);

DTF_MUST_USE dtf_status dtf_data_files_check_unchanged(const dtf_data_files *files);

// "a.csv", or "a.csv and 3 more files".
char *dtf_data_files_text(const dtf_data_files *files);
