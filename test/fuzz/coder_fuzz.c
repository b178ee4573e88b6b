// A cell through each coding, and a stored coding.
#include "accepted.h"
#include "base/json.h"
#include "data/coder.h"
#include "data/coding.h"
#include "data/meaning.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static void code(const char *options, dtf_dtype dtype, dtf_value cell) {
    json_auto_t *json = json_loads(options, 0, NULL);
    dtf_column column = {.placeholder = "a", .spec.dtype = dtype, .width = 1, .stored = dtf_number_type_of(dtype)};
    DTF_CLEANUP(dtf_coders_free) dtf_coders coders = {0};
    if (dtf_source_parse(json, &column.source) ||
        dtf_coders_init(&(dtf_decoding){.columns = &(dtf_column *){&column}, .count = 1}, &coders))
        abort();
    DTF_CLEANUP(dtf_coded_free) dtf_coded coded = {0};
    bool added = accepted(dtf_coder_add(coders.items, 0, cell, &coded));
    char fast[8];
    if (dtf_coder_put_plain_text(coders.items, 0, cell.text, cell.length, fast) &&
        (!added || memcmp(fast, coded.bytes.items, coders.items->size) != 0))
        abort();
}

static void compare_entries(json_t *coding) {
    json_t *entries = json_object_get(coding, "placeholders"), *first = json_object_get(entries, "a");
    json_t *second = json_object_get(entries, "b");
    if (first && second)
        accepted(dtf_check_same_meaning(first, second, (dtf_comparison){"a", "b", .by_place = true}));
}

#define WITH(options) "{\"path\": \"t\"" options "}"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    dtf_value cell = {.kind = DTF_VALUE_CELL, .text = (const char *)bytes, .length = length};
    code(WITH(", \"keys\": true"), DTF_INT64, cell);
    code(WITH(", \"hash_buckets\": 99991, \"missing\": 0, \"decimal\": \",\""), DTF_INT32, cell);
    code(WITH(", \"classes\": [1, \"a\"], \"split\": \"|\""), DTF_UINT8, cell);
    code(WITH(", \"scale\": \"standard\", \"dates\": \"day_first\""), DTF_FLOAT32, cell);
    code(WITH(""), DTF_INT64, cell);
    json_auto_t *coding = NULL;
    if (accepted(dtf_json_parse(cell.text, length, 1 << 20, &coding)) && accepted(dtf_coding_check(coding)))
        compare_entries(coding);
    return 0;
}
