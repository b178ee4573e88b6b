#include "base/text.h"
#include "checkpoint/manifest.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static void parse(const char *bytes, size_t length) {
    dtf_checkpoint *checkpoint = NULL;
    dtf_status_free(dtf_manifest_parse("folder", bytes, length, &checkpoint));
    for (size_t i = 0; checkpoint && i < checkpoint->tensor_count; i++) {
        const dtf_checkpoint_tensor *tensor = &checkpoint->tensors[i];
        int64_t rows = 0;
        for (size_t j = 0; j < tensor->extent_count; j++)
            rows += tensor->extents[j].rows;
        if (rows != dtf_spec_rows(&tensor->spec) || dtf_checkpoint_find(checkpoint, tensor->key) != tensor)
            abort();
    }
    for (size_t i = 0; checkpoint && i < checkpoint->tables.count; i++) {
        const dtf_saved_table *table = &checkpoint->tables.items[i];
        for (int part = 0; part < table->form.parts; part++)
            if (table->parts[part].form.part != part || !table->parts[part].file_count)
                abort();
    }
    dtf_checkpoint_close(checkpoint);
}

// The input is tried as it is, and with the right checksum before it, which chance would never supply.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    parse((const char *)bytes, length);
    DTF_AUTO_FREE dtf_text sealed = {0};
    dtf_text_printf(&sealed, "{\"checksum\":\"%s\",\n", dtf_checksum(bytes, length).chars);
    dtf_text_append(&sealed, (const char *)bytes, length);
    parse(sealed.chars, sealed.length);
    return 0;
}
