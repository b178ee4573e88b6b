// The placement document of a lowered program's first routine: where everything is and why, and what that costs each
// task.
//
//   {"mode", "action", "replicas", "slices", "passes", "keeps_slices", "workers_left_out", "warnings": [text],
//    "nodes": [{"name", "op", "device", "why", "kind", "label", "inputs": [names]}],
//    "collectives": [{"kind", "tensor", "bytes", "to", "why"}],
//    "edges": [{"from", "to": full device names, "tensor", "what", "bytes", "once"}],
//    "tasks": [{"name", "variable_bytes", "slot_bytes", "memory_bytes", "bytes_per_step", "bytes_received_per_step"}]}
//
// A node's kind is "user", "variable", "replica" (a user's node in a later replica), "gradient" or "runtime". Of many
// workers only the first few are written out, and each of the others is given the figures of the last that is like it.
#pragma once

#include <stdio.h>

#include "lower/program.h"

typedef enum {
    DTF_DESCRIBE_MODEL, // the file's nodes alone, and no edges or tasks
    DTF_DESCRIBE_COSTS, // with edges and tasks, and in "added_nodes" how many nodes are left out
    DTF_DESCRIBE_ALL,
} dtf_detail;

// About the most memory that DTF_DESCRIBE_ALL takes, which grows with the replicas, though the program does not.
double dtf_description_bytes(const dtf_program *program);

json_t *dtf_program_describe(const dtf_program *program, dtf_detail detail);

// Writes all of it as JSON, a node at a time: a large graph's would take several times the memory of its program.
void dtf_program_write_description(const dtf_program *program, FILE *file, size_t json_flags);
