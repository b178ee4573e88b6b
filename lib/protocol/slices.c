#include "protocol/slices.h"

enum { RADIX = 4 };

dtf_span dtf_span_part(dtf_span whole, int64_t index, int64_t count) {
    int64_t least = whole.count / count, longer = whole.count % count;
    return (dtf_span){whole.first + index * least + DTF_MIN(index, longer), least + (index < longer)};
}

dtf_span dtf_slice_examples(const dtf_slicing *slicing, int64_t slice, int tower, int towers) {
    int64_t first = slice * slicing->size;
    dtf_span examples = slicing->size ? (dtf_span){first, DTF_MIN(slicing->size, slicing->examples - first)}
                                      : dtf_span_part((dtf_span){0, slicing->examples}, slice, slicing->slices);
    return towers > 1 ? dtf_span_part(examples, tower, towers) : examples;
}

// The later must be a whole subtree, and the earlier all its elder siblings.
bool dtf_terms_join(dtf_span earlier, dtf_span later, int64_t slices) {
    int64_t width = 1;
    while (later.first && later.first % (width * RADIX) == 0)
        width *= RADIX;
    return later.count == DTF_MIN(width, slices - later.first) && earlier.first + earlier.count == later.first &&
           earlier.first == later.first - later.first % (width * RADIX);
}

void dtf_list_terms(dtf_span own, int64_t slices, dtf_spans *terms) {
    terms->count = 0;
    for (int64_t slice = own.first; slice < own.first + own.count; slice++) {
        dtf_span term = {slice, 1};
        while (terms->count && dtf_terms_join(terms->items[terms->count - 1], term, slices)) {
            dtf_span earlier = terms->items[--terms->count];
            term = (dtf_span){earlier.first, earlier.count + term.count};
        }
        DTF_PUSH(terms, term);
    }
}
