#include "lower/step.h"

#include "lower/storage.h"

void dtf_list_training_roots(const dtf_compiler *compiler, dtf_split_roots *roots) {
    DTF_PUSH(&roots->values, compiler->job->train.loss.output);
    DTF_EACH (metric, &compiler->job->train.metrics)
        DTF_PUSH(&roots->values, metric->output);
    DTF_EACH (target, &compiler->selection.targets)
        DTF_PUSH(&roots->targets, *target);
    DTF_EACH (change, &compiler->changes) {
        const dtf_variable_use *use = dtf_use_of(compiler, change->variable);
        if (change->kind == DTF_CHANGE_DENSE)
            DTF_PUSH(&roots->terms, use->gradient->dense);
        for (size_t i = 0; change->kind == DTF_CHANGE_INCREMENT && i < use->increments.count; i++)
            DTF_PUSH(&roots->terms, use->increments.items[i]);
        for (size_t i = 0; change->kind == DTF_CHANGE_SPARSE && i < use->gradient->lookups.count; i++)
            DTF_PUSH(&roots->lookups, use->gradient->lookups.items[i]);
    }
}

// Walks the roots in the order in which they were listed.
typedef struct {
    const dtf_towers *towers;
    int role;
    const dtf_output *term;
    const dtf_lookup_gradient *lookup;
} collector;

// Values of several passes are summed in the last.
static void bring_to_one_pass(const collector *self, dtf_outputs *values) {
    dtf_emitter *emitter = self->towers->emitter;
    int last = 0;
    DTF_EACH (value, values)
        last = DTF_MAX(last, dtf_site_of(emitter, *value).loop);
    DTF_EACH (value, values)
        *value = dtf_recall(emitter, *value, last);
}

static dtf_output dense_value(collector *self, size_t root_count) {
    dtf_emitter *emitter = self->towers->emitter;
    DTF_AUTO_FREE dtf_outputs terms = {0};
    for (int i = 0; i < emitter->roles.items[self->role].towers; i++)
        for (size_t root = 0; root < root_count; root++)
            DTF_PUSH(&terms, dtf_tower_root(self->towers, &self->towers->of_role[self->role][i], self->term[root]));
    self->term += root_count;
    bring_to_one_pass(self, &terms);
    return dtf_emit_sum(emitter, &terms);
}

static void sparse_values(collector *self, const dtf_placed_variable *table, size_t root_count, dtf_output *values) {
    dtf_emitter *emitter = self->towers->emitter;
    for (int part = 0; part < table->part_count && !emitter->builder.status; part++) {
        DTF_AUTO_FREE dtf_outputs pairs = {0};
        for (int i = 0; i < emitter->roles.items[self->role].towers; i++) {
            for (size_t root = 0; root < root_count; root++) {
                const dtf_output *all =
                    self->towers->of_role[self->role][i].row_gradients[self->lookup[root].lookup->id];
                DTF_PUSH(&pairs, all[2 * part]);
                DTF_PUSH(&pairs, all[2 * part + 1]);
            }
        }
        bring_to_one_pass(self, &pairs);
        if (pairs.count)
            dtf_emit_merge_rows(emitter, dtf_site_of(emitter, pairs.items[0]), &pairs, dtf_part_id_limit(table, part));
        DTF_EACH (value, &pairs)
            *values++ = *value;
    }
    self->lookup += root_count;
}

static dtf_output *collect(const dtf_towers *towers, int role, const dtf_split_roots *roots) {
    dtf_emitter *emitter = towers->emitter;
    collector self = {towers, role, roots->terms.items, roots->lookups.items};
    dtf_output *all = DTF_ARENA_ARRAY(&emitter->arena, dtf_output, emitter->compiler->value_count);
    DTF_EACH (change, &emitter->compiler->changes) {
        const dtf_variable_use *use = dtf_use_of(emitter->compiler, change->variable);
        dtf_output *values = &all[change->first_value];
        bool increments = change->kind == DTF_CHANGE_INCREMENT;
        dtf_emit_for(emitter, change->variable->node);
        if (change->kind == DTF_CHANGE_SPARSE)
            sparse_values(&self, change->variable, use->gradient->lookups.count, values);
        else if (change->value_count)
            *values = dense_value(&self, increments ? use->increments.count : 1);
        for (int i = 0; i < change->value_count; i++)
            dtf_emit_describe(emitter, values[i], "the %s of \"%s\"", increments ? "increment" : "gradient",
                              change->variable->node->name);
    }
    return all;
}

dtf_step dtf_emit_step(dtf_emitter *emitter, const dtf_slice_graph *sliced, const dtf_timetable *timetable,
                       const dtf_split_roots *roots) {
    const dtf_job_train *train = &emitter->program->job->train;
    size_t count = roots->values.count;
    dtf_step step = {dtf_emit_towers(emitter, sliced, timetable),
                     {DTF_ARENA_ARRAY(&emitter->arena, dtf_output, count), count, count},
                     DTF_ARENA_ARRAY(&emitter->arena, dtf_output *, emitter->roles.count)};
    for (size_t i = 0; i < count; i++) {
        dtf_emit_for(emitter, roots->values.items[i].node);
        dtf_output value = dtf_tower_root(&step.towers, &step.towers.solo, roots->values.items[i]);
        step.measures.items[i] = dtf_emit_detached(emitter, value);
        dtf_emit_describe(emitter, step.measures.items[i], "the %s \"%s\"", i ? "metric" : "loss",
                          i ? train->metrics.items[i - 1].name : train->loss.name);
    }
    for (int role = emitter->first_role; role < emitter->first_role + emitter->role_count; role++)
        step.values[role] = collect(&step.towers, role, roots);
    return step;
}

dtf_node *dtf_check_loss(dtf_emitter *emitter, dtf_output loss, int task) {
    dtf_emit_for(emitter, emitter->program->job->train.loss.output.node);
    return dtf_emit(emitter, dtf_task_site(emitter, task), "CheckLoss", NULL, loss).node;
}

dtf_node *dtf_report_step(dtf_emitter *emitter, const dtf_outputs *measures, dtf_node *earlier) {
    const dtf_job_train *train = &emitter->program->job->train;
    int leader = emitter->routine->leader;
    json_t *names = json_pack("[s]", train->loss.name);
    DTF_EACH (metric, &train->metrics)
        json_array_append_new(names, json_string(metric->name));
    dtf_node *after[] = {dtf_check_loss(emitter, measures->items[0], leader), earlier};
    dtf_emit_for(emitter, NULL);
    return dtf_emit_from(emitter, dtf_task_site(emitter, leader), "Report", json_pack("{s:o}", "names", names),
                         measures->items, measures->count, &(dtf_nodes){after, 2, 2})
        .node;
}
