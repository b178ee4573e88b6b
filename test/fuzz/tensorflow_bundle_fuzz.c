// An input is a byte that says what the rest is: a `checkpoint` file; an object graph; or two 16-bit lengths, of a
// shard and of the index's first block, then that shard and that index. Checksums are mended, so that mutations get by.
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "accepted.h"
#include "base/file.h"
#include "formats/crc32c.h"
#include "formats/parquet/thrift.h"
#include "formats/tensorflow/bundle.h"
#include "formats/tensorflow/checkpoint_state.h"
#include "formats/tensorflow/sorted_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static char folder[] = "/tmp/dtf-fuzz-XXXXXX";

static void remove_folder(void) {
    dtf_status_free(dtf_remove_tree(folder));
}

// The name is a link to a file in memory, which is made on the first call.
static void put_file(int *fd, const char *name, const void *bytes, size_t length) {
    if (*fd < 0) {
        *fd = memfd_create(name, 0);
        DTF_AUTO_FREE char *path = dtf_path_join(folder, name), *target = dtf_format("/proc/self/fd/%d", *fd);
        if (symlink(target, path) != 0)
            abort();
    }
    if (ftruncate(*fd, 0) != 0 || pwrite(*fd, bytes, length, 0) != (ssize_t)length)
        abort();
}

static dtf_status ignore(void *context, int64_t offset, const void *bytes, size_t length) {
    (void)context, (void)offset, (void)bytes, (void)length;
    return DTF_OK;
}

static void read_checkpoint(const dtf_text *index, const void *shard, size_t length) {
    static int index_fd = -1, shard_fd = -1;
    if (index_fd < 0 && (!mkdtemp(folder) || atexit(remove_folder) != 0))
        abort();
    put_file(&index_fd, "c.index", dtf_text_get(index), index->length);
    put_file(&shard_fd, "c.data-00000-of-00001", shard, length);
    DTF_AUTO_FREE char *prefix = dtf_path_join(folder, "c");
    dtf_tf_bundle *bundle;
    if (!accepted(dtf_tf_bundle_open(prefix, &bundle)))
        return;
    for (const dtf_tf_entry *entry = bundle->entries; entry < bundle->entries + bundle->count; entry++) {
        accepted(dtf_tf_bundle_stream_rows(bundle, entry, dtf_spec_rows(&entry->spec) / 2, 1, ignore, NULL));
        for (size_t i = 0; i < entry->slice_count; i++) {
            accepted(dtf_tf_bundle_stream_stored(bundle, entry, &entry->slices[i], ignore, NULL));
            entry->slices[i].verified = true;
        }
        accepted(dtf_tf_bundle_stream(bundle, entry, ignore, NULL));
    }
    dtf_tf_bundle_close(bundle);
}

static void read_index(const uint8_t *bytes, size_t length) {
    uint16_t lengths[2];
    if (length < sizeof lengths)
        return;
    memcpy(lengths, bytes, sizeof lengths);
    size_t shard = DTF_MIN(lengths[0], length - sizeof lengths), block = lengths[1] + 1U;
    DTF_AUTO_FREE dtf_text index = {0};
    dtf_text_append(&index, (const char *)bytes + sizeof lengths + shard, length - sizeof lengths - shard);
    if (block + sizeof(uint32_t) <= index.length)
        memcpy(index.chars + block, &(uint32_t){dtf_crc32c_masked(dtf_crc32c(0, index.chars, block))},
               sizeof(uint32_t));
    read_checkpoint(&index, bytes + sizeof lengths, shard);
}

static void read_objects(const uint8_t *bytes, size_t length) {
    DTF_AUTO_FREE dtf_text shard = {0}, index = {0};
    const uint32_t words[] = {(uint32_t)length, 0};
    dtf_put_varint(&shard, length);
    dtf_text_append(&shard, (const char *)&words[1], sizeof *words);
    dtf_text_append(&shard, (const char *)bytes, length);
    Tf__BundleEntry entry = TF__BUNDLE_ENTRY__INIT;
    entry.dtype = DTF_TF_STRING, entry.size = (int64_t)shard.length;
    entry.checksum = dtf_crc32c_masked(dtf_crc32c(dtf_crc32c(0, words, sizeof words), bytes, length));
    char packed[32], key[] = DTF_TF_OBJECTS_KEY, one_shard[] = {8, 1};
    dtf_record records[] = {
        {.value = {one_shard, .length = sizeof one_shard}},
        {{key, .length = strlen(key)}, {packed, .length = tf__bundle_entry__pack(&entry, (uint8_t *)packed)}}};
    dtf_sorted_table_write(records, DTF_COUNT(records), &index);
    read_checkpoint(&index, shard.chars, shard.length);
}

static void read_state(const uint8_t *bytes, size_t length) {
    DTF_AUTO_FREE dtf_text file = {0}, printed = {0};
    DTF_CLEANUP(dtf_tf_state_free) dtf_tf_state state = {0}, again = {0};
    dtf_text_append(&file, (const char *)bytes, length);
    if (!accepted(dtf_tf_state_parse(&file, &state)))
        return;
    dtf_tf_state_print(&state, &printed);
    if (!accepted(dtf_tf_state_parse(&printed, &again)) || (state.latest && strcmp(state.latest, again.latest) != 0))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    if (length)
        (*bytes == 's' ? read_state : *bytes == 'o' ? read_objects : read_index)(bytes + 1, length - 1);
    return 0;
}
