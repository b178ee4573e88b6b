// For the targets whose parsers read a tensor stream.
#pragma once

#include <stdlib.h>
#include <sys/socket.h>

#include "net/channel.h"

// A stream without TLS that has the bytes, and then ends. Nothing reads `*peer`, its other end, which the caller
// closes.
static inline dtf_net_stream *fuzz_stream(const uint8_t *data, size_t size, int *peer) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        abort();
    *peer = ends[1];
    (void)send(*peer, data, size, MSG_NOSIGNAL);
    shutdown(*peer, SHUT_WR);
    return dtf_channel_new(ends[0], "peer");
}
