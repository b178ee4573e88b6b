// Every text that describes a cluster. What is accepted must read back the same from its canonical form.
#include <string.h>

#include "cluster/spec.h"
#include "launch/host_list.h"

static void check_cluster(dtf_status status, dtf_cluster *cluster) {
    if (!status) {
        json_auto_t *json = dtf_cluster_to_json(cluster);
        DTF_CLEANUP(dtf_cluster_free) dtf_cluster again = {0};
        if (dtf_cluster_from_json(json, &again) || dtf_cluster_difference(cluster, "", &again, ""))
            abort();
    }
    dtf_status_free(status);
    dtf_cluster_free(cluster);
}

static void check_device_name(const char *text) {
    dtf_device_name name, again;
    dtf_status status = dtf_device_name_parse(text, &name);
    if (!status && (dtf_device_name_parse(dtf_device_name_text(&name).chars, &again) ||
                    strcmp(dtf_device_name_text(&name).chars, dtf_device_name_text(&again).chars) != 0))
        abort();
    dtf_status_free(status);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    DTF_AUTO_FREE char *text = dtf_calloc(size + 1, 1);
    memcpy(text, data, size);
    dtf_cluster cluster;
    dtf_device_name task;
    check_cluster(dtf_cluster_parse(text, &cluster), &cluster);
    check_cluster(dtf_cluster_from_hosts(NULL, text, &cluster), &cluster);
    check_cluster(dtf_cluster_from_tf_config(text, &cluster, &task), &cluster);
    check_device_name(text);

    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    DTF_AUTO_FREE dtf_host_list hosts = {0};
    DTF_AUTO_FREE dtf_count_list counts = {0};
    dtf_status_free(dtf_host_list_expand(text, &arena, &hosts));
    dtf_status_free(dtf_count_list_expand(text, &counts));
    return 0;
}
