// The kernels that work on a part of a Table.
#include "ops/table.h"

#include <string.h>

#include "base/memory.h"
#include "cpu/apply.h"
#include "cpu/cpu.h"
#include "cpu/rows.h"
#include "keyed/table.h"

// Keys that are taken at a time, so that their rows are still in the cache when they are used.
enum { BLOCK = 256 };

static dtf_keyed *table_of(const dtf_call *call) {
    return call->inputs[0].data;
}

static int64_t length_of(const dtf_tensor *list) {
    return list->spec.shape.dims[0];
}

static int64_t row_grain(int64_t dim) {
    return dtf_cpu_grain(dim + 2 * (int64_t)DTF_ROW_COST);
}

static dtf_status find_column(const dtf_keyed *table, const char *slot, int *column) {
    *column = dtf_keyed_column(dtf_keyed_form_of(table), slot);
    return *column >= 0 ? DTF_OK : dtf_fail(DTF_FAILED, "the table has no slot \"%s\"", slot);
}

// For keys without a row: whether the next sighting admits each, so that training reads it as its initial row.
static void find_due(const dtf_keyed *table, const dtf_admission *admission, const int64_t *keys, int64_t count,
                     bool *due) {
    int64_t sightings[BLOCK];
    if (dtf_counts_sightings(admission))
        dtf_keyed_sightings(table, keys, count, sightings);
    for (int64_t i = 0; i < count; i++)
        due[i] = dtf_counts_sightings(admission) ? sightings[i] + 1 >= admission->min_count : admission->min_count == 1;
}

// --- Lookups

typedef struct {
    const dtf_keyed *table;
    const dtf_admission *admission;
    const int64_t *keys;
    int column;
    float *rows;
} search;

static void find_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const search *s = context;
    int64_t dim = s->admission->dim;
    for (int64_t first = begin; first < end; first += BLOCK) {
        int64_t count = DTF_MIN(end - first, BLOCK);
        bool found[BLOCK], due[BLOCK];
        dtf_keyed_gather(s->table, s->keys + first, count, s->column, s->rows + first * dim, found);
        if (!s->admission->min_count || !memchr(found, false, (size_t)count))
            continue;
        find_due(s->table, s->admission, s->keys + first, count, due);
        for (int64_t i = 0; i < count; i++)
            if (!found[i] && due[i])
                dtf_initial_row(s->admission, s->keys[first + i], s->rows + (first + i) * dim);
    }
}

static dtf_status find_rows(dtf_call *call) {
    const dtf_find_rows_params *params = call->params;
    search s = {table_of(call), &params->admission, call->inputs[1].data, .rows = call->outputs[0].data};
    DTF_TRY(find_column(s.table, params->average ? "ema" : "", &s.column));
    dtf_keyed_lock_shared(table_of(call));
    dtf_parallel_for(call->team, length_of(&call->inputs[1]), row_grain(params->admission.dim), find_part, &s);
    dtf_keyed_unlock(table_of(call));
    return DTF_OK;
}

// --- Gradients

static dtf_status add_sightings(dtf_call *call) {
    const dtf_tensor *positions = call->inputs, *lists = call->inputs + 1;
    int64_t total = 0, dim = lists->spec.shape.dims[1];
    for (int list = 0; list < call->output_count; list++)
        total += length_of(&lists[list]);
    void *scratch;
    DTF_TRY(dtf_cpu_scratch(call, (size_t)total * sizeof(int32_t), &scratch));
    int32_t *counts = memset(scratch, 0, (size_t)total * sizeof(int32_t));
    const int32_t *position = positions->data;
    for (int64_t i = 0, count = dtf_shape_count(&positions->spec.shape); i < count; i++)
        if (position[i] >= 0 && position[i] < total)
            counts[position[i]]++;
    double share = ((const dtf_add_sightings_params *)call->params)->share;
    for (int list = 0; list < call->output_count; list++) {
        const float *from = lists[list].data;
        float *to = call->outputs[list].data;
        for (int64_t row = 0; row < length_of(&lists[list]); row++, from += dim, to += dim + 1) {
            dtf_copy_row((char *)to, (const char *)from, dim * (int64_t)sizeof(float));
            to[dim] = (float)(share * *counts++);
        }
    }
    return DTF_OK;
}

static dtf_status reserve_keys(dtf_call *call) {
    const dtf_admission *admission = &((const dtf_find_rows_params *)call->params)->admission;
    dtf_keyed_lock(table_of(call));
    dtf_status status =
        dtf_keyed_reserve(table_of(call), call->inputs[1].data, length_of(&call->inputs[1]), admission->min_count);
    dtf_keyed_unlock(table_of(call));
    return status;
}

typedef struct {
    const dtf_call *call;
    float *initial_rows; // BLOCK for each part of the loop
    double *squares;     // a sum for each
} preparation;

static void prepare_part(void *context, int part, int64_t begin, int64_t end) {
    const preparation *work = context;
    const dtf_apply_params *params = work->call->params;
    const dtf_admission *admission = &params->admission;
    const int64_t *keys = work->call->inputs[1].data;
    float *initial = work->initial_rows + (int64_t)part * BLOCK * admission->dim;
    for (int64_t first = begin; first < end; first += BLOCK) {
        int64_t count = DTF_MIN(end - first, BLOCK);
        float *records[BLOCK];
        bool due[BLOCK];
        dtf_keyed_find(table_of(work->call), keys + first, count, records);
        find_due(table_of(work->call), admission, keys + first, count, due);
        for (int64_t i = 0; i < count; i++) {
            if (records[i] || !due[i])
                continue;
            records[i] = initial + i * admission->dim;
            if (params->l2 != 0)
                dtf_initial_row(admission, keys[first + i], records[i]);
        }
        work->squares[part] += dtf_cpu_prepare_records(work->call, records, first, count);
    }
}

static dtf_status prepare_keys(dtf_call *call) {
    int64_t dim = ((const dtf_apply_params *)call->params)->admission.dim, count = length_of(&call->inputs[1]);
    size_t parts = (size_t)dtf_parallel_parts(call->team, count, row_grain(dim));
    void *scratch;
    DTF_TRY(dtf_cpu_scratch(call, parts * (sizeof(double) + BLOCK * (size_t)dim * sizeof(float)), &scratch));
    preparation work = {call, (float *)((double *)scratch + parts), memset(scratch, 0, parts * sizeof(double))};
    dtf_keyed_lock_shared(table_of(call));
    dtf_parallel_for(call->team, count, row_grain(dim), prepare_part, &work);
    dtf_keyed_unlock(table_of(call));
    double total = 0;
    for (size_t part = 0; part < parts; part++)
        total += work.squares[part];
    memcpy(call->outputs[1].data, &total, sizeof total);
    return DTF_OK;
}

static dtf_status join_squares(dtf_call *call) {
    double total = 0;
    for (int i = 0; i < call->input_count; i++) {
        double squares;
        memcpy(&squares, call->inputs[i].data, sizeof squares);
        total += squares;
    }
    *(dtf_wide *)call->outputs[0].data = dtf_wide_of(total);
    return DTF_OK;
}

// --- A step

typedef struct {
    const dtf_call *call;
    const dtf_apply_params *params;
    dtf_keyed *table;
    dtf_record_layout layout;
    const int64_t *keys;
    int64_t count, record_floats;

    // One for each key.
    float **records;
    int64_t *sightings; // NULL if they are not counted
    bool *fresh, *due;
    float *saved; // NULL if the other rows stay
} step;

static dtf_status find_layout(step *s) {
    dtf_slot slots[DTF_MAX_SLOTS];
    for (int i = 0, count = dtf_optimizer_slots(&s->params->rule, slots); i < count; i++)
        DTF_TRY(find_column(s->table, slots[i].name, &s->layout.slots[i]));
    return s->params->ema_decay >= 0 ? find_column(s->table, "ema", &s->layout.ema) : DTF_OK;
}

static dtf_status take_room(dtf_call *call, step *s) {
    bool others_move = s->params->other_rows != DTF_OTHER_ROWS_STAY || s->layout.ema;
    size_t count = (size_t)s->count, saved = others_move ? count * (size_t)s->record_floats : 0;
    void *scratch;
    DTF_TRY(dtf_cpu_scratch(
        call, count * (sizeof(float *) + sizeof(int64_t) + 2 * sizeof(bool)) + saved * sizeof(float), &scratch));
    s->records = scratch;
    int64_t *sightings = (int64_t *)(s->records + count);
    float *copies = (float *)(sightings + count);
    s->fresh = (bool *)(copies + saved);
    s->due = s->fresh + count;
    s->sightings = dtf_counts_sightings(&s->params->admission) ? sightings : NULL;
    s->saved = others_move ? copies : NULL;
    return DTF_OK;
}

static void read_sightings(const step *s) {
    const dtf_admission *admission = &s->params->admission;
    const float *rows = s->call->inputs[s->params->gradient_input + 1].data;
    for (int64_t i = 0; s->sightings && i < s->count; i++) {
        float sightings = rows[i * (admission->dim + 1) + admission->dim];
        s->sightings[i] = lrintf(fminf(fmaxf(sightings, 1), DTF_HIGHEST_MIN_COUNT));
    }
    for (int64_t first = 0; first < s->count; first += BLOCK)
        find_due(s->table, admission, s->keys + first, DTF_MIN(s->count - first, BLOCK), s->due + first);
}

// A key that the step read as zeros has no use for its gradient, even if the step admits it.
static void start_rows(const step *s, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
        if (!s->fresh[i])
            continue;
        dtf_initial_row(&s->params->admission, s->keys[i], s->records[i]);
        dtf_keyed_start_slots(s->table, s->records[i]);
        s->records[i] = s->due[i] ? s->records[i] : NULL;
    }
}

static void update_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const step *s = context;
    start_rows(s, begin, end);
    dtf_cpu_update_records(s->call, &s->layout, s->records, begin, end);
}

static void coast_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const step *s = context;
    for (int64_t first = begin; first < end; first += BLOCK) {
        int64_t count = DTF_MIN(end - first, BLOCK);
        float *records[BLOCK];
        for (int64_t i = 0; i < count; i++)
            records[i] = dtf_keyed_row(s->table, first + i, NULL);
        dtf_cpu_coast_records(s->call, &s->layout, records, count);
    }
}

// All rows move, and those that have had their update then get it back.
static void move_other_rows(step *s) {
    size_t bytes = (size_t)s->record_floats * sizeof(float);
    for (int64_t i = 0; i < s->count; i++)
        if (s->records[i])
            memcpy(s->saved + i * s->record_floats, s->records[i], bytes);
    dtf_keyed_change_all(s->table);
    dtf_parallel_for(s->call->team, dtf_keyed_row_limit(s->table), dtf_cpu_grain(s->record_floats), coast_part, s);
    for (int64_t i = 0; i < s->count; i++)
        if (s->records[i])
            memcpy(s->records[i], s->saved + i * s->record_floats, bytes);
}

static dtf_status take_step(step *s) {
    const dtf_admission *admission = &s->params->admission;
    read_sightings(s);
    DTF_TRY(dtf_keyed_meet(s->table, s->keys, s->sightings, s->count, admission->min_count, s->records, s->fresh));
    dtf_parallel_for(s->call->team, s->count, row_grain(admission->dim), update_part, s);
    if (s->saved)
        move_other_rows(s);
    dtf_keyed_end_step(s->table);
    return DTF_OK;
}

static dtf_status apply_keys(dtf_call *call) {
    const dtf_apply_params *params = call->params;
    const dtf_tensor *keys = &call->inputs[params->gradient_input];
    step s = {call, params, table_of(call), .keys = keys->data, .count = length_of(keys)};
    s.record_floats = params->admission.dim * (1 + dtf_keyed_form_of(s.table)->slot_count);
    DTF_TRY(find_layout(&s));
    DTF_TRY(take_room(call, &s));
    dtf_keyed_lock(s.table);
    dtf_status status = take_step(&s);
    dtf_keyed_unlock(s.table);
    return status;
}

const dtf_kernel dtf_cpu_table_kernels[] = {
    {.op = "FindRows", .run = find_rows},
    {.op = "AddSightings", .run = add_sightings},
    {.op = "ReserveKeys", .run = reserve_keys},
    {.op = "PrepareKeys", .run = prepare_keys},
    {.op = "JoinSquares", .run = join_squares},
    {.op = "ApplyKeys", .run = apply_keys},
    {0},
};
