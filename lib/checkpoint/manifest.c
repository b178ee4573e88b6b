#include "checkpoint/manifest.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"

// Every version starts with these bytes around a checksum of all that follows. It is checked before the version is
// read, so that damage cannot pass for a newer format.
#define SEAL_START "{\"checksum\":\""
#define SEAL_END "\",\n"

enum { SEAL_BYTES = sizeof SEAL_START - 1 + DTF_CHECKSUM_DIGITS + sizeof SEAL_END - 1 };

#define LARGEST_OFFSET 0x1p60

char *dtf_shard_path(const char *folder, int64_t number) {
    DTF_AUTO_FREE char *name = dtf_format("shard-%" PRId64 ".safetensors", number);
    return dtf_path_join(folder, name);
}

json_t *dtf_manifest_shard(int number, int64_t bytes, const dtf_text *header) {
    return json_pack("{s:i, s:I, s:I, s:s, s:[]}", "number", number, "bytes", (json_int_t)bytes, "header_bytes",
                     (json_int_t)header->length, "header_checksum", dtf_checksum(header->chars, header->length).chars,
                     "pieces");
}

json_t *dtf_manifest_piece(const dtf_checkpoint_piece *piece, int64_t offset, const char *checksums) {
    return json_pack("{s:s, s:s, s:s, s:o, s:I, s:I, s:I, s:s}", "key", piece->key, "variable", piece->variable, "slot",
                     piece->slot, "spec", dtf_spec_to_json(&piece->spec), "first_row", (json_int_t)piece->first_row,
                     "rows", (json_int_t)piece->rows, "offset", (json_int_t)offset, "checksums", checksums);
}

static dtf_phrase seal(const char *rest, size_t length) {
    dtf_phrase start;
    (void)snprintf(start.chars, sizeof start.chars, SEAL_START "%.16s" SEAL_END, dtf_checksum(rest, length).chars);
    return start;
}

dtf_status dtf_seal_json(const json_t *object, dtf_text *out) {
    DTF_AUTO_FREE char *members = json_dumps(object, JSON_COMPACT | JSON_EMBED);
    if (!members)
        return dtf_fail(DTF_FAILED, "cannot put the checkpoint's description into JSON");
    DTF_AUTO_FREE char *rest = dtf_format("%s}\n", members);
    dtf_text_printf(out, "%s%s", seal(rest, strlen(rest)).chars, rest);
    return DTF_OK;
}

dtf_status dtf_unseal_json(const char *path, const char *bytes, size_t length, json_t **object) {
    if (length < SEAL_BYTES || memcmp(bytes, seal(bytes + SEAL_BYTES, length - SEAL_BYTES).chars, SEAL_BYTES) != 0)
        return dtf_fail(DTF_FAILED, "%s is damaged: it does not match its checksum", path);
    // Its checksum is right, so what cannot be read is too large, and not damaged.
    return dtf_context(dtf_json_parse(bytes, length, DTF_JSON_MAX_MEMORY, object), "%s", path);
}

dtf_status dtf_manifest_format(const dtf_checkpoint_heading *heading, json_t *shards, dtf_text *out) {
    const dtf_rated_checkpoint *good = &heading->last_good;
    json_auto_t *manifest = json_pack("{s:i, s:I, s:O, s:o, s:o*, s:o*, s:o*, s:O}", "version", DTF_CHECKPOINT_VERSION,
                                      "step", (json_int_t)heading->step, "facts", heading->facts, "order",
                                      dtf_checkpoint_order_to_json(&heading->order), "loss", json_real(heading->loss),
                                      "last_good_step", good->step < 0 ? NULL : json_integer(good->step),
                                      "last_good_loss", json_real(good->loss), "shards", shards);
    return dtf_seal_json(manifest, out);
}

typedef struct {
    const char *key, *variable, *slot, *checksums;
    json_t *spec;
    int64_t first_row, rows, offset;
} piece_fields;

typedef struct {
    size_t tensor;
    dtf_checkpoint_extent extent;
} owned_extent;

typedef DTF_VEC(owned_extent) owned_extents;

static dtf_status find_or_add_tensor(dtf_checkpoint *checkpoint, const piece_fields *piece,
                                     dtf_checkpoint_tensor **out) {
    dtf_spec spec;
    DTF_TRY(dtf_spec_from_json(piece->spec, &spec));
    dtf_checkpoint_tensor *tensor = dtf_map_get(&checkpoint->by_key, piece->key);
    if (!tensor) {
        tensor = &checkpoint->tensors[checkpoint->tensor_count++];
        *tensor =
            (dtf_checkpoint_tensor){.key = piece->key, .variable = piece->variable, .slot = piece->slot, .spec = spec};
        dtf_map_put(&checkpoint->by_key, piece->key, tensor);
    }
    if (spec.dtype != tensor->spec.dtype || spec.text_width != tensor->spec.text_width ||
        !dtf_shape_equal(&spec.shape, &tensor->spec.shape))
        return dtf_invalid("one piece is of %s, another of %s", dtf_spec_text(&spec).chars,
                           dtf_spec_text(&tensor->spec).chars);
    if (strcmp(piece->variable, tensor->variable) != 0 || strcmp(piece->slot, tensor->slot) != 0)
        return dtf_invalid("both \"%s\" and \"%s\" have a tensor of this key", piece->variable, tensor->variable);
    *out = tensor;
    return DTF_OK;
}

// `*end` is where the shard's pieces so far end. They leave no gap, so that every byte is under a checksum.
static dtf_status parse_piece(dtf_checkpoint *checkpoint, json_t *json, int shard, int64_t *end, owned_extents *all) {
    static const dtf_field fields[] = {
        {DTF_FIELD(piece_fields, key, STRING), .required = true},
        {DTF_FIELD(piece_fields, variable, STRING), .required = true},
        {DTF_FIELD(piece_fields, slot, STRING), .required = true},
        {DTF_FIELD(piece_fields, spec, JSON), .required = true},
        {DTF_FIELD(piece_fields, first_row, INT), .required = true, .max = LARGEST_OFFSET},
        {DTF_FIELD(piece_fields, rows, INT), .required = true, .max = LARGEST_OFFSET},
        {DTF_FIELD(piece_fields, offset, INT), .required = true, .max = LARGEST_OFFSET},
        {DTF_FIELD(piece_fields, checksums, STRING), .required = true},
        {0},
    };
    piece_fields piece;
    DTF_TRY(dtf_fields_parse(fields, json, &piece));
    dtf_checkpoint_tensor *tensor = NULL;
    DTF_TRY(find_or_add_tensor(checkpoint, &piece, &tensor));
    if (piece.first_row + piece.rows > dtf_spec_rows(&tensor->spec))
        return dtf_invalid("a piece goes past the last row");
    int64_t bytes = piece.rows * dtf_spec_row_bytes(&tensor->spec);
    if (piece.offset != *end ||
        (int64_t)strlen(piece.checksums) != DTF_CHECKSUM_DIGITS * dtf_ceil_div(bytes, DTF_CHECKPOINT_BLOCK_BYTES))
        return dtf_invalid("a piece's offset or checksums do not agree with its size");
    *end += bytes;
    if (piece.rows > 0)
        DTF_PUSH(all, (owned_extent){(size_t)(tensor - checkpoint->tensors),
                                     {shard, piece.first_row, piece.rows, piece.offset, piece.checksums}});
    return DTF_OK;
}

static dtf_status parse_shard(dtf_checkpoint *checkpoint, json_t *json, int index, owned_extents *all) {
    typedef struct {
        int64_t number, bytes, header_bytes;
        const char *header_checksum;
        json_t *pieces, *tables;
    } shard_fields;
    static const dtf_field fields[] = {
        {DTF_FIELD(shard_fields, number, INT), .required = true, .max = INT32_MAX},
        {DTF_FIELD(shard_fields, bytes, INT), .required = true, .max = LARGEST_OFFSET},
        {DTF_FIELD(shard_fields, header_bytes, INT), .required = true, .max = 1 << 27},
        {DTF_FIELD(shard_fields, header_checksum, STRING), .required = true},
        {DTF_FIELD(shard_fields, pieces, JSON), .required = true},
        {DTF_FIELD(shard_fields, tables, JSON)},
        {0},
    };
    shard_fields shard;
    DTF_TRY(dtf_fields_parse(fields, json, &shard));
    DTF_AUTO_FREE char *path = dtf_shard_path(checkpoint->path, shard.number);
    checkpoint->shards[index] = (dtf_checkpoint_shard){dtf_arena_strdup(&checkpoint->arena, path), shard.bytes,
                                                       shard.header_bytes, shard.header_checksum};
    int64_t end = shard.header_bytes;
    size_t i;
    json_t *piece;
    json_array_foreach (shard.pieces, i, piece)
        DTF_TRY_IN(parse_piece(checkpoint, piece, index, &end, all), "\"%s\"", dtf_json_string_at(piece, "key"));
    if (end != shard.bytes || strlen(shard.header_checksum) != DTF_CHECKSUM_DIGITS)
        return dtf_invalid("the record of shard %" PRId64 " does not agree with its pieces", shard.number);
    return DTF_OK;
}

static int by_tensor_and_row(const void *left, const void *right) {
    const owned_extent *a = left, *b = right;
    if (a->tensor != b->tensor)
        return a->tensor < b->tensor ? -1 : 1;
    return (a->extent.first_row > b->extent.first_row) - (a->extent.first_row < b->extent.first_row);
}

static dtf_status deal_extents(dtf_checkpoint *checkpoint, owned_extents *all) {
    if (all->count)
        qsort(all->items, all->count, sizeof *all->items, by_tensor_and_row);
    dtf_checkpoint_extent *extents = DTF_ARENA_ARRAY(&checkpoint->arena, dtf_checkpoint_extent, all->count);
    for (size_t t = 0, next = 0; t < checkpoint->tensor_count; t++) {
        dtf_checkpoint_tensor *tensor = &checkpoint->tensors[t];
        tensor->extents = extents + next;
        int64_t row = 0;
        for (; next < all->count && all->items[next].tensor == t; next++) {
            extents[next] = all->items[next].extent;
            if (extents[next].first_row < row)
                return dtf_invalid("row %" PRId64 " of \"%s\" is in two pieces", extents[next].first_row, tensor->key);
            if (extents[next].first_row > row)
                break;
            row += extents[next].rows;
            tensor->extent_count++;
        }
        if (row != dtf_spec_rows(&tensor->spec))
            return dtf_invalid("row %" PRId64 " of \"%s\" is in no piece", row, tensor->key);
    }
    return DTF_OK;
}

static dtf_status parse_contents(dtf_checkpoint *checkpoint) {
    typedef struct {
        const char *checksum;
        int64_t version, step, last_good_step;
        json_t *facts, *order, *shards;
        double loss, last_good_loss;
    } manifest_fields;
    static const dtf_field fields[] = {
        {DTF_FIELD(manifest_fields, checksum, STRING), .required = true},
        {DTF_FIELD(manifest_fields, version, INT), .required = true, .min = 1, .max = DTF_CHECKPOINT_VERSION},
        {DTF_FIELD(manifest_fields, step, INT), .required = true, .max = 0x1p63},
        {DTF_FIELD(manifest_fields, facts, JSON), .required = true},
        {DTF_FIELD(manifest_fields, order, JSON)},
        {DTF_FIELD(manifest_fields, loss, REAL), .fallback = NAN},
        {DTF_FIELD(manifest_fields, last_good_step, INT), .max = 0x1p63, .fallback = -1},
        {DTF_FIELD(manifest_fields, last_good_loss, REAL), .fallback = NAN},
        {DTF_FIELD(manifest_fields, shards, JSON), .required = true},
        {0},
    };
    manifest_fields manifest;
    DTF_TRY(dtf_fields_parse(fields, checkpoint->manifest, &manifest));
    if (!json_is_object(manifest.facts) || !json_is_array(manifest.shards))
        return dtf_invalid("expected an object of \"facts\" and a list of \"shards\"");
    if (manifest.version > 1)
        DTF_TRY_IN(dtf_checkpoint_order_from_json(manifest.order, &checkpoint->order), "\"order\"");
    if (checkpoint->order.first_step > manifest.step)
        return dtf_invalid("its data began after its step");
    checkpoint->checksum = manifest.checksum;
    checkpoint->loss = manifest.loss;
    checkpoint->last_good = (dtf_rated_checkpoint){manifest.last_good_step, manifest.last_good_loss};
    checkpoint->step = manifest.step;
    checkpoint->facts = manifest.facts;
    checkpoint->shard_count = (int)json_array_size(manifest.shards);
    checkpoint->shards = DTF_ARENA_ARRAY(&checkpoint->arena, dtf_checkpoint_shard, checkpoint->shard_count);
    size_t i, pieces = 0;
    json_t *shard;
    json_array_foreach (manifest.shards, i, shard)
        pieces += json_array_size(json_object_get(shard, "pieces"));
    checkpoint->tensors = DTF_ARENA_ARRAY(&checkpoint->arena, dtf_checkpoint_tensor, pieces);
    DTF_AUTO_FREE owned_extents all = {0};
    json_array_foreach (manifest.shards, i, shard)
        DTF_TRY(parse_shard(checkpoint, shard, (int)i, &all));
    DTF_TRY(dtf_saved_tables_parse(checkpoint->path, manifest.shards, &checkpoint->arena, &checkpoint->tables));
    DTF_EACH (table, &checkpoint->tables)
        if (dtf_checkpoint_find(checkpoint, table->name))
            return dtf_invalid("\"%s\" is both a table and a tensor", table->name);
    return deal_extents(checkpoint, &all);
}

static dtf_status parse(dtf_checkpoint *checkpoint, const char *bytes, size_t length) {
    DTF_AUTO_FREE char *path = dtf_path_join(checkpoint->path, DTF_MANIFEST_NAME);
    DTF_TRY(dtf_unseal_json(path, bytes, length, &checkpoint->manifest));
    int64_t version = dtf_json_int_at(checkpoint->manifest, "version");
    if (version > DTF_CHECKPOINT_VERSION)
        return dtf_invalid("%s has format version %" PRId64 ", and this dtf reads up to %d; use a newer dtf",
                           checkpoint->path, version, DTF_CHECKPOINT_VERSION);
    dtf_status status = dtf_context(parse_contents(checkpoint), "%s", path);
    if (status)
        status->code = DTF_FAILED;
    return status;
}

dtf_status dtf_manifest_parse(const char *folder, const char *bytes, size_t length, dtf_checkpoint **out) {
    dtf_checkpoint *checkpoint = DTF_NEW(dtf_checkpoint);
    checkpoint->manifest_fd = -1;
    checkpoint->path = dtf_arena_strdup(&checkpoint->arena, folder);
    dtf_status status = parse(checkpoint, bytes, length);
    if (status)
        dtf_checkpoint_close(checkpoint);
    else
        *out = checkpoint;
    return status;
}
