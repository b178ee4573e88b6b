#include "formats/npy.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"

#define MAGIC "\x93NUMPY"

enum { MAGIC_BYTES = 6, LONGEST_HEADER = 1 << 16, HEADER_ALIGNMENT = 64, FIRST_READ_NUMBERS = 1 << 16 };

// Indexed by type. NumPy has no bfloat16.
static const char *const type_codes[] = {"b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", NULL, "f4", "f8"};

bool dtf_npy_matches(const unsigned char *head, size_t length) {
    return length >= MAGIC_BYTES && memcmp(head, MAGIC, MAGIC_BYTES) == 0;
}

// The header is a Python dictionary. Each of these parsers moves `*at` past what it has taken.
static bool take(const char **at, const char *token) {
    *at += strspn(*at, " \t\r\n");
    bool found = strncmp(*at, token, strlen(token)) == 0;
    if (found)
        *at += strlen(token);
    return found;
}

static bool take_string(const char **at, dtf_phrase *string) {
    if (!take(at, "'") && !take(at, "\""))
        return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end || (size_t)(end - *at) >= sizeof string->chars)
        return false;
    *string = (dtf_phrase){""};
    memcpy(string->chars, *at, (size_t)(end - *at));
    *at = end + 1;
    return true;
}

static dtf_status malformed(const char *at) {
    dtf_phrase found = {""};
    for (size_t i = 0; i < 20 && at[i] >= ' ' && at[i] <= '~'; i++)
        found.chars[i] = at[i];
    return dtf_invalid("cannot read the header at \"%s\"; expected a dictionary of descr, fortran_order and shape",
                       found.chars);
}

static dtf_status parse_descr(const char **at, dtf_array_header *header) {
    dtf_phrase descr;
    if (take(at, "["))
        return dtf_invalid("found a structured array, expected a plain array of numbers; save each field by itself");
    if (!take_string(at, &descr))
        return malformed(*at);
    const char *code = descr.chars + (descr.chars[0] && strchr("<>|=", descr.chars[0]));
    header->big_endian = descr.chars[0] == '>';
    for (size_t type = 0; type < DTF_COUNT(type_codes); type++) {
        header->type = (dtf_number_type)type;
        if (type_codes[type] && strcmp(code, type_codes[type]) == 0)
            return DTF_OK;
    }
    dtf_make_printable(descr.chars);
    return dtf_invalid("found dtype '%s'%s, expected bool, integers or floats of up to 64 bits; convert it with astype",
                       descr.chars, code[0] == 'O' ? " (pickled objects)" : "");
}

static dtf_status parse_shape(const char **at, dtf_shape *shape) {
    if (!take(at, "("))
        return malformed(*at);
    for (shape->rank = 0; !take(at, ")");) {
        if (**at < '0' || **at > '9')
            return malformed(*at);
        if (shape->rank == DTF_MAX_RANK)
            return dtf_invalid("the array has more than %d dimensions", DTF_MAX_RANK);
        char *end;
        shape->dims[shape->rank++] = strtoll(*at, &end, 10);
        *at = end;
        take(at, "L");
        if (!take(at, ",") && **at != ')')
            return malformed(*at);
    }
    return DTF_OK;
}

static dtf_status parse_dictionary(const char *at, dtf_array_header *header) {
    bool has_descr = false, has_order = false, has_shape = false;
    if (!take(&at, "{"))
        return malformed(at);
    while (!take(&at, "}")) {
        dtf_phrase key;
        if (!take_string(&at, &key) || !take(&at, ":"))
            return malformed(at);
        if (strcmp(key.chars, "descr") == 0) {
            DTF_TRY(parse_descr(&at, header));
            has_descr = true;
        } else if (strcmp(key.chars, "shape") == 0) {
            DTF_TRY(parse_shape(&at, &header->shape));
            has_shape = true;
        } else {
            header->column_major = take(&at, "True");
            if (strcmp(key.chars, "fortran_order") != 0 || !(header->column_major || take(&at, "False")))
                return malformed(at);
            has_order = true;
        }
        take(&at, ",");
    }
    return has_descr && has_order && has_shape ? dtf_array_check(header) : malformed(at - 1);
}

static dtf_status read_header_bytes(dtf_stream *stream, void *out, size_t length) {
    size_t got;
    DTF_TRY(dtf_stream_read(stream, out, length, &got));
    return got == length ? DTF_OK : dtf_invalid("%s is cut off in its header", dtf_stream_path(stream));
}

dtf_status dtf_npy_read_header(dtf_stream *stream, dtf_array_header *header) {
    const char *path = dtf_stream_path(stream);
    size_t head_length;
    const unsigned char *head = dtf_stream_head(stream, &head_length);
    if (!dtf_npy_matches(head, head_length))
        return dtf_invalid("%s is not a .npy file: expected what numpy.save writes", path);
    unsigned char start[MAGIC_BYTES + 2];
    DTF_TRY(read_header_bytes(stream, start, sizeof start));
    int version = start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return dtf_invalid("%s: found .npy version %d, expected 1, 2 or 3", path, version);
    uint32_t length = 0;
    DTF_TRY(read_header_bytes(stream, &length, version == 1 ? 2 : 4));
    if (length > LONGEST_HEADER)
        return dtf_invalid("%s: found a header of %" PRIu32 " bytes, expected at most %d", path, length,
                           LONGEST_HEADER);
    DTF_AUTO_FREE char *text = dtf_calloc(length + 1, 1);
    DTF_TRY(read_header_bytes(stream, text, length));
    *header = (dtf_array_header){0};
    return dtf_context(parse_dictionary(text, header), "%s", path);
}

// Resizes `*block`, which stays the caller's to free.
static dtf_status make_room(const char *path, void **block, int64_t count, size_t size) {
    void *moved = realloc(*block, DTF_MAX((size_t)count * size, 1));
    if (!moved)
        return dtf_fail(DTF_FAILED, "%s does not fit in memory", path);
    *block = moved;
    return DTF_OK;
}

// The block grows as the numbers come, so that a header alone cannot claim much memory.
static dtf_status read_numbers(dtf_stream *stream, const dtf_array_header *header, void **numbers) {
    size_t size = dtf_number_size(header->type);
    for (int64_t done = 0, total = dtf_shape_count(&header->shape); done < total;) {
        int64_t count = DTF_MIN(total - done, DTF_MAX(done, FIRST_READ_NUMBERS));
        DTF_TRY(make_room(dtf_stream_path(stream), numbers, done + count, size));
        DTF_TRY(dtf_array_read(stream, header, done, count, (char *)*numbers + (size_t)done * size));
        done += count;
    }
    return dtf_array_expect_end(stream, header);
}

dtf_status dtf_npy_read(const char *path, dtf_dtype dtype, dtf_tensor *out) {
    if (dtype == DTF_STRING)
        return dtf_invalid("%s: strings cannot be read from a .npy file", path);
    DTF_CLEANUP(dtf_stream_close_at) dtf_stream *stream = NULL;
    DTF_TRY(dtf_stream_open(path, &stream));
    dtf_array_header header;
    DTF_TRY(dtf_npy_read_header(stream, &header));
    DTF_AUTO_FREE void *stored = NULL;
    DTF_AUTO_FREE void *transposed = NULL;
    DTF_TRY(read_numbers(stream, &header, &stored));
    int64_t count = dtf_shape_count(&header.shape), bad = 0;
    if (header.column_major) {
        DTF_TRY(make_room(path, &transposed, count, dtf_number_size(header.type)));
        dtf_array_to_row_major(&header, stored, 0, count, transposed);
    }
    const void *numbers = transposed ? transposed : stored;
    DTF_TRY_IN(dtf_numbers_check(header.type, numbers, count, dtype, &bad), "%s: element %" PRId64, path, bad);
    *out = (dtf_tensor){.spec = {.dtype = dtype, .shape = header.shape}};
    DTF_TRY(make_room(path, &out->data, count, dtf_dtype_size(dtype)));
    dtf_numbers_convert(header.type, numbers, count, dtype, out->data);
    return DTF_OK;
}

struct dtf_npy_writer {
    dtf_new_file *output;
    int64_t row_bytes, rows, rows_written;
};

static void format_header(const dtf_spec *spec, dtf_text *header) {
    dtf_text_append(header, MAGIC "\1\0\0\0", MAGIC_BYTES + 4);
    if (spec->dtype == DTF_STRING)
        dtf_text_printf(header, "{'descr': '|S%d'", spec->text_width);
    else
        dtf_text_printf(header, "{'descr': '%c%s'", dtf_dtype_size(spec->dtype) == 1 ? '|' : '<',
                        type_codes[dtf_number_type_of(spec->dtype)]);
    dtf_text_printf(header, ", 'fortran_order': False, 'shape': (");
    for (int axis = 0; axis < spec->shape.rank; axis++)
        dtf_text_printf(header, "%s%" PRId64, axis ? ", " : "", spec->shape.dims[axis]);
    dtf_text_printf(header, "%s), }", spec->shape.rank == 1 ? "," : "");
    dtf_text_printf(header, "%*s\n", (int)(HEADER_ALIGNMENT - 1 - header->length % HEADER_ALIGNMENT), "");
    uint16_t length = (uint16_t)(header->length - MAGIC_BYTES - 4);
    memcpy(header->chars + MAGIC_BYTES + 2, &length, sizeof length);
}

dtf_status dtf_npy_create(const char *path, const dtf_spec *spec, dtf_npy_writer **out) {
    DTF_AUTO_FREE dtf_text header = {0};
    format_header(spec, &header);
    dtf_npy_writer *writer = DTF_NEW(dtf_npy_writer);
    *writer = (dtf_npy_writer){.row_bytes = dtf_spec_row_bytes(spec), .rows = dtf_spec_rows(spec)};
    dtf_status status = dtf_new_file_open(path, &writer->output);
    if (!status)
        status = dtf_new_file_write(writer->output, header.chars, header.length);
    if (status)
        dtf_npy_abandon(writer);
    else
        *out = writer;
    return status;
}

dtf_status dtf_npy_append(dtf_npy_writer *writer, const void *rows, int64_t row_count) {
    writer->rows_written += row_count;
    return dtf_new_file_write(writer->output, rows, (size_t)(row_count * writer->row_bytes));
}

dtf_status dtf_npy_finish(dtf_npy_writer *writer) {
    dtf_status status = dtf_new_file_finish_counted(writer->output, "rows", writer->rows_written, writer->rows);
    free(writer);
    return status;
}

void dtf_npy_abandon(dtf_npy_writer *writer) {
    if (!writer)
        return;
    dtf_new_file_abandon(writer->output);
    free(writer);
}
