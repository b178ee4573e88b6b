// What the copies that a launcher started say to each other: POST /v1/ranks and /v1/verdict.
#pragma once

#include "protocol/message.h"

typedef struct {
    const char *address;
    const char *cores, *gpus; // short words, which are equal for ranks that were given the same ones
} dtf_rank_entry;
DTF_MESSAGE(dtf_rank_entry)

typedef struct {
    const char *launch;
    int64_t rank, size, ps;
    const dtf_rank_entry *entry;
    double wait;
} dtf_rank_request;
DTF_MESSAGE(dtf_rank_request)

typedef struct {
    DTF_VEC(dtf_rank_entry) ranks;
} dtf_rank_list;
DTF_MESSAGE(dtf_rank_list)

typedef struct {
    const char *name;
} dtf_verdict_request;
DTF_MESSAGE(dtf_verdict_request)

typedef struct {
    int64_t code, step;
    const char *checkpoint; // tells the chief's checkpoint of that step from any other; empty if it has none
} dtf_chief_ending;
DTF_MESSAGE(dtf_chief_ending)

typedef struct {
    const dtf_chief_ending *ending; // NULL while the run goes on
} dtf_verdict_reply;
DTF_MESSAGE(dtf_verdict_reply)
