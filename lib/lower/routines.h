// Lowers one routine: chooses its replicas and slices, splits the graph, and has its scheme emit it.
#pragma once

#include "lower/compiler.h"

DTF_MUST_USE dtf_status dtf_add_routine(dtf_compiler *compiler, dtf_action action, const dtf_selection *selection,
                                        dtf_split split);
