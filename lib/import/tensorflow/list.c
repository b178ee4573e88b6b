#include "import/tensorflow/list.h"

#include <inttypes.h>

#include "import/tensorflow/node.h"
#include "ops/compose.h"

enum { STEPS_A_VISIT = 256 };

// One Split gives all the rows, since a Slice for each would have a gradient as large as the whole.
struct dtf_tf_rows {
    dtf_output whole, split;
};

static const dtf_tf_kind list_kind = {"a list of tensors"};

// --- Lists

const dtf_tf_list *dtf_tf_as_list(dtf_tf_value value) {
    return value.kind == &list_kind ? value.object : NULL;
}

static dtf_tf_value kept(dtf_tf_reader *reader, dtf_tf_list list) {
    dtf_tf_list *copy = DTF_ARENA_ARRAY(&reader->arena, dtf_tf_list, 1);
    *copy = list;
    copy->stacked = DTF_ARENA_ARRAY(&reader->arena, dtf_output, 1);
    return (dtf_tf_value){.kind = &list_kind, .object = copy};
}

dtf_tf_value dtf_tf_list_of_rows(dtf_tf_reader *reader, dtf_output rows, bool grows) {
    if (!dtf_spec_of(rows).shape.rank)
        dtf_refuse(reader->builder, "a scalar has no rows");
    struct dtf_tf_rows *own = DTF_ARENA_ARRAY(&reader->arena, struct dtf_tf_rows, 1);
    own->whole = rows;
    return kept(reader,
                (dtf_tf_list){dtf_size_of(reader->builder, rows, 0), dtf_spec_of(rows).dtype, grows, .rows = own});
}

dtf_tf_value dtf_tf_list_probe(dtf_tf_reader *reader, const dtf_tf_list *like) {
    return kept(reader, (dtf_tf_list){.dtype = like->dtype, .grows = like->grows});
}

static const dtf_size *length_of(dtf_builder *b, const dtf_tf_list *list) {
    if (!list->length)
        dtf_refuse(b, "a list that changes from turn to turn");
    return list->length ? list->length : dtf_size_number(b, 0);
}

static int64_t fixed_count(dtf_builder *b, const dtf_size *size) {
    double count = 0;
    if (!dtf_size_is_number(size, &count))
        dtf_refuse(b, "a list whose length the data decides");
    else if (!(count >= 0 && count <= DTF_TF_MOST_TURNS))
        dtf_refuse(b, "a list of %.0f items, where the limit is %d", count, DTF_TF_MOST_TURNS);
    return b->status ? 0 : (int64_t)count;
}

// False unless it is known. It may be past the end only of a list that grows.
static bool find_place(dtf_tf_reader *reader, const dtf_tf_list *list, dtf_output index, bool grows, int64_t *place) {
    dtf_spec spec = dtf_spec_of(index);
    dtf_elements known = dtf_known(reader->reading.knowledge, index);
    double number, length = INT32_MAX;
    if (spec.shape.rank || (spec.dtype != DTF_INT32 && spec.dtype != DTF_INT64))
        dtf_refuse(reader->builder, "its index is %s", dtf_spec_text(&spec).chars);
    if (reader->builder->status || !known || !dtf_size_is_number(*known, &number))
        return false;
    if (!grows && !dtf_size_is_number(length_of(reader->builder, list), &length))
        length = INT32_MAX;
    if (number < 0 || number >= length)
        dtf_refuse(reader->builder, "the index %.0f is outside its list", number);
    *place = reader->builder->status ? 0 : (int64_t)number;
    return true;
}

static dtf_tf_list changed(dtf_builder *b, const dtf_tf_list *list, const dtf_size *length, int64_t place,
                           dtf_output item) {
    if (item.node && dtf_spec_of(item).dtype != list->dtype)
        dtf_refuse(b, "an item of another dtype than its list's");
    return (dtf_tf_list){length, list->dtype, list->grows, list->item_shape, list->rows, list, place, .item = item};
}

dtf_tf_value dtf_tf_list_with(dtf_tf_reader *reader, const dtf_tf_list *list, bool grows, dtf_output index,
                              dtf_output item) {
    dtf_builder *b = reader->builder;
    dtf_tf_list next = changed(b, list, list->length, 0, item);
    next.index = index;
    next.grows |= grows;
    if (list->length && !find_place(reader, list, index, next.grows, &next.place))
        dtf_refuse(b, "an index that depends on the data");
    if (list->length && next.grows)
        next.length = dtf_size_max(b, list->length, dtf_size_number(b, (double)next.place + 1));
    return kept(reader, next);
}

static dtf_output row_of(dtf_builder *b, struct dtf_tf_rows *rows, int64_t place) {
    int64_t count = dtf_spec_of(rows->whole).shape.dims[0];
    if (count >= 0 && place >= count)
        return (dtf_output){0};
    if (count < 2 || count > DTF_TF_MOST_TURNS)
        return dtf_build_squeeze(
            b, dtf_build_slice(b, rows->whole, 0, dtf_size_number(b, (double)place), dtf_size_number(b, 1), 1), 0);
    if (!rows->split.node)
        rows->split = dtf_build(b, "Split", json_pack("{s:i, s:i}", "num", (int)count, "axis", 0), rows->whole);
    return dtf_build_squeeze(b, dtf_port(rows->split, (int)place), 0);
}

// Fills in the items from `first` to before `end` that are there. Gives any item of the list, or "none".
static dtf_output find_items(dtf_tf_reader *reader, const dtf_tf_list *list, int64_t first, int64_t end,
                             dtf_output *items) {
    int64_t missing = end - first, steps = 0;
    dtf_output any = {0};
    for (; list->earlier && missing; list = list->earlier, steps++) {
        any = list->item.node ? list->item : any;
        if (!list->item.node) {
            end = DTF_MIN(end, list->place);
        } else if (list->place >= first && list->place < end && !items[list->place - first].node) {
            items[list->place - first] = list->item;
            missing--;
        }
    }
    dtf_tf_may_visit(reader, (steps + missing) / STEPS_A_VISIT);
    for (int64_t place = first; missing && list->rows && place < end; place++)
        if (!items[place - first].node)
            items[place - first] = row_of(reader->builder, list->rows, place);
    return any.node || !missing || !list->rows ? any : row_of(reader->builder, list->rows, 0);
}

// --- Reading. `shape` is what the reading node knows of the items' shape, or NULL.

static dtf_output zeros(dtf_builder *b, const dtf_tf_list *list, dtf_output like, const dtf_sizes *shape) {
    dtf_sizes own = dtf_sizes_of(b, like);
    shape = like.node ? &own : list->item_shape ? list->item_shape : shape;
    if (!shape)
        dtf_refuse(b, "an item that was never written, and whose shape is unknown");
    return dtf_build_broadcast(b, dtf_build_number(b, 0, list->dtype), shape ? shape : &own);
}

static dtf_output item_at(dtf_tf_reader *reader, const dtf_tf_list *list, int64_t place, const dtf_sizes *shape) {
    dtf_output item = {0}, any = find_items(reader, list, place, place + 1, &item);
    return item.node ? item : zeros(reader->builder, list, any, shape);
}

// Along a new first axis, or along their own.
static dtf_output joined(dtf_tf_reader *reader, const dtf_tf_list *list, int64_t count, bool stacks,
                         const dtf_sizes *shape) {
    dtf_builder *b = reader->builder;
    DTF_AUTO_FREE dtf_output *items = DTF_NEW_ARRAY(dtf_output, count + 1);
    dtf_output any = find_items(reader, list, 0, DTF_MAX(count, 1), items), blank = {0};
    for (int64_t i = 0; i < DTF_MAX(count, 1) && dtf_tf_may_visit(reader, 1); i++) {
        if (!items[i].node && !blank.node)
            blank = zeros(b, list, any, shape);
        items[i] = items[i].node ? items[i] : blank;
        items[i] = stacks ? dtf_build_unsqueeze(b, items[i], 0) : items[i];
    }
    if (reader->fatal)
        dtf_refuse(b, "reading has ended");
    if (!count)
        return dtf_build_slice(b, items[0], 0, dtf_size_number(b, 0), dtf_size_number(b, 0), 1);
    return count == 1 ? items[0] : dtf_build_from(b, "Concat", dtf_axis_attrs(0), items, (int)count);
}

// The first `count` items.
static dtf_output stacked(dtf_tf_reader *reader, const dtf_tf_list *list, const dtf_size *count,
                          const dtf_sizes *shape) {
    dtf_builder *b = reader->builder;
    bool all = dtf_sizes_match(count, length_of(b, list));
    if (!all && !dtf_size_is(dtf_size_less(b, count, length_of(b, list)), 1))
        dtf_refuse(b, "it may read past the end of its list");
    if (list->rows && !list->earlier)
        return dtf_build_slice(b, list->rows->whole, 0, dtf_size_number(b, 0), count, 1);
    if (all && list->stacked->node)
        return *list->stacked;
    dtf_output result = joined(reader, list, fixed_count(b, count), true, shape);
    return all ? *list->stacked = result : result;
}

static dtf_tf_reader *reader_of(const dtf_tf_node *node) {
    return node->place.scope->reader;
}

static void give_item(dtf_tf_node *node, const dtf_tf_list *list, dtf_output index, const dtf_sizes *shape) {
    dtf_tf_reader *reader = reader_of(node);
    int64_t place;
    dtf_tf_give(node, 0,
                find_place(reader, list, index, false, &place)
                    ? item_at(reader, list, place, shape)
                    : dtf_tf_apply(node, "EmbeddingLookup",
                                   stacked(reader, list, length_of(node->builder, list), shape), index));
}

// --- Inputs and attributes

static const dtf_tf_list *list_input(dtf_tf_node *node, int input) {
    const dtf_tf_list *list = dtf_tf_as_list(dtf_tf_input_value(node, input));
    if (!list)
        dtf_tf_refuse(node, "its input %d is no list of tensors", input);
    return list ? list : kept(reader_of(node), (dtf_tf_list){0}).object;
}

static const dtf_size *size_input(dtf_tf_node *node, int input) {
    dtf_size_list sizes = dtf_tf_known(node, list, input, "size");
    double number;
    if (sizes.count != 1 || (dtf_size_is_number(sizes.of[0], &number) && number < 0))
        dtf_tf_refuse(node, "its size is no count");
    return dtf_tf_is_refused(node) ? dtf_size_number(node->builder, 0) : sizes.of[0];
}

// NULL unless it is known in full.
static const dtf_sizes *shape_input(dtf_tf_node *node, int input) {
    dtf_output tensor = dtf_tf_input(node, input);
    dtf_shape own = dtf_spec_of(tensor).shape;
    dtf_elements known = dtf_known(node->knowledge, tensor);
    if (!known || own.rank != 1 || own.dims[0] > DTF_MAX_RANK)
        return NULL;
    dtf_sizes *shape = DTF_ARENA_ARRAY(&reader_of(node)->arena, dtf_sizes, 1);
    for (double number; shape->rank < own.dims[0]; dtf_sizes_append(shape, known[shape->rank]))
        if (dtf_size_is_number(known[shape->rank], &number) && number < 0)
            return NULL;
    return shape;
}

static const dtf_sizes *shape_attribute(dtf_tf_node *node, const char *name) {
    const Tf__Value *value = dtf_tf_attribute(node, name);
    if (!value || value->kind_case != TF__VALUE__KIND_SHAPE || value->shape->unknown_rank ||
        value->shape->n_axes > DTF_MAX_RANK)
        return NULL;
    dtf_sizes *shape = DTF_ARENA_ARRAY(&reader_of(node)->arena, dtf_sizes, 1);
    for (size_t axis = 0; axis < value->shape->n_axes; axis++) {
        if (value->shape->axes[axis]->size < 0)
            return NULL;
        dtf_sizes_append(shape, dtf_size_number(node->builder, (double)value->shape->axes[axis]->size));
    }
    return shape;
}

static bool is_number(dtf_tf_node *node, dtf_tf_place place, double wanted) {
    double number;
    return dtf_fixed_number(node->knowledge, dtf_tf_tensor_at(node, place), &number) && number == wanted;
}

// The n of indices that are 0 to n - 1, however many; else NULL.
static const dtf_size *count_of_range(dtf_tf_node *node, int input) {
    dtf_output indices = dtf_tf_input(node, input);
    dtf_tf_place made = dtf_tf_origin(dtf_tf_source(node->place, input));
    bool counts = dtf_tf_is(made.vertex, "Range") && is_number(node, dtf_tf_source(made, 0), 0) &&
                  is_number(node, dtf_tf_source(made, 2), 1);
    return counts ? dtf_size_of(node->builder, indices, 0) : NULL;
}

// --- What both kinds do

static dtf_output gathered(dtf_tf_node *node, const dtf_tf_list *list, int indices, const dtf_sizes *shape) {
    const dtf_size *count = count_of_range(node, indices);
    if (count)
        return stacked(reader_of(node), list, count, shape);
    return dtf_tf_apply(node, "EmbeddingLookup", stacked(reader_of(node), list, length_of(node->builder, list), shape),
                        dtf_tf_input(node, indices));
}

static dtf_tf_value scattered(dtf_tf_node *node, dtf_tf_list list, int indices, dtf_output rows) {
    dtf_tf_reader *reader = reader_of(node);
    dtf_builder *b = node->builder;
    const dtf_size *count = count_of_range(node, indices), *length = length_of(b, &list);
    dtf_tf_list parts = *dtf_tf_as_list(dtf_tf_list_of_rows(reader, rows, list.grows));
    if (!dtf_sizes_match(parts.length, dtf_size_of(b, dtf_tf_input(node, indices), 0)))
        dtf_tf_refuse(node, "it has not one index for each row");
    if (count && (dtf_sizes_match(count, length) || (list.grows && dtf_size_is(length, 0))))
        return kept(reader, parts);
    dtf_size_list places = dtf_tf_known(node, list, indices, "indices");
    dtf_tf_value result = kept(reader, list);
    for (int i = 0; i < places.count && !b->status; i++)
        result = dtf_tf_list_with(reader, result.object, false, dtf_build_size(b, places.of[i], DTF_INT64),
                                  row_of(b, parts.rows, i));
    return result;
}

static dtf_output concatenated(dtf_tf_node *node, const dtf_tf_list *list) {
    dtf_builder *b = node->builder;
    if (!list->rows || list->earlier)
        return joined(reader_of(node), list, fixed_count(b, length_of(b, list)), false, NULL);
    dtf_sizes own = dtf_sizes_of(b, list->rows->whole), merged = {1, {dtf_sizes_span(b, &own, 0, 2)}};
    dtf_sizes_extend(&merged, &own, 2, own.rank);
    return dtf_build_reshape(b, list->rows->whole, &merged);
}

static void give_length(dtf_tf_node *node) {
    const dtf_size *length = length_of(node->builder, list_input(node, node->input_count - 1));
    dtf_tf_give(node, 0, dtf_build_size(node->builder, length, DTF_INT32));
}

// --- TensorList

static dtf_tf_list empty_list(dtf_tf_node *node, const dtf_size *length, int shape) {
    return (dtf_tf_list){length, dtf_tf_dtype_attribute(node, "element_dtype", DTF_FLOAT32),
                         .item_shape = shape_input(node, shape)};
}

static void list_reserve(dtf_tf_node *node) {
    dtf_tf_give_value(node, 0, kept(reader_of(node), empty_list(node, size_input(node, 1), 0)));
}

static void list_empty(dtf_tf_node *node) {
    dtf_tf_give_value(node, 0, kept(reader_of(node), empty_list(node, dtf_size_number(node->builder, 0), 0)));
}

static void list_from_tensor(dtf_tf_node *node) {
    dtf_tf_give_value(node, 0, dtf_tf_list_of_rows(reader_of(node), dtf_tf_input(node, 0), false));
}

static void list_get(dtf_tf_node *node) {
    give_item(node, list_input(node, 0), dtf_tf_input(node, 1), shape_input(node, 2));
}

static void list_set(dtf_tf_node *node) {
    const dtf_tf_list *list = list_input(node, 0);
    bool grows = dtf_tf_flag(node, "resize_if_index_out_of_bounds", false);
    dtf_tf_give_value(node, 0,
                      dtf_tf_list_with(reader_of(node), list, grows, dtf_tf_input(node, 1), dtf_tf_input(node, 2)));
}

static void list_push(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    const dtf_tf_list *list = list_input(node, 0);
    int64_t count = list->length ? fixed_count(b, list->length) : 0;
    const dtf_size *length = list->length ? dtf_size_number(b, (double)count + 1) : NULL;
    dtf_tf_give_value(node, 0, kept(reader_of(node), changed(b, list, length, count, dtf_tf_input(node, 1))));
}

static dtf_tf_value resized(dtf_tf_node *node, const dtf_tf_list *list, int64_t count) {
    int64_t before = fixed_count(node->builder, length_of(node->builder, list));
    return kept(reader_of(node), changed(node->builder, list, dtf_size_number(node->builder, (double)count),
                                         DTF_MIN(before, count), (dtf_output){0}));
}

static void list_pop(dtf_tf_node *node) {
    const dtf_tf_list *list = list_input(node, 0);
    int64_t last = fixed_count(node->builder, dtf_size_linear(node->builder, length_of(node->builder, list), 1, -1));
    dtf_tf_give_value(node, 0, resized(node, list, last));
    dtf_tf_give(node, 1, item_at(reader_of(node), list, last, shape_input(node, 1)));
}

static void list_resize(dtf_tf_node *node) {
    dtf_tf_give_value(node, 0, resized(node, list_input(node, 0), fixed_count(node->builder, size_input(node, 1))));
}

static void list_stack(dtf_tf_node *node) {
    const dtf_tf_list *list = list_input(node, 0);
    dtf_tf_give(node, 0, stacked(reader_of(node), list, length_of(node->builder, list), shape_input(node, 1)));
}

static void list_gather(dtf_tf_node *node) {
    dtf_tf_give(node, 0, gathered(node, list_input(node, 0), 1, shape_input(node, 2)));
}

static void list_scatter(dtf_tf_node *node) {
    dtf_tf_list list = *list_input(node, 0);
    list.grows = true;
    dtf_tf_give_value(node, 0, scattered(node, list, 2, dtf_tf_input(node, 1)));
}

static void list_concat(dtf_tf_node *node) {
    dtf_tf_give(node, 0, concatenated(node, list_input(node, 0)));
}

// --- TensorArray. Its ops take a handle, and a "flow" that orders them. Here the flow is the list.

static void array_new(dtf_tf_node *node) {
    dtf_tf_list list = {size_input(node, 0), dtf_tf_dtype_attribute(node, "dtype", DTF_FLOAT32),
                        dtf_tf_flag(node, "dynamic_size", false), .item_shape = shape_attribute(node, "element_shape")};
    for (int output = 0; output < 2; output++)
        dtf_tf_give_value(node, output, kept(reader_of(node), list));
}

static void array_read(dtf_tf_node *node) {
    give_item(node, list_input(node, 2), dtf_tf_input(node, 1), NULL);
}

static void array_write(dtf_tf_node *node) {
    dtf_tf_give_value(
        node, 0,
        dtf_tf_list_with(reader_of(node), list_input(node, 3), false, dtf_tf_input(node, 1), dtf_tf_input(node, 2)));
}

static void array_gather(dtf_tf_node *node) {
    dtf_tf_give(node, 0, gathered(node, list_input(node, 2), 1, shape_attribute(node, "element_shape")));
}

static void array_scatter(dtf_tf_node *node) {
    dtf_tf_give_value(node, 0, scattered(node, *list_input(node, 3), 1, dtf_tf_input(node, 2)));
}

static void array_concat(dtf_tf_node *node) {
    dtf_tf_give(node, 0, concatenated(node, list_input(node, 1)));
}

#define ON_LISTS .takes_objects = true
#define ON_ARRAYS ON_LISTS, .lazy = 1

const dtf_tf_op dtf_tf_list_ops[] = {
    {"EmptyTensorList", list_empty, 2, .max_inputs = 2},
    {"TensorListReserve", list_reserve, 2, .max_inputs = 2},
    {"TensorListFromTensor", list_from_tensor, 2, .max_inputs = 2},
    {"TensorListGetItem", list_get, 3, 3, ON_LISTS},
    {"TensorListSetItem", list_set, 3, 3, ON_LISTS},
    {"TensorListPushBack", list_push, 2, 2, ON_LISTS},
    {"TensorListPopBack", list_pop, 2, 2, .outputs = "output_handle tensor", ON_LISTS},
    {"TensorListResize", list_resize, 2, 2, ON_LISTS},
    {"TensorListLength", give_length, 1, 1, ON_LISTS},
    {"TensorListStack", list_stack, 2, 2, .ignored = "num_elements", ON_LISTS},
    {"TensorListGather", list_gather, 3, 3, ON_LISTS},
    {"TensorListScatterIntoExistingList", list_scatter, 3, 3, ON_LISTS},
    {"TensorListConcatV2", list_concat, 3, 3, .outputs = "tensor lengths", ON_LISTS},
    {"TensorArrayV3", array_new, 1, 1, .outputs = "handle flow",
     .ignored = "clear_after_read identical_element_shapes tensor_array_name"},
    {"TensorArrayReadV3", array_read, 3, 3, ON_ARRAYS},
    {"TensorArrayWriteV3", array_write, 4, 4, ON_ARRAYS},
    {"TensorArraySizeV3", give_length, 2, 2, ON_ARRAYS},
    {"TensorArrayGatherV3", array_gather, 3, 3, ON_ARRAYS},
    {"TensorArrayScatterV3", array_scatter, 4, 4, ON_ARRAYS},
    {"TensorArrayConcatV3", array_concat, 2, 2, .outputs = "value lengths", .ignored = "element_shape_except0",
     ON_ARRAYS},
    {0},
};
