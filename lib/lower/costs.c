#include "lower/costs.h"

#include "ops/runtime.h"

static int64_t rounds_of(const dtf_routine *routine, const dtf_node *node) {
    const dtf_node_note *note = &routine->notes.items[node->id];
    return note->site.loop ? routine->replicas.items[note->replica].slices.count : 1;
}

// A Hold's are those of all its slices, and stand for its Recall's too.
static int64_t bytes_made_by(const dtf_routine *routine, const dtf_node *node) {
    int64_t bytes = 0;
    for (int i = 0; i < node->output_count; i++)
        bytes += dtf_spec_bytes(&node->outputs[i]);
    if (dtf_op_is_view(node->op) || dtf_node_is(node, "ReadVariable") || dtf_node_is(node, "Blank") ||
        dtf_node_is(node, "Recall"))
        return 0;
    return dtf_node_is(node, "Hold") ? bytes * rounds_of(routine, node) : bytes;
}

// What a loop reads from outside, and what it builds up, lasts from its first node to its last.
typedef struct {
    size_t first, last;
} loop_extent;

static loop_extent *extent_of(const dtf_routine *routine, const dtf_node *node, dtf_int_map *loops, dtf_arena *arena) {
    const dtf_node_note *note = &routine->notes.items[node->id];
    uint64_t key = (uint64_t)note->replica << 32 | (uint64_t)note->site.loop;
    loop_extent *extent = note->site.loop ? dtf_int_map_get(loops, key) : NULL;
    if (note->site.loop && !extent) {
        extent = DTF_ARENA_ARRAY(arena, loop_extent, 1);
        extent->first = (size_t)node->id;
        dtf_int_map_put(loops, key, extent);
    }
    return extent;
}

// By node id: the bytes that come to life there, less those that die just before.
static int64_t *measure_changes(const dtf_routine *routine) {
    size_t count = routine->graph->nodes.count;
    dtf_node *const *nodes = routine->graph->nodes.items;
    DTF_CLEANUP(dtf_int_map_free) dtf_int_map loops = {0};
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    for (size_t id = 0; id < count; id++) {
        loop_extent *loop = extent_of(routine, nodes[id], &loops, &arena);
        if (loop)
            loop->last = id;
    }
    DTF_AUTO_FREE size_t *last_use = DTF_NEW_ARRAY(size_t, count);
    int64_t *changes = DTF_NEW_ARRAY(int64_t, count + 1);
    for (size_t id = count; id-- > 0;) {
        const dtf_node *node = nodes[id];
        const loop_extent *loop = extent_of(routine, node, &loops, &arena);
        int64_t bytes = bytes_made_by(routine, node);
        last_use[id] = DTF_MAX(last_use[id], id);
        for (int i = 0; i < node->input_count; i++) {
            int input = node->inputs[i].node->id;
            bool outside = loop && !dtf_in_same_loop(&routine->notes.items[input], &routine->notes.items[id]);
            size_t until = DTF_MAX(node->output_count && !bytes ? last_use[id] : id, outside ? loop->last : 0);
            last_use[input] = DTF_MAX(last_use[input], until);
        }
        changes[loop && (dtf_node_is(node, "Fold") || dtf_node_is(node, "Hold")) ? loop->first : id] += bytes;
        changes[routine->notes.items[id].once ? count : last_use[id] + 1] -= bytes;
    }
    return changes;
}

dtf_task_costs dtf_measure_costs(const dtf_routine *routine, int task) {
    DTF_AUTO_FREE int64_t *changes = measure_changes(routine);
    dtf_task_costs costs = {0};
    int64_t live = 0, lane_start = 0, lane_peak = 0, busy_lanes = 0;
    int lane = 0, last_busy = -1;
    DTF_EACH (each, &routine->graph->nodes) {
        const dtf_node *node = *each;
        const dtf_node_note *note = &routine->notes.items[node->id];
        if (dtf_routine_lane_of(routine, note) != lane) {
            lane = dtf_routine_lane_of(routine, note);
            costs.peak_bytes += lane_peak;
            lane_start = live + changes[node->id] - bytes_made_by(routine, node);
            lane_peak = 0;
        }
        live += changes[node->id];
        lane_peak = DTF_MAX(lane_peak, live - lane_start);
        bool sends = dtf_node_is(node, "Send"), receives = dtf_node_is(node, "Recv");
        if (note->once || !(sends || receives) || ((const dtf_edge_params *)node->params)->task == task)
            continue;
        costs.bytes_sent +=
            sends && node->input_count ? dtf_spec_bytes(dtf_input_spec(node, 0)) * rounds_of(routine, node) : 0;
        costs.bytes_received += node->output_count ? dtf_spec_bytes(node->outputs) * rounds_of(routine, node) : 0;
        busy_lanes += last_busy != lane;
        last_busy = lane;
    }
    int64_t steps = routine->pacing == DTF_PACING_FREE ? DTF_MAX(busy_lanes, 1) : 1;
    return (dtf_task_costs){costs.peak_bytes + lane_peak, costs.bytes_sent / steps, costs.bytes_received / steps};
}
