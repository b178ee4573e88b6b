// What the plug-in promises of its memory, queue and graphs. These hold on a GPU as they do over the stand-in.
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "cuda/harness.h"

#define FLOAT32_DISTANCE 2e-5

static void need_gpus(int wanted) {
    int count;
    assert_ok(gpu->count(&count));
    if (count < wanted)
        skip();
}

static void running_out_gives_the_bytes_needed_and_free(void **state) {
    (void)state;
    dtf_device_facts facts;
    void *device, *address;
    int64_t available;
    assert_ok(gpu->describe(0, &facts));
    assert_ok(gpu->open(0, &device));
    assert_ok(gpu->free_bytes(device, &available));
    assert_in_range(available, 1, facts.memory_bytes);
    assert_fails(gpu->alloc(device, (size_t)1 << 44, &address), "GPU 0 is out of memory: 17592186044416 bytes",
                 "are free");
    assert_ok(gpu->alloc(device, 0, &address));
    gpu->free(device, address, 0);
    assert_ok(wait_for(gpu, device));
    gpu->close(device);
    assert_fails(gpu->open(99, &device), "there is no GPU 99");
}

static void copies_beside_the_queue_follow_it(void **state) {
    (void)state;
    enum { BYTES = 1 << 21 };
    void *device, *first, *second, *pinned;
    DTF_AUTO_FREE char *plain = dtf_calloc(BYTES, 1);
    assert_ok(gpu->open(0, &device));
    assert_ok(gpu->alloc(device, BYTES, &first));
    assert_ok(gpu->alloc(device, BYTES, &second));
    assert_ok(gpu->alloc_pinned(device, BYTES, &pinned));
    for (int round = 1; round <= 4; round++) {
        assert_ok(gpu->copy_to_device(device, first, memset(plain, round, BYTES), BYTES));
        assert_ok(gpu->copy_on_device(device, second, first, BYTES));
        answer *copied = answer_new();
        gpu->copy_beside(device, DTF_TO_HOST, pinned, second, BYTES, answer_now, copied);
        assert_ok(answer_wait(copied));
        assert_true(memcmp(pinned, plain, BYTES) == 0);

        // What is queued reads the old bytes, before the copy replaces them.
        assert_ok(gpu->copy_on_device(device, second, first, BYTES));
        copied = answer_new();
        gpu->copy_beside(device, DTF_TO_DEVICE, first, memset(pinned, 100, BYTES), BYTES, answer_now, copied);
        assert_ok(answer_wait(copied));
        assert_ok(gpu->copy_to_host(device, plain, second, BYTES / 2));
        assert_ok(gpu->copy_to_host(device, plain + BYTES / 2, first, BYTES / 2));
        assert_ok(wait_for(gpu, device));
        assert_true(plain[0] == round && plain[BYTES - 1] == 100);
    }
    gpu->free_pinned(device, pinned, BYTES);
    gpu->free(device, first, BYTES);
    gpu->free(device, second, BYTES);
    gpu->close(device);
}

static void a_steady_step_replays_one_graph(void **state) {
    (void)state;
    char path[] = "/tmp/dtf-cuda-log-XXXXXX", log[1000] = "";
    int file = mkstemp(path);
    setenv("DTF_CUDA_LOG", path, true);
    stepper s = {.backend = gpu};
    assert_ok(stepper_open(&s, layers_graph()));
    assert_ok(stepper_run(&s, 12));
    assert_true(distance_from_cpu(&s) < FLOAT32_DISTANCE);
    stepper_close(&s);
    unsetenv("DTF_CUDA_LOG");
    unlink(path);
    assert_true(read(file, log, sizeof log - 1) > 0);
    close(file);
    // The first step tries cuDNN's calls one by one, so the second is the first of its kind. Where copies take no new
    // addresses, three more pass before each of the two sets of inputs has its graph.
    const char *replays = strstr(log, "cudaGraphExecMemcpyNodeSetParams1D") ? "GPU 0: 7 replays" : "GPU 0: 10 replays";
    if (!strstr(log, replays) || strstr(log, "cuDNN"))
        fail_msg("%s", log);
}

static void tf32_is_used_only_if_allowed(void **state) {
    (void)state;
    stepper s = {.backend = gpu, .tf32 = true};
    assert_ok(stepper_open(&s, layers_graph()));
    assert_ok(stepper_run(&s, 3));
    double distance = distance_from_cpu(&s);
    stepper_close(&s);
    // A GPU need not use it.
    assert_true(distance < 5e-2 && (!emulated || distance > 10 * FLOAT32_DISTANCE));
}

static void a_fault_goes_to_the_wait_that_follows_it(void **state) {
    (void)state;
    stepper s = {.backend = gpu};
    assert_ok(stepper_open(&s, lookup_graph()));
    for (int round = 0; round < 4; round++) {
        answer *answers[2];
        for (int i = 0; i < 2; i++) {
            s.id = i == round % 2 ? 5 + round : 4;
            assert_ok(stepper_queue(&s));
            gpu->when_done(s.device, answer_now, answers[i] = answer_new());
        }
        DTF_AUTO_FREE char *words = dtf_format("node (EmbeddingLookup): id %d is out of range", 5 + round);
        assert_fails(answer_wait(answers[round % 2]), words);
        assert_ok(answer_wait(answers[1 - round % 2]));
    }
    stepper_close(&s);
}

static void *take_a_step(void *s) {
    return stepper_run(s, 1);
}

// Each step comes from a new thread, whose current device is 0.
static void step_side_by_side(int second_index) {
    stepper s[] = {{.backend = gpu}, {.backend = gpu, .index = second_index}};
    for (int i = 0; i < 2; i++)
        assert_ok(stepper_open(&s[i], layers_graph()));
    for (int step = 0; step < 6; step++) {
        pthread_t threads[2];
        void *statuses[2];
        for (int i = 0; i < 2; i++)
            assert_int_equal(pthread_create(&threads[i], NULL, take_a_step, &s[i]), 0);
        for (int i = 0; i < 2; i++)
            pthread_join(threads[i], &statuses[i]);
        assert_ok(dtf_status_first(statuses[0], statuses[1]));
    }
    for (int i = 0; i < 2; i++) {
        assert_true(distance_from_cpu(&s[i]) < FLOAT32_DISTANCE);
        stepper_close(&s[i]);
    }
}

static void one_gpu_serves_two_queues(void **state) {
    (void)state;
    step_side_by_side(0);
}

static void two_gpus_work_at_once(void **state) {
    (void)state;
    need_gpus(2);
    step_side_by_side(1);
}

static void *wait_for_stepper(void *s) {
    return wait_for(gpu, ((stepper *)s)->device);
}

static void another_thread_may_flush_the_work(void **state) {
    (void)state;
    need_gpus(2);
    stepper s = {.backend = gpu, .index = 1};
    assert_ok(stepper_open(&s, layers_graph()));
    assert_ok(stepper_queue(&s));
    pthread_t thread;
    void *status;
    assert_int_equal(pthread_create(&thread, NULL, wait_for_stepper, &s), 0);
    pthread_join(thread, &status);
    assert_ok(status);
    stepper_close(&s);
}

typedef struct {
    const unsigned char *id;
    int rank, rank_count;
    void *device, *group, *data;
} member;

enum { TERMS = 1000 };

static dtf_status join_and_sum(member *m) {
    static const atomic_bool never;
    float values[TERMS];
    DTF_TRY(gpu->open(m->rank, &m->device));
    DTF_TRY(gpu->alloc(m->device, sizeof values, &m->data));
    DTF_TRY(gpu->groups->join(m->device, m->id, m->rank, m->rank_count, &never, &m->group));
    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < TERMS; i++)
            values[i] = (float)(i * round * (m->rank + 1));
        DTF_TRY(gpu->copy_to_device(m->device, m->data, values, sizeof values));
        DTF_TRY(gpu->groups->sum(m->group, m->data, m->data, TERMS, "node (Sum)"));
        DTF_TRY(gpu->copy_to_host(m->device, values, m->data, sizeof values));
        DTF_TRY(wait_for(gpu, m->device));
        for (int i = 0; i < TERMS; i++)
            if (values[i] != (float)(i * round * m->rank_count * (m->rank_count + 1) / 2))
                return dtf_invalid("element %d of sum %d is %g", i, round, values[i]);
    }
    return DTF_OK;
}

static void *run_member(void *m) {
    return join_and_sum(m);
}

static void sum_among(int count) {
    unsigned char id[DTF_GROUP_ID_BYTES];
    assert_ok(gpu->groups->new_id(id));
    member members[2];
    pthread_t threads[2];
    for (int rank = 0; rank < count; rank++) {
        members[rank] = (member){id, rank, .rank_count = count};
        assert_int_equal(pthread_create(&threads[rank], NULL, run_member, &members[rank]), 0);
    }
    dtf_status status = DTF_OK;
    for (int rank = 0; rank < count; rank++) {
        void *ended;
        pthread_join(threads[rank], &ended);
        status = dtf_status_first(status, ended);
    }
    assert_ok(status);
    for (member *m = members; m < members + count; m++) {
        gpu->groups->abort(m->group);
        gpu->groups->leave(m->group);
        gpu->free(m->device, m->data, TERMS * sizeof(float));
        gpu->close(m->device);
    }
}

static void a_group_of_one_sums(void **state) {
    (void)state;
    sum_among(1);
}

static void a_group_of_two_sums(void **state) {
    (void)state;
    need_gpus(2);
    sum_among(2);
}

int run_queue_tests(void) {
    const struct CMUnitTest queue[] = {
        cmocka_unit_test(running_out_gives_the_bytes_needed_and_free),
        cmocka_unit_test(copies_beside_the_queue_follow_it),
        cmocka_unit_test(a_steady_step_replays_one_graph),
        cmocka_unit_test(tf32_is_used_only_if_allowed),
        cmocka_unit_test(a_fault_goes_to_the_wait_that_follows_it),
        cmocka_unit_test(one_gpu_serves_two_queues),
        cmocka_unit_test(two_gpus_work_at_once),
        cmocka_unit_test(another_thread_may_flush_the_work),
        cmocka_unit_test(a_group_of_one_sums),
        cmocka_unit_test(a_group_of_two_sums),
    };
    return cmocka_run_group_tests(queue, NULL, NULL);
}
