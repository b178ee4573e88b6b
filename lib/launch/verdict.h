// How the copies that a launcher started all exit with the run's code: the chief posts it, and the others wait for it.
#pragma once

#include "base/text.h"
#include "client/client.h"
#include "net/route.h"

typedef struct dtf_verdict dtf_verdict;

typedef struct {
    int code;
    int64_t step;
    dtf_phrase checkpoint; // tells the chief's checkpoint of that step from any other; empty if it has none
} dtf_ending;

// For the chief's server, with the verdict as their context.
extern const dtf_route dtf_verdict_routes[];

// `others` counts the copies that are known to wait; any more that ask are waited for as well.
dtf_verdict *dtf_verdict_new(size_t others);

// After the server has been freed. NULL is allowed.
void dtf_verdict_free(dtf_verdict *verdict);

// Returns when the others have heard, or after `linger` seconds. Up to `patience` is allowed while some have never
// asked, since they may still be waiting for an answer from an earlier chief.
void dtf_verdict_post(dtf_verdict *verdict, const dtf_ending *ending, double linger, double patience);

// `chief` is a client of the chief's address, and `name` is this copy's own.
DTF_MUST_USE dtf_status dtf_verdict_await(dtf_client *chief, const char *name, dtf_ending *ending);
