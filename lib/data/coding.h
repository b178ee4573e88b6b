// How a model's data was coded, as checkpoints and exports keep it; dtf-features(5) describes the JSON.
//
// It is {"placeholders": {NAME: ENTRY}, "first_release": true}. An entry has the source's options of meaning, the
// "names" of its columns, its "fit", and whether it is a loss's "labels".
#pragma once

#include "data/dataset.h"

#define DTF_CODING_METADATA "dtf.coding"

DTF_MUST_USE dtf_status dtf_coding_check(json_t *coding);

// A new reference to the coding that a model was stored with; or for NULL, to that of one from the first release.
json_t *dtf_coding_or_first_release(json_t *stored);

// False for NULL, and for one that says nothing of any placeholder.
bool dtf_coding_has_entries(const json_t *coding);

// A new object with an entry for each column, by placeholder.
json_t *dtf_dataset_coding_entries(const dtf_dataset *dataset);

// A new coding: `coding`, which may be NULL, with those entries in place of its own.
json_t *dtf_coding_with_entries(const json_t *coding, json_t *entries);

// A new coding, for a model whose last layer is learnt anew.
json_t *dtf_coding_without_labels(const json_t *coding);

// A new source that is bound by what the coding says of the placeholder. The coding may be NULL.
json_t *dtf_source_with_coding(json_t *source, const char *placeholder, const json_t *coding);

// The texts that a placeholder's indexes stand for, or NULL.
json_t *dtf_coding_classes(const json_t *coding, const char *placeholder);
