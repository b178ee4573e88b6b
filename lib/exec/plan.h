// The runnable form of a partition, shared by the files of the executor.
//
// A routine (train, eval...) has lanes, and a lane loops: one iteration for each ticket, a step number that the
// routine's leader deals to every task in the lane. Within an iteration a node runs once all that it needs has, the
// earliest in the plan first. A worker with several slices has nodes that run once for each, in rounds; to the nodes
// outside their loop, only the last round counts. Everything here is touched only on the event loop, so nothing is
// locked.
#pragma once

#include "exec/executor.h"
#include "exec/known_examples.h"
#include "ir/graph.h"
#include "net/link.h"
#include "ops/random.h"

typedef struct dtf_plan_node dtf_plan_node;
typedef struct dtf_lane dtf_lane;
typedef struct dtf_plan dtf_plan;
typedef struct dtf_gpu_node dtf_gpu_node;
typedef struct dtf_gpu_queue dtf_gpu_queue;

enum { DTF_STOP_TICKET = -1, DTF_MAILBOX_DEPTH = 4, DTF_BIG_SEND_BYTES = 64 << 10 };

// One output of a node.
typedef struct {
    dtf_tensor *tensor;
    dtf_shelf *shelf;
    int readers, readers_left; // of its data
    int readers_in_loop;       // those that read it in every round
    bool pinned;               // computed once, and read in every iteration
    bool shrunk;               // smaller, in this iteration, than was planned
} dtf_plan_value;

typedef struct {
    dtf_plan_value *value;
    bool counted;   // among the value's readers
    bool invariant; // it comes from outside the node's loop, and is read in every round
} dtf_plan_input;

// The tensors that have come for a Recv. A sender may be an iteration or two ahead.
typedef struct {
    dtf_tensor tensors[DTF_MAILBOX_DEPTH];
    int64_t steps[DTF_MAILBOX_DEPTH];
    uint64_t arrived, taken;
    bool waiting;
    dtf_plan_node *assembler; // if set, payloads land in its output, at `offset`
    int64_t offset;
} dtf_mailbox;

// The outputs that an Assemble's pieces are landing in.
typedef struct {
    dtf_tensor outputs[DTF_MAILBOX_DEPTH];
    uint64_t taken;
} dtf_assembly;

typedef struct {
    dtf_outgoing outgoing;
    dtf_plan_node *node;
    double began; // if it is recorded
} dtf_dispatch;

// A Send of a kernel's output, or of a Window on it, that begins while the kernel is still at work.
typedef struct dtf_early_send {
    dtf_plan_node *sender;
    int64_t offset;
    struct dtf_early_send *next;
} dtf_early_send;

typedef struct {
    dtf_span slices;
    dtf_tensor value;
} dtf_fold_term;

typedef struct {
    dtf_fold_term *terms;
    int count;
    const dtf_kernel *kernel; // that joins two; NULL to lay them end to end
    dtf_call call;
} dtf_fold;

typedef DTF_VEC(dtf_plan_node *) dtf_plan_nodes;

// The nodes that run for each of a replica's slices. A round begins when all have finished the one before.
typedef struct {
    int64_t round, rounds;
    int node_count, nodes_left;
    dtf_plan_nodes roots;
} dtf_slice_loop;

// What only a node has whose work may go on off the event loop.
typedef struct {
    dtf_plan_node *node;
    dtf_pool_job on_pool;
    dtf_loop_job back_on_loop;
    dtf_status outcome;
    dtf_early_send *early_sends;
    bool in_parts; // its kernel is running in instalments, and has `made` so many bytes
    int64_t made;
    bool timed; // it is being recorded, and sets these two
    double began, ended;
    dtf_tensor arguments[];
} dtf_errand;

// Sets `*finished` to false if the node will be finished later.
typedef dtf_status dtf_node_action(dtf_plan_node *node, bool *finished);

struct dtf_plan_node {
    const dtf_node *source;
    const char *label;
    dtf_lane *lane;
    dtf_node_action *act;
    int pending, needs, needs_again; // the last leaves out what is computed once
    int needs_in_loop;
    int subject; // for recording
    short tower, towers;
    bool once, on_loop;
    bool waits;    // its kernel waits for other tasks, so it always runs on the pool, beside any others
    float seconds; // an estimate
    dtf_device device;
    const dtf_replica *replica; // NULL if it is no replica's
    dtf_slice_loop *loop;       // NULL if it is in none

    dtf_plan_input *inputs;
    dtf_plan_value *outputs;
    struct {
        dtf_plan_node **items;
        size_t count;
    } followers;

    const dtf_kernel *kernel;
    dtf_call call;
    dtf_errand *errand; // NULL if it always finishes at once
    dtf_gpu_node *gpu;  // NULL unless the executor uses a GPU (gpu.h)

    union {
        dtf_stored_tensor **stored; // ReadVariable
        dtf_mailbox *mailbox;       // Recv
        dtf_assembly *assembly;     // Assemble
        dtf_dispatch *dispatch;     // Send
        dtf_fold *fold;             // Fold
        dtf_tensor *held;           // Hold and Recall, by round
        struct dtf_outliner *outliner;
        dtf_random_params *draws; // a random op of a slice, by round
    };
};

struct dtf_lane {
    dtf_plan *plan;
    int number;
    int node_count, repeated_count;
    dtf_plan_node *nodes; // among the plan's
    dtf_plan_nodes roots, roots_again;
    dtf_plan_node *idle; // without a source: it stands in when an iteration has nothing to run

    dtf_steps tickets;
    bool in_range; // it has had a ticket since it last stopped
    bool warm;     // what is computed once has been
    bool busy;
    int64_t step;
    int nodes_left;
    int big_sends; // queued on links, and not yet written
    uint64_t turn; // when the iteration began, among all lanes
    double began;  // the same in seconds, if it is recorded

    // On the leader.
    DTF_VEC(int) followers;
    int in_flight; // tickets dealt and not done
    int64_t last_dealt;
    bool stopped;
    int64_t overlaps, updates_at_deal;
    bool passed_multiple; // of log_every, since the run's step before: another run got that one
};

struct dtf_plan {
    dtf_executor *executor;
    const dtf_routine *routine;
    dtf_action id;
    int leader;
    dtf_pacing pacing;
    int64_t max_staleness;    // or -1
    dtf_container *container; // whose step it advances, or NULL
    int lane_count;
    dtf_lane *lanes;
    int node_count;
    dtf_plan_node *nodes;      // by id
    dtf_plan_nodes *receivers; // by the sender's task, and then by edge number
    DTF_VEC(dtf_slice_loop *) loops;
    dtf_known_examples known_examples;
    bool full; // a Table has room only for the steps in flight, so no new ones are dealt in this generation

    // On the leader, while a range of steps is in progress.
    bool running, paused;
    dtf_start_request range;
    int64_t dealt;
    int stops_awaited, next_lane;
    int64_t admitted, quorum, dropped;
    bool held_back; // by a bound on staleness
    int64_t staleness_sum, staleness_count, staleness_max;
    double first_loss, recent_loss; // of the range; and a mean that fades, from range to range
    int loss_count;

    const json_t *metric_names;
    double *metrics;          // of an evaluation
    dtf_numbers held_reports; // in the order of their steps, until no earlier one can come
};

typedef struct dtf_signal {
    dtf_outgoing outgoing;
    dtf_executor *executor;
    struct dtf_signal *next_free;
} dtf_signal;

typedef struct {
    dtf_executor *executor;
    int task;
    dtf_link *link; // NULL if nothing is exchanged
    bool unflushed;
    double header_time; // of the frame that is arriving, if it is recorded
    uint64_t bytes_seen;
    double quiet_since; // when its link was first seen to have moved that many
} dtf_peer;

// With its lane's turn, so that ordering a large graph's nodes reads none of them.
typedef struct {
    uint64_t turn;
    dtf_plan_node *node;
} dtf_queued_node;

// Nodes that can run, the oldest iteration's earliest first.
typedef struct {
    dtf_queued_node *items;
    size_t count;
} dtf_queue;

// Room for one node at a time, on the event loop.
typedef struct {
    DTF_VEC(dtf_tensor) arguments;
    DTF_VEC(dtf_spec) specs; // for inference within a step: the inputs', then the outputs'
    DTF_VEC(const char *) names;
} dtf_scratch;

static inline void dtf_scratch_free(dtf_scratch *scratch) {
    free(scratch->arguments.items);
    free(scratch->specs.items);
    free(scratch->names.items);
}

struct dtf_executor {
    dtf_executor_setting setting;
    dtf_partition partition;
    dtf_scratch scratch;
    dtf_arena arena;
    dtf_shelves shelves;
    dtf_plan *plans[DTF_ACTION_COUNT];
    int64_t least_bytes;
    bool records_steps;
    bool recording; // see record.h

    int self, task_count;
    dtf_peer *peers;
    DTF_VEC(dtf_peer *) unflushed;
    uint64_t unflushed_bytes;
    dtf_signal *free_signals;

    dtf_queue ready, waiting_for_pool, waiting_for_sends;
    uint64_t turns, progress, progress_seen;
    double progress_time, links_seen_at, longest_inline;
    atomic_bool halted;
    bool flushing, resume_posted;
    dtf_loop_job resume, tend;
    atomic_bool tend_posted;

    DTF_VEC(dtf_gpu_queue *) gpus;
    dtf_plan_nodes gpu_batches; // the Batch nodes that feed them
    struct dtf_group *group;    // for NcclSum

    int on_pool, waiting_on_pool; // what will come back to the loop, and how much of it takes no core
    pthread_mutex_t lock;         // only for waiting until the pool is done
    pthread_cond_t pool_done;
    bool drained, computing;
};

static inline bool dtf_plan_leads(const dtf_plan *plan) {
    return plan->leader == plan->executor->self;
}

// plan.c
DTF_MUST_USE dtf_status dtf_plan_routine(dtf_executor *executor, dtf_routine *routine);
void dtf_plan_free(dtf_plan *plan);
void dtf_give_errand(dtf_plan_node *node);

// schedule.c
void dtf_schedule_init(dtf_executor *executor);
void dtf_schedule_tell_draining(dtf_executor *executor); // tells dtf_executor_free what is still away
void dtf_schedule_run(dtf_executor *executor);           // runs what is ready; for the entry points from the loop
void dtf_schedule_soon(dtf_executor *executor);          // the same, on the loop's next turn
void dtf_schedule_fail(dtf_executor *executor, dtf_status status);
void dtf_lane_take_ticket(dtf_lane *lane, int64_t step);
void dtf_lane_big_send_ended(dtf_lane *lane);
void dtf_node_finish(dtf_plan_node *node);
void dtf_node_retry(dtf_plan_node *node); // runs its action again
void dtf_node_fail(dtf_plan_node *node, dtf_status status);
char *dtf_node_phrase(const dtf_plan_node *node); // what its errors start with; to free()
dtf_node_action dtf_act_kernel, dtf_act_alias;
void dtf_node_run_on_pool(dtf_plan_node *node); // its kernel, whose call is ready; it is finished later

// Around work on the pool or a device. Once it is false that one came back, the executor has halted, and may be gone.
void dtf_schedule_goes_away(dtf_executor *executor, bool waits);
bool dtf_schedule_came_back(dtf_executor *executor, bool waits);

// Gives the outputs their specs, and then memory. A kernel's first output may take over an input's.
DTF_MUST_USE dtf_status dtf_node_shape_outputs(dtf_plan_node *node);
DTF_MUST_USE dtf_status dtf_node_allocate(dtf_plan_node *node);
DTF_MUST_USE dtf_status dtf_node_prepare_call(dtf_plan_node *node); // both, and the rest of a kernel's arguments

static inline dtf_tensor *dtf_node_input(const dtf_plan_node *node, int input) {
    return node->inputs[input].value->tensor;
}

static inline bool dtf_in_last_round(const dtf_plan_node *node) {
    return !node->loop || node->loop->round == node->loop->rounds - 1;
}

// Those that it is working on, among the batch's.
static inline dtf_span dtf_node_examples(const dtf_plan_node *node) {
    int64_t slice = (node->replica ? node->replica->slices.first : 0) + (node->loop ? node->loop->round : 0);
    return dtf_slice_examples(&node->lane->plan->routine->slicing, slice, node->tower, node->towers);
}

// What a Send or Recv carries, for people; to free().
static inline char *dtf_edge_phrase(const dtf_plan_node *node) {
    const char *what = ((const dtf_edge_params *)node->source->params)->what;
    return what ? dtf_strdup(what) : dtf_format("\"%s\"", node->label);
}

// The nodes that it follows: those of its inputs, and then its control inputs.
static inline int dtf_node_earlier_count(const dtf_plan_node *node) {
    return node->source->input_count + node->source->after_count;
}

static inline const dtf_plan_node *dtf_node_earlier(const dtf_plan_node *node, int which) {
    const dtf_node *source = node->source;
    int inputs = source->input_count;
    return &node->lane->plan->nodes[(which < inputs ? source->inputs[which].node : source->after[which - inputs])->id];
}

// actions.c: finds a runtime op's action, and checks what it needs.
DTF_MUST_USE dtf_status dtf_plan_runtime_node(dtf_plan_node *node, const dtf_node_note *note);
DTF_MUST_USE dtf_status dtf_gather_batch(dtf_plan_node *node, int64_t step, dtf_tensor *output);

// transfer.c
typedef enum { DTF_FRAME_TENSOR, DTF_FRAME_TICKET, DTF_FRAME_STOPPED, DTF_FRAME_FULL } dtf_frame_kind;
DTF_MUST_USE dtf_status dtf_peer_open(dtf_executor *executor, int64_t task);
DTF_MUST_USE dtf_status dtf_plan_send(dtf_plan_node *node);
DTF_MUST_USE dtf_status dtf_plan_recv(dtf_plan_node *node);
dtf_node_action dtf_act_send, dtf_act_recv, dtf_act_offer;
dtf_plan_node *dtf_local_receiver(const dtf_plan_node *sender); // NULL if this task has none
DTF_MUST_USE dtf_status dtf_hand_over(const dtf_plan_node *sender, const dtf_tensor *tensor);
void dtf_send_made(dtf_plan_node *sender, const void *payload, int64_t made); // ahead of the Send's turn
void dtf_send_signal(const dtf_lane *lane, int task, dtf_frame_kind kind, int64_t step);
void dtf_flush_links(dtf_executor *executor);

// early_send.c
void dtf_plan_early_sends(dtf_plan_node *node);
bool dtf_sends_early(const dtf_plan_node *node); // in this iteration
void dtf_send_early(const dtf_plan_node *node, int64_t made);

// dealer.c
DTF_MUST_USE dtf_status dtf_dealer_start(dtf_plan *plan, const dtf_start_request *range);
void dtf_dealer_deal(dtf_plan *plan);
void dtf_dealer_step_done(dtf_lane *lane);
void dtf_dealer_lane_stopped(dtf_plan *plan);
void dtf_dealer_halt(dtf_plan *plan);
dtf_node_action dtf_act_admit;

// mpi_sum.c
DTF_MUST_USE dtf_status dtf_plan_mpi_sum(dtf_plan_node *node);

// report.c
DTF_MUST_USE dtf_status dtf_plan_report(dtf_plan_node *node);
dtf_node_action dtf_act_report;
void dtf_reports_release(dtf_plan *plan, int64_t through_step);
void dtf_reports_forget(dtf_plan *plan, int64_t step);
bool dtf_report_is_due(const dtf_lane *lane, int64_t step);
json_t *dtf_report_evaluation(const dtf_plan *plan); // its metrics; NULL if it is none
