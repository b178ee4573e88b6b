// TensorBoard's event files: `Event` messages of Protocol Buffers, in TFRecord's framing.
#pragma once

#include "board/histogram.h"

// The fields of a message are appended to a text, which is an empty message when zeroed.
void dtf_summary_add_scalar(dtf_text *summary, const char *tag, double value);
void dtf_summary_add_histogram(dtf_text *summary, const char *tag, const dtf_histogram *histogram);
void dtf_graph_def_add_node(dtf_text *graph, const char *name, const char *op, const char *device,
                            const json_t *inputs);

typedef struct {
    char *path; // NULL until it is open
    int fd;
} dtf_event_file;

// Makes the folder if need be. DTF_INVALID if a file cannot be made in it, or if another program is writing one.
DTF_MUST_USE dtf_status dtf_event_folder_check(const char *folder);

// Starts a file that TensorBoard reads after all others in the folder. The file must be closed even after a failure.
DTF_MUST_USE dtf_status dtf_event_file_open(const char *folder, dtf_event_file *file);
void dtf_event_file_close(dtf_event_file *file);

// Nothing is buffered. `time` counts seconds from 1970.
DTF_MUST_USE dtf_status dtf_event_file_add_summary(dtf_event_file *file, double time, int64_t step,
                                                   const dtf_text *summary);
DTF_MUST_USE dtf_status dtf_event_file_add_graph(dtf_event_file *file, const dtf_text *graph);

// Has TensorBoard forget what the folder has so far of `step` and later ones.
DTF_MUST_USE dtf_status dtf_event_file_restart(dtf_event_file *file, int64_t step);
