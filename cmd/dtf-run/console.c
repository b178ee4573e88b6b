#include "console.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "common/exit.h"
#include "options.h"

#define WIPE_LINE "\r\033[K"

enum { DEFAULT_WIDTH = 80 };

static const double redraw_seconds = 0.1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int first_error;
static struct {
    FILE *stream;
    char *text; // NULL when there is no such line
    bool shown;
    double drawn_at;
} status;

static void flush(FILE *stream) {
    if ((fflush(stream) != 0 || ferror(stream)) && stream == stdout && !first_error)
        first_error = errno ? errno : EIO;
}

// The bytes of as many characters as fit without wrapping.
static int fitting_length(const char *text, FILE *stream) {
    struct winsize size;
    int room = (ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : DEFAULT_WIDTH) - 1;
    int length = 0;
    for (; text[length]; length++) {
        unsigned char byte = (unsigned char)text[length];
        room -= byte >= 0xe0 ? 2 : (byte & 0xc0) != 0x80; // a longer UTF-8 sequence may be a wide character
        if (room < 0)
            break;
    }
    return length;
}

static void wipe(void) {
    if (status.shown) {
        (void)fputs(WIPE_LINE, status.stream);
        flush(status.stream);
    }
    status.shown = false;
}

static void settle(void) {
    wipe();
    if (status.text && status.stream == stdout) {
        (void)puts(status.text);
        flush(stdout);
    }
    free(status.text);
    status.text = NULL;
}

void console_status(FILE *stream, const char *text) {
    pthread_mutex_lock(&lock);
    if (stream != status.stream)
        settle();
    free(status.text);
    status.stream = stream;
    status.text = dtf_strdup(text);
    dtf_make_printable(status.text);
    for (char *c = status.text; (c = strpbrk(c, "\n\t"));)
        *c = ' ';
    if (dtf_now() >= status.drawn_at + redraw_seconds) {
        (void)fprintf(stream, "\r%.*s\033[K", fitting_length(status.text, stream), status.text);
        flush(stream);
        status.shown = true;
        status.drawn_at = dtf_now();
    }
    pthread_mutex_unlock(&lock);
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
    pthread_mutex_unlock(&lock);
}

int console_error(void) {
    pthread_mutex_lock(&lock);
    int error = first_error;
    pthread_mutex_unlock(&lock);
    return error;
}
