// ONNX's Attention and RotaryEmbedding.
#include <math.h>

#include "import/onnx/node.h"
#include "ops/arrange.h"

enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, KEY_COUNTS };

// [batch, length, heads × size] as [batch, heads, length, size]
static dtf_output by_head(dtf_onnx_node *node, int input, const char *heads_attribute) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_onnx_input(node, input);
    dtf_sizes shape = dtf_sizes_of(b, x);
    const dtf_size *heads = dtf_size_number(b, (double)dtf_onnx_int(node, heads_attribute, 0));
    if (shape.rank == 4)
        return x;
    if (shape.rank != 3 || dtf_size_is(heads, 0))
        dtf_onnx_refuse(node, "an input of %d axes, without \"%s\"", shape.rank, heads_attribute);
    dtf_sizes apart = {4, {shape.of[0], shape.of[1], heads, dtf_size_ratio(b, shape.of[2], heads)}};
    return dtf_build_move_axis(b, dtf_build_reshape(b, x, &apart), 2, 1);
}

// In the form of the first input.
static void give_heads(dtf_onnx_node *node, dtf_output y) {
    dtf_builder *b = node->builder;
    dtf_sizes shape = dtf_sizes_of(b, y);
    dtf_sizes joined = {3, {shape.of[0], shape.of[2], dtf_size_product(b, shape.of[1], shape.of[3])}};
    dtf_onnx_give(node, 0,
                  dtf_onnx_rank(node, 0) == 4 ? y : dtf_build_reshape(b, dtf_build_move_axis(b, y, 1, 2), &joined));
}

static dtf_output for_each_query_head(dtf_onnx_node *node, dtf_output shared, dtf_output queries) {
    dtf_builder *b = node->builder;
    const dtf_size *copies = dtf_size_ratio(b, dtf_size_of(b, queries, 1), dtf_size_of(b, shared, 1));
    return dtf_size_is(copies, 1) ? shared : dtf_build_repeat(b, shared, 1, copies);
}

static dtf_output masked(dtf_onnx_node *node, dtf_output scores, dtf_output mask) {
    dtf_builder *b = node->builder;
    if (dtf_spec_of(mask).dtype == DTF_BOOL)
        mask =
            dtf_onnx_apply(node, "Select", mask, dtf_build_scalar(b, 0), dtf_build_number(b, -INFINITY, DTF_FLOAT32));
    return dtf_onnx_apply(node, "Add", scores, mask);
}

// With those of the past before them. They are also the output of the same index.
static dtf_output keys_or_values(dtf_onnx_node *node, int input, int past_input) {
    dtf_output own = by_head(node, input, "kv_num_heads"), past = dtf_onnx_input(node, past_input);
    own = past.node ? dtf_build(node->builder, "Concat", json_pack("{s:i}", "axis", 2), past, own) : own;
    dtf_onnx_give(node, input, own);
    return own;
}

// Keys past the end of a short mask are hidden.
static dtf_output apply_given_mask(dtf_onnx_node *node, dtf_output scores) {
    dtf_builder *b = node->builder;
    dtf_output mask = dtf_onnx_input(node, MASK);
    if (!mask.node)
        return scores;
    dtf_spec spec = dtf_spec_of(mask);
    int last = spec.shape.rank - 1;
    int64_t covered = last < 0 ? 1 : spec.shape.dims[last], keys = dtf_spec_of(scores).shape.dims[3];
    if (covered > 1 && covered < keys)
        mask = dtf_build_pad(b, mask, last, dtf_size_number(b, 0), dtf_size_number(b, (double)(keys - covered)),
                             DTF_PAD_CONSTANT, dtf_onnx_number(node, spec.dtype == DTF_BOOL ? 0 : -INFINITY, mask));
    return masked(node, scores, mask);
}

// The queries are the last of the keys where there is a cache, and the first otherwise.
static dtf_output mask_by_position(dtf_onnx_node *node, dtf_output scores) {
    dtf_builder *b = node->builder;
    const dtf_size *one = dtf_size_number(b, 1), *query_count = dtf_size_of(b, scores, 2);
    dtf_output keys = dtf_build_range(b, dtf_size_of(b, scores, 3)), past = dtf_onnx_input(node, PAST_KEYS);
    dtf_output first = dtf_build_size(b, past.node ? dtf_size_of(b, past, 2) : dtf_size_number(b, 0), DTF_INT64);
    dtf_output counts = dtf_onnx_input(node, KEY_COUNTS);
    if (counts.node) {
        counts = dtf_build_reshape(b, counts, &(dtf_sizes){4, {dtf_size_of(b, counts, 0), one, one, one}});
        scores = masked(node, scores, dtf_onnx_apply(node, "Less", keys, counts));
        first = dtf_onnx_apply(node, "Sub", counts, dtf_build_size(b, query_count, DTF_INT64));
    }
    dtf_output queries = dtf_onnx_apply(node, "Add", dtf_build_unsqueeze(b, dtf_build_range(b, query_count), 1), first);
    int64_t reach[] = {dtf_onnx_int(node, "left_window_size", -1), dtf_onnx_int(node, "right_window_size", -1)};
    reach[1] = dtf_onnx_int(node, "is_causal", 0) ? 0 : reach[1];
    for (int ahead = 0; ahead < 2; ahead++) {
        if (reach[ahead] < 0)
            continue;
        dtf_output distance = dtf_onnx_apply(node, "Sub", ahead ? keys : queries, ahead ? queries : keys);
        scores = masked(node, scores,
                        dtf_onnx_apply(node, "LessEqual", distance, dtf_onnx_number(node, (double)reach[ahead], keys)));
    }
    return scores;
}

static dtf_output capped(dtf_onnx_node *node, dtf_output scores) {
    double cap = dtf_onnx_real(node, "softcap", 0);
    if (cap <= 0)
        return scores;
    dtf_output most = dtf_build_scalar(node->builder, cap);
    return dtf_onnx_apply(node, "Mul", dtf_onnx_apply(node, "Tanh", dtf_onnx_apply(node, "Div", scores, most)), most);
}

static void attention(dtf_onnx_node *node) {
    enum { PRODUCTS, CAPPED, MASKED, SHARES, STAGES }; // of the scores, any of which may be the last output
    dtf_builder *b = node->builder;
    (void)dtf_onnx_attribute(node, "softmax_precision");
    dtf_output q = by_head(node, QUERIES, "q_num_heads"), scores[STAGES];
    dtf_output k = for_each_query_head(node, keys_or_values(node, KEYS, PAST_KEYS), q);
    dtf_output v = for_each_query_head(node, keys_or_values(node, VALUES, PAST_VALUES), q);
    dtf_output scale = dtf_onnx_attribute(node, "scale")
                           ? dtf_build_scalar(b, dtf_onnx_real(node, "scale", 1))
                           : dtf_onnx_apply(node, "Rsqrt", dtf_build_size(b, dtf_size_of(b, q, 3), DTF_FLOAT32));
    scores[PRODUCTS] =
        dtf_build(b, "MatMul", json_pack("{s:b}", "transpose_b", true), dtf_onnx_apply(node, "Mul", q, scale), k);
    scores[CAPPED] = capped(node, scores[PRODUCTS]);
    scores[MASKED] = mask_by_position(node, apply_given_mask(node, scores[CAPPED]));
    scores[SHARES] = dtf_build(b, "Softmax", json_pack("{s:b}", "masked", true), scores[MASKED]);
    give_heads(node, dtf_onnx_apply(node, "MatMul", scores[SHARES], v));
    int64_t shown = dtf_onnx_int(node, "qk_matmul_output_mode", PRODUCTS);
    if (shown >= 0 && shown < STAGES)
        dtf_onnx_give(node, 3, scores[shown]);
}

// For each example and position, and the same for all heads.
static dtf_output angles(dtf_onnx_node *node, int input, const dtf_size *count) {
    dtf_builder *b = node->builder;
    dtf_output table = dtf_onnx_input(node, input);
    table = node->input_count > 3 ? dtf_onnx_apply(node, "EmbeddingLookup", table, dtf_onnx_input(node, 3)) : table;
    return dtf_build_unsqueeze(b, dtf_build_slice(b, table, 2, dtf_size_number(b, 0), count, 1), 1);
}

static void rotary_embedding(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = by_head(node, 0, "num_heads");
    bool interleaved = dtf_onnx_int(node, "interleaved", 0);
    double written = (double)dtf_onnx_int(node, "rotary_embedding_dim", 0);
    dtf_sizes shape = dtf_sizes_of(b, x);
    const dtf_size *size = shape.of[3], *turned = written ? dtf_size_number(b, written) : size,
                   *half = dtf_size_linear(b, turned, 0.5, 0);
    dtf_output first = dtf_build_slice(b, x, 3, dtf_size_number(b, 0), half, 1 + interleaved);
    dtf_output second = dtf_build_slice(b, x, 3, interleaved ? dtf_size_number(b, 1) : half, half, 1 + interleaved);
    dtf_output cosine = angles(node, 1, half), sine = angles(node, 2, half);
    dtf_output real = dtf_onnx_apply(node, "Sub", dtf_onnx_apply(node, "Mul", first, cosine),
                                     dtf_onnx_apply(node, "Mul", second, sine));
    dtf_output imaginary = dtf_onnx_apply(node, "Add", dtf_onnx_apply(node, "Mul", first, sine),
                                          dtf_onnx_apply(node, "Mul", second, cosine));
    int pairs = 3 + interleaved;
    dtf_output y = dtf_build(b, "Concat", json_pack("{s:i}", "axis", pairs), dtf_build_unsqueeze(b, real, pairs),
                             dtf_build_unsqueeze(b, imaginary, pairs));
    shape.of[3] = turned;
    y = dtf_build_reshape(b, y, &shape);
    if (!dtf_sizes_match(turned, size))
        y = dtf_build(b, "Concat", json_pack("{s:i}", "axis", 3), y,
                      dtf_build_slice(b, x, 3, turned, dtf_size_difference(b, size, turned), 1));
    give_heads(node, y);
}

const dtf_onnx_op dtf_onnx_attention_ops[] = {
    {"Attention", attention, 3, .max_inputs = 7},
    {"RotaryEmbedding", rotary_embedding, 3, .max_inputs = 4},
    {0},
};
