// The part of a training step that the schemes share: the towers, and what they find.
#pragma once

#include "lower/towers.h"

typedef struct {
    dtf_towers towers;
    dtf_outputs measures; // the loss, and then the metrics; of the whole batch
    dtf_output **values;  // by role, as the changes list them: one slice's, summed over its towers
} dtf_step;

// What training needs of the split pass.
void dtf_list_training_roots(const dtf_compiler *compiler, dtf_split_roots *roots);

// For the roles at hand. The emitter owns its arrays.
dtf_step dtf_emit_step(dtf_emitter *emitter, const dtf_slice_graph *sliced, const dtf_timetable *timetable,
                       const dtf_split_roots *roots);

dtf_node *dtf_check_loss(dtf_emitter *emitter, dtf_output loss, int task);

// The leader's Report of the measures. It comes after a check of the loss, and after `earlier`, which may be NULL.
dtf_node *dtf_report_step(dtf_emitter *emitter, const dtf_outputs *measures, dtf_node *earlier);
