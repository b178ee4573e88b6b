// What is derived from the token, and stands in for it on the wire. dtf-access(7) has the recipe.
#pragma once

#include <gnutls/gnutls.h>

#include "base/text.h"
#include "net/token.h"

// The name by which a caller asks a task for the key of its process. No such host can exist.
#define DTF_PROCESS_KEY_NAME "process.dtf.invalid"

enum { DTF_PROOF_BYTES = 32 };

typedef struct {
    uint8_t bytes[DTF_PROOF_BYTES];
} dtf_proof;

// An Ed25519 key and its self-signed certificate.
typedef struct {
    dtf_phrase name;                 // the certificate's one DNS name
    gnutls_datum_t certificate, key; // PEM, terminated
    dtf_phrase pin;                  // "sha256//BASE64" of the public key, as curl takes it
} dtf_identity;

typedef struct {
    dtf_proof secret;

    // A short token could be guessed from the cluster's public key. So its secret is slow to derive, and the cluster's
    // certificate is shown only to those who ask for its name, which then depends on the secret too.
    bool token_is_short;

    dtf_identity cluster; // the same wherever the token is
    dtf_identity process; // random: it says nothing of the token
    gnutls_certificate_credentials_t process_credentials;
} dtf_keys;

// From any thread. A token's keys are made once, and last as long as the process.
DTF_MUST_USE dtf_status dtf_keys_of(const dtf_credentials *credentials, const dtf_keys **keys);

// What only the token's holders can say of `subject`. A proof for one purpose is no use for another.
dtf_proof dtf_prove(const dtf_keys *keys, const char *purpose, const void *subject, size_t length);

// The same, of text and in hexadecimal.
dtf_phrase dtf_prove_text(const dtf_keys *keys, const char *purpose, const char *subject);

// The time that it takes says nothing of how much was right.
bool dtf_secrets_match(const char *offered, const char *expected);
