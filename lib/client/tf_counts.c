#include "client/tf_counts.h"

#include <float.h>
#include <math.h>

static const double most_steps = 1e15;

static dtf_status read_counter(const dtf_tf_bundle *bundle, const dtf_tf_entry *entry, dtf_tf_counter *counter) {
    union {
        float real;
        int32_t narrow;
        int64_t wide;
    } value;
    dtf_dtype dtype = entry->spec.dtype;
    DTF_TRY(dtf_tf_bundle_read(bundle, entry, 0, dtf_spec_bytes(&entry->spec), &value));
    double number = dtype == DTF_FLOAT32 ? (double)value.real : dtype == DTF_INT32 ? value.narrow : (double)value.wide;
    if (!(number >= 0 && number <= most_steps))
        return dtf_invalid("%s: \"%s\": expected a number from 0 to %g, found %g", bundle->prefix, entry->key,
                           most_steps, number);
    *counter = (dtf_tf_counter){entry->key, dtype, number};
    return DTF_OK;
}

// `*most` gets the greatest, and stays as it is if there is none.
static dtf_status read_steps(const dtf_tf_bundle *bundle, const dtf_tf_entry_role *roles, dtf_tf_entry_kind kind,
                             dtf_tf_counts *counts, double *most) {
    for (size_t i = 0; i < bundle->count; i++) {
        if (roles[i].kind != kind)
            continue;
        dtf_tf_counter step;
        DTF_TRY(read_counter(bundle, &bundle->entries[i], &step));
        DTF_PUSH(&counts->steps, step);
        *most = fmax(*most, step.value);
    }
    return DTF_OK;
}

// A power starts at beta, in float32, and each update multiplies it by that. NaN once it has underflowed.
static double count_in(double power, double beta) {
    double count = log(power) / log((double)(float)beta) - 1;
    return power >= FLT_MIN && count > -0.5 && count < most_steps ? count : NAN;
}

static bool agree(double a, double b) {
    return fabs(a - b) <= 0.5 + 1e-4 * a;
}

// What TensorFlow's next update would go by. `step` may be NaN.
static double count_in_powers(const dtf_tf_counter *pair, const dtf_optimizer *adam, double step) {
    double by_first = count_in(pair[0].value, adam->beta1), by_second = count_in(pair[1].value, adam->beta2);
    if (pair[1].value < FLT_MIN) // any count from there on gives the same update
        return fmax(step, count_in(FLT_MIN, adam->beta2));
    bool has_other_betas = !isnan(by_first) && !agree(by_first, by_second);
    if (!isnan(step) && (has_other_betas || agree(step, by_second)))
        return step;
    return has_other_betas || isnan(by_first) ? by_second : by_first;
}

// The rule by whose betas both powers tell one count, or else the first.
static const dtf_optimizer *rule_for(const dtf_tf_counter *pair, const dtf_adam_rules *rules) {
    DTF_EACH (rule, rules)
        if (agree(count_in(pair[0].value, rule->beta1), count_in(pair[1].value, rule->beta2)))
            return rule;
    return rules->items;
}

// Of several optimizers, `*count` gets that of one that made all the steps, or else the greatest.
static dtf_status read_powers(const dtf_tf_bundle *bundle, const dtf_tf_entry_role *roles, const dtf_adam_rules *rules,
                              double step, dtf_tf_counts *counts, double *count) {
    for (size_t i = 0; rules->count && i < bundle->count; i++) {
        if (roles[i].kind != DTF_TF_IS_BETA1_POWER || !roles[i].of)
            continue;
        dtf_tf_counter pair[2];
        DTF_TRY(read_counter(bundle, &bundle->entries[i], &pair[0]));
        DTF_TRY(read_counter(bundle, roles[i].of, &pair[1]));
        const dtf_optimizer *rule = rule_for(pair, rules);
        DTF_PUSH(&counts->powers, (dtf_tf_powers){{pair[0].key, pair[1].key}, {rule->beta1, rule->beta2}});
        double own = count_in_powers(pair, rule, step);
        *count = *count == step || own == step ? step : fmax(*count, own);
    }
    return DTF_OK;
}

dtf_status dtf_tf_counts_read(const dtf_tf_bundle *bundle, const dtf_tf_entry_role *roles, const dtf_adam_rules *rules,
                              dtf_tf_counts *counts) {
    double global = NAN, iterations = NAN, loop = NAN;
    DTF_TRY(read_steps(bundle, roles, DTF_TF_IS_GLOBAL_STEP, counts, &global));
    DTF_TRY(read_steps(bundle, roles, DTF_TF_IS_ITERATIONS, counts, &iterations));
    DTF_TRY(read_steps(bundle, roles, DTF_TF_IS_LOOP_STEP, counts, &loop));
    double step = !isnan(global) ? global : !isnan(iterations) ? iterations : loop, count = NAN;
    DTF_TRY(read_powers(bundle, roles, rules, step, counts, &count));
    count = !isnan(count) ? count : !isnan(iterations) ? iterations : step;
    counts->is_known = !isnan(count);
    if (counts->is_known)
        counts->start = (dtf_head_start){llround(isnan(step) ? count : step), llround(count)};
    return DTF_OK;
}

void dtf_tf_counts_free(dtf_tf_counts *counts) {
    free(counts->steps.items);
    free(counts->powers.items);
}

void dtf_tf_counts_advance(const dtf_tf_counts *counts, const dtf_head_start *now, bool with_powers,
                           dtf_tf_counters *counters) {
    double made = (double)(now->global_step - counts->start.global_step);
    DTF_EACH (step, &counts->steps)
        DTF_PUSH(counters, (dtf_tf_counter){step->key, step->dtype, fmax(step->value + made, 0)});
    DTF_EACH (pair, &counts->powers)
        for (int i = 0; with_powers && i < 2; i++)
            DTF_PUSH(counters, (dtf_tf_counter){pair->keys[i], DTF_FLOAT32,
                                                pow((double)(float)pair->betas[i], (double)now->adam_count + 1)});
}
