#include "import/tensorflow/weights.h"

dtf_status dtf_tf_list_weights(dtf_model *model) {
    (void)model;
    return DTF_OK;
}

void dtf_tf_variables_free(struct dtf_tf_variables *variables) {
    free(variables);
}

dtf_status dtf_tf_add_variables(dtf_tf_reader *reader) {
    (void)reader;
    return DTF_OK;
}

dtf_output dtf_tf_find_variable(const dtf_tf_reader *reader, const char *name) {
    (void)reader;
    (void)name;
    return (dtf_output){0};
}
