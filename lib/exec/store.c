#include "exec/store.h"

#include <string.h>

dtf_container *dtf_container_new(const char *name) {
    dtf_container *container = DTF_NEW(dtf_container);
    container->name = dtf_strdup(name);
    return container;
}

static void free_tensor(dtf_stored_tensor *tensor) {
    if (dtf_stored_table(tensor))
        dtf_keyed_free(dtf_stored_table(tensor));
    else
        dtf_device_free(tensor->device, tensor->data, (size_t)dtf_spec_bytes(&tensor->declared.spec));
    json_decref(tensor->declared.init);
    free(tensor);
}

void dtf_container_free(dtf_container *container) {
    if (!container)
        return;
    DTF_EACH (tensor, &container->tensors)
        free_tensor(*tensor);
    free(container->tensors.items);
    free(container->trainers.items);
    dtf_map_free(&container->by_key);
    free(container->name);
    free(container);
}

dtf_stored_tensor *dtf_container_find(const dtf_container *container, const char *key) {
    return dtf_map_get(&container->by_key, key);
}

bool dtf_stored_fits(const dtf_stored_tensor *tensor, const dtf_stored *declared) {
    const dtf_stored *held = &tensor->declared;
    return held->spec.dtype == declared->spec.dtype && held->spec.text_width == declared->spec.text_width &&
           held->first_row == declared->first_row && dtf_shape_equal(&held->spec.shape, &declared->spec.shape) &&
           dtf_shape_equal(&held->whole.shape, &declared->whole.shape) &&
           dtf_keyed_form_serves(&held->table, &declared->table);
}

// Its strings follow it in the same block.
static dtf_stored_tensor *new_tensor(const dtf_stored *declared) {
    dtf_stored own = *declared;
    const char **texts[] = {&own.key, &own.container, &own.name, &own.variable, &own.slot};
    size_t bytes = sizeof(dtf_stored_tensor);
    for (size_t i = 0; i < DTF_COUNT(texts); i++)
        bytes += strlen(*texts[i]) + 1;
    dtf_stored_tensor *tensor = dtf_calloc(1, bytes);
    char *next = (char *)(tensor + 1);
    for (size_t i = 0; i < DTF_COUNT(texts); i++) {
        size_t size = strlen(*texts[i]) + 1;
        *texts[i] = memcpy(next, *texts[i], size);
        next += size;
    }
    json_incref(own.init);
    tensor->declared = own;
    return tensor;
}

dtf_status dtf_container_add(dtf_container *container, const dtf_stored *declared, dtf_device device,
                             dtf_stored_tensor **added) {
    void *data = NULL;
    if (dtf_stored_is_table(declared) && device.gpu)
        return dtf_invalid("table \"%s\" cannot be on a GPU", declared->name);
    if (dtf_stored_is_table(declared))
        data = dtf_keyed_new(declared->name, &declared->table);
    else
        DTF_TRY_IN(dtf_device_alloc(device, (size_t)dtf_spec_bytes(&declared->spec), &data), "\"%s\"", declared->key);
    dtf_stored_tensor *tensor = new_tensor(declared);
    tensor->device = device;
    tensor->data = data;
    DTF_PUSH(&container->tensors, tensor);
    dtf_map_put(&container->by_key, tensor->declared.key, tensor);
    *added = tensor;
    return DTF_OK;
}

void dtf_container_filter(dtf_container *container, bool (*keep)(const dtf_stored_tensor *, void *), void *context) {
    size_t kept = 0;
    dtf_map_free(&container->by_key);
    DTF_EACH (each, &container->tensors) {
        dtf_stored_tensor *tensor = *each;
        if (keep(tensor, context)) {
            container->tensors.items[kept++] = tensor;
            dtf_map_put(&container->by_key, tensor->declared.key, tensor);
        } else {
            free_tensor(tensor);
        }
    }
    container->tensors.count = kept;
}
