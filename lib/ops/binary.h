// Ops that combine the matching elements of two or more inputs.
#pragma once

#include "ir/op.h"

// Hooks for inputs that have one dtype and broadcast. Numbers give numbers:
dtf_status dtf_infer_arithmetic(const dtf_inference *call);
// numbers give bools:
dtf_status dtf_infer_order(const dtf_inference *call);
// and bools give bools:
dtf_status dtf_infer_logic(const dtf_inference *call);
