#include "support/certificates.h"

#include "net/http_client.h"

#define CREDENTIALS(name, ...) \
    DTF_CLEANUP(dtf_credentials_free) dtf_credentials name = make_tls_credentials(__VA_ARGS__)

static dtf_status answer(void *context, const dtf_request *request, json_t **reply) {
    (void)context, (void)request, (void)reply;
    return DTF_OK;
}

static dtf_status accept_and_close(void *context, json_t *hello, dtf_net_stream_offer *offer) {
    (void)context, (void)hello;
    dtf_net_stream_close(dtf_net_stream_accept(offer));
    return DTF_OK;
}

typedef struct {
    dtf_status http, stream;
} outcome;

static outcome try_both_planes(const dtf_credentials *caller, const dtf_credentials *callee) {
    static const dtf_route routes[] = {{"GET", "/v1/any", answer, NULL}, {0}};
    dtf_server *server = dtf_server_new(callee);
    dtf_server_add_routes(server, routes, NULL);
    dtf_server_on_stream(server, accept_and_close, NULL);
    dtf_address_phrase address = serve_on_loopback(server);
    dtf_http_client *client = dtf_http_client_new(caller);
    dtf_net_stream *stream;
    outcome result = {
        dtf_http_call(client, &(dtf_http_request){address.chars, "GET", "/v1/any", NULL, PATIENCE}, NULL, NULL),
        dtf_net_stream_dial(address.chars, caller, NULL, patient_deadline(), &stream),
    };
    dtf_net_stream_close(stream);
    dtf_http_client_free(client);
    dtf_server_free(server);
    return result;
}

static void expect_denied(const dtf_credentials *caller, const dtf_credentials *callee, const char *words) {
    outcome result = try_both_planes(caller, callee);
    assert_fails(result.http, DTF_DENIED, words);
    assert_fails(result.stream, DTF_DENIED, words);
}

static void each_end_verifies_the_other(void **state) {
    (void)state;
    AUTHORITY(ours);
    AUTHORITY(theirs);
    CREDENTIALS(good, &ours, &ours, "127.0.0.1", 3600);
    CREDENTIALS(foreign, &ours, &theirs, "127.0.0.1", 3600);
    CREDENTIALS(expired, &ours, &ours, "127.0.0.1", -3600);
    CREDENTIALS(elsewhere, &ours, &ours, "other.example", 3600);
    outcome result = try_both_planes(&elsewhere, &good); // a caller's own host does not matter
    assert_succeeds(result.http);
    assert_succeeds(result.stream);
    expect_denied(&good, &foreign, "signed by ca.crt");
    expect_denied(&good, &expired, "signed by ca.crt");
    expect_denied(&good, &elsewhere, "signed by ca.crt");
    expect_denied(&foreign, &good, "signed by ca.crt");
    expect_denied(&expired, &good, "signed by ca.crt");
    expect_denied(&(dtf_credentials){"wrong", good.tls}, &good, "refused the token");
}

static void tls_on_one_side_only_is_explained(void **state) {
    (void)state;
    AUTHORITY(ours);
    CREDENTIALS(encrypted, &ours, &ours, "127.0.0.1", 3600);
    dtf_credentials plain = {.token = encrypted.token};
    expect_denied(&plain, &encrypted, "with --tls");
    expect_denied(&encrypted, &plain, "--tls");
}

static void a_bad_folder_is_named(void **state) {
    (void)state;
    AUTHORITY(one);
    AUTHORITY(other);
    setenv("DTF_TOKEN", "secret", 1);
    dtf_credential_options options = {.tls_dir = "."};
    dtf_credentials credentials;
    assert_fails(dtf_credentials_load(&options, &credentials), DTF_INVALID, "ca.crt");
    write_tls_files(&one, &(identity){other.key, one.certificate});
    assert_fails(dtf_credentials_load(&options, &credentials), DTF_INVALID, "tls.crt and tls.key");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_end_verifies_the_other),
        SCRATCH_TEST(tls_on_one_side_only_is_explained),
        SCRATCH_TEST(a_bad_folder_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
