// ONNX's conditions, loops and sequences. All must be known as the file is read, and none is left in the graph.
#include <math.h>

#include "import/onnx/bags.h"

// Of a loop, and of a sequence.
enum { MOST_TURNS = 10000 };

static const Onnx__GraphProto *graph_of(dtf_onnx_node *node, const char *name, int input_count, int output_count) {
    const Onnx__AttributeProto *attribute = dtf_onnx_attribute(node, name);
    const Onnx__GraphProto *graph = attribute ? attribute->g : NULL;
    if (!graph || graph->n_input != (size_t)input_count || graph->n_output != (size_t)output_count)
        dtf_onnx_refuse(node, "its \"%s\" does not fit its inputs and outputs", name);
    return dtf_onnx_is_refused(node) ? NULL : graph;
}

static void branch(dtf_onnx_node *node) {
    bool holds = dtf_onnx_known_number(node, 0, "cond", 0) != 0;
    (void)dtf_onnx_attribute(node, holds ? "else_branch" : "then_branch");
    const Onnx__GraphProto *taken = graph_of(node, holds ? "then_branch" : "else_branch", 0, node->output_count);
    if (taken)
        node->run_graph(node, taken, NULL, node->outputs);
}

// --- Loops

static dtf_output joined(dtf_onnx_node *node, const dtf_output *parts, int count, int64_t written_axis, bool stacks) {
    if (!count) {
        dtf_onnx_refuse(node, "nothing to join");
        return (dtf_output){0};
    }
    int axis = dtf_onnx_axis(node, written_axis, dtf_spec_of(parts[0]).shape.rank + stacks);
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    for (int i = 0; i < count && !dtf_onnx_is_refused(node); i++)
        DTF_PUSH(&inputs, stacks ? dtf_build_unsqueeze(node->builder, parts[i], axis) : parts[i]);
    return dtf_build_from(node->builder, "Concat", json_pack("{s:i}", "axis", axis), inputs.items, (int)inputs.count);
}

// The body's inputs and outputs, and what each turn has added to the outputs that are stacked.
typedef struct {
    dtf_onnx_node *node;
    const Onnx__GraphProto *body;
    int carried, stacked, first_in, first_out; // the last two are where the carried values are among the body's
    dtf_onnx_value *in, *out;
    dtf_outputs *stacks;
    dtf_ints stack_axes, stacks_backward; // zeros unless a Scan gives them
    bool failed;
} loop;

static loop begin_loop(dtf_onnx_node *node, const Onnx__GraphProto *body, int carried, int first_in, int first_out) {
    loop self = {node,
                 body,
                 carried,
                 node->output_count - carried,
                 first_in,
                 first_out,
                 DTF_NEW_ARRAY(dtf_onnx_value, body->n_input + 1),
                 DTF_NEW_ARRAY(dtf_onnx_value, body->n_output + 1),
                 .stacks = DTF_NEW_ARRAY(dtf_outputs, node->output_count - carried + 1)};
    for (int i = 0; i < carried; i++)
        self.in[first_in + i] = node->inputs[first_in + i];
    return self;
}

static void take_turn(loop *self) {
    self->node->run_graph(self->node, self->body, self->in, self->out);
    for (size_t i = 0; i < self->body->n_output; i++)
        self->failed |= self->out[i].failed;
    for (int i = 0; i < self->carried; i++)
        self->in[self->first_in + i] = self->out[self->first_out + i];
    for (int i = 0; i < self->stacked && !self->failed; i++) {
        if (!self->out[self->first_out + self->carried + i].tensor.node)
            dtf_onnx_refuse(self->node, "it stacks what is no tensor");
        DTF_PUSH(&self->stacks[i], self->out[self->first_out + self->carried + i].tensor);
    }
}

static bool goes_on(const loop *self) {
    return !self->failed && !dtf_onnx_is_refused(self->node);
}

static int64_t entry_of(const dtf_ints *list, int index) {
    return index < list->count ? list->values[index] : 0;
}

static dtf_output stack(const loop *self, int index) {
    dtf_output *parts = self->stacks[index].items;
    int count = (int)self->stacks[index].count;
    for (int i = 0; entry_of(&self->stacks_backward, index) && i < count / 2; i++) {
        dtf_output early = parts[i];
        parts[i] = parts[count - 1 - i];
        parts[count - 1 - i] = early;
    }
    return joined(self->node, parts, count, entry_of(&self->stack_axes, index), true);
}

static void end_loop(loop *self) {
    for (int i = 0; i < self->carried; i++)
        self->node->outputs[i] = self->in[self->first_in + i];
    for (int i = 0; i < self->stacked; i++) {
        if (goes_on(self))
            dtf_onnx_give(self->node, self->carried + i, stack(self, i));
        free(self->stacks[i].items);
    }
    for (int i = 0; i < self->node->output_count; i++)
        self->node->outputs[i].failed |= self->failed;
    free(self->in);
    free(self->out);
    free(self->stacks);
}

static bool is_true(dtf_onnx_node *node, dtf_output condition) {
    dtf_elements known = dtf_known(node->knowledge, condition);
    double value = 0;
    if (!known || dtf_shape_count(&dtf_output_spec(condition)->shape) != 1 || !dtf_size_is_number(known[0], &value))
        dtf_onnx_refuse(node, "when it ends must follow from constants, and not from the data");
    return value != 0;
}

static void repeat(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    int carried = DTF_MAX(node->input_count - 2, 0);
    if (node->output_count < carried)
        dtf_onnx_refuse(node, "it has fewer outputs than it carries values");
    const Onnx__GraphProto *body = graph_of(node, "body", carried + 2, node->output_count + 1);
    if (!body || dtf_onnx_pool_bags(node, body))
        return;
    double turns = dtf_onnx_known_number(node, 0, "M", INFINITY);
    loop self = begin_loop(node, body, carried, 2, 1);
    bool conditional = dtf_onnx_input(node, 1).node;
    self.in[1].tensor = conditional ? dtf_onnx_input(node, 1) : dtf_build_number(b, 1, DTF_BOOL);
    for (int turn = 0; turn < turns && goes_on(&self) && (!conditional || is_true(node, self.in[1].tensor)); turn++) {
        if (turn == MOST_TURNS)
            dtf_onnx_refuse(node, "more turns than the limit of %d", MOST_TURNS);
        self.in[0].tensor = dtf_build_number(b, turn, DTF_INT64);
        if (goes_on(&self))
            take_turn(&self);
        self.in[1] = self.out[0];
    }
    end_loop(&self);
}

// NaN, with a refusal, if the data decides it.
static double fixed_count(dtf_onnx_node *node, const dtf_size *size) {
    double count;
    if (!dtf_size_is_number(size, &count))
        dtf_onnx_refuse(node, "a length that the data decides");
    else if (!(count >= 0 && count <= MOST_TURNS))
        dtf_onnx_refuse(node, "a length over the limit of %d", MOST_TURNS);
    return dtf_onnx_is_refused(node) ? NAN : count;
}

static int scanned_axis(const loop *self, const dtf_ints *axes, int input) {
    if (!dtf_onnx_input(self->node, input).node)
        dtf_onnx_refuse(self->node, "its input %d is left out", input);
    return dtf_onnx_axis(self->node, entry_of(axes, input - self->carried), dtf_onnx_rank(self->node, input));
}

static dtf_output row_of(dtf_builder *b, dtf_output x, int axis, double index) {
    return dtf_build_squeeze(b, dtf_build_slice(b, x, axis, dtf_size_number(b, index), dtf_size_number(b, 1), 1), axis);
}

static void scan(dtf_onnx_node *node) {
    int64_t scanned = dtf_onnx_int(node, "num_scan_inputs", 0);
    if (node->opset < 9 || scanned < 1 || scanned > node->input_count ||
        node->input_count - scanned > node->output_count)
        dtf_onnx_refuse(node, node->opset < 9 ? "its form before opset 9" : "its \"num_scan_inputs\" does not fit");
    const Onnx__GraphProto *body = graph_of(node, "body", node->input_count, node->output_count);
    if (!body)
        return;
    loop self = begin_loop(node, body, node->input_count - (int)scanned, 0, 0);
    dtf_ints axes = dtf_onnx_ints(node, "scan_input_axes"), backward = dtf_onnx_ints(node, "scan_input_directions");
    self.stack_axes = dtf_onnx_ints(node, "scan_output_axes");
    self.stacks_backward = dtf_onnx_ints(node, "scan_output_directions");
    double turns = fixed_count(
        node, dtf_size_of(node->builder, dtf_onnx_input(node, self.carried), scanned_axis(&self, &axes, self.carried)));
    for (int turn = 0; turn < turns && goes_on(&self); turn++) {
        for (int i = self.carried; i < node->input_count && goes_on(&self); i++)
            self.in[i].tensor = row_of(node->builder, dtf_onnx_input(node, i), scanned_axis(&self, &axes, i),
                                       entry_of(&backward, i - self.carried) ? turns - 1 - turn : turn);
        if (goes_on(&self))
            take_turn(&self);
    }
    end_loop(&self);
}

// --- Sequences

static dtf_output *give_sequence(dtf_onnx_node *node, int count) {
    dtf_output *items = DTF_ARENA_ARRAY(&node->builder->graph->arena, dtf_output, count + 1);
    node->outputs[0] = (dtf_onnx_value){.is_sequence = true, .count = count, .items = items};
    if (count > MOST_TURNS)
        dtf_onnx_refuse(node, "a length over the limit of %d", MOST_TURNS);
    if (!dtf_onnx_is_refused(node))
        node->builder->status = dtf_grow(&node->builder->graph->growth, (double)count * sizeof *items, "the sequence");
    return items;
}

static dtf_onnx_value sequence_of(dtf_onnx_node *node) {
    if (!node->inputs[0].is_sequence)
        dtf_onnx_refuse(node, "an input that is no sequence");
    if (node->inputs[0].is_joined)
        dtf_onnx_refuse(node, "the bags of an nn.EmbeddingBag, which can only be joined");
    return node->inputs[0];
}

static dtf_output tensor_of(dtf_onnx_node *node, int input) {
    if (!dtf_onnx_input(node, input).node)
        dtf_onnx_refuse(node, "its input %d is no tensor", input);
    return dtf_onnx_input(node, input);
}

// -1, with a refusal, unless it is below `end`.
static int position_in(dtf_onnx_node *node, int input, int count, int end) {
    double position = dtf_onnx_known_number(node, input, "position", end - 1);
    position += position < 0 ? count : 0;
    if (position < 0 || position >= end)
        dtf_onnx_refuse(node, "a position outside its sequence of %d", count);
    return dtf_onnx_is_refused(node) ? -1 : (int)position;
}

static void sequence_construct(dtf_onnx_node *node) {
    (void)dtf_onnx_attribute(node, "dtype"); // of an empty one
    dtf_output *items = give_sequence(node, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        items[i] = tensor_of(node, i);
}

static void sequence_at(dtf_onnx_node *node) {
    dtf_onnx_value sequence = sequence_of(node);
    int position = position_in(node, 1, sequence.count, sequence.count);
    if (position >= 0)
        dtf_onnx_give(node, 0, sequence.items[position]);
}

static void sequence_length(dtf_onnx_node *node) {
    dtf_onnx_give(node, 0, dtf_build_number(node->builder, sequence_of(node).count, DTF_INT64));
}

static void sequence_insert(dtf_onnx_node *node) {
    dtf_onnx_value sequence = sequence_of(node);
    int position = position_in(node, 2, sequence.count, sequence.count + 1);
    dtf_output *items = give_sequence(node, sequence.count + 1);
    for (int i = 0; position >= 0 && i <= sequence.count; i++)
        items[i] = i == position ? tensor_of(node, 1) : sequence.items[i - (i > position)];
}

static void sequence_erase(dtf_onnx_node *node) {
    dtf_onnx_value sequence = sequence_of(node);
    int position = position_in(node, 1, sequence.count, sequence.count);
    dtf_output *items = position >= 0 ? give_sequence(node, sequence.count - 1) : NULL;
    for (int i = 0; items && i < sequence.count - 1; i++)
        items[i] = sequence.items[i + (i >= position)];
}

static void concat_from_sequence(dtf_onnx_node *node) {
    int64_t axis = dtf_onnx_int(node, "axis", 0), stacks = dtf_onnx_int(node, "new_axis", 0);
    if (node->inputs[0].is_joined && !axis && !stacks) {
        dtf_onnx_give(node, 0, *node->inputs[0].items);
        return;
    }
    dtf_onnx_value sequence = sequence_of(node);
    dtf_onnx_give(node, 0, joined(node, sequence.items, sequence.count, axis, stacks));
}

static void split_to_sequence(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_onnx_input(node, 0);
    int axis = dtf_onnx_axis(node, dtf_onnx_int(node, "axis", 0), dtf_onnx_rank(node, 0));
    dtf_size_list sizes = dtf_onnx_known(node, 1, "split");
    bool listed = dtf_onnx_rank(node, 1) > 0, keep = dtf_onnx_int(node, "keepdims", 1) || sizes.of;
    const dtf_size *whole = dtf_size_of(b, x, axis), *each = sizes.count ? sizes.of[0] : dtf_size_number(b, 1),
                   *begin = dtf_size_number(b, 0);
    const dtf_size *needed = dtf_size_quotient(b, dtf_size_sum(b, whole, dtf_size_linear(b, each, 1, -1)), each);
    double parts = listed ? sizes.count : fixed_count(node, needed);
    int count = dtf_onnx_is_refused(node) ? 0 : (int)parts;
    dtf_output *items = give_sequence(node, count);
    bool equal = !listed && count > 1 && dtf_sizes_match(dtf_size_linear(b, each, count, 0), whole);
    dtf_output split = equal ? dtf_build(b, "Split", json_pack("{s:i, s:i}", "num", count, "axis", axis), x) : x;
    for (int i = 0; i < count && !dtf_onnx_is_refused(node); i++) {
        const dtf_size *part = listed ? sizes.of[i] : dtf_size_min(b, each, dtf_size_difference(b, whole, begin));
        items[i] = equal ? dtf_port(split, i) : dtf_build_slice(b, x, axis, begin, part, 1);
        items[i] = keep ? items[i] : dtf_build_squeeze(b, items[i], axis);
        begin = dtf_size_sum(b, begin, part);
    }
}

// --- Optional values, each of which is the value itself, or is left out

static bool is_present(const dtf_onnx_node *node) {
    return node->input_count && (node->inputs[0].tensor.node || node->inputs[0].is_sequence);
}

static void optional_has_element(dtf_onnx_node *node) {
    dtf_onnx_give(node, 0, dtf_build_number(node->builder, is_present(node), DTF_BOOL));
}

static void optional_element(dtf_onnx_node *node) {
    (void)dtf_onnx_attribute(node, "type");
    if (is_present(node))
        node->outputs[0] = node->inputs[0];
    else
        dtf_onnx_refuse(node, "an empty one");
}

const dtf_onnx_op dtf_onnx_flow_ops[] = {
    {"If", branch, 1, .max_inputs = 1},
    {"Loop", repeat, 0, DTF_ONNX_ANY, .takes_sequences = true},
    {"Scan", scan, 0, .max_inputs = DTF_ONNX_ANY},
    {"SequenceEmpty", sequence_construct, 0, .max_inputs = 0},
    {"SequenceConstruct", sequence_construct, 1, .max_inputs = DTF_ONNX_ANY},
    {"SequenceAt", sequence_at, 2, 2, .takes_sequences = true},
    {"SequenceLength", sequence_length, 1, 1, .takes_sequences = true},
    {"SequenceInsert", sequence_insert, 2, 3, .takes_sequences = true},
    {"SequenceErase", sequence_erase, 1, 2, .takes_sequences = true},
    {"ConcatFromSequence", concat_from_sequence, 1, 1, .takes_sequences = true},
    {"SplitToSequence", split_to_sequence, 1, .max_inputs = 2},
    {"Optional", optional_element, 0, 1, .takes_sequences = true},
    {"OptionalGetElement", optional_element, 1, 1, .takes_sequences = true},
    {"OptionalHasElement", optional_has_element, 0, 1, .takes_sequences = true},
    {0},
};
