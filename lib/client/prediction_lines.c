#include "client/prediction_lines.h"

#include "base/memory.h"

dtf_status dtf_line_writer_create(const char *path, const dtf_prediction_field *fields, size_t count, void **out) {
    dtf_new_file *output;
    DTF_TRY(dtf_new_file_open(path, &output));
    dtf_line_writer *self = *out = DTF_NEW(dtf_line_writer);
    *self = (dtf_line_writer){.output = output, .fields = fields, .count = count};
    return DTF_OK;
}

void dtf_line_writer_abandon(void *file) {
    dtf_line_writer *self = file;
    dtf_new_file_abandon(self->output);
    free(self->line.chars);
    free(self);
}

dtf_status dtf_line_writer_finish(void *file, int64_t promised_rows) {
    dtf_line_writer *self = file;
    dtf_status status = dtf_new_file_finish_counted(self->output, "rows", self->rows, promised_rows);
    self->output = NULL;
    dtf_line_writer_abandon(self);
    return status;
}
