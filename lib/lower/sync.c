// Synchronous training with one copy of each variable: each part gets every slice's gradient, and all change together.
#include "lower/schemes.h"
#include "lower/writes.h"

void dtf_emit_sync(dtf_emitter *emitter, const dtf_work *work) {
    dtf_step step = dtf_emit_step(emitter, &work->sliced, &work->timetable, &work->roots);
    DTF_AUTO_FREE dtf_deliveries deliveries = dtf_deliver(emitter, &step, DTF_NO_ROLE, DTF_TO_VARIABLES);
    DTF_CLEANUP(dtf_writes_free) dtf_writes writes = {0};
    DTF_EACH (delivery, &deliveries)
        dtf_writes_add_delivered(emitter, &writes, delivery, DTF_NO_ROLE);
    DTF_AUTO_FREE dtf_nodes advances = {0};
    dtf_writes_commit(emitter, &writes, dtf_report_step(emitter, &step.measures, NULL), &advances);
}
