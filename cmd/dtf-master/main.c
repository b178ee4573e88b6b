#include "common/server.h"

int main(int argc, char **argv) {
    static const dtf_server_program program = {
        .program = "dtf-master",
        .summary = "A master that is not a task: it takes runs from dtf-run and drives the tasks.",
        .example = "dtf-master --cluster_spec 'ps|localhost:2222,worker|localhost:2223' \\\n"
                   "    --listen 127.0.0.1:2220",
    };
    return dtf_server_main(&program, argc, argv);
}
