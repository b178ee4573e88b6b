// What a peer sends in a tensor stream's handshake. The first byte says which side is tried, and how far the peer plays
// fair before it sends the rest. One that has not proved itself by then must not be let in.
#include <pthread.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/channel.h"
#include "net/handshake.h"
#include "net/keys.h"

static const dtf_credentials credentials = {.token = "a token that is long enough"};
static const double patience = 60;

typedef enum { AT_ONCE, AFTER_TLS, AFTER_PROOFS, DEPTHS } depth;

typedef struct {
    dtf_net_stream *stream;
    bool dials;
    depth depth;
    struct iovec bytes;
} peer;

static dtf_status play_fair(const peer *self, double deadline) {
    json_auto_t *greeting = NULL;
    if (self->depth == AT_ONCE)
        return DTF_OK;
    if (self->depth == AFTER_PROOFS)
        return self->dials ? dtf_handshake_prove(self->stream, "task", &credentials, deadline)
                           : dtf_handshake_admit(self->stream, &credentials, deadline, &greeting);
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
    if (play_fair(self, deadline))
        abort();
    dtf_status_free(dtf_channel_send_all(self->stream, &self->bytes, 1, deadline));
    shutdown(self->stream->fd, SHUT_WR);
    return NULL;
}

static dtf_status accept_and_close(void *context, json_t *hello, dtf_net_stream_offer *offer) {
    (void)context;
    if (!json_is_object(hello))
        abort();
    dtf_net_stream_close(dtf_net_stream_accept(offer));
    return DTF_OK;
}

// Both take the stream, and say whether the peer was believed.
static bool try_acceptor(dtf_net_stream *stream) {
    json_auto_t *greeting = NULL;
    dtf_status refusal = dtf_handshake_admit(stream, &credentials, dtf_now() + patience, &greeting);
    if (refusal)
        dtf_net_stream_close(stream);
    else
        dtf_handshake_offer(stream, greeting, accept_and_close, NULL);
    dtf_status_free(refusal);
    return greeting;
}

static bool try_dialer(dtf_net_stream *stream) {
    dtf_status status = dtf_handshake_prove(stream, "task", &credentials, dtf_now() + patience);
    bool believed = !status;
    if (believed)
        status = dtf_handshake_greet(stream, &credentials, NULL, dtf_now() + patience);
    dtf_status_free(status);
    dtf_net_stream_close(stream);
    return believed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int ends[2];
    if (size == 0)
        return 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        abort();
    peer other = {dtf_channel_new(ends[1], "tried"), data[0] % 2, data[0] / 2 % DEPTHS, {(void *)(data + 1), size - 1}};
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_peer, &other) != 0)
        abort();
    bool believed = (other.dials ? try_acceptor : try_dialer)(dtf_channel_new(ends[0], "peer"));
    pthread_join(thread, NULL);
    dtf_net_stream_close(other.stream);
    if (believed && other.depth != AFTER_PROOFS)
        abort();
    return 0;
}
