#include "plan.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "checkpoint/folder.h"
#include "checkpoint/place.h"
#include "client/carrying.h"
#include "console.h"
#include "data/source.h"
#include "formats/npy.h"
#include "formats/tensorflow/prefix.h"
#include "import/training.h"
#include "ops/branches.h"
#include "outputs.h"

// --- The graph

static char *folder_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? dtf_format("%.*s", (int)DTF_MAX(slash - path, 1), path) : dtf_strdup(".");
}

static dtf_status import_models(const run_options *options, json_t *document, dtf_models *models) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    DTF_AUTO_FREE dtf_words names = {0};
    const dtf_words *lists[] = {&options->fetches, &options->targets, &options->predictions};
    for (size_t i = 0; i < DTF_COUNT(lists); i++)
        DTF_EACH (name, lists[i])
            DTF_PUSH(&names, *name);
    size_t read = names.count;
    DTF_EACH (feed, &options->feeds)
        if (strcspn(*feed, "=") && strchr(*feed, '='))
            DTF_PUSH(&names, dtf_arena_format(&arena, "%.*s", (int)strcspn(*feed, "="), *feed));
    DTF_AUTO_FREE char *folder = strchr(options->graph, '/') ? folder_of(options->graph) : NULL;
    dtf_import_request request = {folder, names.items, names.count,
                                  .exports = options->export && dtf_is_onnx_path(options->export),
                                  .feed_count = names.count - read};
    return dtf_import_models(document, &request, models);
}

static dtf_status read_job(const run_options *options, run_plan *plan) {
    json_auto_t *document = NULL;
    DTF_TRY(dtf_read_graph_file(options->graph, &document));
    DTF_EACH (assignment, &options->sets)
        DTF_TRY(dtf_job_override(document, *assignment));
    if (options->mode != NOT_GIVEN) {
        DTF_AUTO_FREE char *assignment = dtf_format("train.mode=%s", dtf_mode_names[options->mode]);
        DTF_TRY(dtf_job_override(document, assignment));
    }
    if (options->steps != NOT_GIVEN) {
        DTF_AUTO_FREE char *assignment = dtf_format("train.steps=%" PRId64, options->steps);
        DTF_TRY(dtf_job_override(document, assignment));
    }
    DTF_TRY(import_models(options, document, &plan->models));
    return dtf_job_parse(document, &plan->job);
}

static dtf_status list_carried(const dtf_words *columns, json_t *names) {
    DTF_EACH (column, columns) {
        json_t *name = json_string(*column);
        int64_t first, last;
        if (json_array_append_new(names, name) != 0 || !**column)
            return dtf_invalid("--carry: expected a column's name in UTF-8, or its number from 0");
        if (dtf_column_span(name, &first, &last) && last > first)
            return dtf_invalid("--carry takes one column, found the range %s; repeat the flag", *column);
        for (const char *const *earlier = columns->items; earlier < column; earlier++)
            if (strcmp(*earlier, *column) == 0)
                return dtf_invalid("--carry: \"%s\" is given twice", *column);
    }
    return DTF_OK;
}

static dtf_status add_carried(const run_options *options, run_plan *plan) {
    plan->carried = json_array();
    DTF_TRY(list_carried(&options->carried, plan->carried));
    json_auto_t *document = NULL;
    DTF_TRY_IN(dtf_job_document_carrying(plan->job, options->predictions.items, options->predictions.count,
                                         plan->carried, options->input != NULL, &document),
               "%s", options->graph);
    dtf_job_free(plan->job);
    plan->job = NULL;
    return dtf_context(dtf_job_parse(document, &plan->job), "%s: with --carry", options->graph);
}

static dtf_action choose_action(const run_options *options, const dtf_job *job) {
    if (options->eval || options->predictions.count)
        return options->eval ? DTF_ACTION_EVAL : DTF_ACTION_PREDICT;
    return job->train.present && !run_options_fetch(options) ? DTF_ACTION_TRAIN : DTF_ACTION_FETCH;
}

static dtf_status check_model_is_given(const run_options *options, const run_plan *plan) {
    const dtf_job *job = plan->job;
    bool given = options->init || plan->models.count || options->checkpoint_dir || job->variables.count == 0;
    DTF_EACH (variable, &job->variables)
        given |= dtf_job_container_of(job, *variable) != NULL;
    if (given)
        return DTF_OK;
    return dtf_invalid("%s needs trained variables: give --checkpoint-dir DIR or --init FILE",
                       options->eval ? "--eval" : "--predict");
}

static dtf_status add_fetches(const run_options *options, run_plan *plan) {
    json_t *fetches = json_array(), *targets = json_array();
    json_object_set_new(plan->submission, "fetch", fetches);
    json_object_set_new(plan->submission, "targets", targets);
    json_object_set_new(plan->submission, "repeat", json_integer(DTF_MAX(options->repeat, 1)));
    dtf_output output;
    bool gradient;
    DTF_EACH (name, &options->fetches) {
        DTF_TRY_IN(dtf_job_resolve_fetch(plan->job, *name, &output, &gradient), "--fetch");
        json_array_append_new(fetches, dtf_json_text(*name));
    }
    DTF_EACH (name, &options->targets) {
        DTF_TRY_IN(dtf_job_resolve_fetch(plan->job, *name, &output, &gradient), "--target");
        json_array_append_new(targets, dtf_json_text(*name));
    }
    if (options->fetches.count + options->targets.count == 0) {
        DTF_EACH (name, &plan->job->fetch)
            json_array_append_new(fetches, json_string(*name));
    }
    if (json_array_size(fetches) && options->detach)
        return dtf_invalid("nobody would print the fetched values of a run with --detach: use --target");
    if (json_array_size(fetches) || json_array_size(targets) || (options->export && !run_options_fetch(options)))
        return DTF_OK;
    return dtf_invalid(run_options_fetch(options) ? "--feed and --repeat need --fetch or --target"
                                                  : "there is nothing to run: expected \"train\" or \"fetch\" in the "
                                                    "file, or --fetch, --target, --eval or --predict");
}

static dtf_status add_predictions(const run_options *options, run_plan *plan) {
    json_t *names = json_array();
    json_object_set_new(plan->submission, "predict", names);
    if (plan->carried)
        json_array_append_new(names, json_string(DTF_CARRY_PLACEHOLDER));
    DTF_EACH (name, &options->predictions) {
        dtf_output output;
        DTF_TRY_IN(dtf_job_resolve(plan->job, *name, &output), "--predict");
        json_array_append_new(names, dtf_json_text(*name));
    }
    return DTF_OK;
}

static void note_surprises(const dtf_models *models) {
    DTF_EACH (model, models) {
        DTF_AUTO_FREE char *signs = dtf_model_signs_of_inference(model);
        bool trained = false, added = false, unlisted = false;
        DTF_EACH (weight, &model->weights) {
            trained |= weight->trained;
            added |= weight->trained && weight->kind >= DTF_WEIGHT_UNCLEAR;
            unlisted |= weight->trained && !weight->listing;
        }
        if (dtf_item_count(model->trained) && !model->frozen && unlisted && !added)
            console_note("all the parameters of %s are trained; for those in \"trained\" alone, add \"frozen\": \"*\"",
                         model->path);
        if (signs && trained)
            console_note("%s was exported for inference, and trains as it is: %s; see dtf-%s(5)", model->path, signs,
                         model->onnx ? "model" : "tensorflow");
        DTF_EACH (note, &model->notes)
            console_note("%s: %s", model->path, *note);
    }
}

// Keras' losses take probabilities, and dtf's take logits.
static void note_probabilities(const dtf_models *models, const dtf_graph *graph) {
    DTF_EACH (model, models) {
        DTF_EACH (output, &model->outputs) {
            const dtf_node *named =
                model->tensorflow && !model->outputs_are_guessed ? dtf_graph_find(graph, output->name) : NULL;
            const dtf_node *last = named && dtf_node_is(named, "Identity") ? named->inputs[0].node : NULL;
            last = last && dtf_is_choice_by_mode(last) ? last->inputs[1].node : last;
            if (!last || !(dtf_node_is(last, "Softmax") || dtf_node_is(last, "Sigmoid")))
                continue;
            bool is_misused = false;
            DTF_EACH (node, &graph->nodes)
                is_misused |= strstr((*node)->op->name, "CrossEntropy") && (*node)->inputs[0].node == named;
            if (is_misused)
                console_note("a cross-entropy takes logits, but is given \"%s\", which is a %s; give it \"%s/logits\"",
                             output->name, last->op->name, output->name);
        }
    }
}

static dtf_status add_action(const run_options *options, run_plan *plan) {
    plan->action = choose_action(options, plan->job);
    json_object_set_new(plan->submission, "action", json_string(dtf_action_names[plan->action]));
    if (options->continues && plan->action != DTF_ACTION_TRAIN)
        return dtf_invalid("--continue goes with training, but this run is to %s", dtf_action_names[plan->action]);
    switch (plan->action) {
    case DTF_ACTION_TRAIN:
        DTF_TRY(dtf_job_check_training(plan->job));
        note_surprises(&plan->models);
        note_probabilities(&plan->models, plan->job->graph);
        return dtf_models_check_training(&plan->models, plan->job);
    case DTF_ACTION_EVAL:
        if (!plan->job->eval.present)
            return dtf_invalid("--eval needs eval.metrics in the file");
        break;
    case DTF_ACTION_PREDICT:
        DTF_TRY(add_predictions(options, plan));
        break;
    case DTF_ACTION_FETCH:
        return add_fetches(options, plan);
    }
    return check_model_is_given(options, plan);
}

// --- Files

static dtf_status add_feed(const char *argument, run_plan *plan, json_t *specs) {
    const char *sign = strchr(argument, '=');
    if (!sign || sign == argument || !sign[1])
        return dtf_invalid("found \"%s\", expected NODE=FILE.npy", argument);
    DTF_PUSH(&plan->feeds, (run_feed){.name = dtf_format("%.*s", (int)(sign - argument), argument)});
    run_feed *feed = &plan->feeds.items[plan->feeds.count - 1];
    dtf_output output;
    DTF_TRY(dtf_job_resolve(plan->job, feed->name, &output));
    if (output.node->output_count == 0)
        return dtf_invalid("\"%s\" is a %s, which has no value", feed->name, output.node->op->name);
    if (json_object_get(specs, feed->name))
        return dtf_invalid("\"%s\" is fed twice", feed->name);
    const dtf_spec *expected = dtf_output_spec(output);
    DTF_TRY(dtf_npy_read(sign + 1, expected->dtype, &feed->value));
    if (!dtf_shape_compatible(&feed->value.spec.shape, &expected->shape))
        return dtf_invalid("%s: found the shape %s, expected %s for \"%s\"", sign + 1,
                           dtf_shape_text(&feed->value.spec.shape).chars, dtf_shape_text(&expected->shape).chars,
                           feed->name);
    json_object_set_new(specs, feed->name, dtf_spec_to_json(&feed->value.spec));
    return DTF_OK;
}

static char *data_folder(const run_options *options) {
    return options->data_dir ? dtf_strdup(options->data_dir) : folder_of(options->graph);
}

// A run prefers its folder's newest checkpoint to --init, so an older one from there would be passed over.
static dtf_status check_init_would_count(const char *init, const char *checkpoint_dir) {
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
    dtf_status_free(dtf_checkpoint_list(checkpoint_dir, &entries)); // the master reports a folder that it cannot read
    for (size_t i = 1; i < entries.count; i++)
        if (dtf_same_file(entries.items[i].path, init))
            return dtf_invalid(
                "%s would be passed over for %s, the newest in --checkpoint-dir; give another folder, or none", init,
                entries.items[0].path);
    return DTF_OK;
}

// An evaluation of a checkpoint folder that turns out to be empty must not be one of the model file instead.
static dtf_status open_init(const run_options *options, run_plan *plan) {
    bool only_reads = plan->action == DTF_ACTION_EVAL || plan->action == DTF_ACTION_PREDICT;
    if (!options->init && (!plan->models.count || (only_reads && options->checkpoint_dir)))
        return DTF_OK;
    DTF_TRY(dtf_init_open(options->init, plan->job, &plan->models, options->init_renames.items,
                          options->init_renames.count, &plan->init));
    json_object_set_new(plan->submission, "init",
                        dtf_json_text(options->init ? options->init : dtf_init_path(plan->init)));
    dtf_head_start start = dtf_init_head_start(plan->init);
    json_object_set_new(plan->submission, "global_step", json_integer(start.global_step));
    json_object_set_new(plan->submission, "adam_count", json_integer(start.adam_count));
    json_auto_t *coding = NULL;
    DTF_TRY(dtf_init_coding(plan->init, &plan->models, plan->action == DTF_ACTION_TRAIN, &coding));
    if (coding)
        json_object_set(plan->submission, "coding", coding);
    return options->init && options->checkpoint_dir ? check_init_would_count(options->init, options->checkpoint_dir)
                                                    : DTF_OK;
}

static dtf_status plan_tf_export(const run_options *options, run_plan *plan) {
    if (!options->export || !dtf_is_tf_export_path(options->export))
        return DTF_OK;
    json_object_set_new(plan->submission, "export_slots", json_true());
    return dtf_tf_export_plan(options->export, plan->job, &plan->models, plan->init, &plan->tf_export);
}

// A script that is pointed at its log folder goes on from there.
static void note_tensorflows_checkpoints(const char *dir, const run_plan *plan) {
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries own = {0};
    dtf_status_free(dtf_checkpoint_list(dir, &own));
    bool is_read = false;
    DTF_EACH (model, &plan->models)
        is_read |= dtf_path_is_within(model->file_path, dir);
    if (!own.count && !is_read && dtf_tf_holds_checkpoints(dir))
        console_note("--checkpoint-dir does not read TensorFlow's checkpoints; to start from those in %s, give it as "
                     "--init",
                     dir);
}

static dtf_status open_files(const run_options *options, run_plan *plan) {
    json_t *specs = json_object();
    json_object_set_new(plan->submission, "feeds", specs);
    DTF_EACH (argument, &options->feeds)
        DTF_TRY_IN(add_feed(*argument, plan, specs), "--feed");
    if (options->checkpoint_dir)
        DTF_TRY(dtf_checkpoint_check_folder(options->checkpoint_dir, options->checkpoint_dir));
    if (options->checkpoint_dir && !options->init)
        note_tensorflows_checkpoints(options->checkpoint_dir, plan);
    DTF_TRY_IN(open_init(options, plan), "--init");
    DTF_AUTO_FREE char *data_dir = data_folder(options);
    DTF_TRY_IN(plan_tf_export(options, plan), "--export");
    DTF_TRY(check_outputs(options, plan, data_dir));
    if (!options->output)
        return DTF_OK;
    return dtf_predictions_new(options->output, plan->job, options->predictions.items, options->predictions.count,
                               plan->carried, &plan->predictions);
}

// The tasks have other working folders, so paths travel whole.
static dtf_status add_path(json_t *submission, const char *key, const char *path) {
    if (!path)
        return DTF_OK;
    DTF_AUTO_FREE char *here = getcwd(NULL, 0);
    if (!here && path[0] != '/')
        return dtf_fail_errno(DTF_INVALID, "%s: cannot find the working folder", path);
    DTF_AUTO_FREE char *whole = strcmp(path, ".") == 0 ? dtf_strdup(here) : dtf_path_join(here, path);
    if (json_object_set_new(submission, key, json_string(whole)) != 0)
        return dtf_invalid("%s: expected a path in UTF-8", whole);
    return DTF_OK;
}

static dtf_status add_settings(const run_options *options, json_t *submission) {
    DTF_AUTO_FREE char *data_dir = data_folder(options);
    DTF_TRY(add_path(submission, "data_dir", data_dir));
    DTF_TRY(add_path(submission, "cache_dir", options->task.cache_dir));
    DTF_TRY(add_path(submission, "input", options->input));
    DTF_TRY(add_path(submission, "checkpoint_dir", options->checkpoint_dir));
    if (options->detach)
        DTF_TRY(add_path(submission, "logdir", options->logdir));
    if (options->logdir)
        json_object_set_new(submission, "summarize", json_true());
    if (options->checkpoint_dir)
        json_object_set_new(submission, "checkpoint_label", dtf_json_text(options->checkpoint_dir));
    if (options->checkpoint_steps)
        json_object_set_new(submission, "checkpoint_steps", json_integer(options->checkpoint_steps));
    if (options->checkpoint_seconds > 0)
        json_object_set_new(submission, "checkpoint_seconds", json_real(options->checkpoint_seconds));
    if (options->keep)
        json_object_set_new(submission, "keep", json_integer(options->keep));
    if (options->continues)
        json_object_set_new(submission, "continue", json_true());
    return DTF_OK;
}

dtf_status run_plan_make(const run_options *options, run_plan *plan) {
    *plan = (run_plan){0};
    DTF_TRY_IN(read_job(options, plan), "%s", options->graph);
    if (options->carried.count)
        DTF_TRY(add_carried(options, plan));
    plan->submission =
        json_pack("{s:O, s:o, s:b, s:I, s:f, s:b}", "graph", plan->job->document, "graph_name",
                  dtf_json_text(options->graph), "export", options->export != NULL, "log_every",
                  (json_int_t)options->log_every, "timeout", options->timeout, "detach", options->detach);
    DTF_TRY_IN(add_action(options, plan), "%s", options->graph);
    DTF_TRY(open_files(options, plan));
    return add_settings(options, plan->submission);
}

void run_plan_free(run_plan *plan) {
    DTF_EACH (feed, &plan->feeds) {
        free(feed->name);
        free(feed->value.data);
    }
    free(plan->feeds.items);
    dtf_predictions_free(plan->predictions);
    json_decref(plan->carried);
    dtf_export_progress_clear(&plan->export);
    dtf_tf_export_free(plan->tf_export);
    dtf_init_close(plan->init);
    dtf_models_free(&plan->models);
    json_decref(plan->submission);
    dtf_job_free(plan->job);
}
