#include "net/http_client.h"

#include <ctype.h>
#include <curl/curl.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/thread.h"
#include "base/version.h"
#include "net/route.h"
#include "net/socket.h"
#include "net/tls.h"

enum { KEPT_CONNECTIONS = 4096, MAX_REPLY_BYTES = 1000 * 1000 * 1000, HTTP_OK = 200 };

typedef struct {
    int64_t tag;
    CURL *handle;
    dtf_status failure; // to start
    dtf_address_phrase address;
    double timeout;
    json_t *body, *text; // the text is a string, which calls with the same body share
    dtf_text reply;
    char error[CURL_ERROR_SIZE];
} open_call;

struct dtf_http_set {
    const dtf_credentials *credentials;
    CURLM *multi;
    struct curl_slist *headers;
    DTF_VEC(open_call *) calls;
    atomic_bool woken;
};

char *dtf_http_escape(const char *text) {
    dtf_text escaped = {0};
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        dtf_text_printf(&escaped, isalnum(*c) || strchr("-_.~", *c) ? "%c" : "%%%02X", *c);
    return escaped.chars ? escaped.chars : dtf_strdup("");
}

// --- Starting a call

static size_t collect_reply(char *bytes, size_t size, size_t count, void *context) {
    dtf_text *reply = context;
    if (reply->length + size * count > MAX_REPLY_BYTES)
        return 0;
    dtf_text_append(reply, bytes, size * count);
    return size * count;
}

static curl_socket_t open_socket(void *unused, curlsocktype purpose, struct curl_sockaddr *address) {
    (void)unused, (void)purpose;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static void configure_tls(CURL *handle, const dtf_tls *tls) {
    curl_easy_setopt(handle, CURLOPT_CAINFO, tls->authority.path);
    curl_easy_setopt(handle, CURLOPT_CAPATH, NULL); // ca.crt is the only authority
    curl_easy_setopt(handle, CURLOPT_SSLCERT, tls->certificate.path);
    curl_easy_setopt(handle, CURLOPT_SSLKEY, tls->key.path);
    curl_easy_setopt(handle, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(handle, CURLOPT_SSL_SESSIONID_CACHE, 0L);
}

// A large request for many tasks is then held only once.
static json_t *text_of(const dtf_http_set *set, const json_t *body) {
    if (!body)
        return json_string("");
    DTF_EACH (other, &set->calls)
        if ((*other)->body == body)
            return json_incref((*other)->text);
    DTF_AUTO_FREE char *text = json_dumps(body, JSON_COMPACT);
    return json_string_nocheck(text);
}

static dtf_status start_call(dtf_http_set *set, open_call *call, const dtf_http_request *request) {
    dtf_address address;
    DTF_TRY(dtf_address_parse(request->address, &address));
    call->address = dtf_address_text(&address);
    call->timeout = request->timeout;
    call->body = json_incref((json_t *)request->body);
    call->text = text_of(set, request->body);
    if (!call->text)
        return dtf_fail(DTF_FAILED, "cannot write the request for %s as JSON", request->path);
    size_t length = json_string_length(call->text);
    if (length > DTF_MAX_BODY_BYTES)
        return dtf_invalid("the request for %s has %s, and may have at most %s", request->path,
                           dtf_bytes_text((int64_t)length).chars, dtf_bytes_text(DTF_MAX_BODY_BYTES).chars);
    CURL *handle = call->handle = curl_easy_init();
    if (!handle || !set->multi || !set->headers)
        return dtf_fail(DTF_FAILED, "cannot start libcurl");

    const dtf_tls *tls = set->credentials->tls;
    DTF_AUTO_FREE char *url = dtf_format("%s://%s%s", tls ? "https" : "http", call->address.chars, request->path);
    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    if (length > 0 || strcmp(request->method, "GET") != 0) {
        curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)length);
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, json_string_value(call->text));
    }
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, set->headers);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)fmin(fmax(ceil(request->timeout * 1000), 1), 2e9));
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_DNS_CACHE_TIMEOUT, 0L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L); // a call that ends does not wait for a slow resolver
#endif
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, collect_reply);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, &call->reply);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, call->error);
    if (tls)
        configure_tls(handle, tls);
    CURLMcode result = curl_multi_add_handle(set->multi, handle);
    return result == CURLM_OK ? DTF_OK : dtf_fail(DTF_FAILED, "libcurl: %s", curl_multi_strerror(result));
}

void dtf_http_start(dtf_http_set *set, int64_t tag, const dtf_http_request *request) {
    open_call *call = DTF_NEW(open_call);
    call->tag = tag;
    call->failure = start_call(set, call, request);
    DTF_PUSH(&set->calls, call);
}

// --- Its outcome

static dtf_status transfer_error(const open_call *call, CURLcode result) {
    const char *address = call->address.chars, *reason = call->error[0] ? call->error : curl_easy_strerror(result);
    long system_error = 0;
    curl_easy_getinfo(call->handle, CURLINFO_OS_ERRNO, &system_error);
    char buffer[128];
    switch (result) {
    case CURLE_OPERATION_TIMEDOUT:
        return dtf_fail(DTF_UNAVAILABLE, "%s did not answer within %s", address,
                        dtf_duration_text(call->timeout).chars);
    case CURLE_COULDNT_CONNECT:
        return dtf_fail(DTF_UNAVAILABLE, "cannot connect to %s: %s", address,
                        system_error ? strerror_r((int)system_error, buffer, sizeof buffer) : reason);
    case CURLE_COULDNT_RESOLVE_HOST:
        return dtf_fail(DTF_UNAVAILABLE, "cannot connect to %s: its name does not resolve", address);
    case CURLE_PEER_FAILED_VERIFICATION:
        return dtf_fail(DTF_DENIED, "%s: expected a certificate signed by ca.crt for that host: %s", address, reason);
    case CURLE_SSL_CONNECT_ERROR:
        return dtf_fail(DTF_UNAVAILABLE, "no TLS handshake with %s; does it run with --tls? (%s)", address, reason);
    case CURLE_URL_MALFORMAT:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CACERT_BADFILE:
        return dtf_invalid("cannot call %s: %s", address, reason);
    default:
        return dtf_fail(DTF_UNAVAILABLE, "the connection to %s broke: %s", address, reason);
    }
}

static const char *reply_header(const open_call *call, const char *name) {
    struct curl_header *found;
    return curl_easy_header(call->handle, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
}

static dtf_status read_reply(const open_call *call, json_t **reply) {
    const char *address = call->address.chars, *text = dtf_text_get(&call->reply);
    long code = 0;
    curl_easy_getinfo(call->handle, CURLINFO_RESPONSE_CODE, &code);
    const char *version = reply_header(call, DTF_VERSION_HEADER);
    if (!*version)
        return dtf_invalid("%s is not a dtf task: it answered with HTTP %ld and no wire version", address, code);
    if (strtol(version, NULL, 10) != DTF_WIRE_VERSION)
        return dtf_invalid(
            "%s speaks wire version %.20s, and this program version %d: use one release of dtf everywhere", address,
            version, DTF_WIRE_VERSION);
    if (code == HTTP_OK && strcmp(reply_header(call, "Content-Type"), "application/json") != 0) {
        *reply = dtf_json_text(text);
        return DTF_OK;
    }
    json_error_t error;
    json_auto_t *body = json_loadb(text, call->reply.length, JSON_DECODE_ANY, &error);
    if (!body)
        return dtf_fail(DTF_FAILED, "%s answered with HTTP %ld and a body that is not JSON: %s", address, code,
                        error.text);
    if (code != HTTP_OK)
        return dtf_status_from_json(json_object_get(body, "error"));
    *reply = json_incref(body);
    return DTF_OK;
}

static void drop_call(dtf_http_set *set, size_t index) {
    open_call *call = set->calls.items[index];
    set->calls.items[index] = set->calls.items[--set->calls.count];
    if (call->handle) {
        curl_multi_remove_handle(set->multi, call->handle);
        curl_easy_cleanup(call->handle);
    }
    dtf_status_free(call->failure);
    json_decref(call->body);
    json_decref(call->text);
    free(call->reply.chars);
    free(call);
}

static bool take_completion(dtf_http_set *set, dtf_http_completion *completion) {
    int left;
    const CURLMsg *done = curl_multi_info_read(set->multi, &left);
    for (size_t i = 0; i < set->calls.count; i++) {
        const open_call *call = set->calls.items[i];
        if (done ? call->handle != done->easy_handle : !call->failure)
            continue;
        *completion = (dtf_http_completion){.tag = call->tag, .reached = done && done->data.result == CURLE_OK};
        if (completion->reached)
            completion->status = read_reply(call, &completion->reply);
        else
            completion->status = done ? transfer_error(call, done->data.result) : dtf_status_copy(call->failure);
        drop_call(set, i);
        return true;
    }
    return false;
}

bool dtf_http_next(dtf_http_set *set, double deadline, dtf_http_completion *completion) {
    while (!atomic_exchange(&set->woken, false)) {
        if (take_completion(set, completion))
            return true;
        int running;
        sigset_t mask = dtf_block_signals(); // it may start a resolver's thread
        curl_multi_perform(set->multi, &running);
        dtf_restore_signals(&mask);
        if (take_completion(set, completion))
            return true;
        if (dtf_now() >= deadline)
            break;
        curl_multi_poll(set->multi, NULL, 0, dtf_milliseconds_until(deadline), NULL);
    }
    return false;
}

// --- Sets

static void start_libraries(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
    json_object_seed(0);
}

dtf_http_set *dtf_http_set_new(const dtf_credentials *credentials) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libraries);
    dtf_http_set *set = DTF_NEW(dtf_http_set);
    set->credentials = credentials;
    set->multi = curl_multi_init();
    curl_multi_setopt(set->multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
    DTF_AUTO_FREE char *authorization = dtf_format("Authorization: Bearer %s", credentials->token);
    DTF_AUTO_FREE char *version = dtf_format("%s: %d", DTF_VERSION_HEADER, DTF_WIRE_VERSION);
    const char *headers[] = {authorization, version, "Content-Type: application/json"};
    for (size_t i = 0; i < DTF_COUNT(headers); i++)
        set->headers = curl_slist_append(set->headers, headers[i]);
    return set;
}

void dtf_http_set_free(dtf_http_set *set) {
    if (!set)
        return;
    dtf_http_cancel_all(set);
    curl_multi_cleanup(set->multi);
    curl_slist_free_all(set->headers);
    free(set->calls.items);
    free(set);
}

size_t dtf_http_open_count(const dtf_http_set *set) {
    return set->calls.count;
}

void dtf_http_cancel(dtf_http_set *set, int64_t tag) {
    for (size_t i = set->calls.count; i-- > 0;)
        if (set->calls.items[i]->tag == tag)
            drop_call(set, i);
}

void dtf_http_cancel_all(dtf_http_set *set) {
    while (set->calls.count > 0)
        drop_call(set, set->calls.count - 1);
}

void dtf_http_wake(dtf_http_set *set) {
    atomic_store(&set->woken, true);
    curl_multi_wakeup(set->multi);
}

// --- Blocking calls, each on a set that it borrows

struct dtf_http_client {
    const dtf_credentials *credentials;
    pthread_mutex_t lock;
    DTF_VEC(dtf_http_set *) idle;
};

dtf_http_client *dtf_http_client_new(const dtf_credentials *credentials) {
    dtf_http_client *client = DTF_NEW(dtf_http_client);
    client->credentials = credentials;
    pthread_mutex_init(&client->lock, NULL);
    return client;
}

void dtf_http_client_free(dtf_http_client *client) {
    if (!client)
        return;
    DTF_EACH (set, &client->idle)
        dtf_http_set_free(*set);
    pthread_mutex_destroy(&client->lock);
    free(client->idle.items);
    free(client);
}

dtf_status dtf_http_call(dtf_http_client *client, const dtf_http_request *request, json_t **reply, bool *reached) {
    pthread_mutex_lock(&client->lock);
    dtf_http_set *set = client->idle.count ? client->idle.items[--client->idle.count] : NULL;
    pthread_mutex_unlock(&client->lock);
    if (!set)
        set = dtf_http_set_new(client->credentials);

    dtf_http_completion completion = {0};
    dtf_http_start(set, 0, request);
    dtf_http_next(set, INFINITY, &completion); // the call's own time-out ends it

    pthread_mutex_lock(&client->lock);
    DTF_PUSH(&client->idle, set);
    pthread_mutex_unlock(&client->lock);
    if (reached)
        *reached = completion.reached;
    if (reply)
        *reply = completion.reply;
    else
        json_decref(completion.reply);
    return completion.status;
}
