#include "import/known.h"

#include <math.h>
#include <string.h>

#include "base/json.h"
#include "ops/array.h"
#include "ops/index.h"
#include "ops/infer.h"
#include "ops/reduce.h"
#include "ops/sized.h"
#include "ops/source.h"

// Beyond this a double does not hold every integer. Such a number may be passed on, as the end of a slice is.
#define MOST_EXACT 0x1p53

struct dtf_known_node {
    const dtf_size ***outputs; // NULL unless they are known
    bool variable;             // they follow from one
};

// One element of one output, on its way.
typedef struct {
    dtf_builder *builder;
    const dtf_node *node;
    const dtf_elements *inputs;
    int port;
    int64_t index, at[DTF_MAX_RANK];
} element;

// NULL if it cannot be known.
typedef const dtf_size *element_fn(const element *e);

static double number_at(const void *elements, dtf_dtype dtype, int64_t index) {
    return dtype == DTF_FLOAT32 ? ((const float *)elements)[index]
           : dtype == DTF_INT64 ? (double)((const int64_t *)elements)[index]
           : dtype == DTF_INT32 ? (double)((const int32_t *)elements)[index]
                                : ((const uint8_t *)elements)[index];
}

static const dtf_size *number(const element *e, double value) {
    return dtf_size_number(e->builder, value);
}

static const dtf_shape *input_shape(const element *e, int input) {
    return &dtf_input_spec(e->node, input)->shape;
}

static const dtf_size *input_at(const element *e, int input, const int64_t *at) {
    const dtf_shape *shape = input_shape(e, input);
    int64_t index = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        index = index * shape->dims[axis] + (shape->dims[axis] == 1 ? 0 : at[axis]);
    return e->inputs[input][index];
}

static const dtf_size *broadcast_input(const element *e, int input) {
    return input_at(e, input, e->at + (e->node->outputs[0].shape.rank - input_shape(e, input)->rank));
}

// --- Sources and rearrangements

static const dtf_size *of_const(const element *e) {
    const dtf_const_params *params = e->node->params;
    return number(e, number_at(params->data, params->spec.dtype, params->fills ? 0 : e->index));
}

static const dtf_size *of_zeros(const element *e) {
    return number(e, 0);
}

static const dtf_size *of_range(const element *e) {
    return number(e, (double)e->index);
}

static const dtf_size *of_size(const element *e) {
    return dtf_size_from_expression(e->builder, ((const dtf_size_params *)e->node->params)->size, e->node->inputs);
}

static const dtf_size *of_reshape(const element *e) {
    return e->index < dtf_shape_count(input_shape(e, 0)) ? e->inputs[0][e->index] : NULL;
}

static const dtf_size *of_broadcast(const element *e) {
    return broadcast_input(e, 0);
}

static const dtf_size *of_transpose(const element *e) {
    int64_t at[DTF_MAX_RANK] = {0};
    for (int axis = 0, rank = input_shape(e, 0)->rank; axis < rank; axis++)
        at[dtf_transpose_source(e->node->params, rank, axis)] = e->at[axis];
    return input_at(e, 0, at);
}

static const dtf_size *moved_along(const element *e, int input, int axis, int64_t index) {
    int64_t at[DTF_MAX_RANK];
    memcpy(at, e->at, sizeof at);
    at[axis] = index;
    return index >= 0 && index < input_shape(e, input)->dims[axis] ? input_at(e, input, at) : NULL;
}

static int parts_axis(const element *e) {
    return dtf_axis_index(((const dtf_parts_params *)e->node->params)->axis, input_shape(e, 0)->rank);
}

static const dtf_size *of_concat(const element *e) {
    int axis = parts_axis(e), input = 0;
    int64_t index = e->at[axis];
    while (index >= input_shape(e, input)->dims[axis])
        index -= input_shape(e, input++)->dims[axis];
    return moved_along(e, input, axis, index);
}

static const dtf_size *of_split(const element *e) {
    int axis = parts_axis(e);
    return moved_along(e, 0, axis, e->at[axis] + e->port * e->node->outputs[0].shape.dims[axis]);
}

static const dtf_size *of_slice(const element *e) {
    int64_t at[DTF_MAX_RANK] = {0};
    for (int axis = 0; axis < input_shape(e, 0)->rank; axis++)
        at[axis] = e->at[axis] + ((const dtf_slice_params *)e->node->params)->begin.values[axis];
    return input_at(e, 0, at);
}

static const dtf_size *of_pad(const element *e) {
    int64_t at[DTF_MAX_RANK] = {0};
    for (int axis = 0; axis < input_shape(e, 0)->rank; axis++) {
        at[axis] = e->at[axis] - ((const dtf_pad_params *)e->node->params)->before[axis];
        if (at[axis] < 0 || at[axis] >= input_shape(e, 0)->dims[axis])
            return number(e, 0);
    }
    return input_at(e, 0, at);
}

static const dtf_size *of_strided_slice(const element *e) {
    const dtf_strided_params *params = e->node->params;
    if (params->first->kind != DTF_SIZE_NUMBER)
        return NULL;
    return moved_along(e, 0, (int)params->axis, (int64_t)params->first->number + e->at[params->axis] * params->step);
}

static const dtf_size *of_lookup(const element *e) {
    const dtf_shape *table = input_shape(e, 0);
    int64_t row = dtf_shape_span(table, 1, table->rank);
    double id;
    if (!dtf_size_is_number(e->inputs[1][e->index / row], &id) || id < 0 || id >= (double)table->dims[0])
        return NULL;
    return e->inputs[0][(int64_t)id * row + e->index % row];
}

static int along_axis(const element *e) {
    return dtf_axis_index(((const dtf_along_params *)e->node->params)->axis, input_shape(e, 0)->rank);
}

static const dtf_size *of_take_along(const element *e) {
    int axis = along_axis(e);
    double index;
    if (!dtf_size_is_number(e->inputs[1][e->index], &index) || fabs(index) > DTF_MOST_KNOWN)
        return NULL;
    return moved_along(e, 0, axis, (int64_t)index + (index < 0 ? input_shape(e, 0)->dims[axis] : 0));
}

// Only into a vector, as when one size of a shape is replaced.
static const dtf_size *of_scatter_along(const element *e) {
    const dtf_shape *shape = input_shape(e, 0);
    if (shape->rank != 1 || ((const dtf_along_params *)e->node->params)->reduction != DTF_SCATTER_NONE)
        return NULL;
    const dtf_size *result = e->inputs[0][e->index];
    for (int64_t i = 0; i < input_shape(e, 1)->dims[0]; i++) {
        double index;
        if (!dtf_size_is_number(e->inputs[1][i], &index) || index < 0 || index >= (double)shape->dims[0])
            return NULL;
        result = index == (double)e->index ? e->inputs[2][i] : result;
    }
    return result;
}

// --- Arithmetic

static const dtf_size *truncated(dtf_builder *b, const dtf_size *x) {
    if (dtf_sizes_match(dtf_size_floor(b, x), x))
        return x;
    const dtf_size *zero = dtf_size_number(b, 0), *above = dtf_size_floor(b, dtf_size_max(b, x, zero));
    return dtf_size_difference(b, above, dtf_size_floor(b, dtf_size_max(b, dtf_size_linear(b, x, -1, 0), zero)));
}

static bool is_tame(const dtf_size *size) {
    double value;
    return !dtf_size_is_number(size, &value) || fabs(value) < MOST_EXACT;
}

// As its dtype holds it; NULL where an integer would wrap.
static const dtf_size *rounded(const element *e, const dtf_size *result) {
    dtf_dtype dtype = e->node->outputs[0].dtype;
    double value;
    if (dtype == DTF_FLOAT32)
        return dtf_size_float32(e->builder, result);
    if (!dtf_size_is_number(result, &value))
        return dtype == DTF_UINT8 ? NULL : result;
    double most = dtype == DTF_INT64 ? MOST_EXACT : dtype == DTF_INT32 ? INT32_MAX : UINT8_MAX;
    return value <= most && value >= (dtype == DTF_UINT8 ? 0 : -most) ? result : NULL;
}

#define ARITHMETIC(name, expression) \
    static const dtf_size *name(const element *e) { \
        dtf_builder *b = e->builder; \
        const dtf_size *x = broadcast_input(e, 0), *y = broadcast_input(e, e->node->input_count - 1); \
        return is_tame(x) && is_tame(y) ? rounded(e, expression) : NULL; \
    }

ARITHMETIC(of_add, dtf_size_sum(b, x, y))
ARITHMETIC(of_sub, dtf_size_difference(b, x, y))
ARITHMETIC(of_mul, dtf_size_product(b, x, y))
ARITHMETIC(of_div, dtf_size_ratio(b, x, y))
ARITHMETIC(of_truncate_div, truncated(b, dtf_size_ratio(b, x, y)))
ARITHMETIC(of_maximum, dtf_size_max(b, x, y))
ARITHMETIC(of_minimum, dtf_size_min(b, x, y))
ARITHMETIC(of_equal, dtf_size_equal(b, x, y))
ARITHMETIC(of_less, dtf_size_less(b, x, y))
ARITHMETIC(of_greater, dtf_size_less(b, y, x))
ARITHMETIC(of_neg, dtf_size_linear(b, x, -1, 0))
ARITHMETIC(of_abs, dtf_size_max(b, x, dtf_size_linear(b, x, -1, 0)))
ARITHMETIC(of_floor, dtf_size_floor(b, x))

// For functions of numbers only.
#define FUNCTION(name, expression) \
    static const dtf_size *name(const element *e) { \
        double x, y; \
        bool numbers = dtf_size_is_number(broadcast_input(e, 0), &x) && \
                       dtf_size_is_number(broadcast_input(e, e->node->input_count - 1), &y); \
        return numbers && isfinite(expression) ? rounded(e, number(e, expression)) : NULL; \
    }

FUNCTION(of_sqrt, sqrt(x))
FUNCTION(of_round, rint(x))
FUNCTION(of_pow, y < 0 && e->node->outputs[0].dtype != DTF_FLOAT32 ? NAN : pow(x, y))

static const dtf_size *of_cast(const element *e) {
    dtf_builder *b = e->builder;
    const dtf_size *x = e->inputs[0][e->index];
    dtf_dtype to = e->node->outputs[0].dtype;
    if (!is_tame(x))
        return NULL;
    if (to == DTF_BOOL)
        return dtf_size_linear(b, dtf_size_equal(b, x, number(e, 0)), -1, 1);
    return rounded(e, to == DTF_FLOAT32 ? x : truncated(b, x));
}

static const dtf_size *of_select(const element *e) {
    dtf_builder *b = e->builder;
    const dtf_size *condition = broadcast_input(e, 0), *yes = broadcast_input(e, 1), *no = broadcast_input(e, 2);
    double value;
    if (dtf_size_is_number(condition, &value))
        return value ? yes : no;
    if (!is_tame(yes) || !is_tame(no))
        return NULL;
    return dtf_size_sum(b, no, dtf_size_product(b, condition, dtf_size_difference(b, yes, no)));
}

typedef const dtf_size *join_fn(dtf_builder *, const dtf_size *, const dtf_size *);

// NULL once `so_far` is.
static const dtf_size *joined(const element *e, join_fn *join, const dtf_size *so_far, const dtf_size *next) {
    return so_far && is_tame(so_far) && is_tame(next) ? rounded(e, join(e->builder, so_far, next)) : NULL;
}

static const dtf_size *of_add_n(const element *e) {
    const dtf_size *sum = e->inputs[0][e->index];
    for (int i = 1; i < e->node->input_count; i++)
        sum = joined(e, dtf_size_sum, sum, e->inputs[i][e->index]);
    return sum;
}

static const dtf_size *reduced(const element *e, join_fn *join, const dtf_size *of_none) {
    const dtf_shape *shape = input_shape(e, 0);
    dtf_shape kept = dtf_reduce_kept_shape(e->node->params, shape);
    int64_t count = dtf_shape_count(shape) / dtf_shape_count(&kept);
    const dtf_size *result = of_none;
    for (int64_t i = 0; i < count; i++) {
        int64_t at[DTF_MAX_RANK], outer = e->index, inner = i;
        for (int axis = shape->rank; axis-- > 0;) {
            int64_t *rest = kept.dims[axis] == shape->dims[axis] ? &outer : &inner;
            at[axis] = *rest % shape->dims[axis];
            *rest /= shape->dims[axis];
        }
        result = i ? joined(e, join, result, input_at(e, 0, at)) : input_at(e, 0, at);
    }
    return result;
}

static const dtf_size *of_sum(const element *e) {
    return reduced(e, dtf_size_sum, number(e, 0));
}

static const dtf_size *of_prod(const element *e) {
    return reduced(e, dtf_size_product, number(e, 1));
}

static const dtf_size *of_max(const element *e) {
    return reduced(e, dtf_size_max, NULL);
}

// Only of integers, and of as few as a shape has: the work grows with the square of their count.
static const dtf_size *of_cumsum(const element *e) {
    const dtf_cumsum_params *params = e->node->params;
    int axis = dtf_axis_index(params->axis, input_shape(e, 0)->rank), step = params->reverse ? 1 : -1;
    int64_t length = input_shape(e, 0)->dims[axis];
    const dtf_size *sum = length <= DTF_MAX_RANK && e->node->outputs[0].dtype != DTF_FLOAT32 ? number(e, 0) : NULL;
    for (int64_t i = e->at[axis] + (params->exclusive ? step : 0); sum && i >= 0 && i < length; i += step)
        sum = joined(e, dtf_size_sum, sum, moved_along(e, 0, axis, i));
    return sum;
}

static element_fn *rule_for(const dtf_node *node) {
    static const struct {
        const char *op;
        element_fn *rule;
    } rules[] = {
        {"Const", of_const},
        {"Reshape", of_reshape},
        {"Concat", of_concat},
        {"Slice", of_slice},
        {"Size", of_size},
        {"Identity", of_reshape},
        {"StopGradient", of_reshape},
        {"ZerosLike", of_zeros},
        {"Range", of_range},
        {"Broadcast", of_broadcast},
        {"Transpose", of_transpose},
        {"Split", of_split},
        {"Pad", of_pad},
        {"StridedSlice", of_strided_slice},
        {"EmbeddingLookup", of_lookup},
        {"TakeAlong", of_take_along},
        {"ScatterAlong", of_scatter_along},
        {"Add", of_add},
        {"AddN", of_add_n},
        {"Sub", of_sub},
        {"Mul", of_mul},
        {"Square", of_mul},
        {"Div", of_div},
        {"TruncateDiv", of_truncate_div},
        {"Maximum", of_maximum},
        {"Minimum", of_minimum},
        {"Equal", of_equal},
        {"Less", of_less},
        {"Greater", of_greater},
        {"Neg", of_neg},
        {"Abs", of_abs},
        {"Floor", of_floor},
        {"Sqrt", of_sqrt},
        {"Round", of_round},
        {"Pow", of_pow},
        {"Cast", of_cast},
        {"Select", of_select},
        {"Sum", of_sum},
        {"Prod", of_prod},
        {"Max", of_max},
        {"CumSum", of_cumsum},
    };
    for (size_t i = 0; i < DTF_COUNT(rules); i++)
        if (dtf_node_is(node, rules[i].op))
            return rules[i].rule;
    return NULL;
}

// --- Nodes

static bool is_small(const dtf_spec *spec) {
    int64_t count = dtf_shape_count(&spec->shape);
    return count >= 0 && count <= DTF_MOST_KNOWN && spec->dtype != DTF_STRING;
}

static const dtf_size **evaluate_output(element e, element_fn *rule) {
    const dtf_shape *shape = &e.node->outputs[e.port].shape;
    int64_t count = dtf_shape_count(shape);
    const dtf_size **elements = DTF_ARENA_ARRAY(&e.builder->graph->arena, const dtf_size *, count + 1);
    for (; e.index < count; e.index++) {
        if (!(elements[e.index] = rule(&e)))
            return NULL;
        for (int axis = shape->rank; axis-- > 0 && ++e.at[axis] == shape->dims[axis];)
            e.at[axis] = 0;
    }
    return elements;
}

static struct dtf_known_node evaluate(const dtf_knowledge *self, const dtf_node *node) {
    struct dtf_known_node known = {0}, unknown = {0};
    element_fn *rule = node->output_count && is_small(node->outputs) ? rule_for(node) : NULL;
    DTF_AUTO_FREE dtf_elements *inputs = DTF_NEW_ARRAY(dtf_elements, node->input_count);
    for (int i = 0; rule && i < node->input_count; i++) {
        const struct dtf_known_node *input = &self->nodes.items[node->inputs[i].node->id];
        if (dtf_input_in_mask(node->op->shape_only, i))
            continue;
        if (!input->outputs)
            return unknown;
        inputs[i] = input->outputs[node->inputs[i].port];
        known.variable |= input->variable;
    }
    known.outputs = rule ? DTF_ARENA_ARRAY(&self->builder->graph->arena, const dtf_size **, node->output_count) : NULL;
    for (int port = 0; rule && port < node->output_count; port++)
        if (!(known.outputs[port] = evaluate_output((element){self->builder, node, inputs, .port = port}, rule)))
            return unknown;
    return known;
}

// In the graph's order, so that a long chain needs no deep stack. Nothing more is known once memory runs short.
static struct dtf_known_node *catch_up(dtf_knowledge *self, const dtf_node *node) {
    dtf_graph *graph = self->builder->graph;
    while (self->nodes.count <= (size_t)node->id) {
        size_t before = graph->arena.bytes;
        const dtf_node *next = graph->nodes.items[self->nodes.count];
        DTF_PUSH(&self->nodes, self->exhausted ? (struct dtf_known_node){0} : evaluate(self, next));
        self->bytes += (double)(graph->arena.bytes - before);
        self->exhausted = self->bytes > DTF_MOST_KNOWN_BYTES;
    }
    return &self->nodes.items[node->id];
}

dtf_elements dtf_known(dtf_knowledge *self, dtf_output value) {
    const struct dtf_known_node *known = value.node ? catch_up(self, value.node) : NULL;
    return known && known->outputs ? known->outputs[value.port] : NULL;
}

bool dtf_is_fixed(dtf_knowledge *self, dtf_output value) {
    return dtf_known(self, value) && !self->nodes.items[value.node->id].variable;
}

bool dtf_fixed_number(dtf_knowledge *self, dtf_output value, double *out) {
    return dtf_is_fixed(self, value) && dtf_shape_count(&dtf_output_spec(value)->shape) == 1 &&
           dtf_size_is_number(*dtf_known(self, value), out);
}

void dtf_know_variable(dtf_knowledge *self, const dtf_node *variable, const void *elements) {
    dtf_arena *arena = &self->builder->graph->arena;
    int64_t count = dtf_shape_count(&variable->outputs[0].shape);
    struct dtf_known_node *known = catch_up(self, variable);
    *known = (struct dtf_known_node){DTF_ARENA_ARRAY(arena, const dtf_size **, 1), .variable = true};
    known->outputs[0] = DTF_ARENA_ARRAY(arena, const dtf_size *, count + 1);
    for (int64_t i = 0; i < count; i++)
        known->outputs[0][i] = dtf_size_number(self->builder, number_at(elements, variable->outputs[0].dtype, i));
}

void dtf_knowledge_free(dtf_knowledge *self) {
    free(self->nodes.items);
}

// --- Constants

static json_t *element_json(const void *elements, dtf_dtype dtype, int64_t index) {
    if (dtype == DTF_FLOAT32)
        return dtf_json_real(((const float *)elements)[index]);
    return json_integer(dtype == DTF_INT64 ? ((const int64_t *)elements)[index]
                                           : (json_int_t)number_at(elements, dtype, index));
}

dtf_output dtf_build_constant(dtf_builder *builder, const dtf_spec *spec, const void *elements) {
    int64_t count = dtf_shape_count(&spec->shape);
    size_t item = dtf_dtype_size(spec->dtype);
    bool fills = count && memcmp(elements, (const char *)elements + item, (size_t)(count - 1) * item) == 0;
    json_t *value = fills ? element_json(elements, spec->dtype, 0) : json_array();
    for (int64_t i = 0; !fills && i < count; i++)
        json_array_append_new(value, element_json(elements, spec->dtype, i));
    json_t *attrs = json_pack("{s:o, s:s}", "value", value, "dtype", dtf_dtype_names[spec->dtype]);
    if (spec->shape.rank)
        json_object_set_new(attrs, "shape", dtf_shape_to_json(&spec->shape));
    return dtf_build_from(builder, "Const", attrs, NULL, 0);
}

dtf_output dtf_build_from_sizes(dtf_builder *builder, const dtf_spec *spec, dtf_elements elements) {
    int64_t count = dtf_shape_count(&spec->shape);
    DTF_AUTO_FREE char *numbers = dtf_calloc((size_t)count + 1, dtf_dtype_size(spec->dtype));
    bool plain = true;
    for (int64_t i = 0; plain && i < count; i++) {
        double value;
        plain = dtf_size_is_number(elements[i], &value);
        json_auto_t *json = dtf_json_real(value);
        plain &= dtf_store_element(json, spec->dtype, numbers + (size_t)i * dtf_dtype_size(spec->dtype));
    }
    if (plain)
        return dtf_build_constant(builder, spec, numbers);
    DTF_AUTO_FREE dtf_outputs parts = {0};
    for (int64_t i = 0; i < count; i++)
        DTF_PUSH(&parts, dtf_build_unsqueeze(builder, dtf_build_size(builder, elements[i], spec->dtype), 0));
    dtf_output list = dtf_build_from(builder, "Concat", json_pack("{s:i}", "axis", 0), parts.items, (int)count);
    return spec->shape.rank == 1
               ? list
               : dtf_build(builder, "Reshape", json_pack("{s:o}", "shape", dtf_shape_to_json(&spec->shape)), list);
}
