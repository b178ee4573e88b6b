// The options that say what a source's values mean, as against how its files are laid out: which of them pass from
// training to another source, and when two sources contradict each other. All work on objects of options.
#pragma once

#include "data/source.h"

#define DTF_ENTRY_FIT "fit"
#define DTF_ENTRY_NAMES "names"
#define DTF_ENTRY_LABELS "labels"

// A new object with those of a source's options, or of a coding's entry.
json_t *dtf_meaning_of(const json_t *source);

// Those formats, as bits, that accept all the options.
unsigned dtf_meaning_formats(const json_t *source);

typedef enum {
    DTF_INHERIT_ALL,
    DTF_INHERIT_CODING, // only what decides the number that a value gets
} dtf_inheritance;

// Gives `own` the options of `trained` that it leaves out and that one of the formats accepts.
void dtf_inherit_meaning(json_t *own, const json_t *trained, unsigned formats, dtf_inheritance inheritance);

typedef struct {
    const char *own, *trained; // for messages: "data.eval", "the model"
    bool by_place;             // classes may be spelt otherwise
    bool first_release;        // "verbatim" may be added
} dtf_comparison;

// `trained` may have a "fit".
DTF_MUST_USE dtf_status dtf_check_same_meaning(const json_t *own, const json_t *trained, dtf_comparison how);

// Lists of columns, by name or number.
DTF_MUST_USE dtf_status dtf_check_same_order(json_t *own, json_t *trained, dtf_comparison how);
