#include "data/shards.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/json.h"

#define ADVICE \
    "a glob's matches are sorted by their bytes, so list the files in order, or number them with as many digits"

static int64_t examples_in(const dtf_column *column, size_t file) {
    return dtf_column_examples_before(column, file + 1) - dtf_column_examples_before(column, file);
}

// Each of the fewer files must end where one of the others does.
static dtf_status check_ends(const dtf_column *fewer, const dtf_column *more) {
    for (size_t i = 0, j = 0; i < fewer->files.count; i++) {
        int64_t end = dtf_column_examples_before(fewer, i + 1);
        while (j + 1 < more->files.count && dtf_column_examples_before(more, j + 1) < end)
            j++;
        if (end > 0 && dtf_column_examples_before(more, j + 1) != end)
            return dtf_invalid("the shards of \"%s\" and \"%s\" do not line up: %s has %" PRId64
                               " examples, but %s has "
                               "%" PRId64 "; " ADVICE,
                               fewer->placeholder, more->placeholder, fewer->files.items[i].path, examples_in(fewer, i),
                               more->files.items[j].path, examples_in(more, j));
    }
    return DTF_OK;
}

// What tells each file from the source's others: its path less what all have before and after, and less the zeros
// before a number.
static json_t *shard_marks(const dtf_data_files *files) {
    const char *first = files->items[0].path;
    size_t length = strlen(first), before = length, after = length;
    DTF_EACH (file, files) {
        size_t own = strlen(file->path), same = 0;
        while (same < before && file->path[same] == first[same])
            same++;
        before = same;
        for (same = 0; same < after && same < own && file->path[own - 1 - same] == first[length - 1 - same];)
            same++;
        after = same;
    }
    while (before > 0 && isdigit((unsigned char)first[before - 1]))
        before--;
    while (after > 0 && isdigit((unsigned char)first[length - after]))
        after--;
    json_t *marks = json_array();
    DTF_EACH (file, files) {
        DTF_AUTO_FREE dtf_text mark = {0};
        const char *start = file->path + before, *end = file->path + strlen(file->path) - after;
        for (const char *c = start; c < end; c++)
            if (*c != '0' || !isdigit((unsigned char)c[1]) ||
                (mark.length && isdigit((unsigned char)mark.chars[mark.length - 1])))
                dtf_text_append(&mark, c, 1);
        json_array_append_new(marks, json_string_nocheck(dtf_text_get(&mark)));
    }
    return marks;
}

// Shards of one size line up in any order, so only their names can tell.
static dtf_status check_marks(const dtf_column *a, const dtf_column *b) {
    json_auto_t *a_marks = shard_marks(&a->files), *b_marks = shard_marks(&b->files), *known = json_object();
    size_t i, first_moved = a->files.count;
    json_t *mark;
    json_array_foreach (a_marks, i, mark)
        json_object_set_new_nocheck(known, json_string_value(mark), json_true());
    json_array_foreach (b_marks, i, mark) {
        if (!json_object_get(known, json_string_value(mark)))
            return DTF_OK;
        if (!json_equal(mark, json_array_get(a_marks, i)))
            first_moved = DTF_MIN(first_moved, i);
    }
    if (first_moved == a->files.count)
        return DTF_OK;
    return dtf_invalid("the shards of \"%s\" and \"%s\" do not line up: %s would be paired with %s; " ADVICE,
                       a->placeholder, b->placeholder, a->files.items[first_moved].path,
                       b->files.items[first_moved].path);
}

// Another source that is cut otherwise may have its examples in either order.
static dtf_status check_numbering(const dtf_column *column, const dtf_column *other) {
    if (dtf_item_count(column->source.path) == column->files.count)
        return DTF_OK;
    json_auto_t *marks = shard_marks(&column->files);
    for (size_t i = 1; dtf_item_count(column->source.path) == 1 && i < column->files.count; i++) {
        const char *earlier = json_string_value(json_array_get(marks, i - 1));
        const char *later = json_string_value(json_array_get(marks, i));
        if (strverscmp(earlier, later) > 0)
            return dtf_invalid(
                "the shards of \"%s\" may not line up with the examples of \"%s\": %s comes before %s; " ADVICE,
                column->placeholder, other->placeholder, column->files.items[i - 1].path, column->files.items[i].path);
    }
    return DTF_OK;
}

static dtf_status check_pair(const dtf_column *a, const dtf_column *b) {
    const dtf_column *fewer = a->files.count <= b->files.count ? a : b, *more = fewer == a ? b : a;
    if (more->files.count == 1 || json_equal(a->source.path, b->source.path))
        return DTF_OK;
    DTF_TRY(check_ends(fewer, more));
    if (a->files.count == b->files.count)
        return check_marks(a, b);
    DTF_TRY(check_numbering(more, fewer));
    return check_numbering(fewer, more);
}

// Bytes run on from one file to the next, and an image's file is an example.
static bool has_shards(const dtf_column *column) {
    return column->format != DTF_DATA_BYTES && column->format != DTF_DATA_IMAGES;
}

dtf_status dtf_check_shards(const dtf_dataset *dataset) {
    const dtf_column *finest = NULL, *end = dataset->columns + dataset->count;
    for (const dtf_column *column = dataset->columns; column < end; column++)
        if (has_shards(column) && (!finest || column->files.count > finest->files.count))
            finest = column;
    for (const dtf_column *column = dataset->columns; finest && column < end; column++)
        if (has_shards(column))
            DTF_TRY(check_pair(finest, column));
    return DTF_OK;
}
