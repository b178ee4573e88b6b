// The routes about the cluster as a whole, most of which ask every task at once.
#include "master/registry.h"

#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"

static const double ANSWER_SECONDS = 2;

typedef struct {
    dtf_cluster cluster;
    dtf_http_completion *answers; // one a task
} census;

static void free_census(census *taken) {
    for (size_t i = 0; i < taken->cluster.tasks.count; i++) {
        json_decref(taken->answers[i].reply);
        dtf_status_free(taken->answers[i].status);
    }
    free(taken->answers);
    dtf_cluster_free(&taken->cluster);
}

#define CENSUS DTF_CLEANUP(free_census) census

static census ask_all(dtf_master *master, const char *method, const char *path, const json_t *body) {
    census taken;
    dtf_roster_copy(&master->roster, &taken.cluster);
    size_t count = taken.cluster.tasks.count;
    taken.answers = DTF_NEW_ARRAY(dtf_http_completion, count);
    dtf_http_set *set = dtf_http_set_new(master->roster.credentials);
    for (size_t i = 0; i < count; i++)
        dtf_http_start(set, (int64_t)i,
                       &(dtf_http_request){taken.cluster.tasks.items[i].address, method, path, body, ANSWER_SECONDS});
    dtf_http_completion completion;
    while (dtf_http_open_count(set) > 0)
        if (dtf_http_next(set, dtf_now() + ANSWER_SECONDS, &completion))
            taken.answers[completion.tag] = completion;
    dtf_http_set_free(set);
    return taken;
}

// A task is up only if a run would take it.
static dtf_status check_task(const dtf_roster *roster, const dtf_cluster_task *task,
                             const dtf_http_completion *answer) {
    DTF_TRY(dtf_status_copy(answer->status));
    const char *name = dtf_json_string_at(answer->reply, "name");
    if (strcmp(name, task->name) != 0)
        return dtf_invalid("the task there is %s", name);
    bool joined = !dtf_cluster_find(&roster->spec, task->job, task->index);
    return joined ? DTF_OK : dtf_roster_check_spec(roster, name, answer->reply);
}

static json_t *describe_task(const dtf_roster *roster, const dtf_cluster_task *task,
                             const dtf_http_completion *answer) {
    dtf_status fault = check_task(roster, task, answer);
    bool up = !fault;
    json_t *entry =
        json_pack("{s:s, s:s, s:s}", "name", task->name, "address", task->address, "state", up ? "up" : "down");
    if (up) {
        json_object_update_missing(entry, answer->reply);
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
    CENSUS taken = ask_all(master, "GET", "/v1/task", NULL);
    json_t *tasks = json_array();
    for (size_t i = 0; i < taken.cluster.tasks.count; i++)
        json_array_append_new(tasks, describe_task(&master->roster, &taken.cluster.tasks.items[i], &taken.answers[i]));
    *reply = json_pack("{s:s, s:o}", "master", master->roster.address, "tasks", tasks);
    return DTF_OK;
}

static dtf_status show_variables(void *master, const dtf_request *request, json_t **reply) {
    (void)request;
    CENSUS taken = ask_all(master, "GET", "/v1/task/variables", NULL);
    json_t *tensors = json_array(), *down = json_array();
    for (size_t task = 0; task < taken.cluster.tasks.count; task++) {
        json_auto_t *name = json_string(taken.cluster.tasks.items[task].name);
        if (taken.answers[task].status)
            json_array_append(down, name);
        size_t i;
        json_t *tensor;
        json_array_foreach (json_object_get(taken.answers[task].reply, "tensors"), i, tensor) {
            json_object_set(tensor, "task", name);
            json_array_append(tensors, tensor);
        }
    }
    *reply = json_pack("{s:o, s:o}", "tensors", tensors, "down", down);
    return DTF_OK;
}

// Keeps the first word on each run.
static void add_runs(const json_t *runs, const char *master, json_t *by_id) {
    size_t i;
    json_t *run;
    json_array_foreach (runs, i, run) {
        json_object_set_new(run, "master", dtf_json_text(master));
        if (!json_object_get(by_id, dtf_json_string_at(run, "run")))
            json_object_set(by_id, dtf_json_string_at(run, "run"), run);
    }
}

// `addresses` is an object, for its keys.
static void ask_masters(dtf_master *master, json_t *addresses, json_t *by_id) {
    DTF_AUTO_FREE DTF_VEC(const char *) asked = {0};
    dtf_http_set *set = dtf_http_set_new(master->roster.credentials);
    const char *address;
    json_t *unused;
    json_object_foreach (addresses, address, unused) {
        dtf_http_start(set, (int64_t)asked.count,
                       &(dtf_http_request){address, "GET", "/v1/runs", NULL, ANSWER_SECONDS});
        DTF_PUSH(&asked, address);
    }
    dtf_http_completion answer;
    while (asked.count && dtf_http_open_count(set) > 0) {
        if (!dtf_http_next(set, dtf_now() + ANSWER_SECONDS, &answer))
            continue;
        add_runs(json_object_get(answer.reply, "runs"), asked.items[answer.tag], by_id);
        json_decref(answer.reply);
        dtf_status_free(answer.status);
    }
    dtf_http_set_free(set);
}

// Every task is a master, and the tasks know of any other master that has a run on them.
static dtf_status show_all_runs(void *context, const dtf_request *request, json_t **reply) {
    (void)request;
    dtf_master *master = context;
    json_auto_t *by_id = json_object(), *addresses = json_object(), *on_tasks = json_object();
    json_auto_t *own = dtf_master_list_runs(master);
    add_runs(own, master->roster.public_address, by_id);
    CENSUS taken = ask_all(master, "GET", "/v1/task", NULL);
    for (size_t i = 0; i < taken.cluster.tasks.count; i++) {
        if (!taken.answers[i].status)
            json_object_set_new(addresses, taken.cluster.tasks.items[i].address, json_true());
        json_object_update(on_tasks, json_object_get(taken.answers[i].reply, "masters"));
    }
    const char *id;
    json_t *value, *runs = json_array();
    json_object_foreach (on_tasks, id, value)
        if (json_string_length(value))
            json_object_set_new(addresses, json_string_value(value), json_true());
    json_object_del(addresses, master->roster.public_address);
    ask_masters(master, addresses, by_id);
    json_object_foreach (on_tasks, id, value)
        if (!json_object_get(by_id, id))
            json_object_set_new(by_id, id,
                                json_pack("{s:s, s:s, s:O}", "run", id, "state", "orphaned", "master", value));
    json_object_foreach (by_id, id, value)
        json_array_append(runs, value);
    *reply = json_pack("{s:o}", "runs", runs);
    return DTF_OK;
}

static dtf_status reset_container(void *context, const dtf_request *request, json_t **reply) {
    dtf_master *master = context;
    if (!*dtf_json_string_at(request->body, "container"))
        return dtf_invalid("a reset needs \"container\", a name");
    // A run may use the container on some tasks only, and the others must then keep their parts too.
    json_auto_t *check =
        json_pack("{s:O, s:b}", "container", json_object_get(request->body, "container"), "check", true);
    CENSUS checked = ask_all(master, "POST", "/v1/task/reset", check);
    for (size_t i = 0; i < checked.cluster.tasks.count; i++)
        if (checked.answers[i].reached)
            DTF_TRY_IN(dtf_status_copy(checked.answers[i].status), "%s", checked.cluster.tasks.items[i].name);
    CENSUS taken = ask_all(master, "POST", "/v1/task/reset", request->body);
    bool found = false;
    for (size_t i = 0; i < taken.cluster.tasks.count; i++) {
        const dtf_cluster_task *task = &taken.cluster.tasks.items[i];
        // A worker that joined may have gone for good.
        if (taken.answers[i].reached || dtf_cluster_find(&master->roster.spec, task->job, task->index))
            DTF_TRY_IN(dtf_status_copy(taken.answers[i].status), "%s", task->name);
        found = found || dtf_json_bool_at(taken.answers[i].reply, "found");
    }
    *reply = json_pack("{s:b}", "found", found);
    return DTF_OK;
}

static dtf_status shut_down(void *context, const dtf_request *request, json_t **reply) {
    (void)request, (void)reply;
    dtf_master *master = context;
    census taken = ask_all(master, "POST", "/v1/task/shutdown", NULL);
    free_census(&taken);
    if (master->on_shutdown)
        master->on_shutdown(master->shutdown_context);
    return DTF_OK;
}

static dtf_status join(void *context, const dtf_request *request, json_t **reply) {
    dtf_master *master = context;
    const json_t *given = json_object_get(request->body, "index");
    json_int_t index = given ? json_integer_value(given) : -1;
    if (given && (!json_is_integer(given) || index < 0 || index >= INT_MAX))
        return dtf_invalid("a join's \"index\" must be a number from 0");
    return dtf_roster_join(&master->roster, dtf_json_string_at(request->body, "address"), (int)index, reply);
}

const dtf_route dtf_master_cluster_routes[] = {
    {.method = "GET", .pattern = "/v1/cluster", .handler = show_cluster},
    {.method = "GET", .pattern = "/v1/cluster/runs", .handler = show_all_runs},
    {.method = "GET", .pattern = "/v1/variables", .handler = show_variables},
    {.method = "POST", .pattern = "/v1/reset", .handler = reset_container},
    {.method = "POST", .pattern = "/v1/shutdown", .handler = shut_down},
    {.method = "POST", .pattern = "/v1/join", .handler = join},
    {0},
};
