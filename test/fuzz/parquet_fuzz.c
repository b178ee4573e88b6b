#include "data/decode_parquet.h"
#include "data_input.h"
#include "formats/parquet/reader.h"

// A few bytes may hold billions of values, which is no fault, but takes long.
enum { MOST_ENTRIES = 5000, MOST_COLUMNS = 6 };

static bool succeeds(dtf_status status) {
    if (status && status->code != DTF_INVALID)
        abort();
    bool succeeded = !status;
    dtf_status_free(status);
    return succeeded;
}

static volatile uint64_t sum; // so that the values are really read

static void touch(const dtf_parquet_values *values, size_t width, size_t dictionary_count) {
    for (size_t i = 0; i < values->count; i++) {
        if (values->indexes && values->indexes[i] >= dictionary_count)
            abort();
        if (values->fixed)
            sum += dtf_hash_bytes(values->fixed + i * width, width);
        if (values->varying)
            sum += dtf_hash_bytes(values->varying[i].bytes, values->varying[i].length);
    }
}

// The input as the values of a page, of every type and in every encoding.
static void read_as_page(const uint8_t *bytes, size_t length) {
    static const size_t widths[] = {1, 4, 8, 12, 4, 8, 0, 3};
    enum { DICTIONARY_COUNT = 1000 };
    DTF_AUTO_FREE uint8_t *padded = memcpy(dtf_calloc(length + DTF_PARQUET_PADDING, 1), bytes, length);
    DTF_CLEANUP(dtf_parquet_decoder_free) dtf_parquet_decoder decoder = {0};
    for (size_t type = 0; type < DTF_COUNT(widths); type++) {
        dtf_parquet_column column = {.type = "", .physical = (dtf_parquet_physical)type, .width = widths[type]};
        dtf_parquet_pages pages = {.column = &column};
        for (int encoding = 0; encoding <= DTF_PARQUET_BYTE_STREAM_SPLIT; encoding++) {
            dtf_parquet_page page = {.encoding = (dtf_parquet_encoding)encoding, .values = {padded, padded + length}};
            dtf_parquet_values values;
            bool going = succeeds(dtf_parquet_start_values(&decoder, &pages, &page, DICTIONARY_COUNT));
            for (size_t count = 1; going && count < 300; count = 3 * count + 1)
                if ((going = succeeds(dtf_parquet_read_values(&decoder, count, &values))))
                    touch(&values, column.width, DICTIONARY_COUNT);
        }
    }
}

// In parts of three rows.
static void read_chunk(const dtf_parquet_file *file, const dtf_parquet_group *group, const dtf_parquet_column *column) {
    DTF_CLEANUP(dtf_parquet_reader_free) dtf_parquet_reader reader = {0};
    if (!succeeds(dtf_parquet_start_reading(&reader, file, group, column)))
        return;
    for (int64_t rows = 0, end = 0, batches = 0; batches < 50; batches++) {
        dtf_parquet_batch batch;
        if (!succeeds(dtf_parquet_read(&reader, end, &batch)))
            return;
        touch(&batch.values, column->width, reader.dictionary.count);
        size_t present = 0;
        for (size_t i = 0; i < batch.items; i++)
            present += !batch.present || batch.present[i];
        rows += (int64_t)batch.rows;
        bool paused = !batch.rows && !batch.items;
        if (present != batch.values.count || rows > end || (paused && rows < end))
            abort();
        if (paused && end == group->rows)
            return;
        end = paused ? DTF_MIN(end + 3, group->rows) : end;
    }
}

static bool is_small(const dtf_parquet_file *file) {
    double entries = (double)file->rows;
    DTF_EACH (group, &file->groups)
        for (size_t leaf = 0; leaf < file->columns.leaves; leaf++)
            entries += (double)DTF_MAX(group->chunks[leaf].entries, 0);
    return entries <= MOST_ENTRIES;
}

static void decode_column(const char *path, size_t column, size_t way) {
    static const fuzz_request ways[] = {
        {"\"missing\": 0, \"round\": true", DTF_FLOAT32, DTF_UNKNOWN},
        {"\"keys\": true, \"missing\": 1, \"pad\": 0, \"max_length\": 2", DTF_INT64, 3},
        {"\"classes\": [\"apple\", \"b\", 1], \"missing\": 3", DTF_UINT8, 1},
        {"\"hash_buckets\": 5, \"split\": \"p\"", DTF_INT32, DTF_UNKNOWN},
        {"\"_carried\": true", DTF_UINT8, DTF_UNKNOWN},
    };
    fuzz_request request = ways[way % DTF_COUNT(ways)];
    DTF_AUTO_FREE char *options =
        dtf_format("{\"format\": \"parquet\", \"columns\": %zu, %s}", column, request.options);
    request.options = options;
    fuzz_decode(path, request, dtf_decode_parquet);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    if (length < 4 || memcmp(bytes, DTF_PARQUET_MAGIC, 4) != 0)
        read_as_page(bytes, length);
    const char *path = fuzz_file(bytes, length);
    DTF_CLEANUP(dtf_parquet_close) dtf_parquet_file file;
    if (!succeeds(dtf_parquet_open(path, &file)))
        return 0;
    for (size_t i = 0; i < DTF_MIN(file.columns.count, MOST_COLUMNS); i++) {
        DTF_EACH (group, &file.groups)
            read_chunk(&file, group, &file.columns.items[i]);
        if (is_small(&file))
            decode_column(path, i, dtf_hash_bytes(bytes, length) + i);
    }
    static const fuzz_request all = {"{\"format\": \"parquet\", \"keys\": true, \"missing\": 0}", DTF_INT64,
                                     DTF_UNKNOWN};
    if (is_small(&file))
        fuzz_decode(path, all, dtf_decode_parquet);
    return 0;
}
