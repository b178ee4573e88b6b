// Sizes as the exported graph computes them. Each is a list of one int64, and a constant where it can be.
#pragma once

#include "export/onnx/rule.h"
#include "ops/size_expression.h"

dtf_draft_value *dtf_export_size_of(const dtf_translation *t, const dtf_term *term, int axis);

// Add, Sub, Mul, Div, Mod, Min or Max. Div is for an `a` that is not negative.
dtf_draft_value *dtf_export_size_op(dtf_draft *draft, const char *op, dtf_draft_value *a, dtf_draft_value *b);
dtf_draft_value *dtf_export_size_with(dtf_draft *draft, const char *op, dtf_draft_value *a, int64_t b);

// Of the node's inputs. It is a list of one double if it may be a fraction.
dtf_draft_value *dtf_export_number(const dtf_translation *t, const dtf_size_expression *expression);
dtf_draft_value *dtf_export_size(const dtf_translation *t, const dtf_size_expression *expression);

// One list of them all.
dtf_draft_value *dtf_export_size_list(dtf_draft *draft, dtf_draft_value *const *sizes, int count);

// The shape of a value that holds the term in this order.
dtf_draft_value *dtf_export_shape_of(const dtf_translation *t, const dtf_term *term, const dtf_axis_order *order);
