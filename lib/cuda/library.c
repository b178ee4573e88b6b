#include "cuda/library.h"

#include <dlfcn.h>
#include <pthread.h>

static dtf_status load(dtf_cuda_library *library) {
    void *handle = dlopen(library->file, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return dtf_invalid("%s is missing; install it, or add its folder to LD_LIBRARY_PATH: %s", library->title,
                           dlerror());
    for (const dtf_cuda_symbol *symbol = library->symbols; symbol->name; symbol++) {
        void *function = dlsym(handle, symbol->name);
        if (!function)
            return dtf_invalid("this host's %s is too old: %s has no %s", library->title, library->file, symbol->name);
        memcpy(symbol->pointer, &function, sizeof function);
    }
    library->loaded = true;
    return DTF_OK;
}

dtf_status dtf_cuda_load(dtf_cuda_library *library) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    dtf_status status = library->loaded ? DTF_OK : load(library);
    pthread_mutex_unlock(&lock);
    return status;
}
