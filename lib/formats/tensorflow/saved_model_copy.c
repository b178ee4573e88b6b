#include "formats/tensorflow/saved_model_copy.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "formats/blocks.h"

#define GRAPH "saved_model.pb"

// It has a hash of the variables' index, and TensorFlow needs none. So it is not copied, and an old one is removed.
#define FINGERPRINT "fingerprint.pb"

static dtf_status stream_file(int fd, const char *path, dtf_block_fn *take, void *context) {
    struct stat facts;
    if (fstat(fd, &facts) != 0)
        return dtf_fail_errno(DTF_INVALID, "cannot read %s", path);
    DTF_AUTO_FREE char *block = dtf_realloc(NULL, DTF_BLOCK_BYTES, 1);
    for (int64_t offset = 0; offset < facts.st_size; offset += DTF_BLOCK_BYTES) {
        size_t length = (size_t)DTF_MIN(facts.st_size - offset, DTF_BLOCK_BYTES);
        DTF_TRY(dtf_read_at(fd, path, offset, block, length));
        DTF_TRY(take(context, offset, block, length));
    }
    return DTF_OK;
}

static dtf_status write_block(void *output, int64_t offset, const void *bytes, size_t length) {
    (void)offset;
    return dtf_new_file_write(output, bytes, length);
}

static dtf_status copy_file(int fd, const char *from, const char *to) {
    dtf_new_file *output;
    DTF_TRY(dtf_new_file_open(to, &output));
    dtf_status status = stream_file(fd, from, write_block, output);
    if (!status)
        return dtf_new_file_finish(output);
    dtf_new_file_abandon(output);
    return status;
}

dtf_status dtf_tf_file_copy(const dtf_tf_file *file, const char *path) {
    return copy_file(file->fd, file->path, path);
}

// --- Planning

// Links are followed, as TensorFlow follows them; the system ends a circle of them.
static dtf_status list_tree(dtf_tf_saved_copy *copy, const char *name) {
    DTF_AUTO_FREE char *path = dtf_path_join(copy->source->folder, name);
    struct stat facts;
    if (stat(path, &facts) != 0 || access(path, R_OK) != 0)
        return errno == ENOENT && !strchr(name, '/') ? DTF_OK : dtf_fail_errno(DTF_INVALID, "cannot read %s", path);
    if (copy->files.count == DTF_TF_MAX_ASSETS)
        return dtf_invalid("%s has more than %d files", copy->source->folder, DTF_TF_MAX_ASSETS);
    if (S_ISREG(facts.st_mode))
        DTF_PUSH(&copy->files, name);
    DIR *listing = S_ISDIR(facts.st_mode) ? opendir(path) : NULL;
    dtf_status status = DTF_OK;
    for (struct dirent *file; listing && !status && (file = readdir(listing));)
        if (strcmp(file->d_name, ".") != 0 && strcmp(file->d_name, "..") != 0)
            status = list_tree(copy, dtf_arena_format(&copy->arena, "%s/%s", name, file->d_name));
    if (listing)
        closedir(listing);
    return status;
}

static dtf_status compare_block(void *fd, int64_t offset, const void *bytes, size_t length) {
    DTF_AUTO_FREE char *other = dtf_realloc(NULL, length, 1);
    DTF_TRY(dtf_read_at(*(int *)fd, GRAPH, offset, other, length));
    return memcmp(other, bytes, length) == 0 ? DTF_OK : dtf_invalid("they differ");
}

static dtf_status check_no_other_model(const dtf_tf_saved_copy *copy) {
    DTF_AUTO_FREE char *path = dtf_path_join(copy->folder, GRAPH);
    DTF_CLEANUP(dtf_close_at) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return DTF_OK;
    dtf_status difference = stream_file(copy->source->fd, copy->source->path, compare_block, &fd);
    bool same = !difference && lseek(fd, 0, SEEK_END) == lseek(copy->source->fd, 0, SEEK_END);
    dtf_status_free(difference);
    return same ? DTF_OK
                : dtf_invalid(
                      "%s holds a SavedModel with another graph than that of %s; remove it, or give another name",
                      copy->folder, copy->source->folder);
}

dtf_status dtf_tf_saved_copy_plan(const dtf_tf_file *source, const char *folder, dtf_tf_saved_copy *copy) {
    static const char *const parts[] = {"assets", "assets.extra", "debug", "keras_metadata.pb"};
    *copy = (dtf_tf_saved_copy){source, .folder = folder};
    for (size_t i = 0; i < DTF_COUNT(parts); i++)
        DTF_TRY(list_tree(copy, parts[i]));
    DTF_PUSH(&copy->files, GRAPH);
    return check_no_other_model(copy);
}

void dtf_tf_saved_copy_free(dtf_tf_saved_copy *copy) {
    free(copy->files.items);
    dtf_arena_free(&copy->arena);
}

// --- Writing

static dtf_status make_folder_in(const char *place, const char *name) {
    DTF_AUTO_FREE char *path = dtf_path_join(place, name);
    return dtf_make_folders(path);
}

// The hidden name is always the same, so that the next export clears what a killed one has left.
dtf_status dtf_tf_saved_copy_begin(dtf_tf_saved_copy *copy) {
    DTF_TRY(check_no_other_model(copy));
    DTF_AUTO_FREE char *target = dtf_path_resolve(copy->folder);
    const char *name = strrchr(target, '/') + 1;
    copy->place = copy->folder;
    if (access(target, F_OK) != 0) {
        copy->place = dtf_arena_format(&copy->arena, "%.*s.%.200s.dtf-partial", (int)(name - target), target, name);
        DTF_TRY(dtf_remove_tree(copy->place));
    }
    return make_folder_in(copy->place, "variables");
}

static dtf_status copy_part(const dtf_tf_saved_copy *copy, const char *name) {
    DTF_AUTO_FREE char *from = dtf_path_join(copy->source->folder, name), *to = dtf_path_join(copy->place, name);
    if (strcmp(name, GRAPH) == 0)
        return dtf_tf_file_copy(copy->source, to);
    DTF_AUTO_FREE char *parent = dtf_strdup(to);
    DTF_TRY(dtf_make_folders(dirname(parent)));
    DTF_CLEANUP(dtf_close_at) int fd = open(from, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? dtf_fail_errno(DTF_FAILED, "cannot read %s", from) : copy_file(fd, from, to);
}

dtf_status dtf_tf_saved_copy_finish(dtf_tf_saved_copy *copy) {
    DTF_AUTO_FREE char *fingerprint = dtf_path_join(copy->place, FINGERPRINT), *target = dtf_path_resolve(copy->folder);
    unlink(fingerprint);
    DTF_TRY(make_folder_in(copy->place, "assets"));
    DTF_EACH (name, &copy->files)
        DTF_TRY(copy_part(copy, *name));
    if (copy->place == copy->folder)
        return DTF_OK;
    if (rename(copy->place, target) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot write %s", copy->folder);
    return dtf_sync_folder(dirname(target));
}

void dtf_tf_saved_copy_abandon(dtf_tf_saved_copy *copy) {
    if (copy->place && copy->place != copy->folder)
        dtf_status_free(dtf_remove_tree(copy->place));
    copy->place = NULL;
}
