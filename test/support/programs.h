// Compiles jobs for made-up clusters, and checks what must hold for every program.
#pragma once

#include "exec/partition.h"
#include "lower/compile.h"
#include "support/jobs.h"

// Tasks are numbered with the ps tasks first.
typedef struct {
    const char *text; // as for jobs_json
    int ps, workers, cpus, gpus;
    dtf_compile_request request;
    bool only_compiled; // neither expanded, checked nor described

    dtf_topology topology;
    dtf_program *program;
    json_t *described;
    dtf_routine *own; // by task: its part of the first routine
} compilation;

#define COMPILATION DTF_CLEANUP(programs_release) compilation

void programs_release(compilation *self);

// `settings` are carried out as by --set, and end with NULL. A program that results has passed the checks.
dtf_status programs_compile_with(compilation *self, const char *const *settings);

#define programs_try(self, ...) programs_compile_with(self, (const char *[]){"version=1", ##__VA_ARGS__, NULL})
#define programs_compile(self, ...) assert_succeeds(programs_try(self, ##__VA_ARGS__))

// What the task makes of the routines that the master would register on it.
dtf_partition programs_partition(const compilation *self, int task);

enum { ANY_TASK = -1 };

// How many nodes of the first routine have this op, once it is expanded. `label` may be NULL for any.
int programs_count(const compilation *self, int task, const char *op, const char *label);

// A number from the task's entry in the placement document.
int64_t programs_figure(const compilation *self, int task, const char *key);
