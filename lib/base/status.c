#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#undef dtf_fail
#undef dtf_fail_errno

static const char *const code_names[] = {
    [DTF_FAILED] = "failed",           [DTF_INVALID] = "invalid",
    [DTF_NOT_FOUND] = "not_found",     [DTF_DENIED] = "denied",
    [DTF_UNAVAILABLE] = "unavailable", [DTF_CANCELLED] = "cancelled",
    [DTF_NOT_FINITE] = "not_finite",   [DTF_FULL] = "full",
};

static dtf_status new_error(dtf_code code, char *message) {
    dtf_status status = DTF_NEW(dtf_error);
    status->code = code;
    status->message = message;
    return status;
}

dtf_status dtf_fail(dtf_code code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *message = dtf_vformat(format, args);
    va_end(args);
    return new_error(code, message);
}

dtf_status dtf_fail_errno(dtf_code code, const char *format, ...) {
    char buffer[128];
    const char *reason = strerror_r(errno, buffer, sizeof buffer);
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *what = dtf_vformat(format, args);
    va_end(args);
    return new_error(code, dtf_format("%s: %s", what, reason));
}

dtf_status dtf_context(dtf_status status, const char *format, ...) {
    if (!status)
        return DTF_OK;
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *context = dtf_vformat(format, args);
    va_end(args);
    DTF_AUTO_FREE char *inner = status->message;
    status->message = dtf_format("%s: %s", context, inner);
    return status;
}

dtf_status dtf_status_copy(dtf_status status) {
    return status ? new_error(status->code, dtf_strdup(status->message)) : DTF_OK;
}

dtf_status dtf_status_first(dtf_status earlier, dtf_status later) {
    if (!earlier)
        return later;
    dtf_status_free(later);
    return earlier;
}

void dtf_status_free(dtf_status status) {
    if (status)
        free(status->message);
    free(status);
}

const char *dtf_code_name(dtf_code code) {
    return code_names[code];
}

dtf_code dtf_code_from_name(const char *name) {
    for (size_t code = DTF_FAILED; name && code < DTF_COUNT(code_names); code++)
        if (strcmp(name, code_names[code]) == 0)
            return (dtf_code)code;
    return DTF_FAILED;
}
