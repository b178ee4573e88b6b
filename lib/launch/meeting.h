// Where the ranks of one launch learn each other's addresses.
//
// Rank 0 serves POST /v1/ranks, behind the token, on a port of its own, and leaves that port's address in a file. Each
// other rank reads the file, posts its own address, and is answered when all have.
#pragma once

#include "net/token.h"
#include "protocol/launch.h"

enum { DTF_MAX_RANKS = 4000 }; // each holds a connection to rank 0

typedef struct {
    const dtf_credentials *credentials;
    const char *folder; // which every rank can see
    const char *launch; // the file's name: the same for all ranks, and for no other launch
    int rank, size, ps; // all must agree on the last two
    dtf_rank_entry own;
    double timeout;

    // Rank 0's: a listening socket, which is taken, and how the others reach it.
    int listen_fd;
    const char *listen_address;
} dtf_meeting;

// `*ranks` becomes a message with `size` entries, by rank.
DTF_MUST_USE dtf_status dtf_meet(const dtf_meeting *meeting, dtf_rank_list **ranks);
