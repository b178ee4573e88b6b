#include "ops/optimizer.h"

#include <fnmatch.h>
#include <math.h>

#include "base/fields.h"
#include "base/json.h"

const char *const dtf_optimizer_names[] = {"sgd", "momentum", "adagrad", "rmsprop", "adam", "ftrl", "adamw", NULL};
static const char *const schedule_names[] = {"constant", "exponential", "piecewise", "cosine", "linear", NULL};

// clang-format off
#define SCHEDULE(member, kind) DTF_FIELD(dtf_schedule, member, kind)
#define INITIAL {SCHEDULE(initial, REAL), .required = true, .max = INFINITY}
#define DECAY_STEPS {SCHEDULE(decay_steps, INT), .min = 1, .max = INFINITY}
#define SCHEDULE_FIELDS(...) (const dtf_field[]){ \
    {SCHEDULE(schedule, CHOICE), .choices = schedule_names}, \
    {SCHEDULE(warmup_steps, INT), .max = INFINITY}, \
    __VA_ARGS__, {0}}

static const dtf_field *const schedule_fields[] = {
    [DTF_CONSTANT_RATE] = SCHEDULE_FIELDS(INITIAL),
    [DTF_EXPONENTIAL_RATE] = SCHEDULE_FIELDS(INITIAL, DECAY_STEPS,
        {SCHEDULE(decay_rate, REAL), .required = true, .max = INFINITY},
        {SCHEDULE(staircase, BOOL)}),
    [DTF_PIECEWISE_RATE] = SCHEDULE_FIELDS(
        {SCHEDULE(boundaries, JSON), .required = true},
        {SCHEDULE(values, JSON), .required = true}),
    [DTF_COSINE_RATE] = SCHEDULE_FIELDS(INITIAL, DECAY_STEPS, {SCHEDULE(alpha, REAL), .max = 1}),
    [DTF_LINEAR_RATE] = SCHEDULE_FIELDS(INITIAL, DECAY_STEPS, {SCHEDULE(end, REAL), .max = INFINITY}),
};

#define RULE(member, kind) DTF_FIELD(dtf_optimizer, member, kind)
#define ACCUMULATOR {RULE(initial_accumulator_value, REAL), .fallback = 0.1, .max = INFINITY}
#define MOMENTS \
    {RULE(beta1, REAL), .fallback = 0.9, .max = 1}, \
    {RULE(beta2, REAL), .fallback = 0.999, .max = 1}, \
    {RULE(epsilon, REAL), .fallback = 1e-8, .max = INFINITY}
#define RULE_FIELDS(...) DECAYING_RULE_FIELDS(0, __VA_ARGS__)
#define DECAYING_RULE_FIELDS(default_decay, ...) (const dtf_field[]){ \
    {RULE(type, CHOICE), .choices = dtf_optimizer_names}, \
    {RULE(learning_rate, JSON), .required = true}, \
    {RULE(variables, JSON)}, \
    {RULE(l2, REAL), .max = INFINITY}, \
    {RULE(weight_decay, REAL), .fallback = (default_decay), .max = INFINITY}, \
    __VA_ARGS__}

static const dtf_field *const rule_fields[] = {
    [DTF_SGD] = RULE_FIELDS({0}),
    [DTF_MOMENTUM] = RULE_FIELDS(
        {RULE(momentum, REAL), .required = true, .max = 1},
        {RULE(use_nesterov, BOOL)}, {0}),
    [DTF_ADAGRAD] = RULE_FIELDS(ACCUMULATOR, {0}),
    [DTF_RMSPROP] = RULE_FIELDS(
        {RULE(decay, REAL), .fallback = 0.9, .max = 1},
        {RULE(momentum, REAL), .max = 1},
        {RULE(epsilon, REAL), .fallback = 1e-10, .max = INFINITY},
        {RULE(centered, BOOL)}, {0}),
    [DTF_ADAM] = RULE_FIELDS(MOMENTS, {RULE(lazy, BOOL)}, {0}),
    [DTF_ADAMW] = DECAYING_RULE_FIELDS(0.01, MOMENTS, {RULE(bias_correction, BOOL), .fallback = 1}, {0}),
    [DTF_FTRL] = RULE_FIELDS(ACCUMULATOR,
        {RULE(learning_rate_power, REAL), .fallback = -0.5, .min = -INFINITY, .max = 0},
        {RULE(l1_regularization_strength, REAL), .max = INFINITY},
        {RULE(l2_regularization_strength, REAL), .max = INFINITY}, {0}),
};
// clang-format on

// Reads the key that says which other keys an object may have.
static dtf_status parse_kind(json_t *object, const char *key, const char *const *names, int *kind) {
    if (!json_object_get(object, key))
        return dtf_invalid("\"%s\" is missing", key);
    return dtf_context(dtf_parse_choice(json_object_get(object, key), names, kind), "\"%s\"", key);
}

static bool is_rate(const json_t *value) {
    return json_is_number(value) && json_number_value(value) >= 0;
}

static dtf_status check_pieces(const dtf_schedule *schedule) {
    if (!json_is_array(schedule->boundaries))
        return dtf_invalid("\"boundaries\": expected a list of steps, found %s",
                           dtf_json_describe(schedule->boundaries).chars);
    size_t pieces = json_array_size(schedule->boundaries) + 1, i;
    if (json_array_size(schedule->values) != pieces)
        return dtf_invalid("\"values\": expected a list of %zu, one more than \"boundaries\", found %s", pieces,
                           dtf_json_describe(schedule->values).chars);
    json_t *item;
    int64_t previous = -1, step;
    json_array_foreach (schedule->boundaries, i, item) {
        if (!dtf_json_to_int(item, &step) || step <= previous)
            return dtf_invalid("\"boundaries\": expected rising steps from 0 up, found %s as item %zu",
                               dtf_json_describe(item).chars, i + 1);
        previous = step;
    }
    json_array_foreach (schedule->values, i, item)
        if (!is_rate(item))
            return dtf_invalid("\"values\": expected rates of 0 or more, found %s", dtf_json_describe(item).chars);
    return DTF_OK;
}

static dtf_status parse_schedule(json_t *rate, dtf_schedule *out) {
    if (is_rate(rate)) {
        out->initial = json_number_value(rate);
        return DTF_OK;
    }
    if (!json_is_object(rate))
        return dtf_invalid("expected a number of 0 or more, or an object with \"schedule\", found %s",
                           dtf_json_describe(rate).chars);
    int kind = 0;
    DTF_TRY(parse_kind(rate, "schedule", schedule_names, &kind));
    DTF_TRY(dtf_fields_parse(schedule_fields[kind], rate, out));
    return kind == DTF_PIECEWISE_RATE ? check_pieces(out) : DTF_OK;
}

// One glob stands for a list of one.
static size_t glob_count(const json_t *globs) {
    return json_is_array(globs) ? json_array_size(globs) : 1;
}

static const json_t *glob_at(const json_t *globs, size_t index) {
    return json_is_array(globs) ? json_array_get(globs, index) : globs;
}

static dtf_status check_rule(const dtf_optimizer *rule) {
    for (size_t i = 0; rule->variables && i < glob_count(rule->variables); i++)
        if (!json_is_string(glob_at(rule->variables, i)))
            return dtf_invalid("\"variables\": expected a glob or a list of globs, found %s",
                               dtf_json_describe(glob_at(rule->variables, i)).chars);
    // Each of these would divide 0 by 0.
    if (rule->beta1 == 1 || rule->beta2 == 1)
        return dtf_invalid("\"%s\": expected less than 1, found 1", rule->beta1 == 1 ? "beta1" : "beta2");
    if (rule->type == DTF_ADAGRAD && rule->initial_accumulator_value == 0)
        return dtf_invalid("\"initial_accumulator_value\": expected more than 0, found 0");
    return DTF_OK;
}

dtf_status dtf_optimizer_parse(json_t *rule, dtf_optimizer *out) {
    *out = (dtf_optimizer){0};
    if (!json_is_object(rule))
        return dtf_invalid("expected an object with \"type\" and \"learning_rate\", found %s",
                           dtf_json_describe(rule).chars);
    int type = 0;
    DTF_TRY(parse_kind(rule, "type", dtf_optimizer_names, &type));
    DTF_TRY_IN(dtf_fields_parse(rule_fields[type], rule, out), "%s", dtf_optimizer_names[type]);
    DTF_TRY_IN(parse_schedule(out->learning_rate, &out->schedule), "\"learning_rate\"");
    return check_rule(out);
}

bool dtf_optimizer_matches(const dtf_optimizer *optimizer, const char *variable) {
    for (size_t i = 0; optimizer->variables && i < glob_count(optimizer->variables); i++)
        if (fnmatch(json_string_value(glob_at(optimizer->variables, i)), variable, FNM_NOESCAPE) == 0)
            return true;
    return !optimizer->variables;
}

int dtf_optimizer_slots(const dtf_optimizer *optimizer, dtf_slot slots[DTF_MAX_SLOTS]) {
    int count = 0;
    switch (optimizer->type) {
    case DTF_SGD:
        break;
    case DTF_MOMENTUM:
        slots[count++] = (dtf_slot){"momentum", 0};
        break;
    case DTF_ADAGRAD:
        slots[count++] = (dtf_slot){"adagrad", optimizer->initial_accumulator_value};
        break;
    case DTF_RMSPROP:
        slots[count++] = (dtf_slot){"rmsprop_square", 1};
        slots[count++] = (dtf_slot){"rmsprop_momentum", 0};
        if (optimizer->centered)
            slots[count++] = (dtf_slot){"rmsprop_mean", 0};
        break;
    case DTF_ADAM:
    case DTF_ADAMW:
        slots[count++] = (dtf_slot){"adam_m", 0};
        slots[count++] = (dtf_slot){"adam_v", 0};
        break;
    case DTF_FTRL:
        slots[count++] = (dtf_slot){"ftrl_n", optimizer->initial_accumulator_value};
        slots[count++] = (dtf_slot){"ftrl_z", 0};
        break;
    }
    return count;
}

static double scheduled_rate(const dtf_schedule *s, int64_t k, int64_t decay_steps) {
    switch (s->schedule) {
    case DTF_EXPONENTIAL_RATE: {
        double periods = (double)k / (double)decay_steps;
        return s->initial * pow(s->decay_rate, s->staircase ? floor(periods) : periods);
    }
    case DTF_PIECEWISE_RATE: {
        size_t piece = 0;
        while (piece < json_array_size(s->boundaries) &&
               (double)k > json_number_value(json_array_get(s->boundaries, piece)))
            piece++;
        return json_number_value(json_array_get(s->values, piece));
    }
    case DTF_COSINE_RATE: {
        double wave = 0.5 * (1 + cos(M_PI * fmin((double)k / (double)decay_steps, 1)));
        return s->initial * (s->alpha + (1 - s->alpha) * wave);
    }
    case DTF_LINEAR_RATE: { // it begins to fall where the warm-up ends
        double left = (double)(decay_steps - k) / fmax((double)(decay_steps - s->warmup_steps), 1);
        return k < s->warmup_steps ? s->initial : s->end + (s->initial - s->end) * fmax(left, 0);
    }
    case DTF_CONSTANT_RATE:
        break;
    }
    return s->initial;
}

double dtf_learning_rate(const dtf_optimizer *optimizer, int64_t updates_done, int64_t earlier_updates,
                         int64_t run_updates) {
    const dtf_schedule *schedule = &optimizer->schedule;
    int64_t in_run = updates_done > earlier_updates ? updates_done - earlier_updates : 0;
    double rate = dtf_schedule_spans_the_run(schedule)
                      ? scheduled_rate(schedule, in_run, run_updates > 0 ? run_updates : 1)
                      : scheduled_rate(schedule, updates_done, schedule->decay_steps);
    // The linear one rises from 0, and so has the very rates of its namesake in the library transformers.
    int64_t warmed = schedule->schedule == DTF_LINEAR_RATE ? in_run : in_run + 1;
    if (in_run < schedule->warmup_steps)
        rate *= (double)warmed / (double)schedule->warmup_steps;
    return rate;
}

double dtf_learning_rate_after(const dtf_head_start *head_start, const dtf_optimizer *optimizer, int64_t updates_done,
                               int64_t earlier_updates, int64_t run_updates) {
    int64_t before = dtf_schedule_spans_the_run(&optimizer->schedule) ? 0 : head_start->global_step;
    return dtf_learning_rate(optimizer, before + updates_done, earlier_updates ? before + earlier_updates : 0,
                             run_updates);
}
