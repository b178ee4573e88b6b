// ONNX files: the model without its weights in memory, and any tensor of it in pieces. Errors name the file.
#pragma once

#include "base/memory.h"
#include "formats/blocks.h"
#include "formats/number.h"

#include <onnx.pb-c.h>

typedef struct {
    char *path;
    Onnx__ModelProto *model; // it has a graph
    int fd;
} dtf_onnx;

// By its name, in any letter case.
bool dtf_is_onnx_path(const char *path);

DTF_MUST_USE dtf_status dtf_onnx_open(const char *path, dtf_onnx **out);
void dtf_onnx_close(dtf_onnx *file); // NULL is allowed

// The dtype that computes for an element type: float32 for all the reals that it can hold. False if there is none.
bool dtf_onnx_dtype(int64_t element_type, dtf_dtype *dtype);

// "float16"
dtf_phrase dtf_onnx_type_name(int64_t element_type);

// Where a tensor's elements are.
typedef struct {
    const dtf_onnx *file;
    const Onnx__TensorProto *proto;
    dtf_spec spec; // as it is read
    dtf_number_type stored;

    const char *external; // the file that has them, unless it is the model's own
    int64_t offset;
    const uint8_t *memory; // in place of a file
    size_t stride;         // there, from one element to the next
} dtf_onnx_tensor;

// Checks that the elements are all there, and that a file of external data lies in the model's folder.
DTF_MUST_USE dtf_status dtf_onnx_locate(const dtf_onnx *file, const Onnx__TensorProto *proto, dtf_arena *arena,
                                        dtf_onnx_tensor *tensor);

// `offset` and `length` count bytes of the tensor's `spec`, in whole elements.
DTF_MUST_USE dtf_status dtf_onnx_read(const dtf_onnx_tensor *tensor, int64_t offset, int64_t length, void *out);

// All of a dtf_onnx_tensor.
DTF_MUST_USE dtf_status dtf_onnx_stream(const void *tensor, dtf_block_fn *take, void *context);

// Fields that are newer than the onnx.proto of the build. Results are in the arena.

// Of a graph, a node, a tensor or a value's description; NULL if it has no such key.
const char *dtf_onnx_metadata(const ProtobufCMessage *message, const char *key, dtf_arena *arena);

// Of a node or a function; "" if it has none.
const char *dtf_onnx_overload(const ProtobufCMessage *message, dtf_arena *arena);

// The next of a function's attributes with a default, from `*index` on, which starts at 0; or NULL.
const Onnx__AttributeProto *dtf_onnx_next_default(const Onnx__FunctionProto *function, unsigned *index,
                                                  dtf_arena *arena);
