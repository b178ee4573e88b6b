// Flags that the servers take, and that dtf-run takes for the tasks that it starts.
#pragma once

#include "flags.h"
#include "net/token.h"

enum { DTF_DEFAULT_GRACE = 25, DTF_DEFAULT_TIMEOUT = 60 };

typedef struct {
    int64_t threads; // 0 if not given
    int transport;   // an index into dtf_transport_names
    const char *cache_dir;
} dtf_task_flags;

extern const char *const dtf_transport_names[];

// Groups, over a dtf_task_flags and a dtf_credential_options.
extern const dtf_flag dtf_task_flag_group[], dtf_credential_flag_group[];
