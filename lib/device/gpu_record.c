#include "device/gpu_record.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/cache_folder.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"

static const char *const outcome_names[] = {"passed", "wrong", "unfinished", NULL};
static const double lock_interval = 0.01;

dtf_gpu_finding dtf_gpu_finding_of(dtf_gpu_outcome outcome, const char *format, ...) {
    dtf_gpu_finding finding = {.outcome = outcome};
    va_list arguments;
    va_start(arguments, format);
    DTF_AUTO_FREE char *reason = dtf_vformat(format, arguments);
    va_end(arguments);
    (void)snprintf(finding.reason, sizeof finding.reason, "%s", reason);
    dtf_make_printable(finding.reason);
    return finding;
}

json_t *dtf_gpu_finding_to_json(const dtf_gpu_finding *finding, const char *key) {
    return json_pack("{s:o, s:s, s:o}", "key", dtf_json_text(key), "outcome", outcome_names[finding->outcome], "reason",
                     dtf_json_text(finding->reason));
}

bool dtf_gpu_finding_parse(const char *bytes, size_t length, const char *key, dtf_gpu_finding *finding) {
    typedef struct {
        const char *key, *reason;
        dtf_gpu_outcome outcome;
    } written_finding;
    static const dtf_field fields[] = {
        {DTF_FIELD(written_finding, key, STRING), .required = true},
        {DTF_FIELD(written_finding, outcome, CHOICE), .required = true, .choices = outcome_names},
        {DTF_FIELD(written_finding, reason, STRING), .required = true},
        {0},
    };
    json_auto_t *json = length <= DTF_GPU_RECORD_MOST_BYTES ? json_loadb(bytes, length, 0, NULL) : NULL;
    written_finding written = {0};
    dtf_status status = dtf_fields_parse(fields, json, &written);
    bool valid = !status && strcmp(written.key, key) == 0;
    dtf_status_free(status);
    if (valid)
        *finding = dtf_gpu_finding_of(written.outcome, "%s", written.reason);
    return valid;
}

char *dtf_gpu_record_path(const char *key) {
    DTF_AUTO_FREE char *cache = dtf_cache_folder(NULL);
    return cache ? dtf_format("%s/gpus/%016" PRIx64 ".json", cache, dtf_hash_bytes(key, strlen(key))) : NULL;
}

// Without blocking, whatever lies at that path.
static int open_record(const char *path) {
    DTF_AUTO_FREE char *folder = dtf_strdup(path);
    char *name = strrchr(folder, '/');
    if (name) {
        *name = '\0';
        dtf_status_free(dtf_make_folders(folder));
    }
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
    return fd >= 0 ? fd : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static bool read_record(int fd, const char *key, dtf_gpu_finding *finding) {
    char bytes[DTF_GPU_RECORD_MOST_BYTES];
    ssize_t length = pread(fd, bytes, sizeof bytes, 0);
    return length > 0 && dtf_gpu_finding_parse(bytes, (size_t)length, key, finding) &&
           finding->outcome != DTF_GPU_UNFINISHED;
}

// In place, since the file is also the lock. One that is cut short is no JSON, and counts as none.
static void write_record(int fd, const char *key, const dtf_gpu_finding *finding) {
    json_auto_t *json = dtf_gpu_finding_to_json(finding, key);
    if (ftruncate(fd, 0) == 0)
        (void)json_dumpfd(json, fd, JSON_INDENT(1));
}

dtf_gpu_finding dtf_gpu_recall(const char *path, const char *key, double wait_until,
                               dtf_gpu_finding (*check)(void *context), void *context) {
    DTF_CLEANUP(dtf_close_at) int fd = path ? open_record(path) : -1;
    if (fd < 0)
        return check(context);
    dtf_gpu_finding finding;
    bool others_turn;
    for (;;) {
        others_turn = !dtf_try_lock(fd, true) && errno == EAGAIN;
        if (read_record(fd, key, &finding))
            return finding;
        if (!others_turn || dtf_now() >= wait_until)
            break;
        dtf_sleep(lock_interval);
    }
    finding = check(context);
    if (!others_turn && finding.outcome != DTF_GPU_UNFINISHED)
        write_record(fd, key, &finding);
    return finding;
}
