// Cases of the ops that change variables, and of those that prepare or carry their gradients.
#include <math.h>
#include <string.h>

#include "ops/apply.h"
#include "support/op_case.h"

static void assign(const op_reference_call *call) {
    const op_array *variable = &call->inputs[0], *value = &call->inputs[1];
    for (int64_t i = 0; i < variable->count; i++) {
        double kept = strcmp(call->op, "AssignAdd") == 0 ? variable->values[i] : 0;
        call->outputs[0].values[i] = variable->values[i] = kept + value->values[i % value->count];
    }
}

// The manual's table, for element `i`.
static void update(const op_reference_call *call, int64_t i, double g) {
    const dtf_apply_params *params = call->params;
    const dtf_optimizer *o = &params->rule;
    double r = dtf_learning_rate(o, OP_CASE_STEP - 1, 0, 0), *w = &call->inputs[0].values[i], s[DTF_MAX_SLOTS] = {0};
    for (int slot = 0; slot < params->slot_count; slot++)
        s[slot] = call->inputs[1 + slot].values[i];
    switch (o->type) {
    case DTF_SGD:
        *w -= r * g;
        break;
    case DTF_MOMENTUM:
        s[0] = o->momentum * s[0] + g;
        *w -= r * (o->use_nesterov ? g + o->momentum * s[0] : s[0]);
        break;
    case DTF_ADAGRAD:
        s[0] += g * g;
        *w -= r * g / sqrt(s[0]);
        break;
    case DTF_RMSPROP:
        s[0] += (1 - o->decay) * (g * g - s[0]);
        s[2] += o->centered ? (1 - o->decay) * (g - s[2]) : 0;
        s[1] = o->momentum * s[1] + r * g / sqrt(s[0] - s[2] * s[2] + o->epsilon);
        *w -= s[1];
        break;
    case DTF_ADAM:
        s[0] += (1 - o->beta1) * (g - s[0]);
        s[1] += (1 - o->beta2) * (g * g - s[1]);
        *w -= r * sqrt(1 - pow(o->beta2, OP_CASE_STEP)) / (1 - pow(o->beta1, OP_CASE_STEP)) * s[0] /
              (sqrt(s[1]) + o->epsilon);
        break;
    case DTF_ADAMW:
        s[0] = o->beta1 * s[0] + (1 - o->beta1) * g;
        s[1] = o->beta2 * s[1] + (1 - o->beta2) * g * g;
        *w -= r * s[0] / (1 - pow(o->beta1, OP_CASE_STEP)) /
              (sqrt(s[1] / (1 - pow(o->beta2, OP_CASE_STEP))) + o->epsilon);
        break;
    case DTF_FTRL: {
        double p = -o->learning_rate_power, n = s[0] + g * g, l1 = o->l1_regularization_strength;
        s[1] += g - (pow(n, p) - pow(s[0], p)) * *w / r;
        *w = fabs(s[1]) > l1 ? (copysign(l1, s[1]) - s[1]) / (pow(n, p) / r + 2 * o->l2_regularization_strength) : 0;
        s[0] = n;
    }
    }
    for (int slot = 0; slot < params->slot_count; slot++)
        call->inputs[1 + slot].values[i] = s[slot];
}

// Which element of the gradient belongs to element `i` of the variable, or -1.
static int64_t gradient_index(const op_reference_call *call, bool sparse, int64_t i) {
    const dtf_apply_params *params = call->params;
    const op_array *first = &call->inputs[params->gradient_input];
    if (!sparse)
        return i >= params->offset && i < params->offset + first->count ? i - params->offset : -1;
    int64_t width = call->inputs[0].count / call->inputs[0].spec.shape.dims[0];
    for (int64_t row = 0; row < first->count; row++)
        if ((int64_t)first->values[row] == i / width)
            return row * width + i % width;
    return -1;
}

static void apply(const op_reference_call *call) {
    const dtf_apply_params *params = call->params;
    bool sparse = strstr(call->op, "Rows");
    for (int64_t i = 0; i < call->inputs[0].count; i++) {
        int64_t at = gradient_index(call, sparse, i);
        double g = 0, *w = &call->inputs[0].values[i];
        for (int term = params->gradient_input + sparse; at >= 0 && term < call->input_count; term++)
            g += call->inputs[term].values[at];
        if (at >= 0 && !params->prepared)
            g = fmin(fmax(g + params->l2 * *w, -params->clip_value), params->clip_value);
        if (at >= 0 && call->output_count) {
            call->outputs[0].values[at] = g;
            call->outputs[1].values[0] += g * g;
        } else if (at >= 0 && strcmp(call->op, "ApplyIncrement") == 0) {
            *w += g;
        } else if (at >= 0 || params->every_row) {
            *w -= dtf_learning_rate(&params->rule, OP_CASE_STEP - 1, 0, 0) * params->rule.weight_decay * *w;
            const double *scale = call->inputs[params->scale_input].values;
            update(call, i, params->scaled ? g * scale[0] * exp2(scale[1]) : g);
        } else if (sparse && params->rule.type == DTF_ADAM && !params->rule.lazy) {
            update(call, i, 0);
        }
        if (params->ema_input && (sparse || at >= 0)) {
            double *average = &call->inputs[params->ema_input].values[i];
            *average += (1 - params->ema_decay) * (*w - *average);
        }
    }
}

static void changes_nothing(const op_reference_call *call) {
    (void)call;
}

#define RULE(keys) "'optimizer': {'learning_rate': 0.3, 'type': " keys "}"
#define DECAYING(keys) "'optimizer': {'l2': 0.2, 'weight_decay': 0.1, 'learning_rate': " SCHEDULE ", 'type': " keys "}"
#define SCHEDULE "{'schedule': 'exponential', 'initial': 0.5, 'decay_rate': 0.5, 'decay_steps': 4}"
#define EXTRAS ", 'ema_decay': 0.9, 'scaled': true, 'clip_value': 1.5"
#define W "[70, 19]"
#define POSITIVE "[70, 19] 5 to 9"
#define IDS "int64 [?4] = 69, 0, 64, 5", "[?4, 19]"

// clang-format off
// The variable and its slots come last.
#define OPTIMIZER_CASES(keys, ...) \
    {"Apply", "{" RULE(keys) "}", {__VA_ARGS__, W}, .reference = apply}, \
    {"Apply", "{" DECAYING(keys) EXTRAS ", 'offset': 77}", {__VA_ARGS__, W, "[2] = 0.7, 0", "[601]", "[601]"}, .reference = apply}, \
    {"ApplyRows", "{" RULE(keys) "}", {__VA_ARGS__, IDS}, .reference = apply}, \
    {"ApplyRows", "{" DECAYING(keys) EXTRAS "}", {__VA_ARGS__, W, "[2] = 0.7, 0", IDS}, .reference = apply}, \
    {"ApplyRows", "{" DECAYING(keys) EXTRAS ", 'every_row': true}", {__VA_ARGS__, W, "[2] = 0.7, 0", IDS}, .reference = apply}, \
    {"ApplyRows", "{" RULE(keys) "}", {__VA_ARGS__, "int64 [?0]", "[?0, 19]"}, .reference = apply}

const op_case op_update_cases[] = {
    {"Assign", NULL, {"[3, 37]", "[?3, 37]"}, .reference = assign},
    {"Assign", NULL, {"int64 [5]", "int64 []"}, .reference = assign},
    {"Assign", NULL, {"bool [5]", "bool [5]"}, .reference = assign},
    {"Assign", NULL, {"[0]", "[]"}, .reference = assign},
    {"Assign", NULL, {"[2] = nan", "[2] = 1"}, .outputs = {"[2] = 1"}},
    {"Assign", NULL, {"[2, 3]", "[3]"}, .error = "expected float32 [2, 3], as \"x0\" is, or a scalar"},
    {"AssignAdd", NULL, {"[150001]", "[150001]"}, .reference = assign},
    {"AssignAdd", NULL, {"int32 []", "int32 []"}, .reference = assign},
    {"AssignAdd", NULL, {"uint8 [70]", "uint8 [70]"}, .reference = assign},
    {"AssignAdd", NULL, {"int32 [1] = 2147483647", "int32 [] = 1"}, .outputs = {"int32 [1] = -2147483648"}},
    {"AssignAdd", NULL, {"int64 []", "int32 []"}, .error = "found int32 [] from \"x1\""},
    {"AssignAdd", NULL, {"bool []", "bool []"}, .error = "found bool"},

    OPTIMIZER_CASES("'sgd'", W),
    OPTIMIZER_CASES("'momentum', 'momentum': 0.8", W, W),
    OPTIMIZER_CASES("'momentum', 'momentum': 0.8, 'use_nesterov': true", W, W),
    OPTIMIZER_CASES("'adagrad'", W, POSITIVE),
    OPTIMIZER_CASES("'rmsprop', 'momentum': 0.5, 'epsilon': 0.1", W, POSITIVE, W),
    OPTIMIZER_CASES("'rmsprop', 'centered': true, 'momentum': 0.3", W, POSITIVE, W, W),
    OPTIMIZER_CASES("'adam', 'beta2': 0.8, 'epsilon': 0.1", W, W, POSITIVE),
    OPTIMIZER_CASES("'adamw', 'beta2': 0.8, 'epsilon': 0.5", W, W, POSITIVE),
    OPTIMIZER_CASES("'adam', 'lazy': true", W, W, POSITIVE),
    OPTIMIZER_CASES("'ftrl', 'l1_regularization_strength': 1, 'l2_regularization_strength': 0.3", W, POSITIVE, W),
    OPTIMIZER_CASES("'ftrl', 'learning_rate_power': -0.3", W, POSITIVE, W),
    {"Apply", "{" DECAYING("'sgd'") ", 'prepared': true, 'clip_value': 0.1}", {"[]", "[]"}, .reference = apply},
    {"ApplyRows", "{" RULE("'sgd'") ", 'every_row': true}", {W, IDS}, .reference = apply},
    {"ApplyRows", "{" RULE("'adagrad'") ", 'every_row': true}", {W, POSITIVE, IDS}, .reference = apply},
    {"Apply", "{" RULE("'sgd'") "}", {"[100001]", "[100001]", "[100001]", "[100001]"}, .reference = apply},
    // The scale is below the least float32, and the rate makes up for that.
    {"Apply", "{'scaled': true, 'optimizer': {'type': 'sgd', 'learning_rate': 1e10}}",
     {W, "[2] = 0.7, -160", W " -3e38 to 3e38"}, .reference = apply},
    {"ApplyRows", "{'scaled': true, 'optimizer': {'type': 'sgd', 'learning_rate': 1e10}}",
     {W, "[2] = 0.7, -160", IDS " -3e38 to 3e38"}, .reference = apply},
    {"Apply", "{'optimizer': {'type': 'ftrl', 'learning_rate': 0}}", {W, POSITIVE, W, W}, .reference = changes_nothing},
    {"ApplyRows", "{" RULE("'adam'") "}", {"[150000]", "[150000]", "[150000] 1 to 2", "int64 [?3] = 149999, 75000, 63", "[?3]"},
     .reference = apply},
    {"Apply", "{" RULE("'sgd'") ", 'offset': 3}", {"[5]", "[3]"}, .error = "a gradient that fits in [5] from element 3"},
    {"Apply", "{" RULE("'sgd'") "}", {"[5]", "[5]", "[4]"}, .error = "5 elements, as the other gradients have"},
    {"Apply", "{" RULE("'adam'") "}", {"[5]", "[5]", "[5]"}, .error = "expected 3 inputs before the gradient"},
    {"ApplyRows", "{" RULE("'sgd'") "}", {"[5]", "int64 [2] = 0, 5", "[2]"}, .error = "id 5 is out of range"},
    {"ApplyRows", "{" RULE("'sgd'") "}", {"[5, 2]", "int64 [?2] = 0, 1", "[?1, 2]"}, .error = "expected float32 [2, 2]"},
    {"ApplyIncrement", NULL, {"[37]", "[37]", "[37]"}, .reference = apply},

    {"PrepareGradient", "{'l2': 0.2, 'clip_value': 1.5}", {W, W, W}, .reference = apply},
    {"PrepareGradient", NULL, {"[200001]", "[200001]"}, .reference = apply},
    {"PrepareGradient", NULL, {"[0]", "[0]"}, .reference = apply},
    {"PrepareGradient", "{'clip_value': 1}", {"[2]", "[2] = nan, -inf"}, .outputs = {"[2] = nan, -1", "[2] = nan, 0"}},
    {"PrepareGradient", NULL, {"[4]", "[4] = 0x1p66"}, .outputs = {"[4] = 0x1p66", "[2] = 0.5, 135"}},
    {"PrepareGradient", NULL, {"[3072]", "[3072] = 0x1p127"}, .outputs = {"[3072] = 0x1p127", "[2] = 0.75, 266"}},
    {"PrepareGradient", NULL, {"[6]", "[6] = 0x1p-100, 0"}, .outputs = {"[6] = 0x1p-100, 0", "[2] = 0.75, -198"}},
    {"PrepareGradient", NULL, {"[2]", "[2] = inf, 1"}, .outputs = {"[2] = inf, 1", "[2] = inf, 0"}},
    {"PrepareRows", NULL, {"[5, 3]", "int64 [1] = 2", "[1, 3] = -0x1p66"}, .outputs = {"[1, 3] = -0x1p66", "[2] = 0.75, 134"}},
    {"PrepareRows", "{'l2': 0.2, 'clip_value': 1.5}", {W, IDS}, .reference = apply},
    {"PrepareRows", NULL, {W, "int64 [?0]", "[?0, 19]"}, .reference = apply},
    {"PrepareRows", "{'l2': 0.2}", {"[5]", "int64 [1] = -1", "[1]"}, .error = "id -1 is out of range"},
    {"ClipScale", "{'clip_norm': 2}", {"[2] = 9, 0", "[2] = 16, 0"}, .outputs = {"[2] = 0.4, 0"}},
    {"ClipScale", "{'clip_norm': 3}", {"[2] = 0.5, 280", "[2] = 0.5, 280", "[2] = 1, 0"}, .outputs = {"[2] = 0.75, -138"}},
    {"ClipScale", "{'clip_norm': 1e-31}", {"[2] = 0.5, -199"}, .outputs = {"[2] = 0.12676506, 0"}},
    {"ClipScale", "{'clip_norm': 2}", {"[2] = 0"}, .outputs = {"[2] = 1, 0"}},
    {"ClipScale", "{'clip_norm': 2}", {"[2] = nan, 0"}, .outputs = {"[2] = nan, 0"}},

    // 1 + 2^-8 and 1 + 3 × 2^-8 are ties, and the largest float32 rounds to infinity.
    {"ToBfloat16", NULL, {"[?25, 4] = 1.00390625, 1.01171875, -1.004, 3.4028234e38"},
     .outputs = {"uint8 [25, 4, 2] = 128, 63, 130, 63, 129, 191, 128, 127"}},
    {"ToBfloat16", NULL, {"[] = nan"}, .outputs = {"uint8 [2] = 192, 127"}},
    {"FromBfloat16", NULL, {"uint8 [?25, 3, 2] = 130, 63, 128, 255, 192, 127"}, .outputs = {"[25, 3] = 1.015625, -inf, nan"}},
    {"FromBfloat16", NULL, {"uint8 [?0, 2]"}, .outputs = {"[0]"}},
    {"FromBfloat16", NULL, {"uint8 [3]"}, .error = "expected uint8 [..., 2]"},
    {0},
};
// clang-format on
