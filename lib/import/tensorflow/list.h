// TensorLists and TensorArrays. A list is no tensor: it is what has been written to it, and each write makes a new one.
#pragma once

#include "import/tensorflow/scope.h"

enum { DTF_TF_MOST_TURNS = 10000 }; // of a loop that is written out; and the items of a list that is not one tensor

typedef struct dtf_tf_list dtf_tf_list;

struct dtf_tf_list {
    const dtf_size *length; // NULL for a probe, which stands for the list in any turn of a loop
    dtf_dtype dtype;
    bool grows;                  // when an item is written past its end
    const dtf_sizes *item_shape; // for items that were never written; or NULL
    struct dtf_tf_rows *rows;    // the tensor that it was made of; or NULL

    // It is `earlier` with an item at `place`; or with no item, cut off there. A probe has `index` in place of
    // `place`, which is "none" for an item that was pushed.
    const dtf_tf_list *earlier;
    int64_t place;
    dtf_output item, index;

    dtf_output *stacked; // a cache
};

// NULL unless the value is a list.
const dtf_tf_list *dtf_tf_as_list(dtf_tf_value value);

dtf_tf_value dtf_tf_list_of_rows(dtf_tf_reader *reader, dtf_output rows, bool grows);
dtf_tf_value dtf_tf_list_probe(dtf_tf_reader *reader, const dtf_tf_list *like);

// With an item at that index, which may be past its end if it `grows`. A refusal goes into the builder.
dtf_tf_value dtf_tf_list_with(dtf_tf_reader *reader, const dtf_tf_list *list, bool grows, dtf_output index,
                              dtf_output item);
