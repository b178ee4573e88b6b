#include "support/net.h"

#include <fcntl.h>
#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "net/http_client.h"

static dtf_credentials credentials = {.token = "secret"};
static dtf_server *server;
static dtf_address_phrase address;
static dtf_http_client *client;
static sem_t entered, released;

static dtf_status echo(void *context, const dtf_request *request, json_t **reply) {
    (void)context;
    *reply = json_pack("{s:s?, s:O, s:O, s:s}", "id", request->wildcards[0], "query", request->query, "body",
                       request->body, "peer", request->peer_host);
    return DTF_OK;
}

static dtf_status fail_as_asked(void *context, const dtf_request *request, json_t **reply) {
    (void)context, (void)reply;
    return dtf_fail(dtf_code_from_name(request->wildcards[0]), "as asked");
}

static dtf_status block(void *context, const dtf_request *request, json_t **reply) {
    (void)context, (void)request, (void)reply;
    sem_post(&entered);
    sem_wait(&released);
    return DTF_OK;
}

static dtf_status metrics(void *context, const dtf_request *request, json_t **reply) {
    (void)context, (void)request;
    *reply = json_string("steps 3\n");
    return DTF_OK;
}

static dtf_caller *_Atomic held;

static dtf_status hold(void *context, const dtf_request *request, json_t **reply) {
    (void)context, (void)reply;
    held = dtf_caller_hold(request);
    return DTF_OK;
}

static const dtf_route routes[] = {
    {"GET", "/v1/hold", hold, NULL},
    {"POST", "/v1/runs/*/echo", echo, NULL},
    {"GET", "/v1/fail/*", fail_as_asked, NULL},
    {"GET", "/v1/block", block, NULL},
    {"GET", "/metrics", metrics, "text/plain"},
    {0},
};

static dtf_server *new_server(void) {
    dtf_server *made = dtf_server_new(&credentials);
    dtf_server_add_routes(made, routes, NULL);
    return made;
}

static int set_up(void **state) {
    (void)state;
    sem_init(&entered, 0, 0);
    sem_init(&released, 0, 0);
    server = new_server();
    address = serve_on_loopback(server);
    client = dtf_http_client_new(&credentials);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    dtf_server_free(server);
    dtf_http_client_free(client);
    return 0;
}

static dtf_http_request get_request(const char *at, const char *path) {
    return (dtf_http_request){at, "GET", path, NULL, PATIENCE};
}

static dtf_status get(const char *at, const char *path, bool *reached) {
    dtf_http_request request = get_request(at, path);
    return dtf_http_call(client, &request, NULL, reached);
}

// A port that is this test's and refuses connections.
static int bind_without_listening(void) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    assert_int_equal(bind(fd, (struct sockaddr *)&loopback, sizeof loopback), 0);
    return fd;
}

static void a_call_carries_everything_and_ignores_proxies(void **state) {
    (void)state;
    DTF_CLEANUP(dtf_close_at) int dead = bind_without_listening();
    setenv("all_proxy", address_of(dead).chars, 1);
    unsetenv("no_proxy");
    unsetenv("NO_PROXY");
    DTF_AUTO_FREE char *escaped = dtf_http_escape("a/b c+%&é");
    DTF_AUTO_FREE char *path = dtf_format("/v1/runs/%s/echo?since=4&name=%s", escaped, escaped);
    DTF_AUTO_FREE char *padding = dtf_format("%3000000s", "");
    json_auto_t *body = json_pack("{s:f, s:s}", "real", 0.1 + 0.2, "padding", padding), *reply = NULL;
    assert_succeeds(
        dtf_http_call(client, &(dtf_http_request){address.chars, "POST", path, body, PATIENCE}, &reply, NULL));
    json_auto_t *expected = json_pack("{s:s, s:{s:s, s:s}, s:O, s:s}", "id", "a/b c+%&é", "query", "since", "4", "name",
                                      "a/b c+%&é", "body", body, "peer", "127.0.0.1");
    assert_true(json_equal(reply, expected));

    json_auto_t *text = NULL;
    assert_succeeds(
        dtf_http_call(client, &(dtf_http_request){address.chars, "GET", "/metrics", NULL, PATIENCE}, &text, NULL));
    assert_string_equal(json_string_value(text), "steps 3\n");
}

static void remote_errors_differ_from_unreached_peers(void **state) {
    (void)state;
    bool reached;
    for (dtf_code code = DTF_FAILED; code <= DTF_CANCELLED; code++) {
        DTF_AUTO_FREE char *path = dtf_format("/v1/fail/%s", dtf_code_name(code));
        assert_fails(get(address.chars, path, &reached), code, "as asked");
        assert_true(reached);
    }
    DTF_CLEANUP(dtf_close_at) int dead = bind_without_listening();
    assert_fails(get(address_of(dead).chars, "/metrics", &reached), DTF_UNAVAILABLE, "Connection refused");
    assert_false(reached);
    assert_int_equal(listen(dead, 1), 0);
    dtf_address_phrase silent = address_of(dead);
    assert_fails(dtf_http_call(client, &(dtf_http_request){silent.chars, "GET", "/", NULL, 0.02}, NULL, &reached),
                 DTF_UNAVAILABLE, "did not answer");
    assert_false(reached);
    assert_fails(get("nonsense", "/", &reached), DTF_INVALID, "no port");

    dtf_http_client *stranger = dtf_http_client_new(&(dtf_credentials){.token = "wrong"});
    assert_fails(
        dtf_http_call(stranger, &(dtf_http_request){address.chars, "GET", "/metrics", NULL, PATIENCE}, NULL, NULL),
        DTF_DENIED, "DTF_TOKEN");
    dtf_http_client_free(stranger);
}

#define WITH_TOKEN " HTTP/1.1\r\nHost: h\r\nConnection: close\r\nAuthorization: Bearer secret\r\n"

static void plain_http_gets_the_usual_codes(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"GET /healthz HTTP/1.1\r\nHost: h\r\n\r\n", " 200 ", "ok\n"},
        {"GET /metrics HTTP/1.1\r\nHost: h\r\n\r\n", " 401 ", "WWW-Authenticate: Bearer"},
        {"GET /unknown HTTP/1.0\n\n", " 401 ", "\"denied\""},
        {"GET /metrics" WITH_TOKEN "\r\n", " 200 ", DTF_VERSION_HEADER ": 3"},
        {"GET /unknown" WITH_TOKEN "\r\n", " 404 ", "no route /unknown"},
        {"POST /v1/runs//echo" WITH_TOKEN "\r\n", " 404 ", "no route"},
        {"GET /v1/runs/1/echo" WITH_TOKEN "\r\n", " 405 ", "Allow: POST"},
        {"POST /v1/runs/1/echo" WITH_TOKEN "Content-Length: 2\r\n\r\n{x", " 400 ", "as a JSON object"},
        {"POST /v1/runs/1/echo" WITH_TOKEN "Content-Length: 256000001\r\n\r\n", " 413 ", "256 MB"},
        {"GET /metrics" WITH_TOKEN DTF_VERSION_HEADER ": 99\r\n\r\n", " 400 ",
         "version 99, and this task speaks version 3"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        int fd = connect_raw(address.chars);
        send_raw(fd, cases[i][0], 2);
        send_raw(fd, cases[i][0] + 2, strlen(cases[i][0]) - 2);
        DTF_AUTO_FREE dtf_text reply = read_to_end(fd);
        if (!strstr(dtf_text_get(&reply), cases[i][1]) || !strstr(dtf_text_get(&reply), cases[i][2]))
            fail_msg("%s\ngot: %s", cases[i][0], dtf_text_get(&reply));
    }
}

static void other_servers_and_versions_are_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", "is not a dtf task"},
        {"HTTP/1.1 200 OK\r\n" DTF_VERSION_HEADER ": 7\r\nContent-Length: 0\r\n\r\n",
         "version 7, and this program version 3"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        DTF_CLEANUP(dtf_close_at) int listener = -1;
        assert_succeeds(dtf_listen("127.0.0.1:0", &listener));
        dtf_address_phrase other = address_of(listener);
        dtf_http_set *set = dtf_http_set_new(&credentials);
        dtf_http_start(set, 0, &(dtf_http_request){other.chars, "GET", "/", NULL, PATIENCE});
        dtf_http_completion completion;
        int fds[2]; // one for the TLS handshake, and one to learn why it failed
        for (size_t turn = 0; turn < DTF_COUNT(fds); turn++) {
            while (!dtf_wait_for_fd(listener, POLLIN, 0))
                assert_false(dtf_http_next(set, 0, &completion));
            fds[turn] = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
            send_raw(fds[turn], cases[i][0], strlen(cases[i][0]));
        }
        assert_true(dtf_http_next(set, patient_deadline(), &completion));
        close(fds[0]);
        close(fds[1]);
        assert_fails(completion.status, DTF_INVALID, cases[i][1]);
        dtf_http_set_free(set);
    }
}

static void strangers_are_bounded_and_disturb_nothing(void **state) {
    (void)state;
    int garbage = connect_raw(address.chars);
    send_raw(garbage, "\xff\0junk", 6);
    DTF_AUTO_FREE dtf_text reply = read_to_end(garbage);
    assert_int_equal(reply.length, 0);

    int strangers[DTF_MAX_STRANGERS + 1];
    for (size_t i = 0; i < DTF_COUNT(strangers); i++) {
        strangers[i] = connect_raw(address.chars);
        send_raw(strangers[i], "GET / HTTP/1.1\r\n", i % 2 ? 16 : 0);
    }
    assert_true(dtf_wait_for_fd(strangers[0], POLLIN, dtf_now() + DTF_STRANGER_SECONDS - 1));
    assert_succeeds(get(address.chars, "/metrics", NULL));
    assert_false(dtf_wait_for_fd(strangers[DTF_MAX_STRANGERS], POLLIN, 0));
    for (size_t i = 0; i < DTF_COUNT(strangers); i++)
        close(strangers[i]);
}

enum { BLOCKED_CALLS = 40 };

static void *wake_when_all_are_blocked(void *set) {
    for (int i = 0; i < BLOCKED_CALLS; i++)
        await_signal(&entered);
    dtf_http_wake(set);
    return NULL;
}

// A set that nobody drives is as good as paused.
static void a_call_outlasts_a_pause_in_its_handshake(void **state) {
    (void)state;
    int listener;
    assert_succeeds(dtf_listen("127.0.0.1:0", &listener));
    // The listener is then readable only once the handshake's first message has come.
    assert_int_equal(setsockopt(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){PATIENCE}, sizeof(int)), 0);
    dtf_address_phrase at = address_of(listener);
    dtf_http_set *set = dtf_http_set_new(&credentials);
    dtf_http_request request = get_request(at.chars, "/v1/fail/not_found");
    dtf_http_start(set, 0, &request);
    dtf_http_completion done;
    while (!dtf_wait_for_fd(listener, POLLIN, 0))
        assert_false(dtf_http_next(set, 0, &done));
    dtf_server *late = new_server();
    assert_succeeds(dtf_server_start(late, listener));

    int stranger = connect_raw(at.chars); // younger than the call's connection, so it is cut off after that
    send_raw(stranger, "G", 1);
    free(read_to_end(stranger).chars);
    assert_true(dtf_http_next(set, patient_deadline(), &done));
    assert_fails(done.status, DTF_NOT_FOUND, "as asked");
    dtf_http_set_free(set);
    dtf_server_free(late);
}

static void a_set_holds_many_calls_at_once(void **state) {
    (void)state;
    dtf_http_set *set = dtf_http_set_new(&credentials);
    dtf_http_request request = get_request(address.chars, "/v1/block");
    for (int tag = 0; tag < BLOCKED_CALLS; tag++)
        dtf_http_start(set, tag, &request);
    pthread_t waker;
    pthread_create(&waker, NULL, wake_when_all_are_blocked, set);
    dtf_http_completion completion;
    assert_false(dtf_http_next(set, INFINITY, &completion));
    pthread_join(waker, NULL);

    dtf_http_cancel(set, 0);
    for (int i = 0; i < BLOCKED_CALLS; i++)
        sem_post(&released);
    uint64_t seen = 0;
    while (dtf_http_open_count(set) > 0) {
        assert_true(dtf_http_next(set, patient_deadline(), &completion));
        assert_succeeds(completion.status);
        json_decref(completion.reply);
        seen |= (uint64_t)1 << completion.tag;
    }
    assert_int_equal(seen, ((uint64_t)1 << BLOCKED_CALLS) - 2);
    assert_false(dtf_http_next(set, 0, &completion));
    dtf_http_set_free(set);
}

static void a_port_has_one_owner_and_is_free_at_once(void **state) {
    (void)state;
    int fd;
    assert_fails(dtf_listen(address.chars, &fd), DTF_FAILED, strchr(address.chars, ':') + 1);
    DTF_AUTO_FREE char *by_name = dtf_format("localhost%s", strchr(address.chars, ':'));
    assert_fails(dtf_listen(by_name, &fd), DTF_FAILED, "already in use");

    assert_succeeds(get(address.chars, "/metrics", NULL));
    dtf_server_free(server);
    assert_succeeds(dtf_listen(address.chars, &fd));
    assert_true(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    server = new_server();
    assert_succeeds(dtf_server_start(server, fd));
    assert_succeeds(get(address.chars, "/metrics", NULL)); // though its kept connection is dead
}

static void a_held_caller_is_connected_until_either_end_closes(void **state) {
    (void)state;
    assert_succeeds(get(address.chars, "/v1/hold", NULL));
    assert_true(dtf_caller_is_connected(held));
    dtf_http_client_free(client);
    for (double deadline = patient_deadline(); dtf_caller_is_connected(held); dtf_sleep(0.001))
        assert_true(dtf_now() < deadline);
    dtf_caller_release(held);

    client = dtf_http_client_new(&credentials);
    assert_succeeds(get(address.chars, "/v1/hold", NULL));
    dtf_server_free(server);
    server = NULL;
    assert_false(dtf_caller_is_connected(held));
    dtf_caller_release(held);
    dtf_caller_release(NULL);
}

static void names_and_ipv6_work(void **state) {
    (void)state;
    static const char *const hosts[] = {"localhost", "[::1]"};
    for (size_t i = 0; i < DTF_COUNT(hosts); i++) {
        DTF_AUTO_FREE char *any_port = dtf_format("%s:0", hosts[i]);
        int fd;
        dtf_status status = dtf_listen(any_port, &fd);
        if (i > 0 && status) { // a host without IPv6
            assert_fails(status, DTF_UNAVAILABLE, "not an address of this host");
            continue;
        }
        assert_succeeds(status);
        DTF_AUTO_FREE char *at = dtf_format("grpc://%s%s", hosts[i], strrchr(address_of(fd).chars, ':'));
        dtf_server *other = new_server();
        assert_succeeds(dtf_server_start(other, fd));
        assert_succeeds(get(at, "/metrics", NULL));
        close(connect_raw(at));
        dtf_server_free(other);
    }
}

#define SERVER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        SERVER_TEST(a_call_carries_everything_and_ignores_proxies),
        SERVER_TEST(remote_errors_differ_from_unreached_peers),
        SERVER_TEST(plain_http_gets_the_usual_codes),
        SERVER_TEST(other_servers_and_versions_are_named),
        SERVER_TEST(strangers_are_bounded_and_disturb_nothing),
        cmocka_unit_test(a_call_outlasts_a_pause_in_its_handshake),
        SERVER_TEST(a_set_holds_many_calls_at_once),
        SERVER_TEST(a_port_has_one_owner_and_is_free_at_once),
        SERVER_TEST(a_held_caller_is_connected_until_either_end_closes),
        SERVER_TEST(names_and_ipv6_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
