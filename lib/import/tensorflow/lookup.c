#include "import/tensorflow/lookup.h"

#include <math.h>

#include "import/own_rows.h"
#include "import/tensorflow/index.h"
#include "ops/compose.h"

#define GATHERS "Gather GatherV2 ResourceGather"
#define STITCHES "DynamicStitch ParallelDynamicStitch"

// --- Matching

static dtf_tf_place input_of(dtf_tf_place place, int input) {
    return dtf_tf_origin(dtf_tf_source(place, input));
}

dtf_tf_place dtf_tf_made_by(dtf_tf_place place, int input, const char *ops) {
    dtf_tf_place source = input_of(place, input);
    const dtf_node *made = dtf_tf_is_evaluated(source) ? dtf_tf_evaluate(source).tensor.node : NULL;
    bool is_replaced = made && made->written;
    return source.vertex && !is_replaced && dtf_tf_is_among(source.vertex->op, ops) ? source : (dtf_tf_place){0};
}

// NaN unless it is a whole number of a sane size.
static double number_of(dtf_tf_node *node, dtf_tf_place place, int input) {
    double number;
    dtf_tf_place source = dtf_tf_source(place, input);
    return source.vertex && dtf_fixed_number(node->knowledge, dtf_tf_tensor_at(node, source), &number) &&
                   fabs(number) < 0x1p40
               ? number
               : (double)NAN;
}

bool dtf_tf_input_is(dtf_tf_node *node, dtf_tf_place place, int input, double number) {
    return number_of(node, place, input) == number;
}

bool dtf_tf_takes_rows(dtf_tf_node *node, dtf_tf_place gather) {
    const Tf__Value *shared = gather.vertex ? dtf_tf_find_attribute(gather.vertex->proto, "batch_dims") : NULL;
    return gather.vertex && !(shared && shared->kind_case == TF__VALUE__KIND_INTEGER && shared->integer) &&
           (!dtf_tf_is(gather.vertex, "GatherV2") || dtf_tf_input_is(node, gather, 2, 0));
}

// Whether the node is `ids` op `number`, or with an `extra` that is not NaN, (`ids` - `extra`) op `number`.
static bool divides(dtf_tf_node *node, dtf_tf_place place, dtf_tf_place ids, double extra, double number) {
    if (!isnan(extra) && !dtf_tf_input_is(node, dtf_tf_made_by(place, 0, "Sub"), 1, extra))
        return false;
    return dtf_tf_is_same_place(input_of(isnan(extra) ? place : input_of(place, 0), 0), ids) &&
           dtf_tf_input_is(node, place, 1, number);
}

// `table` and `row` say where each id is.
static bool match_mod(dtf_tf_node *node, dtf_tf_place table, dtf_tf_place row, dtf_tf_lookup *lookup) {
    lookup->by_remainder = true;
    lookup->ids = input_of(table, 0);
    return divides(node, table, lookup->ids, NAN, lookup->count) && divides(node, row, lookup->ids, NAN, lookup->count);
}

static bool match_div(dtf_tf_node *node, dtf_tf_place table, dtf_tf_place row, dtf_tf_lookup *lookup) {
    dtf_tf_place in_longer = dtf_tf_made_by(table, 0, "FloorDiv"), in_shorter = dtf_tf_made_by(table, 1, "FloorDiv");
    dtf_tf_place ids = lookup->ids = input_of(in_longer, 0), is_longer = dtf_tf_made_by(row, 0, "Less");
    double base = number_of(node, in_shorter, 1), extra = number_of(node, dtf_tf_made_by(in_shorter, 0, "Sub"), 1);
    if (!(base >= 1 && extra >= 0 && extra < lookup->count))
        return false;
    lookup->base = (int64_t)base;
    lookup->extra = (int64_t)extra;
    return divides(node, in_longer, ids, NAN, base + 1) && divides(node, in_shorter, ids, extra, base) &&
           dtf_tf_is_same_place(input_of(is_longer, 0), table) && dtf_tf_input_is(node, is_longer, 1, extra) &&
           divides(node, dtf_tf_made_by(row, 1, "FloorMod"), ids, NAN, base + 1) &&
           divides(node, dtf_tf_made_by(row, 2, "FloorMod"), ids, extra, base);
}

static bool match_strategy(dtf_tf_node *node, dtf_tf_place rows, dtf_tf_lookup *lookup) {
    dtf_tf_place cast = dtf_tf_made_by(rows, 1, "Cast"), reader = cast.vertex ? cast : rows;
    dtf_tf_place remainder = dtf_tf_made_by(reader, !cast.vertex, "FloorMod");
    return remainder.vertex ? match_mod(node, remainder, dtf_tf_made_by(rows, 0, "FloorDiv"), lookup)
                            : match_div(node, dtf_tf_made_by(reader, !cast.vertex, "Maximum"),
                                        dtf_tf_made_by(rows, 0, "Select SelectV2"), lookup);
}

// The ids and their positions are dealt out alike, and each table's rows go back to its positions.
static bool match_stitch(dtf_tf_node *node, dtf_tf_place stitch, dtf_tf_lookup *lookup) {
    dtf_tf_place positions = dtf_tf_made_by(stitch, 0, "DynamicPartition"),
                 range = dtf_tf_made_by(positions, 0, "Range");
    dtf_tf_place rows = dtf_tf_made_by(dtf_tf_made_by(stitch, lookup->count, GATHERS), 1, "DynamicPartition");
    if (!dtf_tf_is_same_place(input_of(positions, 1), input_of(rows, 1)) || !dtf_tf_input_is(node, range, 0, 0) ||
        !dtf_tf_input_is(node, range, 2, 1) || !match_strategy(node, rows, lookup))
        return false;
    for (positions.port = rows.port = 0; rows.port < lookup->count; positions.port = ++rows.port) {
        dtf_tf_place gather = dtf_tf_made_by(stitch, lookup->count + rows.port, GATHERS);
        if (!dtf_tf_takes_rows(node, gather) || !dtf_tf_is_same_place(input_of(gather, 1), rows) ||
            !dtf_tf_is_same_place(input_of(stitch, rows.port), positions))
            return false;
        lookup->tables[rows.port] = dtf_tf_value_at(node, dtf_tf_source(gather, 0));
    }
    return true;
}

bool dtf_tf_match_lookup(dtf_tf_node *node, dtf_tf_place place, dtf_tf_lookup *lookup) {
    if (!place.vertex)
        return false;
    bool is_stitch = dtf_tf_is_among(place.vertex->op, STITCHES);
    *lookup = (dtf_tf_lookup){input_of(place, 1), .count = is_stitch ? place.vertex->input_count / 2 : 1};
    lookup->tables = DTF_ARENA_ARRAY(&place.scope->reader->arena, dtf_tf_value, lookup->count + 1);
    if (is_stitch)
        return lookup->count && match_stitch(node, place, lookup);
    if (!dtf_tf_is_among(place.vertex->op, GATHERS) || !dtf_tf_takes_rows(node, place))
        return false;
    lookup->tables[0] = dtf_tf_value_at(node, dtf_tf_source(place, 0));
    return true;
}

// --- Building

static dtf_output table_of(dtf_tf_node *node, dtf_tf_value value) {
    if (value.kind == &dtf_tf_handle && !value.tensor.node)
        return dtf_tf_read_part(node, value.object);
    if (!value.tensor.node && value.kind)
        dtf_tf_refuse(node, "%s as its table", value.kind->noun);
    return value.tensor;
}

static int64_t first_row(const dtf_tf_lookup *lookup, int table) {
    return table * lookup->base + DTF_MIN(table, lookup->extra);
}

// The variable whose parts the tables are, cut as the strategy takes them to be; or NULL.
static const dtf_tf_variable *find_whole(dtf_tf_lookup *lookup) {
    const dtf_tf_part *first = dtf_tf_part_of(lookup->tables[0]);
    const dtf_tf_variable *variable = first && first->variable->weight ? first->variable : NULL;
    if (!variable || !variable->spec.shape.rank)
        return NULL;
    dtf_shape shape = variable->spec.shape;
    if (lookup->by_remainder || lookup->count == 1) {
        lookup->base = shape.dims[0] / lookup->count;
        lookup->extra = shape.dims[0] % lookup->count;
    }
    for (int i = 0; i < lookup->count; i++) {
        const dtf_tf_part *part = dtf_tf_part_of(lookup->tables[i]);
        shape.dims[0] = first_row(lookup, i + 1) - first_row(lookup, i);
        if (!part || part->variable != variable || part->start[0] != first_row(lookup, i) ||
            !dtf_shape_equal(&part->shape, &shape))
            return NULL;
    }
    return first_row(lookup, lookup->count) == variable->spec.shape.dims[0] ? variable : NULL;
}

// An id that has no row stays as it is, for the error to name it.
static dtf_output rows_in_whole(dtf_builder *b, const dtf_tf_lookup *lookup, dtf_output ids) {
    if (!lookup->by_remainder)
        return ids;
    dtf_output row = dtf_build_by_number(b, "TruncateDiv", ids, lookup->count);
    dtf_output table = dtf_build_binary(b, "Sub", ids, dtf_build_by_number(b, "Mul", row, lookup->count));
    row = dtf_build_binary(b, "Add", row, dtf_build_by_number(b, "Mul", table, (double)lookup->base));
    if (lookup->extra)
        row = dtf_build_binary(b, "Add", row, dtf_build_by_number(b, "Minimum", table, (double)lookup->extra));
    dtf_output is_valid =
        dtf_build_binary(b, "And", dtf_build_by_number(b, "Greater", ids, -1),
                         dtf_build_by_number(b, "Less", ids, (double)first_row(lookup, lookup->count)));
    return dtf_build(b, "Select", NULL, is_valid, row, ids);
}

// Narrows the mask to the ids of one table, and gives their rows there. The outer tables get the ids that none has.
static dtf_output rows_in_table(dtf_builder *b, const dtf_tf_lookup *lookup, int table, dtf_output ids,
                                dtf_output *mask) {
    if (lookup->by_remainder) {
        dtf_output remainder = dtf_build_by_number(b, "Mod", ids, lookup->count);
        *mask = dtf_build_binary(b, "And", *mask, dtf_build_by_number(b, "Equal", remainder, table));
        return dtf_build_by_number(b, "FloorDiv", ids, lookup->count);
    }
    double first = (double)first_row(lookup, table), end = (double)first_row(lookup, table + 1);
    if (table > 0)
        *mask = dtf_build_binary(b, "And", *mask, dtf_build_by_number(b, "Greater", ids, first - 1));
    if (table + 1 < lookup->count)
        *mask = dtf_build_binary(b, "And", *mask, dtf_build_by_number(b, "Less", ids, end));
    return table ? dtf_build_by_number(b, "Sub", ids, first) : ids;
}

static dtf_output sum_rows(dtf_builder *b, dtf_output table, dtf_output rows, dtf_output mask, dtf_output weights) {
    rows = dtf_build(b, "Select", NULL, mask, rows, dtf_build_number(b, 0, dtf_spec_of(rows).dtype));
    mask = dtf_build_cast(b, mask, DTF_FLOAT32);
    return dtf_build(b, "SumRows", NULL, table, rows, mask, weights.node ? weights : mask);
}

dtf_output dtf_tf_sum_rows(dtf_tf_node *node, const dtf_tf_lookup *lookup, dtf_output ids, dtf_output mask,
                           dtf_output weights) {
    dtf_builder *b = node->builder;
    dtf_tf_lookup cut = *lookup;
    const dtf_tf_variable *whole = find_whole(&cut);
    if (whole)
        return sum_rows(b, whole->value, rows_in_whole(b, &cut, ids), mask, weights);
    dtf_output sum = {0};
    for (int i = 0; i < lookup->count && !dtf_tf_is_refused(node); i++) {
        dtf_output own = mask, rows = rows_in_table(b, lookup, i, ids, &own);
        dtf_output part = sum_rows(b, table_of(node, lookup->tables[i]), rows, own, weights);
        sum = i ? dtf_build_binary(b, "Add", sum, part) : part;
    }
    return sum;
}

// --- Ops

static void stitch(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_tf_lookup lookup;
    if (!dtf_tf_match_lookup(node, node->place, &lookup)) {
        dtf_tf_refuse(node, "other than as tf.nn.embedding_lookup has it");
        return;
    }
    dtf_output ids = dtf_tf_tensor_at(node, lookup.ids);
    if (dtf_spec_of(ids).shape.rank != 1)
        dtf_tf_refuse(node, "its ids are no list");
    const dtf_tf_variable *whole = find_whole(&lookup);
    if (whole) {
        dtf_tf_give(node, 0, dtf_tf_apply(node, "EmbeddingLookup", whole->value, rows_in_whole(b, &lookup, ids)));
        return;
    }
    // As bags of one, since a table must not see the ids of the others.
    ids = dtf_build_unsqueeze(b, ids, 1);
    dtf_tf_give(node, 0, dtf_tf_sum_rows(node, &lookup, ids, dtf_tf_apply(node, "Equal", ids, ids), (dtf_output){0}));
}

static void resource_gather(dtf_tf_node *node) {
    dtf_output table = table_of(node, dtf_tf_input_value(node, 0)), indices = dtf_tf_input(node, 1);
    int64_t shared = dtf_tf_int(node, "batch_dims", 0);
    dtf_tf_give(node, 0, dtf_tf_gather(node, table, indices, shared, shared));
}

static void resource_gather_points(dtf_tf_node *node) {
    dtf_output table = table_of(node, dtf_tf_input_value(node, 0));
    dtf_tf_give(node, 0, dtf_import_gather_points(node->knowledge, table, dtf_tf_input(node, 1)));
}

const dtf_tf_op dtf_tf_lookup_ops[] = {
    {"ResourceGather", resource_gather, 2, 2, .ignored = "validate_indices", .takes_objects = true},
    {"ResourceGatherNd", resource_gather_points, 2, 2, .takes_objects = true},
    {"DynamicStitch", stitch, 2, DTF_TF_ANY, .lazy = DTF_TF_ALL_LAZY},
    {"ParallelDynamicStitch", stitch, 2, DTF_TF_ANY, .lazy = DTF_TF_ALL_LAZY},
    {0},
};
