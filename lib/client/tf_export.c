#include "client/tf_export.h"

#include <libgen.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "client/export.h"
#include "client/tf_contents.h"
#include "formats/tensorflow/checkpoint_state.h"
#include "formats/tensorflow/saved_model_copy.h"
#include "import/tensorflow/variables.h"

struct dtf_tf_export {
    const char *path;
    dtf_tf_contents contents;
    dtf_tf_checkpoint *of_model;
    dtf_tf_saved_copy folder; // with a `source` for a SavedModel

    dtf_tf_export_texts files, remarks;
    dtf_arena arena;
};

bool dtf_is_tf_export_path(const char *path) {
    const char *dot = strrchr(path, '.');
    if (*path && path[strlen(path) - 1] == '/')
        return true;
    if (!dot || strncasecmp(dot, ".ckpt", strlen(".ckpt")) != 0)
        return false;
    const char *step = dot + strlen(".ckpt");
    return !*step || (*step == '-' && step[1] && !step[1 + strspn(step + 1, "0123456789")]);
}

// --- Planning

#define REMARK(self, ...) DTF_PUSH(&(self)->remarks, dtf_arena_format(&(self)->arena, __VA_ARGS__))

typedef struct {
    const char *first;
    size_t count;
} tally;

static void add_to(tally *names, const char *name) {
    names->first = names->count++ ? names->first : name;
}

static const char *tally_text(dtf_tf_export *self, tally names) {
    return dtf_arena_format(&self->arena, names.count > 1 ? "\"%s\" and %zu more" : "\"%s\"", names.first,
                            names.count - 1);
}

// The job's variables that may change, and that the form has no entry for.
static tally list_new_variables(const dtf_tf_export *self) {
    tally names = {0};
    DTF_EACH (place, dtf_tf_checkpoint_places(self->contents.form)) {
        const dtf_node *variable = dtf_graph_find(self->contents.job->graph, place->name);
        if (!place->entry && variable && self->contents.may_change[variable->id])
            add_to(&names, place->name);
    }
    return names;
}

static void add_checkpoint_files(dtf_tf_export *self, const char *prefix) {
    DTF_AUTO_FREE char *data = dtf_tf_shard_path(prefix, 0, 1);
    DTF_PUSH(&self->files, dtf_arena_format(&self->arena, "%s.index", prefix));
    DTF_PUSH(&self->files, dtf_arena_strdup(&self->arena, data));
}

static dtf_status plan_saved_model(dtf_tf_export *self, const dtf_models *models) {
    const dtf_model *source = NULL;
    DTF_EACH (model, models) {
        if (!model->tensorflow || model->tensorflow->file->kind != DTF_TF_SAVED_MODEL)
            continue;
        if (source)
            return dtf_invalid("%s would be one SavedModel, but \"model\" has both %s and %s; export to NAME.onnx or "
                               "NAME.ckpt",
                               self->path, source->path, model->path);
        source = model;
    }
    if (!source)
        return dtf_invalid(
            "%s ends in / and so asks for a SavedModel, but \"model\" names none to take the graph from; "
            "export to NAME.ckpt, NAME.onnx or NAME.safetensors",
            self->path);
    DTF_TRY(dtf_tf_checkpoint_of_model(source, self->contents.job, &self->of_model));
    self->contents.form = self->of_model;
    self->contents.is_served = true;
    DTF_TRY(dtf_tf_saved_copy_plan(source->tensorflow->file, self->path, &self->folder));
    DTF_EACH (name, &self->folder.files)
        DTF_PUSH(&self->files, dtf_arena_format(&self->arena, "%s%s", self->path, *name));
    add_checkpoint_files(self, dtf_arena_format(&self->arena, "%s" DTF_TF_VARIABLES_PREFIX, self->path));
    tally lost = list_new_variables(self);
    if (lost.count)
        REMARK(self,
               "%s will have the graph of %s, so it will lack %s, which training changes; NAME.onnx and NAME.ckpt "
               "hold every variable",
               self->path, source->path, tally_text(self, lost));
    if (self->contents.job->train.has_ema)
        REMARK(self, "%s will have the moving averages in place of the variables, as predictions do", self->path);
    return DTF_OK;
}

static void remark_on_saver(dtf_tf_export *self) {
    tally missing = {0};
    missing.count = dtf_tf_contents_lacking(&self->contents, &missing.first);
    if (missing.count)
        REMARK(self, "%s will lack %s, which the Saver of %s restores and nothing gives values", self->path,
               tally_text(self, missing), self->contents.meta->file->path);
}

// The form is that of --init, unless the model's Saver could not restore that.
static dtf_status plan_checkpoint(dtf_tf_export *self, const dtf_models *models, const dtf_tf_checkpoint *given) {
    const dtf_model *first = NULL;
    DTF_EACH (model, models)
        if (!first && model->tensorflow && model->tensorflow->file->kind != DTF_TF_FROZEN_GRAPH)
            first = model;
    self->contents.meta = first && first->tensorflow->file->kind == DTF_TF_META_GRAPH ? first->tensorflow : NULL;
    self->contents.form =
        given && (!self->contents.meta || dtf_tf_suits_saver(given, self->contents.meta)) ? given : NULL;
    if (!self->contents.form) {
        DTF_TRY(dtf_tf_checkpoint_of_model(first, self->contents.job, &self->of_model));
        self->contents.form = self->of_model;
        self->contents.newer = given && !dtf_tf_checkpoint_bundle(given)->objects ? given : NULL;
    }
    DTF_AUTO_FREE char *folder = dtf_strdup(self->path);
    const char *state_path = dtf_arena_format(&self->arena, "%s/" DTF_TF_STATE_FILE, dirname(folder));
    add_checkpoint_files(self, self->path);
    DTF_PUSH(&self->files, state_path);
    DTF_CLEANUP(dtf_tf_state_free) dtf_tf_state state = {0};
    if (access(state_path, F_OK) == 0)
        DTF_TRY_IN(dtf_tf_state_read(state_path, &state), "TensorFlow's list of the folder's checkpoints");
    if (self->contents.meta) {
        DTF_PUSH(&self->files, dtf_arena_format(&self->arena, "%s.meta", self->path));
        remark_on_saver(self);
    }
    const dtf_tf_bundle *bundle = dtf_tf_checkpoint_bundle(self->contents.form);
    tally added = list_new_variables(self);
    if (bundle && bundle->objects && added.count)
        REMARK(self, "the objects of %s lack %s, so %s will have that under its name, for tf.train.load_checkpoint",
               bundle->prefix, tally_text(self, added), self->path);
    if (self->contents.job->train.has_ema)
        REMARK(self,
               "%s will have the variables as they are trained, and beside them the averages that predictions use",
               self->path);
    return DTF_OK;
}

dtf_status dtf_tf_export_plan(const char *path, const dtf_job *job, const dtf_models *models, const dtf_init *init,
                              dtf_tf_export **export) {
    dtf_tf_export *self = DTF_NEW(dtf_tf_export);
    *self = (dtf_tf_export){path, .contents = {job, .may_change = dtf_find_changing_variables(job)}};
    DTF_EACH (model, models)
        DTF_EACH (weight, &model->weights)
            if (model->tensorflow && weight->kind == DTF_WEIGHT_CONSTANT)
                dtf_map_put(&self->contents.constants, weight->name, weight);
    dtf_status status = path[strlen(path) - 1] == '/' ? plan_saved_model(self, models)
                                                      : plan_checkpoint(self, models, dtf_init_tf_checkpoint(init));
    if (status || (status = dtf_tf_contents_verify(&self->contents)))
        dtf_tf_export_free(self);
    *export = status ? NULL : self;
    return status;
}

void dtf_tf_export_free(dtf_tf_export *self) {
    if (!self)
        return;
    dtf_tf_saved_copy_free(&self->folder);
    dtf_tf_checkpoint_close(self->of_model);
    dtf_map_free(&self->contents.constants);
    dtf_arena_free(&self->arena);
    free(self->contents.may_change);
    free(self->files.items);
    free(self->remarks.items);
    free(self);
}

const dtf_tf_export_texts *dtf_tf_export_files(const dtf_tf_export *self) {
    return &self->files;
}

const dtf_tf_export_texts *dtf_tf_export_remarks(const dtf_tf_export *self) {
    return &self->remarks;
}

// --- Writing

static dtf_status write_saved_model(dtf_tf_export *self, dtf_transfer *transfer) {
    DTF_TRY(dtf_tf_saved_copy_begin(&self->folder));
    DTF_AUTO_FREE char *prefix = dtf_path_join(self->folder.place, DTF_TF_VARIABLES_PREFIX);
    if (dtf_tf_checkpoint_bundle(self->contents.form))
        DTF_TRY(dtf_tf_contents_write(&self->contents, transfer, prefix));
    return dtf_tf_saved_copy_finish(&self->folder);
}

// A .meta file alone is a model that starts from its initializers, so it follows the values.
static dtf_status write_checkpoint(const dtf_tf_export *self, dtf_transfer *transfer) {
    DTF_AUTO_FREE char *folder = dtf_strdup(self->path), *meta = dtf_format("%s.meta", self->path);
    DTF_TRY(dtf_make_folders(dirname(folder)));
    DTF_TRY(dtf_tf_contents_write(&self->contents, transfer, self->path));
    if (self->contents.meta)
        DTF_TRY(dtf_tf_file_copy(self->contents.meta->file, meta));
    return dtf_tf_make_latest(self->path);
}

dtf_status dtf_tf_export_write(dtf_tf_export *self, dtf_transfer *transfer) {
    dtf_status status = self->folder.source ? write_saved_model(self, transfer) : write_checkpoint(self, transfer);
    if (status)
        dtf_tf_saved_copy_abandon(&self->folder);
    return status;
}
