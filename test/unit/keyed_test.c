#include <pthread.h>
#include <string.h>

#include "keyed/records.h"
#include "keyed/sort.h"
#include "support/scratch.h"

#define TABLE DTF_CLEANUP(free_table) dtf_keyed *

static void free_table(dtf_keyed **table) {
    dtf_keyed_free(*table);
}

// Distinct for distinct numbers, and with both ends of the range among them.
static int64_t key_of(int64_t number) {
    return number == 1 ? INT64_MIN : number == 2 ? INT64_MAX : number % 2 ? -(number << 32) : number;
}

// One step, in which a row starts at 0 and counts the times that it is met.
static void step(dtf_keyed *table, const int64_t *keys, int64_t count, int64_t min_count) {
    DTF_AUTO_FREE float **rows = DTF_NEW_ARRAY(float *, count);
    DTF_AUTO_FREE bool *fresh = DTF_NEW_ARRAY(bool, count);
    dtf_keyed_lock(table);
    assert_succeeds(dtf_keyed_meet(table, keys, NULL, count, min_count, rows, fresh));
    for (int64_t i = 0; i < count; i++)
        if (rows[i])
            rows[i][0]++;
    dtf_keyed_end_step(table);
    dtf_keyed_unlock(table);
}

static void meet_range(dtf_keyed *table, int64_t first, int64_t count) {
    DTF_AUTO_FREE int64_t *keys = DTF_NEW_ARRAY(int64_t, count);
    for (int64_t i = 0; i < count; i++)
        keys[i] = key_of(first + i);
    step(table, keys, count, 1);
}

typedef struct {
    int64_t sightings, seen;
} modelled_key;

static void follow_a_plain_model(int64_t dim, int64_t ttl, int64_t min_count) {
    enum { KEYS = 20000, STEPS = 120, BATCH = 700 };
    TABLE table = dtf_keyed_new("t", &(dtf_keyed_form){dim, ttl, .parts = 1});
    DTF_AUTO_FREE modelled_key *model = DTF_NEW_ARRAY(modelled_key, KEYS);
    DTF_AUTO_FREE int64_t *all = DTF_NEW_ARRAY(int64_t, KEYS), *sightings = DTF_NEW_ARRAY(int64_t, KEYS);
    DTF_AUTO_FREE float **rows = DTF_NEW_ARRAY(float *, KEYS);
    for (int64_t i = 0; i < KEYS; i++)
        all[i] = key_of(i);
    uint64_t seed = 1;
    for (int64_t now = 1; now <= STEPS; now++) {
        int64_t keys[BATCH], admitted = 0, waiting = 0;
        for (int i = 0; i < BATCH; i++) {
            uint64_t number = scratch_random(&seed, scratch_random(&seed, KEYS) + 1);
            keys[i] = all[number];
            model[number] = (modelled_key){model[number].sightings + 1, now};
        }
        step(table, keys, BATCH, min_count);
        dtf_keyed_find(table, all, KEYS, rows);
        dtf_keyed_sightings(table, all, KEYS, sightings);
        for (int64_t i = 0; i < KEYS; i++) {
            int64_t met = model[i].sightings = ttl && now - model[i].seen >= ttl ? 0 : model[i].sightings;
            if (met >= min_count ? !rows[i] || rows[i][0] != (float)(met - min_count + 1) || sightings[i]
                                 : rows[i] || sightings[i] != met)
                fail_msg("key number %d is wrong after step %d", (int)i, (int)now);
            admitted += met >= min_count;
            waiting += met > 0 && met < min_count;
        }
        assert_int_equal(dtf_keyed_count(table, DTF_KEYED_ROWS), admitted);
        assert_int_equal(dtf_keyed_count(table, DTF_KEYED_WAITING), waiting);
    }
}

static void keys_come_and_go_as_in_a_plain_model(void **state) {
    (void)state;
    follow_a_plain_model(1, 0, 1);
    follow_a_plain_model(1, 1, 1);
    follow_a_plain_model(5, 30, 1);
    follow_a_plain_model(16, 0, 3);
    follow_a_plain_model(2, 17, 2);
}

static void ages_go_on_past_32_bits_of_steps(void **state) {
    (void)state;
    TABLE table = dtf_keyed_new("t", &(dtf_keyed_form){1, 5, .parts = 1});
    dtf_keyed_clear(table, UINT32_MAX - 2);
    meet_range(table, 0, 1);
    for (int idle = 0; idle <= 5; idle++) {
        assert_int_equal(dtf_keyed_count(table, DTF_KEYED_ROWS), idle < 5);
        meet_range(table, 0, 0);
    }
}

static void the_index_stays_a_small_part_of_small_rows(void **state) {
    (void)state;
    enum { BATCH = 20000, ROWS = 100 * BATCH, ROW_BYTES = 8 + 3 * 4, ROUNDED_UP = 4 << 20 };
    dtf_keyed_form form = {1, .parts = 1, .slot_count = 2, .slots = {{"a", 0, false}, {"b", 0, false}}};
    TABLE table = dtf_keyed_new("t", &form);
    for (int64_t rows = BATCH; rows <= ROWS; rows += BATCH) {
        meet_range(table, rows - BATCH, BATCH);
        assert_in_range(dtf_keyed_size_of(table).bytes, rows * ROW_BYTES, rows * ROW_BYTES * 13 / 10 + ROUNDED_UP);
    }
    assert_int_equal(dtf_keyed_size_of(table).rows, ROWS);
}

static void the_memory_of_dropped_rows_is_used_again(void **state) {
    (void)state;
    enum { BATCH = 1000, TTL = 20 };
    TABLE table = dtf_keyed_new("t", &(dtf_keyed_form){4, TTL, .parts = 1});
    int64_t settled = 0;
    for (int64_t i = 0; i < 30 * TTL; i++) {
        meet_range(table, i * BATCH, BATCH);
        assert_in_range(dtf_keyed_size_of(table).rows, BATCH, BATCH * TTL * 5 / 4);
        settled = i == 3 * TTL ? dtf_keyed_size_of(table).bytes : settled;
    }
    assert_in_range(dtf_keyed_size_of(table).bytes, settled, settled * 5 / 4);
}

static void *grow(void *table) {
    for (int64_t i = 0; i < 200; i++) {
        meet_range(table, 0, 100);
        meet_range(table, 100 + i * 1000, 1000);
    }
    return NULL;
}

static void readers_see_whole_steps_while_it_grows_and_is_swept(void **state) {
    (void)state;
    TABLE table = dtf_keyed_new("t", &(dtf_keyed_form){1, 100, .parts = 1});
    int64_t keys[100];
    for (int i = 0; i < 100; i++)
        keys[i] = key_of(i);
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, grow, table), 0);
    bool alike = true;
    for (float values[100] = {0}; values[0] < 200;) {
        dtf_keyed_lock_shared(table);
        dtf_keyed_gather(table, keys, 100, 0, values, NULL);
        dtf_keyed_unlock(table);
        for (int i = 1; i < 100; i++)
            alike &= values[i] == values[0];
    }
    pthread_join(writer, NULL);
    assert_true(alike);
}

static void a_record_keeps_its_age_and_its_slots_by_name(void **state) {
    (void)state;
    typedef struct __attribute__((packed)) {
        int64_t key;
        uint32_t seen;
        float values[4];
    } record;
    dtf_keyed_form from = {1, 10, .parts = 1, .slot_count = 2, .slots = {{"a", 0, false}, {"b", 0, false}}};
    dtf_keyed_form to = {1, 8, .parts = 1, .slot_count = 3,
                         .slots = {{"b", 0, false}, {"c", 7, false}, {"ema", 0, true}}};
    record old = {-3, 95, {1, 2, 3}}, new = {0};
    assert_true(
        dtf_keyed_convert((dtf_keyed_layout){&from, 100}, (dtf_keyed_layout){&to, 0}, 2, DTF_KEYED_ROWS, &old, &new));
    assert_memory_equal(&new, (&(record){-3, (uint32_t)-7, {1, 3, 7, 1}}), sizeof new);
    assert_false(
        dtf_keyed_convert((dtf_keyed_layout){&from, 100}, (dtf_keyed_layout){&to, 0}, 3, DTF_KEYED_ROWS, &old, &new));
}

static int compare_keys(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static void keys_are_sorted_as_signed_numbers(void **state) {
    (void)state;
    enum { KEYS = 30000 };
    DTF_AUTO_FREE int64_t *keys = DTF_NEW_ARRAY(int64_t, 2 * KEYS), *sorted = DTF_NEW_ARRAY(int64_t, KEYS);
    for (int64_t i = 0; i < KEYS; i++)
        keys[i] = keys[2 * KEYS - 1 - i] = sorted[i] = i % 3 ? key_of(i) : (int64_t)dtf_key_hash(i);
    qsort(sorted, KEYS, sizeof *sorted, compare_keys);
    assert_int_equal(dtf_keys_sort_distinct(keys, 2 * (size_t)KEYS), KEYS);
    assert_memory_equal(keys, sorted, KEYS * sizeof *keys);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_come_and_go_as_in_a_plain_model),
        cmocka_unit_test(ages_go_on_past_32_bits_of_steps),
        cmocka_unit_test(the_index_stays_a_small_part_of_small_rows),
        cmocka_unit_test(the_memory_of_dropped_rows_is_used_again),
        cmocka_unit_test(readers_see_whole_steps_while_it_grows_and_is_swept),
        cmocka_unit_test(a_record_keeps_its_age_and_its_slots_by_name),
        cmocka_unit_test(keys_are_sorted_as_signed_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
