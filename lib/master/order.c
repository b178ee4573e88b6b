// How a run's steps map to its examples: going on from a checkpoint's position, and the step to stop at.
#include "master/driver.h"

#include <inttypes.h>
#include <math.h>

static const double MOST_STEPS = 1e15;

static int64_t batch_size(const dtf_driver *driver) {
    return driver->splits[DTF_TRAIN_SPLIT].data ? driver->job->train.batch_size : 0;
}

static int64_t examples_in(const dtf_driver *driver, int64_t steps) {
    int64_t examples;
    bool fits = dtf_checked_mul(steps, batch_size(driver), &examples) && (double)examples < DTF_MAX_COUNT / 2;
    return fits ? examples : (int64_t)(DTF_MAX_COUNT / 2); // a task refuses to make such a step
}

dtf_checkpoint_order dtf_order_at(const dtf_driver *driver, int64_t step) {
    const dtf_split_facts *train = &driver->splits[DTF_TRAIN_SPLIT];
    return (dtf_checkpoint_order){
        .data = driver->fingerprints,
        .examples = train->data ? train->data->examples : 0,
        .seed = driver->job->train.seed,
        .shuffle = driver->job->train.shuffle,
        .group_by_length = driver->job->train.group_by_length,
        .batch_size = batch_size(driver),
        .position = DTF_MAX(driver->offsets.examples + examples_in(driver, step), 0),
        .first_step = DTF_MIN(driver->offsets.steps, step),
        .global_step = driver->offsets.head_start.global_step,
        .adam_count = driver->offsets.head_start.adam_count,
    };
}

bool dtf_order_is_shared(const dtf_driver *driver, const dtf_checkpoint *checkpoint) {
    dtf_checkpoint_order own = dtf_order_at(driver, checkpoint->step);
    DTF_AUTO_FREE char *difference =
        checkpoint->order.data ? dtf_checkpoint_order_difference(&checkpoint->order, &own) : NULL;
    return checkpoint->order.data && !difference && checkpoint->order.first_step == driver->offsets.steps;
}

dtf_status dtf_order_go_on(const dtf_driver *driver, const dtf_checkpoint *checkpoint, const char *label,
                           dtf_offsets *offsets) {
    const dtf_checkpoint_order *saved = &checkpoint->order;
    dtf_checkpoint_order own = dtf_order_at(driver, checkpoint->step);
    DTF_AUTO_FREE char *difference = saved->data ? dtf_checkpoint_order_difference(saved, &own) : NULL;
    int64_t examples = examples_in(driver, checkpoint->step);
    if (saved->data && !difference)
        *offsets = (dtf_offsets){.steps = saved->first_step, .examples = saved->position - examples};
    else if (driver->submission->continues)
        *offsets = (dtf_offsets){.steps = checkpoint->step, .examples = -examples};
    else if (!saved->data) // version 1, which was resumed as if nothing had changed
        *offsets = (dtf_offsets){0};
    else
        return dtf_invalid("%s was trained %s, so it cannot be resumed; --continue goes on from it with this run's "
                           "data and seed, and another --checkpoint-dir starts afresh",
                           label, difference);
    offsets->head_start = (dtf_head_start){saved->global_step, saved->adam_count};
    return DTF_OK;
}

static dtf_status find_target(dtf_driver *driver) {
    const dtf_job_train *train = &driver->job->train;
    if (train->steps != DTF_NOT_GIVEN) {
        driver->target = DTF_MIN(train->steps, (int64_t)DTF_MAX_COUNT - driver->offsets.steps) + driver->offsets.steps;
        return DTF_OK;
    }
    const dtf_data_reply *data = driver->splits[DTF_TRAIN_SPLIT].data;
    if (!data)
        return dtf_invalid("%s: train.epochs needs a loss that reads data; give train.steps",
                           driver->submission->graph_name);
    // A product such as 0.07 x 100 comes out a hair above the whole number that was meant.
    double examples = ceil(train->epochs * (double)data->examples * (1 - 1e-15));
    double steps = ceil((examples - (double)driver->offsets.examples) / (double)train->batch_size);
    if (steps > MOST_STEPS)
        return dtf_invalid("%s: train.epochs comes to %g steps, which is too many", driver->submission->graph_name,
                           steps);
    driver->target = (int64_t)fmax(steps, 0);
    return DTF_OK;
}

dtf_status dtf_order_settle_target(dtf_driver *driver) {
    DTF_TRY(find_target(driver));
    driver->offsets.run_steps = DTF_MAX(driver->target - driver->offsets.steps, 0);
    return DTF_OK;
}
