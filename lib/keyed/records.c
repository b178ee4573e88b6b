#include "keyed/records.h"

#include "keyed/state.h"

static void convert_row(const dtf_keyed_form *from, const dtf_keyed_form *to, const char *row, char *out) {
    size_t bytes = (size_t)to->dim * sizeof(float);
    memcpy(out, row, bytes);
    for (const dtf_keyed_slot *slot = to->slots; slot < to->slots + to->slot_count; slot++) {
        int column = dtf_keyed_column(from, slot->name);
        out += bytes;
        if (column > 0 || slot->copies_row)
            memcpy(out, row + (size_t)DTF_MAX(column, 0) * bytes, bytes);
        else
            for (size_t at = 0; at < bytes; at += sizeof(float))
                memcpy(out + at, &slot->initial, sizeof(float));
    }
}

bool dtf_keyed_convert(dtf_keyed_layout from, dtf_keyed_layout to, int64_t idle, dtf_keyed_kind kind,
                       const void *record, void *out) {
    int64_t age = from.form->ttl ? (uint32_t)((uint32_t)from.steps - dtf_record_seen(record)) + idle : 0;
    if ((from.form->ttl && age >= from.form->ttl) || (to.form->ttl && age >= to.form->ttl))
        return false;
    memcpy(out, record, sizeof(int64_t));
    if (to.form->ttl)
        memcpy((char *)out + sizeof(int64_t), &(uint32_t){(uint32_t)(to.steps - age)}, sizeof(uint32_t));
    const char *body = (const char *)record + dtf_keyed_head_bytes(from.form);
    char *new_body = (char *)out + dtf_keyed_head_bytes(to.form);
    if (kind == DTF_KEYED_ROWS)
        convert_row(from.form, to.form, body, new_body);
    else
        memcpy(new_body, body, sizeof(uint32_t));
    return true;
}

int64_t dtf_keyed_steps(dtf_keyed *table) {
    dtf_keyed_lock_shared(table);
    int64_t steps = table->steps;
    dtf_keyed_unlock(table);
    return steps;
}

int64_t dtf_keyed_count(dtf_keyed *table, dtf_keyed_kind kind) {
    enum { AT_ONCE = 1 << 18, AHEAD = 32 };
    if (!table->form.ttl)
        return table->counts[kind];
    const dtf_key_set *set = &table->sets[kind];
    int64_t present = 0;
    for (int64_t next = DTF_KEYED_FIRST_CURSOR; next > 0;) {
        dtf_keyed_lock_shared(table);
        next = DTF_MIN(next, set->count);
        for (int64_t end = DTF_MAX(next - AT_ONCE, 0); next > end;) {
            __builtin_prefetch(dtf_key_set_record(set, DTF_MAX(next - AHEAD, 0)) + sizeof(int64_t));
            present += !dtf_keyed_has_expired(table, dtf_key_set_record(set, --next));
        }
        dtf_keyed_unlock(table);
    }
    return present;
}

// --- Filling

void dtf_keyed_clear(dtf_keyed *table, int64_t steps) {
    dtf_keyed_lock(table);
    for (int kind = 0; kind < DTF_KEYED_KINDS; kind++)
        dtf_key_set_clear(&table->sets[kind]);
    table->steps = steps;
    table->last_file = 0;
    dtf_keyed_publish_size(table);
    dtf_keyed_unlock(table);
}

dtf_status dtf_keyed_expect(dtf_keyed *table, dtf_keyed_kind kind, int64_t count) {
    dtf_keyed_lock(table);
    dtf_status status = dtf_keyed_note_growth(table, dtf_key_set_expect(&table->sets[kind], count));
    dtf_keyed_unlock(table);
    return status;
}

// `places` says which of the records each key is from.
static int64_t add_batch(dtf_keyed *table, dtf_keyed_kind kind, const int64_t *keys, const int64_t *places, int count,
                         const char *records) {
    dtf_key_set *set = &table->sets[kind];
    int64_t numbers[DTF_KEY_BATCH], added = 0;
    float *rows[DTF_KEY_BATCH] = {0};
    dtf_key_set_find(set, keys, count, sizeof(int64_t), numbers);
    if (kind == DTF_KEYED_WAITING)
        dtf_keyed_find(table, keys, count, rows);
    for (int i = 0; i < count; i++) {
        if (numbers[i] >= 0 || rows[i] || dtf_key_set_find_one(set, keys[i]) >= 0) // the batch may have it twice
            continue;
        int64_t number = dtf_key_set_add(set, keys[i]);
        memcpy(dtf_key_set_record(set, number), records + (size_t)places[i] * set->stride, set->stride);
        dtf_key_set_mark(set, number, true);
        added++;
    }
    return added;
}

dtf_status dtf_keyed_add(dtf_keyed *table, dtf_keyed_kind kind, const void *records, int64_t count, int64_t *added) {
    DTF_AUTO_FREE int64_t *keys = DTF_NEW_ARRAY(int64_t, count), *places = DTF_NEW_ARRAY(int64_t, count);
    int64_t own = 0, new_keys = 0;
    for (int64_t i = 0; i < count; i++) {
        keys[own] = dtf_record_key((const char *)records + (size_t)i * table->sets[kind].stride);
        places[own] = i;
        own += dtf_key_part(keys[own], table->form.parts) == table->form.part;
    }
    dtf_keyed_lock(table);
    dtf_status status = dtf_keyed_note_growth(table, dtf_key_set_reserve(&table->sets[kind], keys, own, 0));
    for (int64_t i = 0; !status && i < own; i += DTF_KEY_BATCH)
        new_keys += add_batch(table, kind, keys + i, places + i, (int)DTF_MIN(own - i, DTF_KEY_BATCH), records);
    dtf_keyed_publish_size(table);
    dtf_keyed_unlock(table);
    if (added)
        *added = new_keys;
    return status;
}

// --- Reading

// It goes down, since a record only ever moves down.
int64_t dtf_keyed_read(dtf_keyed *table, dtf_keyed_scan *scan, int64_t most, void *out) {
    dtf_key_set *set = &table->sets[scan->kind];
    int64_t taken = 0;
    (scan->changes ? dtf_keyed_lock : dtf_keyed_lock_shared)(table);
    scan->cursor = DTF_MIN(scan->cursor, set->count);
    while (taken < most && scan->cursor > 0) {
        int64_t numbers[DTF_KEY_BATCH], count = 0;
        while (count < DTF_MIN(most - taken, DTF_KEY_BATCH) && scan->cursor > 0) {
            int64_t number = scan->changes ? dtf_key_set_previous_changed(set, scan->cursor) : scan->cursor - 1;
            scan->cursor = DTF_MAX(number, 0);
            if (number >= 0)
                __builtin_prefetch(dtf_key_set_record(set, numbers[count++] = number));
        }
        for (int64_t i = 0; i < count; i++) {
            const char *record = dtf_key_set_record(set, numbers[i]);
            if (scan->changes)
                dtf_key_set_mark(set, numbers[i], false);
            if (!dtf_keyed_has_expired(table, record))
                memcpy((char *)out + (size_t)taken++ * scan->bytes, record, scan->bytes);
        }
    }
    dtf_keyed_unlock(table);
    return taken;
}

// --- Saving

bool dtf_keyed_begin_save(dtf_keyed *table, uint64_t *last_file) {
    dtf_keyed_lock(table);
    bool is_first = !table->saving;
    table->saving = true;
    *last_file = is_first ? table->last_file : 0;
    dtf_keyed_unlock(table);
    return is_first;
}

void dtf_keyed_end_save(dtf_keyed *table, uint64_t file) {
    dtf_keyed_lock(table);
    table->saving = false;
    table->last_file = file;
    dtf_keyed_unlock(table);
}

void dtf_keyed_adopt(dtf_keyed *table, uint64_t file) {
    dtf_keyed_lock(table);
    for (int kind = 0; kind < DTF_KEYED_KINDS; kind++)
        dtf_key_set_mark_all(&table->sets[kind], false);
    table->last_file = file;
    dtf_keyed_unlock(table);
}

int64_t dtf_keyed_record_total(dtf_keyed *table, bool changes) {
    int64_t bytes = 0;
    dtf_keyed_lock_shared(table);
    for (const dtf_key_set *set = table->sets; set < table->sets + DTF_KEYED_KINDS; set++)
        bytes += (changes ? dtf_key_set_count_changed(set) : set->count) * (int64_t)set->stride;
    dtf_keyed_unlock(table);
    return bytes;
}

void dtf_keyed_change_stripes(dtf_keyed *table, int first, int count) {
    dtf_keyed_lock(table);
    for (dtf_key_set *set = table->sets; set < table->sets + DTF_KEYED_KINDS; set++) {
        if (count >= DTF_KEY_STRIPES)
            dtf_key_set_mark_all(set, true);
        else
            for (int i = 0; i < count; i++)
                dtf_key_set_mark_stripe(set, (first + i) % DTF_KEY_STRIPES);
    }
    dtf_keyed_unlock(table);
}
