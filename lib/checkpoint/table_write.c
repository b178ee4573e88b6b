#include "checkpoint/table_write.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/folder.h"

enum {
    MOST_BASES = 3,               // of the newest checkpoints, which are looked at
    SMALLEST_CHAINED = 256 << 10, // bytes
    FEWEST_STRIPES = 2,           // so a chain has at most 128 files
    MOST_TABLES_IN_A_CHAIN = 4,   // in bytes; only a table that shrinks gets there
};

typedef struct {
    const char *name;
    dtf_table_part part;
    bool has_new_file; // its first
} written_part;

struct dtf_tables_writer {
    const char *staging;
    DTF_VEC(written_part) parts;
    int64_t bytes;
    dtf_arena arena;

    bool has_listed;
    dtf_checkpoint_entries entries;
    dtf_checkpoint *bases[MOST_BASES]; // open, and so not pruned; NULL for one that does not open
    size_t bases_tried;
};

dtf_tables_writer *dtf_tables_writer_new(const char *staging) {
    dtf_tables_writer *writer = DTF_NEW(dtf_tables_writer);
    writer->staging = dtf_arena_strdup(&writer->arena, staging);
    return writer;
}

static void close_bases(dtf_tables_writer *writer) {
    for (size_t i = 0; i < MOST_BASES; i++) {
        dtf_checkpoint_close(writer->bases[i]);
        writer->bases[i] = NULL;
    }
}

void dtf_tables_writer_free(dtf_tables_writer *writer) {
    if (!writer)
        return;
    close_bases(writer);
    dtf_checkpoint_entries_free(&writer->entries);
    dtf_arena_free(&writer->arena);
    free(writer->parts.items);
    free(writer);
}

int64_t dtf_tables_writer_bytes(const dtf_tables_writer *writer) {
    return writer->bytes;
}

// --- What can be shared

static const dtf_table_part *find_base(dtf_tables_writer *writer, const char *name, const dtf_keyed_form *form,
                                       uint64_t last_file) {
    if (!writer->has_listed)
        dtf_status_free(
            dtf_checkpoint_list(dirname(dtf_arena_strdup(&writer->arena, writer->staging)), &writer->entries));
    writer->has_listed = true;
    for (size_t i = 0; i < DTF_MIN(writer->entries.count, MOST_BASES); i++) {
        if (i == writer->bases_tried)
            dtf_status_free(dtf_checkpoint_open(writer->entries.items[writer->bases_tried++].path, &writer->bases[i]));
        const dtf_saved_table *saved = writer->bases[i] ? dtf_checkpoint_table(writer->bases[i], name) : NULL;
        const dtf_table_part *part = saved && saved->form.parts == form->parts ? &saved->parts[form->part] : NULL;
        if (part && part->files->id == last_file && dtf_keyed_forms_equal(&part->form, form))
            return part;
    }
    return NULL;
}

// As large a share of the table as has changed is renewed, so a chain holds about twice the table, whatever that share.
static int stripes_to_renew(int64_t changed_bytes, int64_t all_bytes) {
    if (changed_bytes > all_bytes / 3)
        return DTF_KEY_STRIPES;
    int stripes = (int)lround((double)changed_bytes / (double)all_bytes * DTF_KEY_STRIPES);
    return changed_bytes ? DTF_MAX(stripes, FEWEST_STRIPES) : 0;
}

// How many of the base's files are needed behind a new one of so many stripes.
static size_t files_needed(const dtf_table_part *base, int64_t stripes, int64_t *bytes) {
    size_t count = 0;
    for (; stripes < DTF_KEY_STRIPES; count++) {
        stripes += base->files[count].stripes;
        *bytes += base->files[count].bytes;
    }
    return count;
}

static int64_t time_of(const struct stat *info) {
    return (int64_t)((uint64_t)info->st_mtim.tv_sec * 1000000000 + (uint64_t)info->st_mtim.tv_nsec);
}

// Whatever has written to a file since has changed its time.
static bool link_file(dtf_tables_writer *writer, const dtf_table_file *file, dtf_table_file *shared) {
    DTF_AUTO_FREE char *path = dtf_table_file_path(writer->staging, file->id);
    struct stat info;
    *shared = *file;
    shared->path = dtf_arena_strdup(&writer->arena, path);
    shared->checksums = dtf_arena_strdup(&writer->arena, file->checksums);
    return lstat(file->path, &info) == 0 && S_ISREG(info.st_mode) && time_of(&info) == file->modified &&
           link(file->path, path) == 0;
}

static bool link_files(dtf_tables_writer *writer, const dtf_table_file *files, size_t count, dtf_table_file *shared) {
    for (size_t i = 0; i < count; i++) {
        if (link_file(writer, &files[i], &shared[i]))
            continue;
        while (i > 0)
            unlink(shared[--i].path);
        return false;
    }
    return true;
}

// Gives the part the files that it shares, behind a blank one if it needs a new one. False if it can share none.
static bool build_on_base(dtf_tables_writer *writer, dtf_keyed *table, uint64_t last_file, written_part *written) {
    dtf_table_part *part = &written->part;
    int64_t all_bytes = dtf_keyed_record_total(table, false), shared_bytes = 0;
    if (!last_file || all_bytes < SMALLEST_CHAINED)
        return false;
    int stripes = stripes_to_renew(dtf_keyed_record_total(table, true), all_bytes);
    const dtf_table_part *base =
        stripes < DTF_KEY_STRIPES ? find_base(writer, written->name, &part->form, last_file) : NULL;
    if (!base)
        return false;
    size_t new_files = stripes > 0, shared = files_needed(base, stripes, &shared_bytes);
    dtf_table_file *files = DTF_ARENA_ARRAY(&writer->arena, dtf_table_file, new_files + shared);
    if (shared_bytes > MOST_TABLES_IN_A_CHAIN * all_bytes ||
        !link_files(writer, base->files, shared, files + new_files))
        return false;
    if (new_files)
        files->stripes = stripes;
    part->files = files;
    part->file_count = new_files + shared;
    part->next_stripe = base->next_stripe;
    written->has_new_file = new_files;
    return true;
}

// --- The new file

static dtf_status check_finite(const char *name, const dtf_keyed_form *form, const char *records, int64_t count) {
    size_t size = dtf_keyed_record_bytes(form, DTF_KEYED_ROWS), head = dtf_keyed_head_bytes(form);
    for (const char *record = records; record < records + (size_t)count * size; record += size) {
        const float *values = (const void *)(record + head);
        size_t length = (size - head) / sizeof *values, place = dtf_first_not_finite(values, length);
        if (place == length)
            continue;
        size_t column = place / (size_t)form->dim;
        return dtf_fail(DTF_NOT_FINITE,
                        "table \"%s\" is not finite (%s in the row of key %" PRId64 "%s%s), so it is not saved", name,
                        isnan(values[place]) ? "NaN" : "infinity", dtf_record_key(record),
                        column ? ", in its slot " : "", column ? form->slots[column - 1].name : "");
    }
    return DTF_OK;
}

typedef struct {
    const char *name;
    dtf_keyed *table;
    bool frozen, takes_changes;
    dtf_go_ahead go_ahead;
} source;

static dtf_status write_records(const source *from, dtf_keyed_kind kind, int fd, dtf_table_file *file,
                                dtf_text *checksums) {
    const dtf_keyed_form *form = dtf_keyed_form_of(from->table);
    dtf_keyed_scan scan = {kind, dtf_keyed_record_bytes(form, kind), from->takes_changes, DTF_KEYED_FIRST_CURSOR};
    DTF_AUTO_FREE char *block = dtf_realloc(NULL, DTF_CHECKPOINT_BLOCK_BYTES, 1);
    for (int64_t count; (count = dtf_keyed_read(from->table, &scan, dtf_table_block_records(form, kind), block));) {
        size_t length = (size_t)count * scan.bytes;
        DTF_TRY(from->go_ahead.check(from->go_ahead.context));
        if (kind == DTF_KEYED_ROWS && !from->frozen)
            DTF_TRY(check_finite(from->name, form, block, count));
        dtf_text_append(checksums, dtf_checksum(block, length).chars, DTF_CHECKSUM_DIGITS);
        DTF_TRY(dtf_write_all(fd, file->path, block, length));
        file->counts[kind] += count;
        file->bytes += (int64_t)length;
    }
    return DTF_OK;
}

// A key that a step admits meanwhile is not lost, since the waiting keys come first.
static dtf_status write_file(dtf_tables_writer *writer, const source *from, dtf_table_file *file) {
    DTF_AUTO_FREE char *path = dtf_table_file_path(writer->staging, file->id);
    file->path = dtf_arena_strdup(&writer->arena, path);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return dtf_fail_errno(DTF_FAILED, "cannot write %s", path);
    DTF_AUTO_FREE dtf_text checksums = {0};
    dtf_status status = write_records(from, DTF_KEYED_WAITING, fd, file, &checksums);
    if (!status)
        status = write_records(from, DTF_KEYED_ROWS, fd, file, &checksums);
    if (close(fd) != 0 && !status) // NFS may report a failed write only here
        status = dtf_fail_errno(DTF_FAILED, "cannot write %s", path);
    file->checksums = dtf_arena_strdup(&writer->arena, dtf_text_get(&checksums));
    file->steps = dtf_keyed_steps(from->table);
    writer->bytes += file->bytes;
    return status;
}

static void count_keys(dtf_keyed *table, dtf_table_part *part) {
    part->steps = dtf_keyed_steps(table);
    for (dtf_keyed_kind kind = 0; kind < DTF_KEYED_KINDS; kind++) {
        int64_t records = 0;
        for (size_t i = 0; i < part->file_count; i++)
            records += part->files[i].counts[kind];
        int64_t keys =
            part->file_count == 1 && part->files->steps == part->steps ? records : dtf_keyed_count(table, kind);
        part->counts[kind] = DTF_MIN(keys, records); // another run may be training it
    }
}

dtf_status dtf_tables_writer_add(dtf_tables_writer *writer, const char *name, dtf_keyed *table, bool frozen,
                                 dtf_go_ahead go_ahead) {
    uint64_t last_file = 0;
    source from = {name, table, frozen, dtf_keyed_begin_save(table, &last_file), go_ahead};
    written_part written = {dtf_arena_strdup(&writer->arena, name), {.form = *dtf_keyed_form_of(table)}, true};
    dtf_table_part *part = &written.part;
    if (!build_on_base(writer, table, last_file, &written)) {
        part->files = DTF_ARENA_ARRAY(&writer->arena, dtf_table_file, part->file_count = 1);
        part->files->stripes = DTF_KEY_STRIPES;
    }
    dtf_status status = DTF_OK;
    if (written.has_new_file) {
        if (from.takes_changes)
            dtf_keyed_change_stripes(table, (int)part->next_stripe, (int)part->files->stripes);
        part->next_stripe = (part->next_stripe + part->files->stripes) % DTF_KEY_STRIPES;
        part->files->id = strtoull(dtf_random_name().chars, NULL, 16);
        status = write_file(writer, &from, part->files);
    }
    if (from.takes_changes)
        dtf_keyed_end_save(table, part->files->id);
    DTF_TRY(status);
    count_keys(table, part);
    DTF_PUSH(&writer->parts, written);
    return DTF_OK;
}

static dtf_status make_durable(dtf_table_file *file) {
    struct stat info;
    DTF_CLEANUP(dtf_close_at) int fd = open(file->path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) != 0 || fstat(fd, &info) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot write %s", file->path);
    file->modified = time_of(&info);
    return DTF_OK;
}

dtf_status dtf_tables_writer_finish(dtf_tables_writer *writer, json_t *summary) {
    close_bases(writer);
    json_auto_t *parts = json_array();
    DTF_EACH (written, &writer->parts) {
        if (written->has_new_file)
            DTF_TRY(make_durable(written->part.files));
        if (json_array_append_new(parts, dtf_table_part_to_json(written->name, &written->part)) != 0)
            return dtf_invalid("the name of table \"%s\" is not UTF-8", written->name);
    }
    if (writer->parts.count)
        json_object_set(summary, "tables", parts);
    return DTF_OK;
}
