#include "style.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { DEFAULT_COLUMNS = 80, DEFAULT_ROWS = 24 };

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

bool dtf_is_terminal(FILE *stream) {
    // mpirun gives each rank a terminal of its own, wherever the output goes.
    return isatty(fileno(stream)) && !getenv("OMPI_COMM_WORLD_RANK") && strcmp(variable("TERM"), "dumb") != 0;
}

const char *dtf_style_on(FILE *stream, dtf_style style) {
    static const char *const sequences[] = {
        [DTF_PLAIN_STYLE] = "",   [DTF_BOLD] = "\033[1m",    [DTF_FAINT] = "\033[2m", [DTF_RED] = "\033[31m",
        [DTF_GREEN] = "\033[32m", [DTF_YELLOW] = "\033[33m", [DTF_CYAN] = "\033[36m",
    };
    return style != DTF_PLAIN_STYLE && !*variable("NO_COLOR") && dtf_is_terminal(stream) ? sequences[style] : "";
}

const char *dtf_style_off(FILE *stream, dtf_style style) {
    return *dtf_style_on(stream, style) ? "\033[0m" : "";
}

bool dtf_locale_is_utf8(void) {
    const char *locale = variable(*variable("LC_ALL") ? "LC_ALL" : *variable("LC_CTYPE") ? "LC_CTYPE" : "LANG");
    return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
}

dtf_terminal_size dtf_terminal_size_of(FILE *stream) {
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0)
        size = (struct winsize){0};
    return (dtf_terminal_size){size.ws_col ? size.ws_col : DEFAULT_COLUMNS, size.ws_row ? size.ws_row : DEFAULT_ROWS};
}

// Of the character that starts here; none for a later byte of one.
static int columns_at(const unsigned char *bytes) {
    if (bytes[0] == 0xe2 && bytes[1] >= 0x94 && bytes[1] <= 0x96) // lines and blocks
        return 1;
    return bytes[0] >= 0xe0 ? 2 : (bytes[0] & 0xc0) != 0x80;
}

// Returns the bytes that fit, and takes their columns from `*room`.
static int take(const char *text, int *room) {
    int length = 0;
    for (bool in_style = false; text[length]; length++) {
        in_style |= text[length] == '\033';
        int columns = in_style ? 0 : columns_at((const unsigned char *)text + length);
        if (columns > *room)
            break;
        *room -= columns;
        in_style &= text[length] != 'm';
    }
    return length;
}

int dtf_text_columns(const char *text) {
    int room = INT_MAX;
    take(text, &room);
    return INT_MAX - room;
}

int dtf_fitting_bytes(const char *text, int columns) {
    return take(text, &columns);
}
