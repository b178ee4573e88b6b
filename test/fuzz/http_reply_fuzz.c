// An HTTP reply's header lines, a blank line and its body, which is also read as a task's word for its key.
#include <string.h>

#include "base/memory.h"
#include "net/http_access.h"
#include "net/http_reply.h"

static void read_as(const dtf_http_reply *reply, long code) {
    static const dtf_credentials credentials = {.token = "a token that is long enough"};
    json_auto_t *document = NULL;
    dtf_status status = dtf_http_reply_read(reply, "peer", code, &document);
    const dtf_keys *keys;
    if (!status == !document || dtf_keys_of(&credentials, &keys))
        abort();
    dtf_phrase pin;
    if (!status)
        status = dtf_process_key_from_json(keys, document, "peer", &pin);
    if (!status) // it has forged a proof
        abort();
    dtf_status_free(status);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *next = (const char *)data, *end = next + size;
    DTF_AUTO_FREE dtf_http_reply reply = {0};
    for (bool blank = false; next < end && !blank;) {
        const char *newline = memchr(next, '\n', (size_t)(end - next));
        size_t length = (size_t)((newline ? newline + 1 : end) - next);
        dtf_http_reply_add_header(&reply, next, length);
        next += length;
        blank = length <= strlen("\r\n");
    }
    dtf_http_reply_add_body(&reply, next, (size_t)(end - next));
    read_as(&reply, 200);
    read_as(&reply, 500);
    return 0;
}
