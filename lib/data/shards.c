#include "data/shards.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/json.h"

#define DIGITS "0123456789"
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

// The numbers of each mark, as in "3 12 ".
static json_t *numbers_of(const json_t *marks) {
    json_t *all = json_array(), *mark;
    size_t i;
    json_array_foreach (marks, i, mark) {
        DTF_AUTO_FREE dtf_text numbers = {0};
        for (const char *c = json_string_value(mark); *(c += strcspn(c, DIGITS)); c += strspn(c, DIGITS))
            dtf_text_printf(&numbers, "%.*s ", (int)strspn(c, DIGITS), c);
        json_array_append_new(all, json_string_nocheck(dtf_text_get(&numbers)));
    }
    return all;
}

static json_t *set_of(const json_t *marks) {
    json_t *set = json_object(), *mark;
    size_t i;
    json_array_foreach (marks, i, mark)
        json_object_set_new_nocheck(set, json_string_value(mark), json_true());
    return set;
}

// The first place at which two lists of marks differ, if they have so many in common; or else their length.
static size_t first_mismatch(const json_t *a, const json_t *b, size_t least_shared) {
    json_auto_t *a_set = set_of(a), *b_set = set_of(b);
    size_t count = json_array_size(a), first = count, shared = 0, i;
    json_t *mark;
    json_array_foreach (b, i, mark) {
        shared += json_object_get(a_set, json_string_value(mark)) != NULL;
        if (!json_equal(mark, json_array_get(a, i)))
            first = DTF_MIN(first, i);
    }
    return shared >= least_shared && json_object_size(a_set) == count && json_object_size(b_set) == count ? first
                                                                                                          : count;
}

static bool lists_each_file(const dtf_column *column) {
    return dtf_item_count(column->source.path) == column->files.count;
}

// Shards of one size line up in any order, so only their names can tell. Those that have most of their numbers in
// common are numbered alike, unless they were paired by hand.
static dtf_status check_marks(const dtf_column *a, const dtf_column *b) {
    json_auto_t *a_marks = shard_marks(&a->files), *b_marks = shard_marks(&b->files);
    size_t count = a->files.count, first = first_mismatch(a_marks, b_marks, count);
    bool reordered = first < count;
    if (!reordered && !json_equal(a_marks, b_marks) && !(lists_each_file(a) && lists_each_file(b))) {
        json_auto_t *a_numbers = numbers_of(a_marks), *b_numbers = numbers_of(b_marks);
        first = first_mismatch(a_numbers, b_numbers, (count + 1) / 2);
    }
    if (first == count)
        return DTF_OK;
    return dtf_invalid("the files of \"%s\" and \"%s\" do not line up: %s would be paired with %s; %s", a->placeholder,
                       b->placeholder, a->files.items[first].path, b->files.items[first].path,
                       reordered ? ADVICE : "if none is missing, number them alike, or list each file in both paths");
}

// Not as with hexadecimal ids, whose numbers give no order.
static bool each_has_one_number(const json_t *marks) {
    size_t i;
    const json_t *mark;
    json_array_foreach (marks, i, mark) {
        const char *text = json_string_value(mark), *slash = strrchr(text, '/');
        const char *number = strpbrk(slash ? slash : text, DIGITS);
        if (!number || strpbrk(number + strspn(number, DIGITS), DIGITS))
            return false;
    }
    return true;
}

static dtf_status check_image_numbering(const dtf_column *images, const dtf_column *other) {
    json_auto_t *marks = json_is_array(images->source.path) ? NULL : shard_marks(&images->files);
    size_t count = each_has_one_number(marks) ? json_array_size(marks) : 0;
    for (size_t i = 1; i < count; i++)
        if (strverscmp(json_string_value(json_array_get(marks, i - 1)), json_string_value(json_array_get(marks, i))) >
            0)
            return dtf_invalid(
                "the images of \"%s\" may not line up with the examples of \"%s\": %s comes before %s; "
                "for the order of their numbers, give globs such as [\"?.png\", \"??.png\"], and if this "
                "order is meant, put the path in a list",
                images->placeholder, other->placeholder, images->files.items[i - 1].path, images->files.items[i].path);
    return DTF_OK;
}

// Another source that is cut otherwise may have its examples in either order.
static dtf_status check_numbering(const dtf_column *column, const dtf_column *other) {
    if (lists_each_file(column))
        return DTF_OK;
    if (column->format == DTF_DATA_IMAGES)
        return check_image_numbering(column, other);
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

// Bytes run on from one file to the next.
static bool has_shards(const dtf_column *column, bool with_images) {
    return column->format != DTF_DATA_BYTES && (with_images || column->format != DTF_DATA_IMAGES);
}

static dtf_status check_against_finest(const dtf_dataset *dataset, bool with_images) {
    const dtf_column *finest = NULL, *end = dataset->columns + dataset->count;
    for (const dtf_column *column = dataset->columns; column < end; column++)
        if (has_shards(column, with_images) && (!finest || column->files.count > finest->files.count))
            finest = column;
    for (const dtf_column *column = dataset->columns; finest && column < end; column++)
        if (has_shards(column, with_images))
            DTF_TRY(check_pair(finest, column));
    return DTF_OK;
}

// An image's file is an example, so images line up with shards that do not line up with each other.
dtf_status dtf_check_shards(const dtf_dataset *dataset) {
    DTF_TRY(check_against_finest(dataset, false));
    for (const dtf_column *column = dataset->columns; column < dataset->columns + dataset->count; column++)
        if (column->format == DTF_DATA_IMAGES)
            return check_against_finest(dataset, true);
    return DTF_OK;
}
