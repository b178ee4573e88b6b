#include "data/parquet_shard.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/json.h"
#include "formats/parquet/codec.h"

typedef struct {
    DTF_VEC(const char *) names;
    DTF_VEC(bool) lists, aside;
} cell_table;

static void free_cells(cell_table *cells) {
    free(cells->names.items);
    free(cells->lists.items);
    free(cells->aside.items);
}

static void add_cell(cell_table *cells, dtf_arena *arena, const char *name, bool list, bool aside) {
    json_auto_t *utf8 = dtf_json_text(name);
    DTF_PUSH(&cells->names, dtf_arena_strdup(arena, json_string_value(utf8)));
    DTF_PUSH(&cells->lists, list);
    DTF_PUSH(&cells->aside, aside);
}

// Undoes percent-encoding.
static char *unescape(dtf_arena *arena, const char *at, const char *end) {
    char *text = dtf_arena_alloc(arena, (size_t)(end - at) + 1, 1);
    for (char *out = text; at < end; out++) {
        bool escape = *at == '%' && end - at > 2 && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        *out = escape ? (char)strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at;
        at += escape ? 3 : 1;
    }
    return text;
}

// A folder's name has no type. Only what may be a number, a date or a truth value is left to be read as one.
static dtf_value partition_value(const char *text) {
    if (strcmp(text, "__HIVE_DEFAULT_PARTITION__") == 0 || strcmp(text, "NULL") == 0)
        return (dtf_value){.kind = DTF_VALUE_NULL};
    bool open = isdigit((unsigned char)text[text[0] == '-']) || !strcasecmp(text, "true") || !strcasecmp(text, "false");
    return (dtf_value){.kind = open ? DTF_VALUE_CELL : DTF_VALUE_TEXT, .text = text, .length = strlen(text)};
}

// Each folder NAME=VALUE in this part of the path is a cell, unless an earlier one has the name.
static void add_partitions(dtf_parquet_shard *shard, const char *at, const char *end, bool aside, cell_table *cells) {
    for (const char *slash; (slash = memchr(at, '/', (size_t)(end - at))); at = slash + 1) {
        const char *equals = memchr(at, '=', (size_t)(slash - at));
        if (!equals || equals == at)
            continue;
        const char *name = unescape(&shard->arena, at, equals);
        bool known = false;
        DTF_EACH (other, &cells->names)
            known = known || strcmp(*other, name) == 0;
        if (known)
            continue;
        add_cell(cells, &shard->arena, name, false, aside);
        DTF_PUSH(&shard->partitions, partition_value(unescape(&shard->arena, equals + 1, slash)));
    }
}

// Where a shard has only nulls, pandas cannot know that they stand for lists.
static bool holds_lists(const dtf_parquet_column *column, const dtf_choice *first) {
    for (size_t i = 0; column->meaning == DTF_PARQUET_NOTHING && first && i < first->header.cells; i++)
        if (first->header.lists[i] && strcmp(first->header.names[i], column->name) == 0)
            return true;
    return column->depth > 0;
}

dtf_status dtf_parquet_shard_open(const dtf_decoding *decoding, const dtf_data_file *entry, const dtf_choice *first,
                                  dtf_parquet_shard *shard) {
    *shard = (dtf_parquet_shard){.entry = entry};
    if (entry->bytes > 0)
        DTF_TRY(dtf_parquet_open(entry->path, &shard->file));
    // The schema of an empty shard is often not its fellows'.
    if (shard->file.rows == 0)
        return DTF_OK;
    DTF_CLEANUP(free_cells) cell_table cells = {0};
    DTF_EACH (column, &shard->file.columns)
        add_cell(&cells, &shard->arena, column->name, holds_lists(column, first), column->is_index);
    const char *below = entry->path + entry->base_length;
    add_partitions(shard, below, below + strlen(below), false, &cells);
    add_partitions(shard, entry->path, below, true, &cells);
    if (cells.names.count == 0)
        return dtf_invalid("%s has no columns", entry->path);
    dtf_header header = {
        .names = cells.names.items, .lists = cells.lists.items, .aside = cells.aside.items, .cells = cells.names.count};
    DTF_TRY_IN(dtf_choose_cells(decoding, &header, first, &shard->choice), "%s", entry->path);
    for (size_t i = 0; i < decoding->count; i++) {
        DTF_EACH (cell, &shard->choice.chosen[i]) {
            const dtf_parquet_column *column = dtf_parquet_shard_column(shard, *cell);
            if (column)
                DTF_TRY_IN(dtf_parquet_check_readable(column), "%s: %s", entry->path,
                           dtf_cell_text(&header, *cell).chars);
        }
    }
    return DTF_OK;
}

void dtf_parquet_shard_close(dtf_parquet_shard *shard) {
    dtf_parquet_close(&shard->file);
    dtf_choice_free(&shard->choice);
    free(shard->partitions.items);
    dtf_arena_free(&shard->arena);
    *shard = (dtf_parquet_shard){0};
}

// Those of the chosen columns in the first row group, as "snappy" or "snappy, zstd".
static json_t *describe_codecs(const dtf_parquet_shard *shard) {
    bool used[DTF_PARQUET_LZ4_RAW + 1] = {0};
    for (size_t i = 0; i < shard->choice.column_count; i++) {
        DTF_EACH (cell, &shard->choice.chosen[i]) {
            const dtf_parquet_column *column = dtf_parquet_shard_column(shard, *cell);
            if (column)
                used[shard->file.groups.items->chunks[column->leaf].codec] = true;
        }
    }
    DTF_AUTO_FREE dtf_text names = {0};
    for (int codec = 0; codec < (int)DTF_COUNT(used); codec++)
        if (used[codec])
            dtf_text_printf(&names, "%s%s", names.length ? ", " : "", dtf_parquet_codec_name(codec));
    return json_string(names.length ? names.chars : "none");
}

void dtf_parquet_shard_end(const dtf_parquet_shard *shard, dtf_decoding *decoding) {
    json_t *header = json_array(), *types = json_array();
    for (size_t cell = 0; cell < shard->choice.header.cells; cell++) {
        const dtf_parquet_column *column = dtf_parquet_shard_column(shard, cell);
        json_array_append_new(header, json_string(shard->choice.header.names[cell]));
        json_array_append_new(types, json_string(column ? column->type : "partition"));
    }
    dtf_decoding_end_path(decoding, shard->entry->bytes,
                          json_pack("{s:o, s:I, s:o, s:o, s:o}", "compression", describe_codecs(shard), "row_groups",
                                    (json_int_t)shard->file.groups.count, "created_by",
                                    dtf_json_text(shard->file.created_by), "header", header, "types", types));
    dtf_choice_add_facts(&shard->choice, decoding);
}
