#include "task_flags.h"

const char *const dtf_transport_names[] = {"auto", "tcp", NULL};

const dtf_flag dtf_task_flag_group[] = {
    {DTF_FLAG("threads", dtf_task_flags, threads, INT), .min = 1, .max = 4096, .value = "N",
     .help = "a task's computing threads (its share of the cores)"},
    {DTF_FLAG("transport", dtf_task_flags, transport, CHOICE), .choices = dtf_transport_names,
     .help = "how tensors travel; auto is TCP for now"},
    {DTF_FLAG("cache-dir", dtf_task_flags, cache_dir, STRING), .value = "DIR",
     .help = "where decoded data is kept (~/.cache/dtf)"},
    {0},
};

const dtf_flag dtf_credential_flag_group[] = {
    {DTF_FLAG("token-file", dtf_credential_options, token_file, STRING), .value = "FILE",
     .help = "the cluster's token (DTF_TOKEN, ~/.config/dtf/token)"},
    {DTF_FLAG("tls", dtf_credential_options, tls_dir, STRING), .value = "DIR",
     .help = "use a site's own ca.crt, tls.crt and tls.key"},
    {0},
};
