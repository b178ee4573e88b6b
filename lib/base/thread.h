// Service threads, which leave every signal to the program's main thread.
#pragma once

#include <pthread.h>
#include <signal.h>

#include "base/status.h"

// `name` shows in ps and debuggers: at most 15 characters.
DTF_MUST_USE dtf_status dtf_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context);

// Around a library call that starts threads, which inherit the mask: returns the one to restore.
sigset_t dtf_block_signals(void);
void dtf_restore_signals(const sigset_t *mask);
