#include "board/event_file.h"

#include <dirent.h>
#include <errno.h>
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

// The numbers of the fields, by message.
enum { EVENT_TIME = 1, EVENT_STEP, EVENT_VERSION, EVENT_GRAPH, EVENT_SUMMARY, EVENT_SESSION = 7 };
enum { SESSION_STATUS = 1, STATUS_START = 1 };
enum { SUMMARY_VALUE = 1, VALUE_TAG = 1, VALUE_SCALAR = 2, VALUE_HISTOGRAM = 5 };
enum { HISTOGRAM_MIN = 1, HISTOGRAM_MAX, HISTOGRAM_COUNT, HISTOGRAM_SUM, HISTOGRAM_SQUARES, EDGES, COUNTS };
enum { GRAPH_NODE = 1, NODE_NAME = 1, NODE_OP, NODE_INPUT, NODE_DEVICE };

// --- Protocol Buffers

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 };

static void put_raw(dtf_text *message, const void *bytes, size_t length) {
    dtf_text_append(message, bytes, length);
}

static void put_varint(dtf_text *message, uint64_t value) {
    do {
        put_raw(message, &(uint8_t){(value & 0x7f) | (value > 0x7f ? 0x80 : 0)}, 1);
        value >>= 7;
    } while (value);
}

static void put_key(dtf_text *message, unsigned field, unsigned wire_type) {
    put_varint(message, field << 3 | wire_type);
}

static void put_integer(dtf_text *message, unsigned field, int64_t value) {
    put_key(message, field, WIRE_VARINT);
    put_varint(message, (uint64_t)value);
}

static void put_double(dtf_text *message, unsigned field, double value) {
    put_key(message, field, WIRE_64_BITS);
    put_raw(message, &value, sizeof value);
}

static void put_bytes(dtf_text *message, unsigned field, const void *bytes, size_t length) {
    put_key(message, field, WIRE_BYTES);
    put_varint(message, length);
    put_raw(message, bytes, length);
}

static void put_string(dtf_text *message, unsigned field, const char *text) {
    put_bytes(message, field, text, strlen(text));
}

static void put_message(dtf_text *message, unsigned field, const dtf_text *inner) {
    put_bytes(message, field, dtf_text_get(inner), inner->length);
}

// --- Messages

void dtf_summary_add_scalar(dtf_text *summary, const char *tag, double value) {
    DTF_AUTO_FREE dtf_text entry = {0};
    put_string(&entry, VALUE_TAG, tag);
    put_key(&entry, VALUE_SCALAR, WIRE_32_BITS);
    put_raw(&entry, &(float){(float)value}, sizeof(float));
    put_message(summary, SUMMARY_VALUE, &entry);
}

void dtf_summary_add_histogram(dtf_text *summary, const char *tag, const dtf_histogram *histogram) {
    DTF_AUTO_FREE dtf_text entry = {0}, fields = {0};
    put_double(&fields, HISTOGRAM_MIN, histogram->min);
    put_double(&fields, HISTOGRAM_MAX, histogram->max);
    put_double(&fields, HISTOGRAM_COUNT, histogram->count);
    put_double(&fields, HISTOGRAM_SUM, histogram->sum);
    put_double(&fields, HISTOGRAM_SQUARES, histogram->squares);
    double edges[DTF_HISTOGRAM_BINS] = {0};
    int count = dtf_histogram_bin_count(histogram);
    for (int bin = 0; bin < count; bin++)
        edges[bin] = dtf_histogram_upper_edge(histogram, bin);
    put_bytes(&fields, EDGES, edges, (size_t)count * sizeof(double));
    put_bytes(&fields, COUNTS, histogram->bins, (size_t)count * sizeof(double));
    put_string(&entry, VALUE_TAG, tag);
    put_message(&entry, VALUE_HISTOGRAM, &fields);
    put_message(summary, SUMMARY_VALUE, &entry);
}

void dtf_graph_def_add_node(dtf_text *graph, const char *name, const char *op, const char *device,
                            const json_t *inputs) {
    DTF_AUTO_FREE dtf_text node = {0};
    put_string(&node, NODE_NAME, name);
    put_string(&node, NODE_OP, op);
    size_t i;
    const json_t *input;
    json_array_foreach (inputs, i, input)
        if (json_is_string(input))
            put_string(&node, NODE_INPUT, json_string_value(input));
    put_string(&node, NODE_DEVICE, device);
    put_message(graph, GRAPH_NODE, &node);
}

// --- Records

static dtf_status add_event(dtf_event_file *file, double time, int64_t step, unsigned field, const dtf_text *content) {
    DTF_AUTO_FREE dtf_text event = {0}, record = {0};
    put_double(&event, EVENT_TIME, time);
    put_integer(&event, EVENT_STEP, step);
    put_message(&event, field, content);
    uint64_t length = event.length;
    put_raw(&record, &length, sizeof length);
    put_raw(&record, &(uint32_t){dtf_tfrecord_checksum(&length, sizeof length)}, sizeof(uint32_t));
    put_raw(&record, event.chars, event.length);
    put_raw(&record, &(uint32_t){dtf_tfrecord_checksum(event.chars, event.length)}, sizeof(uint32_t));
    return dtf_write_all(file->fd, file->path, record.chars, record.length);
}

dtf_status dtf_event_file_add_summary(dtf_event_file *file, double time, int64_t step, const dtf_text *summary) {
    return add_event(file, time, step, EVENT_SUMMARY, summary);
}

dtf_status dtf_event_file_add_graph(dtf_event_file *file, const dtf_text *graph) {
    return add_event(file, dtf_time_of_day(), 0, EVENT_GRAPH, graph);
}

dtf_status dtf_event_file_restart(dtf_event_file *file, int64_t step) {
    DTF_AUTO_FREE dtf_text session = {0};
    put_integer(&session, SESSION_STATUS, STATUS_START);
    return add_event(file, dtf_time_of_day(), step, EVENT_SESSION, &session);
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
    DTF_AUTO_FREE dtf_text version = {0};
    dtf_text_printf(&version, "brain.Event:2");
    return add_event(file, dtf_time_of_day(), 0, EVENT_VERSION, &version);
}

void dtf_event_file_close(dtf_event_file *file) {
    if (file->path)
        dtf_close_at(&file->fd);
    free(file->path);
    file->path = NULL;
}
