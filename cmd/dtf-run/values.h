// A tensor's value as text, nested as its shape is.
#pragma once

#include <stdio.h>

#include "ir/tensor.h"

// For a person, a number that is not finite has no quotes, and each row has a line.
void print_value(FILE *out, const dtf_tensor *value, bool as_json);
