#include "console.h"

#include <errno.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "common/exit.h"
#include "common/style.h"
#include "options.h"

#define WIPE "\r\033[J"

static const double redraw_seconds = 0.1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int first_error;
static struct {
    FILE *stream;
    char *drawn, *result; // either may be NULL
    double drawn_at;
} status;

static void flush(FILE *stream) {
    if ((fflush(stream) != 0 || ferror(stream)) && stream == stdout && !first_error)
        first_error = errno ? errno : EIO;
}

static void wipe(void) {
    if (status.drawn) {
        (void)fputs(WIPE, status.stream);
        flush(status.stream);
    }
}

// The cursor waits at the line's start. If a narrower window then folds the line, all of it is still below.
static void draw(void) {
    if (!status.drawn)
        return;
    int length = dtf_fitting_bytes(status.drawn, dtf_terminal_size_of(status.stream).columns - 1);
    (void)fprintf(status.stream, "\r%.*s%s\033[J\r", length, status.drawn, dtf_style_off(status.stream, DTF_BOLD));
    flush(status.stream);
}

static void replace(char **text, const char *next) {
    free(*text);
    *text = next ? dtf_strdup(next) : NULL;
}

static void settle(void) {
    wipe();
    if (status.result) {
        (void)fprintf(status.stream, "%s\n", status.result);
        flush(status.stream);
    }
    replace(&status.drawn, NULL);
    replace(&status.result, NULL);
}

bool console_is_due(void) {
    pthread_mutex_lock(&lock);
    bool due = !status.drawn || dtf_now() >= status.drawn_at + redraw_seconds;
    pthread_mutex_unlock(&lock);
    return due;
}

void console_status(FILE *stream, const char *drawn, const char *result) {
    pthread_mutex_lock(&lock);
    if (stream != status.stream)
        settle();
    status.stream = stream;
    replace(&status.result, result);
    if (drawn) {
        replace(&status.drawn, drawn);
        status.drawn_at = dtf_now();
        draw();
    }
    pthread_mutex_unlock(&lock);
}

void console_abandon(void) {
    if (pthread_mutex_trylock(&lock) == 0) // and it stays locked, so that nothing is drawn again
        wipe();
}

void console_settle(void) {
    pthread_mutex_lock(&lock);
    settle();
    pthread_mutex_unlock(&lock);
}

void console_begin(void) {
    pthread_mutex_lock(&lock);
    settle();
}

void console_end(void) {
    flush(stdout);
    pthread_mutex_unlock(&lock);
}

void console_line(const char *text) {
    DTF_AUTO_FREE char *line = dtf_strdup(text);
    dtf_make_printable(line);
    console_begin();
    (void)puts(line);
    console_end();
}

void console_note(const char *format, ...) {
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *message = dtf_vformat(format, args);
    va_end(args);
    pthread_mutex_lock(&lock);
    wipe();
    dtf_complain(PROGRAM, "%s", message);
    draw();
    pthread_mutex_unlock(&lock);
}

int console_error(void) {
    pthread_mutex_lock(&lock);
    int error = first_error;
    pthread_mutex_unlock(&lock);
    return error;
}
