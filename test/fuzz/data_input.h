// For the targets whose parsers read files.
#pragma once

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "data/decode.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

// The path of a file in memory that holds the bytes.
static inline const char *fuzz_file(const void *bytes, size_t length) {
    static int fd = -1;
    static char path[32];
    if (fd < 0) {
        fd = memfd_create("input", 0);
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    if (ftruncate(fd, 0) != 0 || pwrite(fd, bytes, length, 0) != (ssize_t)length)
        abort();
    return path;
}

typedef struct {
    const char *options; // JSON
    dtf_dtype dtype;
    int64_t width;
} fuzz_request;

// Decodes the file as dtf_dataset_open does, but without its waiting for the file's times to settle. False if it is
// refused. The column is to be closed either way.
static inline bool fuzz_decode_column(const dtf_column_request *request, dtf_status (*decode)(dtf_decoding *),
                                      dtf_column *column) {
    static const dtf_cache nameless = {0};
    dtf_decoding decoding = {
        .columns = &column, .count = 1, .files = &column->files, .options = &(dtf_data_options){0}, .cache = &nameless};
    if (dtf_column_init(request, NULL, column) || dtf_column_begin(column, &nameless))
        abort();
    dtf_status status = decode(&decoding);
    if (status ? status->code != DTF_INVALID : dtf_column_finish(column, &nameless) != DTF_OK)
        abort();
    bool decoded = !status;
    dtf_status_free(status);
    return decoded;
}

static inline void fuzz_decode(const char *path, fuzz_request request, dtf_status (*decode)(dtf_decoding *)) {
    json_auto_t *options = json_loads(request.options, 0, NULL);
    json_auto_t *source = dtf_source_with_path(options, path);
    dtf_column_request wanted = {"a", source, .spec = {.dtype = request.dtype, .shape = {1, {request.width}}}};
    DTF_CLEANUP(dtf_column_close) dtf_column column;
    if (fuzz_decode_column(&wanted, decode, &column) && !column.lists.per_example && column.count % column.width)
        abort();
}
