// How the two ends of an HTTP connection prove that they have the token. Only for lib/net and its tests.
//
// The task does so in the TLS handshake, by a key that the caller has pinned. Only then does the caller send its pass.
// The key is the cluster's, but with --tls it is the task's own, which the caller first asks for over a connection with
// the site's certificates: to pass for a task then takes both the token and a certificate.
#pragma once

#include <jansson.h>

#include "net/keys.h"

#define DTF_PROCESS_KEY_PATH "/v1/key"

// The Authorization header of dtf's own programs.
dtf_phrase dtf_http_pass(const dtf_keys *keys);

// The reply to DTF_PROCESS_KEY_PATH, and its reading. A pin that the token does not vouch for is DTF_DENIED.
json_t *dtf_process_key_to_json(const dtf_keys *keys);
DTF_MUST_USE dtf_status dtf_process_key_from_json(const dtf_keys *keys, const json_t *reply, const char *peer,
                                                  dtf_phrase *pin);

// The certificates that a server chooses from, by the name that its caller asks for. The caller frees them.
DTF_MUST_USE dtf_status dtf_http_certificates(const dtf_credentials *credentials, const dtf_keys *keys,
                                              gnutls_certificate_credentials_t *certificates);

typedef struct {
    int fd;
    gnutls_session_t session;  // NULL in the clear
    const char *authorization; // empty without that header
} dtf_http_visitor;

// With --tls, whether it has shown a certificate of the site's. Both fail with DTF_DENIED.
DTF_MUST_USE dtf_status dtf_http_check_certificate(const dtf_credentials *credentials, const dtf_http_visitor *visitor);
DTF_MUST_USE dtf_status dtf_http_check_token(const dtf_credentials *credentials, const dtf_keys *keys,
                                             const dtf_http_visitor *visitor);
