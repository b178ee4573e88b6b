// The executor's side of recording. All of it runs on the event loop, allocates nothing, and is called only if
// `executor->recording` is set.
#pragma once

#include "base/clock.h"
#include "exec/plan.h"

// A lane's iteration begins, and ends.
void dtf_record_iteration_began(dtf_lane *lane);
void dtf_record_iteration(const dtf_lane *lane);

// The loop has been running nodes, or writing to sockets, from `began` until now.
void dtf_record_busy(dtf_executor *executor, double began);
void dtf_record_flush(dtf_executor *executor, double began);

// The loop has run a node's action from `began` until now. It comes before the node is finished.
void dtf_record_action(dtf_plan_node *node, double began, bool finished);

// A kernel ran elsewhere, on the pool or a device, between the times in its errand. Also before it is finished.
void dtf_record_kernel(dtf_plan_node *node);

// A GPU has reached a fence that was sent at `began`.
void dtf_record_fence(dtf_executor *executor, double began);

// A Send's last byte has been written; a ticket has been queued.
void dtf_record_sent(dtf_plan_node *node);
void dtf_record_ticket(const dtf_lane *lane, int task, int64_t step);

// A Send that began early has had nothing to write, from `began` until now.
void dtf_record_starved(const dtf_plan_node *node, double began);

// A frame is whole. Its header came at `peer->header_time`. `receiver` is NULL for a ticket, and `lane` otherwise.
void dtf_record_arrival(dtf_peer *peer, const dtf_plan_node *receiver, const dtf_lane *lane, const dtf_frame *frame);

// These two are always called: when an executor has been planned, from its maker's thread, and before its links go.
void dtf_recorders_adopt(dtf_executor *executor);
void dtf_recorders_release(dtf_executor *executor);
