// Each verb gathers one JSON document. --json prints it, and the verb's tables are made from it alone.
#pragma once

#include "base/json.h"
#include "common/task_flags.h"
#include "front/job.h"

enum { NOT_GIVEN = -1 };

#define OUTPUT_JSON_FLAGS (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(9))

typedef struct {
    const char *operand; // what follows the verb, or NULL
    const char *master, *data_dir, *cache_dir;
    int64_t ps, workers, gpus; // or NOT_GIVEN
    dtf_words sets;
    bool json, dot, all, watch;
    double timeout;
    double seconds; // or NOT_GIVEN
    const char *trace;
    dtf_credential_options access;
} inspect_options;

// The flags that only some verbs take.
enum {
    TAKES_MASTER = 1 << 0,
    TAKES_SET = 1 << 1,
    TAKES_PLACEMENT = 1 << 2,
    TAKES_DATA = 1 << 3,
    TAKES_WATCH = 1 << 4,
    TAKES_SAMPLE = 1 << 5,
    TAKES_TOKEN = 1 << 6, // without a master
};

typedef struct {
    const char *name;
    const char *operand; // as the usage names it, or NULL
    bool operand_optional;
    unsigned takes;
    // With --json it may write a large document itself, and give none.
    dtf_status (*gather)(const inspect_options *options, json_t **document);
    void (*print)(const inspect_options *options, json_t *document);
    dtf_status (*judge)(json_t *document); // optional: a finding that fails the program, once all is printed
    const char *summary, *example;         // for --help
} inspect_verb;

extern const inspect_verb cluster_verb, runs_verb, variables_verb, placement_verb, profile_verb, checkpoint_verb,
    data_verb, model_verb, devices_verb, ops_verb, certificate_verb;

DTF_MUST_USE dtf_status gather_document(const inspect_verb *verb, const inspect_options *options, json_t **document);
void print_json(const json_t *document);
DTF_MUST_USE dtf_status flush_output(void);

// Returns only with an error.
DTF_MUST_USE dtf_status watch(const inspect_verb *verb, const inspect_options *options);

// GET from the master that --master or DTF_MASTER names.
DTF_MUST_USE dtf_status ask_master(const inspect_options *options, const char *path, json_t **document);

// GET /v1/runs/ID/SUBJECT, from whichever of the cluster's masters has the run.
DTF_MUST_USE dtf_status ask_about_run(const inspect_options *options, const char *id, const char *subject,
                                      json_t **document);

// The graph file that the operand names, after --set.
DTF_MUST_USE dtf_status read_job(const inspect_options *options, dtf_job **job);

// A placement document, for Graphviz.
void print_dot(json_t *placement, bool all);

// Whether a placement's node is one that the graph file has.
bool is_users_node(const json_t *node);

// `item` is each element of the list `object[key]` in turn.
#define EACH_AT(item, object, key) \
    for (size_t item##_index = 0; ((item) = json_array_get(json_object_get(object, key), item##_index)); item##_index++)
