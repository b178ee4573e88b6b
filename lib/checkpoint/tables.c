#include "checkpoint/tables.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/fields.h"
#include "base/file.h"
#include "base/json.h"
#include "checkpoint/checksum.h"

enum { MOST_FILES = 2 * DTF_KEY_STRIPES };

#define MOST_RECORDS 0x1p33
#define MOST_STEPS 0x1p60

int64_t dtf_table_block_records(const dtf_keyed_form *form, dtf_keyed_kind kind) {
    return DTF_CHECKPOINT_BLOCK_BYTES / (int64_t)dtf_keyed_record_bytes(form, kind);
}

char *dtf_table_file_path(const char *folder, uint64_t id) {
    DTF_AUTO_FREE char *name = dtf_format("table-%016" PRIx64 ".rows", id);
    return dtf_path_join(folder, name);
}

static json_t *file_to_json(const dtf_table_file *file) {
    DTF_AUTO_FREE char *id = dtf_format("%016" PRIx64, file->id);
    return json_pack("{s:s, s:I, s:I, s:I, s:I, s:I, s:s}", "id", id, "steps", (json_int_t)file->steps, "waiting",
                     (json_int_t)file->counts[DTF_KEYED_WAITING], "rows", (json_int_t)file->counts[DTF_KEYED_ROWS],
                     "stripes", (json_int_t)file->stripes, "modified", (json_int_t)file->modified, "checksums",
                     file->checksums);
}

json_t *dtf_table_part_to_json(const char *name, const dtf_table_part *part) {
    json_t *files = json_array();
    for (size_t i = 0; i < part->file_count; i++)
        json_array_append_new(files, file_to_json(&part->files[i]));
    return json_pack("{s:s, s:o, s:I, s:I, s:I, s:I, s:o}", "name", name, "form", dtf_keyed_form_to_json(&part->form),
                     "steps", (json_int_t)part->steps, "waiting", (json_int_t)part->counts[DTF_KEYED_WAITING], "rows",
                     (json_int_t)part->counts[DTF_KEYED_ROWS], "next_stripe", (json_int_t)part->next_stripe, "files",
                     files);
}

typedef struct {
    const char *folder;
    dtf_arena *arena;
    dtf_saved_tables *tables;
    size_t parts_left; // that the manifest has, beyond those of the tables so far
} parser;

static dtf_status parse_file(const parser *self, json_t *json, const dtf_table_part *part, dtf_table_file *file) {
    typedef struct {
        const char *id, *checksums;
        int64_t steps, waiting, rows, stripes, modified;
    } file_fields;
    static const dtf_field fields[] = {
        {DTF_FIELD(file_fields, id, STRING), .required = true},
        {DTF_FIELD(file_fields, steps, INT), .required = true, .max = MOST_STEPS},
        {DTF_FIELD(file_fields, waiting, INT), .required = true, .max = MOST_RECORDS},
        {DTF_FIELD(file_fields, rows, INT), .required = true, .max = MOST_RECORDS},
        {DTF_FIELD(file_fields, stripes, INT), .required = true, .min = 1, .max = DTF_KEY_STRIPES},
        {DTF_FIELD(file_fields, modified, INT), .required = true},
        {DTF_FIELD(file_fields, checksums, STRING), .required = true},
        {0},
    };
    file_fields read;
    DTF_TRY(dtf_fields_parse(fields, json, &read));
    if (strlen(read.id) != 16 || strspn(read.id, "0123456789abcdef") != 16)
        return dtf_invalid("a file's id is 16 hex digits");
    *file = (dtf_table_file){.id = strtoull(read.id, NULL, 16),
                             .steps = read.steps,
                             .counts = {[DTF_KEYED_ROWS] = read.rows, [DTF_KEYED_WAITING] = read.waiting},
                             .stripes = read.stripes,
                             .modified = read.modified,
                             .checksums = read.checksums};
    DTF_AUTO_FREE char *path = dtf_table_file_path(self->folder, file->id);
    file->path = dtf_arena_strdup(self->arena, path);
    int64_t blocks = 0;
    for (dtf_keyed_kind kind = 0; kind < DTF_KEYED_KINDS; kind++) {
        file->bytes += file->counts[kind] * (int64_t)dtf_keyed_record_bytes(&part->form, kind);
        blocks += dtf_ceil_div(file->counts[kind], dtf_table_block_records(&part->form, kind));
    }
    if ((int64_t)strlen(file->checksums) != blocks * DTF_CHECKSUM_DIGITS || file->steps > part->steps)
        return dtf_invalid("the checksums or steps of file %s do not agree with the rest", read.id);
    return DTF_OK;
}

static dtf_status parse_chain(const parser *self, const json_t *files, dtf_table_part *part) {
    if (json_array_size(files) > MOST_FILES)
        return dtf_invalid("a part has at most %d files", MOST_FILES);
    part->file_count = json_array_size(files);
    part->files = DTF_ARENA_ARRAY(self->arena, dtf_table_file, part->file_count);
    int64_t stripes = 0, records[DTF_KEYED_KINDS] = {0};
    for (size_t i = 0; i < part->file_count; i++) {
        DTF_TRY(parse_file(self, json_array_get(files, i), part, &part->files[i]));
        stripes += part->files[i].stripes;
        for (int kind = 0; kind < DTF_KEYED_KINDS; kind++)
            records[kind] += part->files[i].counts[kind];
    }
    if (stripes < DTF_KEY_STRIPES || part->counts[DTF_KEYED_ROWS] > records[DTF_KEYED_ROWS] ||
        part->counts[DTF_KEYED_WAITING] > records[DTF_KEYED_WAITING])
        return dtf_invalid("the files of part %d do not hold all its keys", part->form.part);
    return DTF_OK;
}

static dtf_status find_or_add_table(parser *self, const char *name, dtf_keyed_form form, dtf_saved_table **out) {
    dtf_saved_tables *tables = self->tables;
    dtf_saved_table *table = dtf_map_get(&tables->by_name, name);
    form.part = 0;
    if (table && !dtf_keyed_forms_equal(&table->form, &form))
        return dtf_invalid("its parts differ in their rows, slots or ttl");
    if (!table) {
        if ((size_t)form.parts > self->parts_left)
            return dtf_invalid("some of its %d parts are missing", form.parts);
        self->parts_left -= (size_t)form.parts;
        table = &tables->items[tables->count++];
        *table = (dtf_saved_table){name, form, .parts = DTF_ARENA_ARRAY(self->arena, dtf_table_part, form.parts)};
        dtf_map_put(&tables->by_name, name, table);
    }
    *out = table;
    return DTF_OK;
}

static dtf_status parse_part(parser *self, json_t *json, int shard) {
    typedef struct {
        const char *name;
        json_t *form, *files;
        int64_t steps, waiting, rows, next_stripe;
    } part_fields;
    static const dtf_field fields[] = {
        {DTF_FIELD(part_fields, name, STRING), .required = true},
        {DTF_FIELD(part_fields, form, JSON), .required = true},
        {DTF_FIELD(part_fields, steps, INT), .required = true, .max = MOST_STEPS},
        {DTF_FIELD(part_fields, waiting, INT), .required = true, .max = MOST_RECORDS},
        {DTF_FIELD(part_fields, rows, INT), .required = true, .max = MOST_RECORDS},
        {DTF_FIELD(part_fields, next_stripe, INT), .required = true, .max = DTF_KEY_STRIPES - 1},
        {DTF_FIELD(part_fields, files, JSON), .required = true},
        {0},
    };
    part_fields read;
    DTF_TRY(dtf_fields_parse(fields, json, &read));
    dtf_table_part part = {.shard = shard,
                           .steps = read.steps,
                           .next_stripe = read.next_stripe,
                           .counts = {[DTF_KEYED_ROWS] = read.rows, [DTF_KEYED_WAITING] = read.waiting}};
    DTF_TRY(dtf_keyed_form_from_json(read.form, &part.form));
    DTF_TRY(parse_chain(self, read.files, &part));
    dtf_saved_table *table = NULL;
    DTF_TRY(find_or_add_table(self, read.name, part.form, &table));
    if (table->parts[part.form.part].file_count)
        return dtf_invalid("it has part %d twice", part.form.part);
    table->parts[part.form.part] = part;
    table->steps = DTF_MAX(table->steps, part.steps);
    for (int kind = 0; kind < DTF_KEYED_KINDS; kind++)
        table->counts[kind] += part.counts[kind];
    for (size_t i = 0; i < part.file_count; i++)
        if (!dtf_checked_add(table->bytes, part.files[i].bytes, &table->bytes))
            return dtf_invalid("it is too large");
    return DTF_OK;
}

// No part comes twice, and the tables together have room for no more than there are, so none is missing.
dtf_status dtf_saved_tables_parse(const char *folder, const json_t *shards, dtf_arena *arena,
                                  dtf_saved_tables *tables) {
    parser self = {folder, arena, tables, 0};
    size_t shard, i;
    json_t *record, *part;
    json_array_foreach (shards, shard, record)
        self.parts_left += json_array_size(json_object_get(record, "tables"));
    tables->items = DTF_ARENA_ARRAY(arena, dtf_saved_table, self.parts_left);
    json_array_foreach (shards, shard, record)
        json_array_foreach (json_object_get(record, "tables"), i, part)
            DTF_TRY_IN(parse_part(&self, part, (int)shard), "table \"%s\"", dtf_json_string_at(part, "name"));
    return DTF_OK;
}
