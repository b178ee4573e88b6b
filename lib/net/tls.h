// The files of --tls DIR. Each end shows tls.crt, and takes only a certificate that ca.crt has signed; the end that
// connects also requires it to name the host that was asked for.
#pragma once

#include <gnutls/gnutls.h>

#include "base/text.h"

// GnuTLS wants the text, and libcurl the path.
typedef struct {
    char *path; // absolute
    dtf_text text;
} dtf_pem;

typedef struct dtf_tls {
    dtf_pem authority, certificate, key;
    gnutls_certificate_credentials_t loaded;
} dtf_tls;

DTF_MUST_USE dtf_status dtf_tls_load(const char *folder, dtf_tls **tls);
void dtf_tls_free(dtf_tls *tls);

// Adds the authority, the certificate and its key.
DTF_MUST_USE dtf_status dtf_tls_add_to(const dtf_tls *tls, gnutls_certificate_credentials_t certificates);

// After a handshake. `host` is NULL on the side that was connected to. A failure is DTF_DENIED.
DTF_MUST_USE dtf_status dtf_tls_verify_peer(gnutls_session_t session, const char *host);
