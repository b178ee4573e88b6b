// What may be written to a terminal, beyond plain lines of ASCII.
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef enum { DTF_PLAIN_STYLE, DTF_BOLD, DTF_FAINT, DTF_RED, DTF_GREEN, DTF_YELLOW, DTF_CYAN } dtf_style;

// True if the cursor can be moved there.
bool dtf_is_terminal(FILE *stream);

// The sequences that go before and after styled text. Both are empty off a terminal, and under NO_COLOR.
const char *dtf_style_on(FILE *stream, dtf_style style);
const char *dtf_style_off(FILE *stream, dtf_style style);

// By the environment, since the programs stay in the C locale to read and write numbers.
bool dtf_locale_is_utf8(void);

typedef struct {
    int columns, rows;
} dtf_terminal_size;

// As it is now; 80 by 24 if the terminal does not say.
dtf_terminal_size dtf_terminal_size_of(FILE *stream);

// Both count a character that may be wide as two columns. Styles take none.
int dtf_text_columns(const char *text);
int dtf_fitting_bytes(const char *text, int columns);
