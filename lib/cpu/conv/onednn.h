// oneDNN, loaded when it is first asked for. It is optional, and DTF_ONEDNN=0 in the environment turns it off.
#pragma once

#if __has_include(<oneapi/dnnl/dnnl.h>)
#include <oneapi/dnnl/dnnl.h>
#define DTF_HAS_ONEDNN_HEADERS 1
#else
#define DTF_HAS_ONEDNN_HEADERS 0
#endif

// The major version that was loaded, or 0. Only that of the headers can be used.
int dtf_onednn_version(void);

// NULL without the library.
void *dtf_onednn_symbol(const char *name);

// Holds the library to the calling thread. Call it on each thread before making or running a primitive there.
void dtf_onednn_enter(void);
