#include "cluster/gpu_share.h"

#include <string.h>

#include "base/json.h"
#include "base/memory.h"

enum { MOST_GPUS = 256, MOST_SHARERS = 1 << 20 };

json_t *dtf_gpu_sharing_to_json(dtf_gpu_sharing sharing) {
    return json_pack("{s:i, s:i, s:i, s:i}", "visible", sharing.visible, "place", sharing.place, "sharers",
                     sharing.sharers, "passed_over", sharing.passed_over);
}

static int read_within(const json_t *json, const char *key, int least, int most) {
    int64_t number = dtf_json_int_at(json, key);
    return (int)DTF_MIN(DTF_MAX(number, least), most);
}

dtf_gpu_sharing dtf_gpu_sharing_from_json(const json_t *json) {
    int sharers = read_within(json, "sharers", 1, MOST_SHARERS);
    return (dtf_gpu_sharing){read_within(json, "visible", 0, MOST_GPUS), read_within(json, "place", 0, sharers - 1),
                             sharers, read_within(json, "passed_over", 0, MOST_GPUS)};
}

bool dtf_on_one_host(const char *first, const char *second) {
    const char *port = strrchr(first, ':');
    return port && strncmp(first, second, (size_t)(port - first) + 1) == 0;
}

static int pool_size(dtf_gpu_sharing sharing, const dtf_ints *listed) {
    return sharing.visible && listed->count ? listed->count : sharing.visible;
}

int dtf_gpu_share_count(dtf_gpu_sharing sharing, const dtf_ints *listed) {
    int size = pool_size(sharing, listed);
    return size ? DTF_MAX(size / sharing.sharers, 1) : 0;
}

int dtf_gpu_share_at(dtf_gpu_sharing sharing, const dtf_ints *listed, int index) {
    int size = pool_size(sharing, listed);
    int at = (sharing.place * dtf_gpu_share_count(sharing, listed) + index) % DTF_MAX(size, 1);
    return listed->count ? (int)listed->values[at] : at;
}
