// The certificate verb: what curl and Prometheus need to verify a task from another host.
#include <stdio.h>

#include "inspect.h"
#include "net/keys.h"

static dtf_status gather_certificate(const inspect_options *options, json_t **document) {
    if (options->access.tls_dir)
        return dtf_invalid("tasks that run with --tls show the site's certificates: verify them with %s/ca.crt",
                           options->access.tls_dir);
    DTF_CLEANUP(dtf_credentials_free) dtf_credentials credentials = {0};
    DTF_TRY(dtf_credentials_load(&options->access, &credentials));
    const dtf_keys *keys;
    DTF_TRY(dtf_keys_of(&credentials, &keys));
    *document = json_pack("{s:s, s:s, s:s}", "server_name", keys->cluster.name.chars, "pin", keys->cluster.pin.chars,
                          "certificate", keys->cluster.certificate.data);
    return DTF_OK;
}

// A PEM file may have any text before its first block.
static void print_certificate(const inspect_options *options, json_t *document) {
    (void)options;
    (void)printf("server name: %s\npin: %s\n%s", dtf_json_string_at(document, "server_name"),
                 dtf_json_string_at(document, "pin"), dtf_json_string_at(document, "certificate"));
}

const inspect_verb certificate_verb = {"certificate",
                                       .takes = TAKES_TOKEN,
                                       .gather = gather_certificate,
                                       .print = print_certificate,
                                       .summary = "what curl and Prometheus verify a task with",
                                       .example = "dtf-inspect certificate >dtf.crt"};
