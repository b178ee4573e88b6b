#include "lower/mixing.h"

#include "transform/split.h"

// These need the whole batch only to find rows in it, which is how a model picks each example's own last token.
static bool only_finds_rows(const dtf_node *node) {
    return node->op->flags & (DTF_OP_ALIAS | DTF_OP_REARRANGES) || dtf_node_is(node, "EmbeddingLookup");
}

const dtf_node *dtf_find_mixing(const dtf_split_request *request) {
    DTF_CLEANUP(dtf_split_roots_free) dtf_split_roots roots = {0};
    DTF_CLEANUP(dtf_slice_graph_free) dtf_slice_graph sliced = {0};
    dtf_status unsplit = dtf_split_graph(request, &roots, &sliced);
    if (unsplit) { // its shapes fit one batch only, or none, which the real split will report
        dtf_status_free(unsplit);
        return NULL;
    }
    DTF_EACH (node, &sliced.graph->nodes) {
        const dtf_node *reader = sliced.notes.items[(*node)->id].needed_by;
        bool gathers = dtf_node_is(*node, "GatherSlices");
        if ((*node)->op->flags & DTF_OP_COLLECTIVE && reader && !(gathers && only_finds_rows(reader)))
            return gathers ? reader : dtf_node_origin(*node);
    }
    return NULL;
}
