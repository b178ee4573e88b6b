// How a program starts, and how it hears signals.
#pragma once

#include <pthread.h>

#include "base/status.h"

// First in main. From here on SIGINT, SIGTERM and SIGUSR1 reach only a watch, as do SIGHUP, SIGXCPU, SIGUSR2, SIGALRM
// and SIGPWR unless they are ignored. A broken pipe or a file size limit is an error from write.
void dtf_prepare_process(void);

// The part of that which a program needs even if it runs no task and watches no signal.
void dtf_prepare_heap(void);

// Called on the watch's own thread: with SIGPIPE, once, when the other end of the watched pipe has closed.
typedef void dtf_signal_handler(void *context, int number);

// Whether a second one means "do not wait for the checkpoint". The others come again by themselves.
bool dtf_signal_can_insist(int number);

// The kernel kills the process then, whatever it is doing.
void dtf_end_process_within(double seconds);

typedef struct dtf_signal_watch dtf_signal_watch;

// `pipe_fd` is either end of a pipe, or -1.
DTF_MUST_USE dtf_status dtf_signal_watch_start(int pipe_fd, dtf_signal_handler *handler, void *context,
                                               dtf_signal_watch **watch);

// NULL is allowed.
void dtf_signal_watch_stop(dtf_signal_watch *watch);
