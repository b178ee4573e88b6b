// The routines that do not train: evaluation, prediction and fetching.
#include "lower/schemes.h"

#include <inttypes.h>

#include "lower/storage.h"
#include "lower/towers.h"

enum { PREDICTION_BYTES = 64 * 1000 * 1000, MAX_PREDICTED_BATCHES = 1 << 16 };

static dtf_output root_value(const dtf_towers *towers, dtf_output root) {
    dtf_emit_for(towers->emitter, root.node);
    return dtf_tower_root(towers, &towers->solo, root);
}

static void report(const dtf_towers *towers, const dtf_outputs *roots) {
    dtf_emitter *emitter = towers->emitter;
    json_t *names = json_array();
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_EACH (metric, &emitter->program->job->eval.metrics) {
        DTF_PUSH(&inputs, root_value(towers, roots->items[inputs.count]));
        json_array_append_new(names, json_string(metric->name));
    }
    dtf_emit_for(emitter, NULL);
    dtf_emit_from(emitter, dtf_task_site(emitter, emitter->routine->leader), "Report",
                  json_pack("{s:o}", "names", names), inputs.items, inputs.count, NULL);
}

static void keep(dtf_emitter *emitter, dtf_stored_ref result, dtf_output value, bool append) {
    dtf_site site = dtf_task_site(emitter, result.task);
    dtf_output stored =
        dtf_emit_read(emitter, site, result.index, 1, &dtf_program_stored(emitter->program, result)->spec, false);
    dtf_emit(emitter, site, "Keep", json_pack("{s:b}", "append", append), stored, value);
}

static dtf_status count_predicted_rows(dtf_emitter *emitter, const dtf_outputs *values) {
    dtf_program *program = emitter->program;
    const dtf_fetch *nodes = emitter->compiler->fetches.items;
    for (size_t i = 0; i < values->count; i++) {
        int64_t rows = dtf_spec_of(values->items[i]).shape.dims[0], each = rows / program->eval_batch_size;
        if (!rows || rows % program->eval_batch_size)
            return dtf_invalid("--predict: expected the same number of rows for each example, but \"%s\" has %" PRId64
                               " for %" PRId64 " examples",
                               nodes[i].name, rows, program->eval_batch_size);
        if (i > 0 && each != program->predict.rows_per_example)
            return dtf_invalid("--predict: \"%s\" and \"%s\" cannot go side by side, with %" PRId64 " and %" PRId64
                               " rows for each example; predict each in a run of its own",
                               nodes[0].name, nodes[i].name, program->predict.rows_per_example, each);
        program->predict.rows_per_example = each;
    }
    return DTF_OK;
}

static dtf_status store_predictions(dtf_emitter *emitter, const dtf_outputs *values) {
    dtf_program *program = emitter->program;
    DTF_TRY(count_predicted_rows(emitter, values));
    int64_t batch_bytes = 0;
    DTF_EACH (value, values) {
        dtf_spec spec = dtf_spec_of(*value);
        batch_bytes += DTF_MIN(dtf_spec_bytes(&spec), PREDICTION_BYTES);
    }
    int64_t batches = PREDICTION_BYTES / DTF_MAX(batch_bytes, 1);
    program->predict.batches = DTF_MAX(1, DTF_MIN(batches, MAX_PREDICTED_BATCHES));
    for (size_t i = 0; i < values->count; i++) {
        dtf_spec spec = dtf_spec_of(values->items[i]);
        spec.shape.dims[0] *= program->predict.batches;
        DTF_PUSH(&program->results,
                 dtf_store_tensor(program, DTF_STORED_RESULT, emitter->compiler->fetches.items[i].name, &spec,
                                  emitter->routine->leader));
    }
    return DTF_OK;
}

static void keep_predictions(const dtf_towers *towers, const dtf_outputs *roots) {
    dtf_emitter *emitter = towers->emitter;
    DTF_AUTO_FREE dtf_outputs values = {0};
    DTF_EACH (root, roots)
        DTF_PUSH(&values, root_value(towers, *root));
    if (!emitter->builder.status && !emitter->program->results.count)
        emitter->builder.status = store_predictions(emitter, &values);
    for (size_t i = 0; i < values.count && !emitter->builder.status; i++) {
        dtf_emit_for(emitter, roots->items[i].node);
        keep(emitter, emitter->program->results.items[i], values.items[i], true);
    }
}

// A result stays on the task that made it.
static void keep_fetches(const dtf_towers *towers, const dtf_outputs *roots) {
    dtf_emitter *emitter = towers->emitter;
    dtf_program *program = emitter->program;
    for (size_t i = 0; i < roots->count; i++) {
        dtf_output value = root_value(towers, roots->items[i]);
        dtf_spec spec = dtf_spec_of(value);
        dtf_stored_ref result = dtf_store_tensor(program, DTF_STORED_RESULT, emitter->compiler->fetches.items[i].name,
                                                 &spec, dtf_site_task(emitter, dtf_site_of(emitter, value)));
        DTF_PUSH(&program->results, result);
        keep(emitter, result, value, false);
    }
}

// Makes the leader's iteration end only after all the lane's nodes, which start at `first`, have run.
static void join_on_leader(dtf_emitter *emitter, size_t first) {
    DTF_AUTO_FREE dtf_nodes sinks = {0};
    dtf_list_sinks(emitter, first, &sinks);
    DTF_AUTO_FREE dtf_nodes ends = {0};
    while (sinks.count) {
        dtf_site site = dtf_on_host(dtf_outside_loop(dtf_note_of(emitter, sinks.items[0])->site));
        DTF_AUTO_FREE dtf_nodes here = {0};
        size_t left = 0;
        DTF_EACH (sink, &sinks) {
            if (dtf_sites_are_equal(dtf_on_host(dtf_outside_loop(dtf_note_of(emitter, *sink)->site)), site))
                DTF_PUSH(&here, *sink);
            else
                sinks.items[left++] = *sink;
        }
        sinks.count = left;
        DTF_PUSH(&ends, dtf_emit_after(emitter, site, "NoOp", &here, "the end of its work"));
    }
    dtf_emit_after(emitter, dtf_task_site(emitter, emitter->routine->leader), "NoOp", &ends, NULL);
}

static void emit_lanes(dtf_emitter *emitter, const dtf_work *work) {
    size_t first = emitter->routine->notes.count;
    dtf_towers towers = dtf_emit_towers(emitter, &work->sliced, &work->timetable);
    if (emitter->builder.status)
        return;
    if (emitter->routine->action == DTF_ACTION_EVAL)
        report(&towers, &work->roots.values);
    else if (emitter->routine->action == DTF_ACTION_PREDICT)
        keep_predictions(&towers, &work->roots.values);
    else
        keep_fetches(&towers, &work->roots.values);
    join_on_leader(emitter, first);
}

void dtf_emit_inference(dtf_emitter *emitter, const dtf_work *work) {
    for (size_t role = 0; role < (emitter->independent ? emitter->roles.count : 1); role++) {
        if (emitter->independent)
            dtf_emit_role_alone(emitter, (int)role);
        emit_lanes(emitter, work);
    }
}
