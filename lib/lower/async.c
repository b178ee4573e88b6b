// Asynchronous training: each worker has a lane of its own, whose gradients are applied as they arrive.
#include "lower/writes.h"

// A big gradient travels in windows, so that each is applied while it is still in the cache.
enum { WINDOW_ELEMENTS = 64 * 1024, MAX_WINDOWS = 512 };

static void add_part(dtf_emitter *emitter, dtf_writes *writes, const dtf_slice *slice, const dtf_update *update,
                     int part) {
    int task = dtf_task_of(emitter->program, update->variable->parts[part].device);
    dtf_outputs values = {0};
    dtf_slice_for_part(emitter, slice, update, part, &values);
    dtf_output whole = update->kind == DTF_UPDATE_DENSE && values.count ? values.items[0] : (dtf_output){0};
    dtf_spec spec = dtf_spec_of(whole);
    int64_t count = dtf_shape_count(&spec.shape);
    if (count <= 2 * (int64_t)WINDOW_ELEMENTS || emitter->program->job->train.clip_global_norm > 0 ||
        dtf_task_of(emitter->program, dtf_device_of(whole)) == task) {
        DTF_EACH (value, &values)
            *value = dtf_value_over_wire(emitter, update, *value, task);
        dtf_writes_add(emitter, writes, update, part, 0, values);
        return;
    }
    free(values.items);
    int64_t size = WINDOW_ELEMENTS * dtf_ceil_div(count, (int64_t)WINDOW_ELEMENTS * MAX_WINDOWS);
    for (int64_t first = 0; first < count; first += size) {
        dtf_outputs window = {0};
        dtf_output range = dtf_emit_range(emitter, whole, first, DTF_MIN(size, count - first));
        DTF_PUSH(&window, dtf_value_over_wire(emitter, update, range, task));
        dtf_writes_add(emitter, writes, update, part, first, window);
    }
}

// The lane's nodes that read a variable of this task in place. With them done, a lone worker's steps are sync's.
static void add_readers(const dtf_emitter *emitter, size_t first, size_t end, int task, dtf_nodes *after) {
    for (size_t id = first; id < end; id++) {
        dtf_node *node = emitter->builder.graph->nodes.items[id];
        for (int i = 0; i < node->input_count && dtf_task_of(emitter->program, node->device) == task; i++) {
            const dtf_node *input = node->inputs[i].node;
            if (dtf_task_of(emitter->program, input->device) == task && dtf_node_is(input, "ReadVariable"))
                DTF_PUSH(after, node);
        }
    }
}

static bool writes_on(const dtf_writes *writes, int task) {
    DTF_EACH (write, &writes->list)
        if (write->task == task)
            return true;
    return false;
}

static void emit_lane(dtf_emitter *emitter, int number) {
    const dtf_program *program = emitter->program;
    int leader = emitter->routine->leader;
    int64_t batch = dtf_train_batch_size(program);
    dtf_emit_lane(emitter);
    size_t first = emitter->notes.count;
    dtf_slice slice = dtf_slice_build(emitter, number, (dtf_share){0, batch, batch, 1});
    size_t end = emitter->notes.count;

    DTF_CLEANUP(dtf_writes_free) dtf_writes writes = {0};
    DTF_EACH (update, &emitter->compiler->updates)
        for (int part = 0; part < update->variable->part_count; part++)
            add_part(emitter, &writes, &slice, update, part);
    dtf_writes_clip(emitter, &writes, leader);
    dtf_report_slices(emitter, &slice, 1);

    DTF_AUTO_FREE dtf_nodes applied = {0};
    for (int task = 0; task < (int)program->topology->tasks.count; task++) {
        if (!writes_on(&writes, task))
            continue;
        DTF_AUTO_FREE dtf_nodes after = {0};
        DTF_AUTO_FREE dtf_nodes made = {0};
        DTF_PUSH(&after, dtf_check_loss(emitter, &slice, task));
        add_readers(emitter, first, end, task, &after);
        dtf_writes_emit(emitter, &writes, task, dtf_emit_after(emitter, task, "NoOp", &after), &made);
        if (task != leader && program->job->train.max_staleness != DTF_NOT_GIVEN) {
            dtf_node *done = dtf_emit_after(emitter, task, "NoOp", &made);
            dtf_emit_describe(emitter, (dtf_output){done, 0}, "the end of the update");
            DTF_PUSH(&applied, done);
        }
    }
    if (applied.count)
        dtf_emit_after(emitter, leader, "NoOp", &applied);
}

void dtf_emit_async(dtf_emitter *emitter) {
    for (size_t number = 0; number < emitter->compiler->workers.count; number++)
        emit_lane(emitter, (int)number);
}
