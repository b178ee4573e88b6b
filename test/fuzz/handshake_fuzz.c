// What a peer without the token sends in a tensor stream's handshake, which must not be believed. The first byte says
// which side is tried, and whether the rest comes within TLS.
#include <pthread.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/channel.h"
#include "net/handshake.h"
#include "net/keys.h"

static const dtf_credentials credentials = {.token = "a token that is long enough"};
static const double patience = 60;

typedef struct {
    dtf_net_stream *stream;
    bool dials, encrypts;
    struct iovec bytes;
} peer;

static dtf_status start_tls(const peer *self, double deadline) {
    uint8_t preamble[DTF_PREAMBLE_BYTES] = DTF_STREAM_MAGIC "\3";
    const dtf_keys *keys;
    DTF_TRY(dtf_keys_of(&credentials, &keys));
    DTF_TRY(dtf_channel_send_all(self->stream, &(struct iovec){preamble, sizeof preamble}, 1, deadline));
    DTF_TRY(dtf_channel_receive_all(self->stream, preamble, sizeof preamble, deadline));
    return dtf_channel_start_tls(self->stream, keys->process_credentials,
                                 self->dials ? DTF_TLS_DIALER : DTF_TLS_ACCEPTOR, deadline);
}

static void *run_peer(void *context) {
    peer *self = context;
    double deadline = dtf_now() + patience;
    if (self->encrypts && start_tls(self, deadline))
        abort();
    dtf_status_free(dtf_channel_send_all(self->stream, &self->bytes, 1, deadline));
    shutdown(self->stream->fd, SHUT_WR);
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int ends[2];
    if (size == 0)
        return 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        abort();
    peer other = {dtf_channel_new(ends[1], "tried"), data[0] % 2, data[0] / 2 % 2, {(void *)(data + 1), size - 1}};
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_peer, &other) != 0)
        abort();
    dtf_net_stream *stream = dtf_channel_new(ends[0], "peer");
    double deadline = dtf_now() + patience;
    dtf_status refusal = other.dials ? dtf_handshake_admit(stream, &credentials, deadline)
                                     : dtf_handshake_prove(stream, "task", &credentials, deadline);
    if (!refusal)
        abort();
    dtf_status_free(refusal);
    dtf_net_stream_close(stream);
    pthread_join(thread, NULL);
    dtf_net_stream_close(other.stream);
    return 0;
}
