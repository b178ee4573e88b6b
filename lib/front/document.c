// The graph file as JSON: reading it, and changing it from the command line.
#include "front/job.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/headroom.h"
#include "base/json.h"
#include "base/text_file.h"

// The caller names the file in every error. From "PATH: why" that leaves "why", and "cannot open PATH" says "it".
static dtf_status without_path(dtf_status status, const char *path) {
    DTF_AUTO_FREE char *named = dtf_format("%s: ", path);
    const char *message = status->message, *at = strstr(message, named);
    if (!at)
        return status;
    const char *why = at + strlen(named);
    return dtf_status_first(at == message ? dtf_fail(status->code, "%s", why)
                                          : dtf_fail(status->code, "%.*sit: %s", (int)(at - message), message, why),
                            status);
}

dtf_status dtf_job_read_file(const char *path, json_t **document) {
    DTF_AUTO_FREE char *text = NULL;
    enum { COPIES_WHILE_READING = 8 };
    double most = fmax(dtf_headroom(), DTF_TRIFLING_BYTES) / COPIES_WHILE_READING;
    dtf_status status = dtf_read_text_file(path, (size_t)DTF_MIN(most, DTF_JOB_MAX_BYTES), &text);
    if (status)
        return without_path(status, path);
    if (!text[strspn(text, " \t\n")])
        return dtf_invalid("expected a JSON object, found an empty file");
    status = dtf_json_parse(text, strlen(text), DTF_JSON_MAX_MEMORY, document);
    return strchr(text, '{')
               ? status
               : dtf_context(status, "expected a graph in JSON, which names its data files (see man 5 dtf-data)");
}

// The length of `name` if the path starts with it as whole steps, else 0.
static size_t leading_steps(const char *path, const char *name) {
    size_t length = strlen(name);
    return strncmp(path, name, length) == 0 && (path[length] == '.' || path[length] == '=') ? length : 0;
}

// The length of the path's first step. Names may hold dots, so the longest one that `container` knows wins.
static size_t step_length(json_t *container, const char *path) {
    size_t longest = 0, index;
    const char *key;
    json_t *member;
    json_object_foreach (container, key, member)
        longest = DTF_MAX(longest, leading_steps(path, key));
    json_array_foreach (container, index, member)
        longest = DTF_MAX(longest, leading_steps(path, dtf_json_string_at(member, "name")));
    return longest ? longest : strcspn(path, ".=");
}

// An item goes by its "name" or its index. The index just past the end appends, if `may_append`.
static dtf_status find_item(json_t *list, const char *step, bool may_append, size_t *found) {
    dtf_speller speller = {.wrong = step};
    bool has_names = false;
    for (*found = 0; *found < json_array_size(list); ++*found) {
        const char *name = dtf_json_string_at(json_array_get(list, *found), "name");
        if (strcmp(name, step) == 0)
            return DTF_OK;
        has_names |= *name != '\0';
        dtf_speller_offer(&speller, name);
    }
    char *end;
    *found = strtoull(step, &end, 10);
    if (isdigit((unsigned char)*step) && !*end && *found < json_array_size(list) + may_append)
        return DTF_OK;
    if (has_names)
        return dtf_invalid("there is no node \"%s\"%s", step, dtf_speller_hint(&speller).chars);
    return dtf_invalid("expected an index into a list of %zu, found \"%s\"", json_array_size(list), step);
}

static dtf_status assign(json_t *container, const char *step, const char *text) {
    json_auto_t *value = NULL;
    dtf_status status = dtf_json_parse(text, strlen(text), DTF_JSON_MAX_MEMORY, &value);
    // What is no JSON is a text, unless it is plainly meant to be an object, or a list of them.
    if (status && text[strspn(text, "[ ")] == '{')
        return status;
    dtf_status_free(status);
    if (!value)
        value = json_string(text);
    if (json_is_object(container) && json_is_null(value)) {
        json_object_del(container, step);
        return DTF_OK;
    }
    if (json_is_object(container)) {
        json_object_set(container, step, value);
        return DTF_OK;
    }
    size_t index;
    DTF_TRY(find_item(container, step, !json_is_null(value), &index));
    if (json_is_null(value))
        json_array_remove(container, index);
    else if (index == json_array_size(container))
        json_array_append(container, value);
    else
        json_array_set(container, index, value);
    return DTF_OK;
}

// Moves `*at` to its member `step`. A missing one is made, unless `deleting`, when `*at` becomes NULL.
static dtf_status descend(json_t **at, const char *step, bool deleting) {
    if (json_is_array(*at)) {
        size_t index;
        DTF_TRY(find_item(*at, step, false, &index));
        *at = json_array_get(*at, index);
    } else {
        if (!json_object_get(*at, step) && !deleting)
            json_object_set_new(*at, step, json_object());
        *at = json_object_get(*at, step);
    }
    if (*at && !json_is_object(*at) && !json_is_array(*at))
        return dtf_invalid("\"%s\" is %s, which has no keys; set the whole of it", step, dtf_json_describe(*at).chars);
    return DTF_OK;
}

static dtf_status override(json_t *document, const char *path) {
    json_auto_t *as_text = json_string(path);
    if (!as_text)
        return dtf_invalid("expected UTF-8 text");
    if (!json_is_object(document))
        return dtf_invalid("expected the file to hold an object, found %s", dtf_json_describe(document).chars);
    const char *last_sign = strrchr(path, '=');
    bool deleting = last_sign && strcmp(last_sign, "=null") == 0;
    json_t *at = document;
    for (int depth = 0; at; depth++) {
        size_t length = step_length(at, path);
        if (!last_sign || !length || !path[length] || depth == DTF_JOB_MAX_NESTING)
            return dtf_invalid("expected KEY.PATH=VALUE, such as train.steps=100");
        DTF_AUTO_FREE char *step = dtf_format("%.*s", (int)length, path);
        if (path[length] == '=') {
            bool sets_length = !deleting && at == json_object_get(document, "train");
            if (sets_length && strcmp(step, "steps") == 0)
                json_object_del(at, "epochs");
            if (sets_length && strcmp(step, "epochs") == 0)
                json_object_del(at, "steps");
            return assign(at, step, path + length + 1);
        }
        DTF_TRY(descend(&at, step, deleting));
        path += length + 1;
    }
    return DTF_OK;
}

dtf_status dtf_job_override(json_t *document, const char *assignment) {
    return dtf_context(override(document, assignment), "--set %.200s", assignment);
}
