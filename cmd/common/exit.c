#include "exit.h"

#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"

void dtf_complain(const char *program, const char *format, ...) {
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *message = dtf_vformat(format, args);
    va_end(args);
    dtf_make_printable(message);
    (void)fprintf(stderr, "%s: %s\n", program, message);
}

int dtf_exit_code(dtf_status status) {
    if (!status)
        return 0;
    switch (status->code) {
    case DTF_INVALID:
    case DTF_NOT_FOUND:
    case DTF_DENIED:
        return DTF_EXIT_INVALID;
    case DTF_UNAVAILABLE:
        return DTF_EXIT_UNAVAILABLE;
    case DTF_FAILED:
    case DTF_CANCELLED:
        break;
    }
    return DTF_EXIT_FAILED;
}

int dtf_finish(const char *program, dtf_status status) {
    int code = dtf_exit_code(status);
    if (status)
        dtf_complain(program, "%s", status->message);
    dtf_status_free(status);
    return code;
}
