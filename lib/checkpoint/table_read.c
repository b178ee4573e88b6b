#include "checkpoint/table_read.h"

#include "base/file.h"
#include "checkpoint/checksum.h"

// The records as they were saved. `take` may be NULL.
static dtf_status read_file(const dtf_keyed_form *form, const dtf_table_file *file, dtf_keyed_kind kind,
                            dtf_table_sink_fn *take, void *context) {
    if (!file->counts[kind])
        return DTF_OK;
    int64_t size = (int64_t)dtf_keyed_record_bytes(form, kind), in_block = dtf_table_block_records(form, kind);
    int64_t before = kind == DTF_KEYED_ROWS ? file->counts[DTF_KEYED_WAITING] : 0;
    int64_t start = before * (int64_t)dtf_keyed_record_bytes(form, DTF_KEYED_WAITING);
    const char *checksum =
        file->checksums + dtf_ceil_div(before, dtf_table_block_records(form, DTF_KEYED_WAITING)) * DTF_CHECKSUM_DIGITS;
    DTF_CLEANUP(dtf_close_at) int fd = -1;
    DTF_TRY(dtf_open_sized(file->path, file->bytes, &fd));
    DTF_AUTO_FREE char *block = dtf_realloc(NULL, (size_t)DTF_MIN(file->counts[kind], in_block), (size_t)size);
    for (int64_t done = 0; done < file->counts[kind]; done += in_block, checksum += DTF_CHECKSUM_DIGITS) {
        int64_t count = DTF_MIN(file->counts[kind] - done, in_block);
        DTF_TRY(dtf_read_checked(file->path, fd, start + done * size, (size_t)(count * size), checksum, block));
        if (take)
            DTF_TRY(take(context, kind, block, count));
    }
    return DTF_OK;
}

typedef struct {
    dtf_keyed_layout from, to;
    int64_t idle;
    char *block;
    dtf_table_sink_fn *take;
    void *context;
} conversion;

static dtf_status convert(void *context, dtf_keyed_kind kind, const void *records, int64_t count) {
    const conversion *work = context;
    size_t size = dtf_keyed_record_bytes(work->from.form, kind), new_size = dtf_keyed_record_bytes(work->to.form, kind);
    int64_t kept = 0, room = dtf_table_block_records(work->to.form, kind);
    for (int64_t i = 0; i < count; i++) {
        kept += dtf_keyed_convert(work->from, work->to, work->idle, kind, (const char *)records + (size_t)i * size,
                                  work->block + (size_t)kept * new_size);
        if (kept == room || i == count - 1) {
            DTF_TRY(work->take(work->context, kind, work->block, kept));
            kept = 0;
        }
    }
    return DTF_OK;
}

static bool share_keys(const dtf_keyed_form *a, const dtf_keyed_form *b) {
    return (int64_t)a->part * b->parts < ((int64_t)b->part + 1) * a->parts &&
           (int64_t)b->part * a->parts < ((int64_t)a->part + 1) * b->parts;
}

dtf_status dtf_saved_table_stream(const dtf_saved_table *saved, dtf_keyed_layout to, dtf_table_sink_fn *take,
                                  void *context) {
    DTF_AUTO_FREE char *block = dtf_realloc(NULL, DTF_CHECKPOINT_BLOCK_BYTES, 1);
    for (const dtf_table_part *part = saved->parts; part < saved->parts + saved->form.parts; part++)
        for (dtf_keyed_kind kind = 0; kind < DTF_KEYED_KINDS && share_keys(&part->form, to.form); kind++)
            for (const dtf_table_file *file = part->files; file < part->files + part->file_count; file++) {
                conversion work = {{&part->form, file->steps}, to, part->steps - file->steps, block, take, context};
                DTF_TRY_IN(read_file(&part->form, file, kind, convert, &work), "\"%s\"", saved->name);
            }
    return DTF_OK;
}

typedef struct {
    dtf_keyed *table;
    dtf_go_ahead go_ahead;
} restoring;

static dtf_status add_restored(void *context, dtf_keyed_kind kind, const void *records, int64_t count) {
    const restoring *work = context;
    DTF_TRY(work->go_ahead.check(work->go_ahead.context));
    return dtf_keyed_add(work->table, kind, records, count, NULL);
}

dtf_status dtf_saved_table_restore(const dtf_saved_table *saved, dtf_keyed *table, dtf_go_ahead go_ahead) {
    const dtf_keyed_form *form = dtf_keyed_form_of(table);
    const dtf_table_part *same = form->parts == saved->form.parts ? &saved->parts[form->part] : NULL;
    int64_t steps = same ? same->steps : saved->steps;
    dtf_keyed_clear(table, steps);
    for (dtf_keyed_kind kind = 0; kind < DTF_KEYED_KINDS; kind++)
        DTF_TRY(dtf_keyed_expect(table, kind, saved->counts[kind] / form->parts));
    DTF_TRY(
        dtf_saved_table_stream(saved, (dtf_keyed_layout){form, steps}, add_restored, &(restoring){table, go_ahead}));
    if (same && dtf_keyed_forms_equal(&same->form, form))
        dtf_keyed_adopt(table, same->files->id);
    return DTF_OK;
}

static dtf_status verify_part(const dtf_table_part *part, bool every_byte) {
    for (const dtf_table_file *file = part->files; file < part->files + part->file_count; file++) {
        DTF_CLEANUP(dtf_close_at) int fd = -1;
        DTF_TRY(dtf_open_sized(file->path, file->bytes, &fd));
        for (dtf_keyed_kind kind = 0; every_byte && kind < DTF_KEYED_KINDS; kind++)
            DTF_TRY(read_file(&part->form, file, kind, NULL, NULL));
    }
    return DTF_OK;
}

dtf_status dtf_saved_tables_verify(const dtf_saved_tables *tables, int shard, bool every_byte) {
    DTF_EACH (table, tables)
        for (const dtf_table_part *part = table->parts; part < table->parts + table->form.parts; part++)
            if (shard < 0 || part->shard == shard)
                DTF_TRY_IN(verify_part(part, every_byte), "\"%s\"", table->name);
    return DTF_OK;
}
