#include "net/handshake.h"

#include <endian.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/version.h"
#include "net/channel.h"
#include "net/keys.h"
#include "net/socket.h"
#include "net/tls.h"

enum { VERSION_AT = 4, TLS_AT = 6, VERDICT_SECONDS = 5, MAX_BOOT_ID_BYTES = 64 };

// The first byte of the acceptor's answer to a proof.
enum { ADMITTED, WRONG_TOKEN, WRONG_CERTIFICATE };

struct dtf_net_stream_offer {
    dtf_net_stream *stream; // NULL once accepted
    bool direct;
};

// --- Messages

static dtf_status send_preamble(dtf_net_stream *stream, bool tls, double deadline) {
    uint8_t preamble[DTF_PREAMBLE_BYTES] = DTF_STREAM_MAGIC;
    preamble[VERSION_AT] = DTF_WIRE_VERSION & 0xff;
    preamble[VERSION_AT + 1] = DTF_WIRE_VERSION >> 8;
    preamble[TLS_AT] = tls;
    return dtf_channel_send_all(stream, &(struct iovec){preamble, sizeof preamble}, 1, deadline);
}

static dtf_status check_preamble(const uint8_t *preamble, bool tls, const char *peer) {
    if (memcmp(preamble, DTF_STREAM_MAGIC, VERSION_AT) != 0)
        return dtf_invalid("%s is not a dtf task", peer);
    int version = preamble[VERSION_AT] | preamble[VERSION_AT + 1] << 8;
    if (version != DTF_WIRE_VERSION)
        return dtf_invalid("%s speaks wire version %d, and this program version %d: use one release of dtf everywhere",
                           peer, version, DTF_WIRE_VERSION);
    if (preamble[TLS_AT] != tls)
        return dtf_fail(DTF_DENIED, "%s runs %s --tls, and this program %s: give it to every program or to none", peer,
                        tls ? "without" : "with", tls ? "with it" : "without");
    return DTF_OK;
}

static dtf_status send_message(dtf_net_stream *stream, const json_t *message, double deadline) {
    DTF_AUTO_FREE char *text = json_dumps(message, JSON_COMPACT);
    size_t length = text ? strlen(text) : 0;
    if (!text || length > DTF_MAX_HELLO_BYTES)
        return dtf_invalid("a tensor stream's hello must be JSON of at most %d bytes", DTF_MAX_HELLO_BYTES);
    uint32_t prefix = htole32((uint32_t)length);
    struct iovec parts[] = {{&prefix, sizeof prefix}, {text, length}};
    return dtf_channel_send_all(stream, parts, 2, deadline);
}

static dtf_status receive_message(dtf_net_stream *stream, double deadline, json_t **message) {
    uint32_t length;
    DTF_TRY(dtf_channel_receive_all(stream, &length, sizeof length, deadline));
    length = le32toh(length);
    if (length > DTF_MAX_HELLO_BYTES)
        return dtf_invalid("%s sent a handshake of %u bytes, expected at most %d", stream->peer, length,
                           DTF_MAX_HELLO_BYTES);
    DTF_AUTO_FREE char *text = dtf_calloc(length + 1, 1);
    DTF_TRY(dtf_channel_receive_all(stream, text, length, deadline));
    *message = json_loadb(text, length, 0, NULL);
    return json_is_object(*message) ? DTF_OK : dtf_invalid("%s sent a handshake that is no JSON object", stream->peer);
}

// --- What both ends compute

typedef struct {
    dtf_proof dialer, acceptor;
} proofs;

// Somebody in the middle has a session with each end, whose exported keys differ.
static dtf_status start_session(dtf_net_stream *stream, const dtf_credentials *credentials, dtf_tls_side side,
                                double deadline, proofs *expected) {
    const dtf_keys *keys;
    DTF_TRY(dtf_keys_of(credentials, &keys));
    DTF_TRY(dtf_channel_start_tls(stream, credentials->tls ? credentials->tls->loaded : keys->process_credentials, side,
                                  deadline));
    static const char label[] = "EXPORTER-Channel-Binding"; // RFC 9266
    char binding[DTF_PROOF_BYTES];
    int result = gnutls_prf_rfc5705(stream->session, strlen(label), label, 0, NULL, sizeof binding, binding);
    if (result < 0)
        return dtf_fail(DTF_FAILED, "cannot bind a proof to its TLS session: %s", gnutls_strerror(result));
    expected->dialer = dtf_prove(keys, "dialer", binding, sizeof binding);
    expected->acceptor = dtf_prove(keys, "acceptor", binding, sizeof binding);
    return DTF_OK;
}

// Names a connection within this host by its kernel, network namespace and two ends; NULL for any other. If dialer and
// acceptor find the same name, they hold the two ends of one connection, which nobody else can read or write.
static char *name_connection(int fd, bool dialled) {
    dtf_address ends[] = {{.port = 0}, dtf_peer_address(fd)};
    DTF_AUTO_FREE dtf_text boot = {0};
    struct stat network;
    if (!dtf_channel_is_within_host(fd) || stat("/proc/thread-self/ns/net", &network) != 0)
        return NULL;
    dtf_status status = dtf_status_first(dtf_bound_address(fd, &ends[0]),
                                         dtf_read_file("/proc/sys/kernel/random/boot_id", MAX_BOOT_ID_BYTES, &boot));
    int length = status ? 0 : (int)strcspn(dtf_text_get(&boot), "\n");
    dtf_status_free(status);
    if (length == 0)
        return NULL;
    return dtf_format("%.*s %ju %s %s", length, boot.chars, (uintmax_t)network.st_ino,
                      dtf_address_text(&ends[!dialled]).chars, dtf_address_text(&ends[dialled]).chars);
}

// --- Dialing

dtf_status dtf_handshake_prove(dtf_net_stream *stream, const char *host, const dtf_credentials *credentials,
                               double deadline) {
    uint8_t preamble[DTF_PREAMBLE_BYTES];
    DTF_TRY(send_preamble(stream, credentials->tls, deadline));
    DTF_TRY(dtf_channel_receive_all(stream, preamble, sizeof preamble, deadline));
    DTF_TRY(check_preamble(preamble, credentials->tls, stream->peer));
    proofs expected;
    DTF_TRY(start_session(stream, credentials, DTF_TLS_DIALER, deadline, &expected));
    if (credentials->tls)
        DTF_TRY_IN(dtf_tls_verify_peer(stream->session, host), "%s", stream->peer);
    DTF_TRY(dtf_channel_send_all(stream, &(struct iovec){expected.dialer.bytes, DTF_PROOF_BYTES}, 1, deadline));
    uint8_t answer[1 + DTF_PROOF_BYTES];
    DTF_TRY(dtf_channel_receive_all(stream, answer, sizeof answer, deadline));
    if (answer[0] == WRONG_CERTIFICATE)
        return dtf_fail(DTF_DENIED, "%s refused this program: expected a current certificate signed by ca.crt",
                        stream->peer);
    if (answer[0] != ADMITTED || gnutls_memcmp(answer + 1, expected.acceptor.bytes, DTF_PROOF_BYTES) != 0)
        return dtf_token_refused(stream->peer);
    return DTF_OK;
}

dtf_status dtf_handshake_greet(dtf_net_stream *stream, const dtf_credentials *credentials, const json_t *hello,
                               double deadline) {
    DTF_AUTO_FREE char *connection = credentials->tls ? NULL : name_connection(stream->fd, true);
    json_auto_t *greeting =
        json_pack("{s:o, s:s*}", "hello", hello ? json_deep_copy(hello) : json_object(), "connection", connection);
    DTF_TRY(send_message(stream, greeting, deadline));
    json_auto_t *verdict = NULL;
    DTF_TRY(receive_message(stream, deadline, &verdict));
    const json_t *error = json_object_get(verdict, "error");
    if (error)
        return dtf_status_from_json(error);
    if (connection && dtf_json_bool_at(verdict, "direct"))
        dtf_channel_stop_tls(stream);
    return DTF_OK;
}

// Takes the socket.
static dtf_status shake_hands(int fd, const dtf_address *address, const dtf_credentials *credentials,
                              const json_t *hello, double deadline, dtf_net_stream **out) {
    dtf_net_stream *stream = dtf_channel_new(fd, dtf_address_text(address).chars);
    dtf_status status = dtf_handshake_prove(stream, address->host, credentials, deadline);
    if (!status)
        status = dtf_handshake_greet(stream, credentials, hello, deadline);
    if (status)
        dtf_net_stream_close(stream);
    else
        *out = stream;
    return status;
}

dtf_status dtf_net_stream_dial(const char *address, const dtf_credentials *credentials, const json_t *hello,
                               double deadline, dtf_net_stream **out) {
    *out = NULL;
    dtf_address parsed;
    DTF_TRY(dtf_address_parse(address, &parsed));
    // A task drops a handshake that this process has left waiting, as it does when it is paused.
    for (bool is_first = true;; is_first = false) {
        int fd;
        DTF_TRY(dtf_connect(&parsed, deadline, &fd));
        dtf_status status = shake_hands(fd, &parsed, credentials, hello, deadline, out);
        if (!status || status->code != DTF_UNAVAILABLE || !is_first || dtf_now() >= deadline)
            return status;
        dtf_status_free(status);
    }
}

// --- Accepting

// The dialer goes first, so that a stranger who only dials gets nothing to guess the token from.
static dtf_status check_proof(dtf_net_stream *stream, const dtf_credentials *credentials, double deadline) {
    proofs expected;
    DTF_TRY(start_session(stream, credentials, credentials->tls ? DTF_TLS_ACCEPTOR_WITH_REQUEST : DTF_TLS_ACCEPTOR,
                          deadline, &expected));
    dtf_proof offered;
    DTF_TRY(dtf_channel_receive_all(stream, offered.bytes, DTF_PROOF_BYTES, deadline));
    uint8_t answer[1 + DTF_PROOF_BYTES] = {ADMITTED};
    dtf_status refusal = credentials->tls ? dtf_tls_verify_peer(stream->session, NULL) : DTF_OK;
    if (refusal) {
        answer[0] = WRONG_CERTIFICATE;
    } else if (gnutls_memcmp(offered.bytes, expected.dialer.bytes, DTF_PROOF_BYTES) != 0) {
        answer[0] = WRONG_TOKEN;
        refusal = dtf_token_refused(stream->peer);
    } else {
        memcpy(answer + 1, expected.acceptor.bytes, DTF_PROOF_BYTES);
    }
    return dtf_status_first(refusal, dtf_channel_send_all(stream, &(struct iovec){answer, sizeof answer}, 1, deadline));
}

// Takes the verdict. If it cannot be sent the dialer has gone, which the stream's next use will show.
static void send_verdict(dtf_net_stream *stream, json_t *verdict) {
    dtf_status failure = send_message(stream, verdict, dtf_now() + VERDICT_SECONDS);
    if (failure)
        dtf_net_stream_shutdown(stream);
    dtf_status_free(failure);
    json_decref(verdict);
}

static void send_refusal(dtf_net_stream *stream, dtf_status refusal) {
    send_verdict(stream, json_pack("{s:o}", "error", dtf_status_to_json(refusal)));
}

static dtf_status receive_greeting(dtf_net_stream *stream, double deadline, json_t **greeting) {
    json_auto_t *message = NULL;
    DTF_TRY(receive_message(stream, deadline, &message));
    json_t *hello = json_object_get(message, "hello");
    if (!json_is_object(hello))
        return dtf_invalid("a tensor stream's hello is %s, expected an object", dtf_json_describe(hello).chars);
    *greeting = json_incref(message);
    return DTF_OK;
}

dtf_status dtf_handshake_admit(dtf_net_stream *stream, const dtf_credentials *credentials, double deadline) {
    uint8_t preamble[DTF_PREAMBLE_BYTES];
    DTF_TRY(dtf_channel_receive_all(stream, preamble, sizeof preamble, deadline));
    DTF_TRY(send_preamble(stream, credentials->tls, deadline));
    DTF_TRY(check_preamble(preamble, credentials->tls, stream->peer));
    return check_proof(stream, credentials, deadline);
}

dtf_status dtf_handshake_hear(dtf_net_stream *stream, double deadline, json_t **greeting) {
    dtf_status refusal = receive_greeting(stream, deadline, greeting);
    if (refusal)
        send_refusal(stream, refusal);
    return refusal;
}

dtf_net_stream *dtf_net_stream_accept(dtf_net_stream_offer *offer) {
    dtf_net_stream *stream = offer->stream;
    offer->stream = NULL;
    send_verdict(stream, json_pack("{s:b}", "direct", offer->direct));
    if (offer->direct)
        dtf_channel_stop_tls(stream);
    return stream;
}

void dtf_handshake_offer(dtf_net_stream *stream, json_t *greeting, dtf_net_stream_handler *handler, void *context) {
    DTF_AUTO_FREE char *connection = name_connection(stream->fd, false);
    dtf_net_stream_offer offer = {stream,
                                  connection && strcmp(connection, dtf_json_string_at(greeting, "connection")) == 0};
    dtf_status refusal = handler ? handler(context, json_object_get(greeting, "hello"), &offer) : DTF_OK;
    if (offer.stream) {
        refusal = refusal ? refusal : dtf_invalid("this program takes no tensor streams");
        send_refusal(stream, refusal);
        dtf_net_stream_close(stream);
    }
    dtf_status_free(refusal);
}
