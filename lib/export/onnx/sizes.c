#include "export/onnx/sizes.h"

#include <math.h>
#include <string.h>

static dtf_draft_value *measure(dtf_draft *draft, dtf_draft_value *x, int place) {
    dtf_draft_value **made = dtf_draft_memo(draft, "Shape %zu %d", x->id, place);
    if (!*made) {
        *made = dtf_draft_set_int(draft, dtf_draft_op(draft, "Shape", x), "start", place);
        dtf_draft_set_int(draft, *made, "end", place + 1);
    }
    return *made;
}

static dtf_draft_value *from_named_sizes(const dtf_translation *t, int64_t dim) {
    dtf_draft_value *size = dtf_draft_int(t->draft, 1);
    for (int name = 1; name <= DTF_MAX_DIM_NAMES; name++) {
        for (; dtf_dim_degree(dim, name); dim = dtf_dim_quotient(dim, dtf_dim_named(name))) {
            dtf_draft_value *input = t->terms[t->needs->sizes[name].placeholder->id]->value;
            size = dtf_export_size_op(t->draft, "Mul", size, measure(t->draft, input, t->needs->sizes[name].axis));
        }
    }
    return dtf_export_size_with(t->draft, "Mul", size, dim);
}

dtf_draft_value *dtf_export_size_of(const dtf_translation *t, const dtf_term *term, int axis) {
    int64_t dim = term->shape.dims[axis];
    if (dim >= 0)
        return dtf_draft_int(t->draft, dim);
    if (!term->value)
        return from_named_sizes(t, dim);
    int place = dtf_order_place(&term->order, axis);
    return place < 0 ? dtf_draft_int(t->draft, 1) : measure(t->draft, term->value, place);
}

static bool fold(const char *op, int64_t a, int64_t b, int64_t *result) {
    if (strcmp(op, "Add") == 0)
        return dtf_checked_add(a, b, result);
    if (strcmp(op, "Sub") == 0)
        return !__builtin_sub_overflow(a, b, result);
    if (strcmp(op, "Mul") == 0)
        return dtf_checked_mul(a, b, result);
    if (strcmp(op, "Min") == 0 || strcmp(op, "Max") == 0)
        *result = strcmp(op, "Min") == 0 ? DTF_MIN(a, b) : DTF_MAX(a, b);
    else if (b > 0)
        *result = strcmp(op, "Div") == 0 ? a / b : a % b + (a % b < 0 ? b : 0);
    else
        return false;
    return true;
}

static bool is_neutral(const char *op, const dtf_draft_value *x, bool is_second) {
    bool adds = strcmp(op, "Add") == 0 || (is_second && strcmp(op, "Sub") == 0);
    bool multiplies = strcmp(op, "Mul") == 0 || (is_second && strcmp(op, "Div") == 0);
    return x->number && ((adds && *x->number == 0) || (multiplies && *x->number == 1));
}

static dtf_draft_value *once(dtf_draft *draft, const char *op, dtf_draft_value *a, dtf_draft_value *b) {
    dtf_draft_value **made = dtf_draft_memo(draft, "%s %zu %zu", op, a->id, b->id);
    if (!*made)
        *made = dtf_draft_op(draft, op, a, b);
    return *made;
}

dtf_draft_value *dtf_export_size_op(dtf_draft *draft, const char *op, dtf_draft_value *a, dtf_draft_value *b) {
    int64_t result;
    if (a->number && b->number && fold(op, *a->number, *b->number, &result))
        return dtf_draft_int(draft, result);
    return is_neutral(op, b, true) ? a : is_neutral(op, a, false) ? b : once(draft, op, a, b);
}

dtf_draft_value *dtf_export_size_with(dtf_draft *draft, const char *op, dtf_draft_value *a, int64_t b) {
    return dtf_export_size_op(draft, op, a, dtf_draft_int(draft, b));
}

// --- Expressions. They stay in integers as far as they can, since not every runtime has doubles.

static dtf_draft_value *as_double(dtf_draft *draft, dtf_draft_value *x) {
    return dtf_draft_cast(draft, x, DTF_DRAFT_DOUBLE);
}

static bool is_whole(const dtf_draft_value *x) {
    return x->type == DTF_DRAFT_INT64;
}

static dtf_draft_value *rounded_down(const dtf_translation *t, const dtf_size_expression *expression) {
    dtf_draft *draft = t->draft;
    dtf_draft_value *x;
    if (expression->kind == DTF_SIZE_RATIO) {
        dtf_draft_value *a = dtf_export_number(t, expression->a), *b = dtf_export_number(t, expression->b);
        if (is_whole(a) && is_whole(b)) // Mod has the divisor's sign, so this division is exact
            return once(draft, "Div", once(draft, "Sub", a, once(draft, "Mod", a, b)), b);
        x = once(draft, "Div", as_double(draft, a), as_double(draft, b));
    } else {
        x = dtf_export_number(t, expression);
    }
    return is_whole(x) ? x : dtf_draft_cast(draft, dtf_draft_op(draft, "Floor", x), DTF_DRAFT_INT64);
}

static dtf_draft_value *combined(const dtf_translation *t, const dtf_size_expression *expression) {
    static const char *const ops[] = {
        [DTF_SIZE_SUM] = "Add", [DTF_SIZE_PRODUCT] = "Mul", [DTF_SIZE_RATIO] = "Div",   [DTF_SIZE_MIN] = "Min",
        [DTF_SIZE_MAX] = "Max", [DTF_SIZE_LESS] = "Less",   [DTF_SIZE_EQUAL] = "Equal",
    };
    dtf_draft *draft = t->draft;
    dtf_draft_value *a = dtf_export_number(t, expression->a), *b = dtf_export_number(t, expression->b);
    if (!is_whole(a) || !is_whole(b) || expression->kind == DTF_SIZE_RATIO) {
        a = as_double(draft, a);
        b = as_double(draft, b);
    }
    if (expression->kind == DTF_SIZE_LESS || expression->kind == DTF_SIZE_EQUAL)
        return dtf_draft_cast(draft, once(draft, ops[expression->kind], a, b), DTF_DRAFT_INT64);
    return dtf_export_size_op(draft, ops[expression->kind], a, b);
}

dtf_draft_value *dtf_export_number(const dtf_translation *t, const dtf_size_expression *expression) {
    dtf_draft *draft = t->draft;
    switch (expression->kind) {
    case DTF_SIZE_NUMBER:
        if (expression->number == floor(expression->number) && fabs(expression->number) <= 0x1p53)
            return dtf_draft_int(draft, (int64_t)expression->number);
        return dtf_draft_unsqueeze(draft, dtf_draft_scalar(draft, DTF_DRAFT_DOUBLE, expression->number), 1);
    case DTF_SIZE_AXIS:
        return dtf_export_size_of(t, &t->inputs[expression->input], expression->axis);
    case DTF_SIZE_FLOOR:
        return rounded_down(t, expression->a);
    case DTF_SIZE_FLOAT32:
        return as_double(draft, dtf_draft_cast(draft, dtf_export_number(t, expression->a), DTF_DRAFT_FLOAT));
    default:
        return combined(t, expression);
    }
}

dtf_draft_value *dtf_export_size(const dtf_translation *t, const dtf_size_expression *expression) {
    return dtf_draft_cast(t->draft, dtf_export_number(t, expression), DTF_DRAFT_INT64);
}

// --- Lists

dtf_draft_value *dtf_export_size_list(dtf_draft *draft, dtf_draft_value *const *sizes, int count) {
    int64_t numbers[2 * DTF_MAX_RANK];
    for (int i = 0; i < count; i++) {
        if (!sizes[i]->number)
            return count == 1 ? sizes[0]
                              : dtf_draft_set_int(draft, dtf_draft_add(draft, "Concat", sizes, count, 1), "axis", 0);
        numbers[i] = *sizes[i]->number;
    }
    return dtf_draft_ints(draft, numbers, count);
}

dtf_draft_value *dtf_export_shape_of(const dtf_translation *t, const dtf_term *term, const dtf_axis_order *order) {
    dtf_draft_value *sizes[DTF_MAX_RANK];
    for (int place = 0; place < order->rank; place++)
        sizes[place] = dtf_export_size_of(t, term, order->of[place]);
    return dtf_export_size_list(t->draft, sizes, order->rank);
}
