#include "lower/delivery.h"

#include "lower/storage.h"
#include "lower/variables.h"

// Each tensor that travels alone costs some nodes on every task that it passes. A few small ones still do, so that none
// waits for another.
enum { SMALL_BYTES = 4096, FEW_SMALL = 32, BUCKET_BYTES = 64 << 10, BUCKET_TENSORS = 256 };

static const char increment_reason[] = "moving statistics follow the whole batch's";

typedef struct {
    dtf_emitter *emitter;
    const dtf_step *step;
    int role;
    dtf_destination destination;
    dtf_deliveries *list;
} courier;

static dtf_output value_of(const courier *self, int role, const dtf_delivery *delivery, int which) {
    int index = delivery->change->kind == DTF_CHANGE_SPARSE ? 2 * delivery->part + which : 0;
    return self->step->values[role][delivery->change->first_value + index];
}

static dtf_site site_of_part(const courier *self, const dtf_delivery *delivery) {
    return dtf_part_site(self->emitter, delivery->change->variable, delivery->part, self->role);
}

static dtf_output part_of_value(const courier *self, int role, const dtf_delivery *delivery) {
    dtf_spec spec = dtf_part_spec(delivery->change->variable, delivery->part);
    return dtf_emit_window(self->emitter, value_of(self, role, delivery, 0),
                           dtf_part_offset(delivery->change->variable, delivery->part), &spec);
}

// The sum of a window of the roles' values.
static dtf_output sum_at(const courier *self, dtf_site site, const dtf_outputs *values, int64_t offset,
                         const dtf_spec *spec, dtf_change_kind kind, bool bucketed) {
    dtf_emitter *emitter = self->emitter;
    bool own = self->destination == DTF_TO_WORKERS || emitter->independent;
    bool narrow = kind == DTF_CHANGE_DENSE && (!own || bucketed) && dtf_travels_narrow(emitter, spec);
    DTF_ASSUME(values->count > 0);
    dtf_output sum = values->items[0];
    if (dtf_needs_collective(emitter)) {
        json_t *attrs =
            json_pack("{s:s, s:o, s:I, s:b, s:b, s:b}", "by", "AddN", "spec", dtf_spec_to_json(spec), "offset",
                      (json_int_t)offset, "own", own, "spliced", !bucketed && !own, "narrow", narrow && !own);
        sum = dtf_emit_collective(emitter, own ? dtf_site_of(emitter, sum) : site, "CombineSlices", attrs, values,
                                  kind == DTF_CHANGE_DENSE ? dtf_gradient_reason : increment_reason);
    } else {
        sum = dtf_emit_window(emitter, sum, offset, spec);
    }
    return narrow ? dtf_emit_wired(emitter, sum, site) : sum;
}

// With MPI or NCCL a worker sums only its own slices, whatever other roles there are.
static int first_source(const courier *self, bool dense) {
    return dense && self->destination == DTF_TO_WORKERS ? self->role : self->emitter->first_role;
}

static int end_of_sources(const courier *self, bool dense) {
    return first_source(self, dense) + (dense && self->destination == DTF_TO_WORKERS ? 1 : self->emitter->role_count);
}

static void deliver_dense(const courier *self, dtf_delivery *delivery) {
    const dtf_placed_variable *variable = delivery->change->variable;
    DTF_AUTO_FREE dtf_outputs values = {0};
    for (int role = first_source(self, true); role < end_of_sources(self, true); role++)
        DTF_PUSH(&values, value_of(self, role, delivery, 0));
    dtf_spec spec = dtf_part_spec(variable, delivery->part);
    delivery->values[0] = sum_at(self, site_of_part(self, delivery), &values, dtf_part_offset(variable, delivery->part),
                                 &spec, delivery->change->kind, false);
}

static void deliver_rows(const courier *self, dtf_delivery *delivery) {
    dtf_emitter *emitter = self->emitter;
    DTF_AUTO_FREE dtf_outputs pairs = {0};
    int64_t longest = 0, rows = dtf_part_id_limit(delivery->change->variable, delivery->part), most;
    for (int role = first_source(self, false); role < end_of_sources(self, false); role++) {
        DTF_PUSH(&pairs, value_of(self, role, delivery, 0));
        DTF_PUSH(&pairs, value_of(self, role, delivery, 1));
        longest = DTF_MAX(longest, dtf_spec_of(value_of(self, role, delivery, 0)).shape.dims[0]);
    }
    if (!pairs.count)
        return;
    delivery->values[0] = pairs.items[0];
    delivery->values[1] = pairs.items[1];
    if (!dtf_needs_collective(emitter))
        return;
    dtf_spec spec = dtf_spec_of(pairs.items[1]);
    spec.shape.dims[0] = dtf_checked_mul(longest, emitter->routine->slicing.slices, &most) ? DTF_MIN(most, rows) : rows;
    json_t *attrs = json_pack("{s:o, s:I}", "spec", dtf_spec_to_json(&spec), "rows", (json_int_t)rows);
    dtf_site site = emitter->independent ? dtf_site_of(emitter, pairs.items[0]) : site_of_part(self, delivery);
    delivery->values[0] = dtf_emit_collective(emitter, site, "MergeSliceRows", attrs, &pairs, dtf_gradient_reason);
    delivery->values[1] = dtf_port(delivery->values[0], 1);
}

// --- Buckets

typedef struct {
    DTF_VEC(dtf_delivery *) members;
    int64_t bytes;
} bucket;

static int64_t bytes_of(const dtf_delivery *delivery) {
    dtf_spec spec = dtf_part_spec(delivery->change->variable, delivery->part);
    return dtf_spec_bytes(&spec);
}

static bool is_small(const courier *self, const dtf_delivery *delivery) {
    dtf_change_kind kind = delivery->change->kind;
    if ((kind != DTF_CHANGE_DENSE && kind != DTF_CHANGE_INCREMENT) || self->destination != DTF_TO_VARIABLES)
        return false;
    dtf_site source = dtf_site_of(self->emitter, value_of(self, self->emitter->first_role, delivery, 0));
    bool travels = dtf_needs_collective(self->emitter) || source.task != site_of_part(self, delivery).task;
    return travels && bytes_of(delivery) <= SMALL_BYTES;
}

static bool can_join(const courier *self, const bucket *open, const dtf_delivery *delivery) {
    const dtf_emitter *emitter = self->emitter;
    const dtf_delivery *first = open->members.items[0];
    bool fits = open->members.count < BUCKET_TENSORS && open->bytes + bytes_of(delivery) <= BUCKET_BYTES &&
                dtf_sites_are_equal(site_of_part(self, first), site_of_part(self, delivery));
    for (int role = emitter->first_role; fits && role < emitter->first_role + emitter->role_count; role++)
        fits = dtf_sites_are_equal(dtf_site_of(emitter, value_of(self, role, first, 0)),
                                   dtf_site_of(emitter, value_of(self, role, delivery, 0)));
    return fits;
}

static void send_bucket(const courier *self, bucket *full) {
    dtf_emitter *emitter = self->emitter;
    if (!full->members.count)
        return;
    const dtf_delivery *first = full->members.items[0];
    dtf_spec spec = {.shape = {1, {full->bytes / (int64_t)sizeof(float)}}};
    DTF_AUTO_FREE dtf_outputs flat = {0};
    DTF_AUTO_FREE dtf_outputs pieces = {0};
    dtf_emit_for(emitter, first->change->variable->node);
    for (int role = emitter->first_role; role < emitter->first_role + emitter->role_count; role++) {
        pieces.count = 0;
        DTF_EACH (member, &full->members)
            DTF_PUSH(&pieces, part_of_value(self, role, *member));
        DTF_ASSUME(pieces.count > 0);
        DTF_PUSH(&flat, dtf_emit_assemble(emitter, dtf_site_of(emitter, pieces.items[0]), &pieces, &spec));
        dtf_emit_describe(emitter, flat.items[flat.count - 1], "the %s of \"%s\" and %zu more",
                          first->change->kind == DTF_CHANGE_DENSE ? "gradients" : "increments",
                          first->change->variable->node->name, full->members.count - 1);
    }
    pieces.count = 0;
    DTF_PUSH(&pieces, sum_at(self, site_of_part(self, first), &flat, 0, &spec, first->change->kind, true));
    DTF_EACH (member, &full->members)
        DTF_PUSH(&pieces, dtf_read_part(emitter, (*member)->change->variable, (*member)->part, self->role));
    dtf_output unpacked =
        dtf_emit_from(emitter, site_of_part(self, first), "Unpack", NULL, pieces.items, pieces.count, NULL);
    DTF_EACH (member, &full->members)
        (*member)->values[0] = dtf_port(unpacked, (int)(member - full->members.items));
    full->members.count = 0;
    full->bytes = 0;
}

static void deliver_all(const courier *self) {
    size_t small = 0, bucket_count = 2 * (size_t)self->emitter->program->task_count;
    DTF_EACH (delivery, self->list)
        small += is_small(self, delivery);
    // One is open for each task and kind of change.
    DTF_AUTO_FREE bucket *buckets = DTF_NEW_ARRAY(bucket, bucket_count);
    DTF_EACH (delivery, self->list) {
        dtf_emit_for(self->emitter, delivery->change->variable->node);
        if (small > FEW_SMALL && is_small(self, delivery)) {
            int task = dtf_site_task(self->emitter, site_of_part(self, delivery));
            bucket *open = &buckets[2 * task + (delivery->change->kind == DTF_CHANGE_DENSE)];
            if (open->members.count && !can_join(self, open, delivery))
                send_bucket(self, open);
            DTF_PUSH(&open->members, delivery);
            open->bytes += bytes_of(delivery);
        } else if (delivery->change->kind == DTF_CHANGE_SPARSE) {
            deliver_rows(self, delivery);
        } else if (delivery->change->value_count) {
            deliver_dense(self, delivery);
        }
    }
    for (bucket *open = buckets; open < buckets + bucket_count; open++) {
        send_bucket(self, open);
        free(open->members.items);
    }
}

dtf_deliveries dtf_deliver(dtf_emitter *emitter, const dtf_step *step, int role, dtf_destination destination) {
    dtf_deliveries list = {0};
    DTF_EACH (change, &emitter->compiler->changes)
        for (int part = 0; part < change->variable->part_count; part++)
            DTF_PUSH(&list, (dtf_delivery){change, .part = part});
    deliver_all(&(courier){emitter, step, role, destination, &list});
    return list;
}
