// Writes the files that --tls takes, into the working folder.
#pragma once

#include <gnutls/x509.h>

#include "support/net.h"

typedef struct {
    gnutls_x509_privkey_t key;
    gnutls_x509_crt_t certificate;
} identity;

// Without an issuer, it is an authority.
static inline identity make_identity(const char *name, const identity *issuer, const char *host, time_t lifetime) {
    identity made;
    gnutls_x509_privkey_init(&made.key);
    assert_int_equal(
        gnutls_x509_privkey_generate(made.key, GNUTLS_PK_ECDSA, GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0),
        0);
    gnutls_x509_crt_init(&made.certificate);
    gnutls_x509_crt_t certificate = made.certificate;
    gnutls_x509_crt_set_version(certificate, 3);
    gnutls_x509_crt_set_serial(certificate, "\1", 1);
    gnutls_x509_crt_set_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, name, (unsigned)strlen(name));
    gnutls_x509_crt_set_activation_time(certificate, time(NULL) - 7200);
    gnutls_x509_crt_set_expiration_time(certificate, time(NULL) + lifetime);
    gnutls_x509_crt_set_key(certificate, made.key);
    gnutls_x509_crt_set_basic_constraints(certificate, !issuer, -1);
    if (host && strcmp(host, "127.0.0.1") == 0)
        gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_IPADDRESS, (uint8_t[]){127, 0, 0, 1}, 4, 0);
    else if (host)
        gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME, host, (unsigned)strlen(host), 0);
    issuer = issuer ? issuer : &made;
    assert_int_equal(gnutls_x509_crt_sign2(certificate, issuer->certificate, issuer->key, GNUTLS_DIG_SHA256, 0), 0);
    return made;
}

static inline void free_identity(identity *made) {
    gnutls_x509_crt_deinit(made->certificate);
    gnutls_x509_privkey_deinit(made->key);
}

#define AUTHORITY(name) DTF_CLEANUP(free_identity) identity name = make_identity(#name, NULL, NULL, 3600)

static inline void write_pem(const char *name, gnutls_datum_t pem) {
    scratch_write(name, pem.data, pem.size);
    gnutls_free(pem.data);
}

static inline void write_tls_files(const identity *trusted, const identity *own) {
    gnutls_datum_t pem;
    assert_int_equal(gnutls_x509_crt_export2(trusted->certificate, GNUTLS_X509_FMT_PEM, &pem), 0);
    write_pem("ca.crt", pem);
    assert_int_equal(gnutls_x509_crt_export2(own->certificate, GNUTLS_X509_FMT_PEM, &pem), 0);
    write_pem("tls.crt", pem);
    assert_int_equal(gnutls_x509_privkey_export2(own->key, GNUTLS_X509_FMT_PEM, &pem), 0);
    write_pem("tls.key", pem);
}

static inline dtf_credentials make_tls_credentials(const identity *trusted, const identity *issuer, const char *host,
                                                   time_t lifetime) {
    char folder[] = "tls-XXXXXX";
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    DTF_CLEANUP(free_identity) identity own = make_identity("task", issuer, host, lifetime);
    write_tls_files(trusted, &own);
    scratch_write_text("token", "secret");
    dtf_credentials credentials;
    assert_succeeds(
        dtf_credentials_load(&(dtf_credential_options){.token_file = "token", .tls_dir = "."}, &credentials));
    assert_int_equal(chdir(".."), 0);
    return credentials;
}
