// Synchronous training with backup workers. Each replica has a lane, which asks the leader for a place in the update
// once all its results have arrived. Lane 0 is the update, over whatever was offered for its places.
#include "lower/writes.h"

// Something that each replica hands to the update, on one task.
typedef struct {
    const dtf_update *update; // NULL for a measure
    int task;
    int edge; // that of the first place
    dtf_spec spec;
} channel;

typedef DTF_VEC(channel) channel_list;

// Lists a slice's values, the measures first. The first lane also lists their channels.
static void list_values(dtf_emitter *emitter, const dtf_slice *slice, channel_list *channels, dtf_outputs *values) {
    int places = (int)emitter->compiler->quorum;
    for (int which = 0; which < dtf_measure_count(emitter); which++) {
        dtf_output value = slice->measures[which];
        // Lanes with and without towers must agree on a metric's dtype.
        if (dtf_spec_of(value).dtype != DTF_FLOAT32 && !dtf_spec_of(value).shape.rank)
            value = dtf_emit(emitter, dtf_device_of(value), "Cast", json_pack("{s:s}", "dtype", "float32"), value);
        DTF_PUSH(values, value);
        if (channels->count < values->count)
            DTF_PUSH(channels, (channel){.task = emitter->routine->leader});
    }
    DTF_EACH (update, &emitter->compiler->updates) {
        for (int part = 0; part < update->variable->part_count; part++) {
            int task = dtf_task_of(emitter->program, update->variable->parts[part].device);
            size_t next = values->count;
            dtf_slice_for_part(emitter, slice, update, part, values);
            for (; next < values->count; next++) {
                values->items[next] = dtf_value_over_wire(emitter, update, values->items[next], task);
                if (channels->count == next)
                    DTF_PUSH(channels, (channel){.update = update, .task = task});
            }
        }
    }
    for (size_t i = 0; i < values->count; i++) {
        dtf_spec spec = dtf_spec_of(values->items[i]), *largest = &channels->items[i].spec;
        spec.shape.dims[0] = DTF_MAX(spec.shape.dims[0], largest->shape.dims[0]);
        *largest = spec;
        channels->items[i].edge = (int)i * places;
    }
    emitter->edge_count = (int)values->count * places;
}

static void emit_replica(dtf_emitter *emitter, int64_t number, channel_list *channels) {
    const dtf_program *program = emitter->program;
    int64_t quorum = emitter->compiler->quorum, size = dtf_ceil_div(dtf_train_batch_size(program), quorum);
    dtf_emit_lane(emitter);
    dtf_slice slice = dtf_slice_build(emitter, number,
                                      (dtf_share){number * size, size, program->replicas * size, 1.0 / (double)quorum});
    DTF_AUTO_FREE dtf_outputs values = {0};
    list_values(emitter, &slice, channels, &values);

    DTF_AUTO_FREE dtf_nodes votes = {0};
    for (int task = 0; task < (int)program->topology->tasks.count; task++) {
        DTF_AUTO_FREE dtf_nodes arrived = {0};
        for (size_t i = 0; i < values.count; i++)
            if (channels->items[i].task == task)
                DTF_PUSH(&arrived, values.items[i].node);
        dtf_node *vote = arrived.count ? dtf_emit_after(emitter, task, "NoOp", &arrived) : NULL;
        dtf_emit_describe(emitter, (dtf_output){vote, 0}, "word that its gradients have arrived");
        DTF_PUSH(&votes, vote);
    }
    dtf_output place = dtf_emit_from(emitter, dtf_host_of(program, emitter->routine->leader), "Admit",
                                     json_pack("{s:I}", "quorum", (json_int_t)quorum), NULL, 0, &votes);
    dtf_emit_describe(emitter, place, "a place in the update");
    for (size_t i = 0; i < values.count; i++)
        dtf_emit(emitter, dtf_host_of(program, channels->items[i].task), "Offer",
                 json_pack("{s:i}", "edge", channels->items[i].edge), place, values.items[i]);
}

static dtf_output receive(dtf_emitter *emitter, const channel *from, int place) {
    dtf_emit_for(emitter, from->update ? from->update->variable->node : NULL);
    json_t *attrs = json_pack("{s:i, s:i, s:o, s:s}", "edge", from->edge + place, "task", from->task, "spec",
                              dtf_spec_to_json(&from->spec), "what", "the gradients of enough replicas");
    return dtf_emit_from(emitter, dtf_host_of(emitter->program, from->task), "Recv", attrs, NULL, 0, NULL);
}

static void emit_update(dtf_emitter *emitter, const channel_list *channels) {
    int places = (int)emitter->compiler->quorum, leader = emitter->routine->leader;
    dtf_slice *slices = DTF_ARENA_ARRAY(&emitter->arena, dtf_slice, places);
    for (int place = 0; place < places; place++) {
        slices[place] = dtf_slice_new(emitter, leader, 1.0 / places);
        for (int which = 0; which < dtf_measure_count(emitter); which++)
            slices[place].measures[which] = receive(emitter, &channels->items[which], place);
    }
    DTF_CLEANUP(dtf_writes_free) dtf_writes writes = {0};
    const channel *next = &channels->items[dtf_measure_count(emitter)];
    DTF_EACH (update, &emitter->compiler->updates) {
        int width = update->kind == DTF_UPDATE_SPARSE ? 2 : update->value_count;
        for (int part = 0; part < update->variable->part_count; part++, next += width) {
            dtf_outputs values = {0};
            for (int place = 0; place < places; place++)
                for (int i = 0; i < width; i++)
                    DTF_PUSH(&values, receive(emitter, &next[i], place));
            dtf_writes_add(emitter, &writes, update, part, 0, values);
        }
    }
    DTF_AUTO_FREE dtf_nodes advances = {0};
    dtf_writes_commit(emitter, &writes, dtf_report_slices(emitter, slices, places), &advances);
    // No replica may start the next step before every task has its new values.
    dtf_emit_after(emitter, leader, "NoOp", &advances);
}

void dtf_emit_quorum(dtf_emitter *emitter) {
    DTF_AUTO_FREE channel_list channels = {0};
    dtf_emit_lane(emitter);
    for (int64_t number = 0; number < emitter->program->replicas && !emitter->builder.status; number++)
        emit_replica(emitter, number, &channels);
    emitter->builder.lane = 0;
    if (channels.count && !emitter->builder.status)
        emit_update(emitter, &channels);
}
