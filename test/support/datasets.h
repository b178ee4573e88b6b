// Data sets from short descriptions, in a scratch folder.
#pragma once

#include "data/dataset.h"
#include "support/scratch.h"

// A source in JSON, with ' for ", and an example of `width` numbers; 0 is a scalar, and DTF_UNKNOWN an open axis.
typedef struct {
    const char *source;
    dtf_dtype dtype;
    int64_t width;
} column_case;

json_t *datasets_json(const char *text);

// The placeholders are named "a", "b" and so on. Without options, the cache is in ./cache.
dtf_status datasets_open(const column_case *cases, int count, const dtf_data_options *options, dtf_dataset **out);

// Opens the source, and closes it again.
dtf_status datasets_try(const char *source, dtf_dtype dtype, int64_t width);

#define SHAPE(...) ((dtf_shape){sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

// As datasets_try, for float32 examples of any shape.
dtf_status datasets_try_shape(const char *source, dtf_shape shape);

// Checks the text of the shape that a source gives to such examples.
#define assert_settles(source, shape, expected) datasets_check_shape(source, shape, expected, __FILE__, __LINE__)

void datasets_check_shape(const char *source, dtf_shape shape, const char *expected, const char *file, int line);

// Checks all of a source's numbers.
#define assert_reads(source, dtype, width, ...) \
    datasets_check((column_case){source, dtype, width}, (const double[]){__VA_ARGS__}, \
                   sizeof((const double[]){__VA_ARGS__}) / sizeof(double), __FILE__, __LINE__)

void datasets_check(column_case column, const double *expected, size_t count, const char *file, int line);

// A version 1 .npy file with this dictionary.
void datasets_write_npy(const char *path, const char *dictionary, const void *bytes, size_t length);
