// Synchronous training with backup workers. Each replica has a lane, which asks the leader for a place in the update
// once all its results have arrived. Lane 0 is the update, over whatever was offered for its places.
#include <inttypes.h>

#include "lower/schemes.h"
#include "lower/variables.h"
#include "lower/writes.h"

// Something that each replica hands to the update, on one task. Its edges are numbered from its index times the places.
typedef struct {
    int task;
    dtf_spec spec;
} channel;

typedef DTF_VEC(channel) channel_list;

static int width_of(const dtf_change *change) {
    return change->kind == DTF_CHANGE_SPARSE ? 2 : change->value_count;
}

// The first role also lists the channels.
static void add_value(channel_list *channels, dtf_outputs *values, dtf_output value, int task) {
    dtf_spec spec = dtf_spec_of(value);
    if (channels->count == values->count)
        DTF_PUSH(channels, (channel){task, spec});
    int64_t *rows = &channels->items[values->count].spec.shape.dims[0];
    *rows = DTF_MAX(*rows, spec.shape.dims[0]);
    DTF_PUSH(values, value);
}

// The measures come first.
static void list_values(dtf_emitter *emitter, const dtf_step *step, channel_list *channels, dtf_outputs *values) {
    DTF_EACH (measure, &step->measures) {
        dtf_output real =
            dtf_emit(emitter, dtf_site_of(emitter, *measure), "Cast", json_pack("{s:s}", "dtype", "float32"), *measure);
        add_value(channels, values, real, emitter->routine->leader);
    }
    DTF_AUTO_FREE dtf_deliveries deliveries = dtf_deliver(emitter, step, emitter->home_role, DTF_TO_WORKERS);
    DTF_EACH (delivery, &deliveries) {
        dtf_site site = dtf_part_site(emitter, delivery->change->variable, delivery->part, emitter->home_role);
        dtf_emit_for(emitter, delivery->change->variable->node);
        if (delivery->change->kind == DTF_CHANGE_DENSE)
            delivery->values[0] = dtf_emit_wired(emitter, delivery->values[0], site);
        for (int i = 0; i < width_of(delivery->change); i++)
            add_value(channels, values, delivery->values[i], site.task);
    }
}

static void emit_lanes(dtf_emitter *emitter, const dtf_work *work, channel_list *channels) {
    int64_t places = emitter->compiler->quorum;
    dtf_step step = dtf_emit_step(emitter, &work->sliced, &work->timetable, &work->roots);
    DTF_AUTO_FREE dtf_outputs values = {0};
    list_values(emitter, &step, channels, &values);

    // Each value has a node of the update for each place.
    double offered = (double)values.count * (double)places;
    if (!emitter->builder.status)
        emitter->builder.status = dtf_context(dtf_graph_check_ahead(emitter->builder.graph, offered, 2 * offered),
                                              "with %" PRId64 " replicas to aggregate", places);

    DTF_AUTO_FREE dtf_nodes votes = {0};
    for (int task = 0; task < emitter->program->task_count; task++) {
        DTF_AUTO_FREE dtf_nodes arrived = {0};
        for (size_t i = 0; i < values.count && (emitter->compiler->holds[task] || task == emitter->routine->leader);
             i++)
            if (channels->items[i].task == task)
                DTF_PUSH(&arrived, values.items[i].node);
        if (arrived.count)
            DTF_PUSH(&votes, dtf_emit_after(emitter, dtf_task_site(emitter, task), "NoOp", &arrived,
                                            "word that its gradients have arrived"));
    }
    dtf_output place = dtf_emit_from(emitter, dtf_task_site(emitter, emitter->routine->leader), "Admit",
                                     json_pack("{s:I}", "quorum", (json_int_t)places), NULL, 0, &votes);
    dtf_emit_describe(emitter, place, "a place in the update");
    for (size_t i = 0; i < values.count; i++)
        dtf_emit(emitter, dtf_task_site(emitter, channels->items[i].task), "Offer",
                 json_pack("{s:I}", "edge", (json_int_t)i * places), place, values.items[i]);
}

static dtf_output receive(dtf_emitter *emitter, const channel_list *channels, size_t index, int64_t place) {
    const channel *from = &channels->items[index];
    json_t *attrs = json_pack("{s:I, s:o}", "edge", (json_int_t)index * emitter->compiler->quorum + place, "spec",
                              dtf_spec_to_json(&from->spec));
    dtf_output value = dtf_emit_from(emitter, dtf_task_site(emitter, from->task), "Offered", attrs, NULL, 0, NULL);
    if (value.node)
        dtf_note_of(emitter, value.node)->what = "the gradients of enough replicas";
    return value;
}

static dtf_output mean_of_measure(dtf_emitter *emitter, const channel_list *channels, size_t index) {
    dtf_site leader = dtf_task_site(emitter, emitter->routine->leader);
    DTF_AUTO_FREE dtf_outputs terms = {0};
    for (int64_t place = 0; place < emitter->compiler->quorum; place++)
        DTF_PUSH(&terms, receive(emitter, channels, index, place));
    json_t *count = json_pack("{s:f}", "value", (double)emitter->compiler->quorum);
    return dtf_emit(emitter, leader, "Div", NULL, dtf_emit_sum(emitter, &terms),
                    dtf_emit_from(emitter, leader, "Const", count, NULL, 0, NULL));
}

static void emit_update(dtf_emitter *emitter, const channel_list *channels, size_t measure_count) {
    DTF_AUTO_FREE dtf_outputs measures = {0};
    dtf_emit_for(emitter, NULL);
    while (measures.count < measure_count && !emitter->builder.status)
        DTF_PUSH(&measures, mean_of_measure(emitter, channels, measures.count));
    DTF_CLEANUP(dtf_writes_free) dtf_writes writes = {0};
    size_t next = measure_count;
    DTF_EACH (change, &emitter->compiler->changes) {
        for (int part = 0; part < change->variable->part_count; part++, next += (size_t)width_of(change)) {
            if (emitter->builder.status)
                return;
            DTF_AUTO_FREE dtf_outputs values = {0};
            dtf_emit_for(emitter, change->variable->node);
            for (int64_t place = 0; place < emitter->compiler->quorum; place++)
                for (int i = 0; i < width_of(change); i++)
                    DTF_PUSH(&values, receive(emitter, channels, next + (size_t)i, place));
            dtf_writes_add(emitter, &writes, &(dtf_delivery){change, .part = part}, DTF_NO_ROLE, 0, values.items,
                           values.count);
        }
    }
    DTF_AUTO_FREE dtf_nodes advances = {0};
    dtf_writes_commit(emitter, &writes, dtf_report_step(emitter, &measures, NULL), &advances);
    // No replica may start the next step before every task has its new values.
    dtf_emit_after(emitter, dtf_task_site(emitter, emitter->routine->leader), "NoOp", &advances, NULL);
}

void dtf_emit_quorum(dtf_emitter *emitter, const dtf_work *work) {
    DTF_AUTO_FREE channel_list channels = {0};
    for (size_t role = 0; role < emitter->roles.count && !emitter->builder.status; role++) {
        dtf_emit_role_alone(emitter, (int)role);
        emit_lanes(emitter, work, &channels);
    }
    dtf_emit_role_alone(emitter, DTF_NO_ROLE);
    if (channels.count && !emitter->builder.status)
        emit_update(emitter, &channels, work->roots.values.count);
}
