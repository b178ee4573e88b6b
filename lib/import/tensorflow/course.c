#include "import/tensorflow/course.h"

#include <string.h>

// --- Ops

bool dtf_tf_is_write(const dtf_tf_vertex *vertex) {
    const char *op = vertex->op + (strncmp(vertex->op, "Resource", 8) == 0 ? 8 : 0);
    return strncmp(op, "Assign", 6) == 0 || (strncmp(op, "Scatter", 7) == 0 && strcmp(op, "ScatterNd") != 0) ||
           dtf_tf_is_among(op, "StridedSliceAssign CountUpTo");
}

static const Tf__Value *attribute(const dtf_tf_vertex *vertex, const char *name, Tf__Value__KindCase kind) {
    const Tf__Value *value = dtf_tf_find_attribute(vertex->proto, name);
    return value && value->kind_case == kind ? value : NULL;
}

static const char *callee_name(const dtf_tf_vertex *vertex, int index) {
    static const char *const rows[][3] = {{"PartitionedCall StatefulPartitionedCall", "f"},
                                          {"If StatelessIf", "else_branch", "then_branch"},
                                          {"While StatelessWhile", "body", "cond"}};
    if (dtf_tf_is_among(vertex->op, "Case StatelessCase")) {
        const Tf__Value *list = attribute(vertex, "branches", TF__VALUE__KIND_LIST);
        return list && (size_t)index < list->list->n_functions ? list->list->functions[index]->name : NULL;
    }
    for (size_t i = 0; i < DTF_COUNT(rows); i++) {
        if (index < 2 && rows[i][index + 1] && dtf_tf_is_among(vertex->op, rows[i][0])) {
            const Tf__Value *value = attribute(vertex, rows[i][index + 1], TF__VALUE__KIND_FUNCTION);
            return value ? value->function->name : NULL;
        }
    }
    return NULL;
}

const dtf_tf_body *dtf_tf_callee(const dtf_tf_reader *reader, const dtf_tf_vertex *vertex, int index) {
    const char *name = callee_name(vertex, index);
    return name ? dtf_map_get(&reader->model->tensorflow->bodies.functions, name) : NULL;
}

// --- Conditions

static bool is_switch(const dtf_tf_vertex *vertex) {
    return dtf_tf_is_among(vertex->op, "Switch RefSwitch") && vertex->input_count == 2 &&
           !dtf_tf_is(vertex->inputs[1].vertex, "LoopCond");
}

static bool goes_round(const dtf_tf_vertex *vertex) {
    return dtf_tf_is_among(vertex->op, "NextIteration RefNextIteration");
}

static int depth_of(const dtf_tf_guard *guard) {
    return guard ? guard->depth : 0;
}

static const dtf_tf_guard *guard_of_edge(const dtf_tf_course *course, dtf_tf_edge edge, dtf_arena *arena) {
    const dtf_tf_guard *outer = course->steps[edge.vertex->index].guard;
    if (!is_switch(edge.vertex))
        return outer;
    dtf_tf_guard *guard = DTF_ARENA_ARRAY(arena, dtf_tf_guard, 1);
    *guard = (dtf_tf_guard){edge, outer, depth_of(outer) + 1};
    return guard;
}

const dtf_tf_guard *dtf_tf_guard_of(dtf_tf_place value) {
    dtf_tf_reader *reader = value.scope->reader;
    return guard_of_edge(dtf_tf_course_of(reader, value.scope->body), (dtf_tf_edge){value.vertex, value.port},
                         &reader->arena);
}

// A node is within the innermost branch of what it waits for, and a Merge is outside those of all its inputs.
static void place_vertex(dtf_tf_course *course, const dtf_tf_vertex *vertex, dtf_arena *arena) {
    dtf_tf_step *step = &course->steps[vertex->index];
    bool merges = dtf_tf_is_among(vertex->op, "Merge RefMerge");
    for (int i = 0; i < vertex->input_count; i++)
        merges &= !goes_round(vertex->inputs[i].vertex);
    for (int i = 0; i < vertex->input_count + (merges ? 0 : vertex->control_count); i++) {
        const dtf_tf_vertex *source = dtf_tf_predecessor(vertex, i);
        const dtf_tf_guard *guard = i < vertex->input_count ? guard_of_edge(course, vertex->inputs[i], arena)
                                                            : course->steps[source->index].guard;
        if (goes_round(source))
            continue;
        if (merges ? !i || depth_of(guard) < depth_of(step->guard) : depth_of(guard) > depth_of(step->guard))
            step->guard = guard;
        step->loops = DTF_MAX(step->loops, course->steps[source->index].loops);
    }
    step->guard = merges && step->guard ? step->guard->outer : step->guard;
    step->loops += dtf_tf_is_among(vertex->op, "Enter RefEnter") - dtf_tf_is_among(vertex->op, "Exit RefExit");
}

// Each after all that it waits for, but for the edges that close loops.
static void place_all(dtf_tf_course *course, const dtf_tf_body *body, const dtf_tf_indexes *readers, dtf_arena *arena) {
    DTF_AUTO_FREE int *waits = DTF_NEW_ARRAY(int, body->count + 1);
    DTF_AUTO_FREE dtf_tf_indexes ready = {0};
    for (const dtf_tf_vertex *vertex = body->vertices; vertex < body->vertices + body->count; vertex++) {
        for (int i = 0; i < vertex->input_count + vertex->control_count; i++)
            waits[vertex->index] += !goes_round(dtf_tf_predecessor(vertex, i));
        if (!waits[vertex->index])
            DTF_PUSH(&ready, vertex->index);
    }
    while (ready.count) {
        const dtf_tf_vertex *vertex = &body->vertices[ready.items[--ready.count]];
        place_vertex(course, vertex, arena);
        DTF_EACH (reader, &readers[vertex->index])
            if (!goes_round(vertex) && !--waits[*reader])
                DTF_PUSH(&ready, *reader);
    }
}

// --- Writes

void dtf_tf_spread(const dtf_tf_indexes *next, int count, bool *marks) {
    DTF_AUTO_FREE dtf_tf_indexes open = {0};
    for (int i = 0; i < count; i++)
        if (marks[i])
            DTF_PUSH(&open, i);
    while (open.count) {
        const dtf_tf_indexes *near = &next[open.items[--open.count]];
        DTF_EACH (each, near) {
            if (!marks[*each])
                DTF_PUSH(&open, *each);
            marks[*each] = true;
        }
    }
}

bool dtf_tf_is_within(const dtf_tf_vertex *vertex, const char *scope) {
    for (const char *at = vertex->name; (at = strstr(at, scope)); at++) {
        const char *rest = at + strlen(scope);
        if ((at == vertex->name || at[-1] == '/') && rest[strspn(rest, "_0123456789")] == '/')
            return true;
    }
    return false;
}

bool dtf_tf_is_optimizers(const dtf_tf_vertex *vertex) {
    return strstr(vertex->op, "Apply") || dtf_tf_is_within(vertex, "gradients") ||
           dtf_tf_is_within(vertex, "gradient_tape");
}

static const dtf_tf_course *find_course(dtf_tf_reader *reader, const dtf_tf_body *body, int depth);

static void find_writes(dtf_tf_reader *reader, dtf_tf_course *course, const dtf_tf_body *body,
                        const dtf_tf_indexes *readers, int depth) {
    DTF_AUTO_FREE bool *optimizes = DTF_NEW_ARRAY(bool, body->count + 1),
                       *follows = DTF_NEW_ARRAY(bool, body->count + 1);
    for (int i = 0; i < body->count; i++)
        optimizes[i] = dtf_tf_is_optimizers(&body->vertices[i]);
    dtf_tf_spread(readers, body->count, optimizes);
    for (int i = 0; i < body->count; i++) {
        const dtf_tf_body *callee;
        follows[i] = !optimizes[i] && dtf_tf_is_write(&body->vertices[i]);
        for (int k = 0; !optimizes[i] && (callee = dtf_tf_callee(reader, &body->vertices[i], k)); k++)
            follows[i] |= depth < DTF_TF_MOST_SCOPES && find_course(reader, callee, depth + 1)->writes;
        course->steps[i].optimizes = optimizes[i];
        course->writes |= course->steps[i].writes = follows[i];
    }
    dtf_tf_spread(readers, body->count, follows);
    for (int i = 0; i < body->count; i++)
        course->steps[i].follows_write = follows[i];
}

static const dtf_tf_course *find_course(dtf_tf_reader *reader, const dtf_tf_body *body, int depth) {
    dtf_tf_course *course = dtf_int_map_get(&reader->courses, (uintptr_t)body);
    if (course)
        return course;
    course = DTF_ARENA_ARRAY(&reader->arena, dtf_tf_course, 1);
    course->steps = DTF_ARENA_ARRAY(&reader->arena, dtf_tf_step, body->count);
    dtf_int_map_put(&reader->courses, (uintptr_t)body, course);
    DTF_AUTO_FREE dtf_tf_indexes *readers = DTF_NEW_ARRAY(dtf_tf_indexes, body->count + 1);
    for (const dtf_tf_vertex *vertex = body->vertices; vertex < body->vertices + body->count; vertex++)
        for (int i = 0; i < vertex->input_count + vertex->control_count; i++)
            DTF_PUSH(&readers[dtf_tf_predecessor(vertex, i)->index], vertex->index);
    place_all(course, body, readers, &reader->arena);
    find_writes(reader, course, body, readers, depth);
    for (int i = 0; i < body->count; i++)
        free(readers[i].items);
    return course;
}

const dtf_tf_course *dtf_tf_course_of(dtf_tf_reader *reader, const dtf_tf_body *body) {
    return find_course(reader, body, 0);
}
