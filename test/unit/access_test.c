// What a relay, or a listener on a dead task's port, gets from dtf's programs.
#include "support/certificates.h"

#include "base/version.h"
#include "net/channel.h"
#include "net/handshake.h"
#include "net/http_access.h"
#include "net/http_client.h"
#include "net/tls.h"

static const dtf_credentials ours = {.token = "twenty-characters-01"}, theirs = {.token = "twenty-characters-02"},
                             guessable = {.token = "nineteen-characters"};

static const dtf_keys *keys_of(const dtf_credentials *credentials) {
    const dtf_keys *keys;
    assert_succeeds(dtf_keys_of(credentials, &keys));
    return keys;
}

// The pins are from Python's hashlib and `openssl pkey`, by the recipe in dtf-access(7).
static void keys_follow_the_manual(void **state) {
    (void)state;
    assert_string_equal(keys_of(&ours)->cluster.pin.chars, "sha256//RIxhwjFxnbes1RpnnHv/UZ9Vo8v4d9pHReYOwDDkhOY=");
    assert_string_equal(keys_of(&guessable)->cluster.pin.chars, "sha256//7di2Ocp+7HJy0l4gBraUiVXWRDJ77MBlv6u+ygf5aU0=");
    assert_string_not_equal(keys_of(&ours)->process.pin.chars, keys_of(&theirs)->process.pin.chars);
}

static void secrets_match_only_when_whole(void **state) {
    (void)state;
    assert_true(dtf_secrets_match("abc", "abc"));
    static const char *const wrong[] = {"", "ab", "abd", "abcabc", "abc "};
    for (size_t i = 0; i < DTF_COUNT(wrong); i++)
        assert_false(dtf_secrets_match(wrong[i], "abc"));
}

// --- A program that calls a port which the test holds

typedef struct {
    const dtf_credentials *credentials;
    int listener;
    dtf_address_phrase address;
    pthread_t thread;
    dtf_net_stream *stream;
} victim;

static void *dial(void *context) {
    victim *self = context;
    return dtf_net_stream_dial(self->address.chars, self->credentials, NULL, patient_deadline(), &self->stream);
}

static void *call(void *context) {
    victim *self = context;
    dtf_http_client *client = dtf_http_client_new(self->credentials);
    dtf_status status =
        dtf_http_call(client, &(dtf_http_request){self->address.chars, "GET", "/v1/any", NULL, PATIENCE}, NULL, NULL);
    dtf_http_client_free(client);
    return status;
}

static void start_victim(victim *self, const dtf_credentials *credentials, void *(*act)(void *)) {
    *self = (victim){.credentials = credentials};
    assert_succeeds(dtf_listen("127.0.0.1:0", &self->listener));
    self->address = address_of(self->listener);
    pthread_create(&self->thread, NULL, act, self);
}

static dtf_net_stream *take_connection(const victim *self) {
    assert_true(dtf_wait_for_fd(self->listener, POLLIN, patient_deadline()));
    return dtf_channel_new(accept4(self->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC), "the victim");
}

static dtf_status finish_victim(victim *self) {
    void *status;
    pthread_join(self->thread, &status);
    close(self->listener);
    return status;
}

static void put(dtf_net_stream *stream, const void *bytes, size_t length) {
    assert_succeeds(dtf_channel_send_all(stream, &(struct iovec){(void *)bytes, length}, 1, patient_deadline()));
}

static void take(dtf_net_stream *stream, void *bytes, size_t length) {
    assert_succeeds(dtf_channel_receive_all(stream, bytes, length, patient_deadline()));
}

// Closes the stream.
static void expect_nothing_more(dtf_net_stream *stream) {
    char byte;
    dtf_status end = dtf_channel_receive_all(stream, &byte, 1, patient_deadline());
    assert_true(end && !strstr(end->message, "timed out"));
    dtf_status_free(end);
    dtf_net_stream_close(stream);
}

static void start_tls(dtf_net_stream *stream, dtf_tls_side side) {
    assert_succeeds(dtf_channel_start_tls(stream, keys_of(&theirs)->process_credentials, side, patient_deadline()));
}

// --- Tensor streams

static void a_direct_stream_sheds_tls(void **state) {
    (void)state;
    stream_pair pair;
    open_stream_pair(&ours, &pair);
    assert_null(pair.dialled->session);
    assert_null(pair.accepted->session);
    dtf_net_stream_close(pair.dialled);
    dtf_net_stream_close(pair.accepted);
}

typedef struct {
    int ends[2];
    dtf_text heard; // from the first
} relay;

static void *pass_bytes_on(void *context) {
    relay *self = context;
    struct pollfd ends[] = {{self->ends[0], POLLIN, 0}, {self->ends[1], POLLIN, 0}};
    while (poll(ends, 2, PATIENCE * 1000) > 0) {
        char bytes[4096];
        int from = ends[0].revents ? 0 : 1;
        ssize_t got = recv(self->ends[from], bytes, sizeof bytes, 0);
        if (got <= 0)
            break;
        if (from == 0)
            dtf_text_append(&self->heard, bytes, (size_t)got);
        send_raw(self->ends[!from], bytes, (size_t)got);
    }
    return NULL;
}

static void a_relayed_stream_stays_encrypted_and_cannot_be_replayed(void **state) {
    (void)state;
    stream_pair pair;
    sem_init(&pair.arrived, 0, 0);
    dtf_server *server = dtf_server_new(&ours);
    dtf_server_on_stream(server, keep_stream, &pair);
    dtf_address_phrase address = serve_on_loopback(server);
    victim dialer;
    start_victim(&dialer, &ours, dial);
    dtf_net_stream *near = take_connection(&dialer);
    relay between = {.ends = {near->fd, connect_raw(address.chars)}};
    pthread_t thread;
    pthread_create(&thread, NULL, pass_bytes_on, &between);
    assert_succeeds(finish_victim(&dialer));
    await_signal(&pair.arrived);

    static const char weights[] = "these are the weights";
    char arrived[sizeof weights];
    put(dialer.stream, weights, sizeof weights);
    take(pair.accepted, arrived, sizeof arrived);
    assert_string_equal(arrived, weights);
    dtf_net_stream_close(dialer.stream);
    pthread_join(thread, NULL);
    assert_null(memmem(between.heard.chars, between.heard.length, weights, strlen(weights)));
    assert_null(memmem(between.heard.chars, between.heard.length, ours.token, strlen(ours.token)));

    int again = connect_raw(address.chars);
    send_raw(again, between.heard.chars, between.heard.length);
    free(read_to_end(again).chars);
    dtf_server_free(server);
    assert_int_equal(sem_trywait(&pair.arrived), -1);
    dtf_net_stream_close(pair.accepted);
    dtf_net_stream_close(near);
    close(between.ends[1]);
    free(between.heard.chars);
}

static void a_dialers_proof_is_no_use_to_whoever_hears_it(void **state) {
    (void)state;
    victim dialer;
    start_victim(&dialer, &ours, dial);
    dtf_net_stream *near = take_connection(&dialer);
    uint8_t preamble[DTF_PREAMBLE_BYTES], admitted[1 + DTF_PROOF_BYTES] = {0}, *proof = admitted + 1;
    take(near, preamble, sizeof preamble);
    put(near, preamble, sizeof preamble);
    start_tls(near, DTF_TLS_ACCEPTOR);
    take(near, proof, DTF_PROOF_BYTES);

    dtf_server *server = dtf_server_new(&ours);
    dtf_net_stream *far = dtf_channel_new(connect_raw(serve_on_loopback(server).chars), "the task");
    put(far, preamble, sizeof preamble);
    take(far, preamble, sizeof preamble);
    start_tls(far, DTF_TLS_DIALER);
    put(far, proof, DTF_PROOF_BYTES);
    uint8_t answer[sizeof admitted];
    take(far, answer, sizeof answer);
    assert_memory_equal(answer, ((uint8_t[sizeof answer]){1}), sizeof answer); // and no proof of the task's
    expect_nothing_more(far);
    dtf_server_free(server);

    put(near, admitted, sizeof admitted);
    assert_fails(finish_victim(&dialer), DTF_DENIED, "token");
    expect_nothing_more(near);
}

// --- HTTP

static void a_listener_with_another_key_gets_no_request(void **state) {
    (void)state;
    victim caller;
    start_victim(&caller, &ours, call);
    dtf_net_stream *near = take_connection(&caller);
    dtf_status_free(
        dtf_channel_start_tls(near, keys_of(&theirs)->process_credentials, DTF_TLS_ACCEPTOR, patient_deadline()));
    expect_nothing_more(near);
    assert_fails(finish_victim(&caller), DTF_DENIED, "token");
}

// It has the site's certificate and its key, and what a real task says of its own key, but not the token.
static void nor_does_one_with_the_sites_certificate(void **state) {
    (void)state;
    AUTHORITY(site);
    DTF_CLEANUP(dtf_credentials_free)
    dtf_credentials credentials = make_tls_credentials(&site, &site, "127.0.0.1", 3600);
    victim caller;
    start_victim(&caller, &credentials, call);
    dtf_net_stream *first = take_connection(&caller);
    assert_succeeds(dtf_channel_start_tls(first, credentials.tls->loaded, DTF_TLS_ACCEPTOR, patient_deadline()));
    char request[1024] = {0};
    for (size_t length = 0; !strstr(request, "\r\n\r\n") && length + 1 < sizeof request; length++)
        take(first, request + length, 1);
    assert_non_null(strstr(request, "GET " DTF_PROCESS_KEY_PATH));
    assert_null(strstr(request, "Authorization"));
    json_auto_t *overheard = dtf_process_key_to_json(keys_of(&credentials));
    DTF_AUTO_FREE char *body = json_dumps(overheard, 0);
    DTF_AUTO_FREE char *reply =
        dtf_format("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n%s: %d\r\nContent-Length: %zu\r\n\r\n%s",
                   DTF_VERSION_HEADER, DTF_WIRE_VERSION, strlen(body), body);
    put(first, reply, strlen(reply));

    dtf_net_stream *second = take_connection(&caller);
    dtf_status_free(dtf_channel_start_tls(second, credentials.tls->loaded, DTF_TLS_ACCEPTOR, patient_deadline()));
    expect_nothing_more(second);
    assert_fails(finish_victim(&caller), DTF_UNAVAILABLE, "does not have the key");
    expect_nothing_more(first);
}

static bool shows_the_clusters_key_unasked(const dtf_credentials *credentials) {
    dtf_server *server = dtf_server_new(credentials);
    dtf_net_stream *scanner = dtf_channel_new(connect_raw(serve_on_loopback(server).chars), "the task");
    start_tls(scanner, DTF_TLS_DIALER);
    gnutls_datum_t pem;
    assert_int_equal(
        gnutls_pem_base64_encode2("CERTIFICATE", gnutls_certificate_get_peers(scanner->session, &(unsigned){0}), &pem),
        0);
    bool shown = strcmp((char *)pem.data, (char *)keys_of(credentials)->cluster.certificate.data) == 0;
    gnutls_free(pem.data);
    dtf_net_stream_close(scanner);
    dtf_server_free(server);
    return shown;
}

static void a_scanner_gets_nothing_to_guess_a_short_token_from(void **state) {
    (void)state;
    assert_true(shows_the_clusters_key_unasked(&ours));
    assert_false(shows_the_clusters_key_unasked(&guessable));
}

static void the_pass_is_refused_in_the_clear(void **state) {
    (void)state;
    dtf_server *server = dtf_server_new(&ours);
    int fd = connect_raw(serve_on_loopback(server).chars);
    DTF_AUTO_FREE char *request =
        dtf_format("GET /v1/any HTTP/1.0\r\nAuthorization: %s\r\n\r\n", dtf_http_pass(keys_of(&ours)).chars);
    send_raw(fd, request, strlen(request));
    DTF_AUTO_FREE dtf_text reply = read_to_end(fd);
    assert_non_null(strstr(dtf_text_get(&reply), " 401 "));
    dtf_server_free(server);
}

// --- Strangers

static void strangers_are_cut_off_by_age_and_number(void **state) {
    (void)state;
    dtf_raise_descriptor_limit();
    dtf_strangers *strangers = dtf_strangers_new();
    int ends[DTF_MAX_STRANGERS + 1][2];
    for (int i = 0; i <= DTF_MAX_STRANGERS; i++) {
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends[i]), 0);
        assert_int_equal(dtf_strangers_room_at(strangers) > 0, i == DTF_MAX_STRANGERS);
        assert_true(dtf_strangers_add(strangers, ends[i][0], i));
    }
    dtf_strangers_remove(strangers, ends[1][0]);
    assert_true(dtf_strangers_cut_overdue(strangers, 2 + DTF_STRANGER_SECONDS) == 3 + DTF_STRANGER_SECONDS);
    for (int i = 0; i <= DTF_MAX_STRANGERS; i++)
        assert_int_equal(dtf_wait_for_fd(ends[i][1], POLLIN, 0), i == 0 || i == 2);
    dtf_strangers_free(strangers);
    for (int i = 0; i <= DTF_MAX_STRANGERS; i++) {
        assert_int_equal(dtf_wait_for_fd(ends[i][1], POLLIN, 0), i != 1);
        close(ends[i][0]);
        close(ends[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_follow_the_manual),
        cmocka_unit_test(secrets_match_only_when_whole),
        cmocka_unit_test(a_direct_stream_sheds_tls),
        cmocka_unit_test(a_relayed_stream_stays_encrypted_and_cannot_be_replayed),
        cmocka_unit_test(a_dialers_proof_is_no_use_to_whoever_hears_it),
        cmocka_unit_test(a_listener_with_another_key_gets_no_request),
        SCRATCH_TEST(nor_does_one_with_the_sites_certificate),
        cmocka_unit_test(a_scanner_gets_nothing_to_guess_a_short_token_from),
        cmocka_unit_test(the_pass_is_refused_in_the_clear),
        cmocka_unit_test(strangers_are_cut_off_by_age_and_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
