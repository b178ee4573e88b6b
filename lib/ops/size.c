#include "ops/size.h"

#include <math.h>
#include <string.h>

#include "base/json.h"

enum { MOST_ATOMS = 6, MOST_TERMS = 8, MOST_OPERATIONS = 2000 };

typedef struct {
    double low, high;
} interval;

// What is not multiplied out: an axis of a tensor, or an operator on sizes.
typedef struct {
    dtf_size_operator kind;
    uint64_t hash; // it stands for the atom in comparisons
    dtf_output tensor;
    int axis;
    const dtf_size *a, *b;
    interval range;
    bool whole;
} atom;

typedef struct {
    double factor;
    int count;
    const atom *atoms[MOST_ATOMS]; // by hash
} term;

struct dtf_size {
    int count, operations;
    uint64_t hash;
    term terms[]; // by their atoms; none has the factor 0
};

static uint64_t mix(uint64_t hash, uint64_t more) {
    hash = (hash ^ more) * UINT64_C(0x9e3779b97f4a7c15);
    return (hash ^ hash >> 29) + 1;
}

static int compare_atoms(const term *a, const term *b) {
    for (int i = 0; i < DTF_MIN(a->count, b->count); i++)
        if (a->atoms[i]->hash != b->atoms[i]->hash)
            return a->atoms[i]->hash < b->atoms[i]->hash ? -1 : 1;
    return b->count - a->count;
}

// Sorts the terms and adds those that are alike. NULL if too many remain.
static const dtf_size *collect(dtf_builder *builder, term *terms, int count) {
    for (int i = 1; i < count; i++)
        for (int at = i; at > 0 && compare_atoms(&terms[at - 1], &terms[at]) > 0; at--) {
            term later = terms[at - 1];
            terms[at - 1] = terms[at];
            terms[at] = later;
        }
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (kept && compare_atoms(&terms[kept - 1], &terms[i]) == 0)
            terms[kept - 1].factor += terms[i].factor;
        else
            terms[kept++] = terms[i];
        kept -= terms[kept - 1].factor == 0;
    }
    if (kept > MOST_TERMS)
        return NULL;
    dtf_size *size = dtf_arena_alloc(&builder->graph->arena, 1, sizeof *size + (size_t)kept * sizeof(term));
    for (; size->count < kept; size->count++) {
        const term *t = &terms[size->count];
        size->terms[size->count] = *t;
        size->hash = mix(size->hash, dtf_hash_bytes(&t->factor, sizeof t->factor));
        for (int i = 0; i < t->count; i++) {
            const atom *each = t->atoms[i];
            size->hash = mix(size->hash, each->hash);
            size->operations += 1 + (each->a ? each->a->operations : 0) + (each->b ? each->b->operations : 0);
        }
    }
    size->operations = DTF_MIN(size->operations, MOST_OPERATIONS + 1);
    return size;
}

const dtf_size *dtf_size_number(dtf_builder *builder, double number) {
    return collect(builder, &(term){.factor = number}, 1);
}

bool dtf_size_is_number(const dtf_size *size, double *number) {
    *number = size->count ? size->terms[0].factor : 0;
    return size->count == 0 || (size->count == 1 && size->terms[0].count == 0);
}

bool dtf_size_is(const dtf_size *size, double number) {
    double own;
    return dtf_size_is_number(size, &own) && own == number;
}

bool dtf_sizes_match(const dtf_size *a, const dtf_size *b) {
    return a->hash == b->hash;
}

static bool is_whole(const dtf_size *size) {
    bool whole = true;
    for (const term *t = size->terms; t < size->terms + size->count; t++) {
        whole &= t->factor == floor(t->factor);
        for (int i = 0; i < t->count; i++)
            whole &= t->atoms[i]->whole;
    }
    return whole;
}

static double times(double a, double b) {
    return a == 0 || b == 0 ? 0 : a * b;
}

static interval product_range(interval a, interval b) {
    double corners[] = {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)};
    return (interval){fmin(fmin(corners[0], corners[1]), fmin(corners[2], corners[3])),
                      fmax(fmax(corners[0], corners[1]), fmax(corners[2], corners[3]))};
}

static interval range_of(const dtf_size *size) {
    interval sum = {0, 0};
    for (const term *t = size->terms; t < size->terms + size->count; t++) {
        interval product = {t->factor, t->factor};
        for (int i = 0; i < t->count; i++)
            product = product_range(product, t->atoms[i]->range);
        sum = (interval){sum.low + product.low, sum.high + product.high};
    }
    return sum;
}

static interval operator_range(dtf_size_operator kind, interval a, interval b) {
    if (kind == DTF_SIZE_LESS || kind == DTF_SIZE_EQUAL)
        return (interval){0, 1};
    if (kind == DTF_SIZE_PRODUCT)
        return product_range(a, b);
    if (kind == DTF_SIZE_RATIO)
        return b.low > 0 ? product_range(a, (interval){1 / b.high, 1 / b.low}) : (interval){-INFINITY, INFINITY};
    return (interval){dtf_size_operate(kind, a.low, b.low), dtf_size_operate(kind, a.high, b.high)};
}

static const dtf_size *of_atom(dtf_builder *builder, atom made) {
    atom *kept = DTF_ARENA_ARRAY(&builder->graph->arena, atom, 1);
    *kept = made;
    return collect(builder, &(term){1, 1, {kept}}, 1);
}

// `b` is NULL for an operator with one operand.
static const dtf_size *operate(dtf_builder *builder, dtf_size_operator kind, const dtf_size *a, const dtf_size *b) {
    double x, y = 0;
    if (dtf_size_is_number(a, &x) && (!b || dtf_size_is_number(b, &y)))
        return dtf_size_number(builder, dtf_size_operate(kind, x, y));
    bool counts = kind == DTF_SIZE_FLOOR || kind == DTF_SIZE_LESS || kind == DTF_SIZE_EQUAL;
    return of_atom(builder, (atom){kind, mix(mix(mix(0, kind), a->hash), b ? b->hash : 0), .a = a, .b = b,
                                   .range = operator_range(kind, range_of(a), range_of(b ? b : a)),
                                   .whole = counts || (kind != DTF_SIZE_RATIO && is_whole(a) && (!b || is_whole(b)))});
}

const dtf_size *dtf_size_sum(dtf_builder *builder, const dtf_size *a, const dtf_size *b) {
    term terms[2 * MOST_TERMS];
    memcpy(terms, a->terms, (size_t)a->count * sizeof(term));
    memcpy(terms + a->count, b->terms, (size_t)b->count * sizeof(term));
    const dtf_size *sum = collect(builder, terms, a->count + b->count);
    return sum ? sum : operate(builder, DTF_SIZE_SUM, a, b);
}

static bool multiply_terms(const term *a, const term *b, term *product) {
    *product = (term){.factor = a->factor * b->factor};
    if (a->count + b->count > MOST_ATOMS)
        return false;
    for (int i = 0, j = 0; i < a->count || j < b->count;)
        product->atoms[product->count++] =
            j == b->count || (i < a->count && a->atoms[i]->hash < b->atoms[j]->hash) ? a->atoms[i++] : b->atoms[j++];
    return true;
}

const dtf_size *dtf_size_product(dtf_builder *builder, const dtf_size *a, const dtf_size *b) {
    term terms[MOST_TERMS * MOST_TERMS];
    bool fits = true;
    for (int i = 0; i < a->count * b->count; i++)
        fits &= multiply_terms(&a->terms[i / b->count], &b->terms[i % b->count], &terms[i]);
    const dtf_size *product = fits ? collect(builder, terms, a->count * b->count) : NULL;
    return product ? product : operate(builder, DTF_SIZE_PRODUCT, a, b);
}

const dtf_size *dtf_size_linear(dtf_builder *builder, const dtf_size *a, double factor, double offset) {
    return dtf_size_sum(builder, dtf_size_product(builder, a, dtf_size_number(builder, factor)),
                        dtf_size_number(builder, offset));
}

const dtf_size *dtf_size_difference(dtf_builder *builder, const dtf_size *a, const dtf_size *b) {
    return dtf_size_sum(builder, a, dtf_size_linear(builder, b, -1, 0));
}

// Only where nothing is rounded, since a later floor would show it.
static bool divide_terms(const term *a, const term *b, term *quotient) {
    int exponent, used = 0;
    *quotient = (term){.factor = a->factor / b->factor};
    for (int i = 0; i < a->count; i++) {
        if (used < b->count && a->atoms[i]->hash == b->atoms[used]->hash)
            used++;
        else
            quotient->atoms[quotient->count++] = a->atoms[i];
    }
    return used == b->count && (fmod(a->factor, b->factor) == 0 || fabs(frexp(b->factor, &exponent)) == 0.5);
}

const dtf_size *dtf_size_ratio(dtf_builder *builder, const dtf_size *a, const dtf_size *b) {
    term terms[MOST_TERMS];
    bool each_divides = b->count == 1;
    for (int i = 0; b->count && i < a->count; i++) {
        bool divides = divide_terms(&a->terms[i], b->terms, &terms[i]);
        each_divides &= divides;
        const dtf_size *guess = divides && b->count > 1 ? collect(builder, &terms[i], 1) : NULL;
        if (guess && dtf_sizes_match(dtf_size_product(builder, guess, b), a))
            return guess;
    }
    return each_divides ? collect(builder, terms, a->count) : operate(builder, DTF_SIZE_RATIO, a, b);
}

const dtf_size *dtf_size_floor(dtf_builder *builder, const dtf_size *a) {
    return is_whole(a) ? a : operate(builder, DTF_SIZE_FLOOR, a, NULL);
}

const dtf_size *dtf_size_quotient(dtf_builder *builder, const dtf_size *a, const dtf_size *b) {
    return dtf_size_floor(builder, dtf_size_ratio(builder, a, b));
}

const dtf_size *dtf_size_float32(dtf_builder *builder, const dtf_size *a) {
    return is_whole(a) && a->operations ? a : operate(builder, DTF_SIZE_FLOAT32, a, NULL);
}

// Whether it is the minimum or maximum of `part` and something else.
static bool chooses_among(const dtf_size *size, dtf_size_operator kind, const dtf_size *part) {
    const atom *only =
        size->count == 1 && size->terms->count == 1 && size->terms->factor == 1 ? size->terms->atoms[0] : NULL;
    return only && only->kind == kind && (dtf_sizes_match(only->a, part) || dtf_sizes_match(only->b, part));
}

static bool is_at_most(dtf_builder *builder, const dtf_size *a, const dtf_size *b) {
    return range_of(dtf_size_difference(builder, b, a)).low >= 0 || chooses_among(a, DTF_SIZE_MIN, b) ||
           chooses_among(b, DTF_SIZE_MAX, a);
}

static const dtf_size *choose(dtf_builder *builder, dtf_size_operator kind, const dtf_size *a, const dtf_size *b) {
    if (is_at_most(builder, a, b))
        return kind == DTF_SIZE_MIN ? a : b;
    if (is_at_most(builder, b, a))
        return kind == DTF_SIZE_MIN ? b : a;
    return a->hash < b->hash ? operate(builder, kind, a, b) : operate(builder, kind, b, a);
}

const dtf_size *dtf_size_min(dtf_builder *builder, const dtf_size *a, const dtf_size *b) {
    return choose(builder, DTF_SIZE_MIN, a, b);
}

const dtf_size *dtf_size_max(dtf_builder *builder, const dtf_size *a, const dtf_size *b) {
    return choose(builder, DTF_SIZE_MAX, a, b);
}

const dtf_size *dtf_size_less(dtf_builder *builder, const dtf_size *a, const dtf_size *b) {
    if (is_at_most(builder, b, a))
        return dtf_size_number(builder, 0);
    if (range_of(dtf_size_difference(builder, b, a)).low > 0)
        return dtf_size_number(builder, 1);
    return operate(builder, DTF_SIZE_LESS, a, b);
}

const dtf_size *dtf_size_equal(dtf_builder *builder, const dtf_size *a, const dtf_size *b) {
    interval apart = range_of(dtf_size_difference(builder, a, b));
    if (apart.low > 0 || apart.high < 0 || (apart.low == 0 && apart.high == 0))
        return dtf_size_number(builder, apart.low == 0);
    return operate(builder, DTF_SIZE_EQUAL, a, b);
}

// --- The sizes of tensors

static const dtf_size *of_axis(dtf_builder *builder, dtf_output tensor, int axis, uint64_t hash) {
    return of_atom(
        builder, (atom){DTF_SIZE_AXIS, hash, tensor, axis, .range = {1, (double)DTF_MAX_TENSOR_BYTES}, .whole = true});
}

static int axis_named(const dtf_node *placeholder, int name) {
    int axis = placeholder->outputs[0].shape.rank - 1;
    while (axis >= 0 && placeholder->outputs[0].shape.dims[axis] != dtf_dim_named(name))
        axis--;
    return axis;
}

// A name is read from a placeholder, so that what depends on it waits for no layer; and from one that the node is
// computed from, so that a prediction needs no labels for it.
const dtf_size *dtf_size_of_name(dtf_builder *builder, const dtf_node *node, int name) {
    dtf_name_facts *facts = &builder->graph->name_facts[name];
    if (facts->meaning)
        return facts->meaning;
    while (facts->holders.count <= (size_t)node->id) {
        dtf_node *next = builder->graph->nodes.items[facts->holders.count], *holder = NULL;
        for (int i = 0; !holder && i < next->input_count; i++)
            holder = facts->holders.items[next->inputs[i].node->id];
        DTF_PUSH(&facts->holders, dtf_node_is(next, "Placeholder") && axis_named(next, name) >= 0 ? next : holder);
    }
    dtf_node *holder = facts->holders.items[node->id];
    return holder ? of_axis(builder, (dtf_output){holder, 0}, axis_named(holder, name), mix(1, (uint64_t)name)) : NULL;
}

// NULL if one of its names cannot be read.
static const dtf_size *of_symbol(dtf_builder *builder, const dtf_node *node, int64_t dim) {
    const dtf_size *product = dtf_size_number(builder, 1);
    for (int name = 1; dim < 0 && name <= DTF_MAX_DIM_NAMES; name++) {
        for (int degree = dtf_dim_degree(dim, name); degree > 0; degree--) {
            const dtf_size *named = dtf_size_of_name(builder, node, name);
            if (!named)
                return NULL;
            product = dtf_size_product(builder, product, named);
            dim = dtf_dim_quotient(dim, dtf_dim_named(name));
        }
    }
    return dtf_size_linear(builder, product, (double)dim, 0);
}

const dtf_size *dtf_size_of(dtf_builder *builder, dtf_output x, int axis) {
    dtf_shape shape = dtf_spec_of(x).shape;
    if (!x.node || axis < 0 || axis >= shape.rank || shape.dims[axis] >= 0)
        return dtf_size_number(builder, axis < 0 || axis >= shape.rank ? 1 : (double)shape.dims[axis]);
    const dtf_size *exact = dtf_dim_is_exact(shape.dims[axis]) ? of_symbol(builder, x.node, shape.dims[axis]) : NULL;
    return exact ? exact
                 : of_axis(builder, x, axis, mix(mix(mix(2, (uint64_t)x.node->id), (uint64_t)x.port), (uint64_t)axis));
}

dtf_sizes dtf_sizes_of(dtf_builder *builder, dtf_output x) {
    dtf_sizes sizes = {.rank = dtf_spec_of(x).shape.rank};
    for (int axis = 0; axis < DTF_MAX_RANK; axis++)
        sizes.of[axis] = axis > sizes.rank ? sizes.of[axis - 1] : dtf_size_of(builder, x, axis);
    return sizes;
}

const dtf_size *dtf_sizes_span(dtf_builder *builder, const dtf_sizes *sizes, int from, int to) {
    const dtf_size *product = dtf_size_number(builder, 1);
    for (int axis = from; axis < to; axis++)
        product = dtf_size_product(builder, product, sizes->of[axis]);
    return product;
}

// --- Expressions

const dtf_size *dtf_size_from_expression(dtf_builder *builder, const dtf_size_expression *expression,
                                         const dtf_output *inputs) {
    typedef const dtf_size *operator_fn(dtf_builder *, const dtf_size *, const dtf_size *);
    static operator_fn *const operators[] = {
        [DTF_SIZE_SUM] = dtf_size_sum,     [DTF_SIZE_PRODUCT] = dtf_size_product, [DTF_SIZE_RATIO] = dtf_size_ratio,
        [DTF_SIZE_MIN] = dtf_size_min,     [DTF_SIZE_MAX] = dtf_size_max,         [DTF_SIZE_LESS] = dtf_size_less,
        [DTF_SIZE_EQUAL] = dtf_size_equal,
    };
    if (expression->kind == DTF_SIZE_AXIS)
        return dtf_size_of(builder, inputs[expression->input], expression->axis);
    if (!expression->a)
        return dtf_size_number(builder, expression->number);
    const dtf_size *a = dtf_size_from_expression(builder, expression->a, inputs);
    if (!expression->b)
        return expression->kind == DTF_SIZE_FLOOR ? dtf_size_floor(builder, a) : dtf_size_float32(builder, a);
    return operators[expression->kind](builder, a, dtf_size_from_expression(builder, expression->b, inputs));
}

static json_t *number_json(double number) {
    return number == floor(number) && fabs(number) < 0x1p62 ? json_integer((json_int_t)number) : dtf_json_real(number);
}

static json_t *joined(dtf_size_operator kind, json_t *a, json_t *b) {
    return a ? json_pack("[s, o, o]", dtf_size_operator_names[kind], a, b) : b;
}

static json_t *size_json(const dtf_size *size, dtf_outputs *inputs, size_t first);

static json_t *atom_json(const atom *each, dtf_outputs *inputs, size_t first) {
    if (each->a) {
        json_t *a = size_json(each->a, inputs, first);
        return each->b ? joined(each->kind, a, size_json(each->b, inputs, first))
                       : json_pack("[s, o]", dtf_size_operator_names[each->kind], a);
    }
    size_t input = first;
    while (input < inputs->count && !dtf_outputs_are_equal(inputs->items[input], each->tensor))
        input++;
    if (input == inputs->count)
        DTF_PUSH(inputs, each->tensor);
    return json_pack("[s, i, i]", "size", (int)input, each->axis);
}

static json_t *size_json(const dtf_size *size, dtf_outputs *inputs, size_t first) {
    json_t *sum = NULL;
    for (const term *t = size->terms; t < size->terms + size->count; t++) {
        json_t *product = t->factor == 1 && t->count ? NULL : number_json(t->factor);
        for (int i = 0; i < t->count; i++)
            product = joined(DTF_SIZE_PRODUCT, product, atom_json(t->atoms[i], inputs, first));
        sum = joined(DTF_SIZE_SUM, sum, product);
    }
    return sum ? sum : json_integer(0);
}

json_t *dtf_size_to_expression(dtf_builder *builder, const dtf_size *size, dtf_outputs *inputs, size_t first) {
    if (size->operations > MOST_OPERATIONS && !builder->status)
        builder->status = dtf_invalid("one of its sizes takes more operations than the limit of %d", MOST_OPERATIONS);
    return builder->status ? json_integer(0) : size_json(size, inputs, first);
}
