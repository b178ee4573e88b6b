#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/onnx.h"
#include "formats/protobuf.h"
#include "support/scratch.h"

#define ELEMENT(name) ONNX__TENSOR_PROTO__DATA_TYPE__##name
#define GIB ((int64_t)1 << 30)

// The numbers of fields.
enum {
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5,
    NODE_ATTRIBUTE = 5,
    ATTRIBUTE_GRAPH = 6
};
enum { TENSOR_RAW_DATA = 9, TENSOR_METADATA = 16, UNKNOWN_FIELD = 1000 };

// --- Writing files

static void add_varint(dtf_text *out, uint64_t value) {
    for (bool more = true; more; value >>= 7) {
        more = value > 0x7f;
        dtf_text_append(out, &(char){(char)((value & 0x7f) | (more ? 0x80 : 0))}, 1);
    }
}

static void add_header(dtf_text *out, unsigned field, int64_t length) {
    add_varint(out, field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    add_varint(out, (uint64_t)length);
}

static void add_contents(dtf_text *out, const ProtobufCMessage *message) {
    DTF_AUTO_FREE uint8_t *bytes = dtf_calloc(protobuf_c_message_get_packed_size(message) + 1, 1);
    dtf_text_append(out, (char *)bytes, protobuf_c_message_pack(message, bytes));
}

static void add_message(dtf_text *out, unsigned field, const ProtobufCMessage *message) {
    add_header(out, field, (int64_t)protobuf_c_message_get_packed_size(message));
    add_contents(out, message);
}

// Makes it a field of the message around it, with `missing` more bytes still to come.
static void wrap(dtf_text *inner, unsigned field, int64_t missing) {
    dtf_text outer = {0};
    add_header(&outer, field, (int64_t)inner->length + missing);
    dtf_text_append(&outer, dtf_text_get(inner), inner->length);
    free(inner->chars);
    *inner = outer;
}

static void add_opset(dtf_text *model) {
    Onnx__OperatorSetIdProto opset = ONNX__OPERATOR_SET_ID_PROTO__INIT;
    opset.has_version = true;
    opset.version = 17;
    add_message(model, MODEL_OPSET, &opset.base);
}

// Takes the graph over.
static void write_graph(const char *path, dtf_text graph) {
    wrap(&graph, MODEL_GRAPH, 0);
    add_opset(&graph);
    scratch_write(path, graph.chars, graph.length);
    free(graph.chars);
}

static void write_model(const char *path, const Onnx__TensorProto *tensor) {
    dtf_text graph = {0};
    add_message(&graph, GRAPH_INITIALIZER, &tensor->base);
    write_graph(path, graph);
}

static Onnx__TensorProto vector(int element_type, int64_t *count) {
    Onnx__TensorProto tensor = ONNX__TENSOR_PROTO__INIT;
    tensor.name = "w";
    tensor.has_data_type = true;
    tensor.data_type = element_type;
    tensor.n_dims = 1;
    tensor.dims = count;
    return tensor;
}

static Onnx__TensorProto raw_vector(int element_type, int64_t *count, const void *bytes, size_t length) {
    Onnx__TensorProto tensor = vector(element_type, count);
    tensor.has_raw_data = true;
    tensor.raw_data = (ProtobufCBinaryData){length, (uint8_t *)bytes};
    return tensor;
}

// The offset and the length may be NULL.
static void write_external(const char *path, int64_t count, char *location, char *offset, char *length) {
    char *const pairs[][2] = {{"location", location}, {"offset", offset}, {"length", length}};
    Onnx__StringStringEntryProto entries[DTF_COUNT(pairs)], *list[DTF_COUNT(pairs)];
    Onnx__TensorProto tensor = vector(ELEMENT(FLOAT), &count);
    tensor.has_data_location = true;
    tensor.data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
    tensor.external_data = list;
    for (size_t i = 0; i < DTF_COUNT(pairs); i++) {
        onnx__string_string_entry_proto__init(&entries[i]);
        entries[i].key = pairs[i][0];
        entries[i].value = pairs[i][1];
        if (pairs[i][1])
            list[tensor.n_external_data++] = &entries[i];
    }
    write_model(path, &tensor);
}

// What lies before it and has not been written is a hole.
static void write_at(const char *path, int64_t offset, const void *bytes, size_t length) {
    DTF_CLEANUP(dtf_close_at) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    assert_int_equal(pwrite(fd, bytes, length, offset), length);
}

// --- Reading them

static dtf_status try_open(const char *path) {
    dtf_onnx *file;
    DTF_TRY(dtf_onnx_open(path, &file));
    dtf_onnx_close(file);
    return DTF_OK;
}

// `count` elements from `first` on, of the initializer with that index.
static dtf_status read_part(const char *path, size_t index, int64_t first, int64_t count, void *out) {
    dtf_onnx *file;
    DTF_TRY(dtf_onnx_open(path, &file));
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    dtf_onnx_tensor tensor;
    dtf_status status = dtf_onnx_locate(file, file->model->graph->initializer[index], &arena, &tensor);
    int64_t item = (int64_t)dtf_dtype_size(tensor.spec.dtype);
    status = status ? status : dtf_onnx_read(&tensor, first * item, count * item, out);
    dtf_onnx_close(file);
    return status;
}

static dtf_status read_one(const char *path) {
    return read_part(path, 0, 0, 1, &(int64_t){0});
}

static float real_at(const char *path, size_t index, int64_t place) {
    float value;
    assert_succeeds(read_part(path, index, place, 1, &value));
    return value;
}

static void assert_reads_as(const Onnx__TensorProto *tensor, const void *expected, size_t bytes) {
    DTF_AUTO_FREE void *found = dtf_calloc(bytes, 1);
    write_model("m.onnx", tensor);
    assert_succeeds(read_part("m.onnx", 0, 0, tensor->dims[0], found));
    assert_memory_equal(found, expected, bytes);
}

// --- Damage

// The byte that the message names, which is no later than the end.
static void assert_refused_with_byte(int64_t length) {
    dtf_status status = try_open("m.onnx");
    assert_non_null(status);
    const char *at = strstr(status->message, "m.onnx: at byte ");
    if (status->code != DTF_INVALID || !at || !strstr(at, "cut off"))
        fail_msg("cut to %" PRId64 " bytes: %s", length, status->message);
    assert_in_range(strtoll(at + strlen("m.onnx: at byte "), NULL, 10), 0, length);
    dtf_status_free(status);
}

static void every_truncation_is_refused_with_its_byte(void **state) {
    (void)state;
    static const char *const models[] = {"onnx/flow/model.onnx", "onnx/norms/model.onnx"};
    for (size_t i = 0; i < DTF_COUNT(models); i++) {
        DTF_AUTO_FREE char *path = scratch_fixture(models[i]);
        DTF_AUTO_FREE dtf_text whole = {0};
        assert_succeeds(dtf_read_file(path, INT32_MAX, &whole));
        scratch_write("m.onnx", whole.chars, whole.length);
        assert_succeeds(try_open("m.onnx"));
        for (int64_t length = (int64_t)whole.length - 1; length > 0; length--) {
            assert_int_equal(truncate("m.onnx", length), 0);
            assert_refused_with_byte(length);
        }
    }
}

static void a_cut_within_the_weights_names_their_place(void **state) {
    (void)state;
    static const float zeros[1000];
    Onnx__TensorProto tensor = raw_vector(ELEMENT(FLOAT), &(int64_t){1000}, zeros, sizeof zeros);
    dtf_text graph = {0};
    add_message(&graph, GRAPH_INITIALIZER, &tensor.base);
    int64_t each = (int64_t)graph.length, headers = 3;
    add_message(&graph, GRAPH_INITIALIZER, &tensor.base);
    write_graph("m.onnx", graph);
    int64_t field = headers + 2 * each - (int64_t)sizeof zeros - headers;
    DTF_AUTO_FREE char *place = dtf_format("at byte %" PRId64 ", in graph.initializer[1].raw_data: ", field);
    for (int64_t length = headers + 2 * each - 1; length >= field + headers; length -= 31) {
        assert_int_equal(truncate("m.onnx", length), 0);
        assert_fails(try_open("m.onnx"), DTF_INVALID, place, "past the end of the file");
    }
}

static void other_files_are_told_apart(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "an empty file"},
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
        {"PK\3\4", "torch.save"},
        {"<!doctype html>", "a web page"},
        {"{\"nodes\": []}", "at byte 0: the file is damaged, or of another kind"},
        {"\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "at byte 1: the file is damaged: a number has over 10"},
        {"\x3a\x04\x2a\x02\x22\x01", "in graph.initializer[0].float_data[0]: the file is cut off"},
        {"\x3a\x05\x2a\x03\x22\x01\x01", "a list ends within a number"},
        {"\x3a\x02\x2a\x01\x08\x01", "past the end of its message"},
        {"\x08\x07", "it has no graph"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        scratch_write_text("m.onnx", cases[i][0]);
        assert_fails(try_open("m.onnx"), DTF_INVALID, "m.onnx: ", cases[i][1]);
    }
    scratch_write("m.onnx", "\x3a\0\x3a\0", 4);
    assert_fails(try_open("m.onnx"), DTF_INVALID, "at byte 2", "\"graph\" appears twice");
    assert_int_equal(mkfifo("pipe.onnx", 0600), 0);
    assert_fails(try_open("pipe.onnx"), DTF_INVALID, "a regular file");
    assert_fails(try_open("none.onnx"), DTF_INVALID, "none.onnx", "No such file");
}

// The model and its graph are two of the levels.
static void write_nested(int levels) {
    static const unsigned cycle[] = {GRAPH_NODE, NODE_ATTRIBUTE, ATTRIBUTE_GRAPH};
    dtf_text graph = {0};
    for (int level = levels - 2; level-- > 0;)
        wrap(&graph, cycle[level % 3], 0);
    write_graph("m.onnx", graph);
}

static void nesting_has_a_limit(void **state) {
    (void)state;
    write_nested(DTF_PROTOBUF_MAX_NESTING);
    assert_succeeds(try_open("m.onnx"));
    write_nested(DTF_PROTOBUF_MAX_NESTING + 1);
    assert_fails(try_open("m.onnx"), DTF_INVALID, "in graph.node[0].attribute[0].g.node[0]", "the limit of 64");
    write_nested(10000);
    assert_fails(try_open("m.onnx"), DTF_INVALID, "the limit of 64");
}

// Their hashes would otherwise cost a loop as much in each turn.
static void names_have_a_limit_that_notes_do_not(void **state) {
    (void)state;
    DTF_AUTO_FREE char *text = memset(dtf_calloc(DTF_PROTOBUF_MAX_NAME + 2, 1), 'a', DTF_PROTOBUF_MAX_NAME + 1);
    Onnx__TensorProto tensor = vector(ELEMENT(FLOAT), &(int64_t){0});
    tensor.name = text + 1;
    tensor.doc_string = text;
    write_model("m.onnx", &tensor);
    assert_succeeds(try_open("m.onnx"));
    tensor.name = text;
    write_model("m.onnx", &tensor);
    assert_fails(try_open("m.onnx"), DTF_INVALID, "in graph.initializer[0].name", "the limit of 16384");
}

static void newer_fields_are_kept_or_passed_over(void **state) {
    (void)state;
    Onnx__StringStringEntryProto entry = ONNX__STRING_STRING_ENTRY_PROTO__INIT;
    entry.key = "kind";
    entry.value = "BUFFER";
    Onnx__TensorProto tensor = raw_vector(ELEMENT(FLOAT), &(int64_t){1}, &(float){2}, sizeof(float));
    dtf_text graph = {0};
    add_message(&graph, UNKNOWN_FIELD, &entry.base);
    add_message(&graph, TENSOR_METADATA, &entry.base);
    add_contents(&graph, &tensor.base);
    wrap(&graph, GRAPH_INITIALIZER, 0);
    write_graph("m.onnx", graph);
    assert_true(real_at("m.onnx", 0, 0) == 2);
    dtf_onnx *file;
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    assert_succeeds(dtf_onnx_open("m.onnx", &file));
    assert_string_equal(dtf_onnx_metadata(&file->model->graph->initializer[0]->base, "kind", &arena), "BUFFER");
    assert_null(dtf_onnx_metadata(&file->model->graph->initializer[0]->base, "other", &arena));
    dtf_onnx_close(file);
}

// --- Tensors

static void other_reals_are_read_as_float32(void **state) {
    (void)state;
    static const float expected[] = {1, -2.5F, 0x1p-24F};
    static const uint16_t halves[] = {0x3c00, 0xc100, 0x0001}, brains[] = {0x3f80, 0xc020, 0x3380};
    static const double doubles[] = {1, -2.5, 0x1p-24};
    int64_t count = 3;
    const Onnx__TensorProto tensors[] = {raw_vector(ELEMENT(FLOAT), &count, expected, sizeof expected),
                                         raw_vector(ELEMENT(FLOAT16), &count, halves, sizeof halves),
                                         raw_vector(ELEMENT(BFLOAT16), &count, brains, sizeof brains),
                                         raw_vector(ELEMENT(DOUBLE), &count, doubles, sizeof doubles)};
    for (size_t i = 0; i < DTF_COUNT(tensors); i++) {
        assert_reads_as(&tensors[i], expected, sizeof expected);
        assert_true(real_at("m.onnx", 0, 1) == expected[1]);
    }
    Onnx__TensorProto huge = raw_vector(ELEMENT(DOUBLE), &(int64_t){1}, &(double){1e300}, sizeof(double));
    write_model("m.onnx", &huge);
    assert_fails(read_one("m.onnx"), DTF_INVALID, "m.onnx: tensor \"w\"", "too large for float32");
}

static void long_tensors_are_read_from_the_disk_in_any_part(void **state) {
    (void)state;
    enum { COUNT = 300000 }; // more than one block of a conversion
    DTF_AUTO_FREE float *expected = DTF_NEW_ARRAY(float, COUNT);
    DTF_AUTO_FREE uint16_t *brains = DTF_NEW_ARRAY(uint16_t, COUNT);
    for (int i = 0; i < COUNT; i++) {
        brains[i] = (uint16_t)(0x3f80 + i % 127);
        expected[i] = 1 + (float)(i % 127) / 128;
    }
    int64_t count = COUNT;
    Onnx__TensorProto tensors[] = {raw_vector(ELEMENT(BFLOAT16), &count, brains, COUNT * sizeof *brains),
                                   raw_vector(ELEMENT(FLOAT), &count, expected, COUNT * sizeof *expected),
                                   vector(ELEMENT(FLOAT), &count)};
    tensors[2].n_float_data = COUNT;
    tensors[2].float_data = expected;
    for (size_t i = 0; i < DTF_COUNT(tensors); i++) {
        assert_reads_as(&tensors[i], expected, COUNT * sizeof *expected);
        assert_true(real_at("m.onnx", 0, COUNT - 1) == expected[COUNT - 1]);
    }
}

static void listed_elements_are_read(void **state) {
    (void)state;
    static const float reals[] = {1, -2.5F};
    static const struct {
        int element_type;
        int32_t listed[2];
    } narrow[] = {{ELEMENT(FLOAT16), {0x3c00, 0xc100}},
                  {ELEMENT(BFLOAT16), {0x3f80, 0xc020}},
                  {ELEMENT(INT32), {-7, INT32_MAX}},
                  {ELEMENT(UINT8), {3, 255}},
                  {ELEMENT(BOOL), {0, 1}}};
    const void *const expected[] = {reals, reals, narrow[2].listed, "\3\377", "\0\1"};
    const size_t bytes[] = {8, 8, 8, 2, 2};
    int64_t count = 2, longs[] = {INT64_MIN, INT64_MAX};
    for (size_t i = 0; i < DTF_COUNT(narrow); i++) {
        Onnx__TensorProto tensor = vector(narrow[i].element_type, &count);
        tensor.n_int32_data = 2;
        tensor.int32_data = (int32_t *)narrow[i].listed;
        assert_reads_as(&tensor, expected[i], bytes[i]);
    }
    Onnx__TensorProto tensor = vector(ELEMENT(FLOAT), &count);
    tensor.n_float_data = tensor.n_double_data = tensor.n_int64_data = 2;
    tensor.float_data = (float[]){1, -2.5F};
    tensor.double_data = (double[]){1, -2.5};
    tensor.int64_data = longs;
    assert_reads_as(&tensor, reals, sizeof reals);
    tensor.data_type = ELEMENT(DOUBLE);
    tensor.n_float_data = 0;
    assert_reads_as(&tensor, reals, sizeof reals);
    tensor.data_type = ELEMENT(INT64);
    assert_reads_as(&tensor, longs, sizeof longs);
}

static void tensors_that_do_not_fit_their_data_are_refused(void **state) {
    (void)state;
    static const struct {
        int element_type;
        size_t rank;
        int64_t dims[9];
        const char *message;
    } cases[] = {
        {ELEMENT(FLOAT), 1, {3}, "float32 [3] takes 12 bytes, and it has 8"},
        {ELEMENT(FLOAT16), 1, {2}, "float16 [2] takes 4 bytes, and it has 8"},
        {ELEMENT(FLOAT), 2, {-1, -2}, "one of its sizes is -1"},
        {ELEMENT(FLOAT), 2, {INT64_MAX, INT64_MAX}, "too large"},
        {ELEMENT(FLOAT), 9, {1, 1, 1, 1, 1, 1, 1, 1, 2}, "9 axes, over the limit of 8"},
        {ELEMENT(COMPLEX64), 1, {1}, "no dtype for complex64"},
        {99, 1, {1}, "no dtype for element type 99"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        Onnx__TensorProto tensor = raw_vector(cases[i].element_type, (int64_t *)cases[i].dims, "12345678", 8);
        tensor.n_dims = cases[i].rank;
        write_model("m.onnx", &tensor);
        assert_fails(read_one("m.onnx"), DTF_INVALID, "m.onnx: tensor \"w\": ", cases[i].message);
    }
}

// --- External data

static const float stored[] = {10, 11, 12, 13};

static void make_folders(void) {
    static const char *const folders[] = {"model", "model/parts", "model-2"};
    for (size_t i = 0; i < DTF_COUNT(folders); i++) {
        DTF_AUTO_FREE char *path = dtf_path_join(folders[i], "data");
        assert_int_equal(mkdir(folders[i], 0700), 0);
        scratch_write(path, stored, sizeof stored);
    }
    scratch_write("data", stored, sizeof stored);
}

static void external_data_is_read_inside_the_folder(void **state) {
    (void)state;
    make_folders();
    assert_int_equal(symlink("parts/data", "model/link"), 0);
    static char *const locations[] = {"data", "./data", "parts/data", "parts/../data", "link"};
    for (size_t i = 0; i < DTF_COUNT(locations); i++) {
        write_external("model/m.onnx", 2, locations[i], "4", "8");
        assert_true(real_at("model/m.onnx", 0, 1) == 12);
    }
    write_external("m.onnx", 4, "data", NULL, NULL);
    assert_true(real_at("m.onnx", 0, 3) == 13);
}

// As a model hub's cache has them.
static void a_model_and_its_data_may_be_links_into_one_folder(void **state) {
    (void)state;
    make_folders();
    write_external("model-2/blob", 4, "weights", NULL, NULL);
    assert_int_equal(symlink("../model-2/blob", "model/m.onnx"), 0);
    assert_int_equal(symlink("../model-2/data", "model/weights"), 0);
    assert_true(real_at("model/m.onnx", 0, 2) == 12);
}

static void external_data_is_refused_outside_the_folder(void **state) {
    (void)state;
    make_folders();
    assert_int_equal(symlink("../data", "model/link"), 0);
    assert_int_equal(symlink("..", "model/up"), 0);
    DTF_AUTO_FREE char *outside = realpath("data", NULL), *inside = realpath("model/data", NULL);
    char *const locations[] = {
        "../data", "parts/../../data", "../model-2/data", "../missing", "link", "up/data", outside, inside, "", NULL};
    for (size_t i = 0; i < DTF_COUNT(locations); i++) {
        write_external("model/m.onnx", 4, locations[i], NULL, NULL);
        assert_fails(read_one("model/m.onnx"), DTF_INVALID, "tensor \"w\"", "is not inside the model's folder");
    }
}

static void external_data_must_all_be_there(void **state) {
    (void)state;
    make_folders();
    assert_int_equal(mkfifo("model/pipe", 0600), 0);
    static char *const cases[][4] = {
        {"missing", NULL, NULL, "cannot find its external data, model/missing"},
        {"pipe", NULL, NULL, "no regular file"},
        {"parts", NULL, NULL, "no regular file"},
        {"data", "1", NULL, "model/data is cut off: it has 16 bytes, and the tensor has 16 from byte 1"},
        {"data", "9223372036854775807", "9223372036854775807", "is cut off"},
        {"data", "-4", NULL, "its external data's offset is \"-4\""},
        {"data", NULL, "16 bytes", "its external data's length is \"16 bytes\""},
        {"data", NULL, "12", "takes 16 bytes, and it has 12"},
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        write_external("model/m.onnx", 4, cases[i][0], cases[i][1], cases[i][2]);
        assert_fails(read_one("model/m.onnx"), DTF_INVALID, "tensor \"w\"", cases[i][3]);
    }
}

// --- Large files, which are mostly holes

static void external_data_may_lie_beyond_4_gb(void **state) {
    (void)state;
    write_at("data", 5 * GIB, stored, sizeof stored);
    write_external("m.onnx", 4, "data", "5368709120", "16");
    assert_true(real_at("m.onnx", 0, 1) == 11);
    write_external("m.onnx", 5 * GIB / 4 + 4, "data", NULL, NULL);
    assert_true(real_at("m.onnx", 0, 5 * GIB / 4 + 3) == 13);
    assert_true(real_at("m.onnx", 0, 5 * GIB / 4 - 1) == 0);
}

static void a_model_file_may_be_over_4_gb(void **state) {
    (void)state;
    int64_t bytes = 5 * GIB, count = bytes / 4;
    Onnx__TensorProto large = vector(ELEMENT(FLOAT), &count),
                      small = raw_vector(ELEMENT(FLOAT), &(int64_t){4}, stored, sizeof stored);
    DTF_AUTO_FREE dtf_text head = {0}, tail = {0};
    add_contents(&head, &large.base);
    add_header(&head, TENSOR_RAW_DATA, bytes);
    wrap(&head, GRAPH_INITIALIZER, bytes);
    add_message(&tail, GRAPH_INITIALIZER, &small.base);
    wrap(&head, MODEL_GRAPH, bytes + (int64_t)tail.length);
    add_opset(&tail);
    int64_t end = (int64_t)head.length + bytes;
    write_at("m.onnx", 0, head.chars, head.length);
    write_at("m.onnx", end - 4, &(float){7}, 4);
    write_at("m.onnx", end, tail.chars, tail.length);
    assert_true(real_at("m.onnx", 0, count - 1) == 7);
    assert_true(real_at("m.onnx", 1, 2) == 12);
    assert_int_equal(truncate("m.onnx", 3 * GIB), 0);
    assert_fails(try_open("m.onnx"), DTF_INVALID, "in graph.initializer[0].raw_data", "cut off");
}

static void what_is_no_tensor_has_a_limit(void **state) {
    (void)state;
    enum { ATTRIBUTE_STRING = 4 };
    DTF_AUTO_FREE dtf_text head = {0};
    static const unsigned path[] = {ATTRIBUTE_STRING, NODE_ATTRIBUTE, GRAPH_NODE, MODEL_GRAPH};
    for (size_t i = 0; i < DTF_COUNT(path); i++)
        wrap(&head, path[i], GIB);
    write_at("m.onnx", 0, head.chars, head.length);
    assert_int_equal(truncate("m.onnx", (int64_t)head.length + GIB), 0);
    assert_fails(try_open("m.onnx"), DTF_INVALID, "in graph.node[0].attribute[0].s", "more memory than the limit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_truncation_is_refused_with_its_byte),
        SCRATCH_TEST(a_cut_within_the_weights_names_their_place),
        SCRATCH_TEST(other_files_are_told_apart),
        SCRATCH_TEST(nesting_has_a_limit),
        SCRATCH_TEST(names_have_a_limit_that_notes_do_not),
        SCRATCH_TEST(newer_fields_are_kept_or_passed_over),
        SCRATCH_TEST(other_reals_are_read_as_float32),
        SCRATCH_TEST(long_tensors_are_read_from_the_disk_in_any_part),
        SCRATCH_TEST(listed_elements_are_read),
        SCRATCH_TEST(tensors_that_do_not_fit_their_data_are_refused),
        SCRATCH_TEST(external_data_is_read_inside_the_folder),
        SCRATCH_TEST(a_model_and_its_data_may_be_links_into_one_folder),
        SCRATCH_TEST(external_data_is_refused_outside_the_folder),
        SCRATCH_TEST(external_data_must_all_be_there),
        SCRATCH_TEST(external_data_may_lie_beyond_4_gb),
        SCRATCH_TEST(a_model_file_may_be_over_4_gb),
        SCRATCH_TEST(what_is_no_tensor_has_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
