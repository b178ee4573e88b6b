// The rows of a batch never meet, so each thread takes some through all the time steps, and waits for no other.
#include <stdatomic.h>

#include "base/memory.h"
#include "cpu/copy.h"
#include "cpu/functions.h"
#include "cpu/gemm/packed.h"
#include "ops/recurrence.h"

// Each thread reads all of r in each step, which fewer rows would not repay. A unit costs this many cheap elements.
enum { FEWEST_ROWS = 2, UNIT_COST = 64 };

DTF_FORMULA float dtf_cell_sigmoid(float x) {
    return dtf_sigmoid(x);
}

DTF_FORMULA float dtf_cell_tanh(float x) {
    return dtf_tanh(x);
}

// The kind is a constant in each loop, so that it vectorizes.
#define EACH_UNIT(function, kind) \
    case kind: \
        DTF_SIMD_LOOP \
        for (int64_t unit = 0; unit < at.hidden; unit++) \
            function(kind, &at, unit); \
        break;

#define CELLS(name, function) \
    DTF_VECTORIZED(void, name, (int64_t kind, const dtf_cell *row), (kind, row)) { \
        const dtf_cell at = *row; \
        switch ((dtf_cell_kind)kind) { \
            EACH_UNIT(function, DTF_CELL_LSTM) \
            EACH_UNIT(function, DTF_CELL_GRU) \
            EACH_UNIT(function, DTF_CELL_GRU_GATES) \
            EACH_UNIT(function, DTF_CELL_GRU_CANDIDATE) \
            EACH_UNIT(function, DTF_CELL_TANH) \
            EACH_UNIT(function, DTF_CELL_RELU) \
        } \
    }

CELLS(forward_row, dtf_cell_forward)
CELLS(backward_row, dtf_cell_backward)

typedef struct {
    dtf_recurrence run;
    const float *packed[DTF_MOST_CELL_STAGES];
    _Atomic(dtf_status) error; // the first
} sequences;

static int64_t length_of(const dtf_recurrence *run, int64_t row) {
    return run->lengths ? dtf_cpu_integer_at(run->lengths, row) : run->length;
}

static void run_cells(const dtf_recurrence *run, int stage, int64_t time, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
        dtf_cell at = dtf_cell_at(&run->stages[stage], row, time);
        if (time < length_of(run, row))
            (run->backward ? backward_row : forward_row)(run->stages[stage].kind, &at);
        else
            for (int64_t unit = 0; unit < at.hidden; unit++)
                dtf_cell_skip(&at, unit);
    }
}

static dtf_gemm_args product_of(const dtf_recurrence *run, int stage, int64_t begin, int64_t end) {
    const dtf_step_product *p = &run->products[stage];
    return (dtf_gemm_args){
        .m = end - begin,
        .n = p->columns,
        .k = p->depth,
        .a = p->left + begin * p->left_stride,
        .b = p->weights,
        .c = p->result + begin * p->columns,
        .lda = p->left_stride,
        .ldb = run->stages[stage].cell.hidden,
        .ldc = p->columns,
        .transpose_b = !run->backward,
        .beta = p->adds,
    };
}

// Rows at either end that are past their lengths need no product.
static dtf_status multiply(const sequences *work, int stage, int64_t time, int64_t begin, int64_t end) {
    while (begin < end && time >= length_of(&work->run, begin))
        begin++;
    while (begin < end && time >= length_of(&work->run, end - 1))
        end--;
    dtf_gemm_args product = product_of(&work->run, stage, begin, end);
    return begin < end ? dtf_gemm_packed(&product, work->packed[stage]) : DTF_OK;
}

static dtf_status run_steps(const sequences *work, int64_t begin, int64_t end) {
    const dtf_recurrence *run = &work->run;
    for (int64_t turn = 0; turn < run->length; turn++) {
        int64_t time = dtf_recurrence_time(run, turn);
        for (int stage = 0; stage < run->stage_count; stage++) {
            if (run->backward)
                run_cells(run, stage, time, begin, end);
            DTF_TRY(multiply(work, stage, time, begin, end));
            if (!run->backward)
                run_cells(run, stage, time, begin, end);
        }
    }
    return DTF_OK;
}

static void run_rows(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    sequences *work = context;
    dtf_status status = run_steps(work, begin, end), none = DTF_OK;
    if (status && !atomic_compare_exchange_strong(&work->error, &none, status))
        dtf_status_free(status);
}

static dtf_status check_lengths(const dtf_recurrence *run) {
    for (int64_t row = 0; row < run->batch; row++)
        if (length_of(run, row) < 0 || length_of(run, row) > run->length)
            return dtf_fail(DTF_FAILED, DTF_BAD_LENGTH_FORMAT, length_of(run, row), run->length);
    return DTF_OK;
}

static void start_states(const dtf_call *call, const dtf_recurrence *run) {
    for (int state = 0; state < ((const dtf_recurrent_params *)call->params)->state_count; state++) {
        const dtf_tensor *output = &call->outputs[1 + state];
        if (run->starts[state])
            dtf_cpu_copy(call->team, output->data, run->starts[state]->data, dtf_spec_bytes(&output->spec));
        else
            dtf_cpu_zero(call->team, output);
    }
}

static dtf_status multiply_inputs(const dtf_call *call, const dtf_recurrence *run) {
    const dtf_cell *cell = &run->stages[0].cell;
    int64_t features = call->inputs[DTF_RECURRENT_X].spec.shape.dims[2];
    return dtf_gemm(call->team, &(dtf_gemm_args){.m = run->batch * run->length,
                                                 .n = cell->width,
                                                 .k = features,
                                                 .a = call->inputs[DTF_RECURRENT_X].data,
                                                 .b = call->inputs[DTF_RECURRENT_W].data,
                                                 .c = cell->gates,
                                                 .lda = features,
                                                 .ldb = features,
                                                 .ldc = cell->width,
                                                 .transpose_b = true});
}

// Room for r, cut into stages in any way, since each stage has whole gates.
static int64_t packed_floats(const dtf_call *call) {
    int64_t hidden = call->outputs[1].spec.shape.dims[1];
    return ((const dtf_recurrent_params *)call->params)->gate_count *
           dtf_gemm_packed_floats(&(dtf_gemm_args){.n = hidden, .k = hidden});
}

static void pack_weights(dtf_team team, sequences *work, float *room) {
    for (int stage = 0; stage < work->run.stage_count; stage++) {
        dtf_gemm_args product = product_of(&work->run, stage, 0, 0);
        dtf_gemm_pack(team, &product, room);
        work->packed[stage] = room;
        room += dtf_gemm_packed_floats(&product);
    }
}

static dtf_status recur(dtf_call *call, bool backward) {
    if (dtf_shape_count(&call->outputs[1].spec.shape) == 0)
        return DTF_OK;
    int64_t packed = packed_floats(call), floats = packed + dtf_recurrence_scratch_floats(call->params, call->outputs);
    void *scratch = NULL;
    DTF_TRY(dtf_cpu_scratch(call, (size_t)floats * sizeof(float), &scratch));
    sequences work = {.run = dtf_recurrence_of(call->params, backward, call->inputs, call->input_count, call->outputs,
                                               (float *)scratch + packed)};
    const dtf_recurrence *run = &work.run;
    DTF_TRY(check_lengths(run));
    start_states(call, run);
    if (!backward)
        DTF_TRY(multiply_inputs(call, run));
    pack_weights(call->team, &work, scratch);
    int64_t grain = dtf_cpu_grain(UNIT_COST * run->length * run->stages[0].cell.hidden);
    dtf_parallel_for(call->team, run->batch, DTF_MAX(grain, FEWEST_ROWS), run_rows, &work);
    return atomic_load(&work.error);
}

static dtf_status run_layer(dtf_call *call) {
    return recur(call, false);
}

static dtf_status run_grad(dtf_call *call) {
    return recur(call, true);
}

const dtf_kernel dtf_cpu_recurrent_kernels[] = {
    {"LSTM", .run = run_layer},
    {"LSTMGrad", .run = run_grad},
    {"GRU", .run = run_layer},
    {"GRUGrad", .run = run_grad},
    {"RNN", .run = run_layer},
    {"RNNGrad", .run = run_grad},
    {0},
};
