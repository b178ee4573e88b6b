#include "keyed/form.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/fields.h"
#include "base/text.h"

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

bool dtf_keyed_form_serves(const dtf_keyed_form *held, const dtf_keyed_form *wanted) {
    bool serves = held->dim == wanted->dim && held->ttl == wanted->ttl && held->part == wanted->part &&
                  held->parts == wanted->parts;
    for (int i = 0; serves && i < wanted->slot_count; i++)
        serves = dtf_keyed_column(held, wanted->slots[i].name) > 0;
    return serves;
}

bool dtf_keyed_forms_equal(const dtf_keyed_form *a, const dtf_keyed_form *b) {
    bool equal = a->slot_count == b->slot_count && dtf_keyed_form_serves(a, b);
    for (int i = 0; equal && i < a->slot_count; i++)
        equal = strcmp(a->slots[i].name, b->slots[i].name) == 0;
    return equal;
}

char *dtf_keyed_form_text(const dtf_keyed_form *form) {
    dtf_text text = {0};
    dtf_text_printf(&text, "a table (dim %" PRId64, form->dim);
    if (form->ttl)
        dtf_text_printf(&text, ", ttl %" PRId64, form->ttl);
    if (form->parts > 1)
        dtf_text_printf(&text, ", %d parts", form->parts);
    for (int i = 0; i < form->slot_count; i++)
        dtf_text_printf(&text, "%s %s", i ? "" : ", slots", form->slots[i].name);
    dtf_text_printf(&text, ")");
    return text.chars;
}

json_t *dtf_keyed_form_to_json(const dtf_keyed_form *form) {
    json_t *slots = json_array();
    for (const dtf_keyed_slot *slot = form->slots; slot < form->slots + form->slot_count; slot++)
        json_array_append_new(slots, json_pack("{s:s, s:f, s:b}", "name", slot->name, "initial", (double)slot->initial,
                                               "copies_row", slot->copies_row));
    return json_pack("{s:I, s:I, s:i, s:i, s:o}", "dim", (json_int_t)form->dim, "ttl", (json_int_t)form->ttl, "part",
                     form->part, "parts", form->parts, "slots", slots);
}

static dtf_status slot_from_json(json_t *json, dtf_keyed_slot *slot) {
    typedef struct {
        const char *name;
        double initial;
        bool copies_row;
    } slot_fields;
    static const dtf_field fields[] = {
        {DTF_FIELD(slot_fields, name, STRING), .required = true},
        {DTF_FIELD(slot_fields, initial, REAL), .required = true, .min = -FLT_MAX, .max = FLT_MAX},
        {DTF_FIELD(slot_fields, copies_row, BOOL), .required = true},
        {0},
    };
    slot_fields read;
    DTF_TRY(dtf_fields_parse(fields, json, &read));
    *slot = (dtf_keyed_slot){.initial = (float)read.initial, .copies_row = read.copies_row};
    if (snprintf(slot->name, sizeof slot->name, "%s", read.name) >= (int)sizeof slot->name)
        return dtf_invalid("a slot's name has at most %zu bytes", sizeof slot->name - 1);
    return DTF_OK;
}

dtf_status dtf_keyed_form_from_json(json_t *json, dtf_keyed_form *form) {
    typedef struct {
        int64_t dim, ttl, part, parts;
        json_t *slots;
    } form_fields;
    static const dtf_field fields[] = {
        {DTF_FIELD(form_fields, dim, INT), .required = true},
        {DTF_FIELD(form_fields, ttl, INT), .required = true},
        {DTF_FIELD(form_fields, part, INT), .required = true, .max = INT32_MAX},
        {DTF_FIELD(form_fields, parts, INT), .required = true, .max = INT32_MAX},
        {DTF_FIELD(form_fields, slots, JSON), .required = true},
        {0},
    };
    form_fields read;
    DTF_TRY(dtf_fields_parse(fields, json, &read));
    if (!json_is_array(read.slots) || json_array_size(read.slots) > DTF_KEYED_MOST_SLOTS)
        return dtf_invalid("expected a list of at most %d \"slots\"", DTF_KEYED_MOST_SLOTS);
    *form = (dtf_keyed_form){read.dim, read.ttl, (int)read.part, (int)read.parts,
                             .slot_count = (int)json_array_size(read.slots)};
    for (int i = 0; i < form->slot_count; i++)
        DTF_TRY(slot_from_json(json_array_get(read.slots, (size_t)i), &form->slots[i]));
    return dtf_keyed_form_check(form);
}

int dtf_keyed_column(const dtf_keyed_form *form, const char *slot) {
    for (int i = 0; i < form->slot_count && *slot; i++)
        if (strcmp(form->slots[i].name, slot) == 0)
            return i + 1;
    return *slot ? -1 : 0;
}
