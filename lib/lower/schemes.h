// The routines, each in a file of its own. They fill the empty graph of one whose pacing and replicas are settled.
#pragma once

#include "lower/emit.h"
#include "transform/passes.h"

// The split graph that a routine runs.
typedef struct {
    dtf_slice_graph sliced;
    dtf_split_roots roots;
    dtf_timetable timetable;
} dtf_work;

void dtf_emit_sync(dtf_emitter *emitter, const dtf_work *work);
void dtf_emit_async(dtf_emitter *emitter, const dtf_work *work);
void dtf_emit_allreduce(dtf_emitter *emitter, const dtf_work *work);
void dtf_emit_quorum(dtf_emitter *emitter, const dtf_work *work);
void dtf_emit_inference(dtf_emitter *emitter, const dtf_work *work);
