#include "data/records.h"

#include <inttypes.h>
#include <string.h>

#include "formats/csv.h"

// A part and what it decodes to stay in a core's cache. A table's first block is longer, since it tells the dialect.
enum { FIRST_TEXT_BYTES = 1 << 20, PART_BYTES = 1 << 18, SMALLEST_PART_BYTES = 1 << 14, MOST_PARTS = 32 };

// More than any character takes, so that a read that has this much room gains something.
enum { LEAST_ROOM = 16 };

// Spare ones, which keep two threads' tallies apart.
enum { CACHE_LINE_TALLIES = 8 };

static dtf_status resize(dtf_records *records, size_t capacity) {
    char *bytes = realloc(records->bytes, capacity + DTF_CSV_PADDING);
    if (!bytes)
        return dtf_fail(DTF_FAILED, "no memory to read %s", dtf_stream_path(records->stream));
    records->bytes = bytes;
    records->capacity = capacity;
    return DTF_OK;
}

static dtf_status not_text(const dtf_records *records) {
    return dtf_invalid(
        "%s: line %" PRId64 ": %s; save the file as UTF-8%s", dtf_stream_path(records->stream),
        records->place + dtf_count_line_ends(records->bytes, records->length), dtf_text_stream_fault(records->text),
        records->is_table ? ", or set \"encoding\" to its own, such as \"windows-1252\" or \"utf-16le\"" : "");
}

dtf_status dtf_records_fill(dtf_records *records, const char *place_name) {
    records->length -= records->start;
    records->offset += (int64_t)records->start;
    if (records->start)
        memmove(records->bytes, records->bytes + records->start, records->length);
    records->start = 0;
    if (records->ended)
        return DTF_OK;
    if (records->capacity - records->length < LEAST_ROOM) {
        if (records->capacity > DTF_LONGEST_RECORD)
            return dtf_invalid("%s: %s %" PRId64 " is longer than the limit of %s%s", dtf_stream_path(records->stream),
                               place_name, records->place, dtf_bytes_text(DTF_LONGEST_RECORD).chars,
                               records->is_table ? ", or opens a quote that is never closed" : "");
        size_t first = records->text ? FIRST_TEXT_BYTES : PART_BYTES;
        DTF_TRY(resize(records, DTF_MIN(DTF_MAX(2 * records->capacity, first), DTF_LONGEST_RECORD + 2 * LEAST_ROOM)));
    }
    size_t room = records->capacity - records->length, got;
    char *out = records->bytes + records->length;
    if (records->text) {
        DTF_TRY(dtf_text_stream_read(records->text, out, room, &got, &records->ended));
    } else {
        DTF_TRY(dtf_stream_read(records->stream, out, room, &got));
        records->ended = got < room;
    }
    records->length += got;
    memset(records->bytes + records->length, 0, DTF_CSV_PADDING);
    return records->text && dtf_text_stream_fault(records->text) ? not_text(records) : DTF_OK;
}

void dtf_records_close(dtf_records *records) {
    dtf_text_stream_close(records->text);
    dtf_stream_close(records->stream);
    free(records->bytes);
    free(records->last_row.chars);
}

char *dtf_part_add_example(dtf_part *part, size_t column, size_t bytes) {
    part->output_bytes += bytes;
    return dtf_coded_extend(&part->columns[column], bytes);
}

void dtf_part_count_output(dtf_part *part) {
    part->output_bytes = 0;
    for (const dtf_coded *coded = part->columns; coded < part->columns + part->column_count; coded++)
        part->output_bytes += coded->bytes.count + coded->lengths.count * sizeof *coded->lengths.items;
}

typedef struct {
    const dtf_record_format *format;
    const void *context;
    size_t column_count;
    int count;
    dtf_part parts[MOST_PARTS];
} block;

static void free_block(block *work) {
    for (int i = 0; i < MOST_PARTS; i++) {
        for (size_t column = 0; column < work->column_count; column++)
            dtf_coded_free(&work->parts[i].columns[column]);
        free(work->parts[i].columns);
        free(work->parts[i].tallies);
        dtf_status_free(work->parts[i].status);
    }
}

static void cut_block(const dtf_records *records, block *work, int most) {
    const char *at = records->bytes + records->start, *end = records->bytes + records->length;
    int wanted = (int)DTF_MIN((end - at) / SMALLEST_PART_BYTES + 1, most);
    for (work->count = 0; wanted > 0; wanted--) {
        bool last = wanted == 1 && records->ended;
        const char *cut = last ? end : work->format->cut(at, at + (end - at) / wanted, end);
        if (cut == at)
            continue;
        dtf_part *part = &work->parts[work->count++];
        dtf_status_free(part->status);
        *part = (dtf_part){.at = at,
                           .end = cut,
                           .last = cut == end && records->ended,
                           .tallies = part->tallies,
                           .columns = part->columns,
                           .column_count = work->column_count};
        if (!part->tallies)
            part->tallies = DTF_NEW_ARRAY(int64_t, records->tally_count + CACHE_LINE_TALLIES);
        memset(part->tallies, 0, records->tally_count * sizeof *part->tallies);
        for (size_t column = 0; column < work->column_count; column++)
            dtf_coded_clear(&part->columns[column]);
        at = cut;
    }
}

static void parse_parts(void *context, int share, int64_t begin, int64_t end) {
    (void)share;
    block *work = context;
    for (int64_t i = begin; i < end; i++) {
        dtf_part part = work->parts[i]; // a copy, so that the threads write to no common cache line
        part.status = work->format->parse(work->context, &part);
        work->parts[i] = part;
    }
}

static dtf_status take_part(dtf_records *records, const block *work, const dtf_part *part) {
    if (part->last_row) {
        records->last_row.length = 0;
        dtf_text_append(&records->last_row, part->last_row, (size_t)(part->last_row_end - part->last_row));
    }
    records->place += part->places;
    DTF_TRY_IN(dtf_status_copy(part->status), "%s: %s %" PRId64, dtf_stream_path(records->stream),
               work->format->place_name, records->place);
    records->start = (size_t)(part->at - records->bytes);
    records->empty_rows += part->empty_rows;
    for (size_t i = 0; i < records->tally_count; i++)
        records->tallies[i] += part->tallies[i];
    records->repeated_headers += part->repeated_headers;
    records->has_suspect |= part->has_suspect;
    for (size_t i = 0; i < work->column_count; i++)
        DTF_TRY(dtf_coded_store(&part->columns[i], records->decoding->columns[i]));
    return DTF_OK;
}

dtf_status dtf_records_decode(dtf_records *records, const dtf_record_format *format, const void *context) {
    dtf_team team = records->decoding->options->team;
    DTF_CLEANUP(free_block)
    block work = {.format = format, .context = context, .column_count = records->decoding->count};
    const int widest = dtf_parallel_parts(team, MOST_PARTS, 1);
    for (int i = 0; i < MOST_PARTS; i++)
        work.parts[i].columns = dtf_calloc(work.column_count, sizeof *work.parts[i].columns);
    if (!records->ended && records->capacity < (size_t)widest * PART_BYTES)
        DTF_TRY(resize(records, (size_t)widest * PART_BYTES));
    for (int most = widest; !records->ended || records->start < records->length;) {
        size_t start = records->start;
        cut_block(records, &work, most);
        dtf_parallel_for(team, work.count, 1, parse_parts, &work);
        for (int i = 0; i < work.count && (i == 0 || work.parts[i - 1].at == work.parts[i - 1].end); i++)
            DTF_TRY(take_part(records, &work, &work.parts[i]));
        // A row that is longer than its part gets the whole block, and then a longer block.
        bool stuck = records->start == start, retry = stuck && most > 1;
        most = stuck ? 1 : widest;
        if (!retry)
            DTF_TRY(dtf_records_fill(records, format->place_name));
        DTF_TRY(dtf_decoding_advance(records->decoding, records->stream));
    }
    return DTF_OK;
}
