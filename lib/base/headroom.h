// Asking before taking much memory for someone's input. A small allocation that fails ends the process, and with it the
// other runs that it serves, so work whose size an input sets must stop while there still is room.
#pragma once

#include "base/status.h"

// Less than this is not worth asking the system about: DTF_KEPT_FREE covers it.
#define DTF_TRIFLING_BYTES 4e6
#define DTF_KEPT_FREE 32e6

// How much may be taken now, by the machine's memory, the process's cgroup and its address-space limit.
double dtf_headroom(void);

// DTF_INVALID unless `bytes` more may be taken. The text is the subject of "... would take 3 GB of memory".
DTF_MUST_USE DTF_PRINTF(2) dtf_status dtf_check_headroom(double bytes, const char *format, ...);

// What something that is being built will need later, on top of what it has taken. It starts zeroed.
typedef struct {
    double bytes, granted;
} dtf_growth;

// Adds to it, and checks the headroom each time that it has grown by an eighth.
DTF_MUST_USE dtf_status dtf_grow(dtf_growth *growth, double bytes, const char *what);
