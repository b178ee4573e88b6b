#include "import/tensorflow/history.h"

#include <string.h>

#include "import/tensorflow/course.h"

const dtf_tf_history dtf_tf_no_history = {0};

static dtf_tf_history *history_new(dtf_tf_reader *reader, dtf_tf_write *const *writes, size_t count) {
    dtf_tf_history *history = dtf_arena_alloc(&reader->arena, 1, sizeof *history + count * sizeof(dtf_tf_write *));
    history->count = count;
    memcpy(history->writes, writes, count * sizeof(dtf_tf_write *));
    return history;
}

const dtf_tf_history *dtf_tf_join_histories(dtf_tf_reader *reader, const dtf_tf_history *a, const dtf_tf_history *b) {
    if (a == b || !a->count || !b->count || !dtf_tf_may_visit(reader, (int64_t)(a->count + b->count) / 64))
        return a->count ? a : b;
    DTF_AUTO_FREE dtf_tf_write **all = DTF_NEW_ARRAY(dtf_tf_write *, a->count + b->count);
    size_t count = 0;
    for (size_t i = 0, k = 0; i < a->count || k < b->count; count++) {
        bool from_a = k == b->count || (i < a->count && a->writes[i]->order <= b->writes[k]->order);
        all[count] = from_a ? a->writes[i++] : b->writes[k];
        k += k < b->count && b->writes[k] == all[count];
    }
    return count == a->count ? a : count == b->count ? b : history_new(reader, all, count);
}

// A turn of one of TensorFlow 1's loops has the history that its nodes have outside it.
static dtf_tf_place outside_turns(dtf_tf_place node) {
    while (node.scope->depth && node.scope->caller.scope->body == node.scope->body)
        node.scope = node.scope->caller.scope;
    return node;
}

static const dtf_tf_history *before_scope(dtf_tf_scope *scope) {
    if (!scope->earlier)
        scope->earlier = scope->depth ? dtf_tf_history_before(scope->caller) : &dtf_tf_no_history;
    return scope->earlier;
}

// Nowhere if no write leads there, or if something from outside has taken the place of that value.
static dtf_tf_place writing_predecessor(dtf_tf_place node, int index) {
    dtf_tf_place source = index < node.vertex->input_count
                              ? dtf_tf_source(node, index)
                              : (dtf_tf_place){node.scope, dtf_tf_predecessor(node.vertex, index), 0};
    return dtf_tf_step_at(source)->follows_write && !dtf_tf_is_from_outside(source) ? source : (dtf_tf_place){0};
}

static const dtf_tf_part *target_of(dtf_tf_place write) {
    dtf_tf_place target = dtf_tf_source(write, 0);
    while (target.vertex && dtf_tf_step_at(target)->loops > 0 && dtf_tf_may_visit(write.scope->reader, 1))
        target = dtf_tf_source(target, 0);
    target = dtf_tf_origin(target);
    const dtf_tf_part *part = target.vertex ? dtf_tf_part_at(target) : NULL;
    return part ? part : dtf_tf_part_of(dtf_tf_evaluate(target));
}

// TensorFlow runs every write of a function that it calls.
static const dtf_tf_history *with_own(dtf_tf_place node, const dtf_tf_history *history) {
    dtf_tf_reader *reader = node.scope->reader;
    if (dtf_tf_is_write(node.vertex)) {
        dtf_tf_write *write = DTF_ARENA_ARRAY(&reader->arena, dtf_tf_write, 1);
        *write = (dtf_tf_write){node, reader->writes++, .part = target_of(node)};
        bool initializes = write->part && write->part->initializer == node.vertex;
        return initializes ? history : dtf_tf_join_histories(reader, history, history_new(reader, &write, 1));
    }
    dtf_tf_scope *scope;
    for (int i = 0; !reader->fatal && (scope = dtf_tf_called_scope(node, i)); i++) {
        scope->earlier = scope->earlier ? scope->earlier : dtf_tf_history_before(node);
        const dtf_tf_step *steps = dtf_tf_course_of(reader, scope->body)->steps;
        for (int k = 0; k < scope->body->count && dtf_tf_may_visit(reader, k % 16 == 0); k++)
            if (steps[k].writes)
                history = dtf_tf_join_histories(
                    reader, history, dtf_tf_history_after((dtf_tf_place){scope, &scope->body->vertices[k], 0}));
    }
    return history;
}

const dtf_tf_history *dtf_tf_history_before(dtf_tf_place node) {
    node = outside_turns(node);
    const dtf_tf_history *history = before_scope(node.scope);
    int count = dtf_tf_step_at(node)->follows_write ? node.vertex->input_count + node.vertex->control_count : 0;
    for (int i = 0; i < count; i++) {
        dtf_tf_place source = writing_predecessor(node, i);
        if (source.vertex)
            history = dtf_tf_join_histories(node.scope->reader, history, dtf_tf_history_after(source));
    }
    return history;
}

// A chain of nodes may be of any length, so it has a stack of its own. The edge that closes a loop finds a node that is
// still open, whose history is empty until then.
const dtf_tf_history *dtf_tf_history_after(dtf_tf_place wanted) {
    wanted = outside_turns(wanted);
    const dtf_tf_history *earlier = before_scope(wanted.scope);
    if (!dtf_tf_step_at(wanted)->follows_write)
        return earlier;
    typedef struct {
        dtf_tf_place node;
        int next;
    } frame;
    DTF_AUTO_FREE DTF_VEC(frame) stack = {0};
    for (dtf_tf_place next = wanted; next.vertex || stack.count;) {
        if (next.vertex && !*dtf_tf_kept_history(next)) {
            *dtf_tf_kept_history(next) = &dtf_tf_no_history;
            DTF_PUSH(&stack, (frame){next, 0});
        }
        next = (dtf_tf_place){0};
        if (!stack.count || !dtf_tf_may_visit(wanted.scope->reader, 1))
            break;
        frame *top = &stack.items[stack.count - 1];
        if (top->next < top->node.vertex->input_count + top->node.vertex->control_count) {
            next = writing_predecessor(top->node, top->next++);
            continue;
        }
        dtf_tf_place node = stack.items[--stack.count].node;
        const dtf_tf_history *history = dtf_tf_history_before(node);
        history = dtf_tf_step_at(node)->writes ? with_own(node, history) : history;
        *dtf_tf_kept_history(node) = history;
    }
    return *dtf_tf_kept_history(wanted);
}
