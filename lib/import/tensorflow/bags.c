// tf.nn.embedding_lookup_sparse and its safe form. The length of a SparseTensor is for the data's values to decide, and
// dtf has no such tensor. But one that tf.where has made of padded lists can be read as those lists and their mask.
#include "import/tensorflow/index.h"
#include "import/tensorflow/lookup.h"
#include "import/tensorflow/sampler.h"
#include "ops/compose.h"

enum { MOST_NODES = 500 };

// A SparseTensor's indices or its values, or a scalar that goes with all of its entries.
typedef struct {
    dtf_output mask;   // "none" for a scalar
    dtf_output values; // "none" for indices, whose mask has the SparseTensor's shape
    uint64_t lineage;  // equal only where the masks are, in row-major order
    int trailing;      // axes of size 1 after that of the entries
} entries;

typedef struct {
    dtf_tf_node *node;
    int nodes;
} reading;

static bool read_entries(reading *self, dtf_tf_place reader, int input, entries *out);

static uint64_t descend(uint64_t lineage, dtf_tf_place cause) {
    uint64_t parts[] = {lineage, (uintptr_t)cause.scope, (uintptr_t)cause.vertex, (uint64_t)cause.port};
    return dtf_hash_bytes(parts, sizeof parts);
}

static dtf_output tensor_at(const reading *self, dtf_tf_place place, int input) {
    return dtf_tf_tensor_at(self->node, dtf_tf_source(place, input));
}

static dtf_output shaped_like(const reading *self, dtf_output x, dtf_output like) {
    dtf_sizes shape = dtf_sizes_of(self->node->builder, like);
    return dtf_build_reshape(self->node->builder, x, &shape);
}

static bool is_list(reading *self, dtf_tf_place place, int input, int64_t first, int64_t second) {
    dtf_ints list = dtf_known_ints(self->node->knowledge, tensor_at(self, place, input), "a list of axes or bounds");
    return list.count == 2 && list.values[0] == first && list.values[1] == second;
}

static bool has_number(dtf_tf_place place, const char *name, int64_t number) {
    const Tf__Value *value = dtf_tf_find_attribute(place.vertex->proto, name);
    return (value && value->kind_case == TF__VALUE__KIND_INTEGER ? value->integer : 0) == number;
}

static bool read_indices(reading *self, dtf_tf_place reader, int input, entries *out) {
    return read_entries(self, reader, input, out) && out->mask.node && !out->values.node;
}

static bool read_values(reading *self, dtf_tf_place reader, int input, entries *out) {
    return read_entries(self, reader, input, out) && out->mask.node && out->values.node;
}

// Those that go with these indices, in their shape.
static bool read_values_at(reading *self, dtf_tf_place reader, int input, const entries *indices, entries *out) {
    if (!read_values(self, reader, input, out) || out->lineage != indices->lineage)
        return false;
    out->values = shaped_like(self, out->values, indices->mask);
    out->mask = indices->mask;
    return true;
}

// --- SparseTensors

static bool read_where(reading *self, dtf_tf_place place, entries *out) {
    out->mask = dtf_build_cast(self->node->builder, tensor_at(self, place, 0), DTF_BOOL);
    out->lineage = descend(0, dtf_tf_origin(dtf_tf_source(place, 0)));
    return true;
}

static bool read_gathered(reading *self, dtf_tf_place place, entries *out) {
    if (!read_indices(self, place, 1, out))
        return false;
    out->values = tensor_at(self, place, 0);
    dtf_shape own = dtf_spec_of(out->values).shape, mask = dtf_spec_of(out->mask).shape;
    return dtf_shape_compatible(&own, &mask);
}

static bool read_reshaped_indices(reading *self, dtf_tf_place place, entries *out) {
    if (!read_indices(self, place, 0, out))
        return false;
    dtf_builder *b = self->node->builder;
    dtf_sizes own = dtf_sizes_of(b, out->mask);
    dtf_sizes shape = dtf_known_shape(self->node->knowledge, tensor_at(self, place, 2), "new_shape");
    for (int axis = 0; axis < shape.rank; axis++) {
        if (dtf_size_is(shape.of[axis], -1)) {
            shape.of[axis] = dtf_size_number(b, 1);
            shape.of[axis] =
                dtf_size_quotient(b, dtf_sizes_span(b, &own, 0, own.rank), dtf_sizes_span(b, &shape, 0, shape.rank));
        }
    }
    out->mask = dtf_build_reshape(b, out->mask, &shape);
    return true;
}

// --- A bucketized column, whose SparseTensor has every entry

enum { FULL = 1 }; // their lineage

static entries all_entries(reading *self, dtf_output like) {
    dtf_builder *b = self->node->builder;
    dtf_sizes shape = dtf_sizes_of(b, like);
    return (entries){dtf_build_cast(b, dtf_build_broadcast(b, dtf_build_scalar(b, 1), &shape), DTF_BOOL),
                     .lineage = FULL};
}

static bool counts_from_zero(reading *self, dtf_tf_place reader) {
    dtf_tf_place range = dtf_tf_made_by(reader, 0, "Range");
    return range.vertex && dtf_tf_input_is(self->node, range, 0, 0) && dtf_tf_input_is(self->node, range, 2, 1);
}

// transpose(stack(reshape(tile(range(rows)[:, None], [1, columns]), [-1]), tile(range(columns), [rows])))
static bool read_grid(reading *self, dtf_tf_place transposed, entries *out) {
    dtf_tf_place pair = dtf_tf_made_by(transposed, 0, "Pack"), columns = dtf_tf_made_by(pair, 1, "Tile");
    dtf_tf_place flat = dtf_tf_made_by(pair, 0, "Reshape"), rows = dtf_tf_made_by(flat, 0, "Tile");
    dtf_tf_place upright = dtf_tf_made_by(rows, 0, "ExpandDims");
    if (!counts_from_zero(self, upright) || !counts_from_zero(self, columns) || pair.vertex->input_count != 2 ||
        !has_number(pair, "axis", 0) || !dtf_tf_input_is(self->node, upright, 1, 1) ||
        !is_list(self, transposed, 1, 1, 0))
        return false;
    dtf_shape row = dtf_spec_of(tensor_at(self, columns, 0)).shape;
    if (row.rank != 1 || !is_list(self, rows, 1, 1, row.dims[0]))
        return false;
    *out = all_entries(self, tensor_at(self, flat, 0));
    return true;
}

static bool read_buckets(reading *self, dtf_tf_place sum, entries *out) {
    dtf_tf_place flat = dtf_tf_made_by(sum, 0, "Reshape");
    if (!dtf_tf_made_by(flat, 0, "Bucketize").vertex)
        return false;
    *out = all_entries(self, tensor_at(self, flat, 0));
    out->values = shaped_like(self, dtf_tf_tensor_at(self->node, sum), out->mask);
    return true;
}

// --- Changes of a SparseTensor

// tf.sparse.retain
static bool read_retained(reading *self, dtf_tf_place place, entries *out) {
    dtf_tf_place where = dtf_tf_made_by(dtf_tf_made_by(place, 1, "Reshape"), 0, "Where");
    entries kept;
    if (!where.vertex || !dtf_tf_takes_rows(self->node, place) || !read_entries(self, place, 0, out) ||
        !out->mask.node || !read_values_at(self, where, 0, out, &kept))
        return false;
    out->mask = dtf_tf_apply(self->node, "And", out->mask, kept.values);
    out->lineage = descend(out->lineage, dtf_tf_origin(dtf_tf_source(where, 0)));
    return true;
}

static dtf_output row_sums(dtf_builder *b, dtf_output x) {
    return dtf_build(b, "Sum", json_pack("{s:i, s:b}", "axis", -1, "keepdims", true),
                     dtf_build_cast(b, x, DTF_FLOAT32));
}

static dtf_output empty_rows(dtf_builder *b, dtf_output mask) {
    return dtf_build_by_number(b, "Equal", row_sums(b, mask), 0);
}

static bool read_rows(reading *self, dtf_tf_place reader, int input, entries *out) {
    return read_indices(self, reader, input, out) && dtf_spec_of(out->mask).shape.rank == 2;
}

// An empty row gets the default value in its first column.
static bool read_filled(reading *self, dtf_tf_place place, entries *out) {
    dtf_tf_node *node = self->node;
    dtf_builder *b = node->builder;
    entries indices;
    if (place.port > 1 || !read_rows(self, place, 0, &indices) || !read_values_at(self, place, 1, &indices, out))
        return false;
    dtf_output is_first = dtf_build_by_number(b, "Equal", dtf_build_range(b, dtf_size_of(b, indices.mask, 1)), 0);
    dtf_output added = dtf_tf_apply(node, "And", empty_rows(b, indices.mask), dtf_build_unsqueeze(b, is_first, 0));
    out->values = place.port ? dtf_tf_apply(node, "Select", indices.mask, out->values, tensor_at(self, place, 3))
                             : (dtf_output){0};
    out->mask = dtf_tf_apply(node, "Or", indices.mask, added);
    out->lineage = descend(out->lineage, (dtf_tf_place){0});
    return true;
}

// --- Their values

// To [-1], or to their own shape and then ones.
static bool read_reshaped(reading *self, dtf_tf_place place, entries *out) {
    dtf_tf_place joined = dtf_tf_made_by(place, 1, "ConcatV2");
    if (!read_values(self, place, 0, out) || out->trailing)
        return false;
    if (!joined.vertex)
        return dtf_tf_made_by(place, 1, "Const").vertex && dtf_tf_input_is(self->node, place, 1, -1);
    if (joined.vertex->input_count != 3 || !dtf_tf_made_by(joined, 0, "Shape").vertex)
        return false;
    dtf_ints ones = dtf_known_ints(self->node->knowledge, tensor_at(self, joined, 1), "shape");
    while (out->trailing < ones.count && ones.values[out->trailing] == 1)
        out->trailing++;
    return out->trailing == ones.count && ones.count < DTF_MAX_RANK;
}

static bool read_scalar(reading *self, dtf_tf_place place, entries *out) {
    out->values = dtf_tf_is(place.vertex, "Fill") ? tensor_at(self, place, 1) : dtf_tf_tensor_at(self->node, place);
    return dtf_spec_of(out->values).shape.rank == 0;
}

static bool read_cast(reading *self, dtf_tf_place place, entries *out) {
    const Tf__Value *type = dtf_tf_find_attribute(place.vertex->proto, "DstT");
    dtf_dtype dtype;
    if (!type || type->kind_case != TF__VALUE__KIND_TYPE || !dtf_tf_dtype(type->type, &dtype) ||
        !read_entries(self, place, 0, out))
        return false;
    if (!out->values.node)
        return dtype == DTF_INT64;
    out->values = dtf_build_cast(self->node->builder, out->values, dtype);
    return true;
}

static bool read_elementwise(reading *self, dtf_tf_place place, const char *op, entries *out) {
    dtf_output operands[3];
    int count = place.vertex->input_count;
    for (int i = 0; i < count; i++) {
        entries own;
        if (count > (int)DTF_COUNT(operands) || !read_entries(self, place, i, &own) || !own.values.node)
            return false;
        if (own.mask.node && !out->mask.node)
            *out = own;
        if (own.mask.node && (own.lineage != out->lineage || own.trailing != out->trailing))
            return false;
        operands[i] = own.mask.node ? shaped_like(self, own.values, out->mask) : own.values;
    }
    out->values = dtf_build_from(self->node->builder, op, NULL, operands, count);
    return true;
}

static bool read_entries(reading *self, dtf_tf_place reader, int input, entries *out) {
    static const struct {
        const char *ops;
        bool (*read)(reading *self, dtf_tf_place place, entries *out);
        const char *elementwise;
    } forms[] = {
        {"Where", .read = read_where},
        {"Transpose", .read = read_grid},
        {"Add AddV2", .read = read_buckets},
        {"GatherNd", .read = read_gathered},
        {"SparseReshape", .read = read_reshaped_indices},
        {"Gather GatherV2", .read = read_retained},
        {"SparseFillEmptyRows", .read = read_filled},
        {"Reshape", .read = read_reshaped},
        {"Const Fill", .read = read_scalar},
        {"Cast", .read = read_cast},
        {"Greater", .elementwise = "Greater"},
        {"GreaterEqual", .elementwise = "GreaterEqual"},
        {"Less", .elementwise = "Less"},
        {"LogicalAnd", .elementwise = "And"},
        {"LogicalOr", .elementwise = "Or"},
        {"FloorMod", .elementwise = "Mod"},
        {"Pow", .elementwise = "Pow"},
        {"Select SelectV2", .elementwise = "Select"},
    };
    *out = (entries){0};
    for (size_t i = 0; i < DTF_COUNT(forms) && self->nodes < MOST_NODES && !dtf_tf_is_refused(self->node); i++) {
        dtf_tf_place place = dtf_tf_made_by(reader, input, forms[i].ops);
        if (!place.vertex)
            continue;
        self->nodes++;
        return forms[i].read ? forms[i].read(self, place, out)
                             : read_elementwise(self, place, forms[i].elementwise, out);
    }
    return false;
}

// --- Pooling

// The input is indices[:, 0].
static bool read_segments(reading *self, int input, entries *out) {
    dtf_tf_place cast = dtf_tf_made_by(self->node->place, input, "Cast");
    dtf_tf_place slice =
        dtf_tf_made_by(cast.vertex ? cast : self->node->place, cast.vertex ? 0 : input, "StridedSlice");
    return slice.vertex && has_number(slice, "end_mask", 1) && has_number(slice, "shrink_axis_mask", 2) &&
           has_number(slice, "ellipsis_mask", 0) && has_number(slice, "new_axis_mask", 0) &&
           is_list(self, slice, 1, 0, 0) && is_list(self, slice, 3, 1, 1) && read_rows(self, slice, 0, out);
}

// The reader's input 0 is a table and 1 its rows: the ids themselves, or their places among the distinct ones, for
// which the first is a lookup.
static bool read_lookup(reading *self, dtf_tf_place reader, const entries *bags, dtf_tf_lookup *lookup, entries *ids) {
    dtf_tf_place unique = dtf_tf_made_by(reader, 1, "Unique"), reshape = dtf_tf_made_by(reader, 0, "Reshape");
    if (!unique.vertex) {
        *lookup = (dtf_tf_lookup){.count = 1, DTF_ARENA_ARRAY(&reader.scope->reader->arena, dtf_tf_value, 1)};
        if (!read_values_at(self, reader, 1, bags, ids))
            return false;
        lookup->tables[0] = dtf_tf_value_at(self->node, dtf_tf_source(reader, 0));
        return true;
    }
    // Several tables get their ids as a list, which these are, and their rows are then given back the shape they had.
    dtf_tf_place rows = reshape.vertex ? dtf_tf_made_by(reshape, 0, "DynamicStitch ParallelDynamicStitch")
                                       : dtf_tf_origin(dtf_tf_source(reader, 0));
    if (unique.port != 1 || !dtf_tf_match_lookup(self->node, rows, lookup))
        return false;
    bool is_flattened = reshape.vertex && dtf_tf_is(lookup->ids.vertex, "Reshape");
    unique.port = 0;
    return dtf_tf_is_same_place(is_flattened ? dtf_tf_origin(dtf_tf_source(lookup->ids, 0)) : lookup->ids, unique) &&
           read_values_at(self, unique, 0, bags, ids);
}

static void refuse_sparse(dtf_tf_node *node) {
    dtf_tf_refuse(node,
                  "other than in tf.nn.embedding_lookup_sparse, of a SparseTensor that tf.where makes of padded ids; "
                  "let an EmbeddingBag in \"nodes\" take the name of the lookup's result");
}

// The row's `op` turns a bag's number of ids into its divisor.
static void pool(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    reading self = {node, 0};
    entries bags, ids;
    dtf_tf_lookup lookup;
    if (!read_segments(&self, 2, &bags) || !read_lookup(&self, node->place, &bags, &lookup, &ids)) {
        refuse_sparse(node);
        return;
    }
    dtf_output weights = dtf_build_cast(b, bags.mask, DTF_FLOAT32);
    if (node->row->op) {
        dtf_output count = dtf_build_by_number(b, "Maximum", row_sums(b, weights), 1);
        weights = dtf_tf_apply(node, "Div", weights, dtf_tf_apply(node, node->op, count));
    }
    dtf_tf_give(node, 0, dtf_tf_sum_rows(node, &lookup, ids.values, bags.mask, weights));
}

// Of the rows times their weights, or of the weights for a divisor.
static void segment_sum(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    reading self = {node, 0};
    entries bags, ids, weights;
    dtf_tf_lookup lookup;
    dtf_tf_place product = dtf_tf_made_by(node->place, 0, "Mul"), rows = dtf_tf_made_by(product, 0, "Gather GatherV2");
    if (!read_segments(&self, 1, &bags) ||
        !read_values_at(&self, product.vertex ? product : node->place, product.vertex != NULL, &bags, &weights) ||
        (product.vertex && !(dtf_tf_takes_rows(node, rows) && read_lookup(&self, rows, &bags, &lookup, &ids)))) {
        refuse_sparse(node);
        return;
    }
    dtf_output kept = dtf_tf_apply(node, "Select", bags.mask, weights.values, dtf_tf_number(node, 0, weights.values));
    dtf_output sum = product.vertex
                         ? dtf_tf_sum_rows(node, &lookup, ids.values, bags.mask, kept)
                         : dtf_build_along(b, dtf_build(b, "Sum", dtf_axis_attrs(1), kept), 1 + weights.trailing, 0);
    if (dtf_spec_of(sum).shape.rank != 1 + weights.trailing)
        refuse_sparse(node);
    dtf_tf_give(node, 0, sum);
}

static void fill_empty_rows(dtf_tf_node *node) {
    entries indices;
    if (read_rows(&(reading){node, 0}, node->place, 0, &indices))
        dtf_tf_give(node, 2, dtf_build_squeeze(node->builder, empty_rows(node->builder, indices.mask), 1));
    else
        refuse_sparse(node);
}

static void sparse_reshape(dtf_tf_node *node) {
    entries indices;
    if (!read_reshaped_indices(&(reading){node, 0}, node->place, &indices)) {
        refuse_sparse(node);
        return;
    }
    dtf_sizes shape = dtf_sizes_of(node->builder, indices.mask);
    dtf_spec spec = {.dtype = DTF_INT64, .shape = {1, {shape.rank}}};
    dtf_tf_give(node, 1, dtf_build_from_sizes(node->builder, &spec, shape.of));
}

// As in an indicator column.
static bool give_padded(dtf_tf_node *node) {
    reading self = {node, 0};
    entries indices, values;
    if (!read_indices(&self, node->place, 0, &indices) || !read_values_at(&self, node->place, 2, &indices, &values))
        return false;
    dtf_sizes wanted = dtf_tf_known(node, shape, 1, "output_shape"), own = dtf_sizes_of(node->builder, indices.mask);
    bool fits = wanted.rank == own.rank && dtf_tf_rank(node, 3) == 0;
    for (int axis = 0; fits && axis < own.rank; axis++)
        fits = dtf_sizes_match(wanted.of[axis], own.of[axis]);
    if (fits)
        dtf_tf_give(node, 0, dtf_tf_apply(node, "Select", indices.mask, values.values, dtf_tf_input(node, 3)));
    return fits;
}

static void sparse_to_dense(dtf_tf_node *node) {
    if (!dtf_tf_give_accidental_hits(node) && !give_padded(node))
        dtf_tf_scatter_sparse(node);
}

#define MATCHED .lazy = DTF_TF_ALL_LAZY

const dtf_tf_op dtf_tf_bag_ops[] = {
    {"SparseSegmentSum", pool, 3, 3, .ignored = "sparse_gradient", MATCHED},
    {"SparseSegmentMean", pool, 3, 3, "Identity", .ignored = "sparse_gradient", MATCHED},
    {"SparseSegmentSqrtN", pool, 3, 3, "Sqrt", .ignored = "sparse_gradient", MATCHED},
    {"SegmentSum", segment_sum, 2, 2, MATCHED},
    {"SparseFillEmptyRows", fill_empty_rows, 4, 4,
     .outputs = "output_indices output_values empty_row_indicator reverse_index_map", MATCHED},
    {"SparseReshape", sparse_reshape, 3, 3, .outputs = "output_indices output_shape", MATCHED},
    {"SparseToDense", sparse_to_dense, 4, 4, .ignored = "validate_indices", MATCHED},
    {"Unique", refuse_sparse, 1, 1, .outputs = "y idx", MATCHED},
    {0},
};
