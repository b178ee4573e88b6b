// The HTTP side of a server: connections in, calls to route handlers out. Only for lib/net.
#pragma once

#include "base/memory.h"
#include "net/route.h"
#include "net/token.h"

typedef struct {
    const dtf_route *routes;
    void *context;
} dtf_route_table;

typedef DTF_VEC(dtf_route_table) dtf_route_tables;

typedef struct dtf_http_server dtf_http_server;

// Both arguments are borrowed.
DTF_MUST_USE dtf_status dtf_http_server_start(const dtf_credentials *credentials, const dtf_route_tables *tables,
                                              dtf_http_server **server);

// Takes a connection from which nothing has been read.
void dtf_http_server_adopt(dtf_http_server *server, int fd);

// The same for one that speaks plain HTTP to a server with TLS: it is told so, and closed.
void dtf_http_refuse_plain(int fd);

void dtf_http_server_free(dtf_http_server *server);
