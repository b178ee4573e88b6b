// What a program needs to be let into a cluster, and checks in others: the token, and with --tls a certificate.
// The token itself is never sent; see net/keys.h.
#pragma once

#include <stddef.h>

#include "base/status.h"

enum { DTF_MAX_TOKEN = 1024 };

// Servers and clients borrow it, so it must outlive them.
typedef struct {
    char *token;
    struct dtf_tls *tls; // NULL without --tls
} dtf_credentials;

typedef struct {
    const char *token_file; // --token-file, or NULL
    const char *tls_dir;    // --tls, or NULL
    bool must_be_given;     // refuses to fall back on the default file, as hosts that share no home must
} dtf_credential_options;

// The token is from the token file, else DTF_TOKEN, else $XDG_CONFIG_HOME/dtf/token, which is made on first use.
DTF_MUST_USE dtf_status dtf_credentials_load(const dtf_credential_options *options, dtf_credentials *credentials);
void dtf_credentials_free(dtf_credentials *credentials);

// Whether --tls was given.
bool dtf_credentials_have_site_tls(const dtf_credentials *credentials);

// The DTF_DENIED for a `peer` with another token, which says how tokens are set.
DTF_MUST_USE DTF_NEVER_NULL dtf_status dtf_token_refused(const char *peer);

// $XDG_CONFIG_HOME/dtf/NAME, or ~/.config/dtf/NAME, to free(). NULL if the user has no home.
char *dtf_config_path(const char *name);

// Fills `id` with `size` - 1 random lower-case letters and digits, 5 bits each, and a terminator.
void dtf_random_id(char *id, size_t size);
