#include "lower/frozen.h"

#include "ops/variable.h"

// Of all the tables that a worker has whole though it only looks rows up. With more, the start would take too long.
#define MOST_TABLE_BYTES ((int64_t)2 << 30)

// It needs room for a step too, and for the tables again while they arrive.
enum { MEMORY_PER_TABLE_BYTE = 4 };

static bool is_frozen(const dtf_compiler *compiler, const dtf_placed_variable *variable) {
    const dtf_variable_use *use = dtf_use_of(compiler, variable);
    const bool *assigned_in_eval = compiler->eval_selection.assigned;
    int id = variable->node->id;
    return !variable->container && !use->gradient && !use->increments.count && !use->count &&
           !compiler->selection.assigned[id] && !(assigned_in_eval && assigned_in_eval[id]);
}

static int64_t room_for_tables(const dtf_compiler *compiler) {
    int64_t memory = compiler->request.worker_memory;
    // With backup workers, each of a worker's replicas has its own.
    int64_t copies = compiler->quorum ? dtf_ceil_div(compiler->program->replicas, (int64_t)compiler->workers.count) : 1;
    return (memory ? DTF_MIN(memory / MEMORY_PER_TABLE_BYTE, MOST_TABLE_BYTES) : MOST_TABLE_BYTES) / copies;
}

void dtf_find_frozen(dtf_compiler *compiler) {
    const dtf_selection *selection = &compiler->selection;
    const dtf_placement *placement = &compiler->program->placement;
    DTF_AUTO_FREE bool *looked_up = DTF_NEW_ARRAY(bool, compiler->forward_count);
    for (int id = 0; id < compiler->forward_count; id++)
        if (selection->tables[id])
            looked_up[selection->tables[id]->id] = true;
    int64_t room = room_for_tables(compiler);
    for (int i = 0; i < placement->variable_count; i++) {
        const dtf_placed_variable *variable = &placement->variables[i];
        const dtf_variable_params *params = variable->node->params;
        dtf_variable_use *use = &compiler->uses[variable->node->id];
        int64_t bytes = dtf_spec_bytes(&params->spec);
        use->frozen = is_frozen(compiler, variable);
        // Whoever gives a table partitions means that no task should have all of it.
        use->copied_whole = use->frozen && looked_up[variable->node->id] && !variable->mirrored &&
                            params->partitions == 1 && !dtf_is_table(variable->node) && bytes <= room;
        room -= use->copied_whole ? bytes : 0;
    }
}
