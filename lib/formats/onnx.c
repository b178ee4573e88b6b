#include "formats/onnx.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "formats/protobuf.h"

enum {
    FLOAT_DATA = 4,
    RAW_DATA = 9,
    ENTRY_VALUE = 2,
    TENSOR_METADATA = 16,
    VALUE_METADATA = 4,
    NODE_METADATA = 9,
    GRAPH_METADATA = 16,
    NODE_OVERLOAD = 8,
    FUNCTION_DEFAULTS = 11,
    FUNCTION_OVERLOAD = 13,
};

// Its doc_string.
#define NOTES(message, field) \
    { &onnx__##message##_proto__descriptor, field, DTF_PROTOBUF_IGNORED, NULL }

#define METADATA(message, field) \
    { &onnx__##message##_proto__descriptor, field, DTF_PROTOBUF_NEWER, &onnx__string_string_entry_proto__descriptor }

static const dtf_protobuf_rule rules[] = {
    {&onnx__tensor_proto__descriptor, FLOAT_DATA, DTF_PROTOBUF_BULK, NULL},
    {&onnx__tensor_proto__descriptor, RAW_DATA, DTF_PROTOBUF_BULK, NULL},
    NOTES(model, 6),
    NOTES(graph, 10),
    NOTES(function, 8),
    NOTES(node, 6),
    NOTES(attribute, 13),
    NOTES(value_info, 3),
    NOTES(tensor, 12),
    {&onnx__string_string_entry_proto__descriptor, ENTRY_VALUE, DTF_PROTOBUF_PROSE, NULL},
    METADATA(tensor, TENSOR_METADATA),
    METADATA(value_info, VALUE_METADATA),
    METADATA(node, NODE_METADATA),
    METADATA(graph, GRAPH_METADATA),
    {&onnx__node_proto__descriptor, NODE_OVERLOAD, DTF_PROTOBUF_NEWER, NULL},
    {&onnx__function_proto__descriptor, FUNCTION_DEFAULTS, DTF_PROTOBUF_NEWER, &onnx__attribute_proto__descriptor},
    {&onnx__function_proto__descriptor, FUNCTION_OVERLOAD, DTF_PROTOBUF_NEWER, NULL},
    {0},
};

bool dtf_is_onnx_path(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".onnx") == 0;
}

static dtf_status load(dtf_onnx *file) {
    file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->fd < 0)
        return dtf_fail_errno(DTF_INVALID, "cannot open it");
    const char *other = dtf_protobuf_impostor(file->fd);
    if (other)
        return dtf_invalid("expected an ONNX model, found %s", other);
    ProtobufCMessage *message;
    DTF_TRY(dtf_protobuf_read(file->fd, &onnx__model_proto__descriptor, rules, &message));
    file->model = (Onnx__ModelProto *)message;
    if (!file->model->graph || !file->model->n_opset_import)
        return dtf_invalid("at byte %jd, its end: the file is cut off, or is no ONNX model: it has no %s",
                           (intmax_t)lseek(file->fd, 0, SEEK_END), file->model->graph ? "opset" : "graph");
    return DTF_OK;
}

dtf_status dtf_onnx_open(const char *path, dtf_onnx **out) {
    dtf_onnx *file = DTF_NEW(dtf_onnx);
    file->path = dtf_strdup(path);
    dtf_status status = dtf_context(load(file), "%s", path);
    if (status)
        dtf_onnx_close(file);
    *out = status ? NULL : file;
    return status;
}

void dtf_onnx_close(dtf_onnx *file) {
    if (!file)
        return;
    if (file->model)
        onnx__model_proto__free_unpacked(file->model, NULL);
    dtf_close_at(&file->fd);
    free(file->path);
    free(file);
}

// --- Tensors

#define ELEMENT(name) ONNX__TENSOR_PROTO__DATA_TYPE__##name

static bool number_type_of(int64_t element_type, dtf_number_type *type) {
    static const struct {
        int element;
        dtf_number_type type;
    } types[] = {
        {ELEMENT(FLOAT), DTF_NUMBER_F32},     {ELEMENT(DOUBLE), DTF_NUMBER_F64}, {ELEMENT(FLOAT16), DTF_NUMBER_F16},
        {ELEMENT(BFLOAT16), DTF_NUMBER_BF16}, {ELEMENT(INT32), DTF_NUMBER_I32},  {ELEMENT(INT64), DTF_NUMBER_I64},
        {ELEMENT(UINT8), DTF_NUMBER_U8},      {ELEMENT(BOOL), DTF_NUMBER_BOOL},
    };
    for (size_t i = 0; i < DTF_COUNT(types); i++) {
        *type = types[i].type;
        if (types[i].element == element_type)
            return true;
    }
    return false;
}

bool dtf_onnx_dtype(int64_t element_type, dtf_dtype *dtype) {
    dtf_number_type type;
    bool known = number_type_of(element_type, &type);
    *dtype = dtf_number_dtype(type);
    return known;
}

dtf_phrase dtf_onnx_type_name(int64_t element_type) {
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(
        &onnx__tensor_proto__data_type__descriptor, element_type == (int16_t)element_type ? (int)element_type : -1);
    dtf_phrase name;
    if (value)
        (void)snprintf(name.chars, sizeof name.chars, "%s", value->value == ELEMENT(FLOAT) ? "float32" : value->name);
    else
        (void)snprintf(name.chars, sizeof name.chars, "element type %" PRId64, element_type);
    for (char *c = name.chars; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return name;
}

static const char *external_entry(const Onnx__TensorProto *proto, const char *key) {
    for (size_t i = 0; i < proto->n_external_data; i++)
        if (proto->external_data[i]->key && strcmp(proto->external_data[i]->key, key) == 0)
            return proto->external_data[i]->value;
    return NULL;
}

static dtf_status external_number(const Onnx__TensorProto *proto, const char *key, int64_t *number) {
    const char *text = external_entry(proto, key);
    char *end = NULL;
    *number = text ? strtoll(text, &end, 10) : *number;
    if (text && (end == text || *end || *number < 0))
        return dtf_invalid("its external data's %s is \"%.40s\"", key, text);
    return DTF_OK;
}

// A hub's cache has the model and its data as links into one other folder, which is then the model's folder too.
static dtf_status locate_external(dtf_onnx_tensor *tensor, dtf_arena *arena, int64_t *length) {
    const char *location = external_entry(tensor->proto, "location");
    if (location && strlen(location) >= PATH_MAX)
        return dtf_invalid("the path of its external data has over %d bytes", PATH_MAX - 1);
    DTF_AUTO_FREE char *typed = dtf_strdup(tensor->file->path), *real = dtf_path_resolve(tensor->file->path);
    const char *folder = dirname(typed);
    DTF_AUTO_FREE char *path = dtf_path_join(folder, location ? location : ""), *target = dtf_path_resolve(path);
    if (!location || *location == '/' ||
        !(dtf_path_is_within(target, folder) || dtf_path_is_within(target, dirname(real))))
        return dtf_invalid("its external data, \"%.200s\", is not inside the model's folder", location ? location : "");
    DTF_TRY(external_number(tensor->proto, "offset", &tensor->offset));
    DTF_TRY(external_number(tensor->proto, "length", length));
    struct stat facts;
    if (stat(target, &facts) != 0)
        return dtf_fail_errno(DTF_INVALID, "cannot find its external data, %s", path);
    if (!S_ISREG(facts.st_mode))
        return dtf_invalid("its external data, %s, is no regular file", path);
    if (tensor->offset > facts.st_size - *length)
        return dtf_invalid("%s is cut off: it has %jd bytes, and the tensor has %" PRId64 " from byte %" PRId64, path,
                           (intmax_t)facts.st_size, *length, tensor->offset);
    tensor->external = dtf_arena_strdup(arena, target);
    return DTF_OK;
}

// Gives their number. The narrower types are the low bytes of int32_data's numbers.
static size_t locate_listed(dtf_onnx_tensor *tensor) {
    const Onnx__TensorProto *proto = tensor->proto;
#define LISTED(member) \
    (tensor->memory = (const uint8_t *)proto->member, tensor->stride = sizeof *proto->member, proto->n_##member)
    return tensor->stored == DTF_NUMBER_F32   ? LISTED(float_data)
           : tensor->stored == DTF_NUMBER_F64 ? LISTED(double_data)
           : tensor->stored == DTF_NUMBER_I64 ? LISTED(int64_data)
                                              : LISTED(int32_data);
#undef LISTED
}

static dtf_status locate(dtf_onnx_tensor *tensor, dtf_arena *arena) {
    const Onnx__TensorProto *proto = tensor->proto;
    if (!number_type_of(proto->data_type, &tensor->stored))
        return dtf_invalid("dtf has no dtype for %s", dtf_onnx_type_name(proto->data_type).chars);
    if (proto->n_dims > DTF_MAX_RANK)
        return dtf_invalid("it has %zu axes, over the limit of %d", proto->n_dims, DTF_MAX_RANK);
    tensor->spec = (dtf_spec){.dtype = dtf_number_dtype(tensor->stored), .shape.rank = (int)proto->n_dims};
    for (size_t axis = 0; axis < proto->n_dims; axis++)
        if ((tensor->spec.shape.dims[axis] = proto->dims[axis]) < 0)
            return dtf_invalid("one of its sizes is %" PRId64, proto->dims[axis]);
    DTF_TRY(dtf_spec_check(&tensor->spec));
    tensor->stride = dtf_number_size(tensor->stored);
    int64_t item = (int64_t)tensor->stride, expected = dtf_shape_count(&tensor->spec.shape) * item;
    dtf_file_span span = {0, expected};
    if (proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL) {
        DTF_TRY(locate_external(tensor, arena, &span.length));
    } else if (dtf_protobuf_bulk(&proto->base, RAW_DATA, &span) ||
               (tensor->stored == DTF_NUMBER_F32 && dtf_protobuf_bulk(&proto->base, FLOAT_DATA, &span))) {
        tensor->offset = span.offset;
    } else if (proto->has_raw_data) {
        tensor->memory = proto->raw_data.data;
        span.length = (int64_t)proto->raw_data.len;
    } else {
        span.length = (int64_t)locate_listed(tensor) * item;
    }
    if (span.length != expected)
        return dtf_invalid("the file is damaged: %s %s takes %" PRId64 " bytes, and it has %" PRId64,
                           dtf_onnx_type_name(proto->data_type).chars, dtf_shape_text(&tensor->spec.shape).chars,
                           expected, span.length);
    return DTF_OK;
}

static dtf_status in_tensor(const dtf_onnx_tensor *tensor, dtf_status status) {
    return dtf_context(status, "%s: tensor \"%.200s\"", tensor->file->path,
                       tensor->proto->name ? tensor->proto->name : "");
}

dtf_status dtf_onnx_locate(const dtf_onnx *file, const Onnx__TensorProto *proto, dtf_arena *arena,
                           dtf_onnx_tensor *tensor) {
    *tensor = (dtf_onnx_tensor){.file = file, .proto = proto};
    return in_tensor(tensor, locate(tensor, arena));
}

static dtf_status read_stored(const dtf_onnx_tensor *tensor, int64_t first, int64_t count, char *out) {
    size_t item = dtf_number_size(tensor->stored);
    for (int64_t i = 0; tensor->memory && i < count; i++)
        memcpy(out + (size_t)i * item, tensor->memory + (size_t)(first + i) * tensor->stride, item);
    if (tensor->memory)
        return DTF_OK;
    DTF_CLEANUP(dtf_close_at)
    int own = tensor->external ? open(tensor->external, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (tensor->external && own < 0)
        return dtf_fail_errno(DTF_INVALID, "cannot open %s", tensor->external);
    return dtf_read_at(tensor->external ? own : tensor->file->fd, tensor->external ? tensor->external : "reading",
                       tensor->offset + first * (int64_t)item, out, (size_t)count * item);
}

static dtf_status read_converted(const dtf_onnx_tensor *tensor, int64_t first, int64_t count, char *out) {
    enum { BLOCK = 1 << 17 };
    DTF_AUTO_FREE char *stored = dtf_calloc((size_t)DTF_MIN(count, BLOCK), dtf_number_size(tensor->stored));
    for (int64_t done = 0, index; done < count; done += BLOCK) {
        int64_t now = DTF_MIN(count - done, BLOCK);
        DTF_TRY(read_stored(tensor, first + done, now, stored));
        DTF_TRY(dtf_numbers_check(tensor->stored, stored, now, tensor->spec.dtype, &index));
        dtf_numbers_convert(tensor->stored, stored, now, tensor->spec.dtype,
                            out + (size_t)done * dtf_dtype_size(tensor->spec.dtype));
    }
    return DTF_OK;
}

dtf_status dtf_onnx_read(const dtf_onnx_tensor *tensor, int64_t offset, int64_t length, void *out) {
    int64_t item = (int64_t)dtf_dtype_size(tensor->spec.dtype);
    bool as_it_is = tensor->stored == dtf_number_type_of(tensor->spec.dtype) && tensor->stored != DTF_NUMBER_BOOL;
    return length
               ? in_tensor(tensor, (as_it_is ? read_stored : read_converted)(tensor, offset / item, length / item, out))
               : DTF_OK;
}

// --- Newer fields

static void *take_from_arena(void *arena, size_t size) {
    return dtf_arena_alloc(arena, size, 1);
}

static void leave_in_arena(void *arena, void *block) {
    (void)arena, (void)block;
}

static void *unpack(const ProtobufCMessageDescriptor *type, ProtobufCBinaryData bytes, dtf_arena *arena) {
    return protobuf_c_message_unpack(type, &(ProtobufCAllocator){take_from_arena, leave_in_arena, arena}, bytes.len,
                                     bytes.data);
}

const char *dtf_onnx_metadata(const ProtobufCMessage *message, const char *key, dtf_arena *arena) {
    unsigned field = message->descriptor == &onnx__tensor_proto__descriptor  ? TENSOR_METADATA
                     : message->descriptor == &onnx__node_proto__descriptor  ? NODE_METADATA
                     : message->descriptor == &onnx__graph_proto__descriptor ? GRAPH_METADATA
                                                                             : VALUE_METADATA;
    ProtobufCBinaryData bytes;
    for (unsigned index = 0; dtf_protobuf_next_newer(message, field, &index, &bytes);) {
        const Onnx__StringStringEntryProto *entry = unpack(&onnx__string_string_entry_proto__descriptor, bytes, arena);
        if (entry && entry->key && strcmp(entry->key, key) == 0)
            return entry->value;
    }
    return NULL;
}

const char *dtf_onnx_overload(const ProtobufCMessage *message, dtf_arena *arena) {
    unsigned field = message->descriptor == &onnx__node_proto__descriptor ? NODE_OVERLOAD : FUNCTION_OVERLOAD;
    ProtobufCBinaryData bytes;
    if (!dtf_protobuf_next_newer(message, field, &(unsigned){0}, &bytes))
        return "";
    return dtf_arena_format(arena, "%.*s", (int)bytes.len, (const char *)bytes.data);
}

const Onnx__AttributeProto *dtf_onnx_next_default(const Onnx__FunctionProto *function, unsigned *index,
                                                  dtf_arena *arena) {
    ProtobufCBinaryData bytes;
    return dtf_protobuf_next_newer(&function->base, FUNCTION_DEFAULTS, index, &bytes)
               ? unpack(&onnx__attribute_proto__descriptor, bytes, arena)
               : NULL;
}

dtf_status dtf_onnx_stream(const void *tensor, dtf_block_fn *take, void *context) {
    int64_t bytes = dtf_spec_bytes(&((const dtf_onnx_tensor *)tensor)->spec);
    DTF_AUTO_FREE char *block = DTF_NEW_ARRAY(char, DTF_MIN(bytes, DTF_BLOCK_BYTES));
    for (int64_t offset = 0; offset < bytes; offset += DTF_BLOCK_BYTES) {
        int64_t length = DTF_MIN(bytes - offset, DTF_BLOCK_BYTES);
        DTF_TRY(dtf_onnx_read(tensor, offset, length, block));
        DTF_TRY(take(context, offset, block, (size_t)length));
    }
    return DTF_OK;
}
