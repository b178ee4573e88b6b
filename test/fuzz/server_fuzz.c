// Bytes that arrive at a task's port on loopback. They must hold the token to reach a handler, and the server must let
// go of the connection once they have ended.
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/server.h"

static const dtf_credentials credentials = {.token = "a-token-that-is-long-enough"};
static atomic_bool handled;

static dtf_status echo(void *context, const dtf_request *request, json_t **reply) {
    (void)context;
    handled = true;
    *reply = json_pack("[s?, O, O]", request->wildcards[0], request->query, request->body);
    return DTF_OK;
}

static dtf_address start_server(void) {
    static const dtf_route routes[] = {{"POST", "/v1/runs/*/echo", echo, NULL}, {"GET", "/v1/runs", echo, NULL}, {0}};
    dtf_server *server = dtf_server_new(&credentials);
    dtf_server_add_routes(server, routes, NULL);
    dtf_address address;
    int fd;
    if (dtf_listen("127.0.0.1:0", &fd) || dtf_bound_address(fd, &address) || dtf_server_start(server, fd))
        abort();
    return address;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static dtf_address address;
    if (!address.port)
        address = start_server();
    double deadline = dtf_now() + DTF_STRANGER_SECONDS - 1;
    int fd;
    if (dtf_connect(&address, deadline, &fd))
        abort();
    handled = false;
    (void)send(fd, data, size, MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR);
    char reply[4096];
    do {
        if (!dtf_wait_for_fd(fd, POLLIN, deadline))
            abort();
    } while (recv(fd, reply, sizeof reply, 0) > 0);
    close(fd);
    if (handled && !memmem(data, size, credentials.token, strlen(credentials.token)))
        abort();
    return 0;
}
