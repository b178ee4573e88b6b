// The routes about the cluster as a whole, most of which ask every task at once.
#include "master/registry.h"

#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "protocol/calls.h"

static const double ANSWER_SECONDS = 2;

typedef struct {
    dtf_status status;
    bool reached;
    void *reply; // a message, unless there is a status
} answer;

// Fills in an answer for each address.
static void ask_each(const dtf_master *master, const dtf_texts *addresses, dtf_http_request request,
                     const dtf_message_type *reply_type, answer *answers) {
    dtf_http_set *set = dtf_http_set_new(master->roster.credentials);
    request.timeout = ANSWER_SECONDS;
    for (size_t i = 0; i < addresses->count; i++) {
        request.address = addresses->items[i];
        dtf_http_start(set, (int64_t)i, &request);
    }
    dtf_http_completion done;
    while (dtf_http_open_count(set) > 0) {
        if (!dtf_http_next(set, dtf_now() + ANSWER_SECONDS, &done))
            continue;
        answer *own = &answers[done.tag];
        own->reached = done.reached;
        own->status = done.status ? done.status : dtf_message_read(reply_type, done.reply, &own->reply);
        json_decref(done.reply);
    }
    dtf_http_set_free(set);
}

static void free_answers(answer *answers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        dtf_message_free(answers[i].reply);
        dtf_status_free(answers[i].status);
    }
    free(answers);
}

typedef struct {
    dtf_cluster cluster;
    answer *answers; // one a task
} census;

static void free_census(census *taken) {
    free_answers(taken->answers, taken->cluster.tasks.count);
    dtf_cluster_free(&taken->cluster);
}

#define CENSUS DTF_CLEANUP(free_census) census

static census ask_all(dtf_master *master, const char *method, const char *path, const json_t *body,
                      const dtf_message_type *reply_type) {
    census taken;
    dtf_roster_copy(&master->roster, &taken.cluster);
    taken.answers = DTF_NEW_ARRAY(answer, taken.cluster.tasks.count);
    DTF_AUTO_FREE dtf_texts addresses = {0};
    DTF_EACH (task, &taken.cluster.tasks)
        DTF_PUSH(&addresses, task->address);
    ask_each(master, &addresses, (dtf_http_request){.method = method, .path = path, .body = body}, reply_type,
             taken.answers);
    return taken;
}

static census describe_all(dtf_master *master) {
    return ask_all(master, "GET", "/v1/task", NULL, &dtf_task_description_type);
}

// --- The documents of dtf-inspect

// A task is up only if a run would take it.
static dtf_status check_task(const dtf_roster *roster, const dtf_cluster_task *task, const answer *given) {
    DTF_TRY(dtf_status_copy(given->status));
    const dtf_task_description *description = given->reply;
    if (strcmp(description->name, task->name) != 0)
        return dtf_invalid("the task there is %s", description->name);
    bool joined = !dtf_cluster_find(&roster->spec, task->job, task->index);
    return joined ? DTF_OK : dtf_roster_check_spec(roster, task->name, description->cluster);
}

static json_t *describe_task(const dtf_roster *roster, const dtf_cluster_task *task, const answer *given) {
    dtf_status fault = check_task(roster, task, given);
    bool up = !fault;
    json_t *entry =
        json_pack("{s:s, s:s, s:s}", "name", task->name, "address", task->address, "state", up ? "up" : "down");
    if (up) {
        json_object_update_missing(entry, dtf_message_json(given->reply));
        json_object_del(entry, "cluster");
    } else {
        json_object_set_new(entry, "devices", json_array());
        json_object_set_new(entry, "error", dtf_json_text(fault->message));
    }
    dtf_status_free(fault);
    return entry;
}

static dtf_status show_cluster(void *context, const dtf_request *request, json_t **reply) {
    (void)request;
    dtf_master *master = context;
    CENSUS taken = describe_all(master);
    json_t *tasks = json_array();
    for (size_t i = 0; i < taken.cluster.tasks.count; i++)
        json_array_append_new(tasks, describe_task(&master->roster, &taken.cluster.tasks.items[i], &taken.answers[i]));
    *reply = json_pack("{s:s, s:o}", "master", master->roster.address, "tasks", tasks);
    return DTF_OK;
}

static dtf_status show_variables(void *master, const dtf_request *request, json_t **reply) {
    (void)request;
    CENSUS taken = ask_all(master, "GET", "/v1/task/variables", NULL, &dtf_variable_list_type);
    json_t *tensors = json_array(), *down = json_array();
    for (size_t task = 0; task < taken.cluster.tasks.count; task++) {
        json_auto_t *name = json_string(taken.cluster.tasks.items[task].name);
        const dtf_variable_list *list = taken.answers[task].reply;
        if (!list) {
            json_array_append(down, name);
            continue;
        }
        DTF_EACH (tensor, &list->tensors) {
            json_t *entry = dtf_stored_description_write(tensor);
            json_object_set(entry, "task", name);
            json_array_append_new(tensors, entry);
        }
    }
    *reply = json_pack("{s:o, s:o}", "tensors", tensors, "down", down);
    return DTF_OK;
}

// --- Runs

// Keeps the first word on each run.
static void add_run(dtf_run_list *list, dtf_run_summary run, const char *master) {
    DTF_EACH (listed, &list->runs)
        if (strcmp(listed->run, run.run) == 0)
            return;
    run.master = master;
    DTF_PUSH(&list->runs, run);
}

// Every task is a master, and the tasks know of any other master that has a run on them.
static dtf_texts other_masters(const dtf_master *master, const census *taken) {
    dtf_texts addresses = {0};
    DTF_CLEANUP(dtf_map_free) dtf_map seen = {0};
    dtf_map_put(&seen, master->roster.public_address, &seen);
    for (size_t i = 0; i < taken->cluster.tasks.count; i++) {
        const dtf_task_description *task = taken->answers[i].reply;
        for (size_t run = 0; task && run <= task->masters.count; run++) {
            const char *address = run ? task->masters.items[run - 1].master : taken->cluster.tasks.items[i].address;
            if (!dtf_map_get(&seen, address))
                DTF_PUSH(&addresses, address);
            dtf_map_put(&seen, address, &seen);
        }
    }
    return addresses;
}

static dtf_status show_all_runs(void *context, const dtf_request *request, json_t **reply) {
    (void)request;
    dtf_master *master = context;
    CENSUS taken = describe_all(master);
    DTF_AUTO_FREE dtf_texts masters = other_masters(master, &taken);
    answer *answers = DTF_NEW_ARRAY(answer, masters.count);
    ask_each(master, &masters, (dtf_http_request){.method = "GET", .path = "/v1/runs"}, &dtf_run_list_type, answers);

    DTF_AUTO_FREE dtf_run_list all = {0};
    DTF_CLEANUP(dtf_runs_release) dtf_runs own = dtf_master_runs(master);
    DTF_EACH (run, &own)
        add_run(&all, dtf_run_summarize(*run), master->roster.public_address);
    for (size_t i = 0; i < masters.count; i++)
        if (answers[i].reply)
            DTF_EACH (run, &((const dtf_run_list *)answers[i].reply)->runs)
                add_run(&all, *run, masters.items[i]);
    for (size_t i = 0; i < taken.cluster.tasks.count; i++)
        if (taken.answers[i].reply)
            DTF_EACH (run, &((const dtf_task_description *)taken.answers[i].reply)->masters)
                add_run(&all,
                        (dtf_run_summary){run->run, .state = DTF_RUN_IS_ORPHANED, .step = -1, .steps = -1,
                                          .detached = run->detached},
                        run->master);
    *reply = dtf_run_list_write(&all);
    free_answers(answers, masters.count);
    return DTF_OK;
}

static bool any_found(const census *taken) {
    for (size_t i = 0; i < taken->cluster.tasks.count; i++)
        if (taken->answers[i].reply && ((const dtf_found_reply *)taken->answers[i].reply)->found)
            return true;
    return false;
}

static dtf_status cancel_orphan(void *master, const dtf_request *request, json_t **reply) {
    DTF_TRY(dtf_check_run_id(request->wildcards[0]));
    DTF_AUTO_FREE char *path = dtf_call_path(DTF_CALL_DROP, request->wildcards[0]);
    json_auto_t *body = dtf_drop_request_write(&(dtf_drop_request){.reason = DTF_DROP_CANCELLED});
    CENSUS taken = ask_all(master, "POST", path, body, &dtf_found_reply_type);
    *reply = dtf_found_reply_write(&(dtf_found_reply){any_found(&taken)});
    return DTF_OK;
}

static dtf_status recall_end(void *master, const dtf_request *request, json_t **reply) {
    DTF_TRY(dtf_check_run_id(request->wildcards[0]));
    DTF_AUTO_FREE char *path = dtf_call_path(DTF_CALL_RECALL, request->wildcards[0]);
    CENSUS taken = ask_all(master, "POST", path, NULL, &dtf_recall_reply_type);
    dtf_recall_reply first = {0};
    for (size_t i = 0; i < taken.cluster.tasks.count && !first.end; i++)
        if (taken.answers[i].reply)
            first = *(const dtf_recall_reply *)taken.answers[i].reply;
    *reply = dtf_recall_reply_write(&first);
    return DTF_OK;
}

// --- Changing the cluster

static dtf_status reset_container(void *context, const dtf_request *request, json_t **reply) {
    dtf_master *master = context;
    DTF_AUTO_MESSAGE dtf_reset_request *reset = NULL;
    DTF_TRY(dtf_reset_request_read(request->body, &reset));
    if (!*reset->container)
        return dtf_invalid("a reset needs \"container\", a name");
    // A run may use the container on some tasks only, and the others must then keep their parts too.
    json_auto_t *check = dtf_reset_request_write(&(dtf_reset_request){reset->container, .check = true});
    CENSUS checked = ask_all(master, "POST", "/v1/task/reset", check, &dtf_found_reply_type);
    for (size_t i = 0; i < checked.cluster.tasks.count; i++)
        if (checked.answers[i].reached)
            DTF_TRY_IN(dtf_status_copy(checked.answers[i].status), "%s", checked.cluster.tasks.items[i].name);
    CENSUS taken = ask_all(master, "POST", "/v1/task/reset", request->body, &dtf_found_reply_type);
    for (size_t i = 0; i < taken.cluster.tasks.count; i++) {
        const dtf_cluster_task *task = &taken.cluster.tasks.items[i];
        // A worker that joined may have gone for good.
        if (taken.answers[i].reached || dtf_cluster_find(&master->roster.spec, task->job, task->index))
            DTF_TRY_IN(dtf_status_copy(taken.answers[i].status), "%s", task->name);
    }
    *reply = dtf_found_reply_write(&(dtf_found_reply){any_found(&taken)});
    return DTF_OK;
}

static dtf_status shut_down(void *context, const dtf_request *request, json_t **reply) {
    (void)request, (void)reply;
    dtf_master *master = context;
    census taken = ask_all(master, "POST", "/v1/task/shutdown", NULL, &dtf_empty_message_type);
    free_census(&taken);
    if (master->on_shutdown)
        master->on_shutdown(master->shutdown_context);
    return DTF_OK;
}

static dtf_status join(void *context, const dtf_request *request, json_t **reply) {
    dtf_master *master = context;
    DTF_AUTO_MESSAGE dtf_join_request *worker = NULL;
    DTF_TRY(dtf_join_request_read(request->body, &worker));
    return dtf_roster_join(&master->roster, worker->address, (int)worker->index, reply);
}

const dtf_route dtf_master_cluster_routes[] = {
    {.method = "GET", .pattern = "/v1/cluster", .handler = show_cluster},
    {.method = "GET", .pattern = "/v1/cluster/runs", .handler = show_all_runs},
    {.method = "GET", .pattern = "/v1/cluster/runs/*/end", .handler = recall_end},
    {.method = "POST", .pattern = "/v1/cluster/runs/*/cancel", .handler = cancel_orphan},
    {.method = "GET", .pattern = "/v1/variables", .handler = show_variables},
    {.method = "POST", .pattern = "/v1/reset", .handler = reset_container},
    {.method = "POST", .pattern = "/v1/shutdown", .handler = shut_down},
    {.method = "POST", .pattern = "/v1/join", .handler = join},
    {0},
};
