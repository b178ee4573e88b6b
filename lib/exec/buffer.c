#include "exec/buffer.h"

static size_t size_class(int64_t bytes) {
    size_t grain = 64;
    while (grain * 16 <= (size_t)bytes)
        grain *= 2;
    return DTF_MAX(((size_t)bytes + grain - 1) & ~(grain - 1), grain);
}

static dtf_shelf *find_shelf(dtf_shelves *shelves, dtf_device device, int64_t bytes, bool pinned) {
    size_t rounded = size_class(bytes);
    DTF_EACH (shelf, shelves)
        if ((*shelf)->bytes == rounded && (*shelf)->device.backend == device.backend &&
            (*shelf)->device.handle == device.handle && (*shelf)->pinned == pinned)
            return *shelf;
    dtf_shelf *shelf = DTF_NEW(dtf_shelf);
    shelf->device = device;
    shelf->bytes = rounded;
    shelf->pinned = pinned;
    shelf->oldest_first = device.gpu != NULL;
    DTF_PUSH(shelves, shelf);
    return shelf;
}

dtf_shelf *dtf_shelf_for(dtf_shelves *shelves, dtf_device device, int64_t bytes) {
    return find_shelf(shelves, device, bytes, false);
}

dtf_shelf *dtf_pinned_shelf_for(dtf_shelves *shelves, dtf_device gpu, int64_t bytes) {
    return find_shelf(shelves, gpu, bytes, true);
}

static dtf_status allocate(const dtf_shelf *shelf, void **data) {
    dtf_device device = shelf->device;
    if (!shelf->pinned)
        return dtf_device_alloc(device, shelf->bytes, data);
    DTF_ASSUME(device.gpu);
    dtf_status status;
    DTF_WITH_GPU(device.gpu, status = device.backend->alloc_pinned(device.handle, shelf->bytes, data));
    return status;
}

static void give_back(const dtf_shelf *shelf, void *data) {
    dtf_device device = shelf->device;
    if (shelf->pinned)
        dtf_gpu_free_pinned(device.gpu, data, shelf->bytes);
    else
        dtf_device_free(device, data, shelf->bytes);
}

static void free_shelf(dtf_shelf *shelf) {
    if (!shelf)
        return;
    DTF_EACH (buffer, &shelf->all) {
        give_back(shelf, (*buffer)->data);
        free(*buffer);
    }
    free_shelf(shelf->smaller);
    free(shelf->all.items);
    free(shelf);
}

void dtf_shelves_free(dtf_shelves *shelves) {
    DTF_EACH (shelf, shelves)
        free_shelf(*shelf);
    free(shelves->items);
    *shelves = (dtf_shelves){0};
}

static dtf_buffer **oldest_free(dtf_shelf *shelf) {
    dtf_buffer **oldest = &shelf->free;
    for (dtf_buffer **link = oldest; *link; link = &(*link)->next_free)
        if ((*link)->number < (*oldest)->number)
            oldest = link;
    return oldest;
}

dtf_status dtf_shelf_take(dtf_shelf *shelf, dtf_tensor *tensor) {
    dtf_buffer **link = shelf->oldest_first ? oldest_free(shelf) : &shelf->free, *buffer = *link;
    if (buffer) {
        *link = buffer->next_free;
    } else {
        void *data = NULL;
        DTF_TRY(allocate(shelf, &data));
        buffer = DTF_NEW(dtf_buffer);
        *buffer = (dtf_buffer){.data = data, .number = (int)shelf->all.count, .shelf = shelf};
        DTF_PUSH(&shelf->all, buffer);
    }
    buffer->references = 1;
    tensor->buffer = buffer;
    tensor->data = buffer->data;
    return DTF_OK;
}

dtf_status dtf_shelf_take_fitting(dtf_shelf *shelf, dtf_tensor *tensor) {
    enum { SMALLEST_CUT = 16 << 20, STEP = 4 };
    while (shelf->bytes >= SMALLEST_CUT && !shelf->device.gpu &&
           (size_t)dtf_spec_bytes(&tensor->spec) <= shelf->bytes / STEP) {
        if (!shelf->smaller) {
            shelf->smaller = DTF_NEW(dtf_shelf);
            *shelf->smaller = (dtf_shelf){shelf->device, .bytes = shelf->bytes / STEP};
        }
        shelf = shelf->smaller;
    }
    return dtf_shelf_take(shelf, tensor);
}
