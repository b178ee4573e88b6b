// From a source's `columns` or `except` to the cells of a row.
#include <inttypes.h>
#include <stdio.h>

#include "data/table.h"

typedef DTF_VEC(size_t) cell_list;

// Names as they are, and in lower case. A name that two columns have leads to `twice`.
typedef struct {
    dtf_table *table;
    dtf_map exact, lower;
    char twice;
    bool *absent; // by a column's number in the graph file: left out of this file. NULL if none is
    size_t absent_size;
} chooser;

static void free_chooser(chooser *choice) {
    dtf_map_free(&choice->exact);
    dtf_map_free(&choice->lower);
    free(choice->absent);
}

static void index_names(chooser *choice) {
    dtf_table *table = choice->table;
    for (const char **name = table->names; name && name < table->names + table->filled_cells; name++) {
        DTF_AUTO_FREE char *lower = dtf_lower_case(*name);
        dtf_map_put(&choice->exact, *name, dtf_map_get(&choice->exact, *name) ? (void *)&choice->twice : name);
        dtf_map_put(&choice->lower, dtf_arena_strdup(&table->arena, lower),
                    dtf_map_get(&choice->lower, lower) ? (void *)&choice->twice : name);
    }
}

static void *find_name(const chooser *choice, const char *name) {
    DTF_AUTO_FREE char *lower = dtf_lower_case(name);
    void *found = dtf_map_get(&choice->exact, name);
    return found ? found : dtf_map_get(&choice->lower, lower);
}

dtf_phrase dtf_table_column_text(const dtf_table *table, size_t cell) {
    dtf_phrase text;
    const char *name = cell < table->name_count ? table->names[cell] : "";
    if (name[0])
        (void)snprintf(text.chars, sizeof text.chars, "column %.100s", dtf_quote_text(name, strlen(name)).chars);
    else
        (void)snprintf(text.chars, sizeof text.chars, "column %zu (from 0)", cell);
    return text;
}

static dtf_status unknown_column(const dtf_table *table, const char *name) {
    if (!table->header_line)
        return dtf_invalid("no column is named \"%s\": found no header; give the columns' numbers, from 0", name);
    DTF_AUTO_FREE dtf_text known = {0};
    dtf_speller speller = {.wrong = name};
    for (size_t i = 0; i < table->name_count; i++) {
        dtf_list_name(&known, table->names[i], strlen(table->names[i]));
        dtf_speller_offer(&speller, table->names[i]);
    }
    return dtf_invalid("no column is named \"%s\": line %" PRId64 " has %s%s", name, table->header_line,
                       dtf_text_get(&known), dtf_speller_hint(&speller).chars);
}

static dtf_status add_named(const chooser *choice, const char *name, cell_list *cells) {
    void *found = find_name(choice, name);
    if (!found)
        return unknown_column(choice->table, name);
    if (found == &choice->twice)
        return dtf_invalid("line %" PRId64 " has two columns named \"%s\"; give the number of the one that is meant",
                           choice->table->header_line, name);
    DTF_PUSH(cells, (size_t)((const char **)found - choice->table->names));
    return DTF_OK;
}

static bool is_absent(const chooser *choice, size_t number) {
    return choice->absent && number < choice->absent_size && choice->absent[number];
}

static dtf_status add_item(const chooser *choice, const json_t *item, cell_list *cells) {
    int64_t first, last;
    const char *name = json_string_value(item);
    if (!dtf_column_span(item, &first, &last) || (name && find_name(choice, name)))
        return add_named(choice, name, cells);
    for (size_t number = choice->absent ? 0 : (size_t)first, cell = number; number <= (size_t)last; number++) {
        if (is_absent(choice, number))
            continue;
        if (number >= (size_t)first && cell >= choice->table->filled_cells)
            return dtf_invalid("there is no column %zu (from 0): found %zu column%s", number,
                               choice->table->filled_cells, choice->table->filled_cells == 1 ? "" : "s");
        if (number >= (size_t)first)
            DTF_PUSH(cells, cell);
        cell++;
    }
    return DTF_OK;
}

// Returns how many were newly marked. `*end` grows to take in the numbers.
static size_t mark_numbers(json_t *items, bool mark, bool *marks, size_t *end) {
    size_t changed = 0;
    int64_t first, last;
    for (size_t i = 0; i < dtf_item_count(items); i++) {
        for (bool span = dtf_column_span(dtf_item_at(items, i), &first, &last); span && first <= last; first++) {
            changed += marks[first] != mark;
            marks[first] = mark;
            *end = DTF_MAX(*end, (size_t)first + 1);
        }
    }
    return changed;
}

// A file given in place of a split's own may lack the numbered columns that are not read now, such as the label's.
static void find_absent(chooser *choice, size_t empty_cells) {
    const dtf_coders *coders = choice->table->coders;
    json_t *all = coders->items[0].column->source.split_columns;
    if (!all)
        return;
    DTF_AUTO_FREE bool *unread = DTF_NEW_ARRAY(bool, DTF_MAX_TABLE_COLUMNS);
    DTF_AUTO_FREE bool *excepted = DTF_NEW_ARRAY(bool, DTF_MAX_TABLE_COLUMNS);
    size_t end = 0, count = mark_numbers(all, true, unread, &end), full = 0;
    DTF_EACH (coder, coders) {
        const dtf_source *source = &coder->column->source;
        if (!source->columns && dtf_column_is_open(coder->column))
            return; // a narrower file may just have shorter examples
        count -= mark_numbers(source->columns, false, unread, &end);
        if (!source->columns)
            full = (size_t)coder->column->width + mark_numbers(source->except, true, excepted, &end);
        mark_numbers(source->except, false, excepted, &end);
    }
    full = DTF_MAX(full, end);
    size_t cells = choice->table->filled_cells;
    if (cells < full && cells - empty_cells <= full - count && full - count <= cells) {
        choice->absent = unread;
        choice->absent_size = end;
        unread = NULL;
    }
}

static bool is_unnamed(const dtf_table *table, size_t cell) {
    return cell < table->name_count && (!table->names[cell][0] || strncmp(table->names[cell], "Unnamed: ", 9) == 0);
}

// While there are too many, those go that nobody would think to except: empty ones at the end, then a nameless index.
static void drop_padding(dtf_table *table, size_t width, size_t empty_cells, cell_list *cells) {
    for (; cells->count > width && cells->items[cells->count - 1] >= table->cells - empty_cells; cells->count--)
        table->filled_cells = DTF_MIN(table->filled_cells, cells->items[cells->count - 1]);
    size_t named = 0;
    DTF_EACH (cell, cells)
        named += !is_unnamed(table, *cell);
    if (named != width)
        return;
    named = 0;
    DTF_EACH (cell, cells)
        if (!is_unnamed(table, *cell))
            cells->items[named++] = *cell;
    cells->count = named;
}

// The width of a column that takes any: all the cells but the empty ones at the end, and a nameless index before names.
static size_t unpadded_width(const dtf_table *table, size_t empty_cells, const cell_list *cells) {
    size_t count = cells->count, unnamed = 0;
    while (count > 0 && cells->items[count - 1] >= table->cells - empty_cells)
        count--;
    for (size_t i = 0; i < count; i++)
        unnamed += is_unnamed(table, cells->items[i]);
    return count - (count > 1 && unnamed == 1 && cells->items[0] == 0 && is_unnamed(table, 0));
}

// A file given in place of a split's own may lack a column that is left out by number. Then another has that number,
// which with an open axis only its name can show.
static void keep_trained(const chooser *choice, const dtf_column *column, bool *left_out) {
    if (!dtf_column_is_open(column) || !column->source.split_columns || dtf_names_a_column(column->source.except))
        return;
    for (size_t i = 0; i < json_array_size(column->trained_names); i++) {
        const char *name = json_string_value(json_array_get(column->trained_names, i));
        const char **found = name[0] ? find_name(choice, name) : NULL;
        if (found && (void *)found != &choice->twice)
            left_out[found - choice->table->names] = false;
    }
}

static dtf_status add_all_but(chooser *choice, const dtf_column *column, size_t empty_cells, cell_list *cells) {
    DTF_AUTO_FREE cell_list excepted = {0};
    dtf_status unknown = DTF_OK;
    for (size_t i = 0; i < dtf_item_count(column->source.except); i++)
        unknown = dtf_status_first(unknown, add_item(choice, dtf_item_at(column->source.except, i), &excepted));
    DTF_AUTO_FREE bool *left_out = DTF_NEW_ARRAY(bool, choice->table->cells);
    DTF_EACH (cell, &excepted)
        left_out[*cell] = true;
    keep_trained(choice, column, left_out);
    for (size_t cell = 0; cell < choice->table->filled_cells; cell++)
        if (!left_out[cell])
            DTF_PUSH(cells, cell);
    size_t width =
        column->width == DTF_UNKNOWN ? unpadded_width(choice->table, empty_cells, cells) : (size_t)column->width;
    drop_padding(choice->table, width, empty_cells, cells);
    // What is to be left out need not be there, if just the right number of columns is. With an open axis any number is
    // right, and a misspelt name would let the label in, so only a file in place of the split's own may lack it.
    bool may_lack = !dtf_column_is_open(column) || (column->source.split_columns && choice->table->header_line);
    if (cells->count != width || !may_lack)
        return unknown;
    dtf_status_free(unknown);
    return DTF_OK;
}

// Later files are read in the order of the first one's header, whatever their own.
static dtf_status follow_model(const chooser *choice, const dtf_table *model, size_t coder, cell_list *cells) {
    const dtf_table *table = choice->table;
    if (!model || !model->header_line || !table->header_line)
        return DTF_OK;
    bool same = true;
    for (size_t i = 0; i < cells->count; i++)
        same = same && strcmp(model->names[model->chosen[coder][i]], table->names[cells->items[i]]) == 0;
    size_t count = cells->count;
    cells->count = same ? count : 0;
    for (size_t i = cells->count; i < count; i++)
        DTF_TRY_IN(add_named(choice, model->names[model->chosen[coder][i]], cells), "unlike the first file");
    return DTF_OK;
}

// A header that shares no name with the training table's says nothing of the order.
static bool shares_a_name(const chooser *choice, const json_t *names) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (name[0] && find_name(choice, name))
            return true;
    }
    return false;
}

// Names that are empty or repeated cannot be looked up, but serve if all are in their places.
static bool has_names(const dtf_table *table, const cell_list *cells, const json_t *names) {
    bool same = cells->count == json_array_size(names);
    for (size_t i = 0; same && i < cells->count; i++)
        same = strcmp(table->names[cells->items[i]], json_string_value(json_array_get(names, i))) == 0;
    return same;
}

// A table of another length is read by place, so the names that it shares with the training table must be in order.
static dtf_status check_order(const chooser *choice, const json_t *names) {
    const char **last = NULL;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const char **found = name[0] ? find_name(choice, name) : NULL;
        if (!found || (void *)found == &choice->twice)
            continue;
        if (last && found < last)
            return dtf_invalid("found \"%s\" before \"%s\", unlike the training table; list the \"columns\" by name",
                               *found, *last);
        last = found;
    }
    return DTF_OK;
}

static dtf_status add_as_trained(chooser *choice, const dtf_column *column, size_t empty_cells, cell_list *cells) {
    dtf_status unknown = add_all_but(choice, column, empty_cells, cells);
    size_t width = column->width == DTF_UNKNOWN ? cells->count : (size_t)column->width;
    if (dtf_column_is_open(column) && width != json_array_size(column->trained_names))
        return unknown ? unknown : check_order(choice, column->trained_names);
    dtf_status_free(unknown);
    if (has_names(choice->table, cells, column->trained_names))
        return DTF_OK;
    cells->count = 0;
    for (size_t i = 0; i < json_array_size(column->trained_names); i++)
        DTF_TRY_IN(add_named(choice, json_string_value(json_array_get(column->trained_names, i)), cells),
                   "unlike the training table");
    return DTF_OK;
}

// Columns that are chosen by number stay where they are, so one that training had elsewhere is an error.
static dtf_status check_places(const chooser *choice, const json_t *names, const cell_list *cells) {
    for (size_t i = 0; i < cells->count && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        void *found = name[0] ? find_name(choice, name) : NULL;
        if (found && found != &choice->twice && found != &choice->table->names[cells->items[i]])
            return dtf_invalid("found %s where the training table has \"%s\"; list the \"columns\" by name",
                               dtf_table_column_text(choice->table, cells->items[i]).chars, name);
    }
    return DTF_OK;
}

static dtf_status wrong_width(const dtf_table *table, const dtf_column *column, const cell_list *cells) {
    DTF_AUTO_FREE dtf_text names = {0};
    DTF_EACH (cell, cells)
        if (*cell < table->name_count)
            dtf_list_name(&names, table->names[*cell], strlen(table->names[*cell]));
    bool maybe_decimal = strcmp(table->delimiter, ",") == 0 && table->cells == 2 && !table->header_line;
    return dtf_invalid("found %zu column%s%s%s%s, expected %" PRId64 " for examples of shape %s; choose them with "
                       "\"columns\" or \"except\"%s",
                       cells->count, cells->count == 1 ? "" : "s", names.length ? " (" : "", dtf_text_get(&names),
                       names.length ? ")" : "", column->width, dtf_shape_text(&column->spec.shape).chars,
                       maybe_decimal ? ", or set \"decimal\" to \",\" if each line is one number" : "");
}

static dtf_status choose(chooser *choice, const dtf_table *model, size_t coder, size_t empty_cells) {
    dtf_table *table = choice->table;
    const dtf_column *column = table->coders->items[coder].column;
    DTF_AUTO_FREE cell_list cells = {0};
    for (size_t i = 0; i < dtf_item_count(column->source.columns); i++)
        DTF_TRY(add_item(choice, dtf_item_at(column->source.columns, i), &cells));
    if (!column->source.columns && shares_a_name(choice, column->trained_names))
        DTF_TRY(add_as_trained(choice, column, empty_cells, &cells));
    else if (!column->source.columns)
        DTF_TRY(add_all_but(choice, column, empty_cells, &cells));
    if (column->width == DTF_UNKNOWN && cells.count == 0)
        return dtf_invalid("no column is left for examples of shape %s", dtf_shape_text(&column->asked).chars);
    if (column->width != DTF_UNKNOWN && (int64_t)cells.count != column->width)
        return dtf_column_explain_size(column, wrong_width(table, column, &cells));
    if (!column->source.columns)
        DTF_TRY(follow_model(choice, model, coder, &cells));
    else if (dtf_column_is_open(column) && cells.count != json_array_size(column->trained_names))
        DTF_TRY(check_order(choice, column->trained_names));
    else
        DTF_TRY(check_places(choice, column->trained_names, &cells));
    table->widths[coder] = (int64_t)cells.count;
    table->chosen[coder] = DTF_ARENA_ARRAY(&table->arena, size_t, cells.count);
    for (size_t i = 0; i < cells.count; i++)
        table->chosen[coder][i] = cells.items[i];
    return DTF_OK;
}

dtf_status dtf_table_choose_cells(dtf_table *table, const dtf_table *model, size_t empty_cells) {
    DTF_CLEANUP(free_chooser) chooser choice = {.table = table};
    index_names(&choice);
    find_absent(&choice, empty_cells);
    table->chosen = DTF_ARENA_ARRAY(&table->arena, size_t *, table->coders->count);
    table->widths = DTF_ARENA_ARRAY(&table->arena, int64_t, table->coders->count);
    // Listed columns go first, since the others may decide that the last cells are only padding.
    for (int listed = 1; listed >= 0; listed--) {
        for (size_t i = 0; i < table->coders->count; i++) {
            const dtf_column *column = table->coders->items[i].column;
            if ((column->source.columns != NULL) != listed)
                continue;
            DTF_TRY_IN(choose(&choice, model, i, empty_cells), "for placeholder \"%s\"", column->placeholder);
            for (int64_t position = 0; position < table->widths[i]; position++)
                empty_cells = DTF_MIN(empty_cells, table->cells - 1 - table->chosen[i][position]);
        }
    }
    return DTF_OK;
}
