// Reading a checkpoint's Tables. Each block is verified before it is used, and damage is DTF_FAILED.
#pragma once

#include "checkpoint/tables.h"

typedef dtf_status dtf_table_sink_fn(void *context, dtf_keyed_kind kind, const void *records, int64_t count);

// Hands over what has not expired, in the layout `to`, in the order that dtf_keyed_add needs. It leaves out the saved
// parts that can have no key of `to`'s part.
DTF_MUST_USE dtf_status dtf_saved_table_stream(const dtf_saved_table *saved, dtf_keyed_layout to,
                                               dtf_table_sink_fn *take, void *context);

// Asked between blocks. An error ends the work.
typedef struct {
    dtf_status (*check)(void *context);
    void *context;
} dtf_go_ahead;

// Replaces the table's contents by its part of a saved table of the same dim.
DTF_MUST_USE dtf_status dtf_saved_table_restore(const dtf_saved_table *saved, dtf_keyed *table, dtf_go_ahead go_ahead);

// Of the files of one shard's parts, or of all if it is negative: their sizes, or every byte.
DTF_MUST_USE dtf_status dtf_saved_tables_verify(const dtf_saved_tables *tables, int shard, bool every_byte);
