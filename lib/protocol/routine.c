#include "protocol/routine.h"

void dtf_routine_free(dtf_routine *routine) {
    DTF_EACH (lane, &routine->lanes)
        free(lane->followers.items);
    free(routine->lanes.items);
    free(routine->replicas.items);
    free(routine->notes.items);
    dtf_graph_free(routine->graph);
    *routine = (dtf_routine){0};
}

void dtf_routine_reorder(dtf_routine *routine, dtf_node *const *order, size_t count) {
    DTF_AUTO_FREE dtf_node_note *old = routine->notes.items;
    routine->notes.items = DTF_NEW_ARRAY(dtf_node_note, count);
    routine->notes.count = routine->notes.capacity = routine->graph->nodes.count = count;
    for (size_t id = 0; id < count; id++) {
        routine->notes.items[id] = old[order[id]->id];
        routine->graph->nodes.items[id] = order[id];
        order[id]->id = (int)id;
    }
}
