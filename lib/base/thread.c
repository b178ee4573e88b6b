#include "base/thread.h"

#include <errno.h>

sigset_t dtf_block_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    // A fault must still reach its handler, or a sanitizer could not report it.
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGFPE);
    sigdelset(&all, SIGILL);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

void dtf_restore_signals(const sigset_t *mask) {
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}

dtf_status dtf_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context) {
    sigset_t mask = dtf_block_signals();
    int error = pthread_create(thread, NULL, run, context);
    dtf_restore_signals(&mask);
    if (error) {
        errno = error;
        return dtf_fail_errno(DTF_FAILED, "cannot start the thread %s", name);
    }
    pthread_setname_np(*thread, name);
    return DTF_OK;
}
