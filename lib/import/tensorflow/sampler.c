#include "import/tensorflow/sampler.h"

#include <float.h>
#include <math.h>

#include "import/tensorflow/lookup.h"
#include "import/tensorflow/random.h"
#include "ops/compose.h"

enum { MOST_CLASSES = 1 << 24, MOST_TRIES = 1 << 22 }; // so that float32 can count them

typedef struct {
    dtf_tf_node *node;
    bool is_logarithmic;
    int64_t classes, wanted;
} sampler;

// The chance of a class below `end`. No other set of that size is more likely.
static double share_below(const sampler *self, int64_t end) {
    return self->is_logarithmic ? log1p((double)end) / log1p((double)self->classes)
                                : (double)end / (double)self->classes;
}

// TensorFlow draws until it has enough different classes. So many draws fall short with a chance of under exp(-40),
// by Janson's bound on a sum of geometric variables.
static double enough_tries(const sampler *self) {
    double mean = 0, rarest = 1 - share_below(self, self->wanted - 1), times = 1;
    for (int64_t found = 0; found < self->wanted; found++)
        mean += 1 / (1 - share_below(self, found));
    while (rarest * mean * (times - 1 - log(times)) < 40)
        times *= 1.05;
    return ceil(times * mean);
}

// One draw's 24 bits would miss many of the rare classes, so the first picks a band and the second a place in it.
static dtf_output draw_classes(const sampler *self, double count) {
    enum { BANDS = 1024 };
    dtf_tf_node *node = self->node;
    dtf_builder *b = node->builder;
    dtf_sizes shape = {1, {dtf_size_number(b, count)}};
    if (!self->is_logarithmic)
        return dtf_build_by_number(b, "Mod", dtf_tf_draw_bits(node, &shape), (double)self->classes);
    double width = log1p((double)self->classes) / BANDS;
    dtf_output band = dtf_tf_apply(node, "Floor", dtf_build_by_number(b, "Mul", dtf_tf_draw(node, &shape, 0), BANDS));
    dtf_output start = dtf_tf_apply(node, "Exp", dtf_build_by_number(b, "Mul", band, width));
    dtf_output rise = dtf_tf_apply(node, "Exp", dtf_build_by_number(b, "Mul", dtf_tf_draw(node, &shape, 1), width));
    dtf_output rank = dtf_build_cast(b, dtf_tf_apply(node, "Mul", start, rise), DTF_INT64);
    return dtf_build_by_number(b, "Sub", dtf_build_by_number(b, "Minimum", rank, (double)self->classes), 1);
}

// The first `wanted` different ones, and in `*tries` how many draws that took.
static dtf_output draw_different(const sampler *self, double count, dtf_output *tries) {
    dtf_tf_node *node = self->node;
    dtf_builder *b = node->builder;
    dtf_output drawn = draw_classes(self, count);
    dtf_output turn = dtf_build_cast(b, dtf_build_range(b, dtf_size_number(b, count)), DTF_FLOAT32);
    dtf_output never = dtf_build_scalar(b, count);
    dtf_output earliest = dtf_build(
        b, "ScatterAlong", json_pack("{s:i, s:s}", "axis", 0, "reduction", "min"),
        dtf_build_broadcast(b, never, &(dtf_sizes){1, {dtf_size_number(b, (double)self->classes)}}), drawn, turn);
    dtf_output is_new = dtf_tf_apply(node, "Equal", dtf_build(b, "Gather", dtf_axis_attrs(0), earliest, drawn), turn);
    dtf_output order = dtf_tf_apply(node, "Neg", dtf_tf_apply(node, "Select", is_new, turn, never));
    dtf_output first = dtf_build(b, "TopK", json_pack("{s:I}", "k", (json_int_t)self->wanted), order);
    *tries = dtf_tf_apply(node, "Sub", dtf_build_scalar(b, 1), dtf_tf_apply(node, "Min", first));
    return dtf_build(b, "Gather", dtf_axis_attrs(0), drawn, (dtf_output){first.node, 1});
}

// How often each class is expected among the sampled ones. `tries` is "none" if they may repeat.
static dtf_output expected_counts(const sampler *self, dtf_output classes, dtf_output tries) {
    dtf_tf_node *node = self->node;
    dtf_builder *b = node->builder;
    dtf_output rank = dtf_build_by_number(b, "Add", dtf_build_cast(b, classes, DTF_FLOAT32), 1);
    dtf_sizes shape = dtf_sizes_of(b, classes);
    dtf_output chance =
        self->is_logarithmic
            ? dtf_build_by_number(b, "Div",
                                  dtf_tf_apply(node, "Log1p", dtf_tf_apply(node, "Div", dtf_build_scalar(b, 1), rank)),
                                  log1p((double)self->classes))
            : dtf_build_broadcast(b, dtf_build_scalar(b, 1 / (double)self->classes), &shape);
    dtf_output plain = dtf_build_by_number(b, "Mul", chance, (double)self->wanted);
    if (!tries.node)
        return plain;
    dtf_output missed =
        dtf_tf_apply(node, "Mul", dtf_tf_apply(node, "Log1p", dtf_tf_apply(node, "Neg", chance)), tries);
    return dtf_tf_apply(node, "Select", dtf_build_by_number(b, "Equal", tries, (double)self->wanted), plain,
                        dtf_tf_apply(node, "Neg", dtf_tf_apply(node, "Expm1", missed)));
}

static void sample(dtf_tf_node *node) {
    sampler self = {node, dtf_tf_is_among(node->row->name, "LogUniformCandidateSampler"),
                    dtf_tf_int(node, "range_max", 0), dtf_tf_int(node, "num_sampled", 0)};
    bool is_unique = dtf_tf_flag(node, "unique", false);
    bool fits = self.classes >= 1 && self.classes <= MOST_CLASSES && self.wanted >= 1 && self.wanted <= MOST_TRIES &&
                (!is_unique || self.wanted <= self.classes) &&
                dtf_tf_may_visit(node->place.scope->reader, self.wanted / 100);
    double count = fits && is_unique ? enough_tries(&self) : (double)self.wanted;
    if (!fits || count > MOST_TRIES) {
        dtf_tf_refuse(node, "more than %d classes, or than %d draws to find the sampled ones", MOST_CLASSES,
                      MOST_TRIES);
        return;
    }
    dtf_output tries = {0}, sampled = is_unique ? draw_different(&self, count, &tries) : draw_classes(&self, count);
    dtf_tf_give(node, 0, sampled);
    dtf_tf_give(node, 1, expected_counts(&self, dtf_tf_input(node, 0), tries));
    dtf_tf_give(node, 2, expected_counts(&self, sampled, tries));
}

// Whether an input of `joined` is that output of `hits`, as a column.
static bool is_column(dtf_tf_place joined, int input, dtf_tf_place hits) {
    dtf_tf_place column = dtf_tf_made_by(joined, input, "Reshape"), cast = dtf_tf_made_by(column, 0, "Cast");
    hits.port = input;
    return dtf_tf_is_same_place(dtf_tf_made_by(cast.vertex ? cast : column, 0, "ComputeAccidentalHits"), hits);
}

bool dtf_tf_give_accidental_hits(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_tf_place hits = dtf_tf_made_by(node->place, 2, "ComputeAccidentalHits");
    dtf_tf_place joined = dtf_tf_made_by(node->place, 0, "ConcatV2");
    if (hits.port != 2 || !is_column(joined, 0, hits) || !is_column(joined, 1, hits) ||
        !dtf_tf_input_is(node, joined, 2, 1))
        return false;
    dtf_output own = dtf_build_unsqueeze(b, dtf_tf_tensor_at(node, dtf_tf_source(hits, 0)), 2);
    dtf_output same =
        dtf_tf_apply(node, "Equal", own, dtf_build_along(b, dtf_tf_tensor_at(node, dtf_tf_source(hits, 1)), 3, 2));
    dtf_output is_hit =
        dtf_build_cast(b, dtf_build(b, "Max", dtf_axis_attrs(1), dtf_build_cast(b, same, DTF_FLOAT32)), DTF_BOOL);
    dtf_tf_give(node, 0, dtf_tf_apply(node, "Select", is_hit, dtf_build_scalar(b, -FLT_MAX), dtf_tf_input(node, 3)));
    return true;
}

static void refuse_hits(dtf_tf_node *node) {
    dtf_tf_refuse(node, "other than in tf.nn.sampled_softmax_loss and tf.nn.nce_loss");
}

#define SAMPLER \
    1, 1, .outputs = "sampled_candidates true_expected_count sampled_expected_count", .ignored = "num_true seed seed2"

const dtf_tf_op dtf_tf_sampler_ops[] = {
    {"LogUniformCandidateSampler", sample, SAMPLER},
    {"UniformCandidateSampler", sample, SAMPLER},
    {"ComputeAccidentalHits", refuse_hits, 2, 2, .outputs = "indices ids weights", .ignored = "num_true seed seed2"},
    {0},
};
