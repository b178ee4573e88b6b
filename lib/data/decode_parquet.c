// Parquet is decoded in rounds. A round is a part of one large row group, or several small ones. Each of its cells is a
// task, and so is storing each column of the round before, so that the team need not wait for the cache's writes.
#include "data/decode_parquet.h"

#include "base/headroom.h"
#include "data/last_row.h"
#include "data/parquet_rows.h"

enum {
    LEAST_ROUND_BYTES = 1 << 22,
    MOST_ROUND_BYTES = 1 << 24,
    RUN_BYTES = 1 << 18,
    WIDE_ROUND_BYTES = 1 << 28, // for whole row groups side by side, where their cells are too few for the team
    MOST_ROUND_ROWS = 1 << 18,
    MOST_GROWING_ROWS = 1 << 12, // where a dictionary's entry may be a long text or list, which each row repeats
    MOST_TASKS = 1 << 10,        // beyond which a round takes no further row group
    CELL_BYTES = 1 << 12,
};

typedef struct {
    const dtf_parquet_group *group;
    int64_t first_row, end_row; // in the group
} piece;

typedef struct {
    const dtf_parquet_shard *shard; // NULL if the round is empty
    DTF_VEC(piece) pieces;
    size_t cell_count;
    DTF_VEC(dtf_cell_run *) runs; // by piece, then by column, then by position
    bool ends_shard;
} round_of_rows;

typedef struct {
    dtf_decoding *decoding;
    dtf_coders coders;
    dtf_parquet_shard shards[2]; // taking turns
    dtf_choice first;
    round_of_rows rounds[2], *coding, *storing;
    DTF_VEC(dtf_parquet_cell *) cells; // as the runs
    dtf_parquet_store *stores;         // for each column
    DTF_VEC(dtf_status) results;       // of the stores, and then of the cells
    atomic_size_t next_task;
    size_t task_end;
    bool unpacks; // the tasks after the stores are early pages, and not cells
} pipeline;

static void free_pipeline(pipeline *work) {
    for (int i = 0; i < 2; i++) {
        dtf_parquet_shard_close(&work->shards[i]);
        DTF_EACH (run, &work->rounds[i].runs) {
            dtf_cell_run_free(*run);
            free(*run);
        }
        free(work->rounds[i].runs.items);
        free(work->rounds[i].pieces.items);
    }
    DTF_EACH (cell, &work->cells) {
        dtf_parquet_cell_free(*cell);
        free(*cell);
    }
    for (size_t i = 0; i < work->decoding->count; i++)
        dtf_parquet_store_free(&work->stores[i]);
    free(work->stores);
    free(work->cells.items);
    free(work->results.items);
    dtf_choice_free(&work->first);
    dtf_coders_free(&work->coders);
}

static dtf_status store_column(pipeline *work, size_t column) {
    const round_of_rows *round = work->storing;
    const dtf_cell_run *const *runs = (const dtf_cell_run *const *)round->runs.items;
    size_t first_run = 0;
    for (size_t i = 0; round->pieces.count && i < column; i++)
        first_run += round->shard->choice.chosen[i].count;
    for (size_t i = 0; i < round->pieces.count; i++, first_run += round->cell_count) {
        const piece *part = &round->pieces.items[i];
        dtf_parquet_rows rows = {round->shard, column, runs + first_run, part->group->first_row + part->first_row,
                                 part->end_row - part->first_row};
        DTF_TRY(dtf_parquet_rows_store(&rows, &work->stores[column], work->decoding->columns[column]));
    }
    return DTF_OK;
}

static dtf_status code_cell(pipeline *work, size_t index) {
    const round_of_rows *round = work->coding;
    return dtf_parquet_cell_code(work->cells.items[index], round->pieces.items[index / round->cell_count].end_row,
                                 round->runs.items[index]);
}

// Tasks differ much in cost, so each thread takes the next that is left.
static void run_tasks(void *context, int part, int64_t begin, int64_t end) {
    (void)part, (void)begin, (void)end;
    pipeline *work = context;
    size_t stores = work->decoding->count;
    for (size_t task; (task = atomic_fetch_add(&work->next_task, 1)) < work->task_end;) {
        if (task < stores)
            work->results.items[task] = store_column(work, task);
        else if (work->unpacks)
            dtf_parquet_unpack_early_page(&work->cells.items[(task - stores) / DTF_PARQUET_EARLY_PAGES]->reader.pages,
                                          (int)((task - stores) % DTF_PARQUET_EARLY_PAGES));
        else
            work->results.items[task] = code_cell(work, task - stores);
    }
}

static void run_span(pipeline *work, size_t first, size_t end, bool unpacks) {
    atomic_store(&work->next_task, first);
    work->task_end = end;
    work->unpacks = unpacks;
    dtf_parallel_for(work->decoding->options->team, (int64_t)(end - first), 1, run_tasks, work);
}

// Where the cells are fewer than the team, all of it first unpacks their coming pages, beside the stores.
static bool plan_early_pages(const pipeline *work) {
    const round_of_rows *round = work->coding;
    if (round->pieces.count != 1 || !round->pieces.items->first_row ||
        round->cell_count >= (size_t)work->decoding->options->team.width)
        return false;
    bool planned = false;
    for (size_t i = 0; i < round->cell_count; i++) {
        dtf_parquet_cell *cell = work->cells.items[i];
        if (dtf_parquet_shard_column(round->shard, cell->cell))
            planned |= dtf_parquet_plan_early_pages(&cell->reader.pages);
    }
    return planned;
}

static void clear_round(round_of_rows *round) {
    round->shard = NULL;
    round->pieces.count = round->cell_count = 0;
    round->ends_shard = false;
}

// Codes the round that has been planned, and stores the one before.
static dtf_status run_round(pipeline *work) {
    size_t tasks = work->decoding->count + work->coding->pieces.count * work->coding->cell_count;
    for (work->results.count = 0; work->results.count < tasks;)
        DTF_PUSH(&work->results, DTF_OK);
    size_t stores = work->decoding->count;
    bool unpacks = plan_early_pages(work);
    if (unpacks)
        run_span(work, 0, stores + work->coding->cell_count * DTF_PARQUET_EARLY_PAGES, true);
    run_span(work, unpacks ? stores : 0, tasks, false);
    dtf_status status = DTF_OK;
    DTF_EACH (result, &work->results)
        status = dtf_status_first(status, *result);
    DTF_TRY(status);
    round_of_rows *stored = work->storing;
    if (stored->ends_shard)
        dtf_parquet_shard_end(stored->shard, work->decoding);
    clear_round(stored);
    work->storing = work->coding;
    work->coding = stored;
    return DTF_OK;
}

// About how much a group's chosen cells take, as pages or as numbers.
static double group_bytes(const dtf_parquet_shard *shard, const dtf_parquet_group *group) {
    double bytes = 0;
    for (size_t i = 0; i < shard->choice.column_count; i++) {
        DTF_EACH (cell, &shard->choice.chosen[i]) {
            const dtf_parquet_column *column = dtf_parquet_shard_column(shard, *cell);
            const dtf_parquet_chunk *chunk = column ? &group->chunks[column->leaf] : &(dtf_parquet_chunk){0};
            double numbers =
                (double)DTF_MAX(chunk->entries, group->rows) + (column && column->depth ? (double)group->rows : 0);
            bytes += DTF_MAX(numbers * sizeof(int64_t), (double)chunk->unpacked_bytes);
        }
    }
    return bytes;
}

// Little enough for the processor's cache, but enough to repay bringing each cell's dictionary there.
static double round_bytes(const round_of_rows *round) {
    return (double)DTF_MIN(DTF_MAX(round->cell_count * RUN_BYTES, LEAST_ROUND_BYTES), MOST_ROUND_BYTES);
}

static bool may_grow(const pipeline *work) {
    DTF_EACH (coder, &work->coders)
        if (coder->splits || coder->kind == DTF_CODE_CARRIED)
            return true;
    return false;
}

// How many whole row groups from this one on make a round; 0 if it must be taken in parts.
static size_t count_whole_groups(const pipeline *work, const dtf_parquet_group *first, int64_t most_rows) {
    const round_of_rows *round = work->coding;
    const dtf_parquet_group *end = round->shard->file.groups.items + round->shard->file.groups.count;
    // One thread is left to store. A large group alone gains nothing by being whole.
    size_t coders = may_grow(work) ? 0 : (size_t)DTF_MAX(work->decoding->options->team.width - 1, 0), count = 0;
    double bytes = 0;
    for (size_t groups = 1; first + groups <= end && (groups - 1) * round->cell_count < MOST_TASKS; groups++) {
        const dtf_parquet_group *last = first + groups - 1;
        bytes += group_bytes(round->shard, last);
        bool small = bytes <= round_bytes(round) && last->first_row + last->rows - first->first_row <= most_rows;
        if (!small && (bytes > WIDE_ROUND_BYTES || groups * round->cell_count > coders))
            break;
        count = small || groups > 1 ? groups : 0;
    }
    return count;
}

// Takes rows from `*next` on, which moves to those after them.
static void plan_round(const pipeline *work, piece *next) {
    round_of_rows *round = work->coding;
    const dtf_parquet_shard *shard = round->shard;
    int64_t most_rows = may_grow(work) ? MOST_GROWING_ROWS : MOST_ROUND_ROWS;
    for (size_t whole = next->first_row ? 0 : count_whole_groups(work, next->group, most_rows); whole > 0; whole--) {
        DTF_PUSH(&round->pieces, (piece){next->group, 0, next->group->rows});
        next->group++;
    }
    if (round->pieces.count == 0) {
        double fitting = (double)next->group->rows * round_bytes(round) / group_bytes(shard, next->group) + 1;
        next->end_row = DTF_MIN(next->first_row + DTF_MIN((int64_t)fitting, most_rows), next->group->rows);
        DTF_PUSH(&round->pieces, *next);
        *next = next->end_row < next->group->rows ? (piece){next->group, .first_row = next->end_row}
                                                  : (piece){.group = next->group + 1};
    }
    round->ends_shard = next->group == shard->file.groups.items + shard->file.groups.count;
}

static dtf_status start_cells(pipeline *work) {
    round_of_rows *round = work->coding;
    size_t tasks = round->pieces.count * round->cell_count, task = 0;
    if (tasks > round->runs.count)
        DTF_TRY(dtf_check_headroom((double)tasks * CELL_BYTES, "decoding %zu columns of %s", round->cell_count,
                                   round->shard->entry->path));
    while (round->runs.count < tasks)
        DTF_PUSH(&round->runs, DTF_NEW(dtf_cell_run));
    while (work->cells.count < tasks)
        DTF_PUSH(&work->cells, DTF_NEW(dtf_parquet_cell));
    DTF_EACH (part, &round->pieces) {
        for (size_t i = 0; part->first_row == 0 && i < work->coders.count; i++) {
            const dtf_cell_list *chosen = &round->shard->choice.chosen[i];
            for (size_t position = 0; position < chosen->count; position++)
                dtf_parquet_cell_start(work->cells.items[task++], round->shard, part->group, chosen->items[position],
                                       &work->coders.items[i], (int64_t)position);
        }
    }
    return DTF_OK;
}

// Leaves the shard's last round to be stored.
static dtf_status decode_shard(pipeline *work, const dtf_parquet_shard *shard) {
    const dtf_data_file *entry = shard->entry;
    if (shard->file.rows == 0) {
        work->coding->shard = shard;
        work->coding->ends_shard = true;
        return run_round(work);
    }
    DTF_TRY(dtf_choice_settle(&shard->choice, work->decoding, entry->path));
    bool skips_last_row;
    DTF_TRY(dtf_check_last_parquet_row(work->decoding, shard, &skips_last_row));
    piece next = {.group = shard->file.groups.items};
    for (bool ended = false; !ended;) {
        round_of_rows *round = work->coding;
        round->shard = shard;
        for (size_t i = 0; i < shard->choice.column_count; i++)
            round->cell_count += shard->choice.chosen[i].count;
        plan_round(work, &next);
        ended = round->ends_shard;
        round->pieces.items[round->pieces.count - 1].end_row -= ended && skips_last_row;
        double done = (double)(round->pieces.items->group->first_row + round->pieces.items->first_row);
        DTF_TRY(start_cells(work));
        DTF_TRY(run_round(work));
        DTF_TRY(dtf_decoding_report(work->decoding, entry->path,
                                    (int64_t)(done / (double)shard->file.rows * (double)entry->bytes)));
    }
    return DTF_OK;
}

// Keeps the choice of the first shard that has rows, by which the later ones are read.
static dtf_status keep_first_choice(pipeline *work, const dtf_parquet_shard *shard) {
    if (work->first.column_count || shard->file.rows == 0)
        return DTF_OK;
    return dtf_choose_cells(work->decoding, &shard->choice.header, NULL, &work->first);
}

dtf_status dtf_decode_parquet(dtf_decoding *decoding) {
    DTF_CLEANUP(free_pipeline)
    pipeline work = {.decoding = decoding, .stores = DTF_NEW_ARRAY(dtf_parquet_store, decoding->count)};
    work.coding = &work.rounds[0];
    work.storing = &work.rounds[1];
    DTF_TRY(dtf_coders_init(decoding, &work.coders));
    for (size_t i = 0; i < decoding->files->count; i++) {
        dtf_parquet_shard *shard = &work.shards[i % 2];
        dtf_parquet_shard_close(shard);
        DTF_TRY(dtf_parquet_shard_open(decoding, &decoding->files->items[i], &work.first, shard));
        DTF_TRY(keep_first_choice(&work, shard));
        DTF_TRY(decode_shard(&work, shard));
    }
    return run_round(&work);
}

dtf_status dtf_measure_parquet(dtf_decoding *decoding, const char *path) {
    const dtf_data_file *entry = decoding->files->items;
    while (entry->path != path)
        entry++;
    DTF_CLEANUP(dtf_parquet_shard_close) dtf_parquet_shard shard;
    DTF_TRY(dtf_parquet_shard_open(decoding, entry, NULL, &shard));
    return dtf_choice_settle(&shard.choice, decoding, path);
}

dtf_status dtf_read_parquet_names(dtf_column *column, json_t **names) {
    dtf_decoding decoding = {.columns = &column, .count = 1, .files = &column->files};
    DTF_EACH (entry, &column->files) {
        DTF_CLEANUP(dtf_parquet_shard_close) dtf_parquet_shard shard;
        DTF_TRY(dtf_parquet_shard_open(&decoding, entry, NULL, &shard));
        if (shard.file.rows > 0) {
            *names = dtf_choice_names(&shard.choice, 0);
            break;
        }
    }
    return DTF_OK;
}
