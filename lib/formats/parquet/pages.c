#include "formats/parquet/pages.h"

#include <inttypes.h>
#include <isa-l/crc.h>
#include <string.h>

#include "base/file.h"
#include "formats/parquet/codec.h"

// Read beyond what is needed, so that small pages and the next header take no call of their own.
enum { READ_AHEAD = 1 << 13, USUAL_HEADER_BYTES = 1 << 8, NONE = -1 };

typedef struct {
    int32_t type, unpacked_bytes, packed_bytes;
    bool has_checksum;
    uint32_t checksum;
    int32_t entries, encoding;
    int32_t definition, repetition; // their encodings in the first version, and their lengths in the second
    bool stored;                    // the values are not compressed, whatever the chunk's codec
} page_header;

typedef struct dtf_parquet_early_page {
    enum { UNUSED, PLANNED, UNPACKED } state;
    dtf_parquet_pages own;
    dtf_parquet_page page;
} early_page;

dtf_status dtf_parquet_damaged_page(const dtf_parquet_pages *pages, const char *cause) {
    return dtf_invalid("the page at byte %" PRId64 " is damaged: %s", pages->page_offset, cause);
}

dtf_status dtf_parquet_start_pages(dtf_parquet_pages *pages, const dtf_parquet_file *file,
                                   const dtf_parquet_column *column, const dtf_parquet_chunk *chunk) {
    if (chunk->encrypted)
        return dtf_invalid("it is encrypted; write it without encryption");
    if (chunk->elsewhere)
        return dtf_invalid("its pages are in another file; give the path of that one");
    DTF_TRY(dtf_parquet_check_codec(chunk->codec));
    if (chunk->offset <= 0 || chunk->bytes <= 0 || chunk->bytes > file->footer_offset - chunk->offset)
        return dtf_invalid("the footer is damaged: it puts the pages outside the file");
    *pages = (dtf_parquet_pages){.file = file,
                                 .column = column,
                                 .codec = chunk->codec,
                                 .next_offset = chunk->offset,
                                 .end_offset = chunk->offset + chunk->bytes,
                                 .window = pages->window,
                                 .unpacked = pages->unpacked,
                                 .window_offset = chunk->offset,
                                 .early = pages->early};
    for (int i = 0; pages->early && i < DTF_PARQUET_EARLY_PAGES; i++)
        pages->early[i].state = UNUSED;
    return DTF_OK;
}

void dtf_parquet_pages_free(dtf_parquet_pages *pages) {
    for (int i = 0; pages->early && i < DTF_PARQUET_EARLY_PAGES; i++)
        dtf_parquet_pages_free(&pages->early[i].own);
    free(pages->early);
    free(pages->window.bytes);
    free(pages->unpacked.bytes);
}

// At least `length` bytes from `next_offset`, which the chunk has.
static dtf_status look_ahead(dtf_parquet_pages *pages, size_t length, dtf_parquet_span *span) {
    size_t passed = (size_t)(pages->next_offset - pages->window_offset), kept = pages->window_length - passed;
    if (kept < length) {
        size_t wanted = DTF_MIN(length + READ_AHEAD, (size_t)(pages->end_offset - pages->next_offset));
        DTF_TRY(dtf_parquet_reserve(&pages->window, wanted));
        memmove(pages->window.bytes, pages->window.bytes + passed, kept);
        DTF_TRY(dtf_read_at(pages->file->fd, pages->file->path, pages->next_offset + (int64_t)kept,
                            pages->window.bytes + kept, wanted - kept));
        memset(pages->window.bytes + wanted, 0, DTF_PARQUET_PADDING);
        pages->window_offset = pages->next_offset;
        pages->window_length = wanted;
        passed = 0;
    }
    *span = (dtf_parquet_span){pages->window.bytes + passed, pages->window.bytes + pages->window_length};
    return DTF_OK;
}

// Fields 5, 7 and 8 of a header: the details of a data page, of a dictionary, and of a data page of the second version.
static void parse_details(dtf_thrift *in, dtf_thrift_field *parent, page_header *header) {
    bool second = parent->id == 8;
    for (dtf_thrift_field field = dtf_thrift_enter(in, parent); dtf_thrift_next(in, &field);) {
        if (field.id == 1)
            header->entries = dtf_thrift_int32(in, &field);
        else if (field.id == (second ? 4 : 2))
            header->encoding = dtf_thrift_int32(in, &field);
        else if (parent->id != 7 && field.id == (second ? 5 : 3))
            header->definition = dtf_thrift_int32(in, &field);
        else if (parent->id != 7 && field.id == (second ? 6 : 4))
            header->repetition = dtf_thrift_int32(in, &field);
        else if (second && field.id == 7)
            header->stored = !dtf_thrift_bool(in, &field);
    }
}

static page_header parse_header(dtf_thrift *in) {
    static const int details_of[] = {
        [DTF_PARQUET_DATA_PAGE] = 5, [DTF_PARQUET_DICTIONARY_PAGE] = 7, [DTF_PARQUET_DATA_PAGE_V2] = 8};
    page_header header = {.type = NONE, .unpacked_bytes = NONE, .packed_bytes = NONE, .entries = NONE};
    for (dtf_thrift_field field = {0}; dtf_thrift_next(in, &field);) {
        header.has_checksum = header.has_checksum || field.id == 4;
        if (field.id == 1)
            header.type = dtf_thrift_int32(in, &field);
        else if (field.id == 2)
            header.unpacked_bytes = dtf_thrift_int32(in, &field);
        else if (field.id == 3)
            header.packed_bytes = dtf_thrift_int32(in, &field);
        else if (field.id == 4)
            header.checksum = (uint32_t)dtf_thrift_integer(in, &field);
        else if (header.type >= 0 && (size_t)header.type < DTF_COUNT(details_of) && field.id == details_of[header.type])
            parse_details(in, &field, &header);
    }
    return header;
}

// A header does not say how long it is.
static dtf_status read_header(dtf_parquet_pages *pages, page_header *header) {
    size_t most = (size_t)DTF_MIN(pages->end_offset - pages->next_offset, DTF_PARQUET_MOST_HEADER_BYTES);
    for (size_t length = DTF_MIN(most, USUAL_HEADER_BYTES);; length = DTF_MIN(most, 8 * length)) {
        dtf_parquet_span span;
        DTF_TRY(look_ahead(pages, length, &span));
        dtf_thrift in = {.at = span.at, .end = span.end};
        *header = parse_header(&in);
        if (!in.failed) {
            pages->next_offset += in.at - span.at;
            return DTF_OK;
        }
        if (!in.ran_out || length == most)
            return dtf_parquet_damaged_page(pages, "its header cannot be read");
    }
}

static dtf_status read_body(dtf_parquet_pages *pages, const page_header *header, dtf_parquet_span *body) {
    if (header->unpacked_bytes < 0 || header->packed_bytes < 0 ||
        header->packed_bytes > pages->end_offset - pages->next_offset)
        return dtf_parquet_damaged_page(pages, "it does not fit in its column");
    int32_t bytes = DTF_MAX(header->packed_bytes, header->unpacked_bytes);
    if (bytes > DTF_PARQUET_MOST_PAGE_BYTES)
        return dtf_invalid("the page at byte %" PRId64 " is %s, more than the limit of %s", pages->page_offset,
                           dtf_bytes_text(bytes).chars, dtf_bytes_text(DTF_PARQUET_MOST_PAGE_BYTES).chars);
    DTF_TRY(look_ahead(pages, (size_t)header->packed_bytes, body));
    body->end = body->at + header->packed_bytes;
    pages->next_offset += header->packed_bytes;
    if (header->has_checksum && crc32_gzip_refl(0, body->at, (uint64_t)header->packed_bytes) != header->checksum)
        return dtf_parquet_damaged_page(pages, "its checksum is wrong");
    return DTF_OK;
}

static dtf_status unpack(dtf_parquet_pages *pages, int64_t length, dtf_parquet_span *span) {
    size_t packed_length = (size_t)(span->end - span->at);
    if (length < 0 || !dtf_parquet_may_unpack_to(pages->codec, packed_length, (size_t)length))
        return dtf_parquet_damaged_page(pages, "it cannot unpack to the size that it claims");
    DTF_TRY(dtf_parquet_reserve(&pages->unpacked, (size_t)length));
    uint8_t *out = pages->unpacked.bytes;
    // Where there are no values, some writers leave not even an empty stream.
    if (length > 0 && !dtf_parquet_unpack(pages->codec, span->at, packed_length, out, (size_t)length))
        return dtf_parquet_damaged_page(pages, "it cannot be unpacked");
    memset(out + length, 0, DTF_PARQUET_PADDING);
    *span = (dtf_parquet_span){out, out + length};
    return DTF_OK;
}

static dtf_status cut_levels(const dtf_parquet_pages *pages, int64_t length, dtf_parquet_span *rest,
                             dtf_parquet_span *levels) {
    if (length < 0 || length > rest->end - rest->at)
        return dtf_parquet_damaged_page(pages, "its levels do not fit in it");
    *levels = (dtf_parquet_span){rest->at, rest->at + length};
    rest->at += length;
    return DTF_OK;
}

static dtf_status cut_first_version_levels(const dtf_parquet_pages *pages, int32_t encoding, dtf_parquet_span *rest,
                                           dtf_parquet_span *levels) {
    if (encoding != DTF_PARQUET_RLE)
        return dtf_invalid("its levels are in %s, expected RLE; write it again with a newer program",
                           encoding == DTF_PARQUET_BIT_PACKED ? "the old BIT_PACKED" : "an unknown encoding");
    uint32_t length;
    DTF_TRY(cut_levels(pages, sizeof length, rest, levels));
    memcpy(&length, levels->at, sizeof length);
    return cut_levels(pages, length, rest, levels);
}

static dtf_status open_body(dtf_parquet_pages *pages, const page_header *header, dtf_parquet_page *page) {
    int64_t unpacked_bytes = header->unpacked_bytes;
    if (header->type == DTF_PARQUET_DATA_PAGE_V2) {
        DTF_TRY(cut_levels(pages, header->repetition, &page->values, &page->repetition));
        DTF_TRY(cut_levels(pages, header->definition, &page->values, &page->definition));
        unpacked_bytes -= (int64_t)header->repetition + header->definition;
    }
    if (pages->codec != DTF_PARQUET_UNCOMPRESSED && !header->stored)
        DTF_TRY(unpack(pages, unpacked_bytes, &page->values));
    if (header->type != DTF_PARQUET_DATA_PAGE || header->entries == 0)
        return DTF_OK;
    if (pages->column->depth > 0)
        DTF_TRY(cut_first_version_levels(pages, header->repetition, &page->values, &page->repetition));
    if (pages->column->present_level > 0)
        DTF_TRY(cut_first_version_levels(pages, header->definition, &page->values, &page->definition));
    return DTF_OK;
}

static dtf_status read_page(dtf_parquet_pages *pages, dtf_parquet_page *page) {
    page_header header;
    dtf_parquet_span body = {0};
    do {
        if (pages->next_offset == pages->end_offset)
            return dtf_invalid("the file is damaged: the column's pages have fewer values than the footer says");
        pages->page_offset = pages->next_offset;
        DTF_TRY(read_header(pages, &header));
        DTF_TRY(read_body(pages, &header, &body));
    } while (header.type == DTF_PARQUET_INDEX_PAGE);
    if (header.entries < 0)
        return dtf_parquet_damaged_page(pages, "its header does not say what it holds");
    *page = (dtf_parquet_page){.is_dictionary = header.type == DTF_PARQUET_DICTIONARY_PAGE,
                               .entries = header.entries,
                               .encoding = (dtf_parquet_encoding)header.encoding,
                               .values = body};
    return open_body(pages, &header, page);
}

// --- Ahead of the reader

static bool plan_early_page(dtf_parquet_pages *pages, early_page *early) {
    enum { MOST_BYTES = 1 << 23 };
    dtf_parquet_pages *own = &early->own;
    *own = (dtf_parquet_pages){pages->file,           pages->column,         pages->codec,
                               pages->planned_offset, pages->planned_offset, pages->end_offset,
                               own->window,           own->unpacked,         .window_offset = pages->planned_offset};
    page_header header;
    dtf_status status = read_header(own, &header);
    bool fits = !status && header.packed_bytes >= 0 && header.packed_bytes <= own->end_offset - own->next_offset &&
                DTF_MAX(header.packed_bytes, header.unpacked_bytes) <= MOST_BYTES;
    dtf_status_free(status);
    if (!fits)
        return false;
    pages->planned_offset = own->next_offset + header.packed_bytes;
    own->next_offset = own->page_offset;
    early->state = PLANNED;
    return true;
}

bool dtf_parquet_plan_early_pages(dtf_parquet_pages *pages) {
    if (pages->codec == DTF_PARQUET_UNCOMPRESSED)
        return false;
    if (!pages->early)
        pages->early = DTF_NEW_ARRAY(early_page, DTF_PARQUET_EARLY_PAGES);
    pages->planned_offset = DTF_MAX(pages->planned_offset, pages->next_offset);
    bool planned = false;
    for (early_page *early = pages->early; early < pages->early + DTF_PARQUET_EARLY_PAGES; early++) {
        if (early->state == UNPACKED && early->own.page_offset >= pages->next_offset)
            continue;
        early->state = UNUSED;
        planned |= pages->planned_offset < pages->end_offset && plan_early_page(pages, early);
    }
    return planned;
}

void dtf_parquet_unpack_early_page(const dtf_parquet_pages *pages, int index) {
    early_page *early = pages->early ? &pages->early[index] : NULL;
    if (!early || early->state != PLANNED)
        return;
    dtf_status status = read_page(&early->own, &early->page);
    early->state = status ? UNUSED : UNPACKED;
    dtf_status_free(status);
}

// The two exchange their buffers.
static void take_early_page(dtf_parquet_pages *pages, early_page *early) {
    dtf_parquet_pages before = *pages;
    *pages = early->own;
    pages->early = before.early;
    pages->planned_offset = before.planned_offset;
    early->own.window = before.window;
    early->own.unpacked = before.unpacked;
    early->state = UNUSED;
}

dtf_status dtf_parquet_next_page(dtf_parquet_pages *pages, dtf_parquet_page *page) {
    for (early_page *early = pages->early; early && early < pages->early + DTF_PARQUET_EARLY_PAGES; early++) {
        if (early->state == UNPACKED && early->own.page_offset == pages->next_offset) {
            *page = early->page;
            take_early_page(pages, early);
            return DTF_OK;
        }
    }
    return read_page(pages, page);
}
