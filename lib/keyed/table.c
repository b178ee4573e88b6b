#include "keyed/table.h"

#include <inttypes.h>

#include "base/headroom.h"
#include "base/text.h"
#include "keyed/state.h"

dtf_keyed *dtf_keyed_new(const char *name, const dtf_keyed_form *form) {
    dtf_keyed *table = DTF_NEW(dtf_keyed);
    table->form = *form;
    table->name = dtf_strdup(name);
    table->head = dtf_keyed_head_bytes(form);
    for (dtf_keyed_kind kind = 0; kind < DTF_KEYED_KINDS; kind++)
        dtf_key_set_init(&table->sets[kind], dtf_keyed_record_bytes(form, kind));
    pthread_rwlockattr_t fair;
    pthread_rwlockattr_init(&fair);
    pthread_rwlockattr_setkind_np(&fair, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&table->lock, &fair);
    pthread_rwlockattr_destroy(&fair);
    return table;
}

void dtf_keyed_free(dtf_keyed *table) {
    if (!table)
        return;
    for (int kind = 0; kind < DTF_KEYED_KINDS; kind++)
        dtf_key_set_clear(&table->sets[kind]);
    pthread_rwlock_destroy(&table->lock);
    free(table->name);
    free(table);
}

const dtf_keyed_form *dtf_keyed_form_of(const dtf_keyed *table) {
    return &table->form;
}

void dtf_keyed_lock_shared(dtf_keyed *table) {
    pthread_rwlock_rdlock(&table->lock);
}

void dtf_keyed_lock(dtf_keyed *table) {
    pthread_rwlock_wrlock(&table->lock);
}

void dtf_keyed_unlock(dtf_keyed *table) {
    pthread_rwlock_unlock(&table->lock);
}

// --- Reading

static int batch_from(int64_t first, int64_t count) {
    return (int)DTF_MIN(count - first, DTF_KEY_BATCH);
}

// NULL for -1, and for a key that has expired.
static char *present_record(const dtf_keyed *table, dtf_keyed_kind kind, int64_t number) {
    char *record = number < 0 ? NULL : dtf_key_set_record(&table->sets[kind], number);
    return record && !dtf_keyed_has_expired(table, record) ? record : NULL;
}

static void find_batch(const dtf_keyed *table, const int64_t *keys, int count, int columns, float **rows) {
    int64_t numbers[DTF_KEY_BATCH];
    dtf_key_set_find(&table->sets[DTF_KEYED_ROWS], keys, count,
                     table->head + (size_t)(columns * table->form.dim) * sizeof(float), numbers);
    for (int i = 0; i < count; i++) {
        char *record = present_record(table, DTF_KEYED_ROWS, numbers[i]);
        rows[i] = record ? dtf_keyed_values(table, record) : NULL;
    }
}

void dtf_keyed_find(const dtf_keyed *table, const int64_t *keys, int64_t count, float **rows) {
    for (int64_t first = 0; first < count; first += DTF_KEY_BATCH)
        find_batch(table, keys + first, batch_from(first, count), 1, rows + first);
}

void dtf_keyed_gather(const dtf_keyed *table, const int64_t *keys, int64_t count, int column, float *out, bool *found) {
    int64_t dim = table->form.dim;
    for (int64_t first = 0; first < count; first += DTF_KEY_BATCH) {
        float *rows[DTF_KEY_BATCH];
        int length = batch_from(first, count);
        find_batch(table, keys + first, length, column + 1, rows);
        for (int i = 0; i < length; i++) {
            if (rows[i])
                memcpy(out + (first + i) * dim, rows[i] + column * dim, (size_t)dim * sizeof *out);
            else
                memset(out + (first + i) * dim, 0, (size_t)dim * sizeof *out);
            if (found)
                found[first + i] = rows[i] != NULL;
        }
    }
}

static uint32_t sightings_of(const dtf_keyed *table, int64_t number) {
    const char *record = present_record(table, DTF_KEYED_WAITING, number);
    uint32_t sightings = 0;
    if (record)
        memcpy(&sightings, record + table->head, sizeof sightings);
    return sightings;
}

void dtf_keyed_sightings(const dtf_keyed *table, const int64_t *keys, int64_t count, int64_t *sightings) {
    const dtf_key_set *waiting = &table->sets[DTF_KEYED_WAITING];
    for (int64_t first = 0; first < count; first += DTF_KEY_BATCH) {
        int length = batch_from(first, count);
        dtf_key_set_find(waiting, keys + first, length, waiting->stride, sightings + first);
        for (int i = 0; i < length; i++)
            sightings[first + i] = sightings_of(table, sightings[first + i]);
    }
}

int64_t dtf_keyed_row_limit(const dtf_keyed *table) {
    return table->sets[DTF_KEYED_ROWS].count;
}

float *dtf_keyed_row(const dtf_keyed *table, int64_t number, int64_t *key) {
    char *record = present_record(table, DTF_KEYED_ROWS, number);
    if (record && key)
        *key = dtf_record_key(record);
    return record ? dtf_keyed_values(table, record) : NULL;
}

// --- Size

void dtf_keyed_publish_size(dtf_keyed *table) {
    int64_t bytes = 0;
    for (int kind = 0; kind < DTF_KEYED_KINDS; kind++) {
        atomic_store_explicit(&table->counts[kind], table->sets[kind].count, memory_order_relaxed);
        bytes += dtf_key_set_bytes(&table->sets[kind]);
    }
    atomic_store_explicit(&table->bytes, bytes, memory_order_relaxed);
}

dtf_keyed_size dtf_keyed_size_of(const dtf_keyed *table) {
    return (dtf_keyed_size){table->counts[DTF_KEYED_ROWS], table->counts[DTF_KEYED_WAITING], table->bytes};
}

dtf_status dtf_keyed_note_growth(dtf_keyed *table, bool has_grown) {
    dtf_keyed_publish_size(table);
    if (has_grown)
        return DTF_OK;
    dtf_keyed_size size = dtf_keyed_size_of(table);
    DTF_AUTO_FREE char *why =
        DTF_MAX(size.rows, size.waiting) > DTF_MOST_KEYS / 100 * 99
            ? dtf_strdup("one task holds at most 4 billion keys")
            : dtf_format("the process has only %s of memory left", dtf_bytes_text((int64_t)dtf_headroom()).chars);
    DTF_AUTO_FREE char *waiting =
        size.waiting ? dtf_format(", with %" PRId64 " keys that wait for one,", size.waiting) : dtf_strdup("");
    return dtf_fail(DTF_FULL, "table \"%s\" cannot grow: its %" PRId64 " rows here%s take %s, and %s", table->name,
                    size.rows, waiting, dtf_bytes_text(size.bytes).chars, why);
}

// --- A step

// Most keys of a step are seldom new, so very many workers must not make a small table large.
static bool reserve_in(dtf_key_set *set, const int64_t *keys, int64_t count, int64_t later_steps) {
    enum { SPARE_BYTES = 256 << 20, SPARE_SHARE = 8 };
    int64_t most = DTF_MAX(SPARE_BYTES / (int64_t)set->stride, set->count / SPARE_SHARE);
    return dtf_key_set_reserve(set, keys, count, DTF_MIN(later_steps * count, most));
}

dtf_status dtf_keyed_reserve_ahead(dtf_keyed *table, const int64_t *keys, int64_t count, int64_t min_count,
                                   int64_t later_steps) {
    return dtf_keyed_note_growth(
        table, reserve_in(&table->sets[DTF_KEYED_ROWS], keys, count, later_steps) &&
                   (min_count <= 1 || reserve_in(&table->sets[DTF_KEYED_WAITING], keys, count, later_steps)));
}

dtf_status dtf_keyed_reserve(dtf_keyed *table, const int64_t *keys, int64_t count, int64_t min_count) {
    return dtf_keyed_reserve_ahead(table, keys, count, min_count, 0);
}

static char *touch(dtf_keyed *table, dtf_keyed_kind kind, int64_t number) {
    char *record = dtf_key_set_record(&table->sets[kind], number);
    dtf_keyed_set_seen(table, record, table->steps + 1);
    dtf_key_set_mark(&table->sets[kind], number, true);
    return record;
}

// For a key without a row. True if it has now earned one.
static bool count_sightings(dtf_keyed *table, int64_t key, int64_t sightings, int64_t min_count) {
    dtf_key_set *waiting = &table->sets[DTF_KEYED_WAITING];
    int64_t number = dtf_key_set_find_one(waiting, key);
    sightings += sightings_of(table, number);
    if (min_count <= 1 || sightings >= DTF_MIN(min_count, UINT32_MAX)) {
        if (number >= 0)
            dtf_key_set_remove(waiting, number);
        return true;
    }
    char *record = touch(table, DTF_KEYED_WAITING, number >= 0 ? number : dtf_key_set_add(waiting, key));
    memcpy(record + table->head, &(uint32_t){(uint32_t)sightings}, sizeof(uint32_t));
    return false;
}

static void fill_new_row(const dtf_keyed_form *form, float *row) {
    memset(row, 0, (size_t)form->dim * sizeof *row);
    for (int slot = 0; slot < form->slot_count; slot++)
        for (int64_t i = 0; i < form->dim; i++)
            row[(slot + 1) * form->dim + i] = form->slots[slot].initial;
}

static void prefetch_waiting(const dtf_keyed *table, const int64_t *keys, const int64_t *numbers, int count) {
    const dtf_key_set *waiting = &table->sets[DTF_KEYED_WAITING];
    int64_t rowless[DTF_KEY_BATCH], unused[DTF_KEY_BATCH];
    int found = 0;
    for (int i = 0; waiting->count && i < count; i++)
        if (numbers[i] < 0)
            rowless[found++] = keys[i];
    if (found)
        dtf_key_set_find(waiting, rowless, found, waiting->stride, unused);
}

dtf_status dtf_keyed_meet(dtf_keyed *table, const int64_t *keys, const int64_t *sightings, int64_t count,
                          int64_t min_count, float **rows, bool *fresh) {
    DTF_TRY(dtf_keyed_reserve(table, keys, count, min_count));
    dtf_key_set *set = &table->sets[DTF_KEYED_ROWS];
    for (int64_t first = 0; first < count; first += DTF_KEY_BATCH) {
        int64_t numbers[DTF_KEY_BATCH], count_before = set->count;
        int length = batch_from(first, count);
        dtf_key_set_find(set, keys + first, length, set->stride, numbers);
        prefetch_waiting(table, keys + first, numbers, length);
        for (int64_t i = first; i < first + length; i++) {
            int64_t number = numbers[i - first];
            if (number < 0 && set->count > count_before) // the batch may have the key twice
                number = dtf_key_set_find_one(set, keys[i]);
            bool present = present_record(table, DTF_KEYED_ROWS, number);
            fresh[i] = !present && count_sightings(table, keys[i], sightings ? sightings[i] : 1, min_count);
            if (fresh[i] && number < 0)
                number = dtf_key_set_add(set, keys[i]);
            rows[i] = present || fresh[i] ? dtf_keyed_values(table, touch(table, DTF_KEYED_ROWS, number)) : NULL;
            if (fresh[i])
                fill_new_row(&table->form, rows[i]);
        }
    }
    return DTF_OK;
}

void dtf_keyed_start_slots(const dtf_keyed *table, float *row) {
    for (int slot = 0; slot < table->form.slot_count; slot++)
        if (table->form.slots[slot].copies_row)
            memcpy(row + (slot + 1) * table->form.dim, row, (size_t)table->form.dim * sizeof *row);
}

void dtf_keyed_change_all(dtf_keyed *table) {
    dtf_key_set_mark_all(&table->sets[DTF_KEYED_ROWS], true);
}

// It goes down, so the record that fills a gap has been looked at, or is new.
static void sweep(dtf_keyed *table, dtf_keyed_kind kind) {
    enum { PASSES_IN_A_TTL = 8, AHEAD = 16 };
    dtf_key_set *set = &table->sets[kind];
    int64_t *next = &table->swept[kind];
    int64_t due = DTF_MIN(set->count, set->count * PASSES_IN_A_TTL / table->form.ttl + AHEAD);
    for (; due > 0 && set->count; due--) {
        *next = (*next > 0 && *next <= set->count ? *next : set->count) - 1;
        __builtin_prefetch(dtf_key_set_record(set, DTF_MAX(*next - 2 * AHEAD, 0)));
        if (*next >= AHEAD && dtf_keyed_has_expired(table, dtf_key_set_record(set, *next - AHEAD)))
            dtf_key_set_prefetch_entry(set, *next - AHEAD);
        if (!dtf_keyed_has_expired(table, dtf_key_set_record(set, *next)))
            continue;
        dtf_key_set_remove(set, *next);
        if (set->count > AHEAD)
            dtf_key_set_prefetch_entry(set, set->count - AHEAD);
    }
}

void dtf_keyed_end_step(dtf_keyed *table) {
    table->steps++;
    for (dtf_keyed_kind kind = 0; table->form.ttl && kind < DTF_KEYED_KINDS; kind++)
        sweep(table, kind);
    dtf_keyed_publish_size(table);
}
