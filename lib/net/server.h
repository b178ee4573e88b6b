// A task's one port, which serves both HTTP and tensor streams. Everything but GET /healthz needs the token.
#pragma once

#include "net/route.h"
#include "net/socket.h"
#include "net/strangers.h"
#include "net/stream.h"

typedef struct dtf_server dtf_server;

dtf_server *dtf_server_new(const dtf_credentials *credentials);

// Both before dtf_server_start. The table is borrowed, and the first route that matches wins.
void dtf_server_add_routes(dtf_server *server, const dtf_route *routes, void *context);
void dtf_server_on_stream(dtf_server *server, dtf_net_stream_handler *handler, void *context);

// Serves a listening socket, from dtf_listen or inherited. The server takes it, even on failure.
DTF_MUST_USE dtf_status dtf_server_start(dtf_server *server, int listen_fd);

// Closes the port, gives the replies under way a moment to leave, and waits for every handler to return: wake those
// that block first. Streams that were accepted stay open. NULL is allowed.
void dtf_server_free(dtf_server *server);
