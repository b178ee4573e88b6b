#include "net/tls.h"

#include <string.h>

#include "base/file.h"
#include "base/memory.h"

enum { MAX_PEM_BYTES = 4 * 1000 * 1000 };

static dtf_status read_pem(const char *folder, const char *name, dtf_pem *pem) {
    DTF_AUTO_FREE char *path = dtf_path_join(folder, name);
    DTF_TRY(dtf_read_file(path, MAX_PEM_BYTES, &pem->text));
    if (!strstr(dtf_text_get(&pem->text), "-----BEGIN "))
        return dtf_invalid("%s is not in PEM format", path);
    // Only the folder is resolved: Kubernetes renews a secret by changing where its files' links lead.
    DTF_AUTO_FREE char *absolute = realpath(*folder ? folder : ".", NULL);
    pem->path = dtf_path_join(absolute ? absolute : folder, name);
    return DTF_OK;
}

static void free_pem(dtf_pem *pem) {
    free(pem->path);
    free(pem->text.chars);
}

static gnutls_datum_t datum_of(const dtf_pem *pem) {
    return (gnutls_datum_t){(unsigned char *)pem->text.chars, (unsigned)pem->text.length};
}

dtf_status dtf_tls_add_to(const dtf_tls *tls, gnutls_certificate_credentials_t certificates) {
    gnutls_datum_t authority = datum_of(&tls->authority), certificate = datum_of(&tls->certificate);
    gnutls_datum_t key = datum_of(&tls->key);
    int result = gnutls_certificate_set_x509_trust_mem(certificates, &authority, GNUTLS_X509_FMT_PEM);
    if (result <= 0)
        return dtf_invalid("ca.crt: %s", result ? gnutls_strerror(result) : "it holds no certificate");
    result = gnutls_certificate_set_x509_key_mem(certificates, &certificate, &key, GNUTLS_X509_FMT_PEM);
    if (result < 0)
        return dtf_invalid("tls.crt and tls.key: %s", gnutls_strerror(result));
    return DTF_OK;
}

static dtf_status load(const char *folder, dtf_tls *tls) {
    DTF_TRY(read_pem(folder, "ca.crt", &tls->authority));
    DTF_TRY(read_pem(folder, "tls.crt", &tls->certificate));
    DTF_TRY(read_pem(folder, "tls.key", &tls->key));
    int result = gnutls_certificate_allocate_credentials(&tls->loaded);
    return result < 0 ? dtf_fail(DTF_FAILED, "%s", gnutls_strerror(result)) : dtf_tls_add_to(tls, tls->loaded);
}

dtf_status dtf_tls_load(const char *folder, dtf_tls **tls) {
    *tls = DTF_NEW(dtf_tls);
    dtf_status status = load(folder, *tls);
    if (status) {
        dtf_tls_free(*tls);
        *tls = NULL;
    }
    return dtf_context(status, "--tls %s", folder);
}

void dtf_tls_free(dtf_tls *tls) {
    if (!tls)
        return;
    if (tls->loaded)
        gnutls_certificate_free_credentials(tls->loaded);
    free_pem(&tls->authority);
    free_pem(&tls->certificate);
    free_pem(&tls->key);
    free(tls);
}

dtf_status dtf_tls_verify_peer(gnutls_session_t session, const char *host) {
    unsigned problems = 0;
    int result = gnutls_certificate_verify_peers3(session, host, &problems);
    if (result < 0)
        return dtf_fail(DTF_DENIED, "no certificate signed by ca.crt was shown: %s", gnutls_strerror(result));
    if (problems == 0)
        return DTF_OK;
    gnutls_datum_t words = {0};
    gnutls_certificate_verification_status_print(problems, GNUTLS_CRT_X509, &words, 0);
    dtf_status status = dtf_fail(DTF_DENIED, "expected a certificate signed by ca.crt%s%s: %s", host ? " for " : "",
                                 host ? host : "", words.data ? (const char *)words.data : "it is not trusted");
    gnutls_free(words.data);
    return status;
}
