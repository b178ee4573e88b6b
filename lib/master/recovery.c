#include "master/recovery.h"

bool dtf_is_behind(const dtf_task_report *task, const dtf_task_report *witness) {
    return task->holding != DTF_HOLDS_ALL || task->generation != witness->generation || task->step != witness->step;
}

// A later generation may have gone back to a checkpoint, and is then right at a lower step.
static bool is_ahead(const dtf_task_report *task, const dtf_task_report *other) {
    return task->generation != other->generation ? task->generation > other->generation : task->step > other->step;
}

static int most_advanced_mirror(const dtf_situation *situation) {
    int best = DTF_NO_TASK;
    for (int task = 0; task < situation->task_count; task++)
        if (situation->tasks[task].holding == DTF_HOLDS_ALL &&
            (best == DTF_NO_TASK || is_ahead(&situation->tasks[task], &situation->tasks[best])))
            best = task;
    return best;
}

// The task whose counter says which step the pieces are of. If there is none, `*culprit` may be the one that spoils it.
static int witness_of_pieces(const dtf_situation *situation, int *culprit) {
    const dtf_task_report *tasks = situation->tasks;
    bool training = situation->action == DTF_ACTION_TRAIN, free = training && situation->spread == DTF_SPREAD_FREELY;
    int witness = free ? situation->leader : DTF_NO_TASK;
    for (*culprit = 0; *culprit < situation->task_count; ++*culprit)
        if ((tasks[*culprit].stores || *culprit == witness) && tasks[*culprit].holding != DTF_HOLDS_ALL)
            return DTF_NO_TASK;
    for (*culprit = 0; *culprit < situation->task_count && !free; ++*culprit) {
        if (!tasks[*culprit].stores)
            continue;
        if (witness == DTF_NO_TASK)
            witness = *culprit;
        if (training && tasks[*culprit].step != tasks[witness].step)
            return DTF_NO_TASK;
    }
    *culprit = DTF_NO_TASK;
    return witness;
}

static bool has_variables(const dtf_situation *situation) {
    for (int task = 0; task < situation->task_count; task++)
        if (situation->tasks[task].stores)
            return true;
    return false;
}

static dtf_recovery_plan fill_from(dtf_recovery_plan plan, dtf_origin_kind origin) {
    plan.remedy = DTF_FILL;
    plan.origin = origin;
    return plan;
}

static dtf_recovery_plan plan_first_values(const dtf_situation *situation, dtf_recovery_plan plan) {
    plan.joins_container = situation->container != DTF_CONTAINER_NONE;
    if (situation->container == DTF_CONTAINER_ALL || !has_variables(situation))
        return fill_from(plan, DTF_FROM_INITIALIZERS); // at most slots that no earlier run had
    if (situation->has_checkpoint || situation->has_init)
        return fill_from(plan, situation->has_checkpoint ? DTF_FROM_CHECKPOINT : DTF_FROM_INIT);
    if (situation->action == DTF_ACTION_TRAIN || (situation->action == DTF_ACTION_FETCH && !situation->has_folder))
        return fill_from(plan, DTF_FROM_INITIALIZERS);
    plan.remedy = DTF_END_UNTRAINED;
    return plan;
}

dtf_recovery_plan dtf_plan_recovery(const dtf_situation *situation) {
    dtf_recovery_plan plan = {.remedy = DTF_END_AS_LOST, .culprit = DTF_NO_TASK};
    plan.witness = situation->spread == DTF_SPREAD_MIRRORED ? most_advanced_mirror(situation)
                                                            : witness_of_pieces(situation, &plan.culprit);
    if (plan.witness != DTF_NO_TASK) {
        plan.remedy = DTF_KEEP_LIVE;
        return plan;
    }
    bool training = situation->action == DTF_ACTION_TRAIN;
    if (!has_variables(situation))
        return plan_first_values(situation, plan);
    if (situation->changed)
        return training && situation->has_checkpoint ? fill_from(plan, DTF_FROM_CHECKPOINT) : plan;
    if (training || !situation->started)
        return plan_first_values(situation, plan);
    if (situation->origin != DTF_FROM_CONTAINER)
        return fill_from(plan, situation->origin);
    return situation->container == DTF_CONTAINER_ALL ? plan_first_values(situation, plan) : plan;
}
