#include <fcntl.h>
#include <string.h>

#include "data/bad_values.h"
#include "data_input.h"
#include "support/gather.h"

// An entry that is accepted is put to every use.
static void try_entry(const void *bytes, size_t length, dtf_dtype dtype) {
    json_auto_t *source = json_pack("{s:[s, s], s:s}", "path", "/proc/self/exe", "/proc/self/exe", "format", "csv");
    dtf_column_request request = {"a", source, .spec = {.dtype = dtype, .shape = {1, {2}}}};
    DTF_CLEANUP(dtf_column_close) dtf_column column;
    if (dtf_column_init(&request, NULL, &column))
        abort();
    if (!dtf_column_map(&column, open(fuzz_file(bytes, length), O_RDONLY)) || !dtf_column_examples(&column))
        return;
    dtf_dataset dataset = {&column, 1, dtf_column_examples(&column)};
    dtf_column_truncate(&column, dataset.size);
    (void)dtf_dataset_fingerprint(&dataset);
    dtf_status_free(dtf_column_check_bound(&column, &(dtf_value_bound){.node = "loss", .most = 1}));
    free(dtf_dataset_explain(&dataset, (dtf_order){true, 1}, 0, dataset.size));
    json_decref(dtf_dataset_notes(&dataset));
    json_decref(dtf_dataset_describe(&dataset, 2));
    int64_t examples[3][2];
    gather_examples(&dataset, 0, (dtf_order){0}, dataset.size - 1, 3, examples);
}

// The input is tried with the length of the record that starts at its first brace, and then as it is.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    const uint8_t *brace = length ? memchr(bytes, '{', length) : NULL;
    uint64_t record_length = brace ? (uint64_t)(bytes + length - brace) : 0;
    DTF_AUTO_FREE dtf_text entry = {0};
    dtf_text_append(&entry, (const char *)bytes, length);
    dtf_text_append(&entry, (const char *)&record_length, sizeof record_length);
    try_entry(entry.chars, entry.length, DTF_FLOAT32);
    try_entry(entry.chars, entry.length, DTF_INT64);
    try_entry(bytes, length, DTF_UINT8);
    return 0;
}
