#include "net/http_reply.h"

#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/version.h"
#include "net/route.h"

enum { MAX_REPLY_BYTES = 1000 * 1000 * 1000, MAX_HEADER_READ = 128, HTTP_OK = 200 };

void dtf_http_reply_add_header(dtf_http_reply *reply, const char *line, size_t length) {
    char name[MAX_HEADER_READ + 1] = {0};
    memcpy(name, line, DTF_MIN(length, MAX_HEADER_READ));
    char *value = strchr(name, ':');
    if (!value)
        return;
    *value++ = '\0';
    value += strspn(value, " \t");
    value[strcspn(value, "\r\n")] = '\0';
    dtf_make_printable(value);
    if (strcasecmp(name, DTF_VERSION_HEADER) == 0)
        (void)snprintf(reply->version, sizeof reply->version, "%.*s", (int)sizeof reply->version - 1, value);
    else if (strcasecmp(name, "Content-Type") == 0)
        reply->is_json = strcmp(value, "application/json") == 0;
}

bool dtf_http_reply_add_body(dtf_http_reply *reply, const char *bytes, size_t length) {
    if (length > MAX_REPLY_BYTES - reply->body.length)
        return false;
    dtf_text_append(&reply->body, bytes, length);
    return true;
}

dtf_status dtf_http_reply_check_version(const dtf_http_reply *reply, const char *peer, long code) {
    if (!*reply->version)
        return dtf_invalid("%s is not a dtf task: it answered with HTTP %ld and no wire version", peer, code);
    if (strtol(reply->version, NULL, 10) != DTF_WIRE_VERSION)
        return dtf_invalid("%s speaks wire version %s, and this program version %d: use one release of dtf everywhere",
                           peer, reply->version, DTF_WIRE_VERSION);
    return DTF_OK;
}

dtf_status dtf_http_reply_read(const dtf_http_reply *reply, const char *peer, long code, json_t **document) {
    DTF_TRY(dtf_http_reply_check_version(reply, peer, code));
    const char *text = dtf_text_get(&reply->body);
    if (code == HTTP_OK && !reply->is_json) {
        *document = dtf_json_text(text);
        return DTF_OK;
    }
    json_auto_t *body = NULL;
    dtf_status unread = dtf_json_parse(text, reply->body.length, DTF_JSON_MAX_MEMORY, &body);
    if (unread) {
        unread->code = DTF_FAILED;
        return dtf_context(unread, "%s answered with HTTP %ld and a body that cannot be read as JSON", peer, code);
    }
    if (code != HTTP_OK)
        return dtf_status_from_json(json_object_get(body, "error"));
    *document = json_incref(body);
    return DTF_OK;
}
