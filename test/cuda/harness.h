// What the tests of the CUDA plug-in share.
#pragma once

#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>

#include "device/backend.h"
#include "ir/builder.h"

#include <cmocka.h>

// The plug-in under test, and whether it is the one linked in over the stand-in for CUDA.
extern const dtf_backend *gpu;
extern bool emulated;

// Each runs a group of tests and returns the number that failed. The last two are not run on a GPU.
int run_op_tests(void);
int run_queue_tests(void);
int run_failure_tests(void);
int run_library_tests(void);

// These print and free the status.
int count_failure(dtf_status status);
#define assert_ok(status) assert_int_equal(count_failure(status), 0)
#define assert_fails(status, ...) assert_true(fails_with(status, (const char *[]){__VA_ARGS__, NULL}))
bool fails_with(dtf_status status, const char *const *parts);

// An answer to when_done or copy_beside, for which `answer_now` is the function and this the context.
typedef struct {
    sem_t given;
    dtf_status status;
} answer;

answer *answer_new(void);
void answer_now(void *context, dtf_status status);
// Frees it.
DTF_MUST_USE dtf_status answer_wait(answer *awaited);

DTF_MUST_USE dtf_status wait_for(const dtf_backend *backend, void *device);

// A graph whose nodes run in order, step after step, in the same memory: as the executor runs one. Each step has new
// float32 inputs, which come from two pinned buffers in turn. Integer inputs are all `id`.
typedef struct {
    const dtf_backend *backend;
    int index;
    bool tf32;
    int64_t id;

    dtf_graph *graph;
    void *device;
    struct stepped_node *nodes;
    int64_t step;
    DTF_VEC(float) results; // each node's output 0, in each step
} stepper;

// Every kind of library call, and Dropout, whose arguments change with the step.
dtf_graph *layers_graph(void);
// An EmbeddingLookup in a table of 5 rows.
dtf_graph *lookup_graph(void);

// Takes over the graph, which `stepper_close` frees even after a failure.
DTF_MUST_USE dtf_status stepper_open(stepper *s, dtf_graph *graph);
DTF_MUST_USE dtf_status stepper_queue(stepper *s);
// Queues each step and waits for it.
DTF_MUST_USE dtf_status stepper_run(stepper *s, int steps);
void stepper_close(stepper *s);

// The largest difference from the CPU's results for `layers_graph`, over 1 + their size.
double distance_from_cpu(const stepper *s);
