#include "export/onnx/term.h"

dtf_axis_order dtf_order_plain(int rank) {
    dtf_axis_order order = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        order.of[axis] = axis;
    return order;
}

bool dtf_order_is_plain(const dtf_axis_order *order, int rank) {
    for (int place = 0; place < order->rank; place++)
        if (order->of[place] != place)
            return false;
    return order->rank == rank;
}

int dtf_order_place(const dtf_axis_order *order, int axis) {
    int place = order->rank - 1;
    while (place >= 0 && order->of[place] != axis)
        place--;
    return place;
}

unsigned dtf_order_places(const dtf_axis_order *order, unsigned axes) {
    unsigned places = 0;
    for (int place = 0; place < order->rank; place++)
        places |= (axes >> order->of[place] & 1) << place;
    return places;
}

dtf_axis_order dtf_order_moved(const dtf_axis_order *order, int axis, int place) {
    dtf_axis_order moved = {0};
    for (int old = 0; old < order->rank; old++)
        if (order->of[old] != axis)
            moved.of[moved.rank++] = order->of[old];
    int at = moved.rank++;
    for (; at > place; at--)
        moved.of[at] = moved.of[at - 1];
    moved.of[at] = axis;
    return moved;
}

dtf_axis_order dtf_order_without(const dtf_axis_order *order, unsigned axes) {
    dtf_axis_order rest = {0};
    for (int place = 0; place < order->rank; place++) {
        int axis = order->of[place];
        if (!(axes >> axis & 1))
            rest.of[rest.rank++] = axis - __builtin_popcount(axes & ((1U << axis) - 1));
    }
    return rest;
}

dtf_axis_order dtf_term_full_order(const dtf_term *term) {
    dtf_axis_order order = term->order;
    for (int axis = 0; axis < term->shape.rank; axis++)
        if (dtf_order_place(&order, axis) < 0)
            order = dtf_order_moved(&order, axis, axis);
    return order;
}

// --- Moving

// Those of `order` that are in the set.
static dtf_axis_order only(const dtf_axis_order *order, unsigned axes) {
    dtf_axis_order kept = {0};
    for (int place = 0; place < order->rank; place++)
        if (axes >> order->of[place] & 1)
            kept.of[kept.rank++] = order->of[place];
    return kept;
}

static unsigned axes_of(const dtf_axis_order *order) {
    unsigned axes = 0;
    for (int place = 0; place < order->rank; place++)
        axes |= 1U << order->of[place];
    return axes;
}

static unsigned long_axes(const dtf_shape *shape) {
    unsigned axes = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        axes |= (unsigned)(shape->dims[axis] != 1) << axis;
    return axes;
}

static bool agree_on(const dtf_axis_order *a, const dtf_axis_order *b, unsigned axes) {
    dtf_axis_order first = only(a, axes), second = only(b, axes);
    for (int place = 0; place < first.rank; place++)
        if (first.of[place] != second.of[place])
            return false;
    return true;
}

// The two orders have the same axes.
static dtf_draft_value *transpose(dtf_draft *draft, dtf_draft_value *x, const dtf_axis_order *from,
                                  const dtf_axis_order *to) {
    int64_t perm[DTF_MAX_RANK];
    unsigned digits = 0;
    for (int place = 0; place < to->rank; place++) {
        perm[place] = dtf_order_place(from, to->of[place]);
        digits = digits * DTF_MAX_RANK + (unsigned)perm[place];
    }
    dtf_draft_value **made = dtf_draft_memo(draft, "Transpose %zu %u", x->id, digits);
    if (!*made)
        *made = dtf_draft_set_ints(draft, dtf_draft_op(draft, "Transpose", x), "perm", perm, to->rank);
    return *made;
}

dtf_draft_value *dtf_term_in(dtf_draft *draft, const dtf_term *term, const dtf_axis_order *order) {
    unsigned kept = axes_of(&term->order) & axes_of(order), spread = kept & long_axes(&term->shape);
    if (!agree_on(&term->order, order, kept) && agree_on(&term->order, order, spread))
        kept = spread; // no element moves
    dtf_draft_value *value = dtf_draft_squeeze(draft, term->value, dtf_order_places(&term->order, ~kept));
    if (!agree_on(&term->order, order, kept)) {
        dtf_axis_order from = only(&term->order, kept), to = only(order, kept);
        value = transpose(draft, value, &from, &to);
    }
    return dtf_draft_unsqueeze(draft, value, dtf_order_places(order, ~kept));
}

dtf_draft_value *dtf_term_plain(dtf_draft *draft, const dtf_term *term) {
    dtf_axis_order plain = dtf_order_plain(term->shape.rank);
    return dtf_term_in(draft, term, &plain);
}

dtf_term dtf_term_transposed(const dtf_term *term, const int *sources) {
    dtf_term result = *term;
    for (int axis = 0; axis < term->shape.rank; axis++) {
        int place = dtf_order_place(&term->order, sources[axis]);
        result.shape.dims[axis] = term->shape.dims[sources[axis]];
        if (place >= 0)
            result.order.of[place] = axis;
    }
    return result;
}

// --- Broadcasting

dtf_term dtf_term_raised(const dtf_term *term, int rank) {
    dtf_term raised = *term;
    int added = rank - term->shape.rank;
    raised.shape.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        raised.shape.dims[axis] = axis < added ? 1 : term->shape.dims[axis - added];
    for (int place = 0; place < term->order.rank; place++)
        raised.order.of[place] += added;
    return raised;
}

// The operand with the most axes decides. Among equals, one that is out of order was put so by an op that needs it.
dtf_axis_order dtf_terms_order(const dtf_term *terms, int count, int rank) {
    dtf_axis_order best = dtf_order_plain(rank);
    int best_weight = -1;
    for (int i = 0; i < count; i++) {
        dtf_term raised = dtf_term_raised(&terms[i], rank);
        dtf_axis_order order = dtf_term_full_order(&raised);
        int weight = 2 * __builtin_popcount(long_axes(&raised.shape)) + !dtf_order_is_plain(&order, rank);
        if (weight > best_weight) {
            best = order;
            best_weight = weight;
        }
    }
    return best;
}

dtf_draft_value *dtf_term_operand(dtf_draft *draft, const dtf_term *term, const dtf_axis_order *order) {
    dtf_term raised = dtf_term_raised(term, order->rank);
    unsigned held = axes_of(&raised.order), wanted = 0;
    for (int place = 0; place < order->rank; place++)
        if (wanted || held >> order->of[place] & 1)
            wanted |= 1U << order->of[place];
    dtf_axis_order tail = only(order, wanted);
    return dtf_term_in(draft, &raised, &tail);
}
