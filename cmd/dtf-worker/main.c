#include "common/server.h"

int main(int argc, char **argv) {
    static const dtf_server_program program = {
        .program = "dtf-worker",
        .summary = "A worker: a task that reads data and computes. It also serves as a master.",
        .example = "dtf-worker --cluster_spec 'ps|localhost:2222,worker|localhost:2223' \\\n"
                   "    --task_index 0",
        .default_job = "worker",
        .can_join = true,
    };
    return dtf_server_main(&program, argc, argv);
}
