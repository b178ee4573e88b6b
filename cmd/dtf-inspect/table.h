// Aligned columns on standard output. Whatever a cell holds is made printable, on one line.
#pragma once

#include "base/json.h"
#include "base/memory.h"
#include "common/style.h"

enum { TABLE_MAX_COLUMNS = 12 };

typedef struct {
    int columns;
    bool right[TABLE_MAX_COLUMNS];
    DTF_VEC(char *) cells; // row by row, from the headings
} table;

// Headings are separated by '|'. One that starts with '>' is aligned to the right.
table table_new(const char *headings);

// An empty cell shows as "-".
DTF_PRINTF(2) void table_cell(table *self, const char *format, ...);

// Styles the cell that was added last.
void table_style(table *self, dtf_style style);

// A string or a number from an object.
void table_member(table *self, const json_t *object, const char *key);
void table_bytes(table *self, const json_t *object, const char *key);

// The "dtype" and "shape" of an object: "float32 [784, 100]".
void table_spec(table *self, const json_t *spec);

// Prints it and frees it. With no rows it prints the line `if_empty`, or nothing for NULL.
void table_finish(table *self, const char *if_empty);

// The same after an empty line; with no rows it prints nothing.
void table_finish_after_gap(table *self);

DTF_PRINTF(1) void print_line(const char *format, ...);

// On a terminal, the lines printed between these two take the place of the last such lines, cut to the window.
void screen_begin(bool first);
void screen_end(void);

// Keeps a text on one line, and keeps it from driving a terminal.
void make_one_line(char *text);

// Appends a string or a number, or a list of them with commas. Past `most` items come dots.
void append_value(dtf_text *text, const json_t *value, size_t most);
