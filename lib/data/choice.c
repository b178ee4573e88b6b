#include "data/choice.h"

#include <inttypes.h>
#include <stdio.h>
#include <utf8proc.h>

#include "base/json.h"
#include "data/coder.h"

enum { NOWHERE = -1, TWICE = -2 };

// From a name, as it is and folded, to its cell.
typedef struct {
    json_t *exact, *folded;
} name_index;

typedef struct {
    const dtf_decoding *decoding;
    dtf_choice *choice;
    const dtf_header *header;
    name_index names;
    size_t empty_cells;
    bool *absent; // by a column's number in the graph file: left out of this file. NULL if none is
    size_t absent_size;
} chooser;

char *dtf_folded_name(const char *name) {
    size_t comment = name[0] == '#' ? 1 + strspn(name + 1, " ") : 0;
    name += name[comment] ? comment : 0;
    char *folded = (char *)utf8proc_NFKC_Casefold((const utf8proc_uint8_t *)name);
    return folded ? folded : dtf_strdup(name);
}

static void free_index(name_index *index) {
    json_decref(index->exact);
    json_decref(index->folded);
}

static void free_chooser(chooser *file) {
    free_index(&file->names);
    free(file->absent);
}

static void index_name(json_t *cells, const char *name, size_t cell) {
    json_object_set_new_nocheck(cells, name, json_integer(json_object_get(cells, name) ? TWICE : (json_int_t)cell));
}

static name_index index_names(const dtf_header *header) {
    name_index index = {json_object(), json_object()};
    for (size_t cell = 0; header->names && cell < header->cells; cell++) {
        DTF_AUTO_FREE char *folded = dtf_folded_name(header->names[cell]);
        index_name(index.exact, header->names[cell], cell);
        index_name(index.folded, folded, cell);
    }
    return index;
}

// A cell, NOWHERE or TWICE.
static int64_t find_name(const name_index *index, const char *name) {
    const json_t *found = json_object_get(index->exact, name);
    if (!found) {
        DTF_AUTO_FREE char *folded = dtf_folded_name(name);
        found = json_object_get(index->folded, folded);
    }
    return found ? json_integer_value(found) : NOWHERE;
}

static const char *name_at(const json_t *names, size_t index) {
    return json_string_value(json_array_get(names, index));
}

// An empty name says nothing of where a column is.
static int64_t find_name_at(const chooser *file, const json_t *names, size_t index) {
    return name_at(names, index)[0] ? find_name(&file->names, name_at(names, index)) : NOWHERE;
}

dtf_phrase dtf_cell_text(const dtf_header *header, size_t cell) {
    dtf_phrase text;
    const char *name = header->names && cell < header->cells ? header->names[cell] : "";
    if (name[0])
        (void)snprintf(text.chars, sizeof text.chars, "column %.100s", dtf_quote_text(name, strlen(name)).chars);
    else
        (void)snprintf(text.chars, sizeof text.chars, "column %zu (from 0)", cell);
    return text;
}

static dtf_phrase place_text(const dtf_header *header) {
    dtf_phrase text = {"the file"};
    if (header->line)
        (void)snprintf(text.chars, sizeof text.chars, "line %" PRId64, header->line);
    return text;
}

static dtf_status unknown_column(const dtf_header *header, const char *name) {
    if (!header->names)
        return dtf_invalid("no column is named \"%s\": found no header; give the columns' numbers, from 0", name);
    DTF_AUTO_FREE dtf_text known = {0};
    dtf_speller speller = {.wrong = name};
    for (size_t i = 0; i < header->cells; i++) {
        dtf_list_name(&known, header->names[i], strlen(header->names[i]));
        dtf_speller_offer(&speller, header->names[i]);
    }
    return dtf_invalid("no column is named \"%s\": %s has %s%s", name, place_text(header).chars, dtf_text_get(&known),
                       dtf_speller_hint(&speller).chars);
}

static dtf_status add_named(const chooser *file, const char *name, dtf_cell_list *cells) {
    int64_t found = find_name(&file->names, name);
    if (found == NOWHERE)
        return unknown_column(file->header, name);
    if (found == TWICE)
        return dtf_invalid("%s has two columns named \"%s\"; give the number of the one that is meant",
                           place_text(file->header).chars, name);
    DTF_PUSH(cells, (size_t)found);
    return DTF_OK;
}

static bool is_absent(const chooser *file, size_t number) {
    return file->absent && number < file->absent_size && file->absent[number];
}

static dtf_status add_item(const chooser *file, const json_t *item, dtf_cell_list *cells) {
    int64_t first, last;
    const char *name = json_string_value(item);
    if (!dtf_column_span(item, &first, &last) || (name && find_name(&file->names, name) != NOWHERE))
        return add_named(file, name, cells);
    size_t filled = file->choice->filled_cells;
    for (size_t number = file->absent ? 0 : (size_t)first, cell = number; number <= (size_t)last; number++) {
        if (is_absent(file, number))
            continue;
        if (number >= (size_t)first && cell >= filled)
            return dtf_invalid("there is no column %zu (from 0): found %zu column%s", number, filled,
                               filled == 1 ? "" : "s");
        if (number >= (size_t)first)
            DTF_PUSH(cells, cell);
        cell++;
    }
    return DTF_OK;
}

// How many cells a column must have, or DTF_UNKNOWN if its width does not tell.
static int64_t wanted_cells(const chooser *file, const dtf_column *column, const dtf_cell_list *cells) {
    const dtf_source *source = &column->source;
    bool lists = source->split || source->pad || source->max_length != DTF_NO_OPTION || source->carried ||
                 column->lists.per_example;
    DTF_EACH (cell, cells)
        lists = lists || (file->header->lists && file->header->lists[*cell]);
    return lists ? DTF_UNKNOWN : column->width;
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
static void find_absent(chooser *file) {
    json_t *all = NULL;
    for (size_t i = 0; !all && i < file->decoding->count; i++)
        all = file->decoding->columns[i]->source.split_columns;
    if (!all)
        return;
    DTF_AUTO_FREE bool *unread = DTF_NEW_ARRAY(bool, DTF_MAX_TABLE_COLUMNS);
    DTF_AUTO_FREE bool *excepted = DTF_NEW_ARRAY(bool, DTF_MAX_TABLE_COLUMNS);
    size_t end = 0, count = mark_numbers(all, true, unread, &end), full = 0;
    for (size_t i = 0; i < file->decoding->count; i++) {
        const dtf_column *column = file->decoding->columns[i];
        const dtf_source *source = &column->source;
        if (source->carried)
            continue;
        int64_t wanted = wanted_cells(file, column, &(dtf_cell_list){0});
        if (!source->columns && (dtf_column_is_open(column) || wanted == DTF_UNKNOWN))
            return; // a narrower file may just have shorter examples
        count -= mark_numbers(source->columns, false, unread, &end);
        if (!source->columns)
            full = (size_t)wanted + mark_numbers(source->except, true, excepted, &end);
        mark_numbers(source->except, false, excepted, &end);
    }
    full = DTF_MAX(full, end);
    size_t cells = file->header->cells;
    if (cells < full && cells - file->empty_cells <= full - count && full - count <= cells) {
        file->absent = unread;
        file->absent_size = end;
        unread = NULL;
    }
}

static bool is_unnamed(const dtf_header *header, size_t cell) {
    const char *name = header->names ? header->names[cell] : NULL;
    return name && (!name[0] || strncmp(name, "Unnamed: ", 9) == 0);
}

static bool is_padding(const chooser *file, size_t cell) {
    return cell >= file->header->cells - file->empty_cells;
}

// While there are too many, those go that nobody would think to except: empty ones at the end, then a nameless index.
static void drop_padding(const chooser *file, size_t wanted, dtf_cell_list *cells) {
    for (; cells->count > wanted && is_padding(file, cells->items[cells->count - 1]); cells->count--)
        file->choice->filled_cells = DTF_MIN(file->choice->filled_cells, cells->items[cells->count - 1]);
    size_t named = 0;
    DTF_EACH (cell, cells)
        named += !is_unnamed(file->header, *cell);
    if (named != wanted)
        return;
    named = 0;
    DTF_EACH (cell, cells)
        if (!is_unnamed(file->header, *cell))
            cells->items[named++] = *cell;
    cells->count = named;
}

// For a column that takes any number: all the cells but the empty ones at the end, and a nameless index before names.
static size_t count_unpadded(const chooser *file, const dtf_cell_list *cells) {
    size_t count = cells->count, unnamed = 0;
    while (count > 0 && is_padding(file, cells->items[count - 1]))
        count--;
    for (size_t i = 0; i < count; i++)
        unnamed += is_unnamed(file->header, cells->items[i]);
    bool index = count > 1 && unnamed == 1 && cells->items[0] == 0 && is_unnamed(file->header, 0);
    return count - index;
}

// A file given in place of a split's own may lack a column that is left out by number. Then another has that number,
// which with an open axis only its name can show.
static void keep_trained(const chooser *file, const dtf_column *column, bool *left_out) {
    if (!dtf_column_is_open(column) || !column->source.split_columns || dtf_names_a_column(column->source.except))
        return;
    for (size_t i = 0; i < json_array_size(column->trained_names); i++) {
        int64_t found = find_name_at(file, column->trained_names, i);
        if (found >= 0)
            left_out[found] = false;
    }
}

static void set_aside(const chooser *file, const dtf_column *column, bool *left_out) {
    if (!file->header->aside)
        return;
    memcpy(left_out, file->header->aside, file->header->cells * sizeof *left_out);
    for (size_t i = 0; i < json_array_size(column->trained_names); i++) {
        int64_t found = find_name_at(file, column->trained_names, i);
        if (found >= 0)
            left_out[found] = false;
    }
}

static dtf_status add_all_but(const chooser *file, const dtf_column *column, dtf_cell_list *cells) {
    DTF_AUTO_FREE dtf_cell_list excepted = {0};
    dtf_status unknown = DTF_OK;
    for (size_t i = 0; i < dtf_item_count(column->source.except); i++)
        unknown = dtf_status_first(unknown, add_item(file, dtf_item_at(column->source.except, i), &excepted));
    DTF_AUTO_FREE bool *left_out = DTF_NEW_ARRAY(bool, file->header->cells);
    set_aside(file, column, left_out);
    DTF_EACH (cell, &excepted)
        left_out[*cell] = true;
    keep_trained(file, column, left_out);
    for (size_t cell = 0; cell < file->choice->filled_cells; cell++)
        if (!left_out[cell])
            DTF_PUSH(cells, cell);
    int64_t wanted = wanted_cells(file, column, cells);
    size_t count = wanted == DTF_UNKNOWN ? count_unpadded(file, cells) : (size_t)wanted;
    drop_padding(file, count, cells);
    // What is to be left out need not be there, if just the right number of columns is. Where any number is right, a
    // misspelt name would let the label in, so only a file in place of the split's own may lack it.
    bool may_lack =
        (wanted != DTF_UNKNOWN && !dtf_column_is_open(column)) || (column->source.split_columns && file->header->names);
    if (cells->count != count || !may_lack)
        return unknown;
    dtf_status_free(unknown);
    return DTF_OK;
}

// A header that shares no name with another says nothing of the order.
static bool shares_a_name(const chooser *file, const json_t *names) {
    for (size_t i = 0; i < json_array_size(names); i++)
        if (find_name_at(file, names, i) != NOWHERE)
            return true;
    return false;
}

// Names that are empty or repeated cannot be looked up, but serve if they are in their places.
static dtf_status follow_names(const chooser *file, const json_t *names, dtf_cell_list *cells) {
    bool same = cells->count == json_array_size(names);
    for (size_t i = 0; same && i < cells->count; i++)
        same = strcmp(file->header->names[cells->items[i]], name_at(names, i)) == 0;
    cells->count = same ? cells->count : 0;
    for (size_t i = cells->count; i < json_array_size(names); i++)
        DTF_TRY(add_named(file, name_at(names, i), cells));
    return DTF_OK;
}

// A table of another length is read by place, so the names that it shares with the training table must be in order.
static dtf_status check_order(const chooser *file, const json_t *names) {
    int64_t last = NOWHERE;
    for (size_t i = 0; i < json_array_size(names); i++) {
        int64_t found = find_name_at(file, names, i);
        if (found >= 0 && found < last)
            return dtf_invalid("found \"%s\" before \"%s\", unlike the training table; list the \"columns\" by name",
                               file->header->names[found], file->header->names[last]);
        last = DTF_MAX(last, found);
    }
    return DTF_OK;
}

static dtf_status add_as_trained(const chooser *file, const dtf_column *column, dtf_cell_list *cells) {
    dtf_status unknown = add_all_but(file, column, cells);
    int64_t wanted = wanted_cells(file, column, cells);
    size_t count = wanted == DTF_UNKNOWN ? cells->count : (size_t)wanted;
    if (dtf_column_is_open(column) && count != json_array_size(column->trained_names))
        return unknown ? unknown : check_order(file, column->trained_names);
    dtf_status_free(unknown);
    return dtf_context(follow_names(file, column->trained_names, cells), "unlike the training table");
}

// Columns that are chosen by number stay where they are, so one that training had elsewhere is an error.
static dtf_status check_places(const chooser *file, const json_t *names, const dtf_cell_list *cells) {
    for (size_t i = 0; i < cells->count && i < json_array_size(names); i++) {
        int64_t found = find_name_at(file, names, i);
        if (found >= 0 && (size_t)found != cells->items[i])
            return dtf_invalid("found %s where the training table has \"%s\"; list the \"columns\" by name",
                               dtf_cell_text(file->header, cells->items[i]).chars, name_at(names, i));
    }
    return DTF_OK;
}

static dtf_status check_count(const chooser *file, const dtf_column *column, const dtf_cell_list *cells) {
    int64_t wanted = wanted_cells(file, column, cells);
    if (wanted == DTF_UNKNOWN && cells->count == 0)
        return dtf_invalid("no column is left for examples of shape %s", dtf_shape_text(&column->asked).chars);
    if (wanted == DTF_UNKNOWN || (int64_t)cells->count == wanted)
        return DTF_OK;
    DTF_AUTO_FREE dtf_text names = {0};
    for (size_t i = 0; file->header->names && i < cells->count; i++)
        dtf_list_name(&names, file->header->names[cells->items[i]], strlen(file->header->names[cells->items[i]]));
    bool maybe_decimal = file->header->cells == 2 && !file->header->names && wanted == 1;
    return dtf_column_explain_size(
        column, dtf_invalid("found %zu column%s%s%s%s, expected %" PRId64 " for examples of shape %s; choose them with "
                            "\"columns\" or \"except\"%s",
                            cells->count, cells->count == 1 ? "" : "s", names.length ? " (" : "", dtf_text_get(&names),
                            names.length ? ")" : "", wanted, dtf_shape_text(&column->spec.shape).chars,
                            maybe_decimal ? ", or set \"decimal\" to \",\" if each line is one number" : ""));
}

// Numbered columns may have other names in a later file, as long as those are not the first file's in another order.
static bool is_renamed(const chooser *file, const dtf_choice *first, const json_t *names, const dtf_cell_list *cells) {
    DTF_CLEANUP(free_index) name_index earlier = index_names(&first->header);
    for (size_t i = 0; i < cells->count; i++) {
        int64_t here = find_name_at(file, names, i), there = find_name(&earlier, file->header->names[cells->items[i]]);
        if ((here >= 0 && (size_t)here != cells->items[i]) || (there >= 0 && (size_t)there != cells->items[i]))
            return false;
    }
    return file->header->cells == first->header.cells;
}

static dtf_status choose(const chooser *file, const dtf_choice *first, size_t index) {
    const dtf_column *column = file->decoding->columns[index];
    json_t *listed = column->source.columns;
    dtf_cell_list *cells = &file->choice->chosen[index];
    chooser as_it_is = *file; // a carried column's number is that in this file
    as_it_is.absent = NULL;
    for (size_t i = 0; i < dtf_item_count(listed); i++)
        DTF_TRY(add_item(column->source.carried ? &as_it_is : file, dtf_item_at(listed, i), cells));
    if (!listed)
        DTF_TRY((shares_a_name(file, column->trained_names) ? add_as_trained : add_all_but)(file, column, cells));
    DTF_TRY(check_count(file, column, cells));
    json_auto_t *earlier = first && file->header->names ? dtf_choice_names(first, index) : NULL;
    if (earlier && listed && cells->count == json_array_size(earlier) && is_renamed(file, first, earlier, cells))
        return DTF_OK;
    if (earlier)
        return dtf_context(follow_names(file, earlier, cells), "unlike the first file");
    if (!listed)
        return DTF_OK;
    if (dtf_column_is_open(column) && cells->count != json_array_size(column->trained_names))
        return check_order(file, column->trained_names);
    return check_places(file, column->trained_names, cells);
}

static void copy_header(const dtf_header *header, dtf_choice *choice) {
    const char **names = header->names ? DTF_ARENA_ARRAY(&choice->arena, const char *, header->cells) : NULL;
    bool *lists = header->lists ? DTF_ARENA_ARRAY(&choice->arena, bool, header->cells) : NULL;
    for (size_t i = 0; names && i < header->cells; i++)
        names[i] = dtf_arena_strdup(&choice->arena, header->names[i]);
    for (size_t i = 0; lists && i < header->cells; i++)
        lists[i] = header->lists[i];
    choice->header = *header;
    choice->header.names = names;
    choice->header.lists = lists;
    if (header->aside)
        choice->header.aside = memcpy(DTF_ARENA_ARRAY(&choice->arena, bool, header->cells), header->aside,
                                      header->cells * sizeof *header->aside);
}

dtf_status dtf_choose_cells(const dtf_decoding *decoding, const dtf_header *header, const dtf_choice *first,
                            dtf_choice *choice) {
    *choice = (dtf_choice){.chosen = DTF_NEW_ARRAY(dtf_cell_list, decoding->count),
                           .column_count = decoding->count,
                           .filled_cells = header->cells};
    copy_header(header, choice);
    DTF_CLEANUP(free_chooser)
    chooser file = {decoding, choice, header, index_names(header), .empty_cells = header->empty_cells};
    find_absent(&file);
    // Listed columns go first, since the others may decide that the last cells are only padding.
    for (int listed = 1; listed >= 0; listed--) {
        for (size_t i = 0; i < decoding->count; i++) {
            if ((decoding->columns[i]->source.columns != NULL) != listed)
                continue;
            DTF_TRY_IN(choose(&file, first, i), "for %s", dtf_column_text(decoding->columns[i]).chars);
            DTF_EACH (cell, &choice->chosen[i])
                if (!decoding->columns[i]->source.carried)
                    file.empty_cells = DTF_MIN(file.empty_cells, header->cells - 1 - *cell);
        }
    }
    return DTF_OK;
}

void dtf_choice_free(dtf_choice *choice) {
    for (size_t i = 0; i < choice->column_count; i++)
        free(choice->chosen[i].items);
    free(choice->chosen);
    dtf_arena_free(&choice->arena);
    *choice = (dtf_choice){0};
}

dtf_status dtf_choice_settle(const dtf_choice *choice, const dtf_decoding *decoding, const char *path) {
    for (size_t i = 0; i < choice->column_count; i++) {
        bool lists = false;
        DTF_EACH (cell, &choice->chosen[i])
            lists = lists || (choice->header.lists && choice->header.lists[*cell]);
        DTF_TRY(dtf_column_take_cells(decoding->columns[i], path, (int64_t)choice->chosen[i].count, lists));
    }
    return DTF_OK;
}

void dtf_choice_add_facts(const dtf_choice *choice, const dtf_decoding *decoding) {
    for (size_t i = 0; i < choice->column_count; i++) {
        json_t *cells = json_array(), *facts = decoding->columns[i]->file_facts;
        DTF_EACH (cell, &choice->chosen[i])
            json_array_append_new(cells, json_integer((json_int_t)*cell));
        json_t *last = json_array_get(facts, json_array_size(facts) - 1);
        json_object_set_new(last, "columns", cells);
        if (choice->header.names)
            json_object_set_new(last, "names", dtf_choice_names(choice, i));
    }
}

json_t *dtf_choice_names(const dtf_choice *choice, size_t column) {
    if (!choice->header.names)
        return NULL;
    json_t *names = json_array();
    DTF_EACH (cell, &choice->chosen[column])
        json_array_append_new(names, dtf_json_text(choice->header.names[*cell]));
    return names;
}
