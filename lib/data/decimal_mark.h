// Settling the decimal mark once for all the files of a source. Internal to this module.
//
// The files are searched only when a number with a point or a comma asks, and only as far as the answer. So it does not
// depend on which shard or line shows it, nor on which thread asks first, and a table of integers is read once.
#pragma once

#include <pthread.h>

#include "data/table.h"

// It starts zeroed, but for the first three members. Threads may share it.
typedef struct {
    const dtf_decoding *decoding;
    const dtf_coders *coders; // whose styles do not ask
    pthread_mutex_t lock;
    _Atomic unsigned known, true_of_it; // a bit for each dtf_mark_question
} dtf_mark_search;

// For a dtf_number_style.
bool dtf_mark_search_answer(void *search, dtf_mark_question question);

// An error if a file's first rows have numbers like 12.000, and speak against the mark that they would be read with.
DTF_MUST_USE dtf_status dtf_mark_search_check_file(dtf_mark_search *search, const dtf_csv_table *table);

// What has been settled so far, without a search.
char dtf_mark_search_mark(const dtf_mark_search *search);
