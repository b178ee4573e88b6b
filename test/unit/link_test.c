// Every case runs without TLS and with it.
#include "support/certificates.h"

#include "net/channel.h"
#include "net/link.h"

enum { FRAMES = 1500, POOL_BYTES = 3 * 1000 * 1000, BIG_BYTES = 64 * 1024, DISCARDED = 1, REFUSED = 2 };

static dtf_loop *loop;
static uint8_t pool[POOL_BYTES + FRAMES]; // frame i's payload starts at byte i

typedef struct link_end link_end;

typedef struct {
    dtf_outgoing outgoing;
    link_end *owner;
} queued_frame;

struct link_end {
    dtf_link *link;
    dtf_net_stream *stream;
    int to_send, to_receive, sent, received, faults;
    bool chained; // each frame is queued by the `sent` of the one before
    bool idle_owed;
    queued_frame frames[FRAMES];
    uint8_t landing[POOL_BYTES];
    dtf_status closed;
    sem_t all_received, was_closed;
};

static dtf_frame frame_number(int number) {
    static const uint64_t limits[] = {1, 9, 300, 5000, 40000, 70, 1, 140000};
    uint64_t hash = dtf_hash_bytes(&number, sizeof number) >> 8;
    dtf_frame frame = {.type = number % 11 == 10 ? DISCARDED : 0, .edge = (uint32_t)hash, .step = number};
    frame.bytes = number % 200 == 199 ? POOL_BYTES : hash % limits[hash / 1000 % DTF_COUNT(limits)];
    frame.shape.rank = number % (DTF_MAX_RANK + 1);
    for (int i = 0; i < frame.shape.rank; i++)
        frame.shape.dims[i] = i + 1;
    return frame;
}

static dtf_status on_header(void *context, const dtf_frame *frame, void **destination) {
    link_end *end = context;
    if (frame->type == REFUSED || frame->bytes > POOL_BYTES)
        return dtf_invalid("not in the plan");
    end->faults += end->idle_owed;
    *destination = frame->type == DISCARDED ? NULL : end->landing;
    return DTF_OK;
}

static void on_frame(void *context, const dtf_frame *frame) {
    link_end *end = context;
    dtf_frame expected = frame_number(end->received);
    end->faults += frame->step != expected.step || frame->edge != expected.edge || frame->bytes != expected.bytes ||
                   !dtf_shape_equal(&frame->shape, &expected.shape) ||
                   (frame->type != DISCARDED && memcmp(end->landing, pool + end->received, frame->bytes) != 0);
    end->idle_owed = frame->bytes >= BIG_BYTES;
    end->received++;
}

static void on_idle(void *context) {
    link_end *end = context;
    end->idle_owed = false;
    if (end->received == end->to_receive)
        sem_post(&end->all_received);
}

static void on_closed(void *context, dtf_status status) {
    link_end *end = context;
    end->closed = status;
    sem_post(&end->was_closed);
}

static void queue_frame(link_end *end, int number);

static void on_sent(dtf_outgoing *outgoing) {
    link_end *end = DTF_OWNER(outgoing, queued_frame, outgoing)->owner;
    end->faults += outgoing->frame.step != end->sent++;
    if (end->chained && end->sent < end->to_send) {
        queue_frame(end, end->sent);
        dtf_link_flush(end->link);
    }
}

static void queue_frame(link_end *end, int number) {
    queued_frame *queued = &end->frames[end->chained ? 0 : number];
    *queued = (queued_frame){{.frame = frame_number(number), .payload = pool + number, .sent = on_sent}, end};
    dtf_link_send(end->link, &queued->outgoing);
}

static void queue_then_attach(void *context) {
    link_end *end = context;
    for (int number = 0; number < (end->chained ? 1 : end->to_send); number++)
        queue_frame(end, number);
    dtf_link_flush(end->link);
    assert_succeeds(dtf_link_attach(end->link, end->stream));
}

static link_end *start_end(dtf_net_stream *stream, int to_send, int to_receive, bool chained) {
    link_end *end = DTF_NEW(link_end);
    end->stream = stream;
    end->to_send = to_send;
    end->to_receive = to_receive;
    end->chained = chained;
    sem_init(&end->all_received, 0, 0);
    sem_init(&end->was_closed, 0, 0);
    end->link = dtf_link_new(loop, &(dtf_link_handlers){on_header, on_frame, on_idle, on_closed}, end);
    dtf_loop_call(loop, queue_then_attach, end);
    return end;
}

static void free_link(void *link) {
    dtf_link_free(link);
}

static void finish_end(link_end *end) {
    dtf_loop_call(loop, free_link, end->link);
    assert_int_equal(end->faults, 0);
    assert_int_equal(end->received, end->to_receive);
    free(end);
}

static void expect_closed(link_end *end, dtf_code code, const char *words) {
    await_signal(&end->was_closed);
    assert_fails(end->closed, code, words);
}

// One thread serves both ends, so this would deadlock if either blocked.
static void both_ends_send_far_more_than_the_sockets_hold(void **credentials) {
    stream_pair pair;
    open_stream_pair(*credentials, &pair);
    link_end *a = start_end(pair.dialled, FRAMES, FRAMES, false), *b = start_end(pair.accepted, FRAMES, FRAMES, true);
    await_signal(&a->all_received);
    await_signal(&b->all_received);
    assert_int_equal(a->sent + b->sent, 2 * FRAMES);
    assert_int_equal(dtf_link_sent_bytes(a->link), dtf_link_received_bytes(b->link));
    finish_end(a);
    expect_closed(b, DTF_UNAVAILABLE, "closed");
    finish_end(b);
}

static void do_nothing(void *unused) {
    (void)unused;
}

static void send_bytewise(dtf_net_stream *stream, const uint8_t *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) {
        assert_succeeds(dtf_channel_send_all(stream, &(struct iovec){(void *)(bytes + i), 1}, 1, patient_deadline()));
        dtf_loop_call(loop, do_nothing, NULL); // a turn of the loop, which reads that byte alone
    }
}

static void frames_may_arrive_in_any_pieces_and_precede_the_close(void **credentials) {
    stream_pair pair;
    open_stream_pair(*credentials, &pair);
    link_end *end = start_end(pair.accepted, 0, 12, false);
    for (int number = 0; number < 12; number++) {
        dtf_frame frame = frame_number(number);
        uint8_t header[DTF_FRAME_MAX_HEADER];
        size_t slowly = DTF_MIN(frame.bytes, 5);
        send_bytewise(pair.dialled, header, dtf_frame_encode(&frame, header));
        send_bytewise(pair.dialled, pool + number, slowly);
        assert_succeeds(dtf_channel_send_all(
            pair.dialled, &(struct iovec){pool + number + slowly, frame.bytes - slowly}, 1, patient_deadline()));
    }
    dtf_net_stream_close(pair.dialled);
    expect_closed(end, DTF_UNAVAILABLE, "closed");
    finish_end(end);
}

static void a_refused_header_closes_the_link(void **credentials) {
    stream_pair pair;
    open_stream_pair(*credentials, &pair);
    link_end *end = start_end(pair.accepted, 0, 0, false);
    assert_succeeds(dtf_net_stream_send_frame(pair.dialled, &(dtf_frame){.type = REFUSED}, NULL, patient_deadline()));
    expect_closed(end, DTF_INVALID, "not in the plan");
    dtf_frame frame;
    assert_fails(dtf_net_stream_receive_header(pair.dialled, &frame, patient_deadline()), DTF_UNAVAILABLE, "closed");
    dtf_net_stream_close(pair.dialled);
    finish_end(end);
}

static void a_peer_that_dies_in_mid_send_is_reported(void **credentials) {
    stream_pair pair;
    open_stream_pair(*credentials, &pair);
    link_end *end = start_end(pair.accepted, FRAMES, 0, false);
    dtf_frame frame;
    assert_succeeds(dtf_net_stream_receive_header(pair.dialled, &frame, patient_deadline()));
    dtf_net_stream_close(pair.dialled);
    expect_closed(end, DTF_UNAVAILABLE, "127.0.0.1");
    assert_true(end->sent < FRAMES);
    finish_end(end);
}

typedef struct {
    dtf_link *link;
    dtf_outgoing slow, behind;
    uint64_t withheld, sent_bytes;
} trickle;

static void release_more(void *context) {
    trickle *frames = context;
    frames->slow.withheld = frames->withheld;
    if (!frames->slow.header_bytes) {
        dtf_link_send(frames->link, &frames->slow);
        dtf_link_send(frames->link, &frames->behind);
    }
    dtf_link_flush(frames->link);
}

static void count_sent(void *context) {
    trickle *frames = context;
    frames->sent_bytes = dtf_link_sent_bytes(frames->link);
}

static void withheld_bytes_stay_and_hold_up_later_frames(void **credentials) {
    static const uint64_t made[] = {0, 1, 20000, 20000, POOL_BYTES - 1, POOL_BYTES};
    stream_pair pair;
    open_stream_pair(*credentials, &pair);
    link_end *end = start_end(pair.accepted, 0, 0, false);
    trickle frames = {end->link, .slow = {.frame.bytes = POOL_BYTES, .payload = pool}, .behind.frame.step = 7};
    dtf_frame frame;
    for (size_t i = 0; i < DTF_COUNT(made); i++) {
        frames.withheld = POOL_BYTES - made[i];
        dtf_loop_call(loop, release_more, &frames);
        assert_succeeds(i == 0 ? dtf_net_stream_receive_header(pair.dialled, &frame, patient_deadline())
                               : dtf_net_stream_receive_payload(pair.dialled, end->landing + made[i - 1],
                                                                made[i] - made[i - 1], patient_deadline()));
        dtf_loop_call(loop, count_sent, &frames);
        if (frames.withheld)
            assert_int_equal(frames.sent_bytes, frames.slow.header_bytes + made[i]);
    }
    assert_memory_equal(end->landing, pool, POOL_BYTES);
    assert_succeeds(dtf_net_stream_receive_header(pair.dialled, &frame, patient_deadline()));
    assert_int_equal(frame.step, 7);
    dtf_net_stream_close(pair.dialled);
    expect_closed(end, DTF_UNAVAILABLE, "closed");
    finish_end(end);
}

#define BOTH_WAYS(name) \
    {#name, name, NULL, NULL, &plain}, { \
#name " with TLS", name, NULL, NULL, &encrypted \
    }

int main(void) {
    void *scratch = NULL;
    scratch_enter(&scratch);
    AUTHORITY(authority);
    dtf_credentials plain = {.token = "secret"};
    DTF_CLEANUP(dtf_credentials_free)
    dtf_credentials encrypted = make_tls_credentials(&authority, &authority, "127.0.0.1", 3600);
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(both_ends_send_far_more_than_the_sockets_hold),
        BOTH_WAYS(frames_may_arrive_in_any_pieces_and_precede_the_close),
        BOTH_WAYS(withheld_bytes_stay_and_hold_up_later_frames),
        BOTH_WAYS(a_refused_header_closes_the_link),
        BOTH_WAYS(a_peer_that_dies_in_mid_send_is_reported),
    };
    for (size_t i = 0; i < sizeof pool; i++)
        pool[i] = (uint8_t)(i * 2654435761U >> 13);
    assert_succeeds(dtf_loop_new(&loop));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    dtf_loop_free(loop);
    scratch_leave(&scratch);
    return failures;
}
