#include "exec/buffer.h"

static size_t size_class(int64_t bytes) {
    size_t grain = 64;
    while (grain * 16 <= (size_t)bytes)
        grain *= 2;
    return DTF_MAX(((size_t)bytes + grain - 1) & ~(grain - 1), grain);
}

dtf_shelf *dtf_shelf_for(dtf_shelves *shelves, dtf_device device, int64_t bytes) {
    size_t rounded = size_class(bytes);
    DTF_EACH (shelf, shelves)
        if ((*shelf)->bytes == rounded && (*shelf)->device.backend == device.backend &&
            (*shelf)->device.handle == device.handle)
            return *shelf;
    dtf_shelf *shelf = DTF_NEW(dtf_shelf);
    shelf->device = device;
    shelf->bytes = rounded;
    DTF_PUSH(shelves, shelf);
    return shelf;
}

void dtf_shelves_free(dtf_shelves *shelves) {
    DTF_EACH (each, shelves) {
        dtf_shelf *shelf = *each;
        DTF_EACH (buffer, &shelf->all) {
            shelf->device.backend->free(shelf->device.handle, (*buffer)->data, shelf->bytes);
            free(*buffer);
        }
        free(shelf->all.items);
        free(shelf);
    }
    free(shelves->items);
    *shelves = (dtf_shelves){0};
}

dtf_status dtf_shelf_take(dtf_shelf *shelf, dtf_tensor *tensor) {
    dtf_buffer *buffer = shelf->free;
    if (buffer) {
        shelf->free = buffer->next_free;
    } else {
        void *data = NULL;
        DTF_TRY(shelf->device.backend->alloc(shelf->device.handle, shelf->bytes, &data));
        buffer = DTF_NEW(dtf_buffer);
        *buffer = (dtf_buffer){.data = data, .shelf = shelf};
        DTF_PUSH(&shelf->all, buffer);
    }
    buffer->references = 1;
    tensor->buffer = buffer;
    tensor->data = buffer->data;
    return DTF_OK;
}
