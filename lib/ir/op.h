// What an op is, apart from any device: its attributes and shapes, and then either a primitive's gradient and split
// rule, or what a composite is made of. The table of ops is in ops/.
#pragma once

#include "base/fields.h"
#include "base/memory.h"
#include "ir/tensor.h"

// Shape inference runs when a graph is built, with symbols or with their bounds, and again in a step whose inputs are
// smaller than planned. So it allocates nothing unless it fails, and no output grows when an input shrinks.
typedef struct {
    const void *params;
    int input_count;
    const dtf_spec *inputs;
    const char *const *input_names; // for messages
    int output_count;
    dtf_spec *outputs;              // zeroed
    const dtf_dim_names *dim_names; // for messages; may be NULL
} dtf_inference;

enum {
    DTF_OP_INTERNAL = 1 << 0,    // made by dtf's passes, and unknown to graph files
    DTF_OP_ALIAS = 1 << 1,       // output 0 is input 0's bytes, so there is no kernel
    DTF_OP_STATEFUL = 1 << 2,    // its result depends on the step or on a variable, or it changes one
    DTF_OP_RANDOM = 1 << 3,      // takes the attributes _key, _axis, _first and _total (ops/random.h)
    DTF_OP_TRAINS = 1 << 4,      // takes the attribute _training, false by default
    DTF_OP_SHRINKS = 1 << 5,     // inference gives upper bounds, and the kernel lowers its outputs' first dimensions
    DTF_OP_RUNTIME = 1 << 6,     // the executor carries it out, so there is no kernel
    DTF_OP_MUTATES = 1 << 7,     // its kernel writes to inputs, which are variables
    DTF_OP_HOST = 1 << 8,        // only a CPU has its kernel, so it runs on one wherever its inputs are
    DTF_OP_ADDITIVE = 1 << 9,    // it is linear in its `linear` inputs together, as a sum is; not in each, as a product
    DTF_OP_COLLECTIVE = 1 << 10, // it joins the slices' values, and each task expands it (ops/collective.h)
    DTF_OP_REARRANGES = 1 << 11, // every element of every input is in its one output, unchanged
    DTF_OP_FOR_MODELS = 1 << 12, // internal, but a model file's nodes may become it
    DTF_OP_LOOKS_UP = 1 << 13,   // it reads only those rows of input 0 that input 1 names, so they can be sent for
    DTF_OP_KEYED = 1 << 14,      // input 0 is a part of a Table (ops/table.h)
};

enum { DTF_ANY_COUNT = -1 };

// What an op's split rule says of an input or output, unless it names the axis along which the slices share it.
enum {
    DTF_WHOLE = -1,   // every slice has all of it
    DTF_PARTIAL = -2, // it is the sum of the slices' values
    DTF_PRIVATE = -3, // each slice has a value of its own, which only this op's gradient reads
};

// The question put to a split rule: the slices share `input` along `axis`, so what follows for the others? Such an axis
// goes through the examples in one or more runs, as time steps that were merged with the batch do. In a run, each
// example has the same number of consecutive indexes.
typedef struct {
    int input, axis;
    int64_t runs, examples;
    int *inputs;                       // DTF_WHOLE at first
    int *outputs;                      // DTF_PARTIAL at first
    int64_t *input_runs, *output_runs; // `runs` at first
} dtf_cut;

// ir/builder.h has these.
struct dtf_gradient;
struct dtf_splitting;
struct dtf_composition;

typedef struct dtf_op {
    const char *name;
    const char *inputs;  // as the manual gives them: "logits, labels"
    const char *summary; // one line
    int min_inputs, max_inputs;
    unsigned flags;
    int hidden_outputs; // how many of the last outputs a graph file cannot name

    const dtf_field *fields; // attributes, read into a zeroed struct of `params_size` bytes
    size_t params_size;
    dtf_status (*prepare)(void *params, dtf_arena *arena); // optional: checks and completes that struct

    int (*count_outputs)(const void *params, int input_count); // optional: one output without it
    dtf_status (*infer)(const dtf_inference *call);
    void (*gradient)(struct dtf_gradient *gradient); // optional: none flows through without it
    double (*flops)(const dtf_inference *call);      // optional: for ops that cost more than their bytes suggest

    // The split rule, on the whole batch's shapes. Without one, or if it says no, the inputs are gathered.
    bool (*cut)(const dtf_inference *call, dtf_cut *cut);
    void (*split)(struct dtf_splitting *splitting); // optional: what a slice then runs, if not the op as it is

    // A composite has this in place of a kernel, a gradient and a split rule. Its `infer` is optional, and only checks.
    void (*compose)(struct dtf_composition *composition);

    // Bit i is about input i. Bit 31 also stands for all later inputs.
    uint32_t shape_only; // only its shape is read, and the kernel gets no data
    uint32_t in_place;   // output 0 may be written over it, when both have the same size in bytes
    uint32_t linear;     // the outputs are linear in it, so a partial sum there may be summed later

    // Optional. An input of ids, classes or probabilities must lie from 0 to `*most`. False for any other input.
    bool (*bound)(const dtf_inference *call, int input, int64_t *most);

    // Optional. In training, the output that is added to this input, a variable; or -1.
    int (*increment_for)(const void *params, int input);
} dtf_op;

static inline bool dtf_input_in_mask(uint32_t mask, int input) {
    return mask >> DTF_MIN(input, 31) & 1;
}
