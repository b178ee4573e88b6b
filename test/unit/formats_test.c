#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "support/datasets.h"

static dtf_status check_one(dtf_number_type type, const void *number, dtf_dtype dtype) {
    int64_t index;
    return dtf_numbers_check(type, number, 1, dtype, &index);
}

static void conversions_never_change_an_integer(void **state) {
    (void)state;
    assert_succeeds(check_one(DTF_NUMBER_I64, &(int64_t){(int64_t)1 << 40}, DTF_FLOAT32));
    assert_succeeds(check_one(DTF_NUMBER_F64, &(double){-2147483648.0}, DTF_INT32));
    assert_succeeds(check_one(DTF_NUMBER_F64, &(double){INFINITY}, DTF_FLOAT32));
    assert_succeeds(check_one(DTF_NUMBER_U64, &(uint64_t){INT64_MAX}, DTF_INT64));
    assert_fails(check_one(DTF_NUMBER_I32, &(int32_t){16777217}, DTF_FLOAT32), DTF_INVALID, "16777217");
    assert_fails(check_one(DTF_NUMBER_I64, &(int64_t){INT64_MAX}, DTF_FLOAT32), DTF_INVALID, "9223372036854775807");
    assert_fails(check_one(DTF_NUMBER_U64, &(uint64_t){UINT64_MAX}, DTF_INT64), DTF_INVALID, "18446744073709551615");
    assert_fails(check_one(DTF_NUMBER_I8, &(int8_t){-1}, DTF_UINT8), DTF_INVALID, "found -1", "0 to 255");
    assert_fails(check_one(DTF_NUMBER_U8, &(uint8_t){2}, DTF_BOOL), DTF_INVALID, "0 to 1");
    assert_fails(check_one(DTF_NUMBER_F32, &(float){1.5F}, DTF_INT32), DTF_INVALID, "found 1.5");
    assert_fails(check_one(DTF_NUMBER_F32, &(float){NAN}, DTF_INT64), DTF_INVALID, "nan");
    assert_fails(check_one(DTF_NUMBER_F32, &(float){0x1p63F}, DTF_INT64), DTF_INVALID, "int64");
    assert_fails(check_one(DTF_NUMBER_F64, &(double){1e300}, DTF_FLOAT32), DTF_INVALID, "too large");
}

static void every_float16_is_read_exactly(void **state) {
    (void)state;
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
        float got, size = exponent == 31 ? INFINITY
                                         : ldexpf((float)(fraction + (exponent ? 1024 : 0)), DTF_MAX(exponent, 1) - 25);
        dtf_numbers_convert(DTF_NUMBER_F16, &(uint16_t){(uint16_t)bits}, 1, DTF_FLOAT32, &got);
        assert_true(exponent == 31 && fraction ? isnan(got) : got == (bits >> 15 ? -size : size));
    }
}

static void pixels_convert_at_any_length(void **state) {
    (void)state;
    uint8_t pixels[20];
    for (int count = 0; count < 20; count++) {
        float got[21] = {0};
        pixels[count] = (uint8_t)(255 - 13 * count);
        dtf_numbers_convert(DTF_NUMBER_U8, pixels, count, DTF_FLOAT32, got + 1);
        for (int i = 0; i < 20; i++)
            assert_true(got[i + 1] == (float)(i < count ? pixels[i] : 0));
    }
}

// The numbers 0 to 5 in a NumPy type.
static size_t encode_counting(char kind, size_t size, bool big_endian, const int *order, unsigned char *out) {
    static const uint16_t halves[] = {0, 0x3c00, 0x4000, 0x4200, 0x4400, 0x4500};
    for (size_t i = 0; i < 6; i++) {
        uint64_t bits = (uint64_t)order[i];
        if (kind == 'f' && size == 2)
            bits = halves[order[i]];
        else if (kind == 'f')
            memcpy(&bits, size == 4 ? (void *)&(float){(float)order[i]} : (void *)&(double){order[i]}, size);
        for (size_t byte = 0; byte < size; byte++)
            out[i * size + (big_endian ? size - 1 - byte : byte)] = (unsigned char)(bits >> 8 * byte);
    }
    return 6 * size;
}

static void npy_in_every_type_and_order(void **state) {
    (void)state;
    static const char *const codes[] = {"i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"};
    static const int by_rows[] = {0, 1, 2, 3, 4, 5}, by_columns[] = {0, 3, 1, 4, 2, 5};
    for (size_t form = 0; form < 4 * DTF_COUNT(codes); form++) {
        const char *code = codes[form / 4];
        bool big = form & 1, fortran = form & 2;
        unsigned char bytes[48];
        size_t length = encode_counting(code[0], (size_t)(code[1] - '0'), big, fortran ? by_columns : by_rows, bytes);
        DTF_AUTO_FREE char *header = dtf_format("{'shape': (2, 3), 'descr': '%c%s', 'fortran_order': %s, }",
                                                big ? '>' : '<', code, fortran ? "True" : "False");
        datasets_write_npy("x", header, bytes, length);
        if (form % 3 == 0)
            scratch_gzip("x");
        dtf_tensor tensor;
        assert_succeeds(dtf_npy_read("x", DTF_INT32, &tensor));
        assert_string_equal(dtf_spec_text(&tensor.spec).chars, "int32 [2, 3]");
        assert_memory_equal(tensor.data, by_rows, sizeof by_rows);
        free(tensor.data);
        assert_reads("'x'", DTF_FLOAT32, 3, 0, 1, 2, 3, 4, 5);
    }
}

static void bad_npy_is_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{'descr': '|O', 'fortran_order': False, 'shape': (2,)}", "pickled"},
        {"{'descr': '<c8', 'fortran_order': False, 'shape': (2,)}", "'<c8'"},
        {"{'descr': [('a', '<i4')], 'fortran_order': False, 'shape': (2,)}", "structured"},
        {"{'descr': '|u1', 'shape': (2,)}", "cannot read the header"},
        {"{'descr': '|u1', 'fortran_order': False, 'shape': (-2,)}", "cannot read the header at \"-2"},
        {"{'descr': '|u1', 'fortran_order': False, 'shape': (99999999999, 99999999999)}", "too large"},
        {"{'descr': '|u1', 'fortran_order': False, 'shape': (99999999999,)}", "cut off: found 2 numbers"},
        {"{'descr': '|u1', 'fortran_order': False, 'shape': ()}", "more bytes"},
    };
    dtf_tensor tensor;
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        datasets_write_npy("x.npy", cases[i][0], "ab", 2);
        assert_fails(dtf_npy_read("x.npy", DTF_INT32, &tensor), DTF_INVALID, "x.npy", cases[i][1]);
    }
}

static void npy_is_written_by_rows(void **state) {
    (void)state;
    const int64_t values[] = {1, 2, 3, 4, 5, 6};
    dtf_spec spec = {.dtype = DTF_INT64, .shape = {2, {3, 2}}};
    dtf_npy_writer *writer;
    assert_succeeds(dtf_npy_create("x.npy", &spec, &writer));
    assert_succeeds(dtf_npy_append(writer, values, 1));
    assert_succeeds(dtf_npy_append(writer, values + 2, 2));
    assert_succeeds(dtf_npy_finish(writer));
    assert_int_equal(scratch_size("x.npy"), 128 + sizeof values);
    assert_succeeds(dtf_npy_create("x.npy", &spec, &writer));
    assert_fails(dtf_npy_finish(writer), DTF_FAILED, "0 rows, expected 3");
    assert_reads("'x.npy'", DTF_INT64, 2, 1, 2, 3, 4, 5, 6);
}

static void safetensors_round_trip(void **state) {
    (void)state;
    const dtf_safetensors_entry entries[] = {
        {.name = "w/é", .spec = {.shape = {2, {2, 2}}}},
        {.name = "empty", .spec = {.dtype = DTF_UINT8, .shape = {1, {0}}}},
        {.name = "step", .spec = {.dtype = DTF_INT64}},
    };
    const struct {
        float w[4];
        int64_t step;
    } data = {{1, 2, 3, 4}, 77};
    json_auto_t *metadata = json_pack("{s:s}", "by", "dtf");
    dtf_safetensors_writer *writer;
    assert_succeeds(dtf_safetensors_create("m", entries, 3, metadata, &writer));
    assert_succeeds(dtf_safetensors_append(writer, &data, 5));
    assert_succeeds(dtf_safetensors_append(writer, (const char *)&data + 5, sizeof data - 5));
    assert_succeeds(dtf_safetensors_finish(writer));
    assert_succeeds(dtf_safetensors_create("m", entries, 3, NULL, &writer));
    assert_fails(dtf_safetensors_finish(writer), DTF_FAILED, "expected 24");
    const dtf_safetensors_entry twins[] = {entries[0], entries[0]};
    assert_fails(dtf_safetensors_create("m", twins, 2, NULL, &writer), DTF_INVALID, "is taken");

    dtf_safetensors *file;
    assert_succeeds(dtf_safetensors_open("m", &file));
    assert_int_equal(file->count, 3);
    assert_true(json_equal(file->metadata, metadata));
    assert_null(dtf_safetensors_find(file, "w"));
    float middle[2];
    int64_t step;
    assert_succeeds(dtf_safetensors_read(file, dtf_safetensors_find(file, "w/é"), 4, 8, middle));
    assert_memory_equal(middle, data.w + 1, sizeof middle);
    assert_succeeds(dtf_safetensors_read(file, dtf_safetensors_find(file, "step"), 0, 8, &step));
    assert_int_equal(step, 77);
    assert_fails(dtf_safetensors_read(file, &file->entries[0], 12, 8, middle), DTF_INVALID, "has no 8 bytes");
    dtf_safetensors_close(file);

    for (int64_t size = scratch_size("m") - 1; size >= 0; size--) {
        assert_int_equal(truncate("m", size), 0);
        assert_fails(dtf_safetensors_open("m", &file), DTF_INVALID, "m");
    }
}

static dtf_status open_safetensors(const char *header, const void *data, size_t length, dtf_safetensors **file) {
    json_auto_t *json = datasets_json(header);
    DTF_AUTO_FREE char *text = json_dumps(json, 0);
    DTF_AUTO_FREE dtf_text bytes = {0};
    dtf_text_append(&bytes, (const char *)&(uint64_t){strlen(text)}, 8);
    dtf_text_append(&bytes, text, strlen(text));
    dtf_text_append(&bytes, data, length);
    scratch_write("m", bytes.chars, bytes.length);
    return dtf_safetensors_open("m", file);
}

static void other_floats_are_read_as_float32(void **state) {
    (void)state;
    const struct {
        double wide;
        uint16_t half[2], brain[2];
    } data = {0.1, {0x3c00, 0xc100}, {0x3f80, 0xc020}};
    dtf_safetensors *file;
    assert_succeeds(open_safetensors("{'b': {'dtype': 'BF16', 'shape': [2], 'data_offsets': [12, 16]},"
                                     " 'h': {'dtype': 'F16', 'shape': [2], 'data_offsets': [8, 12]},"
                                     " 'd': {'dtype': 'F64', 'shape': [], 'data_offsets': [0, 8]}}",
                                     &data, sizeof data, &file));
    float got[3];
    for (int i = 0; i < 3; i++)
        assert_succeeds(dtf_safetensors_read(file, &file->entries[i], i ? 4 : 0, 4, &got[i]));
    assert_memory_equal(got, ((float[]){0.1F, -2.5F, -2.5F}), sizeof got);
    dtf_safetensors_close(file);
}

static void bad_safetensors_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"[1]", "not a JSON object"},
        {"{}", "too long"},
        {"{'a': {'dtype': 'F8', 'shape': [4], 'data_offsets': [0, 4]}}", "\"F8\""},
        {"{'a': {'dtype': 'F32', 'shape': [2], 'data_offsets': [0, 4]}}", "8 apart"},
        {"{'a': {'dtype': 'U8', 'shape': [-4], 'data_offsets': [0, 4]}}", "\"shape\""},
        {"{'a': {'dtype': 'U8', 'shape': [3], 'data_offsets': [1, 4]}}", "no gap"},
        {"{'a': {'dtype': 'U8', 'shape': [4294967296, 4294967296], 'data_offsets': [0, 0]}}", "too large"},
        {"{'a': {'dtype': 'I32', 'shape': [], 'data_offsets': [0, 4]},"
         " 'b': {'dtype': 'I32', 'shape': [], 'data_offsets': [0, 4]}}",
         "overlap"},
        {"{'__metadata__': {'a': 1}}", "object of strings"},
    };
    dtf_safetensors *file;
    for (size_t i = 0; i < DTF_COUNT(cases); i++)
        assert_fails(open_safetensors(cases[i][0], "abcd", 4, &file), DTF_INVALID, cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conversions_never_change_an_integer),
        cmocka_unit_test(every_float16_is_read_exactly),
        cmocka_unit_test(pixels_convert_at_any_length),
        SCRATCH_TEST(npy_in_every_type_and_order),
        SCRATCH_TEST(bad_npy_is_refused),
        SCRATCH_TEST(npy_is_written_by_rows),
        SCRATCH_TEST(safetensors_round_trip),
        SCRATCH_TEST(other_floats_are_read_as_float32),
        SCRATCH_TEST(bad_safetensors_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
