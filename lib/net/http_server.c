#include "net/http_server.h"

#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/clock.h"
#include "base/headroom.h"
#include "base/json.h"
#include "base/thread.h"
#include "base/version.h"
#include "net/http_access.h"
#include "net/socket.h"

#define TEXT_OF(token) #token
#define NUMBER_TEXT(macro) TEXT_OF(macro)

enum { MAX_CONNECTIONS = 4096 + DTF_MAX_STRANGERS };

static const char tls_priorities[] = "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2";

static const double parting_seconds = 0.5; // for the replies under way when the server stops

struct dtf_http_server {
    const dtf_credentials *credentials;
    const dtf_route_tables *tables;
    const dtf_keys *keys;
    dtf_strangers *strangers;
    gnutls_certificate_credentials_t certificates;
    struct MHD_Daemon *plain, *encrypted;
    pthread_mutex_t lock;
    pthread_cond_t exchange_ended;
    int open_exchanges;
};

// A request that has been let in, until its reply has left.
typedef struct {
    char *body;
    size_t length, capacity;
    bool too_big;
} exchange;

static int socket_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

// NULL in the clear.
static gnutls_session_t session_of(struct MHD_Connection *connection) {
    const union MHD_ConnectionInfo *info = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    return info ? info->tls_session : NULL;
}

// --- Replies

// Takes `text`.
static enum MHD_Result send_text(struct MHD_Connection *connection, unsigned code, const char *type, char *text,
                                 const char *allowed_methods) {
    struct MHD_Response *response =
        text ? MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE) : NULL;
    if (!response) {
        free(text);
        return MHD_NO;
    }
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, DTF_VERSION_HEADER, NUMBER_TEXT(DTF_WIRE_VERSION));
    if (code == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    if (allowed_methods)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, allowed_methods);
    enum MHD_Result result = MHD_queue_response(connection, code, response);
    MHD_destroy_response(response);
    return result;
}

// Takes `status`.
static char *error_body(dtf_status status) {
    json_auto_t *body = json_pack("{s:o}", "error", dtf_status_to_json(status));
    dtf_status_free(status);
    return json_dumps(body, JSON_COMPACT);
}

static enum MHD_Result send_error(struct MHD_Connection *connection, unsigned code, dtf_status status) {
    return send_text(connection, code, "application/json", error_body(status), NULL);
}

static enum MHD_Result send_status(struct MHD_Connection *connection, dtf_status status) {
    static const unsigned codes[] = {
        [DTF_FAILED] = MHD_HTTP_INTERNAL_SERVER_ERROR,
        [DTF_INVALID] = MHD_HTTP_BAD_REQUEST,
        [DTF_NOT_FOUND] = MHD_HTTP_NOT_FOUND,
        [DTF_DENIED] = MHD_HTTP_FORBIDDEN,
        [DTF_UNAVAILABLE] = MHD_HTTP_SERVICE_UNAVAILABLE,
        [DTF_CANCELLED] = MHD_HTTP_CONFLICT,
        [DTF_NOT_FINITE] = MHD_HTTP_INTERNAL_SERVER_ERROR,
        [DTF_FULL] = MHD_HTTP_INTERNAL_SERVER_ERROR,
    };
    return send_error(connection, codes[status->code], status);
}

static enum MHD_Result send_too_big(struct MHD_Connection *connection) {
    return send_error(connection, MHD_HTTP_CONTENT_TOO_LARGE,
                      dtf_invalid("a request's body may have at most %s, and must fit in free memory",
                                  dtf_bytes_text(DTF_MAX_BODY_BYTES).chars));
}

static enum MHD_Result send_process_key(struct MHD_Connection *connection, const dtf_keys *keys) {
    json_auto_t *reply = dtf_process_key_to_json(keys);
    return send_text(connection, MHD_HTTP_OK, "application/json", json_dumps(reply, JSON_COMPACT), NULL);
}

// --- Routing

// Paths are split before they are unescaped, so that a wildcard can hold a slash.
static size_t keep_escapes(void *unused, struct MHD_Connection *connection, char *text) {
    (void)unused, (void)connection;
    return strlen(text);
}

static char *unescape(dtf_arena *arena, const char *text, size_t length) {
    char *copy = dtf_arena_format(arena, "%.*s", (int)length, text);
    MHD_http_unescape(copy);
    return copy;
}

static bool match(const char *pattern, const char *path, dtf_arena *arena, const char **wildcards) {
    for (int count = 0; *pattern; pattern++) {
        if (*pattern == '*') {
            size_t length = strcspn(path, "/");
            if (length == 0 || count == DTF_MAX_WILDCARDS)
                return false;
            wildcards[count++] = unescape(arena, path, length);
            path += length;
        } else if (*pattern != *path++) {
            return false;
        }
    }
    return !*path;
}

static enum MHD_Result add_query_value(void *query, enum MHD_ValueKind kind, const char *key, const char *value) {
    (void)kind;
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    json_object_set_new(query, unescape(&arena, key, strlen(key)),
                        dtf_json_text(value ? unescape(&arena, value, strlen(value)) : ""));
    return MHD_YES;
}

static enum MHD_Result call_route(struct MHD_Connection *connection, const dtf_route *route, void *context,
                                  dtf_request request, exchange *received) {
    json_auto_t *body = received->length ? NULL : json_object();
    dtf_status unread = body ? DTF_OK : dtf_json_parse(received->body, received->length, DTF_JSON_MAX_MEMORY, &body);
    free(received->body); // the handler may need the room
    *received = (exchange){0};
    if (!unread && !json_is_object(body))
        unread = dtf_invalid("found %s", dtf_json_describe(body).chars);
    if (unread)
        return send_status(connection, dtf_context(unread, "cannot read the request's body as a JSON object"));
    json_auto_t *query = json_object();
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_query_value, query);
    request.connection_fd = socket_of(connection);
    dtf_address peer = dtf_peer_address(request.connection_fd);
    request.body = body;
    request.query = query;
    request.peer_host = peer.host;

    json_auto_t *reply = NULL;
    dtf_status status = route->handler(context, &request, &reply);
    if (status)
        return send_status(connection, status);
    if (route->text_type)
        return send_text(connection, MHD_HTTP_OK, route->text_type,
                         dtf_strdup(json_is_string(reply) ? json_string_value(reply) : ""), NULL);
    return send_text(connection, MHD_HTTP_OK, "application/json",
                     reply ? json_dumps(reply, JSON_COMPACT | JSON_ENCODE_ANY) : dtf_strdup("{}"), NULL);
}

static enum MHD_Result dispatch(const dtf_http_server *server, struct MHD_Connection *connection, const char *method,
                                const char *path, exchange *received) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    DTF_AUTO_FREE dtf_text allowed = {0};
    DTF_EACH (table, server->tables) {
        for (const dtf_route *route = table->routes; route->method; route++) {
            dtf_request request = {0};
            if (!match(route->pattern, path, &arena, request.wildcards))
                continue;
            if (strcmp(route->method, method) == 0)
                return call_route(connection, route, table->context, request, received);
            dtf_text_printf(&allowed, "%s%s", allowed.length ? ", " : "", route->method);
        }
    }
    if (allowed.length == 0)
        return send_status(connection, dtf_fail(DTF_NOT_FOUND, "there is no route %.200s", path));
    return send_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "application/json",
                     error_body(dtf_invalid("%.200s takes %s, not %.20s", path, allowed.chars, method)), allowed.chars);
}

// --- Requests

static const char *header(struct MHD_Connection *connection, const char *name) {
    const char *value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    return value ? value : "";
}

static void count_exchange(dtf_http_server *server, int change) {
    pthread_mutex_lock(&server->lock);
    server->open_exchanges += change;
    pthread_cond_signal(&server->exchange_ended);
    pthread_mutex_unlock(&server->lock);
}

// A reply from here, before the body, also ends the connection: only the token's holders keep one.
static enum MHD_Result on_headers(dtf_http_server *server, struct MHD_Connection *connection, const char *method,
                                  const char *path, void **state) {
    if (strcmp(path, "/healthz") == 0 && (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0))
        return send_text(connection, MHD_HTTP_OK, "text/plain", dtf_strdup("ok\n"), NULL);
    dtf_http_visitor visitor = {socket_of(connection), session_of(connection),
                                header(connection, MHD_HTTP_HEADER_AUTHORIZATION)};
    dtf_status refusal = dtf_http_check_certificate(server->credentials, &visitor);
    if (!refusal && server->credentials->tls && strcmp(path, DTF_PROCESS_KEY_PATH) == 0)
        return send_process_key(connection, server->keys);
    if (!refusal)
        refusal = dtf_http_check_token(server->credentials, server->keys, &visitor);
    if (refusal)
        return send_error(connection, MHD_HTTP_UNAUTHORIZED, refusal);
    dtf_strangers_remove(server->strangers, visitor.fd);
    const char *version = header(connection, DTF_VERSION_HEADER);
    if (*version && strcmp(version, NUMBER_TEXT(DTF_WIRE_VERSION)) != 0)
        return send_status(connection, dtf_invalid("the request is in wire version %.20s, and this task speaks version "
                                                   "%d: use one release of dtf everywhere",
                                                   version, DTF_WIRE_VERSION));
    if (strtoull(header(connection, MHD_HTTP_HEADER_CONTENT_LENGTH), NULL, 10) > DTF_MAX_BODY_BYTES)
        return send_too_big(connection);
    *state = DTF_NEW(exchange);
    count_exchange(server, 1);
    return MHD_YES;
}

// No reply can be sent in mid-body, so the excess is thrown away until the end.
static void add_to_body(exchange *received, const char *bytes, size_t length) {
    received->too_big |= length > DTF_MAX_BODY_BYTES - received->length;
    if (received->too_big)
        return;
    if (received->length + length > received->capacity) {
        size_t capacity = DTF_MIN(2 * (received->length + length), DTF_MAX_BODY_BYTES);
        dtf_status crowded = dtf_check_headroom((double)capacity, "the body");
        char *larger = crowded ? NULL : realloc(received->body, capacity);
        dtf_status_free(crowded);
        received->too_big = !larger;
        if (!larger)
            return;
        received->body = larger;
        received->capacity = capacity;
    }
    memcpy(received->body + received->length, bytes, length);
    received->length += length;
}

static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *http_version, const char *upload, size_t *upload_bytes, void **state) {
    (void)http_version;
    exchange *received = *state;
    if (!received)
        return on_headers(server, connection, method, path, state);
    if (*upload_bytes == 0)
        return received->too_big ? send_too_big(connection) : dispatch(server, connection, method, path, received);
    add_to_body(received, upload, *upload_bytes);
    *upload_bytes = 0;
    return MHD_YES;
}

static void on_completed(void *server, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode reason) {
    (void)connection, (void)reason;
    exchange *received = *state;
    if (!received)
        return;
    free(received->body);
    free(received);
    *state = NULL;
    count_exchange(server, -1);
}

// --- Life

// Called before a connection's first byte is read, and before its socket is closed.
static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode event) {
    (void)state;
    dtf_http_server *server = context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        dtf_strangers_remove(server->strangers, socket_of(connection));
        return;
    }
    gnutls_session_t session = session_of(connection);
    if (!session)
        return;
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, server->certificates);
    gnutls_handshake_set_timeout(session, 0); // its clock would count a pause
    if (server->credentials->tls)
        gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUEST);
}

// No connection has a time-out here. A stranger's is kept elsewhere, and any other lasts as long as its peer.
static struct MHD_Daemon *start_daemon(dtf_http_server *server, bool encrypted) {
    const dtf_identity *placeholder = &server->keys->process; // it wants one, which on_connection replaces
    struct MHD_OptionItem tls_options[] = {
        {encrypted ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, placeholder->key.data},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, placeholder->certificate.data},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)tls_priorities},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL |
                     MHD_USE_NO_LISTEN_SOCKET | MHD_USE_ITC | (encrypted ? MHD_USE_TLS : 0);
    sigset_t mask = dtf_block_signals();
    // clang-format off
    struct MHD_Daemon *daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, server,
                                                 MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
                                                 MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
                                                 MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
                                                 MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
                                                 MHD_OPTION_ARRAY, tls_options,
                                                 MHD_OPTION_END);
    // clang-format on
    dtf_restore_signals(&mask);
    return daemon;
}

static dtf_status start_daemons(dtf_http_server *server) {
    DTF_TRY(dtf_keys_of(server->credentials, &server->keys));
    DTF_TRY(dtf_http_certificates(server->credentials, server->keys, &server->certificates));
    server->plain = start_daemon(server, false);
    server->encrypted = server->plain ? start_daemon(server, true) : NULL;
    return server->encrypted ? DTF_OK : dtf_fail_errno(DTF_FAILED, "cannot start the HTTP server");
}

dtf_status dtf_http_server_start(const dtf_credentials *credentials, const dtf_route_tables *tables,
                                 dtf_strangers *strangers, dtf_http_server **out) {
    json_object_seed(0); // before threads race to do it
    dtf_http_server *server = DTF_NEW(dtf_http_server);
    server->credentials = credentials;
    server->tables = tables;
    server->strangers = strangers;
    pthread_mutex_init(&server->lock, NULL);
    dtf_cond_init(&server->exchange_ended);
    dtf_status status = start_daemons(server);
    if (status)
        dtf_http_server_free(server);
    *out = status ? NULL : server;
    return status;
}

bool dtf_http_server_adopt(dtf_http_server *server, int fd, bool encrypted) {
    struct sockaddr_storage peer;
    socklen_t length = sizeof peer;
    if (getpeername(fd, (struct sockaddr *)&peer, &length) != 0)
        return false;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)); // a TLS handshake is many small writes
    dtf_keep_alive(fd, DTF_SILENT_CALLER_SECONDS);
    // This closes it on failure.
    MHD_add_connection(encrypted ? server->encrypted : server->plain, fd, (struct sockaddr *)&peer, length);
    return true;
}

void dtf_http_server_free(dtf_http_server *server) {
    if (!server)
        return;
    double deadline = dtf_now() + parting_seconds;
    pthread_mutex_lock(&server->lock);
    while (server->open_exchanges > 0 && dtf_cond_wait_until(&server->exchange_ended, &server->lock, deadline))
        continue;
    pthread_mutex_unlock(&server->lock);
    if (server->plain)
        MHD_stop_daemon(server->plain);
    if (server->encrypted)
        MHD_stop_daemon(server->encrypted);
    if (server->certificates)
        gnutls_certificate_free_credentials(server->certificates);
    pthread_cond_destroy(&server->exchange_ended);
    pthread_mutex_destroy(&server->lock);
    free(server);
}
