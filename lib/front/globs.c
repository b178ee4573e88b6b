// Which optimizer takes which variable.
#include "base/json.h"
#include "data/source.h"
#include "front/sections.h"
#include "ops/optimizer.h"

// Each glob is tried on each variable.
#define MAX_TRIES 1e8

static json_t *globs_of(json_t *rule) {
    return json_object_get(rule, "variables");
}

static bool matches(json_t *globs, const dtf_node *variable) {
    return dtf_optimizer_matches(&(dtf_optimizer){.variables = globs}, variable->name);
}

json_t *dtf_job_optimizer_for(const dtf_job *job, const dtf_node *variable) {
    DTF_EACH (rule, &job->train.optimizers)
        if (matches(globs_of(*rule), variable))
            return *rule;
    return NULL;
}

static dtf_status matches_nothing(const dtf_job *job, const char *glob) {
    enum { SHOWN = 8 };
    dtf_speller speller = {.wrong = glob};
    DTF_AUTO_FREE dtf_text known = {0};
    DTF_EACH (variable, &job->variables) {
        dtf_speller_offer(&speller, (*variable)->name);
        if (variable < job->variables.items + SHOWN)
            dtf_text_printf(&known, "%s\"%s\"", known.length ? ", " : "; the variables are ", (*variable)->name);
    }
    if (job->variables.count > SHOWN)
        dtf_text_printf(&known, " and %zu more", job->variables.count - SHOWN);
    return dtf_invalid("\"variables\": \"%s\" matches no variable%s", glob,
                       speller.best ? dtf_speller_hint(&speller).chars : dtf_text_get(&known));
}

// `owners` has each variable's rule.
static dtf_status check_glob(const dtf_job *job, json_t *const *owners, const json_t *rule, json_t *glob) {
    const dtf_node *taken = NULL;
    for (size_t i = 0; i < job->variables.count; i++) {
        if (!matches(glob, job->variables.items[i]))
            continue;
        if (owners[i] == rule)
            return DTF_OK;
        taken = taken ? taken : job->variables.items[i];
    }
    if (!taken)
        return matches_nothing(job, json_string_value(glob));
    return dtf_invalid("\"variables\": an earlier optimizer takes all that \"%s\" matches, such as \"%s\"; a variable "
                       "takes the first that matches, so put this one before it",
                       json_string_value(glob), taken->name);
}

static dtf_status check_rule(const dtf_job *job, json_t *const *owners, size_t index) {
    json_t *const *rules = job->train.optimizers.items;
    json_t *globs = globs_of(rules[index]);
    if (globs && !dtf_item_count(globs))
        return dtf_invalid("\"variables\": an empty list matches no variable");
    for (size_t i = 0; i < dtf_item_count(globs); i++)
        DTF_TRY(check_glob(job, owners, rules[index], dtf_item_at(globs, i)));
    // A last one without globs is for the rest, of which there may be none.
    if (!globs && index > 0 && !globs_of(rules[index - 1]))
        return dtf_invalid("the optimizer before it has no \"variables\", and so takes them all");
    return DTF_OK;
}

dtf_status dtf_job_check_globs(const dtf_job *job) {
    size_t globs = 0;
    DTF_EACH (rule, &job->train.optimizers)
        globs += DTF_MAX(dtf_item_count(globs_of(*rule)), 1);
    if ((double)globs * (double)job->variables.count > MAX_TRIES)
        return dtf_invalid("optimizer: %zu globs times %zu variables is over the limit of %.0f", globs,
                           job->variables.count, MAX_TRIES);
    DTF_AUTO_FREE json_t **owners = DTF_NEW_ARRAY(json_t *, job->variables.count);
    for (size_t i = 0; i < job->variables.count; i++)
        owners[i] = dtf_job_optimizer_for(job, job->variables.items[i]);
    for (size_t i = 0; i < job->train.optimizers.count; i++) {
        dtf_status status = check_rule(job, owners, i);
        if (status)
            return job->train.optimizers.count > 1 ? dtf_context(status, "optimizer[%zu]", i)
                                                   : dtf_context(status, "optimizer");
    }
    return DTF_OK;
}
