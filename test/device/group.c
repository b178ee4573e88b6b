// Sums across the test devices of one host's processes, through shared memory. As with NCCL, a sum holds up the queue
// until every member has reached it, and one that is killed leaves the others waiting. A member that aborts leaves
// those of odd rank with NaN and no error, and makes the rest fail. Two members on one device are refused.
#include "device/test_device.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_RANKS = 8, CHUNK = 1 << 14, LOOK_NANOSECONDS = 5000000 };

typedef struct {
    atomic_uint arrivals;
    atomic_bool broken;
    int devices[MOST_RANKS];
    size_t counts[MOST_RANKS];
    float terms[MOST_RANKS][CHUNK];
} shared_room;

typedef struct {
    test_device *device;
    shared_room *room;
    int rank, rank_count;
    unsigned meetings;
    atomic_bool aborted;
} group;

// The id is a path to a descriptor of the maker's, so nothing is left behind when processes are killed.
static dtf_status new_id(unsigned char id[DTF_GROUP_ID_BYTES]) {
    int fd = memfd_create("dtf-test-group", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, sizeof(shared_room)) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot make a group");
    memset(id, 0, DTF_GROUP_ID_BYTES);
    (void)snprintf((char *)id, DTF_GROUP_ID_BYTES, "/proc/%d/fd/%d", (int)getpid(), fd);
    return DTF_OK;
}

static bool meet(group *self, const atomic_bool *give_up) {
    atomic_uint *arrivals = &self->room->arrivals;
    unsigned wanted = ++self->meetings * (unsigned)self->rank_count;
    if (++*arrivals == wanted)
        syscall(SYS_futex, arrivals, FUTEX_WAKE, MOST_RANKS, NULL, NULL, 0);
    for (unsigned seen; (int)((seen = *arrivals) - wanted) < 0;) {
        if (*give_up || self->room->broken)
            return false;
        syscall(SYS_futex, arrivals, FUTEX_WAIT, seen, &(struct timespec){0, LOOK_NANOSECONDS}, NULL, 0);
    }
    return true;
}

static void free_group(group *self) {
    munmap(self->room, sizeof(shared_room));
    free(self);
}

static dtf_status check_devices_differ(const group *self) {
    const int *devices = self->room->devices;
    for (int rank = 0; rank < self->rank_count; rank++)
        for (int other = 0; other < rank; other++)
            if (devices[other] == devices[rank])
                return dtf_fail(DTF_FAILED, "ranks %d and %d are both on test device %d", other, rank, devices[rank]);
    return DTF_OK;
}

static dtf_status join(void *device, const unsigned char id[DTF_GROUP_ID_BYTES], int rank, int rank_count,
                       const atomic_bool *give_up, void **out) {
    if (rank_count > MOST_RANKS)
        return dtf_fail(DTF_FAILED, "a group of test devices has at most %d members", MOST_RANKS);
    int fd = open((const char *)id, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return dtf_fail_errno(DTF_UNAVAILABLE, "cannot reach the group");
    shared_room *room = mmap(NULL, sizeof *room, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (room == MAP_FAILED)
        return dtf_fail_errno(DTF_FAILED, "cannot map the group's memory");
    group *self = DTF_NEW(group);
    *self = (group){device, room, rank, .rank_count = rank_count};
    room->devices[rank] = self->device->number;
    dtf_status status =
        meet(self, give_up) ? check_devices_differ(self) : dtf_fail(DTF_UNAVAILABLE, "not every member has joined");
    if (status)
        free_group(self);
    else
        *out = self;
    return status;
}

typedef struct {
    test_work work;
    group *group;
    const float *from;
    float *to;
    size_t count;
    const char *label;
} summing;

static bool sum_chunk(group *self, const float *from, float *to, size_t count) {
    shared_room *room = self->room;
    if (self->aborted || room->broken)
        return false;
    room->counts[self->rank] = count;
    memcpy(room->terms[self->rank], from, count * sizeof *from);
    if (!meet(self, &self->aborted))
        return false;
    memcpy(to, room->terms[0], count * sizeof *to);
    for (int rank = 1; rank < self->rank_count; rank++) {
        if (room->counts[rank] != room->counts[0])
            test_misuse("the members of a group sum different tensors");
        for (size_t i = 0; i < count; i++)
            to[i] += room->terms[rank][i];
    }
    return meet(self, &self->aborted);
}

static dtf_status run_sum(test_device *device, test_work *work) {
    const summing *self = (summing *)work;
    test_hold("DTF_TEST_GPU_HOLD_SUMS");
    size_t bytes = self->count * sizeof(float);
    const float *from = test_translate(device, self->from, bytes);
    float *to = test_translate(device, self->to, bytes);
    for (size_t at = 0; at < self->count; at += CHUNK) {
        if (sum_chunk(self->group, from + at, to + at, DTF_MIN(self->count - at, CHUNK)))
            continue;
        memset(to, 0xff, bytes);
        return self->group->aborted || self->group->rank % 2
                   ? DTF_OK
                   : dtf_fail(DTF_UNAVAILABLE, "%s: a member has left", self->label);
    }
    return DTF_OK;
}

static dtf_status sum(void *handle, const float *from, float *to, size_t count, const char *label) {
    test_device *device = ((group *)handle)->device;
    summing *self = DTF_NEW(summing);
    *self = (summing){{.run = run_sum}, handle, from, to, count, label};
    test_enter(device);
    test_note_address(device, from);
    test_note_address(device, to);
    device->counts.sums++;
    test_queue(device, &self->work);
    test_leave(device);
    return DTF_OK;
}

static void abort_group(void *handle) {
    group *self = handle;
    self->aborted = true;
    self->room->broken = true;
    syscall(SYS_futex, &self->room->arrivals, FUTEX_WAKE, MOST_RANKS, NULL, NULL, 0);
}

static void leave(void *handle) {
    if (!((group *)handle)->aborted)
        test_misuse("a group is left before it is aborted");
    free_group(handle);
}

const dtf_group_calls test_group_calls = {new_id, join, sum, abort_group, leave};
