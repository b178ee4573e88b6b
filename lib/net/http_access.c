#include "net/http_access.h"

#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "net/socket.h"
#include "net/tls.h"

dtf_phrase dtf_http_pass(const dtf_keys *keys) {
    dtf_phrase pass;
    (void)snprintf(pass.chars, sizeof pass.chars, "Dtf %.*s", 2 * DTF_PROOF_BYTES,
                   dtf_prove_text(keys, "pass", "").chars);
    return pass;
}

json_t *dtf_process_key_to_json(const dtf_keys *keys) {
    const char *pin = keys->process.pin.chars;
    return json_pack("{s:s, s:s}", "pin", pin, "proof", dtf_prove_text(keys, "pin", pin).chars);
}

dtf_status dtf_process_key_from_json(const dtf_keys *keys, const json_t *reply, const char *peer, dtf_phrase *pin) {
    const char *offered = dtf_json_string_at(reply, "pin");
    if (strlen(offered) != strlen(keys->process.pin.chars) ||
        !dtf_secrets_match(dtf_json_string_at(reply, "proof"), dtf_prove_text(keys, "pin", offered).chars))
        return dtf_token_refused(peer);
    (void)snprintf(pin->chars, sizeof pin->chars, "%s", offered);
    return DTF_OK;
}

// --- The server's side

static int add_identity(gnutls_certificate_credentials_t certificates, const dtf_identity *identity) {
    return gnutls_certificate_set_x509_key_mem(certificates, &identity->certificate, &identity->key,
                                               GNUTLS_X509_FMT_PEM);
}

// GnuTLS shows the first to a caller that asks for no name, or for one that none has.
dtf_status dtf_http_certificates(const dtf_credentials *credentials, const dtf_keys *keys,
                                 gnutls_certificate_credentials_t *certificates) {
    int result = gnutls_certificate_allocate_credentials(certificates);
    if (result >= 0)
        gnutls_certificate_set_flags(*certificates, GNUTLS_CERTIFICATE_SKIP_KEY_CERT_MATCH);
    if (result >= 0 && credentials->tls)
        DTF_TRY(dtf_tls_add_to(credentials->tls, *certificates));
    if (result >= 0 && (credentials->tls || keys->token_is_short))
        result = add_identity(*certificates, &keys->process);
    if (result >= 0 && !credentials->tls)
        result = add_identity(*certificates, &keys->cluster);
    return result < 0 ? dtf_fail(DTF_FAILED, "cannot start TLS: %s", gnutls_strerror(result)) : DTF_OK;
}

dtf_status dtf_http_check_certificate(const dtf_credentials *credentials, const dtf_http_visitor *visitor) {
    if (!credentials->tls)
        return DTF_OK;
    if (!visitor->session)
        return dtf_fail(DTF_DENIED, "this task runs with --tls, and takes nothing in the clear but GET /healthz");
    return dtf_tls_verify_peer(visitor->session, NULL);
}

dtf_status dtf_http_check_token(const dtf_credentials *credentials, const dtf_keys *keys,
                                const dtf_http_visitor *visitor) {
    // Before the token is looked at, so that the answer does not tell a listener whether it overheard the right one.
    if (!visitor->session && !dtf_is_loopback(dtf_peer_address(visitor->fd).host))
        return dtf_fail(DTF_DENIED, "a token is taken in the clear on loopback only: use https, and verify this task "
                                    "with what `dtf-inspect certificate` prints");
    const char *offered = visitor->authorization;
    if (visitor->session && dtf_secrets_match(offered, dtf_http_pass(keys).chars))
        return DTF_OK;
    static const char scheme[] = "Bearer ";
    if (strncasecmp(offered, scheme, strlen(scheme)) != 0)
        return dtf_fail(DTF_DENIED, "the cluster's token is needed, as the header \"Authorization: Bearer TOKEN\"");
    offered += strlen(scheme);
    if (dtf_secrets_match(offered + strspn(offered, " "), credentials->token))
        return DTF_OK;
    dtf_address own;
    DTF_TRY(dtf_bound_address(visitor->fd, &own));
    return dtf_token_refused(dtf_address_text(&own).chars);
}
