#include "formats/tensorflow/prefix.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "formats/tensorflow/checkpoint_state.h"
#include "formats/tensorflow/sorted_table.h"

#define SAVED_MODEL "saved_model.pb"
#define INDEX ".index"
#define SHARD ".data-#####-of-#####"

char *dtf_tf_shard_path(const char *prefix, int shard, int shards) {
    return dtf_format("%s.data-%05d-of-%05d", prefix, shard, shards);
}

static bool is_kind(const char *path, mode_t kind) {
    struct stat facts;
    return stat(path, &facts) == 0 && (facts.st_mode & S_IFMT) == kind;
}

static bool holds(const char *folder, const char *name) {
    DTF_AUTO_FREE char *path = dtf_path_join(folder, name);
    return is_kind(path, S_IFREG);
}

static const char *name_of(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static char *folder_of(const char *path) {
    return dtf_format("%.*s", (int)(name_of(path) - path), path);
}

// In the ending, # is any digit.
static bool ends_with(const char *path, const char *ending) {
    if (strlen(path) < strlen(ending))
        return false;
    for (path += strlen(path) - strlen(ending); *ending; path++, ending++)
        if (*ending == '#' ? *path < '0' || *path > '9' : *path != *ending)
            return false;
    return true;
}

// The prefix of which it names a file; or NULL.
static char *without_ending(const char *path) {
    static const char *const endings[] = {INDEX, SHARD, ".meta"};
    for (size_t i = 0; i < DTF_COUNT(endings); i++)
        if (ends_with(path, endings[i]))
            return dtf_format("%.*s", (int)(strlen(path) - strlen(endings[i])), path);
    return NULL;
}

typedef DTF_VEC(char *) name_list;

static void name_list_free(name_list *names) {
    DTF_EACH (name, names)
        free(*name);
    free(names->items);
}

#define NAMES DTF_CLEANUP(name_list_free) name_list

static int compare_names(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

// The folder's files with that ending, and with that stem unless it is NULL, in the order of their numbers.
static name_list list_files(const char *folder, const char *stem, const char *ending) {
    name_list names = {0};
    DIR *listing = opendir(*folder ? folder : ".");
    for (struct dirent *file; listing && (file = readdir(listing));)
        if (ends_with(file->d_name, ending) && (!stem || (strlen(file->d_name) == strlen(stem) + strlen(ending) &&
                                                          strncmp(file->d_name, stem, strlen(stem)) == 0)))
            DTF_PUSH(&names, dtf_strdup(file->d_name));
    if (listing)
        closedir(listing);
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, compare_names);
    return names;
}

static bool has_files(const char *folder, const char *stem, const char *ending) {
    NAMES names = list_files(folder, stem, ending);
    return names.count;
}

// The prefix of the last of the folder's indexes; or NULL.
static char *last_prefix(const char *folder, size_t *count) {
    NAMES names = list_files(folder, NULL, INDEX);
    DTF_AUTO_FREE char *path = names.count ? dtf_path_join(folder, names.items[names.count - 1]) : NULL;
    *count = names.count;
    return path ? without_ending(path) : NULL;
}

bool dtf_tf_prefix_exists(const char *prefix) {
    DTF_AUTO_FREE char *index = dtf_format("%s" INDEX, prefix), *folder = folder_of(prefix);
    return is_kind(index, S_IFREG) || has_files(folder, name_of(prefix), SHARD);
}

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(name_of(path), '.');
    return dot && strcasecmp(dot, extension) == 0;
}

static bool is_keras_file(const char *path) {
    return has_extension(path, ".h5") || has_extension(path, ".hdf5") || has_extension(path, ".keras");
}

// The folder itself, or the version in it that TensorFlow Serving would take; or NULL.
static char *saved_model_in(const char *folder) {
    if (holds(folder, SAVED_MODEL))
        return dtf_strdup(folder);
    NAMES names = list_files(folder, NULL, "#");
    const char *highest = NULL;
    DTF_EACH (name, &names)
        if (!(*name)[strspn(*name, "0123456789")] &&
            (!highest || strtoll(*name, NULL, 10) > strtoll(highest, NULL, 10)))
            highest = *name;
    DTF_AUTO_FREE char *version = highest ? dtf_path_join(folder, highest) : NULL;
    return version && holds(version, SAVED_MODEL) ? dtf_strdup(version) : NULL;
}

bool dtf_tf_holds_checkpoints(const char *folder) {
    return !holds(folder, SAVED_MODEL) && (holds(folder, DTF_TF_STATE_FILE) || has_files(folder, NULL, INDEX));
}

static bool is_first_version(const char *path) {
    DTF_CLEANUP(dtf_close_at) int fd = is_kind(path, S_IFREG) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    return fd >= 0 && dtf_sorted_table_matches(fd);
}

bool dtf_tf_is_checkpoint(const char *path) {
    if (dtf_tf_prefix_exists(path))
        return true;
    if (is_kind(path, S_IFDIR)) {
        DTF_AUTO_FREE char *saved = saved_model_in(path);
        return saved || dtf_tf_holds_checkpoints(path);
    }
    DTF_AUTO_FREE char *prefix = without_ending(path);
    bool named = !strcmp(name_of(path), DTF_TF_STATE_FILE) || !strcmp(name_of(path), SAVED_MODEL);
    if (is_kind(path, S_IFREG))
        return prefix || named || is_keras_file(path) || is_first_version(path);
    return prefix || strstr(name_of(path), ".ckpt");
}

// The file states where the checkpoint was written. If the folder was moved or copied since, it is the one beside it.
static dtf_status find_latest(const char *folder, char **prefix) {
    DTF_AUTO_FREE char *path = dtf_path_join(folder, DTF_TF_STATE_FILE);
    DTF_CLEANUP(dtf_tf_state_free) dtf_tf_state state = {0};
    DTF_TRY(dtf_tf_state_read(path, &state));
    if (!state.latest || !*state.latest)
        return dtf_invalid("%s names no checkpoint", path);
    const char *name = name_of(state.latest);
    DTF_AUTO_FREE char *stated = dtf_path_join(folder, state.latest);
    DTF_AUTO_FREE char *beside = dtf_path_join(folder, strrchr(name, '\\') ? strrchr(name, '\\') + 1 : name);
    bool there = dtf_tf_prefix_exists(stated), here = dtf_tf_prefix_exists(beside);
    if (!there && !here && !is_first_version(beside))
        return dtf_invalid("%s names the checkpoint %s, but there is no %s" INDEX, path, state.latest, beside);
    *prefix = dtf_strdup(there && (!here || dtf_path_is_within(stated, *folder ? folder : ".")) ? stated : beside);
    return DTF_OK;
}

static dtf_status find_in_folder(const char *folder, char **prefix) {
    DTF_AUTO_FREE char *saved = dtf_tf_holds_checkpoints(folder) ? NULL : saved_model_in(folder);
    if (saved) {
        *prefix = dtf_path_join(saved, "variables/variables");
        return DTF_OK;
    }
    if (holds(folder, DTF_TF_STATE_FILE))
        return find_latest(folder, prefix);
    size_t count;
    DTF_AUTO_FREE char *last = last_prefix(folder, &count);
    if (!last)
        return dtf_invalid("%s has no TensorFlow checkpoint, and is no SavedModel", folder);
    if (count > 1)
        return dtf_invalid("%s has %zu checkpoints, and no file `checkpoint` that names the latest; give one, as %s",
                           folder, count, last);
    *prefix = dtf_strdup(last);
    return DTF_OK;
}

static dtf_status refuse_missing(const char *prefix) {
    size_t count;
    DTF_AUTO_FREE char *folder = folder_of(prefix), *last = last_prefix(folder, &count);
    return dtf_invalid("cannot find the checkpoint %s: there is no %s" INDEX "%s%s", prefix, prefix,
                       last ? ", but there is the checkpoint " : "", last ? last : "");
}

static dtf_status check_prefix(const char *prefix) {
    if (dtf_tf_prefix_exists(prefix))
        return DTF_OK;
    if (is_keras_file(prefix))
        return dtf_invalid("%s: dtf does not read Keras' own files; load it in Keras, and write a SavedModel with "
                           "model.export(\"FOLDER\")",
                           prefix);
    if (is_first_version(prefix))
        return dtf_invalid("%s is a checkpoint in the V1 format of TensorFlow before 0.12; restore it in TensorFlow, "
                           "and save it again with tf.compat.v1.train.Saver",
                           prefix);
    return refuse_missing(prefix);
}

dtf_status dtf_tf_find_prefix(const char *path, char **prefix) {
    DTF_AUTO_FREE char *folder = folder_of(path);
    *prefix = NULL;
    if (dtf_tf_prefix_exists(path))
        *prefix = dtf_strdup(path);
    else if (is_kind(path, S_IFDIR))
        DTF_TRY(find_in_folder(path, prefix));
    else if (strcmp(name_of(path), SAVED_MODEL) == 0)
        *prefix = dtf_path_join(folder, "variables/variables");
    else if (strcmp(name_of(path), DTF_TF_STATE_FILE) == 0)
        DTF_TRY(find_latest(folder, prefix));
    else if (!(*prefix = without_ending(path)))
        *prefix = dtf_strdup(path);
    dtf_status status = check_prefix(*prefix);
    if (status) {
        free(*prefix);
        *prefix = NULL;
    }
    return status;
}

// --- Models

static bool names_graph(const char *path) {
    return has_extension(path, ".meta") || has_extension(path, ".pb") || has_extension(path, ".pbtxt");
}

bool dtf_tf_is_model(const char *path) {
    return names_graph(path) || has_extension(path, ".tflite") || dtf_tf_is_checkpoint(path);
}

bool dtf_tf_claims_name(const char *path) {
    DTF_AUTO_FREE char *prefix = without_ending(path);
    return prefix || names_graph(path) || has_extension(path, ".tflite") || is_keras_file(path) ||
           strcmp(name_of(path), DTF_TF_STATE_FILE) == 0 || dtf_tf_prefix_exists(path);
}

// The path of the last .meta file in the folder; or NULL.
static char *last_meta_graph(const char *folder) {
    NAMES names = list_files(folder, NULL, ".meta");
    return names.count ? dtf_path_join(folder, names.items[names.count - 1]) : NULL;
}

// A Saver may have been told to write the graph only once, and tf.train.Checkpoint never writes it.
static dtf_status find_graph_of_checkpoint(const char *path, char **file) {
    DTF_AUTO_FREE char *prefix = NULL;
    DTF_TRY(dtf_tf_find_prefix(path, &prefix));
    DTF_AUTO_FREE char *meta = dtf_format("%s.meta", prefix), *folder = folder_of(prefix);
    DTF_AUTO_FREE char *parent = dtf_path_join(folder, ".."), *other = last_meta_graph(folder);
    if (access(meta, F_OK) == 0)
        *file = dtf_strdup(meta);
    else if (strcmp(name_of(prefix), "variables") == 0 && holds(parent, SAVED_MODEL))
        *file = dtf_path_join(parent, SAVED_MODEL);
    else
        return dtf_invalid("the checkpoint %s has values but no graph, since there is no %s; give %s as the model, and "
                           "the checkpoint as --init",
                           prefix, meta, other ? other : "a SavedModel or a .meta file");
    return DTF_OK;
}

static dtf_status find_graph_in_folder(const char *folder, char **file) {
    if (dtf_tf_holds_checkpoints(folder))
        return find_graph_of_checkpoint(folder, file);
    DTF_AUTO_FREE char *saved = saved_model_in(folder), *meta = last_meta_graph(folder);
    if (saved)
        *file = dtf_path_join(saved, SAVED_MODEL);
    else if (holds(folder, SAVED_MODEL "txt"))
        *file = dtf_path_join(folder, SAVED_MODEL "txt");
    else if (access(folder, R_OK | X_OK) != 0)
        return dtf_fail_errno(DTF_INVALID, "cannot read %s", folder);
    else
        return dtf_invalid("the folder %s has no " SAVED_MODEL " and no TensorFlow checkpoint%s%s", folder,
                           meta ? "; give a file in it, such as " : "", meta ? meta : "");
    return DTF_OK;
}

dtf_status dtf_tf_find_graph(const char *path, char **file) {
    *file = NULL;
    if (is_kind(path, S_IFDIR) && !dtf_tf_prefix_exists(path))
        return find_graph_in_folder(path, file);
    if (has_extension(path, ".tflite"))
        return dtf_invalid("%s: dtf does not read TensorFlow Lite; give the SavedModel that it was made of", path);
    if (!names_graph(path) || dtf_tf_prefix_exists(path))
        return find_graph_of_checkpoint(path, file);
    DTF_AUTO_FREE char *folder = folder_of(path), *other = last_meta_graph(folder);
    if (other && has_extension(path, ".meta") && access(path, F_OK) != 0)
        return dtf_invalid("there is no %s, but there is %s", path, other);
    if (other && has_extension(path, ".pbtxt") && is_kind(path, S_IFREG))
        return dtf_invalid("%s is in the text form, which dtf does not read; give %s", path, other);
    *file = dtf_strdup(path);
    return DTF_OK;
}

// --- Writing

void dtf_tf_remove_other_shards(const char *prefix, int shards) {
    DTF_AUTO_FREE char *folder = folder_of(prefix), *kept = dtf_format("-of-%05d", shards);
    NAMES names = list_files(folder, name_of(prefix), SHARD);
    DTF_EACH (name, &names) {
        DTF_AUTO_FREE char *path = dtf_path_join(folder, *name);
        if (!ends_with(path, kept))
            unlink(path);
    }
}

// The name is relative, so the folder can be moved. Times are there for all the paths, or for none.
dtf_status dtf_tf_make_latest(const char *prefix) {
    DTF_AUTO_FREE char *folder = folder_of(prefix), *path = dtf_path_join(folder, DTF_TF_STATE_FILE);
    DTF_CLEANUP(dtf_tf_state_free) dtf_tf_state old = {0}, state = {.latest = name_of(prefix)};
    if (access(path, F_OK) == 0)
        DTF_TRY(dtf_tf_state_read(path, &old));
    bool timed = old.times.count && old.times.count == old.paths.count;
    for (size_t i = 0; i < old.paths.count; i++) {
        DTF_AUTO_FREE char *listed = dtf_path_join(folder, old.paths.items[i]);
        if (dtf_same_file(listed, prefix))
            continue;
        DTF_PUSH(&state.paths, old.paths.items[i]);
        if (timed)
            DTF_PUSH(&state.times, old.times.items[i]);
    }
    DTF_PUSH(&state.paths, state.latest);
    if (timed)
        DTF_PUSH(&state.times, dtf_arena_format(&state.arena, "%lld", (long long)time(NULL)));
    state.preserved_time = old.preserved_time;
    DTF_AUTO_FREE dtf_text file = {0};
    dtf_tf_state_print(&state, &file);
    return dtf_write_file(path, file.chars, file.length);
}
