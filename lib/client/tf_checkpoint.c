#include "client/tf_checkpoint.h"

#include <math.h>
#include <string.h>

#include "client/tf_names.h"
#include "import/tensorflow/model.h"
#include "import/tensorflow/weights.h"
#include "ops/variable.h"

enum { MOST_LABELS_LISTED = 8 };

typedef enum { NOT_KEPT, OWNER_UNCLEAR, RATE_VARIES, REASON_COUNT } reason;

struct dtf_tf_checkpoint {
    const dtf_job *job;
    dtf_tf_bundle *bundle, *opened; // the second if it is not a model's
    dtf_tf_entry_role *roles;
    const char **names; // of each entry that is a variable

    dtf_tf_links tensors, places;
    dtf_map by_name;            // into `tensors`
    json_t *left[REASON_COUNT]; // each has the labels of slots that are not offered as its keys

    dtf_adam_rules adam;
    dtf_tf_counts counts;
    dtf_arena arena;
};

static size_t entry_count(const dtf_tf_checkpoint *self) {
    return self->bundle ? self->bundle->count : 0;
}

// The job has checked its rules. A variable without one has SGD's, which keeps nothing.
static dtf_optimizer parse_rule(json_t *written) {
    dtf_optimizer rule = {0};
    if (written)
        dtf_status_free(dtf_optimizer_parse(written, &rule));
    return rule;
}

static const dtf_node *find_variable(const dtf_tf_checkpoint *self, const char *name) {
    const dtf_node *node = name ? dtf_graph_find(self->job->graph, name) : NULL;
    return node && dtf_is_variable(node) ? node : NULL;
}

typedef struct {
    dtf_optimizer rule;
    const char *slots[DTF_MAX_SLOTS + 2]; // that it may have, with "ema"; ended by NULL
} keeping;

static keeping keeping_of(const dtf_job *job, const dtf_node *variable) {
    const dtf_variable_params *params = variable->params;
    if (!params->trainable || params->spec.dtype != DTF_FLOAT32)
        return (keeping){0};
    keeping kept = {.rule = parse_rule(dtf_job_optimizer_for(job, variable))};
    dtf_slot slots[DTF_MAX_SLOTS];
    int count = dtf_optimizer_slots(&kept.rule, slots);
    for (int i = 0; i < count; i++)
        kept.slots[i] = slots[i].name;
    kept.slots[count] = job->train.has_ema ? "ema" : NULL;
    return kept;
}

static bool keeps(const keeping *kept, const char *slot) {
    for (const char *const *each = kept->slots; slot && *each; each++)
        if (strcmp(*each, slot) == 0)
            return true;
    return false;
}

// --- Linking

static void leave(dtf_tf_checkpoint *self, reason why, const dtf_tf_entry_role *role) {
    if (!self->left[why])
        self->left[why] = json_object();
    json_object_set_new(self->left[why], role->label, json_true());
}

// Keras' momentum is a sum of gradients that were each multiplied by the rate of their step. That can go on in dtf's
// form only at a rate that stays.
static float scale_of(const dtf_tf_entry_role *role, const dtf_schedule *schedule) {
    if (!role->includes_rate)
        return 1;
    return schedule->schedule == DTF_CONSTANT_RATE && !schedule->warmup_steps ? -(float)schedule->initial : 0;
}

// Its name is NULL if the job cannot take it.
static dtf_tf_link link_slot(dtf_tf_checkpoint *self, size_t index) {
    const dtf_tf_entry *entry = &self->bundle->entries[index];
    const dtf_tf_entry_role *role = &self->roles[index];
    const dtf_node *variable = role->of ? find_variable(self, self->names[role->of - self->bundle->entries]) : NULL;
    if (!role->of && role->slot)
        leave(self, OWNER_UNCLEAR, role);
    if (!variable || !((const dtf_variable_params *)variable->params)->trainable)
        return (dtf_tf_link){0};
    keeping kept = keeping_of(self->job, variable);
    float scale = scale_of(role, &kept.rule.schedule);
    if (keeps(&kept, role->slot) && scale != 0)
        return (dtf_tf_link){dtf_arena_format(&self->arena, "%s/%s", variable->name, role->slot), entry->key, entry,
                             scale};
    leave(self, keeps(&kept, role->slot) ? RATE_VARIES : NOT_KEPT, role);
    return (dtf_tf_link){0};
}

// The rows of the tensor that the entry holds; -1 if it holds only parts of them.
static int64_t rows_in(const dtf_tf_entry *entry) {
    int64_t rows = 0;
    for (const dtf_tf_slice *slice = entry->slices; slice < entry->slices + entry->slice_count; slice++) {
        const dtf_shape *whole = &entry->spec.shape;
        if (dtf_shape_span(&slice->shape, 1, whole->rank) != dtf_shape_span(whole, 1, whole->rank))
            return -1;
        rows += slice->shape.dims[0];
    }
    return rows;
}

// Slim's scripts average a BatchNorm's statistics too, and evaluate with that. dtf's averages go with the statistics
// themselves, so those take the place of an average that would be out of date.
static void place_statistic(dtf_tf_checkpoint *self, size_t index) {
    const dtf_tf_entry *entry = &self->bundle->entries[index];
    const dtf_tf_entry_role *role = &self->roles[index];
    const dtf_node *variable = role->of ? find_variable(self, self->names[role->of - self->bundle->entries]) : NULL;
    if (variable && self->job->train.has_ema && role->slot && strcmp(role->slot, "ema") == 0 &&
        !((const dtf_variable_params *)variable->params)->trainable && strstr(role->of->key, "moving_"))
        DTF_PUSH(&self->places, (dtf_tf_link){variable->name, entry->key, entry, 1});
}

// A slot is taken if its entries hold each row once between them: two optimizers may have left it.
static void link_entries(dtf_tf_checkpoint *self) {
    DTF_AUTO_FREE dtf_tf_link *links = DTF_NEW_ARRAY(dtf_tf_link, entry_count(self));
    DTF_AUTO_FREE double *rows = DTF_NEW_ARRAY(double, entry_count(self)); // at the first link of each name
    DTF_CLEANUP(dtf_map_free) dtf_map firsts = {0};
    for (size_t i = 0; i < entry_count(self); i++) {
        const dtf_tf_entry *entry = &self->bundle->entries[i];
        if (self->names[i])
            links[i] = (dtf_tf_link){self->names[i], entry->key, entry, 1};
        else if (self->roles[i].kind == DTF_TF_IS_SLOT)
            links[i] = link_slot(self, i);
        if (!links[i].name && self->roles[i].kind == DTF_TF_IS_SLOT)
            place_statistic(self, i);
        if (!links[i].name)
            continue;
        if (!dtf_map_get(&firsts, links[i].name))
            dtf_map_put(&firsts, links[i].name, &links[i]);
        int64_t own = entry->has_gaps ? rows_in(entry) : dtf_spec_rows(&entry->spec);
        rows[(dtf_tf_link *)dtf_map_get(&firsts, links[i].name) - links] += own < 0 ? NAN : (double)own;
    }
    for (size_t i = 0; i < entry_count(self); i++) {
        const dtf_tf_link *link = &links[i], *first = link->name ? dtf_map_get(&firsts, link->name) : NULL;
        if (first && !self->names[i] && rows[first - links] != (double)dtf_spec_rows(&link->entry->spec)) {
            leave(self, OWNER_UNCLEAR, &self->roles[i]);
            continue;
        }
        if (first && (!self->names[i] || find_variable(self, link->name)))
            DTF_PUSH(&self->places, *link);
        if (first == link)
            DTF_PUSH(&self->tensors, *link);
    }
    DTF_EACH (tensor, &self->tensors)
        dtf_map_put(&self->by_name, tensor->name, tensor);
}

static bool is_free(const dtf_tf_checkpoint *self, const char *key) {
    return !self->bundle || !dtf_tf_bundle_find(self->bundle, key);
}

// A slot's usual key may be taken by one that the job could not use, and dtf's own name then keeps them apart.
static void add_places(dtf_tf_checkpoint *self, const dtf_node *variable, const char *new_key) {
    const dtf_tf_link *own = dtf_tf_checkpoint_find(self, variable->name);
    if (!own)
        DTF_PUSH(&self->places, (dtf_tf_link){variable->name, new_key, NULL, 1});
    keeping kept = keeping_of(self->job, variable);
    for (const char *const *slot = kept.slots; *slot; slot++) {
        const char *name = dtf_arena_format(&self->arena, "%s/%s", variable->name, *slot);
        const char *key = dtf_arena_format(&self->arena, "%s/%s", own ? own->key : new_key,
                                           dtf_tf_usual_label(*slot, kept.rule.centered));
        if (!dtf_tf_checkpoint_find(self, name))
            DTF_PUSH(&self->places, (dtf_tf_link){name, is_free(self, key) ? key : name, NULL, 1});
    }
}

// `variables` are those of the model whose checkpoint it is, or NULL.
static void add_new_places(dtf_tf_checkpoint *self, const dtf_tf_variables *variables) {
    DTF_CLEANUP(dtf_map_free) dtf_map keys = {0};
    dtf_tf_counter step = {"global_step", DTF_INT64, 0};
    for (size_t i = 0; variables && i < variables->all.count; i++) {
        const dtf_tf_variable *variable = variables->all.items[i];
        if (variable->weight && variable->key)
            dtf_map_put(&keys, variable->weight->name, (void *)variable->key);
        if (variable->role == DTF_TF_GLOBAL_STEP && variable->key)
            step = (dtf_tf_counter){variable->key, variable->spec.dtype, 0};
    }
    DTF_EACH (variable, &self->job->variables) {
        const char *key = dtf_map_get(&keys, (*variable)->name);
        add_places(self, *variable, key ? key : (*variable)->name);
    }
    step.value = (double)self->counts.start.global_step;
    if (!self->counts.steps.count && is_free(self, step.key))
        DTF_PUSH(&self->counts.steps, step);
    const dtf_optimizer *adam = self->adam.items;
    bool adds_moments = false;
    DTF_EACH (place, &self->places)
        adds_moments |= !place->entry && strstr(place->name, "/adam_m");
    if (adam && adds_moments && is_free(self, "beta1_power") && is_free(self, "beta2_power") &&
        !self->counts.powers.count)
        DTF_PUSH(&self->counts.powers, (dtf_tf_powers){{"beta1_power", "beta2_power"}, {adam->beta1, adam->beta2}});
}

static dtf_tf_checkpoint *checkpoint_new(const dtf_job *job, dtf_tf_bundle *bundle, const Tf__MetaGraph *meta) {
    dtf_tf_checkpoint *self = DTF_NEW(dtf_tf_checkpoint);
    *self = (dtf_tf_checkpoint){job, bundle, .roles = bundle ? dtf_tf_find_roles(bundle, meta) : NULL};
    self->names = DTF_ARENA_ARRAY(&self->arena, const char *, entry_count(self));
    DTF_EACH (written, &job->train.optimizers) {
        dtf_optimizer rule = parse_rule(*written);
        if (rule.type == DTF_ADAM || rule.type == DTF_ADAMW)
            DTF_PUSH(&self->adam, rule);
    }
    return self;
}

// A GAN has an Adam for each network. The powers of one that the run does not go on with must stay with its moments.
static void set_aside_idle_powers(dtf_tf_checkpoint *self) {
    DTF_AUTO_FREE bool *is_known = DTF_NEW_ARRAY(bool, entry_count(self) + 1),
                       *is_used = DTF_NEW_ARRAY(bool, entry_count(self) + 1);
    bool any_is_used = false;
    for (size_t i = 0; i < entry_count(self); i++) {
        const dtf_tf_entry *power = self->roles[i].power;
        const dtf_node *variable = power ? find_variable(self, self->names[i]) : NULL;
        keeping kept = variable ? keeping_of(self->job, variable) : (keeping){0};
        if (power)
            is_known[power - self->bundle->entries] = true;
        if (keeps(&kept, "adam_m"))
            any_is_used = is_used[power - self->bundle->entries] = true;
    }
    for (size_t i = 0; any_is_used && i < entry_count(self); i++)
        if (is_known[i] && !is_used[i] && self->roles[i].kind == DTF_TF_IS_BETA1_POWER)
            self->roles[i].kind = DTF_TF_IS_BOOKKEEPING;
}

// Takes over `status`, that of naming the entries.
static dtf_status complete(dtf_tf_checkpoint *self, const dtf_tf_variables *variables, dtf_status status,
                           dtf_tf_checkpoint **out) {
    if (!status && self->bundle) {
        set_aside_idle_powers(self);
        status = dtf_tf_counts_read(self->bundle, self->roles, &self->adam, &self->counts);
    }
    if (status) {
        dtf_tf_checkpoint_close(self);
        return status;
    }
    link_entries(self);
    add_new_places(self, variables);
    *out = self;
    return DTF_OK;
}

dtf_status dtf_tf_checkpoint_open(const char *path, const dtf_job *job, const dtf_models *models,
                                  const char *const *renames, size_t rename_count, dtf_tf_checkpoint **out) {
    const Tf__MetaGraph *meta = NULL;
    DTF_EACH (model, models)
        meta = meta || !model->tensorflow ? meta : model->tensorflow->file->meta;
    dtf_tf_bundle *bundle = NULL;
    DTF_TRY(dtf_tf_bundle_open(path, &bundle));
    dtf_tf_checkpoint *self = checkpoint_new(job, bundle, meta);
    self->opened = bundle;
    return complete(
        self, NULL,
        dtf_tf_name_entries(bundle, self->roles, job, models, renames, rename_count, &self->arena, self->names), out);
}

dtf_status dtf_tf_checkpoint_of_model(const dtf_model *model, const dtf_job *job, dtf_tf_checkpoint **out) {
    const dtf_tf_model *own = model ? model->tensorflow : NULL;
    const dtf_tf_variables *variables = own ? own->variables : NULL;
    dtf_tf_checkpoint *self = checkpoint_new(job, own ? variables->checkpoint : NULL, own ? own->file->meta : NULL);
    if (own && self->bundle) {
        dtf_tf_name_weights(model, self->names);
        DTF_EACH (variable, &variables->all)
            if ((*variable)->role == DTF_TF_GLOBAL_STEP && dtf_tf_could_count((*variable)->entry))
                self->roles[(*variable)->entry - self->bundle->entries] =
                    (dtf_tf_entry_role){.kind = DTF_TF_IS_GLOBAL_STEP};
    }
    return complete(self, variables, DTF_OK, out);
}

void dtf_tf_checkpoint_close(dtf_tf_checkpoint *self) {
    if (!self)
        return;
    for (int why = 0; why < REASON_COUNT; why++)
        json_decref(self->left[why]);
    dtf_tf_counts_free(&self->counts);
    dtf_map_free(&self->by_name);
    free(self->places.items);
    free(self->tensors.items);
    free(self->roles);
    free(self->adam.items);
    dtf_tf_bundle_close(self->opened);
    dtf_arena_free(&self->arena);
    free(self);
}

const dtf_tf_bundle *dtf_tf_checkpoint_bundle(const dtf_tf_checkpoint *self) {
    return self->bundle;
}

// --- Reading

const dtf_tf_links *dtf_tf_checkpoint_tensors(const dtf_tf_checkpoint *self) {
    return &self->tensors;
}

const dtf_tf_link *dtf_tf_checkpoint_find(const dtf_tf_checkpoint *self, const char *name) {
    return dtf_map_get(&self->by_name, name);
}

static void unscale(const dtf_tf_link *tensor, float *values, size_t bytes) {
    for (size_t i = 0; tensor->scale != 1 && tensor->entry->spec.dtype == DTF_FLOAT32 && i < bytes / sizeof *values;
         i++)
        values[i] /= tensor->scale;
}

typedef struct {
    const dtf_tf_link *tensor;
    dtf_block_fn *take;
    void *context;
    int64_t offset; // of what is being streamed
} relay;

static dtf_status relay_block(void *context, int64_t offset, const void *bytes, size_t length) {
    const relay *to = context;
    DTF_AUTO_FREE float *values = memcpy(dtf_calloc(length, 1), bytes, length);
    unscale(to->tensor, values, length);
    return to->take(to->context, to->offset + offset, values, length);
}

static dtf_status stream_slices(const dtf_tf_checkpoint *self, const dtf_tf_entry *entry, relay to) {
    for (const dtf_tf_slice *slice = entry->slices; slice < entry->slices + entry->slice_count; slice++) {
        to.offset = slice->start[0] * dtf_spec_row_bytes(&entry->spec);
        DTF_TRY(
            dtf_tf_bundle_stream_rows(self->bundle, entry, slice->start[0], slice->shape.dims[0], relay_block, &to));
    }
    return DTF_OK;
}

dtf_status dtf_tf_checkpoint_stream(const dtf_tf_checkpoint *self, const dtf_tf_link *tensor, dtf_block_fn *take,
                                    void *context) {
    relay to = {tensor, take, context, 0};
    if (!tensor->entry->has_gaps || self->names[tensor->entry - self->bundle->entries])
        return tensor->scale == 1 ? dtf_tf_bundle_stream(self->bundle, tensor->entry, take, context)
                                  : dtf_tf_bundle_stream(self->bundle, tensor->entry, relay_block, &to);
    DTF_EACH (place, &self->places)
        if (strcmp(place->name, tensor->name) == 0)
            DTF_TRY(stream_slices(self, place->entry, to));
    return DTF_OK;
}

dtf_status dtf_tf_checkpoint_read(const dtf_tf_checkpoint *self, const dtf_tf_link *tensor, int64_t offset,
                                  int64_t length, void *out) {
    DTF_TRY(dtf_tf_bundle_read(self->bundle, tensor->entry, offset, length, out));
    unscale(tensor, out, (size_t)length);
    return DTF_OK;
}

bool dtf_tf_checkpoint_head_start(const dtf_tf_checkpoint *self, dtf_head_start *head_start) {
    *head_start = self->counts.start;
    return self->counts.is_known;
}

char *dtf_tf_checkpoint_slots_left(const dtf_tf_checkpoint *self) {
    static const char *const reasons[] = {
        [NOT_KEPT] = "the run keeps no slot of that meaning",
        [OWNER_UNCLEAR] = "it is not clear which variable or optimizer each belongs to",
        [RATE_VARIES] = "Keras' momentum includes the learning rate, so it converts only at a constant one",
    };
    dtf_text text = {0};
    for (int why = 0; why < REASON_COUNT; why++) {
        const char *label;
        json_t *value;
        int count = 0;
        json_object_foreach (self->left[why], label, value)
            if (count++ < MOST_LABELS_LISTED)
                dtf_text_printf(&text, "%s\"%.100s\"", count > 1 ? ", " : text.length ? "; " : "", label);
        if (count)
            dtf_text_printf(&text, "%s, as %s", count > MOST_LABELS_LISTED ? " and more" : "", reasons[why]);
    }
    return text.chars;
}

// --- Writing

const dtf_tf_links *dtf_tf_checkpoint_places(const dtf_tf_checkpoint *self) {
    return &self->places;
}

void dtf_tf_checkpoint_count(const dtf_tf_checkpoint *self, const dtf_head_start *head_start, int64_t step,
                             bool with_slots, dtf_tf_counters *counters) {
    dtf_head_start now = {head_start->global_step + step, head_start->adam_count + step};
    dtf_tf_counts_advance(&self->counts, &now, with_slots, counters);
}
