#include "net/channel.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "net/socket.h"

enum { TLS_RECORD_BYTES = 16384, SILENT_PEER_SECONDS = 18 };

static const char tls_priorities[] = "NORMAL:-VERS-ALL:+VERS-TLS1.3:-CIPHER-ALL:+AES-128-GCM:-GROUP-ALL:+GROUP-X25519";

bool dtf_channel_is_within_host(int fd) {
    dtf_address own = {0}, peer = dtf_peer_address(fd);
    dtf_status_free(dtf_bound_address(fd, &own));
    return strcmp(own.host, peer.host) == 0 || dtf_is_loopback(peer.host);
}

// Within a host nothing is lost or delayed, so pacing only costs timers, and bytes in flight only spill out of the
// cache. Where the system refuses these, the stream is just slower.
static void tune_for_one_host(int fd) {
    int buffer_bytes = 384 << 10;
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof buffer_bytes);
}

dtf_net_stream *dtf_channel_new(int fd, const char *peer) {
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (dtf_channel_is_within_host(fd))
        tune_for_one_host(fd);
    // Not TCP_USER_TIMEOUT, which would also end a stream whose reader is only paused.
    dtf_keep_alive(fd, SILENT_PEER_SECONDS);
    dtf_net_stream *stream = DTF_NEW(dtf_net_stream);
    stream->fd = fd;
    stream->peer = dtf_strdup(peer);
    return stream;
}

void dtf_net_stream_shutdown(dtf_net_stream *stream) {
    shutdown(stream->fd, SHUT_RDWR);
}

void dtf_net_stream_close(dtf_net_stream *stream) {
    if (!stream)
        return;
    if (stream->session)
        gnutls_deinit(stream->session);
    close(stream->fd);
    free(stream->peer);
    free(stream);
}

static dtf_status closed(const dtf_net_stream *stream) {
    return dtf_fail(DTF_UNAVAILABLE, "the tensor stream with %s was closed", stream->peer);
}

static dtf_status late(const dtf_net_stream *stream) {
    return dtf_fail(DTF_UNAVAILABLE, "the tensor stream with %s timed out", stream->peer);
}

static dtf_status socket_outcome(const dtf_net_stream *stream, ssize_t result, size_t *moved) {
    *moved = (size_t)DTF_MAX(result, 0);
    if (result > 0 || (result < 0 && (errno == EAGAIN || errno == EINTR)))
        return DTF_OK;
    return result ? dtf_fail_errno(DTF_UNAVAILABLE, "the tensor stream with %s broke", stream->peer) : closed(stream);
}

// For a call that moved nothing.
static dtf_status tls_outcome(const dtf_net_stream *stream, ssize_t result) {
    if (result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED)
        return DTF_OK;
    if (result == 0 || result == GNUTLS_E_PREMATURE_TERMINATION)
        return closed(stream);
    return dtf_fail(DTF_UNAVAILABLE, "the tensor stream with %s broke: %s", stream->peer, gnutls_strerror((int)result));
}

dtf_status dtf_channel_start_tls(dtf_net_stream *stream, gnutls_certificate_credentials_t certificates,
                                 dtf_tls_side side, double deadline) {
    // The dialer shows its certificate whoever signed it, so that it is refused for that and not for having none.
    unsigned flags = side == DTF_TLS_DIALER ? GNUTLS_CLIENT | GNUTLS_FORCE_CLIENT_CERT : GNUTLS_SERVER;
    gnutls_session_t session;
    int result = gnutls_init(&session, flags | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL | GNUTLS_NO_TICKETS);
    if (result == 0) {
        stream->session = session;
        result = gnutls_priority_set_direct(session, tls_priorities, NULL);
    }
    if (result == 0)
        result = gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, certificates);
    if (result != 0)
        return dtf_fail(DTF_FAILED, "cannot start TLS: %s", gnutls_strerror(result));
    if (side == DTF_TLS_ACCEPTOR_WITH_REQUEST)
        gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUEST);
    gnutls_handshake_set_timeout(session, 0); // its clock would count a pause
    gnutls_transport_set_int(session, stream->fd);
    while ((result = gnutls_handshake(session)) < 0) {
        DTF_TRY(tls_outcome(stream, result));
        if (!dtf_wait_for_fd(stream->fd, gnutls_record_get_direction(session) ? POLLOUT : POLLIN, deadline))
            return late(stream);
    }
    return DTF_OK;
}

// GnuTLS reads no further than the record that it needs, so what follows is still in the socket.
void dtf_channel_stop_tls(dtf_net_stream *stream) {
    gnutls_deinit(stream->session);
    stream->session = NULL;
}

// Copies as much as a record holds of the parts, from `offset` in the first.
static size_t gather(const struct iovec *parts, int count, size_t offset, char record[TLS_RECORD_BYTES]) {
    size_t length = 0;
    for (int i = 0; i < count && length < TLS_RECORD_BYTES; i++, offset = 0) {
        size_t piece = DTF_MIN(parts[i].iov_len - offset, TLS_RECORD_BYTES - length);
        if (piece)
            memcpy(record + length, (const char *)parts[i].iov_base + offset, piece);
        length += piece;
    }
    return length;
}

// GnuTLS keeps a record that the socket did not take whole, and counts it as sent by the call that finishes it.
static dtf_status tls_send(dtf_net_stream *stream, const struct iovec *parts, int count, size_t *moved) {
    char record[TLS_RECORD_BYTES];
    *moved = 0;
    for (size_t offset = 0;;) {
        for (; count > 0 && offset >= parts->iov_len; parts++, count--)
            offset -= parts->iov_len;
        if (count == 0)
            return DTF_OK;
        ssize_t result =
            parts->iov_len - offset >= sizeof record
                ? gnutls_record_send(stream->session, (const char *)parts->iov_base + offset, sizeof record)
                : gnutls_record_send(stream->session, record, gather(parts, count, offset, record));
        if (result <= 0)
            return tls_outcome(stream, result);
        offset += (size_t)result;
        *moved += (size_t)result;
    }
}

static dtf_status tls_receive(dtf_net_stream *stream, const struct iovec *parts, int count, size_t *moved) {
    *moved = 0;
    for (int i = 0; i < count; i++) {
        for (size_t offset = 0; offset < parts[i].iov_len;) {
            ssize_t result =
                gnutls_record_recv(stream->session, (char *)parts[i].iov_base + offset, parts[i].iov_len - offset);
            if (result <= 0)
                return tls_outcome(stream, result);
            offset += (size_t)result;
            *moved += (size_t)result;
        }
    }
    return DTF_OK;
}

dtf_status dtf_channel_send(dtf_net_stream *stream, struct iovec *parts, int count, size_t *moved) {
    if (stream->session)
        return tls_send(stream, parts, count, moved);
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = (size_t)count};
    return socket_outcome(stream, sendmsg(stream->fd, &message, MSG_NOSIGNAL), moved);
}

dtf_status dtf_channel_receive(dtf_net_stream *stream, struct iovec *parts, int count, size_t *moved) {
    if (stream->session)
        return tls_receive(stream, parts, count, moved);
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = (size_t)count};
    ssize_t result =
        count == 1 ? recv(stream->fd, parts->iov_base, parts->iov_len, 0) : recvmsg(stream->fd, &message, 0);
    return socket_outcome(stream, result, moved);
}

bool dtf_channel_has_buffered(const dtf_net_stream *stream) {
    return stream->session && gnutls_record_check_pending(stream->session) > 0;
}

static dtf_status move_all(dtf_net_stream *stream, short direction, struct iovec *parts, int count, double deadline) {
    size_t moved = 0;
    for (bool first_try = true;; first_try = false) {
        for (; count > 0 && moved >= parts->iov_len; parts++, count--)
            moved -= parts->iov_len;
        if (count == 0)
            return DTF_OK;
        parts->iov_base = (char *)parts->iov_base + moved;
        parts->iov_len -= moved;
        if (!first_try && !dtf_wait_for_fd(stream->fd, direction, deadline))
            return late(stream);
        DTF_TRY((direction == POLLOUT ? dtf_channel_send : dtf_channel_receive)(stream, parts, count, &moved));
    }
}

dtf_status dtf_channel_send_all(dtf_net_stream *stream, struct iovec *parts, int count, double deadline) {
    return move_all(stream, POLLOUT, parts, count, deadline);
}

dtf_status dtf_channel_receive_all(dtf_net_stream *stream, void *bytes, size_t length, double deadline) {
    return move_all(stream, POLLIN, &(struct iovec){bytes, length}, 1, deadline);
}
