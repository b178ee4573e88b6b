// Writing one task's parts of Tables into a staging folder.
//
// A part builds on the checkpoint beside that folder which ends with the part's last file, if that one's files are as
// they were written and can be linked. Otherwise, whatever the cause, it is written whole.
#pragma once

#include "checkpoint/table_read.h"

typedef struct dtf_tables_writer dtf_tables_writer;

DTF_NEVER_NULL dtf_tables_writer *dtf_tables_writer_new(const char *staging);
void dtf_tables_writer_free(dtf_tables_writer *writer); // NULL is allowed

// Afterwards the table may change, though its file is not durable yet. A value that is not finite is DTF_NOT_FINITE,
// unless the table is frozen.
DTF_MUST_USE dtf_status dtf_tables_writer_add(dtf_tables_writer *writer, const char *name, dtf_keyed *table,
                                              bool frozen, dtf_go_ahead go_ahead);

// What has been written, without what is shared.
int64_t dtf_tables_writer_bytes(const dtf_tables_writer *writer);

// Returns when the files are durable, and adds the parts to the summary of the task's shard.
DTF_MUST_USE dtf_status dtf_tables_writer_finish(dtf_tables_writer *writer, json_t *summary);
