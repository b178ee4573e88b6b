// Synchronous training with one copy of each variable: each part gets every slice's gradient, and all change together.
#include "lower/writes.h"

void dtf_emit_sync(dtf_emitter *emitter) {
    dtf_emit_lane(emitter);
    int count = (int)emitter->program->replicas;
    const dtf_slice *slices = dtf_slices_build(emitter);
    DTF_CLEANUP(dtf_writes_free) dtf_writes writes = {0};
    DTF_EACH (update, &emitter->compiler->updates) {
        for (int part = 0; part < update->variable->part_count && !emitter->builder.status; part++) {
            int task = dtf_task_of(emitter->program, update->variable->parts[part].device);
            dtf_outputs values = {0};
            for (int i = 0; i < count; i++)
                dtf_slice_for_part(emitter, &slices[i], update, part, &values);
            DTF_EACH (value, &values)
                *value = dtf_value_over_wire(emitter, update, *value, task);
            dtf_writes_add(emitter, &writes, update, part, 0, values);
        }
    }
    DTF_AUTO_FREE dtf_nodes advances = {0};
    dtf_writes_commit(emitter, &writes, dtf_report_slices(emitter, slices, count), &advances);
}
