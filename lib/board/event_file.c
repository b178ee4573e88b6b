#include "board/event_file.h"

#include <dirent.h>
#include <errno.h>
#include <event.pb-c.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "formats/tfrecord.h"

#define NAME_PREFIX "events.out.tfevents."

// --- Messages

// Messages that lie end to end read as one, which has the repeated fields of them all.
static void append_message(dtf_text *text, const ProtobufCMessage *message) {
    DTF_AUTO_FREE uint8_t *bytes = dtf_calloc(protobuf_c_message_get_packed_size(message), 1);
    dtf_text_append(text, (const char *)bytes, protobuf_c_message_pack(message, bytes));
}

static void add_value(dtf_text *text, const char *tag, Tensorboard__Value *value) {
    value->tag = (char *)tag;
    Tensorboard__Summary summary = TENSORBOARD__SUMMARY__INIT;
    summary.n_values = 1;
    summary.values = &value;
    append_message(text, &summary.base);
}

void dtf_summary_add_scalar(dtf_text *summary, const char *tag, double value) {
    Tensorboard__Value entry = TENSORBOARD__VALUE__INIT;
    entry.has_scalar = true;
    entry.scalar = (float)value;
    add_value(summary, tag, &entry);
}

void dtf_summary_add_histogram(dtf_text *summary, const char *tag, const dtf_histogram *histogram) {
    double edges[DTF_HISTOGRAM_BINS] = {0};
    int count = dtf_histogram_bin_count(histogram);
    for (int bin = 0; bin < count; bin++)
        edges[bin] = dtf_histogram_upper_edge(histogram, bin);
    Tensorboard__Value entry = TENSORBOARD__VALUE__INIT;
    entry.histogram = &(Tensorboard__Histogram){
        .base = PROTOBUF_C_MESSAGE_INIT(&tensorboard__histogram__descriptor),
        .min = histogram->min,
        .max = histogram->max,
        .count = histogram->count,
        .sum = histogram->sum,
        .squares = histogram->squares,
        .n_upper_edges = (size_t)count,
        .upper_edges = edges,
        .n_bins = (size_t)count,
        .bins = (double *)histogram->bins,
    };
    add_value(summary, tag, &entry);
}

void dtf_graph_def_add_node(dtf_text *graph, const char *name, const char *op, const char *device,
                            const json_t *inputs) {
    DTF_AUTO_FREE DTF_VEC(char *) names = {0};
    size_t i;
    const json_t *input;
    json_array_foreach (inputs, i, input)
        if (json_is_string(input))
            DTF_PUSH(&names, (char *)json_string_value(input));
    Tensorboard__Node *node = &(Tensorboard__Node){
        .base = PROTOBUF_C_MESSAGE_INIT(&tensorboard__node__descriptor),
        .name = (char *)name,
        .op = (char *)op,
        .n_inputs = names.count,
        .inputs = names.items,
        .device = (char *)device,
    };
    Tensorboard__Graph one = TENSORBOARD__GRAPH__INIT;
    one.n_nodes = 1;
    one.nodes = &node;
    append_message(graph, &one.base);
}

// --- Records

static void append_checked(dtf_text *record, const void *bytes, size_t length) {
    dtf_text_append(record, bytes, length);
    dtf_text_append(record, (const char *)&(uint32_t){dtf_tfrecord_checksum(bytes, length)}, sizeof(uint32_t));
}

static dtf_status add_event(dtf_event_file *file, double time, int64_t step, Tensorboard__Event *event) {
    event->wall_time = time;
    event->step = step;
    DTF_AUTO_FREE dtf_text payload = {0}, record = {0};
    append_message(&payload, &event->base);
    append_checked(&record, &(uint64_t){payload.length}, sizeof(uint64_t));
    append_checked(&record, payload.chars, payload.length);
    return dtf_write_all(file->fd, file->path, record.chars, record.length);
}

static ProtobufCBinaryData bytes_of(const dtf_text *message) {
    return (ProtobufCBinaryData){message->length, (uint8_t *)dtf_text_get(message)};
}

dtf_status dtf_event_file_add_summary(dtf_event_file *file, double time, int64_t step, const dtf_text *summary) {
    Tensorboard__Event event = TENSORBOARD__EVENT__INIT;
    event.has_summary = true;
    event.summary = bytes_of(summary);
    return add_event(file, time, step, &event);
}

dtf_status dtf_event_file_add_graph(dtf_event_file *file, const dtf_text *graph) {
    Tensorboard__Event event = TENSORBOARD__EVENT__INIT;
    event.has_graph = true;
    event.graph = bytes_of(graph);
    return add_event(file, dtf_time_of_day(), 0, &event);
}

dtf_status dtf_event_file_restart(dtf_event_file *file, int64_t step) {
    Tensorboard__SessionLog session = TENSORBOARD__SESSION_LOG__INIT;
    session.status = TENSORBOARD__SESSION_LOG__STATUS__START;
    Tensorboard__Event event = TENSORBOARD__EVENT__INIT;
    event.session_log = &session;
    return add_event(file, dtf_time_of_day(), step, &event);
}

// --- Files

// A writer keeps its file locked.
static bool is_being_written(int folder_fd, const char *name) {
    DTF_CLEANUP(dtf_close_at) int fd = openat(folder_fd, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && !dtf_try_lock(fd, false) && errno == EAGAIN;
}

// TensorBoard goes by the order of the names, so `*seconds` is raised above those of the files that are there.
static dtf_status survey_folder(const char *folder, int64_t *seconds) {
    DTF_TRY(dtf_make_folders(folder));
    DIR *listing = opendir(folder);
    if (!listing)
        return dtf_fail_errno(DTF_FAILED, "cannot list %s", folder);
    bool busy = false;
    for (const struct dirent *entry; !busy && (entry = readdir(listing));) {
        if (strncmp(entry->d_name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0)
            continue;
        int64_t named = strtoll(entry->d_name + strlen(NAME_PREFIX), NULL, 10);
        if (named >= *seconds && named < INT64_MAX)
            *seconds = named + 1;
        busy = is_being_written(dirfd(listing), entry->d_name);
    }
    closedir(listing);
    return busy ? dtf_invalid("another run is writing to %s; give each a folder of its own", folder) : DTF_OK;
}

// An event file is not made yet: a run that fails to start must not leave one.
static dtf_status try_folder(const char *folder) {
    DTF_TRY(survey_folder(folder, &(int64_t){0}));
    DTF_AUTO_FREE char *path = dtf_format("%s/.dtf-%s", folder, dtf_random_name().chars);
    DTF_CLEANUP(dtf_close_at) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 || unlink(path) != 0 ? dtf_fail_errno(DTF_FAILED, "cannot write in %s", folder) : DTF_OK;
}

dtf_status dtf_event_folder_check(const char *folder) {
    dtf_status status = try_folder(folder);
    if (status)
        status->code = DTF_INVALID;
    return status;
}

dtf_status dtf_event_file_open(const char *folder, dtf_event_file *file) {
    int64_t seconds = (int64_t)dtf_time_of_day();
    DTF_TRY(survey_folder(folder, &seconds));
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, sizeof host - 1);
    file->path = dtf_format("%s/" NAME_PREFIX "%010" PRId64 ".%s", folder, seconds, host);
    file->fd = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file->fd < 0)
        return dtf_fail_errno(DTF_FAILED, "cannot write %s", file->path);
    (void)dtf_try_lock(file->fd, true); // a file system without locks still takes the events
    Tensorboard__Event event = TENSORBOARD__EVENT__INIT;
    event.file_version = "brain.Event:2";
    return add_event(file, dtf_time_of_day(), 0, &event);
}

void dtf_event_file_close(dtf_event_file *file) {
    if (file->path)
        dtf_close_at(&file->fd);
    free(file->path);
    file->path = NULL;
}
