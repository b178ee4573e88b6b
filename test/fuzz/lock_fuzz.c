// The note in a checkpoint folder's lock, as it is found by a run that takes the lock and by one that is refused it.
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "checkpoint/folder.h"

static char folder[] = "/dev/shm/dtf-lock-XXXXXX"; // in memory, since taking the lock syncs it
static char *note_path;

static void remove_folder(void) {
    unlink(note_path);
    rmdir(folder);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    if (!mkdtemp(folder))
        abort();
    note_path = dtf_path_join(folder, ".lock");
    return atexit(remove_folder);
}

static void write_note(const uint8_t *bytes, size_t length) {
    DTF_CLEANUP(dtf_close_at) int fd = open(note_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || dtf_write_all(fd, note_path, bytes, length))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    dtf_checkpoint_lock *first = NULL, *second = NULL;
    int64_t beat;
    write_note(bytes, length);
    if (dtf_checkpoint_lock_folder(folder, "a run", &first, &beat))
        abort();
    write_note(bytes, length);
    dtf_status refusal = dtf_checkpoint_lock_folder(folder, "another", &second, &beat);
    if (!refusal || refusal->code != DTF_UNAVAILABLE || strpbrk(refusal->message, "\r\033"))
        abort();
    dtf_status_free(refusal);
    dtf_checkpoint_unlock(first);
    return 0;
}
