#include "ops/embedding.h"

#include <string.h>

#include "base/memory.h"
#include "cpu/cpu.h"
#include "cpu/gemm/workspace.h"
#include "cpu/rows.h"
#include "keyed/table.h"

// A table, ids into it, and a block with a row for each id.
typedef struct {
    dtf_row_table table;
    dtf_tensor ids;
    char *rows;
} transfer;

DTF_VECTORIZED(void, gather_rows, (const transfer *shared, int64_t begin, int64_t end), (shared, begin, end)) {
    const transfer t = *shared;
    for (int64_t i = begin; i < end; i++) {
        if (i + DTF_ROWS_AHEAD < end)
            dtf_prefetch_row(dtf_row_at(&t.table, dtf_cpu_integer_at(&t.ids, i + DTF_ROWS_AHEAD)), t.table.row_bytes);
        dtf_copy_row(t.rows + i * t.table.row_bytes, dtf_row_at(&t.table, dtf_cpu_integer_at(&t.ids, i)),
                     t.table.row_bytes);
    }
}

static void gather_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    gather_rows(context, begin, end);
}

static int64_t row_grain(const dtf_row_table *t) {
    return dtf_cpu_grain(DTF_ROW_COST + t->row_bytes / (int64_t)sizeof(float));
}

static dtf_status gather(dtf_call *call, dtf_row_table from, const dtf_tensor *ids) {
    DTF_TRY(dtf_check_ids(ids, from.count));
    if (from.row_bytes)
        dtf_parallel_for(call->team, dtf_shape_count(&ids->spec.shape), row_grain(&from), gather_part,
                         &(transfer){from, *ids, call->outputs[0].data});
    return DTF_OK;
}

// A thread owns the table's rows [first, end), so that each is summed in the ids' order on any number of threads.
DTF_VECTORIZED(void, add_rows, (const transfer *shared, int64_t first, int64_t end), (shared, first, end)) {
    const transfer t = *shared;
    int64_t width = t.table.row_bytes / (int64_t)sizeof(float);
    for (int64_t i = 0, count = dtf_shape_count(&shared->ids.spec.shape); i < count; i++) {
        int64_t id = dtf_cpu_integer_at(&t.ids, i);
        if (id < first || id >= end)
            continue;
        float *sum = (float *)dtf_row_at(&t.table, id);
        const float *row = (const float *)t.rows + i * width;
        DTF_SIMD_LOOP
        for (int64_t at = 0; at < width; at++)
            sum[at] += row[at];
    }
}

static void add_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    add_rows(context, begin, end);
}

// For checked ids.
static void scatter_add(dtf_team team, dtf_row_table to, const dtf_tensor *ids, void *rows) {
    team.width = dtf_parallel_parts(team, dtf_shape_count(&ids->spec.shape), row_grain(&to));
    if (to.row_bytes)
        dtf_parallel_for(team, to.count, 1, add_part, &(transfer){to, *ids, rows});
}

// The outputs, end to end, are the table.
static dtf_status scatter_to_outputs(dtf_call *call, const dtf_tensor *ids, const dtf_tensor *rows) {
    dtf_row_table sums;
    DTF_TRY(dtf_join_rows(call, call->outputs, call->output_count, &sums));
    DTF_TRY(dtf_check_ids(ids, sums.count));
    for (int i = 0; i < call->output_count; i++)
        dtf_cpu_zero(call->team, &call->outputs[i]);
    scatter_add(call->team, sums, ids, rows->data);
    return DTF_OK;
}

static dtf_status lookup(dtf_call *call) {
    return gather(call, dtf_rows_of(&call->inputs[0]), &call->inputs[1]);
}

static dtf_status lookup_grad(dtf_call *call) {
    return scatter_to_outputs(call, &call->inputs[1], &call->inputs[2]);
}

static dtf_status stitch(dtf_call *call) {
    dtf_row_table joined;
    DTF_TRY(dtf_join_rows(call, call->inputs + 1, call->input_count - 1, &joined));
    return gather(call, joined, &call->inputs[0]);
}

static dtf_status unstitch(dtf_call *call) {
    return scatter_to_outputs(call, &call->inputs[0], &call->inputs[1]);
}

// Numbers distinct ids from 0, in the order in which they come: a hash table that is at most a quarter full.
typedef struct {
    int64_t *ids; // with room for one before them, and one after
    int32_t count;
    int32_t *buckets; // a number, or -1
    int bits;
    int32_t *spare;
} numbering;

// Takes scratch for up to `most` distinct ids and `spare` more integers. With many tables, each node's own would have
// left the cache by its next call, so the thread's is used if it is enough.
static dtf_status start_numbering(dtf_call *call, int64_t most, int64_t spare, numbering *n) {
    *n = (numbering){.bits = 1};
    while (INT64_C(1) << n->bits < 4 * most)
        n->bits++;
    size_t buckets = (size_t)1 << n->bits;
    size_t bytes = (size_t)(most + 2) * sizeof(int64_t) + (buckets + (size_t)spare) * sizeof(int32_t);
    void *scratch = bytes <= DTF_GEMM_WORKSPACE_BYTES ? dtf_gemm_workspace() : NULL;
    if (!scratch)
        DTF_TRY(dtf_cpu_scratch(call, bytes, &scratch));
    n->ids = (int64_t *)scratch + 1;
    n->buckets = memset(n->ids + most + 1, 0xff, buckets * sizeof(int32_t));
    n->spare = n->buckets + buckets;
    return DTF_OK;
}

// Whether an id is new is as good as random, so nothing branches on that: an empty bucket seems to hold the id.
DTF_INLINE int32_t number_of(numbering *n, int64_t id) {
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t at = (uint64_t)id * golden_ratio >> (64 - n->bits);
    n->ids[-1] = n->ids[n->count] = id;
    while (n->ids[n->buckets[at]] != id)
        at = (at + 1) & ((UINT64_C(1) << n->bits) - 1);
    int32_t found = n->buckets[at], is_new = found < 0;
    int32_t number = n->buckets[at] = found + is_new * (n->count + 1);
    n->count += is_new;
    return number;
}

static void number_ids(numbering *shared, const dtf_tensor *tensor, int32_t *numbers) {
    numbering n = *shared;
    const dtf_tensor ids = *tensor;
    for (int64_t i = 0, count = dtf_shape_count(&tensor->spec.shape); i < count; i++)
        numbers[i] = number_of(&n, dtf_cpu_integer_at(&ids, i));
    shared->count = n.count;
}

// Padding gets -1. Its places are as good as random too, so those of the other ids are listed first.
static void number_unmasked_ids(numbering *shared, const dtf_tensor *tensor, const float *mask, int32_t *numbers) {
    enum { BLOCK = 512 };
    int places[BLOCK] = {0};
    numbering n = *shared;
    const dtf_tensor ids = *tensor;
    for (int64_t first = 0, count = dtf_shape_count(&tensor->spec.shape); first < count; first += BLOCK) {
        int listed = 0;
        for (int i = 0, length = (int)DTF_MIN(count - first, BLOCK); i < length; i++) {
            numbers[first + i] = -1;
            places[listed] = i;
            listed += mask[first + i] != 0;
        }
        for (int i = 0; i < listed; i++)
            numbers[first + places[i]] = number_of(&n, dtf_cpu_integer_at(&ids, first + places[i]));
    }
    shared->count = n.count;
}

DTF_VECTORIZED(int64_t, count_unmasked, (const float *mask, int64_t count), (mask, count)) {
    int32_t found = 0;
    for (int64_t i = 0; i < count; i++)
        found += mask[i] != 0;
    return found;
}

// The last part that starts at or before the id. The search has no branch to mispredict.
static int part_of(const dtf_shard_ids_params *params, int64_t id) {
    int part = 0;
    for (int left = params->part_count; left > 1; left -= left / 2)
        part += params->starts[part + left / 2] <= id ? left / 2 : 0;
    return part;
}

static dtf_status shard_ids(dtf_call *call) {
    const dtf_shard_ids_params *params = call->params;
    int parts = params->part_count;
    bool by_key = params->key_parts;
    const float *mask = call->input_count > 1 ? call->inputs[1].data : NULL;
    int64_t count = dtf_shape_count(&call->inputs[0].spec.shape);
    int64_t most = mask ? count_unmasked(mask, count) : count;
    most = by_key ? most : DTF_MIN(most, params->starts[parts]);
    if (!by_key)
        DTF_TRY(dtf_check_unmasked_ids(&call->inputs[0], mask, params->starts[parts]));
    numbering distinct;
    DTF_TRY(start_numbering(call, most, 2 * most + 1 + parts, &distinct));
    int32_t *positions = call->outputs[0].data;
    if (mask)
        number_unmasked_ids(&distinct, &call->inputs[0], mask, positions);
    else
        number_ids(&distinct, &call->inputs[0], positions);

    int32_t *owners = distinct.spare, *places = owners + most + 1, *lengths = places + most;
    memset(lengths, 0, (size_t)parts * sizeof *lengths);
    for (int32_t i = 0; i < distinct.count; i++) {
        int64_t id = distinct.ids[i];
        int part = owners[i] = by_key ? dtf_key_part(id, parts) : part_of(params, id);
        places[i] = lengths[part]++;
        ((int64_t *)call->outputs[1 + part].data)[places[i]] = by_key ? id : id - params->starts[part];
    }
    int32_t *firsts = lengths;
    for (int32_t part = 0, total = 0; part < parts; part++) {
        int32_t length = lengths[part];
        call->outputs[1 + part].spec.shape.dims[0] = length;
        firsts[part] = total;
        total += length;
    }
    for (int32_t i = 0; i < distinct.count; i++)
        places[i] += firsts[owners[i]];
    places[-1] = -1;
    for (int64_t i = 0; parts > 1 && i < count; i++)
        positions[i] = places[positions[i]];
    return DTF_OK;
}

static dtf_status merge_rows(dtf_call *call) {
    int64_t table_rows = ((const dtf_merge_rows_params *)call->params)->rows, count = 0;
    for (int i = 0; i < call->input_count; i += 2) {
        const dtf_shape *ids = &call->inputs[i].spec.shape, *rows = &call->inputs[i + 1].spec.shape;
        if (ids->dims[0] != rows->dims[0])
            return dtf_fail(DTF_FAILED, "ids of shape %s came with rows of shape %s", dtf_shape_text(ids).chars,
                            dtf_shape_text(rows).chars);
        if (table_rows != DTF_ROWS_BY_KEY)
            DTF_TRY(dtf_check_ids(&call->inputs[i], table_rows));
        count += ids->dims[0];
    }
    numbering distinct;
    DTF_TRY(start_numbering(call, DTF_MIN(count, table_rows), count, &distinct));
    int32_t *numbers = distinct.spare;
    for (int i = 0; i < call->input_count; numbers += call->inputs[i].spec.shape.dims[0], i += 2)
        number_ids(&distinct, &call->inputs[i], numbers);

    call->outputs[0].spec.shape.dims[0] = call->outputs[1].spec.shape.dims[0] = distinct.count;
    if (distinct.count)
        memcpy(call->outputs[0].data, distinct.ids, (size_t)distinct.count * sizeof(int64_t));
    dtf_cpu_zero(call->team, &call->outputs[1]);
    numbers = distinct.spare;
    for (int i = 0; i < call->input_count; numbers += call->inputs[i].spec.shape.dims[0], i += 2) {
        dtf_tensor positions = {.spec = {.dtype = DTF_INT32, .shape = call->inputs[i].spec.shape}, .data = numbers};
        scatter_add(call->team, dtf_rows_of(&call->outputs[1]), &positions, call->inputs[i + 1].data);
    }
    return DTF_OK;
}

const dtf_kernel dtf_cpu_embedding_kernels[] = {
    {.op = "EmbeddingLookup", .run = lookup}, {.op = "EmbeddingLookupGrad", .run = lookup_grad},
    {.op = "ShardIds", .run = shard_ids},     {.op = "ShardKeys", .run = shard_ids},
    {.op = "StitchRows", .run = stitch},      {.op = "UnstitchRows", .run = unstitch},
    {.op = "MergeRows", .run = merge_rows},   {0},
};
