// The acceptor thread holds each new connection, unread, until its first bytes say what it is. HTTP goes on to
// libmicrohttpd only once its headers are whole, so that one which stalls costs no thread. A tensor stream gets a
// thread, the greeter, for its handshake and its handler. Wherever it is, a connection stays under the limits of
// net/strangers.h until it has proved that it has the token.
#include "net/server.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "net/channel.h"
#include "net/handshake.h"
#include "net/http_server.h"

enum { PEEK_BYTES = 8192, BATCH = 64, TLS_HANDSHAKE_RECORD = 0x16, TLS_RECORD_HEADER = 5 };

static const double pause_without_descriptors = 0.02;

typedef struct {
    dtf_server *server;
    pthread_t thread;
    dtf_net_stream *stream;
    atomic_bool done;
} greeter;

struct dtf_server {
    const dtf_credentials *credentials;
    dtf_route_tables tables;
    dtf_net_stream_handler *stream_handler;
    void *stream_context;

    int listen_fd, epoll_fd, wake_fd;
    dtf_strangers *strangers;
    dtf_http_server *http;
    pthread_t acceptor;
    bool started;
    atomic_bool stopping;

    // The acceptor's.
    DTF_VEC(int) arrivals;
    DTF_VEC(greeter *) greeters;
    double resting_until; // for want of descriptors
};

// --- Greeters

static void *greet(void *context) {
    greeter *self = context;
    dtf_server *server = self->server;
    json_auto_t *greeting = NULL;
    double deadline = dtf_now() + DTF_STRANGER_SECONDS;
    dtf_status refusal = dtf_handshake_admit(self->stream, server->credentials, deadline);
    if (!refusal)
        refusal = dtf_handshake_hear(self->stream, deadline, &greeting);
    dtf_strangers_remove(server->strangers, self->stream->fd);
    if (refusal)
        dtf_net_stream_close(self->stream);
    else
        dtf_handshake_offer(self->stream, greeting, server->stream_handler, server->stream_context);
    dtf_status_free(refusal);
    atomic_store(&self->done, true);
    eventfd_write(server->wake_fd, 1);
    return NULL;
}

static void start_greeter(dtf_server *server, int fd) {
    dtf_address peer = dtf_peer_address(fd);
    greeter *added = DTF_NEW(greeter);
    added->server = server;
    added->stream = dtf_channel_new(fd, dtf_address_text(&peer).chars);
    dtf_status status = dtf_thread_start(&added->thread, "dtf-greeter", greet, added);
    if (status) { // the dialer sees its stream close
        dtf_status_free(status);
        dtf_strangers_remove(server->strangers, fd);
        dtf_net_stream_close(added->stream);
        free(added);
        return;
    }
    DTF_PUSH(&server->greeters, added);
}

static void join_greeters(dtf_server *server, bool all) {
    size_t kept = 0;
    DTF_EACH (each, &server->greeters) {
        if (all || atomic_load(&(*each)->done)) {
            pthread_join((*each)->thread, NULL);
            free(*each);
        } else {
            server->greeters.items[kept++] = *each;
        }
    }
    server->greeters.count = kept;
}

// --- Arrivals

typedef enum { UNDECIDED, GARBAGE, HTTP, HTTPS, TENSOR_STREAM } protocol;

static protocol recognize(const uint8_t *bytes, size_t length) {
    if (memcmp(bytes, DTF_STREAM_MAGIC, DTF_MIN(length, strlen(DTF_STREAM_MAGIC))) == 0)
        return length >= DTF_PREAMBLE_BYTES ? TENSOR_STREAM : UNDECIDED;
    if (bytes[0] == TLS_HANDSHAKE_RECORD) {
        bool whole = length >= TLS_RECORD_HEADER && length - TLS_RECORD_HEADER >= (size_t)(bytes[3] << 8 | bytes[4]);
        return whole || length == PEEK_BYTES ? HTTPS : UNDECIDED;
    }
    size_t method = 0;
    while (method < length && bytes[method] >= 'A' && bytes[method] <= 'Z')
        method++;
    if (method == 0 || (method < length && bytes[method] != ' '))
        return GARBAGE;
    return length == PEEK_BYTES || memmem(bytes, length, "\n\r\n", 3) || memmem(bytes, length, "\n\n", 2) ? HTTP
                                                                                                          : UNDECIDED;
}

static void turn_away(dtf_server *server, int fd) {
    dtf_strangers_remove(server->strangers, fd);
    close(fd);
}

static void inspect(dtf_server *server, int fd, bool hung_up) {
    uint8_t bytes[PEEK_BYTES];
    ssize_t length = recv(fd, bytes, sizeof bytes, MSG_PEEK);
    protocol found = length > 0 ? recognize(bytes, (size_t)length) : UNDECIDED;
    if (found == UNDECIDED && !hung_up)
        return;
    epoll_ctl(server->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    for (size_t i = server->arrivals.count; i-- > 0;)
        if (server->arrivals.items[i] == fd)
            server->arrivals.items[i] = server->arrivals.items[--server->arrivals.count];
    if (found == TENSOR_STREAM)
        start_greeter(server, fd);
    else if ((found != HTTP && found != HTTPS) || !dtf_http_server_adopt(server->http, fd, found == HTTPS))
        turn_away(server, fd);
}

static bool watch(const dtf_server *server, int operation, int fd, uint32_t events) {
    struct epoll_event wanted = {.events = events, .data.fd = fd};
    return epoll_ctl(server->epoll_fd, operation, fd, &wanted) == 0;
}

static void accept_one(dtf_server *server) {
    int fd = accept4(server->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 && errno != EMFILE && errno != ENFILE && errno != ENOBUFS && errno != ENOMEM)
        return;
    // Edge-triggered, since peeking leaves the bytes where they are.
    if (fd >= 0 && dtf_strangers_add(server->strangers, fd, dtf_now()) &&
        watch(server, EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLRDHUP | EPOLLET)) {
        DTF_PUSH(&server->arrivals, fd);
        return;
    }
    if (fd >= 0)
        turn_away(server, fd);
    dtf_strangers_cut_oldest(server->strangers);
    server->resting_until = dtf_now() + pause_without_descriptors;
}

static void *run_acceptor(void *context) {
    dtf_server *server = context;
    for (bool listening = true; !atomic_load(&server->stopping);) {
        double now = dtf_now(), due = dtf_strangers_cut_overdue(server->strangers, now);
        double room_at = fmax(dtf_strangers_room_at(server->strangers), server->resting_until);
        if (listening != (now >= room_at)) {
            listening = !listening;
            watch(server, EPOLL_CTL_MOD, server->listen_fd, listening ? EPOLLIN : 0);
        }
        struct epoll_event events[BATCH];
        int count =
            epoll_wait(server->epoll_fd, events, BATCH, dtf_milliseconds_until(listening ? due : fmin(due, room_at)));
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd == server->listen_fd)
                accept_one(server);
            else if (events[i].data.fd == server->wake_fd)
                join_greeters(server, false);
            else
                inspect(server, events[i].data.fd, events[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR));
        }
    }
    DTF_EACH (fd, &server->arrivals)
        turn_away(server, *fd);
    return NULL;
}

// --- Life

dtf_server *dtf_server_new(const dtf_credentials *credentials) {
    dtf_server *server = DTF_NEW(dtf_server);
    server->credentials = credentials;
    server->listen_fd = server->epoll_fd = server->wake_fd = -1;
    server->strangers = dtf_strangers_new();
    return server;
}

void dtf_server_add_routes(dtf_server *server, const dtf_route *routes, void *context) {
    DTF_PUSH(&server->tables, (dtf_route_table){routes, context});
}

void dtf_server_on_stream(dtf_server *server, dtf_net_stream_handler *handler, void *context) {
    server->stream_handler = handler;
    server->stream_context = context;
}

dtf_status dtf_server_start(dtf_server *server, int listen_fd) {
    server->listen_fd = listen_fd;
    int listening = 0;
    if (getsockopt(listen_fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening}) != 0 || !listening)
        return dtf_invalid("descriptor %d is not a listening socket", listen_fd);
    dtf_raise_descriptor_limit();
    server->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    server->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (server->epoll_fd < 0 || server->wake_fd < 0 || fcntl(listen_fd, F_SETFD, FD_CLOEXEC) != 0 ||
        fcntl(listen_fd, F_SETFL, O_NONBLOCK) != 0 || !watch(server, EPOLL_CTL_ADD, listen_fd, EPOLLIN) ||
        !watch(server, EPOLL_CTL_ADD, server->wake_fd, EPOLLIN | EPOLLET))
        return dtf_fail_errno(DTF_FAILED, "cannot start the server");
    DTF_TRY(dtf_http_server_start(server->credentials, &server->tables, server->strangers, &server->http));
    DTF_TRY(dtf_thread_start(&server->acceptor, "dtf-acceptor", run_acceptor, server));
    server->started = true;
    return DTF_OK;
}

void dtf_server_free(dtf_server *server) {
    if (!server)
        return;
    if (server->started) {
        atomic_store(&server->stopping, true);
        eventfd_write(server->wake_fd, 1);
        pthread_join(server->acceptor, NULL);
    }
    dtf_close_at(&server->listen_fd);
    dtf_strangers_cut_overdue(server->strangers, INFINITY);
    dtf_http_server_free(server->http);
    join_greeters(server, true);
    dtf_close_at(&server->epoll_fd);
    dtf_close_at(&server->wake_fd);
    dtf_strangers_free(server->strangers);
    free(server->tables.items);
    free(server->arrivals.items);
    free(server->greeters.items);
    free(server);
}
