#include "net/keys.h"

#include <gnutls/abstract.h>
#include <gnutls/crypto.h>
#include <gnutls/x509.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

enum { LONG_TOKEN = 20, SHORT_TOKEN_ROUNDS = 100 * 1000, SEED_BYTES = 32, SHA256_BYTES = 32, NAME_DIGITS = 16 };

static const char salt[] = "dtf access 1";
static const time_t valid_from = 946684800, no_expiry = -1; // from the year 2000, so that no host's clock matters

// For GnuTLS's calls, which fail with a negative code.
#define CHECK(call) \
    do { \
        int result_ = (call); \
        if (result_ < 0) \
            return result_; \
    } while (0)

static gnutls_datum_t datum_of(const char *text) {
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

// --- Proofs

dtf_proof dtf_prove(const dtf_keys *keys, const char *purpose, const void *subject, size_t length) {
    DTF_AUTO_FREE dtf_text message = {0};
    dtf_text_append(&message, purpose, strlen(purpose) + 1);
    dtf_text_append(&message, subject, length);
    dtf_proof proof;
    if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, keys->secret.bytes, sizeof keys->secret.bytes, message.chars,
                         message.length, proof.bytes) < 0)
        dtf_random_id((char *)proof.bytes, sizeof proof.bytes); // which convinces nobody
    return proof;
}

dtf_phrase dtf_prove_text(const dtf_keys *keys, const char *purpose, const char *subject) {
    dtf_proof proof = dtf_prove(keys, purpose, subject, strlen(subject));
    dtf_phrase digits = {0};
    gnutls_hex_encode(&(gnutls_datum_t){proof.bytes, sizeof proof.bytes}, digits.chars, &(size_t){sizeof digits.chars});
    return digits;
}

bool dtf_secrets_match(const char *offered, const char *expected) {
    uint8_t digests[2][SHA256_BYTES]; // so that not even the length shows
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, offered, strlen(offered), digests[0]) == 0 &&
           gnutls_hash_fast(GNUTLS_DIG_SHA256, expected, strlen(expected), digests[1]) == 0 &&
           gnutls_memcmp(digests[0], digests[1], SHA256_BYTES) == 0;
}

// --- Identities

typedef struct {
    gnutls_x509_privkey_t key;
    gnutls_x509_crt_t certificate;
    gnutls_pubkey_t public_key;
    gnutls_datum_t public_bytes, digest_text;
} identity_parts;

static void free_parts(identity_parts *parts) {
    gnutls_x509_privkey_deinit(parts->key);
    gnutls_x509_crt_deinit(parts->certificate);
    gnutls_pubkey_deinit(parts->public_key);
    gnutls_free(parts->public_bytes.data);
    gnutls_free(parts->digest_text.data);
}

// GnuTLS computes the public half from a seed only when it reads PKCS #8 (RFC 8410).
static int import_seed(gnutls_x509_privkey_t key, const uint8_t seed[SEED_BYTES]) {
    static const uint8_t prefix[] = {0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, SEED_BYTES};
    uint8_t der[sizeof prefix + SEED_BYTES];
    memcpy(der, prefix, sizeof prefix);
    memcpy(der + sizeof prefix, seed, SEED_BYTES);
    return gnutls_x509_privkey_import_pkcs8(key, &(gnutls_datum_t){der, sizeof der}, GNUTLS_X509_FMT_DER, NULL,
                                            GNUTLS_PKCS_PLAIN);
}

// Ed25519 signs without chance, so one key and one name always give the same bytes.
static int certify(gnutls_x509_crt_t certificate, gnutls_x509_privkey_t key, const char *name) {
    unsigned length = (unsigned)strlen(name);
    CHECK(gnutls_x509_crt_set_version(certificate, 3));
    CHECK(gnutls_x509_crt_set_serial(certificate, "\1", 1));
    CHECK(gnutls_x509_crt_set_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, name, length));
    CHECK(gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME, name, length, GNUTLS_FSAN_SET));
    CHECK(gnutls_x509_crt_set_activation_time(certificate, valid_from));
    CHECK(gnutls_x509_crt_set_expiration_time(certificate, no_expiry));
    CHECK(gnutls_x509_crt_set_key(certificate, key));
    return gnutls_x509_crt_sign2(certificate, certificate, key, GNUTLS_DIG_SHA512, 0);
}

static int compute_pin(identity_parts *parts, dtf_phrase *pin) {
    uint8_t digest[SHA256_BYTES];
    CHECK(gnutls_pubkey_init(&parts->public_key));
    CHECK(gnutls_pubkey_import_x509(parts->public_key, parts->certificate, 0));
    CHECK(gnutls_pubkey_export2(parts->public_key, GNUTLS_X509_FMT_DER, &parts->public_bytes));
    CHECK(gnutls_hash_fast(GNUTLS_DIG_SHA256, parts->public_bytes.data, parts->public_bytes.size, digest));
    CHECK(gnutls_base64_encode2(&(gnutls_datum_t){digest, sizeof digest}, &parts->digest_text));
    return snprintf(pin->chars, sizeof pin->chars, "sha256//%.*s", (int)parts->digest_text.size,
                    parts->digest_text.data);
}

// Its name is set already.
static int make_identity(const uint8_t seed[SEED_BYTES], dtf_identity *identity) {
    DTF_CLEANUP(free_parts) identity_parts parts = {0};
    CHECK(gnutls_x509_privkey_init(&parts.key));
    CHECK(gnutls_x509_crt_init(&parts.certificate));
    CHECK(import_seed(parts.key, seed));
    CHECK(certify(parts.certificate, parts.key, identity->name.chars));
    CHECK(gnutls_x509_crt_export2(parts.certificate, GNUTLS_X509_FMT_PEM, &identity->certificate));
    CHECK(gnutls_x509_privkey_export2_pkcs8(parts.key, GNUTLS_X509_FMT_PEM, NULL, GNUTLS_PKCS_PLAIN, &identity->key));
    return compute_pin(&parts, &identity->pin);
}

// --- A token's keys

static int derive(const char *token, dtf_keys *keys) {
    gnutls_datum_t password = datum_of(token), salt_bytes = datum_of(salt);
    keys->token_is_short = password.size < LONG_TOKEN;
    CHECK(gnutls_pbkdf2(GNUTLS_MAC_SHA256, &password, &salt_bytes, keys->token_is_short ? SHORT_TOKEN_ROUNDS : 1,
                        keys->secret.bytes, sizeof keys->secret.bytes));

    keys->cluster.name = (dtf_phrase){"dtf.invalid"};
    if (keys->token_is_short)
        CHECK(snprintf(keys->cluster.name.chars, sizeof keys->cluster.name.chars, "%.*s.dtf.invalid", NAME_DIGITS,
                       dtf_prove_text(keys, "name", "").chars));
    CHECK(make_identity(dtf_prove(keys, "key", "", 0).bytes, &keys->cluster));

    uint8_t seed[SEED_BYTES];
    keys->process.name = (dtf_phrase){DTF_PROCESS_KEY_NAME};
    CHECK(gnutls_rnd(GNUTLS_RND_KEY, seed, sizeof seed));
    CHECK(make_identity(seed, &keys->process));
    CHECK(gnutls_certificate_allocate_credentials(&keys->process_credentials));
    gnutls_certificate_set_flags(keys->process_credentials, GNUTLS_CERTIFICATE_SKIP_KEY_CERT_MATCH);
    return gnutls_certificate_set_x509_key_mem(keys->process_credentials, &keys->process.certificate,
                                               &keys->process.key, GNUTLS_X509_FMT_PEM);
}

typedef struct derivation {
    char *token;
    int result;
    dtf_keys keys;
    struct derivation *next;
} derivation;

dtf_status dtf_keys_of(const dtf_credentials *credentials, const dtf_keys **keys) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static derivation *known;
    pthread_mutex_lock(&lock);
    derivation *found = known;
    while (found && strcmp(found->token, credentials->token) != 0)
        found = found->next;
    if (!found) {
        found = DTF_NEW(derivation);
        found->token = dtf_strdup(credentials->token);
        found->result = derive(found->token, &found->keys);
        found->next = known;
        known = found;
    }
    pthread_mutex_unlock(&lock);
    *keys = &found->keys;
    if (found->result < 0)
        return dtf_fail(DTF_FAILED, "cannot derive keys from the token: GnuTLS: %s", gnutls_strerror(found->result));
    return DTF_OK;
}
