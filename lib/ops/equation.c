#include "ops/equation.h"

#include <math.h>
#include <string.h>

#include "ops/infer.h"

enum { FIRST_LETTER = DTF_MAX_RANK };

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

static dtf_label_set only(int label) {
    return (dtf_label_set)1 << label;
}

dtf_label_set dtf_label_set_of(const dtf_labels *labels) {
    dtf_label_set set = 0;
    for (int axis = 0; axis < labels->rank; axis++)
        set |= only(labels->of[axis]);
    return set;
}

// --- The text

static dtf_status add_letter(dtf_subscripts *term, int label) {
    if (term->letters.rank == DTF_MAX_RANK)
        return dtf_invalid("an input or the result has at most %d letters", DTF_MAX_RANK);
    term->letters.of[term->letters.rank++] = label;
    return DTF_OK;
}

// It stops at the first character that cannot belong.
static dtf_status read_subscripts(const char **text, dtf_subscripts *term) {
    for (; **text; ++*text) {
        const char *letter = strchr(letters, **text);
        if (letter) {
            DTF_TRY(add_letter(term, FIRST_LETTER + (int)(letter - letters)));
        } else if (strncmp(*text, "...", 3) == 0 && !term->has_ellipsis) {
            term->has_ellipsis = true;
            term->ellipsis_at = term->letters.rank;
            *text += 2;
        } else if (**text != ' ') {
            break;
        }
    }
    return DTF_OK;
}

static dtf_status complete_result(dtf_equation *equation, bool is_written) {
    int uses[DTF_LABEL_COUNT] = {0};
    for (int i = 0; i < equation->operand_count; i++)
        for (int axis = 0; axis < equation->operands[i].letters.rank; axis++)
            uses[equation->operands[i].letters.of[axis]]++;
    dtf_subscripts *result = &equation->result;
    result->has_ellipsis |= !is_written;
    for (int label = FIRST_LETTER; !is_written && label < DTF_LABEL_COUNT; label++)
        if (uses[label] == 1)
            DTF_TRY(add_letter(result, label));
    dtf_label_set seen = 0;
    for (int axis = 0; axis < result->letters.rank; axis++) {
        int label = result->letters.of[axis];
        if (!uses[label] || dtf_has_label(seen, label))
            return dtf_invalid("the result has '%c'%s", letters[label - FIRST_LETTER],
                               uses[label] ? " twice" : ", which no input has");
        seen |= only(label);
    }
    return DTF_OK;
}

dtf_status dtf_equation_parse(const char *text, dtf_equation *equation) {
    const char *next = text;
    *equation = (dtf_equation){0};
    for (;; next++) {
        if (equation->operand_count == DTF_MOST_OPERANDS)
            return dtf_invalid("expected at most %d inputs", DTF_MOST_OPERANDS);
        DTF_TRY(read_subscripts(&next, &equation->operands[equation->operand_count++]));
        if (*next != ',')
            break;
    }
    bool has_result = strncmp(next, "->", 2) == 0;
    if (has_result) {
        next += 2;
        DTF_TRY(read_subscripts(&next, &equation->result));
    }
    if (*next)
        return dtf_invalid("at character %td: expected the form \"...ij,jk->...ik\", with at most one \"...\" a term",
                           next - text + 1);
    return complete_result(equation, has_result);
}

// --- The shapes

static dtf_labels written_out(const dtf_subscripts *term, int ellipsis_rank) {
    dtf_labels labels = {0};
    for (int at = 0; at <= term->letters.rank; at++) {
        for (int i = ellipsis_rank; term->has_ellipsis && at == term->ellipsis_at && i > 0; i--)
            labels.of[labels.rank++] = FIRST_LETTER - i;
        if (at < term->letters.rank)
            labels.of[labels.rank++] = term->letters.of[at];
    }
    return labels;
}

static dtf_status label_axes(const dtf_equation *equation, const dtf_inference *call, dtf_equation_plan *plan) {
    if (call->input_count != equation->operand_count)
        return dtf_invalid("the equation is for %d input%s, found %d", equation->operand_count,
                           equation->operand_count == 1 ? "" : "s", call->input_count);
    int longest = 0;
    for (int i = 0; i < call->input_count; i++) {
        const dtf_subscripts *term = &equation->operands[i];
        int spare = call->inputs[i].shape.rank - term->letters.rank;
        if (spare < 0 || (spare > 0 && !term->has_ellipsis))
            return dtf_invalid("the equation has %d letter%s for %s", term->letters.rank,
                               term->letters.rank == 1 ? "" : "s", dtf_infer_input_text(call, i).chars);
        plan->operands[i] = written_out(term, spare);
        longest = DTF_MAX(longest, spare);
    }
    if (equation->result.has_ellipsis && equation->result.letters.rank + longest > DTF_MAX_RANK)
        return dtf_invalid("the result would have over %d dimensions", DTF_MAX_RANK);
    plan->result = written_out(&equation->result, longest);
    return DTF_OK;
}

// The operands that are yet to be joined.
typedef struct {
    int count;
    bool joined[DTF_MOST_OPERANDS];
    dtf_label_set has[DTF_MOST_OPERANDS], result;
    struct {
        int64_t size; // 1 until an input has the label
        int input;
    } labels[DTF_LABEL_COUNT];
} operands;

static dtf_status wrong_sizes(const dtf_inference *call, int label, int first, int second) {
    char name[] = "\"...\"";
    if (label >= FIRST_LETTER)
        memcpy(name, (char[]){'\'', letters[label - FIRST_LETTER], '\'', '\0'}, 4);
    if (first == second)
        return dtf_invalid("%s has two sizes in %s", name, dtf_infer_input_text(call, first).chars);
    return dtf_invalid("%s has different sizes in %s and %s", name, dtf_infer_input_text(call, first).chars,
                       dtf_infer_input_text(call, second).chars);
}

static bool differ(int64_t a, int64_t b) {
    return a != b && a >= 0 && b >= 0;
}

static dtf_status measure(const dtf_inference *call, int input, const dtf_labels *labels, operands *all) {
    const int64_t *dims = call->inputs[input].shape.dims;
    for (int axis = 0; axis < labels->rank; axis++) {
        int label = labels->of[axis];
        for (int earlier = 0; earlier < axis; earlier++)
            if (labels->of[earlier] == label &&
                (differ(dims[earlier], dims[axis]) || (dims[earlier] == 1) != (dims[axis] == 1)))
                return wrong_sizes(call, label, input, input);
        if (dims[axis] == 1)
            continue;
        int64_t known = all->labels[label].size;
        if (known != 1 && differ(known, dims[axis]))
            return wrong_sizes(call, label, all->labels[label].input, input);
        if (known == 1 || known < 0) {
            all->labels[label].size = dims[axis];
            all->labels[label].input = input;
        }
        all->has[input] |= only(label);
    }
    return DTF_OK;
}

// --- The order

static dtf_label_set kept_of(const operands *all, int first, int second) {
    dtf_label_set wanted = all->result;
    for (int i = 0; i < all->count; i++)
        wanted |= i == first || i == second || all->joined[i] ? 0 : all->has[i];
    return (all->has[first] | all->has[second]) & wanted;
}

// The product's elements, by a guess for the sizes that the data decides. Infinite if it has too many axes.
static double cost_of(const operands *all, dtf_label_set kept) {
    enum { LIKELY_SIZE = 128 };
    double count = __builtin_popcountll(kept) > DTF_MAX_RANK ? INFINITY : 1;
    for (int label = 0; label < DTF_LABEL_COUNT; label++)
        if (dtf_has_label(kept, label))
            count *= all->labels[label].size < 0 ? LIKELY_SIZE : (double)DTF_MAX(all->labels[label].size, 1);
    return count;
}

// The pair with the smallest product. An outer product waits until no two operands share a label.
static dtf_status choose_step(const operands *all, dtf_contraction *best) {
    double least = INFINITY;
    bool best_shares = false;
    for (int first = 0; first < all->count; first++) {
        for (int second = first + 1; !all->joined[first] && second < all->count; second++) {
            dtf_contraction step = {first, second, kept_of(all, first, second)};
            double cost = all->joined[second] ? INFINITY : cost_of(all, step.kept);
            bool shares = (all->has[first] & all->has[second]) != 0;
            if (isfinite(cost) && (shares == best_shares ? cost < least : shares)) {
                *best = step;
                least = cost;
                best_shares = shares;
            }
        }
    }
    if (isinf(least))
        return dtf_invalid("a product on the way to the result would have over %d dimensions", DTF_MAX_RANK);
    return DTF_OK;
}

dtf_status dtf_equation_plan_for(const dtf_equation *equation, const dtf_inference *call, dtf_equation_plan *plan) {
    DTF_TRY(label_axes(equation, call, plan));
    operands all = {equation->operand_count, .result = dtf_label_set_of(&plan->result)};
    for (int label = 0; label < DTF_LABEL_COUNT; label++)
        all.labels[label].size = 1;
    for (int i = 0; i < all.count; i++)
        DTF_TRY(measure(call, i, &plan->operands[i], &all));
    for (int i = 0; i < all.count; i++)
        all.has[i] = plan->kept[i] = kept_of(&all, i, i);
    for (dtf_contraction *step = plan->steps; step < plan->steps + all.count - 1; step++) {
        DTF_TRY(choose_step(&all, step));
        all.has[step->first] = step->kept;
        all.joined[step->second] = true;
    }
    return DTF_OK;
}
