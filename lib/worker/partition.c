#include "worker/partition.h"

#include <string.h>

#include "lower/expand.h"
#include "ops/random.h"
#include "protocol/registration.h"
#include "transform/fuse.h"
#include "transform/fuse_pools.h"
#include "transform/simplify.h"

static int count_cpus(const dtf_register_request *request) {
    size_t count = 0;
    while (count < request->devices.count && request->devices.items[count].type == DTF_CPU)
        count++;
    return (int)count;
}

// The plan has the attributes of a random op once for each slice.
static dtf_status check_draws(const dtf_routine *own) {
    double draws = 0;
    DTF_EACH (node, &own->graph->nodes) {
        const dtf_node_note *note = &own->notes.items[(*node)->id];
        if ((*node)->op->flags & DTF_OP_RANDOM && ((const dtf_random_params *)(*node)->params)->_training &&
            note->site.loop && note->replica != DTF_NO_REPLICA)
            draws += (double)own->replicas.items[note->replica].slices.count;
    }
    double bytes = draws * sizeof(dtf_random_params);
    return draws ? dtf_check_headroom(bytes + own->graph->growth.bytes,
                                      "the graph is too big: its random ops, for each slice,")
                 : DTF_OK;
}

static dtf_status read_routine(json_t *json, dtf_expansion_place place, dtf_partition *partition, dtf_routine *own) {
    DTF_CLEANUP(dtf_routine_free) dtf_routine shared = {0};
    DTF_TRY(dtf_routine_from_json(json, place.task_count, &partition->arena, &shared));
    DTF_TRY(dtf_expand(&shared, place, own));
    return check_draws(own);
}

dtf_status dtf_partition_read(const dtf_register_request *request, const char *task_name, dtf_partition *partition) {
    enum { MOST_TASKS = 1 << 20 };
    const json_t *routines = request->routines;
    size_t task_count = request->tasks.count, self = 0;
    while (self < task_count && strcmp(request->tasks.items[self].name, task_name) != 0)
        self++;
    *partition = (dtf_partition){(int)self, .generation = request->generation};
    if (self == task_count || task_count > MOST_TASKS || json_array_size(routines) > DTF_ACTION_COUNT)
        return dtf_invalid("expected %s among at most %d \"tasks\", and at most %d \"routines\"", task_name, MOST_TASKS,
                           DTF_ACTION_COUNT);
    DTF_EACH (task, &request->tasks)
        DTF_PUSH(&partition->task_names, dtf_arena_strdup(&partition->arena, task->name));
    dtf_expansion_place place = {(int)self, (int)task_count, count_cpus(request)};
    for (size_t i = 0; i < json_array_size(routines); i++) {
        DTF_PUSH(&partition->routines, (dtf_routine){0});
        dtf_routine *own = &partition->routines.items[i];
        DTF_TRY_IN(read_routine(json_array_get(routines, i), place, partition, own), "routine %zu", i);
        if (request->optimize) {
            dtf_merge_repeats(own);
            DTF_TRY(dtf_fuse_pools(own, place.cpu_count));
            DTF_TRY(dtf_fuse_chains(own, place.cpu_count));
        }
    }
    return DTF_OK;
}
