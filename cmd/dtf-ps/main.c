#include "common/server.h"

int main(int argc, char **argv) {
    static const dtf_server_program program = {
        .program = "dtf-ps",
        .summary = "A parameter server: a task that holds variables and applies updates to them.",
        .example = "dtf-ps --cluster_spec 'ps|localhost:2222,worker|localhost:2223' --task_index 0",
        .default_job = "ps",
    };
    return dtf_server_main(&program, argc, argv);
}
