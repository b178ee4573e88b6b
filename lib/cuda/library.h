// cuBLAS, cuDNN and NCCL are loaded at run time, so that one that is missing can be named, and NCCL only by its users.
#pragma once

#include <string.h>

#include "base/status.h"

typedef struct {
    const char *name;
    void *pointer; // where the function's address goes
} dtf_cuda_symbol;

typedef struct {
    const char *title, *file;
    const dtf_cuda_symbol *symbols; // ended by one without a name
    bool loaded;
} dtf_cuda_library;

// A header may rename a function with a macro, so names are expanded before they are quoted.
#define DTF_CUDA_QUOTE(name) DTF_CUDA_QUOTE_EXPANDED(name)
#define DTF_CUDA_QUOTE_EXPANDED(name) #name

// For a list of functions, in a file that keeps them in a struct called `api`.
#define DTF_CUDA_POINTER(name) __typeof__(name) *name;
#define DTF_CUDA_SYMBOL(name) {DTF_CUDA_QUOTE(name), &api.name},

// The name in the text of a call through `api`, as the arguments of "%.*s".
#define DTF_CUDA_CALLED(text) (int)strcspn((text) + strlen("api."), "("), (text) + strlen("api.")

DTF_MUST_USE dtf_status dtf_cuda_load(dtf_cuda_library *library);
