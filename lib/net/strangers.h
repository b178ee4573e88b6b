// A server's connections that have not yet proved that they have the token, whichever thread is serving them.
// One is cut off by shutting its socket down, which its owner then sees as a hang-up. Only for lib/net and its tests.
#pragma once

#include <stdbool.h>

// A stranger is cut off after this long, or sooner if it is the oldest of too many.
enum { DTF_STRANGER_SECONDS = 10, DTF_MAX_STRANGERS = 512 };

typedef struct dtf_strangers dtf_strangers;

dtf_strangers *dtf_strangers_new(void);

// Cuts off those that are left.
void dtf_strangers_free(dtf_strangers *strangers);

// When another may be added. Until then new connections wait in the kernel, so that a burst of friends, who need a
// moment to prove themselves, do not push each other out.
double dtf_strangers_room_at(dtf_strangers *strangers);

// Cuts off the oldest, if there are too many. False if the process is out of descriptors.
bool dtf_strangers_add(dtf_strangers *strangers, int fd, double now);

// For a connection that has proved itself, or is about to be closed. It need not be a stranger.
void dtf_strangers_remove(dtf_strangers *strangers, int fd);

void dtf_strangers_cut_oldest(dtf_strangers *strangers);

// Returns when the next is due, or INFINITY.
double dtf_strangers_cut_overdue(dtf_strangers *strangers, double now);
