#include "data/image_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <utf8proc.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "formats/image_kind.h"

bool dtf_files_look_like_images(const dtf_data_files *files) {
    size_t images = 0;
    DTF_EACH (file, files)
        images += dtf_is_named_as_image(file->path);
    return 4 * images >= files->count;
}

static dtf_status is_image(const dtf_data_file *file, bool *image) {
    *image = dtf_is_named_as_image(file->path);
    if (*image)
        return DTF_OK;
    DTF_CLEANUP(dtf_close_at) int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return dtf_fail_errno(DTF_INVALID, "cannot open %s", file->path);
    unsigned char head[DTF_IMAGE_HEAD_BYTES];
    size_t length = (size_t)DTF_MIN(file->bytes, DTF_IMAGE_HEAD_BYTES);
    DTF_TRY(dtf_read_at(fd, file->path, 0, head, length));
    *image = dtf_image_kind(head, length);
    return DTF_OK;
}

dtf_status dtf_keep_only_images(dtf_data_files *files, bool names_count, char **note) {
    DTF_CLEANUP(dtf_data_files_free) dtf_data_files others = {0};
    dtf_status status = DTF_OK;
    size_t kept = 0;
    DTF_EACH (file, files) {
        bool image = true;
        if (!status)
            status = is_image(file, &image);
        if (names_count)
            file->identity = XXH3_64bits_withSeed(file->path, strlen(file->path), file->identity + file->base_length);
        if (image)
            files->items[kept++] = *file;
        else
            DTF_PUSH(&others, *file);
    }
    files->count = kept;
    if (status || !others.count)
        return status;
    DTF_AUTO_FREE char *names = dtf_data_files_text(&others);
    if (!kept)
        return dtf_invalid("found no image, only %s", names);
    *note = dtf_format("passed over %s, which %s", names, others.count > 1 ? "are no images" : "is no image");
    return DTF_OK;
}

// How many folders lie between the one that the source spells out and the file.
static int depth_of(const dtf_data_file *file) {
    int depth = 0;
    for (const char *c = file->path + file->base_length; *c; c++)
        depth += *c == '/';
    return depth;
}

dtf_status dtf_check_image_folders(const dtf_data_files *files, dtf_image_label label) {
    const dtf_data_file *loose = NULL, *sorted = NULL;
    DTF_EACH (file, files) {
        int depth = depth_of(file), base = (int)file->base_length;
        if (label == DTF_LABEL_FOLDER && file->from_folder && depth > 1)
            return dtf_invalid("%s lies in a folder within a folder, and either could be its label; set \"label\" to "
                               "\"top_folder\" for \"%.*s\", or give a glob of the files, such as \"%.*s*/*/*\", for "
                               "the one that each is in",
                               file->path, (int)strcspn(file->path + base, "/"), file->path + base, base, file->path);
        const dtf_data_file *before = file > files->items ? file - 1 : NULL;
        if (!before || before->base_length != file->base_length || memcmp(before->path, file->path, (size_t)base) != 0)
            loose = sorted = NULL;
        *(depth ? &sorted : &loose) = file;
        if (loose && sorted)
            return dtf_invalid("%s is in no class's folder, as %s is; move it into one, or out", loose->path,
                               sorted->path);
    }
    return DTF_OK;
}

static char *spelt_folder_name(const dtf_data_file *file, dtf_image_label label) {
    const char *below = file->path + file->base_length, *end = strrchr(file->path, '/');
    if (label == DTF_LABEL_TOP_FOLDER && strchr(below, '/'))
        end = strchr(below, '/');
    while (end && end > file->path && end[-1] == '/')
        end--;
    DTF_AUTO_FREE char *folder = end ? dtf_format("%.*s", (int)(end - file->path), file->path) : dtf_strdup(".");
    const char *name = strrchr(folder, '/') ? strrchr(folder, '/') + 1 : folder;
    if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
        return dtf_strdup(name);
    DTF_AUTO_FREE char *resolved = dtf_path_resolve(folder);
    return dtf_strdup(strrchr(resolved, '/') + 1);
}

dtf_status dtf_image_folder_name(const dtf_data_file *file, dtf_image_label label, char **name) {
    DTF_AUTO_FREE char *spelt = spelt_folder_name(file, label);
    *name = (char *)utf8proc_NFC((const utf8proc_uint8_t *)spelt);
    return *name ? DTF_OK : dtf_invalid("the name of its folder is not UTF-8; rename it");
}

static bool share_prefix(const dtf_data_file *a, size_t a_length, const dtf_data_file *b, size_t b_length) {
    return a_length == b_length && memcmp(a->path, b->path, a_length) == 0;
}

static dtf_status check_class_folders(const char *base, const json_t *with_images) {
    DIR *listing = opendir(base[0] ? base : ".");
    if (!listing)
        return dtf_fail_errno(DTF_INVALID, "cannot open %s", base);
    dtf_status status = DTF_OK;
    struct stat info;
    for (const struct dirent *entry; !status && (entry = readdir(listing));)
        if (!strchr("._", entry->d_name[0]) && !json_object_get(with_images, entry->d_name) &&
            fstatat(dirfd(listing), entry->d_name, &info, 0) == 0 && S_ISDIR(info.st_mode))
            status = dtf_invalid("%s%s has no image, so it may or may not count as a class; remove it, or list the "
                                 "\"classes\"",
                                 base, entry->d_name);
    closedir(listing);
    return status;
}

dtf_status dtf_check_no_empty_class(const dtf_data_files *files) {
    const dtf_data_file *end = files->items + files->count;
    for (const dtf_data_file *first = files->items, *file = first; first < end; first = file) {
        json_auto_t *with_images = json_object();
        for (; file < end && share_prefix(first, first->base_length, file, file->base_length); file++) {
            const char *below = file->path + file->base_length;
            if (file->from_folder && strchr(below, '/'))
                json_object_setn_new_nocheck(with_images, below, strcspn(below, "/"), json_true());
        }
        DTF_AUTO_FREE char *base = dtf_format("%.*s", (int)first->base_length, first->path);
        if (json_object_size(with_images))
            DTF_TRY(check_class_folders(base, with_images));
    }
    return DTF_OK;
}

static size_t folder_length(const dtf_data_file *file) {
    const char *slash = strrchr(file->path, '/');
    return slash ? (size_t)(slash - file->path) : 0;
}

json_t *dtf_describe_image_files(const dtf_data_files *files) {
    json_t *rows = json_array();
    const dtf_data_file *end = files->items + files->count;
    for (const dtf_data_file *first = files->items, *file = first; first < end; first = file) {
        json_int_t bytes = 0, folders = 0;
        for (; file < end && share_prefix(first, first->base_length, file, file->base_length); file++) {
            bytes += file->bytes;
            folders += file == first || !share_prefix(file - 1, folder_length(file - 1), file, folder_length(file));
        }
        DTF_AUTO_FREE char *base = dtf_format("%.*s", (int)first->base_length, first->path);
        json_array_append_new(rows,
                              json_pack("{s:o, s:I, s:I, s:I}", "path", dtf_json_text(base[0] ? base : "./"), "bytes",
                                        bytes, "examples", (json_int_t)(file - first), "folders", folders));
    }
    return rows;
}
