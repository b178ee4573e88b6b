#include "checkpoint/best.h"

#include <math.h>
#include <string.h>

#include "base/fields.h"

void dtf_best_reset(dtf_best *best) {
    *best = (dtf_best){best->metric, best->maximizes, best->data, .step = -1, .value = NAN, .judged_step = -1};
}

bool dtf_best_is_beaten_by(const dtf_best *best, double value) {
    return isfinite(value) && (best->step < 0 || (best->maximizes ? value > best->value : value < best->value));
}

void dtf_best_judge(dtf_best *best, int64_t step, double value) {
    best->judged_step = step;
    if (!dtf_best_is_beaten_by(best, value)) {
        best->misses++;
        return;
    }
    best->step = step;
    best->value = value;
    best->misses = 0;
}

bool dtf_best_has_same_aim(const dtf_best *best, const dtf_best *other) {
    return other->metric && strcmp(best->metric, other->metric) == 0 && best->maximizes == other->maximizes;
}

json_t *dtf_best_to_json(const dtf_best *best) {
    if (!best->metric)
        return NULL;
    return json_pack("{s:s, s:b, s:s, s:I, s:o*, s:I, s:I}", "metric", best->metric, "maximizes", best->maximizes,
                     "data", best->data, "step", (json_int_t)best->step, "value", json_real(best->value), "judged_step",
                     (json_int_t)best->judged_step, "misses", (json_int_t)best->misses);
}

dtf_status dtf_best_from_json(json_t *json, dtf_best *best) {
    static const dtf_field fields[] = {
        {DTF_FIELD(dtf_best, metric, STRING), .required = true},
        {DTF_FIELD(dtf_best, maximizes, BOOL), .required = true},
        {DTF_FIELD(dtf_best, data, STRING), .required = true},
        {DTF_FIELD(dtf_best, step, INT), .required = true, .min = -1, .max = 0x1p62},
        {DTF_FIELD(dtf_best, value, REAL), .fallback = NAN},
        {DTF_FIELD(dtf_best, judged_step, INT), .required = true, .min = -1, .max = 0x1p62},
        {DTF_FIELD(dtf_best, misses, INT), .required = true, .max = 0x1p62},
        {0},
    };
    DTF_TRY(dtf_fields_parse(fields, json, best));
    if (best->step >= 0 && (isnan(best->value) || best->step > best->judged_step))
        return dtf_invalid("its best step has no value, or was never evaluated");
    return DTF_OK;
}
