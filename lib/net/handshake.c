#include "net/handshake.h"

#include <endian.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/version.h"
#include "net/channel.h"
#include "net/socket.h"

enum { VERSION_AT = 4, TLS_AT = 6, VERDICT_SECONDS = 5 };

struct dtf_net_stream_offer {
    dtf_net_stream *stream; // NULL once accepted
};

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
    *message = json_loadb(text, length, 0, NULL); // the parser's own error could quote the token
    return json_is_object(*message) ? DTF_OK : dtf_invalid("%s sent a handshake that is no JSON object", stream->peer);
}

static dtf_status introduce(dtf_net_stream *stream, const char *host, const dtf_credentials *credentials,
                            const json_t *hello, double deadline) {
    uint8_t preamble[DTF_PREAMBLE_BYTES];
    DTF_TRY(send_preamble(stream, credentials->tls, deadline));
    DTF_TRY(dtf_channel_receive_all(stream, preamble, sizeof preamble, deadline));
    DTF_TRY(check_preamble(preamble, credentials->tls, stream->peer));
    if (credentials->tls) {
        DTF_TRY(dtf_channel_start_tls(stream, credentials->tls, host, deadline));
        DTF_TRY_IN(dtf_tls_verify_peer(stream->session, host), "%s", stream->peer);
    }
    json_auto_t *greeting =
        json_pack("{s:s, s:o}", "token", credentials->token, "hello", hello ? json_deep_copy(hello) : json_object());
    DTF_TRY(send_message(stream, greeting, deadline));
    json_auto_t *verdict = NULL;
    DTF_TRY(receive_message(stream, deadline, &verdict));
    const json_t *error = json_object_get(verdict, "error");
    return error ? dtf_status_from_json(error) : DTF_OK;
}

dtf_status dtf_net_stream_dial(const char *address, const dtf_credentials *credentials, const json_t *hello,
                               double deadline, dtf_net_stream **out) {
    *out = NULL;
    dtf_address parsed;
    int fd;
    DTF_TRY(dtf_address_parse(address, &parsed));
    DTF_TRY(dtf_connect(&parsed, deadline, &fd));
    dtf_net_stream *stream = dtf_channel_new(fd, dtf_address_text(&parsed).chars);
    dtf_status status = introduce(stream, parsed.host, credentials, hello, deadline);
    if (status)
        dtf_net_stream_close(stream);
    else
        *out = stream;
    return status;
}

// If it cannot be sent the dialer has gone, which the stream's next use will show.
static void send_verdict(dtf_net_stream *stream, dtf_status refusal) {
    json_auto_t *verdict = refusal ? json_pack("{s:o}", "error", dtf_status_to_json(refusal)) : json_object();
    dtf_status_free(send_message(stream, verdict, dtf_now() + VERDICT_SECONDS));
}

static dtf_status check_greeting(dtf_net_stream *stream, const dtf_credentials *credentials, double deadline,
                                 json_t **hello) {
    json_auto_t *greeting = NULL;
    DTF_TRY(receive_message(stream, deadline, &greeting));
    dtf_address own;
    DTF_TRY(dtf_bound_address(stream->fd, &own));
    if (credentials->tls)
        DTF_TRY_IN(dtf_tls_verify_peer(stream->session, NULL), "%s refused this program", dtf_address_text(&own).chars);
    if (!dtf_token_matches(credentials, dtf_json_string_at(greeting, "token")))
        return dtf_token_refused(dtf_address_text(&own).chars);
    json_t *fields = json_object_get(greeting, "hello");
    if (!json_is_object(fields))
        return dtf_invalid("a tensor stream's hello is %s, expected an object", dtf_json_describe(fields).chars);
    *hello = json_incref(fields);
    return DTF_OK;
}

dtf_status dtf_handshake_admit(dtf_net_stream *stream, const dtf_credentials *credentials, double deadline,
                               json_t **hello) {
    uint8_t preamble[DTF_PREAMBLE_BYTES];
    DTF_TRY(dtf_channel_receive_all(stream, preamble, sizeof preamble, deadline));
    DTF_TRY(send_preamble(stream, credentials->tls, deadline));
    DTF_TRY(check_preamble(preamble, credentials->tls, stream->peer));
    if (credentials->tls)
        DTF_TRY(dtf_channel_start_tls(stream, credentials->tls, NULL, deadline));
    dtf_status refusal = check_greeting(stream, credentials, deadline, hello);
    if (refusal)
        send_verdict(stream, refusal);
    return refusal;
}

dtf_net_stream *dtf_net_stream_accept(dtf_net_stream_offer *offer) {
    dtf_net_stream *stream = offer->stream;
    offer->stream = NULL;
    send_verdict(stream, DTF_OK);
    return stream;
}

void dtf_handshake_offer(dtf_net_stream *stream, json_t *hello, dtf_net_stream_handler *handler, void *context) {
    dtf_net_stream_offer offer = {stream};
    dtf_status refusal = handler ? handler(context, hello, &offer) : DTF_OK;
    if (offer.stream) {
        refusal = refusal ? refusal : dtf_invalid("this program takes no tensor streams");
        send_verdict(stream, refusal);
        dtf_net_stream_close(stream);
    }
    dtf_status_free(refusal);
}
