#include "exec/store.h"

dtf_status dtf_declaration_parse(json_t *json, dtf_declaration *out) {
    typedef struct {
        dtf_declaration declared;
        json_t *spec, *whole;
    } as_written;
    static const char *const roles[] = {"variable", "slot", "feed", "result", NULL};
    static const dtf_field fields[] = {
        {DTF_FIELD(dtf_declaration, key, STRING), .required = true},
        {DTF_FIELD(dtf_declaration, container, STRING)},
        {DTF_FIELD(dtf_declaration, name, STRING)},
        {DTF_FIELD(dtf_declaration, variable, STRING)},
        {DTF_FIELD(dtf_declaration, slot, STRING)},
        {DTF_FIELD(dtf_declaration, role, CHOICE), .choices = roles},
        {DTF_FIELD(dtf_declaration, device, INT), .max = INT32_MAX},
        {DTF_FIELD(dtf_declaration, first_row, INT), .max = DTF_MAX_TENSOR_BYTES},
        {DTF_FIELD(dtf_declaration, init_key, INT)},
        {DTF_FIELD(dtf_declaration, init, JSON)},
        {DTF_FIELD(as_written, spec, JSON), .required = true},
        {DTF_FIELD(as_written, whole, JSON)},
        {0},
    };
    as_written read = {.declared.json = json};
    DTF_TRY(dtf_fields_parse(fields, json, &read));
    *out = read.declared;
    const char **texts[] = {&out->container, &out->name, &out->variable, &out->slot};
    for (size_t i = 0; i < DTF_COUNT(texts); i++)
        if (!*texts[i])
            *texts[i] = "";
    DTF_TRY(dtf_spec_from_json(read.spec, &out->spec));
    DTF_TRY(dtf_spec_from_json(read.whole ? read.whole : read.spec, &out->whole));
    bool inside = out->spec.dtype == out->whole.dtype &&
                  dtf_spec_row_bytes(&out->spec) == dtf_spec_row_bytes(&out->whole) &&
                  out->first_row + dtf_spec_rows(&out->spec) <= dtf_spec_rows(&out->whole);
    if (!inside && out->role != DTF_ROLE_RESULT)
        return dtf_invalid("\"%s\" is not part of %s", out->key, dtf_spec_text(&out->whole).chars);
    return DTF_OK;
}

dtf_container *dtf_container_new(const char *name) {
    dtf_container *container = DTF_NEW(dtf_container);
    container->name = dtf_strdup(name);
    return container;
}

static void free_tensor(dtf_stored_tensor *tensor) {
    dtf_device_free(tensor->device, tensor->data, (size_t)dtf_spec_bytes(&tensor->declared.spec));
    json_decref(tensor->declared.json);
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

bool dtf_stored_fits(const dtf_stored_tensor *tensor, const dtf_declaration *declared) {
    const dtf_declaration *held = &tensor->declared;
    return held->spec.dtype == declared->spec.dtype && held->spec.text_width == declared->spec.text_width &&
           held->first_row == declared->first_row && dtf_shape_equal(&held->spec.shape, &declared->spec.shape) &&
           dtf_shape_equal(&held->whole.shape, &declared->whole.shape);
}

dtf_status dtf_container_add(dtf_container *container, const dtf_declaration *declared, dtf_device device,
                             dtf_stored_tensor **added) {
    void *data = NULL;
    DTF_TRY_IN(dtf_device_alloc(device, (size_t)dtf_spec_bytes(&declared->spec), &data), "\"%s\"", declared->key);
    dtf_stored_tensor *tensor = DTF_NEW(dtf_stored_tensor);
    *tensor = (dtf_stored_tensor){.declared = *declared, .device = device, .data = data};
    json_incref(declared->json);
    DTF_PUSH(&container->tensors, tensor);
    dtf_map_put(&container->by_key, declared->key, tensor);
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
