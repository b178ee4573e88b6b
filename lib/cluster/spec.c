#include "cluster/spec.h"

#include <string.h>

#include "cluster/address.h"
#include "cluster/topology.h"

const char *dtf_cluster_worker_job(const dtf_cluster *cluster) {
    const char *chosen = NULL;
    DTF_EACH (task, &cluster->tasks)
        chosen = dtf_choose_worker_job(chosen, task->job);
    return chosen;
}

static int job_rank(const char *job, const char *worker_job) {
    return strcmp(job, "ps") == 0 ? 0 : strcmp(job, worker_job) == 0 ? 1 : 2;
}

static int compare_tasks(const void *left, const void *right, void *worker_job) {
    const dtf_cluster_task *a = left, *b = right;
    int by_name = strcmp(a->job, b->job);
    if (by_name == 0)
        return (a->index > b->index) - (a->index < b->index);
    int by_rank = job_rank(a->job, worker_job) - job_rank(b->job, worker_job);
    return by_rank ? by_rank : by_name;
}

static void push_task(dtf_cluster *cluster, const char *job, int index, const char *address) {
    DTF_PUSH(&cluster->tasks, (dtf_cluster_task){dtf_strdup(job), index, dtf_strdup(dtf_task_name(job, index).chars),
                                                 dtf_strdup(address)});
}

dtf_status dtf_cluster_add(dtf_cluster *cluster, const char *job, int index, const char *address) {
    DTF_TRY(dtf_job_name_check(job));
    dtf_phrase name = dtf_task_name(job, index);
    if (index < 0)
        return dtf_invalid("%s: expected an index from 0", name.chars);
    if (cluster->tasks.count >= DTF_MAX_TASKS)
        return dtf_invalid("%s: a cluster has at most %d tasks", name.chars, DTF_MAX_TASKS);
    dtf_address parsed;
    DTF_TRY_IN(dtf_address_parse(address, &parsed), "%s", name.chars);
    dtf_address_phrase canonical = dtf_address_text(&parsed);
    DTF_EACH (task, &cluster->tasks) {
        if (task->index == index && strcmp(task->job, job) == 0)
            return dtf_invalid("%s is given twice, at %s and at %s", name.chars, task->address, canonical.chars);
        if (parsed.port != 0 && strcmp(task->address, canonical.chars) == 0)
            return dtf_invalid("%s and %s have the same address, %s", task->name, name.chars, canonical.chars);
    }
    push_task(cluster, job, index, canonical.chars);

    // Tasks mostly come in order, which then needs no sorting.
    size_t count = cluster->tasks.count;
    const dtf_cluster_task *before = count > 1 ? &cluster->tasks.items[count - 2] : NULL;
    if (before && (before->index > index || strcmp(before->job, job) != 0))
        qsort_r(cluster->tasks.items, count, sizeof *before, compare_tasks, (void *)dtf_cluster_worker_job(cluster));
    return DTF_OK;
}

const dtf_cluster_task *dtf_cluster_find(const dtf_cluster *cluster, const char *job, int index) {
    DTF_EACH (task, &cluster->tasks)
        if (task->index == index && strcmp(task->job, job) == 0)
            return task;
    return NULL;
}

// How many tasks, from `first` on, are of its job.
static size_t job_size(const dtf_cluster *cluster, size_t first) {
    size_t end = first;
    while (end < cluster->tasks.count && strcmp(cluster->tasks.items[end].job, cluster->tasks.items[first].job) == 0)
        end++;
    return end - first;
}

dtf_status dtf_cluster_require(const dtf_cluster *cluster, const char *job, int index, const dtf_cluster_task **task) {
    *task = dtf_cluster_find(cluster, job, index);
    if (*task)
        return DTF_OK;
    DTF_AUTO_FREE dtf_text jobs = {0};
    for (size_t first = 0, size; first < cluster->tasks.count; first += size) {
        size = job_size(cluster, first);
        const dtf_cluster_task *tasks = &cluster->tasks.items[first];
        dtf_text_printf(&jobs, "%s%s (", first ? ", " : "", tasks->job);
        if (size == 1)
            dtf_text_printf(&jobs, "task %d)", tasks->index);
        else
            dtf_text_printf(&jobs, "%zu tasks, %d to %d)", size, tasks->index, tasks[size - 1].index);
    }
    return dtf_invalid("the cluster spec has no %s; it has %s", dtf_task_name(job, index).chars,
                       jobs.length ? jobs.chars : "no tasks");
}

json_t *dtf_cluster_to_json(const dtf_cluster *cluster) {
    json_t *jobs = json_object();
    for (size_t first = 0, size; first < cluster->tasks.count; first += size) {
        size = job_size(cluster, first);
        const dtf_cluster_task *tasks = &cluster->tasks.items[first];
        bool dense = (size_t)tasks[size - 1].index == size - 1;
        json_t *addresses = dense ? json_array() : json_object();
        for (size_t i = 0; i < size; i++) {
            if (dense) {
                json_array_append_new(addresses, json_string(tasks[i].address));
            } else {
                DTF_AUTO_FREE char *index = dtf_format("%d", tasks[i].index);
                json_object_set_new(addresses, index, json_string(tasks[i].address));
            }
        }
        json_object_set_new(jobs, tasks->job, addresses);
    }
    return jobs;
}

enum { DIFFERENCES_SHOWN = 5 };

typedef struct {
    const char *a_label, *b_label;
    dtf_text text;
    int count;
} difference_list;

static void note_difference(difference_list *list, const char *subject, const char *in_a, const char *in_b) {
    if (list->count++ < DIFFERENCES_SHOWN)
        dtf_text_printf(&list->text, "%s%s is %s %s but %s %s", list->text.length ? "; " : "", subject, in_a,
                        list->a_label, in_b, list->b_label);
}

char *dtf_cluster_difference(const dtf_cluster *a, const char *a_label, const dtf_cluster *b, const char *b_label) {
    difference_list list = {.a_label = a_label, .b_label = b_label};
    DTF_EACH (task, &a->tasks) {
        const dtf_cluster_task *other = dtf_cluster_find(b, task->job, task->index);
        if (!other || strcmp(task->address, other->address) != 0)
            note_difference(&list, task->name, task->address, other ? other->address : "absent");
    }
    DTF_EACH (task, &b->tasks)
        if (!dtf_cluster_find(a, task->job, task->index))
            note_difference(&list, task->name, "absent", task->address);
    const char *a_workers = dtf_cluster_worker_job(a), *b_workers = dtf_cluster_worker_job(b);
    if (list.count == 0 && a_workers && b_workers && strcmp(a_workers, b_workers) != 0)
        note_difference(&list, "the workers' job", a_workers, b_workers);
    if (list.count > DIFFERENCES_SHOWN)
        dtf_text_printf(&list.text, "; and %d more", list.count - DIFFERENCES_SHOWN);
    return list.text.chars;
}

void dtf_cluster_copy(const dtf_cluster *from, dtf_cluster *to) {
    *to = (dtf_cluster){0};
    DTF_EACH (task, &from->tasks)
        push_task(to, task->job, task->index, task->address);
}

void dtf_cluster_free(dtf_cluster *cluster) {
    DTF_EACH (task, &cluster->tasks) {
        free(task->job);
        free(task->name);
        free(task->address);
    }
    free(cluster->tasks.items);
    *cluster = (dtf_cluster){0};
}
