// Named containers: the claims that keep runs from treading on each other, and what already lives in them.
#include "master/driver.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"

// The cluster's first task keeps the claims, so that every master sees the same ones.
enum { KEEPER = 0 };

static const double RETRY_SECONDS = 0.01, NOTE_SECONDS = 2;

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

typedef DTF_VEC(const char *) names;

// Sorted, so that two runs never hold one each of two that both need.
static names containers_of(const dtf_job *job) {
    names all = {0};
    json_auto_t *seen = json_object();
    DTF_EACH (variable, &job->variables) {
        const char *container = dtf_job_container_of(job, *variable);
        if (container && !json_object_get(seen, container)) {
            json_object_set_new(seen, container, json_true());
            DTF_PUSH(&all, container);
        }
    }
    if (all.count)
        qsort(all.items, all.count, sizeof *all.items, compare_names);
    return all;
}

// `reply` may be NULL.
static dtf_status claim(dtf_driver *driver, dtf_claim_request request, dtf_claim_reply **reply) {
    return dtf_crew_call_one(&driver->crew, KEEPER, DTF_CALL_CLAIM, dtf_claim_request_write(&request), reply);
}

static dtf_status await_setup_claim(dtf_driver *driver, const char *container) {
    double began = dtf_now();
    for (bool noted = false;;) {
        DTF_AUTO_MESSAGE dtf_claim_reply *reply = NULL;
        DTF_TRY(claim(driver, (dtf_claim_request){container, DTF_CLAIM_SETUP, false}, &reply));
        if (!reply->rival)
            return DTF_OK;
        const char *holder = reply->rival;
        double waited = dtf_now() - began;
        if (waited > fmax(driver->submission->timeout, NOTE_SECONDS))
            return dtf_driver_give_up(driver,
                                      dtf_fail(DTF_UNAVAILABLE, "waited %s for run %s to set up container \"%s\"",
                                               dtf_duration_text(waited).chars, holder, container));
        if (waited > NOTE_SECONDS && !noted) {
            dtf_run_note(driver->run, "waiting for run %s to set up container \"%s\"", holder, container);
            noted = true;
        }
        dtf_crew_pump(&driver->crew, dtf_now() + RETRY_SECONDS);
    }
}

static json_t *member_or_new(json_t *object, const char *key, json_t *(*make)(void)) {
    if (!json_object_get(object, key))
        json_object_set_new(object, key, make());
    return json_object_get(object, key);
}

static dtf_status add_parts(json_t *variables, const dtf_container_description *container) {
    DTF_EACH (tensor, &container->tensors) {
        if (*tensor->slot || !*tensor->variable)
            continue;
        dtf_spec spec;
        DTF_TRY(dtf_spec_from_json(tensor->spec, &spec));
        json_t *parts = member_or_new(variables, tensor->variable, json_array);
        size_t place = 0;
        while (place < json_array_size(parts) &&
               dtf_json_int_at(json_array_get(parts, place), "rank") < tensor->first_row)
            place++;
        json_array_insert_new(parts, place,
                              json_pack("{s:I, s:I, s:I, s:s}", "rank", (json_int_t)tensor->first_row, "first_row",
                                        (json_int_t)(tensor->keys < 0 ? tensor->first_row : 0), "rows",
                                        (json_int_t)dtf_spec_rows(&spec), "device", tensor->device));
    }
    return DTF_OK;
}

// The survey's answers are too old: another run may have set the container up since.
static dtf_status read_existing(dtf_driver *driver, const names *containers, json_t *existing) {
    DTF_CALLS(calls);
    for (int i = 0; i < (int)driver->crew.members.count; i++)
        if (dtf_member_is_present(dtf_crew_member(&driver->crew, i)))
            dtf_calls_add(&calls, i, DTF_CALL_DESCRIBE, NULL);
    DTF_TRY(dtf_crew_call(&driver->crew, &calls));
    DTF_EACH (name, containers)
        json_object_set_new(existing, *name, json_object());
    DTF_EACH (call, &calls)
        DTF_EACH (container, &((const dtf_task_description *)call->reply)->containers)
            if (json_object_get(existing, container->name))
                DTF_TRY(add_parts(json_object_get(existing, container->name), container));
    return DTF_OK;
}

// A task that has restarted no longer lists its parts, and they go back to where they were.
static void recall_existing(const dtf_program *program, json_t *existing) {
    for (int v = 0; v < program->placement.variable_count; v++) {
        const dtf_placed_variable *variable = &program->placement.variables[v];
        if (!variable->container)
            continue;
        json_t *parts = json_array();
        for (const dtf_variable_part *part = variable->parts; part < variable->parts + variable->part_count; part++)
            json_array_append_new(parts, json_pack("{s:I, s:I, s:s}", "first_row", (json_int_t)part->first_row, "rows",
                                                   (json_int_t)part->rows, "device",
                                                   program->topology->devices.items[part->device].name));
        json_object_set_new(member_or_new(existing, variable->container, json_object), variable->node->name, parts);
    }
}

dtf_status dtf_containers_claim_setup(dtf_driver *driver, json_t **existing) {
    DTF_AUTO_FREE names containers = containers_of(driver->job);
    if (containers.count == 0)
        return DTF_OK;
    DTF_EACH (container, &containers)
        DTF_TRY(await_setup_claim(driver, *container));
    *existing = json_object();
    if (!dtf_driver_has_started(driver))
        return read_existing(driver, &containers, *existing);
    recall_existing(driver->program, *existing);
    return DTF_OK;
}

dtf_status dtf_containers_release_setup(dtf_driver *driver) {
    DTF_AUTO_FREE names containers = containers_of(driver->job);
    DTF_EACH (container, &containers)
        DTF_TRY(claim(driver, (dtf_claim_request){*container, DTF_CLAIM_SETUP, true}, NULL));
    return DTF_OK;
}

dtf_status dtf_containers_claim_training(dtf_driver *driver) {
    if (!driver->training)
        return DTF_OK;
    DTF_AUTO_FREE names containers = containers_of(driver->job);
    DTF_EACH (container, &containers) {
        DTF_AUTO_MESSAGE dtf_claim_reply *reply = NULL;
        dtf_claim_kind kind = driver->program->mode == DTF_MODE_ASYNC ? DTF_CLAIM_ASYNC : DTF_CLAIM_SYNC;
        DTF_TRY(claim(driver, (dtf_claim_request){*container, kind, false}, &reply));
        if (reply->rival)
            return dtf_invalid("run %s is training container \"%s\"; runs can train one together only in async",
                               reply->rival, *container);
    }
    return DTF_OK;
}
