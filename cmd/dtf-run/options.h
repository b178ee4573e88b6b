// dtf-run's command line.
#pragma once

#include "common/task_flags.h"

#define PROGRAM "dtf-run"

enum { NOT_GIVEN = -1 };

typedef struct {
    const char *graph; // or NULL

    const char *master;  // from DTF_MASTER too, unless another place to run is given
    int64_t ps, workers; // or NOT_GIVEN
    int launcher;        // a dtf_launcher, or NOT_GIVEN
    dtf_task_flags task;
    dtf_credential_options access;
    double timeout, grace;

    dtf_words sets;
    int mode;      // a dtf_mode, or NOT_GIVEN
    int64_t steps; // or NOT_GIVEN
    const char *data_dir;
    int64_t log_every;
    bool json;
    const char *trace, *trace_steps;
    const char *logdir;

    const char *init, *export, *checkpoint_dir, *checkpoint_every;
    dtf_words init_renames;
    bool init_partly;
    int64_t checkpoint_steps, keep; // 0 if not given
    double checkpoint_seconds;      // likewise
    bool continues;

    dtf_words fetches, targets, feeds;
    int64_t repeat; // 0 if not given
    bool eval;
    dtf_words predictions, carried;
    const char *input, *output;

    const char *reset, *attach, *cancel;
    bool detach, shutdown;

    bool answered; // --help or --version
} run_options;

// Makes every check that needs no file. The options must be freed even after a failure.
DTF_MUST_USE dtf_status run_options_parse(int argc, char **argv, run_options *options);
void run_options_free(run_options *options);

// True if the flags ask for nodes to be run in place of training.
bool run_options_fetch(const run_options *options);
