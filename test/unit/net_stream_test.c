#include "support/net.h"

#include "net/channel.h"
#include "net/handshake.h"

static dtf_credentials credentials = {.token = "secret"};

// Sends a frame at once, which must not overtake the verdict.
static dtf_status accept_known_runs(void *context, json_t *hello, dtf_net_stream_offer *offer) {
    (void)context;
    if (json_object_size(hello) != 1 || dtf_json_int_at(hello, "run") != 7)
        return dtf_fail(DTF_NOT_FOUND, "no such run");
    dtf_net_stream *stream = dtf_net_stream_accept(offer);
    dtf_status status = dtf_net_stream_send_frame(stream, &(dtf_frame){.step = 7}, NULL, patient_deadline());
    dtf_net_stream_close(stream);
    return status;
}

static void the_handshake_checks_token_and_hello(void **state) {
    (void)state;
    dtf_server *server = dtf_server_new(&credentials);
    dtf_server_on_stream(server, accept_known_runs, NULL);
    dtf_address_phrase address = serve_on_loopback(server);
    int stalled = connect_raw(address.chars);
    send_raw(stalled, DTF_STREAM_MAGIC "\3\0\0\0", DTF_PREAMBLE_BYTES);

    json_auto_t *hello = json_pack("{s:i}", "run", 7);
    dtf_net_stream *stream;
    assert_fails(
        dtf_net_stream_dial(address.chars, &(dtf_credentials){.token = "wrong"}, hello, patient_deadline(), &stream),
        DTF_DENIED, "refused the token");
    assert_fails(dtf_net_stream_dial(address.chars, &credentials, NULL, patient_deadline(), &stream), DTF_NOT_FOUND,
                 "no such run");
    assert_succeeds(dtf_net_stream_dial(address.chars, &credentials, hello, patient_deadline(), &stream));
    dtf_frame frame;
    assert_succeeds(dtf_net_stream_receive_header(stream, &frame, patient_deadline()));
    assert_int_equal(frame.step, 7);
    assert_fails(dtf_net_stream_receive_header(stream, &frame, patient_deadline()), DTF_UNAVAILABLE, "closed");
    dtf_net_stream_close(stream);

    stream = dtf_channel_new(connect_raw(address.chars), "the task");
    assert_succeeds(dtf_handshake_prove(stream, "127.0.0.1", &credentials, patient_deadline()));
    assert_succeeds(dtf_channel_send_all(stream, &(struct iovec){"\xff\xff\xff\xff", 4}, 1, patient_deadline()));
    char refusal[256] = {0};
    assert_fails(dtf_channel_receive_all(stream, refusal, sizeof refusal, patient_deadline()), DTF_UNAVAILABLE,
                 "closed");
    assert_non_null(memmem(refusal, sizeof refusal, "at most 65536", strlen("at most 65536")));
    dtf_net_stream_close(stream);

    dtf_server_free(server);
    DTF_AUTO_FREE dtf_text preamble = read_to_end(stalled);
    assert_int_equal(preamble.length, DTF_PREAMBLE_BYTES);
}

static void *answer_as_version_9(void *listener) {
    assert_true(dtf_wait_for_fd(*(int *)listener, POLLIN, patient_deadline()));
    int fd = accept4(*(int *)listener, NULL, NULL, SOCK_CLOEXEC);
    send_raw(fd, DTF_STREAM_MAGIC "\x09\0\0\0", DTF_PREAMBLE_BYTES);
    DTF_AUTO_FREE dtf_text heard = read_to_end(fd);
    assert_int_equal(heard.length, DTF_PREAMBLE_BYTES);
    return NULL;
}

static void another_version_or_silence_ends_a_dial(void **state) {
    (void)state;
    DTF_CLEANUP(dtf_close_at) int listener = -1;
    assert_succeeds(dtf_listen("127.0.0.1:0", &listener));
    pthread_t peer;
    pthread_create(&peer, NULL, answer_as_version_9, &listener);
    dtf_net_stream *stream;
    assert_fails(dtf_net_stream_dial(address_of(listener).chars, &credentials, NULL, patient_deadline(), &stream),
                 DTF_INVALID, "wire version 9, and this program version 3");
    pthread_join(peer, NULL);
    assert_fails(dtf_net_stream_dial(address_of(listener).chars, &credentials, NULL, dtf_now() + 0.02, &stream),
                 DTF_UNAVAILABLE, "timed out");
}

static void *dial_run_7(void *address) {
    json_auto_t *hello = json_pack("{s:i}", "run", 7);
    dtf_net_stream *stream;
    dtf_status status = dtf_net_stream_dial(address, &credentials, hello, patient_deadline(), &stream);
    dtf_net_stream_close(stream);
    return status;
}

static dtf_status join(pthread_t thread) {
    void *status;
    pthread_join(thread, &status);
    return status;
}

// As a task does when the dialer has been paused for longer than a stranger may stay.
static dtf_status dial_and_be_cut_off(int times) {
    int listener;
    assert_succeeds(dtf_listen("127.0.0.1:0", &listener));
    dtf_address_phrase address = address_of(listener);
    pthread_t dialer;
    pthread_create(&dialer, NULL, dial_run_7, address.chars);
    for (int i = 0; i < times; i++) {
        assert_true(dtf_wait_for_fd(listener, POLLIN, patient_deadline()));
        close(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
    }
    dtf_server *server = dtf_server_new(&credentials);
    dtf_server_on_stream(server, accept_known_runs, NULL);
    assert_succeeds(dtf_server_start(server, listener));
    dtf_status status = join(dialer);
    dtf_server_free(server);
    return status;
}

static void a_handshake_that_is_cut_off_is_tried_once_more(void **state) {
    (void)state;
    assert_succeeds(dial_and_be_cut_off(1));
    assert_fails(dial_and_be_cut_off(2), DTF_UNAVAILABLE, "the tensor stream with");
}

enum { BIG_BYTES = 20 * 1000 * 1000 };

static uint8_t big_payload[BIG_BYTES];
static const dtf_frame big_frame = {
    .type = 3, .edge = 4000000000U, .step = -5, .bytes = BIG_BYTES, .shape = {2, {5, 0}}};

static void *send_big_frame(void *stream) {
    return dtf_net_stream_send_frame(stream, &big_frame, big_payload, patient_deadline());
}

static void *receive_a_header(void *stream) {
    dtf_frame frame;
    return dtf_net_stream_receive_header(stream, &frame, patient_deadline());
}

static void blocking_calls_move_frames_and_can_be_ended(void **state) {
    (void)state;
    stream_pair pair;
    open_stream_pair(&credentials, &pair);
    for (size_t i = 0; i < BIG_BYTES; i += 997)
        big_payload[i] = (uint8_t)i;
    pthread_t thread;
    pthread_create(&thread, NULL, send_big_frame, pair.dialled);
    dtf_frame frame;
    assert_succeeds(dtf_net_stream_receive_header(pair.accepted, &frame, patient_deadline()));
    assert_true(frame.type == 3 && frame.edge == big_frame.edge && frame.step == -5 && frame.bytes == BIG_BYTES);
    assert_true(dtf_shape_equal(&frame.shape, &big_frame.shape));
    DTF_AUTO_FREE uint8_t *received = dtf_calloc(BIG_BYTES, 1);
    assert_succeeds(dtf_net_stream_receive_payload(pair.accepted, received, 3, patient_deadline()));
    assert_succeeds(dtf_net_stream_receive_payload(pair.accepted, received + 3, BIG_BYTES - 3, patient_deadline()));
    assert_int_equal(memcmp(received, big_payload, BIG_BYTES), 0);
    assert_succeeds(join(thread));

    assert_fails(dtf_net_stream_receive_header(pair.dialled, &frame, 0), DTF_UNAVAILABLE, "timed out");
    pthread_create(&thread, NULL, receive_a_header, pair.accepted);
    dtf_net_stream_shutdown(pair.accepted);
    assert_fails(join(thread), DTF_UNAVAILABLE, "closed");
    dtf_net_stream_close(pair.accepted);
    assert_fails(send_big_frame(pair.dialled), DTF_UNAVAILABLE, "broke"); // and no SIGPIPE
    dtf_net_stream_close(pair.dialled);
}

static dtf_status decode(dtf_frame frame, int damaged_byte, uint8_t value) {
    uint8_t header[DTF_FRAME_MAX_HEADER];
    size_t length = dtf_frame_encode(&frame, header);
    header[damaged_byte] = value;
    return dtf_frame_decode(header, length, &frame, &length);
}

static void headers_have_a_fixed_layout_and_are_checked(void **state) {
    (void)state;
    uint8_t header[DTF_FRAME_MAX_HEADER];
    assert_int_equal(dtf_frame_encode(&(dtf_frame){9, 0x0201, 3, 4, {1, {5}}}, header), 32);
    assert_memory_equal(header, ((uint8_t[32]){9, 1, [4] = 1, 2, [8] = 3, [16] = 4, [24] = 5}), 32);
    assert_fails(decode((dtf_frame){0}, 1, DTF_MAX_RANK + 1), DTF_INVALID, "rank 9");
    assert_fails(decode((dtf_frame){0}, 2, 1), DTF_INVALID, "damaged");
    assert_fails(decode((dtf_frame){.bytes = UINT64_MAX}, 0, 0), DTF_INVALID, "bytes");
    assert_fails(decode((dtf_frame){.shape = {1, {-1}}}, 0, 0), DTF_INVALID, "dimension 0");
    assert_fails(decode((dtf_frame){.shape = {3, {0, 1LL << 40, 1LL << 40}}}, 0, 0), DTF_INVALID, "dimension 2");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_handshake_checks_token_and_hello),
        cmocka_unit_test(another_version_or_silence_ends_a_dial),
        cmocka_unit_test(a_handshake_that_is_cut_off_is_tried_once_more),
        cmocka_unit_test(blocking_calls_move_frames_and_can_be_ended),
        cmocka_unit_test(headers_have_a_fixed_layout_and_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
