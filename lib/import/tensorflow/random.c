// TensorFlow's ops that draw random numbers. The draws are dtf's own, from train.seed, whatever seed the file gives.
#include "import/tensorflow/random.h"

#include <string.h>

#include "ops/compose.h"
#include "ops/random.h"

enum { SHAPE, SEED };

// --- Which numbers

static uint64_t with_name(uint64_t hash, const char *name) {
    return dtf_random_mix(hash + dtf_hash_bytes(name, strlen(name)));
}

// The runs of its body that its caller made before it, which are the earlier turns of a loop.
static uint64_t turn_of(const dtf_tf_scope *scope) {
    uint64_t turn = 0;
    dtf_tf_scope *const *other = scope->reader->scopes.items;
    for (; *other != scope; other++)
        turn += (*other)->caller.scope == scope->caller.scope && (*other)->caller.vertex == scope->caller.vertex &&
                (*other)->body == scope->body;
    (void)dtf_tf_may_visit(scope->reader, (other - scope->reader->scopes.items) / 1000);
    return turn;
}

// Each call and each turn has draws of its own, which do not depend on what else the run reads.
static uint64_t stream_of(dtf_tf_place place) {
    uint64_t stream = with_name((uint64_t)place.port, place.scope->reader->model->prefix);
    for (; place.vertex; place = place.scope->caller)
        stream = with_name(stream + turn_of(place.scope), place.vertex->name);
    return stream;
}

// Whether it follows from state, as the seeds of Keras' layers and of tf.random.Generator do.
static bool changes_with_steps(dtf_tf_place place, int *visits_left) {
    place = dtf_tf_origin(place);
    if (!place.vertex || --*visits_left < 0 || dtf_tf_is_among(place.vertex->op, "Shape ShapeN Size Rank"))
        return false;
    bool changes = dtf_tf_is_among(place.vertex->op, "ReadVariableOp Variable VariableV2 RngReadAndSkip RandomUniform "
                                                     "RandomUniformInt");
    for (int i = 0; !changes && *visits_left > 0 && i < place.vertex->input_count; i++)
        changes = changes_with_steps(dtf_tf_source(place, i), visits_left);
    return changes;
}

static bool is_stateless(const dtf_tf_node *node) {
    return strncmp(node->row->name, "Stateless", strlen("Stateless")) == 0;
}

// Stateless ops with one seed draw the same numbers. The seed is their input `input`.
static uint64_t stream_for(dtf_tf_node *node, int input) {
    if (!is_stateless(node))
        return stream_of(node->place);
    dtf_tf_place seed = dtf_tf_origin(dtf_tf_source(node->place, input));
    if (seed.vertex && dtf_tf_is_among(seed.vertex->op, "StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg"))
        seed = dtf_tf_origin(dtf_tf_source(seed, 0));
    if (changes_with_steps(seed, &(int){200}))
        return stream_of(seed);
    dtf_tf_refuse(node, "a seed that follows from no variable, since dtf cannot repeat TensorFlow's own numbers");
    return 0;
}

static dtf_output draw(dtf_tf_node *node, const dtf_sizes *shape, uint64_t stream) {
    dtf_builder *b = node->builder;
    return dtf_build(b, "RandomUniform", json_pack("{s:I}", "_stream", (json_int_t)stream),
                     dtf_build_broadcast(b, dtf_build_scalar(b, 0), shape));
}

dtf_output dtf_tf_draw(dtf_tf_node *node, const dtf_sizes *shape, uint64_t number) {
    return draw(node, shape, stream_for(node, SEED) + number);
}

dtf_output dtf_tf_draw_bits(dtf_tf_node *node, const dtf_sizes *shape) {
    dtf_builder *b = node->builder;
    dtf_output halves[2];
    for (int i = 0; i < 2; i++)
        halves[i] = dtf_build_cast(b, dtf_build_by_number(b, "Mul", dtf_tf_draw(node, shape, i), 0x1p24), DTF_INT64);
    return dtf_tf_apply(node, "Add", dtf_build_by_number(b, "Mul", halves[0], 0x1p24), halves[1]);
}

static dtf_output draw_shaped(dtf_tf_node *node, uint64_t number) {
    dtf_sizes shape = dtf_tf_known(node, shape, SHAPE, "shape");
    return dtf_tf_draw(node, &shape, number);
}

// --- Distributions

static void give_reals(dtf_tf_node *node, dtf_output draws) {
    if (dtf_tf_dtype_attribute(node, "dtype", DTF_FLOAT32) != DTF_FLOAT32)
        dtf_tf_refuse(node, "a \"dtype\" that is not real");
    dtf_tf_give(node, 0, draws);
}

static void uniform(dtf_tf_node *node) {
    give_reals(node, draw_shaped(node, 0));
}

static void normal(dtf_tf_node *node) {
    dtf_output first = draw_shaped(node, 0);
    give_reals(node, dtf_tf_apply(node, "NormalOfUniform", first, draw_shaped(node, 1)));
}

static void truncated_normal(dtf_tf_node *node) {
    give_reals(node, dtf_tf_apply(node, "TruncatedNormalOfUniform", draw_shaped(node, 0)));
}

static void uniform_integers(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output low = dtf_tf_input(node, node->input_count - 2), high = dtf_tf_input(node, node->input_count - 1);
    dtf_sizes shape = dtf_tf_known(node, shape, SHAPE, "shape");
    dtf_output least = dtf_build_cast(b, low, DTF_INT64), bits = dtf_tf_draw_bits(node, &shape);
    dtf_output span = dtf_tf_apply(node, "Sub", dtf_build_cast(b, high, DTF_INT64), least);
    dtf_output chosen = dtf_tf_apply(node, "Add", dtf_tf_apply(node, "Mod", bits, span), least);
    dtf_tf_give(node, 0, dtf_build_cast(b, chosen, dtf_spec_of(low).dtype));
}

// The class whose logit is the greatest after Gumbel's noise.
static void categorical(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_size_list samples = dtf_tf_known(node, list, 1, "num_samples");
    if (dtf_tf_rank(node, 0) != 2 || samples.count != 1) {
        dtf_tf_refuse(node, "it needs rows of logits, and one number of samples");
        return;
    }
    dtf_output logits = dtf_build_unsqueeze(b, dtf_tf_input(node, 0), 1);
    dtf_sizes shape = dtf_sizes_of(b, logits);
    shape.of[1] = samples.of[0];
    dtf_output wait = dtf_tf_apply(node, "Neg", dtf_tf_apply(node, "Log", draw(node, &shape, stream_for(node, 2))));
    dtf_output best = dtf_tf_apply(node, "ArgMax", dtf_tf_apply(node, "Sub", logits, dtf_tf_apply(node, "Log", wait)));
    dtf_tf_give(node, 0, dtf_build_cast(b, best, dtf_tf_dtype_attribute(node, "output_dtype", DTF_INT64)));
}

#define SEEDED .ignored = "seed seed2"

// The later stateless forms have a key, a counter and an algorithm in place of the seed.
enum { SEED_INPUT = 2, KEY_INPUTS = 14 };

const dtf_tf_op dtf_tf_random_ops[] = {
    {"RandomUniform", uniform, 1, 1, SEEDED},
    {"RandomStandardNormal", normal, 1, 1, SEEDED},
    {"TruncatedNormal", truncated_normal, 1, 1, SEEDED},
    {"RandomUniformInt", uniform_integers, 3, 3, SEEDED},
    {"Multinomial", categorical, 2, 2, SEEDED},
    {"StatelessRandomUniform", uniform, 2, 2, .lazy = SEED_INPUT},
    {"StatelessRandomNormal", normal, 2, 2, .lazy = SEED_INPUT},
    {"StatelessTruncatedNormal", truncated_normal, 2, 2, .lazy = SEED_INPUT},
    {"StatelessRandomUniformInt", uniform_integers, 4, 4, .lazy = SEED_INPUT},
    {"StatelessMultinomial", categorical, 3, 3, .lazy = 4},
    {"StatelessRandomUniformV2", uniform, 4, 4, .lazy = KEY_INPUTS},
    {"StatelessRandomNormalV2", normal, 4, 4, .lazy = KEY_INPUTS},
    {"StatelessTruncatedNormalV2", truncated_normal, 4, 4, .lazy = KEY_INPUTS},
    {"StatelessRandomUniformIntV2", uniform_integers, 6, 6, .lazy = KEY_INPUTS},
    {0},
};
