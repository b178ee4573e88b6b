// The acceptor thread holds each new connection, unread, until its first bytes say what it is. HTTP goes on to
// libmicrohttpd only once its headers are whole, so that one which stalls costs no thread. A tensor stream gets a
// thread, the greeter, for its handshake and its handler.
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
    int fd;
    double deadline;
} arrival;

typedef struct {
    dtf_server *server;
    pthread_t thread;
    dtf_net_stream *stream;
    double deadline;
    int stranger_fd; // under the server's lock: the socket until it is admitted or turned away, then -1
    atomic_bool done;
} greeter;

struct dtf_server {
    const dtf_credentials *credentials;
    dtf_route_tables tables;
    dtf_net_stream_handler *stream_handler;
    void *stream_context;

    int listen_fd, epoll_fd, wake_fd;
    dtf_http_server *http;
    pthread_t acceptor;
    bool started;
    atomic_bool stopping;

    // The acceptor's, oldest first.
    DTF_VEC(arrival) arrivals;
    DTF_VEC(greeter *) greeters;
    pthread_mutex_t lock;
};

// --- Greeters

static void *greet(void *context) {
    greeter *self = context;
    dtf_server *server = self->server;
    json_auto_t *hello = NULL;
    dtf_status refusal = dtf_handshake_admit(self->stream, server->credentials, self->deadline, &hello);
    pthread_mutex_lock(&server->lock);
    self->stranger_fd = -1;
    pthread_mutex_unlock(&server->lock);
    if (refusal)
        dtf_net_stream_close(self->stream);
    else
        dtf_handshake_offer(self->stream, hello, server->stream_handler, server->stream_context);
    dtf_status_free(refusal);
    atomic_store(&self->done, true);
    eventfd_write(server->wake_fd, 1);
    return NULL;
}

// Cuts off the oldest handshakes until at most `allowed` are left.
static void limit_handshakes(dtf_server *server, int allowed) {
    pthread_mutex_lock(&server->lock);
    for (size_t i = server->greeters.count; i-- > 0;) {
        greeter *other = server->greeters.items[i];
        if (other->stranger_fd >= 0 && --allowed < 0) {
            shutdown(other->stranger_fd, SHUT_RDWR);
            other->stranger_fd = -1;
        }
    }
    pthread_mutex_unlock(&server->lock);
}

static void start_greeter(dtf_server *server, arrival connection) {
    limit_handshakes(server, DTF_MAX_STRANGERS - 1);
    dtf_address peer = dtf_peer_address(connection.fd);
    greeter *added = DTF_NEW(greeter);
    added->server = server;
    added->stream = dtf_channel_new(connection.fd, dtf_address_text(&peer).chars);
    added->deadline = connection.deadline;
    added->stranger_fd = connection.fd;
    dtf_status status = dtf_thread_start(&added->thread, "dtf-greeter", greet, added);
    if (status) { // the dialer sees its stream close
        dtf_status_free(status);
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

static arrival take_arrival(dtf_server *server, size_t index) {
    arrival *place = &server->arrivals.items[index], taken = *place;
    memmove(place, place + 1, (--server->arrivals.count - index) * sizeof *place);
    epoll_ctl(server->epoll_fd, EPOLL_CTL_DEL, taken.fd, NULL);
    return taken;
}

static void inspect(dtf_server *server, int fd, bool hung_up) {
    size_t index = 0;
    while (index < server->arrivals.count && server->arrivals.items[index].fd != fd)
        index++;
    if (index == server->arrivals.count)
        return;
    uint8_t bytes[PEEK_BYTES];
    ssize_t length = recv(fd, bytes, sizeof bytes, MSG_PEEK);
    protocol found = length > 0 ? recognize(bytes, (size_t)length) : UNDECIDED;
    if (found == UNDECIDED && !hung_up)
        return;
    arrival connection = take_arrival(server, index);
    if (found == TENSOR_STREAM)
        start_greeter(server, connection);
    else if (found == (server->credentials->tls ? HTTPS : HTTP))
        dtf_http_server_adopt(server->http, fd);
    else if (found == HTTP)
        dtf_http_refuse_plain(fd);
    else
        close(fd);
}

static bool watch(const dtf_server *server, int fd, uint32_t events) {
    struct epoll_event wanted = {.events = events, .data.fd = fd};
    return epoll_ctl(server->epoll_fd, EPOLL_CTL_ADD, fd, &wanted) == 0;
}

static void accept_one(dtf_server *server) {
    int fd = accept4(server->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool exhausted = fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM);
    if (server->arrivals.count > 0 && (exhausted || (fd >= 0 && server->arrivals.count == DTF_MAX_STRANGERS)))
        close(take_arrival(server, 0).fd);
    else if (exhausted)
        dtf_sleep(pause_without_descriptors);
    if (fd < 0)
        return;
    // Edge-triggered, since peeking leaves the bytes where they are.
    if (watch(server, fd, EPOLLIN | EPOLLRDHUP | EPOLLET))
        DTF_PUSH(&server->arrivals, (arrival){fd, dtf_now() + DTF_STRANGER_SECONDS});
    else
        close(fd);
}

static void drop_arrivals(dtf_server *server, double due_by) {
    while (server->arrivals.count > 0 && server->arrivals.items[0].deadline <= due_by)
        close(take_arrival(server, 0).fd);
}

static void *run_acceptor(void *context) {
    dtf_server *server = context;
    while (!atomic_load(&server->stopping)) {
        struct epoll_event events[BATCH];
        int timeout = server->arrivals.count ? dtf_milliseconds_until(server->arrivals.items[0].deadline) : -1;
        int count = epoll_wait(server->epoll_fd, events, BATCH, timeout);
        bool knocked = false;
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd == server->listen_fd)
                knocked = true;
            else if (events[i].data.fd == server->wake_fd)
                join_greeters(server, false);
            else
                inspect(server, events[i].data.fd, events[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR));
        }
        if (knocked) // only now, so that no event of this batch is taken for a descriptor that reuses its number
            accept_one(server);
        if (count >= 0 && count < BATCH) // not before all that came in time has been seen, as after SIGSTOP
            drop_arrivals(server, dtf_now());
    }
    drop_arrivals(server, INFINITY);
    return NULL;
}

// --- Life

dtf_server *dtf_server_new(const dtf_credentials *credentials) {
    dtf_server *server = DTF_NEW(dtf_server);
    server->credentials = credentials;
    server->listen_fd = server->epoll_fd = server->wake_fd = -1;
    pthread_mutex_init(&server->lock, NULL);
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
        fcntl(listen_fd, F_SETFL, O_NONBLOCK) != 0 || !watch(server, listen_fd, EPOLLIN) ||
        !watch(server, server->wake_fd, EPOLLIN | EPOLLET))
        return dtf_fail_errno(DTF_FAILED, "cannot start the server");
    DTF_TRY(dtf_http_server_start(server->credentials, &server->tables, &server->http));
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
    limit_handshakes(server, 0);
    dtf_http_server_free(server->http);
    join_greeters(server, true);
    dtf_close_at(&server->epoll_fd);
    dtf_close_at(&server->wake_fd);
    pthread_mutex_destroy(&server->lock);
    free(server->tables.items);
    free(server->arrivals.items);
    free(server->greeters.items);
    free(server);
}
