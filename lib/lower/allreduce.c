// Training with a mirror of each variable on each worker. Every mirror applies the same sum of the slices, added in
// their order, so mirrors never drift and the number of them changes no bit.
#include "lower/writes.h"

enum { SMALLEST_CHUNK_BYTES = 4096 };

typedef struct {
    dtf_emitter *emitter;
    const dtf_slice *slices;
    int slice_count, mirror_count;
    dtf_writes *writes;  // one a mirror
    int64_t *load;       // the elements that each mirror sums
    dtf_node **last_sum; // one a mirror, by MPI or NCCL
    dtf_nodes confirmations;
} reducer;

static int task_of_mirror(const reducer *self, int mirror) {
    return self->emitter->program->placement.workers[self->emitter->compiler->workers.items[mirror]].task;
}

static void add_write(reducer *self, const dtf_update *update, int mirror, dtf_outputs values) {
    dtf_writes_add(self->emitter, &self->writes[mirror], update, self->emitter->compiler->workers.items[mirror], 0,
                   values);
}

// A gradient is rounded even for the mirror that made it, since the others get it so.
static dtf_output as_all_see_it(const reducer *self, const dtf_update *update, dtf_output value, int mirror) {
    if (update->kind != DTF_UPDATE_DENSE || self->mirror_count == 1)
        return value;
    return dtf_emit_rounded(self->emitter, value, task_of_mirror(self, mirror));
}

static void exchange(reducer *self, const dtf_update *update) {
    for (int mirror = 0; mirror < self->mirror_count; mirror++) {
        dtf_outputs values = {0};
        for (int i = 0; i < self->slice_count; i++)
            dtf_slice_for_part(self->emitter, &self->slices[i], update, 0, &values);
        DTF_EACH (value, &values)
            *value = as_all_see_it(self, update, *value, mirror);
        add_write(self, update, mirror, values);
    }
}

static dtf_output reduce_on(reducer *self, const dtf_update *update, int owner, int64_t first, int64_t count) {
    dtf_emitter *emitter = self->emitter;
    int task = task_of_mirror(self, owner);
    DTF_AUTO_FREE dtf_outputs terms = {0};
    for (int i = 0; i < self->slice_count; i++) {
        dtf_output range = dtf_emit_range(emitter, self->slices[i].values[update->first_value], first, count);
        DTF_PUSH(&terms, dtf_value_over_wire(emitter, update, range, task));
    }
    self->load[owner] += count;
    dtf_output sum = dtf_emit_sum(emitter, dtf_host_of(emitter->program, task), &terms);
    dtf_emit_describe(emitter, sum, "the summed gradient of \"%s\"", update->variable->node->name);
    return sum;
}

// Each mirror sums one chunk and sends that to all. A small tensor is a single chunk.
static void scatter_and_gather(reducer *self, const dtf_update *update) {
    const dtf_spec *spec = update->variable->node->outputs;
    int64_t count = dtf_shape_count(&spec->shape), mirrors = self->mirror_count;
    dtf_emit_for(self->emitter, update->variable->node);
    DTF_AUTO_FREE dtf_outputs sums = {0};
    if (dtf_spec_bytes(spec) < SMALLEST_CHUNK_BYTES * mirrors) {
        int owner = 0;
        for (int mirror = 1; mirror < mirrors; mirror++)
            if (self->load[mirror] < self->load[owner])
                owner = mirror;
        DTF_PUSH(&sums, reduce_on(self, update, owner, 0, count));
    } else {
        for (int owner = 0; owner < mirrors; owner++)
            DTF_PUSH(&sums, reduce_on(self, update, owner, owner * (count / mirrors) + DTF_MIN(owner, count % mirrors),
                                      count / mirrors + (owner < count % mirrors)));
    }
    for (int mirror = 0; mirror < mirrors; mirror++) {
        dtf_outputs pieces = {0};
        DTF_EACH (sum, &sums)
            DTF_PUSH(&pieces, as_all_see_it(self, update, *sum, mirror));
        if (pieces.count > 1) {
            pieces.items[0] = dtf_emit_assemble(self->emitter, task_of_mirror(self, mirror), &pieces, spec);
            pieces.count = 1;
        }
        add_write(self, update, mirror, pieces);
    }
}

// A worker's rank is its index. Ranks must make their sums in one order, so each waits for the one before.
static void sum_by_mpi(reducer *self, const dtf_update *update) {
    dtf_emitter *emitter = self->emitter;
    json_auto_t *attrs = json_pack("{s:[]}", "ranks");
    for (int mirror = 0; mirror < self->mirror_count; mirror++)
        json_array_append_new(
            json_object_get(attrs, "ranks"),
            json_integer(emitter->program->topology->tasks.items[task_of_mirror(self, mirror)].index));
    dtf_emit_for(emitter, update->variable->node);
    for (int mirror = 0; mirror < self->mirror_count; mirror++) {
        int host = dtf_host_of(emitter->program, task_of_mirror(self, mirror));
        dtf_outputs terms = {0};
        for (int i = mirror; i < self->slice_count; i += self->mirror_count)
            DTF_PUSH(&terms, self->slices[i].values[update->first_value]);
        dtf_output own = dtf_emit_sum(emitter, host, &terms);
        dtf_output sum = dtf_emit_from(emitter, host, "MpiSum", json_incref(attrs), &own, 1,
                                       &(dtf_nodes){&self->last_sum[mirror], 1, 1});
        self->last_sum[mirror] = sum.node;
        terms.count = 0;
        DTF_PUSH(&terms, sum);
        add_write(self, update, mirror, terms);
    }
}

static int gpu_of_mirror(const reducer *self, int mirror) {
    return self->emitter->program->placement.workers[self->emitter->compiler->workers.items[mirror]].first_device;
}

static json_t *nccl_attrs(const reducer *self, int mirror) {
    int host = dtf_host_of(self->emitter->program, task_of_mirror(self, mirror));
    return json_pack("{s:i, s:i, s:i}", "device", gpu_of_mirror(self, mirror) - host, "rank", mirror, "ranks",
                     self->mirror_count);
}

static dtf_output emit_once(reducer *self, int mirror, const char *op, const dtf_output *input) {
    dtf_emitter *emitter = self->emitter;
    dtf_output made = dtf_emit_from(emitter, dtf_host_of(emitter->program, task_of_mirror(self, mirror)), op,
                                    nccl_attrs(self, mirror), input, input != NULL, NULL);
    if (made.node)
        emitter->notes.items[made.node->id].once = true;
    return made;
}

// A sum holds up its GPU's queue until every mirror has reached it. So none begins before the mirror's slices are done
// and known to be sound: then no other mirror waits for something behind it, or is given the results of a fault.
static void join_nccl_group(reducer *self) {
    dtf_emitter *emitter = self->emitter;
    dtf_emit_for(emitter, NULL);
    dtf_output id = emit_once(self, 0, "NcclId", NULL);
    dtf_emit_describe(emitter, id, "the id of the NCCL group");
    for (int mirror = 0; mirror < self->mirror_count; mirror++) {
        DTF_AUTO_FREE dtf_nodes after = {0};
        DTF_PUSH(&after, emit_once(self, mirror, "NcclJoin", &id).node);
        for (int i = mirror; i < self->slice_count; i += self->mirror_count) {
            for (int value = 0; value < emitter->compiler->value_count; value++)
                DTF_PUSH(&after, self->slices[i].values[value].node);
            for (int which = 0; which < dtf_measure_count(emitter); which++)
                DTF_PUSH(&after, self->slices[i].measures[which].node);
        }
        self->last_sum[mirror] = dtf_emit_after(emitter, task_of_mirror(self, mirror), "NoOp", &after);
    }
}

static void sum_by_nccl(reducer *self, const dtf_update *update) {
    dtf_emitter *emitter = self->emitter;
    if (!self->last_sum[0])
        join_nccl_group(self);
    dtf_emit_for(emitter, update->variable->node);
    for (int mirror = 0; mirror < self->mirror_count; mirror++) {
        dtf_outputs terms = {0};
        for (int i = mirror; i < self->slice_count; i += self->mirror_count)
            DTF_PUSH(&terms, self->slices[i].values[update->first_value]);
        dtf_output own = dtf_emit_sum(emitter, gpu_of_mirror(self, mirror), &terms);
        dtf_output sum = dtf_emit_from(emitter, gpu_of_mirror(self, mirror), "NcclSum", nccl_attrs(self, mirror), &own,
                                       1, &(dtf_nodes){&self->last_sum[mirror], 1, 1});
        self->last_sum[mirror] = sum.node;
        terms.count = 0;
        DTF_PUSH(&terms, sum);
        add_write(self, update, mirror, terms);
    }
}

// A member that aborts its sums may leave the others with wrong results and no error. It has halted by then, and so
// never gives the word that all wait for here.
static void confirm_nccl_sums(reducer *self) {
    for (int mirror = 0; mirror < self->mirror_count; mirror++) {
        dtf_node *done = dtf_emit_after(self->emitter, task_of_mirror(self, mirror), "NoOp",
                                        &(dtf_nodes){&self->last_sum[mirror], 1, 1});
        dtf_emit_describe(self->emitter, (dtf_output){done, 0}, "word that its sums have ended");
        DTF_PUSH(&self->confirmations, done);
    }
}

static void commit(reducer *self, int mirror) {
    dtf_emitter *emitter = self->emitter;
    int task = task_of_mirror(self, mirror);
    DTF_AUTO_FREE dtf_nodes after = {0};
    if (task == emitter->routine->leader)
        DTF_PUSH(&after, dtf_report_slices(emitter, self->slices, self->slice_count));
    DTF_EACH (done, &self->confirmations)
        DTF_PUSH(&after, *done);
    // The measures may still be reading variables.
    for (int i = mirror; i < self->slice_count; i += self->mirror_count)
        for (int which = 0; which < dtf_measure_count(emitter); which++)
            DTF_PUSH(&after, self->slices[i].measures[which].node);
    dtf_writes_clip(emitter, &self->writes[mirror], task);
    dtf_writes_commit_on(emitter, &self->writes[mirror], task, &after);
}

void dtf_emit_allreduce(dtf_emitter *emitter) {
    dtf_emit_lane(emitter);
    int mirrors = (int)emitter->compiler->workers.count;
    dtf_collective collective = emitter->program->job->train.collective;
    reducer self = {emitter,
                    dtf_slices_build(emitter),
                    (int)emitter->program->replicas,
                    mirrors,
                    DTF_ARENA_ARRAY(&emitter->arena, dtf_writes, mirrors),
                    DTF_ARENA_ARRAY(&emitter->arena, int64_t, mirrors),
                    .last_sum = DTF_ARENA_ARRAY(&emitter->arena, dtf_node *, mirrors)};
    DTF_EACH (update, &emitter->compiler->updates) {
        bool whole = update->kind == DTF_UPDATE_DENSE || update->kind == DTF_UPDATE_INCREMENT;
        if (whole && collective == DTF_COLLECTIVE_MPI)
            sum_by_mpi(&self, update);
        else if (whole && collective == DTF_COLLECTIVE_NCCL && mirrors > 1)
            sum_by_nccl(&self, update);
        else if (whole && mirrors > 2)
            scatter_and_gather(&self, update);
        else
            exchange(&self, update);
    }
    if (collective == DTF_COLLECTIVE_NCCL && self.last_sum[0])
        confirm_nccl_sums(&self);
    for (int mirror = 0; mirror < mirrors; mirror++) {
        commit(&self, mirror);
        dtf_writes_free(&self.writes[mirror]);
    }
    free(self.confirmations.items);
}
