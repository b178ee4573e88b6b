// The test device's memory, streams and table.
#include "device/test_device.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_DEVICES = 16, MOST_HASHES = 1000, QUEUE_DELAY_US = 20, COPY_DELAY_US = 1000, POISON = 0xff };
enum { HOLD_NAP_US = 10000 };

void test_misuse(const char *format, ...) {
    va_list args;
    va_start(args, format);
    (void)fprintf(stderr, "the test device was misused: %s\n", dtf_vformat(format, args));
    va_end(args);
    abort();
}

void test_enter(test_device *device) {
    if (atomic_exchange(&device->in_call, true))
        test_misuse("two calls overlap");
}

void test_leave(test_device *device) {
    device->in_call = false;
}

void test_hold(const char *variable) {
    for (const char *path = getenv(variable); path && truncate(path, 1) == 0;)
        usleep(HOLD_NAP_US);
}

// --- Which devices there are

static int64_t number_from(const char *variable, int64_t fallback) {
    const char *text = getenv(variable);
    return text && *text ? strtoll(text, NULL, 10) : fallback;
}

static int64_t memory_bytes(void) {
    return number_from("DTF_TEST_GPU_BYTES", 1000000000);
}

// As in CUDA, the list ends at the first entry that is no device.
static int list_visible(int numbers[MOST_DEVICES]) {
    int64_t all = number_from("DTF_TEST_GPUS", 2);
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    int count = 0;
    for (; !list && count < DTF_MIN(all, MOST_DEVICES); count++)
        numbers[count] = count;
    for (char *end; list && count < MOST_DEVICES; list = *end == ',' ? end + 1 : NULL) {
        long number = strtol(list, &end, 10);
        if (end == list || number < 0 || number >= all)
            break;
        numbers[count++] = (int)number;
    }
    return count;
}

static dtf_status count_devices(int *count) {
    *count = list_visible((int[MOST_DEVICES]){0});
    return *count ? DTF_OK : dtf_fail(DTF_NOT_FOUND, "no test device is visible");
}

static int number_of(int index) {
    int numbers[MOST_DEVICES];
    if (index < 0 || index >= list_visible(numbers))
        test_misuse("there is no device %d", index);
    return numbers[index];
}

static dtf_status describe(int index, dtf_device_facts *facts) {
    (void)snprintf(facts->name, sizeof facts->name, "Test device %d", number_of(index));
    (void)snprintf(facts->uuid, sizeof facts->uuid, "%032x", number_of(index));
    facts->memory_bytes = memory_bytes();
    return DTF_OK;
}

bool test_has_fault(int number, const char *fault) {
    const char *faults = getenv("DTF_TEST_GPU_FAULTS");
    DTF_AUTO_FREE char *entry = faults ? dtf_format("%d:%s", number, fault) : NULL;
    return faults && strstr(faults, entry);
}

static dtf_status find_software(int index, dtf_device_software *software) {
    if (test_has_fault(number_of(index), "old"))
        return dtf_fail(DTF_FAILED, "it is too old");
    if (test_has_fault(number_of(index), "incomplete"))
        return dtf_fail(DTF_FAILED, "a library is missing");
    software->driver_version = (int)number_from("DTF_TEST_GPU_DRIVER", 1);
    return DTF_OK;
}

// --- Memory

static pthread_mutex_t pinned_lock = PTHREAD_MUTEX_INITIALIZER;
static DTF_VEC(test_block) pinned;

static test_block *find_block(test_block *blocks, size_t count, const char *address, size_t bytes) {
    for (size_t i = 0; i < count; i++)
        if (address >= blocks[i].address && address + bytes <= blocks[i].address + blocks[i].bytes)
            return &blocks[i];
    return NULL;
}

void *test_translate(test_device *device, const void *address, size_t bytes) {
    pthread_mutex_lock(&device->lock);
    const test_block *block = find_block(device->blocks.items, device->blocks.count, address, bytes);
    if (!block)
        test_misuse("%zu bytes at %p are not in device %d's memory", bytes, address, device->number);
    void *real = block->real + ((const char *)address - block->address);
    pthread_mutex_unlock(&device->lock);
    return real;
}

static bool is_pinned(const void *address, size_t bytes) {
    pthread_mutex_lock(&pinned_lock);
    bool found = find_block(pinned.items, pinned.count, address, bytes);
    pthread_mutex_unlock(&pinned_lock);
    return found;
}

static void *poisoned(size_t bytes) {
    return memset(dtf_calloc(bytes, 1), POISON, bytes);
}

// One byte more is mapped, so that no two blocks touch.
static dtf_status allocate(void *handle, size_t bytes, void **address) {
    test_device *device = handle;
    int64_t left = memory_bytes() - device->bytes_used;
    if (bytes > (size_t)left)
        return dtf_fail(DTF_FAILED, "out of GPU memory: %s (%zu bytes) are needed, and %s (%" PRId64 " bytes) are free",
                        dtf_bytes_text((int64_t)bytes).chars, bytes, dtf_bytes_text(left).chars, left);
    *address = mmap(NULL, bytes + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*address == MAP_FAILED)
        return dtf_fail_errno(DTF_FAILED, "cannot reserve addresses");
    test_enter(device);
    pthread_mutex_lock(&device->lock);
    DTF_PUSH(&device->blocks, (test_block){*address, poisoned(bytes), bytes});
    device->bytes_used += (int64_t)bytes;
    device->counts.allocations++;
    pthread_mutex_unlock(&device->lock);
    test_leave(device);
    return DTF_OK;
}

// It does not wait, so queued work that still uses the block finds none.
static void release(void *handle, void *address, size_t bytes) {
    test_device *device = handle;
    test_enter(device);
    pthread_mutex_lock(&device->lock);
    test_block *block = find_block(device->blocks.items, device->blocks.count, address, bytes);
    if (!block || block->bytes != bytes)
        test_misuse("%zu bytes at %p are freed, but are no block", bytes, address);
    explicit_bzero(block->real, bytes);
    free(block->real);
    munmap(address, bytes + 1);
    *block = device->blocks.items[--device->blocks.count];
    device->bytes_used -= (int64_t)bytes;
    pthread_mutex_unlock(&device->lock);
    test_leave(device);
}

static dtf_status free_bytes(void *handle, int64_t *bytes) {
    *bytes = memory_bytes() - ((const test_device *)handle)->bytes_used;
    return DTF_OK;
}

static dtf_status allocate_pinned(void *handle, size_t bytes, void **address) {
    *address = poisoned(bytes);
    ((test_device *)handle)->counts.allocations++;
    pthread_mutex_lock(&pinned_lock);
    DTF_PUSH(&pinned, (test_block){*address, *address, bytes});
    pthread_mutex_unlock(&pinned_lock);
    return DTF_OK;
}

static void release_pinned(void *handle, void *address, size_t bytes) {
    (void)handle;
    pthread_mutex_lock(&pinned_lock);
    test_block *block = find_block(pinned.items, pinned.count, address, bytes);
    if (!block || block->bytes != bytes)
        test_misuse("%zu bytes at %p are freed, but are not pinned", bytes, address);
    *block = pinned.items[--pinned.count];
    pthread_mutex_unlock(&pinned_lock);
    free(address);
}

// --- Streams

static bool can_go_on(const test_stream *stream) {
    return stream->ended < stream->released && stream->first->after <= stream->device->streams[TEST_QUEUE].ended;
}

static void *serve(void *context) {
    test_stream *stream = context;
    test_device *device = stream->device;
    bool is_queue = stream == &device->streams[TEST_QUEUE], rested = true;
    dtf_flush_denormals();
    pthread_mutex_lock(&device->lock);
    while (!device->closing) {
        if (!can_go_on(stream)) {
            pthread_cond_wait(&device->changed, &device->lock);
            rested = true;
            continue;
        }
        test_work *work = stream->first;
        stream->first = work->next;
        pthread_mutex_unlock(&device->lock);
        if (rested || !is_queue)
            usleep(is_queue ? QUEUE_DELAY_US : COPY_DELAY_US);
        rested = false;
        test_hold("DTF_TEST_GPU_HOLD");
        dtf_status status = work->run(device, work);
        stream->fault = dtf_status_first(stream->fault, status);
        free(work);
        pthread_mutex_lock(&device->lock);
        stream->ended++;
        if (device->blocking || device->streams[TEST_UPLOADS].first || device->streams[TEST_DOWNLOADS].first)
            pthread_cond_broadcast(&device->changed);
    }
    pthread_mutex_unlock(&device->lock);
    return NULL;
}

static void add(test_stream *stream, test_work *work) {
    pthread_mutex_lock(&stream->device->lock);
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    stream->added++;
    pthread_mutex_unlock(&stream->device->lock);
}

void test_queue(test_device *device, test_work *work) {
    add(&device->streams[TEST_QUEUE], work);
}

void test_note_address(test_device *device, const void *address) {
    device->flush_hash = (device->flush_hash + (uintptr_t)address) * UINT64_C(0x100000001b3) + 1;
}

static void flush(void *handle) {
    test_device *device = handle;
    test_enter(device);
    bool known = !device->flush_hash || device->flush_hashes.count == MOST_HASHES;
    DTF_EACH (hash, &device->flush_hashes)
        known |= *hash == device->flush_hash;
    if (!known)
        DTF_PUSH(&device->flush_hashes, device->flush_hash);
    device->flush_hash = 0;
    pthread_mutex_lock(&device->lock);
    for (int i = 0; i < TEST_STREAMS; i++)
        device->streams[i].released = device->streams[i].added;
    pthread_cond_broadcast(&device->changed);
    while (device->blocking && device->streams[TEST_QUEUE].ended < device->streams[TEST_QUEUE].released)
        pthread_cond_wait(&device->changed, &device->lock);
    pthread_mutex_unlock(&device->lock);
    test_leave(device);
}

typedef struct {
    test_work work;
    dtf_done_fn *done; // or NULL
    void *context;
    void *to;
    const void *from;
    size_t bytes;
    bool to_device, from_device;
} errand;

static dtf_status report(test_device *device, test_work *work) {
    dtf_status fault = device->streams[TEST_QUEUE].fault;
    device->streams[TEST_QUEUE].fault = DTF_OK;
    ((errand *)work)->done(((errand *)work)->context, fault);
    return DTF_OK;
}

static void when_done(void *handle, dtf_done_fn *done, void *context) {
    test_device *device = handle;
    errand *waiting = DTF_NEW(errand);
    *waiting = (errand){{.run = report}, done, .context = context};
    device->counts.waits++;
    test_queue(device, &waiting->work);
    flush(device);
}

static dtf_status run_copy(test_device *device, test_work *work) {
    const errand *copy = (errand *)work;
    if (copy->bytes)
        memcpy(copy->to_device ? test_translate(device, copy->to, copy->bytes) : copy->to,
               copy->from_device ? test_translate(device, copy->from, copy->bytes) : copy->from, copy->bytes);
    if (copy->done)
        copy->done(copy->context, DTF_OK);
    return DTF_OK;
}

static errand *new_copy(test_device *device, void *to, bool to_device, const void *from, bool from_device,
                        size_t bytes) {
    errand *copy = DTF_NEW(errand);
    *copy = (errand){{.run = run_copy}, .to = to, from, bytes, to_device, from_device};
    device->counts.bytes_up += from_device ? 0 : (int64_t)bytes;
    device->counts.bytes_down += to_device ? 0 : (int64_t)bytes;
    device->counts.unpinned_copies += to_device != from_device && !is_pinned(to_device ? from : to, bytes);
    return copy;
}

static dtf_status queue_copy(test_device *device, void *to, bool to_device, const void *from, bool from_device,
                             size_t bytes) {
    test_enter(device);
    test_note_address(device, to);
    test_note_address(device, from);
    test_queue(device, &new_copy(device, to, to_device, from, from_device, bytes)->work);
    test_leave(device);
    return DTF_OK;
}

static dtf_status copy_to_device(void *handle, void *to, const void *from, size_t bytes) {
    return queue_copy(handle, to, true, from, false, bytes);
}

static dtf_status copy_to_host(void *handle, void *to, const void *from, size_t bytes) {
    return queue_copy(handle, to, false, from, true, bytes);
}

static dtf_status copy_on_device(void *handle, void *to, const void *from, size_t bytes) {
    return queue_copy(handle, to, true, from, true, bytes);
}

static void copy_beside(void *handle, dtf_copy_direction direction, void *to, const void *from, size_t bytes,
                        dtf_done_fn *done, void *context) {
    test_device *device = handle;
    bool up = direction == DTF_TO_DEVICE;
    if (!is_pinned(up ? from : to, bytes))
        test_misuse("a copy beside the queue is of memory that is not pinned");
    errand *copy = new_copy(device, to, up, from, !up, bytes);
    copy->done = done;
    copy->context = context;
    copy->work.after = device->streams[TEST_QUEUE].added;
    device->counts.copies_beside++;
    add(&device->streams[up ? TEST_UPLOADS : TEST_DOWNLOADS], &copy->work);
    flush(device);
}

// --- A device's life

static dtf_status open_device(int index, void **handle) {
    test_device *device = *handle = DTF_NEW(test_device);
    device->number = number_of(index);
    device->blocking = number_from("CUDA_LAUNCH_BLOCKING", 0) == 1;
    pthread_mutex_init(&device->lock, NULL);
    pthread_cond_init(&device->changed, NULL);
    for (test_stream *stream = device->streams; stream < device->streams + TEST_STREAMS; stream++) {
        stream->device = device;
        if (pthread_create(&stream->thread, NULL, serve, stream))
            test_misuse("there are too many threads");
    }
    return DTF_OK;
}

static void log_counts(const test_device *device) {
    const char *path = getenv("DTF_TEST_GPU_LOG");
    FILE *log = path ? fopen(path, "ae") : NULL;
    if (!log)
        return;
#define COUNT(name) (void)fprintf(log, ", \"" #name "\": %" PRId64, device->counts.name)
    (void)fprintf(log, "{\"gpu\": %d, \"distinct_flushes\": %zu", device->number, device->flush_hashes.count);
    COUNT(kernels), COUNT(tf32_kernels), COUNT(sums), COUNT(waits), COUNT(allocations);
    COUNT(bytes_up), COUNT(bytes_down), COUNT(copies_beside), COUNT(unpinned_copies);
    (void)fputs("}\n", log);
    (void)fclose(log);
}

static void close_device(void *handle) {
    test_device *device = handle;
    pthread_mutex_lock(&device->lock);
    device->closing = true;
    pthread_cond_broadcast(&device->changed);
    pthread_mutex_unlock(&device->lock);
    for (test_stream *stream = device->streams; stream < device->streams + TEST_STREAMS; stream++) {
        pthread_join(stream->thread, NULL);
        if (stream->first || stream->fault)
            test_misuse("it is closed with work that nobody has waited for");
    }
    if (device->blocks.count)
        test_misuse("it is closed with %zu blocks that were never freed", device->blocks.count);
    log_counts(device);
    free(device->blocks.items);
    free(device->flush_hashes.items);
    free(device);
}

__attribute__((visibility("default"))) const dtf_backend dtf_backend_table = {
    .version = DTF_BACKEND_VERSION,
    .type = "GPU",
    .open = open_device,
    .close = close_device,
    .alloc = allocate,
    .free = release,
    .copy_to_device = copy_to_device,
    .copy_to_host = copy_to_host,
    .find_kernel = test_find_kernel,
    .when_done = when_done,
    .count = count_devices,
    .describe = describe,
    .find_software = find_software,
    .free_bytes = free_bytes,
    .alloc_pinned = allocate_pinned,
    .free_pinned = release_pinned,
    .copy_on_device = copy_on_device,
    .copy_beside = copy_beside,
    .flush = flush,
    .groups = &test_group_calls,
    .meet_host = test_meet_host,
};
