#include "transform/choose_cut.h"

#include <math.h>
#include <string.h>

typedef struct {
    const dtf_node *node;
    const dtf_inference *whole;
    dtf_laid_out *const *inputs;
    dtf_chosen_cut *chosen;
    bool varies;
    dtf_inference generic;
    dtf_cut generic_cut;
} chooser;

static dtf_cut new_cut(dtf_arena *arena, const dtf_node *node, int64_t examples) {
    int *layouts = DTF_ARENA_ARRAY(arena, int, node->input_count + node->output_count);
    int64_t *runs = DTF_ARENA_ARRAY(arena, int64_t, node->input_count + node->output_count);
    return (dtf_cut){.examples = examples,
                     .inputs = layouts,
                     .outputs = layouts + node->input_count,
                     .input_runs = runs,
                     .output_runs = runs + node->input_count};
}

static bool ask_rule(const chooser *self, const dtf_inference *shapes, int input, int64_t runs, dtf_cut *cut) {
    int input_count = self->node->input_count;
    cut->input = input;
    cut->axis = self->inputs[input]->layout;
    cut->runs = runs;
    for (int i = 0; i < input_count + self->node->output_count; i++) {
        cut->inputs[i] = i < input_count ? DTF_WHOLE : DTF_PARTIAL;
        cut->input_runs[i] = runs;
    }
    return self->node->op->cut(shapes, cut);
}

static bool holds_for_any_length(chooser *self, int input) {
    const dtf_cut *cut = &self->chosen->cut;
    dtf_cut *generic = &self->generic_cut;
    if (!ask_rule(self, &self->generic, input, self->inputs[input]->runs.generic, generic))
        return false;
    for (int i = 0; i < self->node->input_count + self->node->output_count; i++) {
        int axis = generic->inputs[i];
        if (axis != cut->inputs[i])
            return false;
        int64_t runs = generic->input_runs[i];
        if (axis >= 0 && dtf_runs_vary((dtf_cut_runs){cut->input_runs[i], runs}) &&
            dtf_generic_varies(self->generic.inputs[i].shape.dims[axis] / runs / cut->examples))
            return false;
    }
    return true;
}

static bool follows(chooser *self, int input) {
    dtf_chosen_cut *chosen = self->chosen;
    if (!ask_rule(self, self->whole, input, self->inputs[input]->runs.count, &chosen->cut) ||
        (self->varies && !holds_for_any_length(self, input)))
        return false;
    const dtf_cut *generic = self->varies ? &self->generic_cut : &chosen->cut;
    for (int i = 0; i < self->node->input_count + self->node->output_count; i++)
        chosen->input_runs[i] = (dtf_cut_runs){chosen->cut.input_runs[i], generic->input_runs[i]};
    return true;
}

static double bytes_to_gather(const chooser *self) {
    double bytes = 0;
    for (int i = 0; i < self->node->input_count; i++) {
        const dtf_laid_out *input = self->inputs[i];
        if (input->layout >= 0 && !dtf_is_laid_out(input, self->chosen->cut.inputs[i], self->chosen->input_runs[i]) &&
            !dtf_input_in_mask(self->node->op->shape_only, i))
            bytes += (double)dtf_spec_bytes(input->spec);
    }
    return bytes;
}

static bool find_generic_shapes(chooser *self, const dtf_split_request *request) {
    const dtf_node *node = self->node;
    // Such a Reshape fits only some lengths, and may fit the whole batch where it does not fit a slice.
    if (dtf_node_is(node, "Reshape") && dtf_shape_is_exact(&dtf_input_spec(node, 0)->shape) &&
        !dtf_shape_is_exact(&node->outputs[0].shape))
        return false;
    dtf_spec *specs = DTF_ARENA_ARRAY(&self->chosen->arena, dtf_spec, node->input_count + node->output_count);
    self->generic = *self->whole;
    self->generic.inputs = memcpy(specs, self->whole->inputs, (size_t)node->input_count * sizeof *specs);
    self->generic.outputs =
        memcpy(specs + node->input_count, self->whole->outputs, (size_t)node->output_count * sizeof *specs);
    self->generic_cut = new_cut(&self->chosen->arena, node, request->examples);
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        const dtf_spec *symbolic =
            i < node->input_count ? dtf_input_spec(node, i) : &node->outputs[i - node->input_count];
        if ((i >= node->input_count || self->inputs[i]->outline.node) &&
            !dtf_make_generic(request, &symbolic->shape, &specs[i]))
            return false;
    }
    return true;
}

bool dtf_choose_cut(const dtf_split_request *request, const dtf_node *node, const dtf_inference *whole,
                    dtf_laid_out *const *inputs, dtf_chosen_cut *chosen) {
    chooser self = {node, whole, inputs, .chosen = chosen};
    bool any_cut = false;
    for (int i = 0; i < node->input_count; i++) {
        self.varies |= inputs[i]->outline.node != NULL;
        any_cut |= inputs[i]->layout >= 0;
    }
    if (!any_cut || !node->op->cut || (self.varies && !find_generic_shapes(&self, request)))
        return false;
    chosen->cut = new_cut(&chosen->arena, node, request->examples);
    chosen->input_runs = DTF_ARENA_ARRAY(&chosen->arena, dtf_cut_runs, node->input_count + node->output_count);
    chosen->output_runs = chosen->input_runs + node->input_count;
    int best = -1;
    double least = INFINITY;
    enum { MOST_ASKED = 64 }; // each answer takes a pass over the inputs, of which AddN may have a million
    for (int i = 0, asked = 0; i < node->input_count && least > 0 && asked < MOST_ASKED; i++) {
        if (inputs[i]->layout < 0)
            continue;
        asked++;
        double bytes = follows(&self, i) ? bytes_to_gather(&self) : INFINITY;
        best = bytes < least ? i : best;
        least = fmin(bytes, least);
    }
    return best >= 0 && follows(&self, best);
}

void dtf_chosen_cut_free(dtf_chosen_cut *chosen) {
    dtf_arena_free(&chosen->arena);
}
