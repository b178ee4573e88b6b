// A Table in ONNX: two initializers, NAME/keys and NAME, and a binary search of the first.
#pragma once

#include "export/onnx/rule.h"

// For a node whose input 0 is a Table: the row of each id, along a new last axis, or zeros. The ids have `rank` axes.
dtf_draft_value *dtf_translation_rows_by_key(dtf_translation *t, dtf_draft_value *ids, int rank);
