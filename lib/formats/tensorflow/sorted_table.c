#include "formats/tensorflow/sorted_table.h"

#include <inttypes.h>
#include <snappy-c.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "formats/crc32c.h"
#include "formats/parquet/thrift.h"

#define MAGIC "\x57\xfb\x80\x8b\x24\x75\x47\xdb"

// A block is its records, the offsets of those whose keys are spelt out, and the count of these. Its trailer is its
// compression and a checksum.
enum { MAGIC_BYTES = 8, FOOTER_BYTES = 48, TRAILER_BYTES = 5, PLAIN = 0, SNAPPY = 1 };
enum { BLOCK_BYTES = 64 << 10 };

int dtf_compare_keys(const dtf_text *a, const dtf_text *b) {
    int order = memcmp(dtf_text_get(a), dtf_text_get(b), DTF_MIN(a->length, b->length));
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

bool dtf_sorted_table_matches(int fd) {
    struct stat facts;
    char end[MAGIC_BYTES];
    return fstat(fd, &facts) == 0 && facts.st_size >= FOOTER_BYTES &&
           pread(fd, end, sizeof end, facts.st_size - MAGIC_BYTES) == MAGIC_BYTES && !memcmp(end, MAGIC, sizeof end);
}

typedef struct {
    uint64_t offset, size;
} handle;

typedef struct {
    const dtf_text *file;
    dtf_record_fn *visit;
    void *context;
    dtf_text last_key;
    size_t records, unpacked, read_up_to;
} reader;

static bool read_handle(const uint8_t **at, const uint8_t *end, handle *block) {
    return dtf_read_varint(at, end, &block->offset) && dtf_read_varint(at, end, &block->size);
}

static dtf_status damaged(handle block, const char *how) {
    return dtf_invalid("the file is damaged: the block at byte %" PRIu64 " %s", block.offset, how);
}

static dtf_status spend(reader *table, size_t bytes) {
    table->unpacked += bytes;
    return table->unpacked > DTF_SORTED_TABLE_MAX_BYTES
               ? dtf_invalid("it unpacks to more than %s", dtf_bytes_text(DTF_SORTED_TABLE_MAX_BYTES).chars)
               : DTF_OK;
}

static dtf_status visit_records(reader *table, handle block, const uint8_t *at, size_t length, dtf_record_fn *visit) {
    uint32_t restarts = UINT32_MAX;
    if (length >= sizeof restarts)
        memcpy(&restarts, at + length - sizeof restarts, sizeof restarts);
    if (restarts >= length / sizeof restarts)
        return damaged(block, "has no proper end");
    const uint8_t *end = at + length - ((size_t)restarts + 1) * sizeof restarts;
    DTF_AUTO_FREE dtf_text key = {0};
    while (at < end) {
        uint64_t shared, fresh, value;
        if (!dtf_read_varint(&at, end, &shared) || !dtf_read_varint(&at, end, &fresh) ||
            !dtf_read_varint(&at, end, &value) || shared > key.length || fresh > (size_t)(end - at) ||
            value > (size_t)(end - at) - fresh)
            return damaged(block, "has a record that does not fit");
        if (shared + fresh > DTF_SORTED_TABLE_MAX_KEY)
            return dtf_invalid("a key has more than %d bytes", DTF_SORTED_TABLE_MAX_KEY);
        DTF_TRY(spend(table, shared));
        key.length = shared;
        dtf_text_append(&key, (const char *)at, fresh);
        DTF_TRY(visit(table, &key, at + fresh, value));
        at += fresh + value;
    }
    return DTF_OK;
}

static dtf_status visit_block(reader *table, handle block, dtf_record_fn *visit) {
    size_t room = table->file->length - FOOTER_BYTES, length = block.size;
    if (block.offset > room || block.size > room || block.offset + block.size + TRAILER_BYTES > room)
        return damaged(block, "lies outside it");
    const char *bytes = table->file->chars + block.offset;
    uint32_t checksum = dtf_crc32c_masked(dtf_crc32c(0, bytes, block.size + 1));
    if (memcmp(&checksum, bytes + block.size + 1, sizeof checksum) != 0)
        return damaged(block, "does not match its checksum");
    bool packed = bytes[block.size] != PLAIN;
    if (packed && (bytes[block.size] != SNAPPY || snappy_validate_compressed_buffer(bytes, block.size) != SNAPPY_OK ||
                   snappy_uncompressed_length(bytes, block.size, &length) != SNAPPY_OK))
        return damaged(block, "is neither plain nor Snappy");
    DTF_TRY(spend(table, length));
    DTF_AUTO_FREE char *unpacked = packed ? dtf_calloc(length + 1, 1) : NULL;
    if (packed && snappy_uncompress(bytes, block.size, unpacked, &length) != SNAPPY_OK)
        return damaged(block, "cannot be unpacked");
    return visit_records(table, block, (const uint8_t *)(packed ? unpacked : bytes), length, visit);
}

static dtf_status take_record(void *context, const dtf_text *key, const uint8_t *value, size_t length) {
    reader *table = context;
    if (table->records++ && dtf_compare_keys(&table->last_key, key) >= 0)
        return dtf_invalid("the file is damaged: its keys are out of order");
    table->last_key.length = 0;
    dtf_text_append(&table->last_key, key->chars, key->length);
    return table->visit(table->context, key, value, length);
}

static dtf_status take_handle(void *context, const dtf_text *key, const uint8_t *value, size_t length) {
    (void)key;
    reader *table = context;
    handle block;
    if (!read_handle(&value, value + length, &block) || block.offset < table->read_up_to)
        return dtf_invalid("the file is damaged: its blocks are out of order");
    table->read_up_to = block.offset + block.size;
    return visit_block(table, block, take_record);
}

dtf_status dtf_sorted_table_read(const dtf_text *file, dtf_record_fn *visit, void *context) {
    if (file->length < FOOTER_BYTES || memcmp(file->chars + file->length - MAGIC_BYTES, MAGIC, MAGIC_BYTES) != 0)
        return dtf_invalid("the file is cut off, or is not the index of a TensorFlow checkpoint");
    const uint8_t *end = (const uint8_t *)file->chars + file->length, *at = end - FOOTER_BYTES;
    handle filters, blocks;
    if (!read_handle(&at, end, &filters) || !read_handle(&at, end, &blocks))
        return dtf_invalid("the file is damaged: its footer cannot be read");
    reader table = {.file = file, .visit = visit, .context = context};
    dtf_status status = visit_block(&table, blocks, take_handle);
    free(table.last_key.chars);
    return status;
}

// Every key is spelt out.
typedef struct {
    dtf_text records, restarts;
} new_block;

static void put_word(dtf_text *out, size_t word) {
    dtf_text_append(out, (const char *)&(uint32_t){(uint32_t)word}, sizeof(uint32_t));
}

static void add_record(new_block *block, const dtf_text *key, const dtf_text *value) {
    put_word(&block->restarts, block->records.length);
    dtf_put_varint(&block->records, 0);
    dtf_put_varint(&block->records, key->length);
    dtf_put_varint(&block->records, value->length);
    dtf_text_append(&block->records, dtf_text_get(key), key->length);
    dtf_text_append(&block->records, dtf_text_get(value), value->length);
}

// Empties the block, and appends where it went to `place`.
static void put_block(new_block *block, dtf_text *file, dtf_text *place) {
    size_t offset = file->length;
    if (!block->restarts.length)
        put_word(&block->restarts, 0);
    dtf_text_append(file, dtf_text_get(&block->records), block->records.length);
    dtf_text_append(file, block->restarts.chars, block->restarts.length);
    put_word(file, block->restarts.length / sizeof(uint32_t));
    dtf_put_varint(place, offset);
    dtf_put_varint(place, file->length - offset);
    dtf_text_append(file, &(char){PLAIN}, 1);
    put_word(file, dtf_crc32c_masked(dtf_crc32c(0, file->chars + offset, file->length - offset)));
    free(block->records.chars);
    free(block->restarts.chars);
    *block = (new_block){0};
}

static int compare_records(const void *a, const void *b) {
    return dtf_compare_keys(&((const dtf_record *)a)->key, &((const dtf_record *)b)->key);
}

void dtf_sorted_table_write(dtf_record *records, size_t count, dtf_text *file) {
    qsort(records, count, sizeof *records, compare_records);
    new_block data = {0}, blocks = {0}, filters = {0};
    for (size_t i = 0; i < count; i++) {
        add_record(&data, &records[i].key, &records[i].value);
        if (data.records.length < BLOCK_BYTES && i + 1 < count)
            continue;
        DTF_AUTO_FREE dtf_text place = {0};
        put_block(&data, file, &place);
        add_record(&blocks, &records[i].key, &place);
    }
    DTF_AUTO_FREE dtf_text footer = {0};
    put_block(&filters, file, &footer);
    put_block(&blocks, file, &footer);
    dtf_text_append(&footer, (const char[FOOTER_BYTES]){0}, FOOTER_BYTES - MAGIC_BYTES - footer.length);
    dtf_text_append(file, footer.chars, footer.length);
    dtf_text_append(file, MAGIC, MAGIC_BYTES);
}
