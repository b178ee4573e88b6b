// What only the stand-in can show: the calls that are made, and what follows when one fails or a peer is lost.
#include <pthread.h>
#include <string.h>

#include "cuda/double/control.h"
#include "cuda/harness.h"
#include "cuda/library.h"

static int reset(void **state) {
    (void)state;
    double_reset();
    return 0;
}

static int nothing_is_left(void **state) {
    reset(state);
    return double_live_objects();
}

static void having_no_gpu_is_explained(void **state) {
    (void)state;
    int count = 1;
    double_settings.driver_version = 0;
    assert_fails(gpu->count(&count), "no NVIDIA driver is installed");
    assert_int_equal(count, 0);
    double_settings.driver_version = 11040;
    assert_fails(gpu->count(&count), "driver runs CUDA up to 11.4, and dtf was built with CUDA 1");
    double_settings.driver_version = -1;
    setenv("CUDA_VISIBLE_DEVICES", "7", true);
    dtf_status status = gpu->count(&count);
    unsetenv("CUDA_VISIBLE_DEVICES");
    assert_fails(status, "finds no GPU with CUDA_VISIBLE_DEVICES=\"7\"");

    dtf_device_facts facts;
    assert_ok(gpu->describe(1, &facts));
    assert_int_equal(double_calls("cudaSetDevice"), 0);
}

static void a_missing_library_is_named(void **state) {
    (void)state;
    void *function;
    const dtf_cuda_symbol symbols[] = {{"noSuchFunction", &function}, {0}};
    assert_fails(dtf_cuda_load(&(dtf_cuda_library){"cuDNN", "libnone.so.9", .symbols = symbols}), "cuDNN is missing",
                 "LD_LIBRARY_PATH", "libnone.so.9");
    assert_fails(dtf_cuda_load(&(dtf_cuda_library){"cuDNN", "libm.so.6", .symbols = symbols}), "cuDNN is too old",
                 "noSuchFunction");
}

static void a_steady_step_is_one_launch(void **state) {
    (void)state;
    stepper s = {.backend = gpu};
    assert_ok(stepper_open(&s, layers_graph()));
    assert_ok(stepper_run(&s, 3));
    double_reset();
    assert_ok(stepper_run(&s, 5));
    assert_int_equal(double_calls("cudaGraphLaunch"), 5);
    assert_int_equal(double_calls("cudaEventRecord"), 5);
    assert_int_equal(double_calls("cudaGraphExecKernelNodeSetParams"), 5);       // Dropout
    assert_int_equal(double_calls("cudaGraphExecMemcpyNodeSetParams1D"), 4 * 5); // the inputs
    static const char *const unwanted[] = {
        "cudaLaunchKernel", "cudaMemcpyAsync", "cudaStreamSynchronize",   "cudaStreamBeginCapture",
        "cudaMalloc",       "cudaHostAlloc",   "cudnnConvolutionForward", "cublasSgemm_v2",
    };
    for (size_t i = 0; i < DTF_COUNT(unwanted); i++)
        if (double_calls(unwanted[i]))
            fail_msg("a steady step calls %s", unwanted[i]);

    // Memory that is freed may come back at the same address, as another block.
    void *block;
    assert_ok(gpu->alloc(s.device, 1, &block));
    gpu->free(s.device, block, 1);
    assert_ok(stepper_run(&s, 3));
    assert_int_equal(double_calls("cudaStreamBeginCapture"), 1);
    assert_true(distance_from_cpu(&s) < 2e-5);
    stepper_close(&s);
}

static void graphs_can_be_turned_off(void **state) {
    (void)state;
    static const char *const settings[][2] = {{"DTF_CUDA_GRAPHS", "0"}, {"CUDA_LAUNCH_BLOCKING", "1"}};
    for (size_t i = 0; i < DTF_COUNT(settings); i++) {
        stepper s = {.backend = gpu};
        setenv(settings[i][0], settings[i][1], true);
        assert_ok(stepper_open(&s, layers_graph()));
        unsetenv(settings[i][0]);
        assert_ok(stepper_run(&s, 4));
        stepper_close(&s);
    }
    assert_int_equal(double_calls("cudaStreamBeginCapture"), 0);
}

// Going forward, and for the two gradients; -1 stands for dtf's own kernel.
static void assert_algorithms(int forward, int input_grad, int filter_grad) {
    memset(double_algorithms, -1, sizeof double_algorithms);
    stepper s = {.backend = gpu};
    assert_ok(stepper_open(&s, layers_graph()));
    assert_ok(stepper_run(&s, 1));
    assert_true(distance_from_cpu(&s) < 2e-5);
    stepper_close(&s);
    assert_int_equal(double_algorithms[0], forward);
    assert_int_equal(double_algorithms[1], input_grad);
    assert_int_equal(double_algorithms[2], filter_grad);
}

static void heuristics_choose_among_the_algorithms_that_fit(void **state) {
    (void)state;
    double_settings.prefers_algorithm_1 = true;
    assert_algorithms(1, 1, 1);
    double_settings.huge_workspaces = true;
    assert_algorithms(0, -1, -1);
}

static void only_deterministic_algorithms_are_chosen(void **state) {
    (void)state;
    assert_algorithms(0, 1, 1);
    double_settings.refused_late = 1U << 1;
    assert_algorithms(0, -1, -1);
    double_reset();
    double_settings.prefers_algorithm_1 = double_settings.unrepeatable_algorithm_1 = true;
    assert_algorithms(0, -1, -1);
}

static void what_cudnn_refuses_only_when_called_is_done_otherwise(void **state) {
    (void)state;
    for (unsigned refused = 2; refused <= 3; refused++) {
        double_reset();
        double_settings.prefers_algorithm_1 = true;
        double_settings.refused_late = refused;
        stepper s = {.backend = gpu};
        assert_ok(stepper_open(&s, layers_graph()));
        assert_ok(stepper_run(&s, 5));
        assert_true(distance_from_cpu(&s) < 2e-5);
        stepper_close(&s);
        // After the refusal, the other algorithm runs twice and is then captured; or it is refused too, once.
        assert_int_equal(double_calls("cudnnConvolutionForward"), refused == 2 ? 4 : 2);
        assert_int_equal(double_calls("cudnnPoolingBackward"), refused == 2 ? 3 : 1);
        assert_int_equal(double_calls("cudnnBatchNormalizationBackward"), refused == 2 ? 3 : 1);
    }
}

static void steps_are_replayed_though_copies_take_no_new_addresses(void **state) {
    (void)state;
    double_settings.fixed_copies = true;
    stepper s = {.backend = gpu};
    assert_ok(stepper_open(&s, layers_graph()));
    assert_ok(stepper_run(&s, 8));
    int launches = double_calls("cudaGraphLaunch"), captures = double_calls("cudaStreamBeginCapture");
    assert_ok(stepper_run(&s, 4));
    assert_int_equal(double_calls("cudaGraphLaunch"), launches + 4);
    assert_int_equal(double_calls("cudaStreamBeginCapture"), captures);
    assert_true(distance_from_cpu(&s) < 2e-5);
    stepper_close(&s);
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

// Without the suffix that a header's macro may add, or cut before the words that tell the three directions apart.
static dtf_phrase name_in_messages(const char *function) {
    dtf_phrase name;
    snprintf(name.chars, sizeof name.chars, "%.*s", (int)strcspn(function, "_"),
             strstr(function, "WorkspaceSize") ? "WorkspaceSize" : function);
    return name;
}

// Fails each call of a run in turn. That is reported, by the function's name; or a graph is done without.
static void every_status_is_checked(void **state) {
    (void)state;
    int reported = 0, survived = 0;
    for (int skip = 0;; skip++) {
        double_reset();
        double_fail(NULL, skip);
        stepper s = {.backend = gpu};
        dtf_status status = stepper_open(&s, layers_graph());
        status = status ? status : stepper_run(&s, 4);
        const char *failed = double_failed_function();
        bool capturing = double_calls("cudaStreamBeginCapture");
        double_reset();
        if (status) {
            assert_non_null(failed);
            bool of_a_node = starts_with(failed, "cublas") || starts_with(failed, "cudnn") || strstr(failed, "Launch");
            assert_fails(status, name_in_messages(failed).chars, of_a_node ? "node (" : "");
            reported++;
        } else {
            assert_true(distance_from_cpu(&s) < 2e-5);
            // The thread that polls events needs no current device.
            if (failed && !capturing && strcmp(failed, "cudaSetDevice") != 0)
                fail_msg("the failure of %s went unnoticed", failed);
            survived++;
        }
        stepper_close(&s);
        assert_int_equal(double_live_objects(), 0);
        if (!failed)
            break;
    }
    print_message("%d failures were reported, and %d cost only a graph\n", reported, survived);
    assert_true(reported > 100 && survived > 50);
}

static void a_broken_context_ends_every_wait(void **state) {
    (void)state;
    stepper s = {.backend = gpu};
    assert_ok(stepper_open(&s, layers_graph()));
    assert_ok(stepper_run(&s, 3));
    double_break();
    assert_fails(stepper_run(&s, 1), "between node (Conv2D) and node (Conv2DFilterGrad)", "CUDA_LAUNCH_BLOCKING=1",
                 "cudaErrorIllegalAddress");
    assert_fails(stepper_run(&s, 1), "cudaErrorIllegalAddress");
    answer *copied = answer_new();
    gpu->copy_beside(s.device, DTF_TO_HOST, NULL, NULL, 0, answer_now, copied);
    assert_fails(answer_wait(copied), "cudaErrorIllegalAddress");
    stepper_close(&s);
}

static void a_gpu_that_hangs_meets_a_deadline(void **state) {
    (void)state;
    stepper s = {.backend = gpu};
    assert_ok(stepper_open(&s, lookup_graph()));
    double_hold(true);
    assert_ok(stepper_queue(&s));
    answer *done = answer_new();
    gpu->when_done(s.device, answer_now, done);
    double_skip_seconds(3600);
    assert_fails(answer_wait(done), "GPU 0 has not finished after");
    double_hold(false);
    stepper_close(&s);
}

typedef struct {
    unsigned char id[DTF_GROUP_ID_BYTES];
    atomic_bool give_up;
    void *devices[2], *groups[2], *data;
} pair;

static void *join_second(void *context) {
    pair *p = context;
    return gpu->groups->join(p->devices[1], p->id, 1, 2, &p->give_up, &p->groups[1]);
}

static void open_pair(pair *p, int second_index) {
    assert_ok(gpu->groups->new_id(p->id));
    assert_ok(gpu->open(0, &p->devices[0]));
    assert_ok(gpu->open(second_index, &p->devices[1]));
    assert_ok(gpu->alloc(p->devices[0], sizeof(float), &p->data));
}

static dtf_status join_pair(pair *p) {
    pthread_t thread;
    void *second;
    assert_int_equal(pthread_create(&thread, NULL, join_second, p), 0);
    dtf_status first = gpu->groups->join(p->devices[0], p->id, 0, 2, &p->give_up, &p->groups[0]);
    pthread_join(thread, &second);
    return dtf_status_first(first, second);
}

static void close_pair(pair *p) {
    gpu->free(p->devices[0], p->data, sizeof(float));
    for (int i = 0; i < 2; i++) {
        if (p->groups[i]) {
            gpu->groups->abort(p->groups[i]);
            gpu->groups->leave(p->groups[i]);
        }
        gpu->close(p->devices[i]);
    }
}

// Only the first member asks for it.
static answer *start_lonely_sum(pair *p) {
    assert_ok(gpu->groups->sum(p->groups[0], p->data, p->data, 1, "node (Sum)"));
    answer *done = answer_new();
    gpu->when_done(p->devices[0], answer_now, done);
    return done;
}

static void a_lost_peer_ends_a_sum_as_unavailable(void **state) {
    (void)state;
    pair p = {0};
    open_pair(&p, 1);
    assert_ok(join_pair(&p));
    answer *done = start_lonely_sum(&p);
    gpu->groups->abort(p.groups[1]);
    for (int round = 0; round < 2; round++) {
        dtf_status status = answer_wait(round ? start_lonely_sum(&p) : done);
        assert_true(status && status->code == DTF_UNAVAILABLE);
        assert_fails(status, "node (Sum): ncclAllReduce: remote process exited");
    }
    close_pair(&p);
}

static void aborting_drains_the_queue(void **state) {
    (void)state;
    pair p = {0};
    open_pair(&p, 1);
    assert_ok(join_pair(&p));
    answer *done = start_lonely_sum(&p);
    assert_ok(gpu->groups->sum(p.groups[0], p.data, p.data, 1, NULL));
    gpu->groups->abort(p.groups[0]);
    assert_ok(answer_wait(done));
    assert_ok(wait_for(gpu, p.devices[0]));
    close_pair(&p);
}

static void joining_fails_on_a_shared_gpu(void **state) {
    (void)state;
    pair p = {0};
    open_pair(&p, 0);
    assert_fails(join_pair(&p), "rank 0 of 2", "ncclCommInitRankConfig: invalid usage: two ranks share a GPU");
    close_pair(&p);
}

static void joining_alone_ends(void **state) {
    (void)state;
    for (int by_deadline = 0; by_deadline < 2; by_deadline++) {
        pair p = {0};
        open_pair(&p, 1);
        double_reset();
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, join_second, &p), 0);
        while (!double_calls("ncclCommGetAsyncError"))
            sched_yield();
        if (by_deadline)
            double_skip_seconds(3600);
        else
            p.give_up = true;
        void *status;
        pthread_join(thread, &status);
        assert_fails(status, by_deadline ? "the other workers have not answered in" : "was given up");
        close_pair(&p);
    }
}

static void every_status_of_a_group_is_checked(void **state) {
    (void)state;
    void *device, *group;
    assert_ok(gpu->open(0, &device));
    assert_ok(wait_for(gpu, device));
    static const atomic_bool never;
    const char *failed = "";
    for (int skip = 0; failed; skip++) {
        unsigned char id[DTF_GROUP_ID_BYTES];
        double_fail(NULL, skip);
        dtf_status status = gpu->groups->new_id(id);
        status = status ? status : gpu->groups->join(device, id, 0, 1, &never, &group);
        failed = double_failed_function();
        double_reset();
        if (status) {
            assert_fails(status, starts_with(failed, "nccl") ? "nccl" : failed);
            continue;
        }
        assert_true(!failed || strcmp(failed, "cudaSetDevice") == 0); // that of a free
        gpu->groups->abort(group);
        gpu->groups->leave(group);
    }
    gpu->close(device);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, reset, nothing_is_left)

int run_failure_tests(void) {
    const struct CMUnitTest failures[] = {
        TEST(having_no_gpu_is_explained),
        TEST(a_missing_library_is_named),
        TEST(a_steady_step_is_one_launch),
        TEST(graphs_can_be_turned_off),
        TEST(heuristics_choose_among_the_algorithms_that_fit),
        TEST(only_deterministic_algorithms_are_chosen),
        TEST(what_cudnn_refuses_only_when_called_is_done_otherwise),
        TEST(steps_are_replayed_though_copies_take_no_new_addresses),
        TEST(every_status_is_checked),
        TEST(a_broken_context_ends_every_wait),
        TEST(a_gpu_that_hangs_meets_a_deadline),
        TEST(a_lost_peer_ends_a_sum_as_unavailable),
        TEST(aborting_drains_the_queue),
        TEST(joining_fails_on_a_shared_gpu),
        TEST(joining_alone_ends),
        TEST(every_status_of_a_group_is_checked),
    };
    return cmocka_run_group_tests(failures, NULL, NULL);
}
