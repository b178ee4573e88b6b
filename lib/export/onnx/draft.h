// An ONNX graph while it is put together. Its values get their names last, and what no output needs is left out then.
#pragma once

#include <onnx.pb-c.h>

#include "base/map.h"
#include "base/memory.h"
#include "ir/tensor.h"

enum { DTF_DRAFT_OPSET = 18 };

typedef enum {
    DTF_DRAFT_FLOAT = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT,
    DTF_DRAFT_DOUBLE = ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE,
    DTF_DRAFT_INT32 = ONNX__TENSOR_PROTO__DATA_TYPE__INT32,
    DTF_DRAFT_INT64 = ONNX__TENSOR_PROTO__DATA_TYPE__INT64,
    DTF_DRAFT_UINT8 = ONNX__TENSOR_PROTO__DATA_TYPE__UINT8,
    DTF_DRAFT_BOOL = ONNX__TENSOR_PROTO__DATA_TYPE__BOOL,
    DTF_DRAFT_STRING = ONNX__TENSOR_PROTO__DATA_TYPE__STRING,
} dtf_draft_type;

typedef struct dtf_draft_value {
    size_t id;
    dtf_draft_type type;
    struct dtf_draft_node *node; // NULL for an input or an initializer
    const char *name;            // one that it must have, or NULL
    const char *wish;            // one that it gets if that is free, or NULL
    const int64_t *number;       // of a constant that is a list of one int64
    int readers;
} dtf_draft_value;

enum { DTF_DRAFT_MOST_ATTRIBUTES = 7 };

typedef struct dtf_draft_node {
    const char *op, *label;
    int input_count, output_count, attribute_count;
    dtf_draft_value **inputs; // NULL for one that is left out
    dtf_draft_value *outputs;
    Onnx__AttributeProto *attributes[DTF_DRAFT_MOST_ATTRIBUTES];

    // Of an Add whose input 0 is a Conv or the like: the vector that could be that node's own bias instead.
    dtf_draft_value *bias;
} dtf_draft_node;

// Empty when zeroed, but for the arena, which has all its parts and must outlive what is made from them.
typedef struct {
    dtf_arena *arena;
    const char *label; // the stem of later nodes' names
    DTF_VEC(dtf_draft_node *) nodes;
    size_t value_count;
    dtf_map made;
} dtf_draft;

void dtf_draft_free(dtf_draft *draft);

dtf_draft_type dtf_draft_type_of(dtf_dtype dtype);

// An input or an initializer.
dtf_draft_value *dtf_draft_given(dtf_draft *draft, const char *name, dtf_draft_type type);

// Returns the first output, and the others follow it. Their type is that of the operands, or bool for a test.
dtf_draft_value *dtf_draft_add(dtf_draft *draft, const char *op, dtf_draft_value *const *inputs, int input_count,
                               int output_count);

// dtf_draft_op(draft, "Mul", x, y)
#define dtf_draft_op(draft, op, ...) dtf_draft_outputs(draft, op, 1, __VA_ARGS__)
#define dtf_draft_outputs(draft, op, output_count, ...) \
    dtf_draft_add(draft, op, (dtf_draft_value *[]){__VA_ARGS__}, \
                  (int)(sizeof((dtf_draft_value *[]){__VA_ARGS__}) / sizeof(dtf_draft_value *)), output_count)

// Each gives an attribute to the node that makes the value, and returns the value.
dtf_draft_value *dtf_draft_set_int(dtf_draft *draft, dtf_draft_value *value, const char *key, int64_t number);
dtf_draft_value *dtf_draft_set_real(dtf_draft *draft, dtf_draft_value *value, const char *key, double number);
dtf_draft_value *dtf_draft_set_ints(dtf_draft *draft, dtf_draft_value *value, const char *key, const int64_t *numbers,
                                    int count);
dtf_draft_value *dtf_draft_set_text(dtf_draft *draft, dtf_draft_value *value, const char *key, const char *text);
dtf_draft_value *dtf_draft_set_texts(dtf_draft *draft, dtf_draft_value *value, const char *key,
                                     const char *text); // one

// A place for a value that is worth making only once; it holds NULL at first.
DTF_PRINTF(2) dtf_draft_value **dtf_draft_memo(dtf_draft *draft, const char *format, ...);

// Without its data.
Onnx__TensorProto *dtf_draft_tensor(dtf_arena *arena, dtf_draft_type type, const dtf_shape *shape);

// Constants are nodes, so that a file's initializers are its variables and nothing else. `data` is borrowed.
dtf_draft_value *dtf_draft_constant(dtf_draft *draft, const dtf_spec *spec, void *data);
dtf_draft_value *dtf_draft_scalar(dtf_draft *draft, dtf_draft_type type, double number);
dtf_draft_value *dtf_draft_ints(dtf_draft *draft, const int64_t *numbers, int count);
dtf_draft_value *dtf_draft_int(dtf_draft *draft, int64_t number); // a list of one

// These make no node where nothing would change. Axes are a set of bits.
dtf_draft_value *dtf_draft_cast(dtf_draft *draft, dtf_draft_value *x, dtf_draft_type type);
dtf_draft_value *dtf_draft_squeeze(dtf_draft *draft, dtf_draft_value *x, unsigned axes);
dtf_draft_value *dtf_draft_unsqueeze(dtf_draft *draft, dtf_draft_value *x, unsigned axes);
dtf_draft_value *dtf_draft_reduce(dtf_draft *draft, const char *op, dtf_draft_value *x, unsigned axes, bool keep);

// As int32 if it is uint8 or bool, for which runtimes lack many kernels.
dtf_draft_value *dtf_draft_widen(dtf_draft *draft, dtf_draft_value *x);

// x `op` number, with the number in the type of x.
dtf_draft_value *dtf_draft_with(dtf_draft *draft, const char *op, dtf_draft_value *x, double number);
