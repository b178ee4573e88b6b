#include "net/http_client.h"

#include <ctype.h>
#include <curl/curl.h>
#include <limits.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/thread.h"
#include "base/version.h"
#include "net/http_access.h"
#include "net/http_reply.h"
#include "net/route.h"
#include "net/socket.h"
#include "net/strangers.h"
#include "net/tls.h"

enum { KEPT_CONNECTIONS = 4096, MAX_UNPROVEN_REPLY_BYTES = 64 * 1024 };

// A call is one transfer of libcurl's, or a few in turn.
typedef enum {
    ASKING_FOR_KEY, // with --tls, of a task whose key is not known
    REQUESTING,     // the only one that carries the pass or the request
    PROBING,        // in the clear, to learn why there was no TLS handshake
} call_stage;

typedef struct {
    dtf_address address;
    char *method, *path;
    json_t *body, *text; // the text is a string, which calls with the same body share
    double timeout, deadline;

    call_stage stage;
    bool has_asked_for_key, has_probed, has_redialled; // each happens once at most
    dtf_status handshake_error;                        // while probing
    CURL *handle;
    struct curl_slist *redirection;
    dtf_http_reply reply;
    char error[CURL_ERROR_SIZE];

    bool ended;
    dtf_http_completion completion;
} open_call;

typedef struct {
    dtf_address address;
    dtf_phrase pin;
} task_key;

struct dtf_http_set {
    const dtf_credentials *credentials;
    const dtf_keys *keys;
    dtf_status failure; // to start, which each call then reports
    CURLM *multi;
    struct curl_slist *headers;
    DTF_VEC(open_call *) calls;
    DTF_VEC(task_key) task_keys;
    atomic_bool woken;
};

char *dtf_http_escape(const char *text) {
    dtf_text escaped = {0};
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        dtf_text_printf(&escaped, isalnum(*c) || strchr("-_.~", *c) ? "%c" : "%%%02X", *c);
    return escaped.chars ? escaped.chars : dtf_strdup("");
}

// --- Starting a transfer

static size_t collect_header(char *bytes, size_t size, size_t count, void *context) {
    open_call *call = context;
    dtf_http_reply_add_header(&call->reply, bytes, size * count);
    return size * count;
}

static size_t collect_body(char *bytes, size_t size, size_t count, void *context) {
    open_call *call = context;
    if (call->stage != REQUESTING && call->reply.body.length + size * count > MAX_UNPROVEN_REPLY_BYTES)
        return 0;
    return dtf_http_reply_add_body(&call->reply, bytes, size * count) ? size * count : 0;
}

static curl_socket_t open_socket(void *unused, curlsocktype purpose, struct curl_sockaddr *address) {
    (void)unused, (void)purpose;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static void set_url(CURL *handle, const char *scheme, const dtf_address *address, const char *path) {
    DTF_AUTO_FREE char *url = dtf_format("%s://%s%s", scheme, dtf_address_text(address).chars, path);
    curl_easy_setopt(handle, CURLOPT_URL, url);
}

static void configure_any(open_call *call) {
    CURL *handle = call->handle;
    curl_easy_setopt(handle, CURLOPT_PRIVATE, call);
    curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_DNS_CACHE_TIMEOUT, 0L);
    // libcurl's clock runs on while the process is paused, so its own limits are put out of reach.
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)INT_MAX);
    curl_easy_setopt(handle, CURLOPT_MAXAGE_CONN, (long)INT_MAX);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L); // a call that ends does not wait for a slow resolver
#endif
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, collect_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, collect_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, call->error);
    curl_easy_setopt(handle, CURLOPT_CAINFO, NULL); // the system's authorities have no say
    curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(handle, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(handle, CURLOPT_SSL_SESSIONID_CACHE, 0L);
}

static void show_certificate(CURL *handle, const dtf_tls *tls) {
    curl_easy_setopt(handle, CURLOPT_SSLCERT, tls->certificate.path);
    curl_easy_setopt(handle, CURLOPT_SSLKEY, tls->key.path);
}

// The URL names the certificate that is wanted, and the connection goes to the task.
static dtf_status configure_request(const dtf_http_set *set, open_call *call, const dtf_phrase *pin) {
    CURL *handle = call->handle;
    const dtf_tls *tls = set->credentials->tls;
    dtf_address named = {.port = call->address.port};
    (void)snprintf(named.host, sizeof named.host, "%s", (tls ? set->keys->process : set->keys->cluster).name.chars);
    set_url(handle, "https", &named, call->path);
    DTF_AUTO_FREE char *redirection = dtf_format("::%s", dtf_address_text(&call->address).chars);
    call->redirection = curl_slist_append(NULL, redirection);
    if (!call->redirection || curl_easy_setopt(handle, CURLOPT_CONNECT_TO, call->redirection) != CURLE_OK ||
        curl_easy_setopt(handle, CURLOPT_PINNEDPUBLICKEY, pin->chars) != CURLE_OK)
        return dtf_fail(DTF_FAILED, "this libcurl cannot pin a public key: use one built with OpenSSL or GnuTLS");
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, 0L); // the pin is checked all the same
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, 0L);
    if (tls)
        show_certificate(handle, tls);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, set->headers);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, call->method);
    size_t length = json_string_length(call->text);
    if (length > 0 || strcmp(call->method, "GET") != 0) {
        curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)length);
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, json_string_value(call->text));
    }
    return DTF_OK;
}

static task_key *find_task_key(const dtf_http_set *set, const dtf_address *address) {
    DTF_EACH (key, &set->task_keys)
        if (key->address.port == address->port && strcmp(key->address.host, address->host) == 0)
            return key;
    return NULL;
}

static void end_transfer(dtf_http_set *set, open_call *call) {
    if (call->handle) {
        curl_multi_remove_handle(set->multi, call->handle);
        curl_easy_cleanup(call->handle);
    }
    curl_slist_free_all(call->redirection);
    free(call->reply.body.chars);
    call->handle = NULL;
    call->redirection = NULL;
    call->reply = (dtf_http_reply){0};
    call->error[0] = '\0';
}

static dtf_status start_transfer(dtf_http_set *set, open_call *call, call_stage stage) {
    end_transfer(set, call);
    const dtf_tls *tls = set->credentials->tls;
    const task_key *key = find_task_key(set, &call->address);
    call->stage = tls && !key && stage == REQUESTING ? ASKING_FOR_KEY : stage;
    call->handle = curl_easy_init();
    if (!call->handle)
        return dtf_fail(DTF_FAILED, "cannot start libcurl");
    configure_any(call);
    if (call->stage == PROBING) {
        call->has_probed = true;
        set_url(call->handle, "http", &call->address, "/healthz");
    } else if (tls && call->stage == ASKING_FOR_KEY) {
        call->has_asked_for_key = true;
        set_url(call->handle, "https", &call->address, DTF_PROCESS_KEY_PATH);
        curl_easy_setopt(call->handle, CURLOPT_CAINFO, tls->authority.path);
        show_certificate(call->handle, tls);
    } else {
        DTF_TRY(configure_request(set, call, key ? &key->pin : &set->keys->cluster.pin));
    }
    CURLMcode result = curl_multi_add_handle(set->multi, call->handle);
    return result == CURLM_OK ? DTF_OK : dtf_fail(DTF_FAILED, "libcurl: %s", curl_multi_strerror(result));
}

// --- Starting a call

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
    DTF_TRY(dtf_status_copy(set->failure));
    DTF_TRY(dtf_address_parse(request->address, &call->address));
    call->method = dtf_strdup(request->method);
    call->path = dtf_strdup(request->path);
    call->timeout = request->timeout;
    call->deadline = dtf_now() + request->timeout;
    call->body = json_incref((json_t *)request->body);
    call->text = text_of(set, request->body);
    if (!call->text)
        return dtf_fail(DTF_FAILED, "cannot write the request for %s as JSON", request->path);
    size_t length = json_string_length(call->text);
    if (length > DTF_MAX_BODY_BYTES)
        return dtf_invalid("the request for %s has %s, and may have at most %s", request->path,
                           dtf_bytes_text((int64_t)length).chars, dtf_bytes_text(DTF_MAX_BODY_BYTES).chars);
    return start_transfer(set, call, REQUESTING);
}

// Takes the status, which may be DTF_OK.
static void end_call(dtf_http_set *set, open_call *call, dtf_status status) {
    end_transfer(set, call);
    call->completion.status = status;
    call->ended = true;
}

void dtf_http_start(dtf_http_set *set, int64_t tag, const dtf_http_request *request) {
    open_call *call = DTF_NEW(open_call);
    call->completion.tag = tag;
    dtf_status failure = start_call(set, call, request);
    if (failure)
        end_call(set, call, failure);
    DTF_PUSH(&set->calls, call);
}

// --- Its outcome

static dtf_status transfer_error(const open_call *call, const char *address, CURLcode result) {
    const char *reason = call->error[0] ? call->error : curl_easy_strerror(result);
    long system_error = 0;
    curl_easy_getinfo(call->handle, CURLINFO_OS_ERRNO, &system_error);
    char buffer[128];
    switch (result) {
    case CURLE_OPERATION_TIMEDOUT: // the kernel's
    case CURLE_COULDNT_CONNECT:
        return dtf_fail(DTF_UNAVAILABLE, "cannot connect to %s: %s", address,
                        system_error ? strerror_r((int)system_error, buffer, sizeof buffer) : reason);
    case CURLE_COULDNT_RESOLVE_HOST:
        return dtf_fail(DTF_UNAVAILABLE, "cannot connect to %s: its name does not resolve", address);
    case CURLE_PEER_FAILED_VERIFICATION:
        return dtf_fail(DTF_DENIED,
                        "%s: expected a certificate signed by ca.crt for that host; does it run with --tls? (%s)",
                        address, reason);
    case CURLE_SSL_CONNECT_ERROR:
        return dtf_fail(DTF_UNAVAILABLE, "no TLS handshake with %s: %s", address, reason);
    case CURLE_URL_MALFORMAT:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CACERT_BADFILE:
        return dtf_invalid("cannot call %s: %s", address, reason);
    default:
        return dtf_fail(DTF_UNAVAILABLE, "the connection to %s broke: %s", address, reason);
    }
}

static dtf_status learn_task_key(dtf_http_set *set, open_call *call, const char *address, long code) {
    json_auto_t *reply = NULL;
    task_key learnt = {.address = call->address}, *known = find_task_key(set, &call->address);
    DTF_TRY(dtf_http_reply_read(&call->reply, address, code, &reply));
    DTF_TRY(dtf_process_key_from_json(set->keys, reply, address, &learnt.pin));
    if (known)
        *known = learnt;
    else
        DTF_PUSH(&set->task_keys, learnt);
    return DTF_OK;
}

// A task of this release gets a second try: it drops a handshake that this process has left waiting.
static dtf_status conclude_probe(dtf_http_set *set, open_call *call, const char *address, long code) {
    if (code == 0)
        return dtf_status_copy(call->handshake_error);
    DTF_TRY(dtf_http_reply_check_version(&call->reply, address, code));
    return start_transfer(set, call, REQUESTING);
}

// Nothing has been sent to a peer with the wrong key.
static dtf_status conclude_wrong_key(dtf_http_set *set, open_call *call, const char *address) {
    if (set->credentials->tls && !call->has_asked_for_key) // it may have been started again
        return start_transfer(set, call, ASKING_FOR_KEY);
    if (set->credentials->tls)
        return dtf_fail(DTF_UNAVAILABLE, "%s does not have the key that it has just named", address);
    call->completion.reached = true;
    dtf_status refusal = dtf_token_refused(address);
    dtf_status status = dtf_fail(refusal->code, "%s; and all must run with --tls, or none", refusal->message);
    dtf_status_free(refusal);
    return status;
}

// After a pause a handshake can seem to succeed, though the task has long dropped it and will read no request.
static bool handshake_was_too_late(const open_call *call) {
    curl_off_t microseconds = 0;
    curl_easy_getinfo(call->handle, CURLINFO_APPCONNECT_TIME_T, &microseconds);
    return (double)microseconds * 1e-6 >= DTF_STRANGER_SECONDS;
}

// DTF_OK if the call has its reply, or has gone on to another transfer.
static dtf_status conclude_transfer(dtf_http_set *set, open_call *call, CURLcode result) {
    dtf_address_phrase address = dtf_address_text(&call->address);
    long code = 0;
    curl_easy_getinfo(call->handle, CURLINFO_RESPONSE_CODE, &code);
    if (call->stage == PROBING)
        return conclude_probe(set, call, address.chars, code);
    if (result == CURLE_SSL_PINNEDPUBKEYNOTMATCH)
        return conclude_wrong_key(set, call, address.chars);
    if (result == CURLE_SSL_CONNECT_ERROR && !call->has_probed) {
        call->handshake_error = transfer_error(call, address.chars, result);
        return start_transfer(set, call, PROBING);
    }
    if (result != CURLE_OK && code == 0 && !call->has_redialled && handshake_was_too_late(call)) {
        call->has_redialled = true;
        return start_transfer(set, call, call->stage);
    }
    if (result != CURLE_OK)
        return transfer_error(call, address.chars, result);
    call->completion.reached = true;
    if (call->stage == REQUESTING)
        return dtf_http_reply_read(&call->reply, address.chars, code, &call->completion.reply);
    DTF_TRY(learn_task_key(set, call, address.chars, code));
    call->completion.reached = false;
    return start_transfer(set, call, REQUESTING);
}

// Lets libcurl work, and ends the calls that are done or overdue. Returns when the next is due.
static double advance(dtf_http_set *set) {
    int count;
    double now = dtf_now(), due = INFINITY; // read first, so that a reply which came in time is seen
    sigset_t mask = dtf_block_signals();    // it may start a resolver's thread
    curl_multi_perform(set->multi, &count);
    dtf_restore_signals(&mask);
    for (const CURLMsg *done; (done = curl_multi_info_read(set->multi, &count));) {
        open_call *call;
        curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, (char **)&call);
        dtf_status status = conclude_transfer(set, call, done->data.result);
        if (status || call->completion.reply)
            end_call(set, call, status);
    }
    DTF_EACH (each, &set->calls) {
        open_call *call = *each;
        if (!call->ended && now >= call->deadline)
            end_call(set, call,
                     dtf_fail(DTF_UNAVAILABLE, "%s did not answer within %s", dtf_address_text(&call->address).chars,
                              dtf_duration_text(call->timeout).chars));
        due = fmin(due, call->deadline);
    }
    return due;
}

static void drop_call(dtf_http_set *set, size_t index) {
    open_call *call = set->calls.items[index];
    set->calls.items[index] = set->calls.items[--set->calls.count];
    end_transfer(set, call);
    dtf_status_free(call->handshake_error);
    dtf_status_free(call->completion.status);
    json_decref(call->completion.reply);
    json_decref(call->body);
    json_decref(call->text);
    free(call->method);
    free(call->path);
    free(call);
}

static bool take_completion(dtf_http_set *set, dtf_http_completion *completion) {
    for (size_t i = 0; i < set->calls.count; i++) {
        open_call *call = set->calls.items[i];
        if (!call->ended)
            continue;
        *completion = call->completion;
        call->completion = (dtf_http_completion){0};
        drop_call(set, i);
        return true;
    }
    return false;
}

bool dtf_http_next(dtf_http_set *set, double deadline, dtf_http_completion *completion) {
    while (!atomic_exchange(&set->woken, false)) {
        if (take_completion(set, completion))
            return true;
        double due = advance(set);
        if (take_completion(set, completion))
            return true;
        if (dtf_now() >= deadline)
            break;
        curl_multi_poll(set->multi, NULL, 0, dtf_milliseconds_until(fmin(deadline, due)), NULL);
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
    set->failure = dtf_keys_of(credentials, &set->keys);
    DTF_AUTO_FREE char *authorization = dtf_format("Authorization: %s", dtf_http_pass(set->keys).chars);
    DTF_AUTO_FREE char *version = dtf_format("%s: %d", DTF_VERSION_HEADER, DTF_WIRE_VERSION);
    const char *headers[] = {authorization, version, "Content-Type: application/json"};
    for (size_t i = 0; i < DTF_COUNT(headers); i++)
        set->headers = curl_slist_append(set->headers, headers[i]);
    if (!set->failure && (!set->multi || !set->headers))
        set->failure = dtf_fail(DTF_FAILED, "cannot start libcurl");
    return set;
}

void dtf_http_set_free(dtf_http_set *set) {
    if (!set)
        return;
    dtf_http_cancel_all(set);
    curl_multi_cleanup(set->multi);
    curl_slist_free_all(set->headers);
    dtf_status_free(set->failure);
    free(set->task_keys.items);
    free(set->calls.items);
    free(set);
}

size_t dtf_http_open_count(const dtf_http_set *set) {
    return set->calls.count;
}

void dtf_http_cancel(dtf_http_set *set, int64_t tag) {
    for (size_t i = set->calls.count; i-- > 0;)
        if (set->calls.items[i]->completion.tag == tag)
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
