#include "ops/fused.h"

#include <string.h>

#include "cpu/cpu.h"
#include "cpu/map.h"

extern const dtf_named_loop dtf_cpu_unary_loops[], dtf_cpu_binary_loops[];

_Static_assert((int)DTF_FUSED_INPUTS == DTF_MAP_INPUTS && (int)DTF_FUSED_STEPS == DTF_MAP_STEPS,
               "operands keep their numbers");

static const dtf_named_loop *find_loop(const char *op) {
    static const dtf_named_loop *const tables[] = {dtf_cpu_unary_loops, dtf_cpu_binary_loops};
    for (size_t i = 0; i < DTF_COUNT(tables); i++)
        for (const dtf_named_loop *each = tables[i]; each->op; each++)
            if (strcmp(each->op, op) == 0)
                return each;
    return NULL;
}

bool dtf_cpu_fuses(const char *op, int input_count) {
    return find_loop(op) && (input_count == 2 || strcmp(op, "AddN") != 0);
}

static dtf_status make_chain(const dtf_fused_params *params, void **state) {
    DTF_AUTO_FREE dtf_map_chain *chain = DTF_NEW(dtf_map_chain);
    for (; chain->count < params->step_count; chain->count++) {
        const dtf_fused_step *step = &params->parsed[chain->count];
        const dtf_named_loop *found = find_loop(step->op);
        if (!found)
            return dtf_fail(DTF_FAILED, "%s has no loop to fuse", step->op);
        chain->steps[chain->count] = (dtf_map_step){found->loop, {step->operands[0], step->operands[1]}};
        chain->cost += found->cost;
    }
    *state = chain;
    chain = NULL;
    return DTF_OK;
}

static dtf_status run_fused(dtf_call *call) {
    if (!call->state)
        DTF_TRY(make_chain(call->params, &call->state));
    dtf_cpu_map_chain(call->team, call->state, call->inputs, call->input_count, call->outputs);
    return DTF_OK;
}

const dtf_kernel dtf_cpu_fused_kernels[] = {
    {"Fused", .run = run_fused},
    {0},
};
