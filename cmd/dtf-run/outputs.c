#include "outputs.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "checkpoint/place.h"
#include "common/overwrite.h"
#include "console.h"
#include "data/source.h"
#include "export/onnx/file.h"
#include "formats/onnx.h"
#include "formats/tensorflow/prefix.h"
#include "import/tensorflow/model.h"
#include "import/tensorflow/weights.h"

// Without opening it, which would wake the reader of a named pipe.
static dtf_status check_writable(dtf_output_file output) {
    const char *path = output.path;
    DTF_AUTO_FREE char *target = dtf_path_resolve(path), *typed = dtf_strdup(path);
    const char *folder = dirname(target);
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    if (exists ? S_ISDIR(facts.st_mode) : path[strlen(path) - 1] == '/')
        errno = EISDIR;
    else if (exists ? access(path, W_OK) == 0 && (!S_ISREG(facts.st_mode) || access(folder, W_OK) == 0)
                    : errno == ENOENT && access(dirname(typed), F_OK) == 0 && access(folder, W_OK | X_OK) == 0)
        return DTF_OK;
    return dtf_fail_errno(DTF_INVALID, "%s: cannot write %s", output.flag, path);
}

// --- Data

static dtf_status spare_file_or_folder(dtf_output_file output, const char *path, const char *role) {
    struct stat facts;
    bool holds_it = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode) && access(output.path, F_OK) == 0 &&
                    dtf_path_is_within(output.path, path);
    return dtf_output_spares(output, holds_it ? output.path : path, role);
}

// Unlike the tasks' search this passes over what is missing, since a split that the run does not read may be.
static dtf_status spare_matches(dtf_output_file output, const char *folder, const char *name, const char *role) {
    DTF_AUTO_FREE char *literal = dtf_path_join(folder, name);
    DTF_TRY(spare_file_or_folder(output, literal, role));
    if (access(output.path, F_OK) != 0)
        return DTF_OK;
    DTF_AUTO_FREE dtf_text escaped = {0};
    for (const char *c = folder; c && *c; c++)
        dtf_text_printf(&escaped, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    DTF_AUTO_FREE char *pattern = dtf_path_join(escaped.chars, name);
    DTF_CLEANUP(globfree) glob_t matches = {0};
    if (glob(pattern, GLOB_NOSORT, NULL, &matches) == GLOB_NOSPACE)
        return dtf_invalid("%s matches too many files", literal);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        DTF_TRY(spare_file_or_folder(output, matches.gl_pathv[i], role));
    return DTF_OK;
}

static dtf_status spare_split(dtf_output_file output, const dtf_job_split *split, const char *split_name,
                              const char *data_dir) {
    DTF_EACH (each, split) {
        dtf_source source;
        DTF_TRY(dtf_source_parse(each->source, &source));
        DTF_AUTO_FREE char *role = dtf_format("a file of data.%s.%s", split_name, each->placeholder->name);
        for (size_t i = 0; i < dtf_item_count(source.path); i++)
            DTF_TRY(spare_matches(output, data_dir, json_string_value(dtf_item_at(source.path, i)), role));
    }
    return DTF_OK;
}

// --- The flags' files

static dtf_status spare_checkpoints(dtf_output_file output, const char *dir, const char *flag) {
    if (dir && dtf_checkpoint_shares_file(dir, output.path))
        return dtf_invalid("%s %s is a hard link to a part of a checkpoint of %s; give it another name", output.flag,
                           output.path, flag);
    if (dir && dtf_checkpoint_reserves(dir, output.path))
        return dtf_invalid("%s %s would take a name that %s needs for checkpoints; give it another", output.flag,
                           output.path, flag);
    return DTF_OK;
}

// A folder that the run has yet to make would be in the way at its end.
static dtf_status spare_folder(dtf_output_file output, const char *folder, const char *flag) {
    if (folder && (dtf_same_file(folder, output.path) || dtf_path_is_within(folder, output.path)))
        return dtf_invalid("%s %s needs a file where %s %s needs a folder", output.flag, output.path, flag, folder);
    return DTF_OK;
}

static dtf_status spare_named_files(dtf_output_file output, const run_options *options) {
    DTF_TRY(dtf_output_spares(output, options->graph, "the graph file"));
    DTF_TRY(dtf_output_spares(output, options->init, "the file of --init"));
    DTF_EACH (feed, &options->feeds) {
        const char *sign = strchr(*feed, '=');
        DTF_TRY(dtf_output_spares(output, sign ? sign + 1 : NULL, "a file of --feed"));
    }
    if (options->input)
        DTF_TRY(spare_matches(output, NULL, options->input, "a file of --input"));
    DTF_TRY(spare_checkpoints(output, options->init, "--init"));
    DTF_TRY(spare_checkpoints(output, options->checkpoint_dir, "--checkpoint-dir"));
    DTF_TRY(spare_folder(output, options->checkpoint_dir, "--checkpoint-dir"));
    return spare_folder(output, options->logdir, "--logdir");
}

static dtf_status spare_bundle(dtf_output_file output, const dtf_tf_bundle *bundle, const char *role) {
    DTF_AUTO_FREE char *index = bundle ? dtf_format("%s.index", bundle->prefix) : NULL;
    DTF_TRY(dtf_output_spares(output, index, role));
    for (int i = 0; bundle && i < bundle->shard_count; i++)
        DTF_TRY(dtf_output_spares(output, bundle->shards[i].path, role));
    return DTF_OK;
}

static dtf_status spare_models(dtf_output_file output, const dtf_models *models) {
    DTF_EACH (model, models) {
        if (model->tensorflow)
            DTF_TRY(spare_bundle(output, model->tensorflow->variables->checkpoint, "the model's checkpoint"));
        DTF_TRY(dtf_output_spares(output, model->file_path, "the model's file"));
        DTF_EACH (weight, &model->weights)
            DTF_TRY(dtf_output_spares(output, weight->external, "the file of the model's weights"));
    }
    return DTF_OK;
}

// --- ONNX

static dtf_status check_onnx(const char *path, const dtf_job *job) {
    DTF_CLEANUP(dtf_export_model_free_at) dtf_export_model *model = NULL;
    DTF_TRY(dtf_export_model_new(job, &model));
    DTF_TRY(dtf_export_file_check(path, model, DTF_EXPORT_MOST_BYTES));
    DTF_EACH (remark, &model->remarks)
        console_note("--export: %s", *remark);
    return DTF_OK;
}

// --- TensorFlow

// Its folders are made as they are needed.
static dtf_status check_tf_export(const run_options *options, const run_plan *plan) {
    DTF_EACH (file, dtf_tf_export_files(plan->tf_export)) {
        DTF_AUTO_FREE char *path = dtf_path_resolve(*file);
        for (char *slash; (slash = strrchr(path, '/')) > path;) {
            *slash = 0;
            if (access(path, F_OK) == 0 || errno != ENOENT) {
                *slash = '/';
                break;
            }
        }
        DTF_TRY(check_writable((dtf_output_file){"--export", path}));
    }
    DTF_EACH (remark, dtf_tf_export_remarks(plan->tf_export))
        console_note("--export: %s", *remark);
    if (plan->action != DTF_ACTION_TRAIN && plan->job->train.present && options->checkpoint_dir)
        console_note("--export: only a run that trains has the optimizer's slots, so %s will not have those of %s",
                     options->export, options->checkpoint_dir);
    return DTF_OK;
}

// Whoever comes from TensorFlow means one of its formats by these names, and may have such a file there.
static dtf_status check_is_meant_as_safetensors(const char *path, const run_plan *plan) {
    bool from_tensorflow = dtf_init_tf_checkpoint(plan->init);
    DTF_EACH (model, &plan->models)
        from_tensorflow |= model->tensorflow != NULL;
    struct stat facts;
    if (!from_tensorflow || !(dtf_tf_claims_name(path) || (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode))))
        return DTF_OK;
    return dtf_invalid("--export: %s would be a safetensors file; give NAME.ckpt for a TensorFlow checkpoint, FOLDER/ "
                       "with its slash for a SavedModel, or else NAME.onnx or NAME.safetensors",
                       path);
}

typedef DTF_VEC(dtf_output_file) output_list;

static output_list list_outputs(const run_options *options, const run_plan *plan) {
    output_list outputs = {0};
    if (options->output)
        DTF_PUSH(&outputs, (dtf_output_file){"--output", options->output});
    if (options->export && !plan->tf_export)
        DTF_PUSH(&outputs, (dtf_output_file){"--export", options->export});
    if (plan->tf_export)
        DTF_EACH (file, dtf_tf_export_files(plan->tf_export))
            DTF_PUSH(&outputs, (dtf_output_file){"--export", *file});
    if (options->trace)
        DTF_PUSH(&outputs, (dtf_output_file){"--trace", options->trace});
    return outputs;
}

dtf_status check_outputs(const run_options *options, const run_plan *plan, const char *data_dir) {
    const dtf_job *job = plan->job;
    const dtf_tf_checkpoint *given = dtf_init_tf_checkpoint(plan->init);
    DTF_AUTO_FREE output_list outputs = list_outputs(options, plan);
    DTF_EACH (output, &outputs) {
        DTF_TRY(dtf_output_check(*output, &options->access));
        DTF_TRY(spare_named_files(*output, options));
        DTF_TRY(spare_bundle(*output, given ? dtf_tf_checkpoint_bundle(given) : NULL, "the checkpoint of --init"));
        DTF_TRY(spare_models(*output, &plan->models));
        DTF_TRY(spare_split(*output, &job->data.train, "train", data_dir));
        DTF_TRY(spare_split(*output, &job->data.eval, "eval", data_dir));
        for (const dtf_output_file *earlier = outputs.items; strcmp(earlier->flag, output->flag) != 0; earlier++) {
            DTF_AUTO_FREE char *role = dtf_format("the file of %s", earlier->flag);
            DTF_TRY(dtf_output_spares(*output, earlier->path, role));
        }
    }
    // A launcher's other copies may lack the trace's folder, so only the one that writes it tries that.
    if (options->output)
        DTF_TRY(check_writable((dtf_output_file){"--output", options->output}));
    if (!options->export)
        return DTF_OK;
    if (plan->tf_export)
        return check_tf_export(options, plan);
    DTF_TRY(check_is_meant_as_safetensors(options->export, plan));
    DTF_TRY(check_writable((dtf_output_file){"--export", options->export}));
    return dtf_is_onnx_path(options->export) ? dtf_context(check_onnx(options->export, job), "--export") : DTF_OK;
}
