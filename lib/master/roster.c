#include "master/roster.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cluster/address.h"
#include "protocol/runs.h"

static char *public_form(const char *text) {
    dtf_address address = {0};
    dtf_status_free(dtf_address_parse(text, &address));
    bool wildcard = strcmp(address.host, "0.0.0.0") == 0 || strcmp(address.host, "::") == 0;
    return dtf_strdup(wildcard && gethostname(address.host, DTF_MAX_HOST) == 0 ? dtf_address_text(&address).chars
                                                                               : text);
}

void dtf_roster_init(dtf_roster *roster, const dtf_cluster *spec, const char *address,
                     const dtf_credentials *credentials) {
    *roster = (dtf_roster){
        .address = dtf_strdup(address), .public_address = public_form(address), .credentials = credentials};
    dtf_cluster_copy(spec, &roster->spec);
    dtf_cluster_copy(spec, &roster->all);
    pthread_mutex_init(&roster->lock, NULL);
}

void dtf_roster_free(dtf_roster *roster) {
    dtf_cluster_free(&roster->spec);
    dtf_cluster_free(&roster->all);
    free(roster->address);
    free(roster->public_address);
    pthread_mutex_destroy(&roster->lock);
}

size_t dtf_roster_size(dtf_roster *roster) {
    pthread_mutex_lock(&roster->lock);
    size_t size = roster->all.tasks.count;
    pthread_mutex_unlock(&roster->lock);
    return size;
}

void dtf_roster_copy(dtf_roster *roster, dtf_cluster *all) {
    pthread_mutex_lock(&roster->lock);
    dtf_cluster_copy(&roster->all, all);
    pthread_mutex_unlock(&roster->lock);
}

static dtf_status find_or_add(dtf_cluster *all, const char *job, const char *address, int *index) {
    *index = 0;
    DTF_EACH (task, &all->tasks) {
        if (strcmp(task->job, job) != 0)
            continue;
        *index = task->index;
        if (strcmp(task->address, address) == 0)
            return DTF_OK;
        ++*index;
    }
    return dtf_cluster_add(all, job, *index, address);
}

static dtf_status take_back(dtf_cluster *all, const char *job, const char *address, int index) {
    const dtf_cluster_task *known = dtf_cluster_find(all, job, index);
    return known && strcmp(known->address, address) == 0 ? DTF_OK : dtf_cluster_add(all, job, index, address);
}

dtf_status dtf_roster_join(dtf_roster *roster, const char *address, int index, json_t **place) {
    dtf_address parsed;
    DTF_TRY(dtf_address_parse(address, &parsed));
    const char *job = dtf_cluster_worker_job(&roster->spec);
    job = job ? job : "worker";
    bool is_new = index < 0;
    pthread_mutex_lock(&roster->lock);
    dtf_status status = is_new ? find_or_add(&roster->all, job, dtf_address_text(&parsed).chars, &index)
                               : take_back(&roster->all, job, dtf_address_text(&parsed).chars, index);
    json_auto_t *cluster = !status && is_new ? dtf_cluster_to_json(&roster->all) : NULL;
    if (cluster)
        *place = dtf_join_reply_write(&(dtf_join_reply){job, index, cluster});
    pthread_mutex_unlock(&roster->lock);
    return status;
}

dtf_status dtf_roster_check_spec(const dtf_roster *roster, const char *name, json_t *cluster) {
    dtf_cluster theirs, shared = {0};
    DTF_TRY_IN(dtf_cluster_from_json(cluster, &theirs), "%s", name);
    // A master that joined as a worker knows of tasks that the others were never told about.
    dtf_status status = DTF_OK;
    bool master_joined = false;
    DTF_EACH (task, &roster->spec.tasks)
        master_joined = master_joined || (strcmp(task->address, roster->address) == 0 &&
                                          !dtf_cluster_find(&theirs, task->job, task->index));
    DTF_EACH (task, &roster->spec.tasks)
        if (!master_joined || dtf_cluster_find(&theirs, task->job, task->index))
            status = dtf_status_first(status, dtf_cluster_add(&shared, task->job, task->index, task->address));
    DTF_AUTO_FREE char *label = dtf_format("on %s", name);
    DTF_AUTO_FREE char *difference = dtf_cluster_difference(&shared, "on the master", &theirs, label);
    dtf_cluster_free(&theirs);
    dtf_cluster_free(&shared);
    return status || !difference ? status : dtf_invalid("the cluster specs differ: %s", difference);
}
