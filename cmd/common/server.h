// The whole of dtf-ps, dtf-worker and dtf-master, which differ only in their job.
#pragma once

#include <stdbool.h>

typedef struct {
    const char *program, *summary, *example;
    const char *default_job; // NULL for a master alone
    bool can_join;
} dtf_server_program;

// Returns the exit code.
int dtf_server_main(const dtf_server_program *program, int argc, char **argv);
