// The bytes under a tensor stream: a TCP socket, with or without TLS. Only for lib/net and its tests.
#pragma once

#include <gnutls/gnutls.h>
#include <sys/uio.h>

#include "net/stream.h"

struct dtf_net_stream {
    int fd;
    gnutls_session_t session; // NULL when nothing is encrypted
    char *peer;
};

// Takes a connected, non-blocking socket.
DTF_NEVER_NULL dtf_net_stream *dtf_channel_new(int fd, const char *peer);

// By the socket's addresses alone: its other end may be a relay.
bool dtf_channel_is_within_host(int fd);

// An acceptor may request the dialer's certificate.
typedef enum { DTF_TLS_DIALER, DTF_TLS_ACCEPTOR, DTF_TLS_ACCEPTOR_WITH_REQUEST } dtf_tls_side;

// The peer must be verified afterwards.
DTF_MUST_USE dtf_status dtf_channel_start_tls(dtf_net_stream *stream, gnutls_certificate_credentials_t certificates,
                                              dtf_tls_side side, double deadline);

// Both ends do this at the same point, with every record before it read or written.
void dtf_channel_stop_tls(dtf_net_stream *stream);

// Neither blocks. Moving less than was asked means that the socket is full, or drained, and is no error; bytes that a
// send did not take must be the first that the next one offers. At least one byte must be asked for, and some may have
// moved before an error.
DTF_MUST_USE dtf_status dtf_channel_send(dtf_net_stream *stream, struct iovec *parts, int count, size_t *moved);
DTF_MUST_USE dtf_status dtf_channel_receive(dtf_net_stream *stream, struct iovec *parts, int count, size_t *moved);

// True if decrypted bytes are waiting, of which the socket will give no sign.
bool dtf_channel_has_buffered(const dtf_net_stream *stream);

// Blocking. Sending uses up the parts.
DTF_MUST_USE dtf_status dtf_channel_send_all(dtf_net_stream *stream, struct iovec *parts, int count, double deadline);
DTF_MUST_USE dtf_status dtf_channel_receive_all(dtf_net_stream *stream, void *bytes, size_t length, double deadline);
