// Telling a link that has stalled from one that is only idle, from what the tasks at its ends have counted.
#pragma once

#include "protocol/news.h"

// What one end said of it, and when on the master's clock.
typedef struct {
    dtf_quiet_link link;
    double heard_at;
} dtf_link_sighting;

// For how long both ends were surely watching while bytes that one had sent did not reach the other. 0 if all have.
double dtf_link_stalled_seconds(const dtf_link_sighting *one, const dtf_link_sighting *other);
