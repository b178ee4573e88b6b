#include "checkpoint/order.h"

#include <inttypes.h>

#include "base/fields.h"
#include "base/json.h"
#include "base/memory.h"

static json_t *unless_zero(int64_t count) {
    return count ? json_integer(count) : NULL;
}

json_t *dtf_checkpoint_order_to_json(const dtf_checkpoint_order *order) {
    return json_pack("{s:O, s:I, s:I, s:b, s:I, s:I, s:I, s:o*, s:o*, s:o*}", "data", order->data, "examples",
                     (json_int_t)order->examples, "seed", (json_int_t)order->seed, "shuffle", order->shuffle,
                     "batch_size", (json_int_t)order->batch_size, "position", (json_int_t)order->position, "first_step",
                     (json_int_t)order->first_step, "group_by_length", order->group_by_length ? json_true() : NULL,
                     "global_step", unless_zero(order->global_step), "adam_count", unless_zero(order->adam_count));
}

#define NEEDED(member, kind) DTF_FIELD(dtf_checkpoint_order, member, kind), .required = true
#define COUNT(member) NEEDED(member, INT), .max = 4e18

dtf_status dtf_checkpoint_order_from_json(json_t *json, dtf_checkpoint_order *order) {
    static const dtf_field fields[] = {
        {NEEDED(data, JSON)},
        {COUNT(examples)},
        {NEEDED(seed, INT)},
        {NEEDED(shuffle, BOOL)},
        {COUNT(batch_size)},
        {COUNT(position)},
        {COUNT(first_step)},
        {DTF_FIELD(dtf_checkpoint_order, group_by_length, BOOL)},
        {DTF_FIELD(dtf_checkpoint_order, global_step, INT), .max = 4e18},
        {DTF_FIELD(dtf_checkpoint_order, adam_count, INT), .max = 4e18},
        {0},
    };
    DTF_TRY(dtf_fields_parse(fields, json, order));
    return json_is_object(order->data) ? DTF_OK : dtf_invalid("\"data\": expected an object of fingerprints");
}

static bool has_value(json_t *object, const json_t *wanted) {
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value)
        if (json_equal(value, wanted))
            return true;
    return false;
}

// A graph may come to read one more column of the same examples, or one less, or give them other names.
static const char *other_column(json_t *saved, json_t *run) {
    const char *name, *unknown = NULL;
    json_t *fingerprint;
    bool shares_one = false;
    json_object_foreach (run, name, fingerprint) {
        const json_t *earlier = json_object_get(saved, name);
        if (earlier && !json_equal(earlier, fingerprint))
            return name;
        if (earlier || has_value(saved, fingerprint))
            shares_one = true;
        else if (!unknown)
            unknown = name;
    }
    // One that is gone and one that is new are the same placeholder, renamed and with other values.
    json_object_foreach (saved, name, fingerprint)
        if (!json_object_get(run, name) && !has_value(run, fingerprint))
            return unknown;
    return shares_one ? NULL : unknown;
}

char *dtf_checkpoint_order_difference(const dtf_checkpoint_order *saved, const dtf_checkpoint_order *run) {
    if (saved->examples != run->examples)
        return dtf_format("on other data, of %" PRId64 " examples where this run has %" PRId64, saved->examples,
                          run->examples);
    const char *column = other_column(saved->data, run->data);
    if (column)
        return dtf_format("on other data, with other values for \"%s\"", column);
    if (saved->seed != run->seed)
        return dtf_format("with train.seed %" PRId64 ", where this run has %" PRId64, saved->seed, run->seed);
    if (saved->shuffle != run->shuffle && run->examples)
        return dtf_format("with train.shuffle %s", saved->shuffle ? "true" : "false");
    // Grouping leaves alone the part of a batch with which an epoch starts.
    if (!run->examples || saved->position % run->examples < DTF_MIN(saved->batch_size, run->batch_size))
        return NULL;
    if (saved->group_by_length != run->group_by_length)
        return dtf_format("with train.group_by_length %s", saved->group_by_length ? "true" : "false");
    if (saved->group_by_length && saved->batch_size != run->batch_size)
        return dtf_format("on batches of %" PRId64 " that were grouped by length, where this run has %" PRId64,
                          saved->batch_size, run->batch_size);
    return NULL;
}
