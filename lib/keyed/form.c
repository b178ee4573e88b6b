#include "keyed/form.h"

#include <math.h>
#include <string.h>

dtf_status dtf_keyed_form_check(const dtf_keyed_form *form) {
    if (form->dim < 1 || form->dim > DTF_KEYED_WIDEST_ROW)
        return dtf_invalid("a table's rows have 1 to %d values", DTF_KEYED_WIDEST_ROW);
    if (form->ttl < 0 || form->ttl > DTF_KEYED_LONGEST_TTL)
        return dtf_invalid("a table's ttl is at most %d steps", DTF_KEYED_LONGEST_TTL);
    if (form->part < 0 || form->part >= form->parts)
        return dtf_invalid("a table of %d parts has no part %d", form->parts, form->part);
    if (form->slot_count < 0 || form->slot_count > DTF_KEYED_MOST_SLOTS)
        return dtf_invalid("a table has at most %d slots", DTF_KEYED_MOST_SLOTS);
    for (int i = 0; i < form->slot_count; i++) {
        const dtf_keyed_slot *slot = &form->slots[i];
        if (!memchr(slot->name, 0, sizeof slot->name) || dtf_keyed_column(form, slot->name) != i + 1 ||
            !isfinite(slot->initial))
            return dtf_invalid("slot %d of a table needs a name of its own and a finite first value", i);
    }
    return DTF_OK;
}

bool dtf_keyed_forms_equal(const dtf_keyed_form *a, const dtf_keyed_form *b) {
    bool equal = a->dim == b->dim && a->ttl == b->ttl && a->part == b->part && a->parts == b->parts &&
                 a->slot_count == b->slot_count;
    for (int i = 0; equal && i < a->slot_count; i++)
        equal = strcmp(a->slots[i].name, b->slots[i].name) == 0;
    return equal;
}

int dtf_keyed_column(const dtf_keyed_form *form, const char *slot) {
    for (int i = 0; i < form->slot_count && *slot; i++)
        if (strcmp(form->slots[i].name, slot) == 0)
            return i + 1;
    return *slot ? -1 : 0;
}
