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
    dtf_rank_entry **entries; // by rank; NULL until it has come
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
    DTF_AUTO_FREE dtf_rank_list list = {0};
    for (int rank = 0; rank < size; rank++)
        DTF_PUSH(&list.ranks, *roll->entries[rank]);
    *ranks = dtf_rank_list_write(&list);
    return DTF_OK;
}

static dtf_status enrol(roll_call *roll, const dtf_rank_request *request) {
    const dtf_meeting *meeting = roll->meeting;
    if (request->rank >= meeting->size || request->size != meeting->size || request->ps != meeting->ps)
        return dtf_invalid("rank %" PRId64 " expects %" PRId64 " ranks with --ps %" PRId64
                           ", but rank 0 expects %d with --ps %d",
                           request->rank, request->size, request->ps, meeting->size, meeting->ps);
    dtf_rank_entry **known = &roll->entries[request->rank];
    if (*known && strcmp((*known)->address, request->entry->address) != 0)
        return dtf_invalid("two processes claim rank %" PRId64 ", at %s and at %s", request->rank, (*known)->address,
                           request->entry->address);
    if (!*known) {
        *known = dtf_message_copy(&dtf_rank_entry_type, request->entry);
        roll->present++;
    }
    return DTF_OK;
}

static dtf_status on_rank(void *context, const dtf_request *request, json_t **reply) {
    roll_call *roll = context;
    DTF_AUTO_MESSAGE dtf_rank_request *rank = NULL;
    DTF_TRY(dtf_rank_request_read(request->body, &rank));
    if (strcmp(rank->launch, roll->meeting->launch) != 0)
        return dtf_fail(DTF_NOT_FOUND, "another launch meets at its address");
    double deadline = dtf_now() + rank->wait;
    pthread_mutex_lock(&roll->lock);
    roll->failure = dtf_status_first(roll->failure, enrol(roll, rank));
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
    roll.entries = DTF_NEW_ARRAY(dtf_rank_entry *, meeting->size);
    roll.entries[0] = dtf_message_copy(&dtf_rank_entry_type, &meeting->own);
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
        dtf_message_free(roll.entries[rank]);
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
    json_auto_t *body = dtf_rank_request_write(
        &(dtf_rank_request){meeting->launch, meeting->rank, meeting->size, meeting->ps, &meeting->own, wait});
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

dtf_status dtf_meet(const dtf_meeting *meeting, dtf_rank_list **ranks) {
    DTF_AUTO_FREE char *path = dtf_path_join(meeting->folder, meeting->launch);
    json_auto_t *json = NULL;
    DTF_TRY(meeting->rank == 0 ? host(meeting, path, &json) : visit(meeting, path, &json));
    DTF_TRY_IN(dtf_rank_list_read(json, ranks), "rank 0's answer");
    size_t count = (*ranks)->ranks.count;
    return count == (size_t)meeting->size ? DTF_OK : dtf_invalid("rank 0 lists %zu ranks of %d", count, meeting->size);
}
