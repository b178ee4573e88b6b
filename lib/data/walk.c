#include "data/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "formats/image_kind.h"

typedef struct {
    const char *root;
    dtf_walk_fn *visit;
    void *context;
    int64_t entries;
    int depth;
    struct {
        dev_t device;
        ino_t inode;
    } open[DTF_MAX_FOLDER_DEPTH];
} walk;

static dtf_status walk_folder(walk *w, const char *folder, bool only_images);

static dtf_status take_entry(walk *w, DIR *dir, const char *folder, const char *name, bool only_images) {
    if (strcmp(name, "_delta_log") == 0)
        return dtf_invalid("%s is a Delta Lake table, whose folder keeps the files of deleted rows; write it out as "
                           "plain Parquet, or list its current files",
                           folder);
    only_images = only_images || (name[0] == '_' && !strchr(name, '='));
    bool wanted = !only_images || dtf_is_named_as_image(name);
    DTF_AUTO_FREE char *path = dtf_format("%s/%s", folder, name);
    struct stat info;
    if (fstatat(dirfd(dir), name, &info, 0) != 0)
        return wanted ? dtf_fail_errno(DTF_INVALID, "cannot open %s", path) : DTF_OK;
    if (S_ISDIR(info.st_mode))
        return walk_folder(w, path, only_images);
    return wanted ? w->visit(w->context, path, &info) : DTF_OK;
}

static dtf_status take_entries(walk *w, DIR *dir, const char *folder, bool only_images) {
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry)
            return errno ? dtf_fail_errno(DTF_INVALID, "cannot list %s", folder) : DTF_OK;
        if (entry->d_name[0] == '.')
            continue;
        if (++w->entries > DTF_MAX_FOLDER_ENTRIES)
            return dtf_invalid("%s holds more than %d files and folders, which is the limit", w->root,
                               DTF_MAX_FOLDER_ENTRIES);
        DTF_TRY(take_entry(w, dir, folder, entry->d_name, only_images));
    }
}

static dtf_status descend(walk *w, DIR *dir, const char *folder) {
    struct stat info;
    if (fstat(dirfd(dir), &info) != 0)
        return dtf_fail_errno(DTF_INVALID, "cannot list %s", folder);
    for (int i = 0; i < w->depth; i++)
        if (w->open[i].device == info.st_dev && w->open[i].inode == info.st_ino)
            return dtf_invalid("%s is a link to a folder that it lies in; remove the link", folder);
    if (w->depth == DTF_MAX_FOLDER_DEPTH)
        return dtf_invalid("%s lies %d folders deep; expected fewer", folder, DTF_MAX_FOLDER_DEPTH);
    w->open[w->depth].device = info.st_dev;
    w->open[w->depth++].inode = info.st_ino;
    return DTF_OK;
}

static dtf_status walk_folder(walk *w, const char *folder, bool only_images) {
    DIR *dir = opendir(folder[0] ? folder : "/");
    if (!dir)
        return dtf_fail_errno(DTF_INVALID, "cannot list %s", folder);
    dtf_status status = descend(w, dir, folder);
    if (!status) {
        status = take_entries(w, dir, folder, only_images);
        w->depth--;
    }
    closedir(dir);
    return status;
}

dtf_status dtf_walk_folder(const char *folder, dtf_walk_fn *visit, void *context) {
    walk w = {.root = folder, .visit = visit, .context = context};
    return walk_folder(&w, folder, false);
}
