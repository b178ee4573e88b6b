// What a file that a program is about to write must not replace. Every error is DTF_INVALID.
#pragma once

#include "net/token.h"

typedef struct {
    const char *flag, *path;
} dtf_output_file;

// `other` is NULL, or a file that need not exist. `role` says what it is: "the graph file".
DTF_MUST_USE dtf_status dtf_output_spares(dtf_output_file output, const char *other, const char *role);

// Refuses a part of any checkpoint, the token's file and those of --tls.
DTF_MUST_USE dtf_status dtf_output_check(dtf_output_file output, const dtf_credential_options *access);
