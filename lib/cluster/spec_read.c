// The forms in which a cluster spec is written.
#include "cluster/spec.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fields.h"
#include "base/json.h"
#include "base/number.h"
#include "base/text_file.h"

enum { MAX_FILE_BYTES = 16 * 1000 * 1000, MAX_JSON_MEMORY = 64 * 1000 * 1000 };

#define BLANKS " \t\r\n"
#define EXAMPLE "'ps|host:2222,worker|host:2223;host:2224'"

static char *trim(char *text) {
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

static dtf_status finish(dtf_status status, dtf_cluster *cluster) {
    if (!status && cluster->tasks.count == 0)
        status = dtf_invalid("the cluster has no tasks");
    if (status)
        dtf_cluster_free(cluster);
    return status;
}

// A separator may end the list, but an empty place within it would shift the indexes in silence, and is an error.
static dtf_status add_list(dtf_cluster *cluster, const char *job, const char *list, const char *separator) {
    DTF_AUTO_FREE char *copy = dtf_strdup(list);
    char *rest = trim(copy);
    for (int index = 0; rest && *rest; index++)
        DTF_TRY(dtf_cluster_add(cluster, job, index, trim(strsep(&rest, separator))));
    return DTF_OK;
}

static dtf_status add_jobs_from_string(dtf_cluster *cluster, const char *text) {
    DTF_AUTO_FREE char *copy = dtf_strdup(text);
    for (char *rest = trim(copy); rest && *rest;) {
        char *addresses = strsep(&rest, ",");
        const char *job = trim(strsep(&addresses, "|"));
        if (!addresses)
            return dtf_invalid("found \"%.100s\" where a job and '|' were expected, as in " EXAMPLE, job);
        DTF_TRY(add_list(cluster, job, addresses, ";"));
    }
    return DTF_OK;
}

static dtf_status add_task_from_json(dtf_cluster *cluster, const char *job, int index, const json_t *address) {
    if (!json_is_string(address))
        return dtf_invalid("%s: found %s, expected an address like \"host:2222\"", dtf_task_name(job, index).chars,
                           dtf_json_describe(address).chars);
    return dtf_cluster_add(cluster, job, index, json_string_value(address));
}

static dtf_status add_job_from_json(dtf_cluster *cluster, const char *job, json_t *tasks) {
    if (!json_is_array(tasks) && !json_is_object(tasks))
        return dtf_invalid("job \"%.100s\": found %s, expected a list of addresses, or a map from index to address",
                           job, dtf_json_describe(tasks).chars);
    size_t place;
    const char *key;
    json_t *address;
    json_array_foreach (tasks, place, address)
        DTF_TRY(add_task_from_json(cluster, job, (int)place, address));
    json_object_foreach (tasks, key, address) {
        int index;
        if (!dtf_parse_digits(key, INT_MAX, &index))
            return dtf_invalid("job \"%.100s\": found the key \"%.100s\", expected a task's index", job, key);
        DTF_TRY(add_task_from_json(cluster, job, index, address));
    }
    return DTF_OK;
}

static dtf_status add_jobs_from_json(dtf_cluster *cluster, json_t *jobs) {
    if (!json_is_object(jobs))
        return dtf_invalid("found %s, expected an object that maps each job to its addresses",
                           dtf_json_describe(jobs).chars);
    const char *job;
    json_t *tasks;
    json_object_foreach (jobs, job, tasks)
        DTF_TRY(add_job_from_json(cluster, job, tasks));
    return DTF_OK;
}

static dtf_status parse_json(const char *text, json_t **json) {
    return dtf_json_parse(text, strlen(text), MAX_JSON_MEMORY, json);
}

static bool is_json(const char *text) {
    char first = text[strspn(text, BLANKS)];
    return first == '{' || first == '[';
}

dtf_status dtf_cluster_from_json(json_t *json, dtf_cluster *cluster) {
    *cluster = (dtf_cluster){0};
    return finish(add_jobs_from_json(cluster, json), cluster);
}

dtf_status dtf_cluster_parse(const char *text, dtf_cluster *cluster) {
    *cluster = (dtf_cluster){0};
    if (!is_json(text))
        return finish(add_jobs_from_string(cluster, text), cluster);
    json_auto_t *json = NULL;
    DTF_TRY(parse_json(text, &json));
    return dtf_cluster_from_json(json, cluster);
}

dtf_status dtf_cluster_load(const char *text_or_path, dtf_cluster *cluster) {
    *cluster = (dtf_cluster){0};
    if (access(text_or_path, F_OK) != 0) {
        if (is_json(text_or_path) || strchr(text_or_path, '|'))
            return dtf_context(dtf_cluster_parse(text_or_path, cluster), "cluster spec");
        return dtf_invalid("cluster spec: \"%.300s\" is not a file, nor JSON, nor a spec like " EXAMPLE, text_or_path);
    }
    DTF_AUTO_FREE char *text = NULL;
    DTF_TRY(dtf_read_text_file(text_or_path, MAX_FILE_BYTES, &text));
    return dtf_context(dtf_cluster_parse(text, cluster), "%s", text_or_path);
}

dtf_status dtf_cluster_from_hosts(const char *ps_hosts, const char *worker_hosts, dtf_cluster *cluster) {
    *cluster = (dtf_cluster){0};
    dtf_status status = add_list(cluster, "ps", ps_hosts ? ps_hosts : "", ",");
    if (!status)
        status = add_list(cluster, "worker", worker_hosts ? worker_hosts : "", ",");
    return finish(status, cluster);
}

static dtf_status read_own_task(const json_t *json, dtf_device_name *task) {
    const json_t *type = json_object_get(json, "type"), *index = json_object_get(json, "index");
    if (!json || json_is_null(json) || (json_is_object(json) && json_object_size(json) == 0))
        return DTF_OK;
    if (!json_is_string(type))
        return dtf_invalid("task.type: found %s, expected a job's name", dtf_json_describe(type).chars);
    DTF_TRY_IN(dtf_job_name_check(json_string_value(type)), "task.type");
    (void)snprintf(task->job, sizeof task->job, "%s", json_string_value(type));
    task->has_task = true;

    // Shell scripts often quote the index.
    if (!index || (json_is_string(index) && dtf_parse_digits(json_string_value(index), INT_MAX, &task->task)))
        return DTF_OK;
    int64_t number;
    if (!dtf_json_to_int(index, &number) || number < 0 || number > INT_MAX)
        return dtf_invalid("task.index: found %s, expected a number from 0", dtf_json_describe(index).chars);
    task->task = (int)number;
    return DTF_OK;
}

static dtf_status read_tf_config(const char *text, dtf_cluster *cluster, dtf_device_name *task) {
    json_auto_t *config = NULL;
    DTF_TRY(parse_json(text, &config));
    DTF_TRY(read_own_task(json_object_get(config, "task"), task));
    DTF_TRY_IN(add_jobs_from_json(cluster, json_object_get(config, "cluster")), "cluster");
    const dtf_cluster_task *listed;
    if (task->has_task && strcmp(task->job, "evaluator") != 0)
        return dtf_cluster_require(cluster, task->job, task->task, &listed);
    return DTF_OK;
}

dtf_status dtf_cluster_from_tf_config(const char *text, dtf_cluster *cluster, dtf_device_name *task) {
    *cluster = (dtf_cluster){0};
    *task = (dtf_device_name){0};
    return dtf_context(finish(read_tf_config(text, cluster, task), cluster), "TF_CONFIG");
}
