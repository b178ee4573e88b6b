#include "lower/columns.h"

#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "data/source.h"
#include "front/sources.h"
#include "lower/bounds.h"
#include "lower/place_nodes.h"

static json_t **sources_by_id(const dtf_job *job, const dtf_job_split *split) {
    json_t **sources = DTF_NEW_ARRAY(json_t *, job->graph->nodes.count);
    DTF_EACH (source, split)
        sources[source->placeholder->id] = source->source;
    return sources;
}

static bool covers(json_t *const *sources, const dtf_nodes *placeholders) {
    DTF_EACH (placeholder, placeholders)
        if (!sources[(*placeholder)->id])
            return false;
    return true;
}

static bool has_batch(const dtf_node *placeholder) {
    return placeholder->outputs[0].shape.rank && placeholder->outputs[0].shape.dims[0] == dtf_dim_named(DTF_BATCH_NAME);
}

static void add_column(dtf_program_split *split, const dtf_node *placeholder, json_t *source, dtf_value_bound bound,
                       int64_t batch) {
    dtf_spec spec = placeholder->outputs[0];
    if (has_batch(placeholder))
        memmove(spec.shape.dims, spec.shape.dims + 1, (size_t)--spec.shape.rank * sizeof(int64_t));
    DTF_PUSH(&split->columns, (dtf_program_column){placeholder, .shape = spec.shape});
    dtf_column_request request = {placeholder->name, source, spec, bound, batch};
    json_array_append_new(split->requests, dtf_column_request_to_json(&request));
}

// With in-graph replication, data is read by the first worker.
int dtf_reader_of(const dtf_compiler *compiler, const dtf_node *placeholder, const dtf_placed_worker *worker) {
    const dtf_program *program = compiler->program;
    if (compiler->job->train.replication == DTF_IN_GRAPH)
        worker = compiler->workers.items;
    return dtf_task_of(program, dtf_placement_device(&program->placement, placeholder, worker->first_device));
}

static void list_readers(const dtf_compiler *compiler, dtf_program_split *split, size_t worker_count) {
    dtf_program *program = compiler->program;
    DTF_AUTO_FREE bool *reads = DTF_NEW_ARRAY(bool, program->task_count);
    DTF_EACH (column, &split->columns)
        for (size_t i = 0; i < worker_count; i++)
            reads[dtf_reader_of(compiler, column->placeholder, &compiler->workers.items[i])] = true;
    for (int task = 0; task < program->task_count; task++) {
        program->tasks[task].takes_part |= reads[task];
        if (reads[task])
            DTF_PUSH(&split->readers, task);
    }
}

static dtf_status no_source(const dtf_node *placeholder, dtf_action action) {
    if (action == DTF_ACTION_FETCH)
        return dtf_invalid("the placeholder \"%s\" is needed, but has no value; give it one with --feed %s=FILE.npy",
                           placeholder->name, placeholder->name);
    return dtf_invalid("the placeholder \"%s\" is needed, but data.eval has no source for it; add one, or give --input",
                       placeholder->name);
}

// For --input: every placeholder's source, evaluation's before training's, with that path.
static json_t *sources_at(const dtf_job *job, json_t *const *train, const dtf_nodes *placeholders, const char *path) {
    json_auto_t *sources = json_object();
    DTF_EACH (placeholder, placeholders)
        json_object_set_new(sources, (*placeholder)->name, json_null());
    DTF_EACH (each, &job->data.train)
        json_object_set(sources, each->placeholder->name, each->source);
    DTF_EACH (each, &job->data.eval)
        json_object_set_new(sources, each->placeholder->name,
                            dtf_source_like(each->source, train[each->placeholder->id]));
    return dtf_split_with_path(sources, path);
}

dtf_status dtf_plan_columns(dtf_compiler *compiler, const dtf_selection *selection, dtf_action action,
                            dtf_split *kind) {
    const dtf_job *job = compiler->job;
    dtf_program *program = compiler->program;
    DTF_AUTO_FREE json_t **train = sources_by_id(job, &job->data.train);
    DTF_AUTO_FREE json_t **eval = sources_by_id(job, &job->data.eval);
    DTF_AUTO_FREE dtf_nodes placeholders = {0};
    DTF_EACH (node, &job->graph->nodes)
        if (selection->used[(*node)->id] && dtf_node_is(*node, "Placeholder"))
            DTF_PUSH(&placeholders, *node);
    // Epochs need the data's size, even if the loss reads none of it.
    bool only_counted = !placeholders.count && action == DTF_ACTION_TRAIN && job->train.epochs > 0;
    if (only_counted)
        DTF_PUSH(&placeholders, job->data.train.items[0].placeholder);
    bool from_train = action == DTF_ACTION_TRAIN ||
                      (action == DTF_ACTION_FETCH && (covers(train, &placeholders) || !covers(eval, &placeholders)));
    *kind = from_train ? DTF_TRAIN_SPLIT : DTF_EVAL_SPLIT;
    if (!placeholders.count)
        return DTF_OK;
    DTF_TRY(dtf_check_column_count(placeholders.count));

    dtf_program_split *split = &program->splits[*kind];
    const char *input = from_train ? NULL : compiler->request.input;
    json_auto_t *redirected = input ? sources_at(job, train, &placeholders, input) : NULL;
    DTF_AUTO_FREE dtf_value_bound *bounds = dtf_find_bounds(selection);
    // An evaluation's metrics need not include the loss, and its labels are labels all the same.
    bool learns = action == DTF_ACTION_TRAIN || action == DTF_ACTION_EVAL;
    DTF_AUTO_FREE dtf_value_use *uses = dtf_find_uses(job->graph, learns ? NULL : selection->used);
    split->requests = json_array();
    int64_t batch = from_train ? dtf_train_batch_size(program) : program->eval_batch_size;
    DTF_EACH (each, &placeholders) {
        const dtf_node *node = *each;
        json_t *source = (from_train ? train : eval)[node->id];
        if (!source && !input && !compiler->request.offline)
            return no_source(node, action);
        if (input && !has_batch(node))
            return dtf_invalid("--input: the placeholder \"%s\" needs a shape that starts with -1, found %s",
                               node->name, dtf_shape_text(&node->outputs[0].shape).chars);
        if (input)
            source = json_object_get(redirected, node->name);
        json_auto_t *used = dtf_source_with_use(source, uses[node->id]);
        json_auto_t *compared = from_train ? json_incref(used) : dtf_source_like(used, train[node->id]);
        add_column(split, node, compared, bounds[node->id], action == DTF_ACTION_FETCH ? batch : 0);
    }
    list_readers(compiler, split, only_counted || action == DTF_ACTION_FETCH ? 1 : compiler->workers.count);
    return DTF_OK;
}

// --- Named sizes

// The number of the name of an example's axis, or 0.
static int name_of(const dtf_program *program, const dtf_program_column *column, int axis) {
    int64_t dim = column->placeholder->outputs[0].shape.dims[axis + has_batch(column->placeholder)];
    int name = dim < 0 ? program->job->graph->dim_names.count : 0;
    while (name && dtf_dim_named(name) != dim)
        name--;
    return name;
}

dtf_status dtf_check_named_sizes(const dtf_program *program, dtf_split kind) {
    const dtf_program_column *first[DTF_MAX_DIM_NAMES + 1] = {0};
    int64_t sizes[DTF_MAX_DIM_NAMES + 1] = {0};
    DTF_EACH (column, &program->splits[kind].columns) {
        for (int axis = 0; axis < column->shape.rank; axis++) {
            int name = name_of(program, column, axis);
            if (name && first[name] && sizes[name] != column->shape.dims[axis])
                return dtf_invalid("data.%s: \"%s\" is %" PRId64 " for \"%s\", but %" PRId64
                                   " for \"%s\"; axes of one name have one size",
                                   dtf_split_names[kind], program->job->graph->dim_names.names[name], sizes[name],
                                   first[name]->placeholder->name, column->shape.dims[axis], column->placeholder->name);
            first[name] = column;
            sizes[name] = column->shape.dims[axis];
        }
    }
    return DTF_OK;
}

static bool is_carried(const dtf_program_split *split, const dtf_program_column *column) {
    const json_t *request = json_array_get(split->requests, (size_t)(column - split->columns.items));
    return json_object_get(json_object_get(request, "source"), DTF_CARRIED_NAMES_KEY);
}

dtf_status dtf_with_named_sizes(dtf_status status, const dtf_compiler *compiler, dtf_split split) {
    const dtf_program *program = compiler->program;
    bool listed[DTF_MAX_DIM_NAMES + 1] = {0};
    DTF_AUTO_FREE dtf_text sizes = {0};
    DTF_EACH (column, &program->splits[split].columns) {
        bool carried = is_carried(&program->splits[split], column);
        for (int axis = 0; status && !carried && axis < column->shape.rank; axis++) {
            int name = name_of(program, column, axis);
            if (name && !listed[name])
                dtf_text_printf(&sizes, "%s\"%s\" is %" PRId64, sizes.length ? " and " : "",
                                program->job->graph->dim_names.names[name], column->shape.dims[axis]);
            listed[name] = true;
        }
    }
    if (!sizes.length)
        return status;
    return compiler->sizes_guessed ? dtf_context(status, "assuming, without opening the data, that %s", sizes.chars)
                                   : dtf_context(status, "where %s", sizes.chars);
}

static bool guess_split(dtf_program *program, dtf_program_split *split, int assumed,
                        int64_t sizes[DTF_MAX_DIM_NAMES + 1]) {
    bool assumes = false;
    DTF_EACH (column, &split->columns) {
        const json_t *request = json_array_get(split->requests, (size_t)(column - split->columns.items));
        int64_t window = dtf_json_int_at(json_object_get(request, "source"), "window");
        if (window > 0 && column->shape.rank == 1)
            sizes[name_of(program, column, 0)] = window;
    }
    DTF_EACH (column, &split->columns) {
        for (int axis = 0; axis < column->shape.rank; axis++) {
            int name = name_of(program, column, axis);
            if (name && !sizes[name]) {
                sizes[name] = assumed;
                assumes = true;
                DTF_PUSH(&program->warnings,
                         dtf_arena_format(&program->arena, "the data was not opened, so \"%s\" is taken to be %d",
                                          program->job->graph->dim_names.names[name], assumed));
            }
            column->shape.dims[axis] = name ? sizes[name] : column->shape.dims[axis];
        }
    }
    return assumes;
}

bool dtf_guess_sizes(dtf_program *program, int assumed) {
    bool assumes = false;
    int64_t sizes[DTF_MAX_DIM_NAMES + 1] = {0};
    program->compiler->sizes_guessed = true;
    for (dtf_program_split *split = program->splits; split < program->splits + DTF_SPLIT_COUNT; split++) {
        split->examples = program->eval_batch_size * (int64_t)program->compiler->workers.count;
        assumes |= guess_split(program, split, assumed, sizes);
    }
    return assumes;
}
