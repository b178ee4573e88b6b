#include "launch/meeting.h"

#include <dirent.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "net/http_client.h"
#include "net/server.h"

enum { RANGES_NAMED = 20, MAX_FILE_BYTES = 1024 };

static const char route_path[] = "/v1/ranks";
static const double answer_seconds = 5; // allowed beyond the deadline, to hear from rank 0 who is missing
static const double first_pause = 0.005, longest_pause = 0.25;

// --- Rank 0

typedef struct {
    const dtf_meeting *meeting;
    double started;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    json_t **entries; // by rank; NULL until it has come
    int present;
    dtf_status failure; // the first, which ends the meeting for all
} roll_call;

static dtf_status name_the_missing(const roll_call *roll) {
    int size = roll->meeting->size, ranges = 0;
    DTF_AUTO_FREE dtf_text list = {0};
    for (int rank = 0; rank < size; rank++) {
        if (roll->entries[rank])
            continue;
        int first = rank;
        while (rank + 1 < size && !roll->entries[rank + 1])
            rank++;
        if (ranges++ < RANGES_NAMED)
            dtf_text_printf(&list, rank > first ? "%s%d-%d" : "%s%d", list.length ? ", " : "", first, rank);
    }
    return dtf_fail(DTF_UNAVAILABLE, "%s %s%s of %d did not join within %s",
                    size - roll->present > 1 ? "ranks" : "rank", dtf_text_get(&list),
                    ranges > RANGES_NAMED ? " and more" : "", size, dtf_duration_text(dtf_now() - roll->started).chars);
}

// With the lock held.
static dtf_status await_everyone(roll_call *roll, double deadline, json_t **ranks) {
    int size = roll->meeting->size;
    while (!roll->failure && roll->present < size && dtf_cond_wait_until(&roll->changed, &roll->lock, deadline))
        continue;
    if (!roll->failure && roll->present < size)
        roll->failure = name_the_missing(roll);
    pthread_cond_broadcast(&roll->changed);
    if (roll->failure)
        return dtf_status_copy(roll->failure);
    *ranks = json_array();
    for (int rank = 0; rank < size; rank++)
        json_array_append_new(*ranks, json_deep_copy(roll->entries[rank]));
    return DTF_OK;
}

static json_t *new_entry(const char *address, const char *cores, const char *gpus) {
    return json_pack("{s:s, s:s, s:s}", "address", address, "cores", cores, "gpus", gpus);
}

static dtf_status enrol(roll_call *roll, const json_t *body) {
    const dtf_meeting *meeting = roll->meeting;
    int64_t rank = dtf_json_int_at(body, "rank"), size = dtf_json_int_at(body, "size"),
            ps = dtf_json_int_at(body, "ps");
    const char *address = dtf_json_string_at(body, "address");
    if (rank < 0 || rank >= meeting->size || size != meeting->size || ps != meeting->ps)
        return dtf_invalid("rank %" PRId64 " expects %" PRId64 " ranks with --ps %" PRId64
                           ", but rank 0 expects %d with --ps %d",
                           rank, size, ps, meeting->size, meeting->ps);
    json_t **known = &roll->entries[rank];
    const char *known_address = dtf_json_string_at(*known, "address");
    if (*known && strcmp(known_address, address) != 0)
        return dtf_invalid("two processes claim rank %" PRId64 ", at %s and at %s", rank, known_address, address);
    if (!*known) {
        *known = new_entry(address, dtf_json_string_at(body, "cores"), dtf_json_string_at(body, "gpus"));
        roll->present++;
    }
    return DTF_OK;
}

static dtf_status on_rank(void *context, const dtf_request *request, json_t **reply) {
    roll_call *roll = context;
    if (strcmp(dtf_json_string_at(request->body, "launch"), roll->meeting->launch) != 0)
        return dtf_fail(DTF_NOT_FOUND, "another launch meets at its address");
    double deadline = dtf_now() + json_number_value(json_object_get(request->body, "wait"));
    pthread_mutex_lock(&roll->lock);
    roll->failure = dtf_status_first(roll->failure, enrol(roll, request->body));
    dtf_status status = await_everyone(roll, deadline, reply);
    pthread_mutex_unlock(&roll->lock);
    return status;
}

static dtf_status announce(const dtf_meeting *meeting, const char *path) {
    DTF_TRY(dtf_make_folders(meeting->folder));
    return dtf_write_file(path, meeting->listen_address, strlen(meeting->listen_address));
}

static dtf_status host(const dtf_meeting *meeting, const char *path, json_t **ranks) {
    static const dtf_route routes[] = {{"POST", route_path, on_rank, NULL}, {0}};
    roll_call roll = {.meeting = meeting, .started = dtf_now(), .lock = PTHREAD_MUTEX_INITIALIZER, .present = 1};
    dtf_cond_init(&roll.changed);
    roll.entries = DTF_NEW_ARRAY(json_t *, meeting->size);
    roll.entries[0] = new_entry(meeting->address, meeting->cores, meeting->gpus);
    dtf_server *server = dtf_server_new(meeting->credentials);
    dtf_server_add_routes(server, routes, &roll);
    dtf_status status = dtf_server_start(server, meeting->listen_fd);
    if (!status)
        status = dtf_context(announce(meeting, path), "the ranks need a shared folder to meet in (DTF_MEETING_DIR)");

    pthread_mutex_lock(&roll.lock);
    roll.failure = dtf_status_first(roll.failure, status);
    status = await_everyone(&roll, roll.started + meeting->timeout, ranks);
    pthread_mutex_unlock(&roll.lock);

    unlink(path);
    dtf_server_free(server);
    for (int rank = 0; rank < meeting->size; rank++)
        json_decref(roll.entries[rank]);
    free(roll.entries);
    dtf_status_free(roll.failure);
    pthread_cond_destroy(&roll.changed);
    return status;
}

// --- The other ranks

// `*final` says whether trying again is pointless.
static dtf_status try_to_join(const dtf_meeting *meeting, const char *path, dtf_http_client *client, double deadline,
                              json_t **ranks, bool *final) {
    *final = false;
    DIR *folder = opendir(meeting->folder); // which makes NFS forget that the file was absent
    if (folder)
        closedir(folder);
    DTF_AUTO_FREE dtf_text address = {0};
    if (access(path, F_OK) != 0)
        return dtf_fail(DTF_UNAVAILABLE,
                        "there is no %s; if rank 0 is running, set DTF_MEETING_DIR to a folder that all "
                        "hosts share",
                        path);
    DTF_TRY(dtf_read_file(path, MAX_FILE_BYTES, &address));
    double wait = fmax(deadline - dtf_now(), 0);
    json_auto_t *body = json_pack("{s:s, s:i, s:i, s:i, s:s, s:s, s:s, s:f}", "launch", meeting->launch, "rank",
                                  meeting->rank, "size", meeting->size, "ps", meeting->ps, "address", meeting->address,
                                  "cores", meeting->cores, "gpus", meeting->gpus, "wait", wait);
    dtf_http_request request = {dtf_text_get(&address), "POST", route_path, body, wait + answer_seconds};
    bool reached;
    dtf_status status = dtf_http_call(client, &request, ranks, &reached);
    // A file left by a rank 0 that was killed leads nowhere, or to another launch, until it is replaced.
    *final = !status || (status->code != DTF_NOT_FOUND && (reached || status->code != DTF_UNAVAILABLE));
    return status;
}

static dtf_status visit(const dtf_meeting *meeting, const char *path, json_t **ranks) {
    dtf_http_client *client = dtf_http_client_new(meeting->credentials);
    double deadline = dtf_now() + meeting->timeout, pause = first_pause;
    dtf_status status;
    bool final;
    while ((status = try_to_join(meeting, path, client, deadline, ranks, &final)) && !final && dtf_now() < deadline) {
        dtf_status_free(status);
        dtf_sleep(fmin(pause, deadline - dtf_now()));
        pause = fmin(pause * 1.5, longest_pause);
    }
    dtf_http_client_free(client);
    if (!status || final)
        return status;
    status->code = DTF_UNAVAILABLE;
    return dtf_context(status, "rank 0 was not found within %s", dtf_duration_text(meeting->timeout).chars);
}

dtf_status dtf_meet(const dtf_meeting *meeting, json_t **ranks) {
    *ranks = NULL;
    DTF_AUTO_FREE char *path = dtf_path_join(meeting->folder, meeting->launch);
    return meeting->rank == 0 ? host(meeting, path, ranks) : visit(meeting, path, ranks);
}
