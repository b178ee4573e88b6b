// Tables between the client and the tasks. In a file, one is NAME/keys, and NAME and any NAME/SLOT in the same order.
#pragma once

#include "checkpoint/tables.h"
#include "client/tensor_file.h"
#include "client/transfer.h"

// Replaces each table of an export's transfer by NAME/keys, ascending, NAME, and NAME/ema if it has that slot. The keys
// are fetched now, and are all that the client holds of it.
DTF_MUST_USE dtf_status dtf_tables_flatten(dtf_transfer *transfer);

// As dtf_transfer_read, for one of those.
DTF_MUST_USE dtf_status dtf_table_read_flat(dtf_transfer *transfer, const dtf_remote_tensor *tensor, int64_t offset,
                                            int64_t length, void *out);

// Which of a file's tensors are a table's: an index, or -1 for a slot that it lacks.
typedef struct {
    size_t keys;
    int64_t columns[1 + DTF_KEYED_MOST_SLOTS]; // as the remote table has them
} dtf_flat_table;

// Both add to every copy of a table that is new. The first refuses a key that comes twice.
DTF_MUST_USE dtf_status dtf_table_send_flat(dtf_transfer *transfer, const dtf_remote_tensor *table,
                                            const dtf_tensor_file *file, const dtf_flat_table *flat);
DTF_MUST_USE dtf_status dtf_table_send_saved(dtf_transfer *transfer, const dtf_remote_tensor *table,
                                             const dtf_saved_table *saved);
