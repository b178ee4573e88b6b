// The layout of a checkpoint's files, which dtf-checkpoint(5) describes. Internal to this module.
#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/folder.h"

#define DTF_MANIFEST_NAME "manifest.json"
#define DTF_BEST_NAME "best.json"

char *dtf_shard_path(const char *folder, int64_t number);

// One shard's record and its pieces, as they travel to the commit and lie in the manifest.
json_t *dtf_manifest_shard(int number, int64_t bytes, const dtf_text *header);
json_t *dtf_manifest_piece(const dtf_checkpoint_piece *piece, int64_t offset, const char *checksums);

// An object's bytes behind their checksum, and back. `path` is for messages.
DTF_MUST_USE dtf_status dtf_seal_json(const json_t *object, dtf_text *out);
DTF_MUST_USE dtf_status dtf_unseal_json(const char *path, const char *bytes, size_t length, json_t **object);

// The manifest's bytes, with their checksum.
DTF_MUST_USE dtf_status dtf_manifest_format(const dtf_checkpoint_heading *heading, json_t *shards, dtf_text *out);

// Checks all that the bytes say, and opens no file. `folder` is where the shards are.
DTF_MUST_USE dtf_status dtf_manifest_parse(const char *folder, const char *bytes, size_t length, dtf_checkpoint **out);
