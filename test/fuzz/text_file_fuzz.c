// A file as editors save it, which is how a graph, a cluster spec and a token come.
#include <string.h>

#include "accepted.h"
#include "base/text_file.h"
#include "data_input.h"
#include "net/token.h"

enum { LIMIT = 2048 };

static void read_text(const char *path) {
    DTF_AUTO_FREE char *text = NULL;
    if (!accepted(dtf_read_text_file(path, LIMIT, &text)))
        return;
    json_auto_t *utf8 = json_string(text);
    if (!utf8 || strchr(text, '\r'))
        abort();
}

// It goes into an HTTP header.
static void read_token(const char *path) {
    dtf_credentials credentials;
    if (!accepted(dtf_credentials_load(&(dtf_credential_options){.token_file = path}, &credentials)))
        return;
    if (!*credentials.token || strlen(credentials.token) > DTF_MAX_TOKEN || strpbrk(credentials.token, "\r\n"))
        abort();
    dtf_credentials_free(&credentials);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    const char *path = fuzz_file(bytes, length);
    read_text(path);
    read_token(path);
    return 0;
}
