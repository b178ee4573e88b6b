// What the tests of the cluster, the network and the launchers share.
#pragma once

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "net/server.h"
#include "support/scratch.h"

enum { PATIENCE = 30 }; // seconds that only a failing test waits for

static inline double patient_deadline(void) {
    return dtf_now() + PATIENCE;
}

static inline void await_signal(sem_t *semaphore) {
    assert_int_equal(sem_timedwait(semaphore, &(struct timespec){.tv_sec = time(NULL) + PATIENCE}), 0);
}

static inline dtf_address_phrase address_of(int fd) {
    dtf_address address;
    assert_succeeds(dtf_bound_address(fd, &address));
    return dtf_address_text(&address);
}

static inline dtf_address_phrase serve_on_loopback(dtf_server *server) {
    int fd;
    assert_succeeds(dtf_listen("127.0.0.1:0", &fd));
    dtf_address_phrase address = address_of(fd);
    assert_succeeds(dtf_server_start(server, fd));
    return address;
}

static inline int connect_raw(const char *text) {
    dtf_address address;
    int fd;
    assert_succeeds(dtf_address_parse(text, &address));
    assert_succeeds(dtf_connect(&address, patient_deadline(), &fd));
    return fd;
}

static inline void send_raw(int fd, const void *bytes, size_t length) {
    for (size_t sent = 0; sent < length;) {
        assert_true(dtf_wait_for_fd(fd, POLLOUT, patient_deadline()));
        ssize_t result = send(fd, (const char *)bytes + sent, length - sent, MSG_NOSIGNAL);
        assert_true(result > 0);
        sent += (size_t)result;
    }
}

// All that comes until the peer hangs up. Closes the socket.
static inline dtf_text read_to_end(int fd) {
    dtf_text text = {0};
    char bytes[4096];
    for (ssize_t got = 1; got > 0;) {
        assert_true(dtf_wait_for_fd(fd, POLLIN, patient_deadline()));
        got = recv(fd, bytes, sizeof bytes, 0);
        dtf_text_append(&text, bytes, (size_t)DTF_MAX(got, 0));
    }
    close(fd);
    return text;
}

// Both ends of a tensor stream.
typedef struct {
    dtf_net_stream *dialled, *accepted;
    sem_t arrived;
} stream_pair;

static inline dtf_status keep_stream(void *context, json_t *hello, dtf_net_stream_offer *offer) {
    (void)hello;
    stream_pair *pair = context;
    pair->accepted = dtf_net_stream_accept(offer);
    sem_post(&pair->arrived);
    return DTF_OK;
}

static inline void open_stream_pair(const dtf_credentials *credentials, stream_pair *pair) {
    sem_init(&pair->arrived, 0, 0);
    dtf_server *server = dtf_server_new(credentials);
    dtf_server_on_stream(server, keep_stream, pair);
    assert_succeeds(
        dtf_net_stream_dial(serve_on_loopback(server).chars, credentials, NULL, patient_deadline(), &pair->dialled));
    await_signal(&pair->arrived);
    dtf_server_free(server);
}
