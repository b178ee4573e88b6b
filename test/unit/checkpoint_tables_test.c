#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/folder.h"
#include "checkpoint/table_write.h"
#include "support/scratch.h"

enum { DIM = 4, ROWS = 10000, MIN_COUNT = 2, MOST_PARTS = 3 };

static bool links_are_refused;

// Takes the place of the C library's, to stand for a file system without hard links.
int link(const char *from, const char *to) {
    errno = EPERM;
    return links_are_refused ? -1 : linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

typedef struct {
    int count;
    dtf_keyed *parts[MOST_PARTS];
} parted;

#define PARTED DTF_CLEANUP(free_parts) parted

static void free_parts(parted *table) {
    for (int i = 0; i < table->count; i++)
        dtf_keyed_free(table->parts[i]);
}

static parted new_table(int parts, int64_t ttl) {
    parted table = {.count = parts};
    for (int i = 0; i < parts; i++)
        table.parts[i] = dtf_keyed_new("t", &(dtf_keyed_form){DIM, ttl, i, parts, 1, {{"adagrad", 0.5f, false}}});
    return table;
}

// Meets so many keys below a bound, at random; or with no seed, each of them often enough to admit it.
static void step(const parted *table, int count, int64_t bound, uint64_t *seed) {
    for (int i = 0; i < count; i++) {
        int64_t key = seed ? (int64_t)scratch_random(seed, (uint64_t)bound) : i, sightings = seed ? 1 : MIN_COUNT;
        float *row = NULL;
        bool fresh = false;
        assert_succeeds(dtf_keyed_meet(table->parts[dtf_key_part(key, table->count)], &key, &sightings, 1, MIN_COUNT,
                                       &row, &fresh));
        for (int j = 0; row && j < 2 * DIM; j++)
            row[j] += (float)(key % 7 + j + 1);
    }
    for (int i = 0; i < table->count; i++)
        dtf_keyed_end_step(table->parts[i]);
}

static dtf_status go_on(void *context) {
    (void)context;
    return DTF_OK;
}

static dtf_status write_part(const char *staging, const parted *table, int part, json_t *summaries, int64_t *bytes) {
    json_auto_t *summary = NULL;
    dtf_tables_writer *writer = dtf_tables_writer_new(staging);
    dtf_status status = dtf_tables_writer_add(writer, "t", table->parts[part], false, (dtf_go_ahead){go_on, NULL});
    if (!status)
        status = dtf_checkpoint_write_shard(staging, part, NULL, 0, NULL, NULL, &summary);
    if (!status)
        status = dtf_tables_writer_finish(writer, summary);
    json_array_append(summaries, summary);
    *bytes += dtf_tables_writer_bytes(writer);
    dtf_tables_writer_free(writer);
    return status;
}

// Only the newest checkpoint is kept.
static dtf_status try_save(const parted *table, bool commits, int64_t *bytes) {
    int64_t steps = dtf_keyed_steps(table->parts[0]);
    DTF_AUTO_FREE char *staging = NULL;
    json_auto_t *summaries = json_array(), *empty = json_object();
    DTF_TRY(dtf_make_folders("d"));
    DTF_TRY(dtf_checkpoint_begin("d", steps, "tag", &staging));
    dtf_status status = DTF_OK;
    for (int part = 0; !status && part < table->count; part++)
        status = write_part(staging, table, part, summaries, bytes);
    dtf_checkpoint_heading heading = {steps, empty, {.data = empty}, NAN, .last_good = {-1, NAN}};
    dtf_checkpoint_committed committed = {0};
    if (!status && commits)
        status = dtf_checkpoint_commit("d", staging, &heading, summaries, &committed);
    free(committed.path);
    free(committed.moved_aside);
    dtf_checkpoint_abandon(staging);
    return status || !commits ? status
                              : dtf_checkpoint_prune("d", &(dtf_checkpoint_retention){steps, 1, -1, .best = -1});
}

// Returns the bytes written, as a share of the table's.
static double save(const parted *table) {
    int64_t bytes = 0, all = 0;
    assert_succeeds(try_save(table, true, &bytes));
    for (int i = 0; i < table->count; i++)
        all += dtf_keyed_record_total(table->parts[i], false);
    return (double)bytes / (double)all;
}

static dtf_status restore(const char *path, const parted *table) {
    dtf_checkpoint *checkpoint = NULL;
    dtf_status status = dtf_checkpoint_open(path, &checkpoint);
    for (int i = 0; !status && i < table->count; i++)
        status = dtf_saved_table_restore(dtf_checkpoint_table(checkpoint, "t"), table->parts[i],
                                         (dtf_go_ahead){go_on, NULL});
    dtf_checkpoint_close(checkpoint);
    return status;
}

// Of every present record's bytes, whatever their order and their parts.
static uint64_t digest(const parted *table) {
    uint64_t sum = 0;
    for (int i = 0; i < table->count; i++)
        for (dtf_keyed_kind kind = 0; kind < DTF_KEYED_KINDS; kind++) {
            dtf_keyed_scan scan = {kind, dtf_keyed_record_bytes(dtf_keyed_form_of(table->parts[i]), kind), false,
                                   DTF_KEYED_FIRST_CURSOR};
            char record[64];
            while (dtf_keyed_read(table->parts[i], &scan, 1, record))
                sum += dtf_key_hash((int64_t)dtf_hash_bytes(record, scan.bytes));
        }
    return sum + (uint64_t)dtf_keyed_steps(table->parts[0]);
}

static void assert_restores(const char *path, const parted *table, int parts) {
    PARTED restored = new_table(parts, dtf_keyed_form_of(table->parts[0])->ttl);
    assert_succeeds(restore(path, &restored));
    assert_int_equal(digest(&restored), digest(table));
}

static dtf_checkpoint *newest(void) {
    dtf_checkpoint *checkpoint = NULL;
    assert_succeeds(dtf_checkpoint_open("d", &checkpoint));
    return checkpoint;
}

static void every_save_is_small_and_the_chain_stays_bounded(void **state) {
    (void)state;
    PARTED table = new_table(1, 0);
    uint64_t seed = 1;
    step(&table, ROWS, 0, NULL);
    assert_true(save(&table) == 1);
    for (int i = 0; i < 100; i++) {
        step(&table, ROWS / 100, ROWS, &seed);
        assert_true(save(&table) < 0.03);
    }
    assert_restores("d", &table, 2);
    dtf_checkpoint *checkpoint = newest();
    const dtf_saved_table *saved = checkpoint->tables.items;
    assert_int_equal(saved->parts->file_count, 86); // three stripes each, and the first has gone
    assert_in_range(saved->bytes, 0, 2 * dtf_keyed_record_total(table.parts[0], false));
    assert_int_equal(saved->counts[DTF_KEYED_ROWS], ROWS);
    dtf_checkpoint_close(checkpoint);
    step(&table, 0, 0, NULL);
    assert_true(save(&table) == 0);
    assert_restores("d", &table, 1);
}

static void counts_ages_and_drops_come_back_on_any_number_of_parts(void **state) {
    (void)state;
    PARTED table = new_table(2, 40);
    uint64_t seed = 2;
    int small_saves = 0;
    for (int i = 1; i <= 100; i++) {
        step(&table, 1500, 6 * (int64_t)ROWS, &seed);
        if (i % 4)
            continue;
        small_saves += save(&table) < 0.6;
        assert_restores("d", &table, 1 + i % MOST_PARTS);
        if (i % 24 == 0) // a restart goes on with the chain
            assert_succeeds(restore("d", &table));
    }
    assert_in_range(small_saves, 16, 25);
}

static void abandon_a_save(const parted *table) {
    assert_succeeds(try_save(table, false, &(int64_t){0}));
}

static void fill_the_disk(const parted *table) {
    scratch_limit_file_size(1000);
    dtf_status status = try_save(table, true, &(int64_t){0});
    scratch_limit_file_size(-1);
    assert_fails(status, DTF_FAILED, ".rows");
}

static void remove_the_base(const parted *table) {
    (void)table;
    assert_succeeds(dtf_remove_tree("d"));
}

static void damage_the_base(const parted *table) {
    (void)table;
    dtf_checkpoint *checkpoint = newest();
    const dtf_table_part *part = checkpoint->tables.items->parts;
    const dtf_table_file *oldest = &part->files[part->file_count - 1];
    for (struct stat info = {0}; info.st_mtim.tv_sec * 1000000000 + info.st_mtim.tv_nsec <= oldest->modified;) {
        assert_int_equal(utimensat(AT_FDCWD, oldest->path, NULL, 0), 0); // until the file system's clock has moved
        assert_int_equal(stat(oldest->path, &info), 0);
    }
    scratch_flip_bit(oldest->path, 12345);
    assert_fails(dtf_checkpoint_verify(checkpoint, DTF_ALL_SHARDS), DTF_FAILED, "\"t\"", "checksum");
    dtf_checkpoint_close(checkpoint);
    PARTED other = new_table(1, 0);
    assert_fails(restore("d", &other), DTF_FAILED, "checksum");
}

static void refuse_links(const parted *table) {
    (void)table;
    links_are_refused = true;
}

static void a_save_that_cannot_build_on_the_last_is_whole(void **state) {
    (void)state;
    void (*const mishaps[])(const parted *) = {abandon_a_save, fill_the_disk, remove_the_base, damage_the_base,
                                               refuse_links};
    PARTED table = new_table(1, 0);
    uint64_t seed = 3;
    step(&table, ROWS, 0, NULL);
    save(&table);
    for (size_t i = 0; i < DTF_COUNT(mishaps); i++) {
        step(&table, 100, ROWS, &seed);
        assert_true(save(&table) < 0.03);
        step(&table, 100, ROWS, &seed);
        mishaps[i](&table);
        step(&table, 100, ROWS, &seed);
        assert_true(save(&table) == 1);
        links_are_refused = false;
        assert_restores("d", &table, 1);
        assert_int_equal(scratch_count("d/ckpt-*/*.rows"), 1);
    }
}

static void a_rollback_forgets_what_came_after(void **state) {
    (void)state;
    PARTED table = new_table(1, 0);
    uint64_t seed = 4;
    step(&table, ROWS, 0, NULL);
    save(&table);
    dtf_checkpoint *kept = newest();
    step(&table, 100, 2 * (int64_t)ROWS, &seed);
    save(&table);
    assert_succeeds(restore("d/ckpt-1", &table));
    step(&table, 100, 2 * (int64_t)ROWS, &seed);
    assert_true(save(&table) < 0.03);
    assert_restores("d/ckpt-2", &table, 1);
    dtf_checkpoint_close(kept);
}

static void a_value_that_is_not_finite_is_not_saved(void **state) {
    (void)state;
    PARTED table = new_table(1, 0);
    step(&table, 10, 0, NULL);
    float *row = NULL;
    dtf_keyed_find(table.parts[0], &(int64_t){7}, 1, &row);
    row[DIM + 1] = NAN;
    assert_fails(try_save(&table, true, &(int64_t){0}), DTF_NOT_FINITE, "table \"t\"", "key 7", "slot adagrad");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_save_is_small_and_the_chain_stays_bounded),
        SCRATCH_TEST(counts_ages_and_drops_come_back_on_any_number_of_parts),
        SCRATCH_TEST(a_save_that_cannot_build_on_the_last_is_whole),
        SCRATCH_TEST(a_rollback_forgets_what_came_after),
        SCRATCH_TEST(a_value_that_is_not_finite_is_not_saved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
