// The cluster spec: which tasks there are, and where. (A tensor's dtf_spec is another thing.)
#pragma once

#include <jansson.h>

#include "base/memory.h"
#include "cluster/device_name.h"

enum { DTF_MAX_TASKS = 16384 };

typedef struct {
    char *job;
    int index;
    char *name;    // "/job:ps/task:0"
    char *address; // canonical
} dtf_cluster_task;

// Empty when zeroed. The order is canonical: ps, then the workers' job, then the other jobs by name, each by index.
typedef struct {
    DTF_VEC(dtf_cluster_task) tasks;
} dtf_cluster;

// The functions that read a cluster overwrite `*cluster`, and leave it empty on failure.

// From "job|a;b,job|c" or a ClusterSpec as JSON.
DTF_MUST_USE dtf_status dtf_cluster_parse(const char *text, dtf_cluster *cluster);

// From the value of --cluster_spec: either of those, or the path of a file that holds one.
DTF_MUST_USE dtf_status dtf_cluster_load(const char *text_or_path, dtf_cluster *cluster);

// From lists of addresses separated by commas. Either may be NULL.
DTF_MUST_USE dtf_status dtf_cluster_from_hosts(const char *ps_hosts, const char *worker_hosts, dtf_cluster *cluster);

// From the value of TF_CONFIG. `*task` gets the job and task that it names, if any; an evaluator may not be listed.
DTF_MUST_USE dtf_status dtf_cluster_from_tf_config(const char *text, dtf_cluster *cluster, dtf_device_name *task);

// {"job": [address, ...] or {"index": address}}.
DTF_MUST_USE dtf_status dtf_cluster_from_json(json_t *json, dtf_cluster *cluster);
json_t *dtf_cluster_to_json(const dtf_cluster *cluster);

// Refuses a second task of one name, or at one address unless its port is 0. Pointers to tasks do not survive it.
DTF_MUST_USE dtf_status dtf_cluster_add(dtf_cluster *cluster, const char *job, int index, const char *address);

// NULL when there is none.
const dtf_cluster_task *dtf_cluster_find(const dtf_cluster *cluster, const char *job, int index);

// The same, with an error that says which tasks there are.
DTF_MUST_USE dtf_status dtf_cluster_require(const dtf_cluster *cluster, const char *job, int index,
                                            const dtf_cluster_task **task);

// "worker", else the first job written that is not "ps", else NULL.
const char *dtf_cluster_worker_job(const dtf_cluster *cluster);

// NULL when the two are equal, else text to free(). The labels say where each is from: "here", "on /job:ps/task:0".
char *dtf_cluster_difference(const dtf_cluster *a, const char *a_label, const dtf_cluster *b, const char *b_label);

void dtf_cluster_copy(const dtf_cluster *from, dtf_cluster *to);
void dtf_cluster_free(dtf_cluster *cluster);
