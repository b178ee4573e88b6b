#include "import/onnx/bags.h"

#include <math.h>

#include "import/onnx/loop_pattern.h"
#include "import/rewriter.h"
#include "ops/array.h"
#include "ops/compose.h"
#include "ops/sized.h"

// --- What the exporters write

// The older one. Bag number @0 has the ids i from s[@0] to e[@0], with the weights w, for the table t.
#define PART(x) "Slice(" x ", Unsqueeze(Gather(s, @0), 0), Unsqueeze(Gather(e, @0), 0), 0)"
#define LOOKED_UP "Gather(t, " PART("i") ")"
#define STACKS(pool, rows) "{1, " pool "[keepdims=0](" rows ", 0)}"

// The newer one has looked up and weighted all the rows r before. It counts in @3 up to n, and adds each bag's row to
// the sequence @2. The offsets are o, an empty bag gives z, the last bag is number l, and there are c ids in all.
#define APPENDS(empty, row) "{Less(Add(@3, 1), n), SequenceInsert(@2, If(" empty ", z, " row ")), Add(@3, 1)}"
#define BAG "Reshape(@3, -1)"
#define START "Slice(o, " BAG ", Add(" BAG ", 1))"
#define END "Slice(o, Add(" BAG ", 1), Add(" BAG ", 2))"
#define ROWS "Slice(r, " START ", " END ")"
#define APPENDS_ALL(row) APPENDS("Equal(" START ", " END ")", row)
#define SUM_OF_ROWS "ReduceSum(" ROWS ", 0)"
#define IDS_LEFT "Sub(c, " START ")"
#define LAST_MEAN "If(Greater(" IDS_LEFT ", 0), Div(" SUM_OF_ROWS ", Cast(" IDS_LEFT ")), " SUM_OF_ROWS ")"

// With a padding_idx p, an inner loop adds the places of the other ids to the empty list k.
#define ID "Gather(i, @@3)"
#define FROM "Gather(o, @3)"
#define TO "Gather(o, Add(@3, 1))"
#define COUNTS "Not(Equal(If(Less(" ID ", 0), Add(" ID ", v), " ID "), p))"
#define PLACES \
    "Loop(_, Less(" FROM ", " TO "), k, " FROM "){Less(Add(@@3, 1), " TO "), " \
    "If(" COUNTS ", Concat(@@2, Reshape(@@3, -1)), @@2), Add(@@3, 1)}"
#define APPENDS_UNPADDED(pool) APPENDS("Equal(Size(" PLACES "), 0)", pool "(Gather(r, " PLACES "), 0)")

typedef enum { SUM, MEAN, MAX } pooling;

static const struct {
    pooling mode;
    const char *body;
} forms[] = {
    {SUM, STACKS("ReduceSum", LOOKED_UP)},
    {SUM, STACKS("ReduceSum", "Mul(" LOOKED_UP ", Unsqueeze(" PART("w") ", 1))")},
    {MEAN, STACKS("ReduceMean", LOOKED_UP)},
    {MAX, STACKS("ReduceMax", LOOKED_UP)},
    {SUM, APPENDS_ALL(SUM_OF_ROWS)},
    {MEAN, APPENDS_ALL("If(Equal(@3, l), " LAST_MEAN ", ReduceMean(" ROWS ", 0))")},
    {MAX, APPENDS_ALL("ReduceMax(If(Equal(@3, l), Slice(r, " START ", c), " ROWS "), 0)")},
    {SUM, APPENDS_UNPADDED("ReduceSum")},
    {MEAN, APPENDS_UNPADDED("ReduceMean")},
    {MAX, APPENDS_UNPADDED("ReduceMax")},
};

typedef struct {
    pooling mode;
    dtf_output table, ids, weights, padding_id; // the ids and the weights are vectors; the last two may be "none"
    dtf_output starts, ends;                    // of the bags among the ids; without `ends` each is the next start
    const dtf_size *count;
} bags;

// NULL unless it is one known number.
static const dtf_size *size_in(dtf_onnx_node *node, dtf_output value) {
    bool single = dtf_is_fixed(node->knowledge, value) && dtf_shape_count(&dtf_output_spec(value)->shape) == 1;
    return single ? *dtf_known(node->knowledge, value) : NULL;
}

static bool holds(dtf_onnx_node *node, dtf_output value, const dtf_size *size) {
    return size_in(node, value) && dtf_sizes_match(size_in(node, value), size);
}

static bool keeps_elements(dtf_output value) {
    return dtf_is_made_by(value, "Identity") || dtf_is_made_by(value, "Reshape");
}

static dtf_output before_spreading(dtf_output value) {
    while (keeps_elements(value) || dtf_is_made_by(value, "Broadcast") || dtf_is_made_by(value, "Cast"))
        value = value.node->inputs[0];
    return value;
}

static bool is_zeros(dtf_output value) {
    const dtf_node *made = before_spreading(value).node;
    const json_t *written = dtf_node_is(made, "Const") ? json_object_get(made->attrs, "value") : NULL;
    return json_is_number(written) && json_number_value(written) == 0;
}

// The exporter weights by 1 where PyTorch has no weights, and may store that 1 as it does a buffer. Only a sum can have
// weights of its own, so only there could it be a buffer, which a checkpoint may change.
static bool is_unweighted(dtf_onnx_node *node, dtf_output weights, pooling mode) {
    weights = before_spreading(weights);
    dtf_elements known =
        mode != SUM || dtf_is_fixed(node->knowledge, weights) ? dtf_known(node->knowledge, weights) : NULL;
    return known && dtf_shape_count(&dtf_output_spec(weights)->shape) == 1 && dtf_size_is(*known, 1);
}

static bool is_vector(dtf_output value, const dtf_size *length, dtf_builder *b) {
    return value.node && dtf_spec_of(value).shape.rank == 1 && dtf_sizes_match(dtf_size_of(b, value, 0), length);
}

// Which of the Loop's outputs has the bags.
static int result_of(const dtf_onnx_node *node) {
    return node->input_count == 4 && node->inputs[3].is_sequence;
}

static bool read_stacking(dtf_onnx_node *node, const dtf_output *of, bags *found) {
    *found = (bags){
        found->mode, of['t'], of['i'], of['w'], .starts = of['s'], of['e'], size_in(node, dtf_onnx_input(node, 0))};
    dtf_output goes = dtf_onnx_input(node, 1);
    return node->input_count <= 2 && (!goes.node || holds(node, goes, dtf_size_number(node->builder, 1)));
}

static bool read_rows(dtf_onnx_node *node, dtf_output rows, bags *found) {
    dtf_builder *b = node->builder;
    if (dtf_is_made_by(rows, "Mul")) {
        dtf_output column = rows.node->inputs[1];
        rows = rows.node->inputs[0];
        if (dtf_spec_of(column).shape.rank != 2 || dtf_spec_of(column).shape.dims[1] != 1)
            return false;
        found->weights = is_unweighted(node, column, found->mode) ? (dtf_output){0} : dtf_build_squeeze(b, column, 1);
    }
    while (dtf_is_made_by(rows, "Identity"))
        rows = rows.node->inputs[0];
    if (!dtf_is_made_by(rows, "EmbeddingLookup"))
        return false;
    found->table = rows.node->inputs[0];
    found->ids = rows.node->inputs[1];
    return !found->weights.node || found->mode == SUM;
}

static bool read_appending(dtf_onnx_node *node, const dtf_output *of, bags *found) {
    dtf_builder *b = node->builder;
    const dtf_size *zero = dtf_size_number(b, 0);
    *found = (bags){found->mode, .padding_id = of['p'], of['o'], .count = size_in(node, of['n'])};
    int result = result_of(node);
    if (node->input_count != 4 || dtf_onnx_input(node, 0).node || !found->count ||
        !node->inputs[2 + result].is_sequence || node->inputs[2 + result].count ||
        !holds(node, dtf_onnx_input(node, 3 - result), zero) ||
        !holds(node, dtf_onnx_input(node, 1), dtf_size_less(b, zero, found->count)) || !read_rows(node, of['r'], found))
        return false;
    if (of['l'].node)
        return holds(node, of['l'], dtf_size_linear(b, found->count, 1, -1)) &&
               holds(node, of['c'], dtf_size_of(b, found->ids, 0));
    return !of['p'].node || (size_in(node, of['p']) && dtf_outputs_are_equal(of['i'], found->ids) &&
                             is_vector(of['k'], zero, b) && is_zeros(of['z']));
}

static bool recognize(dtf_onnx_node *node, const Onnx__GraphProto *body, bags *found) {
    dtf_onnx_captures captures;
    for (size_t i = 0; i < DTF_COUNT(forms); i++) {
        if (!dtf_onnx_body_matches(node, body, result_of(node), forms[i].body, &captures))
            continue;
        found->mode = forms[i].mode;
        if (!(captures.of['r'].node ? read_appending : read_stacking)(node, captures.of, found))
            return false;
        const dtf_size *total = dtf_size_of(node->builder, found->ids, 0);
        return found->count && dtf_spec_of(found->table).shape.rank == 2 && dtf_spec_of(found->ids).shape.rank == 1 &&
               (!found->weights.node || is_vector(found->weights, total, node->builder));
    }
    return false;
}

// --- Offsets

// Element k of a vector is first + k × step. NULL for one that is not known to be so.
typedef struct {
    const dtf_size *first, *step;
} progression;

enum { DEEPEST = 32 };

static const dtf_size *element_of(dtf_builder *b, progression p, const dtf_size *index) {
    return dtf_size_sum(b, p.first, dtf_size_product(b, p.step, index));
}

static progression progression_of(dtf_onnx_node *node, dtf_output value, int depth) {
    dtf_builder *b = node->builder;
    const dtf_node *made = value.node;
    dtf_spec spec = dtf_spec_of(value);
    const progression unknown = {0};
    if (depth > DEEPEST || spec.shape.rank != 1 || (spec.dtype != DTF_INT64 && spec.dtype != DTF_INT32))
        return unknown;
    if (dtf_node_is(made, "Range"))
        return (progression){dtf_size_number(b, 0), dtf_size_number(b, 1)};
    bool adds = dtf_node_is(made, "Add"), multiplies = dtf_node_is(made, "Mul");
    int side = (adds || multiplies) && size_in(node, made->inputs[0]);
    progression p = made->input_count ? progression_of(node, made->inputs[side], depth + 1) : unknown;
    const dtf_size *other = made->input_count > 1 ? size_in(node, made->inputs[!side]) : NULL;
    if (!p.first || keeps_elements(value) || dtf_node_is(made, "Cast"))
        return p;
    if (adds && other)
        return (progression){dtf_size_sum(b, p.first, other), p.step};
    if (multiplies && other)
        return (progression){dtf_size_product(b, p.first, other), dtf_size_product(b, p.step, other)};
    if (dtf_node_is(made, "Slice"))
        return (progression){
            element_of(b, p, dtf_size_number(b, (double)((const dtf_slice_params *)made->params)->begin.values[0])),
            p.step};
    const dtf_strided_params *strided = dtf_node_is(made, "StridedSlice") ? made->params : NULL;
    if (strided && strided->step == 1)
        return (progression){element_of(b, p, dtf_size_from_expression(b, strided->first, made->inputs)), p.step};

    // The number of ids is put after the last offset, or in its place.
    const dtf_size *last = element_of(b, p, dtf_size_linear(b, dtf_size_of(b, value, 0), 1, -1));
    if (dtf_node_is(made, "Concat") && made->input_count == 2 && holds(node, made->inputs[1], last))
        return p;
    bool sets_last = dtf_node_is(made, "ScatterAlong") && other && dtf_size_is(other, -1) &&
                     strcmp(dtf_onnx_text(json_string_value(json_object_get(made->attrs, "reduction"))), "none") == 0;
    return sets_last && holds(node, made->inputs[2], last) ? p : unknown;
}

// NULL unless the bags share all the ids out equally.
static const dtf_size *common_length(dtf_onnx_node *node, const bags *found) {
    dtf_builder *b = node->builder;
    progression starts = progression_of(node, found->starts, 0);
    if (!starts.first || !dtf_size_is(starts.first, 0))
        return NULL;
    const dtf_size *length = starts.step;
    progression ends = found->ends.node ? progression_of(node, found->ends, 0) : (progression){length, length};
    bool equal = ends.first && dtf_sizes_match(ends.first, length) && dtf_sizes_match(ends.step, length) &&
                 is_vector(found->starts, dtf_size_linear(b, found->count, 1, 1), b) &&
                 (!found->ends.node || is_vector(found->ends, found->count, b)) &&
                 is_vector(found->ids, dtf_size_product(b, found->count, length), b);
    return equal ? length : NULL;
}

// --- Pooling

// Undoes the exporter's flattening where it can.
static dtf_output in_shape(dtf_builder *b, dtf_output flat, const dtf_sizes *shape) {
    while (keeps_elements(flat))
        flat = flat.node->inputs[0];
    return dtf_build_reshape(b, flat, shape);
}

// An empty bag is zeros. `counts` is 1 or 0 for each id.
static dtf_output greatest(dtf_builder *b, dtf_output table, dtf_output ids, dtf_output counts) {
    dtf_output counted = dtf_build_unsqueeze(b, dtf_build_cast(b, counts, DTF_BOOL), 2);
    dtf_output rows = dtf_build(b, "Select", NULL, counted, dtf_build_binary(b, "EmbeddingLookup", table, ids),
                                dtf_build_number(b, -INFINITY, DTF_FLOAT32));
    dtf_output any = dtf_build(b, "Max", json_pack("{s:[i], s:b}", "axis", 1, "keepdims", true), counts);
    return dtf_build(b, "Select", NULL, dtf_build_cast(b, any, DTF_BOOL),
                     dtf_build(b, "Max", json_pack("{s:[i]}", "axis", 1), rows), dtf_build_scalar(b, 0));
}

static dtf_output pooled(dtf_builder *b, const bags *found, const dtf_size *length) {
    dtf_sizes shape = {2, {found->count, length}};
    dtf_output ids = in_shape(b, found->ids, &shape), zero = dtf_build_scalar(b, 0);
    dtf_output weights = found->mode == MAX    ? dtf_build(b, "Mask", NULL, ids)
                         : found->weights.node ? in_shape(b, found->weights, &shape)
                                               : (dtf_output){0};
    if (found->padding_id.node) {
        dtf_output padding_id =
            dtf_build_cast(b, dtf_build_reshape(b, found->padding_id, &(dtf_sizes){0}), dtf_spec_of(ids).dtype);
        weights = dtf_build(b, "Select", NULL, dtf_build_binary(b, "Equal", ids, padding_id), zero,
                            weights.node ? weights : dtf_build_scalar(b, 1));
    }
    if (found->mode == MAX)
        return greatest(b, found->table, ids, weights);
    json_t *attrs = json_pack("{s:s}", "combiner", found->mode == SUM ? "sum" : "mean");
    return dtf_build_from(b, "EmbeddingBag", attrs, (dtf_output[]){found->table, ids, weights}, weights.node ? 3 : 2);
}

bool dtf_onnx_pool_bags(dtf_onnx_node *node, const Onnx__GraphProto *body) {
    bags found;
    // Offsets that are all known may be any, and are few: such a loop is written out as others are.
    if (!recognize(node, body, &found) || dtf_known(node->knowledge, found.starts))
        return dtf_onnx_is_refused(node);
    const dtf_size *length = common_length(node, &found);
    if (!length) {
        dtf_onnx_refuse(node, "an nn.EmbeddingBag whose offsets do not cut the ids into equal bags, as an arange over "
                              "the batch does; give it 2-D ids and no offsets, and feed those lists of any length");
        return true;
    }
    dtf_builder *b = node->builder;
    dtf_output *rows = DTF_ARENA_ARRAY(&b->graph->arena, dtf_output, 1);
    *rows = pooled(b, &found, length);
    if (found.ends.node) {
        dtf_onnx_give(node, 0, *rows);
    } else {
        node->outputs[result_of(node)] =
            (dtf_onnx_value){.is_sequence = true, .count = 1, .items = rows, .is_joined = true};
        dtf_onnx_give(node, !result_of(node), dtf_build_size(b, found.count, DTF_INT64));
    }
    return true;
}
