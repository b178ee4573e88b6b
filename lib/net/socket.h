// TCP sockets. All are non-blocking and close-on-exec. Deadlines are on dtf_now's clock.
#pragma once

#include "cluster/address.h"

// Binds exactly `address`; of a name's addresses, the first that this host has, IPv4 before IPv6.
// DTF_UNAVAILABLE means that the name does not lead to this host, which may change; a port in use is DTF_FAILED.
DTF_MUST_USE dtf_status dtf_listen(const char *address, int *fd);

// By its spelling: localhost, or a loopback address in numbers.
bool dtf_is_loopback(const char *host);

// By looking it up. False if it does not resolve.
bool dtf_leads_to_loopback(const dtf_address *address);

// The numeric address that a socket is bound to, which tells the port that port 0 became.
DTF_MUST_USE dtf_status dtf_bound_address(int fd, dtf_address *address);

// The numeric address of the other end; an empty host if it has gone.
dtf_address dtf_peer_address(int fd);

// Tries each of the host's addresses once.
DTF_MUST_USE dtf_status dtf_connect(const dtf_address *address, double deadline, int *fd);

// Has the kernel probe an idle connection, and end it once the other host has been silent for about `seconds`.
void dtf_keep_alive(int fd, int seconds);

// Waits for poll events. False once the deadline has passed.
bool dtf_wait_for_fd(int fd, short events, double deadline);

// A time-out for poll that ends no earlier than the deadline.
int dtf_milliseconds_until(double deadline);

// Lifts the soft limit on open descriptors, which a big cluster exceeds.
void dtf_raise_descriptor_limit(void);
