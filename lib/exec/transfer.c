// Send and Recv, and the frames between tasks. A frame's type is its kind in the low four bits, and its routine above.
#include "exec/plan.h"

#include <inttypes.h>

#include "exec/gpu.h"
#include "exec/record.h"

enum { KIND_BITS = 4, MOST_QUEUED_TICKETS = 1 << 16 };

static uint8_t frame_type(const dtf_plan *plan, dtf_frame_kind kind) {
    return (uint8_t)(plan->id << KIND_BITS | kind);
}

static dtf_frame_kind kind_of(const dtf_frame *frame) {
    return frame->type & ((1 << KIND_BITS) - 1);
}

static dtf_plan *plan_of(const dtf_executor *executor, const dtf_frame *frame) {
    int id = frame->type >> KIND_BITS;
    return id < DTF_ACTION_COUNT ? executor->plans[id] : NULL;
}

static const dtf_edge_params *edge_of(const dtf_plan_node *node) {
    return node->source->params;
}

static dtf_plan_node *receiver_of(const dtf_plan *plan, int task, int64_t edge) {
    return (size_t)edge < plan->receivers[task].count ? plan->receivers[task].items[edge] : NULL;
}

static void owe_flush(dtf_peer *peer, uint64_t bytes) {
    peer->executor->unflushed_bytes += bytes;
    if (!peer->unflushed)
        DTF_PUSH(&peer->executor->unflushed, peer);
    peer->unflushed = true;
}

static void queue_frame(dtf_executor *executor, int64_t task, dtf_outgoing *outgoing) {
    dtf_peer *peer = &executor->peers[task];
    dtf_link_send(peer->link, outgoing);
    owe_flush(peer, outgoing->header_bytes + outgoing->frame.bytes - outgoing->withheld);
}

void dtf_flush_links(dtf_executor *executor) {
    atomic_fetch_add_explicit(&executor->setting.outbox->bytes_sent, executor->unflushed_bytes, memory_order_relaxed);
    executor->unflushed_bytes = 0;
    executor->flushing = true;
    double began = executor->recording ? dtf_host_time() : 0;
    // Finishing a Send can queue more frames, and so lengthen the list.
    for (size_t i = 0; i < executor->unflushed.count; i++) {
        dtf_peer *peer = executor->unflushed.items[i];
        peer->unflushed = false;
        dtf_link_flush(peer->link);
    }
    executor->unflushed.count = 0;
    executor->flushing = false;
    if (began > 0)
        dtf_record_flush(executor, began);
}

static void signal_sent(dtf_outgoing *outgoing) {
    dtf_signal *signal = DTF_OWNER(outgoing, dtf_signal, outgoing);
    signal->next_free = signal->executor->free_signals;
    signal->executor->free_signals = signal;
}

void dtf_send_signal(const dtf_lane *lane, int task, dtf_frame_kind kind, int64_t step) {
    dtf_executor *executor = lane->plan->executor;
    dtf_signal *signal = executor->free_signals;
    if (signal)
        executor->free_signals = signal->next_free;
    else
        signal = DTF_ARENA_ARRAY(&executor->arena, dtf_signal, 1);
    signal->executor = executor;
    signal->outgoing.frame =
        (dtf_frame){.type = frame_type(lane->plan, kind), .edge = (uint32_t)lane->number, .step = step};
    signal->outgoing.sent = signal_sent;
    if (executor->recording)
        dtf_record_ticket(lane, task, step);
    queue_frame(executor, task, &signal->outgoing);
}

// Checks what is about to arrive, and finds its place in the mailbox.
static dtf_status make_room(const dtf_plan_node *receiver, const dtf_shape *shape, uint64_t bytes, dtf_tensor **slot) {
    dtf_mailbox *mailbox = receiver->mailbox;
    dtf_spec spec = receiver->source->output_count ? receiver->source->outputs[0] : (dtf_spec){0};
    bool fits = shape->rank == spec.shape.rank;
    for (int axis = 0; fits && axis < shape->rank; axis++)
        fits = shape->dims[axis] <= spec.shape.dims[axis];
    spec.shape = *shape;
    if (!fits || bytes != (uint64_t)(receiver->source->output_count ? dtf_spec_bytes(&spec) : 0))
        return dtf_fail(DTF_FAILED, "what came for \"%s\" does not fit the plan", receiver->label);
    uint64_t taken = mailbox->assembler ? mailbox->assembler->assembly->taken : mailbox->taken;
    if (mailbox->arrived - taken >= DTF_MAILBOX_DEPTH)
        return dtf_fail(DTF_FAILED, "the sender of \"%s\" is too many steps ahead", receiver->label);
    *slot = &mailbox->tensors[mailbox->arrived % DTF_MAILBOX_DEPTH];
    (*slot)->spec = spec;
    return DTF_OK;
}

static dtf_status take_from_mailbox(dtf_plan_node *receiver) {
    dtf_mailbox *mailbox = receiver->mailbox;
    size_t at = mailbox->taken++ % DTF_MAILBOX_DEPTH;
    if (mailbox->steps[at] != receiver->lane->step)
        return dtf_fail(DTF_FAILED, "\"%s\" came for step %" PRId64 " during step %" PRId64, receiver->label,
                        mailbox->steps[at], receiver->lane->step);
    if (receiver->source->output_count)
        receiver->call.outputs[0] = mailbox->tensors[at];
    mailbox->tensors[at] = (dtf_tensor){0};
    return DTF_OK;
}

static dtf_status arrive(dtf_plan_node *receiver, int64_t step) {
    dtf_mailbox *mailbox = receiver->mailbox;
    mailbox->steps[mailbox->arrived++ % DTF_MAILBOX_DEPTH] = step;
    if (mailbox->waiting) {
        mailbox->waiting = false;
        DTF_TRY(take_from_mailbox(receiver));
        dtf_node_finish(receiver);
    }
    return DTF_OK;
}

dtf_status dtf_act_recv(dtf_plan_node *node, bool *finished) {
    *finished = node->mailbox->arrived > node->mailbox->taken;
    node->mailbox->waiting = !*finished;
    return *finished ? take_from_mailbox(node) : DTF_OK;
}

// Within a task only a reference moves. `tensor` is NULL for a control edge.
static dtf_status hand_over(const dtf_plan_node *sender, int64_t edge, const dtf_tensor *tensor) {
    const dtf_plan *plan = sender->lane->plan;
    dtf_plan_node *receiver = receiver_of(plan, plan->executor->self, edge);
    if (!receiver || (receiver->device.gpu && sender->gpu->receiver != receiver))
        return dtf_fail(DTF_FAILED, "nothing on this task receives it");
    dtf_tensor *slot = NULL;
    DTF_TRY(make_room(receiver, tensor ? &tensor->spec.shape : &(dtf_shape){0},
                      tensor ? (uint64_t)dtf_spec_bytes(&tensor->spec) : 0, &slot));
    if (tensor)
        *slot = dtf_tensor_share(tensor);
    return arrive(receiver, sender->lane->step);
}

dtf_plan_node *dtf_local_receiver(const dtf_plan_node *sender) {
    const dtf_plan *plan = sender->lane->plan;
    return edge_of(sender)->task == plan->executor->self
               ? receiver_of(plan, plan->executor->self, edge_of(sender)->edge)
               : NULL;
}

dtf_status dtf_hand_over(const dtf_plan_node *sender, const dtf_tensor *tensor) {
    return hand_over(sender, edge_of(sender)->edge, tensor);
}

dtf_status dtf_act_offer(dtf_plan_node *node, bool *finished) {
    (void)finished;
    int32_t place = *(const int32_t *)dtf_node_input(node, 0)->data;
    return place < 0 ? DTF_OK : hand_over(node, edge_of(node)->edge + place, dtf_node_input(node, 1));
}

static void tensor_sent(dtf_outgoing *outgoing) {
    dtf_plan_node *node = DTF_OWNER(outgoing, dtf_dispatch, outgoing)->node;
    dtf_executor *executor = node->lane->plan->executor;
    if (executor->halted)
        return;
    if (executor->recording)
        dtf_record_sent(node);
    if (outgoing->frame.bytes >= DTF_BIG_SEND_BYTES)
        dtf_lane_big_send_ended(node->lane);
    dtf_node_finish(node);
    if (!executor->flushing)
        dtf_schedule_soon(executor);
}

// `spec` is NULL for a control edge. A frame that has begun only gets more of its bytes.
static void send_all_but(dtf_plan_node *node, const dtf_spec *spec, const void *payload, uint64_t withheld) {
    dtf_executor *executor = node->lane->plan->executor;
    dtf_outgoing *outgoing = &node->dispatch->outgoing;
    uint64_t withheld_before = outgoing->withheld;
    outgoing->withheld = withheld;
    if (withheld_before) {
        if (executor->recording && outgoing->starved_since > 0)
            dtf_record_starved(node, outgoing->starved_since);
        outgoing->starved_since = 0;
        owe_flush(&executor->peers[edge_of(node)->task], withheld_before - withheld);
        return;
    }
    outgoing->frame.step = node->lane->step;
    if (spec) {
        outgoing->frame.shape = spec->shape;
        outgoing->frame.bytes = (uint64_t)dtf_spec_bytes(spec);
        outgoing->payload = payload;
    }
    node->dispatch->began = executor->recording ? dtf_host_time() : 0;
    node->lane->big_sends += outgoing->frame.bytes >= DTF_BIG_SEND_BYTES;
    queue_frame(executor, edge_of(node)->task, outgoing);
}

// The last byte waits for the Send's own turn, so that it never finishes before its input has.
void dtf_send_made(dtf_plan_node *sender, const void *payload, int64_t made) {
    const dtf_spec *spec = dtf_input_spec(sender->source, 0);
    send_all_but(sender, spec, payload, (uint64_t)DTF_MAX(dtf_spec_bytes(spec) - made, 1));
}

dtf_status dtf_act_send(dtf_plan_node *node, bool *finished) {
    const dtf_edge_params *edge = edge_of(node);
    const dtf_tensor *tensor = node->source->input_count ? dtf_node_input(node, 0) : NULL;
    if (edge->task == node->lane->plan->executor->self)
        return hand_over(node, edge->edge, tensor);
    send_all_but(node, tensor ? &tensor->spec : NULL, tensor ? tensor->data : NULL, 0);
    *finished = false;
    return DTF_OK;
}

static dtf_status give_memory(const dtf_plan_node *receiver, dtf_tensor *slot) {
    const dtf_mailbox *mailbox = receiver->mailbox;
    if (!mailbox->assembler)
        return dtf_shelf_take_fitting(receiver->outputs[0].shelf, slot);
    dtf_tensor *whole = &mailbox->assembler->assembly->outputs[mailbox->arrived % DTF_MAILBOX_DEPTH];
    if (!whole->buffer)
        DTF_TRY(dtf_shelf_take(mailbox->assembler->outputs[0].shelf, whole));
    slot->buffer = dtf_tensor_share(whole).buffer;
    slot->data = (char *)whole->data + mailbox->offset;
    return DTF_OK;
}

static bool signal_is_expected(const dtf_peer *peer, const dtf_plan *plan, const dtf_frame *frame) {
    if (frame->bytes || frame->edge >= (uint32_t)plan->lane_count)
        return false;
    if (kind_of(frame) == DTF_FRAME_STOPPED)
        return plan->running;
    if (kind_of(frame) == DTF_FRAME_FULL)
        return dtf_plan_leads(plan);
    return kind_of(frame) == DTF_FRAME_TICKET && peer->task == plan->leader &&
           (frame->step > 0 || frame->step == DTF_STOP_TICKET) &&
           plan->lanes[frame->edge].tickets.count < MOST_QUEUED_TICKETS;
}

static dtf_status admit_frame(const dtf_peer *peer, const dtf_frame *frame, void **destination) {
    const dtf_plan *plan = plan_of(peer->executor, frame);
    if (plan && signal_is_expected(peer, plan, frame))
        return DTF_OK;
    dtf_plan_node *receiver =
        plan && kind_of(frame) == DTF_FRAME_TENSOR ? receiver_of(plan, peer->task, frame->edge) : NULL;
    if (!receiver)
        return dtf_fail(DTF_FAILED, "a frame came that the plan does not have");
    dtf_tensor *slot = NULL;
    DTF_TRY(make_room(receiver, &frame->shape, frame->bytes, &slot));
    if (receiver->source->output_count)
        DTF_TRY(give_memory(receiver, slot));
    *destination = slot->data;
    return DTF_OK;
}

// A halted executor goes on reading, and drops what comes.
static dtf_status on_header(void *context, const dtf_frame *frame, void **destination) {
    dtf_peer *peer = context;
    if (peer->executor->recording)
        peer->header_time = dtf_host_time();
    dtf_status status = peer->executor->halted ? DTF_OK : admit_frame(peer, frame, destination);
    if (status)
        dtf_schedule_fail(peer->executor, status);
    return DTF_OK;
}

static void on_frame(void *context, const dtf_frame *frame) {
    const dtf_peer *peer = context;
    dtf_executor *executor = peer->executor;
    if (executor->halted)
        return;
    dtf_plan *plan = plan_of(executor, frame);
    if (executor->recording && kind_of(frame) == DTF_FRAME_TENSOR)
        dtf_record_arrival(context, receiver_of(plan, peer->task, frame->edge), NULL, frame);
    if (kind_of(frame) == DTF_FRAME_TICKET) {
        if (executor->recording)
            dtf_record_arrival(context, NULL, &plan->lanes[frame->edge], frame);
        dtf_lane_take_ticket(&plan->lanes[frame->edge], frame->step);
    } else if (kind_of(frame) == DTF_FRAME_STOPPED) {
        dtf_dealer_lane_stopped(plan);
    } else if (kind_of(frame) == DTF_FRAME_FULL) {
        plan->full = true;
    } else {
        dtf_status status = arrive(receiver_of(plan, peer->task, frame->edge), frame->step);
        if (status)
            dtf_schedule_fail(executor, status);
    }
}

static void on_idle(void *context) {
    dtf_schedule_run(((const dtf_peer *)context)->executor);
}

// Only the master may say that a task is lost. Until it does, whatever can still run does.
static void on_closed(void *context, dtf_status status) {
    const dtf_peer *peer = context;
    if (!peer->executor->halted)
        dtf_outbox_post(peer->executor->setting.outbox, DTF_NEWS_BROKEN, &(dtf_step_failure){.error = status});
    dtf_status_free(status);
    dtf_schedule_run(peer->executor);
}

dtf_status dtf_peer_open(dtf_executor *executor, int64_t task) {
    static const dtf_link_handlers handlers = {on_header, on_frame, on_idle, on_closed};
    if (task < 0 || task >= executor->task_count)
        return dtf_invalid("there is no task number %" PRId64, task);
    dtf_peer *peer = &executor->peers[task];
    if (task != executor->self && !peer->link)
        *peer = (dtf_peer){executor, (int)task, .link = dtf_link_new(executor->setting.loop, &handlers, peer)};
    return DTF_OK;
}

dtf_status dtf_plan_send(dtf_plan_node *node) {
    dtf_plan *plan = node->lane->plan;
    node->dispatch = DTF_ARENA_ARRAY(&plan->executor->arena, dtf_dispatch, 1);
    node->dispatch->node = node;
    node->dispatch->outgoing.sent = tensor_sent;
    node->dispatch->outgoing.frame.type = frame_type(plan, DTF_FRAME_TENSOR);
    node->dispatch->outgoing.frame.edge = (uint32_t)edge_of(node)->edge;
    return dtf_peer_open(plan->executor, edge_of(node)->task);
}

dtf_status dtf_plan_recv(dtf_plan_node *node) {
    dtf_plan *plan = node->lane->plan;
    int64_t edge = edge_of(node)->edge;
    node->mailbox = DTF_ARENA_ARRAY(&plan->executor->arena, dtf_mailbox, 1);
    DTF_TRY(dtf_peer_open(plan->executor, edge_of(node)->task));
    dtf_plan_nodes *receivers = &plan->receivers[edge_of(node)->task];
    while (receivers->count <= (size_t)edge)
        DTF_PUSH(receivers, NULL);
    if (receivers->items[edge])
        return dtf_invalid("edge %" PRId64 " has two receivers", edge);
    receivers->items[edge] = node;
    return DTF_OK;
}
