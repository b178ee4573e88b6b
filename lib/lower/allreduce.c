// Training with a mirror of each variable on each worker. Every mirror applies the same sum of the slices, added over
// the same tree, so mirrors never drift and the number of them changes no bit.
#include "lower/schemes.h"
#include "lower/writes.h"

static dtf_site host_site(const dtf_emitter *emitter, int role) {
    return dtf_on_host(dtf_role_site(emitter, role, emitter->roles.items[role].worker.first_device));
}

// A worker's rank is its index.
static json_t *mpi_attrs(const dtf_emitter *emitter) {
    json_t *ranks = json_array();
    DTF_EACH (replica, &emitter->routine->replicas)
        json_array_append_new(ranks, json_integer(emitter->program->topology->tasks.items[replica->task].index));
    return json_pack("{s:o}", "ranks", ranks);
}

// Each task adds its own rank.
static json_t *nccl_attrs(const dtf_emitter *emitter, int role) {
    return json_pack("{s:i, s:I}", "device",
                     dtf_role_site(emitter, role, emitter->roles.items[role].worker.first_device).device, "ranks",
                     (json_int_t)emitter->routine->replicas.count);
}

static dtf_output emit_once(dtf_emitter *emitter, dtf_site site, const char *op, int role, const dtf_output *input) {
    dtf_emit_for(emitter, NULL);
    dtf_output made = dtf_emit_from(emitter, site, op, nccl_attrs(emitter, role), input, input != NULL, NULL);
    if (made.node)
        dtf_note_of(emitter, made.node)->once = true;
    return made;
}

// A sum holds up its GPU's queue until every mirror has reached it. So none begins before the mirror's slices are done
// and known to be sound: then no other mirror waits for something behind it, or is given the results of a fault.
static dtf_node *join_nccl_group(dtf_emitter *emitter, int role) {
    DTF_AUTO_FREE dtf_nodes after = {0};
    dtf_output *id = dtf_emit_memo(emitter, "nccl id", 0);
    if (!id->node)
        *id = emit_once(emitter, dtf_task_site(emitter, emitter->routine->leader), "NcclId", 0, NULL);
    dtf_emit_describe(emitter, *id, "the id of the NCCL group");
    emit_once(emitter, host_site(emitter, role), "NcclJoin", role, id);
    dtf_list_sinks(emitter, 0, &after);
    return dtf_emit_after(emitter, host_site(emitter, role), "Barrier", &after, NULL);
}

// Ranks must make their sums in one order, so each waits for the one before. Returns the last.
static dtf_node *sum_by_library(dtf_emitter *emitter, int role, dtf_deliveries *deliveries, bool nccl) {
    dtf_site site =
        nccl ? dtf_role_site(emitter, role, emitter->roles.items[role].worker.first_device) : host_site(emitter, role);
    json_auto_t *attrs = nccl ? nccl_attrs(emitter, role) : mpi_attrs(emitter);
    dtf_node *last = NULL;
    DTF_EACH (delivery, deliveries) {
        if (delivery->change->kind != DTF_CHANGE_DENSE && delivery->change->kind != DTF_CHANGE_INCREMENT)
            continue;
        if (nccl && !last)
            last = join_nccl_group(emitter, role);
        dtf_emit_for(emitter, delivery->change->variable->node);
        delivery->values[0] = dtf_emit_from(emitter, site, nccl ? "NcclSum" : "MpiSum", json_incref(attrs),
                                            delivery->values, 1, &(dtf_nodes){&last, 1, 1});
        last = delivery->values[0].node;
    }
    return last;
}

// Word on the leader that every mirror has come this far.
static dtf_node *hear_from_all(dtf_emitter *emitter, dtf_node **last, const char *what) {
    DTF_AUTO_FREE dtf_nodes words = {0};
    for (int role = 0; role < emitter->role_count; role++)
        DTF_PUSH(&words,
                 dtf_emit_after(emitter, host_site(emitter, role), "NoOp", &(dtf_nodes){&last[role], 1, 1}, what));
    return dtf_emit_after(emitter, dtf_task_site(emitter, emitter->routine->leader), "NoOp", &words, what);
}

void dtf_emit_allreduce(dtf_emitter *emitter, const dtf_work *work) {
    dtf_collective collective = emitter->program->job->train.collective;
    bool nccl = collective == DTF_COLLECTIVE_NCCL && emitter->routine->replicas.count > 1;
    bool by_library = nccl || collective == DTF_COLLECTIVE_MPI;
    dtf_step step = dtf_emit_step(emitter, &work->sliced, &work->timetable, &work->roots);
    dtf_writes *writes = DTF_ARENA_ARRAY(&emitter->arena, dtf_writes, emitter->role_count);
    dtf_node **last_sums = DTF_ARENA_ARRAY(&emitter->arena, dtf_node *, emitter->role_count);
    for (int role = 0; role < emitter->role_count; role++) {
        DTF_AUTO_FREE dtf_deliveries deliveries =
            dtf_deliver(emitter, &step, role, by_library ? DTF_TO_WORKERS : DTF_TO_VARIABLES);
        if (by_library)
            last_sums[role] = sum_by_library(emitter, role, &deliveries, nccl);
        DTF_EACH (delivery, &deliveries)
            dtf_writes_add_delivered(emitter, &writes[role], delivery, role);
        dtf_writes_clip(emitter, &writes[role], host_site(emitter, role));
    }
    // A member that aborts its NCCL sums may leave the others with wrong results and no error. It has halted by then,
    // and so never gives the word that all wait for.
    dtf_node *confirmed =
        nccl && last_sums[0] ? hear_from_all(emitter, last_sums, "word that its sums have ended") : NULL;
    // Without a sum, nothing else would keep the leader from running far ahead of the others.
    dtf_node *begun =
        emitter->compiler->value_count ? NULL : hear_from_all(emitter, last_sums, "word that it has begun the step");
    dtf_report_step(emitter, &step.measures, begun);

    // The leader's report, and whatever may still be reading variables.
    DTF_AUTO_FREE dtf_nodes sinks = {0};
    dtf_list_sinks(emitter, 0, &sinks);
    for (int role = 0; role < emitter->role_count; role++) {
        DTF_AUTO_FREE dtf_nodes after = {0};
        DTF_PUSH(&after, dtf_emit_after(emitter, host_site(emitter, role), "Barrier", &sinks, NULL));
        DTF_PUSH(&after, confirmed);
        dtf_writes_commit_on(emitter, &writes[role], host_site(emitter, role), &after);
        dtf_writes_free(&writes[role]);
    }
}
