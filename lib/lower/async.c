// Asynchronous training: each worker has a lane of its own, whose gradients are applied as they arrive.
#include "lower/schemes.h"
#include "lower/variables.h"
#include "lower/writes.h"

// A big gradient travels in windows, so that each is applied while it is still in the cache.
enum { WINDOW_ELEMENTS = 64 * 1024, MAX_WINDOWS = 512 };

static void add_part(dtf_emitter *emitter, dtf_writes *writes, dtf_delivery *delivery) {
    int role = emitter->home_role;
    dtf_site site = dtf_part_site(emitter, delivery->change->variable, delivery->part, role);
    dtf_output whole = delivery->change->kind == DTF_CHANGE_DENSE ? delivery->values[0] : (dtf_output){0};
    dtf_emit_for(emitter, delivery->change->variable->node);
    dtf_spec spec = dtf_spec_of(whole);
    int64_t count = dtf_shape_count(&spec.shape);
    if (count <= 2 * (int64_t)WINDOW_ELEMENTS || emitter->program->job->train.clip_global_norm > 0 ||
        dtf_site_of(emitter, whole).task == site.task) {
        if (whole.node)
            delivery->values[0] = dtf_emit_wired(emitter, whole, site);
        dtf_writes_add_delivered(emitter, writes, delivery, role);
        return;
    }
    int64_t size = WINDOW_ELEMENTS * dtf_ceil_div(count, (int64_t)WINDOW_ELEMENTS * MAX_WINDOWS);
    for (int64_t first = 0; first < count; first += size) {
        dtf_spec flat = {.shape = {1, {DTF_MIN(size, count - first)}}};
        dtf_output window =
            dtf_emit_wired(emitter, dtf_emit_window(emitter, whole, first * (int64_t)sizeof(float), &flat), site);
        dtf_writes_add(emitter, writes, delivery, role, first, &window, 1);
    }
}

// The lane's nodes that read a variable of this task in place. With them done, a lone worker's steps are sync's.
static void add_readers(const dtf_emitter *emitter, size_t first, size_t end, dtf_site site, dtf_nodes *after) {
    for (size_t id = first; id < end; id++) {
        dtf_node *node = emitter->builder.graph->nodes.items[id];
        for (int i = 0; i < node->input_count && dtf_sites_may_meet(emitter, dtf_note_of(emitter, node)->site, site);
             i++)
            if (dtf_node_is(node->inputs[i].node, "ReadVariable") &&
                dtf_site_of(emitter, node->inputs[i]).task == site.task)
                DTF_PUSH(after, node);
    }
}

static bool writes_on(const dtf_writes *writes, int task) {
    DTF_EACH (write, &writes->list)
        if (write->site.task == task)
            return true;
    return false;
}

static void emit_lanes(dtf_emitter *emitter, const dtf_work *work) {
    const dtf_program *program = emitter->program;
    dtf_site leader = dtf_task_site(emitter, emitter->routine->leader);
    size_t first = emitter->routine->notes.count;
    dtf_step step = dtf_emit_step(emitter, &work->sliced, &work->timetable, &work->roots);
    size_t end = emitter->routine->notes.count;

    DTF_AUTO_FREE dtf_deliveries deliveries = dtf_deliver(emitter, &step, emitter->home_role, DTF_TO_VARIABLES);
    DTF_CLEANUP(dtf_writes_free) dtf_writes writes = {0};
    DTF_EACH (delivery, &deliveries)
        add_part(emitter, &writes, delivery);
    dtf_writes_clip(emitter, &writes, leader);
    dtf_report_step(emitter, &step.measures, NULL);

    DTF_AUTO_FREE dtf_nodes applied = {0};
    for (int task = 0; task < program->task_count; task++) {
        if (!emitter->compiler->holds[task])
            continue;
        dtf_site site = dtf_task_site(emitter, task);
        if (!writes_on(&writes, task)) {
            // It may have nothing to send after the first step, and its tickets must not pile up.
            if (task != leader.task)
                DTF_PUSH(&applied, dtf_emit_after(emitter, site, "NoOp", NULL, "word that it has begun the step"));
            continue;
        }
        DTF_AUTO_FREE dtf_nodes after = {0};
        DTF_AUTO_FREE dtf_nodes made = {0};
        DTF_PUSH(&after, dtf_check_loss(emitter, step.measures.items[0], task));
        add_readers(emitter, first, end, site, &after);
        dtf_writes_emit(emitter, &writes, task, dtf_emit_after(emitter, site, "NoOp", &after, NULL), &made);
        if (task != leader.task && program->job->train.max_staleness != DTF_NOT_GIVEN)
            DTF_PUSH(&applied, dtf_emit_after(emitter, site, "NoOp", &made, "the end of the update"));
    }
    if (applied.count)
        dtf_emit_after(emitter, leader, "NoOp", &applied, NULL);
}

void dtf_emit_async(dtf_emitter *emitter, const dtf_work *work) {
    for (size_t role = 0; role < emitter->roles.count; role++) {
        dtf_emit_role_alone(emitter, (int)role);
        emit_lanes(emitter, work);
    }
}
