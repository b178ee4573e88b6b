// Usage: limits UPDATED_BYTES MESSAGE_BYTES
// What this machine can do without dtf: products, passes over memory, and TCP on loopback. Prints one JSON object.
// Each figure is the best of several short trials. `run` builds this for the CPU at hand.
#include <dlfcn.h>
#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { TRIALS = 3, SIDE = 1024, HUGE_PAGE = 2 << 20, SMALL_MESSAGE = 64 };
static const double trial_seconds = 0.04;

static int cores[CPU_SETSIZE], core_count;

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static pthread_t start_on(int core, void *(*body)(void *), void *argument) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cores[core], &only);
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) || pthread_attr_setaffinity_np(&attributes, sizeof only, &only) ||
        pthread_create(&thread, &attributes, body, argument))
        errx(1, "cannot start a thread on core %d", cores[core]);
    pthread_attr_destroy(&attributes);
    return thread;
}

static float *new_floats(size_t bytes) {
    size_t whole = (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    float *values = aligned_alloc(HUGE_PAGE, whole);
    if (!values)
        err(1, "cannot allocate %zu bytes", whole);
    madvise(values, whole, MADV_HUGEPAGE);
    for (size_t i = 0; i < whole / sizeof *values; i++)
        values[i] = (float)(i * 7919 % 1000) / 1000 - 0.5F;
    return values;
}

// --- Work that every core does at once, each on its own memory

typedef double pass(float *values, size_t count); // returns the operations or bytes that it did

typedef struct {
    pass *run;
    size_t bytes;
    pthread_barrier_t *together;
    double best;
} core_work;

static void *repeat_pass(void *argument) {
    core_work *work = argument;
    float *values = new_floats(work->bytes);
    for (int trial = 0; trial < TRIALS; trial++) {
        pthread_barrier_wait(work->together);
        double began = now(CLOCK_MONOTONIC), done = 0, seconds;
        do
            done += work->run(values, work->bytes / sizeof *values);
        while ((seconds = now(CLOCK_MONOTONIC) - began) < trial_seconds);
        if (done / seconds > work->best)
            work->best = done / seconds;
    }
    free(values);
    return NULL;
}

static double rate_a_core(pass *run, size_t bytes) {
    static core_work works[CPU_SETSIZE];
    static pthread_t threads[CPU_SETSIZE];
    pthread_barrier_t together;
    pthread_barrier_init(&together, NULL, (unsigned)core_count);
    for (int core = 0; core < core_count; core++) {
        works[core] = (core_work){.run = run, .bytes = bytes, .together = &together};
        threads[core] = start_on(core, repeat_pass, &works[core]);
    }
    double sum = 0;
    for (int core = 0; core < core_count; core++) {
        pthread_join(threads[core], NULL);
        sum += works[core].best;
    }
    pthread_barrier_destroy(&together);
    return sum / core_count;
}

static void (*openblas_sgemm)(int, int, int, int, int, int, float, const float *, int, const float *, int, float,
                              float *, int);
static int (*onednn_sgemm)(char, char, int64_t, int64_t, int64_t, float, const float *, int64_t, const float *, int64_t,
                           float, float *, int64_t);

static double openblas_product(float *a, size_t count) {
    enum { ROW_MAJOR = 101, AS_STORED = 111 };
    float *b = a + count / 3, *c = b + count / 3;
    openblas_sgemm(ROW_MAJOR, AS_STORED, AS_STORED, SIDE, SIDE, SIDE, 1, a, SIDE, b, SIDE, 0, c, SIDE);
    return 2.0 * SIDE * SIDE * SIDE;
}

static double onednn_product(float *a, size_t count) {
    float *b = a + count / 3, *c = b + count / 3;
    if (onednn_sgemm('N', 'N', SIDE, SIDE, SIDE, 1, a, SIDE, b, SIDE, 0, c, SIDE))
        errx(1, "dnnl_sgemm failed");
    return 2.0 * SIDE * SIDE * SIDE;
}

static void *find(const char *file, const char *name) {
    void *library = dlopen(file, RTLD_NOW);
    return library ? dlsym(library, name) : NULL;
}

static double gemm_rate(void) {
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    setenv("OMP_NUM_THREADS", "1", 1);
    openblas_sgemm = find("libopenblas.so.0", "cblas_sgemm");
    onednn_sgemm = find("libdnnl.so.3", "dnnl_sgemm");
    if (!onednn_sgemm)
        onednn_sgemm = find("libdnnl.so.2", "dnnl_sgemm");
    if (!openblas_sgemm && !onednn_sgemm)
        errx(1, "the rate of products needs OpenBLAS or oneDNN");
    size_t bytes = sizeof(float) * 3 * SIDE * SIDE;
    double openblas = openblas_sgemm ? rate_a_core(openblas_product, bytes) : 0;
    double onednn = onednn_sgemm ? rate_a_core(onednn_product, bytes) : 0;
    return openblas > onednn ? openblas : onednn;
}

// Gradient descent: of the two halves, one is read, and the other is read and written.
static double descend(float *values, size_t count) {
    float *restrict weights = values, *restrict gradient = values + count / 2;
    for (size_t i = 0; i < count / 2; i++)
        weights[i] -= 1e-6F * gradient[i];
    return 1.5 * (double)(count * sizeof *values);
}

// --- Two threads that answer each message with one of its size

typedef struct {
    int socket, flags;
    size_t bytes;
    char *out, *in;
} peer;

// Returns false once the other end has closed.
static bool receive_message(const peer *own) {
    for (size_t done = 0; done < own->bytes;) {
        ssize_t got = recv(own->socket, own->in + done, own->bytes - done, own->flags);
        if (got == 0 || (got < 0 && !own->flags))
            return false;
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

static void send_message(const peer *own) {
    if (send(own->socket, own->out, own->bytes, 0) != (ssize_t)own->bytes)
        err(1, "cannot send on loopback");
}

static void *answer(void *own) {
    while (receive_message(own))
        send_message(own);
    return NULL;
}

typedef struct {
    peer own;
    double seconds, cpu_seconds; // of one exchange
} asking;

static void *ask(void *argument) {
    asking *best = argument;
    for (int trial = 0; trial < TRIALS; trial++) {
        double began = now(CLOCK_MONOTONIC), cpu_began = now(CLOCK_PROCESS_CPUTIME_ID), count = 0, seconds;
        do {
            send_message(&best->own);
            if (!receive_message(&best->own))
                errx(1, "no answer on loopback");
            count++;
        } while ((seconds = now(CLOCK_MONOTONIC) - began) < trial_seconds);
        double cpu_seconds = now(CLOCK_PROCESS_CPUTIME_ID) - cpu_began;
        if (trial == 0 || seconds / count < best->seconds)
            best->seconds = seconds / count;
        if (trial == 0 || cpu_seconds / count < best->cpu_seconds)
            best->cpu_seconds = cpu_seconds / count;
    }
    return NULL;
}

static void connect_pair(int ends[2]) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || ends[0] < 0 || bind(listener, (struct sockaddr *)&address, length) || listen(listener, 1) ||
        getsockname(listener, (struct sockaddr *)&address, &length) ||
        connect(ends[0], (struct sockaddr *)&address, length) || (ends[1] = accept(listener, NULL, NULL)) < 0)
        err(1, "cannot connect on loopback");
    close(listener);
    for (int end = 0; end < 2; end++)
        setsockopt(ends[end], IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

static asking exchange(size_t bytes, int answering_core, bool spin) {
    int ends[2];
    connect_pair(ends);
    peer peers[2];
    for (int end = 0; end < 2; end++)
        peers[end] =
            (peer){ends[end], spin ? MSG_DONTWAIT : 0, bytes, (char *)new_floats(bytes), (char *)new_floats(bytes)};
    asking best = {.own = peers[0]};
    pthread_t answering = start_on(answering_core, answer, &peers[1]);
    pthread_join(start_on(0, ask, &best), NULL);
    shutdown(ends[0], SHUT_WR);
    pthread_join(answering, NULL);
    for (int end = 0; end < 2; end++) {
        close(ends[end]);
        free(peers[end].out);
        free(peers[end].in);
    }
    return best;
}

static double bytes_a_cpu_second(size_t bytes) {
    double together = exchange(bytes, 0, false).cpu_seconds, apart = exchange(bytes, core_count - 1, false).cpu_seconds;
    return 2 * (double)bytes / (together < apart ? together : apart);
}

static double round_trip_seconds(void) {
    double together = exchange(SMALL_MESSAGE, 0, false).seconds;
    double apart = core_count > 1 ? exchange(SMALL_MESSAGE, core_count - 1, true).seconds : together;
    return together < apart ? together : apart;
}

int main(int argc, char **argv) {
    size_t updated = argc == 3 ? strtoull(argv[1], NULL, 10) : 0, message = argc == 3 ? strtoull(argv[2], NULL, 10) : 0;
    if (!updated || !message)
        errx(2, "expected the bytes that a core updates, and the bytes of a message");
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed))
        err(1, "cannot list the cores");
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &allowed))
            cores[core_count++] = core;
    printf("{\"cores\": %d, \"gemm\": %g, \"round_trip\": %g, \"memory\": %g, \"loopback\": %g}\n", core_count,
           gemm_rate(), round_trip_seconds(), rate_a_core(descend, updated), bytes_a_cpu_second(message));
    return 0;
}
