// Runs the nodes that are ready: short kernels on the event loop itself, and long ones on the pool.
#include "exec/plan.h"
#include "exec/slices.h"

#include <inttypes.h>
#include <string.h>

#include "exec/gpu.h"
#include "exec/record.h"

// The loop looks at its sockets after about this much work.
#define SECONDS_A_TURN 500e-6

// Small frames wait for company, and share a system call, unless kernels would hold them up for long.
#define FLUSH_BIG_BEFORE_SECONDS 20e-6
#define FLUSH_ALL_BEFORE_SECONDS 400e-6

static bool runs_before(dtf_queued_node a, dtf_queued_node b) {
    return a.turn == b.turn ? a.node < b.node : a.turn < b.turn;
}

static void enqueue(dtf_queue *queue, dtf_plan_node *node) {
    dtf_queued_node added = {node->lane->turn, node};
    size_t at = queue->count++;
    for (; at > 0 && runs_before(added, queue->items[(at - 1) / 2]); at = (at - 1) / 2)
        queue->items[at] = queue->items[(at - 1) / 2];
    queue->items[at] = added;
}

static dtf_plan_node *dequeue(dtf_queue *queue) {
    dtf_queued_node first = queue->items[0], last = queue->items[--queue->count];
    size_t at = 0;
    for (size_t child = 1; child < queue->count; at = child, child = 2 * at + 1) {
        child += child + 1 < queue->count && runs_before(queue->items[child + 1], queue->items[child]);
        if (!runs_before(queue->items[child], last))
            break;
        queue->items[at] = queue->items[child];
    }
    queue->items[at] = last;
    return first.node;
}

static void make_ready(dtf_executor *executor, dtf_queue *waiting) {
    while (waiting->count)
        enqueue(&executor->ready, dequeue(waiting));
}

static void fail_in_step(dtf_executor *executor, dtf_status status, int64_t step) {
    if (!executor->halted)
        dtf_outbox_post(executor->setting.outbox, DTF_NEWS_FAILED, &(dtf_step_failure){status, DTF_MAX(step, 0)});
    executor->halted = true;
    dtf_status_free(status);
}

void dtf_schedule_fail(dtf_executor *executor, dtf_status status) {
    fail_in_step(executor, status, 0);
}

char *dtf_node_phrase(const dtf_plan_node *node) {
    const dtf_op *op = node->source->op;
    return op->flags & DTF_OP_INTERNAL ? dtf_format("node \"%s\"", node->label)
                                       : dtf_format("node \"%s\" (%s)", node->label, op->name);
}

void dtf_node_fail(dtf_plan_node *node, dtf_status status) {
    const dtf_lane *lane = node->lane;
    DTF_AUTO_FREE char *phrase = dtf_node_phrase(node);
    status = dtf_context(status, "%s", phrase);
    if (lane->plan->container)
        status = dtf_context(status, "step %" PRId64, lane->step);
    fail_in_step(lane->plan->executor, status, lane->plan->container ? lane->step : 0);
}

static void forget_constants(dtf_lane *lane) {
    for (int i = 0; lane->warm && i < lane->node_count; i++)
        for (int port = 0; port < lane->nodes[i].source->output_count; port++)
            dtf_tensor_release(lane->nodes[i].outputs[port].tensor);
    lane->warm = false;
}

// What training computes once holds for the whole generation. An evaluation's includes variables that training changes.
static void stop_lane(dtf_lane *lane) {
    if (lane->plan->id != DTF_ACTION_TRAIN)
        forget_constants(lane);
    lane->in_range = false;
    if (dtf_plan_leads(lane->plan))
        dtf_dealer_lane_stopped(lane->plan);
    else
        dtf_send_signal(lane, lane->plan->leader, DTF_FRAME_STOPPED, 0);
}

static void begin_iteration(dtf_lane *lane, int64_t step) {
    dtf_executor *executor = lane->plan->executor;
    lane->busy = lane->in_range = true;
    lane->step = step;
    lane->turn = executor->turns++;
    if (executor->recording)
        dtf_record_iteration_began(lane);
    lane->nodes_left = lane->warm ? lane->repeated_count : lane->node_count;
    for (int i = 0; !lane->warm && i < lane->node_count; i++)
        lane->nodes[i].pending = lane->nodes[i].needs;
    DTF_EACH (root, lane->warm ? &lane->roots_again : &lane->roots)
        enqueue(&executor->ready, *root);
    lane->warm = true;
    if (lane->nodes_left == 0) { // something must end the iteration
        lane->nodes_left = 1;
        enqueue(&executor->ready, lane->idle);
    }
}

static void use_tickets(dtf_lane *lane) {
    while (!lane->busy && lane->tickets.count) {
        int64_t step = lane->tickets.items[0];
        memmove(lane->tickets.items, lane->tickets.items + 1, --lane->tickets.count * sizeof step);
        if (step == DTF_STOP_TICKET)
            stop_lane(lane);
        else
            begin_iteration(lane, step);
    }
}

void dtf_lane_take_ticket(dtf_lane *lane, int64_t step) {
    DTF_PUSH(&lane->tickets, step);
    use_tickets(lane);
}

void dtf_lane_big_send_ended(dtf_lane *lane) {
    if (--lane->big_sends == 0)
        make_ready(lane->plan->executor, &lane->plan->executor->waiting_for_sends);
}

static void count_finished(dtf_lane *lane) {
    lane->plan->executor->progress++;
    if (--lane->nodes_left)
        return;
    if (lane->plan->executor->recording)
        dtf_record_iteration(lane);
    // The next ticket goes out before this task starts on it.
    if (dtf_plan_leads(lane->plan))
        dtf_dealer_step_done(lane);
    lane->busy = false;
    use_tickets(lane);
}

static void end_round(dtf_executor *executor, dtf_slice_loop *loop) {
    loop->nodes_left = loop->node_count;
    loop->round = (loop->round + 1) % loop->rounds;
    for (size_t i = 0; loop->round && i < loop->roots.count; i++)
        enqueue(&executor->ready, loop->roots.items[i]);
}

void dtf_node_finish(dtf_plan_node *node) {
    const dtf_node *source = node->source;
    dtf_executor *executor = node->lane->plan->executor;
    bool last = dtf_in_last_round(node);
    for (int i = 0; i < source->output_count; i++) {
        dtf_plan_value *value = &node->outputs[i];
        value->readers_left = last ? value->readers : value->readers_in_loop;
        value->shrunk = !dtf_shape_equal(&value->tensor->spec.shape, &source->outputs[i].shape);
        if (!value->readers_left && !value->pinned)
            dtf_tensor_release(value->tensor);
    }
    for (const dtf_plan_input *input = node->inputs; input < node->inputs + source->input_count; input++)
        if (input->counted && (last || !input->invariant) && --input->value->readers_left == 0 && !input->value->pinned)
            dtf_tensor_release(input->value->tensor);
    node->pending = last ? node->needs_again : node->needs_in_loop;
    DTF_EACH (follower, &node->followers)
        if ((last || (*follower)->loop == node->loop) && --(*follower)->pending == 0)
            enqueue(&executor->ready, *follower);
    if (node->loop && --node->loop->nodes_left == 0)
        end_round(executor, node->loop);
    if (last)
        count_finished(node->lane);
    else
        executor->progress++;
}

void dtf_node_retry(dtf_plan_node *node) {
    enqueue(&node->lane->plan->executor->ready, node);
}

dtf_status dtf_node_shape_outputs(dtf_plan_node *node) {
    const dtf_node *source = node->source;
    const dtf_spec *specs = source->outputs;
    bool shrunk = false;
    for (int i = 0; i < source->input_count; i++)
        shrunk |= node->inputs[i].value->shrunk;
    if (shrunk && source->op->infer) {
        const dtf_scratch *scratch = &node->lane->plan->executor->scratch;
        dtf_spec *inferred = scratch->specs.items + source->input_count;
        for (int i = 0; i < source->input_count; i++) {
            scratch->specs.items[i] = dtf_node_input(node, i)->spec;
            scratch->names.items[i] = dtf_node_label(source->inputs[i].node);
        }
        memset(inferred, 0, (size_t)source->output_count * sizeof *inferred);
        DTF_TRY(source->op->infer(&(dtf_inference){source->params, source->input_count, scratch->specs.items,
                                                   scratch->names.items, source->output_count, .outputs = inferred}));
        for (int i = 0; i < source->output_count; i++)
            if (dtf_spec_bytes(&inferred[i]) > dtf_spec_bytes(&source->outputs[i]))
                return dtf_fail(DTF_FAILED, "%s is more than was planned", dtf_spec_text(&inferred[i]).chars);
        specs = inferred;
    }
    for (int i = 0; i < source->output_count; i++)
        node->call.outputs[i].spec = specs[i];
    return DTF_OK;
}

static bool take_over_an_input(dtf_plan_node *node) {
    dtf_tensor *output = &node->call.outputs[0];
    for (int i = 0; node->source->op->in_place && i < node->source->input_count; i++) {
        const dtf_plan_value *value = node->inputs[i].value;
        const dtf_tensor *input = value->tensor;
        if (dtf_input_in_mask(node->source->op->in_place, i) && node->inputs[i].counted && value->readers_left == 1 &&
            (!node->inputs[i].invariant || dtf_in_last_round(node)) && !value->pinned && input->buffer &&
            input->buffer->references == 1 && dtf_spec_bytes(&input->spec) == dtf_spec_bytes(&output->spec)) {
            output->buffer = dtf_tensor_share(input).buffer;
            output->data = input->data;
            return true;
        }
    }
    return false;
}

dtf_status dtf_node_allocate(dtf_plan_node *node) {
    for (int i = 0; i < node->source->output_count; i++)
        if (i > 0 || !take_over_an_input(node))
            DTF_TRY(dtf_shelf_take_fitting(node->outputs[i].shelf, &node->call.outputs[i]));
    return DTF_OK;
}

dtf_status dtf_node_prepare_call(dtf_plan_node *node) {
    DTF_TRY(dtf_node_shape_outputs(node));
    DTF_TRY(dtf_node_allocate(node));
    const dtf_plan *plan = node->lane->plan;
    dtf_tensor *arguments = node->errand ? node->errand->arguments : plan->executor->scratch.arguments.items;
    for (int i = 0; i < node->source->input_count; i++)
        arguments[i] = *dtf_node_input(node, i);
    node->call.inputs = arguments;
    if (node->source->op->flags & DTF_OP_RANDOM && node->draws)
        node->call.params = dtf_locate_draws(node);
    node->call.step = node->lane->step;
    node->call.earlier_steps = node->lane->plan->executor->setting.offsets->steps;
    return DTF_OK;
}

dtf_status dtf_act_alias(dtf_plan_node *node, bool *finished) {
    (void)finished;
    node->call.outputs[0] = dtf_tensor_share(dtf_node_input(node, 0));
    return dtf_node_shape_outputs(node);
}

void dtf_schedule_goes_away(dtf_executor *executor, bool waits) {
    executor->on_pool++;
    executor->waiting_on_pool += waits;
}

void dtf_schedule_tell_draining(dtf_executor *executor) {
    pthread_mutex_lock(&executor->lock);
    executor->drained = executor->on_pool == 0;
    executor->computing = executor->on_pool > executor->waiting_on_pool;
    pthread_cond_broadcast(&executor->pool_done);
    pthread_mutex_unlock(&executor->lock);
}

bool dtf_schedule_came_back(dtf_executor *executor, bool waits) {
    executor->on_pool--;
    executor->waiting_on_pool -= waits;
    if (!executor->halted)
        return true;
    dtf_schedule_tell_draining(executor);
    return false;
}

static void go_to_pool(dtf_plan_node *node) {
    dtf_executor *executor = node->lane->plan->executor;
    dtf_schedule_goes_away(executor, node->waits);
    dtf_pool_submit(executor->setting.team.pool, &node->errand->on_pool);
}

static void come_back_from_pool(dtf_loop_job *job) {
    dtf_plan_node *node = DTF_OWNER(job, dtf_errand, back_on_loop)->node;
    dtf_executor *executor = node->lane->plan->executor;
    dtf_status outcome = node->errand->outcome;
    node->errand->outcome = DTF_OK;
    if (outcome)
        dtf_node_fail(node, outcome);
    if (!dtf_schedule_came_back(executor, node->waits))
        return;
    int64_t made = node->errand->made;
    if (node->errand->in_parts && made < dtf_spec_bytes(&node->call.outputs[0].spec)) {
        go_to_pool(node);
        dtf_send_early(node, made);
    } else {
        if (executor->recording)
            dtf_record_kernel(node);
        dtf_node_finish(node);
        make_ready(executor, &executor->waiting_for_pool);
    }
    dtf_schedule_run(executor);
}

static void run_on_pool(dtf_pool_job *job) {
    dtf_plan_node *node = DTF_OWNER(job, dtf_errand, on_pool)->node;
    if (node->errand->made == 0)
        node->errand->began = node->errand->timed ? dtf_host_time() : 0;
    node->errand->outcome = node->errand->in_parts ? node->kernel->run_part(&node->call, &node->errand->made)
                                                   : node->kernel->run(&node->call);
    node->errand->ended = node->errand->timed ? dtf_host_time() : 0;
    node->errand->back_on_loop.run = come_back_from_pool;
    dtf_loop_post(node->lane->plan->executor->setting.loop, &node->errand->back_on_loop);
}

void dtf_node_run_on_pool(dtf_plan_node *node) {
    node->errand->timed = node->lane->plan->executor->recording;
    node->errand->in_parts = dtf_sends_early(node);
    node->errand->made = 0;
    node->errand->on_pool.run = run_on_pool;
    go_to_pool(node);
}

static bool holds_the_loop(const dtf_executor *executor, const dtf_plan_node *node) {
    return node->on_loop || node->seconds <= executor->longest_inline;
}

dtf_status dtf_act_kernel(dtf_plan_node *node, bool *finished) {
    dtf_executor *executor = node->lane->plan->executor;
    *finished = !node->waits && holds_the_loop(executor, node);
    if (!*finished && !node->waits &&
        executor->on_pool - executor->waiting_on_pool >= executor->setting.concurrent_kernels) {
        enqueue(&executor->waiting_for_pool, node);
        return DTF_OK;
    }
    DTF_TRY(dtf_node_prepare_call(node));
    if (*finished)
        return node->kernel->run(&node->call);
    dtf_node_run_on_pool(node);
    return DTF_OK;
}

static dtf_status act_recorded(dtf_plan_node *node, bool *finished) {
    double began = dtf_host_time();
    dtf_status status = node->act(node, finished);
    dtf_record_action(node, began, *finished);
    return status;
}

static void run_node(const dtf_executor *executor, dtf_plan_node *node) {
    if (!node->source) {
        count_finished(node->lane);
        return;
    }
    bool finished = true;
    dtf_status status = executor->recording ? act_recorded(node, &finished) : node->act(node, &finished);
    if (status)
        dtf_node_fail(node, status);
    else if (finished)
        dtf_node_finish(node);
}

// `waited` is the work since they were queued.
static bool should_flush_before(const dtf_executor *executor, const dtf_plan_node *node, double waited) {
    return executor->unflushed.count && node->seconds > FLUSH_BIG_BEFORE_SECONDS && holds_the_loop(executor, node) &&
           (executor->unflushed_bytes >= DTF_BIG_SEND_BYTES || waited + node->seconds > FLUSH_ALL_BEFORE_SECONDS);
}

// An update is atomic because the loop does not yield between its first write and the end of its iteration's ready
// nodes: a halt can only come before or after. Links stand still meanwhile, and a peer may need the rest of a tensor
// for its own update, so the lane's big sends go first.
static void run_ready(dtf_executor *executor) {
    double worked = 0, waited = 0;
    const dtf_lane *updating = NULL;
    uint64_t updating_turn = 0;
    while (!executor->halted && (executor->ready.count || executor->unflushed.count)) {
        dtf_plan_node *node = executor->ready.count ? executor->ready.items[0].node : NULL;
        if (!node || should_flush_before(executor, node, waited)) {
            dtf_flush_links(executor);
            continue;
        }
        bool mid_update = updating && updating->busy && updating->turn == updating_turn;
        if (worked > SECONDS_A_TURN && !mid_update) {
            if (executor->unflushed_bytes >= DTF_BIG_SEND_BYTES)
                dtf_flush_links(executor);
            dtf_schedule_soon(executor);
            return;
        }
        if (!mid_update && node->source && (node->source->op->flags & DTF_OP_MUTATES)) {
            if (node->lane->big_sends) {
                enqueue(&executor->waiting_for_sends, dequeue(&executor->ready));
                continue;
            }
            updating = node->lane;
            updating_turn = node->lane->turn;
        }
        double seconds = holds_the_loop(executor, node) ? node->seconds : 0;
        worked += seconds;
        waited = executor->unflushed.count ? waited + seconds : 0;
        run_node(executor, dequeue(&executor->ready));
    }
}

void dtf_schedule_run(dtf_executor *executor) {
    double began = executor->recording && (executor->ready.count || executor->unflushed.count) ? dtf_host_time() : 0;
    run_ready(executor);
    if (executor->gpus.count)
        dtf_gpus_end_turn(executor);
    if (began > 0)
        dtf_record_busy(executor, began);
}

void dtf_schedule_soon(dtf_executor *executor) {
    if (!executor->resume_posted)
        dtf_loop_post(executor->setting.loop, &executor->resume);
    executor->resume_posted = true;
}

static void resume(dtf_loop_job *job) {
    dtf_executor *executor = DTF_OWNER(job, dtf_executor, resume);
    executor->resume_posted = false;
    dtf_schedule_run(executor);
}

void dtf_schedule_init(dtf_executor *executor) {
    size_t nodes = 0;
    for (int id = 0; id < DTF_ACTION_COUNT; id++) {
        for (int i = 0; executor->plans[id] && i < executor->plans[id]->lane_count; i++) {
            dtf_lane *lane = &executor->plans[id]->lanes[i];
            lane->idle = DTF_ARENA_ARRAY(&executor->arena, dtf_plan_node, 1);
            *lane->idle = (dtf_plan_node){.lane = lane, .seconds = 1e-7};
            nodes += (size_t)lane->node_count + 1;
        }
    }
    executor->ready.items = DTF_ARENA_ARRAY(&executor->arena, dtf_queued_node, nodes);
    executor->waiting_for_pool.items = DTF_ARENA_ARRAY(&executor->arena, dtf_queued_node, nodes);
    executor->waiting_for_sends.items = DTF_ARENA_ARRAY(&executor->arena, dtf_queued_node, nodes);
    executor->resume.run = resume;
}
