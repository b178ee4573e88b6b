#include "net/socket.h"

#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"

enum { MAX_ENDPOINTS = 16 };

typedef struct {
    struct sockaddr_storage address;
    socklen_t length;
} endpoint;

typedef struct {
    endpoint items[MAX_ENDPOINTS];
    int count;
} endpoint_list;

// IPv4 first, so that a task at "localhost" is also found at 127.0.0.1.
static dtf_status resolve(const dtf_address *address, endpoint_list *list) {
    DTF_AUTO_FREE char *port = dtf_format("%d", address->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    list->count = 0;
    int result = getaddrinfo(address->host, port, &hints, &found);
    if (result != 0)
        return dtf_fail(DTF_UNAVAILABLE, "cannot resolve \"%s\": %s", address->host, gai_strerror(result));
    static const int families[] = {AF_INET, AF_INET6};
    for (size_t i = 0; i < DTF_COUNT(families); i++) {
        for (struct addrinfo *info = found; info && list->count < MAX_ENDPOINTS; info = info->ai_next) {
            if (info->ai_family == families[i]) {
                endpoint *added = &list->items[list->count++];
                added->length = info->ai_addrlen;
                memcpy(&added->address, info->ai_addr, info->ai_addrlen);
            }
        }
    }
    freeaddrinfo(found);
    return DTF_OK;
}

bool dtf_is_loopback(const char *host) {
    return strncmp(host, "127.", strlen("127.")) == 0 || strcmp(host, "::1") == 0 || strcmp(host, "localhost") == 0;
}

bool dtf_leads_to_loopback(const dtf_address *address) {
    endpoint_list endpoints;
    dtf_status_free(resolve(address, &endpoints));
    char host[DTF_MAX_HOST + 1];
    return endpoints.count > 0 &&
           getnameinfo((struct sockaddr *)&endpoints.items[0].address, endpoints.items[0].length, host, sizeof host,
                       NULL, 0, NI_NUMERICHOST) == 0 &&
           dtf_is_loopback(host);
}

static int new_socket(const endpoint *at) {
    return socket(at->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

// Closes a socket that failed, and leaves `error` in errno.
static int give_up(int fd, int error) {
    if (fd >= 0)
        close(fd);
    errno = error;
    return -1;
}

static int listen_at(const endpoint *at) {
    int fd = new_socket(at), on = 1;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, (const struct sockaddr *)&at->address, at->length) != 0 || listen(fd, SOMAXCONN) != 0)
        return give_up(fd, errno);
    return fd;
}

dtf_status dtf_listen(const char *address, int *fd) {
    *fd = -1;
    dtf_address parsed;
    DTF_TRY(dtf_address_parse(address, &parsed));
    endpoint_list endpoints;
    DTF_TRY_IN(resolve(&parsed, &endpoints), "cannot listen on %s", address);
    for (int i = 0; i < endpoints.count; i++) {
        *fd = listen_at(&endpoints.items[i]);
        if (*fd >= 0)
            return DTF_OK;
        if (errno == EADDRINUSE) // the next address would let a duplicate task start in silence
            return dtf_fail(DTF_FAILED, "cannot listen on %s: port %d is already in use", address, parsed.port);
        if (errno != EADDRNOTAVAIL && errno != EAFNOSUPPORT)
            return dtf_fail_errno(DTF_FAILED, "cannot listen on %s", address);
    }
    return dtf_fail(DTF_UNAVAILABLE, "cannot listen on %s: \"%s\" is not an address of this host", address,
                    parsed.host);
}

// A socket that listens on :: spells an IPv4 address as one of IPv6.
static void unmap(endpoint *end) {
    struct sockaddr_in6 six;
    memcpy(&six, &end->address, sizeof six);
    if (six.sin6_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&six.sin6_addr))
        return;
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = six.sin6_port};
    four.sin_addr.s_addr = six.sin6_addr.s6_addr32[3];
    memcpy(&end->address, &four, sizeof four);
    end->length = sizeof four;
}

static bool name_end(int fd, bool own, dtf_address *address) {
    *address = (dtf_address){0};
    endpoint end = {.length = sizeof end.address};
    struct sockaddr *raw = (struct sockaddr *)&end.address;
    if ((own ? getsockname(fd, raw, &end.length) : getpeername(fd, raw, &end.length)) != 0)
        return false;
    unmap(&end);
    char port[8];
    return getnameinfo(raw, end.length, address->host, sizeof address->host, port, sizeof port,
                       NI_NUMERICHOST | NI_NUMERICSERV) == 0 &&
           dtf_parse_digits(port, 65535, &address->port);
}

dtf_status dtf_bound_address(int fd, dtf_address *address) {
    return name_end(fd, true, address) ? DTF_OK : dtf_invalid("descriptor %d is not a TCP socket", fd);
}

dtf_address dtf_peer_address(int fd) {
    dtf_address address;
    return name_end(fd, false, &address) ? address : (dtf_address){0};
}

// TCP joins a socket to itself when its own port happens to be the unused one that it asked for.
static bool joined_to_itself(int fd) {
    dtf_address own, peer;
    return name_end(fd, true, &own) && name_end(fd, false, &peer) && own.port == peer.port &&
           strcmp(own.host, peer.host) == 0;
}

static int connect_to(const endpoint *at, double deadline) {
    int fd = new_socket(at), error = 0;
    if (fd < 0 || (connect(fd, (const struct sockaddr *)&at->address, at->length) != 0 && errno != EINPROGRESS))
        return give_up(fd, errno);
    if (!dtf_wait_for_fd(fd, POLLOUT, deadline))
        return give_up(fd, ETIMEDOUT);
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) != 0 || error)
        return give_up(fd, error ? error : errno);
    return joined_to_itself(fd) ? give_up(fd, ECONNREFUSED) : fd;
}

dtf_status dtf_connect(const dtf_address *address, double deadline, int *fd) {
    *fd = -1;
    endpoint_list endpoints;
    DTF_TRY(resolve(address, &endpoints));
    int first_error = 0;
    for (int i = 0; i < endpoints.count; i++) {
        double now = dtf_now(); // an address that swallows packets must leave time for the others
        *fd = connect_to(&endpoints.items[i], now + (deadline - now) / (endpoints.count - i));
        if (*fd >= 0)
            return DTF_OK;
        first_error = first_error ? first_error : errno;
    }
    errno = first_error;
    return dtf_fail_errno(DTF_UNAVAILABLE, "cannot connect to %s", dtf_address_text(address).chars);
}

void dtf_keep_alive(int fd, int seconds) {
    int on = 1, probes = 5, interval = DTF_MAX(seconds / (probes + 1), 1);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &interval, sizeof interval);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof interval);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &probes, sizeof probes);
}

int dtf_milliseconds_until(double deadline) {
    return (int)fmin(fmax(ceil((deadline - dtf_now()) * 1000), 0), 1e9);
}

bool dtf_wait_for_fd(int fd, short events, double deadline) {
    struct pollfd wanted = {.fd = fd, .events = events};
    while (poll(&wanted, 1, dtf_milliseconds_until(deadline)) <= 0)
        if (dtf_now() >= deadline)
            return false;
    return true;
}

void dtf_raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
        limit.rlim_cur = DTF_MAX(limit.rlim_cur, DTF_MIN(limit.rlim_max, (rlim_t)1 << 20));
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}
