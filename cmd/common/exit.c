#include "exit.h"

#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "style.h"

static void say(const char *program, dtf_style style, const char *message) {
    DTF_AUTO_FREE char *printable = dtf_strdup(message);
    dtf_make_printable(printable);
    const char *wipe = dtf_is_terminal(stderr) ? "\033[K" : ""; // another process may have its progress bar there
    (void)fprintf(stderr, "%s%s%s:%s %s\n", wipe, dtf_style_on(stderr, style), program, dtf_style_off(stderr, style),
                  printable);
}

void dtf_complain(const char *program, const char *format, ...) {
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *message = dtf_vformat(format, args);
    va_end(args);
    say(program, DTF_FAINT, message);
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
    case DTF_NOT_FINITE:
    case DTF_FULL:
        break;
    }
    return DTF_EXIT_FAILED;
}

int dtf_finish(const char *program, dtf_status status) {
    int code = dtf_exit_code(status);
    if (status)
        say(program, DTF_RED, status->message);
    dtf_status_free(status);
    return code;
}
