#include "export/onnx/tables.h"

static dtf_draft_value *zeros_like(dtf_draft *d, dtf_draft_value *x, dtf_draft_type type) {
    return dtf_draft_op(d, "Expand", dtf_draft_scalar(d, type, 0), dtf_draft_op(d, "Shape", x));
}

// The place of the last key that is not above each id, or 0. The search is unrolled, at four nodes for each halving.
static dtf_draft_value *search(dtf_draft *d, dtf_draft_value *keys, int64_t count, dtf_draft_value *ids) {
    dtf_draft_value *place = zeros_like(d, ids, DTF_DRAFT_INT64);
    for (; count > 1; count -= count / 2) {
        int64_t half = count / 2;
        dtf_draft_value *middle = dtf_draft_with(d, "Add", place, (double)half);
        dtf_draft_value *is_past = dtf_draft_op(d, "Greater", dtf_draft_op(d, "Gather", keys, middle), ids);
        place = dtf_draft_op(d, "Where", is_past, place, middle);
    }
    return place;
}

dtf_draft_value *dtf_translation_rows_by_key(dtf_translation *t, dtf_draft_value *ids, int rank) {
    dtf_draft *d = t->draft;
    const dtf_node *table = t->node->inputs[0].node;
    int64_t count = t->needs->table_rows ? t->needs->table_rows[table->id] : 0;
    ids = dtf_draft_cast(d, ids, DTF_DRAFT_INT64);
    if (!count) { // Gather refuses an empty tensor
        dtf_draft_value *column = dtf_draft_unsqueeze(d, zeros_like(d, ids, DTF_DRAFT_FLOAT), 1U << rank);
        return dtf_draft_op(d, "Expand", column, dtf_draft_int(d, table->outputs->shape.dims[1]));
    }
    dtf_draft_value **keys = dtf_draft_memo(d, "keys of %d", table->id);
    if (!*keys)
        *keys = dtf_draft_given(d, dtf_arena_format(d->arena, "%s/keys", table->name), DTF_DRAFT_INT64);
    dtf_draft_value *place = search(d, *keys, count, ids);
    dtf_draft_value *found = dtf_draft_op(d, "Equal", dtf_draft_op(d, "Gather", *keys, place), ids);
    return dtf_draft_op(d, "Where", dtf_draft_unsqueeze(d, found, 1U << rank),
                        dtf_draft_op(d, "Gather", t->inputs->value, place), dtf_draft_scalar(d, DTF_DRAFT_FLOAT, 0));
}
