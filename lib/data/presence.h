// Telling a shard that has lost a key or a feature from one in which it is merely sparse. Internal to this module.
#pragma once

#include <stdint.h>

#include "base/status.h"

// Of one name. Empty when zeroed.
typedef struct {
    int64_t having, records; // in the files of which some record has it
    const char *lacking;     // the path of the longest file of which none does
    int64_t lacking_records;
} dtf_presence;

void dtf_presence_add_file(dtf_presence *presence, const char *path, int64_t having, int64_t records);

// `kind` is "key" or "feature". With `strict`, a name that the other files never leave out must be in even the
// shortest.
DTF_MUST_USE dtf_status dtf_presence_check(const dtf_presence *presence, const char *kind, const char *name,
                                           bool strict);
