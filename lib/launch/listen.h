// Listening where other hosts look for this one. Debian gives a host's own name the address 127.0.1.1, while the others
// know it by its real one, so a name that leads to loopback stands for all of the host's addresses.
#pragma once

#include "cluster/address.h"
#include "cluster/spec.h"

// Binds a port at which other hosts reach this one by `address`. Its errors are dtf_listen's.
DTF_MUST_USE dtf_status dtf_listen_for_hosts(const dtf_address *address, int *fd);

// Likewise for a task, but one whose whole cluster is on loopback stays there.
DTF_MUST_USE dtf_status dtf_listen_as_task(const dtf_cluster *cluster, const dtf_cluster_task *task, int *fd);
