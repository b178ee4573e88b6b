// safetensors files, read and written in pieces so that no tensor need fit in memory. Errors name the file.
#pragma once

#include "base/map.h"
#include "formats/number.h"

typedef struct {
    const char *name;
    dtf_spec spec; // as it is read: F64, F16 and BF16 are float32, and other integers the dtype that holds them
    dtf_number_type stored; // the writer ignores this and `offset`
    int64_t offset;         // from the start of the file
} dtf_safetensors_entry;

typedef struct {
    char *path;
    dtf_safetensors_entry *entries; // in the order of their bytes
    size_t count;
    json_t *metadata; // strings by name, or NULL
    json_t *header;
    dtf_map by_name;
    int fd;
} dtf_safetensors;

// Checks the whole header against the file's size.
DTF_MUST_USE dtf_status dtf_safetensors_open(const char *path, dtf_safetensors **out);
void dtf_safetensors_close(dtf_safetensors *file);

// NULL if there is none.
const dtf_safetensors_entry *dtf_safetensors_find(const dtf_safetensors *file, const char *name);

// `offset` and `length` count bytes of the entry's `spec`, in whole elements. Thread-safe.
DTF_MUST_USE dtf_status dtf_safetensors_read(const dtf_safetensors *file, const dtf_safetensors_entry *entry,
                                             int64_t offset, int64_t length, void *out);

// Appends all that comes before the tensors' bytes. A string tensor becomes U8 with one more axis.
DTF_MUST_USE dtf_status dtf_safetensors_header(const dtf_safetensors_entry *entries, size_t count, json_t *metadata,
                                               dtf_text *header);

typedef struct dtf_safetensors_writer dtf_safetensors_writer;

// `metadata` is an object of strings, or NULL. The file appears as a dtf_new_file does.
DTF_MUST_USE dtf_status dtf_safetensors_create(const char *path, const dtf_safetensors_entry *entries, size_t count,
                                               json_t *metadata, dtf_safetensors_writer **out);

// The entries' bytes in their order, cut anywhere.
DTF_MUST_USE dtf_status dtf_safetensors_append(dtf_safetensors_writer *writer, const void *bytes, size_t length);

// Both free the writer. Finishing fails if bytes are missing. NULL may be abandoned.
DTF_MUST_USE dtf_status dtf_safetensors_finish(dtf_safetensors_writer *writer);
void dtf_safetensors_abandon(dtf_safetensors_writer *writer);
