// The routines that do not train: evaluation, prediction and fetching.
#include "lower/tower.h"

#include <inttypes.h>

enum { PREDICTION_BYTES = 64 * 1000 * 1000, MAX_PREDICTED_BATCHES = 1 << 16 };

static void tally(const dtf_tower *tower) {
    dtf_emitter *emitter = tower->emitter;
    json_t *entries = json_array();
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_EACH (metric, &emitter->program->job->eval.metrics) {
        dtf_emit_for(emitter, metric->output.node);
        DTF_PUSH(&inputs, dtf_tower_metric(tower, metric->output));
        json_array_append_new(entries, dtf_report_entry(metric, json_pack("[f]", 1.0)));
    }
    json_t *attrs =
        json_pack("{s:o, s:b, s:I}", "metrics", entries, "tally", true, "stride", (json_int_t)tower->share.total);
    dtf_emit_for(emitter, NULL);
    dtf_emit_from(emitter, dtf_host_of(emitter->program, emitter->routine->leader), "Report", attrs, inputs.items,
                  inputs.count, NULL);
}

static void keep(dtf_emitter *emitter, dtf_stored_ref result, dtf_output value, bool append) {
    const dtf_stored *stored = dtf_program_stored(emitter->program, result);
    dtf_emit(emitter, stored->device, "Keep", json_pack("{s:b}", "append", append),
             dtf_emit_read(emitter, stored, false), value);
}

static dtf_status store_prediction(dtf_emitter *emitter, const dtf_fetch *fetch, dtf_spec spec) {
    dtf_program *program = emitter->program;
    int64_t rows = spec.shape.dims[0];
    if (!rows || rows % program->eval_batch_size)
        return dtf_invalid("--predict: expected the same number of rows for each example, but \"%s\" has %" PRId64
                           " for %" PRId64 " examples",
                           fetch->name, rows, program->eval_batch_size);
    int64_t batches = PREDICTION_BYTES / DTF_MAX(dtf_spec_bytes(&spec), 1);
    program->predict.rows_per_example = rows / program->eval_batch_size;
    program->predict.batches = DTF_MAX(1, DTF_MIN(batches, MAX_PREDICTED_BATCHES));
    spec.shape.dims[0] *= program->predict.batches;
    DTF_PUSH(&program->results,
             dtf_store_tensor(program, DTF_STORED_RESULT, fetch->name, &spec, emitter->routine->leader));
    return DTF_OK;
}

static void keep_prediction(const dtf_tower *tower) {
    dtf_emitter *emitter = tower->emitter;
    const dtf_fetch *fetch = emitter->compiler->fetches.items;
    dtf_emit_for(emitter, fetch->output.node);
    dtf_output value = dtf_tower_value(tower, fetch->output);
    if (!emitter->builder.status && !emitter->program->results.count)
        emitter->builder.status = store_prediction(emitter, fetch, dtf_spec_of(value));
    if (!emitter->builder.status)
        keep(emitter, emitter->program->results.items[0], value, true);
}

// A result stays on the task that made it.
static void keep_fetches(const dtf_tower *tower) {
    dtf_emitter *emitter = tower->emitter;
    dtf_program *program = emitter->program;
    DTF_EACH (fetch, &emitter->compiler->fetches) {
        dtf_emit_for(emitter, fetch->output.node);
        dtf_output value = dtf_tower_value(tower, fetch->output);
        dtf_spec spec = dtf_spec_of(value);
        dtf_stored_ref result = dtf_store_tensor(program, DTF_STORED_RESULT, fetch->name, &spec,
                                                 dtf_task_of(program, dtf_device_of(value)));
        DTF_PUSH(&program->results, result);
        keep(emitter, result, value, false);
    }
}

// Makes the leader's iteration end only after all the lane's nodes, which start at `first`, have run.
static void join_on_leader(dtf_emitter *emitter, size_t first) {
    const dtf_graph *graph = emitter->builder.graph;
    size_t end = graph->nodes.count;
    DTF_AUTO_FREE bool *followed = DTF_NEW_ARRAY(bool, end - first);
    for (size_t id = first; id < end; id++) {
        const dtf_node *node = graph->nodes.items[id];
        for (int i = 0; i < node->input_count; i++)
            followed[(size_t)node->inputs[i].node->id - first] = true;
        for (int i = 0; i < node->after_count; i++)
            followed[(size_t)node->after[i]->id - first] = true;
    }
    size_t task_count = emitter->program->topology->tasks.count;
    DTF_AUTO_FREE dtf_nodes *sinks = DTF_NEW_ARRAY(dtf_nodes, task_count);
    for (size_t id = first; id < end; id++)
        if (!followed[id - first])
            DTF_PUSH(&sinks[dtf_task_of(emitter->program, graph->nodes.items[id]->device)], graph->nodes.items[id]);
    DTF_AUTO_FREE dtf_nodes ends = {0};
    for (size_t task = 0; task < task_count; task++) {
        dtf_node *end_of_task = sinks[task].count ? dtf_emit_after(emitter, (int)task, "NoOp", &sinks[task]) : NULL;
        dtf_emit_describe(emitter, (dtf_output){end_of_task, 0}, "the end of its work");
        DTF_PUSH(&ends, end_of_task);
        free(sinks[task].items);
    }
    dtf_emit_after(emitter, emitter->routine->leader, "NoOp", &ends);
}

void dtf_emit_inference(dtf_emitter *emitter) {
    const dtf_program *program = emitter->program;
    dtf_action action = emitter->routine->action;
    bool in_parallel = action != DTF_ACTION_FETCH && program->splits[emitter->split].columns;
    int64_t batch = emitter->split == DTF_TRAIN_SPLIT ? dtf_train_batch_size(program) : program->eval_batch_size;
    for (size_t lane = 0; lane < (in_parallel ? emitter->compiler->workers.count : 1); lane++) {
        int worker = emitter->compiler->workers.items[lane];
        size_t first = emitter->notes.count;
        dtf_emit_lane(emitter);
        DTF_CLEANUP(dtf_tower_free)
        dtf_tower tower = dtf_tower_build(emitter, worker, program->placement.workers[worker].first_device,
                                          (dtf_share){0, batch, batch, 1});
        if (action == DTF_ACTION_EVAL)
            tally(&tower);
        else if (action == DTF_ACTION_PREDICT)
            keep_prediction(&tower);
        else
            keep_fetches(&tower);
        join_on_leader(emitter, first);
    }
}
