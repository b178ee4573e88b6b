// The HTTP side of a server: connections in, calls to route handlers out. Only for lib/net.
#pragma once

#include "base/memory.h"
#include "net/route.h"
#include "net/strangers.h"
#include "net/token.h"

typedef struct {
    const dtf_route *routes;
    void *context;
} dtf_route_table;

typedef DTF_VEC(dtf_route_table) dtf_route_tables;

typedef struct dtf_http_server dtf_http_server;

// The arguments are borrowed. A connection is removed from `strangers` when it proves itself, or ends.
DTF_MUST_USE dtf_status dtf_http_server_start(const dtf_credentials *credentials, const dtf_route_tables *tables,
                                              dtf_strangers *strangers, dtf_http_server **server);

// Takes a connection from which nothing has been read, unless it returns false.
bool dtf_http_server_adopt(dtf_http_server *server, int fd, bool encrypted);

void dtf_http_server_free(dtf_http_server *server);
