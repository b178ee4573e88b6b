#include "import/model.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "data/source.h"

// Each glob is tried on each weight.
#define MAX_TRIES 1e8

enum { MOST_GAPS = 200, EXACT = 1 << 30 };

const char *dtf_weight_reason(const dtf_weight *weight) {
    static const char *const reasons[] = {
        [DTF_WEIGHT_PARAMETER] = "marked as a parameter",
        [DTF_WEIGHT_OF_LAYER] = "a layer's weight",
        [DTF_WEIGHT_SO_NAMED] = "named as a weight or bias",
        [DTF_WEIGHT_UNCLEAR] = "a parameter or a buffer: name it in \"frozen\" or \"trained\"",
        [DTF_WEIGHT_PASSED_OVER] = "left out by the script's optimizers",
        [DTF_WEIGHT_BUFFER] = "marked as a buffer, or as not trained",
        [DTF_WEIGHT_OF_POSITIVES] = "named as a loss's class weights",
        [DTF_WEIGHT_OF_CLASSES] = "a loss's class weights",
        [DTF_WEIGHT_STATISTIC] = "a BatchNorm's moving statistic",
        [DTF_WEIGHT_ASSIGNED] = "not trainable, and assigned to by the graph",
        [DTF_WEIGHT_NOT_FINITE] = "not finite, as a mask is",
        [DTF_WEIGHT_SETTING] = "an op's setting",
        [DTF_WEIGHT_CONSTANT] = "a constant",
    };
    if (weight->listing == DTF_LISTED_NOWHERE)
        return reasons[weight->kind];
    return weight->listing == DTF_LISTED_FROZEN ? "in \"frozen\"" : "in \"trained\"";
}

// How closely it names the weight, by its characters that are no wildcards; 0 if not at all.
static int closeness(const char *glob, const dtf_weight *weight) {
    if (strcmp(glob, weight->name) == 0 || strcmp(glob, weight->own_name) == 0)
        return EXACT;
    if (fnmatch(glob, weight->name, FNM_NOESCAPE) != 0 && fnmatch(glob, weight->own_name, FNM_NOESCAPE) != 0)
        return 0;
    int literal = 1;
    for (; *glob; glob++)
        literal += *glob != '*';
    return literal;
}

static int closest(json_t *globs, const dtf_weight *weight) {
    int best = 0;
    for (size_t i = 0; i < dtf_item_count(globs); i++)
        best = DTF_MAX(best, closeness(json_string_value(dtf_item_at(globs, i)), weight));
    return best;
}

static bool can_be_trained(const dtf_weight *weight, int how_closely) {
    return weight->kind <= DTF_WEIGHT_PASSED_OVER || (weight->kind <= DTF_WEIGHT_OF_POSITIVES && how_closely == EXACT);
}

static dtf_status check_glob(const dtf_model *model, const json_t *json, bool trains) {
    const char *glob = json_string_value(json);
    if (!glob)
        return dtf_invalid("expected a glob or a list of globs, found %s", dtf_json_describe(json).chars);
    const dtf_weight *matched = NULL;
    dtf_speller speller = {.wrong = glob};
    DTF_EACH (weight, &model->weights) {
        int how_closely = closeness(glob, weight);
        if (how_closely && (!trains || can_be_trained(weight, how_closely)))
            return DTF_OK;
        matched = how_closely ? weight : matched;
    }
    if (matched)
        return dtf_invalid("\"%s\" matches only what is not trained, such as \"%s\", which is %s%s", glob,
                           matched->name, dtf_weight_reason(matched),
                           can_be_trained(matched, EXACT) ? "; its whole name would train it" : "");
    DTF_EACH (weight, &model->weights)
        dtf_speller_offer(&speller, weight->name);
    return dtf_invalid("\"%s\" matches no variable%s", glob,
                       speller.best ? dtf_speller_hint(&speller).chars : "; `dtf-inspect model` lists them");
}

dtf_status dtf_model_choose_trained(dtf_model *model) {
    size_t globs = dtf_item_count(model->frozen) + dtf_item_count(model->trained);
    if ((double)globs * (double)model->weights.count > MAX_TRIES)
        return dtf_invalid("%zu globs times %zu variables is over the limit of %.0f", globs, model->weights.count,
                           MAX_TRIES);
    for (size_t i = 0; i < dtf_item_count(model->frozen); i++)
        DTF_TRY_IN(check_glob(model, dtf_item_at(model->frozen, i), false), "\"frozen\"");
    for (size_t i = 0; i < dtf_item_count(model->trained); i++)
        DTF_TRY_IN(check_glob(model, dtf_item_at(model->trained, i), true), "\"trained\"");
    DTF_EACH (weight, &model->weights) {
        int frozen = closest(model->frozen, weight), trained = closest(model->trained, weight);
        if (frozen && frozen == trained && can_be_trained(weight, trained))
            return dtf_invalid("\"frozen\" and \"trained\" name \"%s\" equally closely; give its whole name in one",
                               weight->name);
        if (frozen > trained)
            weight->listing = DTF_LISTED_FROZEN;
        else if (trained && can_be_trained(weight, trained))
            weight->listing = DTF_LISTED_TRAINED;
        weight->trained = weight->listing ? weight->listing == DTF_LISTED_TRAINED : weight->kind < DTF_WEIGHT_UNCLEAR;
    }
    return DTF_OK;
}

char *dtf_model_signs_of_inference(const dtf_model *model) {
    dtf_text text = {0};
    if (model->folded_weights)
        dtf_text_printf(&text, "BatchNorm is folded into its convolutions, ");
    if (model->inference_norms && !model->marked_for_dtf)
        dtf_text_printf(&text, "its BatchNorm keeps to the moving statistics, ");
    if (model->lost_parameters)
        dtf_text_printf(&text, "the exporter has renamed or folded away %" PRId64 " of its parameters (\"%.100s\"%s), ",
                        model->lost_parameters, model->first_lost, model->lost_parameters > 1 ? " and others" : "");
    else if (model->renamed_weights)
        dtf_text_printf(&text, "the exporter has renamed %" PRId64 " of its weights, ", model->renamed_weights);
    if (model->merged_parameter)
        dtf_text_printf(&text, "\"%.100s\" may have been merged with an equal constant, ", model->merged_parameter);
    if ((text.chars || model->had_dropout) && dtf_model_lacks_dropout(model))
        dtf_text_printf(&text, "it has no dropout, ");
    if (text.chars)
        text.chars[text.length - strlen(", ")] = '\0';
    return text.chars;
}

void dtf_model_add_gap(dtf_model *model, const char *op, const char *reason, const char *node) {
    DTF_EACH (gap, &model->gaps) {
        if (strcmp((*gap)->op, op) == 0 && strcmp((*gap)->reason, reason) == 0) {
            (*gap)->count++;
            return;
        }
    }
    if (model->gaps.count == MOST_GAPS)
        return;
    dtf_arena *arena = &model->arena;
    dtf_gap *gap = DTF_ARENA_ARRAY(arena, dtf_gap, 1);
    *gap = (dtf_gap){dtf_arena_strdup(arena, op), dtf_arena_strdup(arena, reason), dtf_arena_strdup(arena, node), 1};
    DTF_PUSH(&model->gaps, gap);
}

char *dtf_gap_text(const dtf_gap *gap) {
    dtf_text text = {0};
    dtf_text_printf(&text, "%.200s%s%s (at \"%.200s\"", gap->op, *gap->reason ? ": " : "", gap->reason,
                    gap->first_node);
    dtf_text_printf(&text, gap->count > 1 ? " and %" PRId64 " more)" : ")", gap->count - 1);
    return text.chars;
}

void dtf_model_close(dtf_model *model) {
    free(model->notes.items);
    free(model->weights.items);
    free(model->inputs.items);
    free(model->outputs.items);
    free(model->gaps.items);
    dtf_arena_free(&model->arena);
}
