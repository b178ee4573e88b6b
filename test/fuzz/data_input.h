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

// Decodes the file as dtf_dataset_open does, but without its waiting for the file's times to settle.
static inline void fuzz_decode(const char *path, fuzz_request request, dtf_status (*decode)(dtf_decoding *)) {
    json_auto_t *options = json_loads(request.options, 0, NULL);
    json_auto_t *source = dtf_source_with_path(options, path);
    dtf_column_request wanted = {"a", source, .spec = {.dtype = request.dtype, .shape = {1, {request.width}}}};
    DTF_CLEANUP(dtf_column_close) dtf_column column;
    dtf_column *columns = &column;
    dtf_cache nameless = {0};
    dtf_decoding decoding = {
        .columns = &columns, .count = 1, .files = &column.files, .options = &(dtf_data_options){0}, .cache = &nameless};
    dtf_status status = dtf_column_init(&wanted, NULL, &column);
    if (status || dtf_column_begin(&column, &nameless))
        abort();
    status = decode(&decoding);
    if (status ? status->code != DTF_INVALID : column.count % request.width || dtf_column_finish(&column, &nameless))
        abort();
    dtf_status_free(status);
}
