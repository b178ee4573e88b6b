#include "table.h"

#include <stdio.h>
#include <string.h>

void make_one_line(char *text) {
    dtf_make_printable(text);
    for (char *c = text; (c = strpbrk(c, "\n\t"));)
        *c = '?';
}

static struct {
    int columns; // 0 outside screen_begin and screen_end
    int rows_left, rows_cut;
} screen;

static void put_line(const char *line) {
    if (!screen.columns) {
        puts(line);
    } else if (screen.rows_left > 0) {
        screen.rows_left--;
        printf("%.*s%s\033[K\n", dtf_fitting_bytes(line, screen.columns - 1), line, dtf_style_off(stdout, DTF_BOLD));
    } else {
        screen.rows_cut++;
    }
}

void screen_begin(bool first) {
    if (!dtf_is_terminal(stdout)) {
        (void)fputs(first ? "" : "\n", stdout);
        return;
    }
    dtf_terminal_size window = dtf_terminal_size_of(stdout);
    for (int row = 1; first && row < window.rows; row++) // what was there scrolls away, and is not lost
        putchar('\n');
    (void)fputs("\033[H", stdout);
    screen.columns = window.columns;
    screen.rows_left = window.rows - 2; // one for the count of the rest, and one for the cursor
    screen.rows_cut = 0;
}

void screen_end(void) {
    if (!screen.columns)
        return;
    screen.rows_left = 1;
    if (screen.rows_cut)
        print_line("and %d more", screen.rows_cut);
    (void)fputs("\033[J", stdout);
    screen.columns = 0;
}

void print_line(const char *format, ...) {
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *line = dtf_vformat(format, args);
    va_end(args);
    make_one_line(line);
    put_line(line);
}

static void append_scalar(dtf_text *text, const json_t *value) {
    if (json_is_string(value))
        dtf_text_printf(text, "%s", json_string_value(value));
    else if (json_is_integer(value))
        dtf_text_printf(text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        dtf_text_printf(text, "%g", json_real_value(value));
    else if (json_is_boolean(value))
        dtf_text_printf(text, "%s", json_is_true(value) ? "true" : "false");
}

void append_value(dtf_text *text, const json_t *value, size_t most) {
    append_scalar(text, value);
    for (size_t i = 0; i < DTF_MIN(json_array_size(value), most); i++) {
        dtf_text_printf(text, "%s", i ? ", " : "");
        append_scalar(text, json_array_get(value, i));
    }
    if (json_array_size(value) > most)
        dtf_text_printf(text, ", ...");
}

table table_new(const char *headings) {
    table self = {0};
    while (*headings && self.columns < TABLE_MAX_COLUMNS) {
        bool right = *headings == '>';
        size_t length = strcspn(headings, "|");
        self.right[self.columns++] = right;
        table_cell(&self, "%.*s", (int)length - right, headings + right);
        table_style(&self, DTF_BOLD);
        headings += length + (headings[length] == '|');
    }
    return self;
}

void table_cell(table *self, const char *format, ...) {
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *text = dtf_vformat(format, args);
    va_end(args);
    make_one_line(text);
    DTF_PUSH(&self->cells, dtf_strdup(*text ? text : "-"));
}

void table_style(table *self, dtf_style style) {
    char **cell = &self->cells.items[self->cells.count - 1];
    DTF_AUTO_FREE char *plain = *cell;
    *cell = dtf_format("%s%s%s", dtf_style_on(stdout, style), plain, dtf_style_off(stdout, style));
}

void table_member(table *self, const json_t *object, const char *key) {
    DTF_AUTO_FREE dtf_text text = {0};
    append_value(&text, json_object_get(object, key), SIZE_MAX);
    table_cell(self, "%s", dtf_text_get(&text));
}

void table_bytes(table *self, const json_t *object, const char *key) {
    table_cell(self, "%s", json_object_get(object, key) ? dtf_bytes_text(dtf_json_int_at(object, key)).chars : "");
}

void table_spec(table *self, const json_t *spec) {
    DTF_AUTO_FREE dtf_text shape = {0};
    append_value(&shape, json_object_get(spec, "shape"), SIZE_MAX);
    table_cell(self, "%s [%s]", dtf_json_string_at(spec, "dtype"), dtf_text_get(&shape));
}

static void print_rows(const table *self) {
    size_t columns = (size_t)DTF_MAX(self->columns, 1);
    int widths[TABLE_MAX_COLUMNS] = {0};
    for (size_t i = 0; i < self->cells.count; i++)
        widths[i % columns] = DTF_MAX(widths[i % columns], dtf_text_columns(self->cells.items[i]));
    DTF_AUTO_FREE dtf_text line = {0};
    for (size_t i = 0; i < self->cells.count; i++) {
        const char *cell = self->cells.items[i];
        size_t column = i % columns;
        int padding = widths[column] - dtf_text_columns(cell);
        bool last = column + 1 == columns, right = self->right[column];
        dtf_text_printf(&line, "%*s%s%*s", right ? padding : 0, "", cell, last ? 0 : (right ? 0 : padding) + 2, "");
        if (last) {
            put_line(line.chars);
            line.length = 0;
        }
    }
}

void table_finish(table *self, const char *if_empty) {
    if (self->cells.count > (size_t)self->columns)
        print_rows(self);
    else if (if_empty)
        put_line(if_empty);
    DTF_EACH (cell, &self->cells)
        free(*cell);
    free(self->cells.items);
    *self = (table){0};
}

void table_finish_after_gap(table *self) {
    if (self->cells.count > (size_t)self->columns)
        print_line("%s", "");
    table_finish(self, NULL);
}
