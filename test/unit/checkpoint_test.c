#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "checkpoint/folder.h"
#include "checkpoint/manifest.h"
#include "formats/safetensors.h"
#include "support/scratch.h"

enum { WIDTH = 3, BIG_ROWS = 200001 };

typedef struct {
    dtf_checkpoint_piece pieces[3];
    bool poisoned;
} shard_case;

// Element i of any float32 tensor is i, and any other is 7.
static dtf_status counting(void *context, size_t index, int64_t offset, size_t length, void *out) {
    const shard_case *shard = context;
    const dtf_checkpoint_piece *piece = &shard->pieces[index];
    assert_in_range(length, 1, DTF_CHECKPOINT_BLOCK_BYTES);
    if (piece->spec.dtype != DTF_FLOAT32)
        *(int64_t *)out = 7;
    for (size_t i = 0; piece->spec.dtype == DTF_FLOAT32 && i < length / 4; i++)
        ((float *)out)[i] = (float)(piece->first_row * WIDTH + offset / 4 + (int64_t)i);
    if (shard->poisoned && piece->slot[0])
        ((float *)out)[WIDTH] = NAN;
    return DTF_OK;
}

static dtf_status write_shards(const char *staging, int64_t rows, bool poisoned, json_t *summaries) {
    dtf_spec table = {.shape = {2, {rows, WIDTH}}}, scalar = {.dtype = DTF_INT64};
    shard_case shards[] = {
        {{{"../w", "../w", "", table, 0, 1, false},
          {"count", "count", "", scalar, 0, 1, false},
          {"../w", "../w", "", table, rows, 0, false}},
         poisoned},
        {{{"../w/m", "../w", "m", table, 0, rows, false}, {"../w", "../w", "", table, 1, rows - 1, false}}, poisoned},
    };
    for (int i = 1; i >= 0; i--) {
        json_t *summary;
        DTF_TRY(
            dtf_checkpoint_write_shard(staging, 5 * i, shards[i].pieces, i ? 2 : 3, counting, &shards[i], &summary));
        json_array_append_new(summaries, summary);
    }
    return DTF_OK;
}

static dtf_status commit(const char *staging, int64_t step, bool rolling, json_t *summaries,
                         dtf_checkpoint_committed *committed) {
    json_auto_t *facts = json_pack("{s:i}", "seed", 4), *data = json_pack("{s:s}", "x", "0123456789abcdef");
    dtf_checkpoint_heading heading = {step, facts,   {data, 100, -7, true, 8, 5 * step, .first_step = 1},
                                      0.25, rolling, .last_good = {-1, NAN}};
    return dtf_checkpoint_commit("d", staging, &heading, summaries, committed);
}

static dtf_status save_as(int64_t step, int64_t rows, bool rolling, char **moved_aside) {
    DTF_AUTO_FREE char *staging = NULL;
    DTF_TRY(dtf_make_folders("d"));
    DTF_TRY(dtf_checkpoint_begin("d", step, "run/1", &staging));
    json_auto_t *summaries = json_array();
    dtf_checkpoint_committed committed = {0};
    dtf_status status = write_shards(staging, rows, false, summaries);
    if (!status)
        status = commit(staging, step, rolling, summaries, &committed);
    if (status)
        dtf_checkpoint_abandon(staging);
    free(committed.path);
    if (moved_aside)
        *moved_aside = committed.moved_aside;
    else
        assert_null(committed.moved_aside);
    return status;
}

static dtf_status save(int64_t step, int64_t rows, char **moved_aside) {
    return save_as(step, rows, false, moved_aside);
}

static dtf_status verify(const char *path) {
    dtf_checkpoint *checkpoint;
    DTF_TRY(dtf_checkpoint_open(path, &checkpoint));
    dtf_status status = dtf_checkpoint_verify(checkpoint, DTF_ALL_SHARDS);
    dtf_checkpoint_close(checkpoint);
    return status;
}

static dtf_status copy_to(void *out, int64_t offset, const void *bytes, size_t length) {
    memcpy((char *)out + offset, bytes, length);
    return DTF_OK;
}

static dtf_status read_rows(const dtf_checkpoint *checkpoint, const char *key, int64_t first_row, int64_t rows,
                            void *out) {
    return dtf_checkpoint_stream_rows(checkpoint, key, first_row, rows, copy_to, out);
}

static void assert_rows(const dtf_checkpoint *checkpoint, const char *key, int64_t first, int64_t rows) {
    DTF_AUTO_FREE float *got = DTF_NEW_ARRAY(float, rows *WIDTH + 1);
    assert_succeeds(read_rows(checkpoint, key, first, rows, got));
    int64_t right = 0;
    for (int64_t i = 0; i < rows * WIDTH; i++)
        right += got[i] == (float)(first * WIDTH + i);
    assert_int_equal(right, rows * WIDTH);
    assert_true(got[rows * WIDTH] == 0);
}

static void assert_contents(const char *path, int64_t step, int64_t rows) {
    dtf_checkpoint *checkpoint;
    assert_succeeds(verify(path));
    assert_succeeds(dtf_checkpoint_open(path, &checkpoint));
    assert_int_equal(checkpoint->step, step);
    assert_int_equal(dtf_json_int_at(checkpoint->facts, "seed"), 4);
    assert_int_equal(checkpoint->tensor_count, 3);
    assert_string_equal(dtf_checkpoint_find(checkpoint, "../w/m")->variable, "../w");
    assert_string_equal(dtf_checkpoint_find(checkpoint, "../w/m")->slot, "m");
    int64_t count;
    assert_succeeds(read_rows(checkpoint, "count", 0, 1, &count));
    assert_int_equal(count, 7);
    assert_rows(checkpoint, "../w", 0, rows);
    for (uint64_t seed = 1, trial = 0; trial < 10; trial++) {
        int64_t first = (int64_t)scratch_random(&seed, (uint64_t)rows);
        assert_rows(checkpoint, trial % 2 ? "../w" : "../w/m", first,
                    (int64_t)scratch_random(&seed, (uint64_t)(rows - first + 1)));
    }
    assert_fails(read_rows(checkpoint, "../w", rows, 1, NULL), DTF_INVALID, "has no 1 rows");
    assert_fails(read_rows(checkpoint, "v", 0, 1, NULL), DTF_NOT_FOUND, "\"v\"");
    dtf_checkpoint_close(checkpoint);
}

static void any_rows_come_back(void **state) {
    (void)state;
    assert_fails(verify("d"), DTF_NOT_FOUND, "d");
    assert_succeeds(save(9, 2, NULL));
    assert_succeeds(save(10, BIG_ROWS, NULL));
    assert_contents("d", 10, BIG_ROWS);
    assert_contents("d/ckpt-9/", 9, 2);
    dtf_safetensors *shard;
    assert_succeeds(dtf_safetensors_open("d/ckpt-10/shard-5.safetensors", &shard));
    assert_int_equal(dtf_safetensors_find(shard, "../w@1")->spec.shape.dims[0], BIG_ROWS - 1);
    dtf_safetensors_close(shard);

    scratch_flip_bit("d/ckpt-10/shard-5.safetensors", 8 * scratch_size("d/ckpt-10/shard-5.safetensors") - 1);
    dtf_checkpoint *checkpoint;
    float row[WIDTH];
    assert_succeeds(dtf_checkpoint_open("d", &checkpoint));
    assert_succeeds(dtf_checkpoint_verify(checkpoint, 0));
    assert_fails(dtf_checkpoint_verify(checkpoint, 1), DTF_FAILED, "shard-5", "checksum");
    assert_fails(read_rows(checkpoint, "../w", BIG_ROWS - 2, 1, row), DTF_FAILED, "checksum");
    dtf_checkpoint_close(checkpoint);
}

static void version_1_stays_readable(void **state) {
    (void)state;
    DTF_AUTO_FREE char *path = scratch_fixture("checkpoint-v1");
    assert_contents(path, 12, 4);
    dtf_checkpoint *checkpoint;
    assert_succeeds(dtf_checkpoint_open(path, &checkpoint));
    assert_true(!checkpoint->order.data && isnan(checkpoint->loss));
    dtf_checkpoint_close(checkpoint);
}

static void assert_order(const char *path) {
    assert_contents(path, 12, 4);
    dtf_checkpoint *checkpoint;
    assert_succeeds(dtf_checkpoint_open(path, &checkpoint));
    const dtf_checkpoint_order *order = &checkpoint->order;
    assert_string_equal(json_string_value(json_object_get(order->data, "x")), "0123456789abcdef");
    assert_true(order->examples == 100 && order->seed == -7 && order->shuffle && order->batch_size == 8);
    assert_true(order->position == 60 && order->first_step == 1 && checkpoint->loss == 0.25);
    dtf_checkpoint_close(checkpoint);
}

static void version_2_stays_readable_with_its_order(void **state) {
    (void)state;
    assert_succeeds(save(12, 4, NULL));
    assert_order("d");
    DTF_AUTO_FREE char *path = scratch_fixture("checkpoint-v2");
    assert_order(path);
}

static void assert_difference(const char *data, int64_t examples, int64_t seed, const char *expected) {
    json_auto_t *saved = json_pack("{s:s, s:s}", "x", "1", "y", "2"), *own = json_loads(data, 0, NULL);
    DTF_AUTO_FREE char *found =
        dtf_checkpoint_order_difference(&(dtf_checkpoint_order){saved, 10, 1, .batch_size = 2},
                                        &(dtf_checkpoint_order){own, examples, seed, .batch_size = 5});
    if (expected ? !found || !strstr(found, expected) : found != NULL)
        fail_msg("%s: found \"%s\"", data, found ? found : "no difference");
}

static void an_order_goes_by_values_and_seed(void **state) {
    (void)state;
    assert_difference("{\"y\": \"2\", \"x\": \"1\"}", 10, 1, NULL);
    assert_difference("{\"x\": \"1\"}", 10, 1, NULL);
    assert_difference("{\"x\": \"1\", \"y\": \"2\", \"weight\": \"3\"}", 10, 1, NULL);
    assert_difference("{\"image\": \"1\", \"label\": \"2\"}", 10, 1, NULL);
    assert_difference("{\"x\": \"1\", \"y\": \"9\"}", 10, 1, "other values for \"y\"");
    assert_difference("{\"x\": \"2\", \"y\": \"1\"}", 10, 1, "other values for \"x\"");
    assert_difference("{\"x\": \"1\", \"label\": \"9\"}", 10, 1, "other values for \"label\"");
    assert_difference("{\"x\": \"1\", \"y\": \"2\"}", 11, 1, "of 10 examples where this run has 11");
    assert_difference("{\"x\": \"1\", \"y\": \"2\"}", 10, 2, "train.seed 1, where this run has 2");
}

static void every_flip_and_cut_is_found(void **state) {
    (void)state;
    assert_succeeds(save(1, 2, NULL));
    static const char *const files[] = {"d/ckpt-1/manifest.json", "d/ckpt-1/shard-0.safetensors",
                                        "d/ckpt-1/shard-5.safetensors"};
    for (size_t i = 0; i < DTF_COUNT(files); i++) {
        DTF_AUTO_FREE dtf_text whole = {0};
        assert_succeeds(dtf_read_file(files[i], 1 << 20, &whole));
        for (int64_t bit = 0; bit < 8 * (int64_t)whole.length; bit++) {
            scratch_flip_bit(files[i], bit);
            assert_fails(verify("d"), DTF_FAILED, files[i]);
            scratch_flip_bit(files[i], bit);
        }
        for (size_t length = 0; length <= whole.length + 1; length += length + 1 == whole.length ? 2 : 1) {
            scratch_write(files[i], whole.chars, length);
            assert_fails(verify("d"), DTF_FAILED, files[i]);
        }
        assert_int_equal(unlink(files[i]), 0);
        assert_fails(verify("d/ckpt-1"), DTF_FAILED, "ckpt-1");
        scratch_write(files[i], whole.chars, whole.length);
        assert_succeeds(verify("d"));
    }
}

static void a_newer_version_is_not_damage(void **state) {
    (void)state;
    const char *rest = "\"version\":3,\"novelty\":[]}\n";
    DTF_AUTO_FREE char *text = dtf_format("{\"checksum\":\"%s\",\n%s", dtf_checksum(rest, strlen(rest)).chars, rest);
    scratch_write_text("manifest.json", text);
    assert_fails(verify("."), DTF_INVALID, "format version 3", "newer dtf");
}

static void failed_saves_lose_nothing(void **state) {
    (void)state;
    assert_succeeds(save(1, 2, NULL));
    static const int64_t limits[] = {10, 400};
    for (size_t i = 0; i < DTF_COUNT(limits); i++) {
        scratch_limit_file_size(limits[i]);
        assert_fails(save(1, 2, NULL), DTF_FAILED, "cannot write", i ? "manifest" : "shard");
        scratch_limit_file_size(-1);
    }
    assert_int_equal(scratch_count("d/*"), 1);

    DTF_AUTO_FREE char *staging = NULL;
    json_auto_t *summaries = json_array();
    dtf_checkpoint_committed committed;
    assert_succeeds(dtf_checkpoint_begin("d", 2, "x", &staging));
    assert_fails(write_shards(staging, 2, true, summaries), DTF_NOT_FINITE, "\"../w\" is not finite",
                 "row 1 of its slot m");
    assert_succeeds(write_shards(staging, 2, false, summaries));
    assert_fails(write_shards(staging, 2, false, summaries), DTF_FAILED, "File exists");
    json_array_append(summaries, json_array_get(summaries, 0));
    assert_fails(commit(staging, 2, false, summaries, &committed), DTF_FAILED, "in two pieces");
    json_array_remove(summaries, 2);
    json_array_remove(summaries, 0);
    assert_fails(commit(staging, 2, false, summaries, &committed), DTF_FAILED, "row 1 of \"../w\" is in no piece");

    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries stale = {0};
    assert_succeeds(dtf_make_folders("d/partial-3-of-my-own"));
    assert_succeeds(dtf_checkpoint_list_staging("d", &stale));
    assert_int_equal(stale.count, 1);
    assert_string_equal(stale.items[0].path, staging);
    assert_contents("d", 1, 2);
}

static void a_repeated_step_is_moved_aside(void **state) {
    (void)state;
    assert_succeeds(save(1, 2, NULL));
    static const char *const names[] = {"d/ckpt-1.replaced", "d/ckpt-1.replaced-2"};
    for (int i = 0; i < 2; i++) {
        DTF_AUTO_FREE char *moved = NULL;
        assert_succeeds(save(1, 3 + i, &moved));
        assert_string_equal(moved, names[i]);
        assert_contents(moved, 1, 2 + i);
    }
    assert_contents("d", 1, 4);
}

static void assert_pruned_to(dtf_checkpoint_retention retention, const char *expected) {
    assert_succeeds(dtf_checkpoint_prune("d", &retention));
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries left = {0};
    DTF_AUTO_FREE dtf_text steps = {0};
    assert_succeeds(dtf_checkpoint_list("d", &left));
    DTF_EACH (entry, &left)
        dtf_text_printf(&steps, "%d ", (int)entry->step);
    assert_string_equal(steps.chars, expected);
    assert_int_equal(scratch_count("d/*"), left.count);
}

static void pruning_spares_the_damaged(void **state) {
    (void)state;
    for (int64_t step = 5; step <= 12; step++)
        assert_succeeds(save(step, 2, NULL));
    assert_int_equal(truncate("d/ckpt-10/shard-0.safetensors", 9), 0);
    assert_int_equal(unlink("d/ckpt-6/manifest.json"), 0);
    assert_pruned_to((dtf_checkpoint_retention){.step = 11}, "12 11 10 9 8 7 6 5 ");
    assert_pruned_to((dtf_checkpoint_retention){11, 2, -1, (int64_t[]){9, 11}, 2, -1}, "12 11 10 9 8 6 ");
}

static void rolling_checkpoints_displace_none_that_was_asked_for(void **state) {
    (void)state;
    for (int64_t step = 1; step <= 8; step++)
        assert_succeeds(save_as(step, 2, step != 1 && step != 4, NULL));
    assert_succeeds(dtf_checkpoint_stop_rolling("d", 5));
    assert_pruned_to((dtf_checkpoint_retention){.step = 8, .spared = 2}, "8 7 5 4 2 1 ");
    assert_pruned_to((dtf_checkpoint_retention){.step = 8, .keep = 3}, "8 7 5 4 1 ");
    assert_pruned_to((dtf_checkpoint_retention){.step = 8, .keep = 1, .best = 7}, "8 7 5 ");
    assert_pruned_to((dtf_checkpoint_retention){.step = 8, .keep = 1}, "8 5 ");
}

static void ties_and_values_that_are_not_finite_are_never_the_best(void **state) {
    (void)state;
    for (int sign = -1; sign <= 1; sign += 2) {
        static const double values[] = {NAN, INFINITY, 1, 2, 2, NAN, -INFINITY, INFINITY, 1};
        dtf_best best = {"score", .maximizes = sign > 0};
        dtf_best_reset(&best);
        for (size_t i = 0; i < DTF_COUNT(values); i++) {
            dtf_best_judge(&best, (int64_t)i, sign * values[i]);
            assert_int_equal(best.step, i < 2 ? -1 : DTF_MIN((int64_t)i, 3));
        }
        assert_true(best.value == sign * 2 && best.misses == 5 && best.judged_step == 8);
    }
}

static void the_record_of_the_best_may_come_later_and_is_checked(void **state) {
    (void)state;
    assert_succeeds(save(9, 2, NULL));
    dtf_checkpoint *before, *after;
    assert_succeeds(dtf_checkpoint_open("d", &before));
    assert_succeeds(dtf_checkpoint_write_best("d/ckpt-9", &(dtf_best){"score", true, "f00d", 3, 0.1, 9, 2}));
    assert_succeeds(dtf_checkpoint_open("d", &after));
    assert_null(before->best.metric);
    assert_string_equal(before->checksum, after->checksum);
    assert_true(dtf_best_has_same_aim(&(dtf_best){"score", .maximizes = true}, &after->best));
    assert_true(after->best.step == 3 && after->best.value == 0.1 && after->best.misses == 2);
    dtf_checkpoint_close(before);
    dtf_checkpoint_close(after);
    assert_int_equal(truncate("d/ckpt-9/best.json", 60), 0);
    assert_fails(verify("d/ckpt-9"), DTF_FAILED, "best.json is damaged");
}

static void an_open_checkpoint_is_not_pruned(void **state) {
    (void)state;
    assert_succeeds(save(1, 2, NULL));
    dtf_checkpoint *read;
    assert_succeeds(dtf_checkpoint_open("d", &read));
    assert_succeeds(save(2, 2, NULL));
    assert_pruned_to((dtf_checkpoint_retention){.step = 2, .keep = 1}, "2 1 ");
    assert_succeeds(dtf_checkpoint_verify(read, DTF_ALL_SHARDS));
    dtf_checkpoint_close(read);
    assert_pruned_to((dtf_checkpoint_retention){.step = 2, .keep = 1}, "2 ");
    assert_fails(verify("d/ckpt-1"), DTF_NOT_FOUND, "ckpt-1");
}

static void one_run_holds_a_folder_until_it_dies(void **state) {
    (void)state;
    dtf_checkpoint_lock *lock, *second;
    int64_t beat;
    pid_t child = fork();
    if (child == 0)
        _exit(dtf_checkpoint_lock_folder("a/d", "run one", &lock, &beat) || raise(SIGSTOP));
    assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
    dtf_status refusal = dtf_checkpoint_lock_folder("a/d", "run two", &lock, &beat);
    kill(child, SIGKILL);
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_fails(refusal, DTF_UNAVAILABLE, "in use by run one (process");

    assert_succeeds(dtf_checkpoint_lock_folder("a/d", "run two", &lock, &beat));
    assert_fails(dtf_checkpoint_lock_folder("a/d", "run three", &second, &beat), DTF_UNAVAILABLE, "run two");
    assert_succeeds(dtf_checkpoint_probe("a/d", dtf_checkpoint_marker(lock)));
    assert_fails(dtf_checkpoint_probe("a", dtf_checkpoint_marker(lock)), DTF_INVALID, "not shared");
    dtf_checkpoint_unlock(lock);
    assert_int_equal(scratch_count("a/d/.[a-z]*"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(any_rows_come_back),
        SCRATCH_TEST(version_1_stays_readable),
        SCRATCH_TEST(every_flip_and_cut_is_found),
        SCRATCH_TEST(a_newer_version_is_not_damage),
        SCRATCH_TEST(failed_saves_lose_nothing),
        SCRATCH_TEST(a_repeated_step_is_moved_aside),
        SCRATCH_TEST(pruning_spares_the_damaged),
        SCRATCH_TEST(one_run_holds_a_folder_until_it_dies),
        SCRATCH_TEST(version_2_stays_readable_with_its_order),
        SCRATCH_TEST(an_order_goes_by_values_and_seed),
        SCRATCH_TEST(rolling_checkpoints_displace_none_that_was_asked_for),
        SCRATCH_TEST(ties_and_values_that_are_not_finite_are_never_the_best),
        SCRATCH_TEST(the_record_of_the_best_may_come_later_and_is_checked),
        SCRATCH_TEST(an_open_checkpoint_is_not_pruned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
