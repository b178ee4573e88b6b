// Tensors of any numeric dtype held as doubles, for reference code, and a short way to write them down.
#pragma once

#include "ir/tensor.h"

typedef struct {
    dtf_spec spec;
    int64_t count;
    double *values; // freed with free()
} op_array;

// Zeroed.
op_array op_array_new(const dtf_spec *spec);

// Reads a dtype (float32 if absent), a shape, and the values:
//
//     "[?5, 3]"             random from -2 to 2; "?5" is 5, but unknown in a graph with an unknown batch
//     "int64 [5] 0 to 9"    random in a range, both ends included
//     "[2, 2] = 1, nan"     these, repeated to fill the shape
//
// `symbolic` gets the spec with its unknown dimensions. The same seed gives the same values.
DTF_MUST_USE dtf_status op_array_parse(const char *text, uint64_t seed, op_array *array, dtf_spec *symbolic);

// Values of the array's dtype, evenly spread over the range.
void op_array_randomize(op_array *array, uint64_t seed, double low, double high);

// To and from the dtype's own bytes. The first is freed with free().
dtf_tensor op_array_to_tensor(const op_array *array);
op_array op_array_from_tensor(const dtf_tensor *tensor);

// The coordinates of element number `index`.
void op_coordinates(const dtf_shape *shape, int64_t index, int64_t coordinates[DTF_MAX_RANK]);

// The element at those coordinates, of which there are `rank`. The array broadcasts to them.
double *op_element(const op_array *array, int rank, const int64_t *coordinates);

// JSON in which ' stands for ". NULL for NULL.
json_t *op_parse_attrs(const char *text);
